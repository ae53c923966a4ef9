"""Tests single faults: a kill, Ctrl-C or a full disk. `tests.stress.crashes` injects them into entire commands."""

import errno
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.tensorboard import SummaryWriter

from data.dataset import Dataset
from go_engine.cli import INTERRUPTED, main
from go_engine.errors import UserError
from go_engine.network import bundled
from go_engine.network.torch_backend.model import load_network
from go_engine.network.torch_backend.serialisation import save_torch_file
from go_engine.storage import LOCK_NAME, PARTIAL_SUFFIX, lock_directory
from tests.helpers import RELEASED_DIRECTORY, run_python
from training import export
from training.checkpoint import copy_network, save_checkpoint
from training.learner import apply_gradients
from training.loop import policy_games

DATASET_PATH = RELEASED_DIRECTORY / "games.h5"
NETWORK_PATH = RELEASED_DIRECTORY / "final.onnx"
TRAIN_ROLLOUT = "train", "rollout", "--data", DATASET_PATH, "--minutes", 0.001, "--threads", 1
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full or fork")


def list_file_names(directory):
    return sorted(path.name for path in directory.rglob("*") if path.name != LOCK_NAME)


def raise_keyboard_interrupt(*_):
    raise KeyboardInterrupt


@linux_only
@pytest.mark.parametrize(
    "save_file",
    [lambda path: save_torch_file(path, "weights", {}), lambda path: Dataset.load(DATASET_PATH).save(path)],
    ids=["torch", "h5py"],
)
def test_full_disk_inside_a_library_is_reported_and_keeps_previous_file(save_file, tmp_path, monkeypatch):
    (tmp_path / "a").write_text("previous")
    temporary_path = tmp_path / f".a{PARTIAL_SUFFIX}" / ("0" * 32)
    temporary_path.parent.mkdir()
    temporary_path.symlink_to("/dev/full")
    monkeypatch.setattr("secrets.token_hex", lambda _: temporary_path.name)
    with pytest.raises(UserError, match="a: the disk is full"):
        save_file(tmp_path / "a")
    assert list_file_names(tmp_path) == ["a"]
    assert (tmp_path / "a").read_text() == "previous"


def test_full_disk_in_metrics_writer_is_reported_in_one_line(run_expecting_error, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("torch.utils.tensorboard.RecordWriter.write", raise_disk_full)
    assert "the disk is full" in run_expecting_error(*TRAIN_ROLLOUT, "--run", tmp_path)


def test_interrupted_export_keeps_both_previous_files(tmp_path, monkeypatch):
    copy_network(NETWORK_PATH, tmp_path / "final.onnx")
    monkeypatch.setattr(export, "save_network", raise_keyboard_interrupt)
    with pytest.raises(KeyboardInterrupt):
        export.export_network(load_network(bundled.NETWORK), tmp_path / "final.onnx")
    for name in "final.onnx", "final.pt":
        assert (tmp_path / name).read_bytes() == (RELEASED_DIRECTORY / name).read_bytes()


def test_interrupted_copy_never_pairs_new_float_weights_with_old_onnx_file(tmp_path, monkeypatch):
    onnx_path, original_replace = tmp_path / "final.onnx", Path.replace
    copy_network(NETWORK_PATH, onnx_path)

    def replace_unless_onnx(source, target):
        return raise_keyboard_interrupt() if target == onnx_path else original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_onnx)
    with pytest.raises(KeyboardInterrupt):
        copy_network(bundled.NETWORK, onnx_path)
    assert list_file_names(tmp_path) == ["final.pt"]


