"""The streaming analysis commands."""

import re
import time

import numpy as np
import pytest

from tests.helpers import CASES_DIRECTORY

KATA_CANDIDATE = (
    r"info move \w+ visits \d+ edgeVisits \d+ utility \S+ winrate [01]\.\d+ scoreMean \S+ scoreStdev \d+\.\d+ "
    r"scoreLead \S+ scoreSelfplay \S+ prior [01]\.\d+ lcb [01]\.\d+ utilityLcb \S+ weight \S+ "
    r"order \d+ pv( [A-T]\d+| pass)+"
)
LZ_CANDIDATE = r"info move \w+ visits \d+ winrate \d+ prior \d+ lcb \d+ order \d+ pv( [A-T]\d+| pass)+"


def collect_reports(server, command, report_count=2):
    """Start an analysis, read `report_count` reports, and interrupt it."""
    server.write_line(command)
    deadline = time.monotonic() + 120
    assert server.read_line(deadline) == "="
    reports = [server.read_line(deadline) for _ in range(report_count)]
    server.write_line("")
    while server.read_line(deadline):
        pass
    return reports


def count_visits(report):
    return sum(map(int, re.findall(r"move \w+ visits (\d+)", report)))


@pytest.mark.parametrize(("dialect", "pattern"), [("kata", KATA_CANDIDATE), ("lz", LZ_CANDIDATE)], ids=["kata", "lz"])
def test_analysis_continues_past_the_visit_limit_until_interrupted(server, dialect, pattern):
    reports = collect_reports(server, f"{dialect}-analyze B 10 minmoves 64", report_count=12)
    assert all(re.fullmatch(f"{pattern}( {pattern})*", report) for report in reports)
    assert count_visits(reports[-1]) > max(30, count_visits(reports[0]))
    assert server.send_command("list_stones b") == ""


def test_analysis_options(server):
    server.send_command(f"loadsgf {CASES_DIRECTORY / 'rules/prisoners.sgf'}")
    command = "kata-analyze w interval 5 ownership true rootInfo true maxmoves 2 allow w h2,h8,g7 1"
    candidates, _, ownership_text = collect_reports(server, command)[-1].partition(" ownership ")
    assert set(re.findall(r"info move (\w+)", candidates)) < {"H2", "H8", "G7"}
    assert re.search(r" rootInfo visits \d+ utility \S+ winrate", candidates)
    ownership = np.array(ownership_text.split(), float).reshape(9, 9)
    assert ownership[0, 0] < 0 < ownership[0, 8]
    assert "move E5" not in collect_reports(server, "lz-analyze 5 avoid b e5 30")[-1]


def test_every_optional_field_is_reported_in_katagos_order(server):
    flags = "rootInfo ownership ownershipStdev movesOwnership movesOwnershipStdev pvVisits pvEdgeVisits noResultValue"
    report = server.send_command(f"kata-genmove_analyze b 9999 maxmoves 1 {flags.replace(' ', ' true ')} true")
    assert " noResultValue " in report
    lists = r" pv (.+) pvVisits (.+) pvEdgeVisits (.+) movesOwnership (.+) movesOwnershipStdev (.+) rootInfo .+"
    match = re.search(lists + r" ownership (.+) ownershipStdev (.+)\nplay", report)
    variation_length, *lengths = (len(text.split()) for text in match.groups())
    assert lengths == [variation_length] * 2 + [81] * 4
    assert max(map(float, match[7].split())) > 0  # A single evaluation would have no deviation.


def test_minmoves_lists_every_legal_move_that_is_not_avoided(server):
    server.send_command("play b e5")
    moves = re.findall(r"info move (\w+)", collect_reports(server, "kata-analyze 2 minmoves 400 avoid w a1 1")[-1])
    assert len(moves) == len(set(moves) - {"E5", "A1"}) == 80


def test_focus_gives_visits_to_an_unlikely_move(server):
    reports = [
        server.send_command(f"lz-genmove_analyze b 9999 minmoves 82 {focus}") for focus in ("", "focus a1:9,j9 0.9")
    ]
    assert ["move A1 visits 0 " in report for report in reports] == [True, False]


def test_genmove_analyze_is_not_cancelled_by_the_next_command(server):
    server.write_line("kata-genmove_analyze b 1")
    *reports, last_line = server.send_command("protocol_version").split("\n")
    assert reports[-1].startswith("info move")
    assert [server.read_line(time.monotonic() + 60) for _ in range(2)] == ["= 2", ""]
    assert last_line == "play " + server.send_command("list_stones b")


def test_a_player_with_no_time_left_moves_without_searching(server):
    server.send_command("kgs-time_settings absolute 600")
    server.send_command("time_left b 0 0")
    assert count_visits(server.send_command("kata-genmove_analyze b 100")) == 0
    assert count_visits(server.send_command("kata-genmove_analyze w 100")) > 0
