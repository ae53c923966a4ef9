import math

import numpy as np
import pytest

from go_engine.tournament.ratings import (
    PairResult,
    compute_elo,
    compute_elo_interval,
    compute_score_interval,
    fit_rating_model,
)
from go_engine.tournament.schedule import Schedule
from tests.stress.pairing import Accuracy, PairingSettings, compare_pairings
from tests.stress.ratings import PairModel, measure_match_coverage, measure_tournament_coverage


def fit_ratings(pair_counts, player_count, **parameters):
    return list(map(fit_rating_model(pair_counts, player_count, **parameters).get_rating, range(player_count)))


def test_two_player_elo_and_intervals():
    assert compute_elo(75, 100) == pytest.approx(190.8, abs=0.1)
    assert compute_score_interval(30, 40) == pytest.approx((0.598, 0.858), abs=0.001)
    low, high = compute_elo_interval(40, 40)
    assert 0 < low < compute_elo(40, 40) < high < 2000
    assert compute_elo_interval(0, 40) == pytest.approx((-high, -low))


def test_perfect_score_is_regularised_with_one_drawn_game():
    expected_elo = 400 * math.log10(40.5 / 0.5)
    assert compute_elo(40, 40) == pytest.approx(expected_elo)
    assert fit_ratings({PairResult(0, 1, 2, 2): 20}, 2, anchor=1)[0].elo == pytest.approx(expected_elo)


def test_elo_differences_accumulate_from_the_anchor():
    three_to_one_pairs = {PairResult(first, first + 1, 2, points): 10 for first in (0, 1) for points in (1, 2)}
    pair_counts = three_to_one_pairs | {PairResult(3, 4, 2, 1): 5}
    first, second, anchor, *unconnected = fit_ratings(pair_counts, 5, anchor=2, anchor_elo=1000)
    elo_step = 400 * math.log10(3)
    assert (first.elo, second.elo) == pytest.approx((1000 + 2 * elo_step, 1000 + elo_step))
    assert first.high - first.low == pytest.approx(math.sqrt(2) * (second.high - second.low))
    assert (anchor, unconnected) == ((1000, 1000, 1000), [None, None])


def test_perfect_scores_give_finite_ordered_ratings():
    ratings = fit_ratings({PairResult(*pairing, 2, 0): 500 for pairing in Schedule(12, 2).pairings}, 12)
    assert np.isfinite(ratings).all()
    assert all(np.diff([rating.elo for rating in ratings]) > 0)
    assert all(rating.low > 0 for rating in ratings[1:])


@pytest.mark.parametrize("model", [PairModel(colour_decided_fraction=0.8), PairModel(repeated_fraction=0.8)])
def test_interval_coverage_with_correlated_pairs(model):
    random = np.random.default_rng(0)
    assert 0.93 < measure_tournament_coverage(Schedule(4, 60), 300, model, 400, random) < 0.97
    assert 0.93 < measure_match_coverage(200, model, 4000, random) < 0.97


def test_adaptive_pairing_needs_fewer_games_than_a_round_robin():
    round_robin, adaptive = (Accuracy(*runs.mean(axis=0)) for runs in compare_pairings(PairingSettings(runs=3)))
    assert adaptive.game_count <= 0.6 * round_robin.game_count
    assert adaptive.neighbour_width < round_robin.neighbour_width
