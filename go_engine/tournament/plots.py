"""The axes and series of the report's plots."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from go_engine.tournament.versions import SUPERSEDED, PlayerRow

_MAX_INTERVAL_COUNT = 5  # The labels of more ticks would overlap on a phone.


class Axis(NamedTuple):
    ticks: range

    def get_percentage(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class StepPlot(NamedTuple):
    """Elo against training steps. Each point is an entry of `rank_players`, with its `step` added."""

    series: dict[str, list[dict[str, Any]]]
    step_axis: Axis
    elo_axis: Axis


def choose_axis(values: Sequence[float]) -> Axis:
    """Return an axis of at least two round numbers that span `values`."""
    low, high = min(values), max(values)
    steps = (digit * 10**exponent for exponent in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if high - low <= step * _MAX_INTERVAL_COUNT)
    first_index = math.floor(low / step)
    return Axis(range(step * first_index, step * max(math.ceil(high / step), first_index + 1) + 1, step))


def choose_elo_axis(rated_players: Sequence[dict[str, Any]]) -> Axis:
    return choose_axis([bound for player in rated_players for bound in player["elo_interval"]])


def build_step_plot(rated_players: Sequence[dict[str, Any]], players: Sequence[PlayerRow]) -> StepPlot | None:
    """Return one series for each training run, with the latest version of each snapshot, or None without snapshots."""
    series: dict[str, list[dict[str, Any]]] = {}
    for fields in rated_players:
        player = players[fields["player"]]
        if (snapshot := player.version.snapshot) and player.status != SUPERSEDED:
            series.setdefault(snapshot.run_name, []).append({**fields, "step": snapshot.step})
    if not series:
        return None
    series = {name: sorted(series[name], key=lambda point: point["step"]) for name in sorted(series)}
    points = [point for run_points in series.values() for point in run_points]
    return StepPlot(series, choose_axis([point["step"] for point in points]), choose_elo_axis(points))


def format_step_count(step_count: int) -> str:
    for divisor, suffix in (10**9, "G"), (10**6, "M"), (10**3, "k"):
        if step_count >= divisor:
            return f"{step_count / divisor:g}{suffix}"
    return str(step_count)
