"""Handlers of the commands that configure or inspect the engine."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import msgspec

from go_engine.errors import UserError
from go_engine.game.coordinates import is_colour, parse_colour
from gtp.handlers.registry import register_command
from gtp.parameters import PARAMETER_NAMES, check_parameter_name
from gtp.protocol import parse_number

if TYPE_CHECKING:
    from collections.abc import Mapping

    from gtp.session import Session

# LizzieYzy reads this parameter at start-up. The search always assumes an opponent of equal strength, which is 0.
_ADVANTAGE_PARAMETER = "playoutDoublingAdvantage"


@register_command("kata-list-params")
def list_parameters(session: Session) -> str:
    return " ".join([*PARAMETER_NAMES, _ADVANTAGE_PARAMETER])


@register_command("kata-get-params")
def get_parameters(session: Session) -> str:
    return json.dumps(_get_values(session), separators=(",", ":"))


@register_command("kata-get-param")
def get_parameter(session: Session, name: str) -> str:
    if name != _ADVANTAGE_PARAMETER:
        check_parameter_name(name)
    return str(_get_values(session)[name])


@register_command("kata-set-param")
def set_parameter(session: Session, name: str, value: str = "") -> None:
    _change_parameters(session, {name: value})


@register_command("kata-set-params")
def set_parameters(session: Session, first_word: str, *other_words: str) -> None:
    try:
        changes = msgspec.json.decode(" ".join([first_word, *other_words]), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"syntax error: expected a JSON object: {error}") from None
    _change_parameters(session, changes)


@register_command("clear_cache")
def clear_cache(session: Session) -> None:
    session.stop_pondering()
    session.get_engine().search.clear_tree()


@register_command("stop", "kgs-game_over")
def stop_pondering(session: Session) -> None:
    """An analysis has already ended, because any input ends it."""
    session.stop_pondering()


@register_command("kata-raw-nn")
def evaluate_network(session: Session, first_word: str, *other_words: str) -> str:
    """Reply with the network's outputs for one symmetry or for `all`, from White's perspective."""
    from go_engine.core.symmetry import SYMMETRY_COUNT  # deferred, because it imports numba
    from gtp.analysis_report import describe_raw_evaluation

    words = [first_word, *other_words]
    game = session.game.copy_with_turn(parse_colour(words.pop(0))) if is_colour(first_word) else session.game
    if len(words) not in (1, 2):
        raise UserError("syntax error: expected an optional colour and a symmetry")
    if words[1:] and parse_number(words[1], 0, 1):
        raise UserError("the policy optimism must be 0")
    symmetries = [symmetry for symmetry in range(SYMMETRY_COUNT) if words[0].lower() in ("all", str(symmetry))]
    if not symmetries:
        raise UserError(f"syntax error: the symmetry must be from 0 to {SYMMETRY_COUNT - 1}, or all")
    position_evaluator, lines = session.get_engine().position_evaluator, []
    for symmetry in symmetries:
        lines.append(f"symmetry {symmetry}")
        evaluation = position_evaluator.evaluate_position(game, symmetry)
        for key, value in describe_raw_evaluation(game, evaluation).items():
            if isinstance(value, list):  # LizzieYzy requires one row of the board on each line.
                lines += [key, *(" ".join(f"{item:.6f}".upper() for item in row) for row in value)]
            else:
                lines.append(f"{key} {value:.6f}")
    return "\n".join(lines)


def _get_values(session: Session) -> dict[str, Any]:
    return session.parameters.get_values() | {_ADVANTAGE_PARAMETER: 0.0}


def _change_parameters(session: Session, changes: Mapping[str, object]) -> None:
    changes = dict(changes)
    if parse_number(str(changes.pop(_ADVANTAGE_PARAMETER, 0) or 0), -3, 3):
        raise UserError(f"{_ADVANTAGE_PARAMETER} must be 0")
    session.set_parameters(session.parameters.apply_changes(changes))
