"""Chooses the pairing whose next two games reduce the variance of the ratings most (greedy A-optimal design).

Strengths are in logits.
"""

import numpy as np

from go_engine.core.arrays import Array
from go_engine.tournament.ratings import (
    ELO_PER_LOGIT,
    build_information_matrix,
    compute_difference_variances,
    compute_win_probabilities,
    find_connected_players,
)

# The prior keeps the strength of a player with few games finite. It affects the pairings, and not the ratings.
_PRIOR_PRECISION = (ELO_PER_LOGIT / 800) ** 2
_STRENGTH_TOLERANCE = 0.2
_MAX_NEWTON_STEPS = 100
_MEAN_WEIGHT = 0.5  # of a difference from the mean, relative to a difference between neighbours


def estimate_strengths(points: Array, initial_strengths: Array) -> Array:
    """Return the posterior mode, by Newton's method. `points[i, j]` holds the points of player i against player j."""
    game_counts, strengths = points + points.T, initial_strengths
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = compute_win_probabilities(strengths)
        gradient = (points - game_counts * probabilities).sum(axis=-1) - _PRIOR_PRECISION * strengths
        step = np.linalg.solve(_build_precision(game_counts, probabilities), gradient)
        step_norm = np.abs(step).max()
        strengths = strengths + step / max(step_norm, 1)
        if step_norm < _STRENGTH_TOLERANCE:
            break
    return strengths


def find_eligible_pairings(game_counts: Array, player_count: int, games_per_player: int, anchor_index: int) -> Array:
    """Return a mask of the pairings among the first `player_count` players that may play next.

    Until a chain of games connects every player to the anchor, only the pairings that extend a chain are eligible.
    After that, a pairing is eligible if one of its players has fewer than `games_per_player` games.
    """
    is_connected = find_connected_players(game_counts, anchor_index)[:player_count]
    extends_chain = is_connected[:, None] != is_connected[None, :]
    needs_games = game_counts.sum(axis=-1)[:player_count] < games_per_player
    has_budget = (needs_games[:, None] | needs_games[None, :]) & ~np.eye(player_count, dtype=bool)
    return has_budget if is_connected.all() else extends_chain


def choose_pairing(strengths: Array, game_counts: Array, is_eligible: Array) -> tuple[int, int]:
    """Return the two player indices of the best eligible pairing. `game_counts` includes the games in progress.

    The objective is the total variance of each player's difference from its neighbour in the ranking, which decides
    the order, and from the mean of all players, which decides the scale.
    """
    player_count = is_eligible.shape[-1]
    covariance = np.linalg.inv(_build_precision(game_counts, compute_win_probabilities(strengths)))
    covariance, strengths = covariance[:player_count, :player_count], strengths[:player_count]
    ranked_rows = covariance[np.argsort(strengths)]
    centred_rows = covariance - covariance.mean(axis=0, keepdims=True)
    contrasts = np.concatenate([np.diff(ranked_rows, axis=0), _MEAN_WEIGHT * centred_rows], axis=0)
    variances = compute_difference_variances(covariance)
    # The Fisher information of two games, averaged over the posterior with MacKay's probit approximation.
    attenuation = 1 / np.sqrt(1 + np.pi / 8 * variances)
    differences = strengths[:, None] - strengths[None, :]
    information = attenuation / (1 + np.cosh(attenuation * differences))
    # The reduction of the objective, by the Sherman-Morrison formula.
    gains = information * compute_difference_variances(contrasts.T @ contrasts) / (1 + information * variances)
    return divmod(int(np.where(is_eligible, gains, -np.inf).argmax()), player_count)


def _build_precision(game_counts: Array, probabilities: Array) -> Array:
    return build_information_matrix(game_counts, probabilities) + _PRIOR_PRECISION * np.eye(game_counts.shape[-1])
