"""The parameters that a client can change at run time, under KataGo's names. This module has no heavy imports.

GTP sets them with `kata-set-param`, and the JSON protocol with `overrideSettings` or a configuration file.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from go_engine.core.grid import BLACK, WHITE
from go_engine.errors import UserError
from go_engine.search.settings import SearchLimits, SearchSettings

# The values with which KataGo and its clients denote the absence of a limit.
UNLIMITED_VISITS = 1 << 50
UNLIMITED_SECONDS = 1e20
_PERSPECTIVES = {"BLACK": BLACK, "B": BLACK, "WHITE": WHITE, "W": WHITE, "SIDETOMOVE": None, "SELF": None}
_ALIASES = {"analysisWideRootNoise": "wideRootNoise", "numSearchThreadsPerAnalysisThread": "numSearchThreads"}

type VisitLimit = Annotated[int, Meta(ge=1, le=UNLIMITED_VISITS)]


class Parameters(Struct, frozen=True, kw_only=True):
    max_visits: VisitLimit = field(name="maxVisits", default=UNLIMITED_VISITS)
    max_playouts: VisitLimit = field(name="maxPlayouts", default=UNLIMITED_VISITS)
    max_seconds: Annotated[float, Meta(ge=0, le=UNLIMITED_SECONDS)] = field(name="maxTime", default=UNLIMITED_SECONDS)
    thread_count: Annotated[int, Meta(ge=1, le=256)] = field(name="numSearchThreads", default=1)
    wide_root_noise: Annotated[float, Meta(ge=0, le=5)] = field(name="wideRootNoise", default=0.0)
    variation_length: Annotated[int, Meta(ge=1, le=1000)] = field(name="analysisPVLen", default=15)  # After the move.
    perspective: str = field(name="reportAnalysisWinratesAs", default="SIDETOMOVE")

    def __post_init__(self) -> None:
        if self.perspective.upper() not in _PERSPECTIVES:
            raise ValueError("expected BLACK, WHITE or SIDETOMOVE")

    @classmethod
    def from_options(cls, limits: SearchLimits | None, thread_count: int) -> "Parameters":
        limits = limits or SearchLimits()
        return cls(
            max_visits=int(min(limits.visits, UNLIMITED_VISITS)),
            max_seconds=min(limits.seconds, UNLIMITED_SECONDS),
            thread_count=thread_count,
        )

    def get_values(self) -> dict[str, Any]:
        """Return the value of each parameter, under each of its names."""
        values = msgspec.to_builtins(self)
        return values | {alias: values[name] for alias, name in _ALIASES.items()}

    def apply_changes(self, changes: Mapping[str, object]) -> "Parameters":
        """Return a copy with `changes`, or raise UserError. A number may be text, and "" restores the default."""
        parameters = self
        for name, value in changes.items():
            check_parameter_name(name)
            values = msgspec.to_builtins(parameters) | {_ALIASES.get(name, name): value}
            try:
                parameters = msgspec.convert(
                    {key: values[key] for key in values if values[key] != ""}, Parameters, strict=False
                )
            except (msgspec.ValidationError, UnicodeError) as error:
                raise UserError(f"invalid {name}: {str(error).partition(' - at ')[0]}") from None
        return parameters

    def get_limits(self) -> SearchLimits:
        visits = min(self.max_visits, self.max_playouts)
        return SearchLimits(
            visits if visits < UNLIMITED_VISITS else math.inf,
            self.max_seconds if self.max_seconds < UNLIMITED_SECONDS else math.inf,
        )

    def get_perspective(self, to_move: int) -> int:
        """Return the colour for which values are reported."""
        return _PERSPECTIVES[self.perspective.upper()] or to_move

    def apply_to_settings(self, settings: SearchSettings, is_analysis: bool) -> SearchSettings:
        """Wide root noise weakens the choice of a move, so it applies only if `is_analysis`."""
        return replace(settings, threads=self.thread_count, wide_root_noise=self.wide_root_noise if is_analysis else 0)


PARAMETER_NAMES = tuple(Parameters().get_values())


def check_parameter_name(name: str) -> None:
    if name not in PARAMETER_NAMES:
        raise UserError(f"unknown parameter {name!r}; choose from {', '.join(PARAMETER_NAMES)}")
