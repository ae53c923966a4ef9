"""The text rendering of a board, for the terminal and for GTP's `showboard`."""

from rich.text import Text

from go_engine.core.grid import BLACK, WHITE, make_point
from go_engine.game.coordinates import COLUMNS
from go_engine.game.game import Game
from go_engine.game.handicap import get_star_points
from go_engine.game.scoring import Score

_BACKGROUND_STYLE = "on #dcb35c"
_GRID_STYLE = "#7a5a1e"
_STONE_STYLES = {BLACK: "#000000", WHITE: "#ffffff"}
_LAST_MOVE_STYLE = "bold #c01818"
_GRID_SYMBOLS = ("└┴┘", "├┼┤", "┌┬┐")  # the bottom row, inner rows and the top row
_ASCII_STONES = {BLACK: "X", WHITE: "O"}
_ASCII_TERRITORY = {BLACK: "x", WHITE: "o"}


def render_board(game: Game, coloured: bool, score: Score | None = None) -> Text:
    """Render the board, in ASCII unless `coloured`.

    With a `score`, territory is marked and dead stones are omitted. Otherwise the last move is in parentheses.
    """
    size, last_move = game.size, game.board.recent_moves[0]
    column_labels = f"    {' '.join(COLUMNS[:size])}    "
    text = Text(style=f"{_GRID_STYLE} {_BACKGROUND_STYLE}", no_wrap=True, end="")
    text.append(column_labels + "\n")
    for row in reversed(range(size)):
        text.append(f" {row + 1:2}")
        for column in range(size + 1):
            point = make_point(row, column)
            if last_move in (point, point - 1) and score is None and (column or last_move == point):
                text.append("(" if last_move == point else ")", _LAST_MOVE_STYLE)
            else:
                text.append("─" if coloured and 0 < column < size else " ")
            if column < size:
                text.append(*_get_symbol_and_style(game, row, column, coloured, score))
        text.append(f"{row + 1:<2} \n")
    text.append(column_labels)
    return text


def _get_symbol_and_style(game: Game, row: int, column: int, coloured: bool, score: Score | None) -> tuple[str, str]:
    point = make_point(row, column)
    colour = game.board.colour[point]
    if colour in _STONE_STYLES and not (score and point in score.dead_stones):
        return "●" if coloured else _ASCII_STONES[colour], _STONE_STYLES[colour]
    if score and (owner := score.owners[point]) in _STONE_STYLES:
        return "▪" if coloured else _ASCII_TERRITORY[owner], _STONE_STYLES[owner]
    if point in get_star_points(game.size):
        return "╋" if coloured else "+", _GRID_STYLE
    last_index = game.size - 1
    grid_symbol = _GRID_SYMBOLS[(row > 0) + (row == last_index)][(column > 0) + (column == last_index)]
    return grid_symbol if coloured else ".", _GRID_STYLE
