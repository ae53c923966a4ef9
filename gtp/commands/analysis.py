"""`go-engine analysis`: a server for KataGo's JSON analysis protocol on the standard streams."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Annotated

from go_engine.engine_settings import EngineSettings, LimitSettings
from go_engine.errors import UserError
from go_engine.search.settings import SearchLimits
from go_engine.settings import Option, count_usable_cores
from gtp.parameters import PARAMETER_NAMES, Parameters

DEFAULT_VISITS = 500
MAX_CONFIG_BYTES = 1 << 20
_PARAMETERS_BY_OPTION = {"visits": "maxVisits", "time": "maxTime", "threads": "numSearchThreads"}


class AnalysisLimitSettings(LimitSettings, frozen=True, kw_only=True):
    visits: Annotated[
        int | None,
        Option("visits per position, unless a query sets maxVisits", "N", 1, default_text=f"{DEFAULT_VISITS}"),
    ] = None
    seconds: Annotated[
        float | None, Option("seconds per position, unless a query sets maxTime", "SECONDS", 0, name="time")
    ] = None


class AnalysisSettings(EngineSettings, frozen=True, kw_only=True):
    """The aliases are KataGo's own options, which some clients always pass."""

    limits: AnalysisLimitSettings = AnalysisLimitSettings()
    network: Annotated[
        Path | None,
        Option("an .onnx, .pt or KataGo .bin.gz file", "FILE", aliases=("-model",), default_text="the bundled network"),
    ] = None
    config: Annotated[
        Path | None, Option("a KataGo configuration file; unsupported keys are ignored", "FILE", aliases=("-config",))
    ] = None
    override_config: Annotated[
        str | None, Option("overrides keys of the configuration", "KEY=VALUE,...", aliases=("-override-config",))
    ] = None
    quit_without_waiting: Annotated[
        bool, Option("discard the pending queries at the end of input", aliases=("-quit-without-waiting",))
    ] = False

    def get_default_parameters(self) -> Parameters:
        """Return the parameters of a query that overrides none. An option takes precedence over the configuration."""
        limits = self.limits.get_search_limits() or SearchLimits(DEFAULT_VISITS)
        entries = _parse_entries(_read_config_lines(self.config)) if self.config else {}
        entries |= _parse_entries((self.override_config or "").split(","))
        option_values = Parameters.from_options(limits, self.threads)
        parameters = option_values.apply_changes({key: entries[key] for key in entries if key in PARAMETER_NAMES})
        # KataGo's configurations are tuned for a GPU, which needs more threads than there are cores.
        values = {"numSearchThreads": min(parameters.thread_count, count_usable_cores())}
        for option in self.explicit_options & _PARAMETERS_BY_OPTION.keys():
            values[_PARAMETERS_BY_OPTION[option]] = option_values.get_values()[_PARAMETERS_BY_OPTION[option]]
        return parameters.apply_changes(values)


SETTINGS = AnalysisSettings


def run(settings: AnalysisSettings) -> None:
    # These imports are deferred, so that --help is quick.
    from go_engine.search.warmup import warm_up_kernels
    from gtp.json_analysis.server import AnalysisServer, JsonStreams

    streams = JsonStreams.open_standard_streams()
    # KaTrain's status bar reacts to the words "starting", "ready" and "error" on stderr, and to no other text.
    try:
        settings.check_files_exist()
        parameters = settings.get_default_parameters()
        engine = settings.build_engine()
    except (UserError, OSError) as error:
        raise UserError(f"error: {error}") from None
    print("go-engine: starting", file=sys.stderr, flush=True)
    warm_up_kernels(engine.position_evaluator)
    print("go-engine: ready", file=sys.stderr, flush=True)
    server = AnalysisServer(streams, engine, parameters, settings.network.name if settings.network else "bundled")
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        server.serve(finishes_pending_queries=not settings.quit_without_waiting)
    os._exit(0)  # An ordinary exit would flush stdout again, and report a closed pipe as an error.


def _read_config_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        contents = file.read(MAX_CONFIG_BYTES + 1)
    if len(contents) > MAX_CONFIG_BYTES:
        raise UserError(f"{path}: a configuration file may have at most {MAX_CONFIG_BYTES} bytes")
    return [line.partition("#")[0] for line in contents.decode("utf-8-sig", "replace").splitlines()]


def _parse_entries(lines: list[str]) -> dict[str, str]:
    entries = {}
    for line in filter(str.strip, lines):
        key, separator, value = line.partition("=")
        if not separator:
            raise UserError(f"expected KEY = VALUE in the configuration, not {line.strip()[:80]!r}")
        entries[key.strip()] = value.strip().strip('"')
    return entries
