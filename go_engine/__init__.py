"""An AlphaGo-style Go engine. docs/python.md describes the public names, which are imported on first use."""

from typing import TYPE_CHECKING

from go_engine.errors import UserError

if TYPE_CHECKING:
    from go_engine.api import Analysis, Candidate, Engine, Game, IllegalMove, Score

__version__ = "0.15.0"  # Lizzie warns about any engine whose minor version is below 15.
__all__ = ["Analysis", "Candidate", "Engine", "Game", "IllegalMove", "Score", "UserError"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from go_engine import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
