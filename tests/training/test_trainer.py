"""The training loop, through `train supervised` on a tiny network."""

import json
import signal
import subprocess
import sys
import time

import pytest
import torch

from data.dataset import Dataset
from go_engine.cli import main
from go_engine.core.rules import LEGAL, find_first_illegal_move
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.storage import lock_directory
from tests.helpers import PROGRAM, RELEASED_DIRECTORY, run_program, run_python
from training.checkpoint import load_checkpoint
from training.metrics_writer import MetricsWriter
from training.report.runs import read_curves


def build_command(dataset_path, run_directory, minutes):
    options = "--shape", "n2c16", "--batch-size", 32, "--threads", 1
    return ["train", "supervised", "--data", dataset_path, "--run", run_directory, "--minutes", minutes, *options]


@pytest.fixture(scope="module")
def finished_run(generated_dataset, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("run")
    assert main(list(map(str, build_command(generated_dataset, run_directory, 0.05)))) == 0
    return run_directory


def test_exported_network_plays_on_any_board_size(finished_run, generated_dataset, run_json):
    network_path, gtp_input = finished_run / "final.onnx", "boardsize 2\ngenmove b\nboardsize 19\ngenmove b\n"
    assert run_program("gtp", "--network", network_path, "--visits", 5, input=gtp_input).stdout.count("=") == 4
    assert run_json("evaluate", generated_dataset, "--network", network_path, "--positions", 99)["positions"] == 99
    assert "train/policy_loss" in read_curves(finished_run)
    for name in "final.onnx", "final.pt":
        assert b"model.py" not in (finished_run / name).read_bytes()


def test_minutes_is_the_total_across_resumes(finished_run, generated_dataset, run_json):
    first_result = json.loads((finished_run / "result.json").read_text())
    assert run_json(*build_command(generated_dataset, finished_run, 0.05))["steps"] == first_result["steps"]
    extended_result = run_json(*build_command(generated_dataset, finished_run, first_result["minutes"] + 0.02))
    assert extended_result["steps"] > first_result["steps"]
    assert extended_result["samples"] == 32 * extended_result["steps"]


def test_generated_games_are_legal_and_are_not_policy_targets(
    generated_dataset, run_json, run_expecting_error, tmp_path
):
    games_path = tmp_path / "generated.h5"
    assert run_json("generate", "--out", games_path, "--games", 30, "--sizes", 7, 9)["games"] == 30
    dataset = Dataset.load(games_path)
    for game_index, board_size in enumerate(dataset.games["size"]):
        stones, moves = dataset.get_stones_and_moves(game_index)
        board = Game.from_record(GameRecord(int(board_size), setup_stones=stones.tolist())).board
        assert find_first_illegal_move(board, moves) == (len(moves), LEGAL)
    assert (set(dataset.games["size"]), set(dataset.games["winner"])) == ({7, 9}, {-1, 1})
    run_json(*build_command(generated_dataset, tmp_path, 10), "--steps", 2, "--own-games", games_path)
    tags = read_curves(tmp_path)
    assert "train/own_value_loss" in tags and "train/own_policy_loss" not in tags
    assert "own games" in run_expecting_error(*build_command(generated_dataset, tmp_path, 1))


def test_mismatched_or_locked_run_is_rejected(finished_run, generated_dataset, run_expecting_error):
    command = build_command(generated_dataset, finished_run, 1)
    assert "has shape n2c16, not b1c8" in run_expecting_error(*command, "--shape", "b1c8")
    assert "has seed 0, not 1" in run_expecting_error(*command, "--seed", 1, "--force")
    assert "unknown shape" in run_expecting_error(*command, "--shape", "huge")
    with lock_directory(finished_run):
        assert "another run" in run_expecting_error(*command)


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send SIGINT to another")
def test_sigint_saves_a_checkpoint_and_explains_how_to_resume(generated_dataset, tmp_path):
    command = [PROGRAM, *map(str, build_command(generated_dataset, tmp_path, 10))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "curves").exists() and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.communicate(timeout=120)[1]
    assert load_checkpoint(tmp_path)["settings"]["shape"] == "n2c16"


def test_resume_discards_metrics_written_after_the_checkpoint(tmp_path, caplog):
    for first_step, steps in (1, [1, 2, 3]), (2, [2]):
        writer = MetricsWriter(tmp_path, first_step)
        for step in steps:
            writer.write_scalars("train", {"loss": first_step}, step)
        writer.close()
        time.sleep(1)  # Readers order the files by the second in their names.
    assert read_curves(tmp_path) == {"train/loss": {1: 1, 2: 2}} and not caplog.records


@pytest.mark.parametrize("successful_write_count", [0, 3])
def test_full_disk_in_tensorboard_thread_prints_one_line_and_no_traceback(successful_write_count, tmp_path):
    arguments = ["train", "rollout", f"--data={RELEASED_DIRECTORY / 'games.h5'}", f"--run={tmp_path}", "--minutes=0.1"]
    script = f"""
import errno, itertools, sys
from torch.utils.tensorboard import RecordWriter
from go_engine.cli import main
write_indices = itertools.count()
def write(*_):
    if next(write_indices) >= {successful_write_count}:
        raise OSError(errno.ENOSPC, "No space left on device")
RecordWriter.write = write
sys.stderr = sys.stdout
assert main({arguments!r}) == 1
"""
    (output_line,) = run_python(script).stdout.splitlines()
    assert "the disk is full" in output_line


def test_cuda_without_a_gpu_is_reported(generated_dataset, run_expecting_error, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "needs an NVIDIA GPU" in run_expecting_error("evaluate", generated_dataset, "--device", "cuda")
