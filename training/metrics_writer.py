"""Writes a run's metrics as TensorBoard event files."""

import threading
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

METRICS_DIRECTORY_NAME = "curves"
TRAINING_GROUP, VALIDATION_GROUP = "train", "validation"
PROGRESS_GROUP = "progress"  # The minutes and games at each step that has a point.


class MetricsWriter:
    """A SummaryWriter whose write errors, such as a full disk, are raised in the calling thread and only there."""

    def __init__(self, run_directory: Path, first_step: int) -> None:
        """Readers discard the points that earlier invocations wrote at `first_step` or later."""
        # The hook is never removed, because the writer's thread may call it after the error has been raised here.
        threading.excepthook = partial(_report_thread_exception, threading.excepthook)
        # An absolute path cannot be mistaken for a URL.
        directory = run_directory.absolute() / METRICS_DIRECTORY_NAME
        self._writer = SummaryWriter(str(directory), purge_step=first_step)

    def write_scalars(self, group: str, metrics: Mapping[str, float], step: int) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _report_thread_exception(previous_hook: Any, arguments: threading.ExceptHookArgs) -> None:
    """Omit the traceback for an OSError in TensorBoard's thread, which the writer's next call raises again."""
    is_tensorboard_thread = type(arguments.thread).__module__.startswith("tensorboard")
    if not (is_tensorboard_thread and issubclass(arguments.exc_type, OSError)):
        previous_hook(arguments)
