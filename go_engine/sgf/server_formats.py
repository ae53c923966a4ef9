"""Converting Tygem's GIB and WBaduk's NGF to SGF. Neither is documented, so this follows real files."""

import re
from collections.abc import Callable
from itertools import islice

import webencodings
from sgfmill.sgf_grammar import escape_text
from sgfmill.sgf_properties import serialise_go_point

from go_engine.core.grid import BLACK, MAX_SIZE, WHITE, get_opponent, get_row_column
from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS
from go_engine.game.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.game.record import MAX_MOVES
from go_engine.sgf.parser import format_excerpt
from go_engine.sgf.properties import read_result

type Move = tuple[int, int, int]  # The colour, and the zero-based column and row from the top left.

MAX_HEADER_BYTES = 1 << 16
CHINESE_KOMI = "7.5"  # The files name no rules. Both servers use Korean rules, except to relay games with this komi.
_PASS_COORDINATES = -1, -1
# The files use the code page of the client and do not name it, but the client writes ranks and results in its language.
_WORDS_BY_ENCODING = {
    "utf-8": "단급흑백승段级級黑黒白胜勝",
    "euc-kr": "단급흑백승",
    "gb18030": "段级黑白胜",
    "shift_jis": "段級黒白勝",
    "big5": "段級黑白勝",
}
_DATE = re.compile(r"(\d{4})\D{0,2}(\d\d?)\D{0,2}(\d\d?)", re.ASCII)
_RESULT_SUFFIXES = {"R": re.compile("resign|불계|中盘|中盤|中押", re.I), "T": re.compile("time|시간|时|時間", re.I)}
_MARGIN = re.compile(r"(\d{1,3}(?:\.\d)?)\s*([目집]?[半반])?", re.ASCII)

_GIB_HEADER_FIELD = re.compile(r"\\\[(\w+)=(.{0,2000}?)\\\]")
_GIB_COMMAND = re.compile(r"^[ \t]*(INI|STO|SKI|WIT)\b(.{0,200})", re.MULTILINE)
_GIB_STONE = re.compile(r"\s+\d+\s+\d+\s+([12])\s+(-?\d{1,3})\s+(-?\d{1,3})\s*", re.ASCII)
_GIB_PLAYER = re.compile(r"(.*)\(([^()]*)\)")
_GIB_RESULTS = {"0": "B+{}", "1": "W+{}", "3": "B+R", "4": "W+R", "7": "B+T", "8": "W+T"}

_NGF_MOVE_LINE = re.compile(r"^[ \t]*PM([A-Z]{2}[BW].{0,200})", re.MULTILINE)
_NGF_PLAYER = re.compile(r"(.*\S)\s+(\d\d?(?:[DKP]{1,2}|[단급段级級]))\*?", re.IGNORECASE)


def convert_gib(data: bytes) -> bytes:
    """Return the main line of a GIB file as SGF. The commentary after it is omitted."""
    header, start_marker, body = _decode_text(data).partition("\\GS")
    body, end_marker, _ = body.partition("\\GE")
    if not end_marker:
        raise UserError("truncated (the end marker \\GE is missing)" if start_marker else "no GIB data found")
    fields = dict(_GIB_HEADER_FIELD.findall(header[:MAX_HEADER_BYTES]))
    for name in "GAMEINFOMAIN", "GAMEINFOSUB", "BUSERINFO", "WUSERINFO":
        fields |= dict(item.partition(":")[::2] for item in fields.get(name, "").split(","))
    handicap, moves = _read_gib_moves(body)
    komi = _format_tenths(fields.get("GONGJE") or fields.get("GAMEGONGJE", ""))
    if fields.get("DUM", "0") != "0":  # Its unit is unknown, so the reader must report it instead of a wrong komi.
        komi = f"{komi} with DUM:{fields['DUM']}"
    properties = {
        "SZ": fields.get("LINE") or str(MAX_SIZE),
        "HA": handicap,
        "KM": komi,
        "RE": _GIB_RESULTS.get(fields.get("GRLT", ""), "").format(_format_tenths(fields.get("ZIPSU", ""))),
        "DT": _format_date(fields.get("GDATE") or fields.get("GAMEDATE", "")),
    }
    for letter, name in ("B", "GAMEBLACKNAME"), ("W", "GAMEWHITENAME"):
        properties |= _split_player(fields.get(name) or fields.get(f"{letter}ID", ""), _GIB_PLAYER, letter)
    return _format_sgf(properties, moves)


