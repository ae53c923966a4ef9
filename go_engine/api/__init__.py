"""The public Python API, which the package `go_engine` exports.

It names points and colours as GTP does. Its [N, N] arrays have the top row first, as a printed board has.
"""

from go_engine.api.engine import Engine
from go_engine.api.game import Game
from go_engine.api.results import Analysis, Candidate, Score
from go_engine.game.game import IllegalMove

__all__ = ["Analysis", "Candidate", "Engine", "Game", "IllegalMove", "Score"]
