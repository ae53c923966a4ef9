"""The trainer's use of time, on a simulated clock."""

import math
import time
from itertools import pairwise

import pytest

from go_engine.settings import load_settings
from training import trainer
from training.report.runs import read_curves
from training.settings import ActorLearnerSettings
from training.stage_runner import train_stage


class SimulatedKill(Exception):
    pass


class TimedStage:
    """Advances the simulated clock by the given durations. Its steps repeat `step_seconds`, and finish 3 games each."""

    def __init__(self, monkeypatch, step_seconds, validation_seconds, kill_time=math.inf):
        self.step_seconds, self.validation_seconds, self.kill_time = step_seconds, validation_seconds, kill_time
        self.stored_settings = {"stage": "timed"}
        self.now, self.game_count = 0.0, 0
        self.progress_values, self.checkpoint_times = [], []
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def train(self, directory, startup_seconds=0, **options):
        start_time = self.now
        self.now += startup_seconds
        return train_stage(
            self, load_settings(ActorLearnerSettings, {"run": directory, **options}), start_time, math.inf
        )

    def train_step(self, step_index, progress):
        self.now += self.step_seconds[step_index % len(self.step_seconds)]
        if self.now >= self.kill_time:
            self.kill_time = math.inf
            raise SimulatedKill
        self.game_count += 3
        self.progress_values.append(progress)
        return {"loss": 1 - progress}

    def run_validation(self):
        self.now += self.validation_seconds
        return {"loss": 1.0}

    def save_outputs(self, run_directory):
        return {"games": self.game_count, "validation": self.run_validation()}

    def state_dict(self):
        self.checkpoint_times.append(self.now)
        return {"games": self.game_count}

    def load_state_dict(self, state):
        self.game_count = state["games"]


@pytest.mark.parametrize(
    ("step_seconds", "validation_seconds"), [([0.3], 0.5), ([2], 9), ([8, *[0.1] * 20], 0), ([0.5], 14)]
)
def test_minutes_covers_start_up_validation_and_outputs(step_seconds, validation_seconds, monkeypatch, tmp_path):
    stage = TimedStage(monkeypatch, step_seconds, validation_seconds)
    result = stage.train(tmp_path, startup_seconds=10, minutes=1.5)
    assert stage.now == pytest.approx(90, rel=0.06)
    assert 60 * (result["minutes"] + result["finishing_minutes"]) == pytest.approx(stage.now, abs=0.7)
    assert stage.progress_values[0] == 0 and 0.8 < stage.progress_values[-1] < 1
    assert len(read_curves(tmp_path)["validation/loss"]) >= 3
    assert stage.train(tmp_path, startup_seconds=1, minutes=1.5)["steps"] == result["steps"]


def test_minutes_is_kept_across_a_kill(monkeypatch, tmp_path):
    stage = TimedStage(monkeypatch, [1], 3, kill_time=150)
    with pytest.raises(SimulatedKill):
        stage.train(tmp_path, startup_seconds=20, minutes=5)
    stage.train(tmp_path, startup_seconds=20, minutes=5)
    assert stage.now == pytest.approx(300, rel=0.05)


def test_checkpoints_of_a_long_run_are_less_than_30_seconds_apart(monkeypatch, tmp_path):
    monkeypatch.setattr(trainer, "save_checkpoint", lambda *_: None)
    stage = TimedStage(monkeypatch, [10, 1, 1, 1, 1], 12)
    stage.train(tmp_path, minutes=20)
    assert max(later - earlier for earlier, later in pairwise(stage.checkpoint_times)) < 30


@pytest.mark.parametrize(
    ("options", "expected_steps"),
    [({"steps": 4}, 4), ({"games": 13}, 5), ({"steps": 9, "games": 6}, 2), ({"steps": 9, "minutes": 100}, 3)],
)
def test_first_limit_ends_the_run_and_default_minutes_is_no_limit(options, expected_steps, monkeypatch, tmp_path):
    assert TimedStage(monkeypatch, [2000], 0).train(tmp_path, **options)["steps"] == expected_steps
