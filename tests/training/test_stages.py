import os
import signal
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import takewhile

import numpy as np
import pytest
import torch

from data.dataset import Dataset
from go_engine.cli import parse_command_line
from go_engine.executors import open_executor
from go_engine.network import bundled
from go_engine.network.torch_backend.model import load_network
from go_engine.sgf import read_first_game
from go_engine.tournament.ratings import compute_score_interval
from tests.helpers import RELEASED_DIRECTORY
from tests.ray_cluster import CPU_COUNT
from training.checkpoint import load_checkpoint, save_checkpoint
from training.loop import actor_learner
from training.loop.actor import play_round
from training.loop.evaluation_match import AgentConfig, play_match_round, summarise_outcomes
from training.loop.snapshot import Snapshot
from training.settings import RolloutSettings
from training.stages.factory import STAGES
from training.stages.rollout_policy import RolloutStage

TINY_NETWORK = "--from", RELEASED_DIRECTORY / "final.pt", "--batch-size", 32, "--threads", 1


@pytest.fixture
def create_stage(tmp_path):
    """A function that creates a stage of the loop from a command line's options."""
    stages = []
    torch.set_num_threads(1)

    def create(stage_name, *options, run_name="run"):
        settings = parse_command_line(["train", stage_name, *map(str, ["--run", tmp_path / run_name, *options])])
        stages.append(STAGES[stage_name].create_stage(settings, executor))
        return stages[-1]

    with open_executor(1) as executor:
        yield create
        for stage in stages:
            stage.close()


def play_round_and_die_once(log_path, task, *arguments):
    """Log each attempt's round index, and kill the worker in the first attempt at round 0."""
    round_index = task.seed[-1]
    with log_path.open("a") as log:
        log.write(f"{round_index}\n")
    if round_index == 0 and log_path.read_text().split().count("0") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return play_round(task, *arguments)


def train_steps(stage, step_indices, step_count):
    return [stage.train_step(step_index, step_index / step_count) for step_index in step_indices]


def test_rollout_policy_accuracy_increases(generated_dataset, run_json, tmp_path):
    stage = RolloutStage(Dataset.load(generated_dataset), RolloutSettings(run_directory=tmp_path))
    accuracies = [stage.train_step(step_index, 0)["top1"] for step_index in range(12)]
    assert accuracies[-1] > accuracies[0] + 0.15
    result = run_json("train", "rollout", "--data", generated_dataset, "--run", tmp_path, "--minutes", 0.01)
    metrics = run_json("evaluate", generated_dataset, "--rollout-policy", result["rollout_policy"], "--positions", 500)
    assert metrics["rollout_top1"] > accuracies[0]


@pytest.mark.parametrize(
    "options",
    [
        ("reinforce", "--supervised-share", 0.2),
        ("value", "--reinforced", RELEASED_DIRECTORY / "final.onnx", "--method", "lookahead"),
        ("selfplay", "--replay-games", 1),
        ("selfplay", "--visits", 4, "--samples-per-position", 0.5),
    ],
    ids=lambda options: " ".join(map(str, options[:2])),
)
def test_resumed_stage_reaches_the_same_weights_despite_validation_and_lost_steps(create_stage, tmp_path, options):
    options = *options, *TINY_NETWORK, "--batch-size", 400, "--sizes", 5, 4, "--data", RELEASED_DIRECTORY / "games.h5"
    uninterrupted, killed = create_stage(*options, run_name="uninterrupted"), create_stage(*options)
    train_steps(uninterrupted, range(7), 7)
    train_steps(killed, range(2), 7)
    assert killed.run_validation()
    save_checkpoint(tmp_path, {"settings": {}, "state": killed.state_dict()})
    train_steps(killed, range(2, 6), 7)
    resumed = create_stage(*options)
    resumed.load_state_dict(load_checkpoint(tmp_path)["state"])
    train_steps(resumed, range(2, 7), 7)
    assert resumed.rounds.next_round == uninterrupted.rounds.next_round > 1
    torch.testing.assert_close(resumed.state_dict()["average"], uninterrupted.state_dict()["average"], rtol=0, atol=0)


@pytest.mark.parametrize("method", ["sample", "reinforce", "lookahead", "search"])
def test_each_method_trains_on_the_smallest_board_when_the_opening_fills_most_games(create_stage, method):
    stage = create_stage("selfplay", *TINY_NETWORK, "--method", method, "--sizes", 2, "--opening-fraction", 1)
    (metrics,) = train_steps(stage, [0], 1)
    assert np.isfinite(list(metrics.values())).all() and stage.game_count > 0


def test_lookahead_beats_its_initial_network_and_is_promoted(create_stage, tmp_path):
    stage = create_stage("selfplay", *TINY_NETWORK, "--sizes", 5, "--learning-rate", 0.03, "--match-games", 30)
    train_steps(stage, range(250), 250)
    result = stage.save_outputs(tmp_path)
    (match,) = result["matches"]
    assert match["games"] == 30 and match["score"] > 0.6
    assert result["promotions"] == (match["score"] >= 0.8) and result["elo"] == round(match["elo"])


