"""Fits the rollout policy, a linear softmax over patterns, to recorded moves by maximum likelihood."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from data.dataset import Dataset
from go_engine.core.arrays import Array
from go_engine.core.patterns import FEATURE_COUNT
from go_engine.core.symmetry import SYMMETRY_COUNT
from go_engine.network.rollout_policy import MAX_LOGIT, load_rollout_policy, save_rollout_policy
from training.metrics import measure_rollout_policy
from training.settings import RolloutSettings
from training.trainer import Metrics

ROLLOUT_POLICY_NAME = "rollout.npz"
INITIAL_ACCUMULATOR_VALUE = 4.0  # For Adagrad. It limits the step size for features that have rarely occurred.


class RolloutStage:
    def __init__(self, dataset: Dataset, settings: RolloutSettings) -> None:
        self.dataset = dataset
        self.settings = settings
        self.stored_settings = {"stage": "rollout", "data": dataset.digest, "seed": settings.seed}
        self.logits = torch.zeros(FEATURE_COUNT)
        self.optimiser = torch.optim.Adagrad([self.logits], initial_accumulator_value=INITIAL_ACCUMULATOR_VALUE)

    def train_step(self, step_index: int, progress: float) -> Metrics:
        rng = np.random.default_rng((self.settings.seed, step_index))
        game_indices = rng.choice(self.dataset.get_split_indices("train"), self.settings.games_per_step)
        symmetries = rng.integers(SYMMETRY_COUNT, size=len(game_indices))
        self.logits.grad = torch.zeros(FEATURE_COUNT)
        metrics = measure_rollout_policy(
            self.dataset, game_indices, self.logits.exp().numpy(), symmetries, self.logits.grad.numpy()
        )
        learning_rate = self.settings.learning_rate * min(1, 2 * (1 - progress))
        self.optimiser.param_groups[0]["lr"] = learning_rate
        self.optimiser.step()
        self.logits.clamp_(-MAX_LOGIT, MAX_LOGIT)
        return metrics | {"learning_rate": learning_rate}

    def run_validation(self) -> Metrics:
        return self._measure_policy(self.logits.exp().numpy())

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        path = run_directory / ROLLOUT_POLICY_NAME
        save_rollout_policy(self.logits.numpy(), path)
        return {"rollout_policy": str(path), "validation": self._measure_policy(load_rollout_policy(path))}

    def state_dict(self) -> dict[str, Any]:
        return {"logits": self.logits, "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.logits.copy_(state["logits"])
        self.optimiser.load_state_dict(state["optimiser"])

    def _measure_policy(self, rollout_policy: Array) -> Metrics:
        return measure_rollout_policy(self.dataset, self.dataset.get_split_indices("validation"), rollout_policy)
