"""Runs a match or tournament: resumes stored results, plays the missing games concurrently, and writes the report."""

import secrets
import shutil
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from go_engine import __version__
from go_engine.errors import UserError
from go_engine.executors import open_executor
from go_engine.game.record import GameRecord
from go_engine.search.position_evaluator import load_bundled_evaluator
from go_engine.search.warmup import warm_up_kernels
from go_engine.settings import count_usable_cores
from go_engine.storage import PARTIAL_SUFFIX, lock_directory
from go_engine.tournament.command_files import PROGRAM_NAME
from go_engine.tournament.config import TournamentConfig
from go_engine.tournament.opening_files import read_openings, shuffle_openings
from go_engine.tournament.openings import generate_openings
from go_engine.tournament.players import BUNDLED_NAME
from go_engine.tournament.pool import (
    FinishedGame,
    PoolConfig,
    PoolFactory,
    check_engine,
    identify_engine,
    play_scheduled_game,
)
from go_engine.tournament.report_files import ReportWriter, check_report_files
from go_engine.tournament.schedule import ScheduledGame, number_games
from go_engine.tournament.standings import GameResult, Standings
from go_engine.tournament.store import ResultStore
from go_engine.tournament.terminal import print_player_changes, show_live_standings
from go_engine.tournament.versions import PlayerVersion

MAX_DEFAULT_PARALLEL_GAMES = 8
MAX_CONSECUTIVE_FAILURES = 20  # An engine that forfeits this many games in a row is broken, and is not being measured.
SIGNAL_CHECK_SECONDS = 1.0

type GameWithOpening = tuple[ScheduledGame, GameRecord]


def run_tournament(
    config: TournamentConfig,
    create_pool: PoolFactory,
    ray_address: str | None = None,
    force: bool = False,
    keep_versions: bool = False,
) -> Standings:
    """Play the games that the output directory lacks.

    `force` allows replacing unrelated files there. With `keep_versions`, a changed program is not a new version.
    """
    directory = config.settings.output_directory
    with _exit_on_termination_signals(), ExitStack() as stack:
        runner = _TournamentRunner(config)
        if directory is None:
            try:
                with runner.start_workers(create_pool, ray_address, None):
                    runner.play_games(runner.prepare_missing_games(), lambda result, record: None)
            except KeyboardInterrupt:
                raise KeyboardInterrupt("stopped; only a match with --out can be resumed") from None
            return runner.standings

        stack.enter_context(lock_directory(directory))
        temporary_directory = directory / f".engines{PARTIAL_SUFFIX}"  # It still exists if a run was killed.
        temporary_directory.mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
        with runner.start_workers(create_pool, ray_address, temporary_directory):
            store = runner.open_store(directory, force, keep_versions)
            missing_games = runner.prepare_missing_games()  # If an engine fails here, no stored file has changed.
            store.write_state()
            if store.previous_state and store.previous_state.results:
                print_player_changes(store.previous_state.header, store.rows)
            stack.enter_context(ReportWriter(directory))  # Its last write follows the exit of the engines.
            runner.play_games(missing_games, store.add_game)
        return runner.standings


