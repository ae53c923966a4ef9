"""Reviews whose results do not depend on the bundled weights."""

from pathlib import Path

import numpy as np

from go_engine.core.grid import CELL_COUNT, get_colour_sign, list_points, unpack_move
from go_engine.game.coordinates import format_point
from go_engine.network import bundled
from go_engine.network.evaluator import Evaluation
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.review.positions import PositionAnalysis
from go_engine.review.sources import SourceGame
from go_engine.search.analysis import Candidate
from go_engine.search.position_evaluator import PositionEvaluator
from tests.helpers import parse_vertex


def build_blind_evaluator(value=0.0, score=0.0):
    """Return an evaluator whose network has the same outputs for every position, and no opinion on ownership."""

    def evaluate(planes, komi):
        zeros = np.zeros((len(planes), planes.shape[1] ** 2 + 1), np.float32)
        policy = zeros.copy()
        policy[:, -1] = -9
        return Evaluation(policy, zeros[:, 0] + value, zeros[:, 0] + score, zeros[:, 1:].copy(), zeros[:, 0].copy())

    return PositionEvaluator(evaluate, load_rollout_policy(bundled.ROLLOUT_POLICY))


def build_source(game):
    return SourceGame.from_record(Path("game.sgf"), game.to_record(), game)


def script_analysis(monkeypatch, get_lead, lines=("C3 D4 C4", "G7 F6", "G3")):
    """Replace the search. `get_lead(vertices, visits)` is Black's lead after the moves `vertices`.

    The candidates of every position are `lines`, each one point worse than the previous one. Black owns the first row.
    """

    def analyse_position(game, search, limits):
        lead = get_lead([format_point(unpack_move(move)[1]) for move in game.moves], limits.visits)
        variations = [tuple(map(parse_vertex, line.split())) for line in lines]
        candidates = [
            Candidate(points[0], 50, 0.3, 0.5, get_colour_sign(game.to_move) * lead - index, 0, 0, 0, points, (), ())
            for index, points in enumerate(point for point in variations if not game.board.colour[point[0]])
        ]
        ownership = np.zeros(CELL_COUNT)
        ownership[list_points(game.size)[: game.size]] = 1
        return PositionAnalysis(game.to_move, game.size, candidates, ownership, np.zeros(CELL_COUNT), None)

    monkeypatch.setattr("go_engine.review.analysis.analyse_position", analyse_position)
