"""The HTML review in a real browser. The search is scripted: move n loses n + 4 points if it is in the first row."""

import pytest

from tests.browser import PHONE_VIEWPORT, click_vertex, has_horizontal_overflow, list_marked_vertices
from tests.review.helpers import script_analysis

MARKUP_TEXT = "</script><img src=x onerror=alert(1)> & Åsa " + "x" * 60
GAME = f"(;CA[UTF-8]SZ[9]PB[{MARKUP_TEXT}]PW[Ann];B[ee];W[ai]C[{MARKUP_TEXT}];B[ii];W[ec];B[ce];W[ei])"


def get_lead(vertices, _):
    return sum((-1) ** number * (number + 4) for number, vertex in enumerate(vertices, 1) if vertex[1:] == "1")


@pytest.fixture
def write_report(tmp_path, monkeypatch, run_json):
    def write_games(*games):
        script_analysis(monkeypatch, get_lead)
        paths = [tmp_path / f"{index}.sgf" for index in range(len(games))]
        for path, game in zip(paths, games, strict=True):
            path.write_text(game, "utf-8")
        run_json("review", *paths, "--out", tmp_path / "review.html")
        return tmp_path / "review.html"

    return write_games


def get_text(page, selector):
    return " ".join(page.locator(selector).inner_text().split())


def test_moves_variations_and_overlays_are_displayed(write_report, open_page):
    page = open_page(write_report(GAME))
    assert page.locator("h1").inner_text() == f"{MARKUP_TEXT} against Ann"
    page.keyboard.press("n")
    assert "Move 2: A1 Lost 6.0 points" in get_text(page, "#move")
    assert page.locator(".comment").inner_text() == MARKUP_TEXT
    assert list_marked_vertices(page, ".last-move") == list_marked_vertices(page, ".mistake-ring") == ["A1"]
    assert list_marked_vertices(page, ".candidate") == ["C3", "G3", "G7"]
    assert "C3 0 Even 50% G7 \N{MINUS SIGN}1.0 B+1.0" in get_text(page, "#move table")

    page.keyboard.press("b")
    assert (list_marked_vertices(page, ".stone.W"), list_marked_vertices(page, ".stone.B")) == (
        ["C3", "F6"],
        ["E5", "G7"],
    )
    page.keyboard.press("r")
    assert (list_marked_vertices(page, ".stone.W"), list_marked_vertices(page, ".step.B")) == (
        ["A1", "D4"],
        ["C3", "C4"],
    )
    page.locator("#steps button").first.click()
    assert list_marked_vertices(page, ".step") == ["C3"]
    page.keyboard.press("Escape")
    click_vertex(page, "G7")
    assert list_marked_vertices(page, ".step") == ["F6", "G7"]

    page.keyboard.press("Home")
    page.keyboard.press("o")
    assert list_marked_vertices(page, ".ownership.B") == [f"{column}1" for column in "ABCDEFGHJ"]
    for graph, fraction, caption in ("#lead-graph", 0.5, "3. Black J1"), ("#winrate-graph", 0.82, "5. Black C5"):
        plot = page.locator(f"{graph} .plot")
        plot.click(position={"x": fraction * plot.bounding_box()["width"], "y": 10})
        assert get_text(page, "output") == caption


def test_the_player_filter_applies_to_the_mistakes_and_the_losses(write_report, open_page):
    page = open_page(write_report(GAME))
    assert page.locator(".mistake-dot").count() == 3
    page.locator("#player-filter").get_by_text("Black").click()
    assert (page.locator(".mistake-dot").count(), get_text(page, "#mistakes")) == (1, "3 \N{MINUS SIGN}7.0")
    assert get_text(page, "#phases").endswith("Opening 3 1 7 2.33 Whole game 3 1 7 2.33")
    page.get_by_label("Next mistake").click()
    assert get_text(page, "output") == "3. Black J1"


def test_the_quiz_hides_the_answer_until_it_is_found_on_a_phone(write_report, open_page):
    page = open_page(write_report(GAME), PHONE_VIEWPORT, has_touch=True)
    page.get_by_label("Ownership").check()
    assert not has_horizontal_overflow(page)
    page.locator("#start-quiz").click()
    for key in "ArrowRight", "n", "b":
        page.keyboard.press(key)
    assert list_marked_vertices(page, ".stone") == ["A1", "E5"]
    assert list_marked_vertices(page, ":is(.candidate, .ownership, .step, .mistake-ring)") == []
    assert "C3" not in get_text(page, "body")
    for vertex, expected in ("J1", "is the move of the game"), ("G3", "2.0 points worse"), ("H8", "did not consider"):
        click_vertex(page, vertex)
        assert expected in get_text(page, "#quiz")
    assert "C3" not in get_text(page, "body")
    page.get_by_text("Show answer").click()
    assert "C3" in list_marked_vertices(page, ".step")
    page.locator("#quiz").get_by_text("Next").click()
    click_vertex(page, "G7")
    assert "Question 2 of 2 · 1 right at the first try Correct: G7" in get_text(page, "#quiz")
    assert not has_horizontal_overflow(page)
    page.get_by_text("End quiz").click()
    assert page.locator("#lead-graph").is_visible()


def test_the_summary_of_several_games_opens_each_mistake(write_report, open_page):
    page = open_page(
        write_report(GAME, "(;SZ[13]PB[Ann]PW[Bo];B[gg];W[dd];B[jd];W[jj];B[jk];W[kk];B[am])"), PHONE_VIEWPORT
    )
    assert page.title() == "The games of Ann"
    assert "Whole game 7 3 27 3.86" in get_text(page, "#summary")
    page.get_by_text("Game 2, move 7").click()
    assert get_text(page, "output") == "7. Black A1"
    assert get_text(page, "#player-filter [aria-pressed=true]") == "Black"
    assert not has_horizontal_overflow(page)
