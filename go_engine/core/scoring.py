"""Kernels for scoring a finished board."""

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import (
    Board,
    get_empty_point,
    get_last_liberty,
    get_liberty_count,
    get_opponent,
    is_stone,
    play_move,
)
from go_engine.core.grid import BLACK, CELL_COUNT, EMPTY, MAX_AREA, NEIGHBOUR_OFFSETS, PASS, WHITE
from go_engine.core.jit import kernel
from go_engine.core.tactics import count_affected_stones, count_liberties_after

NEUTRAL = BLACK | WHITE


@kernel
def propagate_marks(board: Board, marks: Array) -> Array:
    """Give each empty region the union of the bits that `marks` has on its bordering stones. Stones keep their bits."""
    propagated_marks = np.zeros(CELL_COUNT, np.int8)
    stack = np.empty(4 * MAX_AREA, np.int64)
    stack_size = 0
    for point in range(CELL_COUNT):
        if is_stone(board, point):
            propagated_marks[point] = marks[point]
            stack[stack_size] = point
            stack_size += 1
    while stack_size:
        stack_size -= 1
        point = stack[stack_size]
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = point + offset
            if board.colour[neighbour] == EMPTY and propagated_marks[point] & ~propagated_marks[neighbour]:
                propagated_marks[neighbour] |= propagated_marks[point]
                stack[stack_size] = neighbour
                stack_size += 1
    return propagated_marks


@kernel
def label_components(mask: Array) -> Array:
    """Label each connected component of `mask`, which must lie on the board, with its lowest point. The rest get 0."""
    labels = np.zeros(CELL_COUNT, np.int64)
    stack = np.empty(MAX_AREA, np.int64)
    for start in range(CELL_COUNT):
        if mask[start] and not labels[start]:
            labels[start] = stack[0] = start
            stack_size = 1
            while stack_size:
                stack_size -= 1
                point = stack[stack_size]
                for offset in NEIGHBOUR_OFFSETS:
                    if mask[point + offset] and not labels[point + offset]:
                        labels[point + offset] = start
                        stack[stack_size] = point + offset
                        stack_size += 1
    return labels


@kernel
def compute_owners(board: Board) -> Array:
    """Return BLACK, WHITE or NEUTRAL for each point, with every stone alive.

    Cells outside the board, and the points of a board without stones, are EMPTY.
    """
    return propagate_marks(board, board.colour)


@kernel
def compute_area_margin(board: Board) -> int:
    """Return Black's stones and territory minus White's, with every stone alive."""
    margin = 0
    for owner in compute_owners(board):
        margin += (owner == BLACK) - (owner == WHITE)
    return margin


@kernel
def fill_neutral_points(board: Board, owners: Array) -> None:
    """Alternately fill the points that are NEUTRAL in `owners`, and play the connections that this forces.

    Territory scoring treats those connections as played. The neutral points that remain empty belong to a seki.
    """
    board.passes = 0
    while board.passes < 2:
        play_move(board, _choose_filling_move(board, owners))


@kernel
def _choose_filling_move(board: Board, owners: Array) -> int:
    colour = board.to_move
    for stone in range(CELL_COUNT):
        in_atari = board.colour[stone] == colour and get_liberty_count(board, stone) == 1
        if in_atari and _is_safe_filling_move(board, get_last_liberty(board, stone)):
            return get_last_liberty(board, stone)
    # The point next to the opposing chain with the fewest liberties goes first, because it may force a connection.
    best_point, min_liberty_count = PASS, MAX_AREA
    for index in range(board.empty_count):
        point = get_empty_point(board, index)
        if owners[point] != NEUTRAL or not _is_safe_filling_move(board, point):
            continue
        liberty_count = MAX_AREA - 1
        for offset in NEIGHBOUR_OFFSETS:
            if board.colour[point + offset] == get_opponent(colour):
                liberty_count = min(liberty_count, get_liberty_count(board, point + offset))
        if liberty_count < min_liberty_count:
            best_point, min_liberty_count = point, liberty_count
    return best_point


@kernel
def _is_safe_filling_move(board: Board, point: int) -> bool:
    """Return whether a move is neither a self-atari nor a capture. Life and death are decided before filling."""
    colour = board.to_move
    return count_liberties_after(board, point, colour, 2) == 2 and count_affected_stones(board, point, colour)[1] == 0
