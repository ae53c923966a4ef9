"""Compares the CPU time of `prepare`, workers included, with sgfmill's time to parse the same files from memory."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Annotated

from sgfmill import sgf_grammar

from data.corpus import read_sgf_files
from go_engine.commands.parser import parse_arguments
from go_engine.settings import Option, Settings
from gtp.client import GO_ENGINE_COMMAND

REPEAT_COUNT = 3


class PrepareSpeedSettings(Settings, frozen=True, kw_only=True):
    """Compare the CPU time of `prepare` with that of sgfmill's parser."""

    source: Annotated[Path, Option("an SGF file, a directory or an archive", positional=True)]


def time_sgfmill(file_contents: list[bytes]) -> float:
    start = time.process_time()
    for contents in file_contents:
        with suppress(ValueError):
            sgf_grammar.parse_sgf_collection(contents)
    return time.process_time() - start


def time_prepare(source: Path, dataset_path: Path) -> float:
    """Return the CPU seconds of the command. Windows does not report them for child processes."""
    dataset_path.unlink(missing_ok=True)
    before = os.times()
    subprocess.check_output([*GO_ENGINE_COMMAND, "prepare", source, "--out", dataset_path])
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    source = parse_arguments(PrepareSpeedSettings).source
    file_contents = [contents for _, contents in read_sgf_files([source]) if isinstance(contents, bytes)]
    with tempfile.TemporaryDirectory() as directory:
        dataset_path = Path(directory, "games.h5")
        timings = [(time_prepare(source, dataset_path), time_sgfmill(file_contents)) for _ in range(REPEAT_COUNT)]
        prepare_seconds, sgfmill_seconds = map(median, zip(*timings, strict=True))
        print(
            f"prepare {prepare_seconds:.1f} s, sgfmill {sgfmill_seconds:.1f} s, "
            f"{prepare_seconds / sgfmill_seconds:.2f}x; dataset {dataset_path.stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
