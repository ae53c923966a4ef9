"""Validates an analysis query, and converts it to a game and a request."""

import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from go_engine.core.grid import MAX_SIZE, MIN_SIZE, make_point, pack_move, unpack_move
from go_engine.errors import UserError
from go_engine.game.coordinates import parse_colour, parse_point
from go_engine.game.game import DEFAULT_KOMI, Game, IllegalMove
from go_engine.game.record import MAX_KOMI, MAX_MOVES
from go_engine.game.rules import Rules
from go_engine.search.settings import MoveRestriction
from gtp.analysis_request import MIN_REPORT_SECONDS, AnalysisRequest, compute_focus_shares
from gtp.game_setup import change_rule, create_game, parse_rules_text
from gtp.parameters import PARAMETER_NAMES, Parameters

MIN_QUERY_SIZE = 100
MAX_RESTRICTION_COUNT = 1000
_TERRITORY_KOMI, _BUTTON_KOMI = 6.5, 7.0
_TOP_LEVEL_PARAMETERS = "maxVisits", "analysisPVLen"
_COORDINATE_PAIR = re.compile(r"\((\d{1,3}), ?(\d{1,3})\)")
_ERROR_FIELD = re.compile(r"(?:- at `\$\.|missing required field `)(\w+)")

type _BoardSize = Annotated[int, Meta(ge=MIN_SIZE, le=MAX_SIZE)]
type _Stones = Annotated[list[tuple[str, str]], Meta(max_length=MAX_MOVES)]
type _Restrictions = Annotated[list[_RestrictionFields], Meta(max_length=MAX_RESTRICTION_COUNT)]


class FieldError(UserError):
    """An invalid value in the request's field `field_name`."""

    def __init__(self, field_name: str, message: str) -> None:
        super().__init__(message)
        self.field_name = field_name


class _RestrictionFields(Struct):
    player: str = field(name="player")
    moves: list[str] = field(name="moves")
    depth: Annotated[int, Meta(ge=1)] = field(name="untilDepth")


class _QueryFields(Struct, kw_only=True):
    id: str = field(name="id")
    width: _BoardSize = field(name="boardXSize")
    height: _BoardSize = field(name="boardYSize")
    moves: _Stones = field(name="moves")
    rules: str | dict[str, Any] = field(name="rules")
    komi: Annotated[float, Meta(ge=-MAX_KOMI, le=MAX_KOMI)] | None = field(name="komi", default=None)
    handicap_bonus: Literal["0", "N", "N-1"] | None = field(name="whiteHandicapBonus", default=None)
    initial_stones: _Stones = field(name="initialStones", default_factory=list)
    initial_player: str | None = field(name="initialPlayer", default=None)
    turns: Annotated[list[int], Meta(min_length=1)] | None = field(name="analyzeTurns", default=None)
    priority: int = field(name="priority", default=0)
    priorities: list[int] | None = field(name="priorities", default=None)
    report_seconds: Annotated[float, Meta(gt=0)] | None = field(name="reportDuringSearchEvery", default=None)
    overrides: dict[str, Any] = field(name="overrideSettings", default_factory=dict)
    avoided_moves: _Restrictions = field(name="avoidMoves", default_factory=list)
    allowed_moves: _Restrictions = field(name="allowMoves", default_factory=list)
    focus_moves: list[str] = field(name="focusMoves", default_factory=list)
    focus_weights: list[Annotated[float, Meta(gt=0, le=1e9)]] = field(name="focusWeights", default_factory=list)
    focus_fraction: Annotated[float, Meta(ge=0, le=1)] = field(name="focusProb", default=0.5)
    includes_policy: bool = field(name="includePolicy", default=False)
    includes_ownership: bool = field(name="includeOwnership", default=False)
    includes_ownership_stdev: bool = field(name="includeOwnershipStdev", default=False)
    includes_move_ownership: bool = field(name="includeMovesOwnership", default=False)
    includes_move_ownership_stdev: bool = field(name="includeMovesOwnershipStdev", default=False)
    includes_variation_visits: bool = field(name="includePVVisits", default=False)
    includes_no_result: bool = field(name="includeNoResultValue", default=False)


_KNOWN_FIELDS = {*_QueryFields.__struct_encode_fields__, *_TOP_LEVEL_PARAMETERS}


@dataclass(frozen=True, eq=False)
class Query:
    id: str
    game: Game  # After all of the query's moves.
    priorities_by_turn: dict[int, int]
    request: AnalysisRequest
    includes_policy: bool
    report_seconds: float | None
    warnings: list[tuple[str, str]]  # The name of a field, and a message.

    @property
    def size(self) -> int:
        """A measure of the query's memory, in moves."""
        return max(MIN_QUERY_SIZE, len(self.game.moves) + len(self.game.stones) + len(self.priorities_by_turn))


def convert_fields[T: Struct](document: dict[str, Any], fields_type: type[T]) -> T:
    """Check the types and ranges of the fields in `document`, or raise FieldError."""
    try:
        return msgspec.convert(document, fields_type)
    except msgspec.ValidationError as error:
        raise FieldError(_ERROR_FIELD.findall(str(error))[-1], str(error)) from None


