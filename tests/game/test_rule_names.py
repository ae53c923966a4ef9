"""The names of rule sets that GTP clients send."""

import pytest

from go_engine.errors import UserError
from go_engine.game.rules import parse_rules

KATAGO_NAMES = {
    "chinese": ["chinese", "chinese-ogs", "chinese_kgs", "chineseogs"],
    "japanese": ["japanese", "korean"],
    "aga": ["aga", "bga", "french"],
    "new-zealand": ["nz", "newzealand", "new zealand", "new_zealand"],
    "tromp-taylor": ["tromp-taylor", "tromp_taylor", "TrompTaylor"],
    "ing": ["ing", "goe"],
    "aga-button": ["aga-button", "agabutton"],
    "stone-scoring": ["stone-scoring", "stonescoring", "ancient-area"],
    "ancient-territory": ["ancient-territory", "ancient_territory"],
}


@pytest.mark.parametrize("expected_name", KATAGO_NAMES)
def test_every_katago_name_selects_its_rule_set(expected_name):
    assert {parse_rules(name).name for name in KATAGO_NAMES[expected_name]} == {expected_name}


@pytest.mark.parametrize("name", ["", "rules", "chess"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(UserError, match=f"unknown rules '{name}'"):
        parse_rules(name)
