"""The CPU back end for KataGo's networks: translates a model into a table of layers, and runs it.

KataGo's blocks normalise and activate their inputs. Here that step ends the preceding convolution instead: it stores
its sums in a skip map, and their activations in the map that the next convolution reads.
"""

from pathlib import Path

import numpy as np

from go_engine.core import inference, katago_inference, layers
from go_engine.core.arrays import Array
from go_engine.core.features import PLANE_COUNT
from go_engine.core.grid import MAX_SIZE
from go_engine.core.inference import LINEAR_MEAN, MAXIMUM, MEAN, QUADRATIC_MEAN
from go_engine.core.matrix_product import HOST_BENEFITS_FROM_IDENTITY
from go_engine.core.simd import BLOCK_CHANNELS
from go_engine.errors import UserError
from go_engine.network.evaluator import KataGoOutputs
from go_engine.network.katago_format import (
    GLOBAL_INPUT_COUNT,
    Dense,
    KataGoModel,
    NestedBlock,
    Normalisation,
    ResidualBlock,
    read_katago_model,
)
from go_engine.network.layer_table import LayerTable, LayerTableBuilder, PreActivation
from go_engine.network.weights import Affine

# Convolutions run in place on the main map. Each level of nested blocks has the next skip map.
_MAIN_MAP, _BRANCH_MAP, _TRUNK_SKIP_MAP = katago_inference.POLICY_MAP, katago_inference.OWNERSHIP_MAP, 2
_ACTIVATIONS = {"linear": layers.LINEAR, "relu": layers.RELU, "silu": layers.SILU, "mish": layers.MISH}
_BLOCK_STATISTICS, _VALUE_STATISTICS = [MEAN, LINEAR_MEAN, MAXIMUM], [MEAN, LINEAR_MEAN, QUADRATIC_MEAN]
_MIN_MAGNITUDE = 1e-10  # Smaller weights become 0, because their products can be subnormal floats, which are slow.
_MIN_RELATIVE_EFFECT = 1e-6  # Weight decay leaves some channels of large networks with less than this.


def load_katago_evaluator(path: Path) -> "KataGoEvaluator":
    return KataGoEvaluator(read_katago_model(path), path)


class KataGoEvaluator:
    uses_katago_features = True

    def __init__(self, model: KataGoModel, name: Path | str = "the network") -> None:
        self.name, self._score_multipliers = name, model.score_multipliers
        try:
            self._table = _ModelTranslator().build_table(model)
        except OverflowError:
            raise UserError(f"{name}: corrupt: it has a weight above {inference.MAX_MAGNITUDE:g}") from None

    def __call__(self, planes: Array, global_inputs: Array) -> KataGoOutputs:
        """`planes` is [B, N, N, PLANE_COUNT] with 0 in unused planes. `global_inputs` is [B, GLOBAL_INPUT_COUNT]."""
        count, size, table = len(planes), planes.shape[1], self._table
        expected_shapes = (count, size, size, PLANE_COUNT), (count, GLOBAL_INPUT_COUNT)
        if (planes.shape, global_inputs.shape) != expected_shapes or size > MAX_SIZE:  # Kernels have no bounds checks.
            raise ValueError(f"inputs of shapes {planes.shape} and {global_inputs.shape} are not KataGo's features")
        shapes = (count, size * size + 1), count, count, (count, size * size), count, count
        outputs = tuple(np.empty(shape, np.float32) for shape in shapes)
        network = table.layers, table.weights, table.parameters, table.normalisations, self._score_multipliers
        inputs = np.ascontiguousarray(planes, np.uint8), np.ascontiguousarray(global_inputs, np.float32)
        if not katago_inference.evaluate_batch(*network, table.get_workspace(size), *inputs, outputs):
            raise UserError(f"{self.name}: corrupt: its activations overflow")
        return KataGoOutputs(*outputs)


