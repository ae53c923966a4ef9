"""`go-engine review`: its results, its output files and its refusals."""

import json
from pathlib import Path

import pytest
from sgfmill import sgf

from go_engine.cli import INTERRUPTED, main
from go_engine.commands.review import ReviewSettings
from go_engine.sgf import read_first_game, read_games
from tests.helpers import CASES_DIRECTORY
from tests.review.helpers import script_analysis
from tests.sgf.test_server_formats import format_gib

MARKUP_TEXT = "<script>alert(1)</script> & Åsa"
# At move 2, White could save four stones at H6, but plays in the corner.
BLUNDER_GAME = (
    f"(;CA[UTF-8]SZ[9]KM[7.5]PB[{MARKUP_TEXT}]"
    "AB[cd][dc][ec][fc][gc][de][ee][fe]AW[dd][ed][fd][gd][he][hf][gg][dg][cg][hb]"
    f";B[ge](;W[ai]C[{MARKUP_TEXT} \\]];B[hd];W[hg])(;W[hd]C[my own idea]))"
)
OTHER_GAME_PATH = CASES_DIRECTORY / "sgf/plain.sgf"


@pytest.fixture
def game_path(tmp_path, position_evaluator):
    path = tmp_path / "game.sgf"
    path.write_text(BLUNDER_GAME, "utf-8")
    return path


def test_the_blunder_is_found_and_existing_comments_are_kept(game_path, run_json, tmp_path):
    result = run_json("review", game_path, "--out", tmp_path / "out.sgf", "--seed", 1, "--threads", 1)
    assert 2 in result["worst"]
    assert result["moves"][1]["better"][0] == "H6"
    root, first, second, *_ = sgf.Sgf_game.from_bytes((tmp_path / "out.sgf").read_bytes()).get_main_sequence()
    assert root.get("PB") == MARKUP_TEXT
    assert second.get("C").startswith(f"{MARKUP_TEXT} ]\n\nBlack's winrate")
    assert float(second.get_raw("SBKS")) == result["moves"][1]["black_lead"] > float(first.get_raw("SBKS"))
    assert float(second.get_raw("SBKV")) == pytest.approx(100 * result["moves"][1]["black_winrate"], abs=0.01)
    assert (first[1].get("C"), first[2].get_move()) == ("my own idea", ("w", (5, 7)))
    assert read_first_game(tmp_path / "out.sgf")[0].moves == read_first_game(game_path)[0].moves


def test_json_keys_start_with_those_of_the_first_release(game_path, run_json):
    result = run_json("review", game_path, "--visits", 2)
    assert list(result)[:4] == ["komi", "rules", "moves", "worst"]
    move = result["moves"][1]
    assert list(move)[:7] == ["number", "colour", "move", "black_winrate", "black_lead", "points_lost", "better"]
    assert (result["komi"], result["rules"]) == (7.5, "chinese")
    assert (move["number"], move["colour"], move["move"]) == (2, "W", "A1")


@pytest.mark.parametrize(
    "name", ["handicap_as_moves", "enc_sjis_bracket", "long_names_root_move", "enc_utf16", "enc_damaged_utf8"]
)
def test_an_annotated_file_holds_the_same_game(name, run_json, tmp_path, position_evaluator):
    path = CASES_DIRECTORY / f"sgf/{name}.sgf"
    run_json("review", path, "--out", tmp_path / "out.sgf", "--visits", 4)
    assert read_first_game(tmp_path / "out.sgf")[0] == read_first_game(path)[0]


@pytest.mark.parametrize(
    ("root_properties", "options", "expected", "named_values"),
    [
        ("KM[6.5目]RU[Japanese Rules]", [], (6.5, "japanese"), []),
        ("KM[six]RU[Pair go]", [], (7.5, "chinese"), ["KM[six]", "RU[Pair go]"]),
        ("KM[six]RU[Pair go]", ["--komi=6", "--rules=aga"], (6, "aga"), []),
    ],
)
def test_komi_and_rules_come_from_the_record_or_are_named_in_a_warning(
    root_properties, options, expected, named_values, game_path, capsys
):
    game_path.write_text(f"(;SZ[9]{root_properties};B[ee])", "utf-8")
    assert main(["review", str(game_path), "--visits=2", "--json", *options]) == 0
    output = capsys.readouterr()
    result = json.loads(output.out)
    assert (result["komi"], result["rules"]) == expected
    assert all(value in line for value, line in zip(named_values, output.err.splitlines(), strict=True))