def test_value_stage_never_exports_a_worse_policy(create_stage, generated_dataset, tmp_path):
    stage = create_stage("value", *TINY_NETWORK, "--data", generated_dataset)
    with torch.no_grad():
        stage.average_network.policy_output.weight *= 1000
        stage.average_network.ownership_output.bias += 1
    result = stage.save_outputs(tmp_path / "run")
    assert result["share_of_change_kept"] < 1
    assert load_network(tmp_path / "run/final.pt").ownership_output.bias == stage.average_network.ownership_output.bias
    assert result["policy_after"]["cross_entropy"] <= result["policy_before"]["cross_entropy"]


@pytest.mark.parametrize("target_type", ["td", "mc"])
def test_value_stage_reduces_the_held_out_error(create_stage, generated_dataset, target_type):
    options = "--data", generated_dataset, "--targets", target_type, "--sizes", 7, "--learning-rate", 0.03
    stage = create_stage("value", *TINY_NETWORK, *options)
    train_steps(stage, range(150), 150)
    trained_error = stage.run_validation()["held_out_error_all"]
    stage.average_network.load_state_dict(stage.initial_network.state_dict())
    assert trained_error < stage.run_validation()["held_out_error_all"] - 0.1
    assert stage.replay_buffer.game_count + stage.held_out_buffer.game_count == stage.game_count


def test_score_interval_accounts_for_the_correlation_within_pairs(tmp_path):
    split_pairs, swept_pairs = (
        summarise_outcomes([(points, 0) for points in pattern * 10]) for pattern in ([1, 0, 1, 0], [1, 1, 0, 0])
    )
    assert swept_pairs["score_interval"][0] < compute_score_interval(20, 40)[0] < split_pairs["score_interval"][0] < 0.5
    save_checkpoint(tmp_path, {"settings": {}, "match": split_pairs})  # A numpy scalar would make loading fail.
    assert load_checkpoint(tmp_path)["match"] == split_pairs


def test_stronger_agent_wins_an_evaluation_match_as_either_agent(create_stage):
    pool, snapshot = create_stage("reinforce", *TINY_NETWORK).actor_pool, Snapshot.load(bundled.NETWORK, "cpu")
    strong, weak = AgentConfig(snapshot), AgentConfig(snapshot, temperature=5)
    strong_result, weak_result = (
        summarise_outcomes(play_match_round(pool, agents, 9, "test", 0, max_game_count=9))
        for agents in [(strong, weak), (weak, strong)]
    )
    assert strong_result["score"] >= 0.9 > 0.1 >= weak_result["score"]
    assert strong_result["distinct_games"] == strong_result["games"] == 10


def test_killed_ray_worker_loses_only_its_own_round(ray_address, monkeypatch, tmp_path):
    log_path = tmp_path / "attempts"
    monkeypatch.setattr(actor_learner, "play_round", partial(play_round_and_die_once, log_path))
    options = "--run", tmp_path / "run", "--ray", ray_address, "--sizes", 3, *TINY_NETWORK, "--batch-size", 512
    settings, collected_rounds = parse_command_line(["train", "selfplay", *map(str, options)]), []
    with (
        open_executor(1, ray_address) as executor,
        closing(STAGES["selfplay"].create_stage(settings, executor)) as stage,
    ):
        add_round = stage.add_round
        stage.add_round = lambda index, result: (collected_rounds.append(index), add_round(index, result))
        for step_index in takewhile(lambda _: 0 not in collected_rounds, range(10_000)):
            stage.train_step(step_index, 0)
    attempt_counts = Counter(map(int, log_path.read_text().split()))
    assert attempt_counts.pop(0) == 2 and set(attempt_counts.values()) == {1}
    assert collected_rounds.index(0) > 0 and len(set(collected_rounds)) == len(collected_rounds)
    assert stage.game_count == len(collected_rounds) * stage.actor_pool.get_task_game_count(3, 4)


def test_selfplay_from_random_weights_on_ray_writes_its_games(ray_address, run_json, run_expecting_error, tmp_path):
    options = "--match-games", 4, "--sgf", tmp_path / "sgf", "--ray", ray_address, "--steps", 6
    tiny_options = "--shape", "n1c8", "--batch-size", 512, "--threads", 2, "--sizes", 7, "--replay-games", 10_000
    command = "train", "selfplay", "--run", tmp_path, *tiny_options, *options
    result = run_json(*command)
    records = [read_first_game(path)[0] for path in (tmp_path / "sgf").iterdir()]
    assert len(records) == result["games"] > 0
    assert {record.size for record in records} == {7} and len({record.komi for record in records}) > 1
    assert result["updates"] == 6 and result["matches"][-1]["games"] == 4
    assert sum(len(Dataset.load(path).games) for path in (tmp_path / "replay").iterdir()) == result["games"]
    state = load_checkpoint(tmp_path)["state"]
    assert state["next_round"] == state["replay"]["next_round"] + 2 * CPU_COUNT  # These rounds were being played.
    assert "has method lookahead, not search" in run_expecting_error(*command, "--visits", 3)