def _read_gib_moves(body: str) -> tuple[str, list[Move]]:
    """Return the handicap and the moves. STO is a stone, SKI is a pass, and WIT is an undo."""
    handicap, previous_command = "", ""
    moves: list[Move] = []
    for command, arguments in (match.groups() for match in _limit_matches(_GIB_COMMAND, body)):
        if command == "INI":
            handicap = "".join(arguments.split()[2:3])
        elif command == "WIT":
            del moves[-1:]
        elif command == "SKI":
            first_player = BLACK if handicap in ("", "0", "1") else WHITE
            moves.append((get_opponent(moves[-1][0]) if moves else first_player, *_PASS_COORDINATES))
        elif match := _GIB_STONE.fullmatch(arguments):
            colour = BLACK if match[1] == "1" else WHITE
            if previous_command == "WIT" and moves and moves[-1][0] == colour:  # The undo covered a move and its reply.
                moves.pop()
            moves.append((colour, int(match[2]), int(match[3])))
        else:
            raise UserError(f"move {len(moves) + 1}, STO{format_excerpt(arguments.rstrip())}: not a valid move")
        previous_command = command
    return handicap, moves


def convert_ngf(data: bytes) -> bytes:
    """Return an NGF file as SGF. Its header is a fixed sequence of lines, which start with GI in files from 2006."""
    text = _decode_text(data)
    lines = [line.strip() for line in text[:MAX_HEADER_BYTES].split("\n")[:12]]
    if len(lines) == 12 and all(line.startswith("GI") for line in lines[:11]):
        # This layout does not show which player is Black, so the names go in the game's name.
        _, *names, _, _, date, size, handicap, _, komi, _ = (line[2:] for line in lines[:11])
        result = text.rpartition("IDB[")[2].partition("]")[2][:100] if "IDB[" in text else ""
        properties = {"GN": " - ".join(names)}
    elif len(lines) == 12 and lines[1].isdecimal():
        _, size, white, black, _, handicap, _, komi, date, _, result, _ = lines
        properties = _split_player(black, _NGF_PLAYER, "B") | _split_player(white, _NGF_PLAYER, "W")
    else:
        raise UserError("no NGF data found")
    if handicap == "0" and komi.isdecimal():  # The half point of an even game is implied.
        komi += ".5"
    properties |= {"SZ": size, "HA": handicap, "KM": komi, "DT": _format_date(date), "RE": _format_ngf_result(result)}
    moves: list[Move] = []
    for match in _limit_matches(_NGF_MOVE_LINE, text):
        if not re.fullmatch("[A-Z]{2}", coordinates := match[1][3:5]):
            raise UserError(f"move {len(moves) + 1}, PM{format_excerpt(match[1].rstrip())}: not a valid move")
        column, row = (ord(letter) - ord("B") for letter in coordinates)  # A pass is AA.
        moves.append((BLACK if match[1][2] == "B" else WHITE, column, row))
    return _format_sgf(properties, moves)


