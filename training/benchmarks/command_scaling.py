"""Measures the CPU time and peak memory of each command at 1, 4 and 10 times the size of a typical job.

The inputs are random games, to which no code has been tuned. The exit status is 1 if a cost grows superlinearly.
It needs GNU time.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.core.grid import unpack_move
from go_engine.core.rollout import UNIFORM_POLICY
from go_engine.game.coordinates import COLOUR_LETTERS, format_point
from go_engine.game.game import DEFAULT_KOMI, Game
from go_engine.game.record import GameRecord
from go_engine.settings import Option, Settings
from go_engine.sgf import build_sgf_game
from gtp.client import GO_ENGINE_COMMAND
from training.loop.environment import GameStart, VectorEnv
from training.loop.policies import RandomPolicy
from training.loop.settings import TerminationConfig

SCALES = 1, 4, 10
MAX_SLOPE_RATIO = 1.5  # A linear cost gives 1, and a quadratic cost gives 2.8.
MAX_MEMORY_RATIO = 1.5  # For a training stage that runs ten times as long.
NOISE_SECONDS, NOISE_MEGABYTES = 0.2, 20
STAGE_MINUTES = 0.03
ROUND_MINUTES = {9: 0.08, 19: 0.2}  # About one round of a stage that generates games, by board size.
# The JSON key that counts each training stage's work.
WORK_KEYS = {"supervised": "samples", "rollout": "steps", "dqn": "steps"}
WORK_KEYS |= dict.fromkeys(["reinforce", "value", "selfplay"], "games")
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float
    work_count: int  # Zero except for training stages.

    def __str__(self) -> str:
        work = f", {self.work_count:,} work units" if self.work_count else ""
        return f"{self.cpu_seconds:.1f} s, {self.peak_megabytes:.0f} MB{work}"


def create_temporary_path(name: str) -> Path:
    return Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY.name), name)


def measure_command(*arguments: object, stdin: str = "") -> ResourceUsage:
    """Run `go-engine` under GNU time, because a direct child would inherit this process's peak memory."""
    usage_path = create_temporary_path("usage")
    command = ["time", "-f", "%U %S %M", "-o", usage_path, *GO_ENGINE_COMMAND, *arguments]
    output = subprocess.check_output(list(map(str, command)), input=stdin, text=True)
    if "\n?" in f"\n{output}":
        sys.exit(f"a GTP command failed:\n{output[-300:]}")
    work_count = json.loads(output)[WORK_KEYS[str(arguments[1])]] if arguments[0] == "train" else 0
    user_seconds, system_seconds, kilobytes = map(float, usage_path.read_text().split())
    return ResourceUsage(user_seconds + system_seconds, kilobytes * 1024 / 1e6, work_count)


@cache
def prepare_random_games(size: int, scale: int) -> tuple[Path, ResourceUsage]:
    """Run `prepare` on 300 x `scale` random games. Return the dataset's path and the command's resource usage."""
    game_count, dataset_path = 300 * scale, create_temporary_path("games.h5")
    env = VectorEnv(size, 64, UNIFORM_POLICY, np.random.default_rng(0), TerminationConfig(move_limit_factor=0.85))
    starts = [GameStart(GameRecord(size, DEFAULT_KOMI))] * game_count
    for index, episode in enumerate(env.play_games(starts, [RandomPolicy(env)])):
        record = GameRecord(size, DEFAULT_KOMI, moves=episode.moves.tolist(), properties={"RE": "B+R"})
        dataset_path.with_name(f"{index}.sgf").write_bytes(build_sgf_game(record).serialise())
    # Worker processes start only for large inputs, which would add a step to the cost curve.
    return dataset_path, measure_command("prepare", dataset_path.parent, "--out", dataset_path, "--workers", 1)


def play_long_game(size: int, move_count: int) -> Game:
    """Play random moves, including those that fill eyes, so that the game can reach any length."""
    game, random = Game(size), np.random.default_rng(0)
    for _ in range(move_count):
        legal_moves = np.flatnonzero(game.get_legal_move_mask())
        game.play(int(random.choice(legal_moves[1:] if len(legal_moves) > 1 else legal_moves)))
    return game


def write_long_game(size: int, move_count: int) -> Path:
    path = create_temporary_path("game.sgf")
    path.write_bytes(build_sgf_game(play_long_game(size, move_count).to_record()).serialise())
    return path


