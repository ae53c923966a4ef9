"""A network's first convolution. About a tenth of its binary inputs are set, so it adds up their float32 weights."""

from numba.cpython.unsafe.numbers import trailing_zeros

from go_engine.core.arrays import Array
from go_engine.core.features import PLANE_COUNT
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.layers import Layer, Workspace, get_channel_offset, get_map_offset, store_output
from go_engine.core.simd import (
    LANES,
    add_elementwise,
    broadcast,
    define_nonzero_mask,
    define_strided_load,
    reduce_maximum,
    take_maximum,
)

STEM_GROUP_CHANNELS = 4 * LANES  # the outputs whose sums stay in registers
MAX_STEM_SIZE = 5

_load_group = define_strided_load(STEM_GROUP_CHANNELS // LANES)
_load_plane_mask = define_nonzero_mask(PLANE_COUNT)


@inline_kernel
def _list_set_planes(workspace: Workspace, layer: Layer, planes: Array, index: int) -> None:
    """An entry includes its point's column, so the entries of adjacent points share one base offset."""
    entries, starts, size, count = workspace.set_planes, workspace.set_plane_starts, planes.shape[1], 0
    kernel_size = layer.kernel_size
    for row in range(size):
        for start_index in range(size + kernel_size):
            starts[row, start_index], column = count, start_index - kernel_size // 2
            if 0 <= column < size:
                mask = _load_plane_mask(planes, ((index * size + row) * size + column) * PLANE_COUNT)
                while mask:
                    entries[count] = (kernel_size * kernel_size * trailing_zeros(mask) + column) * layer.output_count
                    mask &= mask - 1
                    count += 1


@kernel
def convolve_planes(
    workspace: Workspace, layer: Layer, weights: Array, normalisations: Array | None, planes: Array, index: int
) -> float:
    """Convolve `planes[index]` with `weights`, which are [plane, row, column, output]. Returns the largest output."""
    size, channel_count, starts, maximum = planes.shape[1], layer.output_count, workspace.set_plane_starts, broadcast(0)
    kernel_size, radius = layer.kernel_size, layer.kernel_size // 2
    _list_set_planes(workspace, layer, planes, index)
    for channel in range(0, channel_count, STEM_GROUP_CHANNELS):
        for row in range(size):
            for column in range(size):
                totals = _load_group(workspace.vectors, layer.bias_offset + channel, LANES)
                for source_row in range(max(row - radius, 0), min(row + radius + 1, size)):
                    tap = kernel_size * (source_row - row + radius) + radius - column
                    base = layer.parameter_offset + channel + tap * channel_count
                    for entry in range(starts[source_row, column], starts[source_row, column + kernel_size]):
                        totals = add_elementwise(
                            totals, _load_group(weights, base + workspace.set_planes[entry], LANES)
                        )
                for part in range(len(totals)):
                    first_channel = channel + part * LANES
                    target = layer.target + get_channel_offset(first_channel) + get_map_offset(row, column)
                    value = store_output(workspace.maps, target, totals[part], layer, normalisations, first_channel)
                    maximum = take_maximum(maximum, value)
    return reduce_maximum(maximum)
