"""The hash table that finds a node by its position, for graph search, or by its pattern, for subtree value bias.

The table is a direct-mapped array of node indices. A lookup checks the key in the node itself, so stale slots are
harmless and the table is never cleared. A collision only loses a chance to share.
"""

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.board import ZOBRIST, Board, get_liberty_count, get_recent_move
from go_engine.core.grid import BLACK, EMPTY, NEIGHBOUR_OFFSETS, PASS, SIMPLE_KO, STRIDE, WHITE
from go_engine.core.jit import kernel
from go_engine.core.rules import get_situation_hash
from go_engine.core.tree import NO_CHILD, NO_KEY, Context

SLOTS_PER_NODE = 8
MAX_CYCLE_REGION_SIZE = 11  # KataGo's bound. Repeating a position takes more moves than this in a larger region.
PATTERN_RADIUS = 2  # At most the width of the board's border.

_MULTIPLIER = 0x2545F4914F6CDD1D


def allocate_table(node_count: int) -> Array:
    return np.zeros(SLOTS_PER_NODE * node_count, np.int32)


@kernel
def compute_position_key(board: Board, context: Context, move_count: int) -> int:
    """Return the key under which transpositions share the node of `board`, or NO_KEY if its history may matter.

    The key includes `move_count`, so all paths to a node have the same length and the graph has no cycles.
    """
    if not context.graph_search or board.passes or (context.ko_rule != SIMPLE_KO and _may_start_cycle(board, context)):
        return NO_KEY
    counts = (move_count << 20) + board.prisoners[BLACK] - board.prisoners[WHITE]
    return get_situation_hash(board) ^ ZOBRIST[EMPTY, board.ko] ^ counts * _MULTIPLIER


@kernel
def compute_pattern_key(board: Board, context: Context, move: int) -> int:
    """Return the key of the bias group of `move`, which is yet to be played on `board`, or NO_KEY.

    It covers the player, the move, the previous move, the ko point, and the stones and ataris around the move.
    """
    if not context.value_bias or move == PASS:
        return NO_KEY
    key = ZOBRIST[board.to_move, move] ^ ZOBRIST[EMPTY, get_recent_move(board, 0)] ^ 3 * ZOBRIST[EMPTY, board.ko]
    for row in range(-PATTERN_RADIUS, PATTERN_RADIUS + 1):
        for column in range(-PATTERN_RADIUS, PATTERN_RADIUS + 1):
            point = move + row * STRIDE + column
            key = key * _MULTIPLIER + board.colour[point] + 4 * (get_liberty_count(board, point) == 1)
    return key


@kernel
def find_node(nodes: Records, context: Context, table: Array, position_key: int) -> int:
    """Return the index of the node with `position_key`, or NO_CHILD."""
    if position_key == NO_KEY:
        return NO_CHILD
    index = table[position_key % len(table)] + 0
    return index if index < context.node_count and nodes[index].position_key == position_key else NO_CHILD


@kernel
def register_node(nodes: Records, table: Array, index: int) -> None:
    """Enter the keys of a node in `table`, and add it to its bias group. All lower indices must be registered."""
    node = nodes[index]
    if node.position_key != NO_KEY:
        table[node.position_key % len(table)] = index
    if node.pattern_key != NO_KEY:
        slot = node.pattern_key % len(table)
        if table[slot] < index and nodes[table[slot]].pattern_key == node.pattern_key:
            node.group_leader = nodes[table[slot]].group_leader
        else:
            table[slot] = node.group_leader = index
            node.group_error_sum = node.group_error_weight = 0
        nodes[node.group_leader].group_error_sum += node.error_sum
        nodes[node.group_leader].group_error_weight += node.error_weight


@kernel
def _may_start_cycle(board: Board, context: Context) -> bool:
    """Return whether the chain of the last move and the empty regions that it touches are small together.

    An earlier position can only recur after that chain has been captured, and its region restored.
    """
    region, last_move = context.region_points, get_recent_move(board, 0)
    region[0], size, index = last_move, 1, 0
    while index < size <= MAX_CYCLE_REGION_SIZE:
        for offset in NEIGHBOUR_OFFSETS:
            point = region[index] + offset
            is_in_chain = board.colour[last_move] != EMPTY and board.chain[point] == board.chain[last_move]
            is_new = is_in_chain or board.colour[point] == EMPTY
            for previous_index in range(size):
                is_new &= region[previous_index] != point
            if is_new:
                region[size] = point
                size += 1
        index += 1
    return size <= MAX_CYCLE_REGION_SIZE
