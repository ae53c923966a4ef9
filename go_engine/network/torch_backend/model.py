"""The network: a residual trunk for every board size, with policy, ownership, score and value heads.

There are no normalisation layers, which makes a CPU training step a sixth faster and leaves no statistics that depend
on the board size. Instead, filters are centred and each residual branch is initialised to zero. Blocks can therefore
be appended to a trained network without changing its outputs.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from go_engine.core.features import FEATURE_VERSION, PLANE_COUNT, check_feature_version
from go_engine.errors import UserError
from go_engine.network.torch_backend.serialisation import load_torch_file, save_torch_file
from go_engine.network.weights import INITIAL_VALUE_SLOPE, MAX_LOG_SLOPE, Affine, Architecture, NetworkWeights
from go_engine.storage import wrap_read_errors

BIAS_SCALE = 0.25  # Reduces the effective learning rate of the convolutions' biases.
HEAD_CHANNELS = 32
VALUE_HEAD_CHANNELS = 64

# Maps each layer's attribute name to its name in a state dict. The stored names are part of the file format.
STORED_LAYER_NAMES = {
    "stem": "stem",
    "blocks": "blocks",
    "reduce": "narrow",
    "inner": "inner",
    "expand": "widen",
    "first": "first",
    "second": "second",
    "global_pooling": "whole_board",
    "policy_hidden": "policy_hidden",
    "policy_output": "policy_output",
    "ownership_hidden": "owner_hidden",
    "ownership_output": "owner_output",
    "value_head_hidden": "summary_hidden",
    "value_head_output": "summary_output",
}


class NetworkOutputs(NamedTuple):
    """The raw outputs, from the perspective of the player to move."""

    policy: Tensor  # [B, N * N + 1] logits, with the pass last
    opponent_policy: Tensor  # [B, N * N + 1] logits of the opponent's reply, an auxiliary training target
    value: Tensor  # [B] before tanh
    score: Tensor  # [B] area margin in points, including komi
    ownership: Tensor  # [B, N * N] before tanh
    value_slope: Tensor  # [B] the change in `value` per point of komi


class Convolution(nn.Module):
    """A convolution with centred filters. The weight is a matrix, as Muon requires, and is viewed channels-last."""

    def __init__(self, input_channels: int, output_channels: int, kernel_size: int, gain: float = 1.0) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.kernel_shape = (output_channels, kernel_size, kernel_size, input_channels)
        fan_in = kernel_size * kernel_size * input_channels
        self.weight = nn.Parameter(torch.randn(output_channels, fan_in) * gain * math.sqrt(2 / fan_in))
        self.bias = nn.Parameter(torch.zeros(output_channels))
        self.frozen_parameters: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        kernel, bias = self.frozen_parameters or self.compute_kernel_and_bias()
        return functional.conv2d(x, kernel, bias, padding=self.kernel_size // 2)

    def forward_with_relu(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Return relu(convolution(x) + residual). A frozen layer on a GPU uses cuDNN's fused operation."""
        if self.frozen_parameters is None or not x.is_cuda:
            return functional.relu(self(x) if residual is None else residual + self(x))
        kernel, bias = self.frozen_parameters
        x = x.to(kernel.dtype)
        stride, padding, dilation, groups = (1, 1), (self.kernel_size // 2,) * 2, (1, 1), 1
        if residual is None:
            return torch.cudnn_convolution_relu(x, kernel, bias, stride, padding, dilation, groups)
        residual = residual.expand(-1, -1, *x.shape[2:]).contiguous(memory_format=torch.channels_last)
        return torch.cudnn_convolution_add_relu(x, kernel, residual, 1, bias, stride, padding, dilation, groups)

    def compute_kernel_and_bias(self) -> tuple[Tensor, Tensor]:
        # Inputs are non-negative, so a drift in a filter's mean or bias could permanently deactivate its ReLU.
        centred_weight = self.weight - self.weight.mean(1, keepdim=True)
        return centred_weight.view(self.kernel_shape).permute(0, 3, 1, 2), BIAS_SCALE * self.bias


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, has_global_pooling: bool) -> None:
        super().__init__()
        self.first = Convolution(channels, channels, 3)
        self.second = Convolution(channels, channels, 3, gain=0)
        self.global_pooling = Convolution(channels, channels, 1, gain=0) if has_global_pooling else None

    def forward(self, x: Tensor) -> Tensor:
        pooled = None if self.global_pooling is None else self.global_pooling(x.mean((2, 3), keepdim=True))
        return self.second.forward_with_relu(self.first.forward_with_relu(x, pooled), x)


