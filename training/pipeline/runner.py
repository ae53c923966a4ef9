"""Runs the stages of `train all` in sequence, each in its own subdirectory of the run directory."""

import sys
import time
from typing import Any

import msgspec
import torch

from go_engine.errors import UserError
from go_engine.executors import TaskExecutor
from go_engine.network import bundled
from go_engine.network.torch_backend.device import get_device
from go_engine.settings import get_explicit_values
from go_engine.storage import lock_directory, write_file
from training.checkpoint import (
    RECORD_NAME,
    RESULT_NAME,
    bind_settings,
    copy_network,
    has_checkpoint,
    load_checkpoint,
    read_result,
    write_result,
)
from training.export import FINAL_NETWORK_NAME
from training.pipeline.comparison import ComparisonStage
from training.pipeline.plan import PipelinePlan
from training.pipeline.presets import sum_elapsed_minutes
from training.report.page import REPORT_NAME, write_report
from training.report.runs import read_run
from training.run_record import CONFIG_NAME, JOB_ID, convert_to_config_values, record_invocation
from training.settings import (
    COMPARISON_STAGE,
    PIPELINE_STAGES,
    ActorLearnerSettings,
    PipelineSettings,
    RunSettings,
    SupervisedSettings,
)
from training.stage_runner import COMMON_OUTPUTS, RECORD_OUTPUTS, TrainingPaused, claim_outputs, train_stage
from training.stages.factory import (
    NETWORK_OUTPUTS,
    STAGES,
    create_actor_pool,
    create_initial_network,
    load_training_dataset,
)
from training.stages.rollout_policy import ROLLOUT_POLICY_NAME
from training.trainer import Stage


def run_pipeline(
    settings: PipelineSettings, executor: TaskExecutor, start_time: float, pause_time: float
) -> dict[str, Any]:
    """Run or resume the pipeline, and return the contents of its result.json. The times are as in `train_stage`."""
    run_directory, plan = settings.run_directory, PipelinePlan(settings)
    # These calls validate the options before the directory is bound to them.
    stored_settings = _build_stored_settings(plan)
    settings_by_stage = {stage_name: plan.build_stage_settings(stage_name) for stage_name in plan.stage_names}
    get_device(settings.device)
    create_initial_network(msgspec.structs.replace(settings, architecture=plan.architecture))
    with lock_directory(run_directory):
        _claim_directories(settings)
        bind_settings(run_directory, stored_settings)
        _record_invocation(plan)
        results: dict[str, Any] = {}
        for stage_name, stage_settings in settings_by_stage.items():
            if not (stage_settings.run_directory / RESULT_NAME).exists():
                if time.monotonic() >= pause_time:
                    raise TrainingPaused(f"stopped before {stage_name}; the same command resumes from {run_directory}")
                stage_settings = _add_time_limit(stage_name, stage_settings, plan, results, start_time)
                print(f"{stage_name}: {stage_settings.budget}", file=sys.stderr)
                if isinstance(stage_settings, SupervisedSettings):
                    stage_settings = _keep_available_sizes(stage_settings)
                torch.manual_seed(stage_settings.seed)  # A stage then starts in the same state after a resume.
                stage = _create_stage(stage_name, stage_settings, plan, executor)
                train_stage(stage, stage_settings, start_time, pause_time)
                start_time = time.monotonic()
            results[stage_name] = read_result(stage_settings.run_directory)
        return _save_outputs(plan, results)


def _add_time_limit(
    stage_name: str, settings: RunSettings, plan: PipelinePlan, results: dict[str, Any], start_time: float
) -> RunSettings:
    if plan.total_minutes is None:
        return settings
    startup_seconds = time.monotonic() - start_time
    if has_checkpoint(settings.run_directory):
        startup_seconds += load_checkpoint(settings.run_directory).get("startup_seconds", 0)
    minutes = plan.preset.allocate_minutes(stage_name, plan.total_minutes, results, startup_seconds / 60)
    return msgspec.structs.replace(settings, minutes=minutes, explicit_options=settings.explicit_options | {"minutes"})


