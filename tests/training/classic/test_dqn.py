import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from go_engine.errors import UserError
from go_engine.game.game import Game
from tests.helpers import parse_vertex, run_program
from training.classic.atari import create_atari_environment
from training.classic.dqn import GO_CONFIG, DqnStage, ReplayBuffer, create_q_network
from training.classic.encoding import MaskedObservation
from training.classic.environment import GoEnvironment, Step
from training.classic.players import QNetworkPlayer
from training.classic.q_network import load_q_network, save_q_network

# The keys and values that the first release stores and reports.
RELEASED_COMMON_SETTINGS = {
    "stage": "dqn",
    "batch_size": 32,
    "replay": True,
    "replay_capacity": 50_000,
    "replay_minimum": 2_000,
    "target_network": True,
    "target_delay": 1_000,
    "seed": 0,
}
RELEASED_GO_RUN = {
    "options": ("--size", 3),
    "settings": {
        "env": "go",
        "size": 3,
        "komi": 7.5,
        "learning_rate": 0.0005,
        "return_steps": 3,
        "annealing_steps": 10_000,
        "final_epsilon": 0.1,
        "test_epsilon": 0.0,
        "cooling_steps": 10_000,
        "discount": 0.95,
    },
    "layout": {"shape": (3, 3, 42), "actions": 10, "for_go": True},
    "layers": ["trunk.0", "trunk.2", "trunk.4", "points", "pass_and_value.0", "pass_and_value.2"],
    "result_keys": {"wins", "win_interval"},
}
RELEASED_ATARI_RUN = {
    "options": ("--env", "ALE/Breakout-v5"),
    "settings": {
        "env": "ALE/Breakout-v5",
        "learning_rate": 0.0003,
        "return_steps": 5,
        "annealing_steps": 50_000,
        "final_epsilon": 0.02,
        "test_epsilon": 0.05,
        "cooling_steps": math.inf,
        "discount": 0.99,
    },
    "layout": {"shape": (84, 84, 4), "actions": 4, "for_go": False},
    "layers": ["0", "2", "4", "7", "8", "10"],
    "result_keys": {"mean_score", "standard_error"},
}
RELEASED_RESULT_KEYS = {"finished", "steps", "minutes", "network", "environment_steps", "games", "finishing_minutes"}


def create_stage(create_environment=lambda: GoEnvironment(3, 0.5), **overrides):
    torch.manual_seed(0)
    environment = create_environment()
    network = create_q_network(environment, isinstance(environment, GoEnvironment), 0)
    config = replace(GO_CONFIG, **{"min_replay_size": 50} | overrides)
    return DqnStage(create_environment, network, config, {}, test_episode_count=200)


def have_equal_weights(first_network, second_network):
    return all(map(torch.equal, first_network.parameters(), second_network.parameters()))


@pytest.fixture(autouse=True)
def limit_torch_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize("expected", [RELEASED_GO_RUN, RELEASED_ATARI_RUN], ids=["go", "atari"])
def test_stored_and_json_keys_match_first_release(run_json, tmp_path, expected):
    options = "--run", tmp_path, "--minutes", 0.001, "--test-games", 2, "--threads", 1, *expected["options"]
    assert set(run_json("train", "dqn", *options)) == RELEASED_RESULT_KEYS | expected["result_keys"]
    checkpoint = torch.load(tmp_path / "checkpoint.pt")
    assert checkpoint["settings"] == RELEASED_COMMON_SETTINGS | expected["settings"]
    assert set(checkpoint["state"]) == {"weights", "target", "optimiser", "steps", "games"}
    contents = torch.load(tmp_path / "q-network.pt")
    # The order matters too, because the optimiser's state is stored by parameter index.
    layer_keys = [f"body.{layer}.{name}" for layer in expected["layers"] for name in ("weight", "bias")]
    assert list(contents.pop("weights")) == ["centre", "scale", *layer_keys]
    assert contents == {"format": "go-engine q-network", "version": 1, "layout": expected["layout"], "features": 1}


def test_go_network_with_another_feature_version_is_rejected(tmp_path):
    path = tmp_path / "q-network.pt"
    save_q_network(create_stage().network, path)
    torch.save(torch.load(path) | {"features": 99}, path)
    with pytest.raises(UserError, match="version 99"):
        load_q_network(path)


