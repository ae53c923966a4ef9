"""The part of a game's history that KataGo's input features depend on, rebuilt by replaying moves."""

from typing import Any, NamedTuple

import numpy as np

from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.board import BOARD, play_move, set_turn, unpack_move
from go_engine.core.grid import BLACK, CELL_COUNT, PASS
from go_engine.core.jit import kernel
from go_engine.core.rules import get_situation_hash

BOARD_COUNT = 3  # The current board and the two before it.

HISTORY_STATE = np.dtype(
    [
        ("ko_rule", "i8"),
        ("suicide_allowed", "?"),
        ("territory_scoring", "?"),
        ("group_tax", "?"),
        ("removes_dead_stones", "?"),
        ("has_button", "?"),  # Cleared by the first pass, which takes the button.
        ("komi", "f8"),  # White's points, including those for the handicap, the button and the stones played.
        ("move_count", "i8"),
        ("valid_move_count", "i8"),  # The most recent moves that alternate, are legal and belong to one game phase.
        ("ending_pass_count", "i8"),  # Consecutive passes, without the one that took the button.
        ("was_occupied", "u1", CELL_COUNT),
    ],
    align=True,
)

type HistoryState = Any  # A record of HISTORY_STATE.


class History(NamedTuple):
    states: Records  # [1]
    boards: Records  # [BOARD_COUNT]. The current board is first.
    situation_hashes: Array  # The first `move_count + 1` elements are in use.


def allocate_history(max_move_count: int) -> History:
    situation_hashes = np.zeros(max_move_count + 1, np.int64)
    return History(allocate_records(HISTORY_STATE, 1), allocate_records(BOARD, BOARD_COUNT), situation_hashes)


@kernel
def set_history_turn(history: History, colour: int) -> None:
    """Make `colour` the player to move. Changing the player hides all previous moves from the network."""
    if history.boards[0].to_move != colour:
        set_turn(history.boards[0], colour)
        history.states[0].valid_move_count = history.states[0].ending_pass_count = 0


@kernel
def replay_moves(history: History, moves: Array) -> None:
    """Append the packed `moves` to `history`. Each must be a pass or on an empty point."""
    state, boards = history.states[0], history.boards
    for index in range(len(moves)):
        colour, point = unpack_move(moves[index] + 0)
        set_history_turn(history, colour)
        if len(moves) - index < BOARD_COUNT:
            for age in range(BOARD_COUNT - 1, 0, -1):
                boards[age] = boards[age - 1]
        if state.ending_pass_count >= 2:  # Play has resumed after the end of the game.
            state.valid_move_count = min(state.valid_move_count, 1)
        state.valid_move_count = 0 if point == boards[0].ko != PASS else state.valid_move_count + 1
        sign = 1 if colour == BLACK else -1
        if point != PASS:
            state.ending_pass_count, state.was_occupied[point] = 0, True
            state.komi += sign * state.territory_scoring  # Territory is area minus one point for each stone played.
        elif state.has_button:
            state.has_button = False
            state.komi -= sign / 2
        else:
            state.ending_pass_count += 1
        play_move(boards[0], point)
        state.move_count += 1
        history.situation_hashes[state.move_count] = get_situation_hash(boards[0])