def measure_review(size: int, scale: int) -> ResourceUsage:
    game_path = write_long_game(size, 2 * size * size * scale // 3)
    return measure_command("review", game_path, "--visits", 8, "--out", game_path.with_suffix(".html"))


def measure_play_and_undo(size: int, scale: int) -> ResourceUsage:
    moves = map(unpack_move, play_long_game(size, 150 * scale).moves)
    plays = [f"play {COLOUR_LETTERS[colour]} {format_point(point)}" for colour, point in moves]
    return measure_command("gtp", stdin="\n".join([f"boardsize {size}", *plays, *["undo"] * len(plays)]))


def measure_training(stage: str, size: int, scale: int) -> ResourceUsage:
    """Run a training stage. Both its time budget and its dataset grow with `scale`."""
    minutes = ROUND_MINUTES[9 if size == 9 else 19] if WORK_KEYS[stage] == "games" else STAGE_MINUTES
    options: list[object] = ["--run", create_temporary_path("run"), "--minutes", minutes * scale, "--threads", 1]
    if stage in ("supervised", "rollout", "value"):
        options += ["--data", prepare_random_games(size, scale)[0]]
    if WORK_KEYS[stage] == "games":
        options += ["--sizes", size]
    if stage == "selfplay":
        options += ["--match-games", 2, "--visits", 8]
    if stage == "dqn":
        options += ["--size", size, "--test-games", 10]
    return measure_command("train", stage, *options, "--json")


JOBS: dict[str, Callable[[int, int], ResourceUsage]] = {
    "prepare": lambda size, scale: prepare_random_games(size, scale)[1],
    "evaluate": lambda size, scale: measure_command(
        "evaluate", prepare_random_games(size, scale)[0], "--positions", 2000 * scale
    ),
    "match": lambda size, scale: measure_command(
        "match", "shipped", "shipped", "--size", size, "--games", 2 * scale, "--visits", 4, "--parallel", 1
    ),
    "review": measure_review,
    "loadsgf": lambda size, scale: measure_command("gtp", stdin=f"loadsgf {write_long_game(size, 300 * scale)}"),
    "burst": measure_play_and_undo,
    **{stage: partial(measure_training, stage) for stage in WORK_KEYS},
}


def compute_slope_ratio(costs: Sequence[float], noise: float) -> float:
    """Return the marginal cost between the last two SCALES over that between the first two. Start-up cancels out."""
    first_slope, second_slope = np.maximum(np.diff(costs), noise) / np.diff(SCALES)
    return float(second_slope / first_slope)


def check_scaling(job: str, size: int) -> bool:
    """Print the job's resource usage at each scale, and return whether it grows at most linearly."""
    usages = [JOBS[job](size, scale) for scale in (SCALES[::2] if job in WORK_KEYS else SCALES)]
    print(f"{job} {size}x{size}", *usages, sep=" | ", flush=True)
    if job in WORK_KEYS:  # A stage's duration is an input, so the check is on its throughput and memory.
        short_run, long_run = usages
        return (
            long_run.work_count / long_run.cpu_seconds >= short_run.work_count / short_run.cpu_seconds
            and long_run.peak_megabytes <= MAX_MEMORY_RATIO * short_run.peak_megabytes
        )
    seconds, megabytes, _ = zip(*usages, strict=True)
    slope_ratios = compute_slope_ratio(seconds, NOISE_SECONDS), compute_slope_ratio(megabytes, NOISE_MEGABYTES)
    return max(slope_ratios) <= MAX_SLOPE_RATIO


class CommandScalingSettings(Settings, frozen=True, kw_only=True):
    """Check that the CPU time and peak memory of each command grow at most linearly with its job."""

    only: Annotated[tuple[str, ...], Option("the jobs to measure", "JOB", choices=JOBS)] = (*JOBS,)
    sizes: Annotated[tuple[int, ...], Option("the board sizes", "N", 9, 19)] = (9, 19)


def main() -> None:
    settings = parse_arguments(CommandScalingSettings)
    failures = [f"{job} on {size}" for job in settings.only for size in settings.sizes if not check_scaling(job, size)]
    if failures:
        sys.exit(f"superlinear cost: {', '.join(failures)}")


if __name__ == "__main__":
    main()