def _keep_available_sizes(settings: SupervisedSettings) -> SupervisedSettings:
    """Drop the sizes that a dataset lacks, with a warning, because the later stages can generate games on any size."""
    if not settings.board_sizes:
        return settings
    # Release 829b824 trained this stage on every size, and a resume must keep its training set.
    if has_checkpoint(settings.run_directory) and not load_checkpoint(settings.run_directory)["settings"].get("sizes"):
        return msgspec.structs.replace(settings, board_sizes=None)
    sizes = set(settings.board_sizes)
    for path in filter(None, (settings.dataset_path, settings.generated_games_path)):
        dataset = load_training_dataset(path)
        for size in sorted(sizes - set(dataset.games["size"][dataset.get_split_indices("train")].tolist())):
            print(f"warning: {path} has no games on {size}x{size}, so this stage uses other sizes", file=sys.stderr)
            sizes.remove(size)
    return msgspec.structs.replace(settings, board_sizes=tuple(sorted(sizes)) or None)


def _create_stage(stage_name: str, settings: RunSettings, plan: PipelinePlan, executor: TaskExecutor) -> Stage:
    if stage_name != COMPARISON_STAGE:
        return STAGES[stage_name].create_stage(settings, executor)
    assert isinstance(settings, ActorLearnerSettings)
    largest_board_settings = msgspec.structs.replace(settings, board_sizes=(max(settings.board_sizes),))
    return ComparisonStage(
        create_actor_pool(largest_board_settings, executor),
        plan.get_network_path("supervised"),
        plan.get_network_path("reinforce"),
        plan.get_final_network_path(),
        bundled.NETWORK,
    )


def _build_stored_settings(plan: PipelinePlan) -> dict[str, Any]:
    """Include the stages' settings, because a finished stage no longer compares its own."""
    settings, generated_games_path = plan.settings, plan.settings.generated_games_path
    return {
        "stage": "all",
        "preset": plan.preset_name,
        "data": load_training_dataset(settings.dataset_path).digest,
        "seed": settings.seed,
        "shape": plan.architecture,
        "sizes": list(plan.board_sizes) if plan.board_sizes else None,
        "own games": load_training_dataset(generated_games_path).digest if generated_games_path else None,
    }


def _claim_directories(settings: PipelineSettings) -> None:
    """Check the outputs of all stages before the first one starts."""
    run_directory = settings.run_directory
    output_patterns = [*NETWORK_OUTPUTS, ROLLOUT_POLICY_NAME, *RECORD_OUTPUTS]
    for stage_name in PIPELINE_STAGES:
        if has_checkpoint(run_directory / stage_name) and not has_checkpoint(run_directory):
            raise UserError(f"{run_directory / stage_name}: it holds a separate run; choose another --run")
        patterns = STAGES[stage_name].output_patterns if stage_name in STAGES else (RESULT_NAME,)
        output_patterns += [f"{stage_name}/{pattern}" for pattern in (*patterns, *COMMON_OUTPUTS)]
    claim_outputs(settings, output_patterns, (RECORD_NAME, CONFIG_NAME))


def _record_invocation(plan: PipelinePlan) -> None:
    """Record the options that select the stages' settings. Each stage records all of its own."""
    settings = plan.settings
    values: dict[str, object] = {"preset": plan.preset_name, "data": settings.dataset_path, "seed": settings.seed}
    values |= get_explicit_values(settings) | ({"minutes": plan.total_minutes} if plan.total_minutes else {})
    tables = {name: convert_to_config_values(table) for name, table in plan.table_values.items()}
    record_invocation(settings, convert_to_config_values(values), tables=tables)


def _save_outputs(plan: PipelinePlan, results: dict[str, Any]) -> dict[str, Any]:
    run_directory = plan.settings.run_directory
    network_path, rollout_policy_path = run_directory / FINAL_NETWORK_NAME, run_directory / ROLLOUT_POLICY_NAME
    copy_network(plan.get_final_network_path(), network_path)
    write_file(rollout_policy_path, (run_directory / "rollout" / ROLLOUT_POLICY_NAME).read_bytes())
    summary = read_run(run_directory, run_directory.resolve().name)
    result = {
        "minutes": round(sum_elapsed_minutes(results), 2),
        "network": str(network_path),
        "rollout_policy": str(rollout_policy_path),
        "report": str(write_report([summary], run_directory / REPORT_NAME, JOB_ID)),
        "results": results[COMPARISON_STAGE]["results"],
    }
    write_result(result, run_directory)
    return result
