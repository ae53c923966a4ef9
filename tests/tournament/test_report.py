"""The report, in a real browser."""

from datetime import UTC, datetime

from go_engine.core.grid import BLACK, WHITE
from go_engine.game.coordinates import format_point
from go_engine.game.game import Game
from go_engine.sgf import read_first_game
from go_engine.tournament import report_files
from tests.browser import PHONE_VIEWPORT, has_horizontal_overflow, list_marked_vertices
from tests.scripted_engine import build_scripted_command
from tests.stress.standings import write_synthetic_tournament
from tests.tournament.helpers import wait_until, write_tournament

MARKUP_NAME = "</script><img src=x onerror=alert(1)> & a name that is much wider than the screen of a phone"


def assert_board_shows(page, sgf_path, move_count):
    game = Game.from_record(read_first_game(sgf_path)[0], move_count=move_count)
    for colour, selector in (BLACK, ".stone.B"), (WHITE, ".stone.W"):
        assert list_marked_vertices(page, selector) == sorted(map(format_point, game.get_points(colour)))


def test_report_describes_the_tournament_and_replays_its_games(run_json, open_page, tmp_path):
    commands = {
        "weak": build_scripted_command(1),
        MARKUP_NAME: build_scripted_command(6),
        "faulty": build_scripted_command(2, "--refuse-move=1"),
    }
    path = write_tournament(tmp_path, commands, 'games = 2\nclock = "600+2"\nhandicap = 2\nrules = "aga"')
    path.write_text(path.read_text().replace("size = 5", "size = 7"))
    start_date = datetime.now(UTC).date().isoformat()
    run_json("tournament", path)
    (tmp_path / "cup/game-0006.sgf").unlink()
    run_json("standings", tmp_path / "cup", "--out", tmp_path / "sent")
    page = open_page(tmp_path / "sent/report.html", PHONE_VIEWPORT)
    assert not has_horizontal_overflow(page)
    conditions = page.inner_text(".conditions")
    assert page.inner_text(".conditions dd >> nth=0") >= start_date
    assert "7x7, komi 0, AGA rules, handicap 2" in conditions
    assert "600 s for each player, plus 2 s per move" in conditions
    assert "tests/scripted_engine.py 2 --refuse-move=1\nscripted 1 · program" in page.inner_text("#players")
    assert page.locator("#forfeits td:text-is('faulty')").count() == 4
    assert page.locator("#superiority td.ahead").count() == page.locator("#superiority td.behind").count() == 3

    page.click("#game-rows tr >> nth=1")
    assert f"Game 2: {MARKUP_NAME} (Black) against weak (White)" in page.inner_text("#game-caption")
    assert_board_shows(page, tmp_path / "cup/game-0002.sgf", 1000)
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    assert_board_shows(page, tmp_path / "cup/game-0002.sgf", 1)
    page.select_option("[aria-label='Any ending']", "forfeit")
    page.select_option("[aria-label='Any opponent']", label=MARKUP_NAME)
    assert page.locator("#game-rows td:first-child").all_inner_texts() == ["5", "6"]
    page.click("#game-rows tr >> nth=1")
    assert "was missing" in page.inner_text("#game-board")


def test_snapshots_are_plotted_against_their_steps_and_games_are_paged(run_json, open_page, tmp_path):
    write_synthetic_tournament(tmp_path, 4, 36)
    fields = run_json("standings", tmp_path, "--out", tmp_path)
    page = open_page(tmp_path / "report.html")
    points = page.locator(".training-plot circle").evaluate_all(
        "circles => circles.map(circle => ['cx', 'cy'].map(name => parseFloat(circle.getAttribute(name))))"
    )
    assert [round(x_percentage) for x_percentage, _ in points] == [0, 33, 67, 100]
    assert sorted(range(4), key=lambda index: points[index][1]) == [row["player"] for row in fields["ratings"]]
    for _ in range(2):
        page.click("#game-pager >> text=Next")
    assert page.inner_text("#game-pager span") == "31 to 36 of 36"
    assert page.is_disabled("#game-pager >> text=Next")


def test_report_is_updated_during_a_run(monkeypatch, tmp_path):
    write_synthetic_tournament(tmp_path, 2, 2)
    monkeypatch.setattr(report_files, "MIN_REPORT_INTERVAL_SECONDS", 0.01)
    with report_files.ReportWriter(tmp_path):
        wait_until((tmp_path / "games.csv").exists)
