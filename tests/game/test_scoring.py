import json

import pytest

from go_engine.core.grid import WHITE
from go_engine.game.rules import RULE_SETS
from go_engine.game.scoring import score_game
from tests.helpers import CASES_DIRECTORY, format_vertices, load_rules_case, parse_diagram, parse_vertex

CASES = json.loads((CASES_DIRECTORY / "rules/expected.json").read_text())
RULE_SET_ALIASES = {"area_with_n_minus_1": "aga", "tromp_taylor": "tromp-taylor"}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["kind"] == "score"])
def test_scoring_cases_with_given_and_estimated_dead_stones(name, make_engine):
    case = CASES[name]
    for rules_name, result in case["score"].items():
        game = load_rules_case(name, RULE_SETS[RULE_SET_ALIASES.get(rules_name, rules_name)])
        dead_vertices = case["dead"] if game.rules.removes_dead_stones else []
        expected_margin = float(result.replace("B+", "").replace("W+", "-"))
        for score in (
            score_game(game, [parse_vertex(vertex) for vertex in dead_vertices]),
            make_engine().estimate_final_status(game).score,
        ):
            assert (score.margin, format_vertices(score.dead_stones)) == (expected_margin, sorted(dead_vertices))
            if game.rules.removes_dead_stones:
                assert format_vertices(score.seki_stones) == sorted(case["seki"])


def test_territory_scoring_deducts_connections_forced_by_filling_neutral_points():
    rules = RULE_SETS["japanese"]
    unfilled_game = parse_diagram("..XO... ..XO... ..XO... ..XO... ...XO.. ..X.O.. ..XOO..", WHITE, rules=rules)
    filled_game = parse_diagram("..XO... ..XO... ..XO... ..XO... ..XXO.. ..XOO.. ..XOO..", rules=rules)
    assert score_game(unfilled_game).margin == score_game(filled_game).margin
