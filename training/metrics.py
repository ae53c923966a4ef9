"""The accuracy of a network or a rollout policy on recorded games. This module does not import torch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from data.dataset import Dataset
from data.examples import Examples
from data.sampler import Batch
from go_engine.core.arrays import Array
from go_engine.core.board import Board, allocate_boards, get_empty_point, set_turn, unpack_move
from go_engine.core.features import get_illegal_move_mask
from go_engine.core.grid import CELL_COUNT, PASS, POINT_BITS, POINT_MASK
from go_engine.core.jit import kernel
from go_engine.core.patterns import FEATURE_COUNT, normalise_colours
from go_engine.core.rollout import (
    Rollout,
    advance_rollout,
    allocate_rollout_scratch,
    apply_responses,
    initialise_rollout,
    is_playable,
)
from go_engine.core.rules import set_up_board
from go_engine.core.symmetry import transform_moves
from go_engine.network.evaluator import Evaluator

GAME_PHASES = ("opening", "middle", "endgame")  # The thirds of a game. The names are parts of JSON keys.


def measure_network(evaluator: Evaluator, batches: Iterable[Batch]) -> dict[str, float]:
    """Return the mean of each metric that has a known target. Top-1 uses the legal move with the highest prior."""
    batch_values = defaultdict(list)
    for batch in batches:
        evaluation = evaluator(batch.planes, batch.komi)
        logits = np.where(get_illegal_move_mask(batch.planes), -np.inf, evaluation.policy)
        position_metrics = {
            "top1": logits.argmax(1) == batch.move,
            "cross_entropy": np.logaddexp.reduce(logits, 1) - logits[np.arange(len(logits)), batch.move],
            "value_squared_error": (evaluation.value - batch.value) ** 2,
            "score_error": np.abs(evaluation.score - batch.score),
            "ownership_squared_error": ((evaluation.ownership - batch.ownership) ** 2).mean(1),
        }
        for name, values in position_metrics.items():
            batch_values[name].append(values[~np.isnan(values)])
    all_values = {name: np.concatenate(arrays) for name, arrays in batch_values.items()}
    means = {name: float(values.mean()) for name, values in all_values.items() if len(values)}
    return means | {"positions": len(all_values["top1"])} if all_values else {}


def measure_value_errors(evaluator: Evaluator, example_sets: Sequence[Examples]) -> dict[str, float]:
    """Return the value's mean squared error against the outcomes, by game phase."""
    error_arrays, phase_arrays = [np.zeros(0)], [np.zeros(0, int)]
    for examples in example_sets:
        target_indices = np.arange(len(examples.targets))
        values, outcomes = examples.get_values_and_outcomes(target_indices, evaluator)
        error_arrays.append((values - outcomes) ** 2)
        phase_arrays.append(get_game_phases(examples, target_indices))
    errors, phases = np.concatenate(error_arrays), np.concatenate(phase_arrays)
    groups = {"all": errors} | {name: errors[phases == index] for index, name in enumerate(GAME_PHASES)}
    return {name: float(group.mean()) for name, group in groups.items() if len(group)}


def get_game_phases(examples: Examples, target_indices: Array) -> Array:
    """Return an index into GAME_PHASES for each target."""
    game_indices, move_indices = examples.locate_targets(target_indices)
    return len(GAME_PHASES) * move_indices // examples.dataset.games["moves"][game_indices]


def measure_rollout_policy(
    dataset: Dataset,
    game_indices: Array,
    rollout_policy: Array,
    symmetries: Array | None = None,
    gradient: Array | None = None,
) -> dict[str, float]:
    """Return the top-1 accuracy on all positions of the games, and add the cross-entropy's gradient to `gradient`."""
    board = allocate_boards(1)[0]
    rollout, _ = allocate_rollout_scratch(np.random.default_rng(0))
    gradient = np.zeros(FEATURE_COUNT, np.float32) if gradient is None else gradient
    correct_count = position_count = 0
    for index, game_index in enumerate(game_indices):
        board_size = int(dataset.games["size"][game_index])
        symmetry = 0 if symmetries is None else symmetries[index]
        stones, moves = (
            transform_moves(array, board_size, symmetry) for array in dataset.get_stones_and_moves(game_index)
        )
        set_up_board(board, board_size, stones)
        correct_count += _accumulate_game_gradient(board, moves, rollout, rollout_policy, gradient)
        position_count += len(moves)
    return {"top1": correct_count / position_count} if position_count else {}


@kernel
def _accumulate_game_gradient(board: Board, moves: Array, rollout: Rollout, policy: Array, gradient: Array) -> int:
    """Replay `moves` and add to `gradient`. Return the number of moves that had the highest weight."""
    weights = np.zeros(CELL_COUNT, np.float64)
    correct_count = 0
    initialise_rollout(board, rollout, policy)
    for move in moves:
        colour, played_point = unpack_move(move)
        set_turn(board, colour)
        response_count = apply_responses(board, rollout, policy)
        total_weight, best_point = 0.0, PASS
        for empty_index in range(board.empty_count):
            point = get_empty_point(board, empty_index)
            weights[point] = rollout.move_weights[point] if is_playable(board, point) else 0
            total_weight += weights[point]
            if weights[point] > weights[best_point]:
                best_point = point
        correct_count += best_point == played_point
        if weights[played_point] > 0:
            weights[played_point] -= total_weight  # weights / total_weight is now the gradient of each point's logit.
            for empty_index in range(board.empty_count):
                point = get_empty_point(board, empty_index)
                gradient[normalise_colours(rollout.patterns[point], colour)] += weights[point] / total_weight
            for response in rollout.responses[:response_count]:
                gradient[response >> POINT_BITS] += weights[response & POINT_MASK] / total_weight
        advance_rollout(board, rollout, policy, played_point)
    return correct_count
