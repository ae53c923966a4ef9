"""Measures the response times and peak memory of `gtp` with its default settings. It needs Linux."""

import os
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Annotated

from go_engine.commands.parser import parse_arguments
from go_engine.game.coordinates import COLUMNS
from go_engine.settings import Option, Settings
from gtp.client import GO_ENGINE_COMMAND, GtpProcess

READ_TIMEOUT = 60
INTERRUPTION_COUNT = 20


class LatencySettings(Settings, frozen=True, kw_only=True):
    """Measure the response times and peak memory of `gtp`."""

    fill: Annotated[float, Option("the duration of the 9x9 analysis that fills the search tree", "SECONDS", 0)] = 20


def read_memory_megabytes(engine: GtpProcess, field: str) -> float:
    """Return a memory field of the engine's /proc status: VmRSS for the current size, or VmHWM for the peak."""
    status = Path(f"/proc/{engine.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def time_startup() -> tuple[float, float]:
    """Return the seconds from process creation to the reply to `name`, and to the first move."""
    start = time.monotonic()
    with closing(GtpProcess([*GO_ENGINE_COMMAND, "gtp"])) as engine:
        engine.send_command("name")
        name_seconds = time.monotonic() - start
        engine.send_command("genmove b")
        return name_seconds, time.monotonic() - start


def run_analysis(engine: GtpProcess, duration: float) -> tuple[int, float]:
    """Analyse for `duration` seconds, then interrupt. Return the visit count and the interruption's latency."""
    engine.write_line("kata-analyze 10 rootInfo true")
    end_time, report = time.monotonic() + duration, ""
    while time.monotonic() < end_time or "rootInfo" not in report:
        report = engine.read_line(end_time + READ_TIMEOUT)
    interrupt_time = time.monotonic()
    engine.write_line("protocol_version")
    while engine.read_line(interrupt_time + READ_TIMEOUT) != "= 2":
        pass
    latency = time.monotonic() - interrupt_time
    engine.read_line(interrupt_time + READ_TIMEOUT)  # The blank line that ends the reply.
    return int(report.partition("rootInfo visits ")[2].split()[0]), latency


def time_play_and_undo(engine: GtpProcess) -> float:
    plays = [f"play {'bw'[row % 2]} {column}{row}" for row in range(1, 11) for column in COLUMNS[:15]]
    engine.send_command("clear_board")
    start = time.monotonic()
    for command in plays + ["undo"] * len(plays):
        engine.send_command(command)
    return time.monotonic() - start


def main() -> None:
    fill_seconds = parse_arguments(LatencySettings).fill
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        print("empty kernel cache: name {:.2f} s, first move {:.1f} s".format(*time_startup()))
        name_seconds, move_seconds = map(median, zip(*(time_startup() for _ in range(3)), strict=True))
        print(f"cached kernels: name {name_seconds:.2f} s, first move {move_seconds:.2f} s")
    with (
        tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"],  # The peak must include compilation.
        closing(GtpProcess([*GO_ENGINE_COMMAND, "gtp"])) as engine,
    ):
        engine.send_command("genmove b")
        max_latency = max(run_analysis(engine, 0.15)[1] for _ in range(INTERRUPTION_COUNT))
        print(f"longest of {INTERRUPTION_COUNT} interruptions: {1000 * max_latency:.0f} ms")
        print(f"300 plays and undos: {1000 * time_play_and_undo(engine):.0f} ms")
        engine.send_command("boardsize 9")
        visit_count, _ = run_analysis(engine, fill_seconds)
        peak_megabytes = read_memory_megabytes(engine, "VmHWM")
        print(f"peak memory after compilation and {visit_count:,} visits: {peak_megabytes:.0f} MB")


if __name__ == "__main__":
    main()
