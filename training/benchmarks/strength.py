"""Measures playing strength in matches: against other engines, or between the engine's levels."""

import json
import os
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from go_engine.commands.parser import parse_subcommand
from go_engine.engine_settings import get_ineffective_limits
from go_engine.search.settings import LEVELS, SEARCH_PRESETS
from go_engine.settings import Option, Settings
from gtp.client import GO_ENGINE_COMMAND
from training.benchmarks.peer_engines import build_katago_command, find_katago_network

SECONDS_PER_MOVE = 0.5
EQUAL_VISITS = 100
KATAGO_TIME_LIMIT = f"maxTime={SECONDS_PER_MOVE},lagBuffer=0"
# Its search keeps its defaults. These settings only stop it from choosing a worse move for variety, and from pondering.
KATAGO_MATCH_SETTINGS = "chosenMoveTemperature=0,chosenMoveTemperatureEarly=0,ponderingEnabled=false"
GNU_GO_COMMAND = "gnugo --mode gtp --level 10 --chinese-rules --positional-superko"
RAW_POLICY_COMMAND = "go-engine gtp --threads 1 --visits 1"
PEER_MATCHES = {  # name: (player, opponent, board size)
    "policy-gnugo-19": (RAW_POLICY_COMMAND, "gnugo", 19),
    **{f"gnugo-{size}": ("shipped", "gnugo", size) for size in (19, 13, 9)},
    **{f"pachi-{size}": ("shipped", "pachi", size) for size in (19, 9)},
    "katago-policy-19": ("shipped", "katago-policy", 19),
    "katago-19": ("shipped", "katago", 19),
}


class KataGoSettings(Settings, frozen=True, kw_only=True):
    katago: Annotated[Path, Option("the KataGo executable", "PROGRAM")]
    katago_networks: Annotated[Path, Option("the directory of KataGo's g170 networks", "DIR")]

    def find_network(self, architecture: str) -> Path:
        network = find_katago_network(self.katago_networks, architecture)
        if network is None:
            sys.exit(f"no {architecture} network in {self.katago_networks}")
        return network

    def build_command(self, architecture: str, overrides: str) -> list[str]:
        return build_katago_command(self.katago, self.find_network(architecture), 1, overrides, allow_resignation=True)


class PeerSettings(KataGoSettings, frozen=True, kw_only=True):
    """Play GNU Go, Pachi and KataGo's b6c96 at 0.5 seconds per move on one thread."""

    pachi: Annotated[Path, Option("the Pachi executable, beside its pattern files", "PROGRAM")]
    pachi_rates: Annotated[tuple[int, int], Option("Pachi's playouts per second on this machine", ("9X9", "19X19"), 1)]
    only: Annotated[tuple[str, ...], Option("the matches to play", "MATCH", choices=PEER_MATCHES)] = (*PEER_MATCHES,)
    games: Annotated[int, Option("games per match", "N", 1)] = 40
    parallel: Annotated[int, Option("concurrent games", "N", 1)] = 2
    out: Annotated[Path, Option("the directory from which matches resume", "DIR")] = Path("runs/strength")


class SameNetworkSettings(KataGoSettings, frozen=True, kw_only=True):
    """Play KataGo on 19x19, with its b6c96 network and one thread on both sides."""

    limit: Annotated[
        Literal["visits", "time"],
        Option(f"{EQUAL_VISITS} visits or {SECONDS_PER_MOVE} seconds per move", positional=True),
    ]
    search: Annotated[
        str | None, Option("go-engine's --search", choices=SEARCH_PRESETS, default_text="its default")
    ] = None
    games: Annotated[int, Option("the number of games", "N", 1)] = 100
    parallel: Annotated[int, Option("concurrent games; a timed match needs an idle core for each", "N", 1)] = 1
    out: Annotated[Path, Option("the directory from which matches resume", "DIR")] = Path("runs/strength")


class LevelSettings(Settings, frozen=True, kw_only=True):
    """Play each level against the one below it on 9x9, and GNU Go against one level, to build one Elo scale."""

    games: Annotated[int, Option("games per match", "N", 1)] = 60
    time: Annotated[float, Option("seconds per move, for the levels that a time limit affects", "SECONDS", 0)] = 0.3
    gnugo_against: Annotated[int, Option("the level that plays GNU Go", "LEVEL", min(LEVELS), max(LEVELS))] = 7


