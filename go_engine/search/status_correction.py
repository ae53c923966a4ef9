"""Correcting the network's score where the final status shows that it misjudges the life of a group.

A network sees only a limited distance, so it can take a large group with one eye for alive, and a search inherits that
error. Ownership in this module is Black's, and is indexed by point.
"""

import math

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, EMPTY, WHITE, get_colour_sign
from go_engine.game.scoring import get_adjacent_mask
from go_engine.search.analysis import Analysis
from go_engine.search.final_status import FinalStatus
from go_engine.search.group_status import ChainReading

MIN_CHAIN_SIZE = 4  # A smaller chain may be captured and its points still be won back, as in a snapback.
MIN_URGENT_CHAIN_SIZE = 8  # An unsettled chain of this size is assumed to be worth more than any other move.
MAX_SETTLED_OPEN_FRACTION = 0.08  # The final status is reliable if at most this fraction of the board has open moves.
AGREEING_OWNERSHIP = 0.5  # The network's ownership is left unchanged where it is this much for the known owner.
LOGIT_POINTS_PER_LINE = 0.25  # A lead of this many points times the board size is a winrate of 73%.


def is_nearly_settled(status: FinalStatus) -> bool:
    return len(status.candidate_moves) <= MAX_SETTLED_OPEN_FRACTION * status.game.size**2


def find_urgent_reading(status: FinalStatus) -> ChainReading | None:
    """Return the largest chain that the player to move can legally save or kill, if it is large enough."""
    game = status.game
    readings = [
        reading
        for reading in status.groups.readings
        if reading.is_unsettled
        and reading.stone_count >= MIN_URGENT_CHAIN_SIZE
        and reading.winning_moves[game.to_move] in status.candidate_moves
    ]
    return max(readings, key=lambda reading: reading.stone_count, default=None)


def compute_known_ownership(status: FinalStatus, includes_estimates: bool) -> Array:
    """Return 1 or -1 for the chains that reading has decided and their liberties, and 0 elsewhere.

    With `includes_estimates`, a nearly settled position also has the owners that rollouts have estimated.
    """
    board = status.game.board
    owner_signs = (status.owners == BLACK).astype(float) - (status.owners == WHITE)
    known_ownership = owner_signs * (includes_estimates and is_nearly_settled(status))
    for reading in status.groups.readings:
        is_dead = status.groups.dead_mask[reading.target]
        chain_mask = (board.chain == reading.target) & (board.colour == reading.colour)
        chain_mask |= get_adjacent_mask(chain_mask) & (board.colour == EMPTY)
        if not (reading.is_dead if is_dead else reading.is_alive):
            known_ownership[chain_mask] = 0
        elif reading.stone_count >= MIN_CHAIN_SIZE:
            known_ownership[chain_mask] = owner_signs[chain_mask]
    if reading_of_urgent_chain := find_urgent_reading(status):
        chain_mask = (board.chain == reading_of_urgent_chain.target) & (board.colour == reading_of_urgent_chain.colour)
        known_ownership[chain_mask] = get_colour_sign(status.game.to_move)
    return known_ownership


def compute_ownership_correction(ownership: Array, known_ownership: Array) -> Array:
    """Return the term to add to `ownership`. Its sum corrects Black's score.

    It fades out continuously as the two agree, so that a small change of `ownership` cannot cause a jump in the score.
    """
    weights = np.clip(1 - ownership * known_ownership / AGREEING_OWNERSHIP, 0, 1) * np.abs(known_ownership)
    correction: Array = weights * (known_ownership - ownership)
    return correction


def correct_winrate(winrate: float, corrected_score: float, correction: float, size: int) -> float:
    """Return the winrate after `correction` was added to the score. The larger it is, the less `winrate` counts."""
    logit_points = LOGIT_POINTS_PER_LINE * size
    weight = min(1.0, (correction / (2 * logit_points)) ** 2)
    return (1 - weight) * winrate + weight * (1 + math.tanh(corrected_score / logit_points / 2)) / 2


def correct_best_candidate(analysis: Analysis, status: FinalStatus) -> tuple[float, float]:
    """Return the winrate and the score of the player to move, corrected by `status` of the search's root.

    The correction is measured against the network's ownership of the root. The search may already have found some of
    a loss, so that part is not subtracted twice.
    """
    best, sign = analysis.candidates[0], get_colour_sign(status.game.to_move)
    known_ownership = sign * compute_known_ownership(status, includes_estimates=True)
    correction = float(compute_ownership_correction(analysis.evaluation.ownership, known_ownership).sum())
    if correction < 0:
        correction = min(0.0, max(correction, analysis.evaluation.score + correction - best.score))
    score = best.score + correction
    return correct_winrate(best.winrate, score, correction, status.game.size), score
