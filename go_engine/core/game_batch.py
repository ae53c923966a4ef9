"""A batch of games on one board size: evaluating their positions, sampling moves and playing them.

Each game occupies one slot, and `slots` selects the games that a call acts on. An action is an untransformed output
index. An estimate is a network's prediction for Black: the ownership of each point, followed by the LEAD, SLOPE and
BIAS of the value at any komi, which is tanh(slope * (lead - komi) + bias). A slope of 0 marks a missing estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.board import Board, get_empty_point, make_point, play_move, set_turn, unpack_move
from go_engine.core.features import write_planes
from go_engine.core.grid import BLACK, PASS, POINT_BITS, POSITIONAL_SUPERKO
from go_engine.core.jit import kernel
from go_engine.core.ladders import LadderStack
from go_engine.core.rollout import is_playable
from go_engine.core.rules import LEGAL, get_move_legality, get_situation_hash, set_up_board
from go_engine.core.symmetry import get_output_index

LEAD, SLOPE, BIAS, VALUE_PARAMETER_COUNT = 0, 1, 2, 3  # The offsets in an estimate, after the ownership.
KO_RULE = POSITIONAL_SUPERKO
_MIN_TEMPERATURE = 1e-6  # Replaces a temperature of zero, so that ties are still broken randomly.
_MAX_INVERTIBLE_VALUE = 0.9999  # Closer to 1, a float32 value no longer determines the bias.


class GameBatch(NamedTuple):
    """The first axis of every array is the slot."""

    boards: Records
    move_counts: Array
    moves: Array  # [slots, moves] packed
    histories: Array  # The game's situation hashes, followed by scratch space for a search.
    leads: Array  # The latest estimate of Black's lead. Positions are evaluated with it as komi, to avoid saturation.
    logits: Array  # [slots, actions] the policy in the current position
    estimates: Array  # [slots, moves + 1, estimate] of the position before each move
    expectations: Array  # [slots, moves, estimate] the mean estimate after each move, over the candidates for it
    policies: Array  # [slots, moves, actions] the policy recorded for each move, or zeros


@kernel
def reset_slot(games: GameBatch, slot: int, size: int, stones: Array, moves: Array, next_colour: int) -> None:
    """Replace the game in `slot` by one with the packed `stones` and `moves`."""
    board = games.boards[slot]
    set_up_board(board, size, stones)
    set_turn(board, unpack_move(moves[0])[0] if len(moves) else next_colour)
    games.move_counts[slot], games.histories[slot, 0] = 0, get_situation_hash(board)
    for move in moves:
        colour, point = unpack_move(move)
        set_turn(board, colour)
        append_move(games, slot, point)
    set_turn(board, next_colour)
    board.passes = 0


@kernel
def append_move(games: GameBatch, slot: int, point: int) -> None:
    board, move_index = games.boards[slot], games.move_counts[slot]
    games.moves[slot, move_index] = board.to_move << POINT_BITS | point
    play_move(board, point)
    games.move_counts[slot], games.histories[slot, move_index + 1] = move_index + 1, get_situation_hash(board)


@kernel
def get_mover_sign(board: Board) -> int:
    return 1 if board.to_move == BLACK else -1


@kernel
def get_action_point(action: int, size: int) -> int:
    return PASS if action == size * size else make_point(action // size, action % size)


@kernel
def write_inputs(games: GameBatch, slots: Array, symmetry: int, stack: LadderStack, planes: Array, komi: Array) -> None:
    for index, slot in enumerate(slots):
        write_planes(games.boards[slot], symmetry, stack, planes[index])
        komi[index] = -get_mover_sign(games.boards[slot]) * games.leads[slot]


@kernel
def store_outputs(games: GameBatch, slots: Array, output_indices: Array, outputs: tuple[Array, ...]) -> None:
    """Store an evaluation of `write_inputs`. `output_indices` is the symmetry's row of `get_output_indices`."""
    for index, slot in enumerate(slots):
        estimate = games.estimates[slot, games.move_counts[slot]]
        write_estimate(outputs, index, output_indices, games.boards[slot], games.leads[slot], estimate)
        set_current_outputs(games, slot, outputs[0][index], output_indices)


