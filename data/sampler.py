"""Builds training batches on demand, by replaying games up to the sampled positions."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data.dataset import Dataset
from go_engine.core.arrays import Array
from go_engine.core.board import Board, allocate_boards, set_turn, unpack_move
from go_engine.core.features import allocate_planes, write_planes
from go_engine.core.grid import BLACK, CELL_COUNT, MAX_AREA, PASS, WALL
from go_engine.core.jit import kernel
from go_engine.core.ladders import LadderStack, allocate_ladder_stack
from go_engine.core.rollout import RolloutScratch, accumulate_ownership, allocate_rollout_scratch
from go_engine.core.rules import play_moves, set_up_board
from go_engine.core.symmetry import SYMMETRY_COUNT, get_output_index, get_output_indices

NO_MOVE = -100  # The class index that torch's cross-entropy ignores.
OWNERSHIP_ROLLOUT_COUNT = 12
HISTORY_DROPOUT_RATE = 0.02  # Setup positions have no move history, so the network must also be trained without one.
SIZE_EXPONENT = 0.65  # An exponent below 1 oversamples rare board sizes.
MIN_SIZE_FRACTION = 0.0005  # Rarer board sizes are never sampled, because their few games would be memorised.


class Batch(NamedTuple):
    """Positions of one board size, from the perspective of the player to move. NaN marks an unknown target."""

    planes: Array  # [B, N, N, PLANE_COUNT]
    komi: Array  # [B] points added to the area of the player to move
    move: Array  # [B] index of the played move
    opponent_move: Array  # [B] index of the opponent's next move, or NO_MOVE
    value: Array  # [B]
    score: Array  # [B]
    ownership: Array  # [B, N * N]


class Sampler:
    """Samples positions from the games of `dataset` at `game_indices`. It is thread-safe.

    Ownership targets are computed on first use with `rollout_policy`, or else taken from `ownership`, which holds the
    result of `compute_final_ownership` for each game. Without either, they are NaN.
    """

    def __init__(
        self, dataset: Dataset, game_indices: Array, rollout_policy: Array | None = None, ownership: Array | None = None
    ) -> None:
        self.dataset = dataset
        self.rollout_policy = rollout_policy
        sizes = dataset.games["size"][game_indices]
        self.games_by_size = {int(size): game_indices[sizes == size] for size in np.unique(sizes)}
        self.cumulative_move_counts = {
            size: np.cumsum(dataset.games["moves"][indices], dtype=np.int64)
            for size, indices in self.games_by_size.items()
        }
        self._position_counts = {size: int(counts[-1]) for size, counts in self.cumulative_move_counts.items()}
        self.position_count = sum(self._position_counts.values())
        self.ownership = ownership if rollout_policy is None else np.zeros((len(dataset.games), MAX_AREA), np.int8)
        self._has_ownership = np.zeros(len(dataset.games), bool)
        self._scratch = threading.local()

    def sample_batch(self, batch_size: int, seed: tuple[int, int]) -> Batch:
        rng = np.random.default_rng(seed)
        size_fractions = np.array(list(self._position_counts.values())) / self.position_count
        size_weights = np.where(size_fractions < MIN_SIZE_FRACTION, 0, size_fractions**SIZE_EXPONENT)
        size = int(rng.choice(list(self._position_counts), p=size_weights / size_weights.sum()))
        positions = rng.integers(self._position_counts[size], size=batch_size)
        symmetries = rng.integers(SYMMETRY_COUNT, size=batch_size)
        return self.build_batch(size, positions, symmetries, rng.random(batch_size) < HISTORY_DROPOUT_RATE)

    def iterate_evaluation_batches(self, max_position_count: int, batch_size: int) -> Iterator[Batch]:
        """Yield about `max_position_count` evenly spaced positions, or all if there are fewer, untransformed."""
        for size, available_count in self._position_counts.items():
            sample_count = min(available_count, -(-available_count * max_position_count // self.position_count))
            all_positions = np.arange(sample_count) * available_count // sample_count
            for start in range(0, sample_count, batch_size):
                positions = all_positions[start : start + batch_size]
                yield self.build_batch(size, positions, np.zeros_like(positions), np.zeros(len(positions), bool))

    def locate_positions(self, size: int, positions: Array) -> tuple[Array, Array]:
        """Convert indices into the concatenated moves of the games of `size` to game indices and move indices."""
        cumulative_counts = self.cumulative_move_counts[size]
        indices = np.searchsorted(cumulative_counts, positions, side="right")
        game_indices = self.games_by_size[size][indices]
        return game_indices, positions - cumulative_counts[indices] + self.dataset.games["moves"][game_indices]

    def build_batch(self, size: int, positions: Array, symmetries: Array, drop_history: Array) -> Batch:
        if not hasattr(self._scratch, "rollout"):
            self._scratch.ladder_stack = allocate_ladder_stack()
            self._scratch.rollout = allocate_rollout_scratch(np.random.default_rng())
        game_indices, move_indices = self.locate_positions(size, positions)
        metadata, offsets = self.dataset.games[game_indices], self.dataset.game_offsets
        # [B, 3]: the offsets in `dataset.moves` of each game's first setup stone, first move and end.
        spans = np.stack(
            [offsets[game_indices], offsets[game_indices] + metadata["stones"], offsets[game_indices + 1]], 1
        )
        if self.rollout_policy is not None:
            self._compute_missing_ownership(size, game_indices, spans)
        planes, move_targets = allocate_planes(len(positions), size), np.zeros((2, len(positions)), np.int64)
        signs = np.zeros(len(positions), np.float32)
        _write_samples(
            allocate_boards(1)[0],
            self.dataset.moves,
            spans,
            move_indices,
            symmetries,
            drop_history,
            self._scratch.ladder_stack,
            planes,
            move_targets,
            signs,
        )
        ownership = np.full((len(positions), size * size), np.nan, np.float32)
        if self.ownership is not None:
            mover_ownership = signs[:, None] / OWNERSHIP_ROLLOUT_COUNT * self.ownership[game_indices, : size * size]
            np.put_along_axis(ownership, get_output_indices(size)[symmetries, :-1], mover_ownership, 1)
        result_signs = np.where(np.isnan(metadata["komi"]), np.nan, signs)  # A result is unusable without its komi.
        return Batch(
            planes=planes,
            # The network predicts area, which includes the handicap stones that the recorded score excludes.
            komi=-signs * (np.nan_to_num(metadata["komi"]) + metadata["handicap"]),
            move=move_targets[0],
            opponent_move=move_targets[1],
            value=np.where(metadata["winner"] == 0, np.nan, result_signs * metadata["winner"]),
            score=result_signs * metadata["margin"],
            ownership=ownership,
        )

    def _compute_missing_ownership(self, size: int, game_indices: Array, spans: Array) -> None:
        assert self.ownership is not None and self.rollout_policy is not None
        board, scratch = allocate_boards(1)[0], self._scratch.rollout
        for row in np.flatnonzero(~self._has_ownership[game_indices]):
            game_index = game_indices[row]
            _replay_game(board, size, self.dataset.moves, *spans[row])
            scratch[0].random = game_index  # This seed makes a game's target the same in every run.
            self.ownership[game_index, : size * size] = compute_final_ownership(board, scratch, self.rollout_policy)
            self._has_ownership[game_index] = True


def compute_final_ownership(board: Board, scratch: RolloutScratch, rollout_policy: Array) -> Array:
    """Return [N * N] int8: for each point, the number of rollouts in which Black owns it minus that for White."""
    totals = np.zeros(CELL_COUNT, np.int64)
    accumulate_ownership(board, scratch, rollout_policy, OWNERSHIP_ROLLOUT_COUNT, totals)
    return totals[board.colour != WALL].astype(np.int8)


@kernel
def _replay_game(board: Board, size: int, moves: Array, stones_offset: int, moves_offset: int, end_offset: int) -> None:
    set_up_board(board, size, moves[stones_offset:moves_offset].astype(np.int64))
    play_moves(board, moves[moves_offset:end_offset].astype(np.int64))


@kernel
def _write_samples(
    board: Board,
    moves: Array,
    spans: Array,
    move_indices: Array,
    symmetries: Array,
    drop_history: Array,
    ladder_stack: LadderStack,
    planes: Array,
    move_targets: Array,
    signs: Array,
) -> None:
    """Fill `planes`, `move_targets` and `signs`.

    `move_targets` is [2, B]: the played move and the opponent's next move. `signs` is 1 if Black is to move, else -1.
    """
    size = planes.shape[1]
    for row in range(len(move_indices)):
        stones_offset, moves_offset, end_offset = spans[row]
        offset = moves_offset + move_indices[row]
        _replay_game(board, size, moves, stones_offset, moves_offset, offset)
        colour, point = unpack_move(moves[offset] + 0)  # Adding 0 widens uint16, which avoids another compilation.
        set_turn(board, colour)
        if drop_history[row]:
            board.recent_moves[:] = PASS
        write_planes(board, symmetries[row], ladder_stack, planes[row])
        signs[row] = 1 if colour == BLACK else -1
        move_targets[0, row], move_targets[1, row] = get_output_index(point, size, symmetries[row]), NO_MOVE
        if offset + 1 < end_offset:
            next_colour, next_point = unpack_move(moves[offset + 1] + 0)
            if next_colour != colour:
                move_targets[1, row] = get_output_index(next_point, size, symmetries[row])
