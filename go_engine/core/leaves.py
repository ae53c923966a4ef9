"""The four phases of one search batch: select leaves, write network inputs, store evaluations, and back up.

`select_leaves` and `expand_and_back_up` access the tree and need its lock. The other two phases do not.
"""

import math
from typing import Any

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.backup import add_evaluation, back_up_path
from go_engine.core.board import ZOBRIST, Board, get_empty_point, get_recent_move, play_move
from go_engine.core.features import write_planes
from go_engine.core.grid import BLACK, CELL_COUNT, EMPTY, PASS, POINT_BITS, WHITE
from go_engine.core.jit import kernel
from go_engine.core.ladders import LadderStack
from go_engine.core.node_table import compute_pattern_key, compute_position_key, find_node, register_node
from go_engine.core.rollout import RolloutScratch, get_final_owner, run_rollout
from go_engine.core.rules import LEGAL, SUPERKO, get_local_legality, get_move_legality, get_situation_hash
from go_engine.core.scoring import compute_area_margin
from go_engine.core.symmetry import SYMMETRY_COUNT, get_output_index
from go_engine.core.tree import (
    EDGE_FIELDS,
    MAX_EDGES,
    NO_CHILD,
    NO_KEY,
    ROOT,
    Context,
    add_node,
    remove_edge,
    select_edge,
)

MAX_DEPTH = 200
LOGIT_RANGE = 10.0  # A move whose logit is more than this below the maximum gets no edge.
MIN_PASS_PRIOR = 0.001  # Game records rarely contain passes, so a network trained on them would never try one.

# The network's evaluation of one position. The evaluation cache is a direct-mapped array of these.
CACHE_ENTRY = np.dtype(
    [("key", "i8"), ("value", "f8"), ("score", "f8"), ("score_stdev", "f8"), *EDGE_FIELDS], align=True
)

LEAF = np.dtype(
    [
        ("path", "i4", MAX_DEPTH + 1),  # Node indices from the root to the leaf.
        ("moves", "i8", MAX_DEPTH),  # The packed moves from the root to the leaf.
        ("depth", "i8"),
        ("source", "i8"),  # One of the FROM_ constants.
        ("batch_index", "i8"),
        ("symmetry", "i8"),
        ("rollout_score", "f8"),
        ("entry", CACHE_ENTRY),
    ],
    align=True,
)
FROM_NETWORK, FROM_CACHE, FROM_FINAL_SCORE = range(3)
FROM_TRANSPOSITION = 3  # The node has more visits than the edge to it, so the edge catches up without an evaluation.

type Leaf = Any  # A record of LEAF.


@kernel
def select_leaves(
    nodes: Records,
    context: Context,
    table: Array,
    cache: Records,
    root: Board,
    history: Array,
    leaves: Records,
    boards: Records,
) -> int:
    """Descend once for each of `leaves`, and return the number of leaves selected.

    Selection stops early if the tree is full or a descent collides with an in-flight leaf.
    `history` holds the game's situation hashes, followed by MAX_DEPTH elements of scratch space.
    """
    for index in range(len(leaves)):
        leaf, board = leaves[index], boards[index]
        boards[index] = root
        if context.node_count == len(nodes) or not _descend_to_leaf(nodes, context, table, board, history, leaf):
            return index
        for depth in range(leaf.depth + 1):
            nodes[leaf.path[depth]].in_flight += 1
        if leaf.source == FROM_TRANSPOSITION:
            continue
        # The network also sees older moves, but the key omits them so that transpositions hit the cache.
        key = get_situation_hash(board) ^ ZOBRIST[EMPTY, get_recent_move(board, 0)] ^ 3 * ZOBRIST[EMPTY, board.ko]
        if context.has_history_inputs:
            key ^= _hash_history_inputs(context, board, history[: len(history) - MAX_DEPTH + leaf.depth])
        leaf.entry.key = key + (leaf.depth if leaf.depth < context.restricted_depth else 0)
        cached_entry = cache[leaf.entry.key % len(cache)]
        if board.passes >= 2 and not context.removes_dead_stones:
            leaf.source = FROM_FINAL_SCORE
        elif cached_entry.key == leaf.entry.key and cached_entry.edge_count:
            leaf.source = FROM_CACHE
            leaf.entry = cached_entry
    return len(leaves)


