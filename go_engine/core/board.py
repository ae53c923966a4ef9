"""The board record, with incrementally updated chains, liberty counts and Zobrist hash.

Branch mispredictions dominate the cost of a move, so loops over a point's four neighbours are branchless: they
combine conditions with `&` and `|`, and count by adding booleans.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from go_engine.core import grid
from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.grid import (
    BLACK,
    CELL_COUNT,
    EMPTY,
    MAX_AREA,
    NEIGHBOUR_OFFSETS,
    PASS,
    POINT_BITS,
    POINT_MASK,
    WALL,
)
from go_engine.core.jit import inline_kernel, kernel

RECENT_MOVE_COUNT = 6
NO_CHAIN = PASS  # The chain head of every cell without a stone. Its liberty count is always 0.

BOARD = np.dtype(
    [
        ("board_size", "i8"),  # numpy's own `size` attribute would shadow a field of that name.
        ("to_move", "i8"),
        ("ko", "i8"),  # The point that simple ko forbids to the player to move, or PASS.
        ("passes", "i8"),  # The number of consecutive passes.
        ("key", "i8"),  # The Zobrist hash of the stones.
        ("empty_count", "i8"),
        ("prisoners", "i4", 3),  # Indexed by the capturing colour.
        ("recent_moves", "i2", RECENT_MOVE_COUNT),  # The most recent point is first.
        ("colour", "i1", CELL_COUNT),
        ("chain", "u2", CELL_COUNT),  # The head (representative stone) of each stone's chain.
        ("next_stone", "u2", CELL_COUNT),  # A circular linked list through each chain.
        ("stones", "i2", CELL_COUNT),  # The stone count, indexed by chain head.
        ("liberties", "i2", CELL_COUNT),  # The exact liberty count, indexed by chain head.
        ("liberty_xor", "u2", CELL_COUNT),  # The XOR of the liberties, indexed by chain head.
        ("empty_points", "u2", MAX_AREA),  # Unordered, except that the points just captured are last.
        ("empty_index", "u2", CELL_COUNT),  # Each empty point's index in `empty_points`.
    ],
    align=True,
)

if TYPE_CHECKING:
    from typing import Protocol

    class Board(Protocol):
        board_size: int
        to_move: int
        ko: int
        passes: int
        key: int
        empty_count: int
        prisoners: Array
        recent_moves: Array
        colour: Array
        chain: Array
        next_stone: Array
        stones: Array
        liberties: Array
        liberty_xor: Array
        empty_points: Array
        empty_index: Array
else:
    Board = Any

ZOBRIST = np.random.default_rng(361).integers(-(2**63), 2**63, (3, CELL_COUNT), np.int64)

make_point = kernel(grid.make_point)
get_row_column = kernel(grid.get_row_column)
get_opponent = kernel(grid.get_opponent)
unpack_move = kernel(grid.unpack_move)


def allocate_boards(count: int, size: int = grid.MAX_SIZE) -> Records:
    boards = allocate_records(BOARD, count)
    clear_board(boards[0], size)
    boards[1:] = boards[0]
    return boards


@kernel
def clear_board(board: Board, size: int) -> None:
    board.board_size = size
    board.to_move = BLACK
    board.ko = PASS
    board.passes = board.key = board.empty_count = 0
    board.prisoners[:] = 0
    board.recent_moves[:] = PASS
    board.colour[:] = WALL
    board.chain[:] = NO_CHAIN
    for row in range(size):
        for column in range(size):
            _set_empty(board, make_point(row, column))


@kernel
def get_chain_head(board: Board, stone: int) -> int:
    # The accessors return int64, because numba compiles a kernel again for each integer type that is passed to it.
    return np.int64(board.chain[stone])  # type: ignore[return-value]


@kernel
def get_next_stone(board: Board, stone: int) -> int:
    return np.int64(board.next_stone[stone])  # type: ignore[return-value]


@kernel
def get_last_liberty(board: Board, stone: int) -> int:
    """Return the only liberty of the chain at `stone`. The result is undefined unless the chain is in atari."""
    return np.int64(board.liberty_xor[board.chain[stone]])  # type: ignore[return-value]


@kernel
def get_empty_point(board: Board, index: int) -> int:
    return np.int64(board.empty_points[index])  # type: ignore[return-value]


@kernel
def get_recent_move(board: Board, age: int) -> int:
    return np.int64(board.recent_moves[age])  # type: ignore[return-value]


@kernel
def get_liberty_count(board: Board, stone: int) -> int:
    return board.liberties[board.chain[stone]]


@kernel
def get_chain_size(board: Board, stone: int) -> int:
    return board.stones[board.chain[stone]]


@kernel
def is_stone(board: Board, point: int) -> bool:
    return board.chain[point] != NO_CHAIN


@kernel
def is_first_neighbour_in_chain(board: Board, point: int, neighbour: int) -> bool:
    """Return True if `neighbour` is the first neighbour of `point` in its chain. Loops use this to skip duplicates."""
    is_first = is_stone(board, neighbour)
    for offset in NEIGHBOUR_OFFSETS:
        is_first &= (offset >= neighbour - point) | (board.chain[point + offset] != board.chain[neighbour])
    return is_first


@kernel
def is_adjacent_to_chain(board: Board, point: int, head: int) -> bool:
    is_adjacent = False
    for offset in NEIGHBOUR_OFFSETS:
        is_adjacent |= board.chain[point + offset] == head
    return is_adjacent


@kernel
def set_turn(board: Board, colour: int) -> None:
    """Make `colour` the player to move. Changing the player clears the ko point."""
    if board.to_move != colour:
        board.to_move = colour
        board.ko = PASS


@kernel
def play_move(board: Board, point: int) -> int:
    """Play an empty `point` or PASS for the player to move, and return the number of stones removed.

    Legality is not checked: a suicide removes its own chain.
    """
    colour = board.to_move
    for age in range(RECENT_MOVE_COUNT - 1, 0, -1):
        board.recent_moves[age] = board.recent_moves[age - 1]
    board.recent_moves[0] = point
    board.to_move = get_opponent(colour)
    board.ko = PASS
    if point == PASS:
        board.passes += 1
        return 0
    board.passes = 0
    add_stone(board, point, colour)
    removed_count = captured_neighbour_count = 0
    for offset in NEIGHBOUR_OFFSETS:
        captured_neighbour_count += is_stone(board, point + offset) & (get_liberty_count(board, point + offset) == 0)
    if captured_neighbour_count:
        for offset in NEIGHBOUR_OFFSETS:
            if board.colour[point + offset] == board.to_move and get_liberty_count(board, point + offset) == 0:
                removed_count += _remove_chain(board, point + offset)
    if get_liberty_count(board, point) == 0:
        return _remove_chain(board, point)
    if removed_count == 1 and get_chain_size(board, point) == 1 and get_liberty_count(board, point) == 1:
        board.ko = get_last_liberty(board, point)
    return removed_count


@inline_kernel
def add_stone(board: Board, point: int, colour: int) -> None:
    """Add a stone at the empty `point` without capturing, as for a setup stone."""
    board.empty_count -= 1
    swapped_point = board.empty_points[board.empty_count]
    board.empty_points[board.empty_index[point]] = swapped_point
    board.empty_index[swapped_point] = board.empty_index[point]

    board.key ^= ZOBRIST[colour, point]
    liberty_count = liberty_xor = packed_heads = 0
    for offset in NEIGHBOUR_OFFSETS:
        neighbour = point + offset
        is_empty, is_first = board.colour[neighbour] == EMPTY, is_first_neighbour_in_chain(board, point, neighbour)
        liberty_count += is_empty
        liberty_xor ^= neighbour * is_empty
        _update_liberty(board, get_chain_head(board, neighbour), point, -1 * is_first)
        is_connected = is_first & (board.colour[neighbour] == colour)
        packed_heads = packed_heads << POINT_BITS * is_connected | get_chain_head(board, neighbour) * is_connected
    board.colour[point] = colour
    board.chain[point] = board.next_stone[point] = point
    board.stones[point], board.liberties[point], board.liberty_xor[point] = 1, liberty_count, liberty_xor
    while packed_heads:
        _merge_chains(board, packed_heads & POINT_MASK, get_chain_head(board, point))
        packed_heads >>= POINT_BITS


@kernel
def _update_liberty(board: Board, head: int, point: int, delta: int) -> None:
    """Add `point` to the chain's liberties if `delta` is 1, remove it if `delta` is -1, and do nothing for 0."""
    board.liberties[head] += delta
    board.liberty_xor[head] ^= point * (delta != 0)


