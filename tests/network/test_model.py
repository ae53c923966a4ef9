import torch

from go_engine.network.torch_backend.model import Network, load_network, save_network
from go_engine.network.weights import Architecture

# The layers of an n2c8 network as released versions store them. Checkpoints index optimiser state in this order.
STORED_LAYERS = """
    stem
    blocks.0.narrow blocks.0.inner.0.first blocks.0.inner.0.second blocks.0.inner.1.first blocks.0.inner.1.second
    blocks.0.widen
    blocks.1.narrow blocks.1.inner.0.first blocks.1.inner.0.second blocks.1.inner.0.whole_board
    blocks.1.inner.1.first blocks.1.inner.1.second blocks.1.widen
    policy_hidden owner_hidden summary_hidden policy_output owner_output summary_output
"""


def test_saved_file_has_the_released_keys_and_layer_names(tmp_path):
    network = Network(Architecture.parse("n2c8"))
    save_network(network, tmp_path / "network.pt")
    contents = torch.load(tmp_path / "network.pt")
    weights = contents.pop("weights")
    assert contents == {"format": "go-engine weights", "version": 1, "shape": "n2c8", "features": 1}
    expected_keys = [f"{layer}.{suffix}" for layer in STORED_LAYERS.split() for suffix in ("weight", "bias")]
    expected_keys.remove("policy_output.bias")
    assert list(weights) == expected_keys
    for parameters in network.parameters(), load_network(tmp_path / "network.pt").parameters():
        assert all(torch.equal(*pair) for pair in zip(parameters, weights.values(), strict=True))


def test_hidden_weights_exclude_biases_and_output_layers():
    network = Network(Architecture.parse("n2c8"))
    names_by_id = {id(tensor): name for name, tensor in network.state_dict(keep_vars=True).items()}
    hidden_names = [names_by_id[id(weight)] for weight in network.get_hidden_weights()]
    assert hidden_names == [f"{layer}.weight" for layer in STORED_LAYERS.split()[:-3]]
