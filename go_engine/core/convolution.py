"""Convolutions with int16 products: Winograd F(5x5, 3x3) for 3x3 kernels, and a matrix product for 1x1 kernels.

Inputs are scaled by their range at every call, so that neither an int16 input nor an int32 sum can overflow, and no
calibration is needed. The range is the length of an interval that contains 0 and every input. Each convolution returns
its largest output, for the next one's scale.
"""

import numpy as np

from go_engine.core import winograd
from go_engine.core.arrays import Array
from go_engine.core.grid import MAX_AREA
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.layers import (
    MAX_TILES_PER_SIDE,
    ROW_STRIDE,
    Layer,
    Workspace,
    get_channel_offset,
    get_map_offset,
    store_output,
)
from go_engine.core.matrix_product import (
    BLOCK_ROWS,
    HEADER_DEPTH,
    MAX_INPUT,
    MAX_WEIGHT,
    MAX_WEIGHT_SUM,
    multiply_rows,
    pack_matrices,
)
from go_engine.core.simd import (
    BLOCK_CHANNELS,
    LANES,
    broadcast,
    define_linear_map,
    define_strided_load,
    load_vector,
    multiply_elementwise,
    reduce_maximum,
    store_vector,
    take_maximum,
)
from go_engine.core.winograd import ELEMENT_COUNT, TILE_SIDE, WINDOW_SIDE

MAX_MATRIX_ROWS = max(ELEMENT_COUNT * MAX_TILES_PER_SIDE**2, MAX_AREA) + BLOCK_ROWS

_load_window = define_strided_load(WINDOW_SIDE)
_load_finite_elements = define_strided_load(WINDOW_SIDE - 1)
_transform_input = define_linear_map(*winograd.build_input_factors())
_transform_output = define_linear_map(*winograd.build_output_factors())

# For each element, the factor that keeps its transformed value within MAX_INPUT for inputs with a range of 1.
_ELEMENT_SCALES = (MAX_INPUT / winograd.compute_input_gains()).astype(np.float32)


def count_packed_weights(kernel_weights: Array, uses_identity: bool) -> tuple[int, int]:
    """Return the lengths of the two arrays that pack_kernel returns."""
    output_count, input_count, kernel_size, _ = kernel_weights.shape
    scale_count = output_count * (ELEMENT_COUNT if kernel_size == 3 else 1)
    return scale_count * (HEADER_DEPTH * uses_identity + input_count), scale_count


def pack_kernel(kernel_weights: Array, uses_identity: bool = False) -> tuple[Array, Array]:
    """Quantise a kernel [outputs, inputs, size, size], whose channel counts are multiples of BLOCK_CHANNELS.

    Returns a flat int16 matrix for each block of outputs and each element, and the flat float32 scales of their
    products, [block, element, BLOCK_CHANNELS]. A 1x1 kernel has one element.
    """
    output_count, input_count, kernel_size, _ = kernel_weights.shape
    matrices = kernel_weights.reshape(output_count, input_count, -1).mT
    if kernel_size == 3:
        matrices = winograd.build_kernel_transform().astype(np.float32) @ matrices
    magnitudes = np.abs(matrices)
    rounding_margin = input_count
    steps = np.maximum(magnitudes.sum(2) / (MAX_WEIGHT_SUM - rounding_margin), magnitudes.max(2) / MAX_WEIGHT)
    integers = np.rint(matrices / steps.clip(1e-30)[:, :, None]).astype(np.int16)
    scales = (steps / (_ELEMENT_SCALES if kernel_size == 3 else MAX_INPUT)).astype(np.float32)
    block_shape = output_count // BLOCK_CHANNELS, BLOCK_CHANNELS, -1
    return pack_matrices(integers.reshape(*block_shape, input_count), uses_identity), scales.reshape(
        block_shape
    ).mT.ravel()


@inline_kernel
def _get_strip_offset(offset: int) -> int:
    """Convert an offset in [tile column, channel] to that of the tile's first column in a row of a map."""
    return offset + (TILE_SIDE - 1) * (offset & -BLOCK_CHANNELS)


