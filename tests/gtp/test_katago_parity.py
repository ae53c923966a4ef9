"""Sends the same requests to this engine and to KataGo, with the same network, and compares the replies."""

import json
import os
import subprocess

import pytest

from tests.helpers import PROGRAM
from tests.network.katago_files import write_random_network

CONFIG = (
    "numAnalysisThreads=1,numSearchThreads=1,numEigenThreadsPerModel=1,nnMaxBatchSize=1,nnCacheSizePowerOfTwo=8,"
    "nnMutexPoolSizePowerOfTwo=8,maxVisits=4,rootSymmetryPruning=false"
)
BOARD = {"boardXSize": 7, "boardYSize": 7, "rules": "chinese", "komi": 7.5}
KO_MOVES = list(zip("BWBWBWBWB", ["B6", "C6", "A5", "D5", "B4", "C4", "G1", "B5", "C5"], strict=True))
FLAGS = "Policy", "Ownership", "OwnershipStdev", "MovesOwnership", "MovesOwnershipStdev", "PVVisits"
QUERIES = [
    {"moves": KO_MOVES, "analyzeTurns": [9, 0, 4, 9], **{f"include{flag}": True for flag in FLAGS}},
    {"moves": [], "initialStones": [["B", "C3"], ["B", "(5,1)"]], "includePolicy": True},
    {"moves": [["B", "A1"], ["B", "B2"], ["W", "pass"]], "initialPlayer": "W", "analyzeTurns": [0, 1, 2, 3]},
    {"moves": [["B", "A1"], ["W", "A1"]]},
    {"moves": [], "analyzeTurns": [1]},
    {"moves": [], "rules": "chess"},
    {"moves": [], "unknownField": 1},
    {"action": "terminate", "terminateId": "absent"},
]
# The fields of KataGo's replies that this engine omits.
OMITTED_FIELDS = {
    *("edgeWeight", "playSelectionValue", "rawScoreSelfplay", "rawScoreSelfplayStdev", "rawNoResultProb"),
    *("rawStWrError", "rawStScoreError", "rawVarTimeLeft"),
}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_random_network(tmp_path_factory.mktemp("network") / "random.bin.gz")


def run_engine(command, text):
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=300, check=True).stdout


def summarise_reply(reply):
    """Return the parts of a reply that do not depend on the search: its keys, lengths, turn and illegal moves."""
    summary = {key: reply.get(key) for key in ("id", "turnNumber", "field", "isDuringSearch")} | {"keys": {*reply}}
    if "rootInfo" in reply:
        root, move = reply["rootInfo"], reply["moveInfos"][0]
        # KataGo's rootInfo has scoreMean only in GTP.
        summary["root"] = root["currentPlayer"], root["visits"], {*root, "scoreMean"} - OMITTED_FIELDS
        summary["move"] = move["order"], {*move} - OMITTED_FIELDS
        summary["lengths"] = [len(fields.get("ownership", ())) for fields in (reply, move)]
        summary["is_illegal"] = [prior == -1 for prior in reply.get("policy", ())]
    return summary


def test_json_replies_have_katagos_shape(katago_program, network, position_evaluator):
    text = "".join(json.dumps({"id": str(index), **BOARD, **query}) + "\n" for index, query in enumerate(QUERIES))
    arguments = ["analysis", "-model", network, "-config", os.devnull, "-override-config", CONFIG]
    summaries, expected_summaries = (
        sorted(
            (summarise_reply(json.loads(line)) for line in run_engine([program, *arguments], text).splitlines()),
            key=lambda summary: (summary["id"], str(summary["turnNumber"])),
        )
        for program in (PROGRAM, katago_program)
    )
    assert len(summaries) == 14
    assert summaries == expected_summaries


def parse_raw_outputs(reply):
    values_by_key = {}
    for token in reply.split("= ")[-1].split():
        try:
            number = float(token)
        except ValueError:
            values_by_key.setdefault(key := token, [])
        else:
            values_by_key[key].append(number)
    return values_by_key


def test_raw_outputs_equal_katagos_in_every_symmetry(katago_program, network, position_evaluator):
    moves = "".join(f"play {colour} {vertex}\n" for colour, vertex in KO_MOVES)
    text = f"boardsize 7\nkomi 7.5\nkata-set-rules aga\n{moves}kata-raw-nn all\n"
    config = f"{CONFIG},rules=aga,logAllGTPCommunication=false,logSearchInfo=false,logToStderr=false"
    katago_command = [katago_program, "gtp", "-model", network, "-config", os.devnull, "-override-config", config]
    expected_outputs = parse_raw_outputs(run_engine(katago_command, text))
    outputs = parse_raw_outputs(run_engine([PROGRAM, "gtp", "--network", network], text))
    for key in "symmetry", "whiteWin", "whiteLoss", "noResult", "policy", "policyPass", "whiteOwnership":
        assert outputs[key] == pytest.approx(expected_outputs[key], abs=0.01, nan_ok=True), key
    assert outputs["whiteLead"] == pytest.approx(expected_outputs["whiteLead"], abs=0.2)
