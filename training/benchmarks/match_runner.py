"""Measures the match runner's overhead, or its speed-up with two parallel games. It needs an idle machine."""

import json
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from go_engine.commands.parser import parse_arguments
from go_engine.settings import Option, RayAddress, Settings
from go_engine.tournament.state import STATE_FILE_NAME
from training.benchmarks.strength import run_match


class MatchRunnerSettings(Settings, frozen=True, kw_only=True):
    """Measure the match runner's overhead, or its speed-up with two parallel games."""

    measurement: Annotated[Literal["overhead", "scaling"], Option(positional=True)]
    games: Annotated[int | None, Option("games per worker", "N", 2, default_text="24 or 45")] = None
    ray: RayAddress = None


class MatchTiming(NamedTuple):
    """Totals over the games that began after every engine had started and ended while every worker was busy."""

    game_count: int
    move_count: int
    genmove_seconds: float
    elapsed_seconds: float
    command_seconds: float  # The entire command, including start-up and the excluded games.


def time_match(game_count: int, worker_count: int, *options: str) -> MatchTiming:
    with tempfile.TemporaryDirectory() as directory:
        start = time.monotonic()
        run_match("shipped", "shipped", game_count, 9, f"--out={directory}", f"--parallel={worker_count}", *options)
        command_seconds = time.monotonic() - start
        results = [json.loads(line) for line in Path(directory, STATE_FILE_NAME).read_text().splitlines()[1:]]
        previous_game, *timed_games = results[worker_count - 1 : game_count - worker_count + 1]
        start_time, end_time = (
            Path(directory, f"game-{game['number']:04}.sgf").stat().st_mtime
            for game in (previous_game, timed_games[-1])
        )
    move_count, genmove_seconds = (sum(sum(game[key]) for game in timed_games) for key in ("moves", "seconds"))
    return MatchTiming(len(timed_games), move_count, genmove_seconds, end_time - start_time, command_seconds)


def measure_overhead(game_count: int, options: list[str]) -> None:
    """All time outside `genmove` counts as overhead, including the players' time in `play` and status queries."""
    timing = time_match(game_count, 1, "--time=0.05", *options)
    overhead_seconds = timing.elapsed_seconds - timing.genmove_seconds
    print(
        f"{timing.game_count} games, {timing.move_count} moves "
        f"of {1000 * timing.genmove_seconds / timing.move_count:.0f} ms: "
        f"overhead {overhead_seconds / timing.genmove_seconds:.1%}, "
        f"or {1000 * overhead_seconds / timing.move_count:.2f} ms per move"
    )
    print(f"timed games {timing.elapsed_seconds:.1f} s; with start-up and first game {timing.command_seconds:.1f} s")


def measure_scaling(game_count: int, options: list[str]) -> None:
    """Game lengths vary between runs, so the speed-up in moves has less variance than the speed-up in games."""
    serial, parallel = (time_match(game_count * count, count, "--visits=16", *options) for count in (1, 2))
    for worker_count, timing in enumerate((serial, parallel), 1):
        games_per_minute = 60 * timing.game_count / timing.elapsed_seconds
        print(f"--parallel {worker_count}: {games_per_minute:.1f} games per minute over {timing.game_count} games")
    time_ratio = serial.elapsed_seconds / parallel.elapsed_seconds
    print(
        f"speed-up: {time_ratio * parallel.game_count / serial.game_count:.2f}x in games, "
        f"{time_ratio * parallel.move_count / serial.move_count:.2f}x in moves"
    )


def main() -> None:
    settings = parse_arguments(MatchRunnerSettings)
    options = [f"--ray={settings.ray}"] if settings.ray else []
    if settings.measurement == "overhead":
        measure_overhead(settings.games or 24, options)
    else:
        measure_scaling(settings.games or 45, options)


if __name__ == "__main__":
    main()