@inline_kernel
def _count_tiles(size: int, element_index: int) -> int:
    """Return the number of tiles along one axis that need the element with `element_index` on that axis.

    The element at infinity affects only a tile's last output, so a tile that overhangs the board does not need it.
    The inputs and products of such an element are stored without those tiles.
    """
    return (size if element_index == WINDOW_SIDE - 1 else size + TILE_SIDE - 1) // TILE_SIDE


@inline_kernel
def _count_element_rows(size: int, tile_row: int) -> int:
    return WINDOW_SIDE if tile_row < _count_tiles(size, WINDOW_SIDE - 1) else WINDOW_SIDE - 1


@inline_kernel
def _get_tile_row_offset(size: int, element_column: int, tile_row: int) -> int:
    return tile_row * _count_tiles(size, element_column) * BLOCK_CHANNELS


@inline_kernel
def _transform_inputs(workspace: Workspace, layer: Layer, size: int, input_range: float) -> None:
    """Fill `workspace.inputs`. Neighbouring tiles share the vertical pass over the columns in which they overlap."""
    maps, strip, inputs, depth = workspace.maps, workspace.strip, workspace.inputs, layer.input_count
    tiles_per_side, normaliser = _count_tiles(size, 0), np.float32(1 / input_range)
    tile_count = tiles_per_side * tiles_per_side
    for channel in range(0, depth, BLOCK_CHANNELS):
        for tile_row in range(tiles_per_side):
            source = layer.source + get_channel_offset(channel) + TILE_SIDE * tile_row * ROW_STRIDE
            for offset in range(0, (TILE_SIDE * tiles_per_side + 2) * BLOCK_CHANNELS, LANES):
                values = _transform_input(_load_window(maps, source + offset, ROW_STRIDE))
                for row in range(WINDOW_SIDE):
                    store_vector(strip, offset + row * ROW_STRIDE, values[row])
            for row in range(_count_element_rows(size, tile_row)):
                for offset in range(0, tiles_per_side * BLOCK_CHANNELS, LANES):
                    window = _load_window(strip, row * ROW_STRIDE + _get_strip_offset(offset), BLOCK_CHANNELS)
                    values = _transform_input(window)
                    for column in range(WINDOW_SIDE):
                        element = WINDOW_SIDE * row + column
                        target = (element * depth + channel) * tile_count + _get_tile_row_offset(size, column, tile_row)
                        value = values[column] * broadcast(normaliser * _ELEMENT_SCALES[element])
                        store_vector(inputs, target + offset, value)


@inline_kernel
def _transform_product_rows(workspace: Workspace, scales: Array, scale_offset: int, size: int, tile_row: int) -> None:
    """Scale the products of one row of tiles, and write their horizontal pass into `workspace.strip`."""
    products, tiles_per_side, last = workspace.products, _count_tiles(size, 0), WINDOW_SIDE - 1
    stride = tiles_per_side * tiles_per_side * BLOCK_CHANNELS
    for row in range(_count_element_rows(size, tile_row)):
        source = WINDOW_SIDE * row * stride + _get_tile_row_offset(size, 0, tile_row)
        last_source = (WINDOW_SIDE * row + last) * stride + _get_tile_row_offset(size, last, tile_row)
        for offset in range(0, tiles_per_side * BLOCK_CHANNELS, LANES):
            first_scale = scale_offset + WINDOW_SIDE * row * BLOCK_CHANNELS + (offset & BLOCK_CHANNELS - 1)
            finite_elements = _load_finite_elements(products, source + offset, stride)
            window = (*finite_elements, load_vector(products, last_source + offset))
            values = _transform_output(multiply_elementwise(window, _load_window(scales, first_scale, BLOCK_CHANNELS)))
            target = row * ROW_STRIDE + _get_strip_offset(offset)
            for column in range(TILE_SIDE):
                store_vector(workspace.strip, target + column * BLOCK_CHANNELS, values[column])


