"""`go-engine warmup`: compile the kernels and store them in the cache."""

import time

from go_engine.console import print_report
from go_engine.errors import UserError
from go_engine.search.position_evaluator import load_bundled_evaluator
from go_engine.search.warmup import warm_up_kernels
from go_engine.settings import JsonFlag, Settings
from go_engine.storage import get_cache_directory


class WarmupSettings(Settings, frozen=True, kw_only=True):
    json: JsonFlag = False


SETTINGS = WarmupSettings


def run(settings: WarmupSettings) -> None:
    if get_cache_directory("kernels") is None:
        raise UserError("no cache directory is writable, so every start will compile; set XDG_CACHE_HOME to one")
    start_time = time.monotonic()
    warm_up_kernels(load_bundled_evaluator())
    seconds = time.monotonic() - start_time
    print_report(settings.json, {"seconds": round(seconds, 2)}, f"ready after {seconds:.1f} s")
