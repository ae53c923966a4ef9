"""The rollout policy's file format, and an Evaluator that uses the policy as the search's priors."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import Board, add_stone, clear_board, make_point
from go_engine.core.features import OPPONENT_STONE, OWN_STONE, RECENT_MOVE
from go_engine.core.grid import BLACK, WHITE
from go_engine.core.jit import kernel
from go_engine.core.patterns import FEATURE_COUNT, PATTERN_VERSION
from go_engine.core.rollout import Rollout, allocate_rollout_scratch, apply_responses, initialise_rollout
from go_engine.network.evaluator import Evaluation, evaluate_uniform
from go_engine.storage import check_format_version, wrap_read_errors, write_atomically

QUANTISATION_SCALE = 8  # Logits are stored as int8 multiples of 1/8, which changes a weight by at most 6%.
MAX_LOGIT = 10.0  # This keeps a product of weights within the range of float32.
_MIN_WEIGHT = 1e-6
_UNUSED_GENERATOR = np.random.default_rng(0)  # RolloutPolicyEvaluator samples no moves.


def save_rollout_policy(logits: Array, path: Path) -> None:
    quantised_logits = np.round(np.clip(logits, -MAX_LOGIT, MAX_LOGIT) * QUANTISATION_SCALE).astype(np.int8)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, pattern_version=PATTERN_VERSION, steps=quantised_logits)


def load_rollout_policy(path: Path) -> Array:
    """Return the exponential of each feature's logit, which is the form that the rollout kernels take."""
    with wrap_read_errors(path, "rollout policy"), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        version, quantised_logits = int(arrays["pattern_version"]), arrays["steps"]
        check_format_version(path, version, PATTERN_VERSION)
        if (version, quantised_logits.shape, quantised_logits.dtype) != (PATTERN_VERSION, (FEATURE_COUNT,), np.int8):
            raise ValueError
    return np.exp(np.clip(quantised_logits.astype(np.float32) / QUANTISATION_SCALE, -MAX_LOGIT, MAX_LOGIT))


class RolloutPolicyEvaluator(NamedTuple):
    """An Evaluator whose policy is the rollout policy, and whose values, scores and ownership are zero."""

    rollout_policy: Array

    def __call__(self, planes: Array, komi: Array) -> Evaluation:
        evaluation = evaluate_uniform(planes, komi)
        rollout, boards = allocate_rollout_scratch(_UNUSED_GENERATOR)
        _write_logits(planes, boards[0], rollout, self.rollout_policy, evaluation.policy)
        return evaluation


@kernel
def _write_logits(planes: Array, board: Board, rollout: Rollout, policy: Array, logits: Array) -> None:
    """Rebuild each position from `planes`, with Black to move, and write its rollout policy to `logits`."""
    size = planes.shape[1]
    for batch_index in range(len(planes)):
        clear_board(board, size)
        for row in range(size):
            for column in range(size):
                features = planes[batch_index, row, column]
                if features[OWN_STONE] or features[OPPONENT_STONE]:
                    add_stone(board, make_point(row, column), BLACK if features[OWN_STONE] else WHITE)
                if features[RECENT_MOVE]:
                    board.recent_moves[0] = make_point(row, column)
        initialise_rollout(board, rollout, policy)
        apply_responses(board, rollout, policy)
        logits[batch_index, size * size] = math.log(_MIN_WEIGHT)
        for index in range(size * size):
            weight = rollout.move_weights[make_point(index // size, index % size)]
            logits[batch_index, index] = math.log(weight + _MIN_WEIGHT)
