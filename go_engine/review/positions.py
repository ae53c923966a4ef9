"""Evaluating the positions of a game by search, corrected by the life-and-death reading."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, WHITE, get_colour_sign
from go_engine.core.scoring import label_components
from go_engine.game.game import Game
from go_engine.search.analysis import Candidate
from go_engine.search.final_status import ROLLOUT_COUNT, FinalStatus, estimate_final_status
from go_engine.search.mcts import Search
from go_engine.search.settings import SearchLimits
from go_engine.search.status_correction import (
    compute_known_ownership,
    compute_ownership_correction,
    correct_winrate,
    find_urgent_reading,
    is_nearly_settled,
)

MAX_VARIATION_LENGTH = 8
MAX_CANDIDATE_COUNT = 5
READING_NODE_LIMIT = 20_000
READING_ROLLOUT_COUNT = 8  # These only select the chains to read.
MIN_MISJUDGED_POINTS = 8  # A smaller region of the last position is not traced back through the game.


@dataclass(frozen=True)
class PositionAnalysis:
    """One searched position. Scores, winrates and ownership are Black's, except in `candidates`."""

    to_move: int
    size: int
    candidates: list[Candidate]  # The best first, with values for the player to move and without the correction.
    search_ownership: Array  # After the best candidate.
    known_ownership: Array  # 1 or -1 where life and death is known, otherwise 0.
    vital_move: int | None  # The move that saves or kills a large chain, according to the reading.

    @cached_property
    def ownership_correction(self) -> Array:
        return compute_ownership_correction(self.search_ownership, self.known_ownership)

    @cached_property
    def correction(self) -> float:
        return float(self.ownership_correction.sum())

    @property
    def score(self) -> float:
        return self.get_candidate_score(self.candidates[0])

    @property
    def winrate(self) -> float:
        return self.get_candidate_winrate(self.candidates[0])

    def get_candidate_score(self, candidate: Candidate) -> float:
        return get_colour_sign(self.to_move) * candidate.score + self.correction

    def get_candidate_winrate(self, candidate: Candidate) -> float:
        winrate = candidate.winrate if self.to_move == BLACK else 1 - candidate.winrate
        return correct_winrate(winrate, self.get_candidate_score(candidate), self.correction, self.size)

    def replace_score(self, margin: float) -> "PositionAnalysis":
        """Return a copy whose score is the final `margin` of the game."""
        sign = get_colour_sign(self.to_move)
        score, winrate = sign * (margin - self.correction), (1 + sign * float(np.sign(margin))) / 2
        return replace(self, candidates=[replace(self.candidates[0], score=score, winrate=winrate)])

    def add_known_ownership(self, known_ownership: Array) -> "PositionAnalysis":
        """Return a copy that takes `known_ownership` wherever its own reading has no result."""
        return replace(self, known_ownership=np.where(self.known_ownership, self.known_ownership, known_ownership))


def analyse_position(game: Game, search: Search, limits: SearchLimits) -> PositionAnalysis:
    status = estimate_final_status(game, search.position_evaluator, READING_NODE_LIMIT, READING_ROLLOUT_COUNT)
    urgent_reading = find_urgent_reading(status)
    vital_move = urgent_reading.winning_moves[game.to_move] if urgent_reading else None
    search.enable_ownership()
    search.set_root(game, boosted_moves=[] if vital_move is None else [vital_move])
    search.run(limits)
    candidates = search.get_analysis(MAX_VARIATION_LENGTH).candidates[:MAX_CANDIDATE_COUNT]
    ownership = get_colour_sign(game.to_move) * search.get_ownership(candidates[0].move).mean
    known_ownership = compute_known_ownership(status, includes_estimates=False)
    return PositionAnalysis(game.to_move, game.size, candidates, ownership, known_ownership, vital_move)


def compute_loss(better: PositionAnalysis, worse: PositionAnalysis, colour: int) -> float:
    """Return the points that `colour` has in `better` and lacks in `worse`.

    If a misjudged group has a known status in only one of the two, that status may well hold in the other too. The
    correction then shows the limit of the reading, and cannot increase the loss.
    """
    sign = get_colour_sign(colour)
    loss = sign * (better.score - worse.score)
    is_comparable = (better.known_ownership != 0) & (worse.known_ownership != 0)
    difference = (better.ownership_correction - worse.ownership_correction)[~is_comparable].sum()
    return loss - max(0.0, sign * float(difference))


def trace_misjudged_groups(status: FinalStatus, last_analysis: PositionAnalysis) -> list[Array]:
    """Return, for each position of a game, the ownership of the groups that the search misjudges in the last one.

    `status` is that of the last position, and is reliable only if it is nearly settled. Each group keeps that status,
    going backwards, for as long as rollouts agree with it.
    """
    known_ownership = compute_known_ownership(status, includes_estimates=True) * is_nearly_settled(status)
    labels = label_components(compute_ownership_correction(last_analysis.search_ownership, known_ownership) != 0)
    known_ownerships = [known_ownership * ((labels != 0) & (np.bincount(labels)[labels] >= MIN_MISJUDGED_POINTS))]
    compute_sources = status.position_evaluator.compute_ownership_sources
    for move_count in reversed(range(len(status.game.moves))):
        known_ownership = known_ownerships[-1]
        if known_ownership.any():
            setups = [status.game.copy_at_move(move_count).copy_as_setup(colour) for colour in (BLACK, WHITE)]
            rollouts = sum(compute_sources(setup, ROLLOUT_COUNT)[1] for setup in setups)
            agreements = np.bincount(labels, rollouts * known_ownership)[labels]
            known_ownership = known_ownership * (agreements > 0)
        known_ownerships.append(known_ownership)
    return known_ownerships[::-1]
