"""The HDF5 dataset of games. docs/formats.md specifies the file format."""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import Board, add_stone, allocate_boards, clear_board, get_liberty_count, unpack_move
from go_engine.core.grid import BLACK, EMPTY, MAX_AREA, MAX_SIZE, MIN_SIZE, PASS, WHITE, list_points, pack_move
from go_engine.core.jit import kernel
from go_engine.core.rules import LEGAL, find_first_illegal_move
from go_engine.errors import UserError
from go_engine.storage import check_format_version, wrap_read_errors, write_file

FORMAT_NAME = "go-engine games"
FORMAT_VERSION = 1
DATASET_SUFFIXES = (".h5", ".hdf5")
SPLITS = ("all", "train", "validation")
_HDF5_VERSION_BOUNDS = "v110", "v110"  # HDF5 1.10 is the first version that has checksums for all of its metadata.
_MAX_COMPRESSION_RATIO = 1100  # This is above the maximum that gzip can reach.

# The field names are part of the file format.
GAME_DTYPE = np.dtype(
    [
        ("size", "u1"),
        ("stones", "u2"),  # The number of setup stones, which precede the moves.
        ("moves", "u2"),
        ("handicap", "u2"),
        ("komi", "f4"),  # NaN if unknown.
        ("winner", "i1"),  # 1 for Black, -1 for White, 0 for neither.
        ("margin", "f4"),  # Black's lead, or NaN if the game was not scored.
        ("validation", "?"),
    ]
)

# The file numbers points in row-major order, so that it does not depend on the engine's board layout.
_STORED_WHITE_OFFSET = 512
_STORED_MOVES = np.concatenate([np.arange(MAX_AREA + 1), np.arange(MAX_AREA + 1) + _STORED_WHITE_OFFSET])
_PACKED_MOVES = np.array(
    [pack_move(colour, point) for colour in (BLACK, WHITE) for point in [*list_points(MAX_SIZE), PASS]]
)


def check_dataset_name(path: Path) -> None:
    """Require a dataset suffix, so that a mistyped command cannot overwrite a game or an archive, even with --force."""
    if path.suffix.lower() not in DATASET_SUFFIXES:
        raise UserError(f"{path}: a dataset's name must end in .h5")


def _recode_moves(moves: Array, source_codes: Array, target_codes: Array) -> Array:
    """Map each of `source_codes` to the corresponding target code, and every other value to 0."""
    table = np.zeros(1 << 16, np.uint16)
    table[source_codes] = target_codes
    return table[moves]


