import csv
import math
import shutil
import sys
from statistics import NormalDist

import pytest

from go_engine.cli import main
from go_engine.tournament.csv_export import escape_text
from go_engine.tournament.ratings import Z_95
from tests.helpers import RELEASED_DIRECTORY
from tests.scripted_engine import build_scripted_command
from tests.tournament.helpers import write_tournament


@pytest.fixture
def store_tournament(run_json, tmp_path):
    """A function that plays a tournament in its own directory, from each player's stone count, and returns its path."""

    def play_tournament(directory_name, stone_counts, settings="games = 2"):
        commands = {name: build_scripted_command(count) for name, count in stone_counts.items()}
        run_json("tournament", write_tournament(tmp_path, commands, settings), "--out", tmp_path / directory_name)
        return tmp_path / directory_name

    return play_tournament


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_standings_equal_those_of_the_tournament_without_its_engines(run_json, tmp_path):
    commands = {name: build_scripted_command(count) for name, count in [("a", 1), ("b", 2), ("c", 3)]}
    commands["c"][2] = shutil.copy(commands["c"][2], tmp_path / "engine.py").as_posix()
    path = write_tournament(tmp_path, commands, 'games = 4\nanchor = "b"\nanchor-elo = 1500')
    expected_fields = run_json("tournament", path) | {"report": None}
    (tmp_path / "engine.py").unlink()
    stored_files = read_tree(tmp_path)
    fields = run_json("standings", tmp_path / "cup")
    assert fields.pop("versions")[2]["program"]["name"] == "scripted"
    assert round(fields["ratings"][0].pop("seconds") - expected_fields["ratings"][0].pop("seconds"), 6) == 0
    assert [row["elo"] for row in fields.pop("ratings")] == pytest.approx(
        [row["elo"] for row in expected_fields.pop("ratings")]
    )
    assert fields.pop("superiority")[2] == pytest.approx(expected_fields.pop("superiority")[2])
    assert fields == expected_fields
    assert read_tree(tmp_path) == stored_files


def test_directories_are_joined_by_their_common_players(store_tournament, run_json, tmp_path):
    first, second = (
        store_tournament("first", {"a": 1, "b": 2}),
        store_tournament("second", {"other name": 2, "c": 3, "a": 4}),
    )
    copy = shutil.copytree(first, tmp_path / "copy")
    fields = run_json("standings", first, second, copy, first)
    expected_rows = [("a (version 2)", 4), ("c", 4), ("b", 6), ("a", 2)]
    assert [(row["name"], row["games"]) for row in fields["ratings"]] == expected_rows
    assert (fields["games"], fields["anchor"], fields["sprt"]) == (8, "a", None)
    fields = run_json("standings", first, second, "--anchor=c", "--anchor-elo=50")
    assert [(row["name"], row["elo"] == 50) for row in fields["ratings"]][::3] == [
        ("a", False),
        ("a (version 1)", False),
    ]
    assert fields["ratings"][1]["elo_interval"] == [50, 50]


def test_last_directory_names_a_version(store_tournament, run_json):
    first = store_tournament("first", {"latest": 1, "gnu": 2})
    second = store_tournament("second", {"old": 1, "latest": 3})
    fields = run_json("standings", first, second, "--anchor=latest")
    assert (fields["players"], fields["ratings"][-1]["name"]) == (["old", "gnu", "latest"], "old")
    assert fields["ratings"][-1]["elo"] < 0


def test_absolute_paths_in_an_engines_error_are_shortened(run_json, tmp_path):
    script = "for line in sys.stdin: print('=\\n', flush=True) if 'genmove' not in line else sys.exit(message)"
    message_code = "import sys; message = 'cannot read (/' + 'home/private/models/a.bin)'"
    commands = {"a": build_scripted_command(1), "b": [sys.executable, "-ISc", f"{message_code}\n{script}"]}
    run_json("tournament", write_tournament(tmp_path, commands, "games = 1"))
    assert "cannot read (models/a.bin)" in (tmp_path / "cup/game-0001.sgf").read_text()
    released_text = (RELEASED_DIRECTORY / "tournament/cup/state.jsonl").read_text()
    (tmp_path / "state.jsonl").write_text(released_text.replace("Black resigned.", "no /home/private/models/a.bin"))
    run_json("standings", tmp_path, "--out", tmp_path)
    assert read_csv(tmp_path / "games.csv")[0]["comment"] == "no models/a.bin"
    assert "private" not in (tmp_path / "report.html").read_text("utf-8")


