"""The interface of a pool of running engines, and the tasks that threads or Ray workers run on it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from go_engine.console import sanitise_text
from go_engine.core.grid import BLACK, WHITE
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.game.rules import Rules
from go_engine.search.players import Player
from go_engine.tournament.adjudication import AdjudicationRule, Adjudicator, EvaluatingPlayer
from go_engine.tournament.config import FischerClock
from go_engine.tournament.openings import hash_game
from go_engine.tournament.path_text import shorten_paths
from go_engine.tournament.players import PlayerConfig
from go_engine.tournament.referee import Referee, play_game
from go_engine.tournament.schedule import ScheduledGame
from go_engine.tournament.standings import GameResult

MAX_COMMENT_LENGTH = 500  # A comment may quote an engine's output.


class PoolConfig(NamedTuple):
    players: tuple[PlayerConfig, ...]
    referee: PlayerConfig | None
    rules: Rules
    clock: FischerClock | None
    timeout: float
    adjudication_rule: AdjudicationRule | None = None


class PooledPlayer(Player, EvaluatingPlayer, Protocol):
    move_count: int  # the moves generated in the current game
    move_seconds: float


class PlayerPool(Protocol):
    """Supplies running players. Threads share one pool, and it can be pickled for a Ray worker."""

    config: PoolConfig

    def identify_engine(self, index: int) -> tuple[str, str]:
        """Return the engine's GTP name and version. Raise UserError if it does not start."""

    def check_engine(self, index: int, opening: GameRecord) -> bool:
        """Raise UserError unless an engine starts and accepts `opening`. The referee's index follows the players'.

        Return whether the engine will report its winrate, which it does only for adjudication.
        """

    def acquire_player(self, index: int) -> AbstractContextManager[PooledPlayer]: ...

    def acquire_referee(self) -> AbstractContextManager[Referee | None]: ...

    def close(self) -> None:
        """Stop all engines, including those that are playing."""


type PoolFactory = Callable[[PoolConfig, Path | None], PlayerPool]  # The path is a directory for temporary files.
type FinishedGame = tuple[GameResult, GameRecord]


def identify_engine(pool: PlayerPool, index: int) -> tuple[str, str]:
    return pool.identify_engine(index)


def check_engine(pool: PlayerPool, index: int, opening: GameRecord) -> bool:
    return pool.check_engine(index, opening)


def play_scheduled_game(pool: PlayerPool, game: ScheduledGame, opening: GameRecord) -> FinishedGame:
    with (
        pool.acquire_player(game.black_index) as black,
        pool.acquire_player(game.white_index) as white,
        pool.acquire_referee() as referee,
    ):
        players, rule = {BLACK: black, WHITE: white}, pool.config.adjudication_rule
        adjudicator = Adjudicator(rule, players) if rule else None
        record = play_game(players, Game.from_record(opening, pool.config.rules), referee, adjudicator)
        move_counts = black.move_count, white.move_count
        move_seconds = round(black.move_seconds, 4), round(white.move_seconds, 4)
    end_time = datetime.now(UTC).replace(microsecond=0)
    comment = record.properties["GC"] = sanitise_text(shorten_paths(record.properties["GC"]))[:MAX_COMMENT_LENGTH]
    record.properties["DT"] = end_time.date().isoformat()
    outcome = record.properties["RE"], comment, opening.moves, hash_game(record)
    return GameResult(*game, *outcome, move_counts, move_seconds, end_time), record
