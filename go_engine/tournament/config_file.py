"""Reads a tournament's TOML file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from go_engine.console import sanitise_text
from go_engine.errors import UserError
from go_engine.settings import Option, load_settings, read_toml_file
from go_engine.tournament.config import TournamentConfig, TournamentSettings
from go_engine.tournament.players import PlayerConfig, create_command_player, create_engine_player
from go_engine.tournament.schedule import ADAPTIVE, GAUNTLET, ROUND_ROBIN
from go_engine.tournament.snapshots import PlayerEntry, expand_network_pattern
from go_engine.tournament.state import MAX_ANCHOR_ELO
from go_engine.tournament.versions import find_anchor_index

MAX_PLAYERS = 500


class TournamentFileSettings(TournamentSettings, frozen=True, kw_only=True):
    """The top-level keys of a tournament file, apart from `players`."""

    title: Annotated[str | None, Option(name="title")] = None
    pairing_mode: Annotated[str, Option(name="pairing", choices=(ROUND_ROBIN, GAUNTLET, ADAPTIVE))] = ROUND_ROBIN
    anchor_name: Annotated[str | None, Option(name="anchor")] = None
    anchor_elo: Annotated[float, Option(name="anchor-elo", minimum=-MAX_ANCHOR_ELO, maximum=MAX_ANCHOR_ELO)] = 0.0


def read_tournament_file(
    path: Path, output_directory: Path | None = None, parallel_game_count: int | None = None
) -> TournamentConfig:
    """Read and validate `path`. The other arguments override the keys `out` and `parallel`."""
    with _prefix_errors(str(path)):
        values = _normalise_keys(read_toml_file(path))
        entries = _list_player_entries(values.pop("players", None), path.parent)
        settings = load_settings(TournamentFileSettings, values)
        settings = msgspec.structs.replace(
            settings,
            output_directory=output_directory or path.parent / (settings.output_directory or path.stem),
            parallel_game_count=parallel_game_count or settings.parallel_game_count,
            openings_path=settings.openings_path and path.parent / settings.openings_path,
        )
        # The name of a table with a pattern refers to its first file.
        names = [entry.name for entry in entries] + [entry.table_name for entry in entries]
        anchor_index = (
            0 if settings.anchor_name is None else find_anchor_index(settings.anchor_name, names) % len(entries)
        )
        players = [_read_player(entry, settings, path.parent) for entry in entries]
        title = sanitise_text(settings.title or path.stem)
        return TournamentConfig(title, players, settings, settings.pairing_mode, anchor_index, settings.anchor_elo)


def _list_player_entries(player_tables: object, directory: Path) -> list[PlayerEntry]:
    entries: dict[str, PlayerEntry] = {}
    for table_name, table in player_tables.items() if isinstance(player_tables, dict) else []:
        with _prefix_errors(f"player {table_name!r}"):
            if not isinstance(table, dict):
                raise UserError("it must be a table of settings, such as network or command")
            for entry in expand_network_pattern(table_name, _normalise_keys(table), directory):
                if entries.setdefault(entry.name, entry) is not entry:
                    raise UserError(f"another player has the name {entry.name!r}")
        if len(entries) > MAX_PLAYERS:
            raise UserError(f"more than the limit of {MAX_PLAYERS} players")
    if len(entries) < 2:
        raise UserError("a tournament needs two players or more, each in a table [players.NAME]")
    return list(entries.values())


def _read_player(entry: PlayerEntry, settings: TournamentSettings, directory: Path) -> PlayerConfig:
    name, options = entry.name, dict(entry.options)
    with _prefix_errors(f"player {name!r}"):
        if "command" not in options:
            player = create_engine_player(name, options, settings.get_shared_limits(), settings.game.rules, directory)
            return replace(player, snapshot=entry.snapshot)
        try:
            command = msgspec.convert(options.pop("command"), str | list[str])
        except msgspec.ValidationError:
            raise UserError("command: must be a string, or a list of strings") from None
        if options:
            raise UserError(f"a command includes its own options, so the player cannot have {', '.join(options)}")
        return create_command_player(name, command)


def _normalise_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Replace underscores in the keys with hyphens."""
    normalised_table = {}
    for key, value in table.items():
        if (name := key.replace("_", "-")) in normalised_table:
            raise UserError(f"the key {name!r} is given twice, with `_` and with `-`")
        normalised_table[name] = value
    return normalised_table


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except (UserError, ValueError) as error:  # Invalid TOML and invalid paths raise ValueError.
        raise UserError(sanitise_text(f"{prefix}: {error}")) from None
