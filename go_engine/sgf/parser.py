"""Parsing the bytes of an SGF file into game trees. sgfmill parses; this module repairs what it would misread."""

import re
from collections.abc import Iterator
from encodings.aliases import aliases as python_aliases

import webencodings
from sgfmill import sgf_grammar

from go_engine.errors import UserError
from go_engine.game.record import MAX_MOVES

MAX_FILE_BYTES = 64 << 20
# sgfmill allocates several hundred bytes for each branch, node and value, however short it is in the file.
MAX_BRANCHES = 1_000_000  # games and variations in a file, nested to any depth
MAX_NODES_AND_VALUES = 2_000_000  # in one game

type GameTree = sgf_grammar.Coarse_game_tree
Node = dict[str, list[bytes]]  # raw values by property identifier

_CHARSET = re.compile(rb"\bCA\s*\[\s*([^\]\s][^\]]{0,40})\]", re.IGNORECASE)
_LABEL_PUNCTUATION = re.compile(r"[\W_]")
# WHATWG decodes GBK as GB18030. A CA property that matched as ASCII cannot be in a UTF-16 file.
_DECODER_OVERRIDES = {"gbk": "gb18030", "utf-16le": "utf-8", "utf-16be": "utf-8"}
_ENCODINGS_BY_LABEL = {
    _LABEL_PUNCTUATION.sub("", label): _DECODER_OVERRIDES.get(encoding, encoding)
    for label, encoding in webencodings.LABELS.items()
    if encoding != "replacement"
} | {"cp932": "shift_jis", "cp936": "gb18030", "cp949": "euc-kr", "cp950": "big5"}
_ENCODINGS_BY_LABEL = {  # Python knows further labels, such as MS949 and EUC-CN.
    _LABEL_PUNCTUATION.sub("", alias): encoding
    for alias, codec in python_aliases.items()
    if (encoding := _ENCODINGS_BY_LABEL.get(_LABEL_PUNCTUATION.sub("", codec)))
} | _ENCODINGS_BY_LABEL

_INCOMPLETE_START = re.compile(rb"\A\s*(?:\((?=\s*[A-Za-z]+\[)|;)")
_GAME_START = re.compile(rb"\(\s*;")
_MOVE = re.compile(rb";\s*[BW]\[")
_PLAIN_MOVES = re.compile(rb";\s*+[BW]\[[a-z]{2}\]((?:\s*+;\s*+[BW]\[[a-z]*+\])*+)\s*+\)\s*+")
_VALUE = rb"\[(?:[^\\\]]++|\\.?)*+\]?"  # an unterminated value extends to the end of the file
_UP_TO_PARENTHESIS = re.compile(rb"(?:[\s;A-Za-z]++|%s)*+([()]?)" % _VALUE, re.DOTALL)
_VALUE_OR_LOWER_CASE_IDENTIFIER = re.compile(rb"%s|\b([a-z]+)(?=\s*\[)" % _VALUE, re.DOTALL)
_NEEDS_UNESCAPING = re.compile(rb"[\\\t\v\f\r]")
_ROOT_PROPERTIES = {"GM", "FF", "SZ", "KM", "PB", "PW", "RE", "DT", "EV", "AB"}


def parse_game_trees(data: bytes) -> Iterator[GameTree | UserError]:
    """Lazily yield each game's tree, with values in UTF-8, or its parse error. At least one item is yielded."""
    try:
        check_file_size(len(data))
        data, label = _transcode_to_utf8(data)
        data = _INCOMPLETE_START.sub(b"(;", data, count=1)
        _check_file_structure(data)
    except UserError as error:
        yield error
        return
    for index, game_text in enumerate(_split_games(data)):
        try:
            tree = _parse_game(game_text)
        except UserError as error:
            yield error
            continue
        if label or is_valid_utf8(game_text):
            tree.sequence[0]["CA"] = [b"UTF-8"]
        # After a syntax error, the remaining variations of a game look like separate games.
        if index == 0 or not _is_variation(tree):
            yield tree


def check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise UserError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")


def split_plain_moves(data: bytes) -> tuple[bytes, list[bytes]]:
    """Split a single-game file into a shorter file and its trailing move-only nodes, each in the form `B[pd]`.

    This is a fast path: such nodes are 90% of a typical collection, and sgfmill creates three tokens for each.
    Moves beyond MAX_MOVES remain joined in the last element.
    """
    first_move = _MOVE.search(data) if len(data) <= MAX_FILE_BYTES else None
    moves = first_move and _PLAIN_MOVES.fullmatch(data, first_move.start())
    if not moves or b")" in data[: moves.start()]:
        return data, []
    return data[: moves.start(1)] + b")", moves[1].replace(b";", b" ").split(maxsplit=MAX_MOVES)


