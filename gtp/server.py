"""The GTP server's command loop. Administrative commands are answered while the session is still loading."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from go_engine.errors import UserError
from gtp.handlers import HANDLERS, Reply
from gtp.protocol import LINE_TOO_LONG, MAX_LINE_BYTES, Command, Connection, call_with_arguments

if TYPE_CHECKING:
    from gtp.session import Session


class Server:
    def __init__(self, connection: Connection, session: "Future[Session]", name: str, version: str) -> None:
        self._connection = connection
        self._session = session
        self._administrative_handlers: dict[str, Callable[..., Reply]] = {
            "protocol_version": lambda: "2",
            "name": lambda: name,
            "version": lambda: version,
            "known_command": lambda command_name="": str(command_name in self._list_commands()).lower(),
            "list_commands": lambda: "\n".join(self._list_commands()),
            "cputime": lambda: f"{time.process_time():.3f}",
            "gogui-interrupt": lambda: None,
            "quit": lambda: None,
        }

    def serve(self) -> None:
        """Answer commands until `quit` or the end of input."""
        for command in self._connection.read_commands():
            try:
                reply = self._execute_command(command)
            except UserError as error:
                self._connection.write(f"?{command.id} {' '.join(str(error).split())}\n\n")
                continue
            if reply is None or isinstance(reply, str):
                self._connection.write(f"={command.id} {reply or ''}\n\n")
            else:
                self._connection.write(f"={command.id}\n")
                reply(lambda line: self._connection.write(line + "\n"))
                self._connection.write("\n")
            if command.name == "quit":
                return
            if self._session.done() and not self._session.exception():
                self._session.result().ponder()

    def _list_commands(self) -> list[str]:
        return sorted([*self._administrative_handlers, *HANDLERS])

    def _execute_command(self, command: Command) -> Reply:
        if command.name == LINE_TOO_LONG:
            raise UserError(f"syntax error: a line may have at most {MAX_LINE_BYTES} bytes")
        if command.name in self._administrative_handlers:
            return call_with_arguments(self._administrative_handlers[command.name], *command.arguments)
        if command.name not in HANDLERS:
            raise UserError("unknown command")
        return call_with_arguments(HANDLERS[command.name], self._session.result(), *command.arguments)
