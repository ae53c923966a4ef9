"""Counts time losses in fast games under each time control, with simulated network lag.

The opponent plays random moves, never resigns and rarely passes, which makes the games long.
"""

import argparse
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from go_engine.core.grid import PASS
from go_engine.core.tactics import is_own_eye
from go_engine.game.coordinates import format_point, parse_point
from go_engine.game.game import Game
from gtp.client import GO_ENGINE_COMMAND, GtpProcess

LAG_SECONDS = 0.1


@dataclass
class ReferenceClock:
    """A game clock that shares no code with the engine's clock, which is under test."""

    settings_command: str
    main_time: float
    period_time: float = 0
    stones_per_period: int = 1
    increment: float = 0
    period_time_used: float = 0
    stones_played: int = 0

    def record_move_time(self, seconds: float) -> float:
        """Return the seconds that remained when the move arrived. A negative value is a time loss."""
        overtime, self.main_time = max(0, seconds - self.main_time), max(0, self.main_time - seconds)
        self.period_time_used += overtime
        margin = self.main_time + self.period_time - self.period_time_used
        self.main_time += self.increment
        self.stones_played += overtime > 0
        if self.stones_played == self.stones_per_period:
            self.period_time_used = self.stones_played = 0
        return margin

    def format_time_left(self) -> str:
        """Return the arguments of `time_left`, truncated to integer seconds as servers send them."""
        if self.main_time or not self.period_time:
            return f"{int(self.main_time)} 0"
        return f"{int(self.period_time - self.period_time_used)} {self.stones_per_period - self.stones_played}"


CLOCKS = {
    "absolute": ReferenceClock("kgs-time_settings absolute 20", 20),  # Lag alone takes 15 s of the longest games.
    "canadian": ReferenceClock("time_settings 1 2 10", 1, 2, stones_per_period=10),
    "byo-yomi": ReferenceClock("kgs-time_settings byoyomi 1 0.25 1", 1, 0.25),
    "fischer": ReferenceClock("kata-time_settings fischer 2 0.15", 2, increment=0.15),
}


def play_timed_game(engine: GtpProcess, clock: ReferenceClock, game_index: int) -> float:
    """Return the smallest time margin of the game. The engine receives `time_left` only if `game_index` is odd."""
    game, random, min_margin = Game(9), np.random.default_rng(game_index), math.inf
    for command in "boardsize 9", "clear_board", clock.settings_command:
        engine.send_command(command)
    while not game.is_over:
        legal_points = np.flatnonzero(game.get_legal_move_mask())[1:].tolist()
        candidates = [point for point in legal_points if not is_own_eye(game.board, point, game.to_move)]
        move = int(random.choice(candidates or [PASS]))
        game.play(move)
        engine.send_command(f"play b {format_point(move)}")
        if game_index % 2:
            engine.send_command(f"time_left w {clock.format_time_left()}")
        start = time.monotonic()
        game.play(parse_point(engine.send_command("genmove w"), game.size))
        min_margin = min(min_margin, clock.record_move_time(time.monotonic() - start + LAG_SECONDS))
    return min_margin


def check_time_control(name: str, game_count: int) -> str:
    with closing(GtpProcess([*GO_ENGINE_COMMAND, "gtp", "--threads=1", "--resign-below=0"])) as engine:
        engine.send_command("genmove b")  # Start-up is not charged to the first game.
        margins = np.array([play_timed_game(engine, replace(CLOCKS[name]), index) for index in range(game_count)])
    return f"{name}: {(margins < 0).sum()} of {game_count} lost on time; smallest margin {margins.min():.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=25, help="games per time control")
    parser.add_argument("--parallel", type=int, default=2)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.parallel) as executor:
        print(*executor.map(check_time_control, CLOCKS, [arguments.games] * len(CLOCKS)), sep="\n")


if __name__ == "__main__":
    main()
