"""The vectorised environment: games on one board size advance together, so one network call serves all of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data.dataset import GAME_DTYPE, Dataset
from go_engine.core import game_batch
from go_engine.core.arrays import Array
from go_engine.core.board import allocate_boards
from go_engine.core.features import allocate_planes
from go_engine.core.game_batch import BIAS, LEAD, SLOPE, VALUE_PARAMETER_COUNT, GameBatch
from go_engine.core.grid import BLACK, CELL_COUNT, POINT_BITS, WALL, get_opponent, unpack_move
from go_engine.core.ladders import allocate_ladder_stack
from go_engine.core.leaves import MAX_DEPTH
from go_engine.core.rollout import accumulate_ownership, allocate_rollout_scratch
from go_engine.core.symmetry import SYMMETRY_COUNT, get_output_indices
from go_engine.game.game import make_move_array
from go_engine.game.record import GameRecord
from go_engine.network.evaluator import Evaluation, Evaluator
from training.loop.settings import TerminationConfig

NO_POLICY = -1  # In a schedule, this marks the moves of the start position.
MAJORITY_GAIN = 2  # A point that one colour owns in three quarters of the rollouts counts as entirely its own.

Policy = Callable[[Array], None]  # Plays one move in each of the games in the given slots.


class GameStart(NamedTuple):
    record: GameRecord  # Play continues after its moves. Its komi must be known.
    schedule: Sequence[int] | Array = (0,)  # The index of the policy for each further move. It is repeated as needed.


class Episode(NamedTuple):
    """A finished game. The first axis of the arrays, except `final_ownership`, is the move."""

    start_index: int  # The index of its GameStart.
    record: GameRecord  # The start position.
    moves: Array  # Packed, including those of the start position.
    policy_indices: Array
    estimates: Array  # core/game_batch.py describes these three arrays.
    expectations: Array
    policies: Array
    final_ownership: Array  # [N * N] for Black

    @property
    def colour_signs(self) -> Array:
        return np.where(self.moves >> POINT_BITS == BLACK, 1, -1).astype(np.float32)

    @property
    def margin(self) -> float:
        """Black's final lead, including komi."""
        return round(float(self.final_ownership.sum())) - get_area_komi(self.record)

    def to_dataset_row(self) -> tuple[float, ...]:
        record, margin = self.record, self.margin
        lengths = len(record.setup_stones), len(self.moves)
        return record.size, *lengths, record.handicap, record.komi or 0, np.sign(margin), margin, False


def get_area_komi(record: GameRecord) -> float:
    """Return the points by which Black's area must exceed White's. Handicap stones do not count for Black."""
    return (record.komi or 0) + record.handicap


def get_next_colour(record: GameRecord) -> int:
    return get_opponent(unpack_move(record.moves[-1])[0]) if record.moves else record.first_player


def compute_value_logits(estimates: Array, komi: Array | float) -> Array:
    """Return the atanh of Black's value at `komi`, for each row of `estimates`."""
    parameters = estimates[:, -VALUE_PARAMETER_COUNT:]
    return parameters[:, SLOPE] * (parameters[:, LEAD] - komi) + parameters[:, BIAS]


def build_dataset(episodes: Sequence[Episode]) -> Dataset:
    parts = [part for episode in episodes for part in (make_move_array(episode.record.setup_stones), episode.moves)]
    games = np.array([episode.to_dataset_row() for episode in episodes], GAME_DTYPE)
    return Dataset(games, np.concatenate(parts).astype(np.uint16))


