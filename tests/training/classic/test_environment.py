import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from go_engine.core.grid import BLACK, PASS, RESIGN, WHITE
from tests.helpers import parse_vertex
from training.classic.environment import GoEnvironment
from training.classic.players import OptimalPlayer, StatelessPlayer

CENTRE_ACTION, PASS_ACTION = 4, 9  # on 3x3


class ConstantPlayer(StatelessPlayer):
    def __init__(self, move):
        self.choose_move = lambda game, cleanup: move


@pytest.mark.parametrize("options", [{}, {"size": 3, "opponent": OptimalPlayer()}])
def test_environment_passes_gymnasium_checker(options):
    check_env(GoEnvironment(**options), skip_render_check=True)


@pytest.mark.parametrize(
    ("colour", "komi", "opponent_move", "actions", "expected_reward"),
    [
        (BLACK, 8.5, PASS, [CENTRE_ACTION, PASS_ACTION], 1),
        (BLACK, 9, PASS, [CENTRE_ACTION, PASS_ACTION], 0),
        (BLACK, 9.5, PASS, [CENTRE_ACTION, PASS_ACTION], -1),
        (WHITE, 0.5, PASS, [PASS_ACTION], 1),
        (BLACK, 0.5, PASS, [CENTRE_ACTION, CENTRE_ACTION], -1),
        (BLACK, 0.5, parse_vertex("B2"), [CENTRE_ACTION], 1),
        (WHITE, -20, RESIGN, [CENTRE_ACTION], 1),
    ],
)
def test_episode_terminates_on_scoring_forfeit_or_resignation(colour, komi, opponent_move, actions, expected_reward):
    environment = GoEnvironment(3, komi, ConstantPlayer(opponent_move), colour)
    environment.reset()
    outcomes = [environment.step(action)[1:3] for action in actions]
    assert outcomes == [(0, False)] * (len(actions) - 1) + [(expected_reward, True)]


def test_action_mask_excludes_occupied_points():
    environment = GoEnvironment(size=3, komi=7.5, opponent=ConstantPlayer(parse_vertex("B1")), colour=BLACK)
    environment.reset()
    assert np.flatnonzero(environment.step(CENTRE_ACTION)[4]["action_mask"] == 0).tolist() == [1, CENTRE_ACTION]
