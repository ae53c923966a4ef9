"""Measures the work that a killed training run has lost, from the progress that it had reported in its curves."""

from pathlib import Path
from typing import NamedTuple

from training.checkpoint import has_checkpoint, load_checkpoint
from training.metrics_writer import METRICS_DIRECTORY_NAME, PROGRESS_GROUP
from training.report.runs import read_scalar_events

MAX_LOST_SECONDS = 30


class LostWork(NamedTuple):
    seconds: float  # From the report of the last step that survived, or from the invocation's start, to the kill.
    step_count: int  # The steps that were reported, but did not survive.


def measure_lost_work(root: Path, start_time: float, kill_time: float) -> LostWork:
    """Compare the reports of every stage under `root` with its checkpoint. The times are values of `time.time`.

    Raise ValueError if the reported minutes or games ever fall, which shows that a resume lost part of a checkpoint.
    """
    saved_time, lost_step_count = start_time, 0
    for metrics_directory in root.rglob(METRICS_DIRECTORY_NAME):
        directory = metrics_directory.parent
        saved_step = load_checkpoint(directory)["steps"] if has_checkpoint(directory) else -1
        for tag, points in read_scalar_events(directory).items():
            if not tag.startswith(f"{PROGRESS_GROUP}/"):
                continue
            values_by_step = {point.step: point.value for point in reversed(points)}  # The first report of each step.
            values = [values_by_step[step] for step in sorted(values_by_step)]
            if values != sorted(values):
                raise ValueError(f"{directory}: {tag} fell after a resume: {values}")
            saved_time = max([saved_time, *(point.wall_time for point in points if point.step <= saved_step)])
            lost_step_count = max([lost_step_count, *(point.step - saved_step for point in points)])
    return LostWork(kill_time - saved_time, lost_step_count)
