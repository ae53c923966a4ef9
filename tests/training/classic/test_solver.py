import numpy as np
import pytest

from go_engine.core.grid import PASS, unpack_move
from go_engine.game.game import Game
from tests.helpers import play_random_game
from training.benchmarks.won_positions import find_losing_moves
from training.classic.encoding import get_action_points
from training.classic.solver import METHODS, SOLVER_RULES, enumerate_states


@pytest.mark.parametrize("method", METHODS)
def test_every_method_matches_published_results(run_json, method):
    result_2x2, result_3x3 = (run_json("solve", "--size", size, "--method", method) for size in (2, 3))
    assert (result_2x2["positions"], result_2x2["margin"]) == (57, 0)
    assert (result_3x3["positions"], result_3x3["margin"], result_3x3["best_moves"]) == (12_675, 9, ["B2"])


def test_solve_json_matches_first_release(run_json):
    assert run_json("solve") == {
        "size": 3,
        "method": "value-iteration",
        "positions": 12_675,
        "states": 76_818,
        "margin": 9,
        "best_moves": ["B2"],
        "sweeps": 28,
    }


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [2, 3])
def test_margins_match_undiscounted_minimax(size, method):
    states = enumerate_states(size)
    values = np.where(states.terminal_mask, states.margins, 0)
    for _ in range(60):
        best_values = np.where(states.legal_mask, -values[states.successors], -99).max(1)
        values = np.where(states.terminal_mask, values, best_values)
    assert np.array_equal(METHODS[method](states).margins, values)


def test_transitions_match_random_games_including_kos():
    states, action_points, ko_count = enumerate_states(3), get_action_points(3), 0
    for seed in range(20):
        game = Game(3, rules=SOLVER_RULES)
        for move in play_random_game(3, seed, 40, SOLVER_RULES).moves:
            state = states.get_state_index(game)
            assert states.legal_mask[state].tolist() == game.get_legal_move_mask()[action_points].tolist()
            assert states.get_state_index(states.create_game(state, 0)) == state
            game.play(point := unpack_move(move)[1])
            if game.is_over:
                break
            ko_count += game.board.ko != PASS
            assert states.successors[state, action_points.index(point)] == states.get_state_index(game)
    assert ko_count


def test_unsolvable_board_size_is_rejected(run_expecting_error):
    assert "size 2 to 3" in run_expecting_error("solve", "--size", 4)


def test_search_preserves_solved_wins():
    assert len(find_losing_moves(200, 2000, seed=1)) <= 2
    assert len(find_losing_moves(200, 1, seed=1)) > 50
