import shutil
from pathlib import Path

import pytest

from go_engine.game.rules import CHINESE
from go_engine.network import bundled
from go_engine.tournament.config_file import read_tournament_file
from go_engine.tournament.players import parse_player_argument
from tests.helpers import RELEASED_DIRECTORY

NETWORK_PATH = RELEASED_DIRECTORY / "final.onnx"
PINNED_TOURNAMENT = """
time = 2
[players.inherited]
network = "final.onnx"
rollout-policy = "rollout.npz"
[players.own]
network = "final.onnx"
value_network = "final.onnx"
rollout_policy = "rollout.npz"
time = 2
rollout-weight = 0.25
ponder = true
strict = false
threads = 2
[players.string]
command = "gnugo --mode 'gtp'"
[players.list]
command = ["gnugo", "--level", "1"]
[players.bundled]
value-network = "shipped"
[players.beginner]
level = 3
[players.classic]
player = "random"
"""


def read_players(directory, text):
    (directory / "cup.toml").write_text(text)
    return read_tournament_file(directory / "cup.toml").players


def test_digests_equal_those_of_the_release(tmp_path, monkeypatch):
    monkeypatch.setattr(bundled, "NETWORK", Path(shutil.copy(NETWORK_PATH, tmp_path)))
    monkeypatch.setattr(bundled, "ROLLOUT_POLICY", Path(shutil.copy(RELEASED_DIRECTORY / "rollout.npz", tmp_path)))
    monkeypatch.setattr(bundled, "SPECIALISTS", {}, raising=False)
    assert {player.name: player.digest for player in read_players(tmp_path, PINNED_TOURNAMENT)} == {
        "inherited": "998563a7084bdac2",
        "own": "b815733c3f6683c9",
        "string": "bd2d29e9156ee1a0",
        "list": "f5edf10d1fc5a057",
        "bundled": "b5d83b0998e091a0",
        "beginner": "6417150a63be3336",
        "classic": "e51f29d79b7282ea",
    }
    assert parse_player_argument("shipped", {"visits": 4}, CHINESE).digest == "26b380b63062d890"
    assert parse_player_argument(str(NETWORK_PATH), {"time": 2.0}, CHINESE).digest == "998563a7084bdac2"


def test_player_has_its_own_options_and_a_copy_of_its_files(tmp_path):
    shutil.copy(NETWORK_PATH, tmp_path / "mine.onnx")
    first_table = '[players.a]\nvalue_network = "mine.onnx"\nrollout-weight = 0'
    first, second = read_players(tmp_path, f"visits = 9\n{first_table}\n[players.b]\ntime = 2\nponder = true")
    (tmp_path / "mine.onnx").unlink()
    file_options = dict(option.split("=", 1) for option in first.write_attachments(tmp_path))
    assert Path(file_options["--value-network"]).read_bytes() == NETWORK_PATH.read_bytes()
    assert first.command == ("go-engine", "gtp", "--rollout-weight=0", "--threads=1", "--visits=9")
    assert second.command == ("go-engine", "gtp", "--ponder", "--threads=1", "--time=2")


@pytest.mark.parametrize(
    ("option", "expected_options"),
    [
        ("level = 6", ("--level=6", "--threads=1", "--visits=10")),
        ("level = 9", ("--level=9", "--threads=1", "--visits=200")),
        ("player = 'random'", ("--player=random",)),
        ("rules = 'chinese'", ("--rules=chinese", "--threads=1", "--visits=200")),
    ],
)
def test_shared_limit_is_passed_only_where_it_has_an_effect(tmp_path, option, expected_options):
    _, player = read_players(tmp_path, f"visits = 200\n[players.a]\n[players.b]\n{option}")
    assert player.command[2:] == expected_options


def test_digest_depends_on_the_network_content(tmp_path):
    digests = set()
    for extra_field in b"", b"\x32\x01x":  # the ONNX field doc_string
        (tmp_path / "mine.onnx").write_bytes(NETWORK_PATH.read_bytes() + extra_field)
        digests.add(read_players(tmp_path, '[players.a]\n[players.b]\nnetwork = "mine.onnx"')[1].digest)
    assert len(digests) == 2


def test_bundled_player_leaves_the_network_choice_to_the_engine(tmp_path, monkeypatch):
    file_player, bundled_player = (parse_player_argument(name, {}, CHINESE) for name in (str(NETWORK_PATH), "shipped"))
    assert any(option.startswith("--network") for option in file_player.write_attachments(tmp_path))
    assert not any(option.startswith("--network") for option in bundled_player.write_attachments(tmp_path))
    monkeypatch.setattr(bundled, "NETWORK", NETWORK_PATH)
    assert parse_player_argument("shipped", {}, CHINESE).digest != bundled_player.digest
