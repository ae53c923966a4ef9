"""A stored tournament with added, renamed, withdrawn and changed players."""

import json
import os
import re
import shutil
import sys

import pytest

from go_engine.cli import main
from go_engine.errors import UserError
from go_engine.game.rules import CHINESE
from go_engine.network import bundled
from go_engine.tournament import command_files
from go_engine.tournament.config_file import read_tournament_file
from go_engine.tournament.players import create_command_player, parse_player_argument
from go_engine.tournament.pool import PoolConfig
from go_engine.tournament.state import STATE_FILE_NAME, read_state
from go_engine.tournament.versions import PlayerVersion, match_players, update_players
from gtp import engine_pool
from gtp.engine_pool import EnginePool
from tests import scripted_engine
from tests.helpers import RELEASED_DIRECTORY
from tests.scripted_engine import build_scripted_command
from tests.tournament.helpers import read_game_files, read_game_lines, write_tournament


@pytest.fixture
def run_scripted_tournament(run_json, tmp_path):
    """A function that plays two games per pairing. It takes each player's stone count or command, by name."""

    def run_tournament(players, *options, settings="games = 2"):
        commands = {
            name: build_scripted_command(player) if isinstance(player, int) else player
            for name, player in players.items()
        }
        return run_json("tournament", write_tournament(tmp_path, commands, settings), *options)

    return run_tournament


def count_games(fields):
    return {row["name"]: row["games"] for row in fields["ratings"]}


def build_version(command):
    return create_command_player("player", command).build_version("name", "1")


def test_eleventh_player_plays_only_its_own_games(run_scripted_tournament, monkeypatch, tmp_path):
    players, directory = {f"player {count}": count for count in range(10)}, tmp_path / "cup"
    monkeypatch.setattr(engine_pool, "MAX_IDLE_PER_BUSY_ENGINE", 6)  # Restarts would take most of the test's time.
    assert run_scripted_tournament(players)["games"] == 90
    stored_lines, stored_files = read_game_lines(directory), read_game_files(directory)
    fields = run_scripted_tournament({"new": 10, **players})
    assert read_game_lines(directory)[:90] == stored_lines
    assert read_game_files(directory).items() > stored_files.items()
    new_games = list(map(json.loads, read_game_lines(directory)[90:]))
    assert sorted((game["black"], game["white"]) for game in new_games) == sorted(
        colours for opponent in range(10) for colours in [(10, opponent), (opponent, 10)]
    )
    assert set(count_games(fields).values()) == {20}
    assert all(row["elo"] is not None for row in fields["ratings"])


def test_renamed_and_withdrawn_players_keep_their_games(run_scripted_tournament, run_json, capsys, tmp_path):
    run_scripted_tournament({"a": 1, "b": 2, "c": 3})
    stored_files = read_game_files(tmp_path / "cup")
    path = write_tournament(
        tmp_path, {"renamed": build_scripted_command(3), "a": build_scripted_command(1)}, "games = 2"
    )
    assert main(["tournament", str(path)]) == 0
    assert capsys.readouterr().err.splitlines() == [
        "c is renamed to renamed, and keeps its games",
        "b is withdrawn; its games still count",
    ]
    assert read_game_files(tmp_path / "cup") == stored_files
    fields = run_json("standings", tmp_path / "cup")
    assert fields["players"] == ["renamed", "a", "b"]
    assert fields["cross_table"] == [[None, 2, 2], [0, None, 0], [0, 2, None]]
    assert [version["status"] for version in fields["versions"]] == ["current", "current", "withdrawn"]
    assert count_games(run_scripted_tournament({"a": 1, "renamed": 3, "d": 4})) == {
        "a": 6,
        "renamed": 6,
        "d": 4,
        "b": 4,
    }
    assert run_scripted_tournament({"a": 1, "b": 2, "renamed": 3, "d": 4})["games"] == 12


def test_pairing_mode_can_change(run_scripted_tournament):
    assert run_scripted_tournament({"a": 1, "b": 2, "c": 3}, settings='games = 2\npairing = "gauntlet"')["games"] == 4
    fields = run_scripted_tournament({"a": 1, "b": 2, "c": 3, "d": 4}, settings='games = 2\npairing = "adaptive"')
    assert (fields["games"], count_games(fields)["d"]) == (6, 2)


def test_players_that_swap_names_keep_their_games(run_scripted_tournament):
    run_scripted_tournament({"a": 1, "b": 2})
    fields = run_scripted_tournament({"a": 2, "b": 1})
    assert (fields["players"], fields["cross_table"]) == (["a", "b"], [[None, 2], [0, None]])


