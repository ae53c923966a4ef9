"""Multithreaded Monte Carlo tree search: worker threads, search limits, pruning and tree reuse between moves."""

import functools
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from go_engine.core import backup, leaves, pruning, tree, tree_ownership
from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.grid import CELL_COUNT, MAX_AREA, PASS, get_colour_sign, get_opponent, list_points, unpack_move
from go_engine.core.node_table import allocate_table
from go_engine.core.symmetry import SYMMETRY_COUNT
from go_engine.game.game import Game, make_move_array
from go_engine.search.analysis import LCB_VISIT_FRACTION, MAX_VARIATION_LENGTH, Analysis, Ownership, analyse_tree
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import MoveRestriction, SearchLimits, SearchSettings
from go_engine.search.worker import Worker

CACHE_ENTRY_COUNT = 1 << 13
BOOSTED_PRIOR_FRACTION = 0.3  # The fraction of the root's prior that is reserved for `boosted_moves`.
# A change of any other setting invalidates the tree.
_TREE_PRESERVING_SETTINGS = {
    "threads",
    "batch_size",
    "exploration",
    "variance_exploration",
    "first_play_reduction",
    "wide_root_noise",
    "lower_bound_selection",
}


def allocate_contexts(settings: SearchSettings, count: int) -> Records:
    contexts = allocate_records(tree.CONTEXT, count)
    _set_parameters(contexts, settings)
    return contexts


def set_rules_and_komi(context: tree.Context, game: Game) -> None:
    context.komi = game.area_komi
    context.score_scale = game.size
    context.ko_rule, context.suicide_allowed = game.rules.ko, game.rules.suicide
    context.removes_dead_stones = game.rules.removes_dead_stones


