"""Trains every head on the network's own games, and rates it against an anchor network."""

from collections import deque
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec

from data.dataset import Dataset
from go_engine.core.grid import unpack_move
from go_engine.game.coordinates import format_score
from go_engine.game.record import GameRecord
from go_engine.network.torch_backend.model import Network
from go_engine.sgf import build_sgf_game, write_sgf
from go_engine.storage import check_output_path, compute_job_id
from training.checkpoint import load_matching_checkpoint
from training.loop.actor import RoundResult
from training.loop.actor_learner import ActorLearnerStage
from training.loop.actor_pool import ActorPool
from training.loop.evaluation_match import AgentConfig, GameOutcome, play_match_round, summarise_outcomes
from training.loop.settings import SelfPlaySettings
from training.loop.snapshot import Snapshot
from training.trainer import Metrics

RATING_VISITS = 4
ANCHOR_REPLACEMENT_SCORE = 0.8  # A network that reaches this score against the anchor is promoted to anchor.
MAX_RESIGNATION_SAMPLES = 300
SGF_PATTERN = f"{'[0-9]' * 8}-{'[0-9]' * 4}*.sgf"  # The round index, and the game index within the round.


class RatingState(msgspec.Struct):
    """Each field's `name` is its key in checkpoints."""

    elo: float = 0.0
    anchor_elo: float = 0.0
    match_results: list[dict[str, Any]] = msgspec.field(default_factory=list, name="matches")
    outcomes: list[GameOutcome] = []  # Those of the current match.
    previous_outcomes: list[GameOutcome] = []  # Those of the previous match, if it had the same anchor.
    round_count: int = msgspec.field(default=0, name="rounds")


