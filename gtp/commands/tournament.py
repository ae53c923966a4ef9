"""The `tournament` command."""

from pathlib import Path
from typing import Annotated

from go_engine.console import print_report, sanitise_text
from go_engine.settings import ForceFlag, JsonFlag, Option, RayAddress, Settings
from go_engine.tournament.config import KeepVersionsFlag, OutputDirectory, ParallelGameCount
from go_engine.tournament.config_file import read_tournament_file
from go_engine.tournament.report_files import REPORT_FILE_NAME
from go_engine.tournament.runner import run_tournament
from go_engine.tournament.summary import summarise_standings
from go_engine.tournament.terminal import format_standings
from gtp.engine_pool import EnginePool


class TournamentCommandSettings(Settings, frozen=True, kw_only=True):
    file: Annotated[Path, Option("the players and the conditions", "FILE.toml", positional=True)]
    output_directory: OutputDirectory = None
    parallel_game_count: ParallelGameCount = None
    ray: RayAddress = None
    force: ForceFlag = False
    keep_versions: KeepVersionsFlag = False
    json: JsonFlag = False


SETTINGS = TournamentCommandSettings


def run(settings: TournamentCommandSettings) -> None:
    config = read_tournament_file(settings.file, settings.output_directory, settings.parallel_game_count)
    standings = run_tournament(config, EnginePool, settings.ray, settings.force, settings.keep_versions)
    assert config.settings.output_directory
    report_path = str(config.settings.output_directory / REPORT_FILE_NAME)
    text = f"{format_standings(standings)}\nThe report is {sanitise_text(report_path)}"
    print_report(settings.json, summarise_standings(standings) | {"report": report_path}, text)
