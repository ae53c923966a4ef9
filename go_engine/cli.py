"""The `go-engine` entry point. It imports only the chosen command, so that each command starts quickly."""

import argparse
import io
import sys
from collections.abc import Sequence
from types import ModuleType

from go_engine import __version__
from go_engine.commands.parser import add_options, parse_settings
from go_engine.console import sanitise_text
from go_engine.errors import UserError, describe_missing_extra
from go_engine.settings import Invocation, Settings

COMMANDS = {
    "play": "play a game in the terminal",
    "gtp": "run a Go Text Protocol server, for Sabaki and other clients",
    "analysis": "run a server for KataGo's JSON analysis protocol, for KaTrain and other clients",
    "sabaki": "print the engine settings for Sabaki, KaTrain or another GUI",
    "review": "find the mistakes in a game",
    "match": "play a match between two networks or GTP engines",
    "tournament": "play and rate a tournament that a TOML file describes",
    "standings": "rate and report stored matches and tournaments, without playing",
    "warmup": "compile the engine's kernels now instead of at the first move",
    "fetch": "download a public collection of professional games",
    "prepare": "convert SGF files to a dataset, or merge datasets",
    "generate": "generate a dataset of a network's games against itself",
    "train": "train a network or the rollout policy",
    "export": "export the current network of a training run",
    "report": "plot a training run, or compare several",
    "evaluate": "measure a network's accuracy on a dataset",
    "bench": "benchmark the engine against KataGo and Pachi",
    "solve": "solve a 2x2 or 3x3 board exactly",
    "tabular": "compare tabular learning methods with the exact values",
}
INTERRUPTED = 130  # The exit status of a process that SIGINT ends.


def import_command(name: str) -> ModuleType:
    """Return the module of a command. It defines `SETTINGS`, a `parser.CommandSchema`, and `run(settings)`."""
    module: ModuleType
    match name:
        case "play":
            from go_engine.commands import play as module
        case "gtp":
            from gtp.commands import serve as module
        case "analysis":
            from gtp.commands import analysis as module
        case "sabaki":
            from gtp.commands import sabaki as module
        case "review":
            from go_engine.commands import review as module
        case "match":
            from gtp.commands import match as module
        case "tournament":
            from gtp.commands import tournament as module
        case "standings":
            from go_engine.commands import standings as module
        case "warmup":
            from go_engine.commands import warmup as module
        case "fetch":
            from data.commands import fetch as module
        case "prepare":
            from data.commands import prepare as module
        case "generate":
            from training.commands import generate as module
        case "train":
            from training.commands import train as module
        case "export":
            from training.commands import export as module
        case "report":
            from training.commands import report as module
        case "evaluate":
            from training.commands import evaluate as module
        case "bench":
            from training.commands import bench as module
        case "solve":
            from training.commands import solve as module
        case "tabular":
            from training.commands import tabular as module
    return module


def build_parser(chosen_command: str | None) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and has the options of `chosen_command` only."""
    parser = argparse.ArgumentParser("go-engine", description="An AlphaGo-style Go engine.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command_parser = subparsers.add_parser(name, help=summary, description=summary)
        if name == chosen_command:
            add_options(command_parser, import_command(name).SETTINGS)
    return parser


def parse_command_line(argv: Sequence[str]) -> Settings:
    invocation = Invocation(tuple(argv))
    return parse_settings(build_parser(argv[0]), argv, invocation)


def main(argv: Sequence[str] | None = None) -> int:
    argv = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names may not be encodable.
    try:
        settings = parse_command_line(argv)
        import_command(argv[0]).run(settings)
    except ModuleNotFoundError as error:
        if not (instructions := describe_missing_extra(error)):
            raise
        return _report_error(instructions)
    except (UserError, OSError) as error:
        return _report_error(str(error))
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "stopped", file=sys.stderr)
        return INTERRUPTED
    return 0


def _report_error(message: str) -> int:
    """Print `message` and return the exit status."""
    print(f"go-engine: {sanitise_text(message)}", file=sys.stderr)
    return 1
