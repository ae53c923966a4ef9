import json
import shutil

import h5py
import numpy as np
import pytest

from data import prepare
from data.corpus import read_sgf_files
from data.dataset import Dataset
from go_engine.cli import main
from go_engine.core.grid import PASS
from go_engine.sgf import build_sgf_game, read_first_game
from tests.helpers import CASES_DIRECTORY, RELEASED_DIRECTORY, play_random_game

NEW_GAME = "(;SZ[13]KM[6.5]RE[B+R];B[aa];W[bb])"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory, with a released dataset of 60 games, games.h5, and a game that it lacks, new.sgf."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED_DIRECTORY / "games.h5", tmp_path)
    (tmp_path / "new.sgf").write_text(NEW_GAME)
    return tmp_path


def test_json_and_stored_keys_match_released_version(run_json, working_directory):
    games = [f"(;SZ[9]KM[6.5]RE[W+1.5];B[{column}{row}];W[ei];B[])" for column in "abcde" for row in "abcdefgh"]
    (working_directory / "a.sgf").write_text("".join([*games, games[0], "(;SZ[9])"]))
    assert run_json("prepare", "a.sgf", "--out", "out.h5") == {
        "games": 40,
        "positions": 120,
        "duplicates": 1,
        "skipped": [{"file": "a.sgf", "cause": "game 42: no moves"}],
    }
    with h5py.File("out.h5") as file:
        assert (file.attrs["format"], file.attrs["version"], set(file)) == ("go-engine games", 1, {"games", "moves"})
        expected_fields = "size", "stones", "moves", "handicap", "komi", "winner", "margin", "validation"
        assert file["games"].dtype.names == expected_fields
        assert file["games"][0].tolist() == (9, 0, 3, 0, 6.5, -1, -1.5, False)
        assert file["moves"][:6].tolist() == [152, 516, 361, 133, 516, 361]
    assert Dataset.load(working_directory / "out.h5").digest == "3a08ee908ff3"


def test_invalid_games_are_skipped_with_cause(run_json, tmp_path):
    expected_cases = json.loads((CASES_DIRECTORY / "sgf/expected.json").read_text("utf-8"))
    summary = run_json("prepare", CASES_DIRECTORY / "sgf", "--out", tmp_path / "cases.h5")
    causes = {entry["file"].replace("\\", "/").rpartition("/")[2]: entry["cause"] for entry in summary["skipped"]}
    for name, case in expected_cases.items():
        if "error" in case:
            assert case["error"] in causes[name]
    assert causes["bad_occupied.sgf"].startswith("move 6, White E5")
    expected_game_count = sum(len(case.get("games", [None])) for case in expected_cases.values())
    assert summary["games"] + summary["duplicates"] + len(summary["skipped"]) == expected_game_count


def test_unreadable_komi_is_reported_and_game_is_kept(working_directory, capsys):
    (working_directory / "a.sgf").write_text("(;SZ[9]KM[some]RU[house];B[aa])")
    assert main(["prepare", "a.sgf", "--out", "out.h5"]) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: a.sgf: KM[some]")


def test_worker_processes_give_same_dataset(generated_games_directory, generated_dataset, monkeypatch):
    monkeypatch.setattr(prepare, "_CHUNK_BYTES", 2000)
    dataset, _ = prepare.prepare_dataset(read_sgf_files([generated_games_directory]), 2, lambda _: None)
    assert np.array_equal(dataset.moves, Dataset.load(generated_dataset).moves)


def test_reflected_games_are_duplicates(run_json, working_directory):
    (working_directory / "a.sgf").write_text("(;SZ[9];B[ab];W[cd])(;SZ[9];B[ba];W[dc])(;SZ[9];B[ab];W[dc])")
    summary = run_json("prepare", "a.sgf", "--out", "out.h5")
    assert (summary["games"], summary["duplicates"], summary["positions"]) == (2, 1, 4)


def test_moves_round_trip_through_dataset_file(run_json, tmp_path):
    record = play_random_game(19, 0, 700).to_record()
    record.moves.append(record.moves[-2] & ~511 | PASS)
    (tmp_path / "a.sgf").write_bytes(build_sgf_game(record).serialise())
    run_json("prepare", tmp_path / "a.sgf", "--out", tmp_path / "out.h5")
    _, stored_moves = Dataset.load(tmp_path / "out.h5").get_stones_and_moves(0)
    assert stored_moves.tolist() == read_first_game(tmp_path / "a.sgf")[0].moves == record.moves


