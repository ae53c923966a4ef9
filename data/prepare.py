"""Builds a dataset: validates every game, removes duplicates and assigns the validation split."""

import math
import multiprocessing
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from data.corpus import SgfFile
from data.dataset import GAME_DTYPE, Dataset
from go_engine.core.arrays import Array
from go_engine.core.board import Board, allocate_boards
from go_engine.core.grid import BLACK, WHITE
from go_engine.core.rules import LEGAL, find_first_illegal_move
from go_engine.core.symmetry import compute_fingerprint
from go_engine.errors import UserError
from go_engine.executors import initialise_worker_process, map_buffered
from go_engine.game.game import IllegalMove, make_move_array, set_up_position
from go_engine.game.record import GameRecord
from go_engine.sgf import read_games

VALIDATION_MODULUS = 50  # One game in this many is assigned to the validation split.
SPLIT_MOVE_COUNT = 50  # The split hashes only this many moves, so that a game and a truncated copy stay together.
_CHUNK_BYTES = 1 << 19
_SERIAL_CHUNK_COUNT = 8  # Starting worker processes takes longer than converting this many chunks.
_WARNING_PROPERTIES = "KM", "CA"  # A dataset does not store the rules, so warnings about RU are irrelevant.


class FileMessage(NamedTuple):
    file_name: str
    cause: str


@dataclass
class PreparationReport:
    duplicate_count: int = 0
    other_size_count: int = 0
    skipped: list[FileMessage] = field(default_factory=list)
    warnings: list[FileMessage] = field(default_factory=list)  # These concern games that were not skipped.


class _EncodedGame(NamedTuple):
    fingerprint: int
    metadata: tuple[float, ...]  # A row of GAME_DTYPE.
    moves: bytes
    warnings: Sequence[FileMessage]


def prepare_dataset(
    files: Iterable[SgfFile],
    worker_count: int,
    on_progress: Callable[[int], None],
    datasets: Sequence[Dataset] = (),
    board_sizes: Collection[int] | None = None,
    is_append: bool = False,
) -> tuple[Dataset, PreparationReport]:
    """Return the games of `datasets` followed by those of `files`. `on_progress` gets the number of games so far.

    Games on other sizes than `board_sizes` are dropped, and so are those that duplicate an earlier game. The first
    dataset is copied unchanged if `is_append` is set or there is no size filter.
    """
    report = PreparationReport()
    copied_count = 1 if is_append or not board_sizes else 0
    games = [game for dataset in datasets[:copied_count] for game in _extract_games(dataset)]
    fingerprints = {game.fingerprint for game in games}
    dataset_games = map(_extract_games, datasets[copied_count:])
    for results in chain(dataset_games, _convert_chunks(_split_into_chunks(files), worker_count)):
        for result in results:
            if isinstance(result, FileMessage):
                report.skipped.append(result)
            elif board_sizes and result.metadata[0] not in board_sizes:
                report.other_size_count += 1
            elif result.fingerprint in fingerprints:
                report.duplicate_count += 1
            else:
                fingerprints.add(result.fingerprint)
                games.append(result)
                report.warnings += result.warnings
        on_progress(len(games))
    metadata = np.array([game.metadata for game in games], GAME_DTYPE)
    return Dataset(metadata, np.frombuffer(b"".join(game.moves for game in games), np.uint16)), report


def _extract_games(dataset: Dataset) -> list[_EncodedGame]:
    return [_encode_game(row, *dataset.get_stones_and_moves(index)) for index, row in enumerate(dataset.games.tolist())]


def _encode_game(
    metadata: tuple[float, ...], stones: Array, moves: Array, warnings: Sequence[FileMessage] = ()
) -> _EncodedGame:
    fingerprint = compute_fingerprint(int(metadata[0]), stones, moves)
    return _EncodedGame(fingerprint, metadata, np.concatenate([stones, moves]).astype(np.uint16).tobytes(), warnings)


def _split_into_chunks(files: Iterable[SgfFile]) -> Iterator[list[SgfFile]]:
    chunk: list[SgfFile] = []
    byte_count = 0
    for file_name, contents in files:
        chunk.append((file_name, contents))
        byte_count += len(contents) if isinstance(contents, bytes) else 0
        if byte_count >= _CHUNK_BYTES:
            yield chunk
            chunk, byte_count = [], 0
    yield chunk


def _convert_chunks(
    chunks: Iterator[list[SgfFile]], worker_count: int
) -> Iterator[Sequence[_EncodedGame | FileMessage]]:
    # Converting the first chunks in this process also compiles the kernels once, instead of once in each worker.
    yield from map(_convert_files, islice(chunks, _SERIAL_CHUNK_COUNT) if worker_count > 1 else chunks)
    with ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), initialise_worker_process) as pool:
        yield from map_buffered(pool, _convert_files, chunks, 3 * worker_count)


def _convert_files(files: list[SgfFile]) -> list[_EncodedGame | FileMessage]:
    """Return each game of `files`, or the reason why it is skipped."""
    board = allocate_boards(1)[0]
    results: list[_EncodedGame | FileMessage] = []
    for file_name, contents in files:
        records = read_games(contents) if isinstance(contents, bytes) else [contents]
        for game_number, record in enumerate(records, 1):
            prefix = f"game {game_number}: " if len(records) > 1 else ""
            try:
                if isinstance(record, UserError):
                    raise record
                warning_texts = [record.warnings[name] for name in _WARNING_PROPERTIES if name in record.warnings]
                warnings = [FileMessage(file_name, prefix + text) for text in warning_texts]
                results.append(_convert_record(record, board, warnings))
            except UserError as error:
                results.append(FileMessage(file_name, f"{prefix}{error}"))
    return results


def _convert_record(record: GameRecord, board: Board, warnings: Sequence[FileMessage]) -> _EncodedGame:
    """Raises UserError if `record` has no moves, or an illegal setup or move."""
    if not record.moves:
        raise UserError("no moves")
    stones, moves = make_move_array(record.setup_stones), make_move_array(record.moves)
    set_up_position(board, record.size, record.setup_stones)
    move_index, legality = find_first_illegal_move(board, moves)
    if legality != LEGAL:
        raise IllegalMove(move_index + 1, record.moves[move_index], legality)
    metadata = (
        record.size,
        len(stones),
        len(moves),
        record.handicap,
        math.nan if record.komi is None else record.komi,
        (record.winner == BLACK) - (record.winner == WHITE),
        math.nan if record.margin is None else record.margin,
        compute_fingerprint(record.size, stones, moves[:SPLIT_MOVE_COUNT]) % VALIDATION_MODULUS == 0,
    )
    return _encode_game(metadata, stones, moves, warnings)
