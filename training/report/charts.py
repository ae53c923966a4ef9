"""Lays out line charts, which the report's template draws as SVG."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from go_engine.core.arrays import Array
from training.metrics_writer import VALIDATION_GROUP
from training.report.runs import StageSummary

type Axis = Literal["steps", "minutes", "games"]

LEFT, RIGHT, TOP, BOTTOM = 50, 300, 10, 170  # The plot area, in the SVG's coordinates.
MAX_TICK_INTERVALS = 5
MAX_LINE_POINTS = 300  # A longer curve is averaged down to this many points.
MAX_MARKED_POINTS = 15
# Validation metrics that share a chart with the training metric of the same quantity.
CHART_NAMES = {"cross_entropy": "policy_loss"}
OMITTED_METRICS = "positions", "own_positions"  # These are constant.


class Line(NamedTuple):
    run_index: int
    is_validation: bool
    points: list[tuple[float, float]]  # In the SVG's coordinates.
    has_markers: bool
    last_value: str


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    x_ticks: dict[str, float]  # Coordinates by label.
    y_ticks: dict[str, float]


class _Series(NamedTuple):
    run_index: int
    is_validation: bool
    x_values: Array
    y_values: Array


def build_charts(stages_by_run_index: Mapping[int, StageSummary], axis: Axis) -> list[Chart]:
    """Return a chart for each metric, with a line for each run's training and validation values."""
    series_by_name = defaultdict(list)
    for run_index, stage in stages_by_run_index.items():
        # The training curves come first, because each stage lists its main metrics first there.
        for tag, curve in sorted(stage.curves.items(), key=lambda item: item[0].startswith(VALIDATION_GROUP)):
            group, _, name = tag.partition("/")
            x_by_step = {step: float(step) for step in curve} if axis == "steps" else stage.counters.get(axis, {})
            points = np.array([(x_by_step[step], value) for step, value in curve.items() if step in x_by_step])
            if len(points) and name not in OMITTED_METRICS:
                chunks = np.array_split(points, min(len(points), MAX_LINE_POINTS))
                x_values, y_values = np.array([chunk.mean(0) for chunk in chunks]).T
                series = _Series(run_index, group == VALIDATION_GROUP, x_values, y_values)
                series_by_name[CHART_NAMES.get(name, name)].append(series)
    return [_lay_out_chart(name.replace("_", " "), series) for name, series in series_by_name.items()]


def choose_ticks(low: float, high: float) -> list[float]:
    """Return consecutive multiples of a round interval, which enclose `low` and `high`."""
    span = max(high - low, 1e-3 * abs(high)) or 1.0
    magnitude = 10.0 ** math.floor(math.log10(span / MAX_TICK_INTERVALS))
    interval = next(f * magnitude for f in (1, 2, 5, 10, 20) if f * magnitude * MAX_TICK_INTERVALS >= span)
    first_index = math.floor(low / interval + 1e-6)
    last_index = max(first_index + 1, math.ceil(high / interval - 1e-6))
    return [index * interval for index in range(first_index, last_index + 1)]


def _lay_out_chart(title: str, all_series: Sequence[_Series]) -> Chart:
    y_values = np.concatenate([series.y_values for series in all_series])
    x_ticks = choose_ticks(0, max(series.x_values.max() for series in all_series))
    y_ticks = choose_ticks(y_values.min(), y_values.max())

    def scale_x(values: Array | list[float]) -> list[float]:
        return list(np.interp(values, (x_ticks[0], x_ticks[-1]), (LEFT, RIGHT)).round(1).tolist())

    def scale_y(values: Array | list[float]) -> list[float]:
        return list(np.interp(values, (y_ticks[0], y_ticks[-1]), (BOTTOM, TOP)).round(1).tolist())

    lines = [
        Line(
            series.run_index,
            series.is_validation,
            list(zip(scale_x(series.x_values), scale_y(series.y_values), strict=True)),
            len(series.x_values) <= MAX_MARKED_POINTS,
            f"{series.y_values[-1]:.4g}",
        )
        for series in all_series
    ]
    x_labels, y_labels = ([f"{tick:g}" for tick in ticks] for ticks in (x_ticks, y_ticks))
    return Chart(
        title,
        lines,
        dict(zip(x_labels, scale_x(x_ticks), strict=True)),
        dict(zip(y_labels, scale_y(y_ticks), strict=True)),
    )
