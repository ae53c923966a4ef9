"""Displays standings in the terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from go_engine.console import create_progress_bar, sanitise_text
from go_engine.tournament.standings import GameResult, Standings
from go_engine.tournament.state import StateHeader
from go_engine.tournament.summary import TABLE_HEADINGS, format_summary_lines, format_table_rows
from go_engine.tournament.versions import CURRENT, SUPERSEDED, PlayerRow

_UNLIMITED_WIDTH = 10_000


@contextmanager
def show_live_standings(standings: Standings, total_game_count: int) -> Iterator[Callable[[GameResult], None]]:
    """Yield a callback that prints one game's result to stderr and, in a terminal, refreshes a table below it."""
    progress_bar = create_progress_bar()
    task_id, console = progress_bar.add_task("playing", total=total_game_count), progress_bar.console
    live_display = Live(console=console, transient=True, refresh_per_second=2, redirect_stdout=False)

    def refresh_display() -> None:
        if console.is_terminal:
            progress_bar.update(task_id, completed=len(standings.results))
            live_display.update(Group(_build_table(standings), progress_bar))
            live_display.start()

    def print_result(result: GameResult) -> None:
        refresh_display()
        black_name, white_name = standings.names[result.black_index], standings.names[result.white_index]
        line = f"game {result.number}: {black_name} against {white_name}: {result.result}. {result.comment}"
        console.print(Text(line), soft_wrap=True)

    try:
        refresh_display()
        yield print_result
    finally:
        live_display.stop()


def print_player_changes(previous_header: StateHeader, rows: Sequence[PlayerRow]) -> None:
    """Print to stderr what has become of each player of the previous run that did not stay as it was."""
    for stored_index, version, label, status in rows:
        if stored_index not in previous_header.current_indices:
            continue
        name = sanitise_text(previous_header.players[stored_index].name)
        if status == SUPERSEDED:
            successors = [row.version for row in rows if row.status == CURRENT and row.version.name == version.name]
            is_program_only = any(version.is_same_version(player, compares_programs=False) for player in successors)
            subject = f"The program of {name}" if is_program_only else name
            print(f"{subject} has changed; its earlier games are listed as {label}", file=sys.stderr)
        elif status != CURRENT:
            print(f"{name} is withdrawn; its games still count", file=sys.stderr)
        elif label != name:
            print(f"{name} is renamed to {label}, and keeps its games", file=sys.stderr)


def format_standings(standings: Standings) -> str:
    console = Console(width=_UNLIMITED_WIDTH, color_system=None)
    with console.capture() as capture:
        console.print(_build_table(standings))
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _build_table(standings: Standings) -> Group:
    name_heading, *numeric_headings = TABLE_HEADINGS
    columns = [Column(name_heading, overflow="fold")]
    columns += [Column(heading, justify="right", no_wrap=True) for heading in numeric_headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in format_table_rows(standings):
        table.add_row(*map(Text, row))  # rich would parse a plain string as markup.
    return Group(table, *map(Text, format_summary_lines(standings)))
