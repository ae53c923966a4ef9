"""Search results as plain Python values, all from the perspective of the player to move at the root."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from go_engine.core.arrays import Array, Records
from go_engine.core.tree import ROOT, Context, Node, compute_utility
from go_engine.search.position_evaluator import PositionEvaluation

MAX_VARIATION_LENGTH = 16
# KataGo's defaults.
CONFIDENCE_STDEVS = 5.0  # Evaluations in one subtree are correlated, so the usual two standard errors are too few.
LCB_VISIT_FRACTION = 0.15  # A move needs this fraction of the maximum visits to be chosen for its lower bound.
UTILITY_RADIUS = 1.4


class Ownership(NamedTuple):
    """Statistics over the positions in a subtree, indexed by point. 1 is for the player to move at the root."""

    mean: Array
    stdev: Array


@dataclass(frozen=True)
class Candidate:
    move: int
    visits: int  # Those that the root gave to this move.
    prior: float
    winrate: float  # In [0, 1]. An unvisited move has the root's winrate, score and utility.
    score: float  # In points, including komi.
    score_stdev: float
    utility: float  # What the search maximises: a value in [-1, 1], plus a term for the score.
    confidence_radius: float  # Of the utility.
    principal_variation: tuple[int, ...]  # Starts with `move`.
    variation_visits: tuple[int, ...]  # Of the position after each of those moves, including its transpositions.
    variation_edge_visits: tuple[int, ...]  # Of each of those moves.

    @property
    def lower_confidence_bound(self) -> float:
        """The lower bound of the winrate."""
        return max(0.0, self.winrate - self.confidence_radius / 2)

    @property
    def utility_lower_bound(self) -> float:
        return self.utility - self.confidence_radius


@dataclass(frozen=True)
class Analysis:
    visits: int
    winrate: float
    score: float
    score_stdev: float
    utility: float
    candidates: list[Candidate]  # The search's choice, and then the others by descending visits and prior.
    policy: Array  # The network's probability of each point and of PASS, or -1 for an illegal move.
    evaluation: PositionEvaluation  # The network's outputs for the root.


class _Estimate(NamedTuple):
    winrate: float
    score: float
    score_stdev: float
    utility: float


def analyse_tree(
    nodes: Records,
    context: Context,
    policy: Array,
    evaluation: PositionEvaluation,
    uses_lower_bound: bool,
    max_variation_length: int,
) -> Analysis:
    """With `uses_lower_bound`, the first candidate is the well visited one with the highest lower bound."""
    root = nodes[ROOT]
    root_score = root["total"]["score"]

    def get_estimate(node: Node, sign: int) -> _Estimate:
        total = node["total"]
        winrate = min(max((1 + sign * float(total["value"])) / 2, 0.0), 1.0)
        utility = sign * compute_utility(total, context, sign * root_score)
        return _Estimate(winrate, sign * float(total["score"]), math.sqrt(total["score_variance"]), utility)

    root_estimate, candidates = get_estimate(root, 1), []
    unvisited_radius = _compute_radius(1, 0)
    edges = zip(*(root[name].tolist() for name in ("moves", "priors", "edge_visits", "children")), strict=True)
    for move, prior, visits, child_index in list(edges)[: root["edge_count"]]:
        if not visits:
            candidates.append(Candidate(move, 0, prior, *root_estimate, unvisited_radius, (move,), (0,), (0,)))
            continue
        child = nodes[child_index]
        total = child["total"]
        sample_size = total["weight"] ** 2 / total["squared_weight_sum"] * visits / child["visits"]
        radius = _compute_radius(max(1.0, float(sample_size)), float(total["utility_variance"]))
        steps = [(move, int(child["visits"]), visits), *_list_variation_steps(nodes, child, max_variation_length - 1)]
        candidates.append(Candidate(move, visits, prior, *get_estimate(child, -1), radius, *zip(*steps, strict=True)))
    candidates.sort(key=lambda candidate: (-candidate.visits, -candidate.prior))
    if uses_lower_bound:
        min_visits = max(2, LCB_VISIT_FRACTION * candidates[0].visits)
        eligible = [candidate for candidate in candidates if candidate.visits >= min_visits]
        best = max(eligible, key=lambda candidate: candidate.utility_lower_bound, default=candidates[0])
        candidates.sort(key=lambda candidate: candidate is not best)
    return Analysis(int(root["visits"]), *root_estimate, candidates, policy, evaluation)


def _compute_radius(sample_size: float, variance: float) -> float:
    """Return the confidence radius of a mean utility. A prior of the largest variance dominates in a tiny sample."""
    prior_fraction = 1 / (1 + sample_size**3)
    return CONFIDENCE_STDEVS * math.sqrt((variance + prior_fraction * UTILITY_RADIUS**2) / sample_size)


def _list_variation_steps(nodes: Records, node: Node, max_length: int) -> list[tuple[int, int, int]]:
    """Return the move, the child's visits and the edge's visits along the most visited edges from `node`."""
    steps: list[tuple[int, int, int]] = []
    while len(steps) < max_length and node["visits"] > node["own_visits"]:
        edge_visits = node["edge_visits"][: node["edge_count"]]
        edge = edge_visits.argmax()
        if not edge_visits[edge]:
            break
        move, node = int(node["moves"][edge]), nodes[node["children"][edge]]
        steps.append((move, int(node["visits"]), int(edge_visits[edge])))
    return steps
