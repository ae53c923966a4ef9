"""The games to review: finding and reading their files, and identifying one player across them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sgfmill.sgf_grammar import parse_sgf_game

from go_engine.core.grid import COLOUR_NAMES
from go_engine.engine_settings import HANDICAP_KOMI
from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.game import DEFAULT_KOMI, Game
from go_engine.game.record import GameRecord
from go_engine.game.rules import CHINESE, Rules
from go_engine.review.signature import SGF_PROPERTY
from go_engine.search.players import Engine
from go_engine.sgf import build_sgf_game, get_record_rules, read_first_game
from go_engine.sgf.discovery import find_files
from go_engine.sgf.parser import GameTree
from go_engine.sgf.reader import GAME_SUFFIXES

MAX_GAME_COUNT = 500  # At the default settings, this many take half a day.


@dataclass(frozen=True)
class SourceGame:
    path: Path
    record: GameRecord
    tree: GameTree
    game: Game
    warnings: list[str]  # One line for each value of the record that could not be interpreted.

    @classmethod
    def from_record(cls, path: Path, record: GameRecord, game: Game) -> "SourceGame":
        """Return the source of a game that was not read from a file."""
        return cls(path, record, parse_sgf_game(build_sgf_game(record).serialise()), game.copy(), [])

    def get_player_name(self, colour: int) -> str:
        return self.record.properties.get(f"P{COLOUR_LETTERS[colour]}") or COLOUR_NAMES[colour]

    def find_player_colour(self, player: str | None) -> int | None:
        """Return the colour of `player`, which is a name or else a colour's name, in any case."""
        for get_name in self.get_player_name, COLOUR_NAMES.__getitem__:
            for colour in COLOUR_NAMES:
                if player is not None and get_name(colour).casefold() == player.strip().casefold():
                    return colour
        return None


def read_source_game(path: Path, komi: float | None = None, rules: Rules | None = None) -> SourceGame:
    """Read and replay the first game in `path`. `komi` and `rules` override the record's values."""
    record, tree = read_first_game(path)
    if komi is not None:
        record.komi = komi
    default_komi = HANDICAP_KOMI if record.handicap else DEFAULT_KOMI
    try:
        game = Game.from_record(record, rules or get_record_rules(record) or CHINESE, default_komi)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    is_overridden = {"KM": komi is not None, "RU": rules is not None}
    fallbacks = {"KM": f"; using {game.komi:g} (set --komi)", "RU": f"; using {game.rules.name} (set --rules)"}
    warnings = [
        f"{path}: {warning}{fallbacks.get(identifier, '')}"
        for identifier, warning in record.warnings.items()
        if not is_overridden.get(identifier)
    ]
    return SourceGame(path, record, tree, game, warnings)


def read_source_games(
    paths: Sequence[Path], komi: float | None, rules: Rules | None
) -> Iterator[SourceGame | UserError]:
    """Yield the game in each file of `paths` and of its directories, or the error that prevents its review.

    A file that is named twice is read once, and the reviews that a directory contains are omitted.
    """
    found_files = [
        entry for path in paths for entry in (find_files(path, *GAME_SUFFIXES) if path.is_dir() else [(path, None)])
    ]
    if len(found_files) > MAX_GAME_COUNT:
        raise UserError(f"{len(found_files)} files are more than the limit of {MAX_GAME_COUNT} for one review")
    visited_paths: set[Path] = set()
    for path, traversal_error in found_files:
        if traversal_error:
            yield UserError(f"{path}: {traversal_error}")
        elif path.resolve() not in visited_paths:
            visited_paths.add(path.resolve())
            try:
                source = read_source_game(path, komi, rules)
            except (UserError, OSError) as error:
                yield UserError(str(error))
                continue
            if not source.game.moves:
                yield UserError(f"{path}: the game has no moves")
            elif path in paths or SGF_PROPERTY not in source.tree.sequence[0]:
                yield source


def count_player_games(sources: Sequence[SourceGame]) -> Counter[str]:
    return Counter(source.get_player_name(colour) for source in sources for colour in COLOUR_NAMES)


def find_main_player(sources: Sequence[SourceGame]) -> str:
    """Return the name that occurs in most games. The engine is chosen only if it has no opponent with another name."""
    game_counts = count_player_games(sources)
    return max(game_counts, key=lambda name: (name != Engine.name, game_counts[name]))