@pytest.mark.parametrize("suffix", [".sgf", ".html"])
def test_only_an_unedited_review_of_the_same_game_is_replaced_without_force(
    suffix, game_path, run_json, run_expecting_error, tmp_path, monkeypatch
):
    output_path = tmp_path / f"out{suffix}"

    def assert_refused_before_the_search():
        contents = output_path.read_bytes()
        with monkeypatch.context() as patch:
            patch.setattr(ReviewSettings, "build_engine", lambda _: pytest.fail("the engine was built"))
            assert "--force" in run_expecting_error("review", game_path, "--out", output_path)
        assert output_path.read_bytes() == contents

    for unrelated_contents in OTHER_GAME_PATH.read_bytes(), game_path.read_bytes():
        output_path.write_bytes(unrelated_contents)
        assert_refused_before_the_search()
    run_json("review", OTHER_GAME_PATH, "--out", output_path, "--visits", 2, "--force")
    assert_refused_before_the_search()
    run_json("review", game_path, "--out", output_path, "--visits", 2, "--force")
    first_review = output_path.read_bytes()
    run_json("review", game_path, "--out", output_path, "--visits", 8, "--komi", 30)
    assert output_path.read_bytes() != first_review
    output_path.write_bytes(output_path.read_bytes().replace(b"Black", b"My note. Black"))
    assert_refused_before_the_search()


def test_invalid_arguments_are_refused(game_path, run_expecting_error):
    assert "replace the game itself" in run_expecting_error("review", game_path, "--out", game_path, "--force")
    assert ".sgf or .html" in run_expecting_error("review", game_path, "--out", "review.pdf")
    assert "bad_occupied.sgf: move 6" in run_expecting_error("review", CASES_DIRECTORY / "sgf/bad_occupied.sgf")


def test_force_without_out_is_refused(run_expecting_error):
    assert "--force has no effect without --out" in run_expecting_error("review", "game.sgf", "--force")


@pytest.fixture
def games_directory(tmp_path, monkeypatch):
    """Ann loses 5 points with Black in a.sgf and 5 with White in b.GIB. Each move at A1 loses that much."""

    def get_lead(vertices, _):
        return 5 * (-1) ** (vertices.index("A1") + 1) if "A1" in vertices else 0

    script_analysis(monkeypatch, get_lead)
    directory = tmp_path / "games"
    (directory / "older").mkdir(parents=True)
    (directory / "a.sgf").write_text("(;SZ[9]PB[Ann]PW[go-engine];B[ai];W[ee];B[ec])")
    gib_text = format_gib(black="go-engine", white="Ann (5K)", commands="STO 0 2 1 15 3\nSTO 0 3 2 0 18")
    (directory / "older/b.GIB").write_text(gib_text)
    (directory / "c.sgf").write_text("(;SZ[9]PB[Bo]PW[go-engine];B[ee])")
    (directory / "broken.sgf").write_text("(;SZ[9];B[ee]")
    (directory / "notes.txt").write_text("not a game")
    return directory


def test_a_directory_is_summarised_for_its_most_frequent_player(games_directory, run_json):
    for _ in range(2):  # The second run must neither review nor refuse the first one's output.
        result = run_json("review", games_directory, games_directory / "a.sgf", "--out", games_directory / "all.sgf")
        assert [Path(game["file"]).name for game in result["games"]] == ["a.sgf", "c.sgf", "b.GIB"]
    assert len(result["skipped"]) == 1
    assert "broken.sgf: truncated" in result["skipped"][0]
    summary = result["summary"]
    assert (summary["player"], [game["colour"] for game in summary["games"]]) == ("Ann", ["B", "W"])
    expected = {"moves": 3, "mistakes": 2, "points_lost": 10, "points_lost_per_move": 3.333}
    assert summary["phases"] == {"opening": expected, "whole game": expected}
    assert [(move["number"], move["move"]) for move in summary["worst"]] == [(1, "A1"), (2, "A1")]
    assert [len(record.moves) for record in read_games((games_directory / "all.sgf").read_bytes())] == [3, 1, 2]


def test_player_selects_games_and_mistakes(games_directory, run_json, run_expecting_error):
    assert [Path(game["file"]).name for game in run_json("review", games_directory, "--player", "BO")["games"]] == [
        "c.sgf"
    ]
    assert run_json("review", games_directory / "a.sgf", "--player", "white")["worst"] == []
    assert "the names include go-engine, Ann, Bo" in run_expecting_error("review", games_directory, "--player", "Cy")
    (games_directory / "empty").mkdir()
    assert "has no .sgf" in run_expecting_error("review", games_directory / "empty")


def test_an_interrupted_review_keeps_its_finished_games(games_directory, tmp_path, monkeypatch):
    def get_lead(vertices, _):
        if vertices == ["Q16"]:
            raise KeyboardInterrupt
        return 0

    script_analysis(monkeypatch, get_lead)
    assert main(["review", str(games_directory), "--out", str(tmp_path / "all.sgf")]) == INTERRUPTED
    assert len(read_games((tmp_path / "all.sgf").read_bytes())) == 2