def parse_query(document: dict[str, Any], default_parameters: Parameters, previous_game: Game | None = None) -> Query:
    """Raise FieldError if `document` is not a valid query. Moves shared with `previous_game` are not replayed."""
    fields = convert_fields(document, _QueryFields)
    game = _build_game(fields, previous_game)
    with _attribute_errors_to("focusMoves"):
        focus_points = [_parse_location(move, game.size) for move in fields.focus_moves]
    with _attribute_errors_to("focusWeights"):
        focus_weights = fields.focus_weights or [1] * len(focus_points)
        focus = compute_focus_shares(focus_points, focus_weights, fields.focus_fraction)
    request = AnalysisRequest(
        _parse_parameters(document, fields.overrides, default_parameters),
        _parse_restrictions(fields, game.size),
        focus,
        includes_ownership=fields.includes_ownership,
        includes_ownership_stdev=fields.includes_ownership_stdev,
        includes_move_ownership=fields.includes_move_ownership,
        includes_move_ownership_stdev=fields.includes_move_ownership_stdev,
        includes_variation_visits=fields.includes_variation_visits,
        includes_variation_edge_visits=fields.includes_variation_visits,
        includes_no_result=fields.includes_no_result,
    )
    warnings = []
    if unknown_names := [name for name in fields.overrides if name not in PARAMETER_NAMES]:
        warnings.append(("overrideSettings", f"unsupported settings are ignored: {', '.join(unknown_names)}"))
    if unknown_names := [name for name in document if name not in _KNOWN_FIELDS]:
        warnings.append((unknown_names[0], f"unsupported fields are ignored: {', '.join(unknown_names)}"))
    report_seconds = fields.report_seconds and max(fields.report_seconds, MIN_REPORT_SECONDS)
    return Query(fields.id, game, _parse_turns(fields), request, fields.includes_policy, report_seconds, warnings)


@contextmanager
def _attribute_errors_to(field_name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise FieldError(field_name, str(error)) from None


def _build_game(fields: _QueryFields, previous_game: Game | None) -> Game:
    size = fields.width
    if fields.height != size:
        raise FieldError("boardYSize", f"the board must be square, not {size}x{fields.height}")
    with _attribute_errors_to("rules"):
        text = fields.rules if isinstance(fields.rules, str) else msgspec.json.encode(fields.rules).decode()
        rules = parse_rules_text(text)
    if fields.handicap_bonus:
        rules = change_rule(rules, "whiteHandicapBonus", fields.handicap_bonus)
    with _attribute_errors_to("moves"):
        moves = _parse_stones(fields.moves, size)
    with _attribute_errors_to("initialPlayer"):
        first_player = None if fields.initial_player is None else parse_colour(fields.initial_player)
    if first_player is None and moves:
        first_player = unpack_move(moves[0])[0]
    with _attribute_errors_to("initialStones"):
        komi = _get_default_komi(rules) if fields.komi is None else fields.komi
        game = create_game(size, komi, rules, _parse_stones(fields.initial_stones, size), first_player)
    if previous_game and _get_start(previous_game) == _get_start(game):
        # KaTrain sends all the moves again for each position of a game.
        shared_count = sum(takewhile(bool, map(operator.eq, moves, previous_game.moves)))
        game = previous_game.copy_at_move(shared_count)
    try:
        for colour, point in map(unpack_move, moves[len(game.moves) :]):
            game.play(point, colour, strict=False)
    except IllegalMove as error:
        # KaTrain tries every point in a sweep, and hides the errors that contain these two words.
        raise FieldError("moves", f"Illegal {error}") from None
    return game


def _get_start(game: Game) -> tuple[object, ...]:
    return game.size, game.komi, game.rules, game.stones, game.first_player


def _get_default_komi(rules: Rules) -> float:
    return _TERRITORY_KOMI if rules.territory_scoring else _BUTTON_KOMI if rules.button else DEFAULT_KOMI


def _parse_stones(pairs: Sequence[tuple[str, str]], size: int) -> list[int]:
    return [_parse_stone(colour, location, size) for colour, location in pairs]


@lru_cache(maxsize=4096)
def _parse_stone(colour: str, location: str, size: int) -> int:
    return pack_move(parse_colour(colour), _parse_location(location, size))


def _parse_location(text: str, size: int) -> int:
    """Parse a GTP vertex, or `(x,y)` with zero-based coordinates from the top left."""
    if not (match := _COORDINATE_PAIR.fullmatch(text)):
        return parse_point(text, size)
    column, row_from_top = map(int, match.groups())
    if max(column, row_from_top) >= size:
        raise UserError(f"{text} is off the board")
    return make_point(size - 1 - row_from_top, column)


def _parse_turns(fields: _QueryFields) -> dict[int, int]:
    turns = fields.turns or [len(fields.moves)]
    for turn in turns:
        if not 0 <= turn <= len(fields.moves):
            raise FieldError("analyzeTurns", f"turn {turn} is not from 0 to {len(fields.moves)}")
    priorities = [fields.priority] * len(turns) if fields.priorities is None else fields.priorities
    if len(priorities) != len(turns):
        raise FieldError("priorities", f"expected {len(turns)} priorities, one for each element of analyzeTurns")
    return dict(zip(turns, priorities, strict=True))


def _parse_parameters(document: dict[str, Any], overrides: dict[str, Any], parameters: Parameters) -> Parameters:
    with _attribute_errors_to("overrideSettings"):
        if overrides.get("humanSLProfile"):  # It is an error, because the client requires `humanPolicy`.
            raise UserError("humanSLProfile is not supported")
        parameters = parameters.apply_changes({name: overrides[name] for name in overrides if name in PARAMETER_NAMES})
    for name in _TOP_LEVEL_PARAMETERS:
        if name in document:
            with _attribute_errors_to(name):
                parameters = parameters.apply_changes({name: document[name]})
    return parameters


def _parse_restrictions(fields: _QueryFields, size: int) -> list[MoveRestriction]:
    restrictions = []
    for name, entries in ("avoidMoves", fields.avoided_moves), ("allowMoves", fields.allowed_moves):
        with _attribute_errors_to(name):
            for entry in entries:
                points = frozenset(_parse_location(move, size) for move in entry.moves)
                restrictions.append(
                    MoveRestriction(parse_colour(entry.player), points, entry.depth, name == "allowMoves")
                )
    return restrictions
