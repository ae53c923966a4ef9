"""Runs many games, or hours of analysis, in one `gtp` process, and checks for illegal moves and memory growth.

It needs Linux.
"""

import argparse
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from sgfmill.ascii_boards import render_board
from sgfmill.boards import Board
from sgfmill.common import format_vertex, move_from_vertex, opponent_of

from gtp.client import GO_ENGINE_COMMAND, GtpProcess
from training.benchmarks.gtp_latency import read_memory_megabytes

SIZE_WEIGHTS = {2: 8, 3: 14, 4: 20, 5: 30, 6: 12, 7: 10, 9: 5, 13: 0.7, 19: 0.3}  # Percent of games.
# name: (ko rule, whether multi-stone suicide is legal)
RULES = {
    "chinese": ("positional", False),
    "japanese": ("simple", False),
    "aga": ("situational", False),
    "new_zealand": ("situational", True),
    "tromp-taylor": ("positional", True),
}
MAX_GROWTH_MEGABYTES = 10  # The last quarter's peak may exceed the first half's by this much.
FIRST_ANALYSIS_SECONDS, MEAN_ANALYSIS_SECONDS = 450, 4


class ReferencePosition(NamedTuple):
    """A position whose legality checks share no code with the engine's rules, which are under test."""

    rules: str
    board: Board
    colour: str = "b"
    history: tuple[tuple[str, str], ...] = ()  # The stones and the player to move, before each move.

    def play_move(self, vertex: str) -> "ReferencePosition":
        """Return the position after the move at `vertex`. Raise ValueError if the move is illegal."""
        ko_rule, allows_suicide = RULES[self.rules]
        board, colour = self.board.copy(), opponent_of(self.colour)
        history = (*self.history, (str(self.board.board), self.colour))
        if point := move_from_vertex(vertex, board.side):
            board.play(*point, self.colour)
            stones = str(board.board)
            is_repetition = {
                "positional": any(stones == previous_stones for previous_stones, _ in history),
                "situational": (stones, colour) in history,
                "simple": any(stones == previous_stones for previous_stones, _ in history[-2:]),
            }
            if is_repetition[ko_rule] or (
                board.get(*point) is None and (not allows_suicide or stones == history[-1][0])
            ):
                raise ValueError(vertex)
        return ReferencePosition(self.rules, board, colour, history)

    def is_legal_sequence(self, *vertices: str) -> bool:
        try:
            for vertex in vertices:
                self = self.play_move(vertex)
        except ValueError:
            return False
        return True


