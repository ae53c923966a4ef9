"""Elo ratings with 95% confidence intervals: Wilson's for two players, and Bradley-Terry's for any number."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array

Z_95 = NormalDist().inv_cdf(0.975)
ELO_PER_LOGIT = 400 / math.log(10)
# The variance of eight even games. It keeps the dispersion near 1 (independent games) until there are many more.
_PRIOR_VARIANCE = 2.0
_MAX_NEWTON_STEPS = 200


class PairResult(NamedTuple):
    """The one or two games that two players have finished from the same opening."""

    first: int
    second: int
    game_count: int
    points: float  # scored by the first player


class Rating(NamedTuple):
    """An Elo rating, and the bounds of the 95% interval for its difference from the anchor."""

    elo: float
    low: float
    high: float


class RatingModel(NamedTuple):
    elos: Array
    deviations: Array  # [i, j] is the standard error of the Elo difference between players i and j
    is_rated: Array  # whether a chain of games connects the player to the anchor
    anchor: int

    def get_rating(self, index: int) -> Rating | None:
        elo, half_width = float(self.elos[index]), Z_95 * float(self.deviations[index, self.anchor])
        return Rating(elo, elo - half_width, elo + half_width) if self.is_rated[index] else None

    def compute_superiority(self, index: int, opponent_index: int) -> float | None:
        """Return the likelihood of superiority: the probability that `index` is stronger than `opponent_index`."""
        if index == opponent_index or not (self.is_rated[index] and self.is_rated[opponent_index]):
            return None
        return NormalDist().cdf((self.elos[index] - self.elos[opponent_index]) / self.deviations[index, opponent_index])


def compute_score_interval(points: float, game_count: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for the fraction of the points."""
    denominator = game_count + Z_95**2
    centre = (points + Z_95**2 / 2) / denominator
    half_width = Z_95 * math.sqrt(points * (game_count - points) / game_count + Z_95**2 / 4) / denominator
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def compute_elo(points: float, game_count: float) -> float:
    """Return the Elo difference of a player who scored `points` in `game_count` games against one opponent."""
    points, game_count = _regularise_match_score(points, game_count)
    return _convert_score_to_elo(points / game_count)


def compute_elo_interval(points: float, game_count: float) -> tuple[float, float]:
    """Return Wilson's interval in Elo. A bound that would be infinite is taken from the regularised score."""
    low, high = compute_score_interval(points, game_count)
    finite_low, finite_high = compute_score_interval(*_regularise_match_score(points, game_count))
    return (
        _convert_score_to_elo(low if points > 0 else finite_low),
        _convert_score_to_elo(high if points < game_count else finite_high),
    )


def compute_total_score(pair_counts: Mapping[PairResult, int]) -> tuple[float, int]:
    """Return the first player's points and the game count of a two-player match."""
    points = sum(count * pair.points for pair, count in pair_counts.items())
    return points, sum(count * pair.game_count for pair, count in pair_counts.items())


def compute_effective_score(pair_counts: Mapping[PairResult, int]) -> tuple[float, float]:
    """Return `compute_total_score`, scaled to the number of independent games that has the same variance."""
    points, game_count = compute_total_score(pair_counts)
    dispersion = _estimate_dispersion(pair_counts, np.full((2, 2), points / game_count), parameter_count=1)
    return points / dispersion, game_count / dispersion


def fit_rating_model(
    pair_counts: Mapping[PairResult, int], player_count: int, anchor: int = 0, anchor_elo: float = 0
) -> RatingModel:
    """Fit the Bradley-Terry model by maximum likelihood, with the player at index `anchor` fixed at `anchor_elo`."""
    points = _build_points_matrix(pair_counts, player_count)
    is_connected = find_connected_players(points + points.T, anchor)
    is_free = is_connected & (np.arange(player_count) != anchor)
    strengths, information = _maximise_likelihood(_regularise_points(points), is_free)
    connected_counts = {pair: count for pair, count in pair_counts.items() if is_connected[pair.first]}
    dispersion = _estimate_dispersion(connected_counts, compute_win_probabilities(strengths), is_free.sum())
    covariance = np.zeros((player_count, player_count))
    covariance[np.ix_(is_free, is_free)] = np.linalg.inv(information) * dispersion
    deviations = ELO_PER_LOGIT * np.sqrt(compute_difference_variances(covariance))
    return RatingModel(anchor_elo + ELO_PER_LOGIT * strengths, deviations, is_connected, anchor)


