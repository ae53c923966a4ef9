"""Checks that each `train` command takes its --minutes to within 10%, from the start of its process to the exit.

`train all` is killed halfway and resumed. The time of both invocations counts, including the work that the kill loses.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from training.settings import DEFAULT_DATASET, TRAINING_STAGES

TOLERANCE = 0.1
STAGES = *TRAINING_STAGES, "dqn", "all"
STAGES_WITH_DATA = "rollout", "supervised", "value", "all"


def measure_seconds(stage: str, minutes: float, options: list[str]) -> float:
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "go_engine", "train", stage, f"--run={directory}", f"--minutes={minutes}"]
        start_time = time.monotonic()
        if stage == "all":
            with suppress(subprocess.TimeoutExpired):  # `run` kills the process when the timeout expires.
                subprocess.run(command + options, timeout=60 * minutes / 2, check=True)
        subprocess.run(command + options, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on to `train`.")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATASET)
    parser.add_argument("--minutes", type=float, default=2, help="the budget of a single stage")
    parser.add_argument("--all-minutes", type=float, default=5, help="the budget of `train all`")
    arguments, train_options = parser.parse_known_args()
    errors = []
    for stage in arguments.stages:
        minutes = arguments.all_minutes if stage == "all" else arguments.minutes
        data_option = [f"--data={arguments.data}"] if stage in STAGES_WITH_DATA else []
        seconds = measure_seconds(stage, minutes, data_option + train_options)
        errors.append(seconds / (60 * minutes) - 1)
        print(f"{stage}: {seconds:.1f} s for a budget of {60 * minutes:.0f} s ({errors[-1]:+.1%})", flush=True)
    sys.exit(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    main()