class SelfPlayStage(ActorLearnerStage):
    stage_name = "selfplay"

    def __init__(
        self, settings: SelfPlaySettings, network: Network, actor_pool: ActorPool, dataset: Dataset | None
    ) -> None:
        super().__init__(settings, network, actor_pool, dataset)
        self.match_game_count = settings.match_game_count
        self.sgf_directory = settings.sgf_directory
        self.anchor_network = deepcopy(self.initial_network)
        self.rating = RatingState()
        self.false_resignations: deque[bool] = deque(maxlen=MAX_RESIGNATION_SAMPLES)
        # These are the settings that version 1 stored, so its runs still recognise their SGF files.
        job_keys = "stage", "shape", "seed", "sizes", "visits", "komi", "played_out_share"
        job_settings = {key: self.stored_settings[key] for key in job_keys}
        self.job_id = compute_job_id("train", {"run": self.run_directory.resolve(), **job_settings})
        self._check_sgf_directory(settings.force)

    def add_round(self, round_index: int, result: RoundResult) -> None:
        if self.sgf_directory:
            self._write_games(result.examples.dataset, self.sgf_directory)
        self.false_resignations.extend(result.false_resignations)
        super().add_round(round_index, result)

    def run_validation(self) -> Metrics:
        """Add a round of games with the current weights to the rating match, which has no effect on training."""
        if not self.learner.update_count:
            return {"elo": self.rating.elo}
        self._play_rating_round()
        if len(self.rating.outcomes) >= self.match_game_count:
            return self._complete_match(self.rating.outcomes)
        return self._rate_outcomes(self._get_latest_outcomes())

    def save_outputs(self, run_directory: Path) -> dict[str, Any]:
        self._play_rating_round()
        outcomes, match_results = self._get_latest_outcomes(), self.rating.match_results
        # A few games against a new anchor would give a noisier rating than the match that promoted it.
        if len(outcomes) >= self.match_game_count or not match_results:
            self._complete_match(outcomes)
        resignation_metrics = {"resign_above": self.config.termination.resign_threshold}
        if self.false_resignations:
            resignation_metrics["false_resignations"] = sum(self.false_resignations) / len(self.false_resignations)
        return self.export_result(self.average_network) | {
            "promotions": sum(result.get("promoted", False) for result in match_results),
            "elo": round(self.rating.elo),
            "resignation": resignation_metrics,
            "matches": match_results,
            "validation": {"elo": self.rating.elo},
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "anchor": self.anchor_network.state_dict(),
            "rating": msgspec.to_builtins(self.rating),
            "false_resignations": list(self.false_resignations),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        super().restore_state(state)
        self.anchor_network.load_state_dict(state["anchor"])
        self.rating = msgspec.convert(state["rating"], RatingState)
        self.false_resignations.extend(map(bool, state.get("false_resignations", ())))

    def _play_rating_round(self) -> None:
        pool, rating = self.actor_pool, self.rating
        anchor = Snapshot.from_network(self.anchor_network, pool.device)
        agents = AgentConfig(self.create_snapshot(), RATING_VISITS), AgentConfig(anchor, RATING_VISITS)
        board_size, komi = pool.get_board_size(rating.round_count), self.config.starts.komi
        remaining_count = max(1, self.match_game_count - len(rating.outcomes))
        rating.outcomes += play_match_round(
            pool, agents, board_size, "match", rating.round_count, komi, remaining_count
        )
        rating.round_count += 1

    def _get_latest_outcomes(self) -> list[GameOutcome]:
        """Return at most one match's number of the latest games against the anchor, in whole pairs."""
        even_game_count = self.match_game_count + self.match_game_count % 2
        return (self.rating.previous_outcomes + self.rating.outcomes)[-even_game_count:]

    def _rate_outcomes(self, outcomes: list[GameOutcome]) -> Metrics:
        summary = summarise_outcomes(outcomes)
        return {"elo": self.rating.anchor_elo + summary["elo"], "candidate_score": summary["score"]}

    def _complete_match(self, outcomes: list[GameOutcome]) -> Metrics:
        rating, summary, metrics = self.rating, summarise_outcomes(outcomes), self._rate_outcomes(outcomes)
        rating.elo = metrics["elo"]
        is_promoted = summary["games"] >= self.match_game_count and summary["score"] >= ANCHOR_REPLACEMENT_SCORE
        if is_promoted:
            self.anchor_network.load_state_dict(self.average_network.state_dict())
            rating.anchor_elo = rating.elo
        indices = {"candidate": len(rating.match_results) + 1, "opponent": self._get_anchor_index()}
        rating.match_results.append(indices | summary | {"rating": rating.elo, "promoted": is_promoted})
        rating.previous_outcomes, rating.outcomes = [] if is_promoted else outcomes, []
        return metrics

    def _get_anchor_index(self) -> int:
        return max((result["candidate"] for result in self.rating.match_results if result.get("promoted")), default=0)

    def _check_sgf_directory(self, force: bool) -> None:
        """Raise UserError if a future round could overwrite an SGF file that this run did not write."""
        if self.sgf_directory is None:
            return
        is_resumed = load_matching_checkpoint(self.run_directory, self.stored_settings) is not None
        # A resumed run repeats at most the rounds that are still stored.
        first_round = min(self.replay_buffer.list_stored_rounds(), default=0) if is_resumed else 0
        first_path = self.sgf_directory / _format_sgf_name(first_round, 0)
        later_paths = sorted(path for path in self.sgf_directory.glob(SGF_PATTERN) if path > first_path)
        for path in first_path, *later_paths:
            check_output_path(path, self.job_id if is_resumed else None, force)

    def _write_games(self, dataset: Dataset, directory: Path) -> None:
        player_name = f"go-engine, update {self.learner.update_count}"
        for game_index, game in enumerate(dataset.games):
            stones, moves = (array.tolist() for array in dataset.get_stones_and_moves(game_index))
            record = GameRecord(int(game["size"]), float(game["komi"]), stones, moves, int(game["handicap"]))
            record.first_player = unpack_move(moves[0])[0]
            result = format_score(float(game["margin"]))
            record.properties = {"PB": player_name, "PW": player_name, "US": self.job_id, "RE": result}
            write_sgf(build_sgf_game(record), directory / _format_sgf_name(self.replay_buffer.next_round, game_index))


def _format_sgf_name(round_index: int, game_index: int) -> str:
    return f"{round_index:08}-{game_index:04}.sgf"
