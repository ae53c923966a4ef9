"""Handlers of the commands that set the time control and the clocks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from go_engine.errors import UserError
from go_engine.game.coordinates import parse_colour
from go_engine.search.time_control import Clock, TimeControl
from gtp.handlers.registry import register_command
from gtp.protocol import MAX_INTEGER, call_with_arguments, parse_count, parse_number

if TYPE_CHECKING:
    from gtp.session import Session


def _parse_absolute(main_time: str) -> TimeControl:
    return TimeControl(parse_number(main_time))


def _parse_canadian(main_time: str, period_time: str, stone_count: str) -> TimeControl | None:
    control = TimeControl(parse_number(main_time), parse_number(period_time), parse_count(stone_count))
    if control.period_time and control.stones_per_period:
        return control
    # In GTP, a period with zero stones means no time limit. Clients also send all zeros with that meaning.
    return None if control.period_time or not control.main_time else _parse_absolute(main_time)


def _parse_byo_yomi(main_time: str, period_time: str, period_count: str) -> TimeControl:
    control = TimeControl(parse_number(main_time), parse_number(period_time), period_count=parse_count(period_count))
    return control if control.period_time and control.period_count else _parse_absolute(main_time)


def _parse_fischer(main_time: str, increment: str) -> TimeControl:
    return TimeControl(parse_number(main_time), increment=parse_number(increment))


def _parse_capped_fischer(main_time: str, increment: str, max_main_time: str, max_move_time: str) -> TimeControl:
    return TimeControl(
        parse_number(main_time),
        increment=parse_number(increment),
        max_main_time=_parse_time_limit(max_main_time),
        max_move_time=_parse_time_limit(max_move_time),
    )


def _parse_time_limit(text: str) -> float:
    """A negative value means no limit."""
    seconds = parse_number(text, -MAX_INTEGER)
    return seconds if seconds >= 0 else math.inf


_TIME_CONTROL_PARSERS: dict[str, Callable[..., TimeControl | None]] = {
    "none": lambda: None,
    "absolute": _parse_absolute,
    "byoyomi": _parse_byo_yomi,
    "canadian": _parse_canadian,
    "fischer": _parse_fischer,
    "fischer-capped": _parse_capped_fischer,
}


@register_command("time_settings")
def set_canadian_time_control(session: Session, main_time: str, period_time: str, stone_count: str) -> None:
    session.set_time_control(_parse_canadian(main_time, period_time, stone_count))


@register_command("kgs-time_settings", "kata-time_settings")
def set_time_control(session: Session, time_system: str, *arguments: str) -> None:
    if time_system.lower() not in _TIME_CONTROL_PARSERS:
        raise UserError(f"syntax error: the time system must be one of {', '.join(_TIME_CONTROL_PARSERS)}")
    session.set_time_control(call_with_arguments(_TIME_CONTROL_PARSERS[time_system.lower()], *arguments))


@register_command("kata-list_time_settings")
def list_time_systems(session: Session) -> str:
    return " ".join(_TIME_CONTROL_PARSERS)


@register_command("time_left")
def set_time_left(session: Session, colour: str, seconds: str, count: str) -> None:
    """`count` is the number of stones left in the period, or under byo-yomi the number of periods left."""
    player = parse_colour(colour)
    time_left, count_left = max(0.0, parse_number(seconds, -MAX_INTEGER)), parse_count(count)
    if session.time_control:
        session.clocks[player].set_time_left(time_left, count_left)
    elif time_left:  # no time control was set, so infer one from this command
        control = TimeControl(0, time_left, stones_per_period=count_left) if count_left else TimeControl(time_left)
        session.clocks[player] = Clock(control)
