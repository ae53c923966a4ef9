"""Rollouts: playing a position to the end of the game with the rollout policy.

Both players' pattern weights are stored for every point, and a move updates only the patterns that it changes.
The weights are summed again for each sample, because a vectorised sum is faster than maintaining partial sums.
`policy` is always the array of exponentiated feature weights.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from go_engine.core.arrays import Array, Records, allocate_records
from go_engine.core.board import (
    BOARD,
    Board,
    get_chain_size,
    get_empty_point,
    get_last_liberty,
    get_liberty_count,
    get_next_stone,
    is_first_neighbour_in_chain,
    play_move,
)
from go_engine.core.grid import BLACK, CELL_COUNT, EMPTY, NEIGHBOUR_OFFSETS, PASS, POINT_BITS, POINT_MASK, WALL, WHITE
from go_engine.core.jit import inline_kernel, kernel
from go_engine.core.patterns import (
    COLOUR_BITS,
    MAX_RESPONSES,
    PATTERN_OFFSETS,
    compute_pattern,
    list_responses,
    normalise_colours,
)
from go_engine.core.rules import LEGAL, get_local_legality, is_suicide
from go_engine.core.tactics import add_point, count_affected_stones, count_liberties_after, is_own_eye

CROSS_OFFSETS = (0, *NEIGHBOUR_OFFSETS)  # Inside a kernel, this expression would allocate a list.
MAX_WEIGHT = np.float32(1e20)
LANE_COUNT = 32  # Sampling treats the weights as a table with this many columns (SIMD lanes).
LANE_LENGTH = -(-CELL_COUNT // LANE_COUNT)
RANDOM_BITS = 24  # The precision of a float32.
MAX_NAKADE_SIZE = 6
UNIFORM_POLICY = np.zeros(0, np.float32)

ROLLOUT = np.dtype(
    [
        ("random", "i8"),  # The state of the random number generator.
        ("captured_count", "i8"),  # The number of stones that the last move captured.
        ("patterns", "i8", CELL_COUNT),
        ("weights", "f4", (3, LANE_COUNT * LANE_LENGTH)),  # Pattern weights, indexed by colour and point.
        ("move_weights", "f4", LANE_COUNT * LANE_LENGTH),  # The current player's weights times the response features.
        ("lane_sums", "f4", LANE_COUNT),
        ("stale_points", "i8", len(PATTERN_OFFSETS) + len(NEIGHBOUR_OFFSETS) + 2),
        ("responses", "i8", MAX_RESPONSES),
    ],
    align=True,
)

if TYPE_CHECKING:
    from typing import Protocol

    class Rollout(Protocol):
        random: int
        captured_count: int
        patterns: Array
        weights: Array
        move_weights: Array
        lane_sums: Array
        stale_points: Array
        responses: Array
else:
    Rollout = Any


RolloutScratch = tuple[Rollout, Records]


def allocate_rollout_scratch(random: np.random.Generator) -> RolloutScratch:
    """Return one thread's scratch memory: the rollout state, seeded from `random`, and an array of one board."""
    rollout = allocate_records(ROLLOUT, 1)[0]
    rollout.random = random.integers(2**63)
    return rollout, allocate_records(BOARD, 1)


@kernel
def run_rollout(board: Board, rollout: Rollout, policy: Array) -> None:
    """Play on `board` until neither player has a playable move. UNIFORM_POLICY samples moves uniformly."""
    uses_patterns = len(policy) > 0
    if uses_patterns:
        initialise_rollout(board, rollout, policy)
    board.passes = 0
    for _ in range(3 * board.board_size * board.board_size):  # Superko is not checked, so a cycle needs this limit.
        if uses_patterns:
            advance_rollout(board, rollout, policy, _sample_policy_move(board, rollout, policy))
        else:
            play_move(board, _sample_uniform_move(board, rollout))
        if board.passes == 2:
            break


@kernel
def accumulate_ownership(board: Board, scratch: RolloutScratch, policy: Array, count: int, totals: Array) -> None:
    """Run `count` rollouts from `board`. After each, add 1 to `totals` at Black's points and -1 at White's."""
    rollout, boards = scratch
    for _ in range(count):
        boards[0] = board
        run_rollout(boards[0], rollout, policy)
        for point in range(CELL_COUNT):
            totals[point] += get_final_owner(boards[0], point)