class VectorEnv:
    def __init__(
        self,
        board_size: int,
        slot_count: int,
        rollout_policy: Array,
        rng: np.random.Generator,
        config: TerminationConfig | None = None,
    ) -> None:
        self.board_size, self.slot_count = board_size, slot_count
        self.rollout_policy = rollout_policy
        self.rng = rng
        self.config = config or TerminationConfig()
        self.move_limit = move_limit = self.config.get_move_limit(board_size)
        action_count, estimate_length = board_size**2 + 1, board_size**2 + VALUE_PARAMETER_COUNT
        self.games = GameBatch(
            boards=allocate_boards(slot_count, board_size),
            move_counts=np.zeros(slot_count, np.int64),
            moves=np.zeros((slot_count, move_limit), np.int64),
            histories=np.zeros((slot_count, move_limit + 1 + MAX_DEPTH), np.int64),
            leads=np.zeros(slot_count),
            logits=np.zeros((slot_count, action_count), np.float32),
            estimates=np.zeros((slot_count, move_limit + 1, estimate_length), np.float32),
            expectations=np.zeros((slot_count, move_limit, estimate_length), np.float32),
            policies=np.zeros((slot_count, move_limit, action_count), np.float32),
        )
        self.komi = np.zeros(slot_count)  # By `get_area_komi`.
        self.start_indices = np.zeros(slot_count, np.int64)  # The index of each game's GameStart.
        self.ladder_stack = allocate_ladder_stack()
        self.rollout_scratch = allocate_rollout_scratch(rng)
        self._schedules = np.zeros((slot_count, move_limit), np.int8)
        self._records: dict[int, GameRecord] = {}  # By occupied slot.
        # The id of the evaluator that evaluated each slot last, and the slot's move count at that time.
        self._evaluator_ids, self._evaluated_move_counts = np.zeros((2, slot_count), np.int64)
        self._planes, self._input_komi = allocate_planes(slot_count, board_size), np.zeros(slot_count, np.float32)

    def play_games(self, starts: Iterable[GameStart], policies: Sequence[Policy]) -> Iterator[Episode]:
        """Yield each game when it ends, by two passes or the move limit, and reset its slot with the next start."""
        games, pending_starts = self.games, enumerate(starts)
        free_slots, passes = list(range(self.slot_count)), games.boards["passes"]
        while True:
            for slot, (start_index, start) in zip(free_slots, pending_starts, strict=False):
                self._reset_slot(slot, start_index, start)
            if not self._records:
                return
            slots = np.array(list(self._records))
            scheduled_policies = self._schedules[slots, games.move_counts[slots]]
            for policy_index, policy in enumerate(policies):
                if len(policy_slots := slots[scheduled_policies == policy_index]):
                    policy(policy_slots)
            free_slots = slots[(games.move_counts[slots] == self.move_limit) | (passes[slots] >= 2)].tolist()
            yield from map(self._finish_game, free_slots)

    def evaluate_positions(self, slots: Array, evaluator: Evaluator) -> None:
        """Make the logits and the estimate of each current position those of `evaluator`, unless they already are."""
        is_stale = self._evaluated_move_counts[slots] != self.games.move_counts[slots]
        if len(slots := slots[is_stale | (self._evaluator_ids[slots] != id(evaluator))]):
            symmetry, outputs = self._run_evaluator(slots, evaluator)
            game_batch.store_outputs(self.games, slots, get_output_indices(self.board_size)[symmetry], outputs)
            self.mark_evaluated(slots, evaluator)

    def replace_logits(self, slots: Array, evaluator: Evaluator) -> None:
        """Take the logits of the current positions from `evaluator`, and keep their estimates."""
        symmetry, (logits, *_) = self._run_evaluator(slots, evaluator)
        self.games.logits[slots] = logits[:, get_output_indices(self.board_size)[symmetry]]

    def mark_evaluated(self, slots: Array, evaluator: Evaluator) -> None:
        self._evaluator_ids[slots], self._evaluated_move_counts[slots] = id(evaluator), self.games.move_counts[slots]

    def _run_evaluator(self, slots: Array, evaluator: Evaluator) -> tuple[int, tuple[Array, ...]]:
        symmetry = int(self.rng.integers(SYMMETRY_COUNT))
        game_batch.write_inputs(self.games, slots, symmetry, self.ladder_stack, self._planes, self._input_komi)
        return symmetry, get_output_arrays(evaluator(self._planes[: len(slots)], self._input_komi[: len(slots)]))

    def _reset_slot(self, slot: int, start_index: int, start: GameStart) -> None:
        games, record = self.games, start.record
        if record.size != self.board_size or len(record.moves) >= self.move_limit:
            raise ValueError(f"a start needs size {self.board_size} and fewer than {self.move_limit} moves")
        stones, moves = make_move_array(record.setup_stones), make_move_array(record.moves)
        game_batch.reset_slot(games, slot, self.board_size, stones, moves, get_next_colour(record))
        games.estimates[slot] = games.expectations[slot] = games.policies[slot] = 0
        games.leads[slot] = self.komi[slot] = get_area_komi(record)
        self._schedules[slot, : len(moves)] = NO_POLICY
        self._schedules[slot, len(moves) :] = np.resize(start.schedule, self.move_limit - len(moves))
        self._records[slot], self.start_indices[slot], self._evaluator_ids[slot] = record, start_index, 0

    def _finish_game(self, slot: int) -> Episode:
        games, rollout_count = self.games, self.config.scoring_rollout_count
        totals = np.zeros(CELL_COUNT, np.int64)
        accumulate_ownership(games.boards[slot], self.rollout_scratch, self.rollout_policy, rollout_count, totals)
        ownership = np.clip(MAJORITY_GAIN * totals[games.boards[slot].colour != WALL] / rollout_count, -1, 1)
        arrays = games.moves, self._schedules, games.estimates, games.expectations, games.policies
        moves, schedule, estimates, expectations, policies = (
            array[slot, : games.move_counts[slot]].copy() for array in arrays
        )
        start_index, record = int(self.start_indices[slot]), self._records.pop(slot)
        return Episode(
            start_index, record, moves, schedule, estimates, expectations, policies, ownership.astype(np.float32)
        )


def get_output_arrays(evaluation: Evaluation) -> tuple[Array, ...]:
    """Return the outputs in the order that the kernels of core/game_batch.py expect."""
    return evaluation.policy, evaluation.value, evaluation.score, evaluation.ownership, evaluation.value_slope
