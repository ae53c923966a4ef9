"""Deep Q-learning (Mnih et al. 2015), with double Q-learning and n-step returns."""

import copy
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from go_engine.core.arrays import Array
from go_engine.network.torch_backend.device import get_device
from go_engine.tournament.ratings import compute_score_interval
from training.classic.encoding import MaskedObservation
from training.classic.environment import (
    Environment,
    Step,
    generate_episode_returns,
    generate_steps,
    sample_epsilon_greedy_action,
    sample_random_action,
)
from training.classic.q_network import QNetwork, save_q_network
from training.learner import apply_gradients, autocast_bfloat16
from training.trainer import Metrics

ENVIRONMENT_STEPS_PER_UPDATE = 4
UPDATES_PER_TRAIN_STEP = 25  # amortises the trainer's overhead per call
STANDARDISATION_STEP_COUNT = 1000
MAX_GRADIENT_NORM = 10.0
VALIDATION_FRACTION = 0.1  # of the number of test episodes


@dataclass(frozen=True)
class DqnConfig:
    """Hyperparameters, with all steps counted in environment steps."""

    learning_rate: float
    return_steps: int  # the n of the n-step return
    epsilon_annealing_steps: int  # epsilon falls linearly from 1 to final_epsilon over these steps
    final_epsilon: float
    test_epsilon: float
    learning_rate_decay_steps: float = math.inf  # the learning rate is divided by 1 + steps / this value
    batch_size: int = 32
    discount: float = 0.99
    use_replay: bool = True
    replay_capacity: int = 50_000
    min_replay_size: int = 2_000
    use_target_network: bool = True
    target_update_interval: int = 1_000
    seed: int = 0

    def get_epsilon(self, step_count: int) -> float:
        return float(np.interp(step_count, [0, self.epsilon_annealing_steps], [1, self.final_epsilon]))

    def get_stored_settings(self) -> dict[str, Any]:
        """Return the values under their keys in a checkpoint."""
        return {
            "learning_rate": self.learning_rate,
            "return_steps": self.return_steps,
            "annealing_steps": self.epsilon_annealing_steps,
            "final_epsilon": self.final_epsilon,
            "test_epsilon": self.test_epsilon,
            "cooling_steps": self.learning_rate_decay_steps,
            "batch_size": self.batch_size,
            "discount": self.discount,
            "replay": self.use_replay,
            "replay_capacity": self.replay_capacity,
            "replay_minimum": self.min_replay_size,
            "target_network": self.use_target_network,
            "target_delay": self.target_update_interval,
            "seed": self.seed,
        }


# Against a weak opponent nearly every move wins, so the Q-values are close together. A smaller discount factor and a
# decaying learning rate keep their ranking stable.
GO_CONFIG = DqnConfig(
    learning_rate=5e-4,
    return_steps=3,
    epsilon_annealing_steps=10_000,
    final_epsilon=0.1,
    test_epsilon=0.0,
    learning_rate_decay_steps=10_000,
    discount=0.95,
)
# The published Atari scores were measured with this test_epsilon.
ATARI_CONFIG = DqnConfig(
    learning_rate=3e-4, return_steps=5, epsilon_annealing_steps=50_000, final_epsilon=0.02, test_epsilon=0.05
)


class Transition(NamedTuple):
    """An n-step transition. The target for the action is `reward + discount * value(next_observation)`."""

    observation: Array
    action: int
    reward: float
    discount: float  # 0 if the episode terminated within the n steps
    next_observation: Array
    next_action_mask: Array


class ReplayBuffer:
    """The latest `capacity` transitions. They reference shared observations, so each one is stored once."""

    def __init__(self, capacity: int, return_steps: int, discount: float) -> None:
        self.transitions: deque[Transition] = deque(maxlen=capacity)
        self.return_steps, self.discount = return_steps, discount
        self._pending_steps: deque[Step] = deque()  # steps whose n-step return is incomplete

    def add_step(self, step: Step) -> None:
        self._pending_steps.append(step)
        while len(self._pending_steps) >= (1 if step.done else self.return_steps):
            reward = sum(self.discount**offset * pending.reward for offset, pending in enumerate(self._pending_steps))
            discount = 0.0 if step.terminated else self.discount ** len(self._pending_steps)
            first_step = self._pending_steps.popleft()
            self.transitions.append(
                Transition(first_step.state.observation, first_step.action, reward, discount, *step.next_state)
            )

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> list[Transition]:
        return [self.transitions[index] for index in rng.integers(len(self.transitions), size=batch_size)]


