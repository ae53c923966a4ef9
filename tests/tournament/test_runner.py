import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from go_engine.cli import main
from go_engine.core.grid import BLACK, WHITE
from go_engine.network import bundled
from go_engine.sgf import read_first_game
from go_engine.tournament import runner
from go_engine.tournament.config_file import read_tournament_file
from go_engine.tournament.ratings import compute_elo_interval
from go_engine.tournament.runner import run_tournament
from go_engine.tournament.state import STATE_FILE_NAME
from gtp.engine_pool import EnginePool
from tests.ray_cluster import CPU_COUNT
from tests.scripted_engine import build_scripted_command
from tests.tournament.helpers import (
    format_scripted_player,
    read_game_files,
    read_game_lines,
    start_tournament,
    wait_until,
    write_tournament,
)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses sh and POSIX signals")


def test_match_against_gnu_go(gnugo_command, run_json, tmp_path):
    options = "--games=2", "--size=9", "--visits=20", "--out", tmp_path
    fields = run_json("match", bundled.NETWORK, shlex.join(gnugo_command), *options)
    first, second = (read_first_game(path)[0] for path in sorted(tmp_path.glob("*.sgf")))
    assert fields["wins"][0] == (first.winner == BLACK) + (second.winner == WHITE)
    assert (fields["games"], sum(fields["wins"]), fields["forfeits"], fields["distinct_games"]) == (2, 2, [0, 0], 2)
    assert fields["elo_interval"][0] < fields["elo"] < fields["elo_interval"][1]
    assert first.moves[:3] == second.moves[:3]
    assert first.properties["PB"] == second.properties["PW"] == f"bundled/{bundled.NETWORK.name}"


def test_bundled_engine_does_not_exceed_its_clock(run_json):
    fields = run_json("match", "shipped", format_scripted_player(99), "--games=1", "--size=5", "--clock=1.5+0.05")
    assert fields["wins"] == [1, 0]
    assert fields["ratings"][0]["moves"] > 2  # At the default of one second per move, the clock would have expired.


def test_match_resumes_and_grows_but_refuses_other_conditions(run_json, run_expecting_error, tmp_path):
    players, options = (
        (format_scripted_player(4), format_scripted_player(1)),
        ("--size=7", "--komi=0", "--out", tmp_path),
    )
    match = "match", *players, *options
    assert run_json(*match, "--games=3")["games"] == 3
    stored_files = read_game_files(tmp_path)
    fields = run_json(*match, "--games=6")
    assert (fields["wins"], fields["distinct_games"]) == ([6, 0], 6)
    assert fields["elo_interval"] == pytest.approx(compute_elo_interval(6, 6))
    assert read_game_files(tmp_path).items() > stored_files.items()
    openings = [tuple(read_first_game(path)[0].moves[:2]) for path in sorted(tmp_path.glob("*.sgf"))]
    assert openings[::2] == openings[1::2]
    assert "another match or tournament (different komi, seed)" in run_expecting_error(*match, "--komi=1", "--seed=1")
    assert run_json("match", *reversed(players), *options, "--games=5")["wins"] == [0, 6]
    assert "different referee" in run_expecting_error(*match, "--referee=shipped")


@pytest.mark.parametrize(("stone_counts", "expected_hypothesis"), [((3, 1), "H1"), ((1, 3), "H0")])
def test_sprt_stops_a_match(run_json, tmp_path, stone_counts, expected_hypothesis):
    players = map(format_scripted_player, stone_counts)
    match = "match", *players, "--size=5", "--komi=0", "--sprt", -100, 100, "--out", tmp_path
    fields = run_json(*match)
    assert fields["sprt"]["accepted"] == expected_hypothesis
    assert sum(fields["sprt"]["pairs"]) == 6  # ln 19 / ln 10^(1/4) is 5.1
    assert run_json(*match) == fields


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["shipped", "no-such-engine --gtp"], "cannot run no-such-engine"),
        (["absent.onnx", "shipped"], "no such network"),
        (["shipped", "shipped", "--alpha=0.1"], "--alpha has no effect without --sprt"),
        (["shipped", "shipped", "--keep-versions"], "--keep-versions has no effect without --out"),
        (["shipped", "shipped", "--adjudicate-moves=2"], "--adjudicate-moves has no effect without --adjudicate"),
        (["shipped", "shipped", "--size=5", "--opening-moves=25"], "must be below the board's 25 points"),
        (["absent.bin.gz", "shipped"], "no such network"),
        (["shipped", "shipped", "--force"], "--force has no effect without --out"),
        (["first-engine", "second-engine", "--visits=9"], "--visits has no effect"),
    ],
)
def test_invalid_match_is_refused(run_expecting_error, arguments, expected_message):
    assert expected_message in run_expecting_error("match", *arguments)


