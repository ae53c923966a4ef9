"""Stores the network's ownership for each node, and averages it over a subtree.

A row holds Black's ownership, multiplied by OWNERSHIP_SCALE, in the order of `grid.list_points`.
"""

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.grid import BLACK, MAX_AREA
from go_engine.core.jit import kernel
from go_engine.core.leaves import FROM_CACHE, FROM_FINAL_SCORE, FROM_NETWORK
from go_engine.core.tree import Context

OWNERSHIP_SCALE = 127
MIN_SHARE = 1e-4  # A node with a smaller share of the average stands for its whole subtree.


def allocate_ownership_rows(count: int) -> Array:
    return np.zeros((count, MAX_AREA), np.int8)


@kernel
def copy_known_ownership(leaves: Records, node_rows: Array, cache_rows: Array) -> None:
    """Fill the rows of the `leaves` that need no evaluation. Call it before the lock of `select_leaves` is released."""
    for leaf in leaves:
        if leaf.source == FROM_CACHE:
            _copy_row(cache_rows[leaf.entry.key % len(cache_rows)], node_rows[leaf.path[leaf.depth]])
        elif leaf.source == FROM_FINAL_SCORE:  # The last move was a pass, so the parent has the same stones.
            _copy_row(node_rows[leaf.path[leaf.depth - 1]], node_rows[leaf.path[leaf.depth]])


@kernel
def store_ownership(
    leaves: Records, boards: Records, ownership: Array, output_indices: Array, node_rows: Array, cache_rows: Array
) -> None:
    """Fill the rows of the evaluated `leaves`. `output_indices` is the table from `symmetry.get_output_indices`."""
    for index in range(len(leaves)):
        leaf = leaves[index]
        if leaf.source == FROM_NETWORK:
            row, scale = (
                node_rows[leaf.path[leaf.depth]],
                OWNERSHIP_SCALE * (1 if boards[index].to_move == BLACK else -1),
            )
            for column in range(ownership.shape[1]):
                row[column] = np.rint(scale * ownership[leaf.batch_index, output_indices[leaf.symmetry, column]])
            _copy_row(row, cache_rows[leaf.entry.key % len(cache_rows)])


@kernel
def average_ownership(nodes: Records, context: Context, node_rows: Array, start_index: int) -> Array:
    """Return the means of the ownership and of its square over the visits of a node, with shape [2, MAX_AREA]."""
    moments = np.zeros((2, MAX_AREA))
    # All parents of a node have the same depth, so a breadth-first traversal reaches it with its complete share.
    shares, queue = np.zeros(context.node_count), np.zeros(context.node_count, np.int64)
    shares[start_index], queue[0], queue_start, queue_end = 1, start_index, 0, 1
    while queue_start < queue_end:
        index = queue[queue_start]
        queue_start += 1
        node, own_share = nodes[index], shares[index]
        for edge in range(node.edge_count if shares[index] >= MIN_SHARE else 0):
            if node.edge_visits[edge]:
                child_index, share = node.children[edge], shares[index] * node.edge_visits[edge] / node.visits
                if shares[child_index] == 0:
                    queue[queue_end] = child_index
                    queue_end += 1
                shares[child_index] += share
                own_share -= share
        for column in range(MAX_AREA):
            ownership = node_rows[index, column] * (1 / OWNERSHIP_SCALE)
            moments[0, column] += own_share * ownership
            moments[1, column] += own_share * ownership * ownership
    return moments


@kernel
def _copy_row(source: Array, target: Array) -> None:
    for column in range(MAX_AREA):
        target[column] = source[column]
