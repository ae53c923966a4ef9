import json
import subprocess
import time
from pathlib import Path

import pytest

from go_engine.cli import parse_command_line
from go_engine.network.loader import load_evaluator
from go_engine.network.torch_backend.model import load_network
from go_engine.network.weights import Architecture
from tests.helpers import PROGRAM
from training.checkpoint import load_checkpoint, read_result
from training.commands.train import SETTINGS
from training.pipeline.plan import PipelinePlan
from training.pipeline.presets import PRESETS

# The keys that release 829b824 wrote: those of a checkpoint's settings and state, and those of result.json.
LEARNER_KEYS = "weights optimisers"
RELEASED_KEYS = {
    "rollout": ("stage data seed", "logits optimiser", "rollout_policy validation"),
    "supervised": ("stage data shape seed sizes", f"{LEARNER_KEYS} samples", "samples network validation"),
    "reinforce": (
        "stage shape seed sizes baseline trace_decay discount temperature",
        f"{LEARNER_KEYS} versions games",
        "games updates pool network",
    ),
    "value": (
        "stage data shape seed sizes targets trace_decay",
        f"{LEARNER_KEYS} games start",
        "games updates network share_of_change_kept policy_before policy_after validation",
    ),
    "selfplay": (
        "stage shape seed sizes visits komi played_out_share",
        LEARNER_KEYS,
        "games updates network promotions elo resignation matches",
    ),
}
RELEASED_COMPARISON_KEYS = [
    "reinforced against supervised, best moves",
    "reinforced against supervised, sampling",
    "final against the shipped network, best moves",
    "final at 8 visits against its raw policy",
]
RELEASED_MATCH_KEYS = "games distinct_games points score score_interval elo elo_interval"


def assert_keys(mapping, expected_keys):
    assert set(mapping) >= set(expected_keys.split())


def assert_released_keys(run_directory, result):
    assert_keys(result, "finished minutes network rollout_policy report results")
    assert set(load_checkpoint(run_directory)["settings"]) == {
        "stage",
        "preset",
        "data",
        "seed",
        "shape",
        "sizes",
        "own games",
    }
    for stage_name, (settings_keys, state_keys, result_keys) in RELEASED_KEYS.items():
        checkpoint = load_checkpoint(run_directory / stage_name)
        assert_keys(
            checkpoint, "format version settings steps snapshot_step seconds startup_seconds reserved_seconds state"
        )
        assert_keys(checkpoint["settings"], settings_keys)
        assert_keys(checkpoint["state"], state_keys)
        assert_keys(read_result(run_directory / stage_name), f"steps minutes finishing_minutes {result_keys}")
    selfplay_result = read_result(run_directory / "selfplay")
    assert_keys(selfplay_result["matches"][0], f"candidate opponent promoted {RELEASED_MATCH_KEYS}")
    assert "resign_above" in selfplay_result["resignation"]
    assert list(load_checkpoint(run_directory / "comparison")["state"]) == RELEASED_COMPARISON_KEYS
    assert list(result["results"]) == RELEASED_COMPARISON_KEYS
    for match in result["results"].values():
        assert_keys(match, RELEASED_MATCH_KEYS)


def simulate_stage_minutes(preset, total_minutes, supervised_overrun=0, startup_minutes=0):
    results = {}
    for stage_name in preset.budget_fractions:
        minutes = preset.allocate_minutes(stage_name, total_minutes, results, 0 if results else startup_minutes)
        overrun = supervised_overrun if stage_name == "supervised" else 0
        results[stage_name] = {"minutes": minutes, "finishing_minutes": overrun}
    return [result["minutes"] + result["finishing_minutes"] for result in results.values()]


def test_stages_get_their_fractions_of_the_time_after_start_up():
    assert simulate_stage_minutes(PRESETS["cpu"], 100) == pytest.approx([2, 58, 12, 19, 6, 3])
    assert simulate_stage_minutes(PRESETS["h100"], 105, startup_minutes=5) == pytest.approx([7, 30, 6, 60, 2])


