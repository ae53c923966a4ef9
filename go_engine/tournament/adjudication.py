"""Ends a game early when both players report the same winner."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct, field

from go_engine.core.grid import get_opponent, unpack_move
from go_engine.game.game import Game

DEFAULT_ADJUDICATION_MOVES = 3
# Both players of a handicap game expect Black to win from the first move, however weak Black is.
MIN_MOVES_PER_POINT = 1 / 3


class AdjudicationRule(Struct, frozen=True):
    """The explicit field names are the keys in state.jsonl."""

    min_winrate: float = field(name="winrate")
    move_count: int = field(name="moves")  # consecutive moves of each player


class EvaluatingPlayer(Protocol):
    winrate: float | None  # The player's own winrate at its last move, if it reported one.


class Adjudicator:
    """Follows one game. `players` maps each colour to its player."""

    def __init__(self, rule: AdjudicationRule, players: Mapping[int, EvaluatingPlayer]) -> None:
        self._rule, self._players = rule, players
        self._expected_winner: int | None = None
        self._agreeing_move_count = 0

    def find_winner(self, game: Game) -> int | None:
        """Return the winner's colour if the game is decided. It must be called after every generated move."""
        colour, _ = unpack_move(game.moves[-1])
        winrate, expected_winner = self._players[colour].winrate, None
        if winrate is not None and max(winrate, 1 - winrate) >= self._rule.min_winrate:
            expected_winner = colour if winrate > 0.5 else get_opponent(colour)
        self._agreeing_move_count = self._agreeing_move_count + 1 if expected_winner == self._expected_winner else 1
        self._expected_winner = expected_winner
        is_long_enough = len(game.moves) >= MIN_MOVES_PER_POINT * game.size**2
        return expected_winner if is_long_enough and self._agreeing_move_count >= 2 * self._rule.move_count else None