@kernel
def get_final_owner(board: Board, point: int) -> int:
    """Return 1 for Black, -1 for White or 0. Valid after a rollout, when no empty region is wider than an eye."""
    colour = board.colour[point]
    if colour == EMPTY:
        for offset in NEIGHBOUR_OFFSETS:
            if board.colour[point + offset] != WALL:
                colour |= board.colour[point + offset]
    return (colour == BLACK) - (colour == WHITE) + 0


@kernel
def initialise_rollout(board: Board, rollout: Rollout, policy: Array) -> None:
    """Compute the pattern and weights of every empty point."""
    rollout.weights[:] = 0
    rollout.captured_count = 0
    for index in range(board.empty_count):
        _update_pattern(board, rollout, policy, get_empty_point(board, index))


@inline_kernel
def advance_rollout(board: Board, rollout: Rollout, policy: Array, point: int) -> None:
    """Play `point` and update the patterns that the move changes."""
    rollout.captured_count = play_move(board, point)
    if point == PASS:
        return
    for colour in range(BLACK, WALL):
        rollout.weights[colour, point] = 0
    _update_adjacent_patterns(board, rollout, policy, point)
    if rollout.captured_count:
        first_captured_index = board.empty_count - rollout.captured_count
        for index in range(first_captured_index):
            if rollout.patterns[board.empty_points[index]] >> COLOUR_BITS:  # The capture may have ended this atari.
                _update_pattern(board, rollout, policy, get_empty_point(board, index))
        for index in range(first_captured_index, board.empty_count):
            _update_pattern(board, rollout, policy, get_empty_point(board, index))
            _update_adjacent_patterns(board, rollout, policy, get_empty_point(board, index))


@inline_kernel
def apply_responses(board: Board, rollout: Rollout, policy: Array) -> int:
    """Compute `rollout.move_weights` for the player to move, and return the number of response features."""
    response_count = list_responses(board, rollout.patterns, rollout.captured_count, rollout.responses)
    colour = board.to_move
    for point in range(len(rollout.move_weights)):
        rollout.move_weights[point] = rollout.weights[colour, point]
    for index in range(response_count):
        feature, point = rollout.responses[index] >> POINT_BITS, rollout.responses[index] & POINT_MASK
        rollout.move_weights[point] = min(rollout.move_weights[point] * policy[feature], MAX_WEIGHT)
    return response_count


@kernel
def is_playable(board: Board, point: int) -> bool:
    """Return True if a move at the empty `point` is legal, fills no own eye and is no pointless self-atari.

    A self-atari must capture or form a nakade shape. This rule preserves most sekis.
    """
    colour = board.to_move
    if point == board.ko or is_own_eye(board, point, colour):
        return False
    if count_liberties_after(board, point, colour, 2) == 2:
        return True
    if is_suicide(board, point, colour):
        return False
    chain_size, captured_count = count_affected_stones(board, point, colour)
    return captured_count > 0 or (chain_size <= MAX_NAKADE_SIZE and _is_nakade_shape(board, point, chain_size))


@kernel
def _is_nakade_shape(board: Board, point: int, chain_size: int) -> bool:
    """Return True if capturing the chain formed at `point` would leave only one eye.

    That holds if one stone is adjacent to all the others, except for the opposite corner of one 2x2 square.
    """
    stones = point
    for offset in NEIGHBOUR_OFFSETS:
        stone = point + offset
        if board.colour[stone] == board.to_move and is_first_neighbour_in_chain(board, point, stone):
            for _ in range(get_chain_size(board, stone)):
                stones = add_point(stones, stone)
                stone = get_next_stone(board, stone)
    degree_sum = max_degree = 0
    while stones:
        stone = stones & POINT_MASK
        stones >>= POINT_BITS
        degree = 0
        for offset in NEIGHBOUR_OFFSETS:
            degree += board.colour[stone + offset] == board.to_move or stone + offset == point
            if stone + offset != point and _is_surrounded_after(board, stone + offset, point):
                return False  # A chain with its own eye is in a seki, not inside the opponent's eye.
        degree_sum += degree
        max_degree = max(max_degree, degree)
    square_count = degree_sum // 2 - (chain_size - 1)
    return square_count <= 1 and max_degree + square_count >= chain_size - 1


