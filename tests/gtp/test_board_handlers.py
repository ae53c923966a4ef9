"""The commands that set up, play, display and score a game."""

import json
import shutil

import pytest

from gtp.client import GtpError
from tests.helpers import CASES_DIRECTORY, run_program

# Black has one group with 28 points of area (19 of territory), and White has one with 21 (14 of territory).
FINISHED_POSITION = "SZ[7]KM[0.5]AB[da:dg][bb][bf]AW[ea:eg]"


def send_commands(server, *commands):
    return [server.send_command(command) for command in commands]


def test_play_is_lenient_and_undo_stops_at_the_handicap(server):
    assert server.send_command(f"loadsgf {CASES_DIRECTORY / 'rules/ko_retake_at_once.sgf'}") == "white"
    send_commands(server, "play w b2", "play w pass", "play b pass", "play b j9", "undo", "undo", "undo", "undo")
    assert "C2" in server.send_command("list_stones black")
    server.send_command("clear_board")
    assert server.send_command("fixed_handicap 3") == "C3 G7 C7"
    with pytest.raises(GtpError, match="cannot undo"):
        server.send_command("undo")


def test_strict_play_enforces_the_rules(position_evaluator):
    script = f"loadsgf {CASES_DIRECTORY / 'rules/ko_retake_at_once.sgf'}\nplay w b2\n"
    assert run_program("gtp", "--strict", input=script).stdout.endswith("? illegal move\n\n")


def test_komi_persists_across_new_boards(server):
    assert send_commands(server, "komi -3", "boardsize 13", "clear_board", "get_komi")[-1] == "-3.0"


def test_showboard(server):
    assert send_commands(server, "boardsize 2", "play w a1", "play b b2", "showboard")[-1].splitlines()[-4:] == [
        "  2 .(X)2",
        "  1 O . 1",
        "    A B",
        "White to move. Black (X) has captured 0, White (O) 0.",
    ]


@pytest.mark.parametrize(("size", "stone_count"), [(19, 5), (9, 14), (3, 8)])
def test_free_handicap(server, size, stone_count):
    server.send_command(f"boardsize {size}")
    vertices = server.send_command(f"place_free_handicap {stone_count}").split()
    assert sorted(vertices) == sorted(server.send_command("list_stones black").split())
    assert len(vertices) == stone_count


def test_loadsgf_stops_before_a_move_and_reg_genmove_plays_nothing(server, tmp_path):
    path = shutil.copy(CASES_DIRECTORY / "sgf/UPPER_CASE.SGF", tmp_path / "my Game.SGF")
    assert server.send_command(f"loadsgf {path} 4") == "white"
    server.send_command("reg_genmove w")
    assert send_commands(server, "list_stones b", "list_stones w", "get_komi") == ["D4 E5", "E4", "6.5"]


@pytest.mark.parametrize(
    ("current_rules", "rules_property", "expected_score"),
    [("chinese", "RU[Japanese Rules]", "B+4.5"), ("japanese", "RU[Chinese]", "B+6.5"), ("japanese", "", "B+4.5")],
)
def test_loadsgf_applies_the_rules_of_the_record(server, current_rules, rules_property, expected_score, tmp_path):
    (tmp_path / "game.sgf").write_text(f"(;{FINISHED_POSITION}{rules_property};B[];W[])")
    send_commands(server, f"kgs-rules {current_rules}", f"loadsgf {tmp_path / 'game.sgf'}")
    assert server.send_command("final_score") == expected_score


def test_loadsgf_names_values_that_it_cannot_interpret(position_evaluator, tmp_path):
    (tmp_path / "game.sgf").write_text("(;SZ[9]KM[six]RU[Pair go];B[ee])")
    result = run_program("gtp", input="komi 3\nloadsgf game.sgf\nget_komi\n", cwd=tmp_path)
    assert result.stdout == "= \n\n= white\n\n= 3.0\n\n"
    komi_warning, rules_warning = result.stderr.splitlines()
    assert "game.sgf: KM[six]" in komi_warning
    assert "game.sgf: RU[Pair go]" in rules_warning


