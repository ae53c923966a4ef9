"""Monte Carlo evaluation, TD(0) and Q-learning with tables, compared with the exact values of 2x2 Go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import gymnasium
import numpy as np
from matplotlib.figure import Figure

from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK
from training.classic.encoding import MaskedObservation
from training.classic.environment import (
    Environment,
    GoEnvironment,
    Step,
    generate_steps,
    sample_epsilon_greedy_action,
    sample_random_action,
)
from training.classic.players import RandomPlayer
from training.classic.solver import SOLVER_RULES, TOLERANCE, enumerate_states

BOARD_SIZE = 2
KOMI = 1.5  # at 0.5, the random policy's value is 0.002, which a table of zeros would match
DISCOUNT = 0.95  # per move of Black
MAX_MOVES = 1000  # the discounted reward is negligible by then, so the exact values can ignore this limit
# The learning rate is visits ** -LEARNING_RATE_EXPONENT. Below 1, early targets lose weight faster than in a mean.
LEARNING_RATE_EXPONENT = 0.7
EPSILON = 0.6  # with 0.3, the values of rare states are still wrong after 10,000 episodes
SNAPSHOT_COUNT = 40
METHOD_LABELS = {"monte_carlo": "Monte Carlo", "td0": "TD(0)", "q_learning": "Q-learning"}


def compute_q_update(
    value: float, learning_rate: float, reward: float, discount: float, next_values: Sequence[float]
) -> float:
    """Return `value` after one Q-learning update. `next_values` is empty after termination; one entry gives TD(0)."""
    return value + learning_rate * (reward + discount * max(next_values, default=0) - value)


class MonteCarloLearner:
    """Every-visit Monte Carlo evaluation. In all three learners, an observation is a state index."""

    def __init__(self, state_count: int) -> None:
        self.values, self.visits = np.zeros(state_count), np.zeros(state_count, int)
        self._episode: list[Step] = []

    def update_values(self, step: Step) -> None:
        self._episode.append(step)
        discounted_return = 0.0
        while step.done and self._episode:
            earlier_step = self._episode.pop()
            state = earlier_step.state.observation
            discounted_return = earlier_step.reward + DISCOUNT * discounted_return
            self.visits[state] += 1
            self.values[state] += (discounted_return - self.values[state]) / self.visits[state]


class TemporalDifferenceLearner:
    def __init__(self, state_count: int) -> None:
        self.values, self.visits = np.zeros(state_count), np.zeros(state_count, int)

    def update_values(self, step: Step) -> None:
        state = int(step.state.observation)
        self.visits[state] += 1
        next_values = [] if step.terminated else [self.values[int(step.next_state.observation)]]
        learning_rate = self.visits[state] ** -LEARNING_RATE_EXPONENT
        self.values[state] = compute_q_update(self.values[state], learning_rate, step.reward, DISCOUNT, next_values)


class QLearner:
    def __init__(self, state_count: int, action_count: int) -> None:
        self.values, self.visits = np.zeros((state_count, action_count)), np.zeros((state_count, action_count), int)

    def select_greedy_action(self, state: MaskedObservation) -> int:
        return int(np.where(state.action_mask, self.values[state.observation], -np.inf).argmax())

    def update_values(self, step: Step) -> None:
        index = step.state.observation, step.action
        self.visits[index] += 1
        next_state, next_action_mask = step.next_state
        next_values = [] if step.terminated else self.values[next_state, next_action_mask].tolist()
        learning_rate = self.visits[index] ** -LEARNING_RATE_EXPONENT
        self.values[index] = compute_q_update(self.values[index], learning_rate, step.reward, DISCOUNT, next_values)


TabularLearner = MonteCarloLearner | TemporalDifferenceLearner | QLearner


class ReferenceMdp:
    """A Markov decision process with computable values: Black on 2x2 against a uniformly random opponent.

    A policy is [states, actions] of probabilities. Values are meaningful only in states with Black to move.
    """

    def __init__(self) -> None:
        self.states = enumerate_states(BOARD_SIZE)
        self.initial_state = self.states.get_state_index(GoEnvironment(BOARD_SIZE).game)
        self.legal_mask = self.states.legal_mask
        self.uniform_policy = self.legal_mask / np.maximum(self.legal_mask.sum(1, keepdims=True), 1)

    def create_environment(self, rng: np.random.Generator) -> Environment:
        environment = GoEnvironment(
            BOARD_SIZE, KOMI, RandomPlayer(rng, keep_eyes=False), BLACK, SOLVER_RULES, MAX_MOVES
        )
        index_space = gymnasium.spaces.Discrete(len(self.states.keys))
        return gymnasium.wrappers.TransformObservation(
            environment, lambda _: self.states.get_state_index(environment.game), index_space
        )

    def compute_action_values(self, policy: Array | None = None) -> Array:
        """Return the exact action values of `policy`, or of the optimal policy if it is None."""
        states, terminal_mask = self.states, self.states.terminal_mask
        outcomes = np.sign(np.where(states.black_to_move, states.margins, -states.margins) - KOMI)
        values = np.zeros(self.legal_mask.shape)
        while True:
            black_values = self.get_greedy_values(values) if policy is None else (policy * values).sum(1)
            values_after_reply = np.where(terminal_mask, outcomes, DISCOUNT * black_values)
            white_values = (self.uniform_policy * values_after_reply[states.successors]).sum(1)
            old_values = values
            values = np.where(terminal_mask, outcomes, white_values)[states.successors] * self.legal_mask
            if np.abs(values - old_values).max() < TOLERANCE:
                return values

    def compute_state_values(self, policy: Array) -> Array:
        return (policy * self.compute_action_values(policy)).sum(1)

    def get_greedy_values(self, action_values: Array) -> Array:
        return (self.get_greedy_policy(action_values) * action_values).sum(1)

    def get_greedy_policy(self, action_values: Array) -> Array:
        return np.eye(self.legal_mask.shape[1])[np.where(self.legal_mask, action_values, -np.inf).argmax(1)]


@dataclass(frozen=True)
class LearningCurves:
    """The dictionaries have the keys of METHOD_LABELS, and one list entry per entry of `episode_counts`."""

    episode_counts: list[int]
    random_policy_value: float  # exact, in the initial state
    optimal_value: float  # exact, in the initial state
    initial_values: dict[str, list[float]]  # the estimate; for Q-learning, the exact value of its greedy policy
    rms_errors: dict[str, list[float]]  # over the states visited in the whole run


def compute_learning_curves(episode_count: int, seed: int) -> LearningCurves:
    mdp, rng = ReferenceMdp(), np.random.default_rng(seed)
    environment, start = mdp.create_environment(rng), mdp.initial_state
    state_count, action_count = mdp.legal_mask.shape
    episode_counts = np.unique(np.geomspace(1, episode_count, SNAPSHOT_COUNT).round().astype(int)).tolist()
    random_policy_values = mdp.compute_state_values(mdp.uniform_policy)
    optimal_values = mdp.get_greedy_values(mdp.compute_action_values())
    initial_values, rms_errors = {}, {}

    learners = MonteCarloLearner(state_count), TemporalDifferenceLearner(state_count)
    steps = generate_steps(environment, lambda state: sample_random_action(state, rng), seed)
    for method, tables in zip(["monte_carlo", "td0"], _collect_snapshots(learners, steps, episode_counts), strict=True):
        rms_errors[method] = _compute_rms_errors(tables, random_policy_values, learners[0].visits > 0)
        initial_values[method] = [float(table[start]) for table in tables]

    q_learner = QLearner(state_count, action_count)

    def select_action(state: MaskedObservation) -> int:
        return sample_epsilon_greedy_action(state, q_learner.select_greedy_action, EPSILON, rng)

    (tables,) = _collect_snapshots([q_learner], generate_steps(environment, select_action, seed), episode_counts)
    greedy_values = [mdp.get_greedy_values(table) for table in tables]
    rms_errors["q_learning"] = _compute_rms_errors(greedy_values, optimal_values, q_learner.visits.sum(1) > 0)
    initial_values["q_learning"] = [
        float(mdp.compute_state_values(mdp.get_greedy_policy(table))[start]) for table in tables
    ]
    return LearningCurves(
        episode_counts, random_policy_values[start], optimal_values[start], initial_values, rms_errors
    )


def plot_learning_curves(curves: LearningCurves) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    error_axes, value_axes = figure.subplots(1, 2)
    for method, label in METHOD_LABELS.items():
        error_axes.loglog(curves.episode_counts, curves.rms_errors[method], label=label)
        value_axes.semilogx(curves.episode_counts, curves.initial_values[method])
    value_axes.axhline(curves.optimal_value, color="black", linestyle="--", label="exact, optimal policy")
    value_axes.axhline(curves.random_policy_value, color="black", linestyle=":", label="exact, random policy")
    error_axes.set(xlabel="episodes", title="Root mean square error of the state values")
    value_axes.set(xlabel="episodes", title="Initial state: estimates, and Q-learning's greedy return")
    error_axes.legend()
    value_axes.legend()
    return figure


def _collect_snapshots(
    learners: Sequence[TabularLearner], steps: Iterator[Step], episode_counts: list[int]
) -> list[list[Array]]:
    """Train on `steps`, and return a copy of each learner's table after each of `episode_counts` episodes."""
    snapshots: list[list[Array]] = [[] for _ in learners]
    episode_count = 0
    while episode_count < episode_counts[-1]:
        step = next(steps)
        episode_count += step.done
        for learner, tables in zip(learners, snapshots, strict=True):
            learner.update_values(step)
            if step.done and episode_count in episode_counts:
                tables.append(learner.values.copy())
    return snapshots


def _compute_rms_errors(tables: list[Array], exact_values: Array, visited_mask: Array) -> list[float]:
    return [float(np.sqrt(np.mean((table - exact_values)[visited_mask] ** 2))) for table in tables]
