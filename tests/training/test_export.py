import numpy as np
import onnx
import pytest
import torch

from data.dataset import Dataset
from data.sampler import Sampler
from go_engine.core.features import get_illegal_move_mask
from go_engine.network import bundled
from go_engine.network.loader import load_evaluator
from go_engine.network.torch_backend.model import load_network
from tests.helpers import RELEASED_DIRECTORY
from training.export import export_network


def test_export_stores_the_metadata_and_the_unchanged_weights(tmp_path):
    network = load_network(RELEASED_DIRECTORY / "final.pt")
    path = export_network(network, tmp_path / "final.onnx")
    saved_state = load_network(tmp_path / "final.pt").state_dict()
    assert all(torch.equal(saved_state[name], weights) for name, weights in network.state_dict().items())
    assert all(parameter.requires_grad for parameter in network.parameters())
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert len(metadata.pop("go-engine.sha256")) == 64
    assert metadata == {"go-engine.format": "1", "go-engine.features": "1", "go-engine.shape": "n1c4"}


@pytest.mark.parametrize("path", [bundled.NETWORK, *bundled.SPECIALISTS.values()], ids=lambda path: path.stem)
def test_bundled_networks_match_their_torch_weights(generated_dataset, path):
    dataset = Dataset.load(generated_dataset)
    batch = Sampler(dataset, dataset.get_split_indices("all")).sample_batch(300, (0, 0))
    actual, expected = (load_evaluator(file)(batch.planes, batch.komi) for file in (path, path.with_suffix(".pt")))
    assert np.abs(actual.score - expected.score).mean() < 0.05
    is_illegal = get_illegal_move_mask(batch.planes)
    moves = [np.where(is_illegal, -np.inf, outputs.policy).argmax(1) for outputs in (actual, expected)]
    assert np.mean(moves[0] == moves[1]) > 0.97
