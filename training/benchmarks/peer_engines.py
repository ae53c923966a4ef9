"""Measures the speed of KataGo and Pachi on given positions."""

import os
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.game import Game
from go_engine.tournament.referee import PlayerFailure
from gtp.client import GtpProcess, list_position_commands

KATAGO_SETTINGS = "rules=chinese,logAllGTPCommunication=false,logSearchInfo=false,resignThreshold=-0.98"
PACHI_TIMEOUT_SECONDS = 300


class Baseline(NamedTuple):
    """The measurement that one of the engine's rates is compared with."""

    name: str
    rates: list[float] | None = None  # one per position; None if the program was not given
    version: str | None = None  # as reported by an external program


def find_katago_network(directory: Path | None, architecture: str) -> Path | None:
    return min(directory.rglob(f"*-{architecture}-*.bin.gz"), default=None) if directory else None


def build_katago_command(
    program: Path, network: Path, threads: int, limits: str, allow_resignation: bool = False
) -> list[str]:
    # The Eigen back end evaluates the network in its own thread pool, which numSearchThreads does not limit.
    thread_limits = f"numSearchThreads={threads},numEigenThreadsPerModel={threads}"
    settings = f"{KATAGO_SETTINGS},allowResignation={str(allow_resignation).lower()},{thread_limits},{limits}"
    return [str(program), "gtp", "-model", str(network), "-config", os.devnull, "-override-config", settings]


def measure_katago(program: Path, network: Path, threads: int, positions: list[Game], visit_count: int) -> Baseline:
    """Measure visits per second in each position, from an empty cache and after one warm-up search."""
    rates = []
    command = build_katago_command(program.absolute(), network, threads, f"maxVisits={visit_count}")
    try:
        with closing(GtpProcess(command)) as process:
            version = process.send_command("version").partition("+")[0]  # a suffix names the loaded network
            for game in [positions[-1], *positions]:
                for line in [*list_position_commands(game), "clear_cache"]:
                    process.send_command(line)
                start_time = time.perf_counter()
                process.send_command(f"genmove {COLOUR_LETTERS[game.to_move]}")
                rates.append(visit_count / (time.perf_counter() - start_time))
    except PlayerFailure as failure:
        raise UserError(f"{program}: {failure}") from None
    return Baseline("KataGo", rates[1:], version)


def measure_pachi(program: Path | None, light: bool, positions: list[Game], playout_count: int) -> Baseline:
    """Return the playouts per second that Pachi logs for each position. `light` selects its uniform playouts."""
    name = "Pachi, light" if light else "Pachi"
    if program is None:
        return Baseline(name)
    script = ["version"]
    for game in positions:
        script += [*list_position_commands(game), f"genmove {COLOUR_LETTERS[game.to_move]}"]
    settings = "threads=1,pondering=0" + (",playout=light" if light else "")
    try:
        process = subprocess.run(
            [str(program.resolve()), "-t", f"={playout_count}", "--nodcnn", settings],
            input="\n".join([*script, "quit\n"]),
            cwd=program.parent,  # Pachi loads its pattern files from the working directory
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PACHI_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{program}: timed out after {PACHI_TIMEOUT_SECONDS} s; reduce --scale") from None
    rates = [float(rate) for rate in re.findall(r"\((\d+) games/s,", process.stderr)]
    version_reply = re.search(r"^= *(.*)", process.stdout, re.MULTILINE)
    if len(rates) != len(positions) or not version_reply:
        raise UserError(f"{program}: reported {len(rates)} rates for {len(positions)} positions; expected Pachi")
    return Baseline(name, rates, version_reply[1].strip())
