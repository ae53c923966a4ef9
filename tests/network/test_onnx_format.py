import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from go_engine.errors import UserError
from go_engine.network.loader import load_evaluator
from go_engine.network.onnx_format import ARCHITECTURE_KEY, OUTPUT_NAMES
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import Network
from go_engine.network.weights import Architecture
from tests.helpers import RELEASED_DIRECTORY
from tests.network.test_cpu_backend import assert_matches_torch, create_inputs, create_random_network
from training.export import export_network


@pytest.mark.parametrize("architecture", ["n2c32", "b2c16"])
def test_exported_file_matches_torch_and_the_onnx_reference(architecture, tmp_path):
    network, inputs = create_random_network(architecture), create_inputs(13)
    path = export_network(network, tmp_path / "final.onnx")
    assert_matches_torch(network, inputs, load_evaluator(path))
    onnx.checker.check_model(path, full_check=True)
    outputs = ReferenceEvaluator(str(path)).run(list(OUTPUT_NAMES), {"planes": inputs[0], "komi": inputs[1]})
    for actual, expected in zip(outputs, TorchEvaluator(network)(*inputs)[: len(OUTPUT_NAMES)], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max(), strict=True)


def test_untrained_network_with_all_zero_layers_is_read(tmp_path):
    network = Network(Architecture.parse("n2c16"))
    assert_matches_torch(network, create_inputs(9), load_evaluator(export_network(network, tmp_path / "final.onnx")))


@pytest.mark.parametrize("architecture", ["n2c4", "n1c8", "b1c4"])
def test_layers_that_do_not_match_the_architecture_are_refused(architecture, tmp_path):
    model = onnx.load(RELEASED_DIRECTORY / "final.onnx")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | {ARCHITECTURE_KEY: architecture})
    onnx.save(model, tmp_path / "final.onnx")
    with pytest.raises(UserError, match="corrupt"):
        load_evaluator(tmp_path / "final.onnx")
