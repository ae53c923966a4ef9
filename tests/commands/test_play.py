import io
from datetime import date

import pytest

from go_engine.cli import main
from go_engine.sgf import read_first_game
from tests.helpers import run_program
from tests.review.helpers import script_analysis


def run_terminal_game(commands, directory):
    """Return the output of a 9x9 game with the whitespace normalised."""
    process = run_program("play", "--size", 9, "--handicap", 2, "--level", 5, input="\n".join(commands), cwd=directory)
    assert process.stderr == ""
    return " ".join(process.stdout.split())


def test_terminal_game_executes_every_command(position_evaluator, tmp_path):
    commands = ["a1", "a1", "z99", "undo", "a2", "hint", "resign", "d4", "save my game.sgf", "quit"]
    output = run_terminal_game(commands, tmp_path)
    for expected_text in "White plays", "occupied", "not a point", "Undone", "Try ", "You lose: W+R", "is over":
        assert expected_text in output
    record, _ = read_first_game(tmp_path / "my game.sgf")
    assert (record.handicap, record.komi, record.properties["RE"]) == (2, 0.5, "W+R")


def test_save_does_not_overwrite_existing_file(position_evaluator, tmp_path):
    (tmp_path / "game.sgf").write_text("user data")
    assert "game.sgf already exists" in run_terminal_game(["save", "quit"], tmp_path)
    assert (tmp_path / "game.sgf").read_text() == "user data"


@pytest.fixture
def run_play(tmp_path, monkeypatch, capsys):
    """A function that plays in this process, in `tmp_path`, and returns the output with normalised whitespace."""
    monkeypatch.chdir(tmp_path)

    def run_commands(arguments, commands):
        monkeypatch.setattr("sys.stdin", io.StringIO(commands.replace("; ", "\n") + "\n"))
        assert main(["play", "--threads", "1", *arguments.split()]) == 0
        return " ".join(capsys.readouterr().out.split())

    return run_commands


def test_a_saved_game_is_resumed_with_its_colour_level_and_rules(run_play, tmp_path):
    output = run_play("--size 9 --colour white --rules aga --komi 3 --visits 5", "level 11; level 2; a1; save; quit")
    assert "must be from 1 to 10" in output
    first, _ = read_first_game(tmp_path / "game.sgf")
    today = date.today().isoformat()
    assert first.properties == {"PB": "go-engine", "BR": "level 2", "PW": "Player", "RU": "AGA", "DT": today}
    (tmp_path / "game.sgf").write_bytes((tmp_path / "game.sgf").read_bytes().replace(today.encode(), b"2020-01-02"))

    assert "You play White at level 2" in run_play("game.sgf", "pass; level 4; save; quit")
    second, _ = read_first_game(tmp_path / "game.sgf")
    assert (second.moves[:3], len(second.moves), second.komi) == (first.moves, 5, 3)
    assert second.properties == first.properties | {"BR": "level 4", "DT": f"2020-01-02,{today}"}


def test_a_resumed_file_is_not_replaced_if_that_would_lose_moves_or_comments(run_play, tmp_path):
    run_play("--size 9 --level 1", "a1; save; quit")
    path = tmp_path / "game.sgf"
    for commands, contents in ("undo; save", path.read_bytes()), ("save", path.read_bytes().replace(b")", b"C[note])")):
        path.write_bytes(contents)
        assert "already exists" in run_play("game.sgf", commands)
        assert path.read_bytes() == contents


def test_in_another_game_the_user_has_the_next_move(run_play, run_expecting_error, tmp_path):
    (tmp_path / "other.sgf").write_text("(;SZ[9]PB[Ann]PW[Bo];B[ee])")
    assert "You play White at level 3" in run_play("other.sgf --level 3", "quit")
    assert "--size has no effect" in run_expecting_error("play", "other.sgf", "--size", 13)


def test_a_review_is_offered_at_the_end_and_replaces_no_file(run_play, tmp_path, monkeypatch):
    script_analysis(monkeypatch, lambda vertices, _: -6 * (vertices[:1] == ["A1"]))
    (tmp_path / "review.html").write_text("user data")
    output = run_play("--size 9 --level 1", "review; a1; resign; review; review review.html")
    for expected in "no move to review", "Type review", "Black A1 lost 6.0 points", "review-2.html", "already exists":
        assert expected in output
    assert (tmp_path / "review.html").read_text() == "user data"
    assert "Player against go-engine (level 1)" in (tmp_path / "review-2.html").read_text("utf-8")
