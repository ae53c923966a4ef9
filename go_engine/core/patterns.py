"""The rollout policy's features. Each feature is an index into one flat array of weights.

Every empty point has a 3x3 pattern feature. Points that respond to the last move also have response features.
A move's weight is the product of its features' weights, so the policy is a linear softmax.
"""

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import (
    Board,
    get_chain_size,
    get_empty_point,
    get_last_liberty,
    get_liberty_count,
    get_recent_move,
    is_first_neighbour_in_chain,
    is_stone,
)
from go_engine.core.grid import DIAGONAL_OFFSETS, EMPTY, NEIGHBOUR_OFFSETS, PASS, POINT_BITS, STRIDE, WHITE
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.tactics import count_liberties_after, find_adjacent_captures, get_two_liberties, pop_point

PATTERN_VERSION = 1  # The weights file stores this. Increment it when the meaning of a feature index changes.

PATTERN_OFFSETS = NEIGHBOUR_OFFSETS + DIAGONAL_OFFSETS
DIAMOND_OFFSETS = (*PATTERN_OFFSETS, -2 * STRIDE, -2, 2, 2 * STRIDE)
KNIGHT_OFFSETS = (-2 * STRIDE - 1, -2 * STRIDE + 1, -STRIDE - 2, -STRIDE + 2)
NEARBY_OFFSETS = np.array([*DIAMOND_OFFSETS, *KNIGHT_OFFSETS, *(-offset for offset in KNIGHT_OFFSETS)])

COLOUR_BITS = 16  # A pattern has two colour bits for each of its 8 points, then an atari bit for each neighbour.
DIAMOND_HASH_BITS = 16
NEARBY_HASH_BITS = 19

# The first index of each feature group. The 3x3 patterns start at 0.
# Diamond features: the 12-point pattern around the last move, and the response's offset in it.
DIAMOND_START = 1 << COLOUR_BITS + len(NEIGHBOUR_OFFSETS)
# Nearby features: the response's 3x3 pattern, and its offset from the last move.
NEARBY_START = DIAMOND_START + (len(DIAMOND_OFFSETS) << DIAMOND_HASH_BITS)
# Tactical features: the tactic, the size of the chain concerned, and the liberty count after the response.
TACTICS_START = NEARBY_START + (1 << NEARBY_HASH_BITS)
_TACTICS: Array = np.arange(6)  # These are numpy integers, because numba recompiles for each Python literal.
EXTEND_FROM_ATARI, CAPTURE_TO_RESCUE, CAPTURE_LAST_MOVE, DEFEND_TWO_LIBERTIES, ATTACK_TWO_LIBERTIES, NAKADE = _TACTICS
SIZE_BINS, LIBERTY_BINS = 6, 5
FEATURE_COUNT = TACTICS_START + len(_TACTICS) * SIZE_BINS * LIBERTY_BINS

MAX_RESPONSES = 2 * len(NEARBY_OFFSETS) + 64


@kernel
def compute_pattern(board: Board, point: int) -> int:
    """Return the 3x3 pattern around `point`, from Black's perspective."""
    pattern = 0
    for index, offset in enumerate(PATTERN_OFFSETS):
        pattern |= board.colour[point + offset] << 2 * index
    for index, offset in enumerate(NEIGHBOUR_OFFSETS):
        pattern |= (get_liberty_count(board, point + offset) == 1) << COLOUR_BITS + index
    return pattern


@kernel
def normalise_colours(pattern: int, colour: int) -> int:
    """Swap the colours in `pattern` if `colour` is White, so that both players share the weights."""
    stone_mask = (pattern ^ pattern >> 1) & 0x5555  # The low bit of each cell whose two bits differ.
    return pattern ^ 3 * stone_mask * (colour == WHITE)


