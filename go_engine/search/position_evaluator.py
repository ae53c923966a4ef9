"""Evaluates a single position without search, using the network and rollouts."""

import threading
from functools import cache
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import CELL_COUNT, PASS, get_colour_sign, list_points
from go_engine.core.rollout import accumulate_ownership, allocate_rollout_scratch
from go_engine.core.symmetry import SYMMETRY_COUNT, get_output_indices
from go_engine.game.game import Game
from go_engine.network import bundled
from go_engine.network.evaluator import PlayingEvaluator, uses_katago_features
from go_engine.network.loader import load_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.search.encoders import Encoder, KataGoEncoder, NativeEncoder

OWNERSHIP_WEIGHTS = np.array([0.15, 0.85])  # The weights of the network and the rollouts in an ownership estimate.


class PositionEvaluation(NamedTuple):
    """The network's outputs for the player to move. The arrays are indexed by point."""

    logits: Array
    value: float
    score: float
    ownership: Array
    score_deviation: float
    no_result: float  # The probability of a game without a result.


class PositionEvaluator:
    """Its methods are thread-safe."""

    def __init__(self, evaluator: PlayingEvaluator, rollout_policy: Array) -> None:
        self.evaluator = evaluator
        self.rollout_policy = rollout_policy
        self.uses_katago_features = uses_katago_features(evaluator)
        self._thread_state = threading.local()

    def create_encoder(self, max_batch_size: int) -> Encoder:
        return (KataGoEncoder if self.uses_katago_features else NativeEncoder)(max_batch_size)

    def evaluate_position(self, game: Game, symmetry: int = 0) -> PositionEvaluation:
        if not hasattr(self._thread_state, "encoder"):
            self._thread_state.encoder = self.create_encoder(1)
        encoder: Encoder = self._thread_state.encoder
        encoder.set_root(game)
        symmetry ^= self.uses_katago_features  # KataGo numbers the rows from the top, and its symmetries accordingly.
        outputs = self.evaluator(*encoder.encode_root(symmetry))
        points, indices = _get_output_layout(game.size, symmetry)
        logits, ownership = np.full(CELL_COUNT, -np.inf), np.zeros(CELL_COUNT)
        logits[points], logits[PASS] = outputs.policy[0, indices], outputs.policy[0, -1]
        ownership[points] = outputs.ownership[0, indices]
        value, score = outputs.value.item(), outputs.score.item()
        return PositionEvaluation(
            logits, value, score, ownership, outputs.score_deviation.item(), outputs.no_result.item()
        )

    def estimate_ownership(self, game: Game, rollout_count: int) -> Array:
        """Return each point's ownership, from -1 for White to 1 for Black. It is deterministic for a position."""
        ownership: Array = OWNERSHIP_WEIGHTS @ self.compute_ownership_sources(game, rollout_count)
        return ownership

    def compute_ownership_sources(self, game: Game, rollout_count: int) -> Array:
        """Return Black's ownership according to the network and to the rollouts, with shape [2, CELL_COUNT]."""
        random = np.random.default_rng(int(game.board.key) % 2**64)
        totals = np.zeros(CELL_COUNT, np.int64)
        accumulate_ownership(game.board, allocate_rollout_scratch(random), self.rollout_policy, rollout_count, totals)
        evaluation = self.evaluate_position(game, int(random.integers(SYMMETRY_COUNT)))
        return np.array([get_colour_sign(game.to_move) * evaluation.ownership, totals / rollout_count])


def load_bundled_evaluator() -> PositionEvaluator:
    return PositionEvaluator(load_evaluator(bundled.NETWORK), load_rollout_policy(bundled.ROLLOUT_POLICY))


@cache
def _get_output_layout(size: int, symmetry: int) -> tuple[Array, Array]:
    """Return the board's points and their indices in the network's outputs."""
    return np.array(list_points(size)), get_output_indices(size)[symmetry, :-1]
