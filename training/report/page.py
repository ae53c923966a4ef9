"""Renders one or more runs as one self-contained HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from go_engine.console import sanitise_text
from go_engine.storage import write_file
from go_engine.templates import render_template
from training.pipeline.comparison import MATCH_TITLES
from training.report import charts
from training.report.runs import RunSummary, StageSummary

REPORT_NAME = "report.html"


def write_report(runs: Sequence[RunSummary], path: Path, job_id: str, axis: charts.Axis = "steps") -> Path:
    """Runs of one stage each are overlaid, even if their stages differ. Otherwise each stage has its own section."""
    has_sections = any(len(run.stages) > 1 for run in runs)
    stages_by_title: dict[str, dict[int, StageSummary]] = defaultdict(dict)
    for run_index, run in enumerate(runs):
        for stage in run.stages:
            stages_by_title[stage.name.capitalize() if has_sections else ""][run_index] = stage
    run_names = [sanitise_text(run.name) for run in runs]
    html = render_template(
        "training_report.html",
        title=f"Training report: {run_names[0]}" if len(runs) == 1 else f"Training report: {len(runs)} runs",
        job_id=job_id,
        run_names=run_names,
        axis=axis,
        plot_area={"left": charts.LEFT, "right": charts.RIGHT, "top": charts.TOP, "bottom": charts.BOTTOM},
        sections=[_build_section(title, stages, run_names, axis) for title, stages in stages_by_title.items()],
    )
    write_file(path, html.encode(errors="replace"))
    return path


def _build_section(
    title: str, stages: dict[int, StageSummary], run_names: Sequence[str], axis: charts.Axis
) -> dict[str, Any]:
    setting_rows = _tabulate_columns([{"stage": stage.name} | stage.settings for stage in stages.values()])
    return {
        "title": title,
        "run_names": [run_names[run_index] for run_index in stages],
        "charts": charts.build_charts(stages, axis),
        "results": _tabulate_columns([stage.results for stage in stages.values()]),
        "matches": [
            (run_names[run_index], MATCH_TITLES.get(key, key), match)
            for run_index, stage in stages.items()
            for key, match in stage.matches.items()
        ],
        "differing_settings": [row for row in setting_rows if len(set(row[1:])) > 1],
        "common_settings": [row[:2] for row in setting_rows if len(set(row[1:])) == 1],
    }


def _tabulate_columns(columns: Sequence[dict[str, str]]) -> list[list[str]]:
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, "") for column in columns)] for label in labels]
