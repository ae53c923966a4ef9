"""Cuts absolute paths to their last two parts, so that shared games and reports do not reveal the directory layout."""

import re
from pathlib import Path

from go_engine.console import sanitise_text

_ABSOLUTE_PATH_PATTERN = re.compile(r"""(?<![\w.~*/\\-])(?:[A-Za-z]:)?(?!//)[/\\][^\s=,'"]+""")


def shorten_path(path: Path) -> str:
    return sanitise_text((Path(*path.parts[-2:]) if path.is_absolute() else path).as_posix())


def shorten_paths(text: str) -> str:
    """Shorten the absolute paths in `text`, such as a command line or an engine's error message."""
    return _ABSOLUTE_PATH_PATTERN.sub(lambda match: shorten_path(Path(match[0])), text)


def shorten_argument(argument: str) -> str:
    """Like `shorten_paths`, but an existing path may contain spaces if it is all of `argument` or of its value."""
    option, separator, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if Path(value).is_absolute() and Path(value).exists():
        return option + separator + shorten_path(Path(value))
    return shorten_paths(argument)
