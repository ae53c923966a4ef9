"""Compares this engine's raw outputs for one of KataGo's networks with those of KataGo's `kata-raw-nn`."""

import hashlib
import json
import re
import shelve
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from data.dataset import Dataset
from go_engine.commands.parser import parse_arguments
from go_engine.core.arrays import Array
from go_engine.core.grid import PASS, get_colour_sign
from go_engine.core.symmetry import SYMMETRY_COUNT
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.katago_rules import describe_rules
from go_engine.game.record import GameRecord
from go_engine.game.rules import RULE_SETS
from go_engine.network.katago_backend import load_katago_evaluator
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.settings import Option, Settings
from gtp.analysis_report import get_point_grid
from gtp.client import GtpProcess, list_position_commands
from training.benchmarks.peer_engines import build_katago_command

BOARD_SIZES = 9, 13, 19
RULE_NAMES = "chinese", "japanese"
MIN_SAME_MOVE_FRACTION, MAX_MEAN_LEAD_ERROR = 0.98, 0.2
TIMEOUT_SECONDS = 600
# From 1.19, `kata-raw-nn` mixes in the optimistic policy by default. The caches would take 100 MB, and go unused.
RAW_SETTINGS = "rootPolicyOptimism=0,nnCacheSizePowerOfTwo=8,nnMutexPoolSizePowerOfTwo=4"


class ParitySettings(Settings, frozen=True, kw_only=True):
    """Evaluate positions of recorded games on 9x9, 13x13 and 19x19, under Chinese and Japanese rules."""

    games: Annotated[Path, Option("a dataset with games of all three sizes", positional=True)]
    network: Annotated[Path, Option("one of KataGo's networks", positional=True)]
    katago: Annotated[Path, Option("the KataGo executable", "PROGRAM")]
    positions: Annotated[int, Option("the number of positions", "N", len(BOARD_SIZES) * len(RULE_NAMES))] = 500
    cache: Annotated[Path | None, Option("a file that keeps KataGo's replies for later runs", "FILE")] = None
    seed: Annotated[int, Option("selects the positions", "N", 0)] = 0


class Difference(NamedTuple):
    """How far this engine's outputs for one position are from KataGo's."""

    has_same_move: bool
    lead: float
    winrate: float
    policy: float  # The total variation distance.
    ownership: float  # The maximum over the points.


def sample_positions(dataset: Dataset, count: int, seed: int) -> list[Game]:
    """Return positions at uniformly random moves, divided equally among the board sizes and the rule sets."""
    random, cases, positions = np.random.default_rng(seed), list(product(BOARD_SIZES, RULE_NAMES)), []
    for index in range(count):
        size, rule_name = cases[index % len(cases)]
        game_indices = np.flatnonzero((dataset.games["size"] == size) & ~np.isnan(dataset.games["komi"]))
        if not len(game_indices):
            raise UserError(f"the dataset has no {size}x{size} game with a komi")
        game_index = int(random.choice(game_indices))
        metadata, (stones, moves) = dataset.games[game_index], dataset.get_stones_and_moves(game_index)
        komi = round(2 * float(metadata["komi"])) / 2  # KataGo accepts no other values.
        record = GameRecord(size, komi, stones.tolist(), moves.tolist(), int(metadata["handicap"]))
        positions.append(Game.from_record(record, RULE_SETS[rule_name], move_count=int(random.integers(len(moves)))))
    return positions


def start_katago(program: Path, network: Path) -> GtpProcess:
    return GtpProcess(build_katago_command(program.absolute(), network, 1, RAW_SETTINGS), TIMEOUT_SECONDS)


def list_query_commands(game: Game, symmetry: int) -> list[str]:
    rules_command = f"kata-set-rules {json.dumps(describe_rules(game.rules))}"
    return ["clear_board", rules_command, *list_position_commands(game), f"kata-raw-nn {symmetry}"]


