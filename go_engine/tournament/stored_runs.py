"""Reads one or more output directories as one set of results, without their engines."""

from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from go_engine.errors import UserError
from go_engine.tournament.path_text import shorten_paths
from go_engine.tournament.standings import GameResult, Standings
from go_engine.tournament.state import STATE_FILE_NAME, StateHeader, StoredState, build_standings, read_state
from go_engine.tournament.versions import PlayerRow, PlayerVersion, match_players


class StoredRun(NamedTuple):
    directory: Path
    label: str  # the last parts of `directory`, as many as distinguish it from the other runs
    header: StateHeader
    game_count: int


class CombinedResults(NamedTuple):
    title: str
    runs: list[StoredRun]
    players: list[PlayerRow]
    standings: Standings
    games: list[tuple[StoredRun, GameResult]]  # Their player indices refer to `players`.


def read_stored_runs(directories: Sequence[Path]) -> CombinedResults:
    """Combine the games of `directories`. A version that plays in several of them gets one row, with its last name.

    The anchor is that of the first directory. A game that a copied directory repeats counts once.
    """
    directories = list({directory.resolve(): directory for directory in directories}.values())
    states = list(map(_read_directory, directories))
    runs = [
        StoredRun(directory, label, state.header, len(state.results))
        for directory, label, state in zip(directories, _label_directories(directories), states, strict=True)
    ]
    first_header = runs[0].header
    players: list[PlayerVersion] = []
    current_indices: list[int] = []
    games: dict[object, tuple[StoredRun, GameResult]] = {}
    round_offset, shorten_comment = 0, cache(shorten_paths)  # Format version 1 stored comments with their full paths.
    for run, state in zip(runs, states, strict=True):
        if run.header.board_size != first_header.board_size:
            raise UserError(
                f"{run.directory}: its board size is {run.header.board_size}, and that of {runs[0].directory} is "
                f"{first_header.board_size}; games on different boards cannot be rated together"
            )
        indices = _merge_players(players, run.header)
        new_indices = [indices[index] for index in run.header.current_indices]
        new_names = {players[index].name for index in new_indices}
        current_indices = [index for index in current_indices if players[index].name not in new_names] + new_indices
        for stored_result in sorted(state.results, key=lambda result: result.number):
            result = stored_result.renumber_players(indices)
            identity = result.number, result.key, result.game_hash, result.move_seconds, result.end_time
            games.setdefault(
                identity,
                (
                    run,
                    replace(
                        result, round_index=round_offset + result.round_index, comment=shorten_comment(result.comment)
                    ),
                ),
            )
        round_offset += 1 + max((result.round_index for result in state.results), default=0)

    header = replace(first_header, players=players)
    if len(runs) > 1:
        title = ", ".join(dict.fromkeys(run.header.title for run in runs))
        header = replace(header, current_indices=sorted(current_indices), sprt_parameters=None, title=title)
    anchor_stored_index = first_header.current_indices[first_header.anchor_index]
    rows, standings = build_standings(header, [result for _, result in games.values()], anchor_stored_index)
    standings.names = _make_labels_unique(standings.names)
    rows = [row._replace(label=label) for row, label in zip(rows, standings.names, strict=True)]
    game_runs = (run for run, _ in games.values())
    return CombinedResults(
        header.title, runs, rows, standings, list(zip(game_runs, standings.results.values(), strict=True))
    )


def list_differing_conditions(runs: Sequence[StoredRun]) -> list[str]:
    conditions = [
        {"komi": header.komi, "handicap": header.handicap, "rules": header.rules_name, "clock": header.clock}
        for header in (run.header for run in runs)
    ]
    return [name for name in conditions[0] if len({condition[name] for condition in conditions}) > 1]


def _read_directory(directory: Path) -> StoredState:
    if not (directory / STATE_FILE_NAME).is_file():
        raise UserError(f"{directory}: not the output directory of a match or tournament; it has no {STATE_FILE_NAME}")
    return read_state(directory / STATE_FILE_NAME)


def _label_directories(directories: Sequence[Path]) -> list[str]:
    """A report is sent to other people, so it omits the leading parts of paths."""
    paths, part_count = [directory.resolve() for directory in directories], 1
    while len({path.parts[-part_count:] for path in paths}) < len(paths):
        part_count += 1
    return [Path(*path.parts[-part_count:]).as_posix() for path in paths]


def _make_labels_unique(labels: Sequence[str]) -> list[str]:
    """Number the repetitions of a label, such as the second player in a match of `shipped` against itself."""
    unique_labels: list[str] = []
    for label in labels:
        numbered_labels = (f"{label} ({number})" for number in count(2))
        if label in unique_labels:
            label = next(text for text in numbered_labels if text not in unique_labels and text not in labels)
        unique_labels.append(label)
    return unique_labels


def _merge_players(players: list[PlayerVersion], header: StateHeader) -> list[int]:
    """Add the players of `header` to `players` in place, and return their indices. Its current players set names."""
    indices = match_players(players, header.players)
    for header_index, (index, player) in enumerate(zip(indices, header.players, strict=True)):
        if index == len(players):
            players.append(player)
        else:
            known_player = players[index]
            details = known_player if known_player.program else player  # Format version 1 has no details.
            name = player.name if header_index in header.current_indices else known_player.name
            players[index] = replace(details, name=name, snapshot=known_player.snapshot or player.snapshot)
    return indices
