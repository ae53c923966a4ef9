"""Packs a network's layers and weights into the arrays that core/inference.py runs, and allocates their workspaces."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from go_engine.core import convolution, inference, layers
from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.features import PLANE_COUNT
from go_engine.core.layers import BLOCK_STRIDE, LINEAR, ROW_STRIDE, Workspace
from go_engine.core.simd import BLOCK_CHANNELS
from go_engine.core.stem import MAX_STEM_SIZE, STEM_GROUP_CHANNELS
from go_engine.core.winograd import WINDOW_SIDE
from go_engine.network.weights import Affine

_CACHE_LINE_BYTES = 64
_PACKED_GROUP_CHANNELS = 3 * BLOCK_CHANNELS
_VECTOR_MULTIPLE = max(BLOCK_CHANNELS, STEM_GROUP_CHANNELS)  # With this padding, a vector can be any layer's bias.


class PreActivation(NamedTuple):
    """Makes a convolution keep its outputs in `skip_map`, and give its target activation(scale * output + shift)."""

    skip_map: int
    scale: Array
    shift: Array


@dataclass(frozen=True)
class LayerTable:
    layers: Records
    weights: Array  # int16
    parameters: Array  # float32
    normalisations: Array  # float32
    vectors: Array  # float32: the initial contents of Workspace.vectors
    map_count: int
    channel_count: int  # of every map
    uses_identity: bool  # whether the weights are packed for the inner product identity in matrix_product.py
    _thread_state: threading.local = field(default_factory=threading.local)

    def get_workspace(self, board_size: int) -> Workspace:
        """The maps must hold zeros around the board, so a change of `board_size` allocates a new workspace."""
        state = self._thread_state
        if getattr(state, "board_size", None) != board_size:
            state.workspace = Workspace(
                maps=_allocate_aligned(self.map_count * _get_map_length(self.channel_count), np.float32),
                ranges=np.zeros(self.map_count, np.float32),
                vectors=self.vectors.copy(),
                inputs=_allocate_aligned(convolution.MAX_MATRIX_ROWS * self.channel_count, np.int16),
                corrections=np.zeros(convolution.MAX_MATRIX_ROWS, np.int32) if self.uses_identity else None,
                products=_allocate_aligned(convolution.MAX_MATRIX_ROWS * BLOCK_CHANNELS, np.float32),
                strip=_allocate_aligned(WINDOW_SIDE * ROW_STRIDE, np.float32),
                set_planes=np.zeros(board_size**2 * PLANE_COUNT, np.int32),
                set_plane_starts=np.zeros((board_size, board_size + MAX_STEM_SIZE), np.int32),
            )
            state.board_size = board_size
        return state.workspace


class LayerTableBuilder:
    """Pads all channel counts. Maps are given by index, and vectors by offset. The caller checks every shape."""

    def __init__(self, uses_identity: bool = False) -> None:
        self._uses_identity = uses_identity
        self._layers: list[dict[str, int]] = []
        self._weights = _ArrayBuilder(np.int16)
        self._parameters, self._normalisations, self._vectors = (_ArrayBuilder(np.float32) for _ in range(3))
        self._unpacked_kernels: list[tuple[Array, int, int]] = []  # with the offsets of their weights and scales
        self._map_count = self._channel_count = 0

    def add_vector(self, values: Array) -> int:
        """Return the offset of `values` in the vectors."""
        return self._vectors.append(pad_channels(values, _VECTOR_MULTIPLE))

    def add_stem(
        self, kernel: Array, bias_offset: int, target_map: int, activation: int, skip: PreActivation | None = None
    ) -> None:
        kernel = pad_channels(kernel, STEM_GROUP_CHANNELS)
        self._add_map_layer(
            kernel,
            target_map,
            skip,
            operation=layers.STEM,
            parameter_offset=self._parameters.append(kernel.transpose(1, 2, 3, 0)),
            bias_offset=bias_offset,
            activation=activation,
        )

    def add_convolution(
        self,
        kernel: Array,
        bias_offset: int,
        source_map: int,
        target_map: int,
        activation: int,
        is_residual: bool = False,
        skip: PreActivation | None = None,
    ) -> None:
        """`target_map` may be `source_map`, because all inputs are quantised before any output is stored."""
        kernel = pad_channels(kernel)
        weight_count, scale_count = convolution.count_packed_weights(kernel, self._uses_identity)
        weight_offset, scale_offset = self._weights.reserve(weight_count), self._parameters.reserve(scale_count)
        self._unpacked_kernels.append((kernel, weight_offset, scale_offset))
        self._add_map_layer(
            kernel,
            target_map,
            skip,
            operation=layers.CONVOLUTION_1X1 if kernel.shape[2] == 1 else layers.CONVOLUTION_3X3,
            input_count=kernel.shape[1],
            source_map=source_map,
            weight_offset=weight_offset,
            parameter_offset=scale_offset,
            bias_offset=bias_offset,
            activation=activation,
            is_residual=is_residual,
        )

    def add_pooling(self, source_map: int, channel_count: int) -> int:
        """Return the offset of the statistics in the vectors. They are [statistic, padded channel], means first."""
        channel_count += -channel_count % BLOCK_CHANNELS
        target = self.add_vector(np.zeros(inference.STATISTIC_COUNT * channel_count))
        self._add_layer(operation=layers.POOLING, input_count=channel_count, source_map=source_map, target=target)
        return target

    def add_dense(self, layer: Affine, source: int, activation: int = LINEAR) -> int:
        """Return the offset of the outputs in the vectors."""
        weight, target = pad_channels(layer.weight), self.add_vector(np.zeros_like(layer.bias))
        self._add_layer(
            operation=layers.DENSE,
            input_count=weight.shape[1],
            output_count=len(weight),
            source=source,
            target=target,
            parameter_offset=self._parameters.append(weight.T),
            bias_offset=self.add_vector(layer.bias),
            activation=activation,
        )
        return target

    def build_table(self) -> LayerTable:
        records, map_length = allocate_records(layers.LAYER, len(self._layers)), _get_map_length(self._channel_count)
        map_fields = {"source_map": "source", "target_map": "target", "skip_map_distance": "skip_distance"}
        for record, fields in zip(records, self._layers, strict=True):
            for name, value in fields.items():
                record[map_fields.get(name, name)] = value * map_length if name in map_fields else value
        self._mark_reused_inputs(records)
        arrays = self._weights, self._parameters, self._normalisations, self._vectors
        weights, parameters, normalisations, vectors = (array.concatenate() for array in arrays)
        # Packing comes last and takes a few outputs at a time, so that the weights are never in memory twice.
        while self._unpacked_kernels:
            kernel, weight_offset, scale_offset = self._unpacked_kernels.pop()
            for first in range(0, len(kernel), _PACKED_GROUP_CHANNELS):
                matrices, scales = convolution.pack_kernel(
                    kernel[first : first + _PACKED_GROUP_CHANNELS], self._uses_identity
                )
                weights[weight_offset : (weight_offset := weight_offset + len(matrices))] = matrices
                parameters[scale_offset : (scale_offset := scale_offset + len(scales))] = scales
        layout = self._map_count, self._channel_count, self._uses_identity
        return LayerTable(records, weights, parameters, normalisations, vectors, *layout)

    @staticmethod
    def _mark_reused_inputs(records: Records) -> None:
        """Consecutive convolutions of one size over an unchanged map share its quantised inputs."""
        available_inputs = None
        for layer in records:
            if layer.operation in (layers.CONVOLUTION_1X1, layers.CONVOLUTION_3X3):
                inputs = layer.operation, layer.source, layer.input_count
                layer.reuses_inputs = inputs == available_inputs
                is_source_overwritten = layer.source in (layer.target, layer.target + layer.skip_distance)
                available_inputs = None if is_source_overwritten else inputs

    def _add_map_layer(self, kernel: Array, target_map: int, skip: PreActivation | None, **fields: int) -> None:
        output_count, skip_map = len(kernel), skip.skip_map if skip else target_map
        if skip:
            scale_and_shift = np.pad([skip.scale, skip.shift], [(0, 0), (0, output_count - len(skip.scale))])
            fields["normalisation_offset"] = self._normalisations.append(scale_and_shift)
        self._map_count = max(self._map_count, target_map + 1, skip_map + 1)
        self._channel_count = max(self._channel_count, output_count)
        fields |= {"target_map": target_map, "skip_map_distance": skip_map - target_map}
        self._add_layer(output_count=output_count, kernel_size=kernel.shape[2], **fields)

    def _add_layer(self, **fields: int) -> None:
        self._layers.append(fields)


class _ArrayBuilder:
    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype, self._length = dtype, 0
        self._parts: list[tuple[int, Array]] = []

    def append(self, values: Array) -> int:
        """Return the offset of `values` in the concatenated array."""
        self._parts.append((self._length, values.ravel()))
        return self.reserve(values.size)

    def reserve(self, length: int) -> int:
        """Return the offset of `length` zeros in the concatenated array."""
        self._length += length
        return self._length - length

    def concatenate(self) -> Array:
        array = _allocate_aligned(self._length, self._dtype)
        for offset, part in self._parts:
            array[offset : offset + len(part)] = part
        return array


def pad_channels(array: Array, multiple: int = BLOCK_CHANNELS) -> Array:
    """Pad the first two axes of `array` with zeros, to a `multiple`."""
    padding = [(0, -length % multiple if axis < 2 else 0) for axis, length in enumerate(array.shape)]
    return np.pad(array, padding) if any(after for _, after in padding) else array


def _get_map_length(channel_count: int) -> int:
    return channel_count // BLOCK_CHANNELS * BLOCK_STRIDE


def _allocate_aligned(length: int, dtype: type[np.generic]) -> Array:
    buffer = np.zeros(length + _CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + length]
