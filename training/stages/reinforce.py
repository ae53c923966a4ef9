"""Improves the policy, by default with REINFORCE against a pool of the network's earlier versions."""

from pathlib import Path
from typing import Any

from training.loop.actor_learner import ActorLearnerStage
from training.loop.evaluation_match import AgentConfig, play_match_round, summarise_outcomes
from training.loop.snapshot import Snapshot
from training.trainer import Metrics


class ReinforceStage(ActorLearnerStage):
    stage_name = "reinforce"

    def run_validation(self) -> Metrics:
        """Play greedily against the initial network, because lower entropy alone would win games under sampling."""
        pool = self.actor_pool
        agents = (
            AgentConfig(self.create_snapshot()),
            AgentConfig(Snapshot.from_network(self.initial_network, pool.device)),
        )
        outcomes = play_match_round(pool, agents, max(pool.board_sizes), "check", self.game_count)
        return {"best_move_win_rate_against_start": summarise_outcomes(outcomes)["score"]}

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        return self.export_result(self.average_network) | {"pool": self.opponent_pool.version_count}
