"""The queries, replies and actions of `go-engine analysis`."""

import json
import time

import numpy as np
import pytest

from go_engine.cli import parse_command_line
from go_engine.search.settings import SearchLimits
from gtp.client import GtpProcess
from tests.helpers import PROGRAM, run_program

BOARD = {"boardXSize": 9, "boardYSize": 9, "rules": "chinese", "komi": 7.5, "moves": []}
# Black has the top six rows and White has the bottom three, so Black leads by about 20 points.
DECIDED_STONES = [
    *(["B", f"{column}4"] for column in "ABCDEFGHJ"),
    *(["W", f"{column}3"] for column in "ABCDEFGHJ"),
    *(["B", vertex] for vertex in ("C7", "E7", "G7", "B6")),
    *(["W", vertex] for vertex in ("C2", "G2", "E2")),
]
UNLIMITED = {"overrideSettings": {"maxVisits": ""}}


class Client:
    def __init__(self, process):
        self.process = process

    def send(self, **request):
        self.process.write_line(json.dumps(request))

    def read_reply(self):
        return json.loads(self.process.read_line(time.monotonic() + 240))

    def read_until(self, predicate):
        while not predicate(reply := self.read_reply()):
            pass
        return reply

    def analyse(self, **fields):
        self.send(**{"id": "query", **BOARD, **fields})
        return self.read_reply()


@pytest.fixture(scope="module")
def client(position_evaluator):
    process = GtpProcess([PROGRAM, "analysis", "--visits", "20", "--threads", "2", "--seed", "1"])
    yield Client(process)
    process.close()


@pytest.mark.parametrize(
    ("to_move", "perspective", "expected_sign"),
    [("B", "SIDETOMOVE", 1), ("W", "SIDETOMOVE", -1), ("W", "BLACK", 1), ("B", "white", -1)],
)
def test_values_have_the_requested_perspective(client, to_move, perspective, expected_sign):
    reply = client.analyse(
        initialStones=DECIDED_STONES,
        initialPlayer=to_move,
        includeOwnership=True,
        includeMovesOwnership=True,
        overrideSettings={"reportAnalysisWinratesAs": perspective},
    )
    root, best = reply["rootInfo"], reply["moveInfos"][0]
    assert root["currentPlayer"] == to_move
    signed_values = [root["rawLead"], root["rawWinrate"] - 0.5]
    for fields, ownership in (root, reply["ownership"]), (best, best["ownership"]):
        rows = np.reshape(ownership, (9, 9))
        signed_values += [fields["winrate"] - 0.5, fields["scoreLead"], fields["utility"]]
        signed_values += [rows[:6].mean(), -rows[6:].mean()]
    assert set(np.sign(signed_values)) == {expected_sign}
    # The bound is pessimistic for the player to move.
    assert (best["utilityLcb"] < best["utility"]) == ((to_move == "B") == (expected_sign == 1))


def test_optional_fields(client):
    plain_reply = client.analyse(maxVisits=1)
    assert (set(plain_reply), plain_reply["moveInfos"]) == (
        {"id", "turnNumber", "isDuringSearch", "moveInfos", "rootInfo"},
        [],
    )
    flags = "Policy", "OwnershipStdev", "MovesOwnershipStdev", "PVVisits", "NoResultValue"
    reply = client.analyse(
        moves=[["B", "B9"], ["W", "(8,7)"]], maxVisits=60, analysisPVLen=1, **{f"include{flag}": True for flag in flags}
    )
    policy, moves = np.array(reply["policy"]), reply["moveInfos"]
    assert np.flatnonzero(policy == -1).tolist() == [1, 71]
    assert (len(policy), policy[policy >= 0].sum()) == (82, pytest.approx(1))
    assert [move["order"] for move in moves] == list(range(len(moves)))
    assert sum(move["edgeVisits"] for move in moves) + 1 == reply["rootInfo"]["visits"] == 60
    assert max(len(move["pv"]) for move in moves) == 2
    assert all(len(move["pv"]) == len(move["pvVisits"]) == len(move["pvEdgeVisits"]) for move in moves)
    assert max(reply["ownershipStdev"]) > 0 and reply["rootInfo"]["scoreStdev"] > 0
    assert len(moves[0]["ownershipStdev"]) == 81 and "ownership" not in moves[0]


