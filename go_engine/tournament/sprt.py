"""A sequential probability ratio test (SPRT) of the first player's Elo lead. One observation is a pair of games."""

import math
from collections.abc import Sequence

from msgspec import Struct, field

H0, H1 = "H0", "H1"
PAIR_POINTS = 0.0, 0.5, 1.0, 1.5, 2.0
DEFAULT_ERROR_RATE = 0.05
_BISECTION_STEPS = 24


class SprtParameters(Struct, frozen=True):
    """The hypotheses and error rates. The explicit field names are the keys in state.jsonl and in `--json`."""

    elo0: float = field(name="elo0")
    elo1: float = field(name="elo1")
    alpha: float = field(name="alpha", default=DEFAULT_ERROR_RATE)  # the probability of accepting H1 at elo0
    beta: float = field(name="beta", default=DEFAULT_ERROR_RATE)  # the probability of accepting H0 at elo1

    @property
    def bounds(self) -> tuple[float, float]:
        """Wald's lower and upper bounds on the log-likelihood ratio."""
        return math.log(self.beta / (1 - self.alpha)), math.log((1 - self.beta) / self.alpha)


class Sprt:
    """A generalised SPRT. Each hypothesis fixes only the mean score, so draws and unbalanced openings need no model."""

    def __init__(self, parameters: SprtParameters) -> None:
        self.parameters = parameters
        self.pair_counts = [0] * len(PAIR_POINTS)
        self.log_likelihood_ratio = 0.0
        self.accepted: str | None = None  # H0 or H1

    def add_pair(self, points: float) -> None:
        """Record the first player's `points` in one pair. Pairs after the acceptance of a hypothesis are ignored."""
        if self.accepted:
            return
        self.pair_counts[PAIR_POINTS.index(points)] += 1
        h0_loss = _compute_likelihood_loss(self.pair_counts, self.parameters.elo0)
        h1_loss = _compute_likelihood_loss(self.pair_counts, self.parameters.elo1)
        self.log_likelihood_ratio = ratio = h0_loss - h1_loss
        lower_bound, upper_bound = self.parameters.bounds
        self.accepted = H0 if ratio <= lower_bound else H1 if ratio >= upper_bound else None


def _compute_likelihood_loss(pair_counts: Sequence[int], elo: float) -> float:
    """Return the log-likelihood that is lost by constraining the mean pair score to the one that `elo` predicts.

    By Lagrange duality, this is the maximum of a concave function of one multiplier. Unlike the normal
    approximation, it does not divide by a variance, so it is valid for few pairs and for identical results.
    """
    mean = 2 / (1 + 10 ** (-elo / 400))
    deviations = [(count, points - mean) for count, points in zip(pair_counts, PAIR_POINTS, strict=True) if count]
    low, high = -1 / (2 - mean), 1 / mean
    for _ in range(_BISECTION_STEPS):
        multiplier = (low + high) / 2
        derivative = sum([count * deviation / (1 + multiplier * deviation) for count, deviation in deviations])
        low, high = (multiplier, high) if derivative > 0 else (low, multiplier)
    return sum(count * math.log1p(multiplier * deviation) for count, deviation in deviations)
