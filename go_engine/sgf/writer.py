"""Writing game records as SGF."""

from pathlib import Path

from sgfmill.sgf import Sgf_game, Tree_node

from go_engine.core.grid import BLACK, PASS, WHITE, get_row_column, unpack_move
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.record import GameRecord
from go_engine.storage import write_file


def build_sgf_game(record: GameRecord) -> Sgf_game:
    game = Sgf_game(record.size)
    root = game.get_root()
    if record.komi is not None:
        root.set_raw("KM", str(float(record.komi)).encode())  # the decimal point prevents a reading in hundredths
    if record.handicap:
        root.set("HA", record.handicap)
    for identifier, text in record.properties.items():
        root.set(identifier, text.encode(errors="replace").decode())
    if record.setup_stones:
        stones = [unpack_move(stone) for stone in record.setup_stones]
        root.set_setup_stones(
            [get_row_column(point) for colour, point in stones if colour == BLACK],
            [get_row_column(point) for colour, point in stones if colour == WHITE],
        )
        root.set("PL", COLOUR_LETTERS[record.first_player].lower())
    node = root  # extend_main_sequence would traverse the whole game for each move
    for colour, point in map(unpack_move, record.moves):
        node = append_move(node, colour, point)
    return game


def append_move(parent: Tree_node, colour: int, point: int) -> Tree_node:
    """Add a move as the last child of `parent`, and return the new node."""
    node = parent.new_child()
    node.set_move(COLOUR_LETTERS[colour].lower(), None if point == PASS else get_row_column(point))
    return node


def write_sgf(game: Sgf_game, path: Path) -> None:
    write_file(path, game.serialise())
