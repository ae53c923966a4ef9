"""Injects SIGKILL, Ctrl-C and a full disk into every long-running command, and checks its files after each fault.

Half of the faults occur at seeded times, and half directly after a file is opened for writing, renamed or deleted.
With --long-runs, the training stages are instead killed up to 45 seconds after each start, which is late enough to
lose more than the permitted 30 seconds.
It needs Linux and GNU Go, and permission to mount a tmpfs unless `--full-disks 0` is given.
"""

import argparse
import gc
import io
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from data.dataset import Dataset
from data.examples import Examples
from go_engine import cli
from go_engine.game.record import GameRecord
from go_engine.network.loader import load_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.network.torch_backend.serialisation import load_torch_file
from go_engine.sgf import build_sgf_game, read_first_game
from go_engine.storage import LOCK_NAME, PARTIAL_SUFFIX
from tests.stress.lost_work import MAX_LOST_SECONDS, LostWork, measure_lost_work

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released/1"
_RUN_OPTIONS = "--run run --threads 1 --steps 20"
_NETWORK_OPTIONS = "--from ../final.onnx --batch-size 256 --snapshots 2"
# The input files are in the parent of each command's working directory.
COMMANDS = {
    "prepare": "prepare ../sgf --out games.h5 --workers 2",
    "generate": "generate --out games.h5 --network ../final.onnx --games 240 --threads 1 --sizes" + " 7" * 24,
    "supervised": f"train supervised {_RUN_OPTIONS} {_NETWORK_OPTIONS} --data ../games.h5",
    "rollout": f"train rollout {_RUN_OPTIONS} --data ../games.h5",
    "reinforce": f"train reinforce {_RUN_OPTIONS} {_NETWORK_OPTIONS} --sizes 7",
    "value": f"train value {_RUN_OPTIONS} {_NETWORK_OPTIONS} --sizes 9 --data ../games.h5",
    "selfplay": f"train selfplay {_RUN_OPTIONS} {_NETWORK_OPTIONS} --sizes 7 --match-games 2 --sgf run/sgf",
    "dqn": f"train dqn {_RUN_OPTIONS} --size 3 --test-games 20 --no-replay",
    "all": f"train all {_RUN_OPTIONS} {_NETWORK_OPTIONS} --sizes 9 --data ../games.h5",
    "tournament": "tournament ../cup.toml --out cup",
}
TOURNAMENT_TOML = """size = 5\ngames = 16\nparallel = 1\nseed = 1
players.network = {network = "final.onnx", visits = 1}
players.gnugo = {command = "gnugo --mode gtp --level 0"}"""
COMMENT_BYTES = 120_000  # Padding in each SGF file, so that `prepare` starts its worker processes.
ORPHAN_TIMEOUT, COMMAND_TIMEOUT = 20, 300
LONG_RUN_OPTIONS, MAX_KILL_DELAY = "--steps 100000000", 1.5 * MAX_LOST_SECONDS
FILLER_FILE_NAME = ".filler"


class CrashSafetyError(Exception):
    """A command did not handle an injected fault correctly."""


class Invocation(NamedTuple):
    exit_code: int | None
    seconds: float
    file_operation_count: int
    stderr: str
    start_time: float = 0  # A value of `time.time`.


def send_sigkill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)  # Its children get no signal and must detect the exit themselves.


def send_sigint(pid: int) -> None:
    os.killpg(pid, signal.SIGINT)  # A terminal sends Ctrl-C to the process group.


def fill_disk(pid: int) -> None:
    with suppress(OSError), Path(f"/proc/{pid}/cwd", FILLER_FILE_NAME).open("wb", buffering=0) as filler_file:
        while True:
            filler_file.write(bytes(1 << 20))


InjectedFault = Callable[[int], None]
# The exit code, and a substring of the last line of stderr, for a command that the fault stops.
EXPECTED_EXITS: dict[InjectedFault, tuple[int, str]] = {
    send_sigkill: (-signal.SIGKILL, ""),
    send_sigint: (cli.INTERRUPTED, "stopped"),
    fill_disk: (1, "the disk is full"),
}


