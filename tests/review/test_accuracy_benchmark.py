"""The counts and the label cache of training.benchmarks.review_accuracy."""

import shlex
import sys
from contextlib import ExitStack

import numpy as np

from training.benchmarks.review_accuracy import Agreement, Benchmark, ReviewAccuracySettings, compare_losses

# Black's lead is the square of the turn number. The responses are out of order, as KataGo's may be.
REFERENCE_SCRIPT = """
import json, sys
for line in sys.stdin:
    for turn in reversed(json.loads(line)["analyzeTurns"]):
        print(json.dumps({"turnNumber": turn, "rootInfo": {"scoreLead": turn**2}}), flush=True)
"""


def test_precision_and_recall_are_counted():
    moves = [{"number": number, "points_lost": loss} for number, loss in enumerate([9, 8, 4, 0, 0], 1)]
    agreement = compare_losses([{"moves": moves, "worst": [1, 2]}], [np.array([3, 2.9, 11, 12, 10])])
    assert agreement == Agreement(listed_count=2, confirmed_count=1, large_loss_count=2, found_count=1)


def test_labels_are_for_the_player_who_moved_and_are_cached(tmp_path):
    game_path, script_path = tmp_path / "game.sgf", tmp_path / "reference.py"
    game_path.write_text("(;SZ[9];B[ee];W[cc];B[gg])")
    script_path.write_text(REFERENCE_SCRIPT)
    command = shlex.join([sys.executable, str(script_path)])
    settings = ReviewAccuracySettings(dataset=tmp_path / "unused.h5", katago=command, output_directory=tmp_path)
    for _ in range(2):
        with ExitStack() as exit_stack:
            assert Benchmark(settings, exit_stack).load_reference_losses(game_path).tolist() == [-1, 3, -5]
        script_path.write_text("raise SystemExit(1)")
