"""Reading game records from SGF."""

from functools import cache
from pathlib import Path

from sgfmill import sgf_properties

from go_engine.core.grid import (
    BLACK,
    EMPTY,
    MAX_SIZE,
    MIN_SIZE,
    PASS,
    WHITE,
    get_row_column,
    list_points,
    make_point,
    pack_move,
    unpack_move,
)
from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.game.katago_rules import find_compact_rules
from go_engine.game.record import MAX_KOMI, MAX_MOVES, GameRecord, count_leading_stones
from go_engine.game.rules import Rules, find_rules
from go_engine.sgf.parser import (
    MAX_FILE_BYTES,
    GameTree,
    Node,
    check_file_size,
    format_excerpt,
    get_main_line,
    get_property_text,
    is_valid_utf8,
    parse_game_trees,
    split_plain_moves,
)
from go_engine.sgf.properties import read_komi, read_result
from go_engine.sgf.server_formats import CONVERTERS_BY_SUFFIX

GAME_SUFFIXES = ".sgf", *CONVERTERS_BY_SUFFIX
_SETUP_PROPERTIES = {"AE": EMPTY, "AB": BLACK, "AW": WHITE}
_TEXT_PROPERTIES = "PB", "PW", "BR", "WR", "RE", "RU", "DT"


def read_games(data: bytes) -> list[GameRecord | UserError]:
    """Return, for each game in a file, its record or the error that prevents reading it."""
    data, plain_moves = split_plain_moves(data)
    games: list[GameRecord | UserError] = []
    for tree in parse_game_trees(data):
        try:
            games.append(tree if isinstance(tree, UserError) else _read_record(get_main_line(tree), plain_moves))
        except UserError as error:
            games.append(error)
    return games


def read_first_game(path: Path) -> tuple[GameRecord, GameTree]:
    """Return the first game's record and its tree, which retains all comments and variations.

    A file whose name ends in .gib or .ngf is converted from that format.
    """
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        if convert_to_sgf := CONVERTERS_BY_SUFFIX.get(path.suffix.lower()):
            check_file_size(len(data))
            data = convert_to_sgf(data)
        tree = next(parse_game_trees(data))
        if isinstance(tree, UserError):
            raise tree
        return _read_record(get_main_line(tree), []), tree
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def get_record_rules(record: GameRecord) -> Rules | None:
    """Return the rule set that the record's RU property names, or None if it is absent or unknown."""
    text = record.properties.get("RU", "")
    return find_rules(text) or find_compact_rules(text)


def _read_record(nodes: list[Node], trailing_moves: list[bytes]) -> GameRecord:
    first_move_index = next((index for index, node in enumerate(nodes) if "B" in node or "W" in node), len(nodes))
    header_nodes = nodes[: first_move_index + 1]
    root = {identifier: values for node in reversed(header_nodes) for identifier, values in node.items()}
    if (game_type := get_property_text(root, "GM")) not in ("", "1"):
        raise UserError(f"not a game of Go: GM[{format_excerpt(game_type)}]")
    size = _read_size(root)
    moves = _parse_moves(_list_move_properties(nodes[first_move_index:]) + trailing_moves, size)
    record = GameRecord(size, setup_stones=_read_setup_stones(header_nodes, size), moves=moves)
    record.properties = {name: get_property_text(root, name) for name in _TEXT_PROPERTIES if name in root}
    _apply_handicap(record, root)
    record.winner, record.margin = read_result(root)
    try:
        record.komi = read_komi(root, record.margin, bool(record.setup_stones))
    except ValueError as error:
        record.warnings["KM"] = f"KM[{format_excerpt(str(error))}] is not a komi from -{MAX_KOMI} to {MAX_KOMI}"
    if record.properties.get("RU") and get_record_rules(record) is None:
        record.warnings["RU"] = f"RU[{format_excerpt(record.properties['RU'])}] is not a known rule set"
    if property_name := _find_undecodable_property(nodes):
        record.warnings["CA"] = f"{property_name} contains undecodable bytes; check that CA[] names the file's encoding"
    return record


def _find_undecodable_property(nodes: list[Node]) -> str | None:
    for node in nodes:
        for identifier, values in node.items():
            if not (values[0].isascii() or is_valid_utf8(values[0])):
                return f"{identifier}[{format_excerpt(get_property_text(node, identifier))}]"
    return None