class SoakTest:
    def __init__(self, engine: GtpProcess, seed: int) -> None:
        self.engine, self.random = engine, random.Random(seed)
        self.counts = Counter(illegal=0)

    def play_games(self, game_count: int) -> Iterator[float]:
        """Yield the completed fraction. The first games use every board size, so loading does not count as growth."""
        for game_index in range(game_count):
            size = (
                [*SIZE_WEIGHTS][game_index]
                if game_index < len(SIZE_WEIGHTS)
                else self.random.choices([*SIZE_WEIGHTS], [*SIZE_WEIGHTS.values()])[0]
            )
            self._play_game(self._start_game(size), self.random.choice(["b", "w", "", ""]))
            yield game_index / game_count

    def run_analysis(self, seconds: float) -> Iterator[float]:
        """Yield the completed fraction. The first analysis is long, so filling the tree does not count as growth."""
        start, duration = time.monotonic(), min(seconds / 8, FIRST_ANALYSIS_SECONDS)
        for size in 9, 19:
            positions = [self._start_game(size)]
            self.engine.send_command("final_score")  # Blocks until this size's network has loaded.
        while (now := time.monotonic()) < start + seconds:
            for report in self._read_reports(positions[-1], min(now + duration, start + seconds)):
                variations = [variation_text.split() for variation_text in re.findall(r" pv (.+?)(?= info |$)", report)]
                self.counts["reports"] += 1
                for variation in variations:
                    self._check_legality(positions[-1], "suggested variations", *variation)
                yield (time.monotonic() - start) / seconds
            self._advance_position(positions, variations[0])
            duration = self.random.expovariate(1 / MEAN_ANALYSIS_SECONDS)

    def _start_game(self, size: int) -> ReferencePosition:
        rules, komi = self.random.choice([*RULES]), self.random.choice([0, 0.5, 6.5, 7, 7.5, -3])
        for command in f"komi {komi}", f"boardsize {size}", "clear_board", f"kgs-rules {rules}":
            self.engine.send_command(command)
        self.counts["games"] += 1
        return ReferencePosition(rules, Board(size))

    def _check_legality(self, position: ReferencePosition, counter_name: str, *vertices: str) -> bool:
        self.counts[counter_name] += 1
        if not (legal := position.is_legal_sequence(*vertices)):
            self.counts["illegal"] += 1
            print(
                f"illegal in {position.rules} rules: {position.colour}",
                *vertices,
                f"on\n{render_board(position.board)}",
            )
        return legal

    def _play_game(self, position: ReferencePosition, random_colour: str) -> None:
        pass_count = 0
        for _ in range(3 * len(position.board.board_points)):  # Under simple ko, a game can be infinite.
            if position.colour == random_colour:
                move = self._choose_random_move(position, pass_count)
                self.engine.send_command(f"play {position.colour} {move}")
            else:
                move = self.engine.send_command(f"genmove {position.colour}")
                if move == "resign" or not self._check_legality(position, "engine moves", move):
                    break
            position, pass_count = position.play_move(move), pass_count + 1 if move == "pass" else 0
            if pass_count == 2:
                break
        self.engine.send_command("final_score")
        for colour in "bw":
            stones = {format_vertex(point) for owner, point in position.board.list_occupied_points() if owner == colour}
            if stones != set(self.engine.send_command(f"list_stones {colour}").split()):
                sys.exit(f"the boards differ after game {self.counts['games']}")

    def _choose_random_move(self, position: ReferencePosition, pass_count: int) -> str:
        points = self.random.sample(position.board.board_points, len(position.board.board_points))
        legal = filter(position.is_legal_sequence, map(format_vertex, points))
        return "pass" if pass_count and self.random.random() < 0.5 else next(legal, "pass")

    def _read_reports(self, position: ReferencePosition, end_time: float) -> Iterator[str]:
        """Yield at least one report. The command and the interruption by `protocol_version` are those of Sabaki."""
        self.engine.write_line(f"{self.random.choice(['kata', 'kata', 'lz'])}-analyze {position.colour.upper()} 50")
        self.counts["positions"] += 1
        is_interrupted = False
        while line := self.engine.read_line(time.monotonic() + self.engine.timeout):
            if line.startswith("info "):
                yield line
                if time.monotonic() > end_time and not is_interrupted:
                    self.engine.write_line("protocol_version")
                    is_interrupted = True
        while self.engine.read_line(time.monotonic() + self.engine.timeout):
            pass

    def _advance_position(self, positions: list[ReferencePosition], principal_variation: list[str]) -> None:
        """Play along `principal_variation`, or occasionally undo moves. Start a new game when this one is over."""
        if (
            principal_variation[0] == "pass"
            or len(positions) > len(positions[0].board.board_points)
            or not positions[-1].is_legal_sequence(*principal_variation)
        ):
            positions[:] = [self._start_game(self.random.choice([9, 13, 19]))]
        elif self.random.random() < 0.2:
            for _ in range(min(len(positions) - 1, self.random.randint(1, 5))):
                self.engine.send_command("undo")
                positions.pop()
        else:
            for move in principal_variation[: self.random.randint(1, 8)]:
                self.engine.send_command(f"play {positions[-1].colour} {move}")
                positions.append(positions[-1].play_move(move))


def monitor_memory(soak_test: SoakTest, progress: Iterator[float]) -> str | None:
    """Print the peak memory of each quarter of the run. Return a failure message, or None."""
    peaks: list[float] = []
    for quarter, fractions in groupby(progress, lambda fraction: min(int(4 * fraction), 3) + 1):
        peaks.append(max(read_memory_megabytes(soak_test.engine, "VmRSS") for _ in fractions))
        counts = ", ".join(f"{count:,} {name}" for name, count in soak_test.counts.items())
        print(f"quarter {quarter}: peak {peaks[-1]:.1f} MB; totals: {counts}", flush=True)
    if soak_test.counts["illegal"]:
        return "the engine chose illegal moves"
    return "memory is still growing" if peaks[-1] > max(peaks[:2]) + MAX_GROWTH_MEGABYTES else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--analysis", type=float, metavar="MINUTES", help="run analysis instead of games")
    parser.add_argument("--visits", type=int, default=4, help="visits per move in the games")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    options = [f"--{name}={getattr(arguments, name)}" for name in ("visits", "threads", "seed")]
    soak_test = SoakTest(GtpProcess([*GO_ENGINE_COMMAND, "gtp", "--strict", *options]), arguments.seed)
    try:
        minutes = arguments.analysis
        failure = monitor_memory(
            soak_test, soak_test.run_analysis(60 * minutes) if minutes else soak_test.play_games(arguments.games)
        )
        print(f"the engine took {float(soak_test.engine.send_command('cputime')):.0f} s of CPU time")
    finally:
        soak_test.engine.close()
    sys.exit(failure)


if __name__ == "__main__":
    main()