def test_earlier_versions_follow_a_renamed_player(run_scripted_tournament):
    run_scripted_tournament({"a": 1, "b": 2})
    run_scripted_tournament({"a": 1, "b": 3})
    assert run_scripted_tournament({"a": 1, "c": 3})["players"] == ["a", "c", "c (version 1)"]


def test_indistinguishable_players_keep_their_order():
    player, other = PlayerVersion("shipped", "1"), PlayerVersion("other", "2")
    assert match_players([player, other, player], [player, player]) == [0, 2]
    assert match_players([player], [player, other, player]) == [0, 1, 2]


def test_changed_gtp_version_is_a_new_version_unless_versions_are_kept(run_scripted_tournament, monkeypatch):
    players = {"a": 1, "b": 2}
    run_scripted_tournament(players)
    monkeypatch.setenv("SCRIPTED_ENGINE_VERSION", "2")
    assert (
        count_games(run_scripted_tournament(players, "--keep-versions"))
        == count_games(run_scripted_tournament(players))
        == {"a": 2, "b": 2}
    )
    monkeypatch.setenv("SCRIPTED_ENGINE_VERSION", "3")
    assert run_scripted_tournament(players)["players"] == ["a", "b", "a (version 1)", "b (version 1)"]


def test_changed_script_or_named_file_is_a_new_version_but_a_log_is_not(run_scripted_tournament, tmp_path):
    script_path, config_path = shutil.copy(scripted_engine.__file__, tmp_path), tmp_path / "weights"
    config_path.write_text("first")
    command = [sys.executable, "-IS", script_path, "2", "--config", str(config_path), f"--log={tmp_path / 'log.txt'}"]
    players = {"a": 1, "b": command}
    assert run_scripted_tournament(players)["games"] == run_scripted_tournament(players)["games"] == 2
    config_path.write_text("second")
    assert count_games(run_scripted_tournament(players, "--keep-versions")) == {"a": 4, "b": 2, "b (version 1)": 2}
    (tmp_path / "scripted_engine.py").write_text((tmp_path / "scripted_engine.py").read_text() + "\n# changed\n")
    assert count_games(run_scripted_tournament(players))["a"] == 6
    assert str(tmp_path) not in (tmp_path / "cup" / STATE_FILE_NAME).read_text()


@pytest.mark.parametrize(
    "arguments",
    [["-model", "{}"], ["--network={}"], ["-c", "exec engine -model '{}'; true"], ["-override", "a=1,file={},b=2"]],
)
def test_named_network_identifies_a_command(tmp_path, arguments):
    path = tmp_path / "network.bin.gz"
    command = ["engine", *(argument.format(path) for argument in arguments), "x" * 5000]
    path.write_text("first")
    first_version = build_version(command)
    assert first_version.is_same_version(build_version(command))
    assert str(tmp_path) not in first_version.command
    path.write_text("second")
    assert not first_version.is_same_version(build_version(command), compares_programs=False)


def test_go_engine_command_is_identified_by_its_source_and_bundled_weights(monkeypatch):
    commands = "go-engine gtp --level 3", ["go-engine", "gtp", "--network", str(RELEASED_DIRECTORY / "final.onnx")]
    bundled_version, file_version = map(build_version, commands)
    monkeypatch.setattr(bundled, "NETWORK", RELEASED_DIRECTORY / "final.onnx")
    assert not bundled_version.is_same_version(build_version(commands[0]), compares_programs=False)
    assert file_version.is_same_version(build_version(commands[1]))
    source_paths = command_files.find_program_files(["go-engine"])
    assert {"mcts.py", "tree.py", "session.py", "engine_settings.py"} <= {path.name for path in source_paths}
    monkeypatch.setattr(command_files, "find_program_files", lambda command: source_paths[1:])
    assert not file_version.is_same_version(build_version(commands[1]))


def test_file_that_changes_during_a_run_stops_it(tmp_path):
    config_path = tmp_path / "engine.cfg"
    config_path.touch()
    player = create_command_player("a", build_scripted_command(1, f"--config={config_path}"))
    pool = EnginePool(PoolConfig((player,), None, CHINESE, None, 60))
    os.utime(config_path, (0, 0))
    with pytest.raises(UserError, match=r"engine\.cfg changed during the run"):
        pool.identify_engine(0)


def test_attached_network_keeps_its_compound_suffix(tmp_path):
    player = parse_player_argument("shipped", {}, CHINESE)
    (attachment,) = player.attachments
    player = type(player)("a", (), "", (attachment._replace(option_name="network", path=tmp_path / "g1.5.bin.gz"),))
    assert player.write_attachments(tmp_path) == [f"--network={tmp_path / 'network.bin.gz'}"]


