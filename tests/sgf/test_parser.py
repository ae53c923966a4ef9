"""Text encodings and syntax repair."""

import codecs

import pytest

from go_engine.sgf import read_games
from go_engine.sgf.parser import get_property_text, parse_game_trees
from tests.helpers import CASES_DIRECTORY

PLAIN_GAME = (CASES_DIRECTORY / "sgf/plain.sgf").read_bytes()


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + PLAIN_GAME,
        PLAIN_GAME.decode().encode("utf-16"),
        codecs.BOM_UTF16_BE + PLAIN_GAME.decode().encode("utf-16-be"),
        PLAIN_GAME.replace(b";", b"\r\n;"),
        PLAIN_GAME.replace(b"KM[7.5]", b"KM[7,5]").replace(b"SZ[9]", b"SZ[ 9:9 ]"),
        PLAIN_GAME.replace(b"[ee]", b"[e\ne]"),
        PLAIN_GAME.replace(b"GM[1]", b"GM[1]CA[no-such-encoding]"),
    ],
    ids=range(7),
)
def test_equivalent_serialisations_give_the_same_game(data):
    assert read_games(data) == read_games(PLAIN_GAME)


@pytest.mark.parametrize(
    ("label", "codec", "name"),
    [
        ("gb2312", "gbk", "李喆"),
        ("GBK", "gb18030", "𠮷田"),
        ("Shift_JIS", "cp932", "髙尾紳路 山﨑 ①"),
        ("Shift JIS", "cp932", "髙 本因坊 表"),  # the second byte of 表 is a backslash
        ("EUC-KR", "cp949", "똠방 이창호"),
        ("euckr", "cp949", "똠방"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("cp932", "cp932", "山﨑"),
        ("CP936", "gbk", "李喆"),
        ("cp949", "cp949", "똠방"),
        ("Big5", "cp950", "周俊勳 許"),
        ("EUC-JP", "euc_jp", "本因坊"),
        ("ISO-2022-JP", "iso2022_jp", "本因坊"),
        ("ISO_8859-1:1987", "latin-1", "René"),
        ("latin-1", "cp1252", "Šimon “3d”"),
        ("UTF-16", "utf-8", "李喆"),
        ("gb2312", "utf-8-sig", "李喆"),  # a byte order mark overrides the label
        ("gb2312", "utf-16", "李喆"),
        ("no-such-encoding", "utf-8", "李喆"),
        ("", "utf-8", "李喆"),
    ],
)
def test_text_is_decoded_by_the_superset_of_its_label(label, codec, name):
    data = f"(;CA[{label}]PB[{name}]KM[6.5]C[{name}];B[aa];W[bb])".encode(codec)
    (record,) = read_games(data)
    assert (record.properties["PB"], record.komi, len(record.moves), record.warnings) == (name, 6.5, 2, {})
    root = next(parse_game_trees(data)).sequence[0]
    assert (get_property_text(root, "C"), get_property_text(root, "CA")) == (name, "UTF-8")


def test_an_unknown_label_on_text_that_is_not_utf8_is_refused_by_name():
    (error,) = read_games("(;CA[klingon]PB[李喆])".encode("gbk"))
    assert str(error) == "unknown text encoding CA[klingon]"


def test_undecodable_bytes_are_preserved_and_named_in_a_warning():
    data = b"(;PB[Ren\xe9]KM[6.5];B[aa])"
    (record,) = read_games(data)
    assert record.komi == 6.5
    assert record.warnings["CA"].startswith("PB[Ren\N{REPLACEMENT CHARACTER}] contains undecodable bytes")
    assert next(parse_game_trees(data)).sequence[0] == {"PB": [b"Ren\xe9"], "KM": [b"6.5"]}


def test_a_corrupt_game_leaves_the_rest_of_its_collection_and_no_fragments():
    corrupt_game = b"(;SZ[9];B[aa]%(;W[bb];B[cc])(;W[dd]))"
    first, second, third = read_games(PLAIN_GAME + corrupt_game + PLAIN_GAME)
    assert first == third == read_games(PLAIN_GAME)[0]
    assert "corrupt" in str(second)


def test_lower_case_identifiers_in_a_side_variation_are_kept():
    tree = next(parse_game_trees(b"(;SZ[9];B[aa](;W[bb])(;w[cc]c[mine]))"))
    assert tree.children[1].sequence == [{"W": [b"cc"], "C": [b"mine"]}]
