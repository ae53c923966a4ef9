"""The current owner of each point, as KataGo's input features define it for area scoring."""

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import Board, get_liberty_count
from go_engine.core.grid import BLACK, CELL_COUNT, EMPTY, NEIGHBOUR_OFFSETS, WALL, WHITE
from go_engine.core.jit import kernel
from go_engine.core.life_and_death import IS_ALIVE, run_benson
from go_engine.core.scoring import NEUTRAL, compute_owners, label_components


@kernel
def compute_area_owners(board: Board, suicide_allowed: bool, group_tax: bool) -> Array:
    """Return BLACK, WHITE or neither for each point.

    This is `compute_owners`, except that a pass-alive territory includes the opposing stones in it, and that with
    `group_tax` only independently living groups have territory.
    """
    owners, board_mask = compute_owners(board), np.empty(CELL_COUNT, np.bool_)
    for point in range(CELL_COUNT):
        board_mask[point] = board.colour[point] != WALL
    points, cells = np.flatnonzero(board_mask), np.zeros((4, CELL_COUNT), np.int64)
    for colour in range(BLACK, WHITE + 1):
        if run_benson(board, colour, points, board_mask, cells, suicide_allowed):
            _mark_pass_alive_territory(board, colour, cells[IS_ALIVE], owners)
    if group_tax:
        for colour in range(BLACK, WHITE + 1):
            _unmark_dependent_territory(board, colour, owners)
    return owners


@kernel
def _mark_pass_alive_territory(board: Board, colour: int, alive_heads: Array, owners: Array) -> None:
    """Give `colour` each region that only pass-alive chains enclose, and where the opponent cannot make two eyes."""
    region_mask = np.empty(CELL_COUNT, np.bool_)
    for point in range(CELL_COUNT):
        region_mask[point] = board.colour[point] & colour == 0  # WALL has the bits of both colours.
    labels = label_components(region_mask)
    interior_counts = np.zeros(CELL_COUNT, np.int64)  # By label: the points that touch no stone of `colour`.
    for point in range(CELL_COUNT):
        if labels[point]:
            is_interior = True
            for offset in NEIGHBOUR_OFFSETS:
                if board.colour[point + offset] == colour:
                    is_interior = False
                    if not alive_heads[board.chain[point + offset]]:
                        interior_counts[labels[point]] = 2
            interior_counts[labels[point]] += is_interior
    for point in range(CELL_COUNT):
        if labels[point] and interior_counts[labels[point]] < 2:
            owners[point] = colour


@kernel
def _unmark_dependent_territory(board: Board, colour: int, owners: Array) -> None:
    """Remove the territory of each group of `colour` that touches a neutral point or has a chain in atari."""
    area_mask, is_dependent = np.empty(CELL_COUNT, np.bool_), np.zeros(CELL_COUNT, np.bool_)
    for point in range(CELL_COUNT):
        area_mask[point] = owners[point] == colour
    labels = label_components(area_mask)
    for point in range(CELL_COUNT):
        if labels[point]:
            is_dependent[labels[point]] |= board.colour[point] == colour and get_liberty_count(board, point) == 1
            for offset in NEIGHBOUR_OFFSETS:
                is_dependent[labels[point]] |= owners[point + offset] == NEUTRAL
    for point in range(CELL_COUNT):
        if is_dependent[labels[point]] and board.colour[point] != colour:
            owners[point] = EMPTY  # NEUTRAL would make the opponent's adjacent groups dependent.
