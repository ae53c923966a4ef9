"""What a client asks of one analysis, in either protocol. This module has no heavy imports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from go_engine.errors import UserError
from go_engine.search.settings import MoveRestriction
from gtp.parameters import Parameters

if TYPE_CHECKING:
    from go_engine.search.mcts import Search

MAX_FOCUS_FRACTION = 0.99
MIN_REPORT_SECONDS = 0.02


@dataclass
class AnalysisRequest:
    parameters: Parameters
    restrictions: list[MoveRestriction] = field(default_factory=list)
    focus: Mapping[int, float] = field(default_factory=dict)  # By point: its reserved share of the root's prior.
    includes_ownership: bool = False
    includes_ownership_stdev: bool = False
    includes_move_ownership: bool = False
    includes_move_ownership_stdev: bool = False
    includes_variation_visits: bool = False
    includes_variation_edge_visits: bool = False
    includes_no_result: bool = False

    def prepare_search(self, search: Search, is_analysis: bool) -> None:
        """Apply the parameters to `search`, and make it record what the reports need. This precedes `set_root`."""
        search.configure(self.parameters.apply_to_settings(search.settings, is_analysis))
        if (
            self.includes_ownership
            or self.includes_ownership_stdev
            or self.includes_move_ownership
            or self.includes_move_ownership_stdev
        ):
            search.enable_ownership()


def compute_focus_shares(points: Sequence[int], weights: Sequence[float], fraction: float) -> dict[int, float]:
    """Divide `fraction` among `points` in proportion to `weights`."""
    if len(weights) != len(points) or not all(weight > 0 for weight in weights):
        raise UserError("each focus move needs one positive weight")
    shares, share_per_weight = dict.fromkeys(points, 0.0), min(fraction, MAX_FOCUS_FRACTION) / (sum(weights) or 1)
    for point, weight in zip(points, weights, strict=True):
        shares[point] += weight * share_per_weight
    return shares
