"""The network's input features: binary planes from the perspective of the player to move.

They are AlphaGo's planes with fewer bins per count, which keeps the first layer small, plus planes for the distance
to the edge, the opponent's liberties after a move, and stones captured by a ladder.
"""

from pathlib import Path
from typing import Any

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import (
    RECENT_MOVE_COUNT,
    Board,
    get_chain_size,
    get_liberty_count,
    get_next_stone,
    get_opponent,
    get_recent_move,
    is_stone,
    make_point,
)
from go_engine.core.grid import PASS
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.ladders import LadderStack, is_ladder_move_successful, list_ladder_moves
from go_engine.core.symmetry import get_output_index
from go_engine.core.tactics import count_affected_stones, count_liberties_after, is_own_eye, pop_point
from go_engine.errors import UserError

FEATURE_VERSION = 1  # Every network file stores this. Increment it when the meaning of a plane changes.

# The index of each feature's first plane. Comments list the bins of one-hot features.
ON_BOARD = 0
OWN_STONE = 1
OPPONENT_STONE = 2
OWN_LIBERTIES = 3  # 1, 2, 3, 4
OPPONENT_LIBERTIES = 7  # 1, 2, 3, 4
RECENT_MOVE = 11  # 1 to 6 moves ago
KO_POINT = 17
ILLEGAL = 18  # An empty point where a move would be a ko recapture or suicide.
OWN_EYE = 19
CAPTURE_SIZE = 20  # 1, 2, 3 or more
SELF_ATARI_SIZE = 23  # 1, 2, 3 or more
LIBERTIES_AFTER = 26  # 2, 3, 4, 5 or more
OPPONENT_LIBERTIES_AFTER = 30  # 1 or fewer, 2, 3
LADDER_CAPTURE = 33
LADDER_ESCAPE = 34
LADDERED_STONE = 35  # A chain in atari that cannot escape, or a chain with two liberties that a ladder captures.
EDGE_DISTANCE = 36  # 0, 1, 2, 3
PLANE_COUNT = 40


def check_feature_version(source: Path | str, stored_version: int) -> None:
    """Raise UserError if the network in `source` was trained on different input planes."""
    if stored_version != FEATURE_VERSION:
        raise UserError(
            f"{source}: the network needs feature version {stored_version}; this engine has version {FEATURE_VERSION}"
        )


def allocate_planes(count: int, size: int) -> Array:
    """Return zeroed [count, N, N, PLANE_COUNT] planes. Channels-last suits the CPU kernels of both back ends."""
    return np.zeros((count, size, size, PLANE_COUNT), np.uint8)


def get_illegal_point_mask(planes: Any) -> Any:
    """Return a [B, N, N] mask of occupied, ko and suicide points. `planes` may be an array or a tensor."""
    return planes[..., OWN_STONE] | planes[..., OPPONENT_STONE] | planes[..., ILLEGAL]


def get_illegal_move_mask(planes: Array) -> Array:
    """Return `get_illegal_point_mask` as booleans in the policy's layout, [B, N * N + 1]."""
    return np.pad(get_illegal_point_mask(planes).reshape(len(planes), -1), ((0, 0), (0, 1))).astype(bool)


@kernel
def write_planes(board: Board, symmetry: int, ladder_stack: LadderStack, planes: Array) -> None:
    """Write the features of `board`, transformed by `symmetry`, to the [N, N, PLANE_COUNT] array `planes`."""
    size = board.board_size
    flat_planes = planes.reshape(size * size, PLANE_COUNT)
    flat_planes[:] = 0
    for row in range(size):
        for column in range(size):
            point = make_point(row, column)
            index = get_output_index(point, size, symmetry)
            flat_planes[index, ON_BOARD] = 1
            edge_distance = min(row, column, size - 1 - row, size - 1 - column)
            if edge_distance < 4:
                flat_planes[index, EDGE_DISTANCE + edge_distance] = 1
            if not is_stone(board, point):
                _write_move_features(board, point, flat_planes, index)
                continue
            is_own = board.colour[point] == board.to_move
            flat_planes[index, OWN_STONE if is_own else OPPONENT_STONE] = 1
            liberty_count = get_liberty_count(board, point)
            if liberty_count <= 4:
                flat_planes[index, (OWN_LIBERTIES if is_own else OPPONENT_LIBERTIES) + liberty_count - 1] = 1
            if liberty_count <= 2 and board.chain[point] == point:
                _write_ladder_features(board, point, symmetry, ladder_stack, flat_planes)
    for age in range(RECENT_MOVE_COUNT):
        if get_recent_move(board, age) != PASS:
            flat_planes[get_output_index(get_recent_move(board, age), size, symmetry), RECENT_MOVE + age] = 1


@inline_kernel
def _write_move_features(board: Board, point: int, flat_planes: Array, index: int) -> None:
    colour = board.to_move
    opponent_liberty_count = count_liberties_after(board, point, get_opponent(colour), 4)
    if opponent_liberty_count < 4:
        flat_planes[index, OPPONENT_LIBERTIES_AFTER + max(opponent_liberty_count, 1) - 1] = 1
    liberty_count = count_liberties_after(board, point, colour, 5)
    if liberty_count == 0 or point == board.ko:
        flat_planes[index, ILLEGAL] = 1
        flat_planes[index, KO_POINT] = point == board.ko
        return
    flat_planes[index, OWN_EYE] = is_own_eye(board, point, colour)
    chain_size, captured_count = count_affected_stones(board, point, colour)
    if captured_count:
        flat_planes[index, CAPTURE_SIZE + min(captured_count, 3) - 1] = 1
    if liberty_count == 1:
        flat_planes[index, SELF_ATARI_SIZE + min(chain_size, 3) - 1] = 1
    else:
        flat_planes[index, LIBERTIES_AFTER + liberty_count - 2] = 1


@kernel
def _write_ladder_features(board: Board, stone: int, symmetry: int, stack: LadderStack, flat_planes: Array) -> None:
    """Read the ladder on the chain at `stone`. The defender moves first in atari, and the attacker otherwise."""
    in_atari = get_liberty_count(board, stone) == 1
    defender = board.to_move if board.colour[stone] == board.to_move else get_opponent(board.to_move)
    first_player = defender if in_atari else get_opponent(defender)
    has_successful_move = False
    moves = list_ladder_moves(board, stone, first_player)
    while moves:
        move, moves = pop_point(moves)
        if is_ladder_move_successful(board, stone, first_player, move, stack, False):
            has_successful_move = True
            if first_player != board.to_move:
                break
            index = get_output_index(move, board.board_size, symmetry)
            flat_planes[index, LADDER_ESCAPE if in_atari else LADDER_CAPTURE] = 1
    if has_successful_move != in_atari:
        for _ in range(get_chain_size(board, stone)):
            flat_planes[get_output_index(stone, board.board_size, symmetry), LADDERED_STONE] = 1
            stone = get_next_stone(board, stone)
