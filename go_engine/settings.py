"""Typed settings, which the command line, TOML files and presets all fill. This module has no heavy imports."""

import math
import os
import time
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAliasType, Union, get_args, get_origin

import msgspec

from go_engine.errors import UserError

MAX_TOML_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Option:
    """The metadata of a settings field, attached as `Annotated[int, Option(...)]`."""

    help: str = ""
    metavar: str | tuple[str, ...] | None = None
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: Collection[str] = ()  # Taken from the annotation for a Literal.
    parse: Callable[[str], Any] | None = None  # Converts text to a custom type. Raises ValueError or UserError.
    name: str = ""  # The external name. The default is the attribute name with hyphens.
    aliases: tuple[str, ...] = ()  # Additional names on the command line. One that starts with - is used as it is.
    positional: bool = False
    default_text: str = ""  # Describes the default in --help, in place of its value.


class Invocation(msgspec.Struct, frozen=True):
    """The command line of a command, and the value of `time.monotonic` before the command's modules were imported."""

    arguments: tuple[str, ...] = ()
    start_time: float = msgspec.field(default_factory=time.monotonic)


class IneffectiveOptionError(UserError):
    def __init__(self, option_name: str, reason: str) -> None:
        super().__init__(option_name, reason)
        self.option_name = option_name

    def __str__(self) -> str:
        return "--{} has no effect {}".format(*self.args)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The base class of all settings. Each field is one option, or a nested Settings whose options are flattened.

    Subclasses check combinations of options in `__post_init__`, and raise UserError. The default instance of a nested
    Settings supplies the defaults of its options.
    """

    INTERNAL_FIELDS: ClassVar[tuple[str, ...]] = ("explicit_options",)  # The fields that are not options.

    explicit_options: frozenset[str] = frozenset()  # The external names of the options that the user specified.

    @classmethod
    def from_command_line(cls, converted_values: Mapping[str, Any], invocation: Invocation) -> Self:
        """A subclass overrides this to add values from another source, such as a configuration file."""
        return build_settings(cls, converted_values)

    def reject_options(self, option_names: Collection[str], reason: str) -> None:
        """Raise UserError if the user specified one of `option_names`, which `reason` would leave without effect."""
        for name in option_names:
            if name in self.explicit_options:
                raise IneffectiveOptionError(name, reason)


@dataclass(frozen=True)
class OptionField:
    """A settings field with its annotation resolved."""

    attribute: str
    option: Option
    item_type: Any  # The type of the value, or of each item if the field is a tuple.
    item_count: int | Literal["+"] | None  # None for a scalar, and "+" for a tuple of one or more items.
    default: Any  # msgspec.NODEFAULT if the option is required.

    @property
    def is_group(self) -> bool:
        return issubclass(self.item_type, Settings)

    def convert_value(self, value: object) -> Any:
        """Validate `value` and return it as the field's type. Raises ValueError."""
        if self.item_count is None:
            return self.convert_item(value)
        items = value if isinstance(value, list | tuple) else [value]
        if not items or self.item_count not in ("+", len(items)):
            raise ValueError(f"expected {'one or more' if self.item_count == '+' else self.item_count} values")
        return tuple(map(self.convert_item, items))

    def convert_item(self, value: object) -> Any:
        """Validate one item, which may be text, a TOML value or a value of the item type. Raises ValueError."""
        option = self.option
        is_textual = type(value) in (str, int, float)
        if is_textual and option.parse:
            return option.parse(str(value))
        try:
            if is_textual and self.item_type in (str, int, float, Path):
                value = self.item_type(str(value))
            item = msgspec.convert(value, self.item_type)
        except ValueError:
            raise ValueError(f"invalid value: {value!r}") from None
        if option.choices and item not in option.choices:
            raise ValueError(f"invalid choice: {item!r} (choose from {', '.join(option.choices)})")
        if self.item_type in (int, float) and not (option.minimum <= item <= option.maximum and abs(item) < 1e308):
            bounds = "from {:.10g} to {:.10g}" if option.maximum < math.inf else "at least {:.10g}"
            raise ValueError(f"must be {bounds.format(option.minimum, option.maximum)}")
        return item


type JsonFlag = Annotated[bool, Option("print one JSON object and nothing else")]
type ForceFlag = Annotated[bool, Option("overwrite existing files that are not the output of the same job")]
type RayAddress = Annotated[
    str | None, Option("run the games on the Ray cluster whose head is at HOST:PORT", "ADDRESS")
]
type Device = Annotated[Literal["cpu", "cuda"], Option("the device that runs the network")]


