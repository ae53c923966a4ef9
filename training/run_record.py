"""Records how a run was made: run.json lists every invocation, and settings.toml is a --config file for the latest."""

import json
import platform
import shlex
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import torch

from go_engine import __version__
from go_engine.network import bundled
from go_engine.settings import IneffectiveOptionError, build_settings, get_values
from go_engine.storage import check_format_version, compute_job_id, wrap_read_errors, write_file
from training.checkpoint import RECORD_NAME
from training.config_file import COMMAND_LINE_OPTIONS, format_config
from training.settings import RunSettings, is_bundled_network

CONFIG_NAME = "settings.toml"
FORMAT_NAME, FORMAT_VERSION = "go-engine run", 1
JOB_ID = compute_job_id("train", {})  # Marks the record and the report, which a run from release 829b824 lacks.


class InvocationRecord(msgspec.Struct):
    """The field names are keys in run.json."""

    time: str
    command: str
    versions: dict[str, str]
    first_step: int | None  # None for `train all`, whose stages have their own records.
    settings: dict[str, Any]


def get_effective_values(settings: RunSettings, resolved_options: Mapping[str, object]) -> dict[str, Any]:
    """Return every option that affects the run, in the form of a configuration file.

    `resolved_options` holds the values that the stage chose for options whose default depends on other options.
    """
    values = get_values(settings) | {"minutes": settings.budget.minutes} | dict(resolved_options)
    values = {name: value for name, value in values.items() if value is not None}
    while True:
        try:
            build_settings(type(settings), values)
        except IneffectiveOptionError as error:
            del values[error.option_name]
        else:
            return convert_to_config_values(values)


def convert_to_config_values(values: Mapping[str, object]) -> dict[str, Any]:
    """Omit the command line's own options and the bundled rollout policy, and make paths absolute."""
    return {
        name: _format_path(value) if isinstance(value, Path) else value
        for name, value in values.items()
        if name not in COMMAND_LINE_OPTIONS and value != bundled.ROLLOUT_POLICY
    }


def record_invocation(
    settings: RunSettings,
    values: Mapping[str, Any],
    first_step: int | None = None,
    tables: Mapping[str, Any] | None = None,
) -> None:
    """Append an entry to run.json, and rewrite settings.toml."""
    directory = settings.run_directory
    invocation = InvocationRecord(
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        command=shlex.join(["go-engine", *settings.invocation.arguments]),
        versions={"go-engine": __version__, "python": platform.python_version(), "torch": str(torch.__version__)},
        first_step=first_step,
        settings={**values, **(tables or {})},
    )
    invocations = [msgspec.structs.asdict(entry) for entry in [*read_invocations(directory), invocation]]
    record = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "job": JOB_ID, "invocations": invocations}
    write_file(directory / RECORD_NAME, json.dumps(record, indent=2).encode())
    header = f"# Written by go-engine {__version__} ({JOB_ID}), and rewritten on every resume.\n"
    write_file(directory / CONFIG_NAME, (header + format_config(values, tables or {})).encode(errors="replace"))


def read_invocations(directory: Path) -> list[InvocationRecord]:
    path = directory / RECORD_NAME
    if not path.exists():
        return []
    with wrap_read_errors(path, "run record"):
        record = json.loads(path.read_bytes())
        check_format_version(path, record["version"], FORMAT_VERSION)
        return msgspec.convert(record["invocations"], list[InvocationRecord])


def _format_path(path: Path) -> str:
    if is_bundled_network(path):
        return "shipped" if path == bundled.NETWORK else f"shipped-{path.stem}"
    return str(path.absolute())
