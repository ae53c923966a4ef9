"""Benson's unconditional life, and an exhaustive capture search within a region of the board.

The search is a depth-first AND/OR search with a transposition table. The attacker wins by capturing the target chain.
The defender wins if play can continue indefinitely without that capture, so a seki counts as survival. There are no
ko threats outside the region: a player who may not retake a ko can pass instead. This matches the hypothetical play
of the Japanese rules, under which a bent four in the corner is dead.
"""

from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.board import (
    BOARD,
    ZOBRIST,
    Board,
    get_chain_head,
    get_last_liberty,
    get_liberty_count,
    get_opponent,
    is_adjacent_to_chain,
    play_move,
    set_turn,
)
from go_engine.core.grid import CELL_COUNT, EMPTY, MAX_AREA, NEIGHBOUR_OFFSETS, PASS, POINT_BITS, POINT_MASK, WALL
from go_engine.core.jit import kernel
from go_engine.core.rules import is_suicide
from go_engine.core.tactics import add_point, count_affected_stones, count_liberties_after, is_own_eye, pop_point

UNKNOWN, CAPTURED, SURVIVES = 0, 1, 2
# Table states of a position on the current path. A repetition assumes that the target survives there.
_ON_PATH, _ASSUMED_TO_SURVIVE = 3, 4

LIVING_CAPTURE_SIZE = 8  # Capturing this many stones at once gives the defender room for two eyes.
MAX_DEPTH = 192
MAX_NODE_COUNT = 1 << 17
_TABLE_SIZE = 2 * MAX_NODE_COUNT
_BASE_PRIORITY = 1 << 20  # Keeps priorities positive, so that a priority and a point pack into one integer.

_FRAME = np.dtype([("table_index", "i8"), ("log_length", "i8"), ("move_count", "i8"), ("moves", "i8", MAX_AREA + 1)])


class CaptureScratch(NamedTuple):
    """Working memory for one thread."""

    boards: Records  # [MAX_DEPTH]
    frames: Records  # [MAX_DEPTH]. Each holds a position's untried moves in ascending priority.
    table_keys: Array  # [_TABLE_SIZE]. 0 marks a free entry.
    table_states: Array  # [_TABLE_SIZE]
    survival_log: Array  # [MAX_NODE_COUNT]. The table indices of SURVIVES results, in the order of their proofs.
    win_counts: Array  # [3, CELL_COUNT]. The history heuristic, indexed by colour and point.
    cells: Array  # [4, CELL_COUNT]. Temporary rows for Benson's algorithm and move generation.


def allocate_capture_scratch() -> CaptureScratch:
    return CaptureScratch(
        allocate_records(BOARD, MAX_DEPTH),
        allocate_records(_FRAME, MAX_DEPTH),
        np.zeros(_TABLE_SIZE, np.int64),
        np.zeros(_TABLE_SIZE, np.int8),
        np.zeros(MAX_NODE_COUNT, np.int32),
        np.zeros((3, CELL_COUNT), np.int64),
        np.zeros((4, CELL_COUNT), np.int64),
    )


IS_ALIVE, _VITAL_COUNT, _FLOOD_START, _STACK = 0, 1, 2, 3  # The rows of `CaptureScratch.cells`.


def find_unconditional_life(board: Board, colour: int) -> Array:
    """Return a mask of the stones of `colour` that cannot be captured even if their owner always passes."""
    board_mask, cells = board.colour != WALL, np.zeros((4, CELL_COUNT), np.int64)
    run_benson(board, colour, np.flatnonzero(board_mask), board_mask, cells, False)
    return (board.colour == colour) & (cells[IS_ALIVE, board.chain] != 0)


@kernel
def run_benson(
    board: Board, colour: int, points: Array, region_mask: Array, cells: Array, suicide_allowed: bool
) -> bool:
    """Set `cells[IS_ALIVE]`, by chain head, using only eyes that lie within the region (Benson, 1976).

    Returns whether any chain is alive.
    """
    for point in points:
        cells[IS_ALIVE, board.chain[point]] = 1
    has_changed = has_survivor = True
    while has_changed:
        for point in points:
            cells[_VITAL_COUNT, board.chain[point]] = cells[_FLOOD_START, point] = 0
        for point in points:
            if board.colour[point] == EMPTY and not cells[_FLOOD_START, point]:
                heads = _find_vital_chains(board, colour, point, region_mask, cells, suicide_allowed)
                while heads:
                    head, heads = pop_point(heads)
                    cells[_VITAL_COUNT, head] += 1
        has_changed = has_survivor = False
        for point in points:
            head = get_chain_head(board, point)
            if board.colour[point] == colour and cells[IS_ALIVE, head]:
                if cells[_VITAL_COUNT, head] < 2:
                    cells[IS_ALIVE, head], has_changed = 0, True
                else:
                    has_survivor = True
        has_changed &= has_survivor
    return has_survivor