def test_scoring_follows_the_rules_and_the_final_status(server):
    server.send_command(f"loadsgf {CASES_DIRECTORY / 'rules/dead_stones.sgf'}")
    assert sorted(server.send_command("final_status_list dead").split("\n")) == ["B2 C2", "B8", "H3"]
    for rules, expected_score in [
        ("chinese", "B+2.5"),
        ("japanese", "W+4.5"),
        ("chinese-ogs", "B+2.5"),
        ("tromp taylor", "W+11.5"),
        ("ing", "B+2.5"),
        ('{"ko": "POSITIONAL", "scoring": "AREA", "suicide": true}', "W+11.5"),
    ]:
        assert send_commands(server, f"kata-set-rules {rules}", "final_score")[-1] == expected_score


@pytest.mark.parametrize(
    ("rules", "passes", "expected_score"),
    [
        ("aga", ";B[];W[]", "B+8.5"),
        ("aga-button", ";B[];W[]", "B+9"),
        ("aga-button", ";W[];B[]", "B+8"),
        ("stone-scoring", ";B[];W[]", "B+6.5"),
        ("japanese", ";B[];W[]", "B+7.5"),
        ("ancient-territory", ";B[];W[]", "B+5.5"),
    ],
)
def test_final_score_applies_button_and_group_tax(server, rules, passes, expected_score, tmp_path):
    # Black has two groups with 45 points of area (24 of territory); White has one with 36 (16 of territory).
    (tmp_path / "game.sgf").write_text(f"(;SZ[9]KM[0.5]AB[ba:bi][ga:gi][ae][he:ie]AW[ca:ci][fa:fi][de:ee]{passes})")
    send_commands(server, f"loadsgf {tmp_path / 'game.sgf'}", f"kata-set-rules {rules}")
    assert server.send_command("final_score") == expected_score


def test_leading_black_moves_count_as_a_handicap(server):
    chinese_score = send_commands(server, "komi 0.5", "play b c3", "play b g7", "play b c7", "final_score")[-1]
    new_zealand_score = send_commands(server, "kgs-rules new_zealand", "final_score")[-1]
    assert float(new_zealand_score[2:]) - float(chinese_score[2:]) == 3


def test_rules_are_reported_and_changed_one_at_a_time(server):
    japanese_rules = json.loads(send_commands(server, "kata-set-rules japanese", "kata-get-rules")[-1])
    assert japanese_rules == {
        "ko": "SIMPLE",
        "scoring": "TERRITORY",
        "tax": "SEKI",
        "suicide": False,
        "hasButton": False,
        "whiteHandicapBonus": "0",
        "friendlyPassOk": False,
    }
    changed_rules = json.loads(send_commands(server, "kata-set-rule suicide true", "kata-get-rules")[-1])
    assert changed_rules == japanese_rules | {"suicide": True}


def test_set_position_replaces_the_board_and_its_history(server):
    send_commands(server, "komi 3", "play b e5", "set_position b a1 white B2 b c3 w c3")
    assert send_commands(server, "list_stones b", "list_stones w", "get_komi") == ["A1", "B2 C3", "3.0"]
    assert "Black to move" in server.send_command("showboard")
    with pytest.raises(GtpError, match="cannot undo"):
        server.send_command("undo")
    assert send_commands(server, "set_position", "list_stones w")[-1] == ""


def test_printsgf_writes_a_record_that_loads_as_the_same_game(server, tmp_path):
    path = tmp_path / "my game.sgf"
    path.touch()
    send_commands(server, "kata-set-rule ko SIMPLE", "komi 0.5", "fixed_handicap 9", f"printsgf {path}")
    send_commands(server, "play w e6", "play b pass", f"printsgf {path}")
    commands = "printsgf", "showboard", "get_komi", "kata-get-rules"
    expected_replies = send_commands(server, *commands)
    assert expected_replies[0] == server.send_command("printsgf -") == path.read_text().replace("\n", "")
    send_commands(server, "boardsize 5", "komi 7", "kata-set-rules aga", f"loadsgf {path}")
    assert send_commands(server, *commands) == expected_replies


@pytest.mark.parametrize("contents", ["notes", "(;AP[Sabaki:0.60]SZ[9];B[ee]C[A comment])"])
def test_printsgf_does_not_replace_another_programs_file(server, contents, tmp_path):
    path = tmp_path / "game.sgf"
    path.write_text(contents)
    for target in path, tmp_path, path / "game.sgf":
        with pytest.raises(GtpError, match="cannot save file"):
            server.send_command(f"printsgf {target}")
    assert path.read_text() == contents
