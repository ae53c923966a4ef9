import json

import pytest

from go_engine.core.grid import SIMPLE_KO
from go_engine.errors import UserError
from go_engine.game.katago_rules import describe_rules, find_compact_rules, parse_json_rules
from go_engine.game.rules import RULE_SETS, Rules
from go_engine.sgf import get_record_rules, read_games


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ('{"ko":"SIMPLE","scoring":"TERRITORY","tax":"SEKI","suicide":false,"whiteHandicapBonus":"0"}', "japanese"),
        ('{"ko": "SITUATIONAL", "suicide": false, "whiteHandicapBonus": "N-1", "hasButton": true}', "aga-button"),
        ('{"ko":"SIMPLE","tax":"ALL","suicide":false}', "stone-scoring"),
        ('{"friendlyPassOk":true}', "ing"),
        ("{}", "tromp-taylor"),
    ],
)
def test_json_rules_resolve_to_a_named_rule_set(text, expected_name):
    assert parse_json_rules(text) is RULE_SETS[expected_name]


@pytest.mark.parametrize("name", RULE_SETS)
def test_described_rules_parse_as_the_same_rule_set(name):
    assert parse_json_rules(json.dumps(describe_rules(RULE_SETS[name]))) is RULE_SETS[name]


def test_json_rules_may_be_an_unnamed_combination():
    rules = parse_json_rules('{"ko":"SIMPLE","suicide":false,"whiteHandicapBonus":"N"}')
    assert rules == Rules("custom", rules.sgf_name, SIMPLE_KO, free_handicap_stones=0)
    assert find_compact_rules(rules.sgf_name) == rules


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('{"ko":"SPIGHT"}', "SPIGHT"),
        ('{"komi":7}', "komi"),
        ('{"ko":', "invalid JSON"),
        ('{"tax":"SEKI"}', "tax SEKI"),
        ('{"scoring":"TERRITORY","hasButton":true}', "hasButton"),
    ],
)
def test_invalid_json_rules_are_refused(text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_json_rules(text)


@pytest.mark.parametrize(
    ("value", "expected_name"),
    [
        ("koSIMPLEscoreTERRITORYtaxSEKIsui0", "japanese"),
        ("koSITUATIONALscoreAREAtaxNONEsui0button1whbN-1fpok1", "aga-button"),
        ("koPOSITIONALscoreAREAtaxNONEsui1", "tromp-taylor"),
        ("koSIMPLEscoreTERRITORYtaxNONEsui0", None),
        ("koSPIGHTscoreAREAtaxNONEsui0", None),
    ],
)
def test_compact_rules_are_read_from_sgf(value, expected_name):
    (record,) = read_games(f"(;SZ[9]RU[{value}];B[aa])".encode())
    assert get_record_rules(record) is RULE_SETS.get(expected_name)
    assert ("RU" in record.warnings) == (expected_name is None)


def test_score_is_an_alias_of_scoring():
    assert parse_json_rules('{"score":"TERRITORY"}') == parse_json_rules('{"scoring":"TERRITORY"}')
