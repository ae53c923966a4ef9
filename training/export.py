"""Exports a network as the ONNX file that the engine plays with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch

from go_engine.core.features import FEATURE_VERSION
from go_engine.network import onnx_format
from go_engine.network.torch_backend.model import Network, save_network
from go_engine.network.weights import Architecture
from go_engine.storage import write_pair_atomically
from training.onnx_graph import build_onnx_model

FINAL_NETWORK_NAME = "final.onnx"


def export_network(network: Network, path: Path, job_id: str | None = None) -> Path:
    """Write an .onnx file to `path`, and the .pt file that training resumes from beside it.

    `storage.check_output_path` recognises the .onnx file by `job_id`.
    """
    with write_pair_atomically(path.with_suffix(".pt"), path) as (torch_path, onnx_path):
        model = build_onnx_model(network)
        if job_id:
            model.doc_string = job_id
        onnx_path.write_bytes(_serialise_with_metadata(model, network.architecture))
        save_network(network, torch_path)
    return path


def has_network(checkpoint: Mapping[str, Any]) -> bool:
    """Return whether `checkpoint` is that of a stage that trains the engine's network."""
    return "state" in checkpoint and "shape" in checkpoint["settings"]


def build_checkpoint_network(checkpoint: Mapping[str, Any]) -> Network:
    """Return the network that the run would deliver now: the moving average of its weights, if it keeps one."""
    with torch.random.fork_rng(devices=[]):  # The random initialisation must not advance a run's generator.
        network = Network(Architecture.parse(checkpoint["settings"]["shape"]))
    state = checkpoint["state"]
    network.load_state_dict(state.get("average") or state["weights"])
    return network


def _serialise_with_metadata(model: onnx.ModelProto, architecture: Architecture) -> bytes:
    metadata = {
        onnx_format.FORMAT_KEY: str(onnx_format.FORMAT_VERSION),
        onnx_format.FEATURES_KEY: str(FEATURE_VERSION),
        onnx_format.ARCHITECTURE_KEY: str(architecture),
        # This placeholder has the final length, because the checksummed bytes include that length.
        onnx_format.CHECKSUM_KEY: onnx_format.compute_checksum(b""),
    }
    onnx.helper.set_model_props(model, metadata)
    model.metadata_props[-1].value = onnx_format.compute_checksum(model.SerializeToString())
    return model.SerializeToString()