def run_command(
    command: str,
    directory: Path,
    fault: InjectedFault = send_sigkill,
    fault_delay: float = COMMAND_TIMEOUT,
    fault_operation: int = 0,
) -> Invocation:
    """Run `command` in a fork, which inherits the imports and compiled kernels.

    `fault` is injected after `fault_delay` seconds, or after file operation number `fault_operation`.
    """
    context, stderr_path = multiprocessing.get_context("fork"), directory.with_name("stderr")
    operation_count, command_started = context.RawValue("i"), context.Event()

    def inject_fault(*_: object) -> None:
        sys.setprofile(None)
        fault(os.getpid())

    def count_file_operation(event: str, arguments: tuple[Any, ...]) -> None:
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int)
        is_change = is_write or event in ("os.rename", "os.remove")
        if is_change and Path(os.fsdecode(arguments[0])).absolute().is_relative_to(directory):
            operation_count.value += 1
            if operation_count.value == fault_operation:
                sys.setprofile(inject_fault)  # The profile hook runs as soon as the audited call returns.

    def run_child() -> None:
        os.setpgrp()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore SIGINT.
        os.chdir(directory)
        sys.modules["__main__"] = cli  # Otherwise spawned workers would repeat this module's imports.
        tempfile.tempdir = str(directory.with_name("temp"))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(os.open(stderr_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        sys.addaudithook(count_file_operation)
        command_started.set()
        sys.exit(cli.main(command.split()))

    process = context.Process(target=run_child)
    process.start()
    assert process.pid
    command_started.wait(COMMAND_TIMEOUT)  # An earlier fault would hit this script's set-up code.
    start, start_time = time.monotonic(), time.time()
    process.join(fault_delay)
    if process.is_alive():
        fault(process.pid)
        process.join(COMMAND_TIMEOUT)
        if fault is send_sigint and process.exitcode == 0 and time.monotonic() > start + fault_delay + 1:
            raise CrashSafetyError("the command ignored SIGINT")
    elapsed_seconds = time.monotonic() - start
    _check_no_orphans(process.pid)
    return Invocation(process.exitcode, elapsed_seconds, operation_count.value, stderr_path.read_text(), start_time)


def _check_no_orphans(process_group: int) -> None:
    with suppress(ProcessLookupError):
        for _ in range(20 * ORPHAN_TIMEOUT):
            os.killpg(process_group, 0)
            time.sleep(0.05)
        os.killpg(process_group, signal.SIGKILL)
        raise CrashSafetyError(f"child processes outlived the command by {ORPHAN_TIMEOUT} seconds")


def read_completed_work(directory: Path) -> set[object]:
    """Open every non-hidden file, and return markers of the completed work. A resumed run must keep them all."""
    markers: set[object] = set()
    for path in directory.rglob("*"):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts):
            try:
                markers |= {(path.parent, marker) for marker in _read_work_markers(path)}
            except Exception as error:
                raise CrashSafetyError(f"{path} is corrupt: {error!r}") from error
    return markers


def _read_work_markers(path: Path) -> Iterator[object]:
    write_once_marker = path.name, path.stat().st_mtime_ns  # It changes if the work is repeated.
    match path.suffix, path.parent.name:
        case ".h5", "replay" | "held-out":
            Examples.load(path)
        case ".h5", _:
            yield write_once_marker if Dataset.load(path) and path.parent.suffix == ".parts" else path.name
        case ".pt", _:
            state = load_torch_file(path, path.stem if path.stem in ("checkpoint", "q-network") else "weights")
            yield from [path.name, *range(state.get("steps", 0))]
            yield from (("game", index) for index in range(state.get("state", {}).get("games", 0)))
        case ".onnx", _:
            load_evaluator(path)
            load_torch_file(path.with_suffix(".pt"), "weights")
        case ".npz", _:
            load_rollout_policy(path)
            yield path.name
        case ".sgf", _:
            read_first_game(path)
            yield path.name
        case ".json", directory_name:
            json.loads(path.read_bytes())
            yield write_once_marker if path.name == "result.json" and directory_name != "run" else path.name
        case ".toml", _:
            tomllib.loads(path.read_text())
        case ".jsonl", _:
            for line in path.read_bytes().split(b"\n")[1:-1]:
                yield line, path.with_name(f"game-{json.loads(line)['number']:04}.sgf").stat().st_mtime_ns
        case ".csv", _ if path.read_bytes().endswith(b"\r\n"):
            yield path.name
        case ".html", _ if path.read_text().rstrip().endswith("</html>"):
            yield path.name
        case _, "curves":
            list(EventFileLoader(str(path)).Load())
        case _:
            raise ValueError("unknown file type, or truncated file")


def find_temporary_files(directory: Path) -> list[Path]:
    hidden_paths = [path for path in directory.rglob(".*") if path.name != LOCK_NAME]
    return [*hidden_paths, *directory.rglob("*.parts"), *directory.with_name("temp").iterdir()]


def check_invocation(
    invocation: Invocation, fault: InjectedFault, directory: Path, previous_work: set[object]
) -> set[object]:
    """Check the exit code, the message and the files, and return the markers of the completed work."""
    exit_code, expected_message = EXPECTED_EXITS[fault] if invocation.exit_code else (0, "")
    last_line = invocation.stderr.strip().rpartition("\n")[2]
    has_traceback = exit_code >= 0 and "Traceback" in invocation.stderr
    if invocation.exit_code != exit_code or expected_message not in last_line or has_traceback:
        raise CrashSafetyError(f"exit code {invocation.exit_code} after {fault.__name__}:\n{invocation.stderr}")
    completed_work = read_completed_work(directory)
    if exit_code == cli.INTERRUPTED and invocation.file_operation_count > 1 and "the same command" not in last_line:
        raise CrashSafetyError(f"the message does not say how to resume: {last_line}")
    # A complete games.h5 replaces its part files.
    if (lost_work := previous_work - completed_work) and not (directory / "games.h5").exists():
        raise CrashSafetyError(f"completed work was lost: {lost_work}")
    if not exit_code and (temporary_files := find_temporary_files(directory)):
        raise CrashSafetyError(f"temporary files remain: {temporary_files}")
    return completed_work


def inject_faults(command: str, directory: Path, faults: Sequence[InjectedFault], seed: int) -> Counter[str]:
    """Resume `command` after each fault. When a run completes before its fault is due, start a new run."""
    random, counts = Random(seed), Counter[str]()
    completed_work: set[object] = set()
    baseline = run_command(command, directory)
    check_invocation(baseline, send_sigkill, directory, completed_work)
    expected_digests = _read_output_digests(directory)
    invocation, pending_faults = baseline, list(faults)
    while pending_faults or invocation.exit_code:
        if not invocation.exit_code:
            _clear_directory(directory)
            completed_work = set()
        fault, fraction, start_time = (
            pending_faults[0] if pending_faults else send_sigkill,
            random.random(),
            time.time(),
        )
        if not pending_faults:
            invocation = run_command(command, directory)
        elif len(pending_faults) % 2 == 0:
            operation = 1 + int(fraction * baseline.file_operation_count)
            invocation = run_command(command, directory, fault, fault_operation=operation)
        else:
            invocation = run_command(command, directory, fault, fault_delay=fraction * baseline.seconds)
        (directory / FILLER_FILE_NAME).unlink(missing_ok=True)
        completed_work = check_invocation(invocation, fault, directory, completed_work)
        if invocation.exit_code:
            counts[pending_faults.pop(0).__name__] += 1
            has_new_partial = any(path.stat().st_mtime >= start_time for path in directory.rglob(f"*{PARTIAL_SUFFIX}"))
            counts["kills that left a partial file"] += fault is send_sigkill and has_new_partial
        elif _read_output_digests(directory) != expected_digests:
            raise CrashSafetyError("the dataset or the weights differ from those of an uninterrupted run")
        else:
            counts["completed runs"] += 1
    _clear_directory(directory)
    return counts


def kill_long_run(command: str, directory: Path, kill_count: int, seed: int) -> list[LostWork]:
    """Kill and resume one run `kill_count` times, and return the work that each kill lost."""
    random, losses = Random(seed), []
    completed_work: set[object] = set()
    for _ in range(kill_count):
        delay = random.uniform(0, MAX_KILL_DELAY)
        invocation = run_command(f"{command} {LONG_RUN_OPTIONS}", directory, fault_delay=delay)
        completed_work = check_invocation(invocation, send_sigkill, directory, completed_work)
        losses.append(check_lost_work(invocation, directory))
    _clear_directory(directory)
    return losses


def check_lost_work(invocation: Invocation, directory: Path) -> LostWork:
    lost_work = measure_lost_work(directory, invocation.start_time, invocation.start_time + invocation.seconds)
    if lost_work.seconds > MAX_LOST_SECONDS:
        raise CrashSafetyError(f"a kill lost {lost_work.seconds:.0f} seconds and {lost_work.step_count} reported steps")
    return lost_work


def _read_output_digests(directory: Path) -> list[object]:
    weight_paths = [*directory.glob("run/final.onnx"), *directory.glob("run/rollout.npz")]
    dataset_digests = [Dataset.load(path).digest for path in directory.glob("*.h5")]
    return [*dataset_digests, *(zlib.crc32(path.read_bytes()) for path in weight_paths)]


def _clear_directory(directory: Path) -> None:
    for path in directory.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def write_inputs(root: Path) -> None:
    for name in "temp", "disk", "sgf":
        (root / name).mkdir()
    for name in "games.h5", "final.onnx", "final.pt":
        shutil.copy(RELEASED_DIRECTORY / name, root)
    (root / "cup.toml").write_text(TOURNAMENT_TOML)
    dataset = Dataset.load(root / "games.h5")
    for game_index, size in enumerate(dataset.games["size"].tolist()):
        stones, moves = (array.tolist() for array in dataset.get_stones_and_moves(game_index))
        record = GameRecord(size, setup_stones=stones, moves=moves, properties={"GC": "x" * COMMENT_BYTES})
        (root / f"sgf/{game_index}.sgf").write_bytes(build_sgf_game(record).serialise())


@contextmanager
def mount_small_disk(directory: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", directory], check=True)
    try:
        yield
    finally:
        # The unmount is lazy because a command may still be running if this script was interrupted.
        subprocess.run(["umount", "--lazy", directory], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    for name, default in ("kills", 20), ("interrupts", 1), ("full-disks", 1), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--long-runs", action="store_true", help="measure the work that late kills lose")
    arguments = parser.parse_args()
    faults = (
        [send_sigkill] * arguments.kills + [send_sigint] * arguments.interrupts + [fill_disk] * arguments.full_disks
    )
    with tempfile.TemporaryDirectory() as root:
        write_inputs(Path(root))
        directory = Path(root, "disk")
        with mount_small_disk(directory) if arguments.full_disks and not arguments.long_runs else nullcontext():
            with chdir(directory), redirect_stdout(None), redirect_stderr(io.StringIO()):
                cli.main(COMMANDS["all"].split())  # Load the modules and kernels that the forks inherit.
            _clear_directory(directory)
            gc.freeze()  # Otherwise the garbage collector of each fork would copy the entire heap.
            for name in arguments.commands:
                command, seed = COMMANDS[name], arguments.seed + zlib.crc32(name.encode())
                if not arguments.long_runs:
                    counts = inject_faults(command, directory, faults, seed)
                    print(f"{name}: passed;", dict(sorted(counts.items())), flush=True)
                elif command.startswith("train"):
                    seconds = [loss.seconds for loss in kill_long_run(command, directory, arguments.kills, seed)]
                    print(
                        f"{name}: passed; lost {fmean(seconds):.1f} s on average, {max(seconds):.1f} s at most",
                        flush=True,
                    )
            gc.unfreeze()  # Extension modules report frozen objects as leaks at exit.


if __name__ == "__main__":
    main()