def test_a_smaller_visit_limit_does_not_inherit_a_larger_tree(client):
    assert [client.analyse(maxVisits=visits)["rootInfo"]["visits"] for visits in (30, 5)] == [30, 5]


def test_turns_are_analysed_by_priority(client):
    moves = [["B", "C3"], ["B", "G7"], ["W", "pass"]]
    client.send(id="game", **BOARD | {"moves": moves}, analyzeTurns=[3, 0, 2, 1], priorities=[0, 0, 1, 0], maxVisits=1)
    replies = [client.read_reply() for _ in range(4)]
    turns = [(reply["turnNumber"], reply["rootInfo"]["currentPlayer"]) for reply in replies]
    assert turns == [(2, "W"), (0, "B"), (1, "W"), (3, "B")]


def test_a_query_does_not_depend_on_the_moves_that_it_shares_with_the_previous_one(client):
    def list_occupied_indices(*vertices, **fields):
        moves = list(zip("BWBW", vertices, strict=False))
        policy = client.analyse(moves=moves, maxVisits=1, includePolicy=True, **fields)["policy"]
        return [index for index, prior in enumerate(policy) if prior < 0]

    assert list_occupied_indices("A9", "C9", "E9") == [0, 2, 4]
    assert list_occupied_indices("A9", "D9", "E9", "F9") == [0, 3, 4, 5]
    assert list_occupied_indices("A9") == [0]
    assert list_occupied_indices("A9", initialStones=[["W", "J9"]]) == [0, 8]


def test_a_client_that_plays_the_first_move_finishes_the_game(client):
    moves = []
    while [vertex for _, vertex in moves[-2:]] != ["pass", "pass"]:
        reply = client.analyse(moves=moves, rules="japanese", boardXSize=7, boardYSize=7, komi=9)
        moves.append([reply["rootInfo"]["currentPlayer"], reply["moveInfos"][0]["move"]])
        assert len(moves) < 100


def test_the_first_move_in_a_finished_position_is_a_pass(client):
    columns = {"B": "BC", "W": "DF"}
    stones = [[colour, f"{column}{row}"] for colour in "BW" for column in columns[colour] for row in range(1, 8)]
    stones += [["B", "A4"], ["W", "E4"], ["W", "G4"]]
    for colour in "BW":
        reply = client.analyse(initialStones=stones, initialPlayer=colour, rules="japanese", boardXSize=7, boardYSize=7)
        assert reply["moveInfos"][0]["move"] == "pass"


def test_hashes_identify_positions_and_their_symmetries(client):
    first, mirrored, other = (
        client.analyse(moves=[["B", move]], maxVisits=1)["rootInfo"] for move in ("C4", "F7", "C3")
    )
    assert first["thisHash"] != mirrored["thisHash"]
    assert first["symHash"] == mirrored["symHash"] != other["symHash"]


def test_rules_and_handicap_change_the_score(client):
    def get_black_lead(**fields):
        # This position has all eight symmetries, but the network does not, so average over the random ones.
        stones = [["B", vertex] for vertex in ("C3", "G7", "C7", "G3")]
        roots = [client.analyse(initialStones=stones, maxVisits=1, **fields)["rootInfo"] for _ in range(20)]
        assert roots[0]["currentPlayer"] == "W"
        return -np.mean([root["rawLead"] for root in roots])

    chinese_lead = get_black_lead()
    assert get_black_lead(whiteHandicapBonus="0") - chinese_lead == pytest.approx(4, abs=2)
    assert get_black_lead(rules={"ko": "SIMPLE", "scoring": "AREA"}, komi=0) - chinese_lead == pytest.approx(
        11.5, abs=2
    )


