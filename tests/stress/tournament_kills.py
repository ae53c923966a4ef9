"""Resumes a tournament from every state in which a kill can leave it while it migrates, grows and reports.

The directory is read before each line of the code that writes files. A kill leaves exactly what such a read sees.
"""

import io
import json
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import FrameType
from typing import Any

from go_engine import cli, storage
from go_engine.tournament import store
from go_engine.tournament.state import STATE_FILE_NAME, read_state
from tests.scripted_engine import build_scripted_command

RELEASED_STATE_PATH = Path(__file__).parents[1] / "released/1/tournament/cup" / STATE_FILE_NAME

type DirectoryContents = frozenset[tuple[Path, bytes]]


def run_tournament(config_path: Path, directory: Path) -> int:
    """Return the number of rated games."""
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        exit_code = cli.main(["tournament", str(config_path), "--out", str(directory), "--json"])
    assert exit_code == 0, errors.getvalue()
    return int(json.loads(output.getvalue())["games"])


def read_directory(directory: Path) -> DirectoryContents:
    return frozenset(
        (path.relative_to(directory), path.read_bytes()) for path in directory.rglob("*") if path.is_file()
    )


def record_states(config_path: Path, directory: Path) -> tuple[list[DirectoryContents], int]:
    """Run the tournament, and return the distinct contents that `directory` had and the final number of games."""
    states: dict[DirectoryContents, None] = {}

    def trace_frame(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename not in (storage.__file__, store.__file__):
            return None
        states[read_directory(directory)] = None
        return trace_frame

    previous_trace_function = sys.gettrace()
    sys.settrace(trace_frame)
    try:
        game_count = run_tournament(config_path, directory)
    finally:
        sys.settrace(previous_trace_function)
    return list(states), game_count


def check_resume(state: DirectoryContents, config_path: Path, directory: Path, expected_game_count: int) -> None:
    """Assert that no game of `state` is lost, changed or played again."""
    for relative_path, content in state:
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / relative_path).write_bytes(content)
    stored_lines = read_state(directory / STATE_FILE_NAME).result_lines
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("game-*.sgf")}
    released_lines = RELEASED_STATE_PATH.read_bytes().splitlines()[1:]
    assert stored_lines[: len(released_lines)] == released_lines
    assert len(stored_lines) == len(released_lines) + len(modification_times)  # The released games have no SGF files.
    assert run_tournament(config_path, directory) == expected_game_count
    assert read_state(directory / STATE_FILE_NAME).result_lines[: len(stored_lines)] == stored_lines
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert not list(directory.glob(f".*{storage.PARTIAL_SUFFIX}"))


def check_all_states(root: Path, player_count: int) -> int:
    """Add `player_count` players to a released tournament, and return the number of states that were resumed."""
    config_path, directory = root / "cup.toml", root / "cup"
    tables = [
        f"players.new{count}.command = {json.dumps(build_scripted_command(count))}" for count in range(player_count)
    ]
    config_path.write_text("\n".join(["size = 7", "games = 2", "parallel = 1", *tables]))
    directory.mkdir()
    shutil.copy(RELEASED_STATE_PATH, directory)
    states, game_count = record_states(config_path, directory)
    for index, state in enumerate(states):
        check_resume(state, config_path, root / str(index), game_count)
    return len(states)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        print(f"{check_all_states(Path(root), player_count=3)} distinct states resumed; no game was lost")


if __name__ == "__main__":
    main()
