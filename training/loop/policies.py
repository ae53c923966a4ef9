"""The policies that act in a VectorEnv: uniformly random, the policy head, one-ply lookahead and Gumbel search."""

from dataclasses import dataclass

import numpy as np

from go_engine.core import gumbel, leaves, lookahead, tree
from go_engine.core.arrays import Array, allocate_records
from go_engine.core.board import BOARD
from go_engine.core.features import allocate_planes
from go_engine.core.game_batch import BIAS, VALUE_PARAMETER_COUNT, append_move, play_sampled_moves
from go_engine.core.grid import BLACK
from go_engine.core.rollout import UNIFORM_POLICY
from go_engine.core.symmetry import SYMMETRY_COUNT, get_output_indices
from go_engine.game.game import Game
from go_engine.network.evaluator import Evaluator
from go_engine.search.mcts import allocate_contexts, set_rules_and_komi
from go_engine.search.settings import SearchSettings
from training.loop.environment import Policy, VectorEnv, compute_value_logits, get_output_arrays

CACHE_ENTRIES_PER_VISIT = 4  # The cache lets a search reuse the evaluations of the previous moves.
MAX_SEARCH_VALUE = 0.999


@dataclass
class RandomPolicy:
    env: VectorEnv

    def __call__(self, slots: Array) -> None:
        self.env.games.logits[slots] = 0
        play_sampled_moves(self.env.games, slots, 1.0, False, self.env.rng.random(len(slots)))


@dataclass
class SamplingPolicy:
    """Samples from a policy head. Only an `evaluator`'s estimates are recorded, and `prior` replaces its policy."""

    env: VectorEnv
    evaluator: Evaluator | None
    temperature: float
    prior: Evaluator | None = None
    records_policy: bool = False

    def __call__(self, slots: Array) -> None:
        env = self.env
        if self.evaluator:
            env.evaluate_positions(slots, self.evaluator)
        if self.prior:
            env.replace_logits(slots, self.prior)
        play_sampled_moves(env.games, slots, float(self.temperature), self.records_policy, env.rng.random(len(slots)))


@dataclass
class LookaheadPolicy:
    """Plays by one-ply lookahead, and records the improved policy. `prior` replaces the evaluator's policy."""

    env: VectorEnv
    evaluator: Evaluator
    candidate_count: int
    advantage_scale: float
    step_size: float
    prior: Evaluator | None = None

    def __post_init__(self) -> None:
        capacity = self.env.slot_count * self.candidate_count
        offsets, actions = np.zeros(self.env.slot_count + 1, np.int64), np.zeros(capacity, np.int64)
        self.candidates = lookahead.Candidates(offsets, actions, allocate_records(BOARD, capacity))
        self.planes, self.komi = allocate_planes(capacity, self.env.board_size), np.zeros(capacity, np.float32)

    def __call__(self, slots: Array) -> None:
        env = self.env
        env.evaluate_positions(slots, self.evaluator)
        if self.prior:
            env.replace_logits(slots, self.prior)
        # One symmetry serves all candidates, so that the network's asymmetry cancels in their comparison.
        symmetry = int(env.rng.integers(SYMMETRY_COUNT))
        uniform_samples = env.rng.random((len(slots), self.candidate_count))
        count = lookahead.expand_candidates(
            env.games, slots, uniform_samples, symmetry, env.ladder_stack, self.candidates, self.planes, self.komi
        )
        lookahead.play_improved_moves(
            env.games,
            slots,
            self.candidates,
            get_output_indices(env.board_size)[symmetry],
            get_output_arrays(self.evaluator(self.planes[:count], self.komi[:count])),
            float(self.advantage_scale),
            float(self.step_size),
            env.rng.random(len(slots)),
        )
        env.mark_evaluated(slots, self.evaluator)


