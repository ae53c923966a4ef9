"""Rules and setup positions, as both protocols specify them. This module has no heavy imports."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from go_engine.core.grid import BLACK, PASS, WHITE, unpack_move
from go_engine.errors import UserError
from go_engine.game.katago_rules import describe_rules, parse_json_rules
from go_engine.game.rules import Rules, parse_rules

if TYPE_CHECKING:
    from go_engine.game.game import Game


def parse_rules_text(text: str) -> Rules:
    """Parse the name of a rule set, or KataGo's JSON object."""
    return parse_json_rules(text) if text.startswith("{") else parse_rules(text)


def change_rule(rules: Rules, key: str, value: str) -> Rules:
    """Return `rules` with one key of their JSON form changed."""
    return parse_json_rules(json.dumps(describe_rules(rules) | {key: value}))


def create_game(size: int, komi: float, rules: Rules, stones: Sequence[int], first_player: int | None) -> "Game":
    """Return a game that starts from the packed `stones`. The last stone on a point replaces earlier ones.

    Two or more black stones on their own are a handicap, after which `first_player` defaults to White.
    """
    from go_engine.game.game import Game

    stones_by_point = {unpack_move(stone)[1]: stone for stone in stones}
    if PASS in stones_by_point:
        raise UserError("a setup stone cannot be a pass")
    stones = list(stones_by_point.values())
    is_handicap = len(stones) >= 2 and all(unpack_move(stone)[0] == BLACK for stone in stones)
    game = Game(size, komi, rules)
    game.set_initial_position(stones, first_player or (WHITE if is_handicap else BLACK), is_handicap * len(stones))
    return game
