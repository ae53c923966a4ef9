"""Measures the final score against recorded results, and generates amateur games with results for that purpose."""

import json
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np

from data.dataset import SPLITS, Dataset
from go_engine.commands.parser import parse_subcommand
from go_engine.core.grid import BLACK, PASS, RESIGN, WHITE, unpack_move
from go_engine.game.coordinates import format_point, format_score
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.game.rules import CHINESE, RULE_SETS
from go_engine.network.loader import load_playing_evaluator
from go_engine.search.final_status import estimate_final_status
from go_engine.search.players import Engine, Player
from go_engine.search.position_evaluator import PositionEvaluator, load_bundled_evaluator
from go_engine.search.settings import ResignationSettings, SearchLimits, SearchSettings
from go_engine.settings import Option, Settings
from go_engine.sgf import build_sgf_game, get_record_rules, read_first_game, write_sgf
from gtp.client import GtpPlayer, GtpReferee

JAPANESE = RULE_SETS["japanese"]
CHINESE_KOMI = 7.5  # A dataset has no rules, and games with this komi were scored by area.
BOARD_SIZES = (9, 13, 9, 19, 9, 13, 9, 9, 13, 9)
# The probability that GNU Go plays each colour, by board size. It is slow on large boards.
GNUGO_PROBABILITIES = {9: 0.4, 13: 0.15, 19: 0.03}
OPENING_MOVE_COUNT = 4  # The engine plays these for both colours, because GNU Go's openings hardly vary.
KATAGO_VISITS = 16


class MeasureSettings(Settings, frozen=True, kw_only=True):
    """Compare the final score with each game's recorded margin."""

    games: Annotated[
        Path, Option("a dataset, scored under Japanese rules, or a directory of SGF files", positional=True)
    ]
    split: Annotated[str, Option("the games of a dataset to score", choices=SPLITS)] = "all"
    network: Annotated[Path | None, Option("a network file to use instead of the bundled one", "FILE")] = None


class GenerateSettings(Settings, frozen=True, kw_only=True):
    """Write finished games on whose winner GNU Go and KataGo agree. The recorded margin is GNU Go's."""

    directory: Annotated[Path, Option("the output directory, which must not exist", positional=True)]
    katago: Annotated[str, Option("the command line of `katago analysis`", "COMMAND")]
    gnugo: Annotated[str, Option("the GNU Go executable", "PROGRAM")] = "gnugo"
    games: Annotated[int, Option("the number of games", "N", 1)] = 300
    seed: Annotated[int, Option("the seed of the first game", "N", 0)] = 0


def load_scored_games(path: Path, split: str) -> Iterator[tuple[Game, float]]:
    """Yield the games of a dataset or a directory of SGF files that have a margin, each with that margin."""
    if path.is_dir():
        for record, _ in map(read_first_game, sorted(path.glob("*.sgf"))):
            if record.margin is not None:
                yield Game.from_record(record, get_record_rules(record) or CHINESE), record.margin
        return
    dataset = Dataset.load(path)
    for index in dataset.get_split_indices(split):
        metadata = dataset.games[index]
        if not np.isnan(metadata["margin"] + metadata["komi"]) and metadata["komi"] != CHINESE_KOMI:
            stones, moves = dataset.get_stones_and_moves(index)
            record = GameRecord(int(metadata["size"]), float(metadata["komi"]), stones.tolist(), moves.tolist())
            yield Game.from_record(record, JAPANESE), float(metadata["margin"])


def play_amateur_game(game: Game, position_evaluator: PositionEvaluator, gnugo: GtpPlayer, seed: int) -> Game:
    """Play `game` to its end, or to a move limit. Each colour is GNU Go or the engine at a level from 2 to 5."""
    random = np.random.default_rng(seed)
    settings, level = SearchSettings(tree_megabytes=1), int(random.integers(2, 6))
    engine = Engine(position_evaluator, settings, SearchLimits(1), level, ResignationSettings(0), seed)
    players: dict[int, Player] = {
        colour: gnugo if random.random() < GNUGO_PROBABILITIES[game.size] else engine for colour in (BLACK, WHITE)
    }
    gnugo.start_game()
    while not game.is_over and len(game.moves) < 3 * game.size**2:
        move = (players[game.to_move] if len(game.moves) >= OPENING_MOVE_COUNT else engine).choose_move(game)
        game.play(PASS if move == RESIGN else move, strict=False)
    return game


