"""`go-engine sabaki`: print the settings with which Sabaki and KaTrain run the engine."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from go_engine.console import print_report
from go_engine.errors import UserError
from go_engine.settings import JsonFlag, Settings

# Sabaki never sends its rules to an engine, and it scores by territory unless the user selects area scoring.
TERRITORY_ARGUMENTS = "gtp --rules japanese"
AREA_ARGUMENTS = "gtp --rules chinese"


class SabakiSettings(Settings, frozen=True, kw_only=True):
    json: JsonFlag = False


SETTINGS = SabakiSettings


def run(settings: SabakiSettings) -> None:
    path = _find_executable()
    # KaTrain passes its command to the shell.
    katrain_command = (subprocess.list2cmdline if os.name == "nt" else shlex.join)([str(path), "analysis"])
    instructions = f"""\
In Sabaki, choose File > Preferences > Engines > Add (on macOS, Preferences is in the Sabaki menu), and enter:
Path:       {path}
Arguments:  {TERRITORY_ARGUMENTS}
Then choose File > New, click the arrow beside a player's name, and choose Attach Engine.

These arguments match Sabaki's default scoring method, Territory.
If you select Area in Sabaki's score details, use:  {AREA_ARGUMENTS}

In KaTrain, choose General & Engine Settings > Custom command, and enter:  {katrain_command}"""
    json_fields = {"path": str(path), "arguments": TERRITORY_ARGUMENTS, "area_arguments": AREA_ARGUMENTS}
    print_report(settings.json, json_fields | {"katrain_command": katrain_command}, instructions)


def _find_executable() -> Path:
    # The second directory applies after `pip install --user`.
    for directory in sysconfig.get_path("scripts"), Path(sys.argv[0]).parent:
        if executable := shutil.which("go-engine", path=directory):
            return Path(executable).absolute()
    raise UserError("the go-engine executable is not installed; in the project's directory, run: pip install .")
