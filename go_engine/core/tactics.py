"""Predicts a move's effect on adjacent chains (liberties, captures, eyes) without playing it.

Kernels cannot allocate local arrays cheaply, so a small set of points is packed into one integer, POINT_BITS each.
"""

from go_engine.core.board import (
    NO_CHAIN,
    Board,
    get_chain_head,
    get_chain_size,
    get_last_liberty,
    get_liberty_count,
    get_next_stone,
    get_opponent,
    is_adjacent_to_chain,
    is_first_neighbour_in_chain,
)
from go_engine.core.grid import DIAGONAL_OFFSETS, EMPTY, NEIGHBOUR_OFFSETS, POINT_BITS, POINT_MASK, WALL
from go_engine.core.jit import inline_kernel, kernel

MAX_PACKED_POINTS = 7


@kernel
def add_point(points: int, point: int) -> int:
    """Return the packed set `points` with `point` added. A set of MAX_PACKED_POINTS is returned unchanged."""
    remaining = points
    while remaining:
        if remaining & POINT_MASK == point:
            return points
        remaining >>= POINT_BITS
    return points if points >> POINT_BITS * (MAX_PACKED_POINTS - 1) else points << POINT_BITS | point


@kernel
def pop_point(points: int) -> tuple[int, int]:
    """Return the most recently added point of a packed set, and the set without it."""
    return points & POINT_MASK, points >> POINT_BITS


@kernel
def count_points(points: int) -> int:
    count = 0
    while points:
        count += 1
        points >>= POINT_BITS
    return count


@kernel
def get_two_liberties(board: Board, stone: int) -> int:
    """Return the liberties of the chain at `stone` as a packed set. The chain must have exactly two."""
    liberty_xor = board.liberty_xor[board.chain[stone]]
    while True:
        for offset in NEIGHBOUR_OFFSETS:
            if board.colour[stone + offset] == EMPTY:
                return (stone + offset) << POINT_BITS | (stone + offset) ^ liberty_xor
        stone = get_next_stone(board, stone)


@kernel
def find_adjacent_captures(board: Board, stone: int) -> int:
    """Return the packed set of moves that capture an opposing chain adjacent to the chain at `stone`."""
    captures = 0
    opponent_colour = 3 - board.colour[stone]
    for _ in range(get_chain_size(board, stone)):
        for offset in NEIGHBOUR_OFFSETS:
            if board.colour[stone + offset] == opponent_colour and get_liberty_count(board, stone + offset) == 1:
                captures = add_point(captures, get_last_liberty(board, stone + offset))
        stone = get_next_stone(board, stone)
    return captures


@inline_kernel
def count_liberties_after(board: Board, point: int, colour: int, limit: int) -> int:
    """Return the liberty count of the chain that `colour` would form at `point`, capped at `limit`.

    `limit` must not exceed MAX_PACKED_POINTS.
    """
    base_stone = point  # Becomes the adjacent own stone with the most liberties, if there is one.
    for offset in NEIGHBOUR_OFFSETS:
        has_more = get_liberty_count(board, point + offset) > get_liberty_count(board, base_stone)
        base_stone += (point + offset - base_stone) * (has_more & (board.colour[point + offset] == colour))
    head = get_chain_head(board, base_stone)
    count, other_chain_count = max(get_liberty_count(board, base_stone) - 1, 0), 0
    if count >= limit:
        return limit
    for offset in NEIGHBOUR_OFFSETS:
        neighbour = point + offset
        is_uncounted = (head == NO_CHAIN) | (not is_adjacent_to_chain(board, neighbour, head))
        count += (board.colour[neighbour] == EMPTY) & is_uncounted
        is_affected = (board.colour[neighbour] == colour) | (get_liberty_count(board, neighbour) == 1)
        other_chain_count += (get_chain_head(board, neighbour) != head) & is_affected
    if other_chain_count == 0 or count >= limit:
        return min(count, limit)
    return _enumerate_liberties_after(board, point, colour, limit)


@kernel
def _enumerate_liberties_after(board: Board, point: int, colour: int, limit: int) -> int:
    """This is the slow path of `count_liberties_after`, for a move that captures or connects several chains."""
    liberties = 0
    for offset in NEIGHBOUR_OFFSETS:
        stone = point + offset
        if _is_empty_after(board, stone, point, colour):
            liberties = add_point(liberties, stone)
        elif board.colour[stone] == colour and is_first_neighbour_in_chain(board, point, stone):
            for _ in range(get_chain_size(board, stone)):
                for liberty_offset in NEIGHBOUR_OFFSETS:
                    if _is_empty_after(board, stone + liberty_offset, point, colour):
                        liberties = add_point(liberties, stone + liberty_offset)
                if liberties >> POINT_BITS * (limit - 1):
                    return limit
                stone = get_next_stone(board, stone)
    return min(count_points(liberties), limit)


@kernel
def count_affected_stones(board: Board, point: int, colour: int) -> tuple[int, int]:
    """Return the size of the chain that `colour` would form at `point`, and the number of stones it would capture."""
    chain_size, captured_count = 1, 0
    for offset in NEIGHBOUR_OFFSETS:
        stone = point + offset
        stone_count = get_chain_size(board, stone) * is_first_neighbour_in_chain(board, point, stone)
        is_own = board.colour[stone] == colour
        chain_size += stone_count * is_own
        captured_count += stone_count * ((not is_own) & (get_liberty_count(board, stone) == 1))
    return chain_size, captured_count


@inline_kernel
def is_own_eye(board: Board, point: int, colour: int) -> bool:
    """Return True if `point` is a true one-point eye of `colour` with no adjacent chain in atari."""
    safe_neighbour_count = opponent_diagonal_count = is_on_edge = 0
    for offset in NEIGHBOUR_OFFSETS:
        is_own_or_wall = board.colour[point + offset] & colour != 0  # WALL has the bits of both colours.
        safe_neighbour_count += is_own_or_wall & (get_liberty_count(board, point + offset) != 1)
    for offset in DIAGONAL_OFFSETS:
        opponent_diagonal_count += board.colour[point + offset] == get_opponent(colour)
        is_on_edge |= board.colour[point + offset] == WALL
    return 2 * (len(NEIGHBOUR_OFFSETS) - safe_neighbour_count) + opponent_diagonal_count + is_on_edge < 2


@kernel
def _is_empty_after(board: Board, cell: int, point: int, colour: int) -> bool:
    """Return True if `cell` would be empty after `colour` played at `point`."""
    if board.colour[cell] == EMPTY:
        return cell != point
    return (
        get_liberty_count(board, cell) == 1 and board.colour[cell] != colour and get_last_liberty(board, cell) == point
    )
