"""Backup: each node's statistics are recomputed as a weighted mean of its own evaluation and its children.

Unlike running sums, this stays correct when a child has several parents, and it lets a child's weight differ from its
visits. The weighting methods and subtree value bias are KataGo's, and the constants are its defaults.
"""

import math

from go_engine.core.arrays import Array, Records
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.tree import (
    NO_KEY,
    ROOT,
    Context,
    Node,
    Statistics,
    clear_statistics,
    compute_utility,
    get_edge_weight,
)

EXCESS_WEIGHT_RATIO = 2.0  # A child's weight is excessive above this multiple of its share by prior.
EXCESS_UTILITY_SCALE = 0.15  # The utility deficit at which 1 - 1/e of the excess is discounted.
ERROR_WEIGHT_EXPONENT = 0.85  # A node counts in its bias group with its children's weight to this power.


@kernel
def add_evaluation(node: Node, value: float, score: float, score_stdev: float) -> None:
    """Add one evaluation of the position itself to `node.own`. Only a terminal node gets more than one."""
    own = node.own
    node.own_visits += 1
    own.weight += 1
    own.squared_weight_sum += 1
    fraction, score_deviation = 1 / own.weight, score - own.score
    own.value += fraction * (value - own.value)
    own.score += fraction * score_deviation
    own.score_variance += fraction * (score_stdev**2 + (1 - fraction) * score_deviation**2 - own.score_variance)


@kernel
def reset_root(nodes: Records, context: Context, value: float, score: float, score_stdev: float) -> None:
    """Replace the root's own evaluation, and recompute its statistics."""
    root = nodes[ROOT]
    expected_score = root.total.score if root.visits else score
    root.own_visits, root.pattern_key = 0, NO_KEY
    clear_statistics(root.own)
    add_evaluation(root, value, score, score_stdev)
    update_node(nodes, root, context, expected_score)


@kernel
def back_up_path(nodes: Records, context: Context, path: Array, leaf_depth: int) -> None:
    """Count one visit on each edge of `path`, and update its nodes from the leaf to the root."""
    root_score = nodes[ROOT].total.score
    for depth in range(leaf_depth, -1, -1):
        node = nodes[path[depth]]
        node.in_flight -= 1
        if depth < leaf_depth:
            # `path` holds no edge indices, because another descent may have removed an edge in the meantime.
            for edge in range(node.edge_count):
                if node.children[edge] == path[depth + 1]:
                    node.edge_visits[edge] += 1
                    break
        update_node(nodes, node, context, -root_score if depth % 2 else root_score)


@kernel
def update_node(nodes: Records, node: Node, context: Context, expected_score: float) -> None:
    """Recompute `node.visits` and `node.total`. `expected_score` is the root's score for this node's player."""
    node.visits, node.children_weight, child_count = node.own_visits, 0, 0
    for edge in range(node.edge_count):
        if node.edge_visits[edge]:
            child = nodes[node.children[edge]]
            context.child_edges[child_count] = edge
            context.child_weights[child_count] = weight = get_edge_weight(node, edge, child)
            context.child_utilities[child_count] = -compute_utility(child.total, context, -expected_score)
            node.visits += node.edge_visits[edge]
            node.children_weight += weight
            child_count += 1
    if child_count > 1 and context.excess_visit_discount:
        _discount_excess_weights(node, context, child_count)
    if child_count > 1 and context.value_weight_exponent:
        _reweight_by_utility(context, child_count)
    if node.pattern_key != NO_KEY:
        _update_bias(node, nodes[node.group_leader], context, expected_score, child_count)
    clear_statistics(node.total)
    own_utility = compute_utility(node.own, context, expected_score)
    mean_utility = _merge_statistics(node.total, 0.0, node.own, own_utility, node.own.weight, 1.0)
    for index in range(child_count):
        child = nodes[node.children[context.child_edges[index]]]
        utility, weight = context.child_utilities[index], context.child_weights[index]
        mean_utility = _merge_statistics(node.total, mean_utility, child.total, utility, weight, -1.0)


