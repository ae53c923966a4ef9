import pytest

from training.classic.tabular import compute_q_update


def test_q_update_matches_worked_example():
    assert compute_q_update(16, learning_rate=0.5, reward=0, discount=0.9, next_values=[20, 15]) == 17


def test_learners_converge_to_exact_values(run_json, tmp_path):
    result = run_json("tabular", "--episodes", 3000, "--out", tmp_path / "errors.png")
    assert abs(result["true_value"]) > 0.2  # otherwise a table of zeros would pass
    assert result["monte_carlo"] == pytest.approx(result["true_value"], abs=0.05)
    assert result["td0"] == pytest.approx(result["true_value"], abs=0.05)
    assert result["q_learning"] == pytest.approx(result["optimal_return"], abs=1e-6)
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


def test_tabular_json_matches_first_release(run_json, tmp_path):
    assert run_json("tabular", "--episodes", 200, "--seed", 3, "--out", tmp_path / "plot.png") == pytest.approx(
        {
            "episodes": 200,
            "true_value": -0.22807294868059413,
            "optimal_return": 0.8778562743770753,
            "monte_carlo": -0.24534264518195156,
            "td0": -0.12211086782600923,
            "q_learning": 0.8610101296022845,
            "plot": str(tmp_path / "plot.png"),
        }
    )


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.pdf"])
def test_only_the_same_jobs_plot_is_replaced_without_force(run_json, run_expecting_error, monkeypatch, tmp_path, name):
    path = tmp_path / name
    command = "tabular", "--episodes", 2, "--out", path
    path.write_bytes(b"an unrelated file")
    with monkeypatch.context() as patch:
        patch.setattr("training.commands.tabular.compute_learning_curves", lambda *_: pytest.fail("checked too late"))
        assert "--force" in run_expecting_error(*command)
    assert path.read_bytes() == b"an unrelated file"

    run_json(*command, "--force")
    run_json(*command)
    plot_contents = path.read_bytes()
    assert plot_contents != b"an unrelated file"
    for other_job_options in ("--seed", 1), ("--episodes", 3):
        assert "--force" in run_expecting_error(*command, *other_job_options)
    assert path.read_bytes() == plot_contents
