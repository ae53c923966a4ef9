"""The format of state.jsonl: a header line, followed by one line for each game."""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from go_engine.core.grid import BLACK, MAX_SIZE, MIN_SIZE, WHITE, list_points, pack_move
from go_engine.errors import UserError
from go_engine.storage import check_format_version
from go_engine.tournament.adjudication import AdjudicationRule
from go_engine.tournament.sprt import SprtParameters
from go_engine.tournament.standings import GameResult, NonNegativeInt, Standings
from go_engine.tournament.versions import PlayerRow, PlayerVersion, list_player_rows

STATE_FILE_NAME = "state.jsonl"
FORMAT_NAME, FORMAT_VERSION = "go-engine.tournament", 2
LINE_END = b"}\n"  # A game's line is written up to these bytes before its SGF file, and completed after it.
MAX_ANCHOR_ELO = 100_000
_CHECKSUM_KEY = "crc32"


class PlayOptions(Struct, frozen=True):
    """The options that may differ between the runs of one directory, and that affect its games."""

    pairing_mode: str = field(name="pairing")
    opening_source: str | None = field(name="openings")
    adjudication_rule: AdjudicationRule | None = field(name="adjudication")


class StateHeader(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The first line of state.jsonl. The explicit field names are its keys."""

    format_name: str = field(name="format", default=FORMAT_NAME)
    format_version: int = field(name="version", default=FORMAT_VERSION)
    players: list[PlayerVersion] = field(name="players")  # Games refer to these by index, so it is only appended to.
    pairing_mode: str = field(name="pairing")
    board_size: Annotated[int, Meta(ge=MIN_SIZE, le=MAX_SIZE)] = field(name="size")
    komi: float = field(name="komi")
    handicap: int = field(name="handicap")
    rules_name: str = field(name="rules")
    clock: tuple[float, float] | None = field(name="clock")
    referee_digest: str | None = field(name="referee")
    sprt_parameters: SprtParameters | None = field(name="sprt")
    seed: NonNegativeInt = field(name="seed")
    # The remaining keys describe the latest run. Format version 1 lacks them.
    current_indices: list[NonNegativeInt] = field(name="current", default_factory=list)  # into `players`
    anchor_index: NonNegativeInt = field(name="anchor", default=0)  # into `current_indices`
    anchor_elo: Annotated[float, Meta(ge=-MAX_ANCHOR_ELO, le=MAX_ANCHOR_ELO)] = field(name="anchor_elo", default=0.0)
    title: str = field(name="title", default="")
    shared_limits: dict[str, float] | None = field(name="limits", default=None)  # `visits` or `time`
    referee_name: str | None = field(name="referee_name", default=None)
    opening_source: str | None = field(name="openings", default=None)
    adjudication_rule: AdjudicationRule | None = field(name="adjudication", default=None)
    earlier_game_count: NonNegativeInt = field(name="earlier_games", default=0)  # stored when the latest run began
    earlier_options: list[PlayOptions] = field(name="earlier_options", default_factory=list)  # of those games

    def list_play_options(self, game_count: int) -> list[PlayOptions]:
        """Return the options of the runs that played the `game_count` stored games."""
        latest_options = PlayOptions(self.pairing_mode, self.opening_source, self.adjudication_rule)
        has_played = game_count > self.earlier_game_count or not self.earlier_options
        return list(dict.fromkeys([*self.earlier_options, *[latest_options] * has_played]))


class StoredState(NamedTuple):
    header: StateHeader
    results: list[GameResult]
    result_lines: list[bytes]  # without line terminators


def get_game_path(directory: Path, number: int) -> Path:
    return directory / f"game-{number:04}.sgf"


def read_state(path: Path) -> StoredState:
    """Read, validate and migrate a state.jsonl. A last line that an interrupted write left incomplete is ignored."""
    *lines, unterminated_line = path.read_bytes().split(b"\n")
    lines.append(_complete_last_line(unterminated_line, path.parent))
    header = _parse_header(path, lines[0])
    valid_moves = {pack_move(colour, point) for colour in (BLACK, WHITE) for point in list_points(header.board_size)}
    state, numbers, keys = StoredState(header, [], []), set(), set()
    for line_number, line in enumerate(lines[1:], 2):
        if not line.strip():
            continue
        result = _decode_line(line, GameResult)
        if (
            result is None
            or result.number in numbers
            or result.key in keys
            or result.black_index == result.white_index
            or max(result.black_index, result.white_index) >= len(header.players)
            or not valid_moves.issuperset(result.opening_moves)
        ):
            raise UserError(f"{path}: line {line_number} is corrupt; delete it to play that game again")
        numbers.add(result.number)
        keys.add(result.key)
        state.results.append(result)
        state.result_lines.append(line)
    return state


def encode_line(struct: Struct) -> bytes:
    values = msgspec.to_builtins(struct)
    return json.dumps({**values, _CHECKSUM_KEY: _compute_checksum(values)}).encode() + b"\n"


def build_standings(
    header: StateHeader, results: list[GameResult], anchor_stored_index: int | None = None
) -> tuple[list[PlayerRow], Standings]:
    """Return the rows of the players, and standings whose player indices refer to these rows.

    `anchor_stored_index`, an index into `header.players`, replaces the anchor of `header`.
    """
    indices_with_games = {index for result in results for index in (result.black_index, result.white_index)}
    rows = list_player_rows(header.players, header.current_indices, indices_with_games)
    row_indices = {row.stored_index: index for index, row in enumerate(rows)}
    if anchor_stored_index is None:
        anchor_stored_index = header.current_indices[header.anchor_index]
    anchor_name = header.players[anchor_stored_index].name
    versions = [index for index, row in enumerate(rows) if row.version.name == anchor_name]
    versions.sort(key=lambda index: -rows[index].stored_index)
    anchor_index = row_indices.get(anchor_stored_index, versions[0] if versions else 0)
    standings = Standings([row.label for row in rows], anchor_index, header.anchor_elo, header.sprt_parameters)
    standings.fallback_anchor_indices = versions
    for result in results:
        standings.add_result(result.renumber_players(row_indices))
    return rows, standings


def _complete_last_line(line: bytes, directory: Path) -> bytes:
    """Return `line` if it lacks only its newline, or only LINE_END while its SGF file exists. Otherwise return b""."""
    with suppress(ValueError, RecursionError):
        return line[: json.JSONDecoder().raw_decode(line.decode("latin-1"))[1]]
    completed_line = line + LINE_END.rstrip()
    result = _decode_line(completed_line, GameResult) if _CHECKSUM_KEY.encode() in line else None
    return completed_line if result and get_game_path(directory, result.number).is_file() else b""


def _parse_header(path: Path, line: bytes) -> StateHeader:
    values = _parse_json_object(line)
    if values.get("format") == FORMAT_NAME and isinstance(values.get("version"), int):
        check_format_version(path, values["version"], FORMAT_VERSION)
        if header := _decode_line(line, StateHeader):
            if header.format_version == 1:
                header = _migrate_version_1(header, path.resolve().parent.name)
            indices = header.current_indices
            if header.anchor_index < len(set(indices)) == len(indices) > 1 and max(indices) < len(header.players):
                return header
    raise UserError(f"{path}: line 1 is corrupt, or this is not the state of a tournament")


def _migrate_version_1(header: StateHeader, directory_name: str) -> StateHeader:
    """The last version of each name is the current one. The lines of games are valid in both format versions."""
    last_digests = {player.name: player.digest for player in header.players}
    indices = [index for index, player in enumerate(header.players) if player.digest == last_digests[player.name]]
    current_indices = indices if len(indices) > 1 else list(range(len(header.players)))
    return replace(header, format_version=FORMAT_VERSION, current_indices=current_indices, title=directory_name)


def _parse_json_object(line: bytes) -> dict[str, Any]:
    try:
        values = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return values if isinstance(values, dict) else {}


def _compute_checksum(values: dict[str, Any]) -> int:
    """Lines have checksums because one changed character can turn a win into a loss."""
    return zlib.crc32(json.dumps(values).encode())


def _decode_line[T: Struct](line: bytes, struct_type: type[T]) -> T | None:
    """Return None if `line` is invalid. The checksum is optional, so that users can edit a line."""
    values = _parse_json_object(line)
    if _CHECKSUM_KEY in values and values.pop(_CHECKSUM_KEY) != _compute_checksum(values):
        return None
    try:
        return msgspec.convert(values, struct_type)
    except (msgspec.ValidationError, UnicodeError):
        return None
