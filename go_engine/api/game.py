"""A game that is played by vertex names, and is read from and written to SGF."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, PASS, WHITE, get_opponent, list_points, unpack_move
from go_engine.engine_settings import GameSettings
from go_engine.errors import UserError
from go_engine.game import game as internal
from go_engine.game.board_view import render_board
from go_engine.game.coordinates import COLOUR_LETTERS, format_point, parse_colour, parse_point
from go_engine.game.handicap import get_star_points
from go_engine.game.record import MAX_MOVES, GameRecord
from go_engine.game.rules import CHINESE, Rules
from go_engine.settings import Settings, load_settings
from go_engine.sgf import build_sgf_game, get_record_rules, read_first_game, read_games
from go_engine.templates import render_template

_RESIGN = "resign"


class Game:
    """A game of Go. `komi` defaults to 7.5, or to 0.5 with a `handicap`.

    `properties` holds the text of the record's SGF properties, such as PB, PW, DT and RE.
    """

    def __init__(self, size: int = 19, komi: float | None = None, rules: str = CHINESE.name, handicap: int = 0) -> None:
        self._state = load_arguments(GameSettings, size=size, komi=komi, rules=rules, handicap=handicap).create_game()
        self._has_resigned = False
        self.properties: dict[str, str] = {}

    @classmethod
    def from_sgf(cls, path: str | os.PathLike[str], move_count: int | None = None) -> "Game":
        """Read the main line of the first game in the file at `path`, up to `move_count` moves."""
        return cls._from_record(read_first_game(Path(path))[0], move_count)

    @classmethod
    def parse_sgf(cls, text: str, move_count: int | None = None) -> "Game":
        """Read the main line of the first game in `text`, up to `move_count` moves."""
        record = read_games(text.encode("utf-8-sig"))[0]  # The byte order mark overrides the property CA.
        if isinstance(record, UserError):
            raise record
        return cls._from_record(record, move_count)

    @classmethod
    def _from_record(cls, record: GameRecord, move_count: int | None) -> "Game":
        if move_count is not None and move_count < 0:
            raise UserError(f"move_count must be at least 0, not {move_count}")
        for message in record.warnings.values():
            warnings.warn(message, stacklevel=3)
        game = cls.__new__(cls)
        rules = get_record_rules(record) or CHINESE
        game._restore(record, rules, MAX_MOVES if move_count is None else move_count)
        return game

    def _restore(self, record: GameRecord, rules: Rules, move_count: int) -> None:
        self._state, self._has_resigned = internal.Game.from_record(record, rules, move_count=move_count), False
        omitted_properties = {"RU", "RE"} if move_count < len(record.moves) else {"RU"}
        self.properties = {key: text for key, text in record.properties.items() if key not in omitted_properties}

    def to_sgf(self) -> str:
        """Return the game as SGF text, to be saved in UTF-8."""
        record = self._state.to_record()
        sgf_game = build_sgf_game(replace(record, properties=self.properties | record.properties))
        return str(sgf_game.serialise(wrap=None).decode())

    def play(self, move: str, colour: str | None = None) -> None:
        """Play a vertex such as "E5", "pass" or "resign". `colour` defaults to the player to move."""
        if not isinstance(move, str):
            raise TypeError(f"move must be a string such as 'E5' or 'pass', not {move!r}")
        if self._has_resigned:
            raise UserError("the game has ended by resignation")
        player = self._state.to_move if colour is None else parse_colour(colour)
        if move.lower() == _RESIGN:
            self._has_resigned, self.properties["RE"] = True, f"{COLOUR_LETTERS[get_opponent(player)]}+R"
        else:
            self._state.play(parse_point(move, self.size), player)
            self.properties.pop("RE", None)

    def undo(self) -> None:
        """Take back the last move or the resignation."""
        if not self._has_resigned:
            self._state.undo()
        self._has_resigned = False
        self.properties.pop("RE", None)

    def copy(self) -> "Game":
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), _state=self._state.copy(), properties=self.properties.copy())
        return other

    __copy__ = copy

    def __getstate__(self) -> dict[str, Any]:
        """The board is a view of an array, which pickle and deepcopy would separate, so the record is stored."""
        state = self._state
        return vars(self) | {"_state": (state.to_record(), state.rules, state.to_move)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        record, rules, to_move = state["_state"]
        vars(self).update(state, _state=internal.Game.from_record(record, rules).copy_with_turn(to_move))

    @property
    def size(self) -> int:
        return self._state.size

    @property
    def komi(self) -> float:
        return self._state.komi

    @property
    def rules(self) -> str:
        return self._state.rules.name

    @property
    def to_move(self) -> str:
        """The colour of the player to move, "B" or "W"."""
        return COLOUR_LETTERS[self._state.to_move]

    @property
    def is_over(self) -> bool:
        """Whether the game has ended by two passes or by `play("resign")`."""
        return self._has_resigned or self._state.is_over

    @property
    def moves(self) -> list[tuple[str, str]]:
        """The colour and the vertex of each move."""
        return [(COLOUR_LETTERS[colour], format_point(point)) for colour, point in map(unpack_move, self._state.moves)]

    @property
    def legal_moves(self) -> list[str]:
        legal_mask = self._state.get_legal_move_mask()
        return [format_point(point) for point in [*list_points(self.size), PASS] if legal_mask[point]]

    @property
    def board(self) -> Array:
        """A new [N, N] array with 1 for a black stone, -1 for a white stone and 0 for an empty point."""
        return convert_colours(self._state.board.colour, self.size)

    @property
    def vertices(self) -> Array:
        """The name of each point, as an [N, N] array in the layout of `board`."""
        return np.vectorize(format_point)(_get_point_grid(self.size))

    def __str__(self) -> str:
        return render_board(self._state, coloured=False).plain

    def __repr__(self) -> str:
        return (
            f"<Game {self.size}x{self.size}, komi {self.komi:g}, move {len(self._state.moves)}, {self.to_move} to play>"
        )

    def _repr_svg_(self) -> str:
        return self._render_svg()

    def _render_svg(self, ownership: Array | None = None, labels: Mapping[str, str] | None = None) -> str:
        """Draw the board. `ownership` is positive for Black, and `labels` maps vertices to texts."""
        moves = self._state.moves
        return render_template(
            "position.svg",
            vertices=self.vertices.tolist(),
            stones=self.board.tolist(),
            ownership=(np.zeros_like(self.board) if ownership is None else ownership).tolist(),
            star_points=format_vertices(get_star_points(self.size)),
            last_move=format_point(unpack_move(moves[-1])[1]) if moves else None,
            labels=labels or {},
        )


def load_arguments[T: Settings](settings_type: type[T], **arguments: object) -> T:
    """Validate `arguments` as the command line's options are validated. None selects the default."""
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in arguments.items()}
    return load_settings(settings_type, {name: value for name, value in values.items() if value is not None})


def format_vertices(points: Sequence[int]) -> list[str]:
    return [format_point(point) for point in points]


def convert_to_grid(values: Array, size: int) -> Array:
    """Return `values`, which are indexed by point, as an [N, N] array with the top row first."""
    grid: Array = values[_get_point_grid(size)]
    return grid


def convert_colours(colours: Array, size: int) -> Array:
    """Return `colours`, which are indexed by point, as an [N, N] array with 1 for BLACK and -1 for WHITE."""
    return convert_to_grid((colours == BLACK).astype(int) - (colours == WHITE), size)


def _get_point_grid(size: int) -> Array:
    return np.reshape(list_points(size), (size, size))[::-1]