def query_katago(process: GtpProcess, commands: Sequence[str]) -> dict[str, Array]:
    """Send `commands`, of which the last is `kata-raw-nn`, and return the fields of its reply."""
    replies = [process.send_command(command) for command in commands]
    fields = re.findall(r"([a-z]\w+)((?:\s+(?:NAN|-?\d\S*))+)", replies[-1])
    return {name: np.array(values.split(), float) for name, values in fields}


def compare_outputs(evaluator: PositionEvaluator, game: Game, symmetry: int, reply: dict[str, Array]) -> Difference:
    evaluation, white_sign = evaluator.evaluate_position(game, symmetry), -get_colour_sign(game.to_move)
    points = get_point_grid(game.size).ravel()
    moves = np.append(points, PASS)
    logits = np.where(game.get_legal_move_mask(), evaluation.logits, -np.inf)[moves]
    policy = np.exp(logits - np.logaddexp.reduce(logits))
    expected_policy = np.nan_to_num(np.concatenate([reply["policy"], reply["policyPass"]]))  # NAN marks illegal moves.
    return Difference(
        bool(expected_policy[policy.argmax()] == expected_policy.max()),
        abs(white_sign * evaluation.score - reply["whiteLead"].item()),
        abs(white_sign * evaluation.value - (reply["whiteWin"] - reply["whiteLoss"]).item()) / 2,
        np.abs(policy - expected_policy).sum() / 2,
        np.abs(white_sign * evaluation.ownership[points] - reply["whiteOwnership"]).max(),
    )


def measure_differences(settings: ParitySettings, positions: list[Game], cache_path: Path) -> list[Difference]:
    evaluator, differences = PositionEvaluator(load_katago_evaluator(settings.network), np.zeros(0)), []
    file_digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in (settings.katago, settings.network)]
    with shelve.open(cache_path) as replies, ExitStack() as stack:
        get_process = cache(lambda: stack.enter_context(closing(start_katago(settings.katago, settings.network))))
        for index, game in enumerate(positions):
            symmetry = index // (len(BOARD_SIZES) * len(RULE_NAMES)) % SYMMETRY_COUNT
            commands = list_query_commands(game, symmetry)
            key = hashlib.sha256(json.dumps([file_digests, commands]).encode()).hexdigest()
            if key not in replies:
                replies[key] = query_katago(get_process(), commands)
            differences.append(compare_outputs(evaluator, game, symmetry, replies[key]))
    return differences


def format_row(label: str, differences: list[Difference]) -> str:
    same_moves, leads, winrates, policies, _ = np.array(differences).T
    return (
        f"| {label} | {len(differences)} | {same_moves.mean():.1%} | {leads.mean():.4f} | {leads.max():.3f} "
        f"| {winrates.mean():.5f} | {policies.mean():.5f} |"
    )


def main() -> None:
    settings = parse_arguments(ParitySettings)
    positions = sample_positions(Dataset.load(settings.games), settings.positions, settings.seed)
    with tempfile.TemporaryDirectory() as directory:
        differences = measure_differences(settings, positions, settings.cache or Path(directory, "replies"))
    print("| Positions | Count | Same best move | Mean lead error | Largest | Mean winrate error | Policy distance |")
    print("|---" * 7 + "|")
    labels = [f"{game.size}x{game.size}, {game.rules.name}" for game in positions]
    for label in dict.fromkeys(labels):
        print(format_row(label, [each for each, other in zip(differences, labels, strict=True) if other == label]))
    print(format_row("All", differences))
    same_move_fraction, mean_lead_error, *_ = np.mean(differences, 0)
    if same_move_fraction < MIN_SAME_MOVE_FRACTION or mean_lead_error >= MAX_MEAN_LEAD_ERROR:
        raise SystemExit(f"failed: expected {MIN_SAME_MOVE_FRACTION:.0%} and a lead error below {MAX_MEAN_LEAD_ERROR}")


if __name__ == "__main__":
    main()
