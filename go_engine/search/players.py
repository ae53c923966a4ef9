"""The engine as a player: selects a move from the search, and decides when to pass or resign."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from go_engine.core.board import get_last_liberty, get_liberty_count
from go_engine.core.grid import BLACK, EMPTY, NEIGHBOUR_OFFSETS, PASS, RESIGN, WHITE
from go_engine.core.tactics import count_affected_stones, is_own_eye
from go_engine.game.game import Game
from go_engine.search.analysis import Analysis, Candidate
from go_engine.search.final_status import FinalStatus, estimate_final_status
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import (
    LEVELS,
    MAX_LEVEL,
    MoveRestriction,
    ResignationSettings,
    SearchLimits,
    SearchSettings,
)
from go_engine.search.status_correction import correct_best_candidate

ENDGAME_STONE_FRACTION = 0.3  # The final status is computed once stones cover this fraction of the board.
ENDGAME_OPEN_FRACTION = 0.12  # The endgame begins when at most this fraction of the board has open moves.
ENDGAME_NODE_LIMIT = 20_000  # The life-and-death nodes for a move that cannot end the game.
OVERRIDE_MARGIN = 2.0  # The points by which the search must prefer another move to override the final status.
OVERRIDE_VISITS = 16  # The visits that such a move needs for its score to be trusted.
OPENING_VISIT_FRACTION = 0.5  # In the opening, any move with this fraction of the best move's visits may be played.


class Player(Protocol):
    name: str

    def start_game(self) -> None: ...

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        """Return a point, PASS or RESIGN. With `cleanup`, the player should capture dead stones before it passes."""

    def get_dead_stones(self, game: Game) -> frozenset[int] | None:
        """Return the points of the dead stones, or None if the player cannot report them."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class MoveRequest:
    """The parameters of one move generation."""

    limits: SearchLimits
    cleanup: bool = False
    restrictions: Sequence[MoveRestriction] = ()
    interrupted: Callable[[], bool] = lambda: False  # The search calls it often, so it can also report progress.
    focus: Mapping[int, float] | None = None  # As for `Search.set_root`.


