"""Measures how often a rollout-only search preserves a win on 3x3, according to the exact solution."""

import argparse

import numpy as np

from go_engine.network import bundled
from go_engine.network.evaluator import evaluate_uniform
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SearchLimits, SearchSettings
from go_engine.tournament.ratings import compute_score_interval
from training.classic.encoding import get_action_points
from training.classic.solver import get_solution

SIZE, KOMI = 3, 0.5


def find_losing_moves(position_count: int, visits: int, seed: int) -> list[tuple[int, int]]:
    """Sample states that the player to move wins, and return each state and move in which the search loses."""
    solution, random = get_solution(SIZE), np.random.default_rng(seed)
    states = solution.states
    won_mask = solution.margins > np.where(states.black_to_move, KOMI, -KOMI)
    position_evaluator = PositionEvaluator(evaluate_uniform, load_rollout_policy(bundled.ROLLOUT_POLICY))
    search = Search(position_evaluator, SearchSettings(tree_megabytes=8, rollout_weight=1), random)
    losing_moves = []
    for state in random.choice(
        np.flatnonzero(won_mask & ~states.terminal_mask), position_count, replace=False
    ).tolist():
        search.clear_tree()
        search.set_root(states.create_game(state, KOMI))
        search.run(SearchLimits(visits))
        move = search.get_analysis().candidates[0].move
        if won_mask[states.successors[state, get_action_points(SIZE).index(move)]]:
            losing_moves.append((state, move))
    return losing_moves


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", type=int, default=1000)
    parser.add_argument("--visits", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    preserved_count = arguments.positions - len(
        find_losing_moves(arguments.positions, arguments.visits, arguments.seed)
    )
    low, high = compute_score_interval(preserved_count, arguments.positions)
    print(f"{preserved_count} of {arguments.positions} wins preserved (95% interval {low:.1%} to {high:.1%})")
