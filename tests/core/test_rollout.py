import numpy as np
import pytest

from go_engine.core import rollout
from go_engine.core.grid import CELL_COUNT, EMPTY, PASS, list_points, unpack_move
from go_engine.game.game import Game
from tests.helpers import parse_vertex, play_random_game


def test_incremental_weights_match_recomputed_weights(position_evaluator):
    incremental, recomputed = (rollout.allocate_rollout_scratch(np.random.default_rng(0))[0] for _ in range(2))
    game, policy = Game(7), position_evaluator.rollout_policy
    rollout.initialise_rollout(game.board, incremental, policy)
    for _, point in map(unpack_move, play_random_game(7, 5, 300).moves):
        rollout.apply_responses(game.board, incremental, policy)
        rollout.advance_rollout(game.board, incremental, policy, point)
        rollout.initialise_rollout(game.board, recomputed, policy)
        assert np.array_equal(incremental.weights, recomputed.weights)


@pytest.mark.parametrize("size", [2, 5, 9, 19])
def test_rollout_assigns_an_owner_to_almost_every_point(position_evaluator, size):
    scratch, totals = rollout.allocate_rollout_scratch(np.random.default_rng(0)), np.zeros(CELL_COUNT, np.int64)
    game = Game(size)
    rollout.accumulate_ownership(game.board, scratch, position_evaluator.rollout_policy, 1, totals)
    assert game.get_points(EMPTY) == list_points(size)
    assert np.abs(totals).sum() == np.abs(totals[list_points(size)]).sum() >= size * size - 4


def test_points_are_sampled_in_proportion_to_their_weights():
    state, _ = rollout.allocate_rollout_scratch(np.random.default_rng(0))
    assert rollout._sample_point(state) == PASS
    points = [parse_vertex(vertex) for vertex in ("A1", "M2", "K10", "T19")]
    assert (points[1] - points[0]) % rollout.LANE_COUNT == 0  # The first two points share a lane.
    state.move_weights[points] = 1e-9, 2e-9, 3e-9, 4e-9
    sample_counts = np.bincount([rollout._sample_point(state) for _ in range(10_000)], minlength=CELL_COUNT)
    assert sample_counts[points].sum() == 10_000
    assert sample_counts[points] / 10_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.02)
