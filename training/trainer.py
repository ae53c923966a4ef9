"""The training loop of every stage: budget, checkpoints, validation, snapshots, progress bar and metrics."""

import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol, runtime_checkable

from go_engine.console import create_progress_bar
from go_engine.storage import wrap_read_errors
from training.budget import Budget, RunClock
from training.checkpoint import (
    CHECKPOINT_NAME,
    get_snapshot_path,
    load_checkpoint,
    load_matching_checkpoint,
    save_checkpoint,
)
from training.export import build_checkpoint_network, export_network
from training.learner import Learner
from training.metrics_writer import PROGRESS_GROUP, TRAINING_GROUP, VALIDATION_GROUP, MetricsWriter

CHECKPOINT_INTERVAL_SECONDS = 15
CHECKPOINT_BUDGET_FRACTION = 0.04  # A short run saves more often, so that a kill costs little of its time limit.
# Curves get points at equal fractions of the budget, and a long run gets further points at intervals of time.
MIN_TRAINING_POINTS, MIN_VALIDATION_POINTS = 50, 5
CURVE_INTERVAL_SECONDS = 30
VALIDATION_TIME_FRACTION, MAX_VALIDATION_TIME_FRACTION = 0.02, 0.15
STEP_DURATION_WINDOW = 200
DISPLAYED_METRIC_COUNT = 3

Metrics = dict[str, float]


