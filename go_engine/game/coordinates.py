"""Parsing and formatting of points, colours and scores in GTP notation."""

from collections.abc import Iterable

from go_engine.core.grid import BLACK, PASS, RESIGN, WHITE, get_row_column, make_point
from go_engine.errors import UserError

COLUMNS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"
COLOUR_LETTERS = {BLACK: "B", WHITE: "W"}
_COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
_VERTICES = {f"{letter}{row + 1}": (row, column) for column, letter in enumerate(COLUMNS) for row in range(25)}


def format_point(point: int) -> str:
    if point in (PASS, RESIGN):
        return "pass" if point == PASS else "resign"
    row, column = get_row_column(point)
    return f"{COLUMNS[column]}{row + 1}"


def format_points(points: Iterable[int]) -> str:
    return " ".join(map(format_point, points))


def parse_point(text: str, size: int) -> int:
    if text.lower() == "pass":
        return PASS
    if text.upper() not in _VERTICES:
        raise UserError(f"syntax error: {text!r} is not a point")
    row, column = _VERTICES[text.upper()]
    if max(row, column) >= size:
        raise UserError(f"{text.upper()} is off the board")
    return make_point(row, column)


def is_colour(text: str) -> bool:
    return text.lower() in _COLOURS


def parse_colour(text: str) -> int:
    if not is_colour(text):
        raise UserError(f"syntax error: {text!r} is not a colour")
    return _COLOURS[text.lower()]


def format_score(margin: float) -> str:
    """Format Black's `margin` as `B+2.5`, `W+0.5` or `0`."""
    return f"{'B' if margin > 0 else 'W'}+{abs(margin):g}" if margin else "0"
