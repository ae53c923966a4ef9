import json
import sys

import numpy as np
import pytest

from data.dataset import GAME_DTYPE, Dataset
from go_engine.cli import main
from go_engine.core.grid import EMPTY
from go_engine.core.rollout import UNIFORM_POLICY, allocate_rollout_scratch, is_playable, run_rollout
from go_engine.core.simd import VECTOR_EXTENSION
from go_engine.game.game import Game
from tests.helpers import play_random_game
from tests.network.katago_files import write_random_network

# A GTP engine that stands in for both peers. It appends its arguments to a log and reports a rate in Pachi's format.
FAKE_PEER_SOURCE = """
import json, sys
with open(__file__ + ".log", "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
for line in sys.stdin:
    if line.startswith("genmove"):
        print("genmove in 0.01s (1234 games/s, 1234 games/s/thread)", file=sys.stderr)
    print("=", {version!r} if line.startswith("version") else "", end="\\n\\n", flush=True)
"""
requires_shebang = pytest.mark.skipif(sys.platform == "win32", reason="the fake peer is a script with a shebang line")


def write_fake_peer(path, version):
    path.write_text(f"#!{sys.executable}" + FAKE_PEER_SOURCE.format(version=version))
    path.chmod(0o755)
    return path


@pytest.fixture
def bench_command(tmp_path):
    moves = np.array(play_random_game(19, 0, 200).moves, np.uint16)
    Dataset(np.array([(19, 0, 200, 0, 7.5, 1, np.nan, False)], GAME_DTYPE), moves).save(tmp_path / "one.h5")
    return "bench", "--data", tmp_path / "one.h5", "--scale", 0.01


def test_uniform_rollout_ends_with_consistent_board_and_no_playable_move():
    for seed in range(20):
        game = Game(9)
        run_rollout(game.board, allocate_rollout_scratch(np.random.default_rng(seed))[0], UNIFORM_POLICY)
        empty_points = game.board.empty_points[: game.board.empty_count]
        assert sorted(empty_points) == game.get_points(EMPTY)
        assert game.board.empty_index[empty_points].tolist() == list(range(len(empty_points)))
        assert not game.is_over or not any(is_playable(game.board, int(point)) for point in empty_points)


def test_rows_keep_released_keys_and_report_missing_peers(run_json, bench_command):
    rows = run_json(*bench_command, "--only", "playouts", "search")["rows"]
    assert all(set(row) == {"work", "ours", "peer", "theirs", "ratio"} | {"peer_version"} for row in rows)
    assert [(row["work"], row["peer"]) for row in rows] == [
        ("playouts a second, uniform", "Pachi, light"),
        ("playouts a second, uniform, in a search", "Pachi, light"),
        ("playouts a second, learned", "Pachi"),
        ("playouts a second, learned, in a search", "Pachi"),
        ("visits a second, shipped network, 2 threads", "1 thread"),
        ("percent of a search outside the network", None),
    ]
    assert all(row["ours"] > 0 for row in rows)
    assert [row["ratio"] is None for row in rows] == [True] * 4 + [False, True]
    assert {row["theirs"] for row in rows[:4]} == {None}


@requires_shebang
def test_katago_rows_have_version_and_both_thread_limits(run_json, bench_command, monkeypatch, tmp_path):
    write_fake_peer(tmp_path / "katago", "1.19.0+b6c96-s175M")
    write_random_network(tmp_path / "g170-b6c96-s1.bin.gz")
    monkeypatch.chdir(tmp_path)
    rows = run_json(*bench_command, "--only", "networks", "--katago", "./katago", "--katago-networks", ".")["rows"]
    assert [(row["work"], row["peer"], row["peer_version"], row["ratio"] is None) for row in rows] == [
        ("visits a second, b6c96, 1 thread", "KataGo", "1.19.0", False),
        ("visits a second, b6c96, 2 threads", "KataGo", "1.19.0", False),
    ]
    for threads, line in zip([1, 2], (tmp_path / "katago.log").read_text().splitlines(), strict=True):
        overrides = set(json.loads(line)[-1].split(","))
        assert {f"numSearchThreads={threads}", f"numEigenThreadsPerModel={threads}"} <= overrides


def test_networks_group_loads_the_given_file_or_the_bundled_network(
    run_json, run_expecting_error, bench_command, tmp_path
):
    rows = run_json(*bench_command, "--only", "networks")["rows"]
    assert [row["work"] for row in rows] == [
        f"visits a second, bundled network, {each}" for each in ("1 thread", "2 threads")
    ]
    (tmp_path / "kata1-b28c512nbt-s1.bin.gz").touch()
    error_line = run_expecting_error(*bench_command, "--only", "networks", "--katago-networks", tmp_path)
    assert "kata1-b28c512nbt-s1.bin.gz: corrupt" in error_line


@requires_shebang
def test_text_output_has_peer_version_beside_each_ratio(bench_command, capsys, tmp_path):
    pachi = write_fake_peer(tmp_path / "pachi", "12.90")
    assert main(list(map(str, [*bench_command, "--only", "playouts", "--pachi", pachi]))) == 0
    heading, *lines = capsys.readouterr().out.splitlines()
    assert heading == f"vector extension: {VECTOR_EXTENSION}"
    comparisons = [line.partition("x  ")[2] for line in lines]
    assert comparisons == ["Pachi, light (version 12.90): 1,234"] * 2 + ["Pachi (version 12.90): 1,234"] * 2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--katago .", "--katago has no effect without --katago-networks"),
        ("--katago . --katago-networks . --only search", "--katago has no effect unless --only includes networks"),
        ("--pachi . --only networks", "--pachi has no effect unless --only includes playouts"),
        ("--katago . --katago-networks .", "contains no .bin.gz network"),
        ("--pachi missing", "no such file"),
    ],
)
def test_unusable_peer_options_are_rejected(run_expecting_error, monkeypatch, tmp_path, options, expected_message):
    monkeypatch.chdir(tmp_path)
    assert expected_message in run_expecting_error("bench", *options.split())


def test_dataset_without_long_19x19_games_is_rejected(run_expecting_error, tmp_path):
    moves = np.array(play_random_game(9, 0, 200).moves, np.uint16)
    Dataset(np.array([(9, 0, 200, 0, 7.5, 1, np.nan, False)], GAME_DTYPE), moves).save(tmp_path / "small.h5")
    assert "no even 19x19 game" in run_expecting_error("bench", "--data", tmp_path / "small.h5")
