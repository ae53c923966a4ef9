"""Pins the results of seeded searches with a fake evaluator. Only a deliberate change in play may update them."""

import hashlib

import numpy as np
import pytest

from go_engine.core.patterns import FEATURE_COUNT
from go_engine.game.coordinates import format_point
from go_engine.game.rules import RULE_SETS
from go_engine.network.evaluator import Evaluation
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SearchLimits, SearchSettings
from tests.helpers import play_random_game


def evaluate_by_hash(planes, komi):
    """Derive the outputs from a hash of the inputs, so that a change in any feature plane changes the search."""
    area = planes.shape[1] ** 2
    digests = [
        hashlib.shake_128(position_planes.tobytes() + position_komi.tobytes()).digest(2 * (area + 3))
        for position_planes, position_komi in zip(planes, komi, strict=True)
    ]
    samples = np.array([np.frombuffer(digest, "<i2") / 2**15 for digest in digests], np.float32)
    ownership = np.zeros((len(planes), area), np.float32)
    return Evaluation(4 * samples[:, :-2], samples[:, -2] / 2, 8 * samples[:, -1], ownership, ownership[:, 0])


@pytest.mark.parametrize(
    ("size", "rules", "move_count", "settings", "expected_moves", "expected_digest", "expected_winrate_and_score"),
    [
        (19, "chinese", 60, {}, "E5:66 S11:98 K8:123", "00d8612a5ade4814", (0.497879, 0.135384)),
        (9, "japanese", 30, {"batch_size": 8}, "H1:180 F4:62 J9:118", "904538ced4d56098", (0.493529, 0.046784)),
        (9, "chinese", 20, {"rollout_weight": 0.5}, "E6:302 H8:143 H2:232", "1f023e2435282c56", (0.566318, 7.033222)),
        (4, "tromp-taylor", 14, {}, "D3:310 B3:438 B1:147", "b166f96feed5aa75", (0.136636, -11.348967)),
    ],
    ids=["default", "large_batch", "rollouts", "terminal_nodes"],
)
def test_seeded_search_matches_its_signature(
    size, rules, move_count, settings, expected_moves, expected_digest, expected_winrate_and_score
):
    """Three consecutive searches also cover tree reuse. The digest covers the visit count of every node."""
    game = play_random_game(size, 1, move_count, RULE_SETS[rules])
    rollout_policy = (1 + np.arange(FEATURE_COUNT) % 7).astype(np.float32)
    search = Search(
        PositionEvaluator(evaluate_by_hash, rollout_policy),
        SearchSettings(tree_megabytes=4, **settings),
        np.random.default_rng(0),
    )
    moves = []
    for _ in range(3):
        search.set_root(game)
        search.run(SearchLimits(600))
        analysis = search.get_analysis()
        best = analysis.candidates[0]
        moves.append(f"{format_point(best.move)}:{best.visits}")
        game.play(best.move)
    node_visits = search.nodes["visits"][: search.context.node_count].astype("<i4")
    assert " ".join(moves) == expected_moves
    assert hashlib.sha256(node_visits.tobytes()).hexdigest()[:16] == expected_digest
    assert (analysis.winrate, analysis.score) == pytest.approx(expected_winrate_and_score, abs=1e-6)
