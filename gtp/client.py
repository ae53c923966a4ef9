"""The client side of GTP: any engine in a child process, as a player or as a referee."""

import math
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import psutil

from go_engine.console import sanitise_text
from go_engine.core.grid import RESIGN, pack_move, unpack_move
from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS, format_point, format_points, parse_point
from go_engine.game.game import Game
from go_engine.tournament.config import DEFAULT_TIMEOUT, FischerClock
from go_engine.tournament.referee import OutOfTime, PlayerFailure
from gtp.protocol import MAX_LINE_BYTES

# -P prevents a gtp.py or a data directory in the working directory from shadowing this project's packages.
GO_ENGINE_COMMAND = [sys.executable, "-P", "-m", "go_engine"]
QUIT_TIMEOUT = 2  # seconds
MAX_OUTPUT_BYTES = 16 << 20  # the memory limit for an engine's output between two commands
MAX_QUOTE_LENGTH = 300  # characters of an engine's output in an error message
_KGS_RULE_NAMES = {"chinese": "chinese", "japanese": "japanese", "aga": "aga", "new-zealand": "new_zealand"}
# The commands that generate a move and report its winrate, each with the number that stands for a certain win.
_WINRATE_SCALES = {"kata-genmove_analyze": 1, "lz-genmove_analyze": 10_000}
_WINRATE_PATTERN = re.compile(r"^\s*info .*?\bwinrate (\d+(?:\.\d*)?(?:e-?\d{1,3})?)(?!\S)", re.MULTILINE)
_SCORE_PATTERN = re.compile(r"(?:([BW])\+)?(\d{1,6}(?:\.\d+)?)(?:\s|$)")


class GtpError(PlayerFailure):
    """The engine sent an error response, and is still running."""


class ReplyTimeout(PlayerFailure):
    """The engine did not reply in time, and has been stopped."""


