import numpy as np
import pytest

from go_engine.core.board import get_chain_size, get_liberty_count, play_move
from go_engine.core.tactics import count_affected_stones, count_liberties_after
from tests.helpers import play_random_game


@pytest.mark.parametrize("seed", range(6))
def test_predicted_counts_match_playing_the_move(seed):
    game = play_random_game(9, seed, 50 + 12 * seed)
    for point in np.flatnonzero(game.get_legal_move_mask())[1:]:
        next_board = game.copy().board
        captured_count = play_move(next_board, point)
        chain_size, liberty_count = get_chain_size(next_board, point), get_liberty_count(next_board, point)
        assert count_affected_stones(game.board, point, game.to_move) == (chain_size, captured_count)
        for limit in 2, 5, 7:
            assert count_liberties_after(game.board, point, game.to_move, limit) == min(limit, liberty_count)