@kernel
def convolve_3x3(
    workspace: Workspace,
    layer: Layer,
    weights: Array,
    scales: Array,
    normalisations: Array | None,
    size: int,
    input_range: float,
) -> float:
    """Each block of output channels is finished while its products are still in the cache."""
    tiles_per_side, depth, maximum = _count_tiles(size, 0), layer.input_count, broadcast(0)
    arrays, corrections = (workspace.inputs, weights, workspace.products), workspace.corrections
    stride, block_count, matrix_offset = tiles_per_side * tiles_per_side, depth // BLOCK_CHANNELS, layer.weight_offset
    if not layer.reuses_inputs:
        _transform_inputs(workspace, layer, size, input_range)
    for channel in range(0, layer.output_count, BLOCK_CHANNELS):
        for row in range(WINDOW_SIDE):
            for column in range(WINDOW_SIDE):
                element, tile_count = WINDOW_SIDE * row + column, _count_tiles(size, row) * _count_tiles(size, column)
                matrix_offset = multiply_rows(
                    arrays, corrections, matrix_offset, element * stride, tile_count, stride, block_count, channel > 0
                )
        for tile_row in range(tiles_per_side):
            _transform_product_rows(workspace, scales, layer.parameter_offset + channel * ELEMENT_COUNT, size, tile_row)
            target = layer.target + get_channel_offset(channel) + get_map_offset(TILE_SIDE * tile_row, 0)
            for offset in range(0, size * BLOCK_CHANNELS, LANES):
                first_channel = channel + (offset & BLOCK_CHANNELS - 1)
                bias = load_vector(workspace.vectors, layer.bias_offset + first_channel)
                values = _transform_output(_load_window(workspace.strip, offset, ROW_STRIDE))
                for row in range(TILE_SIDE):
                    if TILE_SIDE * tile_row + row < size:
                        value = values[row] * broadcast(input_range) + bias
                        output = target + row * ROW_STRIDE + offset
                        value = store_output(workspace.maps, output, value, layer, normalisations, first_channel)
                        maximum = take_maximum(maximum, value)
    return reduce_maximum(maximum)


@kernel
def convolve_1x1(
    workspace: Workspace,
    layer: Layer,
    weights: Array,
    scales: Array,
    normalisations: Array | None,
    size: int,
    input_range: float,
) -> float:
    maps, depth, maximum = workspace.maps, layer.input_count, broadcast(0)
    first_row = size * 0  # numba would compile multiply_rows again for a literal.
    arrays, corrections = (workspace.inputs, weights, workspace.products), workspace.corrections
    area, scale, matrix_offset = size * size, broadcast(MAX_INPUT / input_range), layer.weight_offset
    for row in range(0 if layer.reuses_inputs else size):
        for channel in range(0, depth, BLOCK_CHANNELS):
            first = layer.source + get_channel_offset(channel) + get_map_offset(row, 0)
            target = (channel * size + row * BLOCK_CHANNELS) * size
            for offset in range(0, size * BLOCK_CHANNELS, LANES):
                store_vector(workspace.inputs, target + offset, load_vector(maps, first + offset) * scale)
    for channel in range(0, layer.output_count, BLOCK_CHANNELS):
        matrix_offset = multiply_rows(
            arrays, corrections, matrix_offset, first_row, area, area, depth // BLOCK_CHANNELS, channel > 0
        )
        for row in range(size):
            first = layer.target + get_channel_offset(channel) + get_map_offset(row, 0)
            for lane in range(0, BLOCK_CHANNELS, LANES):
                scale = load_vector(scales, layer.parameter_offset + channel + lane) * broadcast(input_range)
                bias = load_vector(workspace.vectors, layer.bias_offset + channel + lane)
                for offset in range(lane, size * BLOCK_CHANNELS, BLOCK_CHANNELS):
                    value = load_vector(workspace.products, row * size * BLOCK_CHANNELS + offset) * scale + bias
                    value = store_output(maps, first + offset, value, layer, normalisations, channel + lane)
                    maximum = take_maximum(maximum, value)
    return reduce_maximum(maximum)
