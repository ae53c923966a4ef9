import json
import sys

import pytest

from training.benchmarks import search_regret, search_sprt


def run_benchmark(module, monkeypatch, capsys, arguments):
    monkeypatch.setattr(sys, "argv", [module.__name__, *arguments.split()])
    module.main()
    return capsys.readouterr().out.splitlines()


def test_interrupted_sprt_resumes_to_the_same_result(tmp_path, monkeypatch, capsys):
    path = tmp_path / "sprt.json"
    # The baseline minimises its score, so it loses.
    arguments = f"katago plain,score_weight=-100,prior_temperature=9 --size 7 --visits 12 --sprt -400 400 --out {path}"
    result = run_benchmark(search_sprt, monkeypatch, capsys, arguments)[-1]
    assert result.endswith("H1")
    state = json.loads(path.read_text())
    path.write_text(json.dumps(state | {"points": state["points"][:-1]}))
    assert run_benchmark(search_sprt, monkeypatch, capsys, arguments)[-1] == result
    with pytest.raises(SystemExit, match="other settings"):
        run_benchmark(search_sprt, monkeypatch, capsys, f"{arguments} --komi 5")


def test_regret_is_zero_for_the_same_variant_and_negative_for_a_worse_one(monkeypatch, capsys):
    arguments = "plain plain plain,score_weight=-100,prior_temperature=9 --visits 8 --deep-visits 8 --positions 12"
    _, same, worse = run_benchmark(search_regret, monkeypatch, capsys, arguments)
    assert same == "  plain: +0.00 ± 0.00; 0% differ"
    assert ": -" in worse
