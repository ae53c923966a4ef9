"""Runs that release 829b824 stored can be resumed, and the commands keep its JSON keys."""

import shutil
import tomllib

import pytest
import torch

from data.dataset import Dataset
from go_engine.network import bundled
from go_engine.network.torch_backend.model import Network, load_network
from go_engine.network.weights import Architecture
from tests.helpers import RELEASED_DIRECTORY
from training.checkpoint import bind_settings, load_checkpoint, save_checkpoint
from training.learner import Learner, OptimiserConfig
from training.trainer import Trainer

DATASET_PATH = RELEASED_DIRECTORY / "games.h5"
WEIGHTS_PATH = RELEASED_DIRECTORY / "final.pt"
TINY_NETWORK = "--shape", "n1c4", "--batch-size", 512


@pytest.fixture
def runs_directory(tmp_path):
    shutil.unpack_archive(RELEASED_DIRECTORY / "runs.tar.xz", tmp_path, filter="data")
    (tmp_path / "supervised").mkdir()
    shutil.copy(RELEASED_DIRECTORY / "checkpoint.pt", tmp_path / "supervised")
    return tmp_path


@pytest.mark.parametrize(
    ("run_name", "options"),
    [
        ("supervised", ("--data", DATASET_PATH, *TINY_NETWORK)),
        ("all/rollout", ("--data", DATASET_PATH)),
        ("all/reinforce", ("--from", WEIGHTS_PATH, "--sizes", 5, *TINY_NETWORK)),
        ("value", ("--data", DATASET_PATH, "--from", WEIGHTS_PATH, "--sizes", 9, *TINY_NETWORK)),
        ("selfplay", ("--visits", 2, "--sizes", 5, *TINY_NETWORK)),
        ("dqn", ("--size", 3, "--no-replay")),
        # A checkpoint does not record --from, so these are runs that started while an n1c4 network was bundled.
        ("supervised", ("--data", DATASET_PATH, "--from", "shipped")),
        ("supervised", ("--data", DATASET_PATH, "--from", "shipped", *TINY_NETWORK)),
        ("all/reinforce", ("--sizes", 5, "--batch-size", 512)),
        ("value", ("--data", DATASET_PATH, "--from", "shipped-13x13", "--sizes", 9, "--batch-size", 512)),
        ("selfplay", ("--from", "shipped-9x9", "--visits", 2, "--sizes", 5, "--batch-size", 512)),
    ],
)
def test_released_run_resumes(runs_directory, run_name, options, run_json, monkeypatch):
    run_directory, run_training = runs_directory / run_name, Trainer.run_training
    released, released_round_paths = load_checkpoint(run_directory), list(run_directory.glob("replay/*.h5"))

    def run_one_step(trainer, start_time, _):
        return run_training(trainer, start_time, lambda: trainer.step_count > released["steps"])

    monkeypatch.setattr(Trainer, "run_training", run_one_step)
    assert not run_json("train", run_directory.name, "--run", run_directory, "--threads", 1, *options)["finished"]
    resumed = load_checkpoint(run_directory)
    assert resumed["steps"] == released["steps"] + 1 and resumed["seconds"] > released["seconds"]
    assert resumed["settings"].items() >= released["settings"].items()
    released_state, resumed_state = released["state"], resumed["state"]
    assert resumed_state.keys() >= released_state.keys() - {"counts", "promotion"}
    if "replay" in resumed_state:
        assert resumed_state["games"] > released_state.get("counts", released_state)["games"] > 0
        assert resumed_state["replay"]["next_round"] > len(released_round_paths)
    if "promotion" in released_state:
        assert resumed_state["rating"]["matches"] == released_state["promotion"]["matches"]


def test_migrated_selfplay_run_keeps_its_best_network_and_its_replay_window(runs_directory, run_json):
    run_directory = runs_directory / "selfplay"
    released = load_checkpoint(run_directory)
    released["state"]["weights"]["stem.bias"] += 1  # The last weights now differ from every stored network.
    save_checkpoint(run_directory, released)
    options = "--run", run_directory, "--visits", 2, "--sizes", 5, "--threads", 1, *TINY_NETWORK
    run_json("train", "selfplay", *options, "--steps", released["steps"])
    best_network = load_network(run_directory / f"networks/{released['state']['promotion']['best']:04}.pt")
    torch.testing.assert_close(load_network(run_directory / "final.pt").state_dict(), best_network.state_dict())
    stored_game_count = len(Dataset.load(run_directory / "replay/00000000.h5").games)
    run_json("train", "selfplay", *options, "--steps", released["steps"] + 1)
    state = load_checkpoint(run_directory)["state"]
    assert (state["min_replay_games"], state["has_reference"]) == (stored_game_count, False)
    torch.testing.assert_close(state["start"], load_network(run_directory / "networks/0000.pt").state_dict())


