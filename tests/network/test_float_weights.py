import numpy as np
import pytest

from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import load_network
from go_engine.network.weights import Architecture
from go_engine.search.position_evaluator import PositionEvaluator
from tests.helpers import RELEASED_DIRECTORY


def test_appended_blocks_do_not_change_the_outputs(position_evaluator):
    path = RELEASED_DIRECTORY / "final.pt"
    expected, actual = (
        PositionEvaluator(TorchEvaluator(network), position_evaluator.rollout_policy).evaluate_position(Game(9))
        for network in (load_network(path), load_network(path, Architecture("n", 3, 4)))
    )
    assert np.array_equal(actual.logits, expected.logits)
    with pytest.raises(UserError, match="cannot convert"):
        load_network(path, Architecture("n", 9, 8))