class DqnStage:
    def __init__(
        self,
        create_environment: Callable[[], Environment],
        network: QNetwork,
        config: DqnConfig,
        environment_settings: dict[str, Any],
        test_episode_count: int,
        device: str = "cpu",
    ) -> None:
        """`environment_settings` is stored in the checkpoint, so that a run cannot resume in another environment."""
        self.config, self.test_episode_count = config, test_episode_count
        self.stored_settings = {"stage": "dqn"} | environment_settings | config.get_stored_settings()
        self.device = get_device(device)
        self.environment, self.test_environment = create_environment(), create_environment()
        self.network = network.to(self.device)
        self.target_network = copy.deepcopy(network) if config.use_target_network else network
        self.optimiser = torch.optim.Adam(network.parameters(), config.learning_rate, eps=1e-5, fused=True)
        self.validation_episode_count = max(1, round(VALIDATION_FRACTION * test_episode_count))
        self.final_test_cost = test_episode_count / self.validation_episode_count
        self.resolved_options: dict[str, object] = {}
        self.game_count = 0
        self._reset_collection(0)

    def train_step(self, step_index: int, progress: float) -> Metrics:
        config, buffer = self.config, self.replay_buffer
        decay = 1 + self.environment_step_count / config.learning_rate_decay_steps
        self.optimiser.param_groups[0]["lr"] = config.learning_rate / decay
        losses = []
        for _ in range(UPDATES_PER_TRAIN_STEP):
            for _ in range(ENVIRONMENT_STEPS_PER_UPDATE):
                self._collect_step()
            if not config.use_replay:
                if buffer.transitions:
                    losses.append(self._update_network(buffer.transitions))
                buffer.transitions.clear()
            elif len(buffer.transitions) >= config.min_replay_size:
                losses.append(self._update_network(buffer.sample_batch(config.batch_size, self.rng)))
        means = {name: fmean(values) for name, values in [("score", self._recent_returns), ("loss", losses)] if values}
        epsilon = config.get_epsilon(self.environment_step_count)
        return means | {"epsilon": epsilon, "learning_rate": config.learning_rate / decay}

    def run_validation(self) -> Metrics:
        return {"score": fmean(self.run_test_episodes(self.validation_episode_count, self.config.seed + 1))}

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        path = run_directory / "q-network.pt"
        save_q_network(self.network, path)
        returns = self.run_test_episodes(self.test_episode_count, self.config.seed + 2)
        result = {"network": str(path), "environment_steps": self.environment_step_count, "games": len(returns)}
        if self.network.is_go_network:
            win_count = returns.count(1)
            return result | {"wins": win_count, "win_interval": compute_score_interval(win_count, len(returns))}
        return result | {"mean_score": fmean(returns), "standard_error": stdev(returns) / len(returns) ** 0.5}

    def state_dict(self) -> dict[str, Any]:
        """Return the state without the replay buffer, which can take gigabytes and refills quickly."""
        state = {key: component.state_dict() for key, component in self._get_stored_components().items()}
        return state | {"steps": self.environment_step_count, "games": self.game_count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, component in self._get_stored_components().items():
            component.load_state_dict(state[key])
        self.game_count = int(state.get("games", 0))
        self._reset_collection(state["steps"])

    def run_test_episodes(self, episode_count: int, seed: int) -> list[float]:
        """Return the undiscounted, unclipped return of each episode."""
        rng = np.random.default_rng(seed)

        def select_action(state: MaskedObservation) -> int:
            return sample_epsilon_greedy_action(state, self.network.select_greedy_action, self.config.test_epsilon, rng)

        return list(islice(generate_episode_returns(self.test_environment, select_action, seed), episode_count))

    def _get_stored_components(self) -> dict[str, QNetwork | torch.optim.Optimizer]:
        return {"weights": self.network, "target": self.target_network, "optimiser": self.optimiser}

    def _reset_collection(self, environment_step_count: int) -> None:
        """Start a new episode with an empty replay buffer, seeded by the step count so that a resume sees new data."""
        config = self.config
        self.environment_step_count = environment_step_count
        self.rng = np.random.default_rng([config.seed, environment_step_count])
        self.replay_buffer = ReplayBuffer(config.replay_capacity, config.return_steps, config.discount)
        self._steps = generate_steps(self.environment, self._select_training_action, int(self.rng.integers(2**31)))
        self._episode_return = 0.0
        self._recent_returns: deque[float] = deque(maxlen=10)

    def _select_training_action(self, state: MaskedObservation) -> int:
        epsilon = self.config.get_epsilon(self.environment_step_count)
        return sample_epsilon_greedy_action(state, self.network.select_greedy_action, epsilon, self.rng)

    def _collect_step(self) -> None:
        step = next(self._steps)
        self.replay_buffer.add_step(step._replace(reward=float(np.sign(step.reward))))
        self.environment_step_count += 1
        self._episode_return += step.reward
        if step.done:
            self.game_count += 1
            self._recent_returns.append(self._episode_return)
            self._episode_return = 0.0
        if self.config.use_target_network and self.environment_step_count % self.config.target_update_interval == 0:
            self.target_network.load_state_dict(self.network.state_dict())

    def _update_network(self, transitions: Sequence[Transition]) -> float:
        """Take one gradient step, and return the loss."""
        observations, actions, rewards, discounts, next_observations, next_action_masks = (
            torch.from_numpy(np.array(column)).to(self.device) for column in zip(*transitions, strict=True)
        )
        with autocast_bfloat16(self.device):
            q_values = self.network(observations).gather(1, actions[:, None])[:, 0]
            targets = rewards + discounts * self._compute_bootstrap_values(next_observations, next_action_masks)
        loss = functional.huber_loss(q_values, targets.float())
        apply_gradients(loss, self.network, [self.optimiser], MAX_GRADIENT_NORM)
        return loss.item()

    @torch.no_grad()
    def _compute_bootstrap_values(self, observations: Tensor, action_masks: Tensor) -> Tensor:
        """Select actions with the online network and value them with the target network, against overestimation."""
        actions = self.network(observations).masked_fill(~action_masks, -torch.inf).argmax(1, keepdim=True)
        return self.target_network(observations).gather(1, actions)[:, 0]


def create_q_network(environment: Environment, is_go_network: bool, seed: int) -> QNetwork:
    """Return an untrained network whose input is standardised on observations from a random policy."""
    rng = np.random.default_rng(seed)
    steps = generate_steps(environment, lambda state: sample_random_action(state, rng), seed)
    states = [step.next_state for step in islice(steps, STANDARDISATION_STEP_COUNT)]
    network = QNetwork(states[0].observation.shape, len(states[0].action_mask), is_go_network)
    network.fit_standardisation(np.array([state.observation for state in states]))
    return network
