"""Convolutional Q-networks for Go boards and Atari frames, and their file format."""

from pathlib import Path

import torch
from torch import Tensor, nn

from go_engine.core.arrays import Array
from go_engine.core.features import FEATURE_VERSION, check_feature_version
from go_engine.network.torch_backend.serialisation import load_torch_file, save_torch_file
from go_engine.storage import wrap_read_errors
from training.classic.encoding import MaskedObservation

FILE_KIND = "q-network"
BOARD_CHANNEL_COUNT = 32
ATARI_HIDDEN_SIZE = 256


class QNetwork(nn.Module):
    """A duelling network (Wang et al. 2016). Its body outputs each action's advantage, then the state value.

    The strings that name its buffers and submodules are the keys of the stored weights, so they must not change.
    """

    def __init__(self, observation_shape: tuple[int, ...], action_count: int, is_go_network: bool) -> None:
        """`observation_shape` is (rows, columns, channels)."""
        super().__init__()
        self.observation_shape, self.action_count, self.is_go_network = observation_shape, action_count, is_go_network
        channel_count = observation_shape[-1]
        self.add_module(
            "body", _GoBody(channel_count) if is_go_network else _build_atari_body(channel_count, action_count)
        )
        self.register_buffer("centre", torch.zeros(observation_shape))
        self.register_buffer("scale", torch.ones(()))
        self.to(memory_format=torch.channels_last)

    def fit_standardisation(self, observations: Array) -> None:
        """Set the input mean and scale. Subtracting the mean frame isolates moving objects, such as Pong's ball."""
        sample = torch.from_numpy(observations).float()
        self.get_buffer("centre").copy_(sample.mean(0))
        self.get_buffer("scale").copy_(1 / (sample - sample.mean(0)).std())

    def forward(self, observations: Tensor) -> Tensor:
        inputs = observations.float().sub_(self.get_buffer("centre")).mul_(self.get_buffer("scale"))
        outputs = self.get_submodule("body")(inputs.permute(0, 3, 1, 2)).float()
        advantages, state_value = outputs[:, :-1], outputs[:, -1:]
        return state_value + advantages - advantages.mean(1, keepdim=True)

    @torch.inference_mode()
    def select_greedy_action(self, state: MaskedObservation) -> int:
        q_values = self(torch.from_numpy(state.observation[None]).to(self.get_buffer("centre").device))[0].cpu()
        return int(q_values.masked_fill(torch.from_numpy(~state.action_mask), -torch.inf).argmax())


def save_q_network(network: QNetwork, path: Path) -> None:
    layout = {"shape": network.observation_shape, "actions": network.action_count, "for_go": network.is_go_network}
    save_torch_file(path, FILE_KIND, {"layout": layout, "features": FEATURE_VERSION, "weights": network.state_dict()})


def load_q_network(path: Path) -> QNetwork:
    contents = load_torch_file(path, FILE_KIND)
    with wrap_read_errors(path, FILE_KIND):
        layout = contents["layout"]
        network = QNetwork(layout["shape"], layout["actions"], layout["for_go"])
        if network.is_go_network:
            check_feature_version(path, contents["features"])
        network.load_state_dict(contents["weights"])
    return network


class _GoBody(nn.Module):
    """A fully convolutional body. All points share their weights, so learning at one generalises to the others."""

    def __init__(self, plane_count: int) -> None:
        super().__init__()
        width = BOARD_CHANNEL_COUNT
        trunk = nn.Sequential(
            *(nn.Conv2d(plane_count, width, 1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=1), nn.ReLU()),
        )
        self.add_module("trunk", trunk)
        self.add_module("points", nn.Linear(width, 1))
        self.add_module("pass_and_value", nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2)))

    def forward(self, planes: Tensor) -> Tensor:
        trunk, point_head, pass_and_value_head = self.children()
        features = trunk(planes).permute(0, 2, 3, 1).flatten(1, 2)  # [B, N * N, width]
        return torch.cat([point_head(features)[..., 0], pass_and_value_head(features.mean(1))], 1)


def _build_atari_body(frame_count: int, action_count: int) -> nn.Module:
    """Return the layers of Mnih et al. 2015 for 84x84 frames, at half width. The LayerNorm prevents dead ReLUs."""
    return nn.Sequential(
        *(nn.Conv2d(frame_count, 16, 8, stride=4), nn.ReLU()),
        *(nn.Conv2d(16, 32, 4, stride=2), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3), nn.ReLU()),
        nn.Flatten(),
        *(nn.Linear(32 * 7 * 7, ATARI_HIDDEN_SIZE), nn.LayerNorm(ATARI_HIDDEN_SIZE), nn.ReLU()),
        nn.Linear(ATARI_HIDDEN_SIZE, action_count + 1),
    )