@kernel
def _find_vital_chains(
    board: Board, colour: int, start: int, region_mask: Array, cells: Array, suicide_allowed: bool
) -> int:
    """Flood the area enclosed by `colour` around the empty point `start`.

    Return the packed heads of the chains that have all of its empty points as liberties, or 0 if the area leaves the
    region or borders a chain that is not alive. With `suicide_allowed`, any of its points may become empty.
    """
    heads = 0
    for offset in NEIGHBOUR_OFFSETS:
        if board.colour[start + offset] == colour:
            heads = add_point(heads, get_chain_head(board, start + offset))
    cells[_STACK, 0], cells[_FLOOD_START, start], stack_size = start, start, 1
    while stack_size and heads:
        stack_size -= 1
        point = cells[_STACK, stack_size]
        if board.colour[point] == EMPTY or suicide_allowed:
            remaining_heads, heads = heads, 0
            while remaining_heads:
                head, remaining_heads = pop_point(remaining_heads)
                if is_adjacent_to_chain(board, point, head):
                    heads = heads << POINT_BITS | head
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = point + offset
            if not region_mask[neighbour]:
                heads *= board.colour[neighbour] == WALL
            elif board.colour[neighbour] == colour:
                heads *= cells[IS_ALIVE, board.chain[neighbour]]
            elif not cells[_FLOOD_START, neighbour]:
                cells[_STACK, stack_size], cells[_FLOOD_START, neighbour] = neighbour, start
                stack_size += 1
            elif cells[_FLOOD_START, neighbour] != start:  # An earlier flood stopped in this area, so it is not vital.
                return 0
    return heads


@kernel
def search_capture(
    board: Board, target: int, first_player: int, region_mask: Array, node_limit: int, scratch: CaptureScratch
) -> tuple[int, int, int]:
    """Decide whether the chain at `target` can be captured when both players move only within `region_mask`.

    Return CAPTURED, SURVIVES or UNKNOWN; the winning move of `first_player`, or PASS if there is none; and the
    number of nodes searched. The result is UNKNOWN if it needs more than `node_limit` (at most MAX_NODE_COUNT) nodes.
    """
    boards, frames, keys, states, survival_log, win_counts, cells = scratch
    points, defender = np.flatnonzero(region_mask), _get_colour(board, target)
    index_mask = 1
    while index_mask < 2 * node_limit - 1:
        index_mask = 2 * index_mask + 1
    keys[: index_mask + 1] = 0
    win_counts[:] = 0
    boards[0] = board
    set_turn(boards[0], first_player)
    depth = log_length = removed_count = 0
    for node_count in range(node_limit):
        position = boards[depth]
        key = (position.key ^ ZOBRIST[EMPTY, position.ko] ^ position.to_move << 1) | 1
        index = key >> 1 & index_mask
        while keys[index] != key and keys[index] != 0:
            index = index + 1 & index_mask
        outcome: int = states[index] if keys[index] == key else UNKNOWN
        if removed_count >= LIVING_CAPTURE_SIZE and position.to_move != defender:
            outcome = SURVIVES
        elif outcome >= _ON_PATH:
            states[index], outcome = _ASSUMED_TO_SURVIVE, SURVIVES
        elif outcome == UNKNOWN:
            outcome = _get_static_outcome(position, target, defender, points, region_mask, cells)
            keys[index], states[index] = key, outcome if outcome else _ON_PATH
        if outcome == UNKNOWN:
            frame = frames[depth]
            frame.table_index, frame.log_length = index, log_length
            frame.move_count = _list_moves(position, target, points, win_counts, frame.moves)
            depth += 1
        elif depth == 0:
            is_capture = outcome == CAPTURED and first_player != defender
            return outcome, get_last_liberty(board, target) if is_capture else PASS, 1

        # Back up `outcome` until a position has an untried move, and play that move.
        while True:
            frame, mover = frames[depth - 1], boards[depth - 1].to_move
            move = PASS
            if outcome == (SURVIVES if mover == defender else CAPTURED):
                move = frame.moves[frame.move_count] & POINT_MASK
                win_counts[mover, move] += 1
            elif frame.move_count:
                break
            else:
                outcome = CAPTURED if mover == defender else SURVIVES
            if outcome == SURVIVES:
                survival_log[log_length] = frame.table_index
                log_length += 1
            elif states[frame.table_index] == _ASSUMED_TO_SURVIVE:
                # The assumption was false, so discard the results that may depend on it.
                while log_length > frame.log_length:
                    log_length -= 1
                    states[survival_log[log_length]] = UNKNOWN
            states[frame.table_index] = outcome
            depth -= 1
            if depth == 0:
                return outcome, move, node_count + 1
        if depth == MAX_DEPTH:
            return UNKNOWN, PASS, node_count + 1
        frame.move_count -= 1
        boards[depth] = boards[depth - 1]
        removed_count = play_move(boards[depth], frame.moves[frame.move_count] & POINT_MASK)
    return UNKNOWN, PASS, node_limit