@dataclass(frozen=True)
class Dataset:
    games: Array  # [games] of GAME_DTYPE
    moves: Array  # Packed moves as uint16: each game's setup stones, followed by its moves.

    @classmethod
    def concatenate(cls, parts: Sequence["Dataset"]) -> "Dataset":
        return cls(np.concatenate([part.games for part in parts]), np.concatenate([part.moves for part in parts]))

    @cached_property
    def game_offsets(self) -> Array:
        """[games + 1]: the index in `moves` at which each game starts, followed by the length of `moves`."""
        return np.concatenate([[0], np.cumsum(self.games["stones"].astype(np.int64) + self.games["moves"])])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.moves.data).hexdigest()[:12]

    @property
    def position_count(self) -> int:
        return int(self.games["moves"].sum())

    def get_split_indices(self, split: str, board_sizes: Sequence[int] | None = None) -> Array:
        """Return the indices of the games in `split`, which is one of SPLITS, on `board_sizes` or on any size."""
        is_selected = (self.games["validation"] == (split == "validation")) | (split == "all")
        return np.flatnonzero(is_selected & np.isin(self.games["size"], board_sizes) if board_sizes else is_selected)

    def get_stones_and_moves(self, game_index: int) -> tuple[Array, Array]:
        entries = self.moves[self.game_offsets[game_index] : self.game_offsets[game_index + 1]].astype(np.int64)
        stone_count = self.games["stones"][game_index]
        return entries[:stone_count], entries[stone_count:]

    def save(self, path: Path, job_id: str | None = None, extra_arrays: Mapping[str, Array] | None = None) -> None:
        """Write the dataset atomically. `storage.check_output_path` recognises the file by `job_id`."""
        arrays = {"games": self.games, "moves": _recode_moves(self.moves, _PACKED_MOVES, _STORED_MOVES)}
        buffer = io.BytesIO()  # HDF5 cannot close a file on a full disk, and may crash in the attempt.
        with h5py.File(buffer, "w", libver=_HDF5_VERSION_BOUNDS) as file:
            file.attrs.update({"format": FORMAT_NAME, "version": FORMAT_VERSION})
            if job_id:
                file.attrs["job"] = np.bytes_(job_id)  # A fixed-length string is covered by the header's checksum.
            for name, values in {**arrays, **(extra_arrays or {})}.items():
                file.create_dataset(name, data=values, compression="gzip", shuffle=True, fletcher32=True)
        write_file(path, buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Dataset":
        games, moves = read_arrays(path, "games", "moves")
        if (games.dtype, games.ndim, moves.dtype, moves.ndim) != (GAME_DTYPE, 1, np.uint16, 1):
            raise UserError(f"{path}: corrupt (its arrays have the wrong types)")
        dataset = cls(games, _recode_moves(moves, _STORED_MOVES, _PACKED_MOVES))
        if inconsistency := dataset._find_inconsistency():
            raise UserError(f"{path}: corrupt ({inconsistency})")
        return dataset

    def _find_inconsistency(self) -> str | None:
        """Validate every game, because the kernels that replay them do not check bounds or legality."""
        games = self.games
        if not len(games) or self.game_offsets[-1] != len(self.moves) or not self.moves.all():
            return "its games and moves do not agree"
        is_valid = (games["size"] >= MIN_SIZE) & (games["size"] <= MAX_SIZE) & (games["moves"] > 0)
        is_valid &= np.isin(games["winner"], (-1, 0, 1)) & ~np.isinf(games["komi"]) & ~np.isinf(games["margin"])
        if not is_valid.all():
            return f"game {is_valid.argmin() + 1} has an impossible size, length or result"
        sizes, stone_counts = (games[name].astype(np.int64) for name in ("size", "stones"))
        game_index = _find_illegal_game(allocate_boards(1)[0], self.moves, self.game_offsets, sizes, stone_counts)
        return f"game {game_index + 1} has an illegal move" if game_index < len(games) else None


def read_arrays(path: Path, *names: str) -> list[Array]:
    with _open_dataset_file(path) as file:
        return [_read_embedded_array(file, name, path) for name in names]


def has_extra_arrays(path: Path) -> bool:
    """Return whether the file holds arrays that `Dataset.load` does not read, such as training targets."""
    with _open_dataset_file(path) as file:
        return set(file) != {"games", "moves"}


@contextmanager
def _open_dataset_file(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise UserError(f"{path}: no such file; `go-engine prepare` creates a dataset")
    with wrap_read_errors(path, "dataset"), path.open("rb") as source, h5py.File(source, "r") as file:
        # The value of `format` is not read: HDF5 has no checksum for it, and can hang if it is corrupt.
        if not ("format" in file.attrs and "games" in file):
            raise UserError(f"{path}: not a dataset made by `go-engine prepare`")
        check_format_version(path, int(file.attrs["version"]), FORMAT_VERSION)
        yield file


def _read_embedded_array(file: h5py.File, name: str, path: Path) -> Array:
    """Reject links, virtual arrays and external storage, each of which would make HDF5 read another file."""
    array = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if array is None or array.is_virtual or array.external:
        raise UserError(f"{path}: corrupt (it does not itself hold the array {name})")
    # A conversion from a corrupt type can write outside HDF5's buffers.
    if array.dtype.hasobject or array.id.get_type() != h5py.h5t.py_create(array.dtype, logical=True):
        raise UserError(f"{path}: corrupt (the array {name} has an unknown type)")
    if array.nbytes > _MAX_COMPRESSION_RATIO * path.stat().st_size:
        raise UserError(f"{path}: corrupt (the array {name} is larger than the file can hold)")
    return np.asarray(array[:])


@kernel
def _find_illegal_game(board: Board, moves: Array, game_offsets: Array, sizes: Array, stone_counts: Array) -> int:
    """Return the index of the first game with an illegal setup or move, or the number of games if all are legal.

    Points outside a game's board are walls, so they count as occupied.
    """
    for game_index in range(len(sizes)):
        entries = moves[game_offsets[game_index] : game_offsets[game_index + 1]].astype(np.int64)
        setup_stones = entries[: stone_counts[game_index]]
        clear_board(board, sizes[game_index])
        for stone in setup_stones:
            colour, point = unpack_move(stone)
            if board.colour[point] != EMPTY:
                return game_index
            add_stone(board, point, colour)
        for stone in setup_stones:
            if get_liberty_count(board, unpack_move(stone)[1]) == 0:
                return game_index
        if find_first_illegal_move(board, entries[len(setup_stones) :])[1] != LEGAL:
            return game_index
    return len(sizes)
