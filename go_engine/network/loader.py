"""Selects the back end for a network file and loads it. Each back end is imported on first use."""

from pathlib import Path

from go_engine.errors import UserError
from go_engine.network import katago_format
from go_engine.network.evaluator import Evaluator, PlayingEvaluator
from go_engine.storage import wrap_read_errors

NETWORK_SUFFIXES = ".onnx", ".pt", *katago_format.SUFFIXES


def get_network_suffix(path: Path) -> str:
    """Return the end of the file name that selects the back end, which has two parts for KataGo's networks."""
    return "".join(path.suffixes[-2:]) if is_katago_network(path) else path.suffix


def is_katago_network(path: Path) -> bool:
    return path.name.lower().endswith(katago_format.SUFFIXES)


def reject_katago_network(path: Path) -> None:
    """Raise UserError if `path` is one of KataGo's networks, which training cannot use."""
    if is_katago_network(path):
        raise UserError(f"{path}: KataGo's networks can only play and analyse; this needs an .onnx or a .pt file")


def uses_cpu_backend(path: Path, device: str) -> bool:
    """Return True for an .onnx file on the CPU. A .pt file and a GPU need the torch back end."""
    return device == "cpu" and path.suffix != ".pt"


def get_weights_path(path: Path, device: str) -> Path:
    """Return the file that the back end reads: on a GPU, an .onnx path selects the .pt file beside it."""
    return path.with_suffix(".pt") if path.suffix == ".onnx" and device != "cpu" else path


def load_playing_evaluator(path: Path, device: str = "cpu") -> PlayingEvaluator:
    """Load one of this project's networks or one of KataGo's."""
    if not is_katago_network(path):
        return load_evaluator(path, device)
    if device != "cpu":
        raise UserError(f"{path}: KataGo's networks run only on the CPU, not with --device {device}")
    from go_engine.network.katago_backend import load_katago_evaluator

    return load_katago_evaluator(path)


def load_evaluator(path: Path, device: str = "cpu") -> Evaluator:
    """Load one of this project's networks."""
    reject_katago_network(path)
    if uses_cpu_backend(path, device):
        with wrap_read_errors(path, "network"):
            return parse_onnx_evaluator(path.read_bytes(), path)
    from go_engine.network.torch_backend.evaluator import load_torch_evaluator

    return load_torch_evaluator(path, device)


def parse_onnx_evaluator(contents: bytes, name: Path | str = "the network") -> Evaluator:
    from go_engine.network.cpu_backend import CpuEvaluator
    from go_engine.network.onnx_format import parse_onnx_weights

    return CpuEvaluator(parse_onnx_weights(contents, name), name)
