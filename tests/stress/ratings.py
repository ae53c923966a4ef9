"""Simulates players of known strength to measure the coverage of rating intervals and the SPRT's error rates."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from go_engine.tournament.ratings import (
    PairResult,
    compute_effective_score,
    compute_elo_interval,
    compute_score_interval,
    fit_rating_model,
)
from go_engine.tournament.schedule import GAUNTLET, ROUND_ROBIN, Schedule
from go_engine.tournament.sprt import H0, H1, Sprt, SprtParameters


@dataclass(frozen=True)
class PairModel:
    """The correlation between the two games of a pair. In every model the expected score follows the Elo formula."""

    colour_decided_fraction: float = 0.0  # Pairs in which one colour wins both games, between equal players.
    repeated_fraction: float = 0.0  # Pairs in which the first player gets the same result in both games.
    draw_fraction: float = 0.0  # Drawn games, between equal players.

    def sample_pair_points(self, elo_difference: float, pair_count: int, random: np.random.Generator) -> list[float]:
        expected_score = 1 / (1 + 10 ** (-elo_difference / 400))
        first, second, pair_type = random.random((3, pair_count))
        second = np.where(
            pair_type < self.colour_decided_fraction,
            1 - first,
            np.where(pair_type > 1 - self.repeated_fraction, first, second),
        )
        draw_half_width = self.draw_fraction * min(expected_score, 1 - expected_score)
        samples = np.stack([first, second])
        is_win, is_not_loss = samples < expected_score - draw_half_width, samples < expected_score + draw_half_width
        return (is_win / 2 + is_not_loss / 2).sum(axis=0).tolist()


PAIR_MODELS = {
    "independent games": PairModel(),
    "openings favour a colour": PairModel(colour_decided_fraction=0.4),
    "openings favour a player": PairModel(repeated_fraction=0.3),
    "20% draws": PairModel(draw_fraction=0.2),
}
SCHEDULES = {  # name: (schedule, Elo range from which strengths are sampled)
    "2 players, 40 games": (Schedule(2, 40), 300),
    "2 players, 200 games": (Schedule(2, 200), 300),
    "5 players, 20 games per pairing": (Schedule(5, 20, ROUND_ROBIN), 600),
    "10 players, 4 games per pairing": (Schedule(10, 4, ROUND_ROBIN), 600),
    "gauntlet of 5, 60 games per pairing": (Schedule(5, 60, GAUNTLET), 400),
}


def simulate_results(
    schedule: Schedule, true_elos: Sequence[float], model: PairModel, random: np.random.Generator
) -> Counter[PairResult]:
    return Counter(
        PairResult(first, second, 2, points)
        for first, second in schedule.pairings
        for points in model.sample_pair_points(
            true_elos[first] - true_elos[second], schedule.games_per_pairing // 2, random
        )
    )


def measure_tournament_coverage(
    schedule: Schedule, elo_range: float, model: PairModel, run_count: int, random: np.random.Generator
) -> float:
    is_covered = []
    for _ in range(run_count):
        true_elos = random.uniform(0, elo_range, schedule.player_count).tolist()
        model_fit = fit_rating_model(
            simulate_results(schedule, true_elos, model, random), schedule.player_count, anchor_elo=true_elos[0]
        )
        ratings = list(map(model_fit.get_rating, range(schedule.player_count)))
        is_covered += [
            bool(estimate and estimate.low <= elo <= estimate.high)
            for estimate, elo in zip(ratings[1:], true_elos[1:], strict=True)
        ]
    return float(np.mean(is_covered))


def measure_match_coverage(game_count: int, model: PairModel, run_count: int, random: np.random.Generator) -> float:
    is_covered = []
    for elo_difference in random.uniform(-300, 300, run_count):
        low, high = compute_elo_interval(
            *compute_effective_score(simulate_results(Schedule(2, game_count), [elo_difference, 0], model, random))
        )
        is_covered.append(low <= elo_difference <= high)
    return float(np.mean(is_covered))


def simulate_sprt(
    parameters: SprtParameters, elo_difference: float, model: PairModel, random: np.random.Generator
) -> Sprt:
    sprt = Sprt(parameters)
    while not sprt.accepted:
        for points in model.sample_pair_points(elo_difference, 50, random):
            sprt.add_pair(points)
    return sprt


def describe_errors(parameters: SprtParameters, model: PairModel, run_count: int, random: np.random.Generator) -> str:
    parts = []
    for elo_difference, false_hypothesis in (parameters.elo0, H1), (parameters.elo1, H0):
        sprts = [simulate_sprt(parameters, elo_difference, model, random) for _ in range(run_count)]
        error_count = sum(sprt.accepted == false_hypothesis for sprt in sprts)
        mean_game_count = np.mean([2 * sum(sprt.pair_counts) for sprt in sprts])
        low, high = compute_score_interval(error_count, run_count)
        error_rate = f"{error_count / run_count:.1%} ({low:.1%} to {high:.1%})"
        parts.append(f"false {false_hypothesis} {error_rate} in {mean_game_count:.0f} games")
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="simulations per coverage estimate")
    parser.add_argument("--tests", dest="sprt_count", type=int, default=2000, help="simulated SPRTs per error rate")
    parser.add_argument("--sprt", type=float, nargs=2, default=[0, 50], metavar=("ELO0", "ELO1"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    for name, model in PAIR_MODELS.items():
        print(name)
        for schedule_name, (schedule, elo_range) in SCHEDULES.items():
            coverage = measure_tournament_coverage(schedule, elo_range, model, arguments.runs, random)
            print(f"  {schedule_name}: {coverage:.1%}")
        for game_count in 40, 200:
            print(f"  match of {game_count}: {measure_match_coverage(game_count, model, arguments.runs, random):.1%}")
        if arguments.sprt_count:
            errors = describe_errors(SprtParameters(*arguments.sprt), model, arguments.sprt_count, random)
            print(f"  SPRT: {errors}", flush=True)


if __name__ == "__main__":
    main()