def test_pattern_adds_one_player_for_each_snapshot(tmp_path):
    for name in "a/step-000000020.onnx", "a/step-000000100.onnx", "b/step-000000020.onnx", "b/best[1].onnx":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(RELEASED_DIRECTORY / "final.onnx", tmp_path / name)
    (tmp_path / "cup.toml").write_text(
        'anchor = "all"\n[players.literal]\nnetwork = "b/best[1].onnx"\n'
        '[players.all]\nnetwork = "*/step-*.onnx"\nvisits = 7\n[players.other]\nnetwork = "b/*.onnx"'
    )
    config = read_tournament_file(tmp_path / "cup.toml")
    assert [(player.name, player.snapshot and player.snapshot.step) for player in config.players] == [
        ("literal", None),
        ("all a step 20", 20),
        ("all a step 100", 100),
        ("all b step 20", 20),
        ("other best[1]", None),
        ("other step 20", 20),
    ]
    assert config.anchor_index == 1
    assert "--visits=7" in config.players[3].command


def test_released_state_is_migrated_and_grows(run_json, tmp_path):
    shutil.copytree(RELEASED_DIRECTORY / "tournament", tmp_path, dirs_exist_ok=True)
    path, directory = tmp_path / "cup.toml", tmp_path / "cup"
    stored_lines = read_game_lines(directory)
    new_table = f"[players.new]\ncommand = {json.dumps(build_scripted_command(0))}"
    path.write_text(path.read_text().replace("players.weak", "players.beginner") + new_table)
    assert count_games(run_json("tournament", path, "--keep-versions")) == {"beginner": 4, "strong": 4, "new": 4}
    assert read_game_lines(directory)[:2] == stored_lines
    assert json.loads((directory / STATE_FILE_NAME).read_text().splitlines()[0])["version"] == 2
    assert read_state(directory / STATE_FILE_NAME).header.players[0].command == "go-engine gtp --threads 1 --level 1"


def test_unrecorded_program_is_not_todays_go_engine():
    for command, is_same in ("go-engine gtp --level 1", False), ("gnugo --mode gtp", True):
        version = build_version(command)
        released_version = PlayerVersion(version.name, version.digest)
        assert released_version.is_same_version(version) == version.is_same_version(released_version) == is_same
        assert released_version.is_same_version(version, compares_programs=False)


@pytest.mark.parametrize(
    ("players", "expected_names"),
    [("b2 a3", "b b a"), ("b3 old2 a4", "a old b a"), ("old1 a2", "old a b"), ("c2 b3", "c c b")],
)
def test_earlier_version_stays_with_its_player(players, expected_names):
    def parse_players(text):
        return [PlayerVersion(word[:-1], word[-1]) for word in text.split()]

    versions, _ = update_players(parse_players("a1 a2 b3"), parse_players(players))
    assert [version.name for version in versions] == expected_names.split()


def test_failed_setup_changes_no_stored_file(run_scripted_tournament, run_expecting_error, tmp_path):
    run_scripted_tournament({"a": 1, "b": 2})
    paths = [tmp_path / "cup" / name for name in (STATE_FILE_NAME, "report.html")]
    stored_contents = [path.read_bytes() for path in paths]
    commands = {"a": build_scripted_command(1, "--refuse=komi"), "b": build_scripted_command(2)}
    assert "set-up" in run_expecting_error("tournament", write_tournament(tmp_path, commands))
    assert [path.read_bytes() for path in paths] == stored_contents


def test_anchor_without_games_is_replaced_by_its_earlier_version(run_scripted_tournament, run_json, tmp_path):
    run_scripted_tournament({"a": 1, "b": 2})
    commands = {"a": build_scripted_command(1, "--refuse=genmove"), "b": build_scripted_command(2)}
    assert main(["tournament", str(write_tournament(tmp_path, commands, "parallel = 1"))]) == 1
    fields = run_json("standings", tmp_path / "cup")
    assert (fields["anchor"], fields["ratings"][0]["name"]) == ("a (version 1)", "b")
    assert fields["ratings"][0]["elo"] > 0


def test_report_lists_the_options_under_which_games_were_played(run_scripted_tournament, tmp_path):
    for name, game_count in ("first", 2), ("unused", 2), ("second", 4), ("unused", 4):
        (tmp_path / f"{name}.sgf").write_text("(;SZ[5];B[cc])")
        run_scripted_tournament({"a": 1, "b": 2}, settings=f'games = {game_count}\nopenings = "{name}.sgf"')
    assert re.findall(r"(\w+)\.sgf", (tmp_path / "cup/report.html").read_text("utf-8").partition("<script")[0]) == [
        "first",
        "second",
    ]
