"""Runs the manual's examples, and checks how the package imports."""

import doctest
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import run_python

PAGE = Path(__file__).parents[2] / "docs/python.md"


@pytest.fixture
def shadowing_directory(tmp_path):
    for name in "data", "gtp", "training":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported the module of the user')")
    return tmp_path


def test_manual_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(PAGE), False, optionflags=doctest.NORMALIZE_WHITESPACE, encoding="utf-8")
    assert results.attempted > 15
    assert results.failed == 0


def test_import_loads_no_heavy_library():
    code = "import sys, go_engine; print(dir(go_engine), {'numpy', 'numba', 'rich'} & set(sys.modules))"
    output = run_python(code).stdout
    assert "'Engine'" in output
    assert output.endswith("set()\n")


def test_api_works_beside_modules_with_the_names_of_packages(shadowing_directory, position_evaluator):
    code = (
        "import sys, go_engine; print(go_engine.Engine().analyze(go_engine.Game(5), 3).visits, 'torch' in sys.modules)"
    )
    assert run_python(code, cwd=shadowing_directory).stdout == "3 False\n"


@pytest.mark.parametrize("command", ["fetch", "gtp"])
def test_module_entry_point_works_beside_modules_with_the_names_of_packages(command, shadowing_directory):
    arguments = [sys.executable, "-m", "go_engine", command, "--help"]
    assert f"go-engine {command}" in subprocess.check_output(arguments, cwd=shadowing_directory, text=True)
