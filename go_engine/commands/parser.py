"""Generates argparse parsers from typed settings."""

import argparse
import inspect
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from go_engine.settings import Invocation, OptionField, Settings, iterate_options

# The settings of a command, or those of each of its subcommands by name.
type CommandSchema = type[Settings] | Mapping[str, type[Settings]]

_SETTINGS_TYPE_KEY = "settings type"  # It contains a space, so that it cannot collide with an option name.


def add_options(parser: argparse.ArgumentParser, schema: CommandSchema) -> None:
    """Add the options of `schema` to `parser`. The first line of a subcommand's docstring is its summary."""
    if isinstance(schema, Mapping):
        subparsers = parser.add_subparsers(required=True, metavar="STAGE")
        for name, settings_type in schema.items():
            summary = inspect.cleandoc(settings_type.__doc__ or "").partition("\n")[0]
            add_options(subparsers.add_parser(name, help=summary, description=summary), settings_type)
        return
    parser.set_defaults(**{_SETTINGS_TYPE_KEY: schema})
    for field in iterate_options(schema):
        _add_option(parser, field)


def parse_settings(
    parser: argparse.ArgumentParser, arguments: Sequence[str] | None, invocation: Invocation | None = None
) -> Any:
    """Parse `arguments` with a parser that `add_options` has filled, and return the settings."""
    values = vars(parser.parse_args(arguments))
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    return values.pop(_SETTINGS_TYPE_KEY).from_command_line(values, invocation or Invocation())


def parse_arguments[T: Settings](settings_type: type[T], arguments: Sequence[str] | None = None) -> T:
    """Parse the command line of a standalone script."""
    parser = argparse.ArgumentParser(description=settings_type.__doc__)
    add_options(parser, settings_type)
    return parse_settings(parser, arguments)


def parse_subcommand(description: str | None, schema: Mapping[str, type[Settings]]) -> Any:
    """Parse the command line of a standalone script with subcommands, and return the chosen one's settings."""
    parser = argparse.ArgumentParser(description=description)
    add_options(parser, schema)
    return parse_settings(parser, None)


def _add_option(parser: argparse.ArgumentParser, field: OptionField) -> None:
    option = field.option
    # SUPPRESS leaves unspecified options out of the result, so the settings can distinguish them from defaults.
    parameters: dict[str, Any] = {"default": argparse.SUPPRESS, "help": _format_help(field).replace("%", "%%")}
    if field.item_type is bool:
        parameters["action"] = "store_true"
    else:
        metavar = option.metavar or (f"{{{','.join(option.choices)}}}" if option.choices else None)
        parameters |= {"type": partial(_convert_argument, field), "nargs": field.item_count, "metavar": metavar}
    if option.positional:
        if field.default is None:
            parameters["nargs"] = "?"
        parser.add_argument(option.name, **parameters)
    else:
        flags = [name if name.startswith("-") else f"--{name}" for name in (option.name, *option.aliases)]
        parser.add_argument(*flags, dest=option.name, required=field.default is msgspec.NODEFAULT, **parameters)


def _convert_argument(field: OptionField, text: str) -> Any:
    try:
        return field.convert_item(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _format_help(field: OptionField) -> str:
    default_text = field.option.default_text
    if not default_text and field.item_type is not bool and field.default not in (msgspec.NODEFAULT, None, math.inf):
        default_text = " ".join(map(str, field.default)) if field.item_count else str(field.default)
    return f"{field.option.help} (default: {default_text})".lstrip() if default_text else field.option.help
