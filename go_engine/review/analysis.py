"""Estimating the points that each move of a game lost: a first pass over all positions, then deeper searches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from go_engine.console import create_progress_bar
from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, PASS, get_colour_sign, get_opponent, unpack_move
from go_engine.game.coordinates import format_point
from go_engine.game.game import Game
from go_engine.game.scoring import get_stone_mask
from go_engine.review.positions import (
    MAX_VARIATION_LENGTH,
    PositionAnalysis,
    analyse_position,
    compute_loss,
    trace_misjudged_groups,
)
from go_engine.review.sources import SourceGame
from go_engine.search.final_status import estimate_final_status
from go_engine.search.mcts import Search
from go_engine.search.settings import SearchLimits
from go_engine.search.status_correction import is_nearly_settled
from go_engine.search.warmup import warm_up_kernels

DEFAULT_VISITS = 100  # For each position, in the first pass.
DEFAULT_MISTAKE_COUNT = 9
SUSPECTED_LOSS = 2.0  # A move that loses this many points in the first pass is searched again.
MISTAKE_POINTS = 3.0  # The noise, measured on the engine's own best moves, has a standard deviation near 1.
MIN_DEPTH_FACTOR, MAX_DEPTH_FACTOR = 2, 4  # A deeper search gets this multiple of the first pass's limits.
MIN_CANDIDATE_VISIT_FRACTION = 0.05  # A candidate with a smaller fraction of the best one's visits is not reported.
MIN_NOTED_CORRECTION = 10.0
REPEATED_MISTAKE_MOVES = 40  # Within this many moves, mistakes that miss the same point are listed once.
PHASES = {"opening": 0.15, "middle game": 0.45, "endgame": np.inf}  # Each ends after this many moves per point.


@dataclass(frozen=True)
class Alternative:
    """A move that could have been played, or the one that was."""

    variation: tuple[int, ...]  # Starts with the move.
    score: float  # Black's lead.
    winrate: float  # Black's.
    gain: float  # For the player who moves, relative to the best move.


@dataclass(frozen=True)
class ReviewedMove:
    number: int  # 1-based
    colour: int
    point: int
    winrate: float  # Black's, after the move
    score: float  # Black's lead, after the move
    points_lost: float  # by the player who moved, relative to the best move; 0 unless the loss is clear of the noise
    principal_variation: tuple[int, ...]  # starts with the engine's best move; empty if that move was played
    refutation: tuple[int, ...] = ()  # the line that punishes a mistake, starting with the opponent's reply
    alternatives: tuple[Alternative, ...] = ()  # the best first
    phase: str = "opening"

    @property
    def is_mistake(self) -> bool:
        return self.points_lost > 0


@dataclass(frozen=True)
class GameReview:
    source: SourceGame
    moves: list[ReviewedMove]
    positions: list[PositionAnalysis]  # Before the first move, and after each move.
    notes: list[str]

    def list_moves(self, colour: int | None) -> list[ReviewedMove]:
        """Return the moves of `colour`, or all moves if it is None."""
        return [move for move in self.moves if colour in (None, move.colour)]


@dataclass(frozen=True)
class _Verification:
    best_move: int
    position_after_best: PositionAnalysis
    points_lost: float


def review_games(sources: Sequence[SourceGame], search: Search, limits: SearchLimits) -> Iterator[GameReview]:
    """Review each game in turn, with a progress bar on a terminal."""
    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task("reviewing", total=len(sources))
        warm_up_kernels(search.position_evaluator)
        for index, source in enumerate(sources):

            def report_progress(fraction: float, game_count: int = index) -> None:
                progress_bar.update(task, completed=game_count + fraction)

            yield GameReviewer(source, search, limits).run(report_progress)


class GameReviewer:
    def __init__(self, source: SourceGame, search: Search, limits: SearchLimits) -> None:
        self.source, self.search, self.limits = source, search, limits
        self.moves = [unpack_move(move) for move in source.game.moves]
        self.colours = [colour for colour, _ in self.moves] + [source.game.to_move]  # To move in each position.
        self.positions: list[PositionAnalysis] = []
        self._traced_ownerships: list[Array] = []
        self._deep_limits = limits
        self._deepened_indices: set[int] = set()
        self._verifications: dict[int, _Verification | None] = {}  # None if the loss is not confirmed.
        # The search does not detect the end of a game, so the final passes are not judged.
        self._last_stone_index = max((index for index, move in enumerate(self.moves) if move[1] != PASS), default=-1)

    def run(self, report_progress: Callable[[float], None] = lambda _: None) -> GameReview:
        """`report_progress` receives the completed fraction, of which the first pass is a third."""
        position_count = len(self.colours)
        self.search.clear_tree()
        for index in range(position_count):
            self.positions.append(analyse_position(self._get_game(index), self.search, self.limits))
            report_progress(index / position_count / 3)
        status = estimate_final_status(self.source.game, self.search.position_evaluator)
        self._traced_ownerships = trace_misjudged_groups(status, self.positions[-1])
        self.positions = list(map(PositionAnalysis.add_known_ownership, self.positions, self._traced_ownerships))

        suspects = self._list_suspects(SUSPECTED_LOSS)
        # The second pass takes about the same time however many moves are suspected.
        factor = min(max(position_count / max(1, len(suspects)), MIN_DEPTH_FACTOR), MAX_DEPTH_FACTOR)
        self._deep_limits = SearchLimits(np.ceil(factor * self.limits.visits), factor * self.limits.seconds)
        while suspects:
            total_count = len(self._verifications) + len(suspects)
            for index in suspects:
                self._verifications[index] = self._verify_move(index)
                report_progress((1 + 2 * len(self._verifications) / total_count) / 3)
            suspects = self._list_suspects(MISTAKE_POINTS)  # A deeper search can move a loss to an adjacent move.

        if self.source.game.is_over and is_nearly_settled(status):
            self.positions[-1] = self.positions[-1].replace_score(status.score.margin)
        moves = [self._build_reviewed_move(index) for index in range(len(self.moves))]
        return GameReview(self.source, moves, self.positions, self._describe_misjudged_groups())

    def _get_game(self, index: int) -> Game:
        return self.source.game.copy_at_move(index).copy_with_turn(self.colours[index])

    def _list_suspects(self, min_loss: float) -> list[int]:
        """Return the indices of the unverified moves that seem to lose `min_loss`. The opponent must move next."""
        return [
            index
            for index, (colour, point) in enumerate(self.moves[: self._last_stone_index + 1])
            if index not in self._verifications
            and self.colours[index + 1] == get_opponent(colour)
            and {self.positions[index].candidates[0].move, self.positions[index].vital_move} - {point, None}
            and compute_loss(self.positions[index], self.positions[index + 1], colour) >= min_loss
        ]

    def _search_deeply(self, game: Game, index: int) -> PositionAnalysis:
        """Search `game`, which is the position at `index` or a position one move after it."""
        analysis = analyse_position(game, self.search, self._deep_limits)
        return analysis.add_known_ownership(self._traced_ownerships[index])

    def _deepen_position(self, index: int) -> PositionAnalysis:
        if index not in self._deepened_indices:
            self._deepened_indices.add(index)
            self.positions[index] = self._search_deeply(self._get_game(index), index)
        return self.positions[index]

    def _verify_move(self, index: int) -> _Verification | None:
        """Search the positions before the move, after the best move and after the move played.

        Comparing the last with each of the others gives two estimates of the loss. The first is inflated by choosing
        the maximum of noisy scores, and the second is noisier, so a loss counts only if both reach MISTAKE_POINTS.
        """
        colour, played_move = self.moves[index]
        before = self._deepen_position(index)
        if before.candidates[0].move == played_move and before.vital_move in (None, played_move):
            return None
        positions_by_move = {}
        for move in dict.fromkeys([before.candidates[0].move, before.vital_move]):
            if move is not None and move != played_move:
                game = self._get_game(index)
                game.play(move, strict=False)
                position = self._search_deeply(game, index)
                if move == before.vital_move:  # A group that now has two evident eyes is no longer read.
                    position = position.add_known_ownership(before.known_ownership)
                positions_by_move[move] = position
        after = self._deepen_position(index + 1)
        losses = {move: compute_loss(position, after, colour) for move, position in positions_by_move.items()}
        best_move = max(losses, key=losses.__getitem__)
        if min(losses[best_move], compute_loss(before, after, colour)) < MISTAKE_POINTS:
            return None
        return _Verification(best_move, positions_by_move[best_move], losses[best_move])

    def _build_reviewed_move(self, index: int) -> ReviewedMove:
        (colour, point), after = self.moves[index], self.positions[index + 1]
        verification = self._verifications.get(index)
        alternatives = self._list_alternatives(index) if index <= self._last_stone_index else ()
        best_variation = alternatives[0].variation if alternatives else (point,)
        game = self.source.game
        progress = (len(game.stones) + index) / game.size**2
        return ReviewedMove(
            number=index + 1,
            colour=colour,
            point=point,
            winrate=after.winrate,
            score=after.score,
            points_lost=verification.points_lost if verification else 0.0,
            principal_variation=() if best_variation[0] == point else best_variation,
            refutation=after.candidates[0].principal_variation if verification else (),
            alternatives=alternatives,
            phase=next(phase for phase, end in PHASES.items() if progress < end),
        )

    def _list_alternatives(self, index: int) -> tuple[Alternative, ...]:
        """Return the well visited candidates and the move played, each with the deepest evaluation that it has."""
        (colour, point), (before, after) = self.moves[index], self.positions[index : index + 2]
        best, sign = before.candidates[0], get_colour_sign(colour)
        alternatives = {
            candidate.move: Alternative(
                candidate.principal_variation,
                before.get_candidate_score(candidate),
                before.get_candidate_winrate(candidate),
                candidate.score - best.score,
            )
            for candidate in before.candidates
            if candidate is best or candidate.visits >= max(2, MIN_CANDIDATE_VISIT_FRACTION * best.visits)
        }
        played_gain = 0.0 if point == best.move else -compute_loss(before, after, colour)
        if verification := self._verifications.get(index):
            position, played_gain = verification.position_after_best, -verification.points_lost
            if verification.best_move != best.move:  # The search has missed the vital point, so its values are wrong.
                alternatives.clear()
            for move, alternative in alternatives.items():
                alternatives[move] = replace(alternative, score=position.score + sign * alternative.gain)
            alternatives[verification.best_move] = _build_alternative(verification.best_move, position, 0.0)
        if self.colours[index + 1] != colour:
            alternatives[point] = _build_alternative(point, after, played_gain)
        best_alternative, *others = alternatives.values()
        return best_alternative, *sorted(others, key=lambda alternative: -alternative.gain)

    def _describe_misjudged_groups(self) -> list[str]:
        game, known_ownership = self.source.game, self._traced_ownerships[-1]
        errors = np.abs(self.positions[-1].ownership_correction * known_ownership)
        stone_errors = errors * get_stone_mask(game.board) * game.board.stones[game.board.chain]
        if errors.sum() < MIN_NOTED_CORRECTION or not stone_errors.any():
            return []
        point = int(stone_errors.argmax())
        is_alive = (known_ownership[point] > 0) == (game.board.colour[point] == BLACK)
        first_index = next(index for index, ownership in enumerate(self._traced_ownerships) if ownership[point])
        return [
            f"The group at {format_point(point)} is {'alive' if is_alive else 'dead'} by the final status, which the "
            f"search misjudges. The lead counts it from move {first_index} on, but an earlier move may have decided it."
        ]


def _build_alternative(move: int, position_after: PositionAnalysis, gain: float) -> Alternative:
    variation = (move, *position_after.candidates[0].principal_variation)[:MAX_VARIATION_LENGTH]
    return Alternative(variation, position_after.score, position_after.winrate, gain)


def select_worst_mistakes(moves: Sequence[ReviewedMove], count: int) -> list[ReviewedMove]:
    """Return up to `count` mistakes, the largest first. A point that a player misses repeatedly is listed once."""
    selected: list[ReviewedMove] = []
    for move in sorted((move for move in moves if move.is_mistake), key=lambda move: -move.points_lost):
        if len(selected) < count and not any(
            (other.colour, other.principal_variation[0]) == (move.colour, move.principal_variation[0])
            and abs(other.number - move.number) <= REPEATED_MISTAKE_MOVES
            for other in selected
        ):
            selected.append(move)
    return selected
