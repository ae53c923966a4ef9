import numpy as np
import pytest

from go_engine.core import features
from go_engine.core.grid import BLACK, WHITE, get_opponent, list_points, make_point, unpack_move
from go_engine.core.ladders import allocate_ladder_stack
from go_engine.core.symmetry import SYMMETRY_COUNT, compute_fingerprint, get_output_index, transform_moves
from go_engine.game.game import Game, make_move_array
from tests.helpers import format_vertices, parse_diagram, parse_vertex, play_random_game

LADDER = "......... ......... ......... ......... ......... ..X...... .XO...... ...X..... ........."


def compute_planes(game, symmetry=0):
    planes = features.allocate_planes(1, game.size)[0]
    features.write_planes(game.board, symmetry, allocate_ladder_stack(), planes)
    return planes


def get_active_vertices(game, plane):
    return format_vertices(make_point(row, column) for row, column in np.argwhere(compute_planes(game)[..., plane]))


def test_ladder_captures_unless_a_breaker_is_present():
    game = parse_diagram(LADDER)
    assert "C2" in get_active_vertices(game, features.LADDER_CAPTURE)
    assert get_active_vertices(game, features.LADDERED_STONE) == ["C3"]
    game.play(parse_vertex("C2"))
    assert get_active_vertices(game, features.LADDER_ESCAPE) == []
    game.play(parse_vertex("G7"))
    assert get_active_vertices(game.copy_with_turn(WHITE), features.LADDER_ESCAPE) == ["D3"]
    assert get_active_vertices(game, features.LADDERED_STONE) == []


def test_ladder_is_read_across_the_full_board():
    game = Game(19)
    for colour, vertex in (BLACK, "B3"), (BLACK, "C4"), (BLACK, "D2"), (WHITE, "C3"), (BLACK, "C2"):
        game.play(parse_vertex(vertex), colour)
    assert get_active_vertices(game, features.LADDERED_STONE) == ["C3"]
    game.play(parse_vertex("R17"), WHITE)
    assert get_active_vertices(game, features.LADDERED_STONE) == []


def test_capturing_an_attacking_stone_escapes_a_ladder():
    game = parse_diagram("....... ....... .OX.... OXO.... ..XX... ....... .......", WHITE)
    assert "B3" in get_active_vertices(game, features.LADDER_ESCAPE)


def test_move_planes():
    game = parse_diagram(".X.O. XXO.O .OXO. ..... .....")
    assert get_active_vertices(game, features.OWN_EYE) == ["A5"]
    assert get_active_vertices(game, features.ILLEGAL) == ["D4", "E5"]
    assert get_active_vertices(game, features.CAPTURE_SIZE) == []
    game.play(parse_vertex("C5"))
    game.play(parse_vertex("A1"))
    assert get_active_vertices(game, features.CAPTURE_SIZE) == ["D4"]
    game.play(parse_vertex("D4"))
    assert get_active_vertices(game, features.KO_POINT) == ["C4"]
    assert [get_active_vertices(game, features.RECENT_MOVE + age) for age in range(4)] == [["D4"], ["A1"], ["C5"], []]


@pytest.mark.parametrize("symmetry", range(SYMMETRY_COUNT))
def test_transformed_game_has_transformed_planes_and_the_same_fingerprint(symmetry):
    game, transformed_game = play_random_game(9, 3, 45), Game(9)
    moves, setup_stones = make_move_array(game.moves), make_move_array([])
    for _, point in map(unpack_move, transform_moves(moves, 9, symmetry).tolist()):
        transformed_game.play(point)
    assert np.array_equal(compute_planes(game, symmetry), compute_planes(transformed_game))
    assert sorted(get_output_index(point, 9, symmetry) for point in list_points(9)) == list(range(81))
    fingerprint = compute_fingerprint(9, setup_stones, moves)
    assert fingerprint == compute_fingerprint(9, setup_stones, make_move_array(transformed_game.moves))
    assert fingerprint != compute_fingerprint(9, setup_stones, moves[:-1])


def test_planes_are_invariant_under_a_colour_swap():
    game, swapped_game = play_random_game(9, 4, 60), Game(9)
    for colour, point in map(unpack_move, game.moves):
        swapped_game.play(point, get_opponent(colour))
    assert np.array_equal(compute_planes(game), compute_planes(swapped_game))
