"""Game results, and their totals for each player and each pairing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from go_engine.tournament.ratings import PairResult, RatingModel, fit_rating_model
from go_engine.tournament.sprt import Sprt, SprtParameters

NonNegativeInt = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
type GameKey = tuple[int, int, int]  # the round index, and the indices of the black and the white player

# How a game ended, by the text that follows the winner's letter in its result. Any other game was scored.
_TERMINATIONS = {"+R": "resignation", "+F": "forfeit", "+T": "time", "+": "adjudication"}


class GameResult(Struct, frozen=True, forbid_unknown_fields=True):
    """The outcome of one game. The explicit field names are the keys of its line in state.jsonl."""

    number: Annotated[int, Meta(ge=1)] = field(name="number")
    round_index: NonNegativeInt = field(name="round")
    black_index: NonNegativeInt = field(name="black")
    white_index: NonNegativeInt = field(name="white")
    result: str = field(name="result")  # the value of the SGF property RE
    comment: str = field(name="comment")
    opening_moves: list[int] = field(name="opening")  # packed
    game_hash: int = field(name="key")  # from `hash_game`
    move_counts: tuple[NonNegativeInt, NonNegativeInt] = field(name="moves")  # the moves that Black and White generated
    move_seconds: tuple[Seconds, Seconds] = field(name="seconds")  # their total time for these moves
    end_time: datetime | None = field(name="time", default=None)  # Format version 1 lacks it.

    @property
    def key(self) -> GameKey:
        return self.round_index, self.black_index, self.white_index

    @property
    def black_points(self) -> float:
        return {"B": 1.0, "W": 0.0}.get(self.result[:1], 0.5)

    @property
    def termination(self) -> str:
        return _TERMINATIONS.get(self.result[1:], "score")

    @property
    def is_forfeit(self) -> bool:
        return self.result.endswith(("+F", "+T"))

    def get_points(self, player_index: int) -> float:
        return self.black_points if player_index == self.black_index else 1 - self.black_points

    def renumber_players(self, new_indices: Sequence[int] | Mapping[int, int]) -> "GameResult":
        return replace(self, black_index=new_indices[self.black_index], white_index=new_indices[self.white_index])


@dataclass
class PlayerStatistics:
    game_count: int = 0
    win_count: int = 0
    draw_count: int = 0
    forfeit_count: int = 0
    black_game_count: int = 0
    black_win_count: int = 0
    move_count: int = 0
    move_seconds: float = 0.0

    @property
    def loss_count(self) -> int:
        return self.game_count - self.win_count - self.draw_count

    @property
    def points(self) -> float:
        return self.win_count + self.draw_count / 2


class Standings:
    """The results of a tournament. An SPRT uses only the games between the players at indices 0 and 1."""

    def __init__(
        self,
        names: Sequence[str],
        anchor_index: int = 0,
        anchor_elo: float = 0,
        sprt_parameters: SprtParameters | None = None,
    ) -> None:
        self.names, self.anchor_index, self.anchor_elo = names, anchor_index, anchor_elo
        self.fallback_anchor_indices: Sequence[int] = ()  # the versions of the anchor, latest first
        self.sprt = Sprt(sprt_parameters) if sprt_parameters else None
        self.results: dict[GameKey, GameResult] = {}
        self.totals = [PlayerStatistics() for _ in names]
        self.head_to_head = [[PlayerStatistics() for _ in names] for _ in names]  # [player][opponent]
        self.points = np.zeros((len(names), len(names)))  # [player, opponent]
        self.pair_counts: Counter[PairResult] = Counter()
        self.termination_counts: Counter[str] = Counter()
        self._next_sprt_round = 0

    @property
    def is_decided(self) -> bool:
        return bool(self.sprt and self.sprt.accepted)

    def count_distinct_games(self) -> int:
        return len({(result.black_index, result.white_index, result.game_hash) for result in self.results.values()})

    def find_effective_anchor(self) -> int:
        """An anchor without games would leave every player unrated, so another player replaces it until it has one."""
        indices = [self.anchor_index, *self.fallback_anchor_indices, *range(len(self.names))]
        return next((index for index in indices if self.totals[index].game_count), self.anchor_index)

    def fit_ratings(self) -> RatingModel:
        return fit_rating_model(self.pair_counts, len(self.names), self.find_effective_anchor(), self.anchor_elo)

    def add_result(self, result: GameResult) -> None:
        self.results[result.key] = result
        self.termination_counts[result.termination] += 1
        self._update_statistics(result)
        if paired_result := self.results.get((result.round_index, result.white_index, result.black_index)):
            self.pair_counts[_build_pair_result(paired_result)] -= 1
            self.pair_counts[_build_pair_result(result, paired_result)] += 1
        else:
            self.pair_counts[_build_pair_result(result)] += 1
        self._update_sprt()

    def _update_statistics(self, result: GameResult) -> None:
        players = result.black_index, result.white_index
        for side, (player, opponent) in enumerate([players, players[::-1]]):
            points = result.get_points(player)
            self.points[player, opponent] += points
            for statistics in self.totals[player], self.head_to_head[player][opponent]:
                statistics.game_count += 1
                statistics.win_count += points == 1
                statistics.draw_count += points == 0.5
                statistics.forfeit_count += points == 0 and result.is_forfeit
                statistics.black_game_count += side == 0
                statistics.black_win_count += side == 0 and points == 1
                statistics.move_count += result.move_counts[side]
                statistics.move_seconds += result.move_seconds[side]

    def _update_sprt(self) -> None:
        """Add pairs in schedule order. Completion order would favour short games, which are a biased sample."""
        while self.sprt:
            keys = (self._next_sprt_round, 0, 1), (self._next_sprt_round, 1, 0)
            if not all(key in self.results for key in keys):
                return
            self.sprt.add_pair(sum(self.results[key].get_points(0) for key in keys))
            self._next_sprt_round += 1


def _build_pair_result(*results: GameResult) -> PairResult:
    first, second = sorted((results[0].black_index, results[0].white_index))
    return PairResult(first, second, len(results), sum(result.get_points(first) for result in results))
