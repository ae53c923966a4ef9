"""TD(lambda) returns of a finished game, for the ownership and for the value at every komi at once."""

import math

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.game_batch import BIAS, LEAD, SLOPE, copy_values
from go_engine.core.jit import kernel

_SATURATION = 6.0  # Beyond this argument, tanh is within 0.00002 of its limit.


@kernel
def compute_returns(
    estimates: Array, expectations: Array, final_ownership: Array, trace_decay: float, komi_grid: Array
) -> Array:
    """Return [moves, N * N + komi values]: for Black before each move, the ownership and the value at each komi.

    A step with an expectation backs that up in place of the next estimate, which removes the variance of sampling
    the move. A step without a next estimate passes the return on unchanged. A `trace_decay` of 1 without
    expectations gives the Monte Carlo return.
    """
    area, move_count = len(final_ownership), len(expectations)
    returns = np.empty((move_count, area + len(komi_grid)), np.float32)
    next_estimate, backup = np.empty(returns.shape[1], np.float32), np.empty(returns.shape[1], np.float32)
    copy_values(final_ownership, returns[move_count - 1])
    final_lead = round(final_ownership.sum())
    for column, komi in enumerate(komi_grid):
        returns[move_count - 1, area + column] = np.sign(final_lead - komi)
    for index in range(move_count - 2, -1, -1):
        if estimates[index + 1, area + SLOPE] == 0:
            copy_values(returns[index + 1], returns[index])
            continue
        _expand_estimate(estimates[index + 1], komi_grid, next_estimate)
        if expectations[index, area + SLOPE] == 0:
            copy_values(next_estimate, backup)
        else:
            _expand_estimate(expectations[index], komi_grid, backup)
        for column in range(returns.shape[1]):
            returns[index, column] = backup[column] + trace_decay * (returns[index + 1, column] - next_estimate[column])
    return returns


@kernel
def compute_player_returns(values: Array, outcome: float, trace_decay: float, discount: float) -> Array:
    """Return the discounted lambda-return at each of one player's moves, from that player's `values` and `outcome`."""
    returns, next_return = np.empty(len(values), np.float32), outcome
    for index in range(len(values) - 1, -1, -1):
        returns[index] = next_return
        next_return = discount * (trace_decay * next_return + (1 - trace_decay) * values[index])
    return returns


@kernel
def _expand_estimate(estimate: Array, komi_grid: Array, expanded: Array) -> None:
    area = len(expanded) - len(komi_grid)
    copy_values(estimate[:area], expanded)
    for column, komi in enumerate(komi_grid):
        argument = estimate[area + SLOPE] * (estimate[area + LEAD] - komi) + estimate[area + BIAS]
        is_saturated = abs(argument) > _SATURATION
        expanded[area + column] = np.sign(argument) if is_saturated else 1 - 2 / (1 + math.exp(2 * argument))
