"""Renders stored matches and tournaments as one self-contained HTML page."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from go_engine import __version__
from go_engine.console import sanitise_text
from go_engine.core.grid import BLACK, PASS, WHITE, list_points, pack_move
from go_engine.errors import UserError
from go_engine.game.record import GameRecord
from go_engine.game.replay_format import encode_game
from go_engine.game.rules import RULE_SETS
from go_engine.search.settings import DEFAULT_SECONDS
from go_engine.sgf import read_games
from go_engine.templates import render_template
from go_engine.tournament.adjudication import AdjudicationRule
from go_engine.tournament.plots import build_step_plot, choose_elo_axis, format_step_count
from go_engine.tournament.state import StateHeader, get_game_path
from go_engine.tournament.stored_runs import CombinedResults, StoredRun, list_differing_conditions
from go_engine.tournament.summary import TABLE_HEADINGS, format_summary_lines, format_table_rows, summarise_standings


def render_report(results: CombinedResults, marker: str) -> str:
    """`marker` is embedded in the page, and identifies the job that wrote it."""
    standings = results.standings
    fields = summarise_standings(standings)
    rated_players = [player for player in fields["ratings"] if player["elo"] is not None]
    return render_template(
        "tournament.html",
        title=sanitise_text(results.title),
        marker=marker,
        engine_version=__version__,
        conditions=[(run.label, _describe_conditions(run, results)) for run in results.runs],
        differing_conditions=list_differing_conditions(results.runs),
        summary_lines=format_summary_lines(standings),
        headings=TABLE_HEADINGS,
        rows=format_table_rows(standings),
        fields=fields,
        players=results.players,
        rated_players=rated_players,
        elo_axis=choose_elo_axis(rated_players),
        step_plot=build_step_plot(rated_players, results.players),
        format_step_count=format_step_count,
        head_to_head=standings.head_to_head,
        termination_counts=standings.termination_counts.most_common(),
        forfeits=[(run.label, game) for run, game in results.games if game.is_forfeit],
        game_list=_encode_game_list(results),
    )


def _describe_conditions(run: StoredRun, results: CombinedResults) -> dict[str, str]:
    header = run.header
    rules_name = rules.sgf_name if (rules := RULE_SETS.get(header.rules_name)) else header.rules_name
    board = f"{header.board_size}x{header.board_size}, komi {header.komi:g}, {rules_name} rules"
    dates = [
        game.end_time.date().isoformat() if game.end_time else None
        for game_run, game in results.games
        if game_run is run
    ]
    known_dates = sorted(set(filter(None, dates)))
    date_text = " to ".join(dict.fromkeys(known_dates[:1] + known_dates[-1:])) or "not recorded"
    play_options = header.list_play_options(run.game_count)
    conditions = {
        "Date": date_text + (", and earlier games without a date" if known_dates and None in dates else ""),
        "Rules": board + (f", handicap {header.handicap}" if header.handicap else ""),
        "Time control": _describe_time_control(header),
        "Pairing": _join_alternatives(options.pairing_mode for options in play_options),
        "Openings": _join_alternatives(
            f"from {options.opening_source}" if options.opening_source else "sampled from the bundled policy"
            for options in play_options
        ),
    }
    if header.referee_digest:
        conditions["Referee"] = header.referee_name or "its name was not recorded"
    if any(options.adjudication_rule for options in play_options):
        rules_used = (options.adjudication_rule for options in play_options)
        conditions["Adjudication"] = _join_alternatives(map(_describe_adjudication, rules_used))
    return conditions


def _join_alternatives(descriptions: Iterable[str]) -> str:
    return "; in other games, ".join(dict.fromkeys(descriptions))


def _describe_adjudication(rule: AdjudicationRule | None) -> str:
    if rule is None:
        return "none"
    return f"when both players give one side a winrate of {100 * rule.min_winrate:g}% for {rule.move_count} moves each"


def _describe_time_control(header: StateHeader) -> str:
    parts = ["{:g} s for each player, plus {:g} s per move".format(*header.clock) if header.clock else "no clock"]
    limits = header.shared_limits
    has_go_engine = any(player.is_go_engine for player in header.players)
    if has_go_engine and not (limits or header.clock):
        limits = {"time": DEFAULT_SECONDS}
    for name, value in (limits or {}).items():
        unit = "s" if name == "time" else name
        parts.append(f"{value:.10g} {unit} per move for go-engine, unless a player's settings give another limit")
    return "; ".join(parts)


def _encode_game_list(results: CombinedResults) -> dict[str, object]:
    """Return the data of templates/tournament.js.

    The moves of a game are packed integers, which `move_words` translates to the format of `encode_game`. Encoding
    every game in that format would double the size of a large report, and the time to write it.
    """
    size = results.runs[0].header.board_size
    all_moves = [pack_move(colour, point) for colour in (BLACK, WHITE) for point in (PASS, *list_points(size))]
    board = encode_game(GameRecord(size, moves=all_moves))
    games = []
    for run, game in results.games:
        record = _read_game(get_game_path(run.directory, game.number), size)
        games.append(
            [
                f"{run.label} {game.number}" if len(results.runs) > 1 else str(game.number),
                *(game.black_index, game.white_index, game.result, game.termination, game.comment),
                game.end_time.date().isoformat() if game.end_time else "",
                *(map(_encode_moves, (record.setup_stones, record.moves)) if record else (None, None)),
            ]
        )
    move_words = dict(zip(all_moves, str(board["moves"]).split(), strict=True))
    return {"names": results.standings.names, "board": board | {"moves": ""}, "move_words": move_words, "games": games}


def _read_game(path: Path, board_size: int) -> GameRecord | None:
    """Return None if the SGF file is missing or corrupt. The game's result is in the state, and still counts."""
    with suppress(OSError, UserError):
        record = read_games(path.read_bytes())[0]
        if isinstance(record, GameRecord) and record.size == board_size:
            return record
    return None


def _encode_moves(moves: Iterable[int]) -> str:
    return base64.b64encode(np.array(moves, "<u2").tobytes()).decode()
