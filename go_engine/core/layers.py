"""The layer record, the layout of feature maps, and the step that ends every convolution.

A feature map is a flat float32 array [channel block, MAP_SIDE, MAP_SIDE, BLOCK_CHANNELS], with zeros around the board.

Kernels take `normalisations`, the scales and shifts of a pre-activation network such as KataGo's. It is None for this
project's networks, and numba then omits the code that only KataGo's networks need.
"""

from typing import Any, NamedTuple

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import MAX_SIZE
from go_engine.core.jit import inline_kernel
from go_engine.core.simd import BLOCK_CHANNELS, Vector, broadcast, exponentiate, load_vector, store_vector, take_maximum
from go_engine.core.winograd import TILE_SIDE

MAX_TILES_PER_SIDE = -(-MAX_SIZE // TILE_SIDE)
MAP_SIDE = TILE_SIDE * MAX_TILES_PER_SIDE + 2
ROW_STRIDE = MAP_SIDE * BLOCK_CHANNELS
BLOCK_STRIDE = MAP_SIDE * ROW_STRIDE

STEM, CONVOLUTION_3X3, CONVOLUTION_1X1, POOLING, DENSE = range(5)
LINEAR, RELU, SILU, MISH = range(4)
MIN_SMOOTH_ACTIVATION = -0.31  # Neither SiLU nor Mish has a lower value.

# One step of a network. `source` and `target` are offsets into Workspace.maps or Workspace.vectors.
LAYER = np.dtype(
    [
        ("operation", "i8"),
        ("input_count", "i8"),
        ("output_count", "i8"),
        ("kernel_size", "i8"),
        ("source", "i8"),
        ("target", "i8"),
        ("weight_offset", "i8"),  # into the int16 weights
        ("parameter_offset", "i8"),  # into the float32 parameters: a convolution's scales, or a dense layer's matrix
        ("bias_offset", "i8"),  # into Workspace.vectors, so that a dense layer can compute a convolution's bias
        ("activation", "i8"),
        ("is_residual", "i8"),  # the values of the skip map are added before the activation
        # The distance from the target to the skip map. If it is not 0, the skip map receives the outputs as they are,
        # and the target receives them normalised and activated.
        ("skip_distance", "i8"),
        ("normalisation_offset", "i8"),  # into the normalisations: output_count scales, then as many shifts
        ("reuses_inputs", "i8"),  # the previous convolution left this one's inputs in Workspace.inputs
    ]
)
type Layer = Any


class Workspace(NamedTuple):
    """One thread's scratch arrays."""

    maps: Array  # float32: the feature maps
    ranges: Array  # float32: for each map, the length of an interval that contains 0 and its values
    vectors: Array  # float32: biases, pooled statistics and the outputs of dense layers
    inputs: Array  # int16 [element, channel block, tile, BLOCK_CHANNELS], or [channel block, point, BLOCK_CHANNELS]
    corrections: Array | None  # int32 [element, tile], or [point]: see matrix_product.py
    products: Array  # float32 [element, tile, BLOCK_CHANNELS], or [point, BLOCK_CHANNELS]: one block of output channels
    strip: Array  # float32 [WINDOW_SIDE, MAP_SIDE, BLOCK_CHANNELS]: a row of tiles between a transform's two passes
    set_planes: Array  # int32: the stem's weight offset for each input plane that is set, in the order of the points
    set_plane_starts: Array  # int32 [row, radius + column]: where each point's entries start in set_planes


@inline_kernel
def get_map_offset(row: int, column: int) -> int:
    return (row + 1) * ROW_STRIDE + (column + 1) * BLOCK_CHANNELS


@inline_kernel
def get_channel_offset(channel: int) -> int:
    return channel // BLOCK_CHANNELS * BLOCK_STRIDE + channel % BLOCK_CHANNELS


@inline_kernel
def apply_smooth_activation(value: Vector, activation: int) -> Vector:
    """Apply SILU or MISH. These forms round a very negative `value` to 0, and so produce no subnormal float."""
    one = broadcast(1)
    base = exponentiate(value) + one
    if activation == MISH:
        return value - broadcast(2) * (value / (base * base + one))
    return value - value / base


@inline_kernel
def apply_relu(value: Vector, activation: int) -> Vector:
    """Return `value` unchanged unless `activation` is RELU."""
    return take_maximum(value, broadcast(0 if activation == RELU else -np.inf))


@inline_kernel
def store_output(
    maps: Array, offset: int, value: Vector, layer: Layer, normalisations: Array | None, channel: int
) -> Vector:
    """Apply the skip connection, the normalisation and the activation to `value`. Returns what `offset` receives."""
    skip_offset = offset if normalisations is None else offset + layer.skip_distance
    if layer.is_residual:
        value = value + load_vector(maps, skip_offset)
    if normalisations is not None:
        if layer.skip_distance:
            store_vector(maps, skip_offset, value)
            first = layer.normalisation_offset + channel
            value = value * load_vector(normalisations, first) + load_vector(normalisations, first + layer.output_count)
        if layer.activation >= SILU:
            value = apply_smooth_activation(value, layer.activation)
    value = apply_relu(value, layer.activation)
    store_vector(maps, offset, value)
    return value
