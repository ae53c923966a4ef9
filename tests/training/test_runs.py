"""Step budgets, --config, run records, snapshots, `export` and `report`, through `train supervised`."""

import json
import shutil
import tomllib

import pytest
import torch

from data.dataset import Dataset
from data.prepare import prepare_dataset
from go_engine import __version__
from go_engine.cli import main, parse_command_line
from go_engine.network.loader import load_evaluator
from go_engine.network.torch_backend.model import load_network
from tests.helpers import RELEASED_DIRECTORY
from training.checkpoint import load_checkpoint
from training.pipeline.plan import PipelinePlan
from training.report.charts import choose_ticks
from training.report.runs import read_curves
from training.trainer import Trainer

CONFIG = """
data = "games.h5"
shape = "n1c4"
batch-size = 8
steps = 10
threads = 1
snapshots = 2
warm_up_steps = 4
weight-decay = 0.25
value-weight = 0.5
validation-positions = 16
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A directory with games.h5 (9x9 and 13x13 games), config.toml, and the finished run `first`."""
    root = tmp_path_factory.mktemp("runs")
    sgf_text = "".join(f"(;SZ[13]KM[6.5]RE[W+1.5];B[{x}{y}];W[mm];B[ll])" for x in "abcde" for y in "fghi")
    released_games = Dataset.load(RELEASED_DIRECTORY / "games.h5")
    dataset, _ = prepare_dataset([("13x13.sgf", sgf_text.encode())], 1, lambda _: None, [released_games])
    dataset.games["validation"][::10] = True
    dataset.save(root / "games.h5")
    (root / "config.toml").write_text(CONFIG)
    assert main(list(map(str, build_command(root, root / "first")))) == 0
    return root


def build_command(root, run_directory):
    return "train", "supervised", "--config", root / "config.toml", "--run", run_directory


def read_weights(path):
    return torch.cat([weights.flatten() for weights in load_network(path).state_dict().values()])


def pause_at_step(monkeypatch, step_count):
    run_training = Trainer.run_training
    monkeypatch.setattr(
        Trainer, "run_training", lambda self, time, _: run_training(self, time, lambda: self.step_count == step_count)
    )


def test_recorded_settings_reproduce_the_weights_across_a_resume(root, run_json, monkeypatch, tmp_path):
    command = "train", "supervised", "--config", root / "first/settings.toml", "--run", tmp_path
    with monkeypatch.context() as context:
        pause_at_step(context, 3)
        assert not run_json(*command)["finished"]
    assert run_json(*command)["steps"] == 10
    assert (tmp_path / "final.onnx").read_bytes() == (root / "first/final.onnx").read_bytes()
    assert [entry["first_step"] for entry in json.loads((tmp_path / "run.json").read_text())["invocations"]] == [0, 3]


@pytest.mark.parametrize(
    "option", ["--seed 1", "--weight-decay 0", "--warm-up-steps 0", "--reply-weight 3", "--max-gradient-norm 0.01"]
)
def test_command_line_overrides_the_file_and_changes_the_weights(root, option, run_json, tmp_path):
    run_json(*build_command(root, tmp_path), *option.split())
    assert not torch.equal(read_weights(tmp_path / "final.pt"), read_weights(root / "first/final.pt"))


def test_record_has_the_command_the_version_and_the_defaults(root):
    (invocation,) = json.loads((root / "first/run.json").read_text())["invocations"]
    assert invocation["command"] == " ".join(map(str, ["go-engine", *build_command(root, root / "first")]))
    assert invocation["versions"]["go-engine"] == __version__
    assert invocation["settings"] == tomllib.loads((root / "first/settings.toml").read_text())
    expected = {"data": str(root / "games.h5"), "value-weight": 0.5, "policy-weight": 1.0, "learning-rate": 0.003}
    assert invocation["settings"].items() >= expected.items()
    assert not invocation["settings"].keys() & {"minutes", "run", "force", "own-value-weight"}


