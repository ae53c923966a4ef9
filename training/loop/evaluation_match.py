"""Batched matches between two networks. Openings and ratings are those of the tournament package."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.symmetry import compute_fingerprint
from go_engine.game.game import DEFAULT_KOMI, Game, make_move_array
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.tournament.openings import generate_openings
from go_engine.tournament.ratings import PairResult
from go_engine.tournament.summary import summarise_match
from training.loop.actor_pool import ActorPool, ActorTask
from training.loop.environment import GameStart, Policy, VectorEnv
from training.loop.policies import GumbelSearchPolicy, SamplingPolicy
from training.loop.snapshot import Snapshot

GameOutcome = tuple[float, int]  # The first agent's points, and a hash that identifies duplicate games.

TASK_FRACTION = 0.5  # A match's tasks are this much shorter than training's, because validation must be quick.


@dataclass(frozen=True)
class AgentConfig:
    snapshot: Snapshot
    visits: int = 1  # With 1 visit, the agent samples from the policy head at `temperature`.
    temperature: float = 0.0

    def create_policy(self, env: VectorEnv) -> Policy:
        if self.visits == 1:
            return SamplingPolicy(env, None, self.temperature, self.snapshot.get_evaluator())
        return GumbelSearchPolicy(env, self.snapshot.get_evaluator(), self.visits, explore=False)


def play_match_round(
    actor_pool: ActorPool,
    agents: tuple[AgentConfig, AgentConfig],
    board_size: int,
    stream_name: str,
    round_index: int,
    komi: float = DEFAULT_KOMI,
    max_game_count: int = 200,
) -> list[GameOutcome]:
    """Play at most one short task on each worker. `stream_name` and `round_index` select the openings.

    The outcomes are in pairs. The games of a pair have the same opening, with the colours swapped.
    """
    full_game_count = actor_pool.get_task_game_count(board_size, sum(agent.visits for agent in agents) // 2)
    task_pair_count, pair_count = max(1, int(TASK_FRACTION * full_game_count / 2)), -(-max_game_count // 2)
    first_pairs = range(0, pair_count, task_pair_count)[: actor_pool.executor.worker_count]
    tasks = [
        actor_pool.create_task(
            stream_name, board_size, 2 * min(task_pair_count, pair_count - first), round_index, first
        )
        for first in first_pairs
    ]
    return [outcome for outcomes in actor_pool.run_tasks(_play_game_pairs, tasks, agents, komi) for outcome in outcomes]


def summarise_outcomes(outcomes: list[GameOutcome]) -> dict[str, Any]:
    """Return the first agent's score and Elo difference for the pairs of `play_match_round`."""
    points = [game_points for game_points, _ in outcomes]
    pair_points = map(sum, zip(points[::2], points[1::2], strict=True))
    pair_counts = Counter(PairResult(0, 1, 2, total) for total in pair_points)
    distinct_count = len({game_hash for _, game_hash in outcomes})
    return {"games": len(points), "distinct_games": distinct_count, "points": sum(points)} | summarise_match(
        pair_counts
    )


def _play_game_pairs(
    task: ActorTask, rollout_policy: Array, agents: tuple[AgentConfig, AgentConfig], komi: float
) -> list[GameOutcome]:
    rng = task.create_rng()
    position_evaluator = PositionEvaluator(agents[1].snapshot.get_evaluator(), rollout_policy)
    openings = islice(generate_openings(Game(task.board_size, komi), position_evaluator, rng), task.game_count // 2)
    starts = [GameStart(opening.to_record(), schedule) for opening in openings for schedule in ((0, 1), (1, 0))]
    env = VectorEnv(task.board_size, task.slot_count, rollout_policy, rng)
    outcomes: dict[int, GameOutcome] = {}
    for episode in env.play_games(starts, [agent.create_policy(env) for agent in agents]):
        sign = int(episode.colour_signs[episode.policy_indices == 0][0])
        fingerprint = compute_fingerprint(task.board_size, make_move_array([]), episode.moves)
        outcomes[episode.start_index] = float(sign * np.sign(episode.margin) + 1) / 2, int(sign * fingerprint)
    return [outcomes[index] for index in range(len(starts))]
