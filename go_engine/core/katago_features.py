"""The input features of KataGo's networks (input version 7), from the perspective of the player to move.

The inputs for the cleanup phases of territory scoring and for playout doubling stay 0.
"""

from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.board import (
    ZOBRIST,
    Board,
    get_chain_size,
    get_empty_point,
    get_liberty_count,
    get_next_stone,
    get_opponent,
    get_recent_move,
    make_point,
)
from go_engine.core.features import PLANE_COUNT
from go_engine.core.grid import CELL_COUNT, EMPTY, PASS, POSITIONAL_SUPERKO, SIMPLE_KO, WHITE
from go_engine.core.jit import kernel
from go_engine.core.katago_area import compute_area_owners
from go_engine.core.katago_history import BOARD_COUNT, History, HistoryState, replay_moves
from go_engine.core.ladders import LadderStack, allocate_ladder_stack, is_ladder_move_successful, list_ladder_moves
from go_engine.core.leaves import FROM_NETWORK
from go_engine.core.rules import SUPERKO, get_move_legality, is_suicide
from go_engine.core.symmetry import get_output_index
from go_engine.core.tactics import pop_point

VISIBLE_MOVE_COUNT = 5
KOMI_SCALE = 20.0
KOMI_MARGIN = 20.0  # The komi is clipped to the board's area plus this.

# The index of each feature's first plane.
ON_BOARD = 0
OWN_STONE = 1
OPPONENT_STONE = 2
LIBERTIES = 3  # 1, 2, 3
KO_BAN = 6
RECENT_MOVE = 9  # 1 to 5 moves ago
LADDERED_STONE = 14  # 0, 1 and 2 moves ago
LADDER_CAPTURE = 17
OWN_AREA = 18
OPPONENT_AREA = 19

# The indices of the global inputs.
RECENT_PASS = 0  # 1 to 5 moves ago
KOMI = 5
HAS_SUPERKO = 6
SUPERKO_KIND = 7
SUICIDE_ALLOWED = 8
TERRITORY_SCORING = 9
SEKI_TAX = 10
GROUP_TAX = 11
PASS_ENDS_GAME = 14
HAS_BUTTON = 17
KOMI_PARITY = 18

_LADDER_CACHE_SIZE = 2048
_LADDER_ENTRY = np.dtype([("key", "i8"), ("marks", "u1", CELL_COUNT)], align=True)
_IS_LADDERED, _STARTS_LADDER = 1, 2


class LadderScratch(NamedTuple):
    """One thread's memory for ladders. In a search, the two previous boards of a leaf are usually in the cache."""

    stack: LadderStack
    cache: Records


def allocate_ladder_scratch() -> LadderScratch:
    return LadderScratch(allocate_ladder_stack(), allocate_records(_LADDER_ENTRY, _LADDER_CACHE_SIZE))


@kernel
def write_leaf_inputs(
    root: History, scratch: History, leaves: Records, ladders: LadderScratch, planes: Array, global_inputs: Array
) -> None:
    """Write the inputs of each leaf that needs the network. `scratch` must share the situation hashes of `root`."""
    for leaf in leaves:
        if leaf.source == FROM_NETWORK:
            scratch.states[0] = root.states[0]
            for age in range(BOARD_COUNT):
                scratch.boards[age] = root.boards[age]
            replay_moves(scratch, leaf.moves[: leaf.depth])
            index = leaf.batch_index
            write_inputs(scratch, leaf.symmetry, ladders, planes[index], global_inputs[index])


@kernel
def write_inputs(history: History, symmetry: int, ladders: LadderScratch, planes: Array, global_inputs: Array) -> None:
    """Write the features of the current board, transformed by `symmetry`. `planes` is [N, N, PLANE_COUNT]."""
    state, board = history.states[0], history.boards[0]
    size = board.board_size
    flat_planes = planes.reshape(size * size, PLANE_COUNT)
    planes.reshape(planes.size)[:] = 0
    global_inputs[:] = 0
    _write_stones(board, state, symmetry, flat_planes)
    _write_ko_bans(board, state, history.situation_hashes[: state.move_count + 1], symmetry, flat_planes)
    _write_rules_and_komi(board, state, global_inputs)

    move_count = min(state.valid_move_count, 1 if state.ending_pass_count >= 2 else VISIBLE_MOVE_COUNT)
    if state.ending_pass_count == 1 and state.removes_dead_stones and not state.territory_scoring:
        # The networks were trained on games in which a second pass counts all stones as alive, so the first is hidden.
        move_count = 0
    else:
        global_inputs[PASS_ENDS_GAME] = state.ending_pass_count > 0
    for age in range(move_count):
        move = get_recent_move(board, age)
        if move == PASS:
            global_inputs[RECENT_PASS + age] = 1
        else:
            flat_planes[get_output_index(move, size, symmetry), RECENT_MOVE + age] = 1
    for age in range(BOARD_COUNT):
        _write_ladders(history.boards[min(age, move_count)], age, symmetry, ladders, flat_planes)


