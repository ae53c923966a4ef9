"""The Evaluator interface that every network back end implements, and evaluators composed from others."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from go_engine.core.arrays import Array

_LOGISTIC_SCALE = math.pi / math.sqrt(12)  # The standard deviation of a distribution with CDF (1 + tanh(x)) / 2.


class Evaluation(NamedTuple):
    """float32 outputs for the player to move. Points are ordered by `symmetry.get_output_index`."""

    policy: Array  # [B, N * N + 1] logits
    value: Array  # [B] in [-1, 1]
    score: Array  # [B] area margin in points, including komi
    ownership: Array  # [B, N * N] in [-1, 1]
    value_slope: Array  # [B] the change in atanh(value) per point of komi, or 0 if it is unknown

    @property
    def score_deviation(self) -> Array:
        """The standard deviation of the logistic score distribution that `value_slope` implies, or 0 if unknown."""
        min_slope = _LOGISTIC_SCALE / self.ownership.shape[1]  # This limits the deviation to the board's area.
        return np.where(self.value_slope > 0, _LOGISTIC_SCALE / np.maximum(self.value_slope, min_slope), 0)

    @property
    def no_result(self) -> Array:
        return np.zeros_like(self.value)


class KataGoOutputs(NamedTuple):
    """float32 outputs of one of KataGo's networks, for the player to move. Points are ordered as in Evaluation."""

    policy: Array  # [B, N * N + 1] logits
    value: Array  # [B] the probability of a win minus that of a loss
    score: Array  # [B] the lead in points under the game's rules, including komi
    ownership: Array  # [B, N * N] in [-1, 1]
    score_deviation: Array  # [B] the standard deviation of the final score
    no_result: Array  # [B] the probability of a game without a result


class Evaluator(Protocol):
    """Evaluates a batch of positions. Implementations must be thread-safe."""

    def __call__(self, planes: Array, komi: Array) -> Evaluation:
        """`planes` is [B, N, N, PLANE_COUNT] uint8. `komi` is [B], and is added to the score of the player to move."""


class PlayingEvaluator(Protocol):
    """An Evaluator or a KataGoEvaluator. Training accepts only the former."""

    def __call__(self, planes: Array, scalars: Array, /) -> Evaluation | KataGoOutputs:
        """`scalars` is the komi for an Evaluator, and the global inputs for a KataGoEvaluator."""


def uses_katago_features(evaluator: PlayingEvaluator) -> bool:
    return getattr(evaluator, "uses_katago_features", False)


class SplitEvaluator(NamedTuple):
    """Takes the policy from one network and all other outputs from another, as AlphaGo did. They share their inputs."""

    policy_network: PlayingEvaluator
    value_network: PlayingEvaluator

    @property
    def uses_katago_features(self) -> bool:
        return uses_katago_features(self.value_network)

    def __call__(self, planes: Array, scalars: Array) -> Evaluation | KataGoOutputs:
        return self.value_network(planes, scalars)._replace(policy=self.policy_network(planes, scalars).policy)


class PerSizeEvaluator(NamedTuple):
    """Dispatches on the board size. `loaders` return the size-specific networks, so unused ones are never loaded."""

    loaders: Mapping[int, Callable[[], Evaluator]]
    default: Evaluator

    def __call__(self, planes: Array, komi: Array) -> Evaluation:
        loader = self.loaders.get(planes.shape[1])
        return (loader() if loader else self.default)(planes, komi)


def get_output_shapes(planes: Array) -> list[tuple[int, ...]]:
    """Return the shape of each field of the Evaluation of `planes`."""
    batch_size, area = len(planes), planes.shape[1] ** 2
    return [(batch_size, area + 1), (batch_size,), (batch_size,), (batch_size, area), (batch_size,)]


def evaluate_uniform(planes: Array, komi: Array) -> Evaluation:
    """Return a uniform policy, with zero values, scores and ownership. This function is an Evaluator."""
    return Evaluation(*(np.zeros(shape, np.float32) for shape in get_output_shapes(planes)))