class NestedBottleneckBlock(nn.Module):
    """KataGo's nested bottleneck: two residual blocks with half the channels, inside an outer skip connection."""

    def __init__(self, channels: int, has_global_pooling: bool) -> None:
        super().__init__()
        self.reduce = Convolution(channels, channels // 2, 1)
        self.inner = nn.Sequential(
            ResidualBlock(channels // 2, has_global_pooling), ResidualBlock(channels // 2, False)
        )
        self.expand = Convolution(channels // 2, channels, 1, gain=0)

    def forward(self, x: Tensor) -> Tensor:
        return self.expand.forward_with_relu(self.inner(self.reduce.forward_with_relu(x)), x)


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels = architecture.channels
        block_class = NestedBottleneckBlock if architecture.family == "n" else ResidualBlock
        self.stem = Convolution(PLANE_COUNT, channels, 3, gain=2)  # The gain compensates for the sparse input.
        self.blocks = nn.Sequential(*(block_class(channels, pools) for pools in architecture.has_global_pooling))
        self.policy_hidden = Convolution(channels, HEAD_CHANNELS, 1)
        self.ownership_hidden = Convolution(channels, HEAD_CHANNELS, 1)
        self.value_head_hidden = nn.Linear(channels, VALUE_HEAD_CHANNELS)
        self.policy_output = nn.Linear(HEAD_CHANNELS, 2, bias=False)
        self.ownership_output = nn.Linear(HEAD_CHANNELS, 1)
        self.value_head_output = nn.Linear(VALUE_HEAD_CHANNELS, 4)  # Two pass logits, the value's log slope and bias.
        for layer in self.ownership_output, self.value_head_output:
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.register_state_dict_post_hook(_use_stored_names)
        self.register_load_state_dict_pre_hook(_use_attribute_names)

    def get_hidden_weights(self) -> list[nn.Parameter]:
        """Return the weight matrices of all layers except the output layers, in the order of `parameters`."""
        output_layers = self.policy_output, self.ownership_output, self.value_head_output
        return [
            cast(nn.Parameter, layer.weight)
            for layer in self.modules()
            if isinstance(layer, Convolution | nn.Linear) and layer not in output_layers
        ]

    def extract_weights(self) -> NetworkWeights:
        """Return a copy of the parameters for the CPU back end."""
        trunk = [layer for layer in [self.stem, *self.blocks.modules()] if isinstance(layer, Convolution)]
        return NetworkWeights(
            self.architecture,
            trunk_3x3=[_extract_affine(layer) for layer in trunk if layer.kernel_size == 3],
            trunk_1x1=[_extract_affine(layer) for layer in trunk if layer.kernel_size == 1],
            policy_head=(_extract_affine(self.policy_hidden), _extract_affine(self.policy_output)),
            ownership_head=(_extract_affine(self.ownership_hidden), _extract_affine(self.ownership_output)),
            value_head=(_extract_affine(self.value_head_hidden), _extract_affine(self.value_head_output)),
        )

    def freeze(self, dtype: torch.dtype) -> None:
        """Disable gradients and precompute each convolution's centred kernel in `dtype`, for inference."""
        for layer in self.requires_grad_(False).modules():
            if isinstance(layer, Convolution):
                kernel, bias = layer.compute_kernel_and_bias()
                layer.frozen_parameters = kernel.to(dtype), bias.to(dtype)

    def forward(self, planes: Tensor, komi: Tensor) -> NetworkOutputs:
        """`planes` is [B, N, N, PLANE_COUNT] uint8. `komi` is [B], and is added to the score of the player to move."""
        trunk = self.blocks(self.stem.forward_with_relu(planes.float().permute(0, 3, 1, 2)))
        policy_features, ownership_features = (
            layer.forward_with_relu(trunk).permute(0, 2, 3, 1).flatten(1, 2).float()
            for layer in (self.policy_hidden, self.ownership_hidden)
        )
        with torch.autocast(planes.device.type, enabled=False):
            scalars = self.value_head_output(functional.silu(self.value_head_hidden(trunk.mean((2, 3)).float())))
            logits = torch.cat([self.policy_output(policy_features), scalars[:, None, :2]], 1)
            ownership = self.ownership_output(ownership_features)[:, :, 0]
            # The score is the sum of the ownership, and the value is a function of the score. Both therefore
            # generalise to any komi and to large leads, which professional games rarely contain.
            score = ownership.tanh().sum(1) + komi
            slope_factor = scalars[:, 2].clamp(-MAX_LOG_SLOPE, MAX_LOG_SLOPE).exp()
            value = score * INITIAL_VALUE_SLOPE * slope_factor + scalars[:, 3]
        value_slope = INITIAL_VALUE_SLOPE * slope_factor
        return NetworkOutputs(logits[:, :, 0], logits[:, :, 1], value, score, ownership, value_slope)


def _extract_affine(layer: Convolution | nn.Linear) -> Affine:
    weight, bias = layer.compute_kernel_and_bias() if isinstance(layer, Convolution) else (layer.weight, layer.bias)
    bias = torch.zeros(len(weight)) if bias is None else bias
    return Affine(weight.numpy(force=True).copy(), bias.numpy(force=True).copy())


def _use_stored_names(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename_layers(state, prefix, STORED_LAYER_NAMES)


def _use_attribute_names(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename_layers(state, prefix, {stored_name: name for name, stored_name in STORED_LAYER_NAMES.items()})


def _rename_layers(state: dict[str, Tensor], prefix: str, new_names: Mapping[str, str]) -> None:
    """Rename, in place, the dot-separated components of the keys in `state` that start with `prefix`."""
    for key in [key for key in state if key.startswith(prefix)]:
        components = key.removeprefix(prefix).split(".")
        state[prefix + ".".join(new_names.get(name, name) for name in components)] = state.pop(key)


def save_network(network: Network, path: Path) -> None:
    weights = {name: weight.cpu() for name, weight in network.state_dict().items()}
    contents = {"shape": str(network.architecture), "features": FEATURE_VERSION, "weights": weights}
    save_torch_file(path, "weights", contents)


def load_network(path: Path, architecture: Architecture | None = None) -> Network:
    """Load float weights. An .onnx `path` selects the .pt file beside it.

    An `architecture` with more blocks than the file appends blocks that are initially the identity function.
    """
    path = path.with_suffix(".pt") if path.suffix == ".onnx" else path
    contents = load_torch_file(path, "weights")
    with wrap_read_errors(path, "weights"):
        check_feature_version(path, contents["features"])
        network = Network(Architecture.parse(contents["shape"]))
        network.load_state_dict(contents["weights"])
    stored = network.architecture
    if architecture is None or architecture == stored:
        return network
    has_same_block_type = (architecture.family, architecture.channels) == (stored.family, stored.channels)
    if not has_same_block_type or architecture.blocks < stored.blocks:
        raise UserError(f"{path}: cannot convert shape {stored} to {architecture}; only the block count can increase")
    deeper_network = Network(architecture)
    deeper_network.load_state_dict(network.state_dict(), strict=False)
    return deeper_network