def test_version_2_run_resumes_with_its_games(run_json, tmp_path):
    shutil.unpack_archive(RELEASED_DIRECTORY.with_name("2") / "selfplay.tar.xz", tmp_path, filter="data")
    run_directory = tmp_path / "selfplay"
    stored_state = load_checkpoint(run_directory)["state"]
    options = "--from", WEIGHTS_PATH, "--sizes", 3, "--batch-size", 8, "--threads", 1, "--match-games", 2
    result = run_json("train", "selfplay", "--run", run_directory, *options, "--steps", 3)
    assert (result["updates"], result["games"]) == (3, stored_state["games"])
    assert load_checkpoint(run_directory)["state"]["replay"]["cursors"] == {0: stored_state["replay"]["cursors"][0] + 8}


def test_new_run_starts_from_the_bundled_weights(run_json, monkeypatch, tmp_path):
    monkeypatch.setattr(bundled, "NETWORK", RELEASED_DIRECTORY / "final.onnx")
    monkeypatch.setattr(Trainer, "run_training", lambda *_: None)
    run_json("train", "supervised", "--run", tmp_path, "--data", DATASET_PATH, "--from", "shipped")
    torch.testing.assert_close(load_checkpoint(tmp_path)["state"]["weights"], load_network(WEIGHTS_PATH).state_dict())


def test_released_pipeline_resumes(runs_directory, run_json, run_expecting_error):
    run_directory = runs_directory / "all"
    stored_outcomes = load_checkpoint(run_directory / "comparison")["state"]
    options = "--data", DATASET_PATH, "--sizes", 5, "--threads", 1, *TINY_NETWORK
    command = "train", "all", "--run", run_directory, *options
    results = run_json(*command, "--minutes", 0.001)["results"]
    assert all(results[key]["games"] >= len(outcomes) > 0 for key, outcomes in stored_outcomes.items())
    run_json(*command, "--minutes", 1000, "--from", "shipped")
    assert not (run_directory / "selfplay").exists()  # The comparison has already rated the value stage's network.
    (run_directory / "value/result.json").write_text("{")
    assert "result.json: corrupt" in run_expecting_error(*command)


def test_released_pipeline_keeps_its_supervised_training_set(runs_directory, run_json, monkeypatch):
    run_directory = runs_directory / "all"
    shutil.rmtree(run_directory / "supervised")
    shutil.copytree(runs_directory / "supervised", run_directory / "supervised")
    bound_settings = load_checkpoint(run_directory)["settings"] | {"sizes": [9]}
    save_checkpoint(run_directory, {"settings": bound_settings})
    monkeypatch.setattr(Trainer, "run_training", lambda *_: None)
    run_json("train", "all", "--run", run_directory, "--data", DATASET_PATH, "--sizes", 9, *TINY_NETWORK)
    assert "sizes" not in tomllib.loads((run_directory / "supervised/settings.toml").read_text())


def test_released_generate_job_resumes_with_the_current_bundled_network(run_json, monkeypatch, tmp_path):
    monkeypatch.setattr(bundled, "NETWORK", RELEASED_DIRECTORY / "final.onnx")
    settings = {"stage": "generate", "games": 2, "device": "cpu", "seed": 0, "sizes": [5], "network": "e38ce7ac0fb1"}
    bind_settings(tmp_path / "games.h5.parts", settings)
    result = run_json("generate", "--out", tmp_path / "games.h5", "--games", 2, "--sizes", 5, "--network", "shipped")
    assert list(result) == ["games", "positions"] and result["games"] == 2


def test_muon_has_the_released_parameters_in_the_released_order():
    learner = Learner(Network(Architecture.parse("n2c8")), OptimiserConfig())
    stored_keys = {id(tensor): key for key, tensor in learner.network.state_dict(keep_vars=True).items()}
    muon_keys, adamw_keys = (
        [stored_keys[id(parameter)] for parameter in optimiser.param_groups[0]["params"]]
        for optimiser in learner.optimisers
    )
    block_layers = ["narrow", "inner.0.first", "inner.0.second", "inner.1.first", "inner.1.second", "widen"]
    pooling_block_layers = [*block_layers[:3], "inner.0.whole_board", *block_layers[3:]]
    hidden_layers = [
        "stem",
        *(f"blocks.0.{layer}" for layer in block_layers),
        *(f"blocks.1.{layer}" for layer in pooling_block_layers),
        *("policy_hidden", "owner_hidden", "summary_hidden"),
    ]
    assert muon_keys == [f"{layer}.weight" for layer in hidden_layers]
    assert adamw_keys == [
        *(f"{layer}.bias" for layer in hidden_layers),
        "policy_output.weight",
        *(f"{layer}.{name}" for layer in ("owner_output", "summary_output") for name in ("weight", "bias")),
    ]


def test_evaluate_reports_the_released_keys_and_values(run_json):
    expected = {
        "top1": 0.06,
        "cross_entropy": 3.412,
        "value_squared_error": 1.141,
        "score_error": 16.44,
        "positions": 100,
        "rollout_top1": 0.445,
    }
    metrics = run_json("evaluate", DATASET_PATH, "--network", RELEASED_DIRECTORY / "final.onnx", "--positions", 100)
    assert metrics == pytest.approx(expected, rel=0.02, abs=0.02)
