import numpy as np
import pytest
from sgfmill import boards as sgfmill_boards

from go_engine.core.board import get_liberty_count
from go_engine.core.grid import BLACK, EMPTY, NEIGHBOUR_OFFSETS, PASS, WHITE, get_row_column, unpack_move
from go_engine.core.scoring import compute_area_margin
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from tests.helpers import play_random_game

SGFMILL_COLOURS = {BLACK: "b", WHITE: "w"}


def flood_fill_chain(board, stone):
    """Return the stones and the liberties of the chain at `stone`, using only `board.colour`."""
    chain, liberties, queue = {stone}, set(), [stone]
    for point in queue:
        for neighbour in (point + offset for offset in NEIGHBOUR_OFFSETS):
            if board.colour[neighbour] == EMPTY:
                liberties.add(neighbour)
            elif board.colour[neighbour] == board.colour[stone] and neighbour not in chain:
                chain.add(neighbour)
                queue.append(neighbour)
    return chain, liberties


@pytest.mark.parametrize("size", range(2, 20))
def test_incremental_state_matches_sgfmill_and_flood_fill(size):
    source_game = play_random_game(size, size, 2 * size * size, RULE_SETS["tromp-taylor"])
    game, reference_board = Game(size, rules=source_game.rules), sgfmill_boards.Board(size)
    for move_index, (colour, point) in enumerate(map(unpack_move, source_game.moves)):
        game.play(point)
        if point != PASS:
            reference_board.play(*get_row_column(point), SGFMILL_COLOURS[colour])
        if move_index % size:
            continue
        board = game.board
        stones = game.get_points(BLACK) + game.get_points(WHITE)
        occupied_points = {(SGFMILL_COLOURS[board.colour[stone]], get_row_column(stone)) for stone in stones}
        assert occupied_points == set(reference_board.list_occupied_points())
        assert compute_area_margin(board) == reference_board.area_score()
        assert sorted(board.empty_points[: board.empty_count]) == game.get_points(EMPTY)
        assert board.key == game.copy_as_setup(BLACK).board.key
        for stone in stones:
            if board.chain[stone] == stone:
                chain, liberties = flood_fill_chain(board, stone)
                assert (board.stones[stone], board.liberties[stone]) == (len(chain), len(liberties))
                assert board.liberty_xor[stone] == np.bitwise_xor.reduce(list(liberties))
                assert set(board.chain[list(chain)]) == {stone}


def test_negative_index_raises_with_bounds_checking():
    with pytest.raises(IndexError):
        get_liberty_count(Game(9).board, -1)