@kernel
def _is_surrounded_after(board: Board, cell: int, move: int) -> bool:
    """Return True if `cell` is empty and would be adjacent only to the current player's stones after `move`."""
    is_surrounded = board.colour[cell] == EMPTY
    if is_surrounded:
        for offset in NEIGHBOUR_OFFSETS:
            # WALL has the bits of both colours.
            is_surrounded &= cell + offset == move or board.colour[cell + offset] & board.to_move != 0
    return is_surrounded


@inline_kernel
def _sample_policy_move(board: Board, rollout: Rollout, policy: Array) -> int:
    apply_responses(board, rollout, policy)
    point = _sample_point(rollout)
    while point != PASS and not is_playable(board, point):
        # A rejected point keeps a zero weight until its pattern changes, so eyes are not resampled at every move.
        rollout.weights[board.to_move, point] = rollout.move_weights[point] = 0
        point = _sample_point(rollout)
    if board.ko != PASS:
        _update_pattern(board, rollout, policy, board.ko)
    if point == PASS:
        # A rejected point may have become playable without a change to its pattern.
        for index in range(board.empty_count):
            if is_playable(board, get_empty_point(board, index)):
                return get_empty_point(board, index)
    return point


@kernel
def _sample_uniform_move(board: Board, rollout: Rollout) -> int:
    """Return a uniformly random legal move that fills no own eye. Rejected points are swapped out of the range."""
    for count in range(board.empty_count, 0, -1):
        index = _generate_random_bits(rollout) * count >> RANDOM_BITS
        point, last_point = get_empty_point(board, index), get_empty_point(board, count - 1)
        if not is_own_eye(board, point, board.to_move) and get_local_legality(board, point, False) == LEGAL:
            return point
        board.empty_points[index], board.empty_points[count - 1] = last_point, point
        board.empty_index[last_point], board.empty_index[point] = index, count - 1
    return PASS


@kernel
def _generate_random_bits(rollout: Rollout) -> int:
    """Return RANDOM_BITS bits from Knuth's 64-bit linear congruential generator."""
    rollout.random = rollout.random * 6364136223846793005 + 1442695040888963407
    return rollout.random >> 64 - RANDOM_BITS & (1 << RANDOM_BITS) - 1


@inline_kernel
def _sample_point(rollout: Rollout) -> int:
    """Sample a point in proportion to `rollout.move_weights`: first its lane, then its row within that lane."""
    weights = rollout.move_weights
    for lane in range(LANE_COUNT):
        lane_sum = weights[lane]
        for row in range(1, LANE_LENGTH):
            lane_sum += weights[row * LANE_COUNT + lane]
        rollout.lane_sums[lane] = lane_sum
    lane = _sample_index(rollout, rollout.lane_sums, 0, 1, LANE_COUNT)
    return lane + LANE_COUNT * _sample_index(rollout, weights, lane, LANE_COUNT, LANE_LENGTH)


@inline_kernel
def _sample_index(rollout: Rollout, weights: Array, start: int, stride: int, count: int) -> int:
    """Sample an index into `weights[start::stride][:count]`, or return 0 if all those weights are zero.

    Both loops add in the same order, so rounding errors cannot select a zero weight.
    """
    total = cumulative_sum = np.float32(0)
    for index in range(count):
        total += weights[start + index * stride]
    threshold, sampled_index = total * np.float32((_generate_random_bits(rollout) + 1) / (1 << RANDOM_BITS)), 0
    for index in range(count):
        cumulative_sum += weights[start + index * stride]
        sampled_index += cumulative_sum < threshold
    return sampled_index


@inline_kernel
def _update_adjacent_patterns(board: Board, rollout: Rollout, policy: Array, point: int) -> None:
    """Update the empty points around `point`, and the last liberty of each chain in atari at or next to it."""
    count = 0
    for offset in PATTERN_OFFSETS:
        rollout.stale_points[count] = point + offset
        count += board.colour[point + offset] == EMPTY
    for offset in CROSS_OFFSETS:
        rollout.stale_points[count] = get_last_liberty(board, point + offset)
        count += get_liberty_count(board, point + offset) == 1
    for index in range(count):
        _update_pattern(board, rollout, policy, rollout.stale_points[index])


@kernel
def _update_pattern(board: Board, rollout: Rollout, policy: Array, point: int) -> None:
    pattern = rollout.patterns[point] = compute_pattern(board, point)
    for colour in range(BLACK, WALL):
        rollout.weights[colour, point] = policy[normalise_colours(pattern, colour)]
