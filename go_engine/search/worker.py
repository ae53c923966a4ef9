"""One thread of a search: selects leaves, evaluates them with the network and backs them up."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from go_engine.core import leaves, tree, tree_ownership
from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.board import BOARD
from go_engine.core.rollout import allocate_rollout_scratch
from go_engine.core.symmetry import get_output_indices

if TYPE_CHECKING:
    from go_engine.search.mcts import Search

_RETRY_SECONDS = 0.0002


class Worker:
    """Holds its thread's scratch memory. It takes the search's lock only to access the tree."""

    def __init__(self, search: Search) -> None:
        self.search = search
        batch_size = search.settings.batch_size
        self.leaves, self.boards = allocate_records(leaves.LEAF, batch_size), allocate_records(BOARD, batch_size)
        self.encoder = search.position_evaluator.create_encoder(batch_size)
        self.rollout_scratch = allocate_rollout_scratch(search.random)

    def run(self, get_remaining_visits: Callable[[], float]) -> None:
        search, game = self.search, self.search.game
        assert game is not None
        self.encoder.set_root(game)
        nodes, context, cache = search.nodes, search.context, search.cache
        ownership_rows = search.node_ownership, search.cache_ownership
        while True:
            with search.lock:
                max_leaf_count = int(min(get_remaining_visits(), len(self.leaves)))
                if max_leaf_count <= 0:
                    return
                leaf_count = leaves.select_leaves(
                    nodes,
                    context,
                    search.table,
                    cache,
                    game.board,
                    search.history,
                    self.leaves[:max_leaf_count],
                    self.boards,
                )
                selected_leaves = self.leaves[:leaf_count]
                if search.stores_ownership:
                    tree_ownership.copy_known_ownership(selected_leaves, *ownership_rows)
                # Pruning moves nodes, so it must wait for in-flight descents. A full tree starts no new ones.
                if leaf_count == 0 and context.node_count == len(nodes) and not nodes[tree.ROOT].in_flight:
                    search.prune_tree()
            if leaf_count == 0:
                time.sleep(_RETRY_SECONDS)
                continue
            ownership = self._evaluate_leaves(selected_leaves)
            with search.lock:
                if search.stores_ownership and ownership is not None:
                    indices = get_output_indices(game.size)
                    tree_ownership.store_ownership(selected_leaves, self.boards, ownership, indices, *ownership_rows)
                leaves.expand_and_back_up(nodes, context, cache, selected_leaves)

    def _evaluate_leaves(self, selected_leaves: Records) -> Array | None:
        """Store the evaluations in `selected_leaves`. Return the batch's ownership, or None if the batch is empty."""
        context, position_evaluator = self.search.context, self.search.position_evaluator
        batch_size = leaves.prepare_leaves(
            context, selected_leaves, self.boards, self.rollout_scratch, position_evaluator.rollout_policy
        )
        if not batch_size:
            return None
        inputs = self.encoder.encode_leaves(context, selected_leaves, self.boards, batch_size)
        evaluation = position_evaluator.evaluator(*inputs)
        outputs = evaluation.policy, evaluation.value, evaluation.score, evaluation.score_deviation
        leaves.store_evaluations(context, selected_leaves, self.boards, *outputs)
        return evaluation.ownership
