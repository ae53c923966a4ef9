"""The record of a game, independent of any file format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from go_engine.core.grid import BLACK, PASS, unpack_move

MAX_MOVES = 20_000
MAX_KOMI = 1000


@dataclass
class GameRecord:
    """The main line of one game. Stones and moves are encoded by `grid.pack_move`."""

    size: int
    komi: float | None = None
    setup_stones: list[int] = field(default_factory=list)  # on the board before the first move
    moves: list[int] = field(default_factory=list)
    handicap: int = 0
    first_player: int = BLACK
    winner: int | None = None
    margin: float | None = None  # Black's lead including komi; None unless the game was scored
    properties: dict[str, str] = field(default_factory=dict)  # text by SGF property identifier, such as PB or RE
    # A message for each value that the SGF reader could not interpret, under the key KM, RU or CA.
    warnings: dict[str, str] = field(default_factory=dict, compare=False)


def count_leading_stones(moves: Iterable[int], colour: int) -> int:
    """Count the consecutive stones that `colour` plays at the start of `moves`."""
    return len(list(takewhile(lambda move: move[0] == colour and move[1] != PASS, map(unpack_move, moves))))
