"""Framing, start-up and error handling of the GTP server."""

import re

import numpy as np
import pytest

from gtp.client import GtpError
from tests.helpers import CASES_DIRECTORY, run_program, run_python

REQUIRED_COMMANDS = """protocol_version name version known_command list_commands quit boardsize clear_board komi play
genmove fixed_handicap place_free_handicap set_free_handicap undo time_settings time_left final_score final_status_list
loadsgf reg_genmove showboard list_stones get_komi kata-analyze lz-analyze kata-genmove_analyze lz-genmove_analyze"""
RANDOM_ARGUMENTS = "b w a1 b2 c3 pass 0 1 2 3 7 -1 1e99 ² dead aga fischer ."


def test_commands_are_listed(server):
    commands = set(server.send_command("list_commands").split("\n"))
    assert set(REQUIRED_COMMANDS.split()) <= commands
    assert not {"analyze", "genmove_analyze"} & commands
    assert [server.send_command(f"known_command {name}") for name in ("undo", "Undo")] == ["true", "false"]


def test_framing_with_ids_comments_and_the_end_of_input(position_evaluator, tmp_path):
    long_line = "4 " + "x" * 200_000
    script = (
        f"\ufeff1 name\r\n\r\n# note\n 2\tboardsize 5 # five\n3 nope\n{long_line}\n5 play B c3\n6 list_stones black"
    )
    result = run_program("gtp", input=script, cwd=tmp_path, encoding="utf-8")
    replies = result.stdout.split("\n\n")
    assert replies[:3] + replies[4:] == ["=1 go-engine", "=2 ", "?3 unknown command", "=5 ", "=6 C3", ""]
    assert replies[3].startswith("?4 syntax error")
    assert (result.returncode, result.stderr) == (0, "")


def test_start_up_imports_no_heavy_library():
    heavy_modules = {"numba", "numpy", "onnx", "jinja2", "rich"}
    code = f"import sys, gtp.commands.serve, go_engine.cli; print({heavy_modules} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"


def test_playing_does_not_require_torch(position_evaluator):
    code = "import sys; sys.modules['torch'] = None; from go_engine.cli import main; main(['gtp', '--visits=2'])"
    assert re.fullmatch(r"= [A-T]\d+\n\n", run_python(code, input="genmove b\n").stdout)


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("play b e5", "illegal move"),
        ("play w k10", "off the board"),
        ("play w resign", "syntax error"),
        ("play red a1", "syntax error"),
        ("play w", "syntax error"),
        ("boardsize 25", "unacceptable size"),
        ("boardsize 9 13", "unacceptable size"),
        ("boardsize 9.5", "syntax error"),
        ("komi nan", "syntax error"),
        ("fixed_handicap 2", "board not empty"),
        ("loadsgf", "syntax error"),
        ("loadsgf absent.sgf", "cannot load file"),
        (f"loadsgf {CASES_DIRECTORY / 'sgf/bad_occupied.sgf'}", "move 6"),
        ("kgs-rules chess", "unknown rules 'chess'"),
        ("kgs-time_settings byoyomi 10", "syntax error"),
        ("time_left b soon 0", "syntax error"),
        ("kata-analyze b 10 avoid w z99 1", "syntax error"),
        ("lz-genmove_analyze w interval", "syntax error"),
        ("final_status_list happy", "syntax error"),
        ("quit now", "syntax error"),
        ("kata-analyze focus a1:0 0.5", "positive weight"),
        ("set_position b a1 w", "syntax error"),
        ("set_position b a1 w a2 w b1", "no liberties"),
        ("kata-set-rule tax SEKI", "not supported"),
        ("kata-raw-nn 8", "syntax error"),
        ("kata-get-param komi", "unknown parameter"),
        ("kata-set-param numSearchThreads 0", "invalid numSearchThreads"),
        ("kata-set-param playoutDoublingAdvantage 1.5", "must be 0"),
        ('kata-set-params {"maxVisits": 5, "maxTime": -1}', "invalid maxTime"),
    ],
)
def test_a_failed_command_changes_nothing(server, command, error):
    server.send_command("play b e5")
    queries = "showboard", "get_komi", "kata-get-rules", "kata-get-params"
    initial_state = list(map(server.send_command, queries))
    with pytest.raises(GtpError, match=error):
        server.send_command(command)
    assert list(map(server.send_command, queries)) == initial_state


def test_the_server_survives_random_commands(server):
    random = np.random.default_rng(0)
    excluded_names = {"quit", "printsgf", "kata-analyze", "lz-analyze"}  # These exit, write files or never end.
    names = [name for name in server.send_command("list_commands").split() if name not in excluded_names]
    failure_count = 0
    for _ in range(1500):
        tokens = [random.choice(names), *random.choice(RANDOM_ARGUMENTS.split(), random.integers(4))]
        try:
            server.send_command(" ".join(tokens))
        except GtpError:
            failure_count += 1
    assert 0 < failure_count < 1400
    assert server.send_command("name") == "go-engine"


def test_an_invalid_network_is_reported_in_one_line(tmp_path):
    (tmp_path / "bad.onnx").write_text("junk")
    assert run_program("gtp", "--network", tmp_path / "absent.onnx").stderr.endswith("absent.onnx: no such file\n")
    result = run_program("gtp", "--network", tmp_path / "bad.onnx", input="genmove b\n")
    assert re.fullmatch(r"\? .*bad.onnx: corrupt.*\n\n", result.stdout)
    assert len(result.stderr.splitlines()) == 1
