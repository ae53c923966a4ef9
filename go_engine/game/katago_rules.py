"""KataGo's two notations for rules without a name: a JSON object in GTP, and a compact string in SGF."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from go_engine.core.grid import POSITIONAL_SUPERKO, SIMPLE_KO, SITUATIONAL_SUPERKO
from go_engine.errors import UserError
from go_engine.game.rules import RULE_SETS, Rules

_KO_RULES = {"SIMPLE": SIMPLE_KO, "POSITIONAL": POSITIONAL_SUPERKO, "SITUATIONAL": SITUATIONAL_SUPERKO}
_FREE_HANDICAP_STONES = {"0": None, "N": 0, "N-1": 1}
_COMPACT_RULES = re.compile(
    r"ko(?P<ko>[A-Z]+)score(?P<scoring>[A-Z]+)(?:tax(?P<tax>[A-Z]+))?sui(?P<suicide>[01])"
    r"(?:button(?P<hasButton>[01]))?(?:whb(?P<whiteHandicapBonus>0|N-1|N))?(?:fpok(?P<friendlyPassOk>[01]))?"
)
_COMPACT_FORMAT = (
    "ko{ko}score{scoring}tax{tax}sui{suicide:d}button{hasButton:d}whb{whiteHandicapBonus}fpok{friendlyPassOk:d}"
)


class _RuleFields(Struct, forbid_unknown_fields=True):
    """The defaults are those of Tromp-Taylor rules."""

    ko: Literal["SIMPLE", "POSITIONAL", "SITUATIONAL"] = field(name="ko", default="POSITIONAL")
    scoring: Literal["AREA", "TERRITORY"] = field(name="scoring", default="AREA")
    tax: Literal["NONE", "SEKI", "ALL"] | None = field(name="tax", default=None)
    suicide: bool = field(name="suicide", default=True)
    has_button: bool = field(name="hasButton", default=False)
    handicap_bonus: Literal["0", "N", "N-1"] = field(name="whiteHandicapBonus", default="0")
    allows_friendly_pass: bool = field(name="friendlyPassOk", default=False)


def parse_json_rules(text: str) -> Rules:
    """Raise UserError if `text` is invalid, or describes rules that the scorer does not implement."""
    try:
        values = msgspec.json.decode(text, type=dict[str, Any])
        if "score" in values:  # KataGo accepts this name as well.
            values["scoring"] = values.pop("score")
        return _build_rules(msgspec.convert(values, _RuleFields, strict=False))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"invalid JSON rules: {error}") from None


def describe_rules(rules: Rules) -> dict[str, str | bool]:
    """Return the JSON object that `parse_json_rules` reads as `rules`."""
    fields = _RuleFields(
        ko=_find_key(_KO_RULES, rules.ko),
        scoring="TERRITORY" if rules.territory_scoring else "AREA",
        tax="ALL" if rules.group_tax else "SEKI" if rules.territory_scoring else "NONE",
        suicide=rules.suicide,
        has_button=rules.button,
        handicap_bonus=_find_key(_FREE_HANDICAP_STONES, rules.free_handicap_stones),
        allows_friendly_pass=rules.removes_dead_stones and not rules.territory_scoring,
    )
    return msgspec.to_builtins(fields, order="sorted")


def find_compact_rules(text: str) -> Rules | None:
    """Interpret a value such as `koSIMPLEscoreTERRITORYtaxSEKIsui0`. Return None if it is invalid or unsupported."""
    if not (match := _COMPACT_RULES.fullmatch(text)):
        return None
    values = {key: value for key, value in match.groupdict().items() if value}
    try:
        return _build_rules(msgspec.convert(values, _RuleFields, strict=False))
    except (msgspec.ValidationError, UserError):
        return None


def _build_rules(fields: _RuleFields) -> Rules:
    """Return the named rule set that equals `fields`, or else a rule set with the name `custom`."""
    is_territory = fields.scoring == "TERRITORY"
    if fields.tax == ("NONE" if is_territory else "SEKI"):
        raise UserError(f"tax {fields.tax} is not supported with scoring {fields.scoring}")
    if is_territory and fields.has_button:
        raise UserError("hasButton is not supported with scoring TERRITORY")
    rules = Rules(
        "custom",
        "Custom",
        _KO_RULES[fields.ko],
        suicide=fields.suicide,
        territory_scoring=is_territory,
        free_handicap_stones=_FREE_HANDICAP_STONES[fields.handicap_bonus],
        button=fields.has_button,
        group_tax=fields.tax == "ALL",
    )
    # Only friendlyPassOk distinguishes Ing rules from Tromp-Taylor rules, which count dead stones as alive.
    candidates = [rules] if fields.allows_friendly_pass else [replace(rules, removes_dead_stones=False), rules]
    for candidate in candidates:
        for named_rules in RULE_SETS.values():
            if named_rules == replace(candidate, name=named_rules.name, sgf_name=named_rules.sgf_name):
                return named_rules
    return replace(rules, sgf_name=_COMPACT_FORMAT.format_map(describe_rules(rules)))


def _find_key(mapping: Mapping[str, object], value: object) -> Any:
    return next(key for key in mapping if mapping[key] == value)
