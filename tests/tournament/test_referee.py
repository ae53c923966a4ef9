import pytest

from go_engine.core.grid import BLACK, PASS, RESIGN, WHITE, unpack_move
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.sgf import read_first_game
from go_engine.tournament.referee import play_game
from tests.helpers import CASES_DIRECTORY, parse_diagram, parse_vertex

JAPANESE = RULE_SETS["japanese"]
# Black has ten points on the left and White five on the right, without the dead white stone at A3.
DEAD_STONE_DIAGRAM = """
    ..XO.
    ..XO.
    O.XO.
    ..XO.
    ..XO.
"""


class ReplayPlayer:
    """Plays the given moves, and then passes."""

    name = "replay"

    def __init__(self, moves, dead_vertices):
        self.moves = iter(moves)
        self.dead_stones = None if dead_vertices is None else frozenset(parse_points(dead_vertices))

    def start_game(self):
        pass

    def choose_move(self, game, cleanup=False):
        return next(self.moves, PASS)

    def get_dead_stones(self, game):
        return self.dead_stones


def parse_points(vertices):
    return [RESIGN if vertex == "resign" else parse_vertex(vertex) for vertex in vertices.split()]


def play_cleanup(diagram, black_moves, white_moves, black_dead_list, white_dead_list):
    """Return the result of a Japanese game without komi in which both players pass, and then play the given moves."""
    players = {
        BLACK: ReplayPlayer([PASS, *parse_points(black_moves)], black_dead_list),
        WHITE: ReplayPlayer([PASS, *parse_points(white_moves)], white_dead_list),
    }
    return play_game(players, parse_diagram(diagram, komi=0, rules=JAPANESE)).properties["RE"]


def test_disagreement_under_area_scoring_is_played_out(make_engine):
    accurate_player, inaccurate_player = make_engine(), make_engine()
    inaccurate_player.get_dead_stones = lambda game: frozenset()
    opening = Game.from_record(read_first_game(CASES_DIRECTORY / "rules/dead_stones.sgf")[0], move_count=0)
    agreed, disputed = (
        play_game({BLACK: accurate_player, WHITE: white}, opening) for white in (accurate_player, inaccurate_player)
    )
    assert agreed.properties["RE"] == disputed.properties["RE"] == "B+2.5"
    assert "agreed" in agreed.properties["GC"]
    assert "Played out" in disputed.properties["GC"]


@pytest.mark.parametrize("dead_lists", [(None, None), ("", None), ("G6 H7", "")])
def test_japanese_game_is_counted_before_the_cleanup(dead_lists):
    stored_record = read_first_game(CASES_DIRECTORY / "faults/japanese_cleanup_game18.sgf")[0]
    moves = list(map(unpack_move, stored_record.moves))
    players = {
        colour: ReplayPlayer([point for mover, point in moves if mover == colour], dead_list)
        for colour, dead_list in zip((BLACK, WHITE), dead_lists, strict=True)
    }
    record = play_game(players, Game(9, 6.5, JAPANESE))
    assert (record.properties["RE"], record.winner, record.moves) == ("B+4.5", BLACK, stored_record.moves)
    assert "after move 52" in record.properties["GC"]


@pytest.mark.parametrize(
    ("black_moves", "white_moves", "dead_lists"),
    [
        ("", "", ("A3", "A3")),
        ("A2 A4 B3", "", ("A3", "")),  # Black's three extra stones cost nothing.
        ("A2 B2 A5 B5 B4 B3", "A4", ("A3", None)),  # White's extra stone is no prisoner.
        ("A2 A4 B3", "resign", ("A3", "")),
        ("", "", ("A3 D1", "A3")),  # A stone in both lists is dead without being captured.
    ],
)
def test_cleanup_moves_do_not_change_a_territory_score(black_moves, white_moves, dead_lists):
    assert play_cleanup(DEAD_STONE_DIAGRAM, black_moves, white_moves, *dead_lists) == "B+6"


def test_captured_stone_is_alive_if_its_owner_regains_the_point():
    diagram = """
        ..XO.
        ..XO.
        ..XO.
        ..XO.
        X.XO.
    """
    # White captures A1 during the cleanup. Black then captures both white stones, and so owns A1 again.
    assert play_cleanup(diagram, "A5 B5 B2 A3 A1", "A2 B1", "", None) == "B+4"
