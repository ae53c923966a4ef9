"""A GTP engine that starts instantly. It plays a fixed number of stones and then passes.

Without komi, the player with the larger `stone_count` therefore wins.
"""

import argparse
import os
import sys
import time
from pathlib import Path

COLUMNS = "ABCDEFGHJ"


def build_scripted_command(stone_count: int, *options: str) -> list[str]:
    return [sys.executable, "-IS", __file__, str(stone_count), *options]


def serve_commands(arguments: argparse.Namespace) -> None:
    size, move_count = 0, 0
    occupied_vertices: set[str] = set()
    for line in sys.stdin:
        command, *words = line.split()
        if arguments.log:
            with arguments.log.open("a") as log:
                log.write(f"started {os.getpid()} by {os.getppid()}\n" if command == "list_commands" else line)
        reply = "="
        if arguments.exit_on and line.startswith(arguments.exit_on):
            sys.exit("scripted exit")
        if arguments.refuse and line.startswith(arguments.refuse):
            reply = "? \x1b[2Jnever"
        elif command == "list_commands":
            reply = "= " + "\n".join(["time_settings", "time_left", *arguments.known_command])
        elif command in ("name", "version"):
            reply = "= scripted" if command == "name" else f"= {os.environ.get('SCRIPTED_ENGINE_VERSION', '1')}"
        elif command == "boardsize":
            size, occupied_vertices, move_count = int(words[0]), set(), 0
        elif command == "play":
            occupied_vertices.add(words[1])
        elif command == "genmove" and move_count == arguments.refuse_move:
            reply = "? \x1b[2Jnever"
        elif command.endswith(("genmove", "genmove_analyze")):
            time.sleep(arguments.delay)
            rows = range(1, size + 1) if words[0] == "B" else range(size, 0, -1)
            vertices = [f"{column}{row}" for row in rows for column in COLUMNS[:size]]
            empty_vertices = [vertex for vertex in vertices if vertex not in occupied_vertices]
            move = empty_vertices[0] if empty_vertices and move_count < arguments.stone_count else "pass"
            occupied_vertices.add(move)
            reply, move_count = f"= {move}", move_count + 1
            if command != "genmove":
                winrate = arguments.black_winrate if words[0] == "B" else 1 - arguments.black_winrate
                winrate_text = round(10_000 * winrate) if command.startswith("lz") else winrate
                reply = f"=\ninfo move {move} visits 9 winrate {winrate_text} info move A1 winrate 0.5\nplay {move}"
        print(f"{reply}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("stone_count", type=int)
    parser.add_argument("--delay", type=float, default=0, help="seconds per move")
    parser.add_argument("--log", type=Path, help="a file to which each command is appended")
    parser.add_argument("--refuse", help="the prefix of the commands that get an error response")
    parser.add_argument(
        "--refuse-move", type=int, help="the index of the move in each game that gets an error response"
    )
    parser.add_argument("--black-winrate", type=float, default=0.5, help="reported by the analysing `genmove` commands")
    parser.add_argument("--config", help="ignored")
    parser.add_argument("--exit-on", help="the prefix of the commands that terminate the process")
    parser.add_argument("--known-command", action="append", default=[], help="an addition to `list_commands`")
    serve_commands(parser.parse_args())
