"""The table of command handlers."""

from collections.abc import Callable

type LineWriter = Callable[[str], None]
type StreamedReply = Callable[[LineWriter], None]  # writes a reply incrementally
type Reply = str | StreamedReply | None

HANDLERS: dict[str, Callable[..., Reply]] = {}


def register_command[Handler: Callable[..., Reply]](*names: str) -> Callable[[Handler], Handler]:
    """Register a handler, which takes the session and then the command's arguments as strings.

    A handler that fails must raise UserError before it changes any state.
    """

    def register_handler(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register_handler