class GtpProcess:
    def __init__(self, command: Sequence[str], timeout: float = DEFAULT_TIMEOUT) -> None:
        self.timeout = timeout
        pipe = subprocess.PIPE
        try:
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, errors="replace")
        except OSError as error:
            raise PlayerFailure(f"cannot run {command[0]}: {error.strerror}") from None
        self._descendants: set[psutil.Process] = set()
        self._output_bytes, self._has_exceeded_limit = 0, False
        self._stdout_lines: queue.SimpleQueue[str] = queue.SimpleQueue()  # An empty string marks the end.
        self._last_stderr_line = ""
        # Threads read the pipes, because Windows cannot wait on a pipe with a timeout.
        threading.Thread(target=self._read_stdout, daemon=True).start()
        self._stderr_thread = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr_thread.start()

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def send_command(self, command: str, timeout: float | None = None) -> str:
        """Return the text of the response. Raises GtpError for an error response."""
        self.write_line(command)
        deadline = time.monotonic() + (self.timeout if timeout is None else timeout)
        lines: list[str] = []
        while (line := self.read_line(deadline)).strip() or not lines:
            if lines or line.startswith(("=", "?")):  # Output before the response, such as a banner, is skipped.
                lines.append(line)
        reply = "\n".join(lines)[1:].strip()
        if lines[0].startswith("?"):
            raise GtpError(f"it answered `{command}` with: {reply[:MAX_QUOTE_LENGTH]}")
        return reply

    def write_line(self, line: str) -> None:
        assert self.process.stdin
        self._output_bytes = 0
        with suppress(OSError, ValueError):  # `read_line` reports an engine that has exited.
            print(line, file=self.process.stdin, flush=True)

    def read_line(self, deadline: float) -> str:
        """Return the next line of stdout. Stops the engine if `deadline`, in `time.monotonic` seconds, passes."""
        try:
            if time.monotonic() > deadline:  # An engine that writes continuously never empties the queue.
                raise queue.Empty
            line = self._stdout_lines.get(timeout=max(0.0, deadline - time.monotonic()))
        except queue.Empty:
            self.close()
            raise ReplyTimeout(f"no reply within {self.timeout:g} s") from None
        if not line:
            self.close()
            if self._has_exceeded_limit:
                raise PlayerFailure(f"it wrote more than the limit of {MAX_OUTPUT_BYTES >> 20} MB for one command")
            self._stderr_thread.join(QUIT_TIMEOUT)
            raise PlayerFailure(f"it exited with status {self.process.returncode}. {self._last_stderr_line}".strip())
        return line.rstrip("\n")

    def record_descendants(self) -> None:
        """Remember the current descendant processes, which cannot be found after their parent has exited."""
        parents = list(self._descendants)
        with suppress(psutil.Error):
            if self.is_running:
                parents.append(psutil.Process(self.process.pid))
        for parent in parents:
            with suppress(psutil.Error):
                self._descendants.update(parent.children(recursive=True))

    def close(self) -> None:
        """Send `quit`, then kill the process and its descendants. These include an engine run by a script."""
        assert self.process.stdin
        self.record_descendants()
        self.write_line("quit")
        with suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(QUIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            self.record_descendants()
        finally:  # This also runs if a signal interrupts the wait.
            self.process.kill()
            for descendant in list(self._descendants):
                with suppress(psutil.Error):
                    descendant.kill()
            self.process.wait()
            self._stdout_lines.put("")

    def _read_stdout(self) -> None:
        for line in _read_lines(self.process.stdout):
            self._output_bytes += sys.getsizeof(line)
            if self._output_bytes > MAX_OUTPUT_BYTES:
                self._has_exceeded_limit = True
                break
            self._stdout_lines.put(line)
        self._stdout_lines.put("")

    def _read_stderr(self) -> None:
        for line in _read_lines(self.process.stderr):
            self._last_stderr_line = line.strip()[:MAX_QUOTE_LENGTH] or self._last_stderr_line


class GtpPlayer:
    """A `Player` that forwards to a GTP engine. It starts the engine and sends it moves on demand."""

    def __init__(
        self,
        command: Sequence[str],
        name: str,
        timeout: float = DEFAULT_TIMEOUT,
        clock: FischerClock | None = None,
        requests_winrates: bool = False,
    ) -> None:
        self.command, self.name, self.timeout, self.clock = command, name, timeout, clock
        self.move_count, self.move_seconds = 0, 0.0  # for the moves generated in the current game
        self.winrate: float | None = None  # at the last generated move, if `requests_winrates` is set
        self.analysis_command: str | None = None  # replaces `genmove`, to obtain `winrate`
        self._requests_winrates = requests_winrates
        self._engine: GtpProcess | None = None
        self._known_commands: list[str] = []
        self._sent_moves: list[int] | None = None  # None until the engine is set up for the current game
        self._is_closed = False

    @property
    def engine(self) -> GtpProcess:
        assert self._engine, "start_game must be called first"
        return self._engine

    def start_game(self) -> None:
        self.move_count, self.move_seconds, self._sent_moves = 0, 0.0, None
        if not (self._engine and self._engine.is_running):
            self._start_engine()

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        sent_moves = self.sync_position(game)
        colour_letter, self.winrate = COLOUR_LETTERS[game.to_move], None
        command = "kgs-genmove_cleanup" if cleanup and "kgs-genmove_cleanup" in self._known_commands else "genmove"
        reply = None if cleanup else self._request_analysed_move(colour_letter)
        if reply is None:
            reply = self._request_move(command, colour_letter)
        if reply.lower() == "resign":
            return RESIGN
        move = _parse_vertex(reply, game.size)
        sent_moves.append(pack_move(game.to_move, move))
        return move

    def query_identity(self) -> tuple[str, str]:
        """Return the replies to `name` and `version`. The text is empty for a command that the engine refuses."""
        replies = {"name": "", "version": ""}
        for command in replies:
            with suppress(GtpError):
                replies[command] = sanitise_text(" ".join(self.engine.send_command(command).split()))[:MAX_QUOTE_LENGTH]
        return replies["name"], replies["version"]

    def get_dead_stones(self, game: Game) -> frozenset[int] | None:
        self.sync_position(game)
        try:
            vertices = self.engine.send_command("final_status_list dead").split()
        except GtpError:
            return None
        return frozenset(_parse_vertex(vertex, game.size) for vertex in vertices)

    def sync_position(self, game: Game) -> list[int]:
        """Send the part of `game` that the engine lacks, and return the list that tracks the moves it has."""
        if self._sent_moves is None or game.moves[: len(self._sent_moves)] != self._sent_moves:
            for command in [
                *self._list_rules_commands(game),
                *_list_setup_commands(game),
                *self._list_clock_commands(),
            ]:
                self._send_setup_command(command)
            self._sent_moves = []
        for move in game.moves[len(self._sent_moves) :]:
            self.engine.send_command(_format_play_command(move))
            self._sent_moves.append(move)
        return self._sent_moves

    def close(self) -> None:
        """Stop the engine. Any thread may call this; a game in progress then ends with a PlayerFailure."""
        self._is_closed = True
        if self._engine:
            self._engine.close()

    def _start_engine(self) -> None:
        if self._engine:
            self._engine.close()  # A wrapper script that has exited may have left descendants.
        self._engine = GtpProcess(self.command, self.timeout)
        try:
            if self._is_closed:  # A concurrent `close` may not have seen the new process.
                raise PlayerFailure("the match is over")
            self._known_commands = self.engine.send_command("list_commands").split()
            if self._requests_winrates:
                self.analysis_command = next((name for name in _WINRATE_SCALES if name in self._known_commands), None)
            self.engine.record_descendants()
            if _loads_in_background(self.command):  # `final_score` waits for the loading, and reports its failure.
                for command in "boardsize 5", "final_score":
                    self.engine.send_command(command, max(self.timeout, DEFAULT_TIMEOUT))
        except PlayerFailure:
            self.engine.close()
            raise

    def _send_setup_command(self, command: str) -> None:
        """Raise UserError if the engine refuses. It would do so in every game, so a forfeit would measure nothing."""
        try:
            self.engine.send_command(command)
        except GtpError as error:
            raise UserError(sanitise_text(f"{self.name} refused the game's set-up: {error}")) from None

    def _request_analysed_move(self, colour_letter: str) -> str | None:
        """Set `winrate` from the last report of the best move. Return None if the engine cannot analyse."""
        if not self.analysis_command:
            return None
        try:
            reply = self._request_move(self.analysis_command, colour_letter)
        except GtpError:  # An engine can list the command although its configuration does not support it.
            self.analysis_command = None
            return None
        if winrates := _WINRATE_PATTERN.findall(reply):
            winrate = float(winrates[-1]) / _WINRATE_SCALES[self.analysis_command]
            self.winrate = winrate if winrate <= 1 else None
        return reply.rpartition("\n")[2].strip().removeprefix("play").strip()

    def _request_move(self, command: str, colour_letter: str) -> str:
        time_left = None
        if self.clock:
            time_left = self.clock.main_time + self.move_count * self.clock.increment - self.move_seconds
            if "time_left" in self._known_commands:
                seconds_text = f"{time_left:.3f}" if self._supports_fischer_clock else int(time_left)
                self._send_setup_command(f"time_left {colour_letter} {seconds_text} 0")
        start_time = time.monotonic()
        try:
            reply = self.engine.send_command(f"{command} {colour_letter}", time_left)
        except ReplyTimeout:
            if time_left is None:
                raise
            raise OutOfTime("its clock ran out") from None
        self.move_count += 1
        self.move_seconds += time.monotonic() - start_time
        return reply

    @property
    def _supports_fischer_clock(self) -> bool:
        """Standard GTP has no increment, and accepts only whole seconds."""
        return "kata-time_settings" in self._known_commands

    def _list_rules_commands(self, game: Game) -> list[str]:
        """Prefer `kgs-rules`: its Chinese rules have superko as ours do, and those of `kata-set-rules` do not."""
        if "kgs-rules" in self._known_commands and game.rules.name in _KGS_RULE_NAMES:
            return [f"kgs-rules {_KGS_RULE_NAMES[game.rules.name]}"]
        return [f"kata-set-rules {game.rules.name}"] if "kata-set-rules" in self._known_commands else []

    def _list_clock_commands(self) -> list[str]:
        if self.clock and self._supports_fischer_clock:
            return [f"kata-time_settings fischer {self.clock.main_time:.3f} {self.clock.increment:.3f}"]
        if self.clock and "time_settings" in self._known_commands:
            return [f"time_settings {math.ceil(self.clock.main_time)} 0 0"]
        return []


class GtpReferee:
    """A `Referee` that checks moves with an engine's `play`, and scores games with its `final_score`."""

    def __init__(self, player: GtpPlayer) -> None:
        self.player = player

    def start_game(self, opening: Game) -> None:
        with self._convert_failures():
            self.player.start_game()
            self.player.sync_position(opening)

    def check_last_move(self, game: Game) -> str | None:
        with self._convert_failures():
            try:
                self.player.sync_position(game)
            except GtpError as error:
                return str(error)
        return None

    def get_margin(self, game: Game) -> float:
        with self._convert_failures():
            reply = self.player.engine.send_command("final_score")
            score = _SCORE_PATTERN.match(reply.upper())
            if not score or (float(score[2]) and not score[1]):
                raise PlayerFailure(f"{reply[:40]!r} is not a score")
        return -float(score[2]) if score[1] == "W" else float(score[2])

    @contextmanager
    def _convert_failures(self) -> Iterator[None]:
        """Convert PlayerFailure, which would forfeit a player's game, to UserError, which stops the run."""
        try:
            yield
        except PlayerFailure as failure:
            raise UserError(sanitise_text(f"the referee, {self.player.name}, failed: {failure}")) from None


def list_position_commands(game: Game) -> list[str]:
    """Return the GTP commands that give an engine the board size, komi, setup stones and moves of `game`."""
    return [*_list_setup_commands(game), *map(_format_play_command, game.moves)]


def _list_setup_commands(game: Game) -> list[str]:
    commands = [f"boardsize {game.size}", "clear_board", f"komi {game.komi:g}"]
    if game.placed_handicap:
        return [*commands, "set_free_handicap " + format_points(unpack_move(stone)[1] for stone in game.stones)]
    return [*commands, *map(_format_play_command, game.stones)]


def _format_play_command(move: int) -> str:
    colour, point = unpack_move(move)
    return f"play {COLOUR_LETTERS[colour]} {format_point(point)}"


def _loads_in_background(command: Sequence[str]) -> bool:
    """Return True for `go-engine gtp` without `--player`, which answers commands before its network has loaded."""
    is_go_engine = list(command[: len(GO_ENGINE_COMMAND) + 1]) == [*GO_ENGINE_COMMAND, "gtp"]
    return is_go_engine and not any(word.startswith("--player") for word in command)


def _parse_vertex(text: str, size: int) -> int:
    try:
        return parse_point(text[:MAX_QUOTE_LENGTH], size)
    except UserError as error:
        raise PlayerFailure(str(error)) from None


def _read_lines(stream: IO[str] | None) -> Iterator[str]:
    assert stream
    with stream:
        yield from iter(lambda: stream.readline(MAX_LINE_BYTES), "")
