"""The settings that `go-engine sabaki` prints, and a game through Sabaki's own GTP controller."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.gtp.test_analysis_handlers import KATA_CANDIDATE
from tests.helpers import require_program, run_program

DRIVER_DIRECTORY = Path(__file__).parents[1] / "sabaki"


@pytest.mark.parametrize(
    ("arguments_key", "sabaki_score"),
    [
        ("arguments", "B+3.5"),  # Territory: 17 + 1 capture - 14 - komi
        ("area_arguments", "B+4.5"),  # Area: 28 - 21 - komi - 2 for the handicap
    ],
)
def test_the_printed_arguments_give_sabakis_score(arguments_key, sabaki_score, run_json, position_evaluator):
    commands = ["komi 0.5", "boardsize 7", "set_free_handicap B2 B6", "play w a1", "play b a2", "play w pass"]
    commands += ["play b b1", *(f"play {move}{row}" for row in range(1, 8) for move in ("w e", "b d"))]
    script = "\n".join([*commands, "play w pass", "play b pass", "final_score\n"])
    result = run_program(*run_json("sabaki")[arguments_key].split(), input=script)
    assert "?" not in result.stdout
    assert result.stdout.split()[-1] == sabaki_score


def test_sabakis_controller_can_sync_analyse_and_play(position_evaluator, run_json):
    node = require_program(shutil.which("node"), "Node.js")
    require_program((DRIVER_DIRECTORY / "node_modules").is_dir(), "@sabaki/gtp (npm ci --prefix tests/sabaki)")
    settings = run_json("sabaki")
    engine_command = [settings["path"], *settings["arguments"].split(), "--visits=20", "--resign-below=0"]
    command = [node, DRIVER_DIRECTORY / "drive.js", *engine_command]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    log = json.loads(result.stdout)
    assert log["handicap"] == {"black": "C3 E5 G7", "white": "G3", "komi": "0.5"}
    assert log["undone"] == {"black": "C3 G7", "white": "G3", "komi": "0.5"}
    assert log["newKomi"] == {"black": "C3 G7", "white": "G3", "komi": "-4.0"}
    assert log["setUp"] == {"black": "A1 B1 B2", "white": "D4 E4", "komi": "0.0"}
    assert {"undo", "set_free_handicap"} <= set(log["sent"])
    assert all(re.fullmatch(f"{KATA_CANDIDATE}( {KATA_CANDIDATE})*", line) for line in log["analysis"])
    assert (len(log["analysis"]) >= 3, log["afterAnalysis"]) == (True, "2")
    assert log["game"][-2:] == ["pass", "pass"]
    assert len(log["game"]) == log["trackedMoves"] > 25
    assert (log["errors"], log["stderr"]) == ([], "")