def _build_points_matrix(pair_counts: Mapping[PairResult, int], player_count: int) -> Array:
    """Return the matrix whose element [i, j] holds the points of player i against player j."""
    points = np.zeros((player_count, player_count))
    for pair, count in pair_counts.items():
        points[pair.first, pair.second] += count * pair.points
        points[pair.second, pair.first] += count * (pair.game_count - pair.points)
    return points


def compute_win_probabilities(strengths: Array) -> Array:
    """Return the matrix whose element [i, j] is the probability that player i beats player j."""
    return 1 / (1 + np.exp(strengths[None, :] - strengths[:, None]))


def build_information_matrix(game_counts: Array, probabilities: Array) -> Array:
    """Return the Fisher information of the strengths, in logits."""
    weights = game_counts * probabilities * probabilities.T
    return weights.sum(axis=-1, keepdims=True) * np.eye(weights.shape[-1]) - weights


def compute_difference_variances(covariance: Array) -> Array:
    """Return the matrix whose element [i, j] is the variance of the difference between variables i and j."""
    variances = np.linalg.diagonal(covariance)
    return variances[:, None] + variances[None, :] - 2 * covariance


def find_connected_players(game_counts: Array, anchor: int) -> Array:
    """Return a mask of the players that a chain of games connects to the player at index `anchor`."""
    is_connected = np.zeros(len(game_counts), bool)
    is_connected[anchor] = True
    while (is_new := (game_counts @ is_connected > 0) & ~is_connected).any():
        is_connected |= is_new
    return is_connected


def _convert_score_to_elo(score: float) -> float:
    return 400 * math.log10(score / (1 - score))


def _regularise_points(points: Array) -> Array:
    """Add a fraction of one drawn game to each pairing in which one player scored zero, which keeps ratings finite.

    Each player divides that game among its opponents, so two players with no other opponents get all of it.
    """
    has_played = points + points.T > 0
    fractions = 1 / np.maximum(has_played.sum(axis=0), 1)
    has_zero_score = has_played & (points * points.T == 0)
    return points + has_zero_score * np.add.outer(fractions, fractions) / 4


def _regularise_match_score(points: float, game_count: float) -> tuple[float, float]:
    regularised = _regularise_points(np.array([[0, points], [game_count - points, 0]]))
    return float(regularised[0, 1]), float(regularised.sum())


def _maximise_likelihood(points: Array, is_free: Array) -> tuple[Array, Array]:
    """Run Newton's method. Return all strengths in logits, and the Fisher information of the free strengths."""
    game_counts, strengths = points + points.T, np.zeros(len(points))
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = compute_win_probabilities(strengths)
        information = build_information_matrix(game_counts, probabilities)[np.ix_(is_free, is_free)]
        step = np.linalg.solve(information, (points - game_counts * probabilities).sum(axis=1)[is_free])
        step_norm = np.abs(step).max(initial=0)
        strengths[is_free] += step / max(step_norm, 1)  # An unclipped step can overshoot on one-sided results.
        if step_norm < 1e-9:
            break
    return strengths, information


def _estimate_dispersion(pair_counts: Mapping[PairResult, int], probabilities: Array, parameter_count: int) -> float:
    """Return the variance of the pair scores, divided by the variance of independent games without draws.

    The ratio is below 1 if openings favour a colour, and above 1 if they favour a player.
    """
    observed_variance = expected_variance = 0.0
    for pair, count in pair_counts.items():
        probability = probabilities[pair.first, pair.second]
        observed_variance += count * (pair.points - pair.game_count * probability) ** 2
        expected_variance += count * pair.game_count * probability * (1 - probability)
    residual_fraction = 1 - parameter_count / max(sum(pair_counts.values()), 1)  # of the degrees of freedom
    return float((observed_variance + _PRIOR_VARIANCE) / (expected_variance * residual_fraction + _PRIOR_VARIANCE))
