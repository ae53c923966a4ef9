import json
import shutil

import pytest

from go_engine.cli import main
from go_engine.network import bundled
from go_engine.storage import lock_directory
from go_engine.tournament import players
from go_engine.tournament.state import STATE_FILE_NAME, read_state
from tests.helpers import RELEASED_DIRECTORY
from tests.scripted_engine import build_scripted_command
from tests.stress.tournament_kills import check_all_states
from tests.tournament.helpers import format_scripted_player, read_game_files, read_game_lines, write_tournament

BUNDLED_WEIGHTS_RUNS = RELEASED_DIRECTORY / "bundled_weights"
RELEASED_MATCH = (
    "match",
    "shipped",
    "shipped",
    "--size=7",
    "--visits=1",
    "--games=3",
    "--parallel=1",
    "--out=match",
    "--keep-versions",
)
RELEASED_TOURNAMENT = "tournament", "tournament.toml", "--keep-versions"
SCRIPTED_MATCH = "match", format_scripted_player(3), format_scripted_player(1), "--size=5", "--komi=0"


@pytest.fixture
def released_runs(tmp_path, monkeypatch):
    """A working directory with the released runs in which `shipped` played."""
    shutil.copytree(BUNDLED_WEIGHTS_RUNS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_state_keeps_the_keys_of_the_release(run_json, tmp_path):
    run_json(*SCRIPTED_MATCH, "--games=1", "--sprt", 0, 35, "--clock=60+0.5", "--out", tmp_path)
    header, game = read_json_lines(tmp_path / STATE_FILE_NAME)
    expected_header, expected_game, _ = read_json_lines(BUNDLED_WEIGHTS_RUNS / "tournament" / STATE_FILE_NAME)
    assert set(header) > set(expected_header)
    assert set(game) == {*expected_game, "time"}
    assert set(header["players"][0]) > set(expected_header["players"][0])
    for key in "format", "pairing", "handicap", "rules", "clock", "sprt":
        assert header[key] == expected_header[key]


@pytest.mark.parametrize("arguments", [RELEASED_MATCH, RELEASED_TOURNAMENT])
def test_json_output_includes_that_of_the_release(run_json, released_runs, monkeypatch, arguments):
    compute_digest = players._compute_digest
    monkeypatch.setattr(  # This gives `shipped` its released digest, whatever the current weights are.
        players, "_compute_digest", lambda command, *files: "01d5f1041f4ca5b5" if files else compute_digest(command)
    )

    def round_floats(fields):
        return json.loads(json.dumps(fields), parse_float=lambda text: round(float(text), 6))

    fields, expected_fields = run_json(*arguments), json.loads((released_runs / f"{arguments[0]}.json").read_text())
    if "report" in fields:
        fields["report"] = fields["report"].replace("\\", "/")
    fields["ratings"] = [{key: row[key] for key in expected_fields["ratings"][0]} for row in fields["ratings"]]
    assert round_floats({key: fields[key] for key in expected_fields}) == round_floats(expected_fields)


@pytest.mark.parametrize(
    ("arguments", "expected_names", "expected_game_counts"),
    [
        (RELEASED_MATCH, ["shipped", "shipped", "shipped (version 1)", "shipped (version 1)"], [3, 3, 3, 3]),
        (RELEASED_TOURNAMENT, ["bundled", "weak", "bundled (version 1)"], [2, 4, 2]),
    ],
)
def test_released_run_resumes_after_the_bundled_weights_change(
    run_json, released_runs, monkeypatch, arguments, expected_names, expected_game_counts
):
    monkeypatch.setattr(bundled, "NETWORK", RELEASED_DIRECTORY / "final.onnx")
    directory = released_runs / arguments[0]
    stored_lines, stored_files = read_game_lines(directory), read_game_files(directory)
    fields = run_json(*arguments)
    assert fields["players"] == expected_names
    rows = sorted(fields["ratings"], key=lambda row: row["player"])
    assert [row["games"] for row in rows] == expected_game_counts
    assert read_game_lines(directory)[: len(stored_lines)] == stored_lines
    assert read_game_files(directory).items() > stored_files.items()
    assert len(read_game_files(directory)) == fields["games"] == 2 * len(stored_lines)
    assert run_json(*arguments) == fields


def test_changed_player_becomes_a_new_version(run_json, tmp_path):
    def run_with_stone_count(stone_count):
        commands = {name: build_scripted_command(count) for name, count in [("a", 2), ("b", stone_count), ("c", 4)]}
        return run_json("tournament", write_tournament(tmp_path, commands, "games = 2"))

    run_with_stone_count(1)
    fields = run_with_stone_count(3)
    assert (fields["players"], fields["games"]) == (["a", "b", "c", "b (version 1)"], 10)
    assert fields["cross_table"] == [[None, 0, 0, 2], [2, None, 0, None], [2, 2, None, 2], [0, None, 0, None]]
    assert [row["name"] for row in fields["ratings"]] == ["c", "b", "a", "b (version 1)"]
    assert "b (version 1)" in (tmp_path / "cup/report.html").read_text("utf-8")
    reverted_fields = run_with_stone_count(1)
    assert (reverted_fields["players"], reverted_fields["games"]) == (["a", "b", "c", "b (version 2)"], 10)
    assert reverted_fields["cross_table"][0] == [None, 2, 0, 0]


def test_match_result_and_sprt_exclude_earlier_versions(run_json, capsys, tmp_path):
    match = "match", "shipped", format_scripted_player(0), "--size=5", "--komi=0", "--sprt", "0", "5", "--games=2"
    run_json(*match, "--visits=1", "--out", tmp_path)
    fields = run_json(*match, "--visits=2", "--out", tmp_path)
    assert (fields["games"], sum(fields["wins"]) + fields["draws"], sum(fields["sprt"]["pairs"])) == (4, 2, 1)
    assert main([*match, "--visits=2", "--out", str(tmp_path)]) == 0
    assert "shipped (version 1)" in capsys.readouterr().out


def test_version_1_state_is_read_and_invalid_state_is_refused(run_json, run_expecting_error, tmp_path):
    shutil.copytree(RELEASED_DIRECTORY / "tournament", tmp_path, dirs_exist_ok=True)
    command, state_path = ("tournament", tmp_path / "cup.toml", "--keep-versions"), tmp_path / "cup" / STATE_FILE_NAME
    valid_text = state_path.read_text()
    assert run_json(*command)["cross_table"] == [[None, 0], [2, None]]
    with lock_directory(state_path.parent):
        assert "another run" in run_expecting_error(*command)
    for old_text, new_text, expected_message in [
        ('"version": 1', '"version": 3', "newer go-engine"),
        ('"format"', "", "line 1 is corrupt"),
        ('"size": 7', '"size": 70', "line 1 is corrupt"),
        ('"black": 0', '"black": 7', "line 2 is corrupt"),
        ('"number": 2,', '"number": 1,', "line 3 is corrupt"),
        ('"black": 1, "white": 0', '"black": 0, "white": 1', "line 3 is corrupt"),
        ("[623, 1113]", "[623, 99999]", "line 2 is corrupt"),
        ("[0.0976, 0.0638]", "[NaN, 0]", "line 2 is corrupt"),
        ("[11, 10]", "[11, null]", "line 2 is corrupt"),
        ('"number": 1,', '"number": "1",', "line 2 is corrupt"),
    ]:
        state_path.write_text(valid_text.replace(old_text, new_text))
        assert expected_message in run_expecting_error(*command)
    state_path.write_text(valid_text[: valid_text.index('{"number": 2')])
    assert run_json(*command)["games"] == len(read_game_lines(state_path.parent)) == 2


@pytest.mark.parametrize("ending", [b"", b"\r", b"\0\0", b"\n\n", b'\n{"number": 3, "rou'])
def test_complete_last_game_survives_any_line_ending(run_json, tmp_path, ending):
    match, state_path = (*SCRIPTED_MATCH, "--out", tmp_path), tmp_path / STATE_FILE_NAME
    run_json(*match, "--games=2")
    stored_results, stored_files = read_state(state_path).results, read_game_files(tmp_path)
    state_path.write_bytes(state_path.read_bytes().removesuffix(b"\n") + ending)
    assert run_json(*match, "--games=3")["games"] == 3
    assert read_state(state_path).results[:-1] == stored_results
    assert read_game_files(tmp_path).items() > stored_files.items()


def test_own_game_without_a_log_line_is_replayed(run_json, tmp_path):
    match, state_path = (*SCRIPTED_MATCH, "--games=2", "--out", tmp_path), tmp_path / STATE_FILE_NAME
    run_json(*match)
    state_path.write_bytes(state_path.read_bytes()[:-20])
    assert run_json(*match)["games"] == len(read_game_lines(tmp_path)) == 2


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("report.html", b"<h1>Sales</h1>"),
        ("game-0002.sgf", b"(;PB[Shusaku]PW[Gennan];B[qd])"),
        ("game-0002.sgf", b""),
        ("games.csv", b"my,games"),
    ],
)
def test_unrelated_file_is_replaced_only_with_force(
    run_json, run_expecting_error, tmp_path, is_resumed, file_name, content
):
    match, path = (*SCRIPTED_MATCH, "--out", tmp_path), tmp_path / file_name
    if is_resumed:
        run_json(*match, "--games=1")
    path.write_bytes(content)
    error_line = run_expecting_error(*match, "--games=2")
    assert file_name in error_line
    assert "--force" in error_line
    assert (path.read_bytes(), len(read_game_lines(tmp_path))) == (content, is_resumed)
    assert (tmp_path / STATE_FILE_NAME).exists() == is_resumed
    assert run_json(*match, "--games=2", "--force")["games"] == 2
    assert path.read_bytes() != content


def test_report_of_another_run_is_not_replaced(run_expecting_error, tmp_path):
    path = write_tournament(tmp_path, {"a": build_scripted_command(1), "b": build_scripted_command(2)})
    (tmp_path / "cup").mkdir()
    shutil.copy(BUNDLED_WEIGHTS_RUNS / "match/report.html", tmp_path / "cup")
    assert "report.html: already exists" in run_expecting_error("tournament", path)


def test_no_kill_loses_a_game(tmp_path):
    assert check_all_states(tmp_path, player_count=2) > 10