class Stage(Protocol):
    """A stage may also implement the protocols below, have a `close` method, and have `resolved_options`.

    `resolved_options` maps option names to the values that the stage has chosen for them, for the run's record.
    """

    stored_settings: dict[str, Any]  # Saved in the checkpoint. A run resumes only with the same values.

    def train_step(self, step_index: int, progress: float) -> Metrics:
        """Do at most a few seconds of work, without reading a clock. `progress` is the used fraction of the budget."""

    def run_validation(self) -> Metrics:
        """Measure the current weights, without changing the state of the training."""

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        """Write the trained weights, and return the entries of result.json. It may take as long as one validation."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@runtime_checkable
class TrainsNetwork(Protocol):
    learner: Learner  # The trainer exports its network as snapshots, and plots its learning rate.


@runtime_checkable
class PlaysGames(Protocol):
    game_count: int  # The number of finished training games, which --games limits.


@runtime_checkable
class HasFinalTest(Protocol):
    final_test_cost: float  # The duration of `save_outputs`, as a multiple of that of a validation.


def average_metrics(step_metrics: Iterable[Metrics]) -> Metrics:
    """Average each metric over the steps that report it."""
    values_by_name = defaultdict(list)
    for metrics in step_metrics:
        for name, value in metrics.items():
            values_by_name[name].append(value)
    return {name: fmean(values) for name, values in values_by_name.items()}


class Trainer:
    """Runs the steps of a stage, and saves and restores its checkpoint."""

    def __init__(self, stage: Stage, run_directory: Path, budget: Budget, snapshot_count: int = 0) -> None:
        self.stage = stage
        self.run_directory = run_directory
        self.budget = budget
        self.snapshot_count = snapshot_count
        self.clock = RunClock(budget.minutes, {})
        self.step_count = 0
        self._snapshot_step = 0  # A snapshot is written after the checkpoint that records its step.
        self._step_durations: deque[float] = deque(maxlen=STEP_DURATION_WINDOW)
        self._validation_seconds: float | None = None
        self._unwritten_metrics: list[Metrics] = []
        if checkpoint := load_matching_checkpoint(run_directory, stage.stored_settings):
            self._restore_checkpoint(checkpoint)
        else:
            self._save_checkpoint()  # From here on, the stored settings identify the files in the directory.
        # The elapsed seconds at the latest event of each kind.
        self._checkpoint_time = self._curve_time = self._validation_time = self.clock.elapsed_seconds
        self._writer = MetricsWriter(run_directory, self.step_count + 1 if self.step_count else 0)

    def close(self) -> None:
        self._writer.close()

    @property
    def game_count(self) -> int:
        return self.stage.game_count if isinstance(self.stage, PlaysGames) else 0

    def get_progress(self) -> float:
        counts_and_limits = (self.step_count, self.budget.steps), (self.game_count, self.budget.games)
        return min(
            1.0, max(self.clock.get_progress(), *(count / (limit or math.inf) for count, limit in counts_and_limits))
        )

    def run_training(self, start_time: float, should_stop: Callable[[], bool]) -> bool:
        """Return True once the budget is used up, or False if `should_stop` ended the training before that.

        The time since `start_time`, a value of `time.monotonic`, counts as start-up. Even if that exhausts the budget,
        there is one step.
        """
        if self._snapshot_step == self.step_count:
            self._write_snapshot()
        progress = self.get_progress() if self.step_count else 0.0
        if progress >= 1:
            return True
        with create_progress_bar() as bar:
            progress_task = bar.add_task("starting", total=1)
            if self.step_count == 0:  # This validation compiles kernels, so its duration predicts no later one.
                self._write_point(VALIDATION_GROUP, self.stage.run_validation())
            self.clock.add_startup(start_time)
            self._validation_time = self.clock.elapsed_seconds
            while progress < 1 and not should_stop():
                self._run_step(progress)
                previous_progress, progress = progress, self.get_progress()
                if metrics := self._run_due_tasks(previous_progress, progress):
                    bar.update(progress_task, description=_format_metrics(metrics))
                bar.update(progress_task, completed=progress)
            self._write_training_point()
            self._save_checkpoint()
        return progress >= 1

    def save_outputs(self) -> dict[str, Any]:
        """Return the stage's entries of result.json, and complete the validation curves."""
        outputs = self.stage.save_outputs(self.run_directory)
        self._write_point(VALIDATION_GROUP, outputs.get("validation") or self.stage.run_validation())
        return outputs

    def _run_step(self, progress: float) -> None:
        metrics = self.stage.train_step(self.step_count, progress)
        if isinstance(self.stage, TrainsNetwork):
            metrics = metrics | {"learning_rate": self.stage.learner.learning_rate}
        self._unwritten_metrics.append(metrics)
        self.step_count += 1
        self._step_durations.append(self.clock.update())
        if self._validation_seconds is not None:
            final_test_cost = self.stage.final_test_cost if isinstance(self.stage, HasFinalTest) else 0
            self.clock.reserved_seconds = self._validation_seconds * (1 + final_test_cost) + self._predict_overrun()

    def _predict_overrun(self) -> float:
        """Return the mean time from a random moment to the end of its step, which is probably a long one."""
        durations = list(self._step_durations)[1:]  # The first step of an invocation compiles kernels.
        return sum(duration**2 for duration in durations) / max(2 * sum(durations), 1e-9)

    def _run_due_tasks(self, previous_progress: float, progress: float) -> Metrics:
        """Write the curve point, checkpoint, snapshot and validation that are due. Return the curve point's metrics."""

        def crosses_mark(mark_count: int) -> bool:
            # The tolerance keeps a rounding error from delaying a mark by one step.
            return int(progress * mark_count + 1e-9) > int(previous_progress * mark_count + 1e-9)

        now = self.clock.elapsed_seconds
        is_validation_due = progress < 1 and self._is_validation_due(crosses_mark(MIN_VALIDATION_POINTS))
        is_snapshot_due = crosses_mark(self.snapshot_count)
        if is_snapshot_due:
            self._snapshot_step = self.step_count
        budget_interval = max(1, CHECKPOINT_BUDGET_FRACTION * (self.clock.limit_seconds or math.inf))
        checkpoint_deadline = self._checkpoint_time + min(CHECKPOINT_INTERVAL_SECONDS, budget_interval)
        is_checkpoint_due = (
            is_validation_due or is_snapshot_due or now + self._step_durations[-1] >= checkpoint_deadline
        )
        metrics = {}
        if crosses_mark(MIN_TRAINING_POINTS) or now >= self._curve_time + CURVE_INTERVAL_SECONDS or is_checkpoint_due:
            metrics = self._write_training_point()
        if is_checkpoint_due:
            self._save_checkpoint()
        if is_snapshot_due:
            self._write_snapshot()
        self.clock.update()
        if is_validation_due:
            self._write_point(VALIDATION_GROUP, self.stage.run_validation())
            self._validation_seconds = self.clock.update()
            self._validation_time = self.clock.elapsed_seconds
        return metrics

    def _is_validation_due(self, crosses_mark: bool) -> bool:
        seconds_since_validation = self.clock.elapsed_seconds - self._validation_time
        cost_fraction = (self._validation_seconds or 0) / max(seconds_since_validation, 1e-9)
        if crosses_mark and (cost_fraction <= MAX_VALIDATION_TIME_FRACTION or not self.budget.minutes):
            return True
        return seconds_since_validation >= CURVE_INTERVAL_SECONDS and cost_fraction <= VALIDATION_TIME_FRACTION

    def _write_training_point(self) -> Metrics:
        metrics = average_metrics(self._unwritten_metrics)
        if self._unwritten_metrics:
            self._write_point(TRAINING_GROUP, metrics)
        self._unwritten_metrics.clear()
        self._curve_time = self.clock.elapsed_seconds
        return metrics

    def _write_point(self, group: str, metrics: Metrics) -> None:
        counters = {"minutes": self.clock.elapsed_seconds / 60}
        counters |= {"games": self.game_count} if isinstance(self.stage, PlaysGames) else {}
        self._writer.write_scalars(PROGRESS_GROUP, counters, self.step_count)
        self._writer.write_scalars(group, metrics, self.step_count)

    def _write_snapshot(self) -> None:
        path = get_snapshot_path(self.run_directory, self.step_count)
        if self.snapshot_count and isinstance(self.stage, TrainsNetwork) and not path.exists():
            export_network(build_checkpoint_network(load_checkpoint(self.run_directory)), path)

    def _save_checkpoint(self) -> None:
        checkpoint = {
            "settings": self.stage.stored_settings,
            "steps": self.step_count,
            "snapshot_step": self._snapshot_step,
            **self.clock.state_dict(),
            "state": self.stage.state_dict(),
        }
        save_checkpoint(self.run_directory, checkpoint)
        self._checkpoint_time = self.clock.elapsed_seconds

    def _restore_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        with wrap_read_errors(self.run_directory / CHECKPOINT_NAME, "checkpoint"):
            self.stage.load_state_dict(checkpoint["state"])
            self.clock = RunClock(self.budget.minutes, checkpoint)
            self.step_count, self._snapshot_step = int(checkpoint["steps"]), int(checkpoint.get("snapshot_step", 0))
        # The message names the weights because they replace those of --from.
        message = f"resuming at step {self.step_count}, {self.clock.elapsed_seconds / 60:.1f} minutes"
        print(f"{self.run_directory}: {message}, with the checkpoint's weights", file=sys.stderr)


def _format_metrics(metrics: Metrics) -> str:
    return "  ".join(f"{name} {value:.3f}" for name, value in list(metrics.items())[:DISPLAYED_METRIC_COUNT])