def test_moves_can_be_avoided_allowed_and_focused(client):
    def list_moves(**fields):
        return [move["move"] for move in client.analyse(**fields)["moveInfos"]]

    best_moves = list_moves()
    assert not {*best_moves} & {*list_moves(avoidMoves=[{"player": "B", "moves": best_moves, "untilDepth": 1}])}
    assert {*list_moves(allowMoves=[{"player": "B", "moves": ["A1", "J9"], "untilDepth": 1}])} <= {"A1", "J9"}
    assert "B1" in {*list_moves(focusMoves=["B1"], focusProb=0.9)} - {*best_moves}


def test_wide_root_noise_visits_more_moves(client):
    def count_moves(noise):
        client.send(id="clear", action="clear_cache")
        assert client.read_reply() == {"id": "clear", "action": "clear_cache"}
        return len(client.analyse(maxVisits=100, overrideSettings={"wideRootNoise": noise})["moveInfos"])

    assert count_moves(2) > count_moves(0)


def test_max_time_ends_a_search_without_a_visit_limit(client):
    assert not client.analyse(overrideSettings={"maxVisits": "", "maxTime": 0.05})["isDuringSearch"]


def test_an_unlimited_search_reports_lets_others_finish_and_is_terminated(client):
    client.send(id="long", **BOARD, **UNLIMITED, priority=1, reportDuringSearchEvery=0.05)
    first_visits = client.read_reply()["rootInfo"]["visits"]
    client.send(id="short", **BOARD, maxVisits=2)
    assert client.read_until(lambda reply: not reply["isDuringSearch"])["id"] == "short"
    request = {"id": "stop", "action": "terminate", "terminateId": "long", "note": [1]}
    client.send(**request)
    assert client.read_until(lambda reply: not reply.get("isDuringSearch")) == request
    final_reply = client.read_reply()
    assert (final_reply["id"], final_reply["isDuringSearch"]) == ("long", False)
    assert final_reply["rootInfo"]["visits"] > first_visits


def test_each_terminated_turn_gets_one_final_reply(client):
    moves = [["B", f"A{row}"] for row in range(1, 7)]
    client.send(id="game", **BOARD | {"moves": moves}, **UNLIMITED, analyzeTurns=list(range(7)))
    client.send(id="stop", action="terminate", terminateId="game", turnNumbers=[6])
    assert client.read_reply()["id"] == "stop"
    assert client.read_reply() == {"id": "game", "turnNumber": 6, "isDuringSearch": False, "noResults": True}
    client.send(id="stop", action="terminate_all")
    assert [client.read_reply().get("turnNumber") for _ in range(7)] == [None, *range(6)]


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"moves": [["B", "E5"], ["W", "E5"]]}, "Illegal move 2, White E5"),
        ({"moves": [["B", "K10"]]}, "off the board"),
        ({"moves": [["B", "(0,9)"]]}, "off the board"),
        ({"moves": [["B"]]}, "length 2"),
        ({"moves": [["B", "pass"]] * 20_001}, "20000"),
        ({"initialStones": [["B", "A1"], ["W", "A2"], ["W", "B1"]]}, "no liberties"),
        ({"initialStones": [["B", "pass"]]}, "pass"),
        ({"initialPlayer": "red"}, "not a colour"),
        ({"boardXSize": 25}, "19"),
        ({"boardYSize": 13}, "square"),
        ({"rules": "x" * 10_000}, "unknown rules"),
        ({"rules": {"ko": "SPIGHT"}}, "SPIGHT"),
        ({"komi": 1e9}, "1000"),
        ({"analyzeTurns": [1]}, "turn 1"),
        ({"analyzeTurns": []}, "length"),
        ({"priorities": [1, 2]}, "expected 1"),
        ({"maxVisits": 0}, ">= 1"),
        ({"maxVisits": 10**30}, "maxVisits"),
        ({"avoidMoves": [{"player": "B", "moves": ["A1"]}]}, "untilDepth"),
        ({"focusWeights": [1]}, "weight"),
        ({"overrideSettings": {"maxTime": "nan"}}, "maxTime"),
        ({"overrideSettings": {"reportAnalysisWinratesAs": "red"}}, "BLACK, WHITE or SIDETOMOVE"),
        ({"overrideSettings": {"humanSLProfile": "rank_5k"}}, "humanSLProfile"),
        ({"action": "resign"}, "terminate"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else value,
)
def test_an_invalid_query_gets_one_error_that_names_its_field(client, fields, expected_message):
    reply = client.analyse(**fields)
    assert (reply["id"], reply["field"]) == ("query", *fields)
    assert expected_message in reply["error"] and len(reply["error"]) <= 300
    assert client.analyse(id="next", maxVisits=1)["id"] == "next"


