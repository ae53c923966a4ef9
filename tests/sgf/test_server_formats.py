"""Reading GIB and NGF. The games are invented, in the layouts that the Tygem and WBaduk clients save."""

import pytest
from sgfmill import sgf

from go_engine.errors import UserError
from go_engine.game.replay_format import encode_game
from go_engine.sgf import read_first_game
from go_engine.sgf.server_formats import convert_gib

GIB_TEMPLATE = r"""\HS
\[GIBOKIND=Global\]
\[GAMEDATE=2021- 3- 7- 9-05-00\]
\[GAMEWHITENAME={white}\]
\[GAMEBLACKNAME={black}\]
\[GAMEINFOMAIN=GBKIND:3,GTYPE:0,GCDT:0,GTIME:600-30-3,{values},TCNT:3,AUSZ:0\]
\[BUSERINFO=BID:black id ,BLV:19,BNICK:nick,BIMG:http://example.com/a.jpg\]
\HE
\GS
2 1 0
4 0 &4
INI 0 1 {handicap} &4
{commands}
\GE
\RS
\[REFGIBO=
STO 0 2 1 9 9
\]
\RE
"""
NGF_TEMPLATE = (
    "Rated game\n{size}\n{white}\n{black}\nexample.com\n{handicap}\n0\n{komi}\n20210307 [09:05]\n5\n{result}\n"
    "3\n{moves}\n"
)


def format_gib(**fields):
    defaults = {
        "white": "second one (2D)",
        "black": "[a]\\b(c) (15K)",
        "values": "GRLT:1,ZIPSU:35,DUM:0,GONGJE:65",
        "handicap": 0,
        "commands": "STO 0 2 1 15 3 \nSTO 0 3 2 0 18 \nSKI 0 4 \nREM 0 5 -1 -1 0 1 ",
    }
    return GIB_TEMPLATE.format(**defaults | fields)


def format_ngf(**fields):
    defaults = {
        "size": 19,
        "white": "second one  9DP",
        "black": "first       5K*",
        "handicap": 0,
        "komi": 6,
        "result": "White wins by 3.5!",
        "moves": "PMABBQEEQ\nPMACWBTTB\nPMADBAAAA",
    }
    return NGF_TEMPLATE.format(**defaults | fields)


@pytest.fixture
def read_record(tmp_path):
    def write_and_read(name, text, encoding="utf-8", newline="\r\n"):
        (tmp_path / name).write_text(text, encoding, newline=newline)
        return read_first_game(tmp_path / name)[0]

    return write_and_read


