"""Move legality (occupied points, ko, suicide and superko), and replay of packed moves."""

from go_engine.core.arrays import Array
from go_engine.core.board import (
    ZOBRIST,
    Board,
    add_stone,
    clear_board,
    get_chain_size,
    get_liberty_count,
    get_next_stone,
    get_opponent,
    is_first_neighbour_in_chain,
    play_move,
    set_turn,
    unpack_move,
)
from go_engine.core.grid import EMPTY, NEIGHBOUR_OFFSETS, PASS, POSITIONAL_SUPERKO, SIMPLE_KO
from go_engine.core.jit import kernel

LEGAL, OCCUPIED, KO, SUICIDE, SUPERKO = 0, 1, 2, 3, 4


@kernel
def is_suicide(board: Board, point: int, colour: int) -> bool:
    # A neighbour provides a liberty if it is empty, an own chain not in atari, or an opposing chain in atari.
    liberty_source_count = 0
    for offset in NEIGHBOUR_OFFSETS:
        neighbour_colour, liberty_count = board.colour[point + offset], get_liberty_count(board, point + offset)
        is_own_chain = neighbour_colour == colour
        liberty_source_count += (neighbour_colour == EMPTY) | (liberty_count > 0) & (
            is_own_chain != (liberty_count == 1)
        )
    return liberty_source_count == 0


@kernel
def get_local_legality(board: Board, point: int, suicide_allowed: bool) -> int:
    """Return LEGAL, OCCUPIED, KO or SUICIDE for the player to move at `point`. Superko is not checked."""
    if point == PASS:
        return LEGAL
    if board.colour[point] != EMPTY:
        return OCCUPIED
    if point == board.ko:
        return KO
    # Single-stone suicide leaves the position unchanged, and no supported rule set allows it.
    if is_suicide(board, point, board.to_move) and not (suicide_allowed and _has_own_neighbour(board, point)):
        return SUICIDE
    return LEGAL


@kernel
def get_move_legality(board: Board, point: int, suicide_allowed: bool, ko_rule: int, history: Array) -> int:
    """Return the result of `get_local_legality`, or SUPERKO. `history` holds the game's situation hashes."""
    legality = get_local_legality(board, point, suicide_allowed)
    if legality != LEGAL or point == PASS or ko_rule == SIMPLE_KO:
        return legality
    next_hash = _make_situation_hash(_compute_key_after(board, point), get_opponent(board.to_move))
    ignored_bit = 1 if ko_rule == POSITIONAL_SUPERKO else 0
    for previous_hash in history:
        if previous_hash | ignored_bit == next_hash | ignored_bit:
            return SUPERKO
    return LEGAL


@kernel
def mark_legal_moves(board: Board, suicide_allowed: bool, ko_rule: int, history: Array, legal_mask: Array) -> None:
    for point in range(len(legal_mask)):
        legal_mask[point] = get_move_legality(board, point, suicide_allowed, ko_rule, history) == LEGAL


@kernel
def get_situation_hash(board: Board) -> int:
    """Return the hash of the stones, with the player to move in its lowest bit."""
    return _make_situation_hash(board.key, board.to_move)


@kernel
def set_up_board(board: Board, size: int, stones: Array) -> None:
    clear_board(board, size)
    for stone in stones:
        colour, point = unpack_move(stone)
        add_stone(board, point, colour)


@kernel
def play_moves(board: Board, moves: Array) -> None:
    """Play packed `moves` without checking legality. Each must be a pass or on an empty point."""
    for move in moves:
        colour, point = unpack_move(move)
        set_turn(board, colour)
        play_move(board, point)


@kernel
def find_first_illegal_move(board: Board, moves: Array) -> tuple[int, int]:
    """Play packed `moves` until one fails `get_local_legality`, and return its index and legality code.

    The result is `(len(moves), LEGAL)` if all moves are legal.
    """
    for index in range(len(moves)):
        colour, point = unpack_move(moves[index])
        set_turn(board, colour)
        legality = get_local_legality(board, point, False)
        if legality != LEGAL:
            return index, legality
        play_move(board, point)
    return len(moves), LEGAL


@kernel
def _make_situation_hash(key: int, to_move: int) -> int:
    return key & ~1 | to_move & 1


@kernel
def _has_own_neighbour(board: Board, point: int) -> bool:
    has_neighbour = False
    for offset in NEIGHBOUR_OFFSETS:
        has_neighbour |= board.colour[point + offset] == board.to_move
    return has_neighbour


@kernel
def _compute_key_after(board: Board, point: int) -> int:
    """Return the Zobrist hash that the board would have after a move at `point`."""
    is_self_capture = is_suicide(board, point, board.to_move)
    removed_colour = board.to_move if is_self_capture else get_opponent(board.to_move)
    key = board.key if is_self_capture else board.key ^ ZOBRIST[board.to_move, point]
    for offset in NEIGHBOUR_OFFSETS:
        stone = point + offset
        is_removed = board.colour[stone] == removed_colour and get_liberty_count(board, stone) == 1
        if is_removed and is_first_neighbour_in_chain(board, point, stone):
            for _ in range(get_chain_size(board, stone)):
                key ^= ZOBRIST[removed_colour, stone]
                stone = get_next_stone(board, stone)
    return key
