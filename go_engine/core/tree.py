"""The search tree as an array of fixed-size nodes, and PUCT selection with virtual loss.

A value is in [-1, 1]. Values and scores are from the perspective of the player to move at their node.
Node 0 is the root. With graph search a node may have several parents, but they all have the same depth, so there are
no cycles. Callers must hold the tree's lock.
"""

import math
from typing import Any

import numpy as np

from go_engine.core.arrays import Records
from go_engine.core.grid import CELL_COUNT
from go_engine.core.jit import inline_kernel, kernel

MAX_EDGES = 64  # The most probable moves and a pass. Fixed-size nodes make memory easy to bound and to reclaim.
MAX_VISITS = 2**31  # The limit of a search, which keeps `edge_visits` from overflowing.
NO_CHILD = 0
NO_KEY = 0
ROOT = 0

# Weighted means over evaluations. Each evaluation starts with weight 1.
STATISTICS = np.dtype(
    [
        ("weight", "f8"),
        ("squared_weight_sum", "f8"),
        ("value", "f8"),
        ("score", "f8"),
        ("score_variance", "f8"),  # The network's own variance, plus the variance between evaluations.
        ("bias", "f8"),  # The correction that subtree value bias adds to the utility.
        ("utility_variance", "f8"),
    ],
    align=True,
)

EDGE_FIELDS = [("edge_count", "i8"), ("moves", "u2", MAX_EDGES), ("priors", "f4", MAX_EDGES)]
NODE = np.dtype(
    [
        ("visits", "i8"),  # The sum of `own_visits` and `edge_visits`.
        ("own_visits", "i8"),  # The visits that ended here, or went to children which have since been freed.
        ("in_flight", "i8"),  # The number of descents through this node that await their evaluation.
        ("own", STATISTICS),  # Of `own_visits`.
        ("total", STATISTICS),  # Of `own` and the children.
        ("children_weight", "f8"),
        ("position_key", "i8"),  # NO_KEY if other parents must not share this node.
        ("pattern_key", "i8"),  # The local pattern of the last move. NO_KEY if the node is in no bias group.
        ("group_leader", "i8"),  # The index of the node that holds the sums of all nodes with this `pattern_key`.
        ("error_sum", "f8"),  # This node's terms in its group's sums.
        ("error_weight", "f8"),
        ("group_error_sum", "f8"),
        ("group_error_weight", "f8"),
        ("children", "i4", MAX_EDGES),
        ("edge_visits", "u4", MAX_EDGES),  # Fewer than the child's visits if other parents have also visited it.
        *EDGE_FIELDS,  # `edge_count` is 0 until the node has been evaluated.
    ],
    align=True,
)

# The fields that are copied from SearchSettings, which describes them.
PARAMETER_FIELDS = [
    ("exploration", "f8"),
    ("variance_exploration", "f8"),
    ("first_play_reduction", "f8"),
    ("root_first_play_factor", "f8"),
    ("first_play_own_weight", "f8"),
    ("prior_temperature", "f8"),
    ("wide_root_noise", "f8"),
    ("rollout_weight", "f8"),
    ("score_weight", "f8"),
    ("value_bias", "f8"),
    ("value_weight_exponent", "f8"),
    ("excess_visit_discount", "f8"),
    ("graph_search", "?"),
]
CONTEXT = np.dtype(
    [
        ("node_count", "i8"),
        *PARAMETER_FIELDS,
        ("score_scale", "f8"),  # In points.
        ("komi", "f8"),  # Subtracted from Black's area margin.
        ("ko_rule", "i8"),
        ("suicide_allowed", "?"),
        ("removes_dead_stones", "?"),
        ("has_history_inputs", "?"),  # If set, evaluations also depend on the passes and the prisoners.
        ("forces_root_edge", "?"),  # If set, descents take `root_edge` at the root and use PUCT only below it.
        ("root_edge", "i8"),
        ("random", "i8"),  # The state of the generator of wide root noise.
        ("restricted_depth", "i8"),  # The maximum of `banned_until_depth`.
        ("banned_until_depth", "i4", (3, CELL_COUNT)),  # By colour and point: the first depth that allows the move.
        # Scratch space, with one element for each visited child of one node.
        ("child_edges", "i8", MAX_EDGES),
        ("child_weights", "f8", MAX_EDGES),
        ("child_utilities", "f8", MAX_EDGES),
        ("region_points", "i8", MAX_EDGES),  # Scratch space for a flood fill.
    ],
    align=True,
)

type Statistics = Any  # A record of STATISTICS.
type Node = Any  # A record of NODE.
type Context = Any  # A record of CONTEXT.

VIRTUAL_LOSS = 0.4  # Each in-flight descent counts as a visit whose utility is this far below the node's mean.
# The remaining constants are KataGo's defaults.
EXPLORATION_GROWTH, EXPLORATION_BASE = 0.45, 500.0  # The logarithmic growth of c_puct.
TYPICAL_UTILITY_STDEV, TYPICAL_STDEV_WEIGHT = 0.4, 2.0  # The prior of a node's standard deviation.


