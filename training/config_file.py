"""Reads and formats the TOML files of `train --config`. Keys are option names. This module does not import torch."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from go_engine.errors import UserError
from go_engine.settings import Settings, convert_values, read_toml_file

# These options control one invocation, and do not describe the training.
COMMAND_LINE_OPTIONS = "run", "config", "stop-after", "force", "json"


def read_config_file(
    path: Path, settings_type: type[Settings], table_names: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the validated top-level values, and the tables among `table_names`, which the caller validates."""
    try:
        values = read_toml_file(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    tables = {name: values.pop(name) for name in table_names if isinstance(values.get(name), dict)}
    return convert_config_values(settings_type, values, path, str(path)), tables


def convert_config_values(
    settings_type: type[Settings], values: Mapping[str, object], path: Path, location: str
) -> dict[str, Any]:
    """Validate `values`, and resolve their paths against the directory of `path`. Errors start with `location`."""
    try:
        converted_values = convert_values(settings_type, values)
    except UserError as error:
        raise UserError(f"{location}: {error}") from None
    if len(converted_values) < len(values):
        raise UserError(f"{location}: a setting is given twice, with hyphens and with underscores")
    for name, value in converted_values.items():
        if name in COMMAND_LINE_OPTIONS:
            raise UserError(f"{location}: {name} can be given only on the command line, as --{name}")
        if "\0" in str(value):
            raise UserError(f"{location}: {name} contains a null character")
    return {name: path.parent / value if isinstance(value, Path) else value for name, value in converted_values.items()}


def format_config(values: Mapping[str, object], tables: Mapping[str, Mapping[str, object]]) -> str:
    """Return TOML. Each value is a number, a Boolean, a string or a list of those, which JSON spells as TOML does."""
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()]
    lines += [f"\n[{name}]\n{format_config(table, {})}" for name, table in tables.items()]
    return "".join(lines).replace("\x7f", r"\u007f")
