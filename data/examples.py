"""Selected positions of generated games, with the training targets that the game record does not contain."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data.dataset import Dataset, read_arrays
from data.sampler import HISTORY_DROPOUT_RATE, OWNERSHIP_ROLLOUT_COUNT, Sampler
from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, POINT_BITS
from go_engine.core.symmetry import SYMMETRY_COUNT, get_output_indices
from go_engine.errors import UserError
from go_engine.network.evaluator import Evaluator
from go_engine.storage import check_format_version, wrap_read_errors

EVALUATION_BATCH_SIZE = 256

# These constants, and the array and field names below, are part of the file format.
KOMI_SAMPLE_COUNT = 16
OWNERSHIP_SCALE = 127
ROUND_VERSION = 2  # Version 1 has no array `round_version`.
_TARGETS_KEY, _VERSION_KEY, _VERSION_1_OWNERSHIP_KEY = "targets", "round_version", "owners"
_VERSION_1_VALUE_DTYPE = np.dtype([("position", "i8"), ("value", "f4")])
_VERSION_1_SEARCH_DTYPE = np.dtype([*_VERSION_1_VALUE_DTYPE.descr, ("moves", "u2", 64), ("shares", "f2", 64)])


@cache
def get_target_dtype(board_size: int) -> np.dtype[Any]:
    """Return the dtype of one position's targets, which are for the player to move."""
    return np.dtype(
        [
            ("position", "i8"),  # An index into the concatenated moves of all games.
            ("advantage", "f4"),  # Of the played move, for REINFORCE.
            ("komi", "f2", KOMI_SAMPLE_COUNT),  # Points added to the area of the player to move.
            ("value", "f2", KOMI_SAMPLE_COUNT),  # At each of those.
            ("policy", "f2", board_size**2 + 1),  # The improved policy, REINFORCE's behaviour policy, or zeros.
            ("ownership", "i1", board_size**2),  # Multiplied by OWNERSHIP_SCALE.
        ]
    )


class TargetBatch(NamedTuple):
    """Positions of one board size and their targets, in random symmetries, for the player to move."""

    planes: Array
    komi: Array  # [B] zeros, so that the network's score is the lead on the board
    move: Array  # [B] index of the played move
    advantage: Array
    value_komi: Array
    value: Array
    policy: Array
    ownership: Array
    reference_logits: Array  # [B, N * N + 1] of the reference policy, or zeros


@dataclass(frozen=True)
class Examples:
    """Games of one board size, and training targets for some of their positions, in random order."""

    dataset: Dataset
    targets: Array  # [targets] of `get_target_dtype`

    @classmethod
    def load(cls, path: Path) -> "Examples":
        dataset, (targets,) = Dataset.load(path), read_arrays(path, _TARGETS_KEY)
        examples = cls(dataset, targets)
        is_version_1 = targets.dtype in (_VERSION_1_VALUE_DTYPE, _VERSION_1_SEARCH_DTYPE)
        with wrap_read_errors(path, "round of games"):
            if not is_version_1:
                check_format_version(path, int(read_arrays(path, _VERSION_KEY)[0][0]), ROUND_VERSION)
            elif examples._has_valid_positions():
                examples = examples._migrate_version_1(read_arrays(path, _VERSION_1_OWNERSHIP_KEY)[0])
        if not (examples._has_valid_targets() and examples._has_valid_positions()):
            raise UserError(f"{path}: corrupt (its targets do not fit its games)")
        return examples

    def save(self, path: Path) -> None:
        self.dataset.save(path, extra_arrays={_TARGETS_KEY: self.targets, _VERSION_KEY: np.array([ROUND_VERSION])})

    @property
    def size(self) -> int:
        return int(self.dataset.games["size"][0])

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.dataset, self.dataset.get_split_indices("all"))

    def locate_targets(self, target_indices: Array) -> tuple[Array, Array]:
        """Return the game index of each target, and its move index within that game."""
        return self.sampler.locate_positions(self.size, self.targets["position"][target_indices])

    def get_values_and_outcomes(self, target_indices: Array, evaluator: Evaluator) -> tuple[Array, Array]:
        """Return the evaluator's values at the games' komi, and the games' outcomes, both for the player to move."""
        values, outcomes = [], []
        for indices in np.array_split(target_indices, -(-len(target_indices) // EVALUATION_BATCH_SIZE)):
            positions, symmetries = self.targets["position"][indices], indices % SYMMETRY_COUNT
            batch = self.sampler.build_batch(self.size, positions, symmetries, np.zeros(len(indices), bool))
            values.append(evaluator(batch.planes, batch.komi).value)
            outcomes.append(np.nan_to_num(batch.value))  # A drawn game has the value NaN, and the outcome 0.
        return np.concatenate(values), np.concatenate(outcomes)

    def build_batch(self, rng: np.random.Generator, reference: Evaluator | None = None) -> TargetBatch:
        """Return all targets as one batch."""
        targets, count = self.targets, len(self.targets)
        symmetries, drops_history = rng.integers(SYMMETRY_COUNT, size=count), rng.random(count) < HISTORY_DROPOUT_RATE
        batch = self.sampler.build_batch(self.size, targets["position"], symmetries, drops_history)
        sources = get_output_indices(self.size).argsort(1)[symmetries]
        policy, komi = np.take_along_axis(targets["policy"], sources, 1).astype(np.float32), np.zeros_like(batch.komi)
        return TargetBatch(
            batch.planes,
            komi,
            batch.move,
            targets["advantage"].copy(),
            targets["komi"].astype(np.float32),
            targets["value"].astype(np.float32),
            policy,
            np.take_along_axis(targets["ownership"], sources[:, :-1], 1) / np.float32(OWNERSHIP_SCALE),
            reference(batch.planes, komi).policy if reference else np.zeros_like(policy),
        )

    def _has_valid_targets(self) -> bool:
        float_fields = ("advantage", "komi", "value", "policy")
        return self.targets.dtype == get_target_dtype(self.size) and all(
            np.isfinite(self.targets[name]).all() for name in float_fields
        )

    def _has_valid_positions(self) -> bool:
        positions = self.targets["position"]
        is_in_range = (positions >= 0) & (positions < self.dataset.position_count)
        return bool(positions.ndim == 1 and is_in_range.all() and (self.dataset.games["size"] == self.size).all())

    def _migrate_version_1(self, game_ownership: Array) -> "Examples":
        """Convert targets that have the value at the game's komi alone, and the game's final ownership."""
        dataset, stored_targets = self.dataset, self.targets
        game_indices, move_indices = self.locate_targets(np.arange(len(stored_targets)))
        games = dataset.games[game_indices]
        moves = dataset.moves[dataset.game_offsets[game_indices] + games["stones"] + move_indices]
        signs = np.where(moves >> POINT_BITS == BLACK, 1, -1)[:, None]
        targets = np.zeros(len(stored_targets), get_target_dtype(self.size))
        targets["position"], targets["value"] = stored_targets["position"], stored_targets["value"][:, None]
        targets["komi"] = -signs * (games["komi"] + games["handicap"])[:, None]
        targets["ownership"] = np.rint(OWNERSHIP_SCALE / OWNERSHIP_ROLLOUT_COUNT * signs * game_ownership[game_indices])
        if stored_targets.dtype == _VERSION_1_SEARCH_DTYPE:
            rows = np.arange(len(targets))[:, None]
            np.add.at(targets["policy"], (rows, stored_targets["moves"]), stored_targets["shares"])
        return Examples(dataset, np.random.default_rng(0).permutation(targets))
