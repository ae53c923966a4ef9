"""The settings that `match` and tournament files share, and the configuration of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from go_engine.core.grid import MAX_AREA
from go_engine.engine_settings import GameSettings, LimitSettings
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.settings import Option, Settings, get_explicit_values
from go_engine.tournament.adjudication import DEFAULT_ADJUDICATION_MOVES, AdjudicationRule
from go_engine.tournament.path_text import shorten_path
from go_engine.tournament.players import PlayerConfig, parse_player_argument
from go_engine.tournament.schedule import ADAPTIVE, ROUND_ROBIN, AdaptiveSchedule, Schedule
from go_engine.tournament.sprt import DEFAULT_ERROR_RATE, SprtParameters
from go_engine.tournament.state import StateHeader
from go_engine.tournament.versions import PlayerVersion

DEFAULT_GAME_COUNT, DEFAULT_SPRT_GAME_COUNT, DEFAULT_ADAPTIVE_GAME_COUNT = 10, 20_000, 100
DEFAULT_TIMEOUT = 300.0  # seconds for one GTP reply
MIN_SECONDS, MAX_SECONDS = 0.01, 1e6


@dataclass(frozen=True)
class FischerClock:
    main_time: float  # seconds
    increment: float = 0.0  # seconds added after each move

    def __post_init__(self) -> None:
        if not (MIN_SECONDS <= self.main_time <= MAX_SECONDS and 0 <= self.increment <= MAX_SECONDS):
            raise ValueError("the main time or the increment is out of range")


def parse_clock(text: str) -> FischerClock:
    try:
        return FischerClock(*map(float, text.split("+", 1)))
    except ValueError:
        raise ValueError(f"must be seconds from {MIN_SECONDS} to {MAX_SECONDS:.0f}, as in 60 or 60+0.5") from None


type OutputDirectory = Annotated[
    Path | None, Option("receives the SGF files and the report; a stopped run resumes from it", "DIR", name="out")
]
type ParallelGameCount = Annotated[
    int | None, Option("the number of concurrent games", "N", 1, 100_000, name="parallel")
]
type KeepVersionsFlag = Annotated[bool, Option("do not make a player a new version if only its program has changed")]


class TournamentSettings(Settings, frozen=True, kw_only=True):
    game_count: Annotated[
        int | None,
        Option(
            "the number of games",
            "N",
            1,
            100_000,
            name="games",
            default_text=f"{DEFAULT_GAME_COUNT}, or at most {DEFAULT_SPRT_GAME_COUNT} with --sprt",
        ),
    ] = None
    game: GameSettings = GameSettings()
    limits: LimitSettings = LimitSettings()
    clock: Annotated[
        FischerClock | None,
        Option("each player's seconds per game, and seconds added per move", "MAIN[+INCREMENT]", parse=parse_clock),
    ] = None
    referee: Annotated[str | None, Option("an engine that also checks the moves, and scores the games", "PLAYER")] = (
        None
    )
    sprt: Annotated[
        tuple[float, float] | None,
        Option("stop when an SPRT accepts one of these Elo differences", ("ELO0", "ELO1"), -1000, 1000),
    ] = None
    alpha: Annotated[float, Option("the probability of wrongly accepting ELO1", "P", 1e-6, 0.49)] = DEFAULT_ERROR_RATE
    beta: Annotated[float, Option("the probability of wrongly accepting ELO0", "P", 1e-6, 0.49)] = DEFAULT_ERROR_RATE
    timeout: Annotated[float, Option("the time limit for one GTP reply", "SECONDS", MIN_SECONDS, MAX_SECONDS)] = (
        DEFAULT_TIMEOUT
    )
    openings_path: Annotated[
        Path | None,
        Option("a directory of SGF files", "DIR", name="openings", default_text="sampled from the bundled policy"),
    ] = None
    opening_move_count: Annotated[
        int | None,
        Option(
            "the length of each opening",
            "N",
            0,
            MAX_AREA,
            name="opening-moves",
            default_text="a third of the board size, or all moves of a file",
        ),
    ] = None
    adjudication_winrate: Annotated[
        float | None,
        Option("end a game when both players give one side this winrate", "WINRATE", 0.51, 1, name="adjudicate"),
    ] = None
    adjudication_move_count: Annotated[
        int, Option("the consecutive moves of each player that must agree", "N", 1, MAX_AREA, name="adjudicate-moves")
    ] = DEFAULT_ADJUDICATION_MOVES
    seed: Annotated[int | None, Option("the random seed of the openings", "N", 0)] = None
    output_directory: OutputDirectory = None
    parallel_game_count: ParallelGameCount = None

    def __post_init__(self) -> None:
        if self.adjudication_winrate is None:
            self.reject_options(["adjudicate-moves"], "without --adjudicate")
        if (self.opening_move_count or 0) >= self.game.size**2:
            raise UserError(f"--opening-moves must be below the board's {self.game.size**2} points")
        if not self.sprt:
            self.reject_options(["alpha", "beta"], "without --sprt")
        elif self.sprt[0] >= self.sprt[1]:
            raise UserError("the first Elo difference of --sprt must be below the second")

    def get_shared_limits(self) -> dict[str, float]:
        """Return `visits` or `time` by option name, for the players that have no limit of their own."""
        return get_explicit_values(self.limits)


class TournamentConfig:
    """A validated tournament. A match is a tournament of two players."""

    def __init__(
        self,
        title: str,
        players: Sequence[PlayerConfig],
        settings: TournamentSettings,
        pairing_mode: str = ROUND_ROBIN,
        anchor_index: int = 0,
        anchor_elo: float = 0,
    ) -> None:
        if settings.sprt and len(players) != 2:
            raise UserError("an SPRT needs exactly two players")
        if settings.sprt and pairing_mode == ADAPTIVE:
            raise UserError("an SPRT needs a fixed pairing, not an adaptive one")
        if not any(player.uses_shared_limits for player in players):
            settings.reject_options(["visits", "time"], "when every player is a command or has a limit of its own")
        self.title, self.players, self.settings = title, tuple(players), settings
        self.anchor_index, self.anchor_elo = anchor_index, anchor_elo
        self.initial_game: Game = settings.game.create_game()
        self.sprt_parameters = SprtParameters(*settings.sprt, settings.alpha, settings.beta) if settings.sprt else None
        self.schedule: Schedule | AdaptiveSchedule
        if pairing_mode == ADAPTIVE:
            self.schedule = AdaptiveSchedule(len(players), settings.game_count or DEFAULT_ADAPTIVE_GAME_COUNT)
        else:
            default_game_count = DEFAULT_SPRT_GAME_COUNT if settings.sprt else DEFAULT_GAME_COUNT
            self.schedule = Schedule(len(players), settings.game_count or default_game_count, pairing_mode)
        winrate = settings.adjudication_winrate
        self.adjudication_rule = AdjudicationRule(winrate, settings.adjudication_move_count) if winrate else None
        self.referee = (
            None if settings.referee is None else parse_player_argument(settings.referee, {}, settings.game.rules)
        )

    def build_state_header(self, players: list[PlayerVersion], seed: int) -> StateHeader:
        """Return the header of a new output directory. `players` are the identified versions of `self.players`."""
        game, settings = self.initial_game, self.settings
        openings_path = settings.openings_path
        return StateHeader(
            players=players,
            pairing_mode=self.schedule.pairing_mode,
            board_size=game.size,
            komi=game.komi,
            handicap=game.placed_handicap,
            rules_name=game.rules.name,
            clock=(settings.clock.main_time, settings.clock.increment) if settings.clock else None,
            referee_digest=self.referee.digest if self.referee else None,
            sprt_parameters=self.sprt_parameters,
            seed=seed,
            current_indices=list(range(len(players))),
            anchor_index=self.anchor_index,
            anchor_elo=self.anchor_elo,
            title=self.title,
            shared_limits=settings.get_shared_limits(),
            referee_name=self.referee.name if self.referee else None,
            opening_source=shorten_path(openings_path) if openings_path else None,
            adjudication_rule=self.adjudication_rule,
        )
