import numpy as np
import pytest

from go_engine.tournament.ratings import PairResult
from go_engine.tournament.schedule import Schedule, ScheduledGame
from go_engine.tournament.sprt import H0, H1, Sprt, SprtParameters
from go_engine.tournament.standings import GameResult, Standings
from tests.stress.ratings import PairModel, simulate_sprt


def build_result(game, winner_index):
    return GameResult(*game, "B+R" if winner_index == game.black_index else "W+R", "", [], 0, (0, 0), (0, 0))


def test_unequal_error_rates_are_met():
    parameters, random = SprtParameters(0, 120, alpha=0.05, beta=0.2), np.random.default_rng(0)
    model = PairModel(repeated_fraction=0.5)
    decisions_at_elo0, decisions_at_elo1 = (
        [simulate_sprt(parameters, elo, model, random).accepted for _ in range(400)] for elo in (0, 120)
    )
    assert 0.01 < decisions_at_elo0.count(H1) / 400 < 0.07
    assert 0.1 < decisions_at_elo1.count(H0) / 400 < 0.23


@pytest.mark.parametrize(("points", "expected_hypothesis"), [(2, H1), (0, H0), (1, H0)])
def test_identical_pairs_reach_a_decision(points, expected_hypothesis):
    sprt = Sprt(SprtParameters(0, 35))
    for _ in range(40):
        sprt.add_pair(points)
    assert sprt.accepted == expected_hypothesis


def test_pairs_are_tested_in_schedule_order():
    standings = Standings("ab", sprt_parameters=SprtParameters(0, 200))
    keys = Schedule(2, 40).iterate_missing_keys(standings)
    first_game, *later_games = (ScheduledGame(number, *key) for number, key in enumerate(keys, 1))
    for game in later_games:
        standings.add_result(build_result(game, winner_index=0))
    assert not standings.is_decided
    standings.add_result(build_result(first_game, winner_index=1))
    assert standings.sprt.accepted == H1
    assert +standings.pair_counts == {PairResult(0, 1, 2, 2): 19, PairResult(0, 1, 2, 1): 1}
