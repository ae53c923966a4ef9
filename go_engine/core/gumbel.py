"""Batched Gumbel search: sequential halving at the root and PUCT below it.

The method is from "Policy improvement by planning with Gumbel" (Danihelka et al., 2022). Each game has its own small
tree and adds one leaf per round to the network's batch. `rows` selects the active games.
"""

import math
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.board import Board
from go_engine.core.grid import PASS
from go_engine.core.jit import kernel
from go_engine.core.ladders import LadderStack
from go_engine.core.leaves import (
    MAX_DEPTH,
    expand_and_back_up,
    prepare_leaves,
    select_leaves,
    store_evaluations,
    write_leaf_planes,
)
from go_engine.core.rollout import RolloutScratch, is_playable
from go_engine.core.rules import LEGAL, get_move_legality
from go_engine.core.symmetry import get_output_index
from go_engine.core.tree import MAX_EDGES, ROOT, Context, Node, add_node, compute_utility, remove_edge

MAX_CONSIDERED_MOVES = 16
VISITS_PER_CONSIDERED_MOVE = 4
VISIT_OFFSET = 50.0  # The paper's c_visit.
VALUE_SCALE = 0.15  # The paper's c_scale, for values in [-1, 1]. A small network's values must not outweigh its priors.
EVALUATE_ROOT = -1  # The schedule's entry for the first round.


class BatchedTree(NamedTuple):
    """The search state of a batch of games. The first axis of every array is the game."""

    boards: Records  # The root positions.
    move_counts: Array
    histories: Array  # The game's situation hashes, followed by MAX_DEPTH elements of scratch space.
    contexts: Records
    nodes: Records
    caches: Records
    noise: Array  # [games, MAX_EDGES] Gumbel noise for the root's edges.
    leaves: Records
    leaf_boards: Records


