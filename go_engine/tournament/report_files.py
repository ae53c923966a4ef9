"""Writes the HTML report and the CSV files, and protects unrelated files that have their names."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from go_engine.errors import UserError
from go_engine.storage import check_output_path, write_file
from go_engine.tournament.csv_export import GAME_COLUMNS, STANDINGS_COLUMNS, export_games, export_standings, format_csv
from go_engine.tournament.report import render_report
from go_engine.tournament.stored_runs import CombinedResults, read_stored_runs

REPORT_FILE_NAME, STANDINGS_FILE_NAME, GAMES_FILE_NAME = "report.html", "standings.csv", "games.csv"
RUN_REPORT_MARKER = "go-engine.tournament.report"  # A report in the directory of its own games contains this text.
_LEGACY_REPORT_MARKER = "<h2>Elo, with 95% intervals</h2>"  # identifies reports that predate RUN_REPORT_MARKER
_CSV_HEADERS = {STANDINGS_FILE_NAME: format_csv(STANDINGS_COLUMNS), GAMES_FILE_NAME: format_csv(GAME_COLUMNS)}
MIN_REPORT_INTERVAL_SECONDS = 30
MAX_REPORT_TIME_FRACTION = 0.01  # A large report is written less often, because it takes CPU time from the players.


def check_report_files(directory: Path, job_id: str | None, force: bool, has_state: bool = False) -> None:
    """Unless `force` is set, raise UserError if `write_report_files` would replace a file that another job wrote.

    `job_id` is None for the report of the games in `directory`, which can exist only if it `has_state`.
    """
    report_path = directory / REPORT_FILE_NAME
    markers = [job_id] if job_id else [RUN_REPORT_MARKER, _LEGACY_REPORT_MARKER] * has_state
    content = report_path.read_bytes() if report_path.is_file() else b""
    has_own_report = any(marker.encode() in content for marker in markers)
    check_output_path(report_path, None, force or has_own_report)
    for name, header in _CSV_HEADERS.items():
        path = directory / name
        is_own = (has_own_report or has_state) and path.is_file() and path.read_bytes().startswith(header)
        check_output_path(path, None, force or is_own)


def write_report_files(directory: Path, results: CombinedResults, job_id: str | None = None) -> None:
    page = render_report(results, job_id or RUN_REPORT_MARKER)
    write_file(
        directory / REPORT_FILE_NAME, page.encode(errors="replace")
    )  # It is first, because it identifies the job.
    write_file(directory / STANDINGS_FILE_NAME, export_standings(results))
    write_file(directory / GAMES_FILE_NAME, export_games(results))


class ReportWriter:
    """Writes the reports of `directory` periodically, and on exit.

    It reads the stored games on a thread of its own, so that a finished game never waits to be stored.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._is_stopped = directory, threading.Event()
        self._thread = threading.Thread(target=self._write_periodically, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *exception_info: object) -> None:
        self._is_stopped.set()
        self._thread.join()
        self._write_files()

    def _write_periodically(self) -> None:
        duration = 0.0
        while not self._is_stopped.wait(max(MIN_REPORT_INTERVAL_SECONDS, duration / MAX_REPORT_TIME_FRACTION)):
            start_time = time.thread_time()
            with suppress(UserError, OSError):  # The write on exit reports an error that persists.
                self._write_files()
            duration = time.thread_time() - start_time

    def _write_files(self) -> None:
        write_report_files(self._directory, read_stored_runs([self._directory]))
