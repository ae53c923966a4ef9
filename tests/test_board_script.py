"""templates/board.js in a real browser."""

import pytest

from go_engine import templates
from go_engine.core.grid import BLACK, WHITE
from go_engine.game.game import Game
from go_engine.game.handicap import get_fixed_handicap_points
from go_engine.game.replay_format import encode_game
from go_engine.game.rules import parse_rules
from tests.browser import list_marked_vertices
from tests.helpers import format_vertices, parse_vertex, play_random_game

PAGE_TEMPLATE = """{% extends "base.html" %}{% set script_names = ["board.js"] %}
{% block style %}{% include "board.css" %}{% endblock %}{% block body %}<div id="replay"></div>{% endblock %}"""


@pytest.fixture
def open_replay(open_page, tmp_path):
    def open_game(game):
        path = tmp_path / "replay.html"
        path.write_text(templates._ENVIRONMENT.from_string(PAGE_TEMPLATE).render(title="Replay"), "utf-8")
        page = open_page(path)
        script = "game => (window.gameReplay = new GameReplay(document.getElementById('replay'))).loadGame(game)"
        page.evaluate(script, encode_game(game.to_record()))
        return page

    return open_game


def test_every_position_of_a_game_with_captures_and_suicides_matches_the_engine(open_replay):
    game = play_random_game(5, seed=3, move_count=200, rules=parse_rules("new-zealand"))
    positions = open_replay(game).evaluate(
        "Array.from({length: 201}, (_, moveNumber) => Object.fromEntries(gameReplay.getPosition(moveNumber)))"
    )
    suicide_count = 0
    for move_number, position in enumerate(positions):
        expected = game.copy_at_move(move_number)
        for colour, letter in (BLACK, "B"), (WHITE, "W"):
            vertices = sorted(vertex for vertex in position if position[vertex] == letter)
            assert vertices == format_vertices(expected.get_points(colour))
        if move_number:
            mover = "WB"[move_number % 2]
            suicide_count += [*position.values()].count(mover) < [*positions[move_number - 1].values()].count(mover)
    assert suicide_count


def test_keys_and_buttons_step_through_a_handicap_game(open_replay):
    game = Game(9)
    game.place_handicap(get_fixed_handicap_points(9, 2))
    for vertex in "E5", "pass", "J9":
        game.play(parse_vertex(vertex))
    page = open_replay(game)
    assert list_marked_vertices(page, ".last-move") == ["J9"]
    page.keyboard.press("ArrowLeft")
    assert (page.locator("output").inner_text(), list_marked_vertices(page, ".last-move")) == ("2. Black pass", [])
    page.keyboard.press("Home")
    assert list_marked_vertices(page, ".stone") == ["C3", "G7"]
    page.get_by_label("Next move").click()
    assert list_marked_vertices(page, ".stone.W") == list_marked_vertices(page, ".last-move") == ["E5"]
