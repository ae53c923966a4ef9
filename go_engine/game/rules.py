"""The rule sets and their names. This module has no heavy imports, so that commands start quickly."""

import re
from dataclasses import dataclass

from go_engine.core.grid import POSITIONAL_SUPERKO, SIMPLE_KO, SITUATIONAL_SUPERKO
from go_engine.errors import UserError


@dataclass(frozen=True)
class Rules:
    name: str
    sgf_name: str
    ko: int
    suicide: bool = False  # whether suicide of two or more stones is legal
    territory_scoring: bool = False
    free_handicap_stones: int | None = None  # White gets a point for each further handicap stone; None gives no points
    removes_dead_stones: bool = True
    button: bool = False  # whether the first player to pass gets half a point
    group_tax: bool = False  # whether each independently living group costs its owner two points

    def get_handicap_compensation(self, handicap: int) -> int:
        return 0 if self.free_handicap_stones is None else max(0, handicap - self.free_handicap_stones)


CHINESE = Rules("chinese", "Chinese", POSITIONAL_SUPERKO, free_handicap_stones=0)
RULE_SETS = {
    rules.name: rules
    for rules in [
        CHINESE,
        Rules("japanese", "Japanese", SIMPLE_KO, territory_scoring=True),
        Rules("aga", "AGA", SITUATIONAL_SUPERKO, free_handicap_stones=1),
        Rules("new-zealand", "NZ", SITUATIONAL_SUPERKO, suicide=True),
        Rules("tromp-taylor", "Tromp-Taylor", POSITIONAL_SUPERKO, suicide=True, removes_dead_stones=False),
        # These follow KataGo's definitions, in which positional superko replaces Ing's own ko rule.
        Rules("ing", "GOE", POSITIONAL_SUPERKO, suicide=True),
        Rules("aga-button", "AGA-Button", SITUATIONAL_SUPERKO, free_handicap_stones=1, button=True),
        Rules("stone-scoring", "Stone-Scoring", SIMPLE_KO, group_tax=True),
        Rules("ancient-territory", "Ancient-Territory", SIMPLE_KO, territory_scoring=True, group_tax=True),
    ]
}
_ALIASES = {
    "chinese": "chinese-ogs chinese-kgs china cn chn area 中国 中國 중국",
    "japanese": "japan jp jpn korean korea kr kor territory 日本 韩国 韓國 韓国 日韩 日韓 일본 한국",
    "aga": "american bga british french",
    "new-zealand": "nz",
    "tromp-taylor": "tt",
    "ing": "goe ing-goe ing-sst ing's simplified-ing 应氏 應氏 応氏 응씨",
    "stone-scoring": "ancient-area ancient-chinese old-chinese",
}
# What does not distinguish rule sets: a parenthesised remark, a word for "rules", punctuation and a year.
_IGNORED_TEXT = re.compile(r"\([^()]*\)|rule(?:s?[ -]?set|s)?|scoring|counting|规则|規則|ルール|규칙|룰|[\W\d_]")


def _normalise_name(name: str) -> str:
    return _IGNORED_TEXT.sub("", name.casefold())


_RULES_BY_NAME = {
    _normalise_name(alias): rules
    for name, rules in RULE_SETS.items()
    for alias in [name, *_ALIASES.get(name, "").split()]
}


def find_rules(name: str) -> Rules | None:
    """Look up a rule set by its name or an alias, such as `new_zealand`, `chinese-ogs` or `Japanese Rules (1989)`."""
    return _RULES_BY_NAME.get(_normalise_name(name))


def parse_rules(name: str) -> Rules:
    if rules := find_rules(name):
        return rules
    raise UserError(f"unknown rules {name!r}; choose from {', '.join(RULE_SETS)}")
