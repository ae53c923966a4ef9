import json
import shutil
from pathlib import Path

import pytest

from go_engine.cli import main
from go_engine.game.game import Game
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import load_bundled_evaluator
from go_engine.search.settings import ResignationSettings, SearchLimits, SearchSettings
from go_engine.search.warmup import warm_up_kernels
from go_engine.sgf import build_sgf_game
from tests.browser import browser, open_page  # noqa: F401
from tests.helpers import require_program
from tests.ray_cluster import ray_address  # noqa: F401


@pytest.fixture(scope="session")
def position_evaluator():
    """The evaluator of the bundled network. Requesting it also compiles the kernels."""
    evaluator = load_bundled_evaluator()
    warm_up_kernels(evaluator)
    return evaluator


@pytest.fixture(scope="session")
def make_engine(position_evaluator):
    def build_engine(visits=50, level=10, resignation=None, seed=1, **search_parameters):
        search_settings = SearchSettings(**{"tree_megabytes": 8} | search_parameters)
        resignation = resignation or ResignationSettings(0)
        return Engine(position_evaluator, search_settings, SearchLimits(visits), level, resignation, seed)

    return build_engine


@pytest.fixture(scope="session")
def gnugo_command():
    program = require_program(shutil.which("gnugo") or shutil.which("gnugo", path="/usr/games"), "GNU Go")
    return [program, "--mode", "gtp", "--level", "1", "--chinese-rules", "--positional-superko", "--seed", "1"]


@pytest.fixture(scope="session")
def katago_program():
    return Path(require_program(shutil.which("katago"), "KataGo"))


@pytest.fixture(scope="session")
def generated_games_directory(tmp_path_factory, make_engine):
    """A directory of 150 short 9x9 games of the engine against itself."""
    directory = tmp_path_factory.mktemp("games")
    engine = make_engine(level=4)
    for game_index in range(150):
        game = Game(9)
        for _ in range(24):
            game.play(engine.choose_move(game))
        record = game.to_record()
        record.properties["RE"] = "W+R" if game_index % 2 else "B+2.5"
        (directory / f"{game_index}.sgf").write_bytes(build_sgf_game(record).serialise())
    return directory


@pytest.fixture(scope="session")
def generated_dataset(generated_games_directory):
    path = generated_games_directory.parent / "generated.h5"
    assert main(["prepare", str(generated_games_directory), "--out", str(path)]) == 0
    return path


@pytest.fixture
def run_json(capsys):
    """A function that runs a command with --json, asserts that it succeeds, and returns its output."""

    def run_command(*arguments):
        capsys.readouterr()
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_command


@pytest.fixture
def run_expecting_error(capsys):
    """A function that runs a command, asserts that it fails with one line on stderr, and returns that line."""

    def run_command(*arguments):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == 1
        (error_line,) = capsys.readouterr().err.splitlines()
        return error_line

    return run_command
