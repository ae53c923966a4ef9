"""Selects the training positions of finished games, and computes their targets."""

from collections.abc import Sequence

import numpy as np

from data.examples import KOMI_SAMPLE_COUNT, OWNERSHIP_SCALE, Examples, get_target_dtype
from go_engine.core.arrays import Array
from go_engine.core.game_batch import SLOPE, VALUE_PARAMETER_COUNT
from go_engine.core.grid import POINT_MASK
from go_engine.core.returns import compute_player_returns, compute_returns
from go_engine.core.symmetry import get_output_index
from training.loop.environment import Episode, build_dataset, compute_value_logits, get_area_komi
from training.loop.settings import LoopConfig

KOMI_SPREAD = 1.2  # The scale of the Laplace distribution of the value's logit at the sampled komi values.
SETTLED_OWNERSHIP = 0.9  # A point counts as open to the extent that the magnitude of its ownership is below this.
MIN_PRIORITY = 0.2  # The relative probability of training on a position without open points.
MIN_GRADIENT_SCALE = 0.05  # Lets REINFORCE select a move with probability 1 too.


def build_examples(
    episodes: Sequence[Episode], policy_index: int, config: LoopConfig, rng: np.random.Generator
) -> Examples:
    """Return a sample of the moves of the policy `policy_index`, in random order, with their targets."""
    dataset = build_dataset(episodes)
    move_indices = [np.flatnonzero(episode.policy_indices == policy_index) for episode in episodes]
    targets, priorities = map(
        np.concatenate,
        zip(*(_compute_targets(*pair, config, rng) for pair in zip(episodes, move_indices, strict=True)), strict=True),
    )
    position_offsets = np.cumsum([0, *(len(episode.moves) for episode in episodes[:-1])])
    targets["position"] += np.repeat(position_offsets, list(map(len, move_indices)))
    if not len(targets):
        return Examples(dataset, targets)
    if config.method == "reinforce":
        priorities /= priorities.mean()
        targets["advantage"] /= priorities  # This importance weight keeps the gradient unbiased.
    sample_count = max(1, round(min(1, config.samples_per_position) * priorities.sum()))
    # Systematic sampling selects a position twice only if its expected count exceeds 1.
    thresholds = (rng.permutation(sample_count) + rng.random()) / sample_count * priorities.sum()
    return Examples(dataset, targets[np.searchsorted(np.cumsum(priorities), thresholds).clip(max=len(targets) - 1)])


def compute_advantages(values: Array, reward: float, config: LoopConfig) -> Array:
    """Return the advantage of each of one player's moves: GAE with a baseline, and the return without one."""
    if config.baseline == "none":
        return compute_player_returns(values, reward, 1.0, float(config.discount))
    return compute_player_returns(values, reward, float(config.trace_decay), float(config.discount)) - values


def _compute_targets(
    episode: Episode, move_indices: Array, config: LoopConfig, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the targets of the positions before the moves at `move_indices`, and their sampling priorities."""
    size, area = episode.record.size, episode.record.size**2
    komi_grid = np.arange(-area - 0.5, area + 1, dtype=np.float32)
    # Returns skip the steps without an estimate, so zeros give Monte Carlo returns.
    bootstrap_estimates = episode.estimates if config.uses_td_targets else np.zeros_like(episode.estimates)
    all_returns = compute_returns(
        bootstrap_estimates, episode.expectations, episode.final_ownership, float(config.trace_decay), komi_grid
    )
    returns, estimates = all_returns[move_indices].clip(-1, 1), episode.estimates[move_indices]
    signs = episode.colour_signs[move_indices, None]
    komi_indices = _sample_komi_indices(estimates, komi_grid, rng)
    targets = np.zeros(len(move_indices), get_target_dtype(size))
    targets["position"] = move_indices
    targets["komi"] = -signs * komi_grid[komi_indices]
    targets["value"] = signs * np.take_along_axis(returns[:, area:], komi_indices, 1)
    targets["ownership"] = np.rint(OWNERSHIP_SCALE * signs * returns[:, :area])
    targets["policy"] = episode.policies[move_indices]
    if config.method != "reinforce":
        open_points = (1 - np.abs(estimates[:, :area]) / SETTLED_OWNERSHIP).clip(min=0).sum(1, dtype=np.float64)
        return targets, MIN_PRIORITY + (1 - MIN_PRIORITY) * (open_points / (2 * size)).clip(max=1)
    values = signs[:, 0] * np.tanh(compute_value_logits(estimates, get_area_komi(episode.record)))
    targets["advantage"] = compute_advantages(values, float(np.sign(signs.sum() * episode.margin)), config)
    actions = [get_output_index(point, size, 0) for point in (episode.moves[move_indices] & POINT_MASK).tolist()]
    gradient_scales = 1 - episode.policies[move_indices, actions] + MIN_GRADIENT_SCALE
    return targets, np.abs(targets["advantage"], dtype=np.float64) * gradient_scales + 1e-12


def _sample_komi_indices(estimates: Array, komi_grid: Array, rng: np.random.Generator) -> Array:
    """Return [positions, KOMI_SAMPLE_COUNT] stratified samples of the komi values that would make each game close.

    They depend only on the estimates, and not on the outcome, so the targets at them are unbiased.
    """
    quantiles = (np.arange(KOMI_SAMPLE_COUNT) + rng.uniform(0.01, 0.99, (len(estimates), 1))) / KOMI_SAMPLE_COUNT - 0.5
    logits = KOMI_SPREAD * np.sign(quantiles) * np.log1p(-2 * np.abs(quantiles))
    slopes = estimates[:, SLOPE - VALUE_PARAMETER_COUNT, None]
    komi = (compute_value_logits(estimates, 0)[:, None] - logits) / slopes
    return np.rint(komi - komi_grid[0]).clip(0, len(komi_grid) - 1).astype(np.int64)
