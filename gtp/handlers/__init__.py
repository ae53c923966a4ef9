"""The handlers of the GTP commands that act on a session. Importing this package registers them all."""

from gtp.handlers import analysis, board, engine, records, time_control
from gtp.handlers.registry import HANDLERS, Reply

__all__ = ["HANDLERS", "Reply", "analysis", "board", "engine", "records", "time_control"]
