"""Go as a Gymnasium environment, and the episode loop that all the classic learners use."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, RESIGN, WHITE, get_colour_sign
from go_engine.core.scoring import compute_area_margin
from go_engine.game.game import DEFAULT_KOMI, Game, IllegalMove
from go_engine.game.rules import CHINESE, Rules
from go_engine.search.players import Player
from go_engine.tournament.referee import MAX_MOVES_PER_POINT
from training.classic.encoding import MaskedObservation, ObservationEncoder
from training.classic.players import RandomPlayer

ALL_STONES_ALIVE_RULES = replace(CHINESE, removes_dead_stones=False)

Environment = gymnasium.Env[Any, Any]
Policy = Callable[[MaskedObservation], int]


class GoEnvironment(gymnasium.Env[Array, int]):
    """Go against a fixed opponent. One step is the agent's move and the opponent's reply.

    Only the terminal step has a reward: 1 for a win, 0 for a draw and -1 for a loss, with every stone counted as
    alive. `info["action_mask"]` marks the legal actions, and an illegal action forfeits the game.
    """

    def __init__(
        self,
        size: int = 5,
        komi: float = DEFAULT_KOMI,
        opponent: Player | None = None,
        colour: int | None = None,
        rules: Rules = ALL_STONES_ALIVE_RULES,
        max_moves: int | None = None,
    ) -> None:
        """By default `opponent` is a RandomPlayer and `colour` is sampled per episode, both seeded by `reset`."""
        self.game = Game(size, komi, rules)
        self._fixed_opponent, self._fixed_colour = opponent, colour
        self._max_moves = max_moves or MAX_MOVES_PER_POINT * size**2
        self._encoder = ObservationEncoder(size)
        self.observation_space = gymnasium.spaces.Box(0, 1, self._encoder.observation_shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self._encoder.action_points))  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.opponent = self._fixed_opponent or RandomPlayer(self.np_random)
        self.colour = self._fixed_colour or (BLACK, WHITE)[self.np_random.integers(2)]
        self._outcome: float | None = None
        self.game.set_initial_position([])
        self.opponent.start_game()
        if self.colour == WHITE:
            self._play_move(self.opponent.choose_move(self.game, cleanup=True))
        return self._get_observation()

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        if self._outcome is None:
            self._play_move(int(self._encoder.action_points[action]))
        if self._outcome is None:
            self._play_move(self.opponent.choose_move(self.game, cleanup=True))
        observation, info = self._get_observation()
        return observation, self._outcome or 0.0, self._outcome is not None, False, info

    def _play_move(self, move: int) -> None:
        forfeit_outcome = -1.0 if self.game.to_move == self.colour else 1.0
        if move == RESIGN:
            self._outcome = forfeit_outcome
            return
        try:
            self.game.play(move)
        except IllegalMove:
            self._outcome = forfeit_outcome
            return
        if self.game.is_over or len(self.game.moves) >= self._max_moves:
            self._outcome = get_colour_sign(self.colour) * float(
                np.sign(compute_area_margin(self.game.board) - self.game.komi)
            )

    def _get_observation(self) -> tuple[Array, dict[str, Any]]:
        observation, action_mask = self._encoder.encode_position(self.game)
        return observation, {"action_mask": action_mask.astype(np.int8)}


class Step(NamedTuple):
    state: MaskedObservation
    action: int
    reward: float
    next_state: MaskedObservation
    terminated: bool
    done: bool  # terminated or truncated


def generate_steps(environment: Environment, policy: Policy, seed: int) -> Iterator[Step]:
    """Yield the steps of an infinite sequence of episodes. `policy` is called lazily, once per step consumed."""
    assert isinstance(environment.action_space, gymnasium.spaces.Discrete)
    default_mask = np.ones(environment.action_space.n, bool)

    def attach_mask(observation: Array, info: dict[str, Any]) -> MaskedObservation:
        return MaskedObservation(observation, info.get("action_mask", default_mask).astype(bool))

    state = attach_mask(*environment.reset(seed=seed))
    while True:
        action = policy(state)
        observation, reward, terminated, truncated, info = environment.step(action)
        step = Step(state, action, float(reward), attach_mask(observation, info), terminated, terminated or truncated)
        yield step
        state = attach_mask(*environment.reset()) if step.done else step.next_state


def generate_episode_returns(environment: Environment, policy: Policy, seed: int) -> Iterator[float]:
    """Yield the undiscounted return of each episode."""
    episode_return = 0.0
    for step in generate_steps(environment, policy, seed):
        episode_return += step.reward
        if step.done:
            yield episode_return
            episode_return = 0.0


def sample_random_action(state: MaskedObservation, rng: np.random.Generator) -> int:
    legal_actions = np.flatnonzero(state.action_mask)
    return int(legal_actions[rng.integers(len(legal_actions))])


def sample_epsilon_greedy_action(
    state: MaskedObservation, greedy_policy: Policy, epsilon: float, rng: np.random.Generator
) -> int:
    return sample_random_action(state, rng) if rng.random() < epsilon else greedy_policy(state)