def test_unsupported_fields_get_a_warning_and_the_query_proceeds(client):
    replies = [client.analyse(overrideSettings={"antiMirror": True}, maxVisit=3), client.read_reply()]
    assert [reply["field"] for reply in replies] == ["overrideSettings", "maxVisit"]
    assert "antiMirror" in replies[0]["warning"]
    assert client.read_reply()["rootInfo"]["visits"] == 20


def test_invalid_lines_harm_no_query_and_pending_queries_finish_at_the_end_of_input(position_evaluator):
    lines = [
        "\ufeff" + json.dumps({"id": "first", **BOARD}),
        "",
        *("not JSON", "[1]", "[" * 100_000, '{"id": 1}', '{"id": "\\ud800"}'),
        json.dumps({"id": "nan", "komi": float("nan")}),
        json.dumps({"id": "long", "padding": "x" * 5_000_000}),
        json.dumps({"id": "incomplete"}),
        json.dumps({"id": "unlimited", **BOARD, **UNLIMITED}),
        json.dumps({"id": "version", "action": "query_version"}),
        json.dumps({"id": "last", **BOARD}),
    ]
    result = run_program("analysis", "--visits=30", input="\r\n".join(lines), encoding="utf-8")
    replies = [json.loads(line) for line in result.stdout.splitlines()]
    assert [reply.get("id") for reply in replies if "error" in reply] == [*[None] * 5, "nan", "long", "incomplete"]
    results = {reply["id"]: reply for reply in replies if "error" not in reply}
    assert set(results) == {"first", "unlimited", "version", "last"}
    assert results["first"]["rootInfo"]["visits"] == results["last"]["rootInfo"]["visits"] == 30
    assert (result.returncode, result.stderr) == (0, "go-engine: starting\ngo-engine: ready\n")


def test_katagos_command_line_is_accepted(tmp_path):
    (tmp_path / "analysis.cfg").write_text("# GPU\nmaxVisits = 7 # few\nmaxTime=2\nnnMaxBatchSize = 96\n")
    arguments = ["analysis", "-model", "b.bin.gz", "-config", str(tmp_path / "analysis.cfg"), "-quit-without-waiting"]
    settings = parse_command_line([*arguments, "-override-config", "maxTime=3,homeDataDir=x"])
    assert (settings.network.name, settings.get_default_parameters().get_limits()) == ("b.bin.gz", SearchLimits(7, 3))
    assert parse_command_line([*arguments, "--visits=9"]).get_default_parameters().get_limits() == SearchLimits(9, 2)
    assert parse_command_line(["analysis"]).get_default_parameters().get_limits() == SearchLimits(500)


def test_a_start_up_failure_is_one_line_that_katrain_displays(tmp_path):
    result = run_program("analysis", "--network", tmp_path / "absent.bin.gz", input="")
    assert (result.returncode, result.stderr) == (1, f"go-engine: error: {tmp_path}/absent.bin.gz: no such file\n")
