"""A resumable SPRT between two search variants with one network, at equal visits.

It is cheaper than `go-engine match`, because both players and both games of an opening share their evaluations, and
because it resigns earlier. It cannot compare at equal time.
"""

import hashlib
import json
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.engine_settings import BoardSize
from go_engine.game.game import Game
from go_engine.network import bundled
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import PositionEvaluator, load_bundled_evaluator
from go_engine.search.settings import SearchLimits
from go_engine.settings import Option, Settings
from go_engine.storage import write_file
from go_engine.tournament.openings import generate_openings
from go_engine.tournament.sprt import Sprt, SprtParameters
from training.benchmarks.search_tuning import EARLY_RESIGNATION, play_pair
from training.benchmarks.search_variants import VARIANT_OPTION, MemoisedEvaluator, parse_variant

PAIRS_PER_REPORT = 5


class SprtSettings(Settings, frozen=True, kw_only=True):
    """Test whether one search variant is stronger than another at equal visits."""

    variant: Annotated[str, VARIANT_OPTION]
    baseline: Annotated[str, VARIANT_OPTION]
    out: Annotated[Path, Option("the results so far, from which the test resumes", "FILE.json")]
    network: Annotated[Path, Option("the network of both players", "FILE")] = bundled.NETWORK
    size: BoardSize = 9
    komi: Annotated[float, Option("the komi", "POINTS")] = 7.0
    visits: Annotated[int, Option("visits per move", "N", 2)] = 100
    sprt: Annotated[tuple[float, float], Option("the Elo leads of H0 and H1", ("ELO0", "ELO1"))] = (0.0, 35.0)
    seed: Annotated[int, Option("the random seed", "N", 0)] = 1


def format_result(pair_points: list[float], sprt: Sprt) -> str:
    scores = np.array(pair_points) / 2
    margin = 1.96 * scores.std(ddof=1) / np.sqrt(len(scores))
    bounds = "{:.2f} and {:.2f}".format(*sprt.parameters.bounds)
    return (
        f"{2 * len(scores)} games: {scores.mean():.1%} ± {margin:.1%}, pairs by points {sprt.pair_counts}, "
        f"log-likelihood ratio {sprt.log_likelihood_ratio:.2f} with bounds {bounds}: {sprt.accepted or 'undecided'}"
    )


def main() -> None:
    settings = parse_arguments(SprtSettings)
    variants, network = (
        [*map(parse_variant, (settings.variant, settings.baseline))],
        MemoisedEvaluator(settings.network),
    )
    digest = hashlib.sha256(settings.network.read_bytes()).hexdigest()
    conditions = repr([variants, digest, settings.size, settings.komi, settings.visits, settings.sprt, settings.seed])
    state: dict[str, Any] = (
        json.loads(settings.out.read_text()) if settings.out.exists() else {"conditions": conditions, "points": []}
    )
    if state["conditions"] != conditions:
        sys.exit(f"{settings.out} holds a test with other settings or another network")
    pair_points, sprt = state["points"], Sprt(SprtParameters(*settings.sprt))
    for points in pair_points:
        sprt.add_pair(points)
    evaluator = PositionEvaluator(network, load_rollout_policy(bundled.ROLLOUT_POLICY))
    initial_game, random = Game(settings.size, settings.komi), np.random.default_rng(settings.seed)
    openings = islice(generate_openings(initial_game, load_bundled_evaluator(), random), len(pair_points), None)
    while not sprt.accepted:
        network.evaluations.clear()
        limits, seed = SearchLimits(settings.visits), settings.seed + len(pair_points)
        first, second = (Engine(evaluator, each, limits, resignation=EARLY_RESIGNATION, seed=seed) for each in variants)
        pair_points.append(2 * play_pair(first, second, next(openings)))
        sprt.add_pair(pair_points[-1])
        write_file(settings.out, json.dumps(state).encode())
        if len(pair_points) % PAIRS_PER_REPORT == 0 and not sprt.accepted:
            print(format_result(pair_points, sprt), flush=True)
    print(format_result(pair_points, sprt))


if __name__ == "__main__":
    main()
