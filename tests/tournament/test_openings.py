from itertools import islice

import numpy as np

from go_engine.game.game import Game
from go_engine.tournament.openings import generate_openings, hash_game


def test_openings_are_distinct(position_evaluator):
    openings = islice(generate_openings(Game(9), position_evaluator, np.random.default_rng(0)), 30)
    assert len({hash_game(game.to_record()) for game in openings}) == 30


def test_stored_opening_is_reused_and_not_repeated(position_evaluator):
    def list_moves(stored_openings):
        openings = generate_openings(Game(9), position_evaluator, np.random.default_rng(0), stored_openings)
        return [game.moves for game in islice(openings, 2)]

    sampled_moves = list_moves({})
    assert list_moves({0: sampled_moves[0]}) == sampled_moves
    first_moves, second_moves = list_moves({0: sampled_moves[1]})
    assert first_moves == sampled_moves[1] != second_moves
