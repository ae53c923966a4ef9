"""Search parameters, limits, levels and resignation settings. No heavy imports, so that front ends start quickly."""

import math
from dataclasses import dataclass

DEFAULT_SECONDS = 1.0


@dataclass(frozen=True)
class SearchSettings:
    threads: int = 1
    batch_size: int = 2  # The number of leaves in each network call of one thread.
    tree_megabytes: int = 32  # About 29,000 nodes.
    exploration: float = 1.1  # c_puct, for values in [-1, 1].
    first_play_reduction: float = 0.2  # An unvisited move's utility is up to this much below its parent's.
    prior_temperature: float = 1.0
    rollout_weight: float = 0.0  # AlphaGo's lambda. Rollouts reduce strength at equal time.
    score_weight: float = 0.4  # The maximum contribution of the score to a node's utility.
    wide_root_noise: float = 0.0  # Flattens the root's priors and adds random bonuses, so more moves are analysed.
    # KataGo's methods. These values turn them off.
    graph_search: bool = False  # Transpositions share a node.
    lower_bound_selection: bool = False  # The move is chosen by its lower confidence bound, not by its visits.
    variance_exploration: float = 0.0  # From 0 to 1: how closely exploration follows a node's standard deviation.
    value_bias: float = 0.0  # The fraction of the network's mean error after a local pattern that is corrected.
    value_weight_exponent: float = 0.0  # How strongly a node's mean favours its better children.
    excess_visit_discount: float = 0.0  # From 0 to 1: how far a mean ignores the visits that refuted unlikely moves.
    first_play_own_weight: float = 0.0  # From 0 to 1: how far unvisited moves start from their parent's raw utility.
    score_variance_weight: float = 0.0  # Flattens the score's utility by this multiple of the root's score variance.
    root_first_play_factor: float = 1.0  # Multiplies `first_play_reduction` at the root.


SEARCH_PRESETS = {
    "plain": SearchSettings(),
    # KataGo's defaults. The score's two settings reproduce the slope of its expected score utility.
    "katago": SearchSettings(
        batch_size=1,
        exploration=1.0,
        score_weight=0.3,
        score_variance_weight=3.0,
        graph_search=True,
        lower_bound_selection=True,
        variance_exploration=0.85,
        value_bias=0.45,
        value_weight_exponent=0.25,
        excess_visit_discount=1.0,
        first_play_own_weight=1.0,
        root_first_play_factor=0.5,
    ),
}


@dataclass(frozen=True)
class SearchLimits:
    visits: float = math.inf
    seconds: float = math.inf


@dataclass(frozen=True)
class Level:
    visits: float
    temperature: float = 0.0  # The sampling temperature of the raw policy, for levels without search.


MAX_LEVEL = 10
LEVELS = {
    1: Level(1, 2.8),
    2: Level(1, 1.9),
    3: Level(1, 1.4),
    4: Level(1, 1.0),
    5: Level(1, 0.55),
    6: Level(10),
    7: Level(30),
    8: Level(90),
    9: Level(270),
    MAX_LEVEL: Level(math.inf),
}


@dataclass(frozen=True)
class ResignationSettings:
    winrate_threshold: float = 0.04  # 0 disables resignation.
    consecutive_moves: int = 3
    min_move_fraction: float = 0.3  # The minimum number of moves played, as a fraction of the board's area.
    move_fraction_per_handicap_stone: float = 0.06  # White waits longer, because Black is expected to make mistakes.
    min_deficit_per_line: float = 0.5  # The score deficit must exceed this many points times the board size.


@dataclass(frozen=True)
class MoveRestriction:
    """Forbids `points` to `colour` for the first `depth` plies of a search, or all other points if `is_allowlist`."""

    colour: int
    points: frozenset[int]
    depth: int
    is_allowlist: bool
