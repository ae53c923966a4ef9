"""Terminal output: results on stdout, progress bars on stderr, and untrusted text made safe to print."""

import json
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

# Control characters, line separators, bidirectional overrides, and the surrogates that represent undecodable bytes.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitise_text(text: str) -> str:
    """Replace the characters with which a name or an engine's message could break a line or control the terminal."""
    return _UNSAFE_CHARACTERS.sub("?", text)


def print_report(as_json: bool, json_fields: Mapping[str, Any], text: str) -> None:
    print(json.dumps(json_fields) if as_json else text)


def print_warning(message: str) -> None:
    print(sanitise_text(f"go-engine: warning: {message}"), file=sys.stderr)


def create_progress_bar() -> "Progress":
    # Importing rich at module level would delay the start-up of `gtp`.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2)
