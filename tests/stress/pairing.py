"""Compares adaptive pairing with a round robin by simulation: the widths of the intervals, and their coverage."""

from collections import Counter
from itertools import islice
from typing import Annotated, NamedTuple

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.core.arrays import Array
from go_engine.settings import Option, Settings
from go_engine.tournament.ratings import ELO_PER_LOGIT, Z_95, PairResult, compute_win_probabilities, fit_rating_model
from go_engine.tournament.runner import MAX_DEFAULT_PARALLEL_GAMES
from go_engine.tournament.schedule import AdaptiveSchedule, Schedule
from go_engine.tournament.standings import GameResult, Standings
from tests.stress.ratings import PairModel, simulate_results


class PairingSettings(Settings, frozen=True, kw_only=True):
    """Compare adaptive pairing with a round robin by simulation."""

    players: Annotated[int, Option("the number of players", "N", 3)] = 20
    spread: Annotated[float, Option("the range over which the players are evenly spaced", "ELO", 0)] = 2000
    games: Annotated[int, Option("the round robin's games per pairing", "N", 2)] = 10
    fraction: Annotated[float, Option("each player's adaptive games, relative to the round robin", "F", 0.01)] = 0.5
    parallel: Annotated[int, Option("the number of games in progress", "N", 1)] = MAX_DEFAULT_PARALLEL_GAMES
    runs: Annotated[int, Option("the number of simulated tournaments", "N", 2)] = 1000
    seed: Annotated[int, Option("the random seed", "N", 0)] = 0


class Accuracy(NamedTuple):
    """Measurements of one tournament. Neighbours are adjacent in true strength, and widths are 95% half-widths."""

    game_count: float
    neighbour_width: float  # the median
    anchor_width: float  # the median
    neighbour_coverage: float
    anchor_coverage: float


def sample_true_elos(settings: PairingSettings, random: np.random.Generator) -> Array:
    """Return [run, player]. The order is random, so the anchor, which is player 0, can have any strength."""
    return random.permuted(np.tile(np.linspace(0, settings.spread, settings.players), (settings.runs, 1)), axis=1)


def simulate_adaptive_run(
    schedule: AdaptiveSchedule, true_elos: Array, parallel_game_count: int, random: np.random.Generator
) -> Counter[PairResult]:
    """Keep `parallel_game_count` games in progress, as the runner does. They finish in random order."""
    probabilities = compute_win_probabilities(true_elos / ELO_PER_LOGIT)
    standings = Standings([""] * schedule.player_count)
    missing_keys = schedule.iterate_missing_keys(standings)
    running_keys = list(islice(missing_keys, parallel_game_count))
    while running_keys:
        key = running_keys.pop(int(random.random() * len(running_keys)))
        result = "B+R" if random.random() < probabilities[key[1:]] else "W+R"
        standings.add_result(GameResult(1, *key, result, "", [], 0, (0, 0), (0, 0)))
        running_keys += islice(missing_keys, 1)
    return standings.pair_counts


def measure_accuracy(pair_counts: Counter[PairResult], true_elos: Array) -> Accuracy:
    model = fit_rating_model(pair_counts, len(true_elos), anchor_elo=true_elos[0])
    order, errors = np.argsort(true_elos), model.elos - true_elos
    neighbour_widths, anchor_widths = Z_95 * model.deviations[order[:-1], order[1:]], Z_95 * model.deviations[0, 1:]
    return Accuracy(
        2 * pair_counts.total(),
        np.median(neighbour_widths),
        np.median(anchor_widths),
        np.mean(abs(np.diff(errors[order])) <= neighbour_widths),
        np.mean(abs(errors[1:]) <= anchor_widths),
    )


def compare_pairings(settings: PairingSettings) -> tuple[Array, Array]:
    """Return the `Accuracy` of each run, for the round robin and for adaptive pairing."""
    random = np.random.default_rng(settings.seed)
    true_elos, schedule = sample_true_elos(settings, random), Schedule(settings.players, settings.games)
    round_robins = [simulate_results(schedule, elos, PairModel(), random) for elos in true_elos.tolist()]
    games_per_player = round(settings.fraction * settings.games * (settings.players - 1))
    adaptive_runs = [
        simulate_adaptive_run(AdaptiveSchedule(settings.players, games_per_player), elos, settings.parallel, random)
        for elos in true_elos
    ]
    first, second = (np.array(list(map(measure_accuracy, runs, true_elos))) for runs in (round_robins, adaptive_runs))
    return first, second


def main() -> None:
    results = compare_pairings(parse_arguments(PairingSettings))
    for name, runs in zip(["round robin", "adaptive"], results, strict=True):
        mean, error = Accuracy(*runs.mean(axis=0)), Accuracy(*Z_95 * runs.std(axis=0, ddof=1) / np.sqrt(len(runs)))
        print(
            f"{name}: {mean.game_count:.0f} games, at most {runs[:, 0].max() / results[0][0, 0]:.1%} of a round robin\n"
            f"  between neighbours: median ±{mean.neighbour_width:.1f} Elo, "
            f"coverage {mean.neighbour_coverage:.1%} ± {error.neighbour_coverage:.1%}\n"
            f"  from the anchor: median ±{mean.anchor_width:.1f} Elo, "
            f"coverage {mean.anchor_coverage:.1%} ± {error.anchor_coverage:.1%}"
        )


if __name__ == "__main__":
    main()
