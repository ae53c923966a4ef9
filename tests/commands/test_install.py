"""Behaviour on a user's machine: missing extras, a missing cache, start-up imports and privacy."""

import os
import shutil
import subprocess

import pytest

from go_engine.cli import COMMANDS
from go_engine.storage import get_cache_directory
from tests.helpers import require_program, run_python
from tests.stress import privacy


def test_play_opens_no_socket_and_leaves_no_file(position_evaluator, tmp_path):
    require_program(shutil.which("strace") and shutil.which("unshare"), "strace or unshare")
    has_namespaces = subprocess.run([*privacy.NETWORK_ISOLATION_PREFIX, "true"]).returncode == 0
    require_program(has_namespaces, "support for network namespaces")
    assert privacy.is_control_detected(tmp_path)
    assert privacy.find_command_leaks("play --size 5 --visits 4 --threads 1 < c3; save out/game.sgf", tmp_path) == []
    assert ";W[" in (tmp_path / "out/game.sgf").read_text()


def test_privacy_check_covers_every_command_except_fetch():
    assert {command_line.split()[0] for command_line in privacy.COMMAND_LINES} == set(COMMANDS) - {"fetch"}


def test_training_libraries_use_go_engine_cache_directory():
    variables = "MPLCONFIGDIR", "TORCHINDUCTOR_CACHE_DIR"
    code = f"import os, training.commands\nfor name in {variables}: print(os.path.dirname(os.environ[name]))"
    environment = {name: value for name, value in os.environ.items() if name not in variables}
    assert run_python(code, env=environment).stdout.splitlines() == [str(get_cache_directory())] * 2


def test_warmup_json_keys_are_stable(position_evaluator, run_json):
    assert list(run_json("warmup")) == ["seconds"]


@pytest.mark.parametrize("error_type", [RuntimeError, PermissionError])
def test_warmup_fails_without_cache_directory(error_type, position_evaluator, monkeypatch, run_expecting_error):
    def raise_error(*args, **kwargs):
        raise error_type

    monkeypatch.setattr("platformdirs.user_cache_path", raise_error)
    assert get_cache_directory("kernels") is None
    assert "XDG_CACHE_HOME" in run_expecting_error("warmup")


def test_train_names_missing_extra():
    code = "import sys; sys.modules['torch'] = None; from go_engine.cli import main; main(['train', 'rollout'])"
    assert '".[train]"' in run_python(code).stderr


def test_gtp_names_extra_that_cuda_requires():
    code = "import sys; sys.modules['torch'] = None; from go_engine.cli import main; main(['gtp', '--device', 'cuda'])"
    assert '".[train]"' in run_python(code, input="genmove b\n").stdout


def test_gtp_parses_its_options_without_slow_imports():
    code = "import sys; from go_engine.cli import parse_command_line; parse_command_line(['gtp']); print(*sys.modules)"
    modules = set(run_python(code).stdout.split())
    assert "gtp.server" in modules
    assert not modules & {"numpy", "numba", "rich", "filelock", "jinja2", "onnx", "training", "data"}
