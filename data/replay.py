"""A replay buffer of a run's most recent games, stored as one HDF5 file for each round of play."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data.dataset import Dataset
from data.examples import Examples

ROUND_PATTERN = "[0-9]" * 8 + ".h5"


@dataclass
class _Round:
    index: int
    examples: Examples
    cursor: int = 0  # The number of targets sampled so far.


class ReplayBuffer:
    """Each round's targets are sampled in a cycle, so that none is repeated before all of the round's are used."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.rounds: deque[_Round] = deque()
        self.next_round = 0
        self._datasets_by_size: dict[int, Dataset] = {}
        # The first round of the last two states. Its file is kept, because the later checkpoint may not be written.
        self._saved_first_rounds = deque([0], 2)

    @property
    def game_count(self) -> int:
        return sum(len(entry.examples.dataset.games) for entry in self.rounds)

    def list_stored_rounds(self) -> list[int]:
        return sorted(int(path.stem) for path in self.directory.glob(ROUND_PATTERN))

    def add_round(self, examples: Examples, game_capacity: int, min_round_count: int = 1) -> None:
        """Store a round, then drop the oldest while `game_capacity` games and `min_round_count` rounds would remain."""
        examples.save(self._get_path(self.next_round))
        self.rounds.append(_Round(self.next_round, examples))
        self.next_round += 1
        excess_game_count = self.game_count - game_capacity
        while len(self.rounds) > min_round_count:
            if (excess_game_count := excess_game_count - len(self.rounds[0].examples.dataset.games)) < 0:
                break
            self.rounds.popleft()
        self._datasets_by_size.clear()

    def sample_examples(self, count: int, rng: np.random.Generator) -> Examples:
        """Sample a board size in proportion to its number of targets, and then `count` targets of that size."""
        target_counts = np.array([len(entry.examples.targets) for entry in self.rounds])
        size = self.rounds[rng.choice(len(target_counts), p=target_counts / target_counts.sum())].examples.size
        return self._sample_size(size, count, rng, advances_cursors=True)

    def select_examples(self, count: int) -> list[Examples]:
        """Return at most about `count` targets, as one set for each board size. Later samples are unaffected."""
        target_counts = Counter[int]()
        for entry in self.rounds:
            target_counts[entry.examples.size] += len(entry.examples.targets)
        fraction, rng = min(1, count / max(target_counts.total(), 1)), np.random.default_rng(0)
        return [
            self._sample_size(size, math.ceil(fraction * target_count), rng, advances_cursors=False)
            for size, target_count in (+target_counts).items()
        ]

    def state_dict(self) -> dict[str, Any]:
        """Return the state for a checkpoint, and delete the files that no checkpoint can refer to any longer."""
        self._saved_first_rounds.append(self.rounds[0].index if self.rounds else 0)
        for index in self.list_stored_rounds():
            if index < min(self._saved_first_rounds):
                self._get_path(index).unlink()
        return {"next_round": self.next_round, "cursors": {entry.index: entry.cursor for entry in self.rounds}}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """Load the rounds of `state`, or all stored rounds if it is None. Later rounds will be overwritten."""
        stored_indices = self.list_stored_rounds()
        cursors = state["cursors"] if state else dict.fromkeys(stored_indices, 0)
        self.rounds = deque(
            _Round(index, Examples.load(self._get_path(index)), int(cursors[index]))
            for index in stored_indices
            if index in cursors
        )
        self.next_round = int(state["next_round"]) if state else max(stored_indices, default=-1) + 1
        self._saved_first_rounds.append(min(cursors, default=0))
        self._datasets_by_size.clear()

    def _sample_size(self, size: int, count: int, rng: np.random.Generator, advances_cursors: bool) -> Examples:
        rounds = [entry for entry in self.rounds if entry.examples.size == size]
        if size not in self._datasets_by_size:
            self._datasets_by_size[size] = Dataset.concatenate([entry.examples.dataset for entry in rounds])
        cumulative_counts = np.cumsum([0, *(len(entry.examples.targets) for entry in rounds)])
        sample_counts = np.diff(
            (cumulative_counts * count + rng.integers(cumulative_counts[-1])) // cumulative_counts[-1]
        )
        parts, position_offset = [], 0
        for entry, sample_count in zip(rounds, sample_counts.tolist(), strict=True):
            if sample_count:
                parts.append(entry.examples.targets.take(entry.cursor + np.arange(sample_count), mode="wrap"))
                parts[-1]["position"] += position_offset
                entry.cursor += sample_count * advances_cursors
            position_offset += entry.examples.dataset.position_count
        return Examples(self._datasets_by_size[size], np.concatenate(parts))

    def _get_path(self, round_index: int) -> Path:
        return self.directory / f"{round_index:08}.h5"
