from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from go_engine import Engine, Game, UserError


@pytest.fixture(scope="module")
def engine():
    return Engine(threads=1, seed=1)


@pytest.fixture
def divided_game():
    """Black owns the six top rows, with one dead white stone, and White owns the three bottom rows."""
    game = Game(9)
    for column in "ABCDEFGHJ":
        game.play(f"{column}4", "B")
        game.play(f"{column}3", "W")
    for move in "B8", "B7", "C9", "G7":
        game.play(move, "B")
    game.play("A9", "W")
    return game


@pytest.mark.parametrize(("passes", "sign"), [(0, 1), (1, -1)])
def test_analysis_is_for_the_player_to_move_with_the_top_row_first(engine, divided_game, passes, sign):
    for _ in range(passes):
        divided_game.play("pass")
    analysis = engine.analyze(divided_game, visits=30)
    assert sign * analysis.score_lead > 5
    assert sign * (analysis.winrate - 0.5) > 0
    assert sign * analysis.ownership[:5].mean() > 0.5
    assert sign * analysis.ownership[7:].mean() < -0.3
    assert analysis.policy.sum() + analysis.pass_probability == pytest.approx(1)
    assert not analysis.policy[divided_game.board != 0].any()


def test_single_visit_gives_the_most_probable_move(engine):
    game = Game(13, handicap=2)
    analysis = engine.analyze(game, visits=1)
    assert [candidate.move for candidate in analysis.candidates] == [game.vertices.flat[analysis.policy.argmax()]]


def test_analysis_is_independent_of_later_moves(engine):
    game = Game(9)
    analysis = engine.analyze(game, visits=20)
    game.play("E5")
    assert analysis.game.moves == []
    labels = [shape.text for shape in ElementTree.fromstring(analysis._repr_svg_())]
    assert f"{analysis.candidates[0].score_lead:+.1f}" in labels
    assert analysis.candidates[0].move in str(analysis)


def test_score_removes_dead_stones(engine, divided_game):
    score = engine.score_game(divided_game)
    assert (str(score), score.dead_stones) == ("B+19.5", ["A9"])
    assert score.owners[:, 0].tolist() == [1] * 6 + [-1] * 3


def test_concurrent_calls_get_their_own_positions(engine):
    games = [Game(size) for size in (5, 7, 9, 11)]
    with ThreadPoolExecutor(4) as executor:
        analyses = list(executor.map(lambda game: engine.analyze(game, visits=20), games))
    assert [analysis.visits for analysis in analyses] == [20] * 4
    assert [analysis.policy.sum() + analysis.pass_probability for analysis in analyses] == pytest.approx([1] * 4)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [({"network": "missing.onnx"}, "no such file"), ({"threads": 0}, "threads"), ({"levle": 3}, "'level'")],
)
def test_invalid_option_is_named(arguments, expected_text):
    with pytest.raises(UserError, match=expected_text):
        Engine(**arguments)


def test_invalid_limit_is_rejected(engine):
    with pytest.raises(UserError, match="visits"):
        engine.analyze(Game(9), visits=0)
