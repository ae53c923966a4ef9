import pytest

from go_engine.core.grid import BLACK, WHITE, unpack_move
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from tests.helpers import load_rules_case, parse_vertex, play_random_game


def get_state(game):
    board = game.board
    return board.colour.tobytes(), board.ko, board.passes, list(board.prisoners), game.get_legal_move_mask().tobytes()


def test_undo_restores_captures_ko_passes_and_history():
    game, states = Game(4), []
    for _, point in map(unpack_move, play_random_game(4, 0, 150).moves):
        states.append(get_state(game))
        game.play(point)
    while states:
        game.undo()
        assert get_state(game) == states.pop()
    with pytest.raises(UserError, match="cannot undo"):
        game.undo()


def test_undoing_a_move_out_of_turn_restores_the_ko():
    game = load_rules_case("ko_retake_at_once.sgf", RULE_SETS["japanese"])
    game.play(parse_vertex("J9"), BLACK)
    game.undo()
    assert (game.to_move, game.get_legal_move_mask()[parse_vertex("B2")]) == (WHITE, False)


def test_setup_position_sent_as_a_handicap_gets_no_compensation():
    game = Game(9)
    game.place_handicap([parse_vertex("A1"), parse_vertex("B1"), parse_vertex("C1")])
    game.play(parse_vertex("E5"), WHITE)
    assert game.area_komi == 10.5
    game.play(parse_vertex("E6"), WHITE)
    assert game.area_komi == 7.5
