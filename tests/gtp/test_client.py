import sys
from contextlib import closing

import pytest

from go_engine.core.grid import BLACK, WHITE
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.sgf import read_first_game
from go_engine.tournament.config import FischerClock
from go_engine.tournament.referee import PlayerFailure, play_game
from gtp.client import GtpPlayer, GtpProcess, GtpReferee, list_position_commands
from tests.helpers import CASES_DIRECTORY, parse_vertex
from tests.scripted_engine import build_scripted_command

FAULTY_ENGINE = """
import sys, time
for line in sys.stdin:
    if line.startswith("quit"):
        break
    if line.startswith("genmove"):
        {fault}
    else:
        print("=\\n", flush=True)
"""


def play_refereed_game(referee_command, opening):
    with (
        closing(GtpPlayer(build_scripted_command(0), "black")) as black,
        closing(GtpPlayer(build_scripted_command(0 if opening.stones else 1), "white")) as white,
        closing(GtpPlayer(referee_command, "referee")) as referee_player,
    ):
        return play_game({BLACK: black, WHITE: white}, opening, GtpReferee(referee_player))


@pytest.mark.parametrize(
    ("fault", "expected_reason"),
    [
        ("sys.exit('out of memory')", "out of memory"),
        ("time.sleep(60)", "no reply within"),
        ("print('= A1\\n', flush=True)", "occupied"),
        ("print('= invalid\\n', flush=True)", "not a point"),
    ],
)
def test_faulty_player_forfeits_and_plays_the_next_game(make_engine, fault, expected_reason):
    command = [sys.executable, "-c", FAULTY_ENGINE.format(fault=fault)]
    with closing(GtpPlayer(command, "faulty", timeout=1.5)) as faulty_player:
        records = [play_game({BLACK: make_engine(1), WHITE: faulty_player}, Game(9)) for _ in range(2)]
    for record in records:
        assert (record.properties["RE"], record.winner) == ("B+F", BLACK)
        assert expected_reason in record.properties["GC"]


def test_unbounded_output_fails_at_the_memory_limit():
    engine = GtpProcess([sys.executable, "-IS", "-c", "while True: print('= ' + 'x' * 1000)"])
    with pytest.raises(PlayerFailure, match="limit of 16 MB"):
        engine.send_command("name")
    assert not engine.is_running


def test_clock_is_sent_and_enforced(tmp_path):
    log_path, clock = tmp_path / "log", FischerClock(0.9, 0.1)
    with (
        closing(GtpPlayer(build_scripted_command(5, "--delay=0.4", f"--log={log_path}"), "slow", clock=clock)) as slow,
        closing(GtpPlayer(build_scripted_command(5), "fast", clock=clock)) as fast,
    ):
        record = play_game({BLACK: slow, WHITE: fast}, Game(5))
    assert (record.properties["RE"], len(record.moves)) == ("W+T", 4)  # Black had 0.9, 0.6 and then 0.3 s left.
    assert "time_settings 1 0 0\ntime_left B 0 0\ngenmove B" in log_path.read_text()


@pytest.mark.parametrize(
    ("known_commands", "rules_name", "expected_command"),
    [
        (["kgs-rules", "kata-set-rules"], "new-zealand", "kgs-rules new_zealand"),
        (["kgs-rules", "kata-set-rules"], "tromp-taylor", "kata-set-rules tromp-taylor"),
        (["kata-set-rules"], "japanese", "kata-set-rules japanese"),
        (["kgs-rules"], "tromp-taylor", "boardsize 5"),
    ],
)
def test_rules_are_sent_with_a_command_that_supports_them(tmp_path, known_commands, rules_name, expected_command):
    options = [f"--log={tmp_path / 'log'}", *(f"--known-command={name}" for name in known_commands)]
    with closing(GtpPlayer(build_scripted_command(0, *options), "player")) as player:
        player.start_game()
        player.sync_position(Game(5, rules=RULE_SETS[rules_name]))
    assert (tmp_path / "log").read_text().splitlines()[1] == expected_command


def test_position_commands_include_handicap_and_moves():
    game = Game(9, 0.5)
    game.place_handicap([parse_vertex("C3"), parse_vertex("G7")])
    game.play(parse_vertex("E5"))
    expected_commands = ["boardsize 9", "clear_board", "komi 0.5", "set_free_handicap C3 G7", "play W E5"]
    assert list_position_commands(game) == expected_commands


def test_gnu_go_referee_removes_dead_stones(gnugo_command):
    opening = Game.from_record(read_first_game(CASES_DIRECTORY / "rules/dead_stones.sgf")[0], move_count=0)
    record = play_refereed_game(gnugo_command, opening)
    assert (record.properties["RE"], record.properties["GC"]) == ("B+2.5", "Counted by the referee.")


def test_move_that_the_referee_refuses_forfeits():
    record = play_refereed_game(build_scripted_command(0, "--refuse=play W"), Game(5))
    assert (record.properties["RE"], len(record.moves)) == ("B+F", 1)
    assert "the referee refused" in record.properties["GC"]


def test_referee_failure_is_an_error_and_not_a_forfeit():
    with pytest.raises(UserError, match=r"the referee.*is not a score"):
        play_refereed_game(build_scripted_command(0), Game(5))