@kernel
def write_estimate(
    outputs: tuple[Array, ...], index: int, output_indices: Array, board: Board, komi: float, estimate: Array
) -> None:
    """Convert row `index` of an evaluation of `board`, made with White's `komi`, to an estimate."""
    _, values, scores, ownership, slopes = outputs
    sign, area, value = get_mover_sign(board), ownership.shape[1], np.float64(values[index])
    for action in range(area):
        estimate[action] = sign * ownership[index, output_indices[action]]
    bias = math.atanh(value) - slopes[index] * scores[index] if abs(value) < _MAX_INVERTIBLE_VALUE else 0.0
    estimate[area + LEAD] = sign * scores[index] + komi
    estimate[area + SLOPE], estimate[area + BIAS] = slopes[index], sign * bias


@kernel
def set_current_outputs(games: GameBatch, slot: int, logits: Array, output_indices: Array) -> None:
    """Store the current position's `logits`, and take its lead from its estimate."""
    area = len(logits) - 1
    for action in range(area + 1):
        games.logits[slot, action] = logits[output_indices[action]]
    games.leads[slot] = games.estimates[slot, games.move_counts[slot], area + LEAD]


@kernel
def write_policy(board: Board, logits: Array, temperature: float, policy: Array) -> None:
    """Write the softmax of `logits` over the playable points. The pass has probability only if there are none."""
    size, max_logit = board.board_size, -math.inf
    policy[:] = 0
    for empty_index in range(board.empty_count):
        point = get_empty_point(board, empty_index)
        if is_playable(board, point):
            action = get_output_index(point, size, 0)
            policy[action], max_logit = 1, max(max_logit, logits[action])
    policy[size * size] = max_logit == -math.inf
    for action in range(size * size):
        if policy[action]:
            policy[action] = math.exp((logits[action] - max_logit) / max(temperature, _MIN_TEMPERATURE))
    normalise_weights(policy)


@kernel
def copy_values(source: Array, target: Array) -> None:
    """Equivalent to `target[:] = source`, which takes numba seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def normalise_weights(weights: Array) -> None:
    total = weights.sum()
    for index in range(len(weights)):
        weights[index] /= total


@kernel
def sample_index(weights: Array, uniform_sample: float) -> int:
    """Return an index with a probability proportional to its weight, or -1 if all `weights` are 0."""
    remaining_weight, sampled_index = uniform_sample * weights.sum(), -1
    for index in range(len(weights)):
        if weights[index] > 0 and remaining_weight >= 0:
            sampled_index = index
        remaining_weight -= weights[index]
    return sampled_index


@kernel
def pop_legal_action(games: GameBatch, slot: int, weights: Array, uniform_sample: float) -> int:
    """Sample an action that superko allows, and set its weight to 0. Return -1 if `weights` leave no such action."""
    board, history = games.boards[slot], games.histories[slot, : games.move_counts[slot] + 1]
    while True:
        action = sample_index(weights, uniform_sample)
        if action < 0:
            return action
        weights[action] = 0
        if get_move_legality(board, get_action_point(action, board.board_size), False, KO_RULE, history) == LEGAL:
            return action


@kernel
def play_sampled_moves(
    games: GameBatch, slots: Array, temperature: float, records_policy: bool, uniform_samples: Array
) -> None:
    """Play a move from the softmax of each game's `logits`."""
    weights = np.empty(games.logits.shape[1], np.float32)
    for index, slot in enumerate(slots):
        board = games.boards[slot]
        write_policy(board, games.logits[slot], temperature, weights)
        if records_policy:
            copy_values(weights, games.policies[slot, games.move_counts[slot]])
        action = pop_legal_action(games, slot, weights, uniform_samples[index])
        append_move(games, slot, get_action_point(action, board.board_size) if action >= 0 else PASS)
