"""Screens search settings without playing games: a deeper search values the move that each variant chooses.

Only the positions where the variants disagree need the deeper search, and the variants share their network
evaluations, so this costs far less than a match. It finds faults and gross effects; a default still needs its SPRT.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.core.grid import PASS
from go_engine.engine_settings import BoardSize
from go_engine.game.game import Game
from go_engine.network import bundled
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.search.analysis import Analysis
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SearchLimits
from go_engine.settings import Option, Settings
from training.benchmarks.search_variants import VARIANT_OPTION, MemoisedEvaluator, parse_variant

MAX_ABSOLUTE_VALUE = 0.8  # A game that is more lopsided than this is abandoned.
SAMPLING_TEMPERATURE = 0.8
POSITION_PROBABILITY = 0.2  # Consecutive positions are correlated, so only this fraction is used.
POSITIONS_PER_REPORT = 100


class RegretSettings(Settings, frozen=True, kw_only=True):
    """Compare the moves of several search variants with those of the first, by the values of a deeper search."""

    variants: Annotated[tuple[str, ...], VARIANT_OPTION]
    network: Annotated[Path, Option("the network of every search", "FILE")] = bundled.NETWORK
    size: BoardSize = 9
    visits: Annotated[int, Option("the visits of each variant", "N", 2)] = 100
    deep_visits: Annotated[int, Option("the visits of the first variant's search after a move", "N", 2)] = 300
    positions: Annotated[int, Option("the number of positions", "N", 2)] = 500
    seed: Annotated[int, Option("the random seed", "N", 0)] = 1


def sample_positions(evaluator: PositionEvaluator, size: int, random: np.random.Generator) -> Iterator[Game]:
    """Yield undecided positions from games that are sampled from the policy."""
    game = Game(size)
    while True:
        evaluation = evaluator.evaluate_position(game)
        logits = np.where(game.get_legal_move_mask(), evaluation.logits / SAMPLING_TEMPERATURE, -np.inf)
        move = int(np.argmax(logits + random.gumbel(size=len(logits))))
        if move == PASS or abs(evaluation.value) > MAX_ABSOLUTE_VALUE or len(game.moves) > size * size:
            game = Game(size)
            continue
        if len(game.moves) >= size // 2 and random.random() < POSITION_PROBABILITY:
            yield game.copy()
        game.play(move)


def search_position(search: Search, game: Game, visits: int) -> Analysis:
    search.clear_tree()
    search.set_root(game, symmetry=0)
    search.run(SearchLimits(visits))
    return search.get_analysis()


def main() -> None:
    settings = parse_arguments(RegretSettings)
    variants, network = list(map(parse_variant, settings.variants)), MemoisedEvaluator(settings.network)
    evaluator = PositionEvaluator(network, load_rollout_policy(bundled.ROLLOUT_POLICY))
    # Equal seeds give the variants the same symmetries, and so the same evaluations. The deeper search has others.
    searches = [Search(evaluator, variant, np.random.default_rng(settings.seed)) for variant in variants]
    deep_search = Search(evaluator, variants[0], np.random.default_rng(settings.seed + 1))
    positions = sample_positions(evaluator, settings.size, np.random.default_rng(settings.seed))
    gains = []  # For each position and variant: the winrate of its move minus that of the first variant's move.
    for count, game in enumerate(islice(positions, settings.positions), 1):
        network.evaluations.clear()
        moves = [search_position(search, game, settings.visits).candidates[0].move for search in searches]
        winrates = dict.fromkeys(moves, 0.0)
        for move in winrates if len(winrates) > 1 else ():
            game.play(move)
            winrates[move] = 1 - search_position(deep_search, game, settings.deep_visits).candidates[0].winrate
            game.undo()
        gains.append([winrates[move] - winrates[moves[0]] for move in moves])
        if count % POSITIONS_PER_REPORT == 0 or count == settings.positions:
            print(f"{count} positions. Percentage points of winrate per move, against {settings.variants[0]}:")
            for name, column in list(zip(settings.variants, 100 * np.array(gains).T, strict=True))[1:]:
                margin = 1.96 * column.std(ddof=1) / np.sqrt(count)
                print(f"  {name}: {column.mean():+.2f} ± {margin:.2f}; {np.mean(column != 0):.0%} differ", flush=True)


if __name__ == "__main__":
    main()
