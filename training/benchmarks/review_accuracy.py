"""Measures the review against KataGo on amateur-level games, its marks in professional games, and its duration.

The output directory caches the games, KataGo's labels and the reviews, so a run resumes, and a run after a change of
the engine repeats only the reviews.
"""

import hashlib
import json
import shlex
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import go_engine
from data.dataset import SPLITS, Dataset
from go_engine.commands.parser import parse_arguments
from go_engine.core.arrays import Array
from go_engine.core.grid import MAX_SIZE, get_colour_sign, unpack_move
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.game.rules import RULE_SETS
from go_engine.review.sources import read_source_game
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import load_bundled_evaluator
from go_engine.search.settings import ResignationSettings, SearchLimits, SearchSettings
from go_engine.settings import Option, Settings
from go_engine.sgf import build_sgf_game, write_sgf
from go_engine.storage import lock_directory, write_file
from go_engine.tournament.ratings import compute_score_interval
from gtp.client import GO_ENGINE_COMMAND
from training.benchmarks.scoring import CHINESE_KOMI, format_katago_query

AMATEUR_LEVELS = 3, 4, 5
MAX_AMATEUR_MOVES = 250  # This is also the length of the timed review.
MIN_PROFESSIONAL_MOVES = 150
POSITIONS_PER_QUERY = 16  # An interrupted run loses at most this many labels.
CONFIRMED_LOSS = 3.0
LARGE_LOSS = 10.0


class ReviewAccuracySettings(Settings, frozen=True, kw_only=True):
    """Measure the precision, the recall and the duration of `go-engine review`."""

    dataset: Annotated[Path, Option("a dataset of professional games", "FILE.h5", positional=True)]
    katago: Annotated[str, Option("the command line of `katago analysis`", "COMMAND")]
    output_directory: Annotated[Path, Option("the cache of games, labels and reviews", "DIR", name="out")]
    split: Annotated[str, Option("the games of the dataset to choose from", choices=SPLITS)] = "all"
    game_count: Annotated[int, Option("the number of games of each kind", "N", 1, name="games")] = 10
    reference_visits: Annotated[int, Option("KataGo's visits per position", "N", 1)] = 200
    review_options: Annotated[str, Option("options for `go-engine review`", "TEXT")] = "--threads 2"


@dataclass(frozen=True)
class Agreement:
    """Counts of moves. A move is found if the review marks it, whether or not it is among the listed worst."""

    listed_count: int
    confirmed_count: int  # Of the listed moves, those that lose at least CONFIRMED_LOSS by the reference.
    large_loss_count: int
    found_count: int


def compare_losses(reviews: Sequence[dict[str, Any]], reference_losses: Sequence[Array]) -> Agreement:
    """`reviews` are outputs of `review --json`, and `reference_losses` has one value for each of their moves."""
    losses = np.concatenate(reference_losses)
    is_listed = np.array([move["number"] in review["worst"] for review in reviews for move in review["moves"]])
    is_marked = np.array([move["points_lost"] > 0 for review in reviews for move in review["moves"]])
    masks = is_listed, is_listed & (losses >= CONFIRMED_LOSS), losses > LARGE_LOSS, is_marked & (losses > LARGE_LOSS)
    return Agreement(*(int(mask.sum()) for mask in masks))


def play_amateur_game(seed: int) -> GameRecord:
    level, game = AMATEUR_LEVELS[seed % len(AMATEUR_LEVELS)], Game()
    settings = SearchSettings(tree_megabytes=1)
    engine = Engine(load_bundled_evaluator(), settings, SearchLimits(1), level, ResignationSettings(0), seed)
    while not game.is_over and len(game.moves) < MAX_AMATEUR_MOVES:
        game.play(engine.choose_move(game))
    return game.to_record()


def iterate_professional_games(path: Path, split: str) -> Iterator[GameRecord]:
    dataset = Dataset.load(path)
    for index in np.random.default_rng(0).permutation(dataset.get_split_indices(split)):
        size, komi = int(dataset.games[index]["size"]), float(dataset.games[index]["komi"])
        stones, moves = dataset.get_stones_and_moves(index)
        if size == MAX_SIZE and komi > 0 and not len(stones) and len(moves) >= MIN_PROFESSIONAL_MOVES:
            rules = RULE_SETS["chinese" if komi == CHINESE_KOMI else "japanese"]
            yield GameRecord(size, komi, moves=moves.tolist(), properties={"RU": rules.sgf_name})


