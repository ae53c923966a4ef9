"""Builds searches with fake evaluators, and inspects their trees."""

import itertools
from dataclasses import replace

import numpy as np

from go_engine.core import tree
from go_engine.core.patterns import FEATURE_COUNT
from go_engine.network.evaluator import evaluate_uniform
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SEARCH_PRESETS


def create_search(evaluator=evaluate_uniform, preset="plain", **settings):
    """Return a search that by default has uniform priors and takes its values from rollouts."""
    settings = replace(SEARCH_PRESETS[preset], **{"tree_megabytes": 4, "rollout_weight": 1} | settings)
    return Search(PositionEvaluator(evaluator, np.ones(FEATURE_COUNT, np.float32)), settings, np.random.default_rng(0))


def evaluate_as_black_win(planes, komi):
    """The sign of `komi` identifies the player to move."""
    values = np.where(komi < 0, 0.8, -0.8).astype(np.float32)
    return evaluate_uniform(planes, komi)._replace(value=values, score=10 * values)


def assert_tree_is_consistent(search):
    """Every node is reachable at exactly one depth, only graph search shares nodes, and the visit counts add up."""
    nodes = search.nodes[: search.context.node_count]
    assert not nodes["in_flight"].any()
    levels = [[tree.ROOT]]
    while levels[-1]:
        children = []
        for node in nodes[levels[-1]]:
            node_children, edge_visits = (
                node["children"][: node["edge_count"]],
                node["edge_visits"][: node["edge_count"]],
            )
            assert node["visits"] == node["own_visits"] + edge_visits.sum()
            child_visits = np.where(node_children == tree.NO_CHILD, 0, nodes["visits"][node_children])
            assert (edge_visits <= child_visits if search.settings.graph_search else edge_visits == child_visits).all()
            children += node_children[node_children != tree.NO_CHILD].tolist()
        levels.append(list(set(children)) if search.settings.graph_search else children)
    assert sorted(itertools.chain(*levels)) == list(range(len(nodes)))


def map_statistics_by_path(search):
    """Return each node's visits, value and score, keyed by the moves that lead to it."""
    statistics, queue = {}, [((), tree.ROOT)]
    for path, index in queue:
        node = search.nodes[index]
        statistics[path] = node["visits"], node["total"]["value"], node["total"]["score"]
        edges = zip(node["moves"][: node["edge_count"]].tolist(), node["children"].tolist(), strict=False)
        queue += [((*path, move), child) for move, child in edges if child != tree.NO_CHILD]
    return statistics
