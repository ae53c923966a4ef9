"""Searches one position of a query at a time, and describes the result."""

import hashlib
from functools import partial

import numpy as np

from go_engine.core.grid import EMPTY, PASS
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.game import Game
from go_engine.search.analysis import Candidate
from go_engine.search.final_status import FinalStatus
from go_engine.search.players import ENDGAME_STONE_FRACTION, Engine
from gtp.analysis_report import AnalysisReport, Fields, get_point_grid
from gtp.json_analysis.query import Query

# The final status costs dozens of visits, so it is computed only if the network leaves few empty points unsettled.
SETTLED_OWNERSHIP = 0.5
MAX_UNSETTLED_FRACTION = 0.06  # Of the board's area.


class Analyser:
    """An engine with its own search tree."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.search = engine.search
        self._status: FinalStatus | None = None

    def create_sibling(self) -> "Analyser":
        """Return an analyser with the same network and settings, and an empty tree."""
        engine = self._engine
        seed = int(engine.random.integers(2**63))
        return Analyser(Engine(engine.position_evaluator, self.search.settings, engine.limits, seed=seed))

    def set_position(self, query: Query, turn: int) -> None:
        self._query, request = query, query.request
        game = query.game.copy_at_move(turn)
        request.prepare_search(self.search, is_analysis=True)
        set_root = partial(self.search.set_root, game, request.restrictions, focus=request.focus)
        set_root()
        if self.search.visits > request.parameters.get_limits().visits:  # The reused subtree exceeds the limit.
            self.search.clear_tree()
            set_root()
        self._status = self._engine.get_endgame_status(game) if self._needs_final_status(game) else None
        if self._status:
            set_root([*self._status.list_useful_moves(not game.rules.removes_dead_stones), PASS])

    def describe_result(self) -> Fields:
        """Return the fields of a reply that depend on the search."""
        report = AnalysisReport(self.search, self._query.request)
        candidates = self._list_candidates(report)
        return {
            "moveInfos": [report.describe_candidate(candidate, order) for order, candidate in enumerate(candidates)],
            "rootInfo": report.describe_root() | _identify_position(report.game),
            **({"policy": report.list_policy()} if self._query.includes_policy else {}),
            **report.describe_ownership(),
        }

    def _needs_final_status(self, game: Game) -> bool:
        area = game.size**2
        if self._engine.position_evaluator.uses_katago_features:  # These networks pass by themselves.
            return False
        if game.board.passes:
            return True
        if game.board.empty_count > (1 - ENDGAME_STONE_FRACTION) * area:
            return False
        ownership = self.search.get_analysis().evaluation.ownership[game.get_points(EMPTY)]
        return int(np.count_nonzero(abs(ownership) < SETTLED_OWNERSHIP)) <= MAX_UNSETTLED_FRACTION * area

    def _list_candidates(self, report: AnalysisReport) -> list[Candidate]:
        """Return the visited moves. At the end of a game, the move that the engine would play comes first.

        A client plays the first move, and a network that learnt from game records would never pass.
        """
        game, analysis = report.game, report.analysis
        candidates = [candidate for candidate in analysis.candidates if candidate.visits]
        if self._status and candidates:
            move = self._engine.select_endgame_move(game, analysis, self._status, not game.rules.removes_dead_stones)
            chosen = [candidate for candidate in analysis.candidates if candidate.move == move]
            return [*chosen, *(candidate for candidate in candidates if candidate.move != move)]
        return candidates


def _identify_position(game: Game) -> Fields:
    """Return the player to move, and hashes of the stones, that player and the ko. `symHash` ignores orientation."""
    points = get_point_grid(game.size)
    cells = np.where(points == game.board.ko, -1, game.board.colour[points]).astype(np.int8)
    orientations = [
        grid[::rows, ::columns].tobytes() for grid in (cells, cells.T) for rows in (1, -1) for columns in (1, -1)
    ]
    this_hash, symmetric_hash = (
        hashlib.blake2b(bytes([game.to_move]) + data, digest_size=16).hexdigest().upper()
        for data in (orientations[0], min(orientations))
    )
    return {"currentPlayer": COLOUR_LETTERS[game.to_move], "thisHash": this_hash, "symHash": symmetric_hash}
