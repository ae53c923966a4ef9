import json
import shlex
import subprocess
import time
from contextlib import contextmanager

from go_engine.tournament.state import STATE_FILE_NAME
from gtp.client import GO_ENGINE_COMMAND
from tests.scripted_engine import build_scripted_command


def format_scripted_player(stone_count, *options):
    return shlex.join(build_scripted_command(stone_count, *options))


def write_tournament(directory, commands_by_name, settings=""):
    """Write cup.toml for a 5x5 board without komi. Its output directory is `directory`/cup."""
    tables = [
        f"[players.{json.dumps(name)}]\ncommand = {json.dumps(words)}" for name, words in commands_by_name.items()
    ]
    path = directory / "cup.toml"
    path.write_text("\n".join(["size = 5", "komi = 0", settings, *tables]))
    return path


def read_game_lines(output_directory):
    state_path = output_directory / STATE_FILE_NAME
    return state_path.read_bytes().split(b"\n")[1:-1] if state_path.exists() else []


def read_game_files(output_directory):
    """Return the content and the modification time of each SGF file, by name."""
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in output_directory.glob("*.sgf")}


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def start_tournament(path, is_ready, *options):
    """Run `tournament` in a child process, and yield the process once `is_ready()` is true."""
    command = [*GO_ENGINE_COMMAND, "tournament", path, "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_ready() or process.poll() is not None)
            assert process.poll() is None
            yield process
        finally:
            process.kill()
