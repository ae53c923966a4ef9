"""Interpreting komi and results in the forms that servers, editors and archives write."""

import re
import unicodedata
from functools import lru_cache

from go_engine.core.grid import BLACK, MAX_AREA, WHITE
from go_engine.game.record import MAX_KOMI
from go_engine.sgf.parser import Node, get_property_text

_STANDARD_RESULT = re.compile(r"(b|w|black|white)\s*\+\s*(\d{1,4}(?:[.,]\d+)?$)?", re.IGNORECASE)
_WIN_WORD = re.compile("win|won|胜|勝|승", re.IGNORECASE)
_COLOUR_WORDS = {BLACK: re.compile("black|黑|黒|흑", re.IGNORECASE), WHITE: re.compile("white|白|백", re.IGNORECASE)}

# This matches normalised text such as "6.5", "6.5 points", "6目半", "6집반" and "黑贴3又3/4子".
_KOMI = re.compile(
    r"""(?:komi|コミ|込み?|黑?[贴貼]|덤)? [\s:]*
    (?P<sign>[+-]?) \s* (?P<number>\d+\.?\d*|\.\d+)? [\s又]*
    (?:(?<!\d)(?P<numerator>[13])/(?P<denominator>[24]))? \s*
    (?P<half>[半반])? (?:(?P<stones>子|stones?)|[目点點집]|moku|points?|pts?\.?)? \s* (?P<trailing_half>[半반])?""",
    re.VERBOSE | re.ASCII,
)
_KOMI_CHARACTERS = str.maketrans("一二三四五六七八九,\N{MINUS SIGN}\N{EN DASH}\N{FRACTION SLASH}", "123456789.--/")
_MAX_KOMI_TEXT_LENGTH = 40
_MAX_KOMI_IN_STONES = 5  # a larger quarter value, such as 6.75, is a fractional komi in points
_COMMON_HUNDREDTHS_OF_STONES = (275, 325)


def read_result(root: Node) -> tuple[int | None, float | None]:
    """Return the winner and Black's margin in points. Either is None if RE does not state it unambiguously."""
    result = get_property_text(root, "RE")
    if "\N{REPLACEMENT CHARACTER}" in result:  # Sina writes its results in GBK, and has no CA property
        result = root["RE"][0].decode("gb18030", errors="replace")
    if match := _STANDARD_RESULT.match(result):
        winner = BLACK if match[1][0] in "bB" else WHITE
        margin = float((match[2] or "0").replace(",", "."))
        if _is_odd_quarter(margin):
            margin *= 2
        return winner, (margin if winner == BLACK else -margin) or None
    colours = [colour for colour, word in _COLOUR_WORDS.items() if word.search(result)]
    return (colours[0] if len(colours) == 1 and _WIN_WORD.search(result) else None), None


def read_komi(root: Node, margin: float | None, has_setup_stones: bool) -> float | None:
    """Return the komi in points, or None if the record has none. Raise ValueError with the text of an invalid value."""
    text = get_property_text(root, "KM") or get_property_text(root, "KO")  # Sina writes KO
    if not text:
        return None
    # Some Fox files lack the AP value, but all have the time control properties TC and TT.
    is_fox_file = b"foxwq" in root.get("AP", []) or ("TC" in root and "TT" in root)
    komi = _parse_komi(text, is_fox_file)
    if komi == 0:
        has_fractional_margin = margin is not None and margin % 1 != 0
        is_even_game = get_property_text(root, "HA") in ("", "0") and not has_setup_stones
        if has_fractional_margin or (is_fox_file and is_even_game):  # 0 is then a placeholder for an unrecorded komi
            return None
    return komi


@lru_cache
def _parse_komi(text: str, is_fox_file: bool) -> float:
    # Without the inserted space, NFKC would turn "6½" into "61/2".
    normalised = unicodedata.normalize("NFKC", re.sub("(?=[¼½¾])", " ", text)).lower().translate(_KOMI_CHARACTERS)
    match = _KOMI.fullmatch(" ".join(normalised.split())) if len(text) <= _MAX_KOMI_TEXT_LENGTH else None
    if not match or not any(match.group("number", "numerator", "half")):
        raise ValueError(text)
    komi = float(match["number"] or 0) + int(match["numerator"] or 0) / int(match["denominator"] or 1)
    if match["half"] or match["trailing_half"]:
        komi += 0.5
    # Fox writes hundredths. In other files, a value is in hundredths only if it is implausible in points.
    is_implausible = komi > MAX_AREA or komi in _COMMON_HUNDREDTHS_OF_STONES
    if text.lstrip("+-").isdigit() and komi % 25 == 0 and (is_fox_file or is_implausible):
        komi /= 100
    if match["stones"] or (_is_odd_quarter(komi) and komi < _MAX_KOMI_IN_STONES):
        komi *= 2
    if komi > MAX_KOMI:
        raise ValueError(text)
    return -komi if komi and match["sign"] == "-" else komi


def _is_odd_quarter(value: float) -> bool:
    """Such values come from Chinese counting, whose unit is a stone, which equals two points."""
    return value % 0.5 == 0.25
