import copy
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest

from go_engine import Game, IllegalMove, UserError


def play_game(*moves, size=9, **arguments):
    game = Game(size, **arguments)
    for move in moves:
        game.play(move)
    return game


def describe_game(game):
    return game.board.tolist(), game.moves, game.to_move, game.komi, game.rules, game.properties, game.legal_moves


def test_arrays_have_the_top_row_first():
    game = play_game("B9", "J1")
    assert (game.board[0, 1], game.board[8, 8], np.count_nonzero(game.board)) == (1, -1, 2)
    assert (game.vertices[0, 1], game.vertices[8, 8]) == ("B9", "J1")


def test_handicap_changes_the_default_komi_and_the_first_player():
    game = Game(np.int64(13), handicap=3)
    assert (game.komi, game.to_move, game.board.sum()) == (0.5, "W", 3)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [({"size": 25}, "size"), ({"size": 9.5}, "size"), ({"komi": float("nan")}, "komi"), ({"rules": "x"}, "rules")],
)
def test_invalid_argument_is_named(arguments, expected_text):
    with pytest.raises(UserError, match=expected_text):
        Game(**arguments)


@pytest.mark.parametrize(
    ("move", "error_type"), [("E5", IllegalMove), ("K10", UserError), ("I5", UserError), ((4, 4), TypeError)]
)
def test_invalid_move_leaves_the_game_unchanged(move, error_type):
    game = play_game("E5")
    with pytest.raises(error_type):
        game.play(move)
    assert describe_game(game) == describe_game(play_game("E5"))


def test_legal_moves_omit_a_ko_recapture():
    game = play_game("A2", "B2", "E5", "C1", "B1", "A1")
    assert game.board[8, :3].tolist() == [-1, 0, -1]
    assert "B1" not in game.legal_moves
    assert game.legal_moves[-1] == "pass"


def test_resignation_is_recorded_and_can_be_undone():
    game = play_game("E5", "resign")
    assert game.is_over
    assert "RE[B+R]" in game.to_sgf()
    with pytest.raises(UserError, match="resignation"):
        game.play("A1")
    game.undo()
    assert not game.is_over
    assert describe_game(game) == describe_game(play_game("E5"))


@pytest.mark.parametrize(
    "duplicate", [Game.copy, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))]
)
def test_copy_is_equal_and_independent(duplicate):
    game = play_game("E5", "D4", handicap=2, rules="japanese")
    other = duplicate(game)
    assert describe_game(other) == describe_game(game)
    other.play("A1")
    other.undo()
    other.undo()
    other.properties["PB"] = "name"
    assert other.board.sum() == 1
    assert describe_game(game) == describe_game(play_game("E5", "D4", handicap=2, rules="japanese"))


def test_illegal_move_error_can_cross_a_process_boundary():
    with pytest.raises(IllegalMove) as raised:
        play_game("E5", "E5")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_sgf_round_trip_keeps_the_game_and_its_text():
    game = play_game("E5", "pass", "D4", handicap=4, rules="japanese", komi=-3)
    game.properties |= {"PB": "本因坊 ];B[aa]\\", "RE": "W+1.5"}
    assert describe_game(Game.parse_sgf(game.to_sgf())) == describe_game(game)


def test_text_is_not_decoded_again_by_its_declared_charset():
    assert Game.parse_sgf("(;CA[Shift_JIS]SZ[9]PB[本因坊];B[ee])").properties == {"PB": "本因坊"}


def test_partial_game_has_no_result():
    text = "(;SZ[9]RE[W+R];B[ee];W[cc])"
    assert Game.parse_sgf(text).properties == {"RE": "W+R"}
    assert Game.parse_sgf(text, move_count=1).properties == {}


def test_unreadable_komi_gives_a_warning():
    with pytest.warns(UserWarning, match="KM"):
        Game.parse_sgf("(;SZ[9]KM[unknown];B[ee])")


def test_picture_shows_each_stone_at_its_point():
    picture = ElementTree.fromstring(play_game("B9", "J1")._repr_svg_())
    stones = {shape[0].text: [shape.get(name) for name in ("cx", "cy", "fill")] for shape in picture if len(shape)}
    assert stones == {"B9": ["10", "0", "black"], "J1": ["80", "80", "white"]}