class Search:
    def __init__(
        self, position_evaluator: PositionEvaluator, settings: SearchSettings, random: np.random.Generator
    ) -> None:
        self.position_evaluator = position_evaluator
        self.random = random
        self.lock = threading.Lock()
        self.cache = allocate_records(leaves.CACHE_ENTRY, CACHE_ENTRY_COUNT)
        self.context = allocate_contexts(settings, 1)[0]
        self.context.has_history_inputs = position_evaluator.uses_katago_features
        self.settings, self.stores_ownership = settings, False
        self._allocate_tree()
        self._create_workers()

    def configure(self, settings: SearchSettings) -> None:
        """Replace the settings between two searches. Call `set_root` before the next one."""
        changed_names = {name for name, value in vars(settings).items() if value != getattr(self.settings, name)}
        self.settings = settings
        _set_parameters(self.context, settings)
        if changed_names & {"threads", "batch_size"}:
            self._executor.shutdown()
            self._create_workers()
        if changed_names - _TREE_PRESERVING_SETTINGS:
            self._allocate_tree()

    def enable_ownership(self) -> None:
        """Store each node's ownership from the next `set_root` on. The first call discards the tree."""
        if not self.stores_ownership:
            self.stores_ownership = True
            self._allocate_tree()

    def clear_tree(self) -> None:
        """Invalidate the tree and the evaluation cache, so that no state carries over to another game."""
        self.cache["edge_count"] = 0  # Reallocating would cost a page fault for nearly every evaluation.
        self.game: Game | None = None

    @property
    def visits(self) -> int:
        return int(self.nodes[tree.ROOT].visits)

    def get_visit_lead(self) -> float:
        """Return the number of visits that another move needs before it can be chosen over the most visited one."""
        max_visits, second_visits = tree.get_top_edge_visits(self.nodes)
        return (LCB_VISIT_FRACTION if self.settings.lower_bound_selection else 1) * max_visits - second_visits

    def get_analysis(self, max_variation_length: int = MAX_VARIATION_LENGTH) -> Analysis:
        return analyse_tree(
            self.nodes,
            self.context,
            self._root_policy,
            self._root_evaluation,
            self.settings.lower_bound_selection,
            max_variation_length,
        )

    def get_ownership(self, move: int | None = None) -> Ownership:
        """Return the ownership over the subtree of `move`, or over the whole tree if it is None or has no visits."""
        assert self.game is not None
        assert self.stores_ownership, "enable_ownership must be called before set_root"
        index, visits = self._get_edges_by_move(tree.ROOT).get(move, (tree.ROOT, 0))
        moments = tree_ownership.average_ownership(
            self.nodes, self.context, self.node_ownership, index if visits else tree.ROOT
        )
        mean, mean_square = point_moments = np.zeros((2, CELL_COUNT))
        point_moments[:, _get_point_array(self.game.size)] = moments[:, : self.game.size**2]
        return Ownership(get_colour_sign(self.game.to_move) * mean, np.sqrt(np.maximum(mean_square - mean**2, 0)))

    def prune_tree(self) -> None:
        self._move_ownership_rows(pruning.prune_tree(self.nodes, self.context, self.table))

    def set_root(
        self,
        game: Game,
        restrictions: Sequence[MoveRestriction] = (),
        boosted_moves: Sequence[int] = (),
        symmetry: int | None = None,
        focus: Mapping[int, float] | None = None,
    ) -> None:
        """Evaluate `game` as the new root, reusing its subtree if the tree contains one.

        `boosted_moves` get extra prior, so that they are visited. A `symmetry` of None selects a random one.
        `focus` maps moves to the fractions of the prior that are reserved for them, which must sum to less than 1.
        """
        self._reuse_tree(game, _compute_ban_depths(restrictions))
        self.game = game.copy()
        self.history = make_move_array(game.situation_hashes + [0] * leaves.MAX_DEPTH)
        set_rules_and_komi(self.context, game)
        self._root_evaluation = evaluation = self.position_evaluator.evaluate_position(
            game, int(self.random.integers(SYMMETRY_COUNT)) if symmetry is None else symmetry
        )
        score_variance = self.settings.score_variance_weight * evaluation.score_deviation**2
        self.context.score_scale = math.sqrt(self.context.score_scale**2 + score_variance)
        if self.stores_ownership:
            scale = get_colour_sign(game.to_move) * tree_ownership.OWNERSHIP_SCALE
            self.node_ownership[tree.ROOT, : game.size**2] = np.rint(
                scale * evaluation.ownership[_get_point_array(game.size)]
            )
        legal_mask = game.get_legal_move_mask()
        self._root_policy = np.where(legal_mask, _compute_softmax(np.where(legal_mask, evaluation.logits, -np.inf)), -1)
        allowed_mask = legal_mask & (self.context.banned_until_depth[game.to_move] == 0)
        allowed_mask[PASS] |= not allowed_mask.any()
        logits = np.where(allowed_mask, evaluation.logits / self.settings.prior_temperature, -np.inf)
        priors = _compute_softmax(logits)
        if boosted_moves := [move for move in boosted_moves if allowed_mask[move]]:
            priors *= 1 - BOOSTED_PRIOR_FRACTION
            priors[boosted_moves] += BOOSTED_PRIOR_FRACTION * _compute_softmax(logits[boosted_moves])
        if focus := {move: fraction for move, fraction in (focus or {}).items() if allowed_mask[move]}:
            priors *= 1 - sum(focus.values())
            priors[list(focus)] += list(focus.values())
        moves = np.argsort(-priors if boosted_moves or focus else -logits, kind="stable")[: tree.MAX_EDGES]
        self._set_root_edges(moves[allowed_mask[moves]], priors)

    def run(
        self, limits: SearchLimits, is_interrupted: Callable[[], bool] = lambda: False, stop_early: bool = False
    ) -> None:
        """Search until a limit is reached or `is_interrupted` returns True. `limits.visits` includes reused visits.

        `is_interrupted` is called with the lock held, so it may read the tree. With `stop_early`, a timed search ends
        as soon as no move can overtake the most visited one in the remaining time.
        """
        start_time, initial_visits = time.monotonic(), self.visits
        stop_event = threading.Event()
        visits, in_flight = self.nodes["visits"], self.nodes["in_flight"]  # Record attribute access is slow.

        def get_remaining_visits() -> float:
            root_visits, elapsed_seconds = visits.item(tree.ROOT), time.monotonic() - start_time
            if elapsed_seconds >= limits.seconds or stop_event.is_set() or is_interrupted():
                return 0
            if stop_early and elapsed_seconds > limits.seconds / 10:
                projected_visits = (root_visits - initial_visits) * (limits.seconds / elapsed_seconds - 1)
                if self.get_visit_lead() > projected_visits > 0:
                    return 0
            return float(min(limits.visits, tree.MAX_VISITS) - root_visits - in_flight.item(tree.ROOT))

        def run_worker(worker: Worker) -> None:
            try:
                worker.run(get_remaining_visits)
            finally:
                stop_event.set()  # After an exception, other workers would wait forever for this one's descents.

        futures = [self._executor.submit(run_worker, worker) for worker in self._workers[1:]]
        try:
            run_worker(self._workers[0])
        finally:
            wait(futures)  # A worker that outlived this call would write into the next search's tree.
        for future in futures:
            future.result()

    def _allocate_tree(self) -> None:
        """Divide `settings.tree_megabytes` among the nodes, their table and their ownership."""
        node_bytes = tree.NODE.itemsize + allocate_table(1).nbytes + MAX_AREA * self.stores_ownership
        capacity = (self.settings.tree_megabytes << 20) // node_bytes
        self.nodes, self.table = allocate_records(tree.NODE, capacity), allocate_table(capacity)
        self.node_ownership = tree_ownership.allocate_ownership_rows(capacity * self.stores_ownership)
        self.cache_ownership = tree_ownership.allocate_ownership_rows(CACHE_ENTRY_COUNT * self.stores_ownership)
        self.clear_tree()

    def _create_workers(self) -> None:
        self._workers = [Worker(self) for _ in range(self.settings.threads)]
        self._executor = ThreadPoolExecutor(self.settings.threads)

    def _move_ownership_rows(self, old_indices: Array) -> None:
        if self.stores_ownership:
            self.node_ownership[: len(old_indices)] = self.node_ownership[old_indices]

    def _reuse_tree(self, game: Game, ban_depths: Array) -> None:
        previous = self.game
        is_compatible = (
            previous is not None
            and (previous.size, previous.rules) == (game.size, game.rules)
            and (previous.komi, previous.area_komi) == (game.komi, game.area_komi)
            and np.array_equal(ban_depths, self.context.banned_until_depth)
            # Ban depths are relative to the root, so a restricted tree is invalid for any other root.
            and (previous.moves == game.moves or not ban_depths.any())
        )
        if not is_compatible:
            self.clear_tree()
        self.context.banned_until_depth, self.context.restricted_depth = ban_depths, ban_depths.max()
        new_root = self._find_node(game)
        if new_root is None or self.nodes[tree.ROOT].in_flight:  # An exception or Ctrl-C can leave descents in flight.
            self.context.node_count = 0
            tree.add_node(self.nodes, self.context)
        elif new_root != tree.ROOT:
            self._move_ownership_rows(pruning.keep_subtree(self.nodes, self.context, self.table, new_root))

    def _find_node(self, game: Game) -> int | None:
        """Return the index of the node for `game`, or None if the tree does not contain it."""
        previous = self.game
        if previous is None or previous.stones != game.stones or game.moves[: len(previous.moves)] != previous.moves:
            return None
        index, to_move = tree.ROOT, previous.to_move
        for colour, point in map(unpack_move, game.moves[len(previous.moves) :]):
            index, _ = self._get_edges_by_move(index).get(point, (tree.NO_CHILD, 0))
            if colour != to_move or index == tree.NO_CHILD:
                return None
            to_move = get_opponent(to_move)
        return index if to_move == game.to_move else None

    def _get_edges_by_move(self, index: int) -> dict[int | None, tuple[int, int]]:
        """Return the child's index and the visits of each edge of a node."""
        node = self.nodes[index]
        edges = zip(node.children.tolist(), node.edge_visits.tolist(), strict=True)
        return dict(zip(node.moves[: node.edge_count].tolist(), edges, strict=False))

    def _set_root_edges(self, moves: Array, priors: Array) -> None:
        """Replace the root's edges with `moves`, and recompute its statistics from the children that remain."""
        edges_by_move, root = self._get_edges_by_move(tree.ROOT), self.nodes[tree.ROOT]
        edges = np.array([edges_by_move.get(move, (tree.NO_CHILD, 0)) for move in moves.tolist()])
        root.edge_count = count = len(moves)
        root.moves[:count], root.priors[:count] = moves, priors[moves]
        root.children[:count], root.edge_visits[:count] = edges.T
        evaluation = self._root_evaluation
        backup.reset_root(self.nodes, self.context, evaluation.value, evaluation.score, evaluation.score_deviation)


def _set_parameters(contexts: Records, settings: SearchSettings) -> None:
    for name, _ in tree.PARAMETER_FIELDS:
        contexts[name] = getattr(settings, name)


@functools.cache
def _get_point_array(size: int) -> Array:
    return np.array(list_points(size))


def _compute_softmax(logits: Array) -> Array:
    return np.exp(logits - np.logaddexp.reduce(logits))


def _compute_ban_depths(restrictions: Sequence[MoveRestriction]) -> Array:
    """Return the value of the context's `banned_until_depth` for `restrictions`."""
    ban_depths = np.zeros((3, CELL_COUNT), np.int32)
    for restriction in restrictions:
        banned_mask = np.isin(np.arange(CELL_COUNT), list(restriction.points), invert=restriction.is_allowlist)
        depth = min(restriction.depth, leaves.MAX_DEPTH + 1)
        ban_depths[restriction.colour, banned_mask] = np.maximum(ban_depths[restriction.colour, banned_mask], depth)
    return ban_depths
