"""A serialised network, which can be sent to workers that share no file system with the learner."""

import io
import threading
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch

from go_engine.network.cpu_backend import CpuEvaluator
from go_engine.network.evaluator import Evaluator
from go_engine.network.loader import load_evaluator, parse_onnx_evaluator, uses_cpu_backend
from go_engine.network.torch_backend.cuda_graphs import CudaGraphEvaluator
from go_engine.network.torch_backend.device import get_device
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import Network, load_network
from go_engine.network.weights import Architecture

EVALUATOR_CACHE_SIZE = 8

_cache_lock = threading.Lock()  # Without it, every thread of a round would build its own evaluator.


class Snapshot(NamedTuple):
    contents: bytes
    architecture: Architecture | None  # None if `contents` is an ONNX model, and not a torch state dict.
    device: str

    @classmethod
    def from_network(cls, network: Network, device: str) -> "Snapshot":
        buffer = io.BytesIO()
        torch.save(network.state_dict(), buffer)
        return cls(buffer.getvalue(), network.architecture, device)

    @classmethod
    def load(cls, path: Path, device: str) -> "Snapshot":
        if uses_cpu_backend(path, device):
            load_evaluator(path, device)  # Validates the file here, where an error can name its path.
            return cls(path.read_bytes(), None, device)
        return cls.from_network(load_network(path), device)

    @classmethod
    def load_either_format(cls, path: Path, device: str) -> "Snapshot":
        """Load `path` with the suffix .onnx if that file exists, and otherwise with the suffix .pt."""
        onnx_path = path.with_suffix(".onnx")
        return cls.load(onnx_path if onnx_path.exists() else path.with_suffix(".pt"), device)

    def get_evaluator(self) -> Evaluator:
        """Return a cached evaluator for use in a worker, and limit torch to one core in the calling thread."""
        torch.set_num_threads(1)
        with _cache_lock:
            return _build_evaluator(self)


@lru_cache(EVALUATOR_CACHE_SIZE)
def _build_evaluator(snapshot: Snapshot) -> Evaluator:
    if snapshot.architecture is None:
        return parse_onnx_evaluator(snapshot.contents)
    network = Network(snapshot.architecture)
    network.load_state_dict(torch.load(io.BytesIO(snapshot.contents), map_location="cpu", weights_only=True))
    return create_evaluator(network, snapshot.device)


def create_evaluator(network: Network, device: str) -> Evaluator:
    """Return the fastest evaluator on `device` for a copy of the current weights."""
    if device == "cpu":
        return CpuEvaluator(network.extract_weights())
    return CudaGraphEvaluator(TorchEvaluator(deepcopy(network).to(get_device(device)), freeze=True))
