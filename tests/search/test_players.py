import numpy as np
import pytest

from go_engine.core.grid import BLACK, PASS, RESIGN, WHITE, get_opponent
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.game.scoring import score_game
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import LEVELS, ResignationSettings, SearchLimits, SearchSettings
from tests.helpers import format_vertices, load_rules_case, parse_diagram, parse_vertex, search_position

FINISHED_POSITION = "...XO.... " * 9


def test_one_visit_plays_the_policy_argmax(make_engine, position_evaluator):
    engine, game = make_engine(visits=1), Game(19)
    for _ in range(30):
        move, logits = engine.choose_move(game), position_evaluator.evaluate_position(game).logits
        assert move == np.where(game.get_legal_move_mask(), logits, -np.inf).argmax()
        game.play(move)


@pytest.mark.parametrize("visits", [1, 200])
@pytest.mark.parametrize("rules", RULE_SETS)
def test_both_colours_pass_in_a_finished_game(make_engine, visits, rules):
    for colour in BLACK, WHITE:
        game = parse_diagram(FINISHED_POSITION, get_opponent(colour), rules=RULE_SETS[rules])
        for vertex in "B3", "G3", "B7", "G7", "B5", "G5":
            game.play(parse_vertex(vertex), BLACK if vertex[0] == "B" else WHITE)
        game.play(PASS, get_opponent(colour))
        assert make_engine(visits).choose_move(game) == PASS


@pytest.mark.parametrize("level", [1, 10])
def test_engine_does_not_end_an_unsettled_game(make_engine, level):
    game = Game(9)
    game.play(parse_vertex("E5"))
    game.play(PASS)
    assert make_engine(level=level).choose_move(game) not in (PASS, RESIGN)


@pytest.mark.parametrize("visits", [1, 10])
def test_engine_captures_the_last_ko_before_passing(make_engine, visits):
    game = parse_diagram(
        ".X.XO.O.O XXXXOOOOO .X.XO.O.O XXXXOOOOO XXXO.OOOO XXXXOOOOO .X.XO.O.O XXXXOOOOO .X.XO.O.O", WHITE
    )
    game.play(PASS)
    assert make_engine(visits).choose_move(game) == parse_vertex("E5")


@pytest.mark.parametrize(
    ("preferred_vertex", "last_row", "expected_vertex"),
    [("A1", "..XXOOO..", "A1"), ("pass", "..XXOOO..", "pass"), ("pass", "..XX.OO..", "E1")],
)
def test_final_status_overrides_a_katago_network_only_to_prevent_a_pass(
    position_evaluator, preferred_vertex, last_row, expected_vertex
):
    class FixedPolicyEvaluator(PositionEvaluator):
        def evaluate_position(self, game, symmetry=0):
            evaluation = position_evaluator.evaluate_position(game, symmetry)
            evaluation.logits[parse_vertex(preferred_vertex)] = 100
            return evaluation

    evaluator = FixedPolicyEvaluator(position_evaluator.evaluator, position_evaluator.rollout_policy)
    engine = Engine(evaluator, SearchSettings(tree_megabytes=1), SearchLimits(1), resignation=ResignationSettings(0))
    evaluator.uses_katago_features = True  # The search has already created its encoder.
    rows = [".X.XO.O.O", "XXXXOOOOO"] * 4 + [last_row]
    assert engine.choose_move(parse_diagram(" ".join(rows))) == parse_vertex(expected_vertex)


def test_visit_limited_level_does_not_reuse_a_larger_tree(make_engine):
    engine = make_engine(level=6)
    search_position(engine.search, Game(9), 200)
    engine.choose_move(Game(9))
    assert engine.search.visits == LEVELS[6].visits


def test_dead_stones_are_captured_only_in_cleanup(make_engine):
    engine, game = make_engine(), load_rules_case("dead_stones.sgf")
    expected_margin = engine.estimate_final_status(game).score.margin
    assert engine.choose_move(game) == PASS
    game = game.copy_at_move(0)
    while not game.is_over:
        game.play(engine.choose_move(game, cleanup=True))
    assert score_game(game).margin == expected_margin
    assert not engine.get_dead_stones(game)


@pytest.mark.parametrize(("size", "level"), [(2, 10), (5, 1), (9, 1), (9, 5), (9, 7), (13, 3)])
def test_games_end_with_the_board_settled(make_engine, size, level):
    engine, game = make_engine(level=level), Game(size)
    while not game.is_over:
        game.play(engine.choose_move(game))
        assert len(game.moves) < max(60, 2.5 * size * size)
    assert not engine.estimate_final_status(game.copy_with_turn(BLACK)).open_moves
    assert not engine.estimate_final_status(game.copy_with_turn(WHITE)).open_moves


@pytest.mark.parametrize(("handicap_vertices", "expected_move_count"), [([], 9), (["C3", "G7", "C7", "G3"], 22)])
def test_white_resigns_a_lost_game_later_with_a_handicap(make_engine, handicap_vertices, expected_move_count):
    engine = make_engine(resignation=ResignationSettings(min_move_fraction=0.1, move_fraction_per_handicap_stone=0.04))
    game = Game(9, komi=-150)
    if handicap_vertices:
        game.place_handicap([parse_vertex(vertex) for vertex in handicap_vertices])
    while (move := engine.choose_move(game)) != RESIGN:
        game.play(move)
        assert not game.is_over
    assert (game.to_move, len(game.moves)) == (WHITE, expected_move_count)


@pytest.mark.parametrize("level", [level for level in LEVELS if LEVELS[level].visits == 1])
def test_levels_without_search_respond_to_an_atari(make_engine, level):
    game = parse_diagram("......... ......... ......... ...XXX... ..XOOO... ...XX.... ......... ......... .........")
    game.play(parse_vertex("F4"))
    assert format_vertices({make_engine(level=level, seed=seed).choose_move(game) for seed in range(8)}) == ["G5"]


def test_games_are_reproducible_only_with_a_seed(make_engine):
    def play_opening(seed):
        engine, game = make_engine(visits=20, seed=seed), Game(19)
        for _ in range(16):
            game.play(engine.choose_move(game))
        return tuple(game.moves)

    assert play_opening(5) == play_opening(5)
    assert len({play_opening(None) for _ in range(3)}) == 3