@pytest.mark.parametrize(
    "engine_option",
    [
        *(f"--refuse={command}" for command in ("boardsize", "clear_board", "komi", "kgs-rules", "set_free_handicap")),
        *(f"--refuse={command}" for command in ("time_settings", "time_left", "play")),
        "--exit-on=boardsize",
    ],
)
def test_failed_setup_stops_the_run_without_a_result(run_expecting_error, tmp_path, engine_option):
    players = format_scripted_player(1), format_scripted_player(1, "--known-command=kgs-rules", engine_option)
    options = "--size=7", "--handicap=2", "--clock=60", "--sprt", 0, 35, "--out", tmp_path
    assert "the game's set-up" in run_expecting_error("match", *players, *options)
    assert read_game_lines(tmp_path) == []


@requires_posix
def test_engine_that_cannot_restart_stops_the_run(capsys, tmp_path):
    marker_path, engine = tmp_path / "started", format_scripted_player(1, "--exit-on=genmove")
    commands = {"a": build_scripted_command(1), "b": ["sh", "-c", f'mkdir "$0" && exec {engine}', str(marker_path)]}
    assert main(["tournament", str(write_tournament(tmp_path, commands, "parallel = 1"))]) == 1
    assert "b: not a network file or a working GTP engine" in capsys.readouterr().err
    assert len(read_game_lines(tmp_path / "cup")) == 1


def test_engine_that_refuses_every_move_stops_the_run_without_a_result(run_expecting_error, tmp_path):
    players = format_scripted_player(1), format_scripted_player(1, "--refuse=genmove")
    assert "refuses to generate any move" in run_expecting_error("match", *players, "--size=7", "--out", tmp_path)
    assert read_game_lines(tmp_path) == []


def test_engine_that_fails_in_every_game_stops_the_run(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "MAX_CONSECUTIVE_FAILURES", 3)
    commands = {"a": build_scripted_command(1), "b": build_scripted_command(1, "--exit-on=genmove")}
    assert main(["tournament", str(write_tournament(tmp_path, commands, "parallel = 1"))]) == 1
    assert re.search(r"b forfeited 3 games in a row.*scripted exit\n$", capsys.readouterr().err)
    assert len(read_game_lines(tmp_path / "cup")) == 3


def test_player_that_cannot_start_can_be_corrected(run_expecting_error, run_json, tmp_path):
    commands = {"a": build_scripted_command(1), "b": build_scripted_command(2), "c": ["no-such-engine"]}
    settings = 'games = 2\npairing = "gauntlet"'
    assert "cannot run no-such-engine" in run_expecting_error(
        "tournament", write_tournament(tmp_path, commands, settings)
    )
    commands["c"] = build_scripted_command(3)
    fields = run_json("tournament", write_tournament(tmp_path, commands, settings))
    assert (fields["players"], fields["games"]) == (["a", "b", "c"], 4)


def test_round_robin_ranks_players_and_escapes_their_names(run_json, capsys, tmp_path):
    name, log_path = "[red]<script>\\]:smile:", tmp_path / "log"
    commands = {
        "weak": build_scripted_command(1, f"--log={log_path}"),
        name: build_scripted_command(3),
        "faulty": build_scripted_command(2, "--refuse-move=1"),
    }
    path = write_tournament(tmp_path, commands, 'games = 4\nparallel = 1\nanchor = "faulty"\nanchor_elo = 100')
    assert main(["tournament", str(path)]) == 0
    output, page = capsys.readouterr(), (tmp_path / "cup/report.html").read_text("utf-8")
    assert name in output.out
    assert name in output.err
    assert "never" in output.err
    assert log_path.read_text().count("started") == 1
    assert "\x1b" not in output.err
    assert "[red]<script" not in page
    assert "[red]&lt;script&gt;" in page
    assert page.count("never</tr>") == 8  # in the list of forfeits
    assert read_first_game(tmp_path / "cup/game-0002.sgf")[0].properties["PB"] == name

    fields = run_json("tournament", path)
    ranking = [(player["name"], player["wins"], player["forfeits"]) for player in fields["ratings"]]
    assert ranking == [(name, 8, 0), ("weak", 4, 0), ("faulty", 0, 8)]
    assert fields["cross_table"] == [[None, 0, 4], [4, None, 4], [0, 0, None]]
    assert (fields["games"], fields["distinct_games"], fields["ratings"][2]["elo"]) == (12, 6, 100)


