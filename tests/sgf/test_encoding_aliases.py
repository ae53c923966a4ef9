import pytest

from go_engine.sgf import read_games


@pytest.mark.parametrize(
    ("label", "codec", "name"),
    [("MS949", "cp949", "똠방"), ("UHC", "cp949", "똠방"), ("MS936", "gbk", "李喆"), ("EUC-CN", "gbk", "李喆")],
)
def test_python_alias_of_an_encoding_selects_its_superset(label, codec, name):
    (record,) = read_games(f"(;CA[{label}]SZ[9]PB[{name}];B[aa])".encode(codec))
    assert record.properties["PB"] == name
