"""Supervised training of every head on recorded games."""

import itertools
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from data.dataset import Dataset
from data.sampler import Batch, Sampler
from go_engine.core.arrays import Array
from go_engine.errors import UserError
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import Network
from training.export import FINAL_NETWORK_NAME, export_network
from training.learner import Learner, OptimiserConfig, compute_head_losses
from training.metrics import measure_network
from training.settings import SupervisedSettings
from training.trainer import Metrics

GENERATED_PREFIX = "own_"  # The prefix of the keys of metrics on generated games.
VALIDATION_BATCH_SIZE = 32
# By default, the size of the validation set depends only on the budget, so that equal budgets give comparable curves.
MIN_VALIDATION_POSITIONS, MAX_VALIDATION_POSITIONS = 256, 4000
VALIDATION_POSITIONS_PER_MINUTE = 100
TRAINING_SAMPLES_PER_VALIDATION_POSITION = 50
SMALL_DATASET_GAME_COUNT = 2000


class SupervisedStage:
    def __init__(
        self,
        dataset: Dataset,
        generated_games: Dataset | None,
        network: Network,
        rollout_policy: Array,
        settings: SupervisedSettings,
    ) -> None:
        self.learner = Learner(network, OptimiserConfig.from_settings(settings))
        self.settings = settings
        board_sizes = sorted(set(settings.board_sizes)) if settings.board_sizes else None
        # The samplers are keyed by the prefix of their metrics.
        datasets = {"": dataset} | ({GENERATED_PREFIX: generated_games} if generated_games else {})
        self.training_samplers, self.validation_samplers = (
            {
                prefix: Sampler(games, games.get_split_indices(split, board_sizes), rollout_policy)
                for prefix, games in datasets.items()
            }
            for split in ("train", "validation")
        )
        paths = settings.dataset_path, settings.generated_games_path
        for path, sampler in zip(paths, self.training_samplers.values(), strict=False):
            for size in board_sizes or ():
                if size not in sampler.games_by_size:
                    raise UserError(f"{path}: it has no training games on {size}x{size}; `generate` can create some")
        self.stored_settings = {
            "stage": "supervised",
            "data": dataset.digest,
            "shape": str(network.architecture),
            "seed": settings.seed,
            "sizes": board_sizes,
        }
        if generated_games:  # A resume may add this key, but may not remove or change it.
            self.stored_settings["own games"] = generated_games.digest
        self.validation_position_count = settings.validation_position_count or _choose_validation_size(settings)
        self.resolved_options = {"validation-positions": self.validation_position_count}
        self.sample_count = 0
        self._batches: Generator[Batch] | None = None

    def train_step(self, step_index: int, progress: float) -> Metrics:
        if self._batches is None:
            self._print_training_set()
            self._batches = self.learner.prefetch_batches(self._sample_batch, itertools.count(step_index))
        batch = next(self._batches)
        self.sample_count += len(batch.planes)
        if self._uses_generated_games(step_index):
            metrics = self.learner.train_on_batch(batch, self.settings.generated_games.get_loss_weights(), progress)
            return {GENERATED_PREFIX + name: value for name, value in metrics.items()}
        outputs, targets = self.learner.run_forward_pass(batch)
        losses = compute_head_losses(outputs, targets)
        metrics = self.learner.train_on_losses(losses, self.settings.loss_weights.to_dict(), progress)
        return {"top1": (outputs.policy.argmax(1) == targets["move"]).float().mean().item()} | metrics

    def run_validation(self) -> Metrics:
        evaluator = TorchEvaluator(self.learner.network)
        metrics: Metrics = {}
        for prefix, sampler in self.validation_samplers.items():
            batches = sampler.iterate_evaluation_batches(self.validation_position_count, VALIDATION_BATCH_SIZE)
            metrics |= {prefix + name: value for name, value in measure_network(evaluator, batches).items()}
        return metrics

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        path = export_network(self.learner.network, run_directory / FINAL_NETWORK_NAME)
        return {"samples": self.sample_count, "network": str(path), "validation": self.run_validation()}

    def state_dict(self) -> dict[str, Any]:
        return self.learner.state_dict() | {"samples": self.sample_count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state)
        self.sample_count = int(state["samples"])

    def close(self) -> None:
        if self._batches:
            self._batches.close()

    def _uses_generated_games(self, step_index: int) -> bool:
        is_due = step_index % self.settings.generated_games.step_interval == 0
        return is_due and GENERATED_PREFIX in self.training_samplers

    def _sample_batch(self, step_index: int) -> Batch:
        sampler = self.training_samplers[GENERATED_PREFIX if self._uses_generated_games(step_index) else ""]
        return sampler.sample_batch(self.learner.config.batch_size, (self.settings.seed, step_index))

    def _print_training_set(self) -> None:
        game_counts = {size: len(games) for size, games in self.training_samplers[""].games_by_size.items()}
        message = "training games: " + ", ".join(f"{count:,} on {size}x{size}" for size, count in game_counts.items())
        if sum(game_counts.values()) < SMALL_DATASET_GAME_COUNT:
            message += "; a long run will overfit so few, and `generate` can create more"
        print(message, file=sys.stderr)


def _choose_validation_size(settings: SupervisedSettings) -> int:
    budget = settings.budget
    position_count = min(
        (budget.minutes or np.inf) * VALIDATION_POSITIONS_PER_MINUTE,
        (budget.steps or np.inf) * settings.batch_size / TRAINING_SAMPLES_PER_VALIDATION_POSITION,
    )
    return int(np.clip(position_count, MIN_VALIDATION_POSITIONS, MAX_VALIDATION_POSITIONS))
