"""Times `go-engine standings` on a large stored tournament, and the opening of its report in Chromium."""

import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import Annotated

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.core.grid import BLACK, WHITE, list_points, pack_move
from go_engine.game.record import GameRecord
from go_engine.settings import Option, Settings
from go_engine.sgf import build_sgf_game
from go_engine.tournament.report_files import REPORT_FILE_NAME
from go_engine.tournament.standings import GameResult
from go_engine.tournament.state import STATE_FILE_NAME, StateHeader, encode_line, get_game_path
from go_engine.tournament.versions import FileDigest, PlayerVersion, ProgramVersion, SnapshotPosition
from gtp.client import GO_ENGINE_COMMAND

BOARD_SIZE, MOVE_COUNT, DISTINCT_SGF_COUNT = 19, 250, 100
ELO_RANGE = 2000
TIMEOUT_MILLISECONDS = 600_000


class StandingsBenchmarkSettings(Settings, frozen=True, kw_only=True):
    """Time `go-engine standings` on a synthetic tournament of 19x19 games, and the opening of its report."""

    players: Annotated[int, Option("the number of players", "N", 2)] = 50
    games: Annotated[int, Option("the number of stored games", "N", 1)] = 20_000
    repeats: Annotated[int, Option("the number of timings, of which the median is printed", "N", 1)] = 3


def write_synthetic_tournament(directory: Path, player_count: int, game_count: int) -> None:
    """Store a round robin among the snapshots of one run, with sampled results and random moves."""
    random = np.random.default_rng(0)
    players = [
        PlayerVersion(
            f"run step {step}",
            f"{step:016x}",
            f"go-engine gtp --visits=200 --network=run/step-{step:09}.onnx",
            (FileDigest(f"run/step-{step:09}.onnx", random.bytes(32).hex()),),
            ProgramVersion("0" * 16, "go-engine", "1"),
            SnapshotPosition("run", step),
        )
        for step in range(0, 1000 * player_count, 1000)
    ]
    header = StateHeader(
        players=players,
        current_indices=list(range(player_count)),
        title="Synthetic tournament",
        pairing_mode="round-robin",
        board_size=BOARD_SIZE,
        komi=7.5,
        handicap=0,
        rules_name="chinese",
        clock=None,
        referee_digest=None,
        sprt_parameters=None,
        seed=0,
    )
    sgf_contents = [_build_random_sgf(random) for _ in range(min(DISTINCT_SGF_COUNT, game_count))]
    pairings = list(combinations(range(player_count), 2))
    keys = (
        (round_index, *colours)
        for round_index in range(game_count)
        for pairing in pairings
        for colours in (pairing, pairing[::-1])
    )
    directory.mkdir(exist_ok=True)
    lines, end_time = [encode_line(header)], datetime.now(UTC)
    for number, key in enumerate(islice(keys, game_count), 1):
        white_lead = ELO_RANGE * (key[2] - key[1]) / (player_count - 1)
        outcome = (
            ("B+R", "White resigned.")
            if random.random() < 1 / (1 + 10 ** (white_lead / 400))
            else ("W+R", "Black resigned.")
        )
        lines.append(encode_line(GameResult(number, *key, *outcome, [], number, (125, 125), (50.0, 50.0), end_time)))
        get_game_path(directory, number).write_bytes(sgf_contents[number % len(sgf_contents)])
    (directory / STATE_FILE_NAME).write_bytes(b"".join(lines))


def _build_random_sgf(random: np.random.Generator) -> bytes:
    points = random.permutation(list_points(BOARD_SIZE))[:MOVE_COUNT].tolist()
    record = GameRecord(BOARD_SIZE, 7.5, moves=list(map(pack_move, cycle((BLACK, WHITE)), points)))
    record.properties = {"PB": "run step 1000", "PW": "run step 2000", "RE": "B+R", "RU": "Chinese"}
    record.properties |= {"GC": "White resigned.", "DT": "2027-01-01"}
    return build_sgf_game(record).serialise()


def time_standings(directory: Path) -> tuple[float, float]:
    """Return the elapsed seconds and the CPU seconds of the whole command."""
    start_time, start_usage = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*GO_ENGINE_COMMAND, "standings", directory, "--out", directory], check=True, capture_output=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - start_time, usage.ru_utime + usage.ru_stime - start_usage.ru_utime - start_usage.ru_stime


def time_report(path: Path, repeat_count: int) -> list[tuple[float, float]]:
    """Return the elapsed seconds and the renderer's CPU seconds until a frame with the first game has been drawn."""
    from playwright.sync_api import sync_playwright

    timings = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(repeat_count):
            with browser.new_page() as page:
                page.set_default_timeout(TIMEOUT_MILLISECONDS)
                session = page.context.new_cdp_session(page)
                session.send("Performance.enable")
                start_time = time.monotonic()
                page.goto(path.as_uri())
                page.wait_for_selector(".board .stone")
                page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
                elapsed_seconds = time.monotonic() - start_time
                metrics = {
                    metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]
                }
                timings.append((elapsed_seconds, metrics["ProcessTime"]))
    return timings


def format_timings(timings: list[tuple[float, float]]) -> str:
    return "{:.2f} s elapsed, {:.2f} s of CPU time".format(*map(statistics.median, zip(*timings, strict=True)))


def main() -> None:
    settings = parse_arguments(StandingsBenchmarkSettings)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_synthetic_tournament(directory, settings.players, settings.games)
        print(f"{settings.players} players, {settings.games} games of {MOVE_COUNT} moves")
        print(
            "standings with its report:", format_timings([time_standings(directory) for _ in range(settings.repeats)])
        )
        report_path = directory / REPORT_FILE_NAME
        timings = time_report(report_path, settings.repeats)
        print(f"opening the report of {report_path.stat().st_size / 1e6:.1f} MB:", format_timings(timings))


if __name__ == "__main__":
    main()
