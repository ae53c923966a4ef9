"""The JSON form of a game that templates/board.js replays in an HTML page."""

from collections.abc import Iterable

from go_engine.core.grid import unpack_move
from go_engine.game.coordinates import COLOUR_LETTERS, format_point, format_points
from go_engine.game.handicap import get_star_points
from go_engine.game.record import GameRecord


def encode_game(record: GameRecord) -> dict[str, object]:
    """Return the argument of `GameReplay.loadGame`. Moves are one string, such as `BD4 WQ16 Bpass`, to save space."""
    return {
        "size": record.size,
        "star_points": format_points(get_star_points(record.size)),
        "setup_stones": _format_moves(record.setup_stones),
        "moves": _format_moves(record.moves),
    }


def _format_moves(moves: Iterable[int]) -> str:
    return " ".join(COLOUR_LETTERS[colour] + format_point(point) for colour, point in map(unpack_move, moves))
