"""The order of a tournament's games. Two players play each opening, or round, twice, with the colours swapped."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from go_engine.tournament.adaptive import choose_pairing, estimate_strengths, find_eligible_pairings
from go_engine.tournament.standings import GameKey, Standings

ROUND_ROBIN, GAUNTLET, ADAPTIVE = "round-robin", "gauntlet", "adaptive"


class ScheduledGame(NamedTuple):
    number: int  # from 1; games 2k - 1 and 2k are a pair
    round_index: int
    black_index: int
    white_index: int


@dataclass(frozen=True)
class Schedule:
    """A round robin or a gauntlet among the first `player_count` players. Every pairing plays in every round."""

    player_count: int
    games_per_pairing: int
    pairing_mode: str = ROUND_ROBIN

    @property
    def pairings(self) -> list[tuple[int, int]]:
        """All pairs of player indices; in a gauntlet, only those that include the first player."""
        pairings = combinations(range(self.player_count), 2)
        return [pairing for pairing in pairings if self.pairing_mode == ROUND_ROBIN or pairing[0] == 0]

    @property
    def max_pair_count(self) -> int:
        """The number of game pairs, including the incomplete pairs of an odd `games_per_pairing`."""
        return (self.games_per_pairing + 1) // 2 * len(self.pairings)

    def estimate_missing_count(self, standings: Standings) -> int:
        stored_counts = (standings.head_to_head[first][second].game_count for first, second in self.pairings)
        return sum(max(self.games_per_pairing - stored_count, 0) for stored_count in stored_counts)

    def iterate_missing_keys(self, standings: Standings) -> Iterator[GameKey]:
        stored_keys, pairings = set(standings.results), self.pairings
        for round_index, played_count in enumerate(range(0, self.games_per_pairing, 2)):
            surplus_count = max(played_count + 2 - self.games_per_pairing, 0)  # 1 in the last round of an odd count
            for first, second in pairings:
                keys = [(round_index, first, second), (round_index, second, first)]
                missing_keys = [key for key in keys if key not in stored_keys]
                yield from missing_keys[: max(len(missing_keys) - surplus_count, 0)]


@dataclass(frozen=True)
class AdaptiveSchedule:
    """Gives each of the first `player_count` players at least `games_per_player` games, against chosen opponents."""

    player_count: int
    games_per_player: int
    pairing_mode: str = ADAPTIVE

    @property
    def max_pair_count(self) -> int:
        return ((self.games_per_player + 1) // 2 + 1) * self.player_count  # One more pair may connect each player.

    def estimate_missing_count(self, standings: Standings) -> int:
        deficits = [max(self.games_per_player - totals.game_count, 0) for totals in standings.totals]
        return max(*deficits[: self.player_count], sum(deficits[: self.player_count]) // 2)

    def iterate_missing_keys(self, standings: Standings) -> Iterator[GameKey]:
        """Choose each pair when it is requested, from the results that `standings` holds at that time."""
        row_count, stored_keys = len(standings.names), set(standings.results)
        swapped_keys = {(round_index, white, black) for round_index, black, white in stored_keys}
        incomplete_keys = sorted(key for key in swapped_keys - stored_keys if max(key[1:]) < self.player_count)
        yield from incomplete_keys
        game_counts, strengths = np.zeros((row_count, row_count)), np.zeros(row_count)
        played_rounds: list[set[int]] = [set() for _ in range(row_count)]

        def count_game(round_index: int, black: int, white: int) -> None:
            for player, opponent in (black, white), (white, black):
                game_counts[player, opponent] += 1
                played_rounds[player].add(round_index)

        for key in [*stored_keys, *incomplete_keys]:
            count_game(*key)
        parameters = self.player_count, self.games_per_player, standings.anchor_index
        while (is_eligible := find_eligible_pairings(game_counts, *parameters)).any():
            strengths = estimate_strengths(standings.points, strengths)
            first, second = sorted(choose_pairing(strengths, game_counts, is_eligible))
            used_rounds = played_rounds[first] | played_rounds[second]  # No player repeats an opening.
            round_index = next(index for index in count() if index not in used_rounds)
            for key in (round_index, first, second), (round_index, second, first):
                count_game(*key)
                yield key


def number_games(keys: Iterable[GameKey], stored_numbers: Mapping[GameKey, int]) -> Iterator[ScheduledGame]:
    """Give each game the number that completes its pair. A new pair takes the lowest two unused numbers."""
    numbers, used_numbers = dict(stored_numbers), set(stored_numbers.values())
    free_numbers = (number for number in count(1, 2) if used_numbers.isdisjoint((number, number + 1)))
    for key in keys:
        round_index, black_index, white_index = key
        paired_number = numbers.get((round_index, white_index, black_index))
        number = paired_number and paired_number + (1 if paired_number % 2 else -1)
        numbers[key] = number if number and number not in used_numbers else next(free_numbers)
        yield ScheduledGame(numbers[key], *key)
