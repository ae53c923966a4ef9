"""Estimates the Elo effect of several search settings from one match with a randomised factorial design.

For each pair of games, one player gets a random one of each setting's two values, and its opponent gets the other.
Every game therefore measures every setting, and interactions between two settings cancel out.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, WHITE
from go_engine.engine_settings import BoardSize
from go_engine.game.game import Game
from go_engine.network import bundled
from go_engine.network.loader import load_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import ResignationSettings, SearchLimits, SearchSettings
from go_engine.settings import Option, Settings
from go_engine.tournament.openings import generate_openings
from go_engine.tournament.referee import play_game

ELO_PER_UNIT_SCORE = 1600 / np.log(10)  # The slope at a score of 0.5, so large effects are underestimated.
EARLY_RESIGNATION = ResignationSettings(winrate_threshold=0.08, consecutive_moves=2, min_deficit_per_line=0.3)
PAIRS_PER_REPORT = 10
BLACK_SCORES = {BLACK: 1.0, WHITE: 0.0, None: 0.5}  # By winner.


class TuningSettings(Settings, frozen=True, kw_only=True):
    """Estimate the Elo effect of several search settings from one match."""

    factors: Annotated[tuple[str, ...], Option("two values of a field of SearchSettings", "NAME=A,B", positional=True)]
    network: Annotated[Path, Option("the network of both players", "FILE")] = bundled.NETWORK
    size: BoardSize = 13
    time: Annotated[float, Option("seconds per move", "SECONDS", 0)] = 0.05
    games: Annotated[int, Option("the number of games", "N", 2)] = 400
    seed: Annotated[int, Option("the random seed", "N", 0)] = 1


def play_pair(first: Engine, second: Engine, opening: Game) -> float:
    """Play `opening` with both colour assignments, and return the mean score of `first`. A draw scores 0.5."""
    score_as_black = BLACK_SCORES[play_game({BLACK: first, WHITE: second}, opening).winner]
    score_as_white = 1 - BLACK_SCORES[play_game({BLACK: second, WHITE: first}, opening).winner]
    return (score_as_black + score_as_white) / 2


def estimate_effects(value_indices: Array, scores: Array) -> tuple[Array, Array]:
    """Return the least-squares Elo of each setting's second value over its first, and the 95% margins of error."""
    design_matrix = 2 * value_indices - 1  # [pairs, settings]
    slopes = np.linalg.lstsq(design_matrix, scores - 0.5, rcond=None)[0]
    variance = np.sum((scores - 0.5 - design_matrix @ slopes) ** 2) / (len(scores) - len(slopes))
    standard_errors = np.sqrt(variance * np.diag(np.linalg.pinv(design_matrix.T @ design_matrix)))
    return ELO_PER_UNIT_SCORE * slopes, ELO_PER_UNIT_SCORE * 1.96 * standard_errors


def main() -> None:
    settings = parse_arguments(TuningSettings)
    names, value_lists = zip(*(factor.split("=") for factor in settings.factors), strict=True)
    values = np.array([value_list.split(",") for value_list in value_lists], float)  # [settings, 2]
    evaluator = PositionEvaluator(load_evaluator(settings.network), load_rollout_policy(bundled.ROLLOUT_POLICY))
    limits, random = SearchLimits(seconds=settings.time), np.random.default_rng(settings.seed)
    value_indices = random.integers(2, size=(settings.games // 2, len(names)))
    scores: list[float] = []

    def create_engine(indices: Array) -> Engine:
        overrides = dict(zip(names, values[np.arange(len(names)), indices].tolist(), strict=True))
        search_settings, seed = replace(SearchSettings(), **overrides), settings.seed + len(scores)
        return Engine(evaluator, search_settings, limits, resignation=EARLY_RESIGNATION, seed=seed)

    for indices, opening in zip(value_indices, generate_openings(Game(settings.size), evaluator, random), strict=False):
        scores.append(play_pair(create_engine(indices), create_engine(1 - indices), opening))
        if len(scores) > len(names) and (len(scores) % PAIRS_PER_REPORT == 0 or len(scores) == len(value_indices)):
            effects = zip(
                settings.factors, *estimate_effects(value_indices[: len(scores)], np.array(scores)), strict=True
            )
            report = "; ".join(f"{factor} {elo:+.0f} ± {margin:.0f}" for factor, elo, margin in effects)
            print(f"{2 * len(scores)} games: {report}", flush=True)


if __name__ == "__main__":
    main()
