"""Exports the standings and the games as CSV, in a form that spreadsheets read without converting names."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from go_engine.console import sanitise_text
from go_engine.tournament.stored_runs import CombinedResults
from go_engine.tournament.summary import rank_players

STANDINGS_COLUMNS = (
    *("name", "status", "elo", "elo_low", "elo_high", "games", "wins", "losses", "draws", "forfeits"),
    *("black_games", "black_wins", "white_games", "white_wins", "seconds_per_move"),
    *("step", "gtp_name", "gtp_version", "command"),
)
GAME_COLUMNS = (
    *("directory", "game", "black", "white", "result", "black_points", "termination", "comment"),
    *("black_moves", "white_moves", "black_seconds", "white_seconds", "date"),
)
# Text that begins with a letter stays text, unless it is a boolean or a date such as `Mar 1`.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED_TEXT_PATTERN = re.compile(rf"(true|false|{_MONTH}[\W\d]*\d[\W\d]*)\s*", re.IGNORECASE)


def escape_text(text: str | None) -> str | None:
    """Prefix an apostrophe to text that a spreadsheet would read as a formula, a number, a date or a boolean."""
    if not text:
        return None
    text = sanitise_text(text)
    return text if text[0].isalpha() and not _CONVERTED_TEXT_PATTERN.fullmatch(text) else f"'{text}"


def format_csv(columns: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> bytes:
    """Without the byte order mark, Excel would decode the names in a legacy encoding."""
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_STRINGS).writerows([columns, *rows])
    return buffer.getvalue().encode("utf-8-sig")


def export_standings(results: CombinedResults) -> bytes:
    rows = []
    for fields in rank_players(results.standings):
        _, version, label, status = results.players[fields["player"]]
        elos = (
            [None] * 3 if fields["elo"] is None else [round(elo, 1) for elo in (fields["elo"], *fields["elo_interval"])]
        )
        program = (version.program.gtp_name, version.program.gtp_version) if version.program else (None, None)
        rows.append(
            [
                *(escape_text(label), status, *elos),
                *(fields[key] for key in STANDINGS_COLUMNS[5:14]),
                round(fields["seconds"] / fields["moves"], 4) if fields["moves"] else None,
                version.snapshot.step if version.snapshot else None,
                *map(escape_text, (*program, version.command)),
            ]
        )
    return format_csv(STANDINGS_COLUMNS, rows)


def export_games(results: CombinedResults) -> bytes:
    names = list(map(escape_text, results.standings.names))
    rows = (
        [
            *(escape_text(run.label), game.number, names[game.black_index], names[game.white_index]),
            *(escape_text(game.result), game.black_points, game.termination, escape_text(game.comment)),
            *(*game.move_counts, *game.move_seconds, game.end_time and game.end_time.date()),
        ]
        for run, game in results.games
    )
    return format_csv(GAME_COLUMNS, rows)
