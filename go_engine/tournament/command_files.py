"""Finds and hashes the files on which a command's play depends: its program, and the networks that it names."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from go_engine.network import bundled

PROGRAM_NAME = "go-engine"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The code that chooses go-engine's moves, relative to the directory of the packages.
_ENGINE_SOURCE_PATTERNS = (
    *(f"go_engine/{package}/**/*.py" for package in ("core", "game", "network", "search")),
    "go_engine/engine_settings.py",
    "gtp/session.py",
)
_CLASSIC_SOURCE_PATTERN = "training/classic/*.py"
# Only known kinds of file count. An engine's log changes in every run, which would make every run a new version.
_SCRIPT_SUFFIXES = frozenset({".py", ".js", ".mjs", ".rb", ".pl", ".sh", ".bat", ".cmd", ".exe", ".jar"})
_NETWORK_SUFFIXES = frozenset({".onnx", ".pt", ".pth", ".npz", ".gz", ".bin", ".pb", ".h5", ".safetensors"})
_CONFIG_SUFFIXES = frozenset({".cfg", ".conf", ".ini", ".toml", ".yaml", ".yml"})
_INPUT_OPTION_PATTERN = re.compile(r"-w|-.*(network|model|weights?|config|book)([-_]?(file|path))?", re.IGNORECASE)


def find_program_files(command: Sequence[str]) -> list[Path]:
    """Return the executable of `command` and the scripts and executables that it names, or go-engine's source."""
    if command[0] == PROGRAM_NAME:
        patterns = [*_ENGINE_SOURCE_PATTERNS, *[_CLASSIC_SOURCE_PATTERN] * _has_option(command, "--player")]
        return [path for pattern in patterns for path in sorted(_PACKAGE_DIRECTORY.parent.glob(pattern))]
    scripts = [
        path
        for _, path in _iterate_named_files(command)
        if path.suffix.lower() in _SCRIPT_SUFFIXES or (not path.suffix and shutil.which(path.absolute()))
    ]
    return [Path(executable), *scripts] if (executable := shutil.which(command[0])) else scripts


def find_input_files(command: Sequence[str]) -> list[Path]:
    """Return the network and configuration files that `command` names."""
    paths = [
        path
        for previous_word, path in _iterate_named_files(command)
        if path.suffix.lower() in _NETWORK_SUFFIXES | _CONFIG_SUFFIXES or _INPUT_OPTION_PATTERN.fullmatch(previous_word)
    ]
    return list(dict.fromkeys(paths))


def find_default_weights(command: Sequence[str]) -> list[Path]:
    """Return the bundled files that a `go-engine` command loads because it names no others."""
    if command[0] != PROGRAM_NAME or _has_option(command, "--player"):
        return []
    paths = [] if _has_option(command, "--network") else list_bundled_networks()
    return paths if _has_option(command, "--rollout-policy") else [*paths, bundled.ROLLOUT_POLICY]


def list_bundled_networks() -> list[Path]:
    return [bundled.NETWORK, *bundled.SPECIALISTS.values()]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_program(command: Sequence[str]) -> str:
    return hashlib.sha256("".join(map(hash_file, find_program_files(command))).encode()).hexdigest()[:16]


def read_modification_times(paths: Iterable[Path]) -> dict[Path, int | None]:
    """Return None for a file that does not exist."""
    return {path: path.stat().st_mtime_ns if path.exists() else None for path in paths}


def _has_option(command: Sequence[str], option: str) -> bool:
    return any(word.partition("=")[0] == option for word in command)


def _iterate_named_files(command: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yield each existing file in the arguments, with the word before it.

    A file can be an argument, the value in `--option=FILE`, or a part of `sh -c "engine FILE"` or `a=FILE,b=1`.
    """
    words = []
    for argument in command[1:]:
        option, _, value = argument.partition("=")
        if Path(argument).is_file():
            words.append(argument)
        else:
            words += [option, value] if Path(value).is_file() else re.split(r"""[\s=,;'"]+""", argument)
    for previous_word, word in zip(["", *words], words, strict=False):
        if Path(word).is_file():
            yield previous_word, Path(word)