class Benchmark:
    def __init__(self, settings: ReviewAccuracySettings, exit_stack: ExitStack) -> None:
        self.settings, self.exit_stack = settings, exit_stack

    def list_amateur_games(self) -> list[Path]:
        """Games that exist are kept, so that the labels stay valid when the engine changes."""
        paths = [self.settings.output_directory / f"amateur-{seed}.sgf" for seed in range(self.settings.game_count)]
        for seed, path in enumerate(paths):
            if not path.exists():
                write_sgf(build_sgf_game(play_amateur_game(seed)), path)
        return paths

    def list_professional_games(self) -> list[Path]:
        settings, paths = self.settings, []
        for record in islice(iterate_professional_games(settings.dataset, settings.split), settings.game_count):
            contents = build_sgf_game(record).serialise()
            paths.append(settings.output_directory / f"professional-{_compute_digest(contents)}.sgf")
            write_file(paths[-1], contents)
        return paths

    def load_review(self, game_path: Path) -> dict[str, Any]:
        """Return the output of `review --json`, with the command's duration under the key `seconds`."""
        options = shlex.split(self.settings.review_options)
        cache_path = self._get_cache_path("reviews", game_path.read_bytes(), self._engine_digest, options)
        if not cache_path.exists():
            subprocess.run([*GO_ENGINE_COMMAND, "warmup"], stdout=subprocess.DEVNULL, check=True)
            start_time = time.monotonic()
            output = subprocess.check_output([*GO_ENGINE_COMMAND, "review", str(game_path), "--json", *options])
            write_file(cache_path, json.dumps(json.loads(output) | {"seconds": time.monotonic() - start_time}).encode())
        review: dict[str, Any] = json.loads(cache_path.read_bytes())
        return review

    def load_reference_losses(self, game_path: Path) -> Array:
        """Return the points that each move loses: the change in KataGo's lead for the player who made it."""
        game, leads = read_source_game(game_path).game, []
        for turns in batched(range(len(game.moves) + 1), POSITIONS_PER_QUERY):
            query = format_katago_query(game, self.settings.reference_visits) | {"analyzeTurns": turns}
            cache_path = self._get_cache_path("labels", query, self.settings.katago)
            if not cache_path.exists():
                write_file(cache_path, json.dumps(self._query_leads(query, turns)).encode())
            leads += json.loads(cache_path.read_bytes())
        losses: Array = -np.diff(leads) * [get_colour_sign(unpack_move(move)[0]) for move in game.moves]
        return losses

    def _query_leads(self, query: dict[str, object], turns: Sequence[int]) -> list[float]:
        katago, leads = self._katago, {}
        assert katago.stdin and katago.stdout
        print(json.dumps(query), file=katago.stdin, flush=True)
        for _ in turns:
            line = katago.stdout.readline()
            if "rootInfo" not in line:
                raise SystemExit(f"--katago answered {line.strip() or 'nothing'}")
            response = json.loads(line)
            leads[response["turnNumber"]] = response["rootInfo"]["scoreLead"]
        return [leads[turn] for turn in turns]

    @cached_property
    def _katago(self) -> "subprocess.Popen[str]":
        command, pipe = shlex.split(self.settings.katago), subprocess.PIPE
        return self.exit_stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))

    @cached_property
    def _engine_digest(self) -> str:
        """Covers the engine's sources, the bundled weights and any file that the review options name."""
        package_files = sorted(Path(go_engine.__file__).parent.rglob("*"))
        paths = [path for path in package_files if path.suffix in (".py", ".onnx", ".npz")]
        paths += [Path(word) for word in shlex.split(self.settings.review_options) if Path(word).is_file()]
        return _compute_digest([_compute_digest(path.read_bytes()) for path in paths])

    def _get_cache_path(self, kind: str, *key: object) -> Path:
        return self.settings.output_directory / kind / f"{_compute_digest(key)}.json"


def _compute_digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()[:16]


def _format_fraction(part_count: int, total_count: int) -> str:
    if not total_count:
        return "0 of 0"
    low, high = compute_score_interval(part_count, total_count)
    return f"{part_count} of {total_count} ({part_count / total_count:.1%}; 95% interval {low:.0%} to {high:.0%})"


def run_benchmark(settings: ReviewAccuracySettings) -> None:
    with lock_directory(settings.output_directory), ExitStack() as exit_stack:
        benchmark = Benchmark(settings, exit_stack)
        amateur_paths = benchmark.list_amateur_games()
        reviews = [benchmark.load_review(path) for path in amateur_paths]
        if durations := [review["seconds"] for review in reviews if len(review["moves"]) == MAX_AMATEUR_MOVES]:
            print(
                f"{MAX_AMATEUR_MOVES}-move review: median {np.median(durations):.0f} s, maximum {max(durations):.0f} s"
            )
        moves = [move for path in benchmark.list_professional_games() for move in benchmark.load_review(path)["moves"]]
        marked_count = sum(move["points_lost"] > 0 for move in moves)
        print(f"professional moves marked: {_format_fraction(marked_count, len(moves))}", flush=True)
        agreement = compare_losses(reviews, [benchmark.load_reference_losses(path) for path in amateur_paths])
    precision = _format_fraction(agreement.confirmed_count, agreement.listed_count)
    recall = _format_fraction(agreement.found_count, agreement.large_loss_count)
    print(f"listed mistakes that lose at least {CONFIRMED_LOSS:g} points by KataGo: {precision}")
    print(f"KataGo's losses over {LARGE_LOSS:g} points that are marked: {recall}")


if __name__ == "__main__":
    run_benchmark(parse_arguments(ReviewAccuracySettings))
