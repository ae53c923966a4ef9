"""A network's architecture, and its parameters as numpy arrays. This module imports neither torch nor numba."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from go_engine.core.arrays import Array
from go_engine.errors import UserError

INITIAL_VALUE_SLOPE = 0.03  # The change in the value, before tanh, per point of score.
MAX_LOG_SLOPE = 4  # The value head multiplies that slope by the exponential of an output clamped to this magnitude.


@dataclass(frozen=True)
class Architecture:
    family: str  # "b" for basic residual blocks, or "n" for nested bottleneck blocks.
    blocks: int
    channels: int

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        match = re.fullmatch(r"([bn])([1-9]\d?)c([1-9]\d{0,2})", text)
        if not match or int(match[3]) % 2:
            raise UserError(
                f"unknown shape {text!r}; expected the form b6c96 (residual) or n4c96 (nested), with even channels"
            )
        return cls(match[1], int(match[2]), int(match[3]))

    @property
    def has_global_pooling(self) -> list[bool]:
        """For each block, whether its first 3x3 convolution gets a bias from the channel means."""
        return [index % 2 == 1 for index in range(self.blocks)]

    def __str__(self) -> str:
        return f"{self.family}{self.blocks}c{self.channels}"


class Affine(NamedTuple):
    weight: Array  # [outputs, inputs, kernel size, kernel size] for a convolution, or [outputs, inputs]
    bias: Array  # [outputs]


class NetworkWeights(NamedTuple):
    """Each list is in the order of evaluation. Each head is a hidden layer and an output layer."""

    architecture: Architecture
    trunk_3x3: list[Affine]  # The stem is the first.
    trunk_1x1: list[Affine]  # The bottlenecks' convolutions, and the global pooling layers.
    policy_head: tuple[Affine, Affine]
    ownership_head: tuple[Affine, Affine]
    value_head: tuple[Affine, Affine]

    def list_arrays(self) -> list[Array]:
        layers = *self.trunk_3x3, *self.trunk_1x1, *self.policy_head, *self.ownership_head, *self.value_head
        return [array for layer in layers for array in layer]