def test_generate_resumes_after_keyboard_interrupt(run_json, run_expecting_error, capsys, tmp_path, monkeypatch):
    command = "generate", "--network", NETWORK_PATH, "--games", 12, "--threads", 1, "--sizes", *[5] * 12
    output_option, original_play, started_tasks = ("--out", tmp_path / "a.h5"), policy_games.play_policy_games, []

    def interrupt_last_task(task, *arguments):
        started_tasks.append(task)
        if len(started_tasks) == 12:
            raise KeyboardInterrupt
        return original_play(task, *arguments)

    monkeypatch.setattr(policy_games, "play_policy_games", interrupt_last_task)
    assert main(list(map(str, command + output_option))) == INTERRUPTED
    assert "the same command resumes" in capsys.readouterr().err
    assert "has seed 0, not 1" in run_expecting_error(*command, *output_option, "--seed", 1)
    with lock_directory(tmp_path / "a.h5.parts"):
        assert "another run" in run_expecting_error(*command, *output_option)
    assert run_json(*command, *output_option, "--threads", 2)["games"] == 12
    assert len(started_tasks) == 24 - policy_games.TASKS_PER_WORKER_PER_PART
    run_json(*command, "--out", tmp_path / "b.h5")
    assert list_file_names(tmp_path) == ["a.h5", "b.h5"]
    assert Dataset.load(tmp_path / "a.h5").digest == Dataset.load(tmp_path / "b.h5").digest


def test_worker_process_exits_with_killed_parent():
    script = """import concurrent.futures, multiprocessing, os
from go_engine.executors import initialise_worker_process
pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initialise_worker_process)
print(pool.submit(abs, -5).result(), flush=True)
os._exit(0)"""
    # The worker inherits the stdout pipe, so run_python times out unless the worker exits too.
    assert run_python(script).stdout == "5\n"


def test_directory_with_results_but_no_checkpoint_is_not_overwritten(run_expecting_error, tmp_path):
    shutil.copy(RELEASED_DIRECTORY / "rollout.npz", tmp_path)
    assert "holds rollout.npz but no checkpoint.pt" in run_expecting_error(*TRAIN_ROLLOUT, "--run", tmp_path)


def test_infinite_gradient_of_finite_loss_stops_training():
    network = torch.nn.Linear(1, 1)
    with pytest.raises(UserError, match="no longer finite"):
        apply_gradients((network.bias - network.bias.detach()).sqrt().sum(), network, [], 1)


@linux_only
def test_crash_checker_detects_each_violation(tmp_path):
    from tests.stress import crashes

    directory, successful_invocation = tmp_path / "disk", crashes.Invocation(0, 1, 1, "")
    (tmp_path / "temp").mkdir()
    copy_network(NETWORK_PATH, directory / "final.onnx")
    completed_work = crashes.check_invocation(successful_invocation, crashes.send_sigkill, directory, set())
    invocation_with_traceback = crashes.Invocation(1, 1, 1, "Traceback\nthe disk is full")
    with pytest.raises(crashes.CrashSafetyError, match="exit code 1"):
        crashes.check_invocation(invocation_with_traceback, crashes.fill_disk, directory, completed_work)
    for create_violation, expected_message in [
        ((directory / f".a{PARTIAL_SUFFIX}").mkdir, "temporary files remain"),
        (lambda: [(directory / name).unlink() for name in ("final.onnx", "final.pt")], "work was lost"),
        ((directory / "final.pt").touch, "is corrupt"),
    ]:
        create_violation()
        with pytest.raises(crashes.CrashSafetyError, match=expected_message):
            crashes.check_invocation(successful_invocation, crashes.send_sigkill, directory, completed_work)


@linux_only
def test_crash_checker_measures_the_work_reported_after_the_checkpoint(tmp_path):
    from tests.stress import crashes

    with SummaryWriter(tmp_path / "curves") as writer:
        for step in 1, 2, 3, 4:
            writer.add_scalar("progress/minutes", step / 6, step, walltime=1000 + 10 * step)
    invocation = crashes.Invocation(-9, 45, 1, "", start_time=1000)
    save_checkpoint(tmp_path, {"settings": {}, "steps": 2})
    assert crashes.check_lost_work(invocation, tmp_path) == (25, 2)
    save_checkpoint(tmp_path, {"settings": {}, "steps": 1})
    with pytest.raises(crashes.CrashSafetyError, match="lost 35 seconds and 3 reported steps"):
        crashes.check_lost_work(invocation, tmp_path)
