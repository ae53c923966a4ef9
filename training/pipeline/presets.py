"""The time budgets and hyperparameters of `train all`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from training.settings import COMPARISON_STAGE

MIN_SELFPLAY_MINUTES = 0.5  # With less time, self-play ends after its first few rounds.
# A short budget gives the comparison more than its fraction, so that each of its matches gets a round of games.
MIN_COMPARISON_MINUTES, MAX_COMPARISON_FRACTION = 0.5, 0.1
MIN_STAGE_MINUTES = 0.01


@dataclass(frozen=True)
class Preset:
    minutes: float
    architecture: str
    budget_fractions: dict[str, float]  # By stage, in the order of execution.
    stage_options: dict[str, dict[str, object]]  # By stage: values for its settings, keyed by option name.
    board_sizes: tuple[int, ...] | None = None  # The default of --sizes.

    def fit_to_budget(self, minutes: float) -> "Preset":
        """Return this preset, without self-play if its fraction of `minutes` is below MIN_SELFPLAY_MINUTES."""
        if self.budget_fractions.get("selfplay", 0) * minutes >= MIN_SELFPLAY_MINUTES:
            return self
        fractions = {stage: fraction for stage, fraction in self.budget_fractions.items() if stage != "selfplay"}
        return replace(self, budget_fractions=fractions)

    def get_fraction(self, stage_name: str, stage_names: Collection[str]) -> float:
        """Return a stage's fraction of a total that is divided among `stage_names`."""
        return self.budget_fractions[stage_name] / sum(self.budget_fractions.get(name, 0) for name in stage_names)

    def allocate_minutes(
        self, stage_name: str, total_minutes: float, results: Mapping[str, Any], startup_minutes: float = 0
    ) -> float:
        """Return a stage's start-up time, plus its fraction of what that and the finished stages in `results` leave.

        Later stages therefore compensate for a stage that overran its budget.
        """
        remaining_minutes = total_minutes - sum_elapsed_minutes(results) - startup_minutes
        fraction = self.get_fraction(stage_name, self.budget_fractions.keys() - results.keys())
        if stage_name != COMPARISON_STAGE:
            comparison_minutes = min(MIN_COMPARISON_MINUTES, MAX_COMPARISON_FRACTION * total_minutes)
            remaining_minutes -= max(0, comparison_minutes - self.budget_fractions[COMPARISON_STAGE] * total_minutes)
        return startup_minutes + max(MIN_STAGE_MINUTES, fraction * remaining_minutes)


def sum_elapsed_minutes(results: Mapping[str, Any]) -> float:
    return float(sum(result["minutes"] + result["finishing_minutes"] for result in results.values()))


PRESETS = {
    "cpu": Preset(
        minutes=120,
        architecture="n4c96",
        budget_fractions={
            "rollout": 0.02,
            "supervised": 0.58,
            "reinforce": 0.12,
            "value": 0.19,
            "selfplay": 0.06,
            COMPARISON_STAGE: 0.03,
        },
        stage_options={"selfplay": {"learning-rate": 0.0003}},
    ),
    "9x9": Preset(
        minutes=5,
        architecture="n2c32",
        budget_fractions={
            "rollout": 0.02,
            "supervised": 0.38,
            "reinforce": 0.08,
            "value": 0.07,
            "selfplay": 0.4,
            COMPARISON_STAGE: 0.05,
        },
        stage_options={},
        board_sizes=(9,),
    ),
    # The value stage gets the most time: value accuracy limits the search, and on a GPU half of the stage's updates
    # train the policy. The architecture is the largest that a CPU can search with. All stages use one batch size, so
    # that they share one compilation.
    "h100": Preset(
        minutes=25,
        architecture="n6c128",
        budget_fractions={"rollout": 0.02, "supervised": 0.3, "reinforce": 0.06, "value": 0.6, COMPARISON_STAGE: 0.02},
        stage_options={
            "supervised": {"batch-size": 2048, "learning-rate": 0.003},
            "reinforce": {"batch-size": 2048, "learning-rate": 0.0002},
            "value": {
                "batch-size": 2048,
                "learning-rate": 0.0015,
                "sizes": (19, 19, 19, 13, 19, 19, 19, 19, 9, 19),
                "replay-games": 20_000,
                "supervised-share": 0.5,
            },
        },
    ),
}
