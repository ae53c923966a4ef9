"""Runs one stage in its directory, from the checks of existing files to the result and the report."""

import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from go_engine.settings import get_values
from go_engine.storage import check_output_path, lock_directory
from training.checkpoint import RECORD_NAME, SNAPSHOT_PATTERN, claim_directory, write_result
from training.report.page import REPORT_NAME, write_report
from training.report.runs import RunSummary, read_stage
from training.run_record import CONFIG_NAME, JOB_ID, get_effective_values, record_invocation
from training.settings import NetworkSettings, RunSettings
from training.trainer import Stage, Trainer, TrainsNetwork

RECORD_OUTPUTS = RECORD_NAME, CONFIG_NAME, REPORT_NAME
COMMON_OUTPUTS = *RECORD_OUTPUTS, SNAPSHOT_PATTERN


class TrainingPaused(Exception):
    """The time limit of --stop-after has expired, and a checkpoint has been saved."""


def train_stage(
    stage: Stage, settings: RunSettings, start_time: float, pause_time: float, output_patterns: Iterable[str] = ()
) -> dict[str, Any]:
    """Train until the run's totals, across resumes, reach the budget. Return the contents of result.json.

    The times are values of `time.monotonic`. The budget includes the time since `start_time`.
    """
    run_directory = settings.run_directory
    snapshot_count = settings.snapshot_count if isinstance(settings, NetworkSettings) else 0
    with ExitStack() as stack:
        if hasattr(stage, "close"):
            stack.callback(stage.close)
        stack.enter_context(lock_directory(run_directory))
        claim_outputs(settings, [*output_patterns, *COMMON_OUTPUTS], RECORD_OUTPUTS)
        with _defer_interrupt() as interrupt_event:

            def should_stop() -> bool:
                return interrupt_event.is_set() or time.monotonic() >= pause_time

            trainer = stack.enter_context(closing(Trainer(stage, run_directory, settings.budget, snapshot_count)))
            record_invocation(settings, get_effective_values(settings, _resolve_options(stage)), trainer.step_count)
            is_complete = trainer.run_training(start_time, should_stop)
        elapsed_minutes = trainer.clock.elapsed_seconds / 60
        if interrupt_event.is_set() or not is_complete:
            message = f"stopped after {elapsed_minutes:.1f} minutes; the same command resumes from {run_directory}"
            raise (KeyboardInterrupt if interrupt_event.is_set() else TrainingPaused)(message)
        finishing_start_time = time.monotonic()
        result = {"steps": trainer.step_count, "minutes": round(elapsed_minutes, 2)} | trainer.save_outputs()
        summary = read_stage(stage.stored_settings["stage"], run_directory, result)
        write_report([RunSummary(run_directory.resolve().name, [summary])], run_directory / REPORT_NAME, JOB_ID)
        result["finishing_minutes"] = round((time.monotonic() - finishing_start_time) / 60, 2)
        write_result(result, run_directory)
        return result


def claim_outputs(settings: RunSettings, output_patterns: Iterable[str], marked_names: Iterable[str]) -> None:
    """Raise UserError if the run would overwrite a file that it did not write.

    The files in `marked_names` are checked on a resume too, because a run of an earlier release did not claim them.
    """
    input_paths = [value for value in get_values(settings).values() if isinstance(value, Path)]
    claim_directory(settings.run_directory, output_patterns, settings.force, input_paths=input_paths)
    for name in marked_names:
        check_output_path(settings.run_directory / name, JOB_ID, settings.force)


def _resolve_options(stage: Stage) -> dict[str, object]:
    """Return the values that the stage has chosen for options whose default depends on other options."""
    options = dict(getattr(stage, "resolved_options", {}))
    if isinstance(stage, TrainsNetwork):
        options["shape"] = str(stage.learner.network.architecture)
        options["learning-rate"] = stage.learner.config.learning_rate
    return options


@contextmanager
def _defer_interrupt() -> Iterator[threading.Event]:
    """Convert the first SIGINT to an event, so that no checkpoint holds a partial step. A second one interrupts."""
    interrupt_event = threading.Event()

    def handle_interrupt(*_: object) -> None:
        interrupt_event.set()
        signal.signal(signal.SIGINT, previous_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield interrupt_event
    finally:
        signal.signal(signal.SIGINT, previous_handler)
