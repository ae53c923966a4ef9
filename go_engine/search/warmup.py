"""Compiles every kernel used in play, or loads it from the cache."""

import gc

import numpy as np

from go_engine.core.grid import BLACK, PASS, WHITE, make_point, pack_move
from go_engine.core.tactics import is_own_eye
from go_engine.game.game import Game
from go_engine.search.final_status import estimate_final_status
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SearchLimits, SearchSettings


def warm_up_kernels(position_evaluator: PositionEvaluator) -> None:
    """Call each kernel on a 3x3 board, so that compilation is not charged to a game clock."""
    game = Game(3)
    game.play(PASS)
    game.undo()
    search = Search(position_evaluator, SearchSettings(tree_megabytes=1), np.random.default_rng(0))
    search.enable_ownership()
    for _ in range(2):
        search.set_root(game)
        search.run(SearchLimits(visits=4))
        search.get_visit_lead()
        search.get_ownership()
        search.prune_tree()
        game.play(search.get_analysis().candidates[0].move)
    # Two stones in contact make the final status run its life-and-death search and test a self-atari.
    game.set_initial_position([pack_move(WHITE, make_point(0, 1))], WHITE)
    game.play(make_point(1, 1), BLACK, strict=False)
    estimate_final_status(game.copy_with_turn(BLACK), position_evaluator)
    is_own_eye(game.board, make_point(0, 0), BLACK)
    gc.collect()  # The compiler's garbage would otherwise add to the peak memory of the first search.