def test_killed_tournament_keeps_its_games(run_json, tmp_path):
    commands = {"a": build_scripted_command(2, "--delay=0.02"), "b": build_scripted_command(1)}
    path, directory = write_tournament(tmp_path, commands, "games = 20\nparallel = 2"), tmp_path / "cup"
    with start_tournament(path, lambda: len(read_game_lines(directory)) >= 4):
        pass
    stored_lines = read_game_lines(directory)
    with (directory / STATE_FILE_NAME).open("ab") as state_file:
        state_file.write(b'{"number": 19, "rou')
    assert run_json("tournament", path)["games"] == 20 > len(stored_lines)
    assert read_game_lines(directory)[: len(stored_lines)] == stored_lines
    assert sorted(json.loads(line)["number"] for line in read_game_lines(directory)) == list(range(1, 21))
    assert len(read_game_files(directory)) == 20
    assert not list(directory.glob(".*partial"))


def write_hanging_tournament(directory, wrapper, settings=""):
    """Write a tournament in which one engine, started by the sh script `wrapper`, hangs on its first move."""
    log_path = directory / "log"
    log_path.touch()
    engine = format_scripted_player(1, "--delay=120", f"--log={log_path}")
    commands = {"hanging": ["sh", "-c", wrapper.format(engine=engine)], "other": build_scripted_command(1)}
    return write_tournament(directory, commands, f"games = 1\n{settings}"), log_path


def wait_for_engine_exit(log_path):
    def is_alive(process_id):
        try:
            return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    process_ids = list(map(int, re.findall(r"started (\d+)", log_path.read_text())))
    assert process_ids
    wait_until(lambda: not any(map(is_alive, process_ids)), timeout=10)


@requires_posix
@pytest.mark.parametrize(
    "wrapper",
    [
        "{engine}; true",
        "(trap '' TERM HUP INT; {engine}; true); true",
        "(sleep 1; kill -KILL $$) & {engine}; true",  # The engine is an orphan by the time that it is stopped.
    ],
)
def test_timeout_kills_an_engine_behind_a_wrapper(run_json, tmp_path, wrapper):
    path, log_path = write_hanging_tournament(tmp_path, wrapper, "timeout = 2")
    assert run_json("tournament", path)["ratings"][1]["forfeits"] == 1
    wait_for_engine_exit(log_path)


@requires_posix
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_kills_a_hung_engine(tmp_path, signal_name, request):
    # Under nohup, the tournament would inherit an ignored SIGHUP.
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous_handler))
    path, log_path = write_hanging_tournament(tmp_path, "{engine}; true")
    with start_tournament(path, lambda: "genmove" in log_path.read_text()) as process:
        process.send_signal(signal.Signals[signal_name])
        assert process.wait(30) == 128 + signal.Signals[signal_name]
    wait_for_engine_exit(log_path)
    assert read_game_lines(tmp_path / "cup") == []


@requires_posix
def test_sigterm_kills_a_hung_engine_on_a_ray_worker(ray_address, tmp_path):
    path, log_path = write_hanging_tournament(tmp_path, "{engine}; true")
    with start_tournament(path, lambda: "genmove" in log_path.read_text(), "--ray", ray_address) as process:
        process.terminate()
        process.wait(30)
    wait_for_engine_exit(log_path)


def test_killed_ray_worker_loses_only_its_unfinished_game(ray_address, tmp_path):
    log_path, directory = tmp_path / "log", tmp_path / "cup"
    commands = {"a": build_scripted_command(2, "--delay=0.05", f"--log={log_path}"), "b": build_scripted_command(1)}
    path = write_tournament(tmp_path, commands, "games = 20")
    with start_tournament(path, lambda: len(read_game_lines(directory)) >= 4, "--ray", ray_address) as process:
        stored_lines = read_game_lines(directory)
        worker_id = int(re.findall(r"started \d+ by (\d+)", log_path.read_text())[0])
        assert worker_id != process.pid
        os.kill(worker_id, signal.SIGKILL)
        fields = json.loads(process.communicate(timeout=120)[0])
    assert (fields["games"], fields["ratings"][0]["wins"]) == (20, 20)
    assert len(stored_lines) < len(read_game_lines(directory)) == 20
    assert read_game_lines(directory)[: len(stored_lines)] == stored_lines
    assert log_path.read_text().count("boardsize") <= 22  # the set-up check, twenty games, and one retry
    assert log_path.read_text().count("started") <= CPU_COUNT + 2  # Ray may use an extra process for the check.


def test_network_reaches_ray_workers_without_its_file(ray_address, tmp_path, position_evaluator):
    path, network_path = tmp_path / "cup.toml", Path(shutil.copy(bundled.NETWORK, tmp_path / "mine.onnx"))
    path.write_text(
        f'size = 5\ngames = 1\nvisits = 1\n[players.a]\nnetwork = "mine.onnx"\n'
        f"[players.b]\ncommand = {json.dumps(build_scripted_command(0))}"
    )
    config = read_tournament_file(path)
    network_path.unlink()
    assert run_tournament(config, EnginePool, ray_address).totals[0].win_count == 1