@pytest.mark.parametrize("sources", [("games.h5", "new.sgf"), ("new.sgf", "games.h5")])
def test_output_listed_as_source_is_appended_to(sources, run_json, working_directory):
    original = Dataset.load(working_directory / "games.h5")
    summaries = [run_json("prepare", *sources, "--out", working_directory / "games.h5") for _ in range(2)]
    assert [(summary["games"], summary["duplicates"]) for summary in summaries] == [(61, 0), (61, 1)]
    appended = Dataset.load(working_directory / "games.h5")
    assert appended.games[:60].tobytes() == original.games.tobytes()
    assert appended.moves[:-2].tobytes() == original.moves.tobytes()


def test_appending_keeps_duplicates_within_output(run_json, working_directory):
    Dataset.concatenate([Dataset.load(working_directory / "games.h5")] * 2).save(working_directory / "twice.h5")
    summary = run_json("prepare", "games.h5", "twice.h5", "new.sgf", "--out", "twice.h5")
    assert (summary["games"], summary["duplicates"]) == (121, 60)


def test_datasets_are_merged(run_json, working_directory):
    run_json("prepare", "new.sgf", "--out", "new.h5")
    summary = run_json("prepare", "games.h5", "new.h5", "new.sgf", "--out", "merged.h5")
    assert (summary["games"], summary["duplicates"]) == (61, 1)


def test_output_of_other_job_requires_force(run_json, run_expecting_error, working_directory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("data.commands.prepare.prepare_dataset", lambda *_: pytest.fail("the check must come first"))
        assert "--force" in run_expecting_error("prepare", "new.sgf", "--out", "games.h5")
    assert len(Dataset.load(working_directory / "games.h5").games) == 60
    assert run_json("prepare", "new.sgf", "--out", "games.h5", "--force")["games"] == 1


def test_same_job_replaces_its_output_until_it_is_appended_to(run_json, run_expecting_error, working_directory):
    for _ in range(2):
        assert run_json("prepare", "new.sgf", "--out", "out.h5")["games"] == 1
    assert run_json("prepare", "out.h5", "games.h5", "--out", "out.h5")["games"] == 61
    assert "--force" in run_expecting_error("prepare", "new.sgf", "--out", "out.h5")


def test_append_that_would_lose_data_is_rejected(run_expecting_error, working_directory):
    path = working_directory / "games.h5"
    Dataset.load(path).save(path, extra_arrays={"targets": np.zeros(3)})
    complete_contents = path.read_bytes()
    for contents, expected_message in (complete_contents, "--force"), (complete_contents[:2000], "corrupt"):
        path.write_bytes(contents)
        assert expected_message in run_expecting_error("prepare", path, "new.sgf", "--out", path)
        assert path.read_bytes() == contents


def test_output_written_during_preparation_is_kept(run_expecting_error, working_directory, monkeypatch):
    def write_output_and_read(sources):
        (working_directory / "out.h5").write_text("from another process")
        return read_sgf_files(sources)

    monkeypatch.setattr("data.commands.prepare.read_sgf_files", write_output_and_read)
    assert "another process changed it" in run_expecting_error("prepare", "new.sgf", "--out", "out.h5")
    assert (working_directory / "out.h5").read_text() == "from another process"


def test_output_is_kept_if_no_game_is_usable(run_expecting_error, working_directory):
    source = CASES_DIRECTORY / "sgf/bad_empty.sgf"
    assert "no usable games" in run_expecting_error("prepare", source, "--out", "games.h5", "--force")
    assert len(Dataset.load(working_directory / "games.h5").games) == 60


def test_sizes_filters_new_games_and_never_those_of_the_output(run_json, run_expecting_error, working_directory):
    summary = run_json("prepare", "games.h5", "new.sgf", "--sizes", 13, 19, "--out", "large.h5")
    assert (summary["games"], summary["other_sizes"]) == (1, 60)
    assert "already exists" in run_expecting_error("prepare", "games.h5", "new.sgf", "--sizes", 9, "--out", "large.h5")
    assert run_json("prepare", "games.h5", "new.sgf", "--sizes", 13, "--out", "games.h5")["games"] == 61
