"""`go-engine report`: writes an HTML report on one run, or one that overlays several."""

from pathlib import Path
from typing import Annotated

from go_engine.console import print_report, sanitise_text
from go_engine.errors import UserError
from go_engine.settings import ForceFlag, JsonFlag, Option, Settings
from go_engine.storage import check_output_path, compute_job_id
from training.report.charts import Axis
from training.report.page import write_report
from training.report.runs import name_runs, read_run

MAX_RUN_COUNT = 100


class ReportSettings(Settings, frozen=True, kw_only=True):
    run_directories: Annotated[
        tuple[Path, ...],
        Option("the directories of runs, finished or in progress", "RUN", name="runs", positional=True),
    ]
    output_path: Annotated[Path, Option("the page to write", "FILE.html", name="out")]
    axis: Annotated[Axis, Option("the horizontal axis of the curves")] = "steps"
    force: ForceFlag = False
    json: JsonFlag = False


SETTINGS = ReportSettings


def run(settings: ReportSettings) -> None:
    output_path = settings.output_path
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{output_path}: a report's name must end in .html")
    if len(settings.run_directories) > MAX_RUN_COUNT:
        raise UserError(f"more than the limit of {MAX_RUN_COUNT} runs")
    job_id = compute_job_id("report", {"runs": sorted(path.resolve() for path in settings.run_directories)})
    check_output_path(output_path, job_id, settings.force)
    runs = [read_run(directory, name) for name, directory in name_runs(settings.run_directories).items()]
    for training_run in runs:
        if settings.axis != "steps" and not any(settings.axis in stage.counters for stage in training_run.stages):
            raise UserError(f"{training_run.name}: its curves record no {settings.axis}; choose another --axis")
    write_report(runs, output_path, job_id, settings.axis)
    json_fields = {"report": str(output_path), "runs": [training_run.name for training_run in runs]}
    print_report(settings.json, json_fields, sanitise_text(f"report: {output_path}"))
