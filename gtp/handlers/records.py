"""Handlers of the commands that read and write SGF files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from go_engine import __version__
from go_engine.core.grid import COLOUR_NAMES
from go_engine.errors import UserError
from go_engine.game.record import MAX_MOVES
from gtp.handlers.registry import register_command
from gtp.protocol import parse_count

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gtp.session import Session

# The value of the AP property, by which `printsgf` recognises its own files. An editor replaces it when it saves one.
_APPLICATION_NAME = "go-engine printsgf"
_HEADER_BYTES = 4096  # The black setup stones precede AP.


@register_command("loadsgf")
def load_sgf(session: Session, first_word: str, *other_words: str) -> str:
    words = [first_word, *other_words]
    move_count = max(parse_count(words.pop()) - 1, 0) if other_words and words[-1].isdigit() else MAX_MOVES
    session.load_game(_parse_path(words), move_count)
    return COLOUR_NAMES[session.game.to_move].lower()


@register_command("printsgf")
def print_sgf(session: Session, *words: str) -> str | None:
    """Reply with the game's record, or write it to a file."""
    from go_engine.sgf import build_sgf_game, write_sgf  # deferred, so that the server starts quickly
    from go_engine.storage import check_output_path

    sgf_game = build_sgf_game(session.game.to_record())
    sgf_game.get_root().set("AP", (_APPLICATION_NAME, __version__))
    if words in ((), ("-",)):
        return str(sgf_game.serialise(wrap=None).decode().strip())
    path = _parse_path(words)
    try:
        check_output_path(path, None, force=True)
        if path.exists() and not _is_replaceable(path):
            raise UserError(f"{path}: already exists and was not written by printsgf; choose another path")
        write_sgf(sgf_game, path)
    except (OSError, ValueError, UserError) as error:
        raise UserError(f"cannot save file: {error}") from None
    return None


def _parse_path(words: Sequence[str]) -> Path:
    """GTP has no quoting, so a path that contains spaces arrives as several arguments."""
    return Path(" ".join(words).strip('"'))


def _is_replaceable(path: Path) -> bool:
    """Return whether `path` is an earlier output of `printsgf`, or empty, as a client's temporary file is."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return not header or (header.startswith(b"(;") and f"AP[{_APPLICATION_NAME}:".encode() in header)
