"""Creates each stage from its settings, and lists the files that it writes."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from data.dataset import Dataset
from data.replay import ROUND_PATTERN
from go_engine.errors import UserError
from go_engine.executors import TaskExecutor
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.network.torch_backend.model import Network, load_network
from go_engine.network.weights import Architecture
from training.checkpoint import RESULT_NAME, has_checkpoint, load_checkpoint
from training.export import FINAL_NETWORK_NAME
from training.loop.actor_pool import ActorPool
from training.loop.settings import LoopSettings, ReinforceSettings, SelfPlaySettings, ValueSettings
from training.settings import (
    DEFAULT_ARCHITECTURE,
    ActorLearnerSettings,
    NetworkSettings,
    RolloutSettings,
    RunSettings,
    SupervisedSettings,
    is_bundled_network,
)
from training.stages.reinforce import ReinforceStage
from training.stages.rollout_policy import ROLLOUT_POLICY_NAME, RolloutStage
from training.stages.selfplay import SelfPlayStage
from training.stages.supervised import SupervisedStage
from training.stages.value import ValueStage
from training.trainer import Stage

NETWORK_OUTPUTS = RESULT_NAME, FINAL_NETWORK_NAME, "final.pt"
_LOOP_OUTPUTS = *NETWORK_OUTPUTS, f"replay/{ROUND_PATTERN}", "pool/[0-9]*.pt"


class StageDefinition(NamedTuple):
    settings_type: type[RunSettings]
    create_stage: Callable[[Any, TaskExecutor], Stage]  # Takes an instance of `settings_type`.
    output_patterns: tuple[str, ...]  # Glob patterns, relative to the run directory.


def load_training_dataset(path: Path) -> Dataset:
    return _load_dataset_version(path, path.stat() if path.exists() else None)


@lru_cache(maxsize=2)  # The stages of `train all` share their datasets, whose validation takes seconds.
def _load_dataset_version(path: Path, file_status: os.stat_result | None) -> Dataset:
    dataset = Dataset.load(path)
    if not len(dataset.get_split_indices("train")):
        raise UserError(f"{path}: all of its games are in the validation split; add more games")
    return dataset


def create_initial_network(settings: NetworkSettings) -> Network:
    """Return the network that a run starts with. On a resume, the checkpoint then replaces its weights."""
    path, architecture_name = settings.initial_network, settings.architecture
    # A later release may bundle another architecture, so a resume takes it from the checkpoint instead.
    is_bundled_resume = path is not None and is_bundled_network(path) and has_checkpoint(settings.run_directory)
    if is_bundled_resume and not architecture_name:
        architecture_name = load_checkpoint(settings.run_directory)["settings"].get("shape")
    if path is None or is_bundled_resume:
        return Network(Architecture.parse(architecture_name or DEFAULT_ARCHITECTURE))
    return load_network(path, Architecture.parse(architecture_name) if architecture_name else None)


def create_actor_pool(settings: ActorLearnerSettings, executor: TaskExecutor) -> ActorPool:
    device = "cpu" if settings.ray else settings.device  # Ray tasks reserve only CPUs.
    rollout_policy = load_rollout_policy(settings.rollout_policy_path)
    is_asynchronous = settings.ray is not None or device == "cuda"
    return ActorPool(executor, device, settings.board_sizes, rollout_policy, settings.seed, is_asynchronous)


def _create_supervised_stage(settings: SupervisedSettings, executor: TaskExecutor) -> Stage:
    return SupervisedStage(
        load_training_dataset(settings.dataset_path),
        load_training_dataset(settings.generated_games_path) if settings.generated_games_path else None,
        create_initial_network(settings),
        load_rollout_policy(settings.rollout_policy_path),
        settings,
    )


def _create_rollout_stage(settings: RolloutSettings, executor: TaskExecutor) -> Stage:
    return RolloutStage(load_training_dataset(settings.dataset_path), settings)


def _create_loop_stage(stage_type: Callable[..., Stage], settings: LoopSettings, executor: TaskExecutor) -> Stage:
    dataset = load_training_dataset(settings.dataset_path) if settings.dataset_path else None
    return stage_type(settings, create_initial_network(settings), create_actor_pool(settings, executor), dataset)


STAGES = {
    "supervised": StageDefinition(SupervisedSettings, _create_supervised_stage, NETWORK_OUTPUTS),
    "rollout": StageDefinition(RolloutSettings, _create_rollout_stage, (RESULT_NAME, ROLLOUT_POLICY_NAME)),
    "reinforce": StageDefinition(ReinforceSettings, partial(_create_loop_stage, ReinforceStage), _LOOP_OUTPUTS),
    "value": StageDefinition(
        ValueSettings,
        partial(_create_loop_stage, ValueStage),
        (*_LOOP_OUTPUTS, "players/reinforced.*", f"held-out/{ROUND_PATTERN}"),
    ),
    "selfplay": StageDefinition(SelfPlaySettings, partial(_create_loop_stage, SelfPlayStage), _LOOP_OUTPUTS),
}
