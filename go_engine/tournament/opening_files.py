"""Openings from SGF files."""

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

from go_engine.console import sanitise_text
from go_engine.core.grid import PASS, unpack_move
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.sgf import read_games
from go_engine.sgf.parser import MAX_FILE_BYTES
from go_engine.tournament.openings import hash_game

MAX_OPENING_COUNT = 1_000_000
_MAX_LISTED_PROBLEMS = 10


class _FinishedGameError(UserError):
    """The record is a complete game, and the number of its moves to use was not given."""


def read_openings(path: Path, initial_game: Game, move_count: int | None) -> list[list[int]]:
    """Return the packed moves of each distinct opening in `path`, an SGF file or a directory of them at any depth.

    Each opening is a main line, cut to `move_count` moves. Those that do not fit `initial_game` are listed on stderr.
    """
    if not path.exists():
        raise UserError(f"{path}: no such directory of openings")
    openings: dict[int, list[int]] = {}
    problems = []
    for source, record in _iterate_records(path):
        try:
            game = _play_opening(record, initial_game, move_count)
        except _FinishedGameError:
            raise UserError(f"{source}: a finished game; set --opening-moves to use only its first moves") from None
        except UserError as error:
            problems.append(sanitise_text(f"{source}: {error}"))
            continue
        openings.setdefault(hash_game(game.to_record()), game.moves)
        if len(openings) > MAX_OPENING_COUNT:
            raise UserError(f"{path}: more than the limit of {MAX_OPENING_COUNT:,} openings")
    if not openings:
        raise UserError(f"no usable opening: {problems[0]}" if problems else f"{path}: contains no SGF file")
    for problem in problems[:_MAX_LISTED_PROBLEMS]:
        print(f"Skipped the opening {problem}", file=sys.stderr)
    if problems:
        print(f"Distinct openings: {len(openings)}; skipped: {len(problems)}", file=sys.stderr)
    return list(openings.values())


def shuffle_openings(
    openings: Sequence[list[int]], random: np.random.Generator, used_openings: Collection[tuple[int, ...]]
) -> Iterator[list[int]]:
    """Yield the openings that are not in `used_openings` in random order, and then all of them, indefinitely."""
    shuffled_openings = [openings[index] for index in random.permutation(len(openings))]
    yield from (moves for moves in shuffled_openings if tuple(moves) not in used_openings)
    yield from cycle(shuffled_openings)


def _iterate_records(path: Path) -> Iterator[tuple[str, GameRecord | UserError]]:
    for file_path in sorted(path.rglob("*.sgf", case_sensitive=False)) if path.is_dir() else [path]:
        if file_path.is_file():
            with file_path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
            try:
                records = read_games(data)
            except UserError as error:
                records = [error]
            for number, record in enumerate(records, 1):
                yield f"{file_path}, game {number}" if len(records) > 1 else str(file_path), record


def _play_opening(record: GameRecord | UserError, initial_game: Game, move_count: int | None) -> Game:
    if isinstance(record, UserError):
        raise record
    if record.size != initial_game.size:
        raise UserError(f"its board size is {record.size}, not {initial_game.size}")
    if set(record.setup_stones) != set(initial_game.stones):
        raise UserError(f"its setup stones differ from those of --handicap {initial_game.placed_handicap}")
    moves = list(map(unpack_move, record.moves[:move_count]))
    has_pass = any(point == PASS for _, point in moves)
    if move_count is None and (record.winner is not None or [point for _, point in moves[-2:]] == [PASS, PASS]):
        raise _FinishedGameError
    if has_pass:
        raise UserError("it contains a pass")
    game = initial_game.copy()
    for colour, point in moves:
        if colour != game.to_move:
            raise UserError(f"move {len(game.moves) + 1} is played out of turn")
        game.play(point, colour)
    return game
