"""A tournament's output directory: one SGF file per game, and the log from which a run resumes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from go_engine.errors import UserError
from go_engine.game.record import GameRecord
from go_engine.sgf import build_sgf_game, read_first_game, write_sgf
from go_engine.storage import check_output_path, write_file
from go_engine.tournament.standings import GameResult
from go_engine.tournament.state import (
    LINE_END,
    STATE_FILE_NAME,
    StateHeader,
    build_standings,
    encode_line,
    get_game_path,
    read_state,
)
from go_engine.tournament.versions import update_players

# The keys of the header that all games of a directory share.
_CONDITION_KEYS = "size", "komi", "handicap", "rules", "clock", "referee", "sprt", "seed"


class ResultStore:
    """Reads and appends to an output directory, whose lock the caller holds.

    `rows` and `standings` list the configured players first, in their order, and then the other stored versions.
    """

    def __init__(
        self, directory: Path, header: StateHeader, inherited_keys: Sequence[str] = (), compares_programs: bool = True
    ) -> None:
        """Raise UserError if stored games have other conditions than `header`. Nothing is written.

        `header.players` are the configured players. `inherited_keys` are the conditions for which a stored value
        replaces that of `header`. Unless `compares_programs` is set, a changed program is not a new version.
        """
        self.directory, self._state_path = directory, directory / STATE_FILE_NAME
        self.previous_state = state = read_state(self._state_path) if self._state_path.exists() else None
        self.header = header
        if state and state.results:  # Without games, a corrected command may change any condition.
            players, current_indices = update_players(state.header.players, header.players, compares_programs)
            header = self._merge_conditions(state.header, inherited_keys)
            self.header = replace(
                header,
                players=players,
                current_indices=current_indices,
                earlier_game_count=len(state.results),
                earlier_options=state.header.list_play_options(len(state.results)),
            )
        self.rows, self.standings = build_standings(self.header, state.results if state else [])

    def check_game_files(self, max_game_number: int, force: bool) -> None:
        """Unless `force` is set, raise UserError if the run could replace an SGF file that it did not write."""
        stored_numbers = {result.number for result in self.standings.results.values()}
        for path in sorted(self.directory.glob("game-[0-9]*.sgf", case_sensitive=False)):
            digits = path.stem[len("game-") :]
            if digits.isdecimal() and int(digits) <= max_game_number and int(digits) not in stored_numbers:
                game_path = get_game_path(self.directory, int(digits))
                check_output_path(game_path, None, force or self._is_own_game(game_path))

    def write_state(self) -> None:
        """Atomically write the header and the unchanged lines of the stored games. This completes a migration."""
        result_lines = self.previous_state.result_lines if self.previous_state else []
        content = encode_line(self.header) + b"".join(line + b"\n" for line in result_lines)
        if not (self.previous_state and self._state_path.read_bytes() == content):
            write_file(self._state_path, content)

    def add_game(self, result: GameResult, record: GameRecord) -> None:
        """Store a game, after `write_state`. The atomic creation of its SGF file commits both the file and the line."""
        line = encode_line(result.renumber_players([row.stored_index for row in self.rows]))
        game_path = get_game_path(self.directory, result.number)
        game_path.unlink(missing_ok=True)  # It exists if the game's line was deleted, or with --force.
        with self._state_path.open("ab") as log:
            log.write(line.removesuffix(LINE_END))
            log.flush()
            write_sgf(build_sgf_game(record), game_path)
            log.write(LINE_END)
            log.flush()
            os.fsync(log.fileno())

    def _merge_conditions(self, stored_header: StateHeader, inherited_keys: Sequence[str]) -> StateHeader:
        stored_values, values = msgspec.to_builtins(stored_header), msgspec.to_builtins(self.header)
        values |= {key: stored_values[key] for key in inherited_keys if stored_values[key] is not None}
        differing_keys = [key for key in _CONDITION_KEYS if values[key] != stored_values[key]]
        if None in (values["sprt"], stored_values["sprt"]):  # A tournament drops its SPRT to accept a third player.
            differing_keys = [key for key in differing_keys if key != "sprt"]
        if differing_keys:
            raise UserError(
                f"{self.directory}: contains the games of another match or tournament "
                f"(different {', '.join(differing_keys)}); choose another --out"
            )
        return msgspec.convert(values, StateHeader)

    def _is_own_game(self, path: Path) -> bool:
        """This run's SGF file has no log line if the line was deleted, or lost in a power failure."""
        if self.previous_state and path.is_file():
            with suppress(UserError):
                properties = read_first_game(path)[0].properties
                names = {" ".join(player.name.split()) for player in self.previous_state.header.players}
                return all(" ".join(properties.get(key, "").split()) in names for key in ("PB", "PW"))
        return False