@inline_kernel
def _merge_statistics(
    total: Statistics, total_utility: float, part: Statistics, part_utility: float, weight: float, sign: float
) -> float:
    """Merge `part`, scaled to `weight` and multiplied by `sign`, into `total`. Return the merged mean utility."""
    total.weight += weight
    total.squared_weight_sum += part.squared_weight_sum * (weight / part.weight) ** 2
    fraction = weight / total.weight
    score_deviation, utility_deviation = sign * part.score - total.score, part_utility - total_utility
    total.value += fraction * (sign * part.value - total.value)
    total.bias += fraction * (sign * part.bias - total.bias)
    total.score += fraction * score_deviation
    score_variance = part.score_variance + (1 - fraction) * score_deviation**2
    total.score_variance += fraction * (score_variance - total.score_variance)
    utility_variance = part.utility_variance + (1 - fraction) * utility_deviation**2
    total.utility_variance += fraction * (utility_variance - total.utility_variance)
    return total_utility + fraction * utility_deviation


@inline_kernel
def _discount_excess_weights(node: Node, context: Context, child_count: int) -> None:
    """Reduce the weight of each child that is worse than those with higher priors, but has outgrown its own prior.

    Such visits were spent on refuting the move, so they say nothing about the value of `node`.
    """
    weight_sum = utility_sum = prior_sum = 0.0
    for index in range(child_count):
        weight, utility = context.child_weights[index], context.child_utilities[index]
        prior = node.priors[context.child_edges[index]]
        if prior_sum > 0:
            deficit = utility_sum / weight_sum - utility
            excess = weight - EXCESS_WEIGHT_RATIO * weight_sum * prior / prior_sum
            if deficit > 0 and excess > 0:
                weight += context.excess_visit_discount * excess * math.expm1(-deficit / EXCESS_UTILITY_SCALE)
                context.child_weights[index] = weight
        weight_sum += weight
        utility_sum += weight * utility
        prior_sum += prior


@inline_kernel
def _reweight_by_utility(context: Context, child_count: int) -> None:
    """Shift weight from the children below the mean utility to those above it. The total weight is unchanged."""
    weight_sum, mean_utility = _sum_children(context, child_count)
    new_weight_sum = 0.0
    for index in range(child_count):
        precision = 1.5 * math.sqrt(context.child_weights[index])
        # The distribution function of Student's t with 3 degrees of freedom, at t = sqrt(3) * x.
        x = (context.child_utilities[index] - mean_utility) * math.sqrt(precision / 3)
        probability = 0.5 + (math.atan(x) + x / (1 + x * x)) / math.pi
        context.child_weights[index] *= (probability + 1e-4) ** context.value_weight_exponent
        new_weight_sum += context.child_weights[index]
    for index in range(child_count):
        context.child_weights[index] *= weight_sum / new_weight_sum


@inline_kernel
def _update_bias(node: Node, leader: Node, context: Context, expected_score: float, child_count: int) -> None:
    """Record the network's error at `node`, and correct its evaluation by the mean error of its bias group."""
    node.own.bias = 0
    if child_count:
        weight_sum, mean_utility = _sum_children(context, child_count)
        error_weight = weight_sum**ERROR_WEIGHT_EXPONENT
        error_sum = error_weight * (mean_utility - compute_utility(node.own, context, expected_score))
        leader.group_error_sum += error_sum - node.error_sum
        leader.group_error_weight += error_weight - node.error_weight
        node.error_sum, node.error_weight = error_sum, error_weight
    if leader.group_error_weight > 1e-3:
        node.own.bias = context.value_bias * leader.group_error_sum / leader.group_error_weight


@inline_kernel
def _sum_children(context: Context, child_count: int) -> tuple[float, float]:
    """Return the total weight and the mean utility of the children in the scratch space of `context`."""
    weight_sum = utility_sum = 0.0
    for index in range(child_count):
        weight_sum += context.child_weights[index]
        utility_sum += context.child_weights[index] * context.child_utilities[index]
    return weight_sum, utility_sum / weight_sum
