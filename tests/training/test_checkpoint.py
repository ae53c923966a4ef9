"""Checkpoints, and the protection of existing files from `train` and `generate`."""

import errno
import os
import shutil

import pytest
import torch

from data.dataset import Dataset
from go_engine.errors import UserError
from tests.helpers import RELEASED_DIRECTORY
from training.checkpoint import bind_settings, load_checkpoint, save_checkpoint

DATASET_PATH = RELEASED_DIRECTORY / "games.h5"
TINY_NETWORK = "--shape", "n1c4", "--batch-size", 512
STAGE_OPTIONS = {
    "supervised": ("--data", DATASET_PATH, *TINY_NETWORK),
    "rollout": ("--data", DATASET_PATH),
    "reinforce": ("--from", RELEASED_DIRECTORY / "final.pt", "--sizes", 5),
    "value": ("--data", DATASET_PATH, "--from", RELEASED_DIRECTORY / "final.pt", "--sizes", 5),
    "selfplay": ("--visits", 2, "--match-games", 2, "--sizes", 5, *TINY_NETWORK),
    "dqn": ("--size", 3),
    "all": ("--data", DATASET_PATH, "--sizes", 5, *TINY_NETWORK),
}
GENERATE = "generate", "--network", RELEASED_DIRECTORY / "final.onnx", "--games", 2, "--sizes", 5


def build_command(stage_name, run_directory):
    return "train", stage_name, "--run", run_directory, "--minutes", 0.001, "--threads", 1, *STAGE_OPTIONS[stage_name]


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("user data")
    return path


def test_failed_save_keeps_the_previous_checkpoint(tmp_path, monkeypatch):
    save_checkpoint(tmp_path, {"settings": {}, "steps": 1})
    unsynced_sizes = []

    def fail_to_sync(descriptor):
        unsynced_sizes.append(os.fstat(descriptor).st_size)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_to_sync)
    with pytest.raises(UserError, match="the disk is full"):
        save_checkpoint(tmp_path, {"settings": {}, "steps": 2})
    assert unsynced_sizes[0] > 0  # The failure came after the new contents had been written.
    assert load_checkpoint(tmp_path)["steps"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.pt"]


def test_loading_a_checkpoint_executes_no_code(tmp_path):
    class FileCreatingPayload:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    contents = {"format": "go-engine checkpoint", "version": 1, "settings": {}, "state": FileCreatingPayload()}
    torch.save(contents, tmp_path / "checkpoint.pt")
    with pytest.raises(UserError, match="not a go-engine checkpoint file"):
        load_checkpoint(tmp_path)
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("mode", [{"targets": "mc"}, {"baseline": "none"}])
def test_stored_trace_decay_without_effect_does_not_prevent_a_resume(mode, tmp_path):
    bind_settings(tmp_path, mode | {"trace_decay": 0.5})
    bind_settings(tmp_path, mode | {"trace_decay": 0.9})
    with pytest.raises(UserError, match="this run has"):
        bind_settings(tmp_path, {"targets": "td", "baseline": "value", "trace_decay": 0.5})


@pytest.mark.parametrize(
    ("stage_name", "file_name"),
    [
        ("supervised", "final.onnx"),
        ("supervised", "final.pt"),
        ("rollout", "result.json"),
        ("reinforce", "pool/003.pt"),
        ("value", "players/reinforced.pt"),
        ("value", "held-out/00000000.h5"),
        ("selfplay", "replay/00000007.h5"),
        ("dqn", "q-network.pt"),
        ("all", "report.html"),
        ("all", "rollout.npz"),
        ("all", "value/final.onnx"),
        ("all", "comparison/result.json"),
    ],
)
def test_new_run_rejects_an_existing_output_before_training(stage_name, file_name, run_expecting_error, tmp_path):
    path = write_user_file(tmp_path / file_name)
    error = run_expecting_error(*build_command(stage_name, tmp_path))
    assert path.name in error and "--force" in error
    assert path.read_text() == "user data" and not list(tmp_path.rglob("checkpoint.pt"))


def test_force_overwrites_only_the_outputs(run_json, tmp_path):
    output_path, unrelated_path = (write_user_file(tmp_path / name) for name in ("rollout.npz", "final.onnx"))
    run_json(*build_command("rollout", tmp_path), "--force")
    assert output_path.read_bytes() != b"user data" and unrelated_path.read_text() == "user data"


def test_pipeline_never_adopts_a_separate_run(run_json, run_expecting_error, tmp_path):
    run_json(*build_command("rollout", tmp_path / "rollout"))
    assert "a separate run" in run_expecting_error(*build_command("all", tmp_path), "--force")


def test_selfplay_overwrites_only_its_own_sgf_files(run_json, run_expecting_error, tmp_path):
    sgf_directory, run_directory = tmp_path / "sgf", tmp_path / "run"
    command = *build_command("selfplay", run_directory), "--sgf", sgf_directory
    sgf_path = write_user_file(sgf_directory / "00000000-0003.sgf")
    write_user_file(run_directory / "replay/00000007.h5")
    assert "00000000-0003.sgf: already exists" in run_expecting_error(*command)
    assert sgf_path.read_text() == "user data"
    run_json(*command, "--force")
    assert sgf_path.read_text().startswith("(;")
    assert [path.name for path in (run_directory / "replay").iterdir()] == ["00000000.h5"]
    # A kill can leave SGF files of a round that is not yet in the replay buffer.
    shutil.copy(sgf_path, sgf_directory / "00000001-0000.sgf")
    assert not run_json(*command, "--minutes", 9, "--stop-after", 0.001)["finished"]
    assert "already exists" in run_expecting_error(*build_command("selfplay", tmp_path / "other"), *command[-2:])
    write_user_file(sgf_directory / "00000050-0000.sgf")
    assert "00000050-0000.sgf: already exists" in run_expecting_error(*command)


def test_generate_overwrites_only_its_own_output(run_json, run_expecting_error, tmp_path):
    output_path = shutil.copy(DATASET_PATH, tmp_path / "pro.h5")
    assert "--force" in run_expecting_error(*GENERATE, "--out", output_path)
    assert output_path.read_bytes() == DATASET_PATH.read_bytes() and list(tmp_path.iterdir()) == [output_path]
    run_json(*GENERATE, "--out", output_path, "--force")
    run_json(*GENERATE, "--out", output_path)
    assert len(Dataset.load(output_path).games) == 2
    assert "--force" in run_expecting_error(*GENERATE, "--out", output_path, "--seed", 1)


def test_generate_keeps_other_files_in_the_parts_directory(run_json, tmp_path):
    path = write_user_file(tmp_path / "games.h5.parts/notes.h5")
    run_json(*GENERATE, "--out", tmp_path / "games.h5")
    assert list(path.parent.iterdir()) == [path]
