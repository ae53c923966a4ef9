"""The score of a finished game, given its dead stones."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import Board, allocate_boards
from go_engine.core.grid import BLACK, EMPTY, PASS, STRIDE, WHITE, get_colour_sign, unpack_move
from go_engine.core.scoring import NEUTRAL, compute_owners, fill_neutral_points, label_components, propagate_marks
from go_engine.game.game import Game, set_up_position

BUTTON_POINTS = 0.5
GROUP_TAX_POINTS = 2
_IN_SEKI, _INDEPENDENT = 1, 2


@dataclass(frozen=True)
class Score:
    margin: float  # Black's lead, including komi.
    dead_stones: frozenset[int]
    seki_stones: frozenset[int]
    owners: Array  # By point: BLACK or WHITE for living stones and the points that they enclose, otherwise neither.


def score_game(game: Game, dead_stones: Collection[int] = (), estimated_owners: Array | None = None) -> Score:
    """Score `game` under its rules after removing `dead_stones`.

    `estimated_owners` assigns points to BLACK or WHITE where no border encloses them yet. A chain is in seki if it
    touches a neutral point that neither player can fill.
    """
    rules, board = game.rules, _remove_stones(game, dead_stones)
    enclosed_owners = compute_owners(board)
    owners = enclosed_owners.copy()
    if estimated_owners is not None:
        np.copyto(owners, estimated_owners, where=(owners == NEUTRAL) & (estimated_owners != EMPTY))
    fill_neutral_points(board, owners)
    filled_owners = np.where(owners == NEUTRAL, compute_owners(board), owners)
    seki_stone_mask = get_chain_mask(board, get_adjacent_mask((board.colour == EMPTY) & (filled_owners == NEUTRAL)))
    seki_marks = np.where(seki_stone_mask, _IN_SEKI, _INDEPENDENT).astype(np.int8)
    independent_mask = propagate_marks(board, seki_marks) != _IN_SEKI

    margin: float
    if rules.territory_scoring:  # Eyes in a seki are not territory.
        margin = _count_black_lead(filled_owners[independent_mask & (board.colour == EMPTY)])
        margin += int(game.board.prisoners[BLACK] - game.board.prisoners[WHITE])
        margin -= _count_black_lead(game.board.colour[list(dead_stones)])
    else:
        counted_mask = independent_mask | seki_stone_mask | (not rules.group_tax)
        margin = _count_black_lead(owners[counted_mask]) - rules.get_handicap_compensation(game.handicap)
    if rules.group_tax:
        for colour in BLACK, WHITE:
            group_labels = label_components(filled_owners == colour)
            # Only a group with territory is taxed, so a stone that merely fills a neutral point is not.
            group_count = len(np.unique(group_labels[(owners == colour) & (board.colour == EMPTY) & independent_mask]))
            margin -= get_colour_sign(colour) * GROUP_TAX_POINTS * group_count
    if rules.button:
        passing_colours = (colour for colour, point in map(unpack_move, game.moves) if point == PASS)
        margin += get_colour_sign(next(passing_colours, game.to_move)) * BUTTON_POINTS
    seki_stones = frozenset(np.flatnonzero(seki_stone_mask & (game.board.colour == board.colour)).tolist())
    return Score(margin - game.komi, frozenset(dead_stones), seki_stones, enclosed_owners)


def get_stone_mask(board: Board) -> Array:
    return (board.colour == BLACK) | (board.colour == WHITE)


def get_chain_mask(board: Board, mask: Array) -> Array:
    """Return a mask of the chains that have a stone in `mask`."""
    head_mask = np.zeros_like(mask)
    head_mask[board.chain[mask & get_stone_mask(board)]] = True
    return head_mask[board.chain]


def get_adjacent_mask(mask: Array) -> Array:
    """Return a mask of the cells that have a neighbour in `mask`."""
    adjacent_mask = np.zeros_like(mask)
    for distance in 1, STRIDE:
        adjacent_mask[distance:] |= mask[:-distance]
        adjacent_mask[:-distance] |= mask[distance:]
    return adjacent_mask


def _remove_stones(game: Game, points: Collection[int]) -> Board:
    """Return a new board with the stones of `game` except those on `points`."""
    board: Board = allocate_boards(1)[0]
    stones = [stone for stone in game.get_current_stones() if unpack_move(stone)[1] not in points]
    set_up_position(board, game.size, stones)
    board.to_move = game.to_move
    return board


def _count_black_lead(colours: Array) -> int:
    return int((colours == BLACK).sum() - (colours == WHITE).sum())
