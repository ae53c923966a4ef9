"""Checks that an edit to a kernel invalidates the cached code of all its callers."""

import importlib
import inspect
from pathlib import Path

import pytest

from go_engine.core import jit

SOURCES = sorted(Path(jit.__file__).parent.glob("*.py"))


@pytest.mark.parametrize("source_path", SOURCES, ids=lambda path: path.stem)
def test_dependencies_include_the_source_of_every_imported_function_and_module(source_path):
    values = vars(importlib.import_module(f"go_engine.core.{source_path.stem}")).values()
    modules = {inspect.getmodule(getattr(value, "py_func", value)) for value in values}
    imported_sources = {Path(getattr(module, "__file__", None) or "") for module in modules}
    assert imported_sources & set(SOURCES) <= jit.find_dependencies(source_path)


def test_dependencies_are_transitive_and_omit_unrelated_modules():
    names = {path.stem for path in jit.find_dependencies(SOURCES[0].with_stem("inference"))}
    assert "winograd" in names
    assert "rollout" not in names


def test_kernel_outside_the_package_depends_on_all_its_sources():
    assert jit.find_dependencies(Path(__file__)) == {Path(__file__), *SOURCES}