@inline_kernel
def _merge_chains(board: Board, target: int, source: int) -> None:
    """Merge the smaller of two chains, given by their heads, into the larger."""
    if board.stones[target] < board.stones[source]:
        target, source = source, target
    stone = source
    for _ in range(board.stones[source]):
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = stone + offset
            is_new_liberty = (board.colour[neighbour] == EMPTY) & (not is_adjacent_to_chain(board, neighbour, target))
            _update_liberty(board, target, neighbour, 1 * is_new_liberty)
        board.chain[stone] = target  # Assigned after the loop, so that a liberty shared with later stones counts once.
        stone = get_next_stone(board, stone)
    board.stones[target] += board.stones[source]
    board.next_stone[target], board.next_stone[source] = board.next_stone[source], board.next_stone[target]


@kernel
def _remove_chain(board: Board, stone: int) -> int:
    colour = board.colour[stone]
    capturing_colour = get_opponent(np.int64(colour))  # type: ignore[arg-type]
    stone_count = get_chain_size(board, stone)
    for _ in range(stone_count):
        board.key ^= ZOBRIST[colour, stone]
        _set_empty(board, stone)
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = stone + offset
            gains_liberty = (board.colour[neighbour] == capturing_colour) & is_first_neighbour_in_chain(
                board, stone, neighbour
            )
            _update_liberty(board, get_chain_head(board, neighbour), stone, 1 * gains_liberty)
        stone = get_next_stone(board, stone)
    board.prisoners[capturing_colour] += stone_count
    return stone_count


@kernel
def _set_empty(board: Board, point: int) -> None:
    board.colour[point] = EMPTY
    board.chain[point] = NO_CHAIN
    board.empty_points[board.empty_count] = point
    board.empty_index[point] = board.empty_count
    board.empty_count += 1