def run_match(player: str, opponent: str, game_count: int, size: int, *options: str) -> dict[str, Any]:
    """Run a seeded `go-engine match` and return its JSON summary."""
    command = ["match", player, opponent, f"--games={game_count}", f"--size={size}", "--seed=1", "--json", *options]
    summary: dict[str, Any] = json.loads(subprocess.check_output([*GO_ENGINE_COMMAND, *command]))
    return summary


def format_summary(name: str, elo: float, summary: dict[str, Any]) -> str:
    low, high = summary["score_interval"]
    score = f"{summary['wins'][0]} of {summary['games']} ({low:.0%} to {high:.0%})"
    return f"{name}: {score}, {summary['distinct_games']} distinct, forfeits {summary['forfeits']}; Elo {elo:.0f}"


def build_opponent_command(opponent: str, size: int, settings: PeerSettings) -> str:
    if opponent == "gnugo":
        return GNU_GO_COMMAND
    if opponent == "pachi":
        os.environ["DATA_DIR"] = str(settings.pachi.parent)  # Pachi loads its pattern files from here.
        # Pachi reserves all of a time limit below one second for network lag, so it gets a playout limit.
        playout_count = round(SECONDS_PER_MOVE * settings.pachi_rates[size == 19])
        return shlex.join([str(settings.pachi), "-t", f"={playout_count}", "--nodcnn", "threads=1,pondering=0"])
    limit = "maxVisits=1" if opponent == "katago-policy" else KATAGO_TIME_LIMIT
    return shlex.join(settings.build_command("b6c96", f"{limit},{KATAGO_MATCH_SETTINGS}"))


def print_match_result(name: str, summary: dict[str, Any]) -> None:
    ratings = sorted(summary["ratings"], key=lambda rating: rating["player"])
    move_times = " and ".join(f"{rating['seconds'] / rating['moves']:.2f}" for rating in ratings)
    print(f"{format_summary(name, summary['elo'], summary)}; {move_times} seconds per move", flush=True)


def measure_against_peers(settings: PeerSettings) -> None:
    for name in settings.only:
        player, opponent, size = PEER_MATCHES[name]
        options = [f"--parallel={settings.parallel}", f"--out={settings.out / name}"]
        if player == "shipped":  # --time does not apply to players that are command lines.
            options.append(f"--time={SECONDS_PER_MOVE}")
        summary = run_match(player, build_opponent_command(opponent, size, settings), settings.games, size, *options)
        print_match_result(name, summary)


def measure_with_same_network(settings: SameNetworkSettings) -> None:
    own_limit, katago_limit = {
        "visits": (f"--visits={EQUAL_VISITS}", f"maxVisits={EQUAL_VISITS}"),
        "time": (f"--time={SECONDS_PER_MOVE}", KATAGO_TIME_LIMIT),
    }[settings.limit]
    player = shlex.join(["go-engine", "gtp", f"--network={settings.find_network('b6c96')}", "--threads=1", own_limit])
    if settings.search:
        player += f" --search={settings.search}"
    opponent = shlex.join(settings.build_command("b6c96", f"{katago_limit},{KATAGO_MATCH_SETTINGS}"))
    name = f"b6c96-equal-{settings.limit}-{settings.search or 'default'}-search"
    options = f"--parallel={settings.parallel}", f"--out={settings.out / name}"
    print_match_result(name, run_match(player, opponent, settings.games, 19, *options))


def measure_levels(settings: LevelSettings) -> None:
    players = {level: f"go-engine gtp --threads 1 --level {level}" for level in LEVELS}
    for level in LEVELS:
        if not get_ineffective_limits(level, None, settings.time):
            players[level] += f" --time {settings.time}"
    ratings = {min(LEVELS): 0.0}
    for lower_level, level in pairwise(LEVELS):
        summary = run_match(players[level], players[lower_level], settings.games, 9)
        ratings[level] = ratings[lower_level] + summary["elo"]
        print(format_summary(f"level {level}", ratings[level], summary), flush=True)
    summary = run_match(GNU_GO_COMMAND, players[settings.gnugo_against], settings.games, 9)
    print(format_summary("GNU Go", ratings[settings.gnugo_against] + summary["elo"], summary))


def main() -> None:
    match parse_subcommand(
        __doc__, {"peers": PeerSettings, "same-network": SameNetworkSettings, "levels": LevelSettings}
    ):
        case PeerSettings() as settings:
            measure_against_peers(settings)
        case SameNetworkSettings() as settings:
            measure_with_same_network(settings)
        case LevelSettings() as settings:
            measure_levels(settings)


if __name__ == "__main__":
    main()
