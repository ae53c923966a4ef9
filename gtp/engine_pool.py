"""The player factory of matches and tournaments. It starts GTP engines, and keeps them running between games."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from go_engine.console import sanitise_text
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.tournament.command_files import PROGRAM_NAME, read_modification_times
from go_engine.tournament.players import PlayerConfig
from go_engine.tournament.pool import PoolConfig
from go_engine.tournament.referee import PlayerFailure
from gtp.client import GO_ENGINE_COMMAND, GtpError, GtpPlayer, GtpReferee

MAX_IDLE_PER_BUSY_ENGINE = 4  # limits the memory use of a tournament with many players


class _ConfiguredPlayer(GtpPlayer):
    def __init__(
        self,
        config: PlayerConfig,
        pool_config: PoolConfig,
        modification_times: dict[Path, int | None],
        temporary_directory: Path | None,
    ) -> None:
        is_referee = config is pool_config.referee
        clock, requests_winrates = (
            (None, False) if is_referee else (pool_config.clock, bool(pool_config.adjudication_rule))
        )
        super().__init__(config.command, config.name, pool_config.timeout, clock, requests_winrates)
        self._config, self._modification_times = config, modification_times
        self._temporary_directory = temporary_directory

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        """Raise UserError if the engine refuses to move both in `game` and, after a restart, in the initial position.

        It would do so in every game, so a forfeit would measure nothing.
        """
        try:
            return super().choose_move(game, cleanup)
        except GtpError:
            statistics = self.move_count, self.move_seconds
            self.engine.close()
            self.start_game()
            try:
                super().choose_move(game.copy_at_move(0).copy_with_turn(game.to_move))
            except GtpError as error:
                raise UserError(sanitise_text(f"{self.name} refuses to generate any move: {error}")) from None
            finally:
                self.move_count, self.move_seconds = statistics
            raise

    def _start_engine(self) -> None:
        """Start or restart the engine. A failure stops the run, because the player would forfeit every game.

        The attachments are deleted as soon as the engine has loaded them, because a Ray worker exits without cleanup.
        """
        for path, modification_time in read_modification_times(self._modification_times).items():
            if modification_time != self._modification_times[path]:
                message = f"{self.name}: {path} changed during the run; repeat the command to rate it as a new version"
                raise UserError(sanitise_text(message))
        program, *arguments = self._config.command
        program_words = GO_ENGINE_COMMAND if program == PROGRAM_NAME else [program]
        with tempfile.TemporaryDirectory(dir=self._temporary_directory) as directory:
            self.command = [*program_words, *arguments, *self._config.write_attachments(Path(directory))]
            try:
                super()._start_engine()
            except PlayerFailure as failure:
                message = f"{self.name}: not a network file or a working GTP engine: {failure}"
                raise UserError(sanitise_text(message)) from None


class EnginePool:
    """A `PlayerPool` of GTP engines. Unpickling it in another process yields that process's own pool for `config`."""

    def __init__(self, config: PoolConfig, temporary_directory: Path | None = None) -> None:
        self.config, self._temporary_directory = config, temporary_directory
        self._engine_configs = [*config.players, config.referee] if config.referee else config.players
        self._modification_times = [
            read_modification_times(engine.list_watched_files()) for engine in self._engine_configs
        ]
        self._lock = threading.Lock()
        self._idle_players: list[tuple[int, GtpPlayer]] = []  # (index, player), least recently used first
        self._busy_players: set[GtpPlayer] = set()
        self._peak_busy_count = 2
        self._is_closed = False

    def __reduce__(self) -> tuple[Callable[[PoolConfig], "EnginePool"], tuple[PoolConfig]]:
        return _get_process_pool, (self.config,)

    def identify_engine(self, index: int) -> tuple[str, str]:
        with self._acquire_for_setup(index) as player:
            return player.query_identity()

    def check_engine(self, index: int, opening: GameRecord) -> bool:
        with self._acquire_for_setup(index) as player:
            player.sync_position(Game.from_record(opening, self.config.rules))
            return player.analysis_command is not None

    @contextmanager
    def acquire_player(self, index: int) -> Iterator[GtpPlayer]:
        player = self._take_player(index)
        try:
            player.start_game()
            yield player
        finally:
            self._release_player(index, player)

    @contextmanager
    def acquire_referee(self) -> Iterator[GtpReferee | None]:
        if self.config.referee is None:
            yield None
            return
        with self.acquire_player(len(self.config.players)) as player:
            yield GtpReferee(player)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            players = [*self._busy_players, *(player for _, player in self._idle_players)]
        with ThreadPoolExecutor(len(players) + 1) as executor:  # Closing one engine can take seconds.
            list(executor.map(GtpPlayer.close, players))

    @contextmanager
    def _acquire_for_setup(self, index: int) -> Iterator[GtpPlayer]:
        with self.acquire_player(index) as player:
            try:
                yield player
            except PlayerFailure as failure:
                raise UserError(sanitise_text(f"{player.name} failed in the game's set-up: {failure}")) from None

    def _take_player(self, index: int) -> GtpPlayer:
        with self._lock:
            if self._is_closed:
                raise UserError("the match is over")
            player = next((player for idle_index, player in self._idle_players if idle_index == index), None)
            if player:
                self._idle_players.remove((index, player))
            else:
                player = self._create_player(index)
            self._busy_players.add(player)
            self._peak_busy_count = max(self._peak_busy_count, len(self._busy_players))
            return player

    def _create_player(self, index: int) -> GtpPlayer:
        config, modification_times = self._engine_configs[index], self._modification_times[index]
        return _ConfiguredPlayer(config, self.config, modification_times, self._temporary_directory)

    def _release_player(self, index: int, player: GtpPlayer) -> None:
        with self._lock:
            self._busy_players.remove(player)
            self._idle_players.append((index, player))
            is_over_limit = len(self._idle_players) > MAX_IDLE_PER_BUSY_ENGINE * self._peak_busy_count
            evicted_player = self._idle_players.pop(0)[1] if is_over_limit else None
        if evicted_player:
            evicted_player.close()


@cache
def _get_process_pool(config: PoolConfig) -> EnginePool:
    """Return this process's pool. It is never closed: its engines exit at the end of their stdin, with the process."""
    return EnginePool(config)
