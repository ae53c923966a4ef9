import onnx
import pytest
import torch

from go_engine.errors import UserError
from go_engine.network.cpu_backend import CpuEvaluator
from go_engine.network.loader import load_evaluator
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from tests.helpers import RELEASED_DIRECTORY, run_python

INT8_PATH, FLOAT_PATH = RELEASED_DIRECTORY / "final.onnx", RELEASED_DIRECTORY / "final.pt"


def test_file_suffix_selects_the_back_end():
    assert isinstance(load_evaluator(INT8_PATH), CpuEvaluator)
    assert isinstance(load_evaluator(FLOAT_PATH), TorchEvaluator)


def test_onnx_back_end_imports_neither_torch_nor_training():
    result = run_python(
        "import sys, pathlib, go_engine.network.loader as loader;"
        f"loader.load_evaluator(pathlib.Path({str(INT8_PATH)!r}));"
        "print(sorted({'onnx', 'torch', 'training'} & set(sys.modules)))"
    )
    assert result.stdout.strip() == "['onnx']"


def test_both_back_ends_reject_another_feature_version(tmp_path):
    model = onnx.load(INT8_PATH)
    onnx.helper.set_model_props(model, {"go-engine.format": "1", "go-engine.features": "99"})
    onnx.save(model, tmp_path / "network.onnx")
    torch.save(torch.load(FLOAT_PATH) | {"features": 99}, tmp_path / "network.pt")
    for name in "network.onnx", "network.pt":
        with pytest.raises(UserError, match=f"{name}: the network needs feature version 99"):
            load_evaluator(tmp_path / name)