@kernel
def _get_static_outcome(
    board: Board, target: int, defender: int, points: Array, region_mask: Array, cells: Array
) -> int:
    """Return the outcome if it is evident without search, or else UNKNOWN."""
    if board.colour[target] != defender:
        return CAPTURED
    head = get_chain_head(board, target)
    if _has_outside_liberty(board, head, points):
        return SURVIVES
    if board.to_move == defender:
        return UNKNOWN
    if get_liberty_count(board, target) == 1:
        return UNKNOWN if get_last_liberty(board, target) == board.ko else CAPTURED
    run_benson(board, defender, points, region_mask, cells, np.bool_(False))  # type: ignore[arg-type]
    return SURVIVES if cells[IS_ALIVE, head] else UNKNOWN


@kernel
def _has_outside_liberty(board: Board, head: int, points: Array) -> bool:
    """Return whether a chain has a liberty that is not among `points`, so that the search can never capture it."""
    inside_count = 0
    for point in points:
        if board.colour[point] == EMPTY:
            inside_count += is_adjacent_to_chain(board, point, head)
    return inside_count < get_liberty_count(board, head)


@kernel
def _list_moves(board: Board, target: int, points: Array, win_counts: Array, moves: Array) -> int:
    """Write the moves to search into `moves`, packed with their priorities in ascending order. Return their number."""
    colour, head = board.to_move, get_chain_head(board, target)
    is_defender = board.colour[target] == colour
    is_in_atari = is_defender and get_liberty_count(board, target) == 1
    move_count = 0
    # A pass helps the attacker only by lifting a ko ban.
    if is_defender or board.ko != PASS:
        moves[0], move_count = (_BASE_PRIORITY + _compute_bit_length(win_counts[colour, PASS])) << POINT_BITS, 1
    has_outer_liberty_move = False
    for point in points:
        if board.colour[point] != EMPTY or point == board.ko or is_suicide(board, point, colour):
            continue
        captured_count = count_affected_stones(board, point, colour)[1]
        is_liberty = is_adjacent_to_chain(board, point, head)
        if is_defender and is_own_eye(board, point, colour):
            continue
        if is_in_atari and not is_liberty and not captured_count:
            continue
        if is_liberty and _is_outer_liberty(board, point, head, points):
            # These points are interchangeable for the attacker, and worse than a pass for the defender.
            if is_defender or has_outer_liberty_move:
                continue
            has_outer_liberty_move = True
        priority = _compute_bit_length(win_counts[colour, point]) + 2 * is_liberty + 4 * min(captured_count, 2)
        for offset in NEIGHBOUR_OFFSETS:
            priority += 2 * (board.colour[point + offset] == EMPTY)
        if count_liberties_after(board, point, colour, 2) < 2:
            priority -= 8 if is_defender else 3
        packed_move, index = (_BASE_PRIORITY + priority) << POINT_BITS | point, move_count
        while index and moves[index - 1] > packed_move:
            moves[index] = moves[index - 1]
            index -= 1
        moves[index] = packed_move
        move_count += 1
    return move_count


@kernel
def _is_outer_liberty(board: Board, point: int, head: int, points: Array) -> bool:
    """Return whether `point` lies only between the chain at `head` and opposing chains that cannot be captured."""
    attacker = get_opponent(_get_colour(board, head))
    touches_attacker = False
    for offset in NEIGHBOUR_OFFSETS:
        colour = board.colour[point + offset]
        touches_attacker |= colour == attacker
        if colour != attacker and colour != WALL and board.chain[point + offset] != head:
            return False
    for offset in NEIGHBOUR_OFFSETS:
        neighbour = point + offset
        if board.colour[neighbour] == attacker and not _has_outside_liberty(
            board, get_chain_head(board, neighbour), points
        ):
            return False
    return touches_attacker


@kernel
def _get_colour(board: Board, point: int) -> int:
    # The value is widened, because each new integer type compiles the kernels that receive it again.
    return np.int64(board.colour[point])  # type: ignore[return-value]


@kernel
def _compute_bit_length(value: int) -> int:
    length = 0
    while value >> length:
        length += 1
    return length
