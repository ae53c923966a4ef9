"""Uses an engine as KaTrain's window does, through KaTrain's own classes, and prints the results as JSON.

It runs in a process of its own, because importing Kivy replaces the logging handlers and stderr.
The argument is the text for KaTrain's "Override Engine Command".
"""

import json
import sys
import time

from katrain.core.ai import generate_ai_move
from katrain.core.base_katrain import KaTrainBase
from katrain.core.constants import OUTPUT_ERROR, OUTPUT_KATAGO_STDERR
from katrain.core.engine import KataGoEngine
from katrain.core.game import Game, KaTrainSGF, Move

TIMEOUT_SECONDS = 240
# Black has the left six columns of the 9x9 board, and White has the right three.
RECORD = "(;SZ[9]KM[6.5]RU[Japanese]AB[fa:fi][cc][cg][ce]AW[ga:gi][hc][hg];B[ed];W[he];B[ef])"
STRATEGIES = "default", "handicap", "jigo", "scoreloss", "simple", "policy", "p:rank", "p:territory"


class StatusBar:
    def set_status(self, *arguments, **options):
        pass


class Application(KaTrainBase):
    def __init__(self):
        self.messages = {OUTPUT_ERROR: [], OUTPUT_KATAGO_STDERR: []}
        self.controls = StatusBar()
        super().__init__(force_package_config=True)

    def log(self, message, level=0):
        self.messages.get(level, []).append(message)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the engine did not reply"
        time.sleep(0.02)


def use_engine(application, engine):
    game = Game(application, engine, move_tree=KaTrainSGF.parse_sgf(RECORD))
    nodes = game.root.nodes_in_tree
    wait_until(lambda: all(node.analysis_complete for node in nodes))
    game.set_current_node(nodes[-1])
    results = {
        "scores": [node.score for node in nodes],
        "winrates": [node.winrate for node in nodes],
        "visits": [node.root_visits for node in nodes],
        "ownership": nodes[-1].ownership,
        "illegal_moves": [move.gtp() for prior, move in nodes[-1].policy_ranking if prior < 0],
        "stones": [stone.gtp() for stone in game.stones],
    }

    # A new move must be analysed while the continuous analysis of the previous position goes on.
    game.analyze_extra("ponder")
    wait_until(lambda: nodes[-1].root_visits > 100)
    played_node = game.play(Move.from_gtp("J5", "W"))
    wait_until(lambda: played_node.analysis_complete)
    results["is_pondering"] = engine.ponder_query["id"] in engine.queries
    game.analyze_extra("stop")

    results["first_moves"] = list(played_node.analysis["moves"])
    game.analyze_extra("alternative")
    wait_until(lambda: len(played_node.analysis["moves"]) > len(results["first_moves"]))
    wait_until(engine.is_idle)
    results["all_moves"] = list(played_node.analysis["moves"])

    played_node.analyze(engine, refine_move=Move.from_gtp("F1", "B"))  # A sweep may try an illegal move.
    results["strategy_moves"] = [
        generate_ai_move(game, f"ai:{name}", application.config(f"ai/ai:{name}"))[0].gtp() for name in STRATEGIES
    ]
    return results


def main():
    application = Application()
    options = {"backend": "custom", "altcommand": sys.argv[1], "max_visits": 20, "max_time": TIMEOUT_SECONDS}
    engine = KataGoEngine(application, application.config("engine") | options | {"allow_recovery": False})
    try:
        results = use_engine(application, engine)
        results |= {"errors": application.messages[OUTPUT_ERROR], "stderr": application.messages[OUTPUT_KATAGO_STDERR]}
        print(json.dumps(results))
    finally:
        engine.shutdown(finish=None)


if __name__ == "__main__":
    main()
