"""The state of a GTP connection: the game, its clocks, and the engine or other player that generates moves."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import override

from go_engine.console import sanitise_text
from go_engine.core.grid import BLACK, RESIGN, WHITE
from go_engine.errors import UserError
from go_engine.game.game import Game, IllegalMove
from go_engine.game.rules import Rules
from go_engine.search.players import Engine, MoveRequest, Player
from go_engine.search.settings import DEFAULT_SECONDS, SearchLimits
from go_engine.search.time_control import Clock, TimeControl
from go_engine.sgf import get_record_rules, read_first_game
from gtp.analysis_request import AnalysisRequest
from gtp.parameters import Parameters
from gtp.protocol import Connection

MAX_PONDER_SECONDS = 60  # after each generated move


class Session(ABC):
    def __init__(self, connection: Connection, rules: Rules, strict: bool) -> None:
        self.connection = connection
        self.game = Game(rules=rules)
        self.parameters = Parameters()
        self.time_control: TimeControl | None = None
        self.clocks: dict[int, Clock] = {}  # by colour
        self._strict = strict
        self._ponder_seconds_left = 0.0

    @abstractmethod
    def get_player(self) -> Player:
        """Return the player that generates moves."""

    @abstractmethod
    def get_engine(self) -> Engine:
        """Return the search engine, which analysis and scoring require, or raise UserError."""

    @abstractmethod
    def generate_move(
        self,
        colour: int,
        cleanup: bool = False,
        analysis: AnalysisRequest | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> int:
        """Choose a move for `colour` and play it. A resignation leaves the game unchanged.

        `analysis` supplies the restrictions and the focus of the search.
        """

    @abstractmethod
    def _reset_player(self) -> None:
        """Discard the player's state from the previous game."""

    def start_game(self, size: int) -> None:
        self.replace_game(Game(size, self.game.komi, self.game.rules))

    def load_game(self, path: Path, move_count: int) -> None:
        """Load at most `move_count` moves of an SGF file. Its komi and rules, where known, replace the current ones."""
        try:
            record, _ = read_first_game(path)
            game = Game.from_record(record, get_record_rules(record) or self.game.rules, self.game.komi, move_count)
        except (OSError, ValueError, UserError) as error:
            raise UserError(f"cannot load file: {error}") from None
        for warning in record.warnings.values():  # a successful GTP reply has no field for a message
            print(sanitise_text(f"go-engine: warning: {path}: {warning}"), file=sys.stderr, flush=True)
        self.replace_game(game)

    def play_move(self, colour: int, point: int) -> None:
        try:
            self.game.play(point, colour, self._strict)
        except IllegalMove:
            raise UserError("illegal move") from None
        self.stop_pondering()

    def set_parameters(self, parameters: Parameters) -> None:
        engine, limits = self.get_engine(), parameters.get_limits()
        engine.search.configure(parameters.apply_to_settings(engine.search.settings, is_analysis=False))
        engine.limits = SearchLimits(seconds=DEFAULT_SECONDS) if limits == SearchLimits() else limits
        self.parameters = parameters

    def set_time_control(self, time_control: TimeControl | None) -> None:
        if time_control != self.time_control:  # gtp2ogs repeats the settings before every move
            self.time_control = time_control
            self._reset_clocks()

    def ponder(self) -> None:
        """Search during the opponent's turn, until a command arrives or the pondering time is used up."""
        if self._ponder_seconds_left > 0 and not self.connection.has_input():
            engine, start_time = self.get_engine(), time.monotonic()
            engine.search.set_root(self.game)
            engine.search.run(SearchLimits(engine.max_visits, self._ponder_seconds_left), self.connection.has_input)
            self._ponder_seconds_left -= time.monotonic() - start_time

    def stop_pondering(self) -> None:
        self._ponder_seconds_left = 0

    def replace_game(self, game: Game) -> None:
        self.game = game
        self._reset_clocks()
        self.stop_pondering()
        self._reset_player()

    def _reset_clocks(self) -> None:
        self.clocks = {colour: Clock(self.time_control) for colour in (BLACK, WHITE)} if self.time_control else {}


class EngineSession(Session):
    """A session with the search engine, which loads in the background. Setting up a board does not wait for it."""

    def __init__(
        self,
        connection: Connection,
        engine: "Future[Engine]",
        rules: Rules,
        parameters: Parameters,
        ponder: bool,
        strict: bool,
    ) -> None:
        super().__init__(connection, rules, strict)
        self._engine = engine
        self.parameters = parameters
        self._is_pondering_enabled = ponder

    @override
    def get_player(self) -> Player:
        return self.get_engine()

    @override
    def get_engine(self) -> Engine:
        return self._engine.result()

    @override
    def generate_move(
        self,
        colour: int,
        cleanup: bool = False,
        analysis: AnalysisRequest | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> int:
        def poll_for_interrupt() -> bool:
            on_progress()
            return self.connection.interrupt_requested.is_set()

        start_time = time.monotonic()
        analysis = analysis or AnalysisRequest(self.parameters)
        limits = self._get_search_limits(colour)
        request = MoveRequest(limits, cleanup, analysis.restrictions, poll_for_interrupt, analysis.focus)
        move = self.get_engine().generate_move(self.game.copy_with_turn(colour), request)
        if move != RESIGN:
            self.game.play(move, colour)
        if clock := self.clocks.get(colour):
            clock.record_move_time(time.monotonic() - start_time)
        should_ponder = self._is_pondering_enabled and move != RESIGN and not self.game.is_over
        self._ponder_seconds_left = MAX_PONDER_SECONDS if should_ponder else 0
        return move

    @override
    def set_time_control(self, time_control: TimeControl | None) -> None:
        if time_control:
            wait([self._engine])  # the client starts its clock after the reply, so compilation must be complete
        super().set_time_control(time_control)

    @override
    def _reset_player(self) -> None:
        if self._engine.done() and not self._engine.exception():
            self.get_engine().start_game()

    def _get_search_limits(self, colour: int) -> SearchLimits:
        if colour not in self.clocks:
            return self.get_engine().limits
        allocated_seconds = self.clocks[colour].allocate_time(self.game.board.empty_count, self.game.size**2)
        user_limits = self.parameters.get_limits()  # a clock can only reduce these
        return SearchLimits(user_limits.visits, min(user_limits.seconds, allocated_seconds))


class PlayerSession(Session):
    """A session with a player that has no search, such as a DQN, so that it can play in a match or a GUI."""

    def __init__(self, connection: Connection, player: Player, rules: Rules, strict: bool) -> None:
        super().__init__(connection, rules, strict)
        self._player = player

    @override
    def get_player(self) -> Player:
        return self._player

    @override
    def get_engine(self) -> Engine:
        raise UserError(f"the {self._player.name} player only plays moves; it cannot analyse or score")

    @override
    def generate_move(
        self,
        colour: int,
        cleanup: bool = False,
        analysis: AnalysisRequest | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> int:
        move = self._player.choose_move(self.game.copy_with_turn(colour), cleanup)
        if move != RESIGN:
            self.game.play(move, colour)
        return move

    @override
    def _reset_player(self) -> None:
        self._player.start_game()
