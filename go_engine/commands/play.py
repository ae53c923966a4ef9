"""`go-engine play`: a game against the engine in the terminal."""

import io
import os
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated

import msgspec
from rich.console import Console

from go_engine.commands.saved_game import GameHeader, check_path_is_unused, save_record
from go_engine.console import print_warning, sanitise_text
from go_engine.core.grid import BLACK, COLOUR_NAMES, PASS, RESIGN, WHITE, get_opponent, unpack_move
from go_engine.engine_settings import GameSettings, PlayerSettings
from go_engine.errors import UserError
from go_engine.game.board_view import render_board
from go_engine.game.coordinates import COLOUR_LETTERS, format_point, format_score, parse_colour, parse_point
from go_engine.game.game import Game, IllegalMove
from go_engine.game.record import GameRecord
from go_engine.game.scoring import Score
from go_engine.review.analysis import DEFAULT_MISTAKE_COUNT, DEFAULT_VISITS, review_games
from go_engine.review.output import ReviewOutput
from go_engine.review.sources import SourceGame, read_source_game
from go_engine.search.players import Engine
from go_engine.search.settings import DEFAULT_SECONDS, LEVELS, MAX_LEVEL, SearchLimits
from go_engine.search.warmup import warm_up_kernels
from go_engine.settings import Option

HELP_TEXT = "Type a point such as D4, or: pass, undo, hint, score, level N, save FILE, review, resign, quit."
GAME_OVER_TEXT = "Type review to see your mistakes, or: undo, save FILE, quit."


