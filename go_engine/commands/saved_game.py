"""The SGF file of a terminal game: the properties from which it is resumed, and when it may be replaced."""

import os
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from go_engine.core.grid import get_opponent
from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.record import GameRecord
from go_engine.search.players import Engine
from go_engine.search.settings import LEVELS, MAX_LEVEL
from go_engine.sgf import build_sgf_game, read_first_game, write_sgf
from go_engine.storage import check_output_path

DEFAULT_USER_NAME = "Player"
_LEVELS_BY_RANK = {f"level {level}": level for level in LEVELS}


@dataclass(frozen=True)
class GameHeader:
    user_colour: int
    level: int  # Stored as the engine's rank.
    previous_properties: dict[str, str] = field(default_factory=dict)  # Those of the resumed file.

    @classmethod
    def from_record(cls, record: GameRecord, to_move: int, user_colour: int | None, level: int | None) -> "GameHeader":
        """Take each argument that is None from `record`. In a game without the engine, the user is to move."""
        ranks = {
            colour: record.properties.get(f"{letter}R", "")
            for colour, letter in COLOUR_LETTERS.items()
            if record.properties.get(f"P{letter}") == Engine.name
        }
        engine_colour = next(iter(ranks)) if len(ranks) == 1 else get_opponent(to_move)
        level = level or _LEVELS_BY_RANK.get(ranks.get(engine_colour, ""), MAX_LEVEL)
        return cls(user_colour or get_opponent(engine_colour), level, record.properties)

    def format_properties(self) -> dict[str, str]:
        """Return the SGF names, ranks and dates. The dates are all those on which the game was played."""
        previous = self.previous_properties
        user, engine = COLOUR_LETTERS[self.user_colour], COLOUR_LETTERS[get_opponent(self.user_colour)]
        dates = dict.fromkeys(filter(None, [*previous.get("DT", "").split(","), date.today().isoformat()]))
        properties = {f"P{user}": DEFAULT_USER_NAME}
        if previous.get(f"P{user}", "") not in ("", Engine.name):
            properties |= {name: previous[name] for name in (f"P{user}", f"{user}R") if name in previous}
        return properties | {f"P{engine}": Engine.name, f"{engine}R": f"level {self.level}", "DT": ",".join(dates)}


def check_path_is_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise UserError(f"{path} already exists; choose another name")
    check_output_path(path, None, force=False)


def save_record(record: GameRecord, path: Path) -> None:
    """Write `record` to `path`, which must be unused or hold an earlier state of the same game."""
    if path.suffix.lower() in (".gib", ".ngf"):
        raise UserError(f"{path}: a game is saved as SGF, so its name must not end in {path.suffix}")
    if not _is_earlier_save(path, record):
        check_path_is_unused(path)
    write_sgf(build_sgf_game(record), path)


def _is_earlier_save(path: Path, record: GameRecord) -> bool:
    """Return whether `path` holds only the start of the game in `record`, so that replacing it loses nothing."""
    if not path.is_file():
        return False
    try:
        saved, _ = read_first_game(path)
    except UserError:
        return False
    return (
        (saved.size, saved.komi, set(saved.setup_stones)) == (record.size, record.komi, set(record.setup_stones))
        and saved.moves == record.moves[: len(saved.moves)]
        and "RE" not in saved.properties
        and record.properties["DT"].startswith(saved.properties.get("DT", ""))
        and Engine.name in (saved.properties.get("PB"), saved.properties.get("PW"))
        and build_sgf_game(saved).serialise() == path.read_bytes()  # Otherwise it has comments or variations.
    )
