"""The actor-learner loop. Actors play rounds of games with an average of the learner's weights.

Each round earns a credit of samples, which updates spend. Acting and learning are therefore balanced by counts, and
not by time, which makes a run on one thread reproducible.
"""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from statistics import fmean
from typing import Any, ClassVar

import msgspec
import numpy as np
import torch

from data.dataset import Dataset
from data.examples import Examples, TargetBatch
from data.replay import ReplayBuffer
from data.sampler import Batch, Sampler
from go_engine.network.evaluator import Evaluator
from go_engine.network.torch_backend.model import Network
from training.export import FINAL_NETWORK_NAME, export_network
from training.learner import Learner, OptimiserConfig
from training.loop.actor import RoundNetworks, RoundResult, play_round
from training.loop.actor_pool import ActorPool
from training.loop.losses import compute_losses, get_loss_weights, get_recorded_loss_weights
from training.loop.migration import migrate_state
from training.loop.opponent_pool import OpponentPool
from training.loop.round_queue import RoundQueue
from training.loop.settings import LoopSettings
from training.loop.snapshot import Snapshot, create_evaluator
from training.loop.starts import StartSampler
from training.trainer import Metrics, average_metrics

SUPERVISED_PREFIX = "recorded_"  # The prefix of the keys of metrics on recorded games.
AVERAGED_UPDATE_FRACTION = 0.125  # Early in a run, the average spans only this fraction of the updates so far.


