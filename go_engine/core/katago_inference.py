"""Runs a KataGo network's layers on a batch of positions, and converts its raw outputs."""

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.inference import run_layers
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.layers import Workspace, get_map_offset

POLICY_MAP, OWNERSHIP_MAP = 0, 1  # After the last layer, the first channel of each holds that output.
# The outputs of the last layer. The one before it gives the pass logit, and the first layer reads the global inputs.
WIN_LOGIT, LOSS_LOGIT, NO_RESULT_LOGIT, SCORE_MEAN, SCORE_DEVIATION, LEAD = range(6)
_SUPERKO_INPUT, _TERRITORY_SCORING_INPUT = 6, 9  # indices of global inputs


@inline_kernel
def _compute_outcome(scalars: Array, global_inputs: Array) -> tuple[float, float]:
    """Return the value and the probability of no result, which superko with area scoring rules out."""
    no_result_logit = scalars[NO_RESULT_LOGIT]
    if global_inputs[_SUPERKO_INPUT] and not global_inputs[_TERRITORY_SCORING_INPUT]:
        no_result_logit = np.float32(-np.inf)
    maximum = max(scalars[WIN_LOGIT], scalars[LOSS_LOGIT], no_result_logit)
    win, loss = np.exp(scalars[WIN_LOGIT] - maximum), np.exp(scalars[LOSS_LOGIT] - maximum)
    no_result = np.exp(no_result_logit - maximum)
    total = win + loss + no_result
    return (win - loss) / total, no_result / total


@kernel
def evaluate_batch(
    layers: Records,
    weights: Array,
    parameters: Array,
    normalisations: Array,
    score_multipliers: tuple[float, ...],
    workspace: Workspace,
    planes: Array,
    global_inputs: Array,
    outputs: tuple[Array, ...],
) -> bool:
    """Fill `outputs`. Returns False if the network overflows on some position."""
    policy, values, leads, ownership, score_deviations, no_results = outputs
    size, maps, vectors = planes.shape[1], workspace.maps, workspace.vectors
    scalars, ownership_start = vectors[layers[len(layers) - 1].target :], len(maps) // len(workspace.ranges)
    mean_multiplier, deviation_multiplier, lead_multiplier = score_multipliers
    for index in range(len(planes)):
        for input_index in range(global_inputs.shape[1]):
            vectors[layers[0].source + input_index] = global_inputs[index, input_index]
        if not run_layers(layers, weights, parameters, normalisations, workspace, planes, index):
            return False
        policy[index, size * size] = checksum = vectors[layers[len(layers) - 2].target]
        for row in range(size):
            for column in range(size):
                offset = get_map_offset(row, column)
                logit, owner = maps[offset], maps[ownership_start + offset]
                policy[index, row * size + column] = logit
                ownership[index, row * size + column] = 1 - 2 / (1 + np.exp(np.float32(2) * owner))  # This equals tanh.
                checksum += logit + owner
        value, no_result = _compute_outcome(scalars, global_inputs[index])
        mean = scalars[SCORE_MEAN] * mean_multiplier
        deviation = np.logaddexp(0.0, scalars[SCORE_DEVIATION]) * deviation_multiplier
        # The score outputs are conditional on a result. A game without one counts as a score of 0.
        values[index], no_results[index] = value, no_result
        leads[index] = scalars[LEAD] * lead_multiplier * (1 - no_result)
        score_deviations[index] = np.sqrt((1 - no_result) * (deviation * deviation + no_result * mean * mean))
        if not np.isfinite(checksum + value + leads[index] + score_deviations[index]):
            return False
    return True
