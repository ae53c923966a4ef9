"""`go-engine train`: runs one training stage, or the pipeline of all stages."""

import time
from typing import Any

import torch

from go_engine.console import print_report
from go_engine.executors import TaskExecutor, open_executor
from training.checkpoint import RESULT_NAME, flatten_result
from training.commands import dqn
from training.pipeline.runner import run_pipeline
from training.settings import ActorLearnerSettings, PipelineSettings, RunSettings
from training.stage_runner import TrainingPaused, train_stage
from training.stages.factory import STAGES, StageDefinition

EXIT_TIME_FRACTION = 0.4  # The interpreter's exit takes about this fraction of the time that the imports take.

_DEFINITIONS = STAGES | {
    "dqn": StageDefinition(
        dqn.DqnSettings, lambda settings, _: dqn.create_stage(settings), (RESULT_NAME, "q-network.pt")
    )
}

SETTINGS = {name: definition.settings_type for name, definition in _DEFINITIONS.items()} | {"all": PipelineSettings}


def run(settings: RunSettings) -> None:
    # The exit cannot be timed, so the budget counts it in advance, as start-up.
    exit_seconds = EXIT_TIME_FRACTION * (time.monotonic() - settings.invocation.start_time)
    start_time = settings.invocation.start_time - exit_seconds
    pause_time = settings.invocation.start_time + 60 * settings.stop_after
    torch.set_num_threads(settings.threads)
    # This call initialises the main thread's count, which a worker's set_num_threads(1) could otherwise change.
    torch.get_num_threads()
    torch.manual_seed(settings.seed)
    ray_address = settings.ray if isinstance(settings, ActorLearnerSettings | PipelineSettings) else None
    try:
        with open_executor(settings.threads, ray_address) as executor:
            result = _run_training(settings, executor, start_time, pause_time)
    except TrainingPaused as pause:
        print_report(settings.json, {"finished": False}, str(pause))
    else:
        text = "\n".join(f"{label}: {value}" for label, value in flatten_result(result))
        print_report(settings.json, {"finished": True} | result, text)


def _run_training(
    settings: RunSettings, executor: TaskExecutor, start_time: float, pause_time: float
) -> dict[str, Any]:
    if isinstance(settings, PipelineSettings):
        return run_pipeline(settings, executor, start_time, pause_time)
    (definition,) = (definition for definition in _DEFINITIONS.values() if definition.settings_type is type(settings))
    stage = definition.create_stage(settings, executor)
    return train_stage(stage, settings, start_time, pause_time, definition.output_patterns)
