import numpy as np

from go_engine.core.grid import WHITE
from go_engine.game.game import Game
from go_engine.network.evaluator import SplitEvaluator, evaluate_uniform
from go_engine.network.rollout_policy import RolloutPolicyEvaluator
from go_engine.search.position_evaluator import PositionEvaluator
from tests.helpers import parse_diagram, parse_vertex


def test_split_evaluator_combines_the_policy_and_value_of_two_networks(position_evaluator):
    game, split_evaluator = Game(9, 40), SplitEvaluator(position_evaluator.evaluator, evaluate_uniform)
    combined = PositionEvaluator(split_evaluator, position_evaluator.rollout_policy).evaluate_position(game)
    original = position_evaluator.evaluate_position(game)
    assert np.array_equal(combined.logits, original.logits)
    assert combined.value == 0 != original.value


def test_rollout_policy_priors_respond_to_an_atari(position_evaluator):
    game = parse_diagram("......... " * 3 + "....O.... ...OX.... " + "......... " * 4, WHITE)
    game.play(parse_vertex("E4"))
    policy = position_evaluator.rollout_policy
    rollout_evaluator = PositionEvaluator(RolloutPolicyEvaluator(policy), policy)
    for symmetry in 0, 5:
        assert rollout_evaluator.evaluate_position(game, symmetry).logits.argmax() == parse_vertex("F5")