def get_halving_schedule(visits: int) -> list[int]:
    """Return, for each of `visits` rounds, the visit count that a root move must have to be selected."""
    considered_count = min(max(visits // VISITS_PER_CONSIDERED_MOVE, 2), MAX_CONSIDERED_MOVES)
    phase_visits = (visits - 1) / math.ceil(math.log2(considered_count))
    schedule, considered_visits = [EVALUATE_ROOT], 0
    while len(schedule) < visits:
        for _ in range(max(1, int(phase_visits / considered_count))):
            schedule += [considered_visits] * considered_count
            considered_visits += 1
        considered_count = max(2, considered_count // 2)
    return schedule[:visits]


@kernel
def select_round_leaves(
    trees: BatchedTree,
    rows: Array,
    considered_visits: int,
    ladder_stack: LadderStack,
    rollout_scratch: RolloutScratch,
    rollout_policy: Array,
    planes: Array,
    komi: Array,
) -> int:
    """Select each game's next leaf, write the network's inputs to `planes` and `komi`, and return the batch size."""
    batch_size, table = 0, np.zeros(1, np.int32)  # The table is unused without graph search and value bias.
    for row in rows:
        nodes, context, board = trees.nodes[row], trees.contexts[row], trees.boards[row]
        history = trees.histories[row][: trees.move_counts[row] + 1 + MAX_DEPTH]
        if considered_visits == EVALUATE_ROOT:
            context.node_count = 0
            add_node(nodes, context)
        else:
            if context.node_count == 1:
                _remove_unplayable_edges(nodes[ROOT], context, board, history[:-MAX_DEPTH])
            context.forces_root_edge = True
            context.root_edge = _select_root_edge(nodes, context, trees.noise[row], considered_visits)
        leaves, boards = trees.leaves[row : row + 1], trees.leaf_boards[row : row + 1]
        select_leaves(nodes, context, table, trees.caches[row], board, history, leaves, boards)
        added_count = prepare_leaves(context, leaves, boards, rollout_scratch, rollout_policy)
        leaves[0].batch_index = batch_size
        write_leaf_planes(context, leaves, boards, ladder_stack, planes, komi)
        batch_size += added_count
    return batch_size


@kernel
def back_up_round(trees: BatchedTree, rows: Array, logits: Array, values: Array, scores: Array) -> None:
    score_stdevs = np.zeros_like(scores)  # Self-play does not use them.
    for row in rows:
        leaves, boards = trees.leaves[row : row + 1], trees.leaf_boards[row : row + 1]
        store_evaluations(trees.contexts[row], leaves, boards, logits, values, scores, score_stdevs)
        expand_and_back_up(trees.nodes[row], trees.contexts[row], trees.caches[row], leaves)


@kernel
def compute_search_results(trees: BatchedTree, rows: Array) -> tuple[Array, Array, Array, Array]:
    """Return the points to play [B], the root values [B] and the improved policy.

    The policy is sparse: output indices [B, MAX_EDGES] and their probabilities [B, MAX_EDGES].
    """
    points, values = np.zeros(len(rows), np.int64), np.zeros(len(rows))
    output_indices, probabilities = np.zeros((len(rows), MAX_EDGES), np.int64), np.zeros((len(rows), MAX_EDGES))
    for index, row in enumerate(rows):
        nodes, context = trees.nodes[row], trees.contexts[row]
        root, visits = nodes[ROOT], _get_root_edge_visits(nodes)
        points[index] = root.moves[_select_root_edge(nodes, context, trees.noise[row], visits.max())]
        logits = _compute_improved_logits(nodes, context, visits)
        max_logit, total_weight, visited_weight = logits.max(), 0.0, 0.0
        for edge in range(root.edge_count):
            weight = probabilities[index, edge] = math.exp(logits[edge] - max_logit)
            output_indices[index, edge] = get_output_index(root.moves[edge] + 0, trees.boards[row].board_size, 0)
            total_weight += weight
            if visits[edge]:
                values[index] -= weight * nodes[root.children[edge]].total.value
                visited_weight += weight
        values[index] /= visited_weight
        for edge in range(root.edge_count):
            probabilities[index, edge] /= total_weight
    return points, values, output_indices, probabilities


@kernel
def _remove_unplayable_edges(root: Node, context: Context, board: Board, history: Array) -> None:
    """Keep only legal, playable moves. PASS remains only if there are none, so that noise cannot end a game."""
    for edge in range(root.edge_count - 1, -1, -1):
        point = root.moves[edge] + 0
        if (
            point == PASS
            or not is_playable(board, point)
            or get_move_legality(board, point, False, context.ko_rule, history) != LEGAL
        ):
            remove_edge(root, edge)
    if root.edge_count == 0:
        root.edge_count, root.moves[0], root.priors[0] = 1, PASS, 1


@kernel
def _select_root_edge(nodes: Records, context: Context, noise: Array, considered_visits: int) -> int:
    """Return the edge with the highest noisy logit among those whose visits are closest to `considered_visits`.

    No edge may match exactly when the root has fewer moves than the schedule considers.
    """
    visits = _get_root_edge_visits(nodes)
    logits = _compute_improved_logits(nodes, context, visits)
    best_edge, best_rank = 0, (-math.inf, -math.inf)
    for edge in range(len(visits)):
        rank = -float(abs(visits[edge] - considered_visits)), logits[edge] + noise[edge]
        if rank > best_rank:
            best_edge, best_rank = edge, rank
    return best_edge


@kernel
def _get_root_edge_visits(nodes: Records) -> Array:
    return nodes[ROOT].edge_visits[: nodes[ROOT].edge_count].astype(np.int64)


@kernel
def _compute_improved_logits(nodes: Records, context: Context, visits: Array) -> Array:
    """Return each root edge's log prior plus its scaled utility.

    An unvisited edge gets the paper's mixed value: a weighted mean of the root's value and the visited utilities.
    """
    root = nodes[ROOT]
    logits = np.zeros(root.edge_count)  # Holds the utilities until the last loop.
    visited_prior_sum, weighted_utility_sum = 1e-30, 0.0
    for edge in range(root.edge_count):
        if visits[edge]:
            logits[edge] = -compute_utility(nodes[root.children[edge]].total, context, -root.total.score)
            visited_prior_sum += root.priors[edge]
            weighted_utility_sum += root.priors[edge] * logits[edge]
    mixed_value = (root.own.value + (root.visits - 1) * weighted_utility_sum / visited_prior_sum) / root.visits
    scale = (VISIT_OFFSET + visits.max()) * VALUE_SCALE
    for edge in range(root.edge_count):
        logits[edge] = math.log(root.priors[edge] + 1e-30) + scale * (logits[edge] if visits[edge] else mixed_value)
    return logits
