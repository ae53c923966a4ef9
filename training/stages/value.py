"""Fits the value head to generated games, while updates on recorded games preserve the policy head."""

from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from data.dataset import Dataset
from data.replay import ReplayBuffer
from data.sampler import Sampler
from go_engine.network.evaluator import Evaluator
from go_engine.network.torch_backend.model import Network
from training.checkpoint import copy_network
from training.loop.actor import RoundResult
from training.loop.actor_learner import ActorLearnerStage
from training.loop.actor_pool import ActorPool
from training.loop.settings import ValueSettings
from training.loop.snapshot import Snapshot, create_evaluator
from training.metrics import measure_network, measure_value_errors
from training.trainer import Metrics

HELD_OUT_ROUND_INTERVAL = 11  # It is prime, so that the held-out rounds cover every board size in the rotation.
HELD_OUT_GAME_COUNT = 600
VALIDATION_POSITION_COUNT = 600
VALIDATION_BATCH_SIZE = 128
INTERPOLATION_WEIGHTS = (1.0, 0.5, 0.25, 0.0)
CROSS_ENTROPY_TOLERANCE = 0.02  # About the standard error of a difference on VALIDATION_POSITION_COUNT positions.


class ValueStage(ActorLearnerStage):
    stage_name = "value"
    final_test_cost = 2.5

    def __init__(self, settings: ValueSettings, network: Network, actor_pool: ActorPool, dataset: Dataset) -> None:
        super().__init__(settings, network, actor_pool, dataset)
        self.reinforced_path = settings.reinforced_network
        self.has_prior = False
        self.validation_sampler = Sampler(dataset, dataset.get_split_indices("validation"))
        self.held_out_buffer = ReplayBuffer(self.run_directory / "held-out")

    @cached_property
    def prior_snapshot(self) -> Snapshot | None:
        """The reinforced policy, from the run's own copy so that later changes to the original have no effect."""
        copy_path, device = self.run_directory / "players/reinforced", self.actor_pool.device
        if self.game_count == 0:  # Before the first round, an interruption may have left the copy incomplete.
            self.has_prior = self.reinforced_path is not None
            if self.reinforced_path:
                Snapshot.load(self.reinforced_path, device)  # Validates the file before it is copied.
                copy_network(self.reinforced_path, copy_path)
        return Snapshot.load_either_format(copy_path, device) if self.has_prior else None

    def get_prior_snapshot(self) -> Snapshot | None:
        return self.prior_snapshot

    def add_round(self, round_index: int, result: RoundResult) -> None:
        if round_index % HELD_OUT_ROUND_INTERVAL == 1 and self.held_out_buffer.game_count < HELD_OUT_GAME_COUNT:
            self.held_out_buffer.add_round(result.examples, HELD_OUT_GAME_COUNT)
        else:
            super().add_round(round_index, result)

    def run_validation(self) -> Metrics:
        evaluator = create_evaluator(self.average_network, self.learner.config.device)
        return self._measure_values(evaluator) | self._measure_policy(evaluator)

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        """Export the network, interpolated towards the initial one until its validation cross-entropy is no worse."""
        device = self.learner.config.device
        initial_metrics = self._measure_policy(create_evaluator(self.initial_network, device))
        for interpolation_weight in INTERPOLATION_WEIGHTS:
            network = self._interpolate_network(interpolation_weight)
            evaluator = create_evaluator(network, device)
            final_metrics = self._measure_policy(evaluator) if interpolation_weight else initial_metrics
            if (
                final_metrics.get("cross_entropy", 0)
                <= initial_metrics.get("cross_entropy", 0) + CROSS_ENTROPY_TOLERANCE
            ):
                break
        return self.export_result(network) | {
            "share_of_change_kept": interpolation_weight,
            "policy_before": initial_metrics,
            "policy_after": final_metrics,
            "validation": self._measure_values(evaluator),
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"held_out": self.held_out_buffer.state_dict(), "has_prior": self.has_prior}

    def restore_state(self, state: dict[str, Any]) -> None:
        super().restore_state(state)
        self.held_out_buffer.load_state_dict(state["held_out"])
        self.has_prior = bool(state["has_prior"])

    @torch.no_grad()
    def _interpolate_network(self, weight: float) -> Network:
        """Return the initial network, with the trunk and the policy head moved by `weight` towards the trained ones.

        The ownership and value heads are the trained ones, because no point's policy logit depends on them.
        """
        network = deepcopy(self.initial_network)
        heads = network.ownership_hidden, network.ownership_output, network.value_head_hidden, network.value_head_output
        head_parameter_ids = {id(parameter) for layer in heads for parameter in layer.parameters()}
        for parameter, trained in zip(network.parameters(), self.average_network.parameters(), strict=True):
            parameter.lerp_(trained.cpu(), 1.0 if id(parameter) in head_parameter_ids else weight)
        return network

    def _measure_policy(self, evaluator: Evaluator) -> Metrics:
        batches = self.validation_sampler.iterate_evaluation_batches(VALIDATION_POSITION_COUNT, VALIDATION_BATCH_SIZE)
        metrics = measure_network(evaluator, batches)
        return {name: metrics[name] for name in ("top1", "cross_entropy") if name in metrics}

    def _measure_values(self, evaluator: Evaluator) -> Metrics:
        metrics: Metrics = {}
        for prefix, buffer in ("training_error", self.replay_buffer), ("held_out_error", self.held_out_buffer):
            errors = measure_value_errors(evaluator, buffer.select_examples(VALIDATION_POSITION_COUNT))
            metrics |= {f"{prefix}_{phase}": error for phase, error in errors.items()}
        return metrics
