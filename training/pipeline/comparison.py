"""Matches between a pipeline's networks. They run as a stage, to share its time budget and checkpoints."""

from pathlib import Path
from typing import Any

import msgspec

from training.loop.actor_pool import ActorPool
from training.loop.evaluation_match import AgentConfig, GameOutcome, play_match_round, summarise_outcomes
from training.loop.settings import ReinforceConfig
from training.loop.snapshot import Snapshot
from training.trainer import Metrics

SEARCH_VISITS = 8

# These are keys in checkpoints and in JSON results, so they must not be reworded. MATCH_TITLES has the display text.
REINFORCED_GREEDY_KEY = "reinforced against supervised, best moves"
REINFORCED_SAMPLING_KEY = "reinforced against supervised, sampling"
FINAL_VERSUS_BUNDLED_KEY = "final against the shipped network, best moves"
SEARCH_VERSUS_POLICY_KEY = "final at 8 visits against its raw policy"

MATCH_TITLES = {
    REINFORCED_GREEDY_KEY: "reinforced against supervised, greedy",
    REINFORCED_SAMPLING_KEY: "reinforced against supervised, sampling",
    FINAL_VERSUS_BUNDLED_KEY: "final against the bundled network, greedy",
    SEARCH_VERSUS_POLICY_KEY: f"final at {SEARCH_VISITS} visits against its policy head",
}


class ComparisonStage:
    def __init__(
        self, actor_pool: ActorPool, supervised_path: Path, reinforced_path: Path, final_path: Path, bundled_path: Path
    ) -> None:
        self.actor_pool = actor_pool
        supervised, reinforced, final, bundled = (
            Snapshot.load(path, actor_pool.device)
            for path in (supervised_path, reinforced_path, final_path, bundled_path)
        )
        temperature = ReinforceConfig().temperature
        self.pairings = {
            REINFORCED_GREEDY_KEY: (AgentConfig(reinforced), AgentConfig(supervised)),
            REINFORCED_SAMPLING_KEY: (AgentConfig(reinforced, 1, temperature), AgentConfig(supervised, 1, temperature)),
            FINAL_VERSUS_BUNDLED_KEY: (AgentConfig(final), AgentConfig(bundled)),
            SEARCH_VERSUS_POLICY_KEY: (AgentConfig(final, SEARCH_VISITS), AgentConfig(final)),
        }
        self.stored_settings = {"stage": "comparison"}
        self.outcomes: dict[str, list[GameOutcome]] = {key: [] for key in self.pairings}

    def train_step(self, step_index: int, progress: float) -> Metrics:
        self._play_round(list(self.pairings)[step_index % len(self.pairings)])
        return {}

    def run_validation(self) -> Metrics:
        return {}

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        summaries = {key: summarise_outcomes(outcomes) for key, outcomes in self.outcomes.items() if outcomes}
        return {"size": self.actor_pool.board_sizes[0], "results": summaries}

    def state_dict(self) -> dict[str, Any]:
        return self.outcomes

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.outcomes = {key: msgspec.convert(state[key], list[GameOutcome]) for key in self.pairings}

    def _play_round(self, key: str) -> None:
        pool, outcomes = self.actor_pool, self.outcomes[key]
        outcomes += play_match_round(pool, self.pairings[key], pool.board_sizes[0], key, len(outcomes))
