"""The commands that configure or inspect the engine."""

import json
import re

import numpy as np
import pytest

from tests.gtp.test_analysis_handlers import count_visits
from tests.helpers import CASES_DIRECTORY


@pytest.fixture
def configurable_server(server):
    """The server, whose parameters are restored after the test."""
    parameters = server.send_command("kata-get-params")
    yield server
    server.send_command(f"kata-set-params {parameters}")


def test_parameters_start_from_the_options(server):
    names = server.send_command("kata-list-params").split()
    assert set(names) == set(json.loads(server.send_command("kata-get-params")))
    values = {name: server.send_command(f"kata-get-param {name}") for name in names}
    assert (values["maxVisits"], values["numSearchThreads"], values["maxTime"]) == ("30", "2", "1e+20")
    assert float(values["playoutDoublingAdvantage"]) == float(values["analysisWideRootNoise"]) == 0  # LizzieYzy's


@pytest.mark.parametrize(
    ("changes", "expected_visits"),
    [(["maxVisits 41", "numSearchThreads 3"], 40), (["maxPlayouts 8"], 7), (["maxVisits", "maxTime 0"], 0)],
)
def test_parameters_limit_the_search(configurable_server, changes, expected_visits):
    for change in changes:
        configurable_server.send_command(f"kata-set-param {change}")
    assert count_visits(configurable_server.send_command("kata-genmove_analyze b 9999 minmoves 64")) == expected_visits


def test_clear_cache_discards_the_tree(configurable_server):

    def count_reused_visits(command):
        configurable_server.send_command("clear_board")
        configurable_server.send_command("kata-set-params " + json.dumps({"maxTime": "", "maxVisits": 30}))
        configurable_server.send_command("reg_genmove b")
        configurable_server.send_command("kata-set-param maxTime 0")
        configurable_server.send_command(command)
        return count_visits(configurable_server.send_command("kata-genmove_analyze b 9999 minmoves 64"))

    assert (count_reused_visits("stop"), count_reused_visits("clear_cache")) == (29, 0)


@pytest.mark.parametrize("colour", ["b", "w"])
def test_raw_outputs_are_for_white_with_the_top_row_first(server, colour):
    server.send_command(f"loadsgf {CASES_DIRECTORY / 'rules/prisoners.sgf'}")
    server.send_command("komi 100")
    reply = server.send_command(f"kata-raw-nn {colour} 3")
    match = re.fullmatch(r"symmetry 3\n(.+)\npolicy\n(.+)\npolicyPass (\S+)\nwhiteOwnership\n(.+)", reply, re.DOTALL)
    scalars = {key: float(value) for key, value in map(str.split, match[1].splitlines())}
    policy, ownership = (np.loadtxt(text.splitlines()) for text in (match[2], match[4]))
    assert scalars["whiteLead"] > 50 and scalars["whiteWin"] > 0.5
    assert scalars["whiteWin"] + scalars["whiteLoss"] + scalars["noResult"] == pytest.approx(1, abs=1e-5)
    assert np.nansum(policy) + float(match[3]) == pytest.approx(1, abs=1e-3)
    for vertex in server.send_command("list_stones b").split():
        assert np.isnan(policy[9 - int(vertex[1]), "ABCDEFGHJ".index(vertex[0])])
    assert ownership[0, 0] < 0 < ownership[0, 8]
    assert re.findall(r"symmetry (\d)", server.send_command("kata-raw-nn all")) == list("01234567")
