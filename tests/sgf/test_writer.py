"""Written records are read back unchanged."""

import pytest

from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.sgf import build_sgf_game, get_record_rules, read_games
from tests.helpers import play_random_game


@pytest.mark.parametrize("komi", [7.5, 0, -3, 50, 375])
def test_a_record_round_trips(komi):
    record = play_random_game(5, 0, 80).to_record()
    record.komi = komi
    record.properties["PB"] = "Åsa ]\\ [x] 黑"
    assert read_games(build_sgf_game(record).serialise()) == [record]


@pytest.mark.parametrize("name", RULE_SETS)
def test_a_rule_set_round_trips(name):
    (record,) = read_games(build_sgf_game(Game(5, rules=RULE_SETS[name]).to_record()).serialise())
    assert get_record_rules(record) == RULE_SETS[name]
