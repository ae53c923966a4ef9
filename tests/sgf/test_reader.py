"""Reading complete records: the sample files, rejected input, limits and the fast path."""

import json
import time

import numpy as np
import pytest

from go_engine.core.grid import BLACK, WHITE
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.record import MAX_MOVES, GameRecord
from go_engine.sgf import read_games
from go_engine.sgf.parser import MAX_BRANCHES, MAX_NODES_AND_VALUES, split_plain_moves
from tests.helpers import CASES_DIRECTORY, format_vertices

SGF_DIRECTORY = CASES_DIRECTORY / "sgf"
CASES = json.loads((SGF_DIRECTORY / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "games" in case])
def test_sample_files_give_the_expected_games(name):
    records = read_games((SGF_DIRECTORY / name).read_bytes())
    for record, labelled_game in zip(records, CASES[name]["games"], strict=True):
        game = Game.from_record(record)
        actual = {
            "size": record.size,
            "komi": record.komi,
            "handicap_stones": record.handicap,
            "moves": len(record.moves),
            "winner": {BLACK: "B", WHITE: "W", None: None}[record.winner],
            "black": format_vertices(game.get_points(BLACK)),
            "white": format_vertices(game.get_points(WHITE)),
        }
        expected = labelled_game | {"black": sorted(labelled_game["black"]), "white": sorted(labelled_game["white"])}
        if name == "enc_gbk_backslash.sgf":  # undeclared GBK hides KM, which this lenient case allows with a warning
            assert "encoding" in record.warnings["CA"]
            expected["komi"] = None
        assert actual == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"(;SZ[9]" + b";B[];W[]" * MAX_MOVES + b")", "limit"),
        (b"(;GM[3]SZ[8];B[aa])", "not a game of Go"),
        (b"(;SZ[9]AB[zz];W[aa])", "off the board"),
        (b"mail: ;B[aa];W[bb](;B[cc])", "start of the game"),
        (b"(" + b";" * (MAX_NODES_AND_VALUES + 1) + b")", "nodes and values"),
        (b"(;" * (MAX_BRANCHES + 1), "games and variations"),
        (b"(;AB" + b"[aa:sr]" * (MAX_MOVES + 1) + b")", "setup stones"),
        (b"(;SZ[9]" + b";B[aa]" * 10 * MAX_MOVES + b")", "moves"),
        (b"(;C[x" * 100_000, "truncated"),
        (b"(;sz[0])" + b"[" * 100_000, "board size"),
        (b"(;SZ[9\n\x1b[2J])", r"board size 9\n\x1b[2J"),
    ],
    ids=range(11),
)
def test_invalid_and_oversized_records_are_refused_quickly_with_the_cause(data, cause):
    start_time = time.process_time()
    (error,) = read_games(data)
    assert isinstance(error, UserError)
    assert cause in str(error)
    assert time.process_time() - start_time < 2


def test_mutated_files_give_the_same_result_with_and_without_the_fast_path(monkeypatch):
    random = np.random.default_rng(0)
    samples = [path.read_bytes() for path in sorted(CASES_DIRECTORY.glob("*/*.sgf"))]
    result_types = set()
    for _ in range(3000):
        data = bytearray(samples[random.integers(len(samples))])
        for index in random.integers(len(data) + 1, size=3):
            data[index : index + random.integers(3)] = bytes([random.choice(list(b"()[];:\\BWAaz09.\xff"))])
        games = read_games(bytes(data))
        result_types.update(map(type, games))
        with monkeypatch.context() as patch:
            patch.setattr("go_engine.sgf.reader.split_plain_moves", lambda data: (data, []))
            assert list(map(str, games)) == list(map(str, read_games(bytes(data))))
    assert result_types == {GameRecord, UserError}


def test_fast_path_accepts_a_line_break_after_a_semicolon():
    assert split_plain_moves(b"(;SZ[9];\nB[aa];\nW[bb];B[cc])") == (b"(;SZ[9];\nB[aa])", [b"W[bb]", b"B[cc]"])