def _format_ngf_result(text: str) -> str:
    """Convert a result in words, such as `White wins by resign!` or `Black loses on time`."""
    winning_text, loss_count = re.subn("lose|lost", "win", text, flags=re.IGNORECASE)
    winner, _ = read_result({"RE": [winning_text.encode(errors="replace")]})
    if winner is None:
        return ""
    suffix = next((suffix for suffix, pattern in _RESULT_SUFFIXES.items() if pattern.search(text)), "")
    if not suffix and (margin := _MARGIN.search(text)):
        suffix = f"{float(margin[1]) + 0.5 * bool(margin[2]):g}"
    return f"{COLOUR_LETTERS[get_opponent(winner) if loss_count else winner]}+{suffix}"


def _decode_text(data: bytes) -> str:
    """Decode by the byte order mark, or else by the encoding in which the file has most of the client's own words."""

    def count_words(encoding: str) -> int:
        text, _ = webencodings.decode(data[:MAX_HEADER_BYTES], encoding)
        word_count = sum(map(text.count, _WORDS_BY_ENCODING[encoding]))
        is_valid = "\N{REPLACEMENT CHARACTER}" not in text[:-1]  # The slice may have cut the last character.
        return MAX_HEADER_BYTES if encoding == "utf-8" and is_valid else word_count

    encoding = max(_WORDS_BY_ENCODING, key=count_words)
    text: str = webencodings.decode(data, encoding)[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _limit_matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    matches = list(islice(pattern.finditer(text), MAX_MOVES + 2))  # A GIB file also has one INI command.
    if len(matches) > MAX_MOVES + 1:
        raise UserError(f"more than the limit of {MAX_MOVES} moves")
    return matches


def _split_player(text: str, pattern: re.Pattern[str], letter: str) -> dict[str, str]:
    """Return the SGF name and rank properties. The rank is removed from the name, which then identifies the player."""
    name, rank = match.groups() if (match := pattern.fullmatch(text.strip()[:200])) else (text, "")
    return {f"P{letter}": name.strip(), f"{letter}R": rank.lower().replace("dp", "p")}


def _format_tenths(text: str) -> str:
    return f"{int(text) / 10:g}" if re.fullmatch(r"-?[0-9]{1,5}", text) else text


def _format_date(text: str) -> str:
    return "{}-{:0>2}-{:0>2}".format(*match.groups()) if (match := _DATE.search(text)) else ""


def _format_sgf(properties: dict[str, str], moves: list[Move]) -> bytes:
    """Serialise the game. The SGF reader then validates the size, the komi and the coordinates."""
    rules = "Chinese" if properties["KM"] == CHINESE_KOMI else "Japanese"
    root = {"FF": "4", "GM": "1", "CA": "UTF-8", "RU": rules} | properties
    nodes = [b"".join(b"%s[%s]" % (name.encode(), escape_text(text.encode())) for name, text in root.items() if text)]
    if handicap_points := _list_handicap_points(properties):
        nodes[0] += b"AB" + b"".join(b"[%s]" % point for point in handicap_points)
    for colour, *coordinates in moves:
        is_pass = not any(0 <= value < MAX_SIZE for value in coordinates)
        point = "" if is_pass else "".join(chr(ord("a") + value) if 0 <= value < 26 else "?" for value in coordinates)
        nodes.append(f"{COLOUR_LETTERS[colour]}[{point}]".encode())
    return b"(;%s)" % b";".join(nodes)


def _list_handicap_points(properties: dict[str, str]) -> list[bytes]:
    """Return the handicap stones as SGF points. Both servers use the fixed placement of GTP."""
    size, count = (
        int(text) if re.fullmatch("[0-9]{1,2}", text) else 0 for text in (properties["SZ"], properties["HA"])
    )
    if count < 2 or size > MAX_SIZE:
        return []
    if count > get_max_fixed_handicap(size):
        raise UserError(f"a handicap of {count} stones has no fixed placement on a board of size {size}")
    return [serialise_go_point(get_row_column(point), size) for point in get_fixed_handicap_points(size, count)]


CONVERTERS_BY_SUFFIX: dict[str, Callable[[bytes], bytes]] = {".gib": convert_gib, ".ngf": convert_ngf}
