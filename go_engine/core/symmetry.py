"""The eight symmetries of a square board, and a game fingerprint that is invariant under them."""

from functools import cache

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import get_row_column, make_point
from go_engine.core.grid import PASS, POINT_MASK, list_points
from go_engine.core.jit import kernel

SYMMETRY_COUNT = 8


@kernel
def transform_point(point: int, size: int, symmetry: int) -> int:
    """Bit 0 of `symmetry` flips the rows, bit 1 flips the columns, and bit 2 transposes the board."""
    if point == PASS:
        return PASS
    row, column = get_row_column(point)
    if symmetry & 1:
        row = size - 1 - row
    if symmetry & 2:
        column = size - 1 - column
    return make_point(column, row) if symmetry & 4 else make_point(row, column)


@kernel
def transform_moves(moves: Array, size: int, symmetry: int) -> Array:
    transformed = moves.copy()
    for index in range(len(moves)):
        transformed[index] = moves[index] & ~POINT_MASK | transform_point(moves[index] & POINT_MASK, size, symmetry)
    return transformed


@kernel
def get_output_index(point: int, size: int, symmetry: int) -> int:
    """Return the index of `point` in the network's planes and outputs under `symmetry`. PASS has the last index."""
    if point == PASS:
        return size * size
    row, column = get_row_column(transform_point(point, size, symmetry))
    return row * size + column


@cache
def get_output_indices(size: int) -> Array:
    """Return a [SYMMETRY_COUNT, N * N + 1] table that maps each untransformed output index to its transformed one."""
    points = [*list_points(size), PASS]
    return np.array(
        [[get_output_index(point, size, symmetry) for point in points] for symmetry in range(SYMMETRY_COUNT)]
    )


@kernel
def compute_fingerprint(size: int, stones: Array, moves: Array) -> int:
    """Return a 63-bit hash of a game that is invariant under symmetry and the order of the setup `stones`.

    Datasets are split into training and validation sets by this hash, so its values must never change.
    """
    min_key = 2**63 - 1
    for symmetry in range(SYMMETRY_COUNT):
        key = size
        for stone in transform_moves(stones, size, symmetry):
            key += _mix_bits(stone + 0)
        for move in transform_moves(moves, size, symmetry):
            key = _mix_bits(key + move)
        min_key = min(min_key, key & 2**63 - 1)
    return min_key


@kernel
def _mix_bits(key: int) -> int:
    key *= 0x2545F4914F6CDD1D
    return (key ^ key >> 31 & 0x1FFFFFFFF) * 0x5851F42D4C957F2D
