"""Typed settings, filled from a mapping and from the command line."""

import math
from pathlib import Path
from typing import Annotated, Literal

import pytest

from go_engine.commands.parser import parse_arguments
from go_engine.errors import UserError
from go_engine.settings import JsonFlag, Option, Settings, get_explicit_values, load_settings


class GroupSettings(Settings, frozen=True, kw_only=True):
    batch_size: Annotated[int, Option("100% of a batch", "N", 1, 64)] = 8


class ExampleSettings(Settings, frozen=True, kw_only=True):
    source: Annotated[Path, Option(positional=True)]
    initial_network: Annotated[Path | None, Option(name="from", aliases=("start",))] = None
    sizes: Annotated[tuple[int, ...], Option(minimum=2, maximum=19)] = (9, 13)
    bounds: tuple[float, float] | None = None
    minutes: Annotated[float, Option(minimum=0)] = math.inf
    targets: Literal["td", "mc"] = "td"
    mask: Annotated[int, Option(parse=lambda text: int(text, 2), default_text="no bits")] = 0
    group: GroupSettings = GroupSettings()
    json: JsonFlag = False


def test_command_line_and_mapping_give_same_settings():
    command_line = "a --start b --sizes 5 7 --bounds -1 .5 --targets mc --mask 101 --batch-size 2 --json"
    settings = parse_arguments(ExampleSettings, command_line.split())
    table = {"source": "a", "from": "b", "sizes": [5, 7], "bounds": [-1, 0.5], "targets": "mc", "mask": "101"}
    assert settings == load_settings(ExampleSettings, table | {"batch_size": 2, "json": True})
    assert (settings.source, settings.initial_network, settings.sizes) == (Path("a"), Path("b"), (5, 7))
    assert (settings.bounds, settings.mask, settings.group.batch_size, settings.json) == ((-1, 0.5), 5, 2, True)


def test_option_given_with_its_default_value_is_explicit():
    settings = parse_arguments(ExampleSettings, ["a", "--batch-size", "8"])
    assert get_explicit_values(settings) == {"source": Path("a"), "batch-size": 8}
    assert load_settings(ExampleSettings, get_explicit_values(settings)) == settings
    settings.reject_options(["targets"], "here")
    with pytest.raises(UserError, match="--batch-size has no effect here"):
        settings.reject_options(["targets", "batch-size"], "here")


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ({"bach_size": 1}, "unknown setting 'bach-size'; did you mean 'batch-size'?"),
        ({"batch-size": 65}, "batch-size: must be from 1 to 64"),
        ({"batch-size": 10**400}, "batch-size: must be from 1 to 64"),
        ({"batch-size": 2.5}, "batch-size: invalid value: 2.5"),
        ({"batch-size": True}, "batch-size: invalid value: True"),
        ({"batch-size": [1]}, "batch-size: invalid value: [1]"),
        ({"minutes": math.nan}, "minutes: must be at least 0"),
        ({"minutes": math.inf}, "minutes: must be at least 0"),
        ({"json": 1}, "json: invalid value: 1"),
        ({"from": {}}, "from: invalid value: {}"),
        ({"sizes": []}, "sizes: expected one or more values"),
        ({"sizes": [9, 20]}, "sizes: must be from 2 to 19"),
        ({"bounds": [1]}, "bounds: expected 2 values"),
        ({"targets": "x"}, "targets: invalid choice: 'x' (choose from td, mc)"),
        ({}, "the setting 'source' is required"),
    ],
)
def test_invalid_mapping_is_rejected_with_option_name(table, expected_message):
    with pytest.raises(UserError) as error:
        load_settings(ExampleSettings, table)
    assert str(error.value) == expected_message


def test_invalid_argument_is_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(ExampleSettings, ["a", "--batch-size", "0"])
    assert "--batch-size: must be from 1 to 64" in capsys.readouterr().err


def test_help_shows_only_informative_defaults(capsys):
    with pytest.raises(SystemExit):
        parse_arguments(ExampleSettings, ["--help"])
    help_text = " ".join(capsys.readouterr().out.split())
    for expected_text in (
        "100% of a batch (default: 8)",
        "(default: 9 13)",
        "{td,mc} (default: td)",
        "(default: no bits)",
    ):
        assert expected_text in help_text
    assert help_text.count("default:") == 4
