"""`go-engine analysis`, used by KaTrain's own engine, game and AI classes."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tests.helpers import require_program

DRIVER = Path(__file__).with_name("katrain_driver.py")


def test_katrain_reviews_ponders_and_plays(position_evaluator, run_json, tmp_path):
    require_program(find_spec("katrain"), "KaTrain (see .ci/run)")
    command = [sys.executable, DRIVER, run_json("sabaki")["katrain_command"] + " --threads 1"]
    environment = os.environ | {"KIVY_HOME": str(tmp_path), "KIVY_NO_ARGS": "1", "KIVY_LOG_MODE": "PYTHON"}
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)
    assert (results["errors"], results["stderr"]) == ([], ["go-engine: starting", "go-engine: ready"])
    assert results["visits"] == [20] * 4
    # KaTrain expects Black's perspective, whoever is to move.
    assert min(results["scores"]) > 0 and min(results["winrates"]) > 0.5
    ownership = np.reshape(results["ownership"], (9, 9))
    assert ownership[:, :6].mean() > 0 > ownership[:, 6:].mean()
    assert set(results["illegal_moves"]) == set(results["stones"])
    assert results["is_pondering"]
    assert set(results["all_moves"]) > set(results["first_moves"])
    assert len(results["strategy_moves"]) == 8
