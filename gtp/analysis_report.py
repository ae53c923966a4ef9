"""The state of a search under KataGo's field names, which GTP writes as text and the JSON protocol as JSON."""

from functools import cache
from typing import Any

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import PASS, get_colour_sign, list_points
from go_engine.game.coordinates import format_point
from go_engine.game.game import Game
from go_engine.search.analysis import UTILITY_RADIUS, Analysis, Candidate
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluation
from gtp.analysis_request import AnalysisRequest

OWNERSHIP_DECIMALS = 3
UNVISITED_RADIUS = 2 * UTILITY_RADIUS  # The confidence interval of an unvisited move covers every utility.

type Fields = dict[str, Any]


class AnalysisReport:
    """A snapshot of `search`. Its methods read the tree, so they must be called before the search continues."""

    def __init__(self, search: Search, request: AnalysisRequest) -> None:
        assert search.game is not None
        self.game = search.game
        self.analysis = search.get_analysis(request.parameters.variation_length + 1)
        self._search = search
        self._request = request
        self._sign = 1 if request.parameters.get_perspective(self.game.to_move) == self.game.to_move else -1

    def list_candidates(self, min_count: int) -> list[Candidate]:
        """Return the root's candidates, and unvisited legal moves by prior until there are `min_count`."""
        candidates, policy = list(self.analysis.candidates), self.analysis.policy
        if len(candidates) < min_count:
            is_omitted = (policy >= 0) & (self._search.context.banned_until_depth[self.game.to_move] == 0)
            is_omitted[[candidate.move for candidate in candidates]] = False
            moves = sorted(np.flatnonzero(is_omitted).tolist(), key=lambda move: -policy[move])
            candidates += [self._make_unvisited_candidate(move) for move in moves[: min_count - len(candidates)]]
        return candidates

    def describe_candidate(self, candidate: Candidate, order: int) -> Fields:
        """Return one element of `moveInfos`. The lists come last, in the order that LizzieYzy's parser requires."""
        request = self._request
        fields = {
            "move": format_point(candidate.move),
            "visits": candidate.visits,
            "edgeVisits": candidate.visits,
            **self._describe_evaluation(candidate),
            # The tree does not store this probability, so every move has the root's.
            **({"noResultValue": self.analysis.evaluation.no_result} if request.includes_no_result else {}),
            "prior": float(self.analysis.policy[candidate.move]),
            "lcb": self._orient_winrate(candidate.lower_confidence_bound),
            "utilityLcb": self._sign * candidate.utility_lower_bound,
            "weight": float(candidate.visits),
            "order": order,
            "pv": [format_point(move) for move in candidate.principal_variation],
        }
        if request.includes_variation_visits:
            fields["pvVisits"] = list(candidate.variation_visits)
        if request.includes_variation_edge_visits:
            fields["pvEdgeVisits"] = list(candidate.variation_edge_visits)
        return fields | self._describe_ownership(
            candidate.move, request.includes_move_ownership, request.includes_move_ownership_stdev
        )

    def describe_root(self) -> Fields:
        """Return `rootInfo`."""
        analysis = self.analysis
        return {
            "visits": analysis.visits,
            **self._describe_evaluation(analysis),
            "weight": float(analysis.visits),
            "rawWinrate": self._orient_winrate((analysis.evaluation.value + 1) / 2),
            "rawLead": self._sign * analysis.evaluation.score,
        }

    def describe_ownership(self) -> Fields:
        """Return those of the root's `ownership` and `ownershipStdev` that were requested."""
        return self._describe_ownership(None, self._request.includes_ownership, self._request.includes_ownership_stdev)

    def list_policy(self) -> list[float]:
        """Return the network's probability of each point and then of a pass. An illegal move has -1."""
        policy = self.analysis.policy
        return [*policy[get_point_grid(self.game.size)].ravel().tolist(), float(policy[PASS])]

    def _describe_evaluation(self, result: Analysis | Candidate) -> Fields:
        score = self._sign * result.score
        return {
            "utility": self._sign * result.utility,
            "winrate": self._orient_winrate(result.winrate),
            "scoreMean": score,
            "scoreStdev": result.score_stdev,
            "scoreLead": score,
            "scoreSelfplay": score,
        }

    def _describe_ownership(self, move: int | None, includes_mean: bool, includes_stdev: bool) -> Fields:
        fields: Fields = {}
        if includes_mean or includes_stdev:
            mean, stdev = self._search.get_ownership(move)
            if includes_mean:
                fields["ownership"] = self._list_point_values(self._sign * mean)
            if includes_stdev:
                fields["ownershipStdev"] = self._list_point_values(stdev)
        return fields

    def _list_point_values(self, values: Array) -> list[float]:
        return values[get_point_grid(self.game.size)].ravel().astype(float).round(OWNERSHIP_DECIMALS).tolist()

    def _orient_winrate(self, winrate: float) -> float:
        return winrate if self._sign > 0 else 1 - winrate

    def _make_unvisited_candidate(self, move: int) -> Candidate:
        root = self.analysis
        estimate = root.winrate, root.score, root.score_stdev, root.utility
        return Candidate(move, 0, float(root.policy[move]), *estimate, UNVISITED_RADIUS, (move,), (0,), (0,))


def describe_raw_evaluation(game: Game, evaluation: PositionEvaluation) -> Fields:
    """Return the fields of `kata-raw-nn`. A value for each point is a list of rows, with NaN for an illegal move."""
    sign, points, legal_mask = -get_colour_sign(game.to_move), get_point_grid(game.size), game.get_legal_move_mask()
    policy = np.where(
        legal_mask, np.exp(evaluation.logits - np.logaddexp.reduce(evaluation.logits[legal_mask])), np.nan
    )
    return {
        "whiteWin": (1 - evaluation.no_result + sign * evaluation.value) / 2,
        "whiteLoss": (1 - evaluation.no_result - sign * evaluation.value) / 2,
        "noResult": evaluation.no_result,
        "whiteLead": sign * evaluation.score,
        "whiteScoreSelfplay": sign * evaluation.score,
        "whiteScoreSelfplaySq": evaluation.score**2 + evaluation.score_deviation**2,
        "policy": policy[points].tolist(),
        "policyPass": policy[PASS],
        "whiteOwnership": (sign * evaluation.ownership[points]).tolist(),
    }


@cache
def get_point_grid(size: int) -> Array:
    """Return the points as a [size, size] array in KataGo's order, whose first row is the top one."""
    return np.reshape(list_points(size), (size, size))[::-1]
