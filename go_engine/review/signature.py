"""Signatures that identify a file as an unedited review of a particular game, which a new review may replace.

A review is rendered with a placeholder that is a digest of the game. The placeholder is then replaced with a digest of
the rendered file, so the signature is invalid both for another game and after any edit.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from go_engine.game.record import GameRecord
from go_engine.sgf.parser import MAX_FILE_BYTES

SGF_PROPERTY = "GOREVIEW"  # a private root property
_PREFIX = "go-engine-review-"
_SIGNATURE = re.compile(_PREFIX.encode() + rb"[0-9a-f]{32}")


def compute_placeholder(records: Sequence[GameRecord]) -> str:
    games = [",".join(map(str, [record.size, *sorted(record.setup_stones), "", *record.moves])) for record in records]
    return _compute_digest(";".join(games).encode())


def sign_review(contents: bytes, placeholder: str) -> bytes:
    """Replace `placeholder` in `contents` with the signature."""
    return contents.replace(placeholder.encode(), _compute_digest(contents).encode())


def read_valid_signature(path: Path, placeholder: str) -> str | None:
    """Return the signature in `path` if it is an unedited review of the games of `placeholder`, and otherwise None."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        contents = file.read(2 * MAX_FILE_BYTES)
    if not (match := _SIGNATURE.search(contents)):
        return None
    expected = _compute_digest(contents.replace(match[0], placeholder.encode()))
    return expected if match[0].decode() == expected else None


def _compute_digest(data: bytes) -> str:
    return _PREFIX + hashlib.sha256(data).hexdigest()[:32]