@kernel
def add_node(nodes: Records, context: Context) -> int:
    """Append an unevaluated node and return its index. The caller checks that `nodes` has capacity."""
    node = nodes[context.node_count]
    node.visits = node.own_visits = node.in_flight = node.edge_count = 0
    node.position_key = node.pattern_key = NO_KEY
    node.children_weight = node.error_sum = node.error_weight = 0
    clear_statistics(node.own)
    clear_statistics(node.total)
    for edge in range(MAX_EDGES):
        node.children[edge], node.edge_visits[edge] = NO_CHILD, 0
    context.node_count += 1
    return context.node_count - 1


@inline_kernel
def clear_statistics(statistics: Statistics) -> None:
    statistics.weight = statistics.squared_weight_sum = statistics.value = statistics.score = 0
    statistics.score_variance = statistics.bias = statistics.utility_variance = 0


@inline_kernel
def compute_utility(statistics: Statistics, context: Context, expected_score: float) -> float:
    """Return the mean value plus a bounded score term, which ranks moves once the value has saturated."""
    score_gain = (statistics.score - expected_score) / context.score_scale
    score_utility = context.score_weight * score_gain / math.sqrt(1 + score_gain * score_gain)
    return statistics.value + statistics.bias + score_utility


@inline_kernel
def get_edge_weight(node: Node, edge: int, child: Node) -> float:
    """Return the part of the weight of `child` that corresponds to the visits along `edge`."""
    return child.total.weight * node.edge_visits[edge] / max(child.visits, 1)


@kernel
def select_edge(nodes: Records, node: Node, context: Context, expected_score: float, is_root: bool) -> int:
    """Return the edge with the highest PUCT score. `expected_score` is the root's score for this node's player."""
    exploration = _compute_exploration(node, context)
    utility = compute_utility(node.total, context, expected_score)
    reduction = context.first_play_reduction * (context.root_first_play_factor if is_root else 1.0)
    visited_prior_sum = 0.0
    for edge in range(node.edge_count):
        visited_prior_sum += node.priors[edge] * (node.children[edge] != NO_CHILD)
    # While the visited moves hold little of the prior, the node's own evaluation says more about the other moves.
    own_weight = context.first_play_own_weight * max(0.0, 1 - visited_prior_sum * visited_prior_sum)
    unvisited_utility = utility + own_weight * (compute_utility(node.own, context, expected_score) - utility)
    unvisited_utility -= reduction * math.sqrt(visited_prior_sum)
    noise = context.wide_root_noise if is_root else 0.0
    best_edge, best_puct_score = 0, -math.inf
    for edge in range(node.edge_count):
        prior, puct_score = node.priors[edge] + 0.0, 0.0
        if noise:
            prior, puct_score = prior ** (1 / (1 + 4 * noise)), noise * max(0.0, _sample_normal(context))
        if node.children[edge] == NO_CHILD:
            puct_score += unvisited_utility + exploration * prior
        else:
            child = nodes[node.children[edge]]
            if child.visits == 0:  # The child's first evaluation is in flight.
                puct_score += utility - reduction
            else:
                puct_score -= compute_utility(child.total, context, -expected_score)
            weight = get_edge_weight(node, edge, child) + child.in_flight
            puct_score += exploration * prior / (1 + weight) - VIRTUAL_LOSS * child.in_flight / max(weight, 1.0)
        if puct_score > best_puct_score:
            best_edge, best_puct_score = edge, puct_score
    return best_edge


@kernel
def remove_edge(node: Node, edge: int) -> None:
    """Overwrite `edge` with the last edge. A pass is never illegal, so removing illegal moves leaves one edge."""
    node.edge_count -= 1
    node.moves[edge] = node.moves[node.edge_count]
    node.priors[edge] = node.priors[node.edge_count]
    node.children[edge] = node.children[node.edge_count]
    node.edge_visits[edge] = node.edge_visits[node.edge_count]


@kernel
def get_top_edge_visits(nodes: Records) -> tuple[int, int]:
    """Return the visits of the root's two most visited edges, in descending order."""
    max_visits = second_visits = 0
    for edge in range(nodes[ROOT].edge_count):
        visits = nodes[ROOT].edge_visits[edge] + 0
        max_visits, second_visits = max(max_visits, visits), max(second_visits, min(max_visits, visits))
    return max_visits, second_visits


@inline_kernel
def _compute_exploration(node: Node, context: Context) -> float:
    """Return the factor of prior / (1 + weight) in the PUCT score."""
    # Pruned visits are excluded, so that a pruned subtree is rebuilt with the exploration of a new one.
    weight = 1 + node.children_weight + node.in_flight
    c_puct = context.exploration + EXPLORATION_GROWTH * math.log1p(weight / EXPLORATION_BASE)
    squared_deviations = node.total.weight * node.total.utility_variance / TYPICAL_UTILITY_STDEV**2
    stdev_ratio = math.sqrt(
        (TYPICAL_STDEV_WEIGHT + squared_deviations) / (TYPICAL_STDEV_WEIGHT + node.total.weight - 1)
    )
    return c_puct * math.sqrt(weight) * (1 + context.variance_exploration * (stdev_ratio - 1))


@inline_kernel
def _sample_normal(context: Context) -> float:
    """Return an approximately standard normal sample: the scaled sum of three uniform 12-bit integers."""
    context.random = bits = context.random * 6364136223846793005 + 1442695040888963407
    return ((bits >> 52 & 4095) + (bits >> 40 & 4095) + (bits >> 28 & 4095)) / 2048 - 3
