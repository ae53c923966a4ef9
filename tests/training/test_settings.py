import pytest

from go_engine.cli import parse_command_line
from go_engine.network import bundled
from training.settings import resolve_network_name


@pytest.mark.parametrize(
    ("command_line", "option"),
    [
        ("train value --run run --targets mc --trace-decay 0.9", "--trace-decay"),
        ("train reinforce --run run --baseline none --trace-decay 0.5", "--trace-decay"),
        ("train reinforce --run run --device cuda --sizes 9 --compile", "--compile"),
        ("train selfplay --run run --device cuda --sizes 9 13 --compile", "--compile"),
        ("train selfplay --run run --method lookahead --visits 8", "--visits"),
        ("train selfplay --run run --visits 8 --candidates 8", "--candidates"),
        ("train selfplay --run run --recorded-share 0.5", "--recorded-share"),
        ("train reinforce --run run --played-out-share 0.5", "--played-out-share"),
        ("train reinforce --run run --data games.h5", "--data"),
        ("train reinforce --run run --baseline none --targets td", "--targets"),
        ("train selfplay --run run --reference-weight 1", "--reference-weight"),
        ("train selfplay --run run --recorded-reply-weight 1", "--recorded-reply-weight"),
        ("generate --out games.h5 --ray unused --threads 4", "--threads"),
        ("generate --out games.h5 --ray unused --device cuda", "--device"),
    ],
)
def test_option_without_effect_is_rejected(command_line, option, run_expecting_error, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert f"{option} has no effect" in run_expecting_error(*command_line.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "supervised --ray unused",
        "rollout --from shipped",
        "rollout --batch-size 8",
        "reinforce --sgf games",
        "selfplay --reinforced shipped",
        "dqn --shape n1c4",
        "all --rollout-policy rollout.npz",
    ],
)
def test_option_of_another_stage_is_rejected(arguments, capsys):
    with pytest.raises(SystemExit):
        parse_command_line(["train", *arguments.split(), "--run", "run"])
    assert f"unrecognized arguments: {arguments.split()[1]}" in capsys.readouterr().err


@pytest.mark.parametrize("size_name", ["9x9", "13x13"])
def test_specialist_name_selects_the_default_network_if_no_specialist_is_bundled(size_name, monkeypatch, tmp_path):
    monkeypatch.setattr(bundled, "NETWORK", tmp_path / "default.onnx")
    assert resolve_network_name(f"shipped-{size_name}") == resolve_network_name("shipped") == bundled.NETWORK
    (tmp_path / f"{size_name}.onnx").touch()
    assert resolve_network_name(f"shipped-{size_name}") == tmp_path / f"{size_name}.onnx"