@kernel
def prepare_leaves(
    context: Context, leaves: Records, boards: Records, rollout_scratch: RolloutScratch, rollout_policy: Array
) -> int:
    """Run the rollouts, give each leaf that needs the network a batch index and a symmetry, and return their count."""
    rollout, rollout_boards = rollout_scratch
    batch_size = 0
    for index in range(len(leaves)):
        leaf, board = leaves[index], boards[index]
        sign = 1 if board.to_move == BLACK else -1
        if leaf.source == FROM_TRANSPOSITION:
            continue
        if leaf.source == FROM_FINAL_SCORE:
            leaf.rollout_score = sign * (compute_area_margin(board) - context.komi)
            continue
        if context.rollout_weight > 0:
            rollout_boards[0] = board
            run_rollout(rollout_boards[0], rollout, rollout_policy)
            margin = 0
            for point in range(CELL_COUNT):
                margin += get_final_owner(rollout_boards[0], point)
            leaf.rollout_score = sign * (margin - context.komi)
        if leaf.source == FROM_NETWORK:
            leaf.batch_index, leaf.symmetry = batch_size, (leaf.entry.key ^ rollout.random) >> 40 & SYMMETRY_COUNT - 1
            batch_size += 1
    return batch_size


@kernel
def write_leaf_planes(
    context: Context, leaves: Records, boards: Records, ladder_stack: LadderStack, planes: Array, komi: Array
) -> None:
    """Write the inputs of this project's networks to `planes` and `komi`, at each leaf's batch index."""
    for index in range(len(leaves)):
        leaf, board = leaves[index], boards[index]
        if leaf.source == FROM_NETWORK:
            write_planes(board, leaf.symmetry, ladder_stack, planes[leaf.batch_index])
            komi[leaf.batch_index] = -context.komi if board.to_move == BLACK else context.komi


@kernel
def store_evaluations(
    context: Context, leaves: Records, boards: Records, logits: Array, values: Array, scores: Array, score_stdevs: Array
) -> None:
    """Copy the network's outputs into the `entry` of each leaf that was in the batch."""
    for index in range(len(leaves)):
        leaf = leaves[index]
        if leaf.source == FROM_NETWORK:
            leaf.entry.value, leaf.entry.score = values[leaf.batch_index], scores[leaf.batch_index]
            leaf.entry.score_stdev = score_stdevs[leaf.batch_index]
            _store_edges(context, boards[index], leaf, logits[leaf.batch_index])


@kernel
def expand_and_back_up(nodes: Records, context: Context, cache: Records, leaves: Records) -> None:
    """Cache each leaf's evaluation, add the edges to its node, and back up its value and score."""
    for leaf in leaves:
        entry, node = leaf.entry, nodes[leaf.path[leaf.depth]]
        if leaf.source == FROM_NETWORK:
            cache[entry.key % len(cache)] = entry
        if leaf.source == FROM_FINAL_SCORE:
            add_evaluation(node, np.sign(leaf.rollout_score), leaf.rollout_score, 0.0)
        elif leaf.source != FROM_TRANSPOSITION:
            if node.edge_count == 0:
                node.edge_count = entry.edge_count
                for edge in range(entry.edge_count):
                    node.moves[edge], node.priors[edge] = entry.moves[edge], entry.priors[edge]
            weight = context.rollout_weight
            value = (1 - weight) * entry.value + weight * np.sign(leaf.rollout_score)
            add_evaluation(node, value, (1 - weight) * entry.score + weight * leaf.rollout_score, entry.score_stdev)
        back_up_path(nodes, context, leaf.path, leaf.depth)