def count_usable_cores() -> int:
    """Equivalent to `os.process_cpu_count`, which Python 3.12 on GPU hosts lacks."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_toml_file(path: Path) -> dict[str, Any]:
    """Raise UserError, without the path, if the file is not valid TOML."""
    try:
        with path.open(encoding="utf-8-sig") as file:  # Windows editors write a byte order mark.
            text = file.read(MAX_TOML_CHARACTERS + 1)
        if len(text) > MAX_TOML_CHARACTERS:
            raise UserError(f"longer than the limit of {MAX_TOML_CHARACTERS:,} characters")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise UserError("the file is in another encoding; save it as UTF-8") from None
    except RecursionError:
        raise UserError("lists or tables are nested too deeply") from None
    except ValueError as error:
        raise UserError(str(error)) from None


def load_settings[T: Settings](settings_type: type[T], values: Mapping[str, object]) -> T:
    """Validate a flat mapping, such as a TOML table or a preset. Keys are option names, with hyphens or underscores."""
    return build_settings(settings_type, convert_values(settings_type, values))


def convert_values(settings_type: type[Settings], values: Mapping[str, object]) -> dict[str, Any]:
    """Validate each of `values` on its own, and return them keyed by option name."""
    fields = {field.option.name: field for field in iterate_options(settings_type)}
    converted_values = {}
    for key, value in values.items():
        name = key.replace("_", "-")
        if name not in fields:
            suggestions = [f"; did you mean {match!r}?" for match in get_close_matches(name, fields, 1)]
            raise UserError(f"unknown setting {name!r}{''.join(suggestions)}")
        try:
            converted_values[name] = fields[name].convert_value(value)
        except ValueError as error:
            raise UserError(f"{name}: {error}") from None
    return converted_values


def build_settings[T: Settings](
    settings_type: type[T], converted_values: Mapping[str, object], defaults: object = None
) -> T:
    """Construct `settings_type` and its groups from validated values, keyed by option name."""
    arguments: dict[str, Any] = {}
    for field in list_fields(settings_type, defaults):
        if field.is_group:
            arguments[field.attribute] = build_settings(field.item_type, converted_values, field.default)
        elif (value := converted_values.get(field.option.name, field.default)) is msgspec.NODEFAULT:
            raise UserError(f"the setting {field.option.name!r} is required")
        else:
            arguments[field.attribute] = value
    option_names = frozenset(field.option.name for field in iterate_options(settings_type))
    return settings_type(explicit_options=option_names.intersection(converted_values), **arguments)


def get_values(settings: Settings) -> dict[str, Any]:
    """Return the value of every option, keyed by option name."""
    values: dict[str, Any] = {}
    for field in list_fields(type(settings)):
        value = getattr(settings, field.attribute)
        values |= get_values(value) if field.is_group else {field.option.name: value}
    return values


def get_explicit_values(settings: Settings) -> dict[str, Any]:
    """Return the values that the user specified, keyed by option name, in the form that `load_settings` accepts."""
    return {name: value for name, value in get_values(settings).items() if name in settings.explicit_options}


def iterate_options(settings_type: type[Settings], defaults: object = None) -> Iterator[OptionField]:
    """Yield the options of `settings_type`, including those of its groups."""
    for field in list_fields(settings_type, defaults):
        yield from iterate_options(field.item_type, field.default) if field.is_group else [field]


def list_fields(settings_type: type[Settings], defaults: object = None) -> list[OptionField]:
    """If `defaults` is an instance of `settings_type`, its values replace the defaults of the class."""
    fields = _resolve_fields(settings_type)
    if not isinstance(defaults, settings_type):
        return fields
    return [replace(field, default=getattr(defaults, field.attribute)) for field in fields]


@cache
def _resolve_fields(settings_type: type[Settings]) -> list[OptionField]:
    fields = msgspec.structs.fields(settings_type)
    return [_resolve_field(field) for field in fields if field.name not in settings_type.INTERNAL_FIELDS]


def _resolve_field(field: msgspec.structs.FieldInfo) -> OptionField:
    """Unwrap aliases, Annotated, `| None`, tuple and Literal. The outermost Option applies."""
    annotation: Any = field.type
    options: list[Option] = []
    choices: Collection[str] = ()
    item_count: int | Literal["+"] | None = None
    while (origin := get_origin(annotation)) or isinstance(annotation, TypeAliasType):
        arguments = get_args(annotation)
        if origin is None:
            annotation = annotation.__value__
        elif origin is Annotated:
            annotation, *options_of_annotation = arguments
            options += options_of_annotation
        elif origin in (Union, UnionType):
            (annotation,) = set(arguments) - {NoneType}
        elif origin is tuple:
            annotation, item_count = arguments[0], "+" if arguments[-1] is ... else len(arguments)
        elif origin is Literal:
            annotation, choices = str, arguments
        else:
            raise TypeError(f"the settings field {field.name} has the unsupported type {annotation}")
    option = options[0] if options else Option()
    option = replace(option, name=option.name or field.name.replace("_", "-"), choices=option.choices or choices)
    return OptionField(field.name, option, annotation, item_count, field.default)