class _ModelTranslator:
    def __init__(self) -> None:
        self.builder = LayerTableBuilder(HOST_BENEFITS_FROM_IDENTITY)

    def build_table(self, model: KataGoModel) -> LayerTable:
        """Raises OverflowError if a weight exceeds MAX_MAGNITUDE."""
        global_inputs = self.builder.add_vector(np.zeros(GLOBAL_INPUT_COUNT))
        bias = self.add_dense(Dense(model.global_matrix, np.zeros(len(model.stem_kernel))), global_inputs)
        normalisation = model.blocks[0].input_normalisation
        activation, skip = _ACTIVATIONS[normalisation.activation], _create_skip(normalisation, _TRUNK_SKIP_MAP)
        self.builder.add_stem(_clean_weights(model.stem_kernel), bias, _MAIN_MAP, activation, skip)
        self.add_blocks(model.blocks, model.policy_head.input_normalisation, _TRUNK_SKIP_MAP)
        self.add_heads(model)
        return self.builder.build_table()

    def add_blocks(self, blocks: list[ResidualBlock | NestedBlock], final: Normalisation, skip_map: int) -> None:
        """`final` is the normalisation that follows the last block."""
        for block, following in zip(blocks, [*(each.input_normalisation for each in blocks[1:]), final], strict=True):
            if isinstance(block, NestedBlock):
                self.add_skip_convolution(block.first_kernel, block.blocks[0].input_normalisation, skip_map + 1, False)
                self.add_blocks(block.blocks, block.hidden_normalisation, skip_map + 1)
            else:
                block = _remove_dead_channels(block)
                self.add_hidden_convolution(block, self.add_pooling_branch(block))
            self.add_skip_convolution(block.last_kernel, following, skip_map, True)

    def add_heads(self, model: KataGoModel) -> None:
        """The three convolutions over the trunk come first, so that they share its quantised inputs."""
        policy_head, value_head = model.policy_head, model.value_head
        policy_vector = self.add_pooling_branch(policy_head)
        self.add_convolution(value_head.kernel, value_head.normalisation, _BRANCH_MAP)
        self.add_hidden_convolution(policy_head, policy_vector)
        value_vector = self.builder.add_pooling(_BRANCH_MAP, len(value_head.kernel))
        value_vector = self.add_pooled_dense(value_head.hidden_layer, value_vector, _VALUE_STATISTICS)
        # The policy's further channels are the optimistic policy and action values, which the search does not use.
        for kernel, map_index in (policy_head.last_kernel[:1], _MAIN_MAP), (value_head.ownership_kernel, _BRANCH_MAP):
            bias = self.builder.add_vector(np.zeros(1))
            self.builder.add_convolution(_clean_weights(kernel), bias, map_index, map_index, layers.LINEAR)
        pass_vector = self.add_pooled_dense(model.pass_layers[0], policy_vector, _BLOCK_STATISTICS)
        for layer in model.pass_layers[1:]:
            pass_vector = self.add_dense(layer, pass_vector)
        outcome, score = value_head.outcome_layer, value_head.score_layer
        weight = np.concatenate([outcome.weight, score.weight])
        self.add_dense(Dense(weight, np.concatenate([outcome.bias, score.bias])), value_vector)

    def add_pooling_branch(self, block: ResidualBlock) -> int:
        """Return the offset of the pooled statistics in the vectors, or 0 if `block` has no such branch."""
        if not block.pooling:
            return 0
        self.add_convolution(block.pooling.kernel, block.pooling.normalisation, _BRANCH_MAP)
        return self.builder.add_pooling(_BRANCH_MAP, len(block.pooling.kernel))

    def add_hidden_convolution(self, block: ResidualBlock, statistics_offset: int) -> None:
        normalisation, bias_offset = block.hidden_normalisation, None
        if block.pooling:
            layer = Dense(block.pooling.matrix * normalisation.scale[:, None], normalisation.shift)
            bias_offset = self.add_pooled_dense(layer, statistics_offset, _BLOCK_STATISTICS)
        self.add_convolution(block.first_kernel, normalisation, _MAIN_MAP, bias_offset)

    def add_convolution(
        self, kernel: Array, normalisation: Normalisation, target_map: int, bias_offset: int | None = None
    ) -> None:
        """Convolve the main map, with `normalisation` folded into the kernel and the bias."""
        scale, shift = _clean_weights(normalisation.scale), _clean_weights(normalisation.shift)
        if bias_offset is None:
            bias_offset = self.builder.add_vector(shift)
        kernel = _clean_weights(_clean_weights(kernel) * scale[:, None, None, None])
        self.builder.add_convolution(kernel, bias_offset, _MAIN_MAP, target_map, _ACTIVATIONS[normalisation.activation])

    def add_skip_convolution(self, kernel: Array, following: Normalisation, skip_map: int, is_residual: bool) -> None:
        """Convolve the main map into `skip_map`, and write the result of `following` to the main map."""
        bias, skip = self.builder.add_vector(np.zeros(len(kernel))), _create_skip(following, skip_map)
        activation = _ACTIVATIONS[following.activation]
        self.builder.add_convolution(_clean_weights(kernel), bias, _MAIN_MAP, _MAIN_MAP, activation, is_residual, skip)

    def add_pooled_dense(self, layer: Dense, source: int, statistics: list[int]) -> int:
        """Add `layer`, whose inputs are `statistics` of each channel, over all the padded statistics at `source`."""
        columns = layer.weight.reshape(len(layer.bias), len(statistics), -1)
        channel_count = columns.shape[2]
        weight = np.zeros((len(columns), inference.STATISTIC_COUNT, channel_count + -channel_count % BLOCK_CHANNELS))
        weight[:, statistics, :channel_count] = columns
        return self.add_dense(layer._replace(weight=weight.reshape(len(weight), -1)), source)

    def add_dense(self, layer: Dense, source: int) -> int:
        affine = Affine(_clean_weights(layer.weight), _clean_weights(layer.bias))
        return self.builder.add_dense(affine, source, _ACTIVATIONS[layer.activation])


def _remove_dead_channels(block: ResidualBlock) -> ResidualBlock:
    """Drop the hidden channels whose effect on the block's output is far below the quantisation error."""
    scale, shift, activation = block.hidden_normalisation
    input_gains = np.abs(block.first_kernel).sum((1, 2, 3), np.float64)
    if block.pooling:
        input_gains += np.abs(block.pooling.matrix).sum(1, np.float64)
    effects = (input_gains * np.abs(scale) + np.abs(shift)) * np.abs(block.last_kernel).sum((0, 2, 3), np.float64)
    is_live = effects >= _MIN_RELATIVE_EFFECT * effects.max()
    if is_live.all():
        return block
    return block._replace(
        first_kernel=block.first_kernel[is_live],
        pooling=block.pooling and block.pooling._replace(matrix=block.pooling.matrix[is_live]),
        hidden_normalisation=Normalisation(scale[is_live], shift[is_live], activation),
        last_kernel=block.last_kernel[:, is_live],
    )


def _create_skip(normalisation: Normalisation, skip_map: int) -> PreActivation:
    return PreActivation(skip_map, _clean_weights(normalisation.scale), _clean_weights(normalisation.shift))


def _clean_weights(values: Array) -> Array:
    """Return `values` as float32, with negligible ones set to 0. Raises OverflowError if one exceeds MAX_MAGNITUDE."""
    magnitudes = np.abs(values)
    if magnitudes.max() > inference.MAX_MAGNITUDE:
        raise OverflowError
    return np.where(magnitudes < _MIN_MAGNITUDE, 0, values).astype(np.float32, copy=False)
