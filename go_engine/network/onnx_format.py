"""Reads a network's weights from an .onnx file. docs/formats.md describes the format."""

import hashlib
from pathlib import Path

import numpy as np
import onnx

from go_engine.core.arrays import Array
from go_engine.core.features import check_feature_version
from go_engine.errors import UserError
from go_engine.network.weights import Affine, Architecture, NetworkWeights
from go_engine.storage import check_format_version

# These metadata keys and tensor names are part of the file format.
FORMAT_KEY, FEATURES_KEY, ARCHITECTURE_KEY = "go-engine.format", "go-engine.features", "go-engine.shape"
CHECKSUM_KEY = "go-engine.sha256"  # This entry is optional, and is the last one in the file.
PLANES_INPUT, KOMI_INPUT = "planes", "komi"
OUTPUT_NAMES = "policy", "value", "score", "ownership"  # In the order of Evaluation's fields.
FORMAT_VERSION = 1


def compute_checksum(contents: bytes) -> str:
    """Return the SHA-256 of the bytes before CHECKSUM_KEY. ONNX has no checksum, so corrupt weights would load."""
    return hashlib.sha256(contents.rpartition(CHECKSUM_KEY.encode())[0]).hexdigest()


def parse_onnx_weights(contents: bytes, name: Path | str) -> NetworkWeights:
    """Return the float32 weights of a float or int8 file. A graph of an unexpected form raises any exception."""
    if CHECKSUM_KEY.encode() in contents and compute_checksum(contents).encode() not in contents:
        raise UserError(f"{name}: corrupt (checksum mismatch)")
    model = onnx.ModelProto.FromString(contents)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if FORMAT_KEY not in metadata:
        raise UserError(f"{name}: not a go-engine network")
    check_format_version(name, int(metadata[FORMAT_KEY]), FORMAT_VERSION)
    check_feature_version(name, int(metadata[FEATURES_KEY]))
    if any(onnx.external_data_helper.uses_external_data(tensor) for tensor in model.graph.initializer):
        raise UserError(f"{name}: corrupt (it refers to weights in other files)")
    if tuple(output.name for output in model.graph.output) != OUTPUT_NAMES:
        raise UserError(f"{name}: corrupt (its outputs are not {', '.join(OUTPUT_NAMES)})")

    graph = _Graph(model.graph)
    policy_output, ownership_output = (graph.find_producer(output, "MatMul") for output in ("policy", "ownership"))
    policy_hidden, ownership_hidden = (
        graph.find_producer(node.input[0], "Conv") for node in (policy_output, ownership_output)
    )
    trunk = [
        graph.read_affine(node) for node in graph.get_nodes("Conv") if node not in (policy_hidden, ownership_hidden)
    ]
    value_hidden, value_output = map(graph.read_affine, graph.get_nodes("Gemm"))
    return NetworkWeights(
        Architecture.parse(metadata[ARCHITECTURE_KEY]),
        trunk_3x3=[layer for layer in trunk if layer.weight.shape[2] != 1],
        trunk_1x1=[layer for layer in trunk if layer.weight.shape[2] == 1],
        policy_head=(graph.read_affine(policy_hidden), graph.read_affine(policy_output)),
        ownership_head=(graph.read_affine(ownership_hidden), graph.read_affine(ownership_output)),
        value_head=(value_hidden, value_output),
    )


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)  # ONNX requires a topological order.
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {output: node for node in self.nodes for output in node.output}

    def get_nodes(self, operator: str) -> list[onnx.NodeProto]:
        return [node for node in self.nodes if node.op_type == operator]

    def find_producer(self, tensor_name: str, operator: str) -> onnx.NodeProto:
        """Return the nearest `operator` node, following first inputs back from `tensor_name`."""
        for node in reversed(self.nodes):
            if tensor_name in node.output:
                if node.op_type == operator:
                    return node
                tensor_name = node.input[0]
        raise LookupError(operator)

    def read_affine(self, node: onnx.NodeProto) -> Affine:
        weight, bias_names = self.read_constant(node.input[1]), node.input[2:]
        if node.op_type == "MatMul":  # Its matrix is transposed, and its bias is a separate node.
            weight = weight.T
            bias_names = [addition.input[1] for addition in self.get_nodes("Add") if addition.input[0] in node.output]
        # The exporter omits a bias of zeros.
        return Affine(weight, self.read_constant(bias_names[0]) if bias_names else np.zeros(len(weight), np.float32))

    def read_constant(self, tensor_name: str) -> Array:
        if tensor_name in self.constants:
            return onnx.numpy_helper.to_array(self.constants[tensor_name]).astype(np.float32)
        node = self.producers[tensor_name]
        if node.op_type != "DequantizeLinear":
            raise LookupError(node.op_type)
        values, scales, zero_points = map(self.read_constant, node.input)
        return ((values.T - zero_points) * scales).T  # There is one scale for each output channel.
