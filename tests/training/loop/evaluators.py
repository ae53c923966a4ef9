"""Evaluators whose outputs are known functions of the position."""

import numpy as np

from go_engine.core.features import OPPONENT_STONE, OWN_STONE
from go_engine.network.evaluator import evaluate_uniform

VALUE_SLOPE, VALUE_BIAS = 0.2, 0.1


def evaluate_stone_count(planes, komi):
    """Each stone owns its point, and the policy is uniform."""
    ownership = (planes[..., OWN_STONE].astype(np.float32) - planes[..., OPPONENT_STONE]).reshape(len(planes), -1)
    score = ownership.sum(1) + komi
    return evaluate_uniform(planes, komi)._replace(
        value=np.tanh(VALUE_SLOPE * score + VALUE_BIAS),
        score=score,
        ownership=ownership,
        value_slope=np.full_like(score, VALUE_SLOPE),
    )


class FixedSnapshot:
    def __init__(self, evaluator):
        self.evaluator = evaluator

    def get_evaluator(self):
        return self.evaluator
