"""Runs a network's layers on a batch of positions, with no allocation and no Python between layers."""

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.convolution import convolve_1x1, convolve_3x3
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.layers import (
    CONVOLUTION_3X3,
    DENSE,
    MIN_SMOOTH_ACTIVATION,
    POOLING,
    SILU,
    STEM,
    Layer,
    Workspace,
    apply_relu,
    apply_smooth_activation,
    get_channel_offset,
    get_map_offset,
)
from go_engine.core.simd import BLOCK_CHANNELS, LANES, broadcast, load_vector, store_vector, take_maximum
from go_engine.core.stem import convolve_planes

# The statistics that POOLING writes, each as one vector. Two are the mean times a function of the board size.
MEAN, LINEAR_MEAN, QUADRATIC_MEAN, MAXIMUM, STATISTIC_COUNT = range(5)

OUTPUT_MAP = 0  # after the last convolution, it holds the policy's logits and the ownership
POLICY_CHANNEL, OWNERSHIP_CHANNEL = 0, 1
# The outputs of the last layer.
PASS_LOGIT, LOG_SLOPE, VALUE_BIAS, VALUE_OUTPUT_COUNT = 0, 2, 3, 4

# With activations and weights within this range, no float32 operation of a convolution can overflow.
MAX_MAGNITUDE = 1e12
_MIN_INPUT_RANGE = 1 / MAX_MAGNITUDE  # This stands in for the range of a map of zeros.


@inline_kernel
def _compute_channel_means(workspace: Workspace, layer: Layer, size: int) -> None:
    for channel in range(0, layer.input_count, LANES):
        total = broadcast(0)
        for row in range(size):
            first, row_total = layer.source + get_channel_offset(channel) + get_map_offset(row, 0), broadcast(0)
            for column in range(size):
                row_total = row_total + load_vector(workspace.maps, first + column * BLOCK_CHANNELS)
            total = total + row_total
        store_vector(workspace.vectors, layer.target + channel, total * broadcast(1 / (size * size)))


@inline_kernel
def _compute_pooled_statistics(workspace: Workspace, layer: Layer, size: int) -> None:
    """Append the other statistics to the channel means."""
    vectors, channel_count, relative_size = workspace.vectors, layer.input_count, (size - 14) / 10
    for channel in range(0, channel_count, LANES):
        maximum, target = broadcast(-np.inf), layer.target + channel
        for row in range(size):
            first = layer.source + get_channel_offset(channel) + get_map_offset(row, 0)
            for column in range(size):
                maximum = take_maximum(maximum, load_vector(workspace.maps, first + column * BLOCK_CHANNELS))
        mean = load_vector(vectors, target)
        store_vector(vectors, target + LINEAR_MEAN * channel_count, mean * broadcast(relative_size))
        store_vector(vectors, target + QUADRATIC_MEAN * channel_count, mean * broadcast(relative_size**2 - 0.1))
        store_vector(vectors, target + MAXIMUM * channel_count, maximum)


@inline_kernel
def _apply_dense_layer(vectors: Array, layer: Layer, parameters: Array) -> None:
    """The matrix is [input, output]."""
    for output in range(0, layer.output_count, LANES):
        total = load_vector(vectors, layer.bias_offset + output)
        for index in range(layer.input_count):
            row = load_vector(parameters, layer.parameter_offset + index * layer.output_count + output)
            total = total + row * broadcast(vectors[layer.source + index])
        if layer.activation >= SILU:
            total = apply_smooth_activation(total, layer.activation)
        store_vector(vectors, layer.target + output, apply_relu(total, layer.activation))


@inline_kernel
def run_layers(
    layers: Records,
    weights: Array,
    parameters: Array,
    normalisations: Array | None,
    workspace: Workspace,
    planes: Array,
    position: int,
) -> bool:
    """Returns False if an activation exceeds MAX_MAGNITUDE."""
    ranges, map_length = workspace.ranges, len(workspace.maps) // len(workspace.ranges)
    size = planes.shape[1]
    for index in range(len(layers)):
        layer = layers[index]
        if layer.operation == POOLING:
            _compute_channel_means(workspace, layer, size)
            if normalisations is not None:  # Only KataGo's networks use the other statistics.
                _compute_pooled_statistics(workspace, layer, size)
        elif layer.operation == DENSE:
            _apply_dense_layer(workspace.vectors, layer, parameters)
        else:
            input_range = max(ranges[layer.source // map_length], _MIN_INPUT_RANGE)
            if layer.operation == STEM:
                maximum = convolve_planes(workspace, layer, parameters, normalisations, planes, position)
            elif layer.operation == CONVOLUTION_3X3:
                maximum = convolve_3x3(workspace, layer, weights, parameters, normalisations, size, input_range)
            else:
                maximum = convolve_1x1(workspace, layer, weights, parameters, normalisations, size, input_range)
            if maximum > MAX_MAGNITUDE:
                return False
            ranges[layer.target // map_length] = maximum - (MIN_SMOOTH_ACTIVATION if layer.activation >= SILU else 0.0)
    return True


@kernel
def evaluate_batch(
    layers: Records,
    weights: Array,
    parameters: Array,
    initial_slope: float,
    max_log_slope: int,
    workspace: Workspace,
    planes: Array,
    komi: Array,
    outputs: tuple[Array, ...],
) -> bool:
    """Fill `outputs`, in the order of an Evaluation. Returns False if the network overflows on some position."""
    policy, values, scores, ownership, value_slopes = outputs
    size, maps = planes.shape[1], workspace.maps
    scalars = workspace.vectors[layers[len(layers) - 1].target :]
    for index in range(len(planes)):
        if not run_layers(layers, weights, parameters, None, workspace, planes, index):
            return False
        score = np.float64(komi[index])
        for row in range(size):
            for column in range(size):
                offset = get_map_offset(row, column)
                owner = 1 - 2 / (1 + np.exp(np.float32(2) * maps[offset + OWNERSHIP_CHANNEL]))  # This equals tanh.
                policy[index, row * size + column] = maps[offset + POLICY_CHANNEL]
                ownership[index, row * size + column] = owner
                score += owner
        log_slope = min(max(scalars[LOG_SLOPE], -max_log_slope), max_log_slope)
        policy[index, size * size], scores[index] = scalars[PASS_LOGIT], score
        value_slopes[index] = slope = initial_slope * np.exp(log_slope)
        values[index] = np.tanh(score * slope + scalars[VALUE_BIAS])
        if not np.isfinite(scalars[PASS_LOGIT] + scalars[LOG_SLOPE] + scalars[VALUE_BIAS]):
            return False
    return True
