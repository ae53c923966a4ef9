"""An actor's task: playing a round of training games, and converting them to examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from data.examples import Examples
from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK
from go_engine.game.record import GameRecord
from go_engine.network.evaluator import Evaluator, SplitEvaluator
from training.loop.actor_pool import ActorTask
from training.loop.environment import (
    Episode,
    GameStart,
    Policy,
    VectorEnv,
    compute_value_logits,
    get_area_komi,
    get_next_colour,
)
from training.loop.policies import (
    GumbelSearchPolicy,
    LookaheadPolicy,
    RandomPolicy,
    ResigningPolicy,
    SamplingPolicy,
    find_settled_positions,
)
from training.loop.settings import LoopConfig
from training.loop.snapshot import Snapshot
from training.loop.targets import build_examples

LEARNER, OPENING, RANDOM, OPPONENT = range(4)  # The indices of a round's policies.
OPENING_TEMPERATURE = 1.0
POST_RESIGNATION_TEMPERATURE = 0.3


@dataclass(frozen=True)
class RoundNetworks:
    learner: Snapshot
    prior: Snapshot | None = None  # Replaces the learner's policy head after the opening.
    opponent: Snapshot | None = None  # Plays one colour of each game.


class RoundResult(NamedTuple):
    examples: Examples
    learner_outcomes: list[float]  # 1 for each win against the opponent, 0.5 for a draw and 0 for a loss.
    false_resignations: list[bool]  # For each settled game that was played out: whether its winner changed.


def play_round(
    task: ActorTask,
    rollout_policy: Array,
    networks: RoundNetworks,
    records: Sequence[GameRecord],
    config: LoopConfig,
) -> RoundResult:
    """Play one game from each of `records`."""
    rng = task.create_rng()
    env = VectorEnv(task.board_size, task.slot_count, rollout_policy, rng, config.termination)
    is_played_out = rng.random(len(records)) < config.termination.played_out_share
    learner_signs = rng.permutation(np.resize([1, -1], len(records) + 1))  # The extra one balances odd rounds.
    starts = [
        GameStart(record, _create_schedule(env, record, config, sign if networks.opponent else 0))
        for record, sign in zip(records, learner_signs, strict=False)
    ]
    episodes = list(env.play_games(starts, _create_policies(env, networks, config, is_played_out)))
    outcomes = [float(learner_signs[episode.start_index] * np.sign(episode.margin) + 1) / 2 for episode in episodes]
    false_resignations = [
        bool(values[0] * episode.margin < 0)
        for episode in episodes
        if is_played_out[episode.start_index] and len(values := _get_settled_values(episode, config))
    ]
    examples = build_examples(episodes, LEARNER, config, rng)
    return RoundResult(examples, outcomes if networks.opponent else [], false_resignations)


def _create_policies(env: VectorEnv, networks: RoundNetworks, config: LoopConfig, is_played_out: Array) -> list[Policy]:
    evaluator, prior = networks.learner.get_evaluator(), networks.prior.get_evaluator() if networks.prior else None
    policy: Policy
    if config.method in ("sample", "reinforce"):
        policy = SamplingPolicy(env, evaluator, config.temperature, prior, config.method == "reinforce")
    else:
        if config.method == "lookahead":
            policy = LookaheadPolicy(
                env, evaluator, config.candidate_count, config.advantage_scale, config.step_size, prior
            )
        else:
            search_evaluator = cast(Evaluator, SplitEvaluator(prior, evaluator)) if prior else evaluator
            policy = GumbelSearchPolicy(env, search_evaluator, config.visits, explore=True)
        fallback = SamplingPolicy(env, evaluator, POST_RESIGNATION_TEMPERATURE)
        policy = ResigningPolicy(env, evaluator, policy, fallback, is_played_out)
    policies: list[Policy] = [policy, SamplingPolicy(env, evaluator, OPENING_TEMPERATURE), RandomPolicy(env)]
    if networks.opponent:
        policies.append(SamplingPolicy(env, None, config.temperature, networks.opponent.get_evaluator()))
    return policies


def _create_schedule(env: VectorEnv, record: GameRecord, config: LoopConfig, learner_sign: int) -> Array:
    """Return the policy of each move. `learner_sign` is 1 if the learner is Black, -1 if White, and 0 if both."""
    rng, starts = env.rng, config.starts
    schedule = np.full(env.move_limit - len(record.moves), LEARNER)
    if learner_sign:
        schedule[int((get_next_colour(record) == BLACK) == (learner_sign > 0)) :: 2] = OPPONENT
    # Squaring favours short openings, because their moves yield no training position.
    opening_length = 0 if record.moves else int(rng.random() ** 2 * starts.opening_fraction * env.board_size**2)
    schedule[:opening_length] = OPENING
    if rng.random() < starts.random_move_share:
        schedule[opening_length : opening_length + 1] = RANDOM
    return schedule


def _get_settled_values(episode: Episode, config: LoopConfig) -> Array:
    is_settled = find_settled_positions(episode.estimates, config.termination.resign_threshold)
    return compute_value_logits(episode.estimates[is_settled], get_area_komi(episode.record))
