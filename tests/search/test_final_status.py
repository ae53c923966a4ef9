import json
import re

import pytest

from go_engine.core.grid import BLACK, PASS, WHITE
from go_engine.game.coordinates import format_score
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.search.final_status import estimate_final_status
from go_engine.sgf import read_first_game
from gtp.client import GtpPlayer
from tests.helpers import CASES_DIRECTORY, parse_diagram, parse_vertex
from training.benchmarks.scoring import play_amateur_game

REPORTS = json.loads((CASES_DIRECTORY / "reports/expected.json").read_text())
STRAIGHT_THREE = "...XO.O XXXXOOO OOOOO.O OOOOOOO XXXXXXX .X.X.X. XXXXXXX"


def load_regression_case(name, rules="japanese"):
    return Game.from_record(read_first_game(CASES_DIRECTORY / f"reports/{name}.sgf")[0], RULE_SETS[rules])


@pytest.mark.parametrize("colour", [BLACK, WHITE])
@pytest.mark.parametrize("name", ["bent_four", "seki_three_stones", "six_point_nakade"])
def test_reported_positions_are_scored_correctly(position_evaluator, name, colour):
    status = estimate_final_status(load_regression_case(name).copy_with_turn(colour), position_evaluator)
    assert re.fullmatch(REPORTS[name]["accepted"], format_score(status.score.margin))


@pytest.mark.parametrize(("level", "visits"), [(1, 1), (10, 1), (10, 100)])
def test_engine_passes_instead_of_filling_its_seki(make_engine, level, visits):
    engine, game = make_engine(visits, level), load_regression_case("pass_in_seki_game")
    assert engine.choose_move(game) == PASS
    assert format_score(engine.estimate_final_status(game).score.margin) == "W+20.5"
    game = load_regression_case("pass_in_seki")
    game.play(PASS, WHITE)
    assert engine.choose_move(game) == PASS


@pytest.mark.parametrize("colour", [BLACK, WHITE])
def test_engine_plays_the_vital_point_before_passing(make_engine, colour):
    game = parse_diagram(STRAIGHT_THREE, BLACK + WHITE - colour, rules=RULE_SETS["japanese"])
    game.play(PASS)
    assert make_engine().choose_move(game) == parse_vertex("B7")


@pytest.mark.parametrize(("colour", "expected_dead_count"), [(BLACK, 0), (WHITE, 5)])
def test_the_player_to_move_wins_an_unsettled_group_after_two_passes(position_evaluator, colour, expected_dead_count):
    game = parse_diagram(STRAIGHT_THREE, colour)
    game.play(PASS)
    game.play(PASS)
    assert len(estimate_final_status(game, position_evaluator).dead_stones) == expected_dead_count


def test_cleanup_captures_a_group_with_a_six_point_nakade(make_engine):
    engine, game = make_engine(visits=10), load_regression_case("six_point_nakade", "chinese")
    dead_stones = engine.get_dead_stones(game)
    while not game.is_over:
        game.play(engine.choose_move(game, cleanup=True) if game.to_move == WHITE else PASS)
    assert len(dead_stones) == 17
    assert dead_stones.isdisjoint(game.get_points(BLACK))


def test_finished_games_are_scored_like_gnugo(position_evaluator, gnugo_command):
    errors, gnugo = [], GtpPlayer(gnugo_command, "GNU Go")
    try:
        for seed in range(8):
            game = play_amateur_game(Game(9), position_evaluator, gnugo, seed)
            gnugo.sync_position(game)
            expected_margin = float(gnugo.engine.send_command("final_score").replace("B+", "").replace("W+", "-"))
            errors.append(abs(estimate_final_status(game, position_evaluator).score.margin - expected_margin))
    finally:
        gnugo.close()
    assert sum(error <= 2 for error in errors) >= 7
