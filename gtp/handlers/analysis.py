"""Handlers of the streaming analysis commands, in the dialects of KataGo (`kata`) and Leela Zero (`lz`)."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from go_engine.errors import UserError
from go_engine.game.coordinates import format_point, is_colour, parse_colour, parse_point
from go_engine.search.settings import MoveRestriction, SearchLimits
from gtp.analysis_request import MIN_REPORT_SECONDS, AnalysisRequest, compute_focus_shares
from gtp.handlers.registry import LineWriter, StreamedReply, register_command
from gtp.protocol import parse_count, parse_number

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from go_engine.search.analysis import Candidate
    from go_engine.search.mcts import Search
    from gtp.analysis_report import AnalysisReport
    from gtp.session import Session

DEFAULT_INTERVAL_SECONDS = 1.0
MIN_RELIABLE_VISIT_FRACTION = 0.25  # of the best move's visits
_ATTRIBUTES_BY_FLAG = {
    "rootInfo": "includes_root_info",
    "ownership": "includes_ownership",
    "ownershipStdev": "includes_ownership_stdev",
    "movesOwnership": "includes_move_ownership",
    "movesOwnershipStdev": "includes_move_ownership_stdev",
    "pvVisits": "includes_variation_visits",
    "pvEdgeVisits": "includes_variation_edge_visits",
    "noResultValue": "includes_no_result",
}
_CANDIDATE_KEYS = {"ownership": "movesOwnership", "ownershipStdev": "movesOwnershipStdev"}  # where GTP and JSON differ
_LZ_KEYS = "move", "visits", "winrate", "prior", "lcb", "order", "pv"


@dataclass(kw_only=True)
class StreamRequest(AnalysisRequest):
    dialect: str
    colour: int
    interval_seconds: float = DEFAULT_INTERVAL_SECONDS
    min_moves: int = 1
    max_moves: int = 30
    includes_root_info: bool = False


def analyse_position(dialect: str, session: Session, *arguments: str) -> StreamedReply:
    request = _parse_request(dialect, session, arguments)
    search = session.get_engine().search
    session.stop_pondering()

    def stream_reply(write_line: LineWriter) -> None:
        request.prepare_search(search, is_analysis=True)
        search.set_root(session.game.copy_with_turn(request.colour), request.restrictions, focus=request.focus)
        reporter = _AnalysisReporter(search, request, write_line)

        def poll_for_interrupt() -> bool:
            reporter.write_report_if_due()
            return session.connection.has_input()

        search.run(SearchLimits(), poll_for_interrupt)
        search.configure(session.parameters.apply_to_settings(search.settings, is_analysis=False))

    return stream_reply


def generate_move_with_analysis(dialect: str, session: Session, *arguments: str) -> StreamedReply:
    request = _parse_request(dialect, session, arguments)
    # A streamed reply cannot become an error once it has begun, so everything that can fail is checked here.
    search = session.get_engine().search
    session.game.check_length()

    def stream_reply(write_line: LineWriter) -> None:
        request.prepare_search(search, is_analysis=False)
        reporter = _AnalysisReporter(search, request, write_line)
        move = session.generate_move(request.colour, False, request, reporter.write_report_if_due)
        reporter.write_report()
        write_line(f"play {format_point(move)}")

    return stream_reply


for _dialect in "kata", "lz":
    register_command(f"{_dialect}-analyze")(partial(analyse_position, _dialect))
    register_command(f"{_dialect}-genmove_analyze")(partial(generate_move_with_analysis, _dialect))


def _parse_request(dialect: str, session: Session, arguments: Sequence[str]) -> StreamRequest:
    tokens, size = list(arguments), session.game.size
    colour_to_move = parse_colour(tokens.pop(0)) if tokens and is_colour(tokens[0]) else session.game.to_move
    request = StreamRequest(session.parameters, dialect=dialect, colour=colour_to_move)
    if tokens and tokens[0].isdigit():
        tokens.insert(0, "interval")
    while tokens:
        match tokens:
            case ["interval", centiseconds, *tokens]:
                request.interval_seconds = max(parse_count(centiseconds) / 100, MIN_REPORT_SECONDS)
            case ["minmoves", count, *tokens]:
                request.min_moves = max(parse_count(count), 1)
            case ["maxmoves", count, *tokens]:
                request.max_moves = max(parse_count(count), 1)
            case [flag, "true" | "false" as value, *remaining_tokens] if flag in _ATTRIBUTES_BY_FLAG:
                setattr(request, _ATTRIBUTES_BY_FLAG[flag], value == "true")
                tokens = remaining_tokens
            case ["avoid" | "allow" as keyword, colour, vertices, depth, *tokens]:
                points = frozenset(parse_point(vertex, size) for vertex in vertices.split(",") if vertex)
                request.restrictions.append(
                    MoveRestriction(parse_colour(colour), points, parse_count(depth), keyword == "allow")
                )
            case ["focus", weighted_vertices, fraction, *tokens]:
                items = [item.partition(":") for item in weighted_vertices.split(",") if item]
                request.focus = compute_focus_shares(
                    [parse_point(vertex, size) for vertex, _, _ in items],
                    [parse_number(weight) if separator else 1 for _, separator, weight in items],
                    parse_number(fraction, 0, 1),
                )
            case _:
                raise UserError(f"syntax error at {tokens[0]!r}")
    return request


class _AnalysisReporter:
    """Writes `info` lines for the current search at the requested interval."""

    def __init__(self, search: Search, request: StreamRequest, write_line: LineWriter) -> None:
        self._search = search
        self._request = request
        self._write_line = write_line
        self._next_report_time = time.monotonic() + request.interval_seconds

    def write_report_if_due(self) -> None:
        if time.monotonic() >= self._next_report_time:
            self.write_report()

    def write_report(self) -> None:
        from gtp.analysis_report import AnalysisReport  # deferred, because it imports numba

        report = AnalysisReport(self._search, self._request)
        sections = [
            f"info {self._format_candidate(report.describe_candidate(candidate, order))}"
            for order, candidate in enumerate(self._select_candidates(report))
        ]
        if self._request.includes_root_info:
            sections.append(f"rootInfo {_format_fields(report.describe_root())}")
        if ownership_fields := report.describe_ownership():
            sections.append(_format_fields(ownership_fields))
        self._write_line(" ".join(sections))
        self._next_report_time = time.monotonic() + self._request.interval_seconds

    def _select_candidates(self, report: AnalysisReport) -> list[Candidate]:
        """Omit moves that exceed the best move's evaluation on few visits, because Sabaki plots the maximum."""
        min_moves = self._request.min_moves
        candidates = report.list_candidates(min_moves)
        best = candidates[0]

        def is_reliable(candidate: Candidate) -> bool:
            exceeds_best = candidate.winrate > best.winrate or candidate.score > best.score
            return candidate.visits >= max(1, MIN_RELIABLE_VISIT_FRACTION * best.visits if exceeds_best else 0)

        candidates = [*candidates[:min_moves], *filter(is_reliable, candidates[min_moves:])]
        return candidates[: max(self._request.max_moves, min_moves)]

    def _format_candidate(self, fields: Mapping[str, object]) -> str:
        if self._request.dialect == "kata":
            return _format_fields({_CANDIDATE_KEYS.get(key, key): value for key, value in fields.items()})
        lz_values = (fields[key] for key in _LZ_KEYS)
        scaled_values = (round(value * 10_000) if isinstance(value, float) else value for value in lz_values)
        return _format_fields(dict(zip(_LZ_KEYS, scaled_values, strict=True)))


def _format_fields(fields: Mapping[str, object]) -> str:
    return " ".join(f"{key} {_format_value(value)}" for key, value in fields.items())


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    # Older versions of Sabaki infer the winrate's unit from the presence of a decimal point.
    return f"{value:.6f}" if isinstance(value, float) else str(value)
