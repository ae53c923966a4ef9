"""Builds the ONNX graph of a network. It takes milliseconds, where tracing with torch.onnx takes seconds."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from go_engine.core.features import PLANE_COUNT
from go_engine.network.onnx_format import KOMI_INPUT, OUTPUT_NAMES, PLANES_INPUT
from go_engine.network.torch_backend.model import Convolution, NestedBottleneckBlock, Network, ResidualBlock
from go_engine.network.weights import INITIAL_VALUE_SLOPE, MAX_LOG_SLOPE

OPSET_VERSION, IR_VERSION = 20, 10

type Operand = str | Tensor | int | float | list[int]  # The name of a tensor in the graph, or a constant.


def build_onnx_model(network: Network) -> onnx.ModelProto:
    """Return the graph of `Network.forward`, with tanh applied to the value and the ownership.

    `onnx_format.parse_onnx_weights` identifies layers by their order and by each node's first input.
    """
    builder = _GraphBuilder()
    add_node = builder.add_node
    planes = add_node("Transpose", add_node("Cast", PLANES_INPUT, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    trunk = builder.add_block(network.blocks, builder.add_convolution_with_relu(network.stem, planes))

    hidden = builder.add_linear(network.value_head_hidden, add_node("ReduceMean", trunk, [2, 3], keepdims=0))
    scalars = builder.add_linear(network.value_head_output, add_node("Mul", hidden, add_node("Sigmoid", hidden)))
    pass_logit, log_slope, value_bias = (add_node("Gather", scalars, index, axis=1) for index in ([0], 2, 3))

    point_logits = builder.add_head(network.policy_hidden, network.policy_output, trunk)
    ownership_logits = builder.add_head(network.ownership_hidden, network.ownership_output, trunk)
    add_node("Concat", point_logits, pass_logit, axis=1, output_name="policy")
    ownership = add_node("Tanh", ownership_logits, output_name="ownership")
    score = add_node("Add", add_node("ReduceSum", ownership, [1], keepdims=0), KOMI_INPUT, output_name="score")
    slope_factor = add_node("Exp", add_node("Clip", log_slope, -float(MAX_LOG_SLOPE), float(MAX_LOG_SLOPE)))
    scaled_score = add_node("Mul", add_node("Mul", score, INITIAL_VALUE_SLOPE), slope_factor)
    add_node("Tanh", add_node("Add", scaled_score, value_bias), output_name="value")

    inputs = [
        helper.make_tensor_value_info(PLANES_INPUT, TensorProto.UINT8, ["batch", "side", "side", PLANE_COUNT]),
        helper.make_tensor_value_info(KOMI_INPUT, TensorProto.FLOAT, ["batch"]),
    ]
    shapes = {"policy": ["batch", "moves"], "value": ["batch"], "score": ["batch"], "ownership": ["batch", "points"]}
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in OUTPUT_NAMES]
    graph = helper.make_graph(builder.nodes, "go-engine", inputs, outputs, builder.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET_VERSION)], ir_version=IR_VERSION)


class _GraphBuilder:
    """Each method appends nodes, and returns the name of the last one's output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *operands: Operand, output_name: str = "", **attributes: Any) -> str:
        input_names = [operand if isinstance(operand, str) else self._add_constant(operand) for operand in operands]
        output_name = output_name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_convolution(self, layer: Convolution, x: str) -> str:
        return self.add_node("Conv", x, *layer.compute_kernel_and_bias(), pads=[layer.kernel_size // 2] * 4)

    def add_convolution_with_relu(self, layer: Convolution, x: str, residual: str | None = None) -> str:
        x = self.add_convolution(layer, x)
        return self.add_node("Relu", self.add_node("Add", x, residual) if residual else x)

    def add_linear(self, layer: nn.Linear, x: str) -> str:
        return self.add_node("Gemm", x, layer.weight, layer.bias, transB=1)

    def add_block(self, block: nn.Module, x: str) -> str:
        if isinstance(block, NestedBottleneckBlock):
            inner = self.add_block(block.inner, self.add_convolution_with_relu(block.reduce, x))
            return self.add_convolution_with_relu(block.expand, inner, x)
        if isinstance(block, ResidualBlock):
            pooling = block.global_pooling
            pooled = self.add_convolution(pooling, self.add_node("GlobalAveragePool", x)) if pooling else None
            hidden = self.add_convolution_with_relu(block.first, x, pooled)
            return self.add_convolution_with_relu(block.second, hidden, x)
        assert isinstance(block, nn.Sequential)
        for child in block:
            x = self.add_block(child, x)
        return x

    def add_head(self, hidden_layer: Convolution, output_layer: nn.Linear, trunk: str) -> str:
        """The output is the first channel of `output_layer`, as [B, N * N]."""
        features = self.add_node("Reshape", self.add_convolution_with_relu(hidden_layer, trunk), [0, 0, -1])
        x = self.add_node("MatMul", self.add_node("Transpose", features, perm=[0, 2, 1]), output_layer.weight.T)
        if output_layer.bias is not None:
            x = self.add_node("Add", x, output_layer.bias)
        return self.add_node("Gather", x, 0, axis=2)

    def _add_constant(self, value: Tensor | int | float | list[int]) -> str:
        if isinstance(value, Tensor):
            array = value.numpy(force=True)
        else:
            array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name
