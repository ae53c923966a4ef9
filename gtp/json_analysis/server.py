"""The JSON analysis server's loop, which alternates between reading requests and searching for one time slice."""

import math
import re
import time
from codecs import BOM_UTF8
from typing import Any

import msgspec
from msgspec import Struct, field

from go_engine import __version__
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.search.players import Engine
from go_engine.search.settings import SearchLimits
from gtp.analysis_report import Fields
from gtp.json_analysis.analyser import Analyser
from gtp.json_analysis.query import FieldError, convert_fields, parse_query
from gtp.json_analysis.scheduler import SLICE_SECONDS, Position, Scheduler
from gtp.parameters import Parameters
from gtp.streams import LineStreams

MAX_MESSAGE_LENGTH = 300  # In characters. A message may quote the request.
_ID_PATTERN = re.compile(rb'"id"\s*:\s*"([ !#-\[\]-~]{0,200})"')  # An id of printable ASCII without escapes.


class JsonStreams(LineStreams):
    max_line_bytes = 4 << 20


class _TerminateAllFields(Struct, kw_only=True):
    turns: frozenset[int] | None = field(name="turnNumbers", default=None)


class _TerminateFields(_TerminateAllFields, kw_only=True):
    query_id: str = field(name="terminateId")


class AnalysisServer:
    def __init__(self, streams: JsonStreams, engine: Engine, parameters: Parameters, network_name: str) -> None:
        self._streams = streams
        self._scheduler = Scheduler(Analyser(engine))
        self._parameters = parameters
        self._previous_game: Game | None = None
        self._model = {
            "name": network_name,
            "internalName": network_name,
            "maxBatchSize": engine.search.settings.batch_size,
            "usesHumanSLProfile": False,
        }

    def serve(self, finishes_pending_queries: bool = True) -> None:
        """Answer requests until the end of input, and then the pending queries if `finishes_pending_queries`."""
        while True:
            if self._scheduler.has_positions() and not self._streams.has_input():
                self._search_one_slice()
            elif line := self._streams.read_line():
                self._handle_line(line)
            else:
                break
        if not finishes_pending_queries:
            return
        # No request can terminate a search from now on, so one without limits would never end.
        for position in self._scheduler.find_positions(_is_unlimited):
            self._finish_position(position)
        while self._scheduler.has_positions():
            self._search_one_slice()

    def _handle_line(self, line: bytes) -> None:
        if line.isspace() and len(line) <= self._streams.max_line_bytes:
            return
        try:
            document = self._decode_line(line)
        except UserError as error:
            id_match = _ID_PATTERN.search(line)  # With the id, the client can stop waiting for this query.
            self._write_message("error", error, {"id": id_match[1].decode()} if id_match else {})
            return
        try:
            if "action" in document:
                self._perform_action(document)
            else:
                self._add_query(document)
        except UserError as error:
            field_name = {"field": error.field_name} if isinstance(error, FieldError) else {}
            self._write_message("error", error, {**field_name, "id": document["id"]})

    def _decode_line(self, line: bytes) -> Fields:
        if len(line) > self._streams.max_line_bytes:
            raise UserError(f"a line may have at most {self._streams.max_line_bytes} bytes")
        try:
            document = msgspec.json.decode(line.removeprefix(BOM_UTF8), type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UserError(f"the line is not a JSON object: {error}") from None
        if not isinstance(document.get("id"), str):
            raise UserError("a request needs the string field `id`")
        return document

    def _add_query(self, document: Fields) -> None:
        query = parse_query(document, self._parameters, self._previous_game)
        self._previous_game = query.game
        self._scheduler.add_query(query)
        for field_name, message in query.warnings:
            self._write_message("warning", message, {"field": field_name, "id": query.id})

    def _perform_action(self, document: Fields) -> None:
        """Perform a special action, and acknowledge it by echoing the request."""
        terminated_positions = []
        match document["action"]:
            case "terminate":
                fields = convert_fields(document, _TerminateFields)
                terminated_positions = self._find_positions(fields.query_id, fields.turns)
            case "terminate_all":
                terminated_positions = self._find_positions(None, convert_fields(document, _TerminateAllFields).turns)
            case "clear_cache":
                self._scheduler.clear_idle_trees()
            case "query_version":
                document |= {"version": __version__, "git_hash": "<omitted>"}
            case "query_models":
                document |= {"models": [self._model]}
            case _:
                actions = "terminate, terminate_all, clear_cache, query_version or query_models"
                raise FieldError("action", f"the action must be {actions}")
        self._write_reply(document)
        for position in terminated_positions:
            self._finish_position(position)

    def _find_positions(self, query_id: str | None, turns: frozenset[int] | None) -> list[Position]:
        """Return the pending positions with `query_id` and one of `turns`. None matches any value."""
        return self._scheduler.find_positions(
            lambda position: query_id in (None, position.query.id) and (turns is None or position.turn in turns)
        )

    def _search_one_slice(self) -> None:
        position = self._scheduler.select_position()
        query, start_time = position.query, time.monotonic()
        limits = query.request.parameters.get_limits()
        try:
            search = (position.analyser or self._start_search(position)).search
            seconds = min(SLICE_SECONDS, limits.seconds - position.searched_seconds)
            seconds = min(seconds, position.next_report_time - start_time)
            search.run(SearchLimits(limits.visits, seconds), self._streams.has_input)
        except UserError as error:  # The network may reject a position, for example if its outputs diverge.
            self._write_message("error", error, {"id": query.id, "turnNumber": position.turn})
            self._scheduler.remove_position(position)
            return
        self._scheduler.record_search_time(position, time.monotonic() - start_time)
        if search.visits >= limits.visits or position.searched_seconds >= limits.seconds:
            self._finish_position(position)
        elif time.monotonic() >= position.next_report_time:
            self._write_result(position, is_during_search=True)
            _schedule_report(position)

    def _start_search(self, position: Position) -> Analyser:
        analyser = self._scheduler.assign_analyser(position)
        analyser.set_position(position.query, position.turn)
        _schedule_report(position)
        return analyser

    def _finish_position(self, position: Position) -> None:
        self._write_result(position, is_during_search=False)
        self._scheduler.remove_position(position)

    def _write_result(self, position: Position, is_during_search: bool) -> None:
        reply = {"id": position.query.id, "turnNumber": position.turn, "isDuringSearch": is_during_search}
        self._write_reply(reply | (position.analyser.describe_result() if position.analyser else {"noResults": True}))

    def _write_message(self, kind: str, message: object, fields: Fields) -> None:
        self._write_reply({kind: str(message)[:MAX_MESSAGE_LENGTH], **fields})

    def _write_reply(self, reply: Fields) -> None:
        self._streams.write_bytes(msgspec.json.encode(reply) + b"\n")


def _is_unlimited(position: Position) -> bool:
    return position.query.request.parameters.get_limits() == SearchLimits()


def _schedule_report(position: Position) -> None:
    position.next_report_time = time.monotonic() + (position.query.report_seconds or math.inf)
