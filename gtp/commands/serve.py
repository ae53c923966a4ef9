"""`go-engine gtp`: a GTP server on the standard streams. It replies while the engine loads in the background."""

import contextlib
import os
import sys
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from go_engine import __version__
from go_engine.engine_settings import GtpSettings
from go_engine.errors import UserError, describe_missing_extra
from gtp.parameters import Parameters
from gtp.protocol import Connection
from gtp.server import Server

if TYPE_CHECKING:
    from go_engine.search.players import Engine
    from gtp.session import Session

SETTINGS = GtpSettings


def run(settings: GtpSettings) -> None:
    settings.check_files_exist()
    connection = Connection.open_standard_streams()
    session: Future[Session] = Future()
    if settings.classic_player:
        session.set_result(_create_player_session(settings.classic_player, settings, connection))
    else:
        threading.Thread(target=_load_engine_session, args=(settings, connection, session), daemon=True).start()
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        Server(connection, session, " ".join(settings.name.split()), __version__).serve()
    os._exit(0)  # The interpreter cannot shut down cleanly while the loading thread is compiling.


def _create_player_session(player_name: str, settings: GtpSettings, connection: Connection) -> "Session":
    # The import is deferred, because only --player requires the `train` extra.
    from gtp.session import PlayerSession
    from training.classic.players import load_player

    return PlayerSession(connection, load_player(player_name, settings.seed), settings.rules, settings.strict)


def _load_engine_session(settings: GtpSettings, connection: Connection, session: "Future[Session]") -> None:
    """Complete `session` first, so that commands that need no engine do not wait for the kernels to compile."""
    engine_future: Future[Engine] = Future()
    try:
        from go_engine.search.warmup import warm_up_kernels
        from gtp.session import EngineSession

        parameters = Parameters.from_options(settings.limits.get_search_limits(), settings.threads)
        session.set_result(
            EngineSession(connection, engine_future, settings.rules, parameters, settings.ponder, settings.strict)
        )
        engine = settings.build_engine()
        warm_up_kernels(engine.position_evaluator)
        engine_future.set_result(engine)
    except Exception as error:  # Every error must reach the commands that are waiting on the futures.
        startup_error = UserError(f"the engine could not start: {describe_missing_extra(error) or error}")
        print(f"go-engine: {startup_error}", file=sys.stderr, flush=True)
        engine_future.set_exception(startup_error)
        if not session.done():
            session.set_exception(startup_error)
