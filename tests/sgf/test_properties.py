"""Komi, rules and results in the forms that occur in records."""

import pytest

from go_engine.core.grid import BLACK, WHITE
from go_engine.sgf import get_record_rules, read_games


def read_record(root_properties):
    (record,) = read_games(f"(;{root_properties};B[aa];W[bb])".encode())
    return record


@pytest.mark.parametrize(
    ("root_properties", "expected_komi"),
    [
        *((f"KM[{komi}]AP[Sabaki:0.52.2]", komi) for komi in (-150, -50, 25, 50, 75, 100, 150, 200, 300, 350, 6.75)),
        ("KM[-50]", -50),
        ("KM[50]AP[foxwq]", 0.5),
        ("KM[50]TC[3]TT[30]AP[Sabaki:0.52.2]", 0.5),
        ("KM[7]AP[foxwq]", 7),
        ("KM[325]", 6.5),
        ("KM[375]", 7.5),
        ("KM[750]", 7.5),
        ("KM[375.0]", 375),
        ("KM[2.75]", 5.5),
        *((f"KM[{text}]", 6.5) for text in ("6.5目", "6目半", "六目半", "6집반", "6.5 points", "6½", "6 1/2", "+6,5")),
        *((f"KM[{text}]", 6.5) for text in ("\uff16\uff0e\uff15", "コミ6目半", "6.5 Moku", "6.50", "Komi: 6.5")),
        *((f"KM[{text}]", 7.5) for text in ("3.75子", "3¾子", "黑贴3又3/4子", "3 3/4")),
        ("KM[3子]", 6),
        ("KM[半目]", 0.5),
        ("KM[\N{MINUS SIGN}5目半]", -5.5),
        ("KM[]", None),
    ],
)
def test_komi_is_parsed(root_properties, expected_komi):
    record = read_record(root_properties)
    assert (record.komi, record.warnings) == (expected_komi, {})


@pytest.mark.parametrize("text", ["six", "nan", "6.5 or 7.5", "目", "-", "1001", "逆コミ5目", "61/2", "1e1"])
def test_an_invalid_komi_is_unknown_and_named_in_a_warning(text):
    record = read_record(f"KM[{text}]")
    assert record.komi is None
    assert f"KM[{text}]" in record.warnings["KM"]


@pytest.mark.parametrize(
    ("expected_name", "spellings"),
    [
        ("japanese", ["Japanese", "Japanese Rules", "JPN", "Korean rule", "Japanese 1989", "日本ルール", "한국룰"]),
        ("chinese", ["Chinese rules", "CN", "中国规则", "Chinese (OGS)", "Area scoring"]),
        ("aga", ["AGA Rules", "AGA (Area)", "French"]),
        ("new-zealand", ["NZ", "New Zealand rules"]),
        ("ing", ["GOE", "Ing", "Ing Goe", "应氏规则"]),
        ("tromp-taylor", ["Tromp-Taylor", "TrompTaylor"]),
    ],
)
def test_rules_are_parsed(expected_name, spellings):
    for spelling in spellings:
        record = read_record(f"RU[{spelling}]")
        assert (get_record_rules(record).name, record.warnings) == (expected_name, {}), spelling


@pytest.mark.parametrize("text", ["Pair go", "Rules", "not Japanese", "W wins jigo"])
def test_unknown_rules_are_named_in_a_warning(text):
    record = read_record(f"RU[{text}]")
    assert get_record_rules(record) is None
    assert f"RU[{text}]" in record.warnings["RU"]


@pytest.mark.parametrize(
    ("text", "winner", "margin"),
    [
        ("B+3.5", BLACK, 3.5),
        ("w+0,5", WHITE, -0.5),
        ("B+1.75", BLACK, 3.5),
        ("W+0.0", WHITE, None),
        ("B+2?", BLACK, None),
        ("Black resigned", None, None),
        ("White resigned, Black wins", None, None),
    ],
)
def test_result_is_parsed(text, winner, margin):
    record = read_record(f"RE[{text}]")
    assert (record.winner, record.margin) == (winner, margin)