class GumbelSearchPolicy:
    """Plays by Gumbel search, and records the improved policy and the search's value.

    Gumbel noise affects the final move selection only in the opening. With `explore`, it affects the root's candidate
    moves throughout the game.
    """

    def __init__(self, env: VectorEnv, evaluator: Evaluator, visits: int, explore: bool) -> None:
        self.env = env
        self.evaluator = evaluator
        self.explore = explore
        self.halving_schedule = gumbel.get_halving_schedule(visits)
        game_count = env.slot_count
        contexts, rules_game = allocate_contexts(SearchSettings(rollout_weight=0), game_count), Game(env.board_size)
        for context in contexts:
            set_rules_and_komi(context, rules_game)
        self.trees = gumbel.BatchedTree(
            env.games.boards,
            env.games.move_counts,
            env.games.histories,
            contexts,
            allocate_records(tree.NODE, game_count * (visits + 1)).reshape(game_count, -1),
            allocate_records(leaves.CACHE_ENTRY, game_count * visits * CACHE_ENTRIES_PER_VISIT).reshape(game_count, -1),
            np.zeros((game_count, tree.MAX_EDGES)),
            allocate_records(leaves.LEAF, game_count),
            allocate_records(BOARD, game_count),
        )
        self.planes = allocate_planes(game_count, env.board_size)
        self.komi = np.zeros(game_count, np.float32)

    def __call__(self, slots: Array) -> None:
        env, games, trees = self.env, self.env.games, self.trees
        for slot in slots[trees.contexts["komi"][slots] != env.komi[slots]]:  # Cached values depend on komi.
            trees.contexts["komi"][slot], trees.caches[slot]["edge_count"] = env.komi[slot], 0
        move_indices = games.move_counts[slots]
        is_opening = (move_indices < env.board_size)[:, None]
        trees.noise[slots] = env.rng.gumbel(size=(len(slots), tree.MAX_EDGES)) * (self.explore | is_opening)
        self._run_search(slots)
        trees.noise[slots] *= is_opening
        points, values, actions, probabilities = gumbel.compute_search_results(trees, slots)
        np.add.at(games.policies, (slots[:, None], move_indices[:, None], actions), probabilities)
        if self.explore:  # Shift each estimate's value curve so that it has the search's value at the game's komi.
            env.evaluate_positions(slots, self.evaluator)
            black_values = np.where(games.boards["to_move"][slots] == BLACK, values, -values)
            search_logits = np.arctanh(black_values.clip(-MAX_SEARCH_VALUE, MAX_SEARCH_VALUE))
            network_logits = compute_value_logits(games.estimates[slots, move_indices], env.komi[slots])
            max_logit = np.arctanh(MAX_SEARCH_VALUE)
            shifts = search_logits - network_logits.clip(-max_logit, max_logit)
            games.estimates[slots, move_indices, BIAS - VALUE_PARAMETER_COUNT] += shifts
        for slot, point in zip(slots.tolist(), points.tolist(), strict=True):
            append_move(games, slot, point)

    def _run_search(self, slots: Array) -> None:
        env, trees = self.env, self.trees
        # These placeholders are passed, but not read, while every leaf is a cache hit.
        logits, values, scores = np.zeros((1, 1), np.float32), self.komi, self.komi
        for considered_visits in self.halving_schedule:
            leaf_count = gumbel.select_round_leaves(
                trees,
                slots,
                considered_visits,
                env.ladder_stack,
                env.rollout_scratch,
                UNIFORM_POLICY,
                self.planes,
                self.komi,
            )
            if leaf_count:
                logits, values, scores, *_ = self.evaluator(self.planes[:leaf_count], self.komi[:leaf_count])
            gumbel.back_up_round(trees, slots, logits, values, scores)


@dataclass
class ResigningPolicy:
    """Uses the cheap `fallback` in settled positions, except in the games that `is_played_out` selects."""

    env: VectorEnv
    evaluator: Evaluator
    policy: Policy
    fallback: Policy
    is_played_out: Array  # By the index of the game's start.

    def __call__(self, slots: Array) -> None:
        env = self.env
        env.evaluate_positions(slots, self.evaluator)
        is_resigned = find_settled_positions(
            env.games.estimates[slots, env.games.move_counts[slots]], env.config.resign_threshold
        )
        is_resigned &= ~self.is_played_out[env.start_indices[slots]]
        for policy, policy_slots in (self.policy, slots[~is_resigned]), (self.fallback, slots[is_resigned]):
            if len(policy_slots):
                policy(policy_slots)


def find_settled_positions(estimates: Array, threshold: float) -> Array:
    """Return True for each estimate in which the magnitude of every point's ownership exceeds `threshold`."""
    is_settled: Array = np.abs(estimates[:, :-VALUE_PARAMETER_COUNT]).min(1) > threshold
    return is_settled