def test_unconnected_players_and_other_conditions_are_stated(store_tournament, capsys):
    directories = (
        store_tournament("first", {"a": 1, "b": 2}),
        store_tournament("second", {"c": 3, "d": 4}, "games = 2\nclock = 600"),
    )
    assert main(["standings", *map(str, directories)]) == 0
    assert capsys.readouterr().out.endswith("connects it to the anchor\nThe directories differ in: clock\n")


def test_superiority_and_colour_counts(store_tournament, run_json):
    fields = run_json("standings", store_tournament("cup", {"a": 1, "b": 2}, "games = 3"))
    winner = fields["ratings"][0]
    deviation = (winner["elo_interval"][1] - winner["elo"]) / Z_95
    assert winner["elo"] == pytest.approx(400 * math.log10(3.5 / 0.5))
    expected_probability = NormalDist().cdf(winner["elo"] / deviation)
    assert fields["superiority"] == [
        [None, pytest.approx(1 - expected_probability)],
        [pytest.approx(expected_probability), None],
    ]
    assert (fields["black_wins"], fields["white_wins"], fields["draws"]) == (1, 2, 0)
    assert [winner[key] for key in ("black_games", "black_wins", "white_games", "white_wins")] == [1, 1, 2, 2]


def test_released_directories_are_reported_unchanged(run_json, tmp_path):
    source = shutil.copytree(RELEASED_DIRECTORY / "bundled_weights", tmp_path / "source")
    stored_files = read_tree(source)
    directories = source / "tournament", source / "match", RELEASED_DIRECTORY / "tournament/cup"
    fields = run_json("standings", *directories, "--out", tmp_path / "out")
    assert (fields["games"], sorted(fields["players"])) == (7, ["shipped", "shipped (2)", "strong", "weak"])
    assert all(row["elo"] is not None for row in fields["ratings"])
    assert [row["directory"] for row in read_csv(tmp_path / "out/games.csv")][::3] == ["tournament", "match", "cup"]
    assert read_tree(source) == stored_files


def test_invalid_arguments_are_refused(store_tournament, run_expecting_error, tmp_path):
    directory = store_tournament("cup", {"a": 1, "b": 2})
    for arguments, expected_message in [
        ([tmp_path], "it has no state.jsonl"),
        ([RELEASED_DIRECTORY / "tournament/cup"], "different boards cannot be rated together"),
        (["--anchor=c"], "the anchor 'c' is not one of the players"),
        (["--force"], "--force has no effect without --out"),
    ]:
        assert expected_message in run_expecting_error("standings", directory, *arguments)


def test_only_the_same_job_replaces_a_report(store_tournament, run_json, run_expecting_error, tmp_path):
    first, second, output = (
        store_tournament("first", {"a": 1, "b": 2}),
        store_tournament("second", {"a": 1, "c": 3}),
        tmp_path / "out",
    )
    for directories in (first, second), (second, first):
        assert run_json("standings", *directories, "--out", output)["report"] == str(output / "report.html")
    run_json("standings", first, "--out", first)
    for directories, target in ([first], output), ([first, second], first):
        assert "report.html: already exists" in run_expecting_error("standings", *directories, "--out", target)
    run_json("standings", first, "--out", output, "--force")
    assert len(read_csv(output / "games.csv")) == 2


def test_csv_files_hold_the_results(store_tournament):
    directory = store_tournament("cup", {"=1+1": 1, 'Åsa, "the best"': 2})
    winner, loser = read_csv(directory / "standings.csv")
    assert (winner["name"], winner["wins"], winner["gtp_name"], winner["gtp_version"]) == (
        'Åsa, "the best"',
        "2",
        "scripted",
        "'1",
    )
    assert (loser["name"], loser["elo"], loser["losses"]) == ("'=1+1", "0.0", "2")
    assert [
        (row["game"], row["black"], row["black_points"], row["termination"])
        for row in read_csv(directory / "games.csv")
    ] == [
        ("1", "'=1+1", "0.0", "score"),
        ("2", 'Åsa, "the best"', "1.0", "score"),
    ]


def test_text_that_a_spreadsheet_would_convert_is_escaped():
    for text in "=A1", "+1", "-x", "@SUM(1)", " =1", "007", "1e5", "1-2", "TRUE", "Mar 1", "sept2", "'quoted", "(5)":
        assert escape_text(text) == f"'{text}"
    for text in "shipped", "B+R", "mark two", "v1.2", "李世乭":
        assert escape_text(text) == text
