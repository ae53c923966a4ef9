"""Reads what a report shows from run directories. A run may be in progress."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator, ScalarEvent

from go_engine.storage import wrap_read_errors
from training.checkpoint import RESULT_NAME, flatten_result, list_stage_directories, read_result
from training.metrics_writer import METRICS_DIRECTORY_NAME, PROGRESS_GROUP
from training.run_record import read_invocations

PATH_KEYS = "network", "rollout_policy"  # Omitted, so that a shared report does not reveal local paths.

type Curve = dict[int, float]  # Values by step, in increasing order of step.


@dataclass(frozen=True)
class StageSummary:
    name: str
    curves: dict[str, Curve]  # By tag, such as train/top1.
    counters: dict[str, Curve]  # The minutes, and the games if the stage plays any.
    results: dict[str, str]  # Formatted values by label. It is empty until the stage has finished.
    matches: dict[str, dict[str, Any]]  # By title.
    settings: dict[str, str]  # Those of the latest invocation, with its versions.


@dataclass(frozen=True)
class RunSummary:
    name: str
    stages: list[StageSummary]


def name_runs(directories: Sequence[Path]) -> dict[str, Path]:
    """Key the distinct directories by the shortest ends of their paths that tell them apart."""
    paths = {directory.resolve(): directory for directory in directories}
    part_count = 1
    while len({path.parts[-part_count:] for path in paths}) < len(paths):
        part_count += 1
    return {"/".join(path.parts[-part_count:]): directory for path, directory in paths.items()}


def read_run(directory: Path, name: str) -> RunSummary:
    stage_directories = list_stage_directories(directory).items()
    return RunSummary(name, [read_stage(stage_name, path) for stage_name, path in stage_directories])


def read_stage(stage_name: str, directory: Path, result: dict[str, Any] | None = None) -> StageSummary:
    """`result` replaces the contents of result.json."""
    if result is None:
        result = read_result(directory) if (directory / RESULT_NAME).exists() else {}
    curves = read_curves(directory)
    counter_tags = [tag for tag in curves if tag.startswith(f"{PROGRESS_GROUP}/")]
    counters = {tag.partition("/")[2]: curves.pop(tag) for tag in counter_tags}
    settings = {}
    for invocation in read_invocations(directory)[-1:]:
        settings = {name: _format_setting(value) for name, value in (invocation.settings | invocation.versions).items()}
    with wrap_read_errors(str(directory / RESULT_NAME), "result"):
        results = dict(flatten_result({key: result[key] for key in result if key not in (*PATH_KEYS, "results")}))
        matches = result.get("results", {}) | {_format_match_title(match): match for match in result.get("matches", [])}
    return StageSummary(stage_name, curves, counters, results, matches, settings)


def read_curves(directory: Path) -> dict[str, Curve]:
    """Return the finite points of each tag."""
    curves = {
        tag: {point.step: point.value for point in points if math.isfinite(point.value)}
        for tag, points in read_scalar_events(directory).items()
    }
    return {tag: dict(sorted(curve.items())) for tag, curve in curves.items() if curve}


def read_scalar_events(directory: Path) -> dict[str, list[ScalarEvent]]:
    """Return the events of each tag, without those of the steps that a later resume repeated."""
    metrics_directory = directory.absolute() / METRICS_DIRECTORY_NAME
    if not metrics_directory.is_dir():
        return {}
    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # It warns of every resume that repeats steps.
    with wrap_read_errors(metrics_directory, "event"):
        events = EventAccumulator(str(metrics_directory), size_guidance={SCALARS: 0}).Reload()
    return {tag: events.Scalars(tag) for tag in events.Tags()[SCALARS]}


def _format_setting(value: object) -> str:
    """Shorten a path to its last two components, so that a shared report does not reveal the others."""
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "/".join(Path(value).parts[-2:]) if isinstance(value, str) and os.sep in value else str(value)


def _format_match_title(match: dict[str, Any]) -> str:
    match_type = "promotion" if "promoted" in match else "rating"
    return f"network {match['candidate']} against {match['opponent']}, {match_type} match"
