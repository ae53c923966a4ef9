"""Paths, position builders and process runners that several test modules share."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from go_engine.core.grid import BLACK, WHITE, make_point, pack_move
from go_engine.game.coordinates import format_point, parse_point
from go_engine.game.game import Game
from go_engine.game.rules import CHINESE
from go_engine.search.settings import SearchLimits
from go_engine.sgf import read_first_game

CASES_DIRECTORY = Path(__file__).parent / "cases"
RELEASED_DIRECTORY = Path(__file__).parent / "released/1"
PROGRAM = shutil.which("go-engine", path=sysconfig.get_path("scripts"))


def parse_diagram(text, to_move=BLACK, komi=7.5, rules=CHINESE):
    """Return a game with the setup stones in `text`: whitespace-separated rows, top first, X for Black, O for White."""
    rows = text.split()[::-1]
    game = Game(len(rows), komi, rules)
    colours = {"X": BLACK, "O": WHITE}
    stones = [
        pack_move(colours[symbol], make_point(row, column))
        for row, symbols in enumerate(rows)
        for column, symbol in enumerate(symbols)
        if symbol in colours
    ]
    game.set_initial_position(stones, to_move)
    return game


def parse_vertex(vertex):
    return parse_point(vertex, 19)


def format_vertices(points):
    return sorted(format_point(point) for point in points)


def play_random_game(size, seed, move_count, rules=CHINESE):
    """Return a game of uniformly random legal moves. It passes only when no other move is legal."""
    random = np.random.default_rng(seed)
    game = Game(size, rules=rules)
    for _ in range(move_count):
        legal_moves = np.flatnonzero(game.get_legal_move_mask())
        game.play(int(random.choice(legal_moves[1:] if len(legal_moves) > 1 else legal_moves)))
    return game


def load_rules_case(name, rules=CHINESE):
    return Game.from_record(read_first_game(CASES_DIRECTORY / "rules" / name)[0], rules)


def search_position(search, game, visits, restrictions=()):
    search.set_root(game, restrictions)
    search.run(SearchLimits(visits))
    return search.get_analysis()


def run_program(*arguments, **options):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300, **options)


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options)


def require_program(path, name):
    """Return `path`. If it is empty, skip the test, or fail it when the CI environment variable is set."""
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