class ActorLearnerStage:
    """Subclasses add validation and results."""

    stage_name: ClassVar[str]

    def __init__(
        self, settings: LoopSettings, network: Network, actor_pool: ActorPool, dataset: Dataset | None
    ) -> None:
        self.config = config = settings.loop
        self.actor_pool = actor_pool
        self.run_directory = settings.run_directory
        self.initial_network = deepcopy(network)
        self.has_reference = settings.initial_network is not None  # A random policy is no reference.
        learning_rate = settings.get_learning_rate(network.architecture.channels)
        self.learner = Learner(network, OptimiserConfig.from_settings(settings, learning_rate=learning_rate))
        self.resolved_options = {"learning-rate": learning_rate}
        self.average_network = deepcopy(self.learner.network).requires_grad_(False)
        self.start_sampler = StartSampler(config.starts, dataset)
        self.recorded_sampler = Sampler(dataset, dataset.get_split_indices("train")) if dataset else None
        self.replay_buffer = ReplayBuffer(self.run_directory / "replay")
        self.opponent_pool = OpponentPool(self.run_directory / "pool", actor_pool.device)
        self.rounds = RoundQueue(self._submit_round, actor_pool.executor.worker_count, actor_pool.is_asynchronous)
        self.stored_settings = {
            "stage": self.stage_name,
            "shape": str(network.architecture),
            **({"data": dataset.digest} if dataset else {}),
            **actor_pool.to_stored_settings(),
            **config.to_stored_settings(),
        }
        self.game_count = 0
        self.sample_credit = 0.0
        self.min_replay_games = 0  # A migrated run keeps its replay window, unless --replay-games is given.
        self._reference: Evaluator | None = None
        self._actor_snapshot: Snapshot | None = None
        self._opponent_versions: dict[int, int] = {}  # By pending round.
        self._round_metrics: list[Metrics] = []
        # With more than one thread, batches are built ahead: one for a CPU, and one per thread for a GPU.
        self._prefetch_count = settings.threads if settings.device == "cuda" else min(settings.threads - 1, 1)
        self._batch_executor = ThreadPoolExecutor(max(self._prefetch_count, 1))
        self._batches: deque[Future[Batch | TargetBatch]] = deque()

    def train_step(self, step_index: int, progress: float) -> Metrics:
        """Run one update, after playing as many games as it needs."""
        if self.config.method == "reinforce":
            self.opponent_pool.add_version_if_due(self.average_network, progress)
        while len(self._batches) <= self._prefetch_count:
            self._batches.append(self._submit_batch(step_index + len(self._batches)))
        metrics = self._train_on_batch(self._batches.popleft().result(), progress)
        rate = max(self.config.averaging_rate, 1 / (1 + AVERAGED_UPDATE_FRACTION * self.learner.update_count))
        with torch.no_grad():
            torch._foreach_lerp_(list(self.average_network.parameters()), list(self.learner.network.parameters()), rate)
        round_metrics, self._round_metrics = average_metrics(self._round_metrics), []
        return metrics | round_metrics

    def close(self) -> None:
        self.rounds.cancel_rounds()
        self._batch_executor.shutdown(cancel_futures=True)

    def state_dict(self) -> dict[str, Any]:
        return self.learner.state_dict() | {
            "average": self.average_network.state_dict(),
            "start": self.initial_network.state_dict(),
            "has_reference": self.has_reference,
            "games": self.game_count,
            "versions": self.opponent_pool.version_count,
            "next_round": self.rounds.next_round,
            "sample_credit": self.sample_credit,
            "min_replay_games": self.min_replay_games,
            "replay": self.replay_buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.restore_state(migrate_state(state, self.run_directory, self.has_reference))

    def restore_state(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state)
        self.average_network.load_state_dict(state["average"])
        self.initial_network.load_state_dict(state["start"])
        self.has_reference = bool(state["has_reference"])
        self.game_count, self.opponent_pool.version_count = int(state["games"]), int(state["versions"])
        self.replay_buffer.load_state_dict(state["replay"])
        if "replay-games" not in self.config.explicit_options:
            stored_count = state["min_replay_games"]
            self.min_replay_games = self.replay_buffer.game_count if stored_count is None else int(stored_count)
        self.rounds.next_round = int(state["next_round"])
        self.sample_credit = float(state["sample_credit"]) if self.replay_buffer.rounds else 0.0

    def get_prior_snapshot(self) -> Snapshot | None:
        """Return the network whose policy replaces the learner's in the games, if there is one."""
        return None

    def add_round(self, round_index: int, result: RoundResult) -> None:
        """Add a finished round to the replay buffer, and its samples to the credit."""
        game_capacity = max(self.config.replay_games, self.min_replay_games)
        self.replay_buffer.add_round(result.examples, game_capacity, self.rounds.capacity)
        # Values below 1 have already been applied by the actor, which selected fewer positions.
        sample_count = max(1, self.config.samples_per_position) * len(result.examples.targets)
        self.sample_credit += sample_count
        if self.rounds.is_asynchronous:  # If the actors outpace the learner, fresh games replace the oldest credit.
            max_credit = self.rounds.capacity * sample_count + self.learner.config.batch_size
            self.sample_credit = min(self.sample_credit, max_credit)

    def export_result(self, network: Network) -> dict[str, Any]:
        """Write `network` as the final one, and return the entries of result.json that all stages have."""
        path = export_network(network, self.run_directory / FINAL_NETWORK_NAME)
        return {"games": self.game_count, "updates": self.learner.update_count, "network": str(path)}

    def create_snapshot(self) -> Snapshot:
        return Snapshot.from_network(self.average_network, self.actor_pool.device)

    def _submit_round(self, round_index: int) -> Future[RoundResult]:
        config, pool = self.config, self.actor_pool
        # One task for each worker shares a snapshot and a board size, so that they take about the same time.
        group_index, worker_index = divmod(round_index, pool.executor.worker_count)
        if worker_index == 0 or self._actor_snapshot is None:
            self._actor_snapshot = self.create_snapshot()
        opponent = None
        if config.method == "reinforce":
            version = self.opponent_pool.sample_version(np.random.default_rng((pool.seed, *b"opponent", group_index)))
            opponent, self._opponent_versions[round_index] = self.opponent_pool.load_version(version), version
        size = pool.get_board_size(group_index)
        game_count = pool.get_task_game_count(size, config.evaluations_per_move)
        task = pool.create_task("round", size, game_count, round_index, batch_width=config.batch_width)
        rng = np.random.default_rng((pool.seed, *b"starts", round_index))
        records = self.start_sampler.sample_records(size, game_count, config.termination.get_move_limit(size), rng)
        networks = RoundNetworks(self._actor_snapshot, self.get_prior_snapshot(), opponent)
        round_config = msgspec.structs.replace(config, step_size=config.get_step_size(self.learner.update_count))
        return pool.submit_task(play_round, task, networks, records, round_config)

    def _collect_rounds(self, blocks: bool) -> None:
        for round_index, result in self.rounds.collect_results(blocks).items():
            games = result.examples.dataset.games
            self.game_count += len(games)
            metrics = {"moves_a_game": float(games["moves"].mean())}
            if result.learner_outcomes:
                metrics["win_rate_against_pool"] = fmean(result.learner_outcomes)
                if self._opponent_versions.pop(round_index) == 0:
                    metrics["win_rate_against_start"] = metrics["win_rate_against_pool"]
            self._round_metrics.append(metrics)
            self.add_round(round_index, result)

    def _submit_batch(self, step_index: int) -> Future[Batch | TargetBatch]:
        batch_size, seed, share = self.learner.config.batch_size, self.actor_pool.seed, self.config.supervised_share
        if self.recorded_sampler and math.floor((step_index + 1) * share) > math.floor(step_index * share):
            create_batch = partial(self.recorded_sampler.sample_batch, batch_size, (seed, step_index))
            return self._batch_executor.submit(lambda: self.learner.pin_batch(create_batch()))
        self._collect_rounds(blocks=False)
        while self.sample_credit < batch_size:
            self._collect_rounds(blocks=True)
        self.sample_credit -= batch_size
        if self._reference is None and "reference" in get_loss_weights(self.config, self.has_reference):
            self._reference = create_evaluator(self.initial_network, self.learner.config.device)
        rng = np.random.default_rng((seed, step_index))
        return self._batch_executor.submit(self._build_batch, self.replay_buffer.sample_examples(batch_size, rng), rng)

    def _build_batch(self, examples: Examples, rng: np.random.Generator) -> Batch | TargetBatch:
        return self.learner.pin_batch(examples.build_batch(rng, self._reference))

    def _train_on_batch(self, batch: Batch | TargetBatch, progress: float) -> Metrics:
        if isinstance(batch, Batch):
            metrics = self.learner.train_on_batch(batch, get_recorded_loss_weights(self.config), progress)
            return {f"{SUPERVISED_PREFIX}policy_loss": metrics["policy_loss"]}
        losses = compute_losses(*self.learner.run_forward_pass(batch), self.config)
        metrics = self.learner.train_on_losses(losses, get_loss_weights(self.config, self.has_reference), progress)
        return {"entropy": losses["entropy"].item()} | metrics
