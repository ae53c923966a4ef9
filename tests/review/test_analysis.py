"""The two passes of a review, and the use of life-and-death reading in reviews and in resignation."""

import pytest

from go_engine.core.grid import BLACK, RESIGN, WHITE, unpack_move
from go_engine.game.coordinates import format_points
from go_engine.game.game import Game
from go_engine.review.analysis import GameReviewer, ReviewedMove, select_worst_mistakes
from go_engine.review.sources import read_source_game
from go_engine.search.players import Engine
from go_engine.search.settings import ResignationSettings, SearchLimits, SearchSettings
from tests.helpers import CASES_DIRECTORY, parse_diagram, parse_vertex
from tests.review.helpers import build_blind_evaluator, build_source, script_analysis

LOST_GAME_PATH = CASES_DIRECTORY / "faults/lost_by_125.sgf"
# Black's corner lives or dies at B1.
UNSETTLED_CORNER = """
    .........
    .........
    .........
    .........
    .........
    OOOOOO...
    XXXXXO...
    XXXXXO...
    ...XXO...
"""


def build_engine(evaluator, **options):
    return Engine(evaluator, SearchSettings(tree_megabytes=2), SearchLimits(2), seed=1, **options)


def review_moves(game, vertices, visits=10):
    for vertex in vertices.split():
        game.play(parse_vertex(vertex))
    return GameReviewer(build_source(game), build_engine(build_blind_evaluator()).search, SearchLimits(visits)).run()


@pytest.mark.parametrize(
    ("first_pass_loss", "root_loss", "child_loss", "expected"),
    [(9, 6, 5, 5), (2.5, 6, 7, 7), (9, 1, 1, 0), (9, 6, 2, 0), (9, 2, 6, 0), (1, 9, 9, 0)],
)
def test_a_loss_is_reported_only_if_both_deeper_estimates_confirm_it(
    first_pass_loss, root_loss, child_loss, expected, monkeypatch
):
    def get_lead(vertices, visits):
        leads = {"": first_pass_loss} if visits == 10 else {"": root_loss, "C3": child_loss}
        return leads.get(" ".join(vertices), 0)

    script_analysis(monkeypatch, get_lead)
    first, second = review_moves(Game(9), "A1 E5").moves
    assert (first.points_lost, second.points_lost) == (expected, 0)
    assert format_points(first.refutation) == ("C3 D4 C4" if expected else "")


def test_a_loss_that_a_deeper_search_moves_to_the_next_move_is_verified_too(monkeypatch):
    def get_lead(vertices, visits):
        first_pass_leads = {"A1": -3, "A1 E5": -3}
        deep_leads = {"A1": -11, "A1 C3": -11, "A1 E5": -3}
        return (first_pass_leads if visits == 10 else deep_leads).get(" ".join(vertices), 0)

    script_analysis(monkeypatch, get_lead)
    assert [move.points_lost for move in review_moves(Game(9), "A1 E5").moves] == [11, 8]


def test_reading_finds_a_vital_point_that_the_network_cannot_see():
    (move,) = review_moves(parse_diagram(UNSETTLED_CORNER), "H8").moves
    assert move.points_lost > 20
    assert format_points(move.principal_variation[:1]) == "B1"
    (move,) = review_moves(parse_diagram(UNSETTLED_CORNER), "B1").moves
    assert move.points_lost == 0


def test_a_group_that_is_dead_by_the_final_status_counts_in_the_lead(position_evaluator):
    whole_game = read_source_game(LOST_GAME_PATH).game
    game = whole_game.copy_at_move(272).copy_as_setup(BLACK)
    for move in whole_game.moves[272:]:
        game.play(unpack_move(move)[1])
    engine = build_engine(position_evaluator)
    review = GameReviewer(build_source(game), engine.search, SearchLimits(2)).run()
    assert all(position.score < -90 and position.winrate < 0.05 for position in review.positions)
    assert review.moves[-1].score == pytest.approx(engine.estimate_final_status(game).score.margin)
    assert all(move.points_lost < 30 for move in review.moves)


def list_responses(engine, move_counts):
    game = read_source_game(LOST_GAME_PATH).game
    return [engine.choose_move(game.copy_at_move(move_count)) for move_count in move_counts]


def test_the_engine_resigns_when_its_large_group_is_dead(position_evaluator):
    assert list_responses(build_engine(position_evaluator), [266, 268, 270])[-1] == RESIGN
    engine = build_engine(position_evaluator, resignation=ResignationSettings(0))
    assert RESIGN not in list_responses(engine, [266, 268, 270])


def test_the_engine_does_not_resign_a_game_that_it_has_won_by_the_final_status():
    game = parse_diagram(".X.X.XO.O " + "XXXXXXOOO " * 2 + "XXXXX.O.O " + "XXXXXXOOO " * 5, to_move=BLACK)
    resignation = ResignationSettings(consecutive_moves=1, min_move_fraction=0)
    engine = Engine(build_blind_evaluator(-1, -12), SearchSettings(tree_megabytes=1), SearchLimits(1), 10, resignation)
    assert engine.choose_move(game) != RESIGN
    assert engine.choose_move(game.copy_with_turn(WHITE)) == RESIGN


def test_a_point_that_is_missed_repeatedly_is_listed_once():
    moves = [
        ReviewedMove(number, colour, 0, 0.5, 0, points_lost, (parse_vertex(vertex),))
        for number, colour, points_lost, vertex in [
            (1, BLACK, 20, "C3"),
            (2, WHITE, 19, "C3"),
            (3, BLACK, 21, "C3"),
            (5, BLACK, 4, "D4"),
            (7, BLACK, 0, "E5"),
            (99, BLACK, 5, "C3"),
        ]
    ]
    assert [move.number for move in select_worst_mistakes(moves, 9)] == [3, 2, 99, 5]
    assert [move.number for move in select_worst_mistakes(moves, 2)] == [3, 2]
