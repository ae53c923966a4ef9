"""One-ply lookahead: improves a policy by evaluating the positions after a few moves sampled from it.

A candidate's advantage is measured in points, so the improved policy does not depend on komi. The improved policy is
a step of mirror descent: the policy's logits plus the step size times the advantages.
"""

import math
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.board import play_move
from go_engine.core.features import write_planes
from go_engine.core.game_batch import (
    LEAD,
    GameBatch,
    append_move,
    copy_values,
    get_action_point,
    get_mover_sign,
    normalise_weights,
    pop_legal_action,
    sample_index,
    set_current_outputs,
    write_estimate,
    write_policy,
)
from go_engine.core.jit import kernel
from go_engine.core.ladders import LadderStack

_MIN_PRIOR = 1e-20


class Candidates(NamedTuple):
    """The candidate moves of all games, in the order of the network's batch."""

    offsets: Array  # [games + 1] the index of each game's first candidate, followed by the number of candidates
    actions: Array
    boards: Records  # The positions after the moves.


@kernel
def expand_candidates(
    games: GameBatch,
    slots: Array,
    uniform_samples: Array,
    symmetry: int,
    stack: LadderStack,
    candidates: Candidates,
    planes: Array,
    komi: Array,
) -> int:
    """Sample distinct moves, one for each column of `uniform_samples`, and write the inputs for their positions.

    Returns the batch size.
    """
    weights, count = np.empty(games.logits.shape[1], np.float32), 0
    for index, slot in enumerate(slots):
        board, policy = games.boards[slot], games.policies[slot, games.move_counts[slot]]
        write_policy(board, games.logits[slot], 1.0, policy)
        copy_values(policy, weights)
        for column in range(uniform_samples.shape[1]):
            action = pop_legal_action(games, slot, weights, uniform_samples[index, column])
            if action < 0 and column > 0:
                break
            if action < 0:  # Superko forbids every playable point.
                action = len(policy) - 1
                policy[:] = 0
                policy[action] = 1
            candidates.actions[count], candidates.boards[count] = action, board
            play_move(candidates.boards[count], get_action_point(action, board.board_size))
            write_planes(candidates.boards[count], symmetry, stack, planes[count])
            komi[count] = get_mover_sign(board) * games.leads[slot]
            count += 1
        candidates.offsets[index + 1] = count
    return count


@kernel
def play_improved_moves(
    games: GameBatch,
    slots: Array,
    candidates: Candidates,
    output_indices: Array,
    outputs: tuple[Array, ...],
    advantage_scale: float,
    step_size: float,
    uniform_samples: Array,
) -> None:
    """Record each game's improved policy, and play a candidate sampled from it. Its evaluation becomes current."""
    area = len(output_indices) - 1
    for index, slot in enumerate(slots):
        board, move_index, first = games.boards[slot], games.move_counts[slot], candidates.offsets[index]
        actions, policy = candidates.actions[first : candidates.offsets[index + 1]], games.policies[slot, move_index]
        estimates = np.empty((len(actions), games.estimates.shape[2]), np.float32)
        weights, advantages = np.empty(len(actions), np.float32), np.empty(len(actions), np.float32)
        for column, action in enumerate(actions):
            child = candidates.boards[first + column]
            write_estimate(outputs, first + column, output_indices, child, games.leads[slot], estimates[column])
            weights[column] = max(policy[action], _MIN_PRIOR)
            advantages[column] = get_mover_sign(board) * estimates[column, area + LEAD]
        normalise_weights(weights)
        _subtract_mean(advantages, weights)
        for column in range(len(actions)):  # asinh limits the effect of a large error in one estimate.
            advantages[column] = math.asinh(advantages[column] / advantage_scale)
        _subtract_mean(advantages, weights)
        for column, action in enumerate(actions):
            factor = math.exp(min(step_size * advantages[column], 60))
            weights[column] *= factor
            policy[action] *= factor
        normalise_weights(weights)
        normalise_weights(policy)
        for column in range(len(actions)):
            for element in range(estimates.shape[1]):
                games.expectations[slot, move_index, element] += weights[column] * estimates[column, element]
        choice = sample_index(weights, uniform_samples[index])
        append_move(games, slot, get_action_point(actions[choice], board.board_size))
        copy_values(estimates[choice], games.estimates[slot, move_index + 1])
        set_current_outputs(games, slot, outputs[0][first + choice], output_indices)


@kernel
def _subtract_mean(values: Array, probabilities: Array) -> None:
    mean = 0.0
    for index in range(len(values)):
        mean += probabilities[index] * values[index]
    for index in range(len(values)):
        values[index] -= mean
