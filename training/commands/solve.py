"""The `solve` command."""

from typing import Annotated

from go_engine.console import print_report
from go_engine.game.coordinates import format_point
from go_engine.game.game import Game
from go_engine.settings import JsonFlag, Option, Settings
from training.classic.solver import METHODS, enumerate_states


class SolveSettings(Settings, frozen=True, kw_only=True):
    size: Annotated[int, Option("the board size, 2 or 3", "N")] = 3
    method: Annotated[str, Option("the dynamic programming algorithm", choices=METHODS)] = "value-iteration"
    json: JsonFlag = False


SETTINGS = SolveSettings


def run(settings: SolveSettings) -> None:
    states = enumerate_states(settings.size)
    solution, initial_state = METHODS[settings.method](states), states.get_state_index(Game(settings.size))
    margin = int(solution.margins[initial_state])
    best_moves = [format_point(move) for move in solution.get_best_moves(initial_state)]
    json_fields = {
        "size": settings.size,
        "method": settings.method,
        "positions": states.position_count,
        "states": len(states.keys),
        "margin": margin,
        "best_moves": best_moves,
        "sweeps": solution.sweep_count,
    }
    lines = [
        "{positions:,} legal positions, {states:,} states, solved in {sweeps:,} sweeps".format_map(json_fields),
        f"Black's margin without komi: {margin}",
        f"Best first moves: {' '.join(best_moves)}",
        "Rules: area scoring, basic ko, no suicide; play that never ends counts as a margin of 0",
    ]
    print_report(settings.json, json_fields, "\n".join(lines))