class PlaySettings(PlayerSettings, frozen=True, kw_only=True):
    game_path: Annotated[Path | None, Option("a saved game to resume", "FILE.sgf", name="file", positional=True)] = None
    game: GameSettings = GameSettings()
    colour: Annotated[
        int | None,
        Option(
            "your colour",
            "{black,white}",
            parse=parse_colour,
            aliases=("color",),
            default_text="black, or as in FILE.sgf",
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.game_path:
            self.reject_options(["size", "handicap"], "when a saved game is resumed")

    def build_engine_at_level(self, level: int) -> Engine:
        """Unlike on the command line, a --visits or --time that `level` cannot use is not an error."""
        return msgspec.structs.replace(self, level=level, explicit_options=frozenset()).build_engine()


SETTINGS = PlaySettings


def run(settings: PlaySettings) -> None:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")  # Input in another encoding must not end the game.
    console = Console(highlight=False, markup=False, emoji=False)
    with console.status("Loading. The first start compiles the engine, which takes up to a minute."):
        terminal_game = TerminalGame(console, settings, *_load_game(settings))
        warm_up_kernels(terminal_game.engine.position_evaluator)
    terminal_game.run()


def _load_game(settings: PlaySettings) -> tuple[Game, GameHeader]:
    """Return a new game, or the saved one. Options override the values in the file."""
    if settings.game_path is None:
        return settings.game.create_game(), GameHeader(settings.colour or BLACK, settings.level)
    rules = settings.game.rules if "rules" in settings.explicit_options else None
    source = read_source_game(settings.game_path, settings.game.komi, rules)
    for message in source.warnings:
        print_warning(message)
    level = settings.level if "level" in settings.explicit_options else None
    return source.game, GameHeader.from_record(source.record, source.game.to_move, settings.colour, level)


class TerminalGame:
    """The loop that reads the user's commands and plays the engine's moves."""

    def __init__(self, console: Console, settings: PlaySettings, game: Game, header: GameHeader) -> None:
        self.console, self.settings, self.game, self.header = console, settings, game, header
        self.engine, self.user_colour = settings.build_engine_at_level(header.level), header.user_colour
        self.game_path = settings.game_path or Path("game.sgf")  # Where `save` writes without an argument.
        self.resigned_colour: int | None = None

    def run(self) -> None:
        self._print_position(f"You play {COLOUR_NAMES[self.user_colour]} at level {self.header.level}. {HELP_TEXT}")
        while True:
            if self.game.to_move != self.user_colour and not self._is_over:
                self._play_engine_move()
            try:
                command, _, argument = self.console.input("> ").strip().partition(" ")
            except EOFError:
                return
            if command.lower() in ("quit", "exit", "q"):
                return
            try:
                self._execute_command(command.lower(), argument.strip())
            except IllegalMove as error:
                self.console.print(f"You cannot play there: {error.cause}.")
            except (UserError, OSError, ValueError) as error:  # An invalid file name raises ValueError.
                self.console.print(sanitise_text(str(error)).removeprefix("syntax error: ") + f". {HELP_TEXT}")

    @property
    def _is_over(self) -> bool:
        return self.game.is_over or self.resigned_colour is not None

    def _execute_command(self, command: str, argument: str) -> None:
        if command in ("", "help", "?"):
            self.console.print(HELP_TEXT)
        elif command == "undo":
            self._undo_turn()
        elif command == "level":
            self._set_level(argument)
        elif command == "save":
            self._save_game(_parse_path(argument) or self.game_path)
        elif command == "review":
            self._review_game(_parse_path(argument) or _find_unused_review_path())
        elif self._is_over:
            self.console.print(f"The game is over. {GAME_OVER_TEXT}")
        elif command in ("hint", "score"):
            self._print_analysis(include_hint=command == "hint")
        elif command == "resign":
            self.resigned_colour = self.user_colour
            self._print_position("You resign.")
        else:
            self.game.play(parse_point(command, self.game.size))
            if self.console.is_terminal or self._is_over:
                self._print_position("")

    def _play_engine_move(self) -> None:
        with self.console.status("Searching"):
            move = self.engine.choose_move(self.game)
        colour = self.game.to_move
        if move == RESIGN:
            self.resigned_colour = colour
        else:
            self.game.play(move)
        action = {RESIGN: "resigns", PASS: "passes"}.get(move) or f"plays {format_point(move)}"
        self._print_position(f"{COLOUR_NAMES[colour]} {action}.")

    def _undo_turn(self) -> None:
        """Undo the user's resignation, or else the user's last move and the engine's reply."""
        if self.resigned_colour != self.user_colour:
            if all(unpack_move(move)[0] != self.user_colour for move in self.game.moves):
                raise UserError("You have no move to undo")
            self.game.undo()
            while self.game.to_move != self.user_colour:
                self.game.undo()
        self.resigned_colour = None
        self._print_position("Undone.")

    def _print_analysis(self, include_hint: bool) -> None:
        self.engine.search.set_root(self.game)
        self.engine.search.run(SearchLimits(seconds=DEFAULT_SECONDS))
        best_candidate = self.engine.search.get_analysis().candidates[0]
        lead_text = f"about {abs(best_candidate.score):.0f} points {'ahead' if best_candidate.score > 0 else 'behind'}"
        is_settled = not self.engine.estimate_final_status(self.game).open_moves
        hint_text = f"Try {format_point(PASS if is_settled else best_candidate.move)}. " if include_hint else ""
        self.console.print(f"{hint_text}You are {lead_text}, with a {best_candidate.winrate:.0%} chance of winning.")

    def _set_level(self, text: str) -> None:
        if text:
            if text not in map(str, LEVELS):
                raise UserError(f"The level must be from 1 to {MAX_LEVEL}, not {text!r}")
            self.engine = self.settings.build_engine_at_level(int(text))
            self.header = replace(self.header, level=int(text))
        self.console.print(f"The engine plays at level {self.header.level}.")

    def _build_record(self) -> GameRecord:
        record = self.game.to_record()
        record.properties |= self.header.format_properties()
        if self._is_over:
            record.properties["RE"] = self._compute_result()[0]
        return record

    def _save_game(self, path: Path) -> None:
        save_record(self._build_record(), path)
        self.game_path = path
        self.console.print(sanitise_text(f"Saved as {path}."))

    def _review_game(self, path: Path) -> None:
        """Review the game at full strength, print the user's worst mistakes and write the whole review to `path`."""
        if not self.game.moves:
            raise UserError("There is no move to review")
        source = SourceGame.from_record(self.game_path, self._build_record(), self.game)
        output = ReviewOutput([source], COLOUR_NAMES[self.user_colour], DEFAULT_MISTAKE_COUNT)
        output.check_name(path)
        check_path_is_unused(path)
        try:
            search = self.settings.build_engine_at_level(MAX_LEVEL).search
            (review,) = review_games([source], search, SearchLimits(DEFAULT_VISITS))
        except KeyboardInterrupt:  # The game may not have been saved yet.
            self.console.print("The review was stopped.")
            return
        self.console.print("\n".join(output.format_review_text(review)))
        output.write_file(path, [review])
        self.console.print(sanitise_text(f"The whole review is in {path}."))

    def _compute_result(self) -> tuple[str, Score | None]:
        """Return the result in SGF notation, and the score unless a player resigned."""
        if self.resigned_colour is not None:
            return f"{COLOUR_LETTERS[get_opponent(self.resigned_colour)]}+R", None
        score = self.engine.estimate_final_status(self.game).score
        return format_score(score.margin), score

    def _print_position(self, message: str) -> None:
        result, score = self._compute_result() if self._is_over else ("", None)
        game, console = self.game, self.console
        console.clear()
        console.print(render_board(game, console.color_system is not None and not console.no_color, score))
        captures = f"Black {game.board.prisoners[BLACK]}, White {game.board.prisoners[WHITE]}"
        console.print(f"Move {len(game.moves)}   komi {game.komi:g}   captures: {captures}", style="dim")
        if result:
            outcome = {"0": "A draw", COLOUR_LETTERS[self.user_colour]: "You win"}.get(result[0], "You lose")
            message += f" {outcome}: {result}. {GAME_OVER_TEXT}"
        console.print(message.strip())


def _parse_path(argument: str) -> Path | None:
    # Path.expanduser raises RuntimeError for an unknown user.
    return Path(os.path.expanduser(name)) if (name := argument.strip('"')) else None  # noqa: PTH111


def _find_unused_review_path() -> Path:
    paths = (Path("review.html" if number == 1 else f"review-{number}.html") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