def _read_size(root: Node) -> int:
    text = get_property_text(root, "SZ") or str(MAX_SIZE)
    for size in range(MAX_SIZE, MIN_SIZE - 1, -1):
        if text.lstrip("0") in (str(size), f"{size}:{size}"):
            return size
    raise UserError(f"board size {format_excerpt(text)} is not a square of {MIN_SIZE} to {MAX_SIZE}")


def _read_setup_stones(nodes: list[Node], size: int) -> list[int]:
    properties = [(name, node[name]) for node in nodes for name in _SETUP_PROPERTIES if name in node]
    if sum(len(values) for _, values in properties) > MAX_MOVES:
        raise UserError(f"more than the limit of {MAX_MOVES} setup stones")
    colours_by_point: dict[int, int] = {}
    for identifier, raw_values in properties:
        if values := [value.strip().lower() for value in raw_values if value.strip()]:
            try:
                coordinates = sgf_properties.Presenter(size, "UTF-8").interpret(identifier, values)
            except ValueError:
                raise UserError(f"a setup stone in {identifier} is off the board") from None
            colour = _SETUP_PROPERTIES[identifier]
            colours_by_point.update((make_point(row, column), colour) for row, column in sorted(coordinates))
    return [pack_move(colour, point) for point, colour in colours_by_point.items() if colour != EMPTY]


@cache
def _build_move_table(size: int) -> dict[bytes, int]:
    """Map each move property, such as `B[pd]`, to its packed move."""
    points = dict.fromkeys((b"", b"tt", b"pass"), PASS)
    points |= {sgf_properties.serialise_go_point(get_row_column(point), size): point for point in list_points(size)}
    return {
        b"%s[%s]" % (letter.encode(), value): pack_move(colour, point)
        for colour, letter in COLOUR_LETTERS.items()
        for value, point in points.items()
    }


def _list_move_properties(nodes: list[Node]) -> list[bytes]:
    """Return the moves of `nodes`, each in the normalised form `B[pd]`."""
    move_properties: list[bytes] = []
    for node in nodes:
        for identifier, values in node.items():
            if identifier in ("B", "W"):
                value = b"".join(b"][".join(values).lower().split())
                move_properties.append(b"%s[%s]" % (identifier.encode(), value))
            elif identifier in _SETUP_PROPERTIES and node is not nodes[0]:
                raise UserError(f"setup stones after move {len(move_properties)}")
    return move_properties


def _parse_moves(move_properties: list[bytes], size: int) -> list[int]:
    if len(move_properties) > MAX_MOVES:
        raise UserError(f"more than the limit of {MAX_MOVES} moves")
    try:
        return list(map(_build_move_table(size).__getitem__, move_properties))
    except KeyError as error:
        (invalid_property,) = error.args
        excerpt = format_excerpt(invalid_property.decode(errors="replace"))
        number = move_properties.index(invalid_property) + 1
        raise UserError(f"move {number}, {excerpt}: off the board, or not one point") from None


def _apply_handicap(record: GameRecord, root: Node) -> None:
    """Set the handicap and the first player. A handicap is given as setup stones, leading Black moves or HA alone."""
    valid_counts = {str(count): count for count in range(2, get_max_fixed_handicap(record.size) + 1)}
    declared_count = valid_counts.get(get_property_text(root, "HA"), 0)
    if not record.setup_stones:
        leading_moves = record.moves[: count_leading_stones(record.moves, BLACK)]
        if len(leading_moves) >= 2 and len(set(leading_moves)) == len(leading_moves):
            record.setup_stones, record.moves = leading_moves, record.moves[len(leading_moves) :]
        elif declared_count and not leading_moves:
            points = get_fixed_handicap_points(record.size, declared_count)
            record.setup_stones = [pack_move(BLACK, point) for point in points]
    stones = record.setup_stones
    is_handicap_setup = len(stones) >= 2 and all(unpack_move(stone)[0] == BLACK for stone in stones)
    if record.moves:
        record.first_player = unpack_move(record.moves[0])[0]
    else:
        default_player = WHITE if is_handicap_setup else BLACK
        record.first_player = {"B": BLACK, "W": WHITE}.get(get_property_text(root, "PL").upper(), default_player)
    if is_handicap_setup and (declared_count or record.first_player == WHITE):
        record.handicap = len(stones)