@kernel
def _descend_to_leaf(nodes: Records, context: Context, table: Array, board: Board, history: Array, leaf: Leaf) -> bool:
    """Play moves on `board` down to a new, terminal or transposed node. Returns False at an unevaluated node."""
    game_length = len(history) - MAX_DEPTH
    leaf.path[0] = leaf.depth = ROOT
    leaf.source = FROM_NETWORK
    if nodes[ROOT].edge_count == 0:
        return True
    expected_score = nodes[ROOT].total.score
    while True:
        node, is_root = nodes[leaf.path[leaf.depth]], leaf.depth == 0
        is_forced = context.forces_root_edge and is_root
        edge = context.root_edge if is_forced else select_edge(nodes, node, context, expected_score, is_root)
        move, history_length = node.moves[edge] + 0, game_length + leaf.depth
        is_unlinked = node.children[edge] == NO_CHILD
        # Superko is checked here, because checking every edge at expansion costs more. In a graph, this path may
        # differ from the one that linked the child.
        if is_unlinked or context.graph_search:
            legality = get_move_legality(
                board, move, context.suicide_allowed, context.ko_rule, history[:history_length]
            )
            if legality != LEGAL:
                remove_edge(node, edge)
                continue
        pattern_key = compute_pattern_key(board, context, move) if is_unlinked else NO_KEY
        leaf.moves[leaf.depth] = board.to_move << POINT_BITS | move
        play_move(board, move)
        history[history_length] = get_situation_hash(board)
        leaf.depth += 1
        if is_unlinked:
            position_key = compute_position_key(board, context, history_length)
            node.children[edge] = find_node(nodes, context, table, position_key)
            if node.children[edge] == NO_CHILD:
                leaf.path[leaf.depth] = node.children[edge] = index = add_node(nodes, context)
                nodes[index].position_key, nodes[index].pattern_key = position_key, pattern_key
                register_node(nodes, table, index)
                return True
        leaf.path[leaf.depth], child = node.children[edge], nodes[node.children[edge]]
        expected_score = -expected_score
        if node.edge_visits[edge] + child.in_flight < child.visits:
            leaf.source = FROM_TRANSPOSITION
            return True
        if board.passes >= 2 or leaf.depth == MAX_DEPTH:
            return True
        if child.edge_count == 0:
            return False


@kernel
def _hash_history_inputs(context: Context, board: Board, history: Array) -> int:
    """Return a hash of the consecutive passes, the difference in prisoners and the points that superko forbids."""
    key = board.passes + (board.prisoners[BLACK] - board.prisoners[WHITE] << 8)
    for empty_index in range(board.empty_count):
        point = get_empty_point(board, empty_index)
        if get_move_legality(board, point, context.suicide_allowed, context.ko_rule, history) == SUPERKO:
            key += ZOBRIST[EMPTY, point]
    return key * (ZOBRIST[BLACK, PASS] | 1)


@kernel
def _store_edges(context: Context, board: Board, leaf: Leaf, logits: Array) -> None:
    """Store the most probable legal moves and a pass in `leaf.entry`, with the softmax of `logits` as priors."""
    entry = leaf.entry
    count = 0
    for empty_index in range(board.empty_count):
        point = get_empty_point(board, empty_index)
        logit = logits[get_output_index(point, board.board_size, leaf.symmetry)]
        if count and logit < entry.priors[0] - LOGIT_RANGE:
            continue
        if count == MAX_EDGES - 1 and logit <= entry.priors[count - 1]:
            continue
        if leaf.depth < context.banned_until_depth[board.to_move, point]:
            continue
        if get_local_legality(board, point, False) != LEGAL:
            continue
        # Insertion sort. `entry.priors` holds logits, in descending order, until the softmax below.
        count = min(count + 1, MAX_EDGES - 1)
        index = count - 1
        while index and entry.priors[index - 1] < logit:
            entry.moves[index], entry.priors[index] = entry.moves[index - 1], entry.priors[index - 1]
            index -= 1
        entry.moves[index], entry.priors[index] = point, logit
    entry.moves[count], entry.priors[count] = PASS, logits[board.board_size * board.board_size]
    entry.edge_count = count + 1
    max_logit, prior_sum = max(entry.priors[0], entry.priors[count]), 0.0
    for edge in range(count + 1):
        entry.priors[edge] = math.exp((entry.priors[edge] - max_logit) / context.prior_temperature)
        prior_sum += entry.priors[edge]
    for edge in range(count + 1):
        entry.priors[edge] /= prior_sum
    entry.priors[count] = max(entry.priors[count], MIN_PASS_PRIOR)