def test_later_stages_absorb_an_overrun_proportionally():
    assert simulate_stage_minutes(PRESETS["cpu"], 100, 20) == pytest.approx([2, 78, 6, 9.5, 3, 1.5])


def test_short_budget_omits_selfplay_and_lengthens_the_comparison():
    assert "selfplay" in PRESETS["cpu"].fit_to_budget(9).budget_fractions
    preset = PRESETS["cpu"].fit_to_budget(5)
    stage_minutes = simulate_stage_minutes(preset, 5)
    assert "selfplay" not in preset.budget_fractions
    assert sum(stage_minutes) == pytest.approx(5) and stage_minutes[-1] == pytest.approx(0.5, rel=0.02)


def test_user_options_override_the_preset_which_overrides_the_defaults():
    def build_settings(stage_name, options):
        settings = parse_command_line(["train", "all", "--run", "run", "--preset", "h100", *options.split()])
        return PipelinePlan(settings).build_stage_settings(stage_name)

    value_settings = build_settings("value", "--learning-rate 0.5")
    assert (value_settings.batch_size, value_settings.learning_rate) == (2048, 0.0015)
    assert len(value_settings.board_sizes) == 10
    assert value_settings.reinforced_network == Path("run/reinforce/final.onnx")
    reinforce_settings = build_settings("reinforce", "--batch-size 8 --sizes 9 --seed 3 --device cuda --compile")
    assert (reinforce_settings.batch_size, reinforce_settings.board_sizes, reinforce_settings.seed) == (8, (9,), 3)
    assert (reinforce_settings.device, reinforce_settings.compile) == ("cuda", True)
    supervised_settings = build_settings("supervised", "--learning-rate 0.5")
    assert (supervised_settings.learning_rate, supervised_settings.architecture) == (0.5, "n6c128")
    assert build_settings("supervised", "--from a.pt").architecture is None


def test_pipeline_resumes_after_a_kill_and_a_pause(generated_dataset, run_json, run_expecting_error, tmp_path):
    tiny_options = "--shape", "n1c8", "--batch-size", 16, "--threads", 1, "--sizes", 7
    command = "train", "all", "--data", generated_dataset, "--run", tmp_path, "--steps", 40, *tiny_options
    assert "unknown shape" in run_expecting_error(*command, "--shape", "n1c7")
    with subprocess.Popen([PROGRAM, *map(str, command)]) as process:
        while not (tmp_path / "reinforce/pool").exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    supervised_result = json.loads((tmp_path / "supervised/result.json").read_text())
    assert run_json(*command, "--stop-after", 0.001) == {"finished": False}
    assert "has seed 0, not 1" in run_expecting_error(*command, "--seed", 1)
    result = run_json(*command)
    assert read_result(tmp_path / "selfplay")["games"] > 0
    assert read_result(tmp_path / "supervised") == supervised_result
    assert read_result(tmp_path / "reinforce")["updates"] > 0
    assert "training_error_endgame" in read_result(tmp_path / "value")["validation"]
    assert all(match["games"] > 0 for match in result["results"].values())
    assert load_evaluator(Path(result["network"]))
    assert load_network(tmp_path / "final.pt").architecture == Architecture("n", 1, 8)
    html = Path(result["report"]).read_text("utf-8")
    assert html.count("<svg") >= 12 and "reinforced against supervised" in html and str(tmp_path) not in html
    assert_released_keys(tmp_path, result)
    assert run_json("export", tmp_path, "--out", tmp_path / "latest.onnx")["stage"] == "selfplay"
    assert (tmp_path / "latest.pt").read_bytes() == (tmp_path / "final.pt").read_bytes()
    for stage_name, settings_type in SETTINGS.items():  # Each record is a valid configuration file.
        if (path := tmp_path / stage_name.removesuffix("all") / "settings.toml").exists():
            assert (
                type(parse_command_line(["train", stage_name, "--run", "run", "--config", str(path)])) is settings_type
            )