@kernel
def _write_stones(board: Board, state: HistoryState, symmetry: int, flat_planes: Array) -> None:
    """Write the stones and their liberties, and under area scoring each point's owner."""
    size, opponent = board.board_size, get_opponent(board.to_move)
    for row in range(size):
        for column in range(size):
            point = make_point(row, column)
            index = get_output_index(point, size, symmetry)
            flat_planes[index, ON_BOARD] = 1
            flat_planes[index, OWN_STONE] = board.colour[point] == board.to_move
            flat_planes[index, OPPONENT_STONE] = board.colour[point] == opponent
            for liberty_count in range(1, 4):
                flat_planes[index, LIBERTIES + liberty_count - 1] = get_liberty_count(board, point) == liberty_count
    if not state.territory_scoring:
        owners = compute_area_owners(board, state.suicide_allowed, state.group_tax)
        for row in range(size):
            for column in range(size):
                point = make_point(row, column)
                index = get_output_index(point, size, symmetry)
                flat_planes[index, OWN_AREA] = owners[point] == board.to_move
                flat_planes[index, OPPONENT_AREA] = owners[point] == opponent


@kernel
def _write_ko_bans(
    board: Board, state: HistoryState, situation_hashes: Array, symmetry: int, flat_planes: Array
) -> None:
    if board.ko != PASS:
        flat_planes[get_output_index(board.ko, board.board_size, symmetry), KO_BAN] = 1
    if state.ko_rule == SIMPLE_KO:
        return
    for empty_index in range(board.empty_count):
        point = get_empty_point(board, empty_index)
        # A stone on a point that was never occupied makes a new position.
        may_repeat = state.was_occupied[point] or (state.suicide_allowed and is_suicide(board, point, board.to_move))
        if may_repeat and (
            get_move_legality(board, point, state.suicide_allowed, state.ko_rule, situation_hashes) == SUPERKO
        ):
            flat_planes[get_output_index(point, board.board_size, symmetry), KO_BAN] = 1


@kernel
def _write_rules_and_komi(board: Board, state: HistoryState, global_inputs: Array) -> None:
    area = board.board_size * board.board_size
    komi = min(max(state.komi if board.to_move == WHITE else -state.komi, -area - KOMI_MARGIN), area + KOMI_MARGIN)
    global_inputs[KOMI] = komi / KOMI_SCALE
    if state.ko_rule != SIMPLE_KO:
        global_inputs[HAS_SUPERKO] = 1
        global_inputs[SUPERKO_KIND] = 0.5 if state.ko_rule == POSITIONAL_SUPERKO else -0.5
    global_inputs[SUICIDE_ALLOWED] = state.suicide_allowed
    global_inputs[TERRITORY_SCORING] = state.territory_scoring
    global_inputs[SEKI_TAX] = state.territory_scoring or state.group_tax
    global_inputs[GROUP_TAX] = state.group_tax
    global_inputs[HAS_BUTTON] = state.has_button
    if not state.territory_scoring:
        # A triangle wave of period 2 and amplitude 0.5, which rises through 0 at each komi that allows a draw.
        global_inputs[KOMI_PARITY] = 0.5 - abs((komi - area + 0.5) % 2 - 1)


@kernel
def _write_ladders(board: Board, age: int, symmetry: int, scratch: LadderScratch, flat_planes: Array) -> None:
    """Mark the chains that a ladder captures, and at `age` 0 the moves of the player to move that start one."""
    key = board.key ^ ZOBRIST[EMPTY, board.ko] * board.board_size
    entry = scratch.cache[key % len(scratch.cache)]
    if age == 0 or entry.key != key:
        entry.key = key
        _read_ladders(board, scratch.stack, entry.marks)
    for point in range(CELL_COUNT):
        if entry.marks[point] == _IS_LADDERED:
            flat_planes[get_output_index(point, board.board_size, symmetry), LADDERED_STONE + age] = 1
        elif entry.marks[point] == _STARTS_LADDER and age == 0:
            flat_planes[get_output_index(point, board.board_size, symmetry), LADDER_CAPTURE] = 1


@kernel
def _read_ladders(board: Board, stack: LadderStack, marks: Array) -> None:
    """Fill `marks`. The defender moves first if its chain is in atari, and the attacker if it has two liberties."""
    marks[:] = 0
    for head in range(CELL_COUNT):
        liberty_count = get_liberty_count(board, head)
        if (board.chain[head] != head) | (liberty_count > 2) | (liberty_count == 0):
            continue
        defender = board.to_move if board.colour[head] == board.to_move else get_opponent(board.to_move)
        in_atari = liberty_count == 1
        first_player = defender if in_atari else get_opponent(defender)
        moves, has_successful_move = list_ladder_moves(board, head, first_player), False
        while moves:
            move, moves = pop_point(moves)
            if is_ladder_move_successful(board, head, first_player, move, stack, True):
                has_successful_move = True
                if in_atari or first_player != board.to_move:
                    break
                marks[move] = _STARTS_LADDER
        if has_successful_move != in_atari:
            stone = head
            for _ in range(get_chain_size(board, head)):
                marks[stone] = _IS_LADDERED
                stone = get_next_stone(board, stone)