@pytest.mark.parametrize(("encoding", "newline"), [("ascii", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize(
    ("name", "text", "players"),
    [
        ("a.gib", format_gib(), {"PB": "[a]\\b(c)", "BR": "15k", "PW": "second one", "WR": "2d"}),
        ("A.NGF", format_ngf(), {"PB": "first", "BR": "5k", "PW": "second one", "WR": "9p"}),
    ],
    ids=["gib", "ngf"],
)
def test_an_even_game_is_read_whole(name, text, players, encoding, newline, read_record):
    record = read_record(name, text, encoding, newline)
    assert encode_game(record)["moves"] == "BQ16 WA1 Bpass"
    assert (record.size, record.komi, record.margin, record.warnings) == (19, 6.5, -3.5, {})
    assert record.properties == players | {"RE": "W+3.5", "RU": "Japanese", "DT": "2021-03-07"}


@pytest.mark.parametrize(
    ("encoding", "name", "rank"),
    [("cp949", "똠방각하", "3단"), ("gbk", "石下之臣", "2级"), ("cp932", "表ソ山", "1段"), ("big5", "許功蓋", "4級")],
)
def test_names_are_decoded_in_the_code_page_of_the_client(encoding, name, rank, read_record):
    for file_name, text in (
        ("a.gib", format_gib(black=f"{name}({rank})")),
        ("a.ngf", format_ngf(black=f"{name} {rank}")),
    ):
        for file_encoding in encoding, "utf-8":
            properties = read_record(file_name, text, file_encoding).properties
            assert (properties["PB"], properties["BR"]) == (name, rank)


def test_handicap_stones_are_placed_with_the_third_at_the_top_left(read_record):
    gib_text = format_gib(handicap=3, values="GRLT:255,DUM:0,GONGJE:0", commands="STO 0 2 2 15 15")
    for record in (
        read_record("a.gib", gib_text),
        read_record("a.ngf", format_ngf(handicap=3, komi=0, result="", moves="PMABWQQQQ")),
    ):
        assert sorted(encode_game(record)["setup_stones"].split()) == ["BD16", "BD4", "BQ16"]
        assert (record.handicap, record.komi, encode_game(record)["moves"]) == (3, 0, "WQ4")
    assert len(sgf.Sgf_game.from_bytes(convert_gib(gib_text.encode())).get_root().get("AB")) == 3


@pytest.mark.parametrize(("replacement", "expected"), [("2 1 1", "BA19 WB18"), ("1 1 1", "BB18")])
def test_an_undo_removes_the_moves_that_are_played_again(replacement, expected, read_record):
    commands = f"STO 0 2 1 0 0\nSTO 0 3 2 5 5\nWIT 0 4 2\nSTO 0 5 {replacement}"
    assert encode_game(read_record("a.gib", format_gib(commands=commands)))["moves"] == expected


def test_a_gib_file_without_name_fields_uses_the_user_id_and_its_own_board_size(read_record):
    record = read_record("a.gib", format_gib(black="", values="GRLT:7,GONGJE:75,LINE:13", commands="STO 0 2 1 12 0"))
    assert (record.size, encode_game(record)["moves"]) == (13, "BN13")
    assert [record.properties[name] for name in ("PB", "RE", "RU")] == ["black id", "B+T", "Chinese"]


def test_a_gib_komi_in_an_unknown_unit_is_named_in_a_warning(read_record):
    record = read_record("a.gib", format_gib(values="DUM:5,GONGJE:0"))
    assert record.komi is None
    assert "DUM:5" in record.warnings["KM"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("White wins by  resign!", "W+R"), ("Black loses on time", "W+T"), ("흑 6집반승", "B+6.5"), ("Draw", None)],
)
def test_ngf_results_are_converted(text, expected, read_record):
    assert read_record("a.ngf", format_ngf(result=text)).properties.get("RE") == expected


def test_the_older_ngf_layout_is_read(read_record):
    header = "GI某杯\nGI甲 初段\nGI乙 五段\nGI\nGI\nGI2006-9-5\nGI19\nGI0\nGI0\nGI6\nGI1\n"
    record = read_record("a.ngf", header + "PMABBREER\nGI1\nIDB[1] 黑中盘胜[EndTxt]\n", "gbk")
    assert (record.komi, encode_game(record)["moves"]) == (6.5, "BR16")
    assert (record.properties["RE"], record.properties["DT"]) == ("B+R", "2006-09-05")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gib", "", "no GIB data"),
        ("a.gib", format_gib().partition("SKI")[0], "truncated"),
        ("a.gib", format_gib(commands="STO 0 2 1 15"), "move 1, STO 0 2 1 15: not a valid move"),
        ("a.gib", format_gib(commands="STO 0 2 1 3 40"), "move 1.*off the board"),
        ("a.gib", format_gib(handicap=12), "handicap of 12"),
        ("a.gib", format_gib(commands="SKI 0 2\n" * 20_005), "limit of 20000 moves"),
        ("a.ngf", "(;SZ[9];B[ee])", "no NGF data"),
        ("a.ngf", format_ngf(moves="PMABBQEEQ\nPMACWB"), "move 2, PMACWB: not a valid move"),
        ("a.ngf", format_ngf(size=9), "move 1.*off the board"),
        ("a.ngf", format_ngf(size=25), "board size 25"),
    ],
    ids=range(10),
)
def test_an_invalid_file_is_refused_with_its_name_and_the_cause(name, text, message, read_record):
    with pytest.raises(UserError, match=f"{name}: .*{message}"):
        read_record(name, text)