def get_main_line(tree: GameTree) -> list[Node]:
    nodes = list(tree.sequence)
    while tree.children:
        tree = tree.children[0]
        nodes += tree.sequence
    return nodes


def get_property_text(node: Node, identifier: str) -> str:
    """Return the property's first value as unescaped text, or an empty string if the node lacks the property."""
    if identifier not in node:
        return ""
    value = node[identifier][0]
    if _NEEDS_UNESCAPING.search(value):  # few values do, and text_value is slow
        value = sgf_grammar.text_value(value)
    return value.decode(errors="replace").strip()


def format_excerpt(text: str) -> str:
    """Truncate and escape a value, so that a message stays on one line and contains no terminal control codes."""
    return repr(text[:30])[1:-1]


def is_valid_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data


def _transcode_to_utf8(data: bytes) -> tuple[bytes, str]:
    """Decode by the byte order mark, else by the WHATWG encoding of the CA label, else as UTF-8.

    Return the UTF-8 data and the label. Undecodable bytes are passed through, so that a review preserves them.
    """
    if data.isascii() and b"\x1b" not in data:  # ISO-2022-JP consists of ASCII bytes and escape sequences
        return data, ""
    label = match[1].decode(errors="replace").strip() if (match := _CHARSET.search(data)) else ""
    encoding = _ENCODINGS_BY_LABEL.get(_LABEL_PUNCTUATION.sub("", label.lower()) or "utf8")
    try:
        text, _ = webencodings.decode(data, encoding or "utf-8", "surrogateescape" if encoding else "strict")
    except UnicodeDecodeError as error:
        if encoding:
            raise UserError(f"corrupt {error.encoding} text at byte {error.start}") from None
        raise UserError(f"unknown text encoding CA[{format_excerpt(label)}]") from None
    return text.encode(errors="surrogateescape"), label


def _check_file_structure(data: bytes) -> None:
    start = _GAME_START.search(data)
    if start is None:
        raise UserError("no SGF data found" if data.strip() else "the file is empty")
    if _MOVE.search(data, 0, start.start()):
        raise UserError("the start of the game is missing")
    if data.count(b"(") > MAX_BRANCHES:
        raise UserError(f"more than the limit of {MAX_BRANCHES:,} games and variations")


def _split_games(data: bytes) -> Iterator[bytes]:
    """Yield the text of each game, up to its closing parenthesis or its first syntax error.

    sgfmill could find these boundaries only by holding all tokens of the file in memory.
    """
    end = 0
    while start := _GAME_START.search(data, end):
        depth = 0
        for segment in _UP_TO_PARENTHESIS.finditer(data, start.start()):
            depth, end = depth + (1 if segment[1] == b"(" else -1), segment.end()
            if not (depth and segment[1]):
                break
        yield data[start.start() : end]


def _parse_game(game_text: bytes) -> GameTree:
    if game_text.count(b";") + game_text.count(b"[") > MAX_NODES_AND_VALUES:
        raise UserError(f"more than the limit of {MAX_NODES_AND_VALUES:,} nodes and values in one game")
    try:
        tree = sgf_grammar.parse_sgf_game(game_text)
    except ValueError as error:
        hint = "" if is_valid_utf8(game_text) else "; check that CA[] names the file's text encoding"
        raise UserError(f"truncated or corrupt ({error}){hint}") from None
    # sgfmill drops the lower-case letters of an identifier, so an all-lower-case identifier becomes empty.
    if any("" in node for node in _iterate_nodes(tree)):
        game_text = _VALUE_OR_LOWER_CASE_IDENTIFIER.sub(lambda match: (match[1] or b"").upper() or match[0], game_text)
        return sgf_grammar.parse_sgf_game(game_text)
    return tree


def _iterate_nodes(tree: GameTree) -> Iterator[Node]:
    branches = [tree]
    while branches:
        branch = branches.pop()
        branches += branch.children
        yield from branch.sequence


def _is_variation(tree: GameTree) -> bool:
    identifiers = tree.sequence[0].keys()
    return bool(identifiers & {"B", "W"}) and not identifiers & _ROOT_PROPERTIES