class Engine:
    name = "go-engine"

    def __init__(
        self,
        position_evaluator: PositionEvaluator,
        settings: SearchSettings,
        limits: SearchLimits,
        level: int = MAX_LEVEL,
        resignation: ResignationSettings | None = None,
        seed: int | None = None,
    ) -> None:
        self.position_evaluator = position_evaluator
        self.random = np.random.default_rng(seed)
        self.search = Search(position_evaluator, settings, self.random)
        self.limits = limits
        self.level = LEVELS[level]
        self.resignation = resignation or ResignationSettings()
        self._losing_move_numbers: set[int] = set()

    @property
    def max_visits(self) -> float:
        return min(self.limits.visits, self.level.visits)

    def start_game(self) -> None:
        self.search.clear_tree()
        self._losing_move_numbers.clear()

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        return self.generate_move(game, MoveRequest(self.limits, cleanup))

    def estimate_final_status(self, game: Game) -> FinalStatus:
        return estimate_final_status(game, self.position_evaluator)

    def get_dead_stones(self, game: Game) -> frozenset[int]:
        return self.estimate_final_status(game).dead_stones

    def close(self) -> None:
        self.search.clear_tree()

    def extend_handicap(self, game: Game, points: list[int], stone_count: int) -> list[int]:
        """Return `points` extended to `stone_count` handicap points with the policy's best moves."""
        game, points = game.copy(), list(points)
        while len(points) < stone_count:
            game.place_handicap(points)
            logits = self.position_evaluator.evaluate_position(game.copy_with_turn(BLACK)).logits
            points.append(max(game.get_points(EMPTY), key=logits.__getitem__))
        return points

    def generate_move(self, game: Game, request: MoveRequest) -> int:
        start_time = time.monotonic()
        visits = min(request.limits.visits, self.level.visits)
        status = self.get_endgame_status(game)
        cleanup = request.cleanup or not game.rules.removes_dead_stones
        if self.search.visits > visits:  # The tree of an analysis or a hint must not strengthen a limited player.
            self.search.clear_tree()
        boosted_moves = [*status.list_useful_moves(cleanup), PASS] if status and visits > 1 else []
        symmetry = 0 if visits == 1 and not self.level.temperature else None
        self.search.set_root(game, request.restrictions, boosted_moves, symmetry, request.focus)
        seconds = request.limits.seconds - (time.monotonic() - start_time)
        self.search.run(SearchLimits(visits, seconds), request.interrupted, stop_early=True)
        analysis = self.search.get_analysis()
        if not status and self.position_evaluator.uses_katago_features and analysis.candidates[0].move == PASS:
            status = self.estimate_final_status(game)
        if status:
            move = self.select_endgame_move(game, analysis, status, cleanup)
        else:
            candidates = _list_board_candidates(game, analysis)
            move = self._select_candidate(game, candidates).move if candidates else PASS
        # A finished game is scored, not resigned.
        return RESIGN if self._should_resign(game, analysis, status) and move != PASS and not request.cleanup else move

    def get_endgame_status(self, game: Game) -> FinalStatus | None:
        """Return the final status if the opponent has just passed or few open moves remain, otherwise None."""
        area = game.size**2
        if game.board.passes:
            return self.estimate_final_status(game)
        if self.position_evaluator.uses_katago_features:  # Its search plays the endgame better, and proposes passes.
            return None
        if game.board.empty_count > (1 - ENDGAME_STONE_FRACTION) * area:
            return None
        status = estimate_final_status(game, self.position_evaluator, ENDGAME_NODE_LIMIT)
        return status if len(status.candidate_moves) <= ENDGAME_OPEN_FRACTION * area else None

    def select_endgame_move(self, game: Game, analysis: Analysis, status: FinalStatus, cleanup: bool) -> int:
        """Select among the useful moves and a pass, never returning a move that reads as worse than passing."""
        useful_moves = status.list_useful_moves(cleanup)
        candidates = {candidate.move: candidate for candidate in analysis.candidates}
        ban_depths = self.search.context.banned_until_depth[game.to_move]
        remaining_moves, move = [move for move in useful_moves if not ban_depths[move]], PASS
        while remaining_moves and move == PASS:
            # The root holds only the moves with the highest priors, so it may lack all of the remaining ones.
            searched = [candidate for candidate in analysis.candidates if candidate.move in remaining_moves]
            move = self._select_candidate(game, searched).move if searched else remaining_moves[0]
            remaining_moves.remove(move)
            if status.groups.is_worse_than_pass(move):
                move = PASS
        if move == PASS and ban_depths[PASS] and useful_moves:  # The restrictions exclude every other choice.
            return next((move for move in candidates if not status.groups.is_worse_than_pass(move)), PASS)
        if move == PASS and game.board.passes:  # This pass ends the game, so no threat can be carried out.
            return PASS
        # The search may have found a threat, or a loss against passing, that the final status has missed.
        best, selected = analysis.candidates[0], candidates.get(move)
        if best.move != PASS or cleanup:
            best = next(iter(_list_board_candidates(game, analysis)), best)
        if selected and selected.visits and best.visits >= OVERRIDE_VISITS:
            is_better = best.score - selected.score > OVERRIDE_MARGIN
            if is_better and not status.groups.is_worse_than_pass(best.move):
                return best.move
        return move

    def _select_candidate(self, game: Game, candidates: list[Candidate]) -> Candidate:
        """Return the first candidate, or sample one at a level with a temperature and in the opening."""
        best = candidates[0]
        if self.level.temperature and not _is_atari_response(game, best.move):
            weights = np.array([candidate.prior + 1e-12 for candidate in candidates]) ** (1 / self.level.temperature)
        elif best.visits and len(game.moves) < game.size // 3:
            weights = np.array([candidate.visits for candidate in candidates])
            weights[weights < OPENING_VISIT_FRACTION * best.visits] = 0
        else:
            return best
        return candidates[self.random.choice(len(candidates), p=weights / weights.sum())]

    def _is_lost(self, game: Game, analysis: Analysis, status: FinalStatus | None) -> bool:
        """Apply the resignation thresholds. The life-and-death reading overrides the search, in either direction."""
        settings, best = self.resignation, analysis.candidates[0]

        def is_below_thresholds(winrate: float, score: float) -> bool:
            return winrate < settings.winrate_threshold and score < -settings.min_deficit_per_line * game.size

        if status is None and not is_below_thresholds(best.winrate, best.score):
            return False
        status = status or estimate_final_status(game, self.position_evaluator, ENDGAME_NODE_LIMIT)
        return is_below_thresholds(*correct_best_candidate(analysis, status))

    def _should_resign(self, game: Game, analysis: Analysis, status: FinalStatus | None) -> bool:
        """Record whether this position is lost, and return whether enough consecutive positions have been."""
        settings, move_number = self.resignation, len(game.moves)
        # An undo invalidates the later entries.
        self._losing_move_numbers = {number for number in self._losing_move_numbers if number < move_number}
        if self._is_lost(game, analysis, status):
            self._losing_move_numbers.add(move_number)
        handicap = game.handicap if game.to_move == WHITE else 0
        min_move_fraction = settings.min_move_fraction + settings.move_fraction_per_handicap_stone * handicap
        return move_number >= min_move_fraction * game.size**2 and all(
            move_number - 2 * turn_count in self._losing_move_numbers
            for turn_count in range(settings.consecutive_moves)
        )


def _list_board_candidates(game: Game, analysis: Analysis) -> list[Candidate]:
    """Return the candidates other than a pass and moves that fill an own eye, best first."""
    return [
        candidate
        for candidate in analysis.candidates
        if candidate.move != PASS and not is_own_eye(game.board, candidate.move, game.to_move)
    ]


def _is_atari_response(game: Game, move: int) -> bool:
    """Return whether the last move gave atari, and `move` extends from it or captures."""
    board, last_move = game.board, int(game.board.recent_moves[0])
    if last_move == PASS or move == PASS:
        return False
    stones = [last_move + offset for offset in NEIGHBOUR_OFFSETS if board.colour[last_move + offset] == game.to_move]
    escapes = [get_last_liberty(board, stone) for stone in stones if get_liberty_count(board, stone) == 1]
    return bool(escapes) and (move in escapes or count_affected_stones(board, move, game.to_move)[1] > 0)