class _TournamentRunner:
    def __init__(self, config: TournamentConfig) -> None:
        self.config, self.settings = config, config.settings
        self.seed = secrets.randbits(32) if self.settings.seed is None else self.settings.seed
        names = [player.name for player in config.players]
        self.standings = Standings(names, config.anchor_index, config.anchor_elo, config.sprt_parameters)
        self._failure_counts: Counter[int] = Counter()  # consecutive forfeits, by player index
        self._file_openings = None
        if path := self.settings.openings_path:
            self._file_openings = read_openings(path, config.initial_game, self.settings.opening_move_count)

    @contextmanager
    def start_workers(
        self, create_pool: PoolFactory, ray_address: str | None, temporary_directory: Path | None
    ) -> Iterator[None]:
        config, settings = self.config, self.settings
        worker_count = settings.parallel_game_count or min(count_usable_cores(), MAX_DEFAULT_PARALLEL_GAMES)
        pool_config = PoolConfig(
            config.players,
            config.referee,
            settings.game.rules,
            settings.clock,
            settings.timeout,
            config.adjudication_rule,
        )
        with (
            open_executor(worker_count, ray_address) as self._executor,
            closing(create_pool(pool_config, temporary_directory)) as pool,
        ):
            self._pool = self._executor.share_value(pool)
            yield

    def open_store(self, directory: Path, force: bool, keep_versions: bool) -> ResultStore:
        """Load the stored results into `standings`, and check the output files before anything is written."""
        inherited_keys = ["seed"] if self.settings.seed is None else []
        if self.settings.referee == BUNDLED_NAME:  # Its digest changes whenever the bundled weights do.
            inherited_keys.append("referee")
        header = self.config.build_state_header(self._identify_players(), self.seed)
        store = ResultStore(directory, header, inherited_keys, compares_programs=not keep_versions)
        self.seed, self.standings = store.header.seed, store.standings
        check_report_files(directory, None, force, has_state=bool(store.previous_state))
        store.check_game_files(2 * (self.config.schedule.max_pair_count + len(self.standings.results)), force)
        return store

    def prepare_missing_games(self) -> Iterator[GameWithOpening]:
        """Return the games to play. If there are any, check the engines first."""
        missing_games = self._iterate_missing_games()
        if self.standings.is_decided or not (first_game := next(missing_games, None)):
            return iter(())
        self._check_engines(first_game[1])
        return chain([first_game], missing_games)

    def play_games(
        self, missing_games: Iterator[GameWithOpening], save_game: Callable[[GameResult, GameRecord], None]
    ) -> None:
        """Play until the schedule is complete or the SPRT has accepted a hypothesis."""
        executor, standings = self._executor, self.standings
        total_game_count = len(standings.results) + self.config.schedule.estimate_missing_count(standings)
        max_running_count = min(executor.worker_count, self.settings.parallel_game_count or executor.worker_count)
        running: set[Future[FinishedGame]] = set()
        with show_live_standings(standings, total_game_count) as print_result:
            while not standings.is_decided:
                for game, opening in islice(missing_games, max_running_count - len(running)):
                    running.add(executor.submit(play_scheduled_game, self._pool, game, opening))
                if not running:
                    return
                # A signal that arrives just before the thread blocks is handled only when the wait returns.
                finished, running = wait(running, SIGNAL_CHECK_SECONDS, FIRST_COMPLETED)
                # Results are stored before any error is raised.
                for finished_future in sorted(finished, key=lambda future: future.exception() is not None):
                    result, record = finished_future.result()
                    save_game(result, record)
                    standings.add_result(result)
                    print_result(result)
                for finished_future in finished:
                    self._count_failures(finished_future.result()[0])

    def _identify_players(self) -> list[PlayerVersion]:
        """Ask each external engine for its name and version. Those of go-engine are known without starting it."""
        futures = {
            index: self._executor.submit(identify_engine, self._pool, index)
            for index, player in enumerate(self.config.players)
            if player.command[0] != PROGRAM_NAME
        }
        return [
            player.build_version(*(futures[index].result() if index in futures else (PROGRAM_NAME, __version__)))
            for index, player in enumerate(self.config.players)
        ]

    def _check_engines(self, opening: GameRecord) -> None:
        """Checking every engine first means that one which needs correcting has no stored games."""
        players = self.config.players
        engines = [*players, self.config.referee] if self.config.referee else players
        if any(engine.command[0] == PROGRAM_NAME for engine in engines):
            warm_up_kernels(load_bundled_evaluator())  # Every engine then loads the kernels from the cache.
        futures = [self._executor.submit(check_engine, self._pool, index, opening) for index in range(len(engines))]
        reports_winrates = [future.result() for future in futures][: len(players)]
        if self.config.adjudication_rule and sum(reports_winrates) < 2:
            raise UserError(
                f"--adjudicate has no effect, because {players[reports_winrates.index(False)].name} reports no "
                "winrate: it lacks kata-genmove_analyze and lz-genmove_analyze"
            )

    def _count_failures(self, result: GameResult) -> None:
        for index in result.black_index, result.white_index:
            has_failed = result.result.endswith("+F") and not result.get_points(index)
            self._failure_counts[index] = self._failure_counts[index] + 1 if has_failed else 0
            if self._failure_counts[index] >= MAX_CONSECUTIVE_FAILURES:
                name = self.standings.names[index]
                raise UserError(f"{name} forfeited {MAX_CONSECUTIVE_FAILURES} games in a row. {result.comment}")

    def _iterate_missing_games(self) -> Iterator[GameWithOpening]:
        """Yield each game that has no result, with its opening. A round that has stored games keeps their opening."""
        results = self.standings.results
        stored_numbers = {key: result.number for key, result in results.items()}
        openings = {result.round_index: result.opening_moves for result in results.values()}
        new_openings = self._generate_new_openings(dict(openings))
        for game in number_games(self.config.schedule.iterate_missing_keys(self.standings), stored_numbers):
            for round_index in range(0 if game.round_index in openings else game.round_index + 1):
                if round_index not in openings:
                    openings[round_index] = next(new_openings)
            opening = self.config.initial_game.to_record()
            opening.moves = openings[game.round_index]
            yield game, opening

    def _generate_new_openings(self, stored_openings: dict[int, list[int]]) -> Iterator[list[int]]:
        """Yield the packed moves for each round that is not in `stored_openings`."""
        random = np.random.default_rng(self.seed)
        if self._file_openings:
            yield from shuffle_openings(self._file_openings, random, set(map(tuple, stored_openings.values())))
        else:
            move_count = self.settings.opening_move_count
            games = generate_openings(
                self.config.initial_game, load_bundled_evaluator(), random, stored_openings, move_count
            )
            yield from (game.moves for index, game in enumerate(games) if index not in stored_openings)


@contextmanager
def _exit_on_termination_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise SystemExit. Their default action would skip the cleanup that stops the engines."""
    with ExitStack() as stack:
        for number in signal.Signals:
            is_default = number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL
            if is_default and threading.current_thread() is threading.main_thread():
                signal.signal(number, lambda received_number, _: sys.exit(128 + received_number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