@inline_kernel
def list_responses(board: Board, patterns: Array, captured_count: int, responses: Array) -> int:
    """Write each response feature to `responses` as `feature << POINT_BITS | point`, and return their number.

    `captured_count` is the number of stones that the last move captured.
    """
    last_move = get_recent_move(board, 0)
    if last_move == PASS or not is_stone(board, last_move):
        return 0
    count = 0
    for index in range(len(NEARBY_OFFSETS)):
        point = last_move + NEARBY_OFFSETS[index]
        key = normalise_colours(patterns[point], board.to_move) * len(NEARBY_OFFSETS) + index
        responses[count] = NEARBY_START + _hash_key(key, NEARBY_HASH_BITS) << POINT_BITS | point
        count += board.colour[point] == EMPTY  # Otherwise the next response overwrites this one.
    diamond_hash = _hash_key(_compute_diamond_pattern(board, last_move), DIAMOND_HASH_BITS)
    first_feature = DIAMOND_START + len(DIAMOND_OFFSETS) * diamond_hash
    for index, offset in enumerate(DIAMOND_OFFSETS):
        responses[count] = first_feature + index << POINT_BITS | last_move + offset
        count += board.colour[last_move + offset] == EMPTY
    for offset in NEIGHBOUR_OFFSETS:
        stone = last_move + offset
        if (board.colour[stone] != board.to_move) | (get_liberty_count(board, stone) > 2):
            continue
        if not is_first_neighbour_in_chain(board, last_move, stone):
            continue
        size = get_chain_size(board, stone) + 0
        if get_liberty_count(board, stone) == 1:
            count = _add_tactic(board, get_last_liberty(board, stone), EXTEND_FROM_ATARI, size, responses, count)
            count = _add_tactic(board, find_adjacent_captures(board, stone), CAPTURE_TO_RESCUE, size, responses, count)
        else:
            count = _add_tactic(board, get_two_liberties(board, stone), DEFEND_TWO_LIBERTIES, size, responses, count)
    size = get_chain_size(board, last_move) + 0
    if get_liberty_count(board, last_move) == 1:
        count = _add_tactic(board, get_last_liberty(board, last_move), CAPTURE_LAST_MOVE, size, responses, count)
    elif get_liberty_count(board, last_move) == 2:
        count = _add_tactic(board, get_two_liberties(board, last_move), ATTACK_TWO_LIBERTIES, size, responses, count)
    if 3 <= captured_count <= SIZE_BINS:  # The vital point of a nakade shape is the one with the most liberties.
        for index in range(board.empty_count - captured_count, board.empty_count):
            count = _add_tactic(board, get_empty_point(board, index), NAKADE, captured_count, responses, count)
    return count


@kernel
def _add_tactic(board: Board, points: int, tactic: int, chain_size: int, responses: Array, count: int) -> int:
    """Append a tactical feature for each of the packed `points` to `responses`, and return the new `count`."""
    first_feature = TACTICS_START + (tactic * SIZE_BINS + min(chain_size, SIZE_BINS) - 1) * LIBERTY_BINS
    while points:
        point, points = pop_point(points)
        liberty_count = count_liberties_after(board, point, board.to_move, LIBERTY_BINS - 1)
        responses[count] = first_feature + liberty_count << POINT_BITS | point
        count += 1
    return count


@kernel
def _compute_diamond_pattern(board: Board, centre: int) -> int:
    pattern = min(get_liberty_count(board, centre), 3)
    for offset in DIAMOND_OFFSETS:
        pattern = pattern << 2 | normalise_colours(board.colour[centre + offset] + 0, board.to_move)
    for offset in NEIGHBOUR_OFFSETS:
        pattern = pattern << 2 | min(get_liberty_count(board, centre + offset), 3)
    return pattern


@kernel
def _hash_key(key: int, bit_count: int) -> int:
    """Return a multiplicative hash. Colliding patterns share a weight, which the more frequent one dominates."""
    return key * 0x2545F4914F6CDD1D >> 64 - bit_count & (1 << bit_count) - 1
