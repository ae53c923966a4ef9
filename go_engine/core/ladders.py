"""Ladder reading: a depth-first search in which every move of the attacker must give atari."""

import numpy as np

from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.board import BOARD, Board, get_last_liberty, get_liberty_count, get_opponent, play_move, set_turn
from go_engine.core.grid import EMPTY, MAX_SIZE, NEIGHBOUR_OFFSETS, PASS
from go_engine.core.jit import kernel
from go_engine.core.rules import LEGAL, get_local_legality
from go_engine.core.tactics import (
    add_point,
    count_affected_stones,
    count_liberties_after,
    find_adjacent_captures,
    get_two_liberties,
    pop_point,
)

MAX_DEPTH = 8 * MAX_SIZE  # A ladder across the whole board takes about four moves per line.
MAX_NODES = 600  # A search that reaches either limit counts as an escape.
MAX_KATAGO_NODES = 25_000

LadderStack = tuple[Records, Array]


def allocate_ladder_stack() -> LadderStack:
    """Return one thread's scratch memory: a board and a packed set of untried moves for each depth."""
    return allocate_records(BOARD, MAX_DEPTH), np.zeros(MAX_DEPTH, np.int64)


@kernel
def list_ladder_moves(board: Board, target_stone: int, colour: int) -> int:
    """Return the packed candidate moves of `colour` in a ladder on the chain at `target_stone`.

    The attacker may play either of the chain's two liberties. The defender may extend from atari or capture.
    """
    if board.colour[target_stone] != colour:
        return get_two_liberties(board, target_stone)
    return add_point(find_adjacent_captures(board, target_stone), get_last_liberty(board, target_stone))


@kernel
def is_ladder_move_successful(
    board: Board, target_stone: int, colour: int, move: int, stack: LadderStack, is_katago_ladder: bool
) -> bool:
    """Return True if `move` captures the chain at `target_stone`, or saves it if the chain belongs to `colour`.

    With `is_katago_ladder`, the defender may retake a ko with its first move, and escapes
    if the attacker takes one later, unless it is a double ko.
    """
    boards, untried_moves = stack
    defender = board.colour[target_stone]
    boards[0] = board
    set_turn(boards[0], colour)
    if is_katago_ladder and colour == defender:
        boards[0].ko = PASS
    untried_moves[0] = move
    depth = 0
    for _ in range(MAX_KATAGO_NODES if is_katago_ladder else MAX_NODES):
        if untried_moves[depth] == 0:
            # All moves at this depth fail, so the move at depth - 1 succeeds and the move at depth - 2 fails.
            if depth < 2:
                return depth == 1
            depth -= 2
            continue
        move, untried_moves[depth] = pop_point(untried_moves[depth])
        position = boards[depth]
        if get_local_legality(position, move, False) != LEGAL:
            continue
        is_defending = position.to_move == defender
        if is_defending and move == get_last_liberty(position, target_stone):
            # The liberty count alone decides most extensions, which avoids copying the board.
            liberty_count = count_liberties_after(position, move, position.to_move, 3)
            if liberty_count == 1:
                continue
            is_successful = liberty_count == 3
        elif is_katago_ladder and not is_defending and _leaves_open_escape(position, target_stone, move):
            continue  # This shortcut would change which of our own features' searches reach MAX_NODES.
        else:
            is_successful = False
        if not is_successful:
            if depth + 1 == MAX_DEPTH:
                break
            boards[depth + 1] = position
            next_position = boards[depth + 1]
            play_move(next_position, move)
            if is_katago_ladder and next_position.ko != PASS and not is_defending:
                if depth:
                    continue
                next_position.ko = PASS
            if is_katago_ladder and is_defending and _is_dead_by_double_ko(next_position, target_stone):
                continue
            is_captured = next_position.colour[target_stone] == EMPTY
            if not (is_captured or (is_defending and get_liberty_count(next_position, target_stone) > 2)):
                if get_liberty_count(next_position, target_stone) == (2 if is_defending else 1):
                    depth += 1
                    untried_moves[depth] = list_ladder_moves(next_position, target_stone, next_position.to_move)
                continue
        if depth == 0:
            return True
        depth -= 1
    return colour == defender


@kernel
def _leaves_open_escape(board: Board, target_stone: int, move: int) -> bool:
    """Return True if, after an atari at `move`, the chain's other liberty has three empty neighbours."""
    escape, empty_count = board.liberty_xor[board.chain[target_stone]] ^ move, 0
    for offset in NEIGHBOUR_OFFSETS:
        empty_count += (board.colour[escape + offset] == EMPTY) & (escape + offset != move)
    return empty_count == 3


@kernel
def _is_dead_by_double_ko(board: Board, target_stone: int) -> bool:
    """Return True if the attacker, who is to move, can take a ko at both liberties and connecting gains no liberty."""
    if get_liberty_count(board, target_stone) != 2:
        return False
    defender, liberties = get_opponent(board.to_move), get_two_liberties(board, target_stone)
    while liberties:
        point, liberties = pop_point(liberties)
        for offset in NEIGHBOUR_OFFSETS:
            if not board.colour[point + offset] & defender:  # WALL has the bits of both colours.
                return False
        captured_count = count_affected_stones(board, point, board.to_move)[1]
        if captured_count != 1 or count_liberties_after(board, point, defender, 3) == 3:
            return False
    return find_adjacent_captures(board, target_stone) == 0
