"""Checks that no command except `fetch` opens an internet socket or creates a file outside its output paths.

Each command runs at toy size under strace, in a network namespace with no route. It needs Linux.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from go_engine.storage import get_cache_directory
from gtp.client import GO_ENGINE_COMMAND

OUTPUT_DIRECTORY_NAME = "out"
_TRAIN_OPTIONS = "--threads 1 --batch-size 16"
# Later commands read the output of earlier ones. The text after `<` is standard input, with `;` between lines.
COMMAND_LINES = [
    "warmup",
    "sabaki",
    "play --size 9 --visits 20 --threads 1 < e5; hint; save out/game.sgf; quit",
    "gtp --visits 20 --threads 1 < boardsize 9; genmove b; final_score; quit",
    'analysis --visits 20 < {"id":"a","moves":[],"rules":"aga","boardXSize":9,"boardYSize":9}',
    "review out/game.sgf --visits 10 --threads 1 --out out/review.html",
    "match shipped shipped --games 2 --size 7 --visits 4 --parallel 1 --out out/match",
    "tournament out/cup.toml --parallel 1",
    "standings out/match --out out/standings",
    "prepare out/match --out out/prepared.h5 --workers 2",
    "generate --games 8 --sizes 19 --threads 1 --out out/games.h5",
    "evaluate out/games.h5 --positions 50",
    f"train all --run out/all --minutes 0.1 --shape n1c8 --sizes 5 --data out/games.h5 {_TRAIN_OPTIONS}",
    "export out/all --out out/exported.onnx",
    "report out/all --out out/training.html",
    f"train selfplay --run out/self --minutes 0.01 --shape n1c8 --sizes 5 --visits 4 --match-games 2 {_TRAIN_OPTIONS}",
    "train dqn --run out/dqn --minutes 0.01 --size 3 --test-games 2 --threads 1",
    "train dqn --run out/pong --minutes 0.01 --env ALE/Pong-v5 --test-games 2 --threads 1",
    "gtp --player out/dqn/q-network.pt < boardsize 3; genmove b; quit",
    "solve --size 2",
    "tabular --episodes 100 --out out/tabular.png",
    "bench --data out/games.h5 --scale 0.01 --only playouts search",
]
TOURNAMENT_TOML = "size = 5\ngames = 2\n[players.weak]\nlevel = 1\n[players.policy]\nvisits = 1\n"
# The positive control: it opens a loopback connection and creates a file, and both must be detected.
CONTROL_SCRIPT = """
import fcntl, pathlib, socket, struct
SIOCSIFFLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(socket.AF_UNIX), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP))
with socket.create_server(("127.0.0.1", 0)) as listener:
    socket.create_connection(listener.getsockname()).close()
(pathlib.Path.home() / "device-id").touch()
"""
NETWORK_ISOLATION_PREFIX = [
    "unshare",
    "--net",
    *(["--map-root-user"] if sys.platform == "linux" and os.geteuid() else []),
]
# Inheriting CI could disable a library's telemetry that is enabled in a user's environment.
_INHERITED_VARIABLES = "PATH", "PYTHONPATH", "NUMBA_BOUNDSCHECK"
_WRITE_CALL_PATTERN = re.compile(r"^(?:mkdir|rename|open.*O_CREAT).* = \d")
_ABSOLUTE_PATH_PATTERN = re.compile(r'["<](/[^"<>]*)[">]')


def find_leaks(command: Sequence[str], working_directory: Path, stdin: str = "") -> list[str]:
    """Return the internet socket calls and unexpected files of `command`, run with empty home and temp directories."""
    with tempfile.TemporaryDirectory() as temporary_root:
        home, temporary_directory, trace_directory = directories = [
            Path(temporary_root, name) for name in ("home", "tmp", "traces")
        ]
        for directory in *directories, home / ".cache":
            directory.mkdir()
        cache_directory = get_cache_directory() or Path(temporary_root)
        (home / ".cache/go-engine").symlink_to(cache_directory)  # Shared, so that kernels compile once.
        existing_paths = {
            *directories,
            working_directory,
            *Path(temporary_root).rglob("*"),
            *working_directory.rglob("*"),
        }
        environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        environment |= {"HOME": str(home), "TMPDIR": str(temporary_directory), "PYTHONDONTWRITEBYTECODE": "1"}
        strace = ["strace", "-ff", "-y", "--seccomp-bpf", "-e", "trace=%network,/^(open|mkdir|rename)", "-o"]
        traced_command = [*NETWORK_ISOLATION_PREFIX, *strace, str(trace_directory / "calls"), *command]
        subprocess.run(
            traced_command,
            input=stdin,
            text=True,
            cwd=working_directory,
            env=environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        calls = [line for trace in trace_directory.iterdir() for line in trace.read_text().splitlines()]
        written_paths = {
            Path(path)
            for call in calls
            if _WRITE_CALL_PATTERN.match(call)
            for path in _ABSOLUTE_PATH_PATTERN.findall(call)
        }
        written_paths |= {
            path for directory in (home, temporary_directory, working_directory) for path in directory.rglob("*")
        }
        allowed_directories = working_directory / OUTPUT_DIRECTORY_NAME, cache_directory.resolve()
        unexpected_paths = [
            path
            for path in sorted(written_paths - existing_paths)
            if (path.is_file() or path.is_dir()) and not any(map(path.resolve().is_relative_to, allowed_directories))
        ]
        return [call for call in calls if "AF_INET" in call] + [f"unexpected file {path}" for path in unexpected_paths]


def find_command_leaks(command_line: str, working_directory: Path) -> list[str]:
    arguments, _, stdin = command_line.partition(" < ")
    command = [*GO_ENGINE_COMMAND, *shlex.split(arguments)]
    return find_leaks(command, working_directory, stdin.replace("; ", "\n") + "\n")


def is_control_detected(working_directory: Path) -> bool:
    leaks = find_leaks([sys.executable, "-c", CONTROL_SCRIPT], working_directory)
    return any(leak.startswith("connect(") for leak in leaks) and leaks[-1].endswith("device-id")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "command_lines", nargs="*", default=COMMAND_LINES, metavar="RUN", help="a command and its options, in quotes"
    )
    command_lines, leak_count = parser.parse_args().command_lines, 0
    with tempfile.TemporaryDirectory() as name:
        working_directory = Path(name).resolve()
        (working_directory / OUTPUT_DIRECTORY_NAME).mkdir()
        (working_directory / OUTPUT_DIRECTORY_NAME / "cup.toml").write_text(TOURNAMENT_TOML)
        if not is_control_detected(working_directory):
            sys.exit("the positive control's connection or file was not detected")
        print("the positive control's connection and file were detected")
        for command_line in command_lines:
            leaks = find_command_leaks(command_line, working_directory)
            print(f"{len(leaks):3} {command_line}", *leaks, sep="\n      ", flush=True)
            leak_count += len(leaks)
    print(f"{leak_count} socket calls or unexpected files in {len(command_lines)} commands")
    return 1 if leak_count else 0


if __name__ == "__main__":
    sys.exit(main())