@pytest.mark.parametrize(
    ("stage", "text", "expected_message"),
    [
        ("supervised", "weight-decy = 1", "a.toml: unknown setting 'weight-decy'; did you mean 'weight-decay'?"),
        ("supervised", "steps = 0", "a.toml: steps: must be from 1"),
        ("supervised", "steps = ", "a.toml: Invalid value"),
        ("supervised", "force = true", "a.toml: force can be given only on the command line"),
        ("supervised", "batch-size = 1\nbatch_size = 2", "given twice"),
        ("supervised", 'data = "a\\u0000"', "null character"),
        ("supervised", "own-value-weight = 1", "--own-value-weight has no effect without --own-games"),
        ("all", "[value]\nvisit = 1", "a.toml: [value]: unknown setting 'visit'"),
        ("all", "[value]\nminutes = 1", "a.toml: [value]: `train all` sets minutes itself"),
    ],
)
def test_invalid_config_is_rejected_before_any_file_is_written(
    stage, text, expected_message, run_expecting_error, tmp_path
):
    (tmp_path / "a.toml").write_text(text)
    assert expected_message in run_expecting_error("train", stage, "--config", tmp_path / "a.toml", "--run", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a.toml"]


def test_pipeline_divides_counts_and_applies_stage_tables(tmp_path):
    (tmp_path / "a.toml").write_text("steps = 1000\ngames = 370\nweight-decay = 0.3\n[value]\nweight-decay = 0.4")
    plan = PipelinePlan(parse_command_line(["train", "all", "--run", "run", "--config", str(tmp_path / "a.toml")]))
    supervised, value = map(plan.build_stage_settings, ("supervised", "value"))
    fractions = plan.preset.budget_fractions
    assert (plan.total_minutes, supervised.budget.minutes) == (None, None)
    assert supervised.budget.steps == round(1000 * fractions["supervised"] / (1 - fractions["comparison"]))
    game_limits = [plan.build_stage_settings(name).budget.games or 0 for name in plan.stage_names]
    assert sum(game_limits) == pytest.approx(370, abs=1)
    assert (supervised.weight_decay, value.weight_decay) == (0.3, 0.4)


def test_sizes_selects_the_training_and_validation_games(root, run_json, run_expecting_error, tmp_path):
    options = "--validation-positions", 10**6, "--ownership-weight", 0  # A game's index seeds its ownership target.
    command = *build_command(root, tmp_path / "run"), *options
    assert "no training games on 19x19" in run_expecting_error(*command, "--sizes", 13, 19)
    run_json("prepare", root / "games.h5", "--sizes", 13, "--out", tmp_path / "13.h5")
    run_json(*build_command(root, tmp_path / "filtered"), *options, "--data", tmp_path / "13.h5")
    result, games = run_json(*command, "--sizes", 13), Dataset.load(tmp_path / "13.h5").games
    assert result["validation"]["positions"] == games["moves"][games["validation"]].sum()
    assert torch.equal(read_weights(tmp_path / "run/final.pt"), read_weights(tmp_path / "filtered/final.pt"))
    assert "has sizes [13], not None" in run_expecting_error(*command)


def test_short_run_has_snapshots_curves_and_a_report(root):
    snapshot_paths = sorted((root / "first/snapshots").glob("*.onnx"))
    assert [path.stem for path in snapshot_paths] == ["step-000000000", "step-000000005", "step-000000010"]
    assert all(map(load_evaluator, snapshot_paths))
    assert snapshot_paths[-1].read_bytes() == (root / "first/final.onnx").read_bytes()
    curves = read_curves(root / "first")
    assert curves["validation/top1"].keys() >= {0, 2, 4, 6, 8, 10}
    expected_rates = [0.003 * min(1, (index + 1) / 4) * (1 - index / 10) for index in range(10)]
    assert list(curves["train/learning_rate"].values()) == pytest.approx(expected_rates)
    html = (root / "first/report.html").read_text()
    assert "learning rate by steps" in html and "first, validation" in html and str(root) not in html


def test_export_and_report_read_a_run_in_progress(root, run_json, run_expecting_error, monkeypatch, tmp_path):
    run_directory, output_option = tmp_path / "<b>", ("--out", tmp_path / "now.onnx")
    pause_at_step(monkeypatch, 3)
    run_json(*build_command(root, run_directory), "--weight-decay", 0.75)
    for _ in range(2):  # The same job replaces its own output.
        assert run_json("export", run_directory, *output_option)["steps"] == 3
    expected_weights = load_checkpoint(run_directory)["state"]["weights"]
    torch.testing.assert_close(load_network(tmp_path / "now.onnx").state_dict(), expected_weights)
    assert "already exists" in run_expecting_error("export", root / "first/checkpoint.pt", *output_option)
    assert run_json("export", root / "first/checkpoint.pt", *output_option, "--force")["steps"] == 10

    command = "report", root / "first", run_directory, "--out", tmp_path / "both.html"
    assert run_json(*command, "--axis", "minutes")["runs"] == ["first", "<b>"]
    html = (tmp_path / "both.html").read_text()
    top1_chart = html.partition("top1 by minutes")[2].partition("</svg>")[0]
    assert top1_chart.count("<polyline") == 4 and "<b>" not in html
    assert "<td>weight-decay</td><td>0.25</td><td>0.75</td>" in html
    assert "record no games" in run_expecting_error(*command, "--axis", "games")


def test_export_and_report_refuse_wrong_inputs_and_keep_other_files(root, run_expecting_error, tmp_path):
    for name in "mine.pt", "mine.html":
        (tmp_path / name).write_text("mine")
    for arguments, expected_message in [
        (("export", root / "first", "--out", tmp_path / "mine.onnx"), "mine.pt: already exists"),
        (("export", root / "first", "--out", root / "first/checkpoint.onnx", "--force"), "a checkpoint's name"),
        (("export", root / "first", "--out", tmp_path / "mine.pt", "--force"), "must end in .onnx"),
        (("export", tmp_path, "--out", tmp_path / "a.onnx"), "not the directory of a training run"),
        (("report", root / "first", "--out", tmp_path / "mine.html"), "already exists"),
        (("report", tmp_path, "--out", tmp_path / "a.html"), "not the directory of a training run"),
    ]:
        assert expected_message in run_expecting_error(*arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


def test_released_run_is_exported_and_keeps_a_foreign_report(run_json, run_expecting_error, tmp_path):
    shutil.copy(RELEASED_DIRECTORY / "checkpoint.pt", tmp_path)
    assert run_json("export", tmp_path, "--out", tmp_path / "a.onnx")["shape"] == "n1c4"
    run_json("report", tmp_path, "--out", tmp_path / "a.html")
    (tmp_path / "report.html").write_text("mine")
    options = "--run", tmp_path, "--data", RELEASED_DIRECTORY / "games.h5", "--shape", "n1c4"
    assert "report.html: already exists" in run_expecting_error("train", "supervised", *options)


def test_force_deletes_stale_snapshots_except_the_initial_network(root, run_json, tmp_path):
    shutil.copytree(root / "first/snapshots", tmp_path / "snapshots")
    initial_path = tmp_path / "snapshots/step-000000005.onnx"
    run_json(*build_command(root, tmp_path), "--from", initial_path, "--steps", 1, "--force")
    assert [int(path.stem[5:]) for path in sorted(tmp_path.glob("snapshots/*.pt"))] == [0, 1, 5]


@pytest.mark.parametrize(("low", "high"), [(0, 0), (3, 3), (-0.2, -0.2), (0, 1e-5), (0.013, 0.41), (-7, 123456)])
def test_ticks_enclose_the_values(low, high):
    ticks = choose_ticks(low, high)
    assert 2 <= len({f"{tick:g}" for tick in ticks}) == len(ticks) <= 7
    assert ticks[0] <= low + 1e-9 and high - 1e-9 <= ticks[-1]
