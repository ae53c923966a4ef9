"""The CPU back end for this project's networks: translates their weights into a table of layers, and runs it."""

from pathlib import Path

import numpy as np

from go_engine.core import inference
from go_engine.core.arrays import Array
from go_engine.core.features import PLANE_COUNT
from go_engine.core.grid import MAX_SIZE
from go_engine.core.layers import LINEAR, RELU, SILU
from go_engine.errors import UserError
from go_engine.network.evaluator import Evaluation, get_output_shapes
from go_engine.network.layer_table import LayerTable, LayerTableBuilder
from go_engine.network.weights import INITIAL_VALUE_SLOPE, MAX_LOG_SLOPE, Affine, NetworkWeights

_HIDDEN_MAP, _TRUNK_MAP, _BOTTLENECK_MAP = inference.OUTPUT_MAP, 1, 2


class CpuEvaluator:
    def __init__(self, weights: NetworkWeights, name: Path | str = "the network") -> None:
        """Raises ValueError or StopIteration if `weights` do not match their architecture."""
        if not all(np.abs(array).max() <= inference.MAX_MAGNITUDE for array in weights.list_arrays()):
            raise UserError(f"{name}: it has a weight that is NaN or too large; its training has diverged")
        self.name, self._table = name, _NetworkTranslator(weights).build_table()

    def __call__(self, planes: Array, komi: Array) -> Evaluation:
        size, table = planes.shape[1], self._table
        if planes.shape != (len(komi), size, size, PLANE_COUNT) or size > MAX_SIZE:  # Kernels have no bounds checks.
            raise ValueError(f"planes of shape {planes.shape} do not match a board and {len(komi)} komi values")
        outputs = tuple(np.empty(shape, np.float32) for shape in get_output_shapes(planes))
        inputs = np.ascontiguousarray(planes, np.uint8), np.ascontiguousarray(komi, np.float32)
        network = table.layers, table.weights, table.parameters, INITIAL_VALUE_SLOPE, MAX_LOG_SLOPE
        if not inference.evaluate_batch(*network, table.get_workspace(size), *inputs, outputs):
            raise UserError(f"{self.name}: its activations overflow; its training has diverged")
        return Evaluation(*outputs)


class _NetworkTranslator:
    """Lists the steps of the forward pass in torch_backend/model.py, and checks every shape that the kernels trust."""

    def __init__(self, network: NetworkWeights) -> None:
        self.network, self.builder = network, LayerTableBuilder()
        self.trunk_3x3, self.trunk_1x1 = iter(network.trunk_3x3), iter(network.trunk_1x1)
        self.map_channels = {_TRUNK_MAP: network.architecture.channels}

    def build_table(self) -> LayerTable:
        network, builder, stem = self.network, self.builder, next(self.trunk_3x3)
        channel_count = network.architecture.channels
        _check_shape(stem, channel_count, PLANE_COUNT, 3, 3)
        builder.add_stem(stem.weight, builder.add_vector(stem.bias), _TRUNK_MAP, RELU)
        for has_global_pooling in network.architecture.has_global_pooling:
            if network.architecture.family == "n":
                self.add_convolution(next(self.trunk_1x1), _TRUNK_MAP, _BOTTLENECK_MAP, channel_count // 2)
                self.add_residual_block(_BOTTLENECK_MAP, has_global_pooling)
                self.add_residual_block(_BOTTLENECK_MAP, False)
                self.add_convolution(next(self.trunk_1x1), _BOTTLENECK_MAP, _TRUNK_MAP, channel_count, is_residual=True)
            else:
                self.add_residual_block(_TRUNK_MAP, has_global_pooling)
        if [*self.trunk_3x3, *self.trunk_1x1]:
            raise ValueError(f"there are more convolutions than {network.architecture} has")
        head_hidden, head_output = _merge_heads(network)
        self.add_convolution(head_hidden, _TRUNK_MAP, _BOTTLENECK_MAP, len(head_hidden.bias))
        self.add_convolution(head_output, _BOTTLENECK_MAP, inference.OUTPUT_MAP, 2, activation=LINEAR)
        value_hidden, value_output = network.value_head
        _check_shape(value_hidden, len(value_hidden.bias), channel_count)
        _check_shape(value_output, inference.VALUE_OUTPUT_COUNT, len(value_hidden.bias))
        means = builder.add_pooling(_TRUNK_MAP, channel_count)
        builder.add_dense(value_output, builder.add_dense(value_hidden, means, SILU))
        return builder.build_table()

    def add_residual_block(self, map_index: int, has_global_pooling: bool) -> None:
        first, channel_count, bias_offset = next(self.trunk_3x3), self.map_channels[map_index], None
        if has_global_pooling:
            pooling = next(self.trunk_1x1)
            _check_shape(pooling, channel_count, channel_count, 1, 1)
            dense = Affine(pooling.weight[:, :, 0, 0], pooling.bias + first.bias)
            bias_offset = self.builder.add_dense(dense, self.builder.add_pooling(map_index, channel_count))
        self.add_convolution(first, map_index, _HIDDEN_MAP, channel_count, bias_offset=bias_offset)
        self.add_convolution(next(self.trunk_3x3), _HIDDEN_MAP, map_index, channel_count, is_residual=True)

    def add_convolution(
        self,
        layer: Affine,
        source_map: int,
        target_map: int,
        output_count: int,
        activation: int = RELU,
        is_residual: bool = False,
        bias_offset: int | None = None,
    ) -> None:
        kernel_size = 1 if layer.weight.shape[2] == 1 else 3
        _check_shape(layer, output_count, self.map_channels[source_map], kernel_size, kernel_size)
        self.map_channels[target_map] = output_count
        if bias_offset is None:
            bias_offset = self.builder.add_vector(layer.bias)
        self.builder.add_convolution(layer.weight, bias_offset, source_map, target_map, activation, is_residual)


def _merge_heads(network: NetworkWeights) -> tuple[Affine, Affine]:
    """Return the policy and ownership heads as one hidden and one output convolution."""
    (policy_hidden, policy_output), (ownership_hidden, ownership_output) = network.policy_head, network.ownership_head
    _check_shape(policy_output, 2, len(policy_hidden.bias))  # The second output is the opponent's reply.
    _check_shape(ownership_output, 1, len(ownership_hidden.bias))
    hidden = Affine(*map(np.concatenate, zip(policy_hidden, ownership_hidden, strict=True)))
    weight, bias = np.zeros((2, len(hidden.bias), 1, 1), np.float32), np.zeros(2, np.float32)
    for channel, inputs, output in (
        (inference.POLICY_CHANNEL, slice(len(policy_hidden.bias)), policy_output),
        (inference.OWNERSHIP_CHANNEL, slice(len(policy_hidden.bias), None), ownership_output),
    ):
        weight[channel, inputs, 0, 0], bias[channel] = output.weight[0], output.bias[0]
    return hidden, Affine(weight, bias)


def _check_shape(layer: Affine, *expected_shape: int) -> None:
    if (layer.weight.shape, layer.bias.shape) != (expected_shape, expected_shape[:1]):
        raise ValueError(f"a layer has shapes {layer.weight.shape} and {layer.bias.shape}; expected {expected_shape}")
