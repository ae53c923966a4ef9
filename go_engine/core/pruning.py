"""Frees nodes: those outside the subtree of a new root, or the least visited ones when the array is full.

Both change node indices, so no descent may be in flight. Both return the previous index of each remaining node.
"""

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.jit import kernel
from go_engine.core.node_table import register_node
from go_engine.core.tree import NO_CHILD, NO_KEY, ROOT, Context


@kernel
def keep_subtree(nodes: Records, context: Context, table: Array, new_root: int) -> Array:
    """Move `new_root` and then its descendants, in order, to the start of `nodes`, and free all other nodes."""
    new_indices = np.zeros(context.node_count, np.int64)  # Nonzero for a descendant.
    old_indices = np.zeros(context.node_count, np.int64)  # First serves as the stack of a depth-first traversal.
    old_indices[0], stack_size = new_root, 1
    while stack_size:
        stack_size -= 1
        node = nodes[old_indices[stack_size]]
        for edge in range(node.edge_count):
            if node.children[edge] != NO_CHILD and not new_indices[node.children[edge]]:
                new_indices[node.children[edge]], old_indices[stack_size] = 1, node.children[edge]
                stack_size += 1
    old_indices[ROOT], kept_count = new_root, 1
    for index in range(context.node_count):
        if new_indices[index]:
            new_indices[index], old_indices[kept_count] = kept_count, index
            kept_count += 1
    for index in range(kept_count):
        nodes[index] = nodes[old_indices[index]]
        for edge in range(nodes[index].edge_count):
            nodes[index].children[edge] = new_indices[nodes[index].children[edge]]
        register_node(nodes, table, index)
    context.node_count = kept_count
    return old_indices[:kept_count]


def prune_tree(nodes: Records, context: Context, table: Array) -> Array:
    """Free at least half of the nodes below the root's children, starting with the least visited subtrees.

    Every remaining node keeps its visits and statistics.
    """
    _detach_children(nodes, context, int(np.median(_list_parent_visits(nodes, context))))
    return keep_subtree(nodes, context, table, ROOT)


@kernel
def _list_parent_visits(nodes: Records, context: Context) -> Array:
    """Return the visit count of each node's most visited parent, or 0 for a node without a parent."""
    parent_visits = np.zeros(context.node_count, np.int64)
    for index in range(context.node_count):
        node = nodes[index]
        for edge in range(node.edge_count):
            if node.children[edge] != NO_CHILD:
                parent_visits[node.children[edge]] = max(parent_visits[node.children[edge]], node.visits)
    return parent_visits


@kernel
def _detach_children(nodes: Records, context: Context, max_visits: int) -> None:
    """Unlink the children of every node, except the root, that has at most `max_visits` visits."""
    for index in range(ROOT + 1, context.node_count):
        node = nodes[index]
        if node.own_visits < node.visits <= max_visits:
            # `own` now summarises a subtree, so it no longer measures or needs the correction of a network's error.
            node.own, node.own_visits, node.pattern_key = node.total, node.visits, NO_KEY
            node.children_weight = 0
        if node.visits <= max_visits:
            for edge in range(node.edge_count):
                node.children[edge], node.edge_visits[edge] = NO_CHILD, 0