@pytest.mark.parametrize(("terminated", "expected_discounts"), [(True, [0.25, 0, 0]), (False, [0.25, 0.25, 0.5])])
def test_n_step_returns_stop_at_episode_end(terminated, expected_discounts):
    buffer = ReplayBuffer(capacity=10, return_steps=2, discount=0.5)
    for index, reward in enumerate([1, 2, 4]):
        state, next_state, done = MaskedObservation(index, None), MaskedObservation(index + 1, None), index == 2
        buffer.add_step(Step(state, 0, reward, next_state, done and terminated, done))
    observations, _, rewards, discounts, next_observations, _ = map(list, zip(*buffer.transitions, strict=True))
    assert (observations, next_observations) == ([0, 1, 2], [2, 3, 3])
    assert (rewards, discounts) == ([2, 4, 4], expected_discounts)


def test_trained_network_beats_random_player_and_serves_gtp(tmp_path):
    stage = create_stage(epsilon_annealing_steps=1500, target_update_interval=200, learning_rate=0.001)
    assert stage.run_test_episodes(200, 0).count(1) < 120
    for step_index in range(30):
        stage.train_step(step_index, 0)
    result = stage.save_outputs(tmp_path)
    assert result["wins"] > 160
    script = "boardsize 3\ngenmove b\nboardsize 5\ngenmove b\n"
    replies = run_program("gtp", "--player", result["network"], input=script).stdout
    _, move_reply, _, error_reply = replies.strip().split("\n\n")
    assert parse_vertex(move_reply[2:]) == QNetworkPlayer(tmp_path / "q-network.pt").choose_move(Game(3))
    assert error_reply == "? this network plays only on 3x3"


def test_target_network_changes_only_at_update_interval():
    stage = create_stage(target_update_interval=200)
    initial_network = create_stage().network
    stage.train_step(0, 0)
    assert have_equal_weights(stage.target_network, initial_network)
    assert not have_equal_weights(stage.network, initial_network)
    stage.train_step(1, 0)
    assert not have_equal_weights(stage.target_network, initial_network)


def test_replay_and_target_network_can_be_disabled():
    stage = create_stage(use_replay=False, use_target_network=False, min_replay_size=10_000)
    assert "loss" in stage.train_step(0, 0)
    assert not stage.replay_buffer.transitions
    assert have_equal_weights(stage.target_network, stage.network)


def test_atari_stacks_four_frames_and_clips_rewards(tmp_path):
    stage = create_stage(lambda: create_atari_environment("ALE/SpaceInvaders-v5"), return_steps=1, min_replay_size=290)
    metrics = [stage.train_step(step_index, 0) for step_index in range(3)]
    assert "loss" in metrics[-1]
    transitions = stage.replay_buffer.transitions
    assert {transition.reward for transition in transitions} == {0, 1}  # the unclipped rewards are 5 or more
    assert transitions[-1].observation.shape == (84, 84, 4)
    assert np.array_equal(transitions[-1].observation[..., 1:], transitions[-1].next_observation[..., :3])
    save_q_network(stage.network, tmp_path / "atari.pt")
    with pytest.raises(UserError, match="plays Atari"):
        QNetworkPlayer(tmp_path / "atari.pt")


def test_train_dqn_resumes_and_rejects_incompatible_options(run_json, run_expecting_error, tmp_path):
    command = "train", "dqn", "--run", tmp_path, "--size", 3, "--test-games", 4, "--threads", 1, "--no-replay"
    first_result = run_json(*command, "--minutes", 0.002)
    assert run_json(*command, "--minutes", 0.001)["environment_steps"] == first_result["environment_steps"] > 0
    assert "target_network True, not False" in run_expecting_error(*command, "--no-target-network")
    assert "another board" in run_expecting_error(*command, "--size", 4, "--from", first_result["network"])
    assert "--size has no effect with --env ALE" in run_expecting_error(*command, "--env", "ALE/Pong-v5")
    assert "--batch-size has no effect" in run_expecting_error(*command, "--batch-size", 8)
    assert "unknown environment" in run_expecting_error("train", "dqn", "--run", tmp_path, "--env", "Pong")
