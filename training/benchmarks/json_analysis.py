"""Measures the processor time of a whole game's analysis through the JSON protocol, inside and outside the search."""

import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from go_engine.commands.parser import parse_arguments
from go_engine.core.grid import unpack_move
from go_engine.engine_settings import EngineSettings
from go_engine.game.coordinates import COLOUR_LETTERS, format_point
from go_engine.search.mcts import Search
from go_engine.search.players import Engine
from go_engine.search.warmup import warm_up_kernels
from go_engine.settings import Option, Settings
from go_engine.sgf import read_first_game
from gtp.json_analysis.server import AnalysisServer, JsonStreams
from gtp.parameters import Parameters

KATRAIN_FIELDS = {"includeOwnership": True, "includeMovesOwnership": True, "includePolicy": True}


class BenchmarkSettings(Settings, frozen=True, kw_only=True):
    """Measure the processor time of a whole game's analysis through the JSON protocol, on one thread."""

    game: Annotated[Path, Option("a game without setup stones", "FILE.sgf", positional=True)]
    visits: Annotated[int, Option("visits per position", "N", 1)] = 100
    network: Annotated[Path | None, Option("the network", "FILE", default_text="the bundled network")] = None


class Stopwatch:
    """Adds up the processor time of the calls to the functions that it wraps."""

    seconds = 0.0

    def wrap_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_function(*arguments: Any) -> Any:
            start = time.process_time()
            result = function(*arguments)
            self.seconds += time.process_time() - start
            return result

        return call_function


def build_queries(path: Path) -> dict[str, list[dict[str, Any]]]:
    """Return the queries with which a script and KaTrain would analyse every position of a game."""
    record, _ = read_first_game(path)
    moves = [(COLOUR_LETTERS[colour], format_point(point)) for colour, point in map(unpack_move, record.moves)]
    common = {"id": "game", "rules": "japanese", "boardXSize": record.size, "boardYSize": record.size}
    turns = range(len(moves) + 1)
    return {
        "one query": [common | {"moves": moves, "analyzeTurns": list(turns)}],
        "KaTrain's queries": [common | KATRAIN_FIELDS | {"moves": moves[:turn]} for turn in turns],
    }


def measure_queries(engine: Engine, queries: list[dict[str, Any]], visits: int, search_stopwatch: Stopwatch) -> str:
    output, search_stopwatch.seconds = io.BytesIO(), 0.0
    engine.search.clear_tree()
    lines = io.BytesIO("".join(f"{json.dumps(query)}\n" for query in queries).encode())
    start = time.process_time()
    AnalysisServer(JsonStreams(lines, output), engine, Parameters(max_visits=visits), "").serve()
    seconds, replies = time.process_time() - start, output.getvalue().splitlines()
    assert all(json.loads(reply)["rootInfo"]["visits"] == visits for reply in replies)
    return (
        f"{len(replies)} positions in {seconds:.2f} s ({len(replies) * visits / seconds:.0f} visits a second), "
        f"of which {1000 * (seconds - search_stopwatch.seconds) / len(replies):.2f} ms a position outside the search"
    )


def main() -> None:
    settings = parse_arguments(BenchmarkSettings)
    engine, stopwatch = EngineSettings(network=settings.network, threads=1).build_engine(), Stopwatch()
    warm_up_kernels(engine.position_evaluator)
    # The evaluation of the root is a visit too.
    for owner, name in (Search, "run"), (engine.position_evaluator, "evaluate_position"):
        setattr(owner, name, stopwatch.wrap_function(getattr(owner, name)))
    for name, queries in build_queries(settings.game).items():
        print(f"{name}: {measure_queries(engine, queries, settings.visits, stopwatch)}")


if __name__ == "__main__":
    main()
