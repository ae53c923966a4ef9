"""GTP version 2 framing: reading command lines, parsing their arguments and writing replies."""

import inspect
import math
import re
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, override

from go_engine.errors import UserError
from gtp.streams import LineStreams

MAX_LINE_BYTES = 1 << 16
MAX_INTEGER = 2**31
LINE_TOO_LONG = "\0line too long"  # a sentinel command name, which no client can send
_INTERRUPT_LINE = b"# interrupt"  # GoGui's request to stop searching
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ufeff]")


class Command(NamedTuple):
    id: str
    name: str
    arguments: list[str]


def parse_command(line: bytes) -> Command | None:
    """Return None for an empty or comment-only line, which gets no reply."""
    text = _CONTROL_CHARACTERS.sub("", line.decode(errors="surrogateescape"))
    tokens = [token for token in text.partition("#")[0].replace("\t", " ").split(" ") if token]
    if not tokens:
        return None
    command_id = tokens.pop(0) if tokens[0].isascii() and tokens[0].isdigit() else ""
    if len(line) > MAX_LINE_BYTES:
        return Command(command_id, LINE_TOO_LONG, [])
    return Command(command_id, tokens[0] if tokens else "", tokens[1:])


def parse_number(text: str, minimum: float = 0, maximum: float = MAX_INTEGER) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not minimum <= number <= maximum:
        raise UserError(f"syntax error: {text!r} is not a number from {minimum:.0f} to {maximum:.0f}")
    return number


def parse_count(text: str) -> int:
    number = parse_number(text)
    if not number.is_integer():
        raise UserError(f"syntax error: {text!r} is not an integer")
    return int(number)


def call_with_arguments[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function`, reporting a wrong number of arguments as a GTP syntax error."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise UserError("syntax error: wrong number of arguments") from None
    return function(*arguments)


class Connection(LineStreams):
    """The streams of a GTP server."""

    max_line_bytes = MAX_LINE_BYTES

    def __init__(self, input_stream: BinaryIO, output_stream: BinaryIO) -> None:
        self.interrupt_requested = threading.Event()
        super().__init__(input_stream, output_stream)

    def read_commands(self) -> Iterator[Command]:
        for line in iter(self.read_line, b""):
            if line.strip() == _INTERRUPT_LINE:
                self.interrupt_requested.clear()  # the interrupted command has been answered
            elif command := parse_command(line):
                yield command

    @override
    def _queue_line(self, line: bytes) -> None:
        if line.strip() == _INTERRUPT_LINE:
            self.interrupt_requested.set()
        super()._queue_line(line)