def format_katago_query(game: Game, visits: int) -> dict[str, object]:
    """Return the analysis query for a game without setup stones. The response's scores are Black's."""
    moves = [["B" if colour == BLACK else "W", format_point(point)] for colour, point in map(unpack_move, game.moves)]
    return {
        "id": "score",
        "moves": moves,
        "rules": game.rules.name,
        "komi": game.komi,
        "boardXSize": game.size,
        "boardYSize": game.size,
        "maxVisits": visits,
        "overrideSettings": {"reportAnalysisWinratesAs": "BLACK"},
    }


def query_katago_margin(katago: "subprocess.Popen[str]", game: Game) -> float:
    """Return KataGo's score lead for Black before the final passes, after which it would keep the dead stones."""
    assert katago.stdin and katago.stdout
    query = format_katago_query(game.copy_at_move(len(game.moves) - int(game.board.passes)), KATAGO_VISITS)
    print(json.dumps(query), file=katago.stdin, flush=True)
    return float(json.loads(katago.stdout.readline())["rootInfo"]["scoreLead"])


def generate_games(settings: GenerateSettings) -> None:
    settings.directory.mkdir(parents=True)
    position_evaluator, game_count = load_bundled_evaluator(), 0
    pipe = subprocess.PIPE
    with subprocess.Popen(shlex.split(settings.katago), stdin=pipe, stdout=pipe, text=True) as katago:
        for seed in count(settings.seed):
            rules, komi = (JAPANESE, 6.5) if seed // len(BOARD_SIZES) % 2 else (CHINESE, CHINESE_KOMI)
            options = f"--mode gtp --level 0 --never-resign --positional-superko --{rules.name}-rules --seed {seed + 1}"
            with closing(GtpPlayer([settings.gnugo, *options.split()], "GNU Go")) as gnugo:
                game = Game(BOARD_SIZES[seed % len(BOARD_SIZES)], komi, rules)
                play_amateur_game(game, position_evaluator, gnugo, seed)
                gnugo.sync_position(game)
                gnugo.engine.send_command("level 10")
                margin = GtpReferee(gnugo).get_margin(game)
            if game.is_over and margin * query_katago_margin(katago, game) > 0:
                record = game.to_record()
                record.properties["RE"] = format_score(margin)
                write_sgf(build_sgf_game(record), settings.directory / f"{seed:06}.sgf")
                game_count += 1
            if game_count >= settings.games:
                return


def measure_scores(settings: MeasureSettings) -> None:
    position_evaluator = load_bundled_evaluator()
    if settings.network:
        network = load_playing_evaluator(settings.network)
        position_evaluator = PositionEvaluator(network, position_evaluator.rollout_policy)
    margins, expected_margins = np.transpose(
        [
            (estimate_final_status(game, position_evaluator).score.margin, expected_margin)
            for game, expected_margin in load_scored_games(settings.games, settings.split)
        ]
    )
    for label, is_correct in (
        ("correct winner", np.sign(margins) == np.sign(expected_margins)),
        ("within 2 points", np.abs(margins - expected_margins) <= 2),
        ("exact", margins == expected_margins),
    ):
        print(f"{label}: {is_correct.sum()} of {len(margins)} ({is_correct.mean():.1%})")


def main() -> None:
    match parse_subcommand(__doc__, {"measure": MeasureSettings, "generate": GenerateSettings}):
        case MeasureSettings() as settings:
            measure_scores(settings)
        case GenerateSettings() as settings:
            generate_games(settings)


if __name__ == "__main__":
    main()
