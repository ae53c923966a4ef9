"""The `standings` command."""

from pathlib import Path
from typing import Annotated

from go_engine.console import print_report, sanitise_text
from go_engine.settings import ForceFlag, JsonFlag, Option, Settings
from go_engine.storage import compute_job_id
from go_engine.tournament.report_files import REPORT_FILE_NAME, check_report_files, write_report_files
from go_engine.tournament.state import MAX_ANCHOR_ELO
from go_engine.tournament.stored_runs import list_differing_conditions, read_stored_runs
from go_engine.tournament.summary import summarise_standings, summarise_versions
from go_engine.tournament.terminal import format_standings
from go_engine.tournament.versions import find_anchor_index


class StandingsSettings(Settings, frozen=True, kw_only=True):
    directories: Annotated[
        tuple[Path, ...], Option("the output directories of matches and tournaments", "DIR", positional=True)
    ]
    anchor_name: Annotated[
        str | None,
        Option("the player whose rating is fixed", "NAME", name="anchor", default_text="that of the first directory"),
    ] = None
    anchor_elo: Annotated[
        float | None,
        Option("the anchor's rating", "ELO", -MAX_ANCHOR_ELO, MAX_ANCHOR_ELO, default_text="the stored one, or 0"),
    ] = None
    output_directory: Annotated[
        Path | None, Option("receives report.html, standings.csv and games.csv", "DIR", name="out")
    ] = None
    force: ForceFlag = False
    json: JsonFlag = False

    def __post_init__(self) -> None:
        if self.output_directory is None:
            self.reject_options(["force"], "without --out")


SETTINGS = StandingsSettings


def run(settings: StandingsSettings) -> None:
    results = read_stored_runs(settings.directories)
    standings = results.standings
    if settings.anchor_name is not None:
        anchor_index = find_anchor_index(settings.anchor_name, standings.names)
        if anchor_index != standings.anchor_index:
            standings.anchor_index, standings.anchor_elo = anchor_index, 0
    if settings.anchor_elo is not None:
        standings.anchor_elo = settings.anchor_elo
    lines, report_path = [format_standings(standings)], None
    if differing_conditions := list_differing_conditions(results.runs):
        lines.append(f"The directories differ in: {', '.join(differing_conditions)}")
    if directory := settings.output_directory:
        sources = sorted(run.directory.resolve() for run in results.runs)
        is_in_place = sources == [directory.resolve()]
        job_id = None if is_in_place else compute_job_id("standings", {"directories": sources})
        check_report_files(directory, job_id, settings.force, has_state=is_in_place)
        write_report_files(directory, results, job_id)
        report_path = str(directory / REPORT_FILE_NAME)
        lines.append(f"The report is {sanitise_text(report_path)}")
    json_fields = summarise_standings(standings) | {"versions": summarise_versions(results.players)}
    print_report(settings.json, json_fields | {"report": report_path}, "\n".join(lines))
