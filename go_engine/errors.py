"""Errors that are reported to the user in one line."""

import sys

_EXTRA_BY_PACKAGE = {
    **dict.fromkeys(["torch", "onnx", "tensorboard", "matplotlib", "gymnasium"], "train"),
    **dict.fromkeys(["ale_py", "cv2"], "atari"),
    "ray": "cluster",
}


class UserError(Exception):
    """Invalid input or configuration. The message is one line that names the cause, printed without a traceback."""


def describe_missing_extra(error: BaseException) -> str | None:
    """Return installation instructions if `error` reports a missing optional package.

    The command passes pip a path, because the name go-engine on a package index could belong to anyone.
    """
    package = str(error.name).partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if package not in _EXTRA_BY_PACKAGE:
        return None
    command = f'{sys.executable} -m pip install ".[{_EXTRA_BY_PACKAGE[package]}]"'
    return f"this command requires {package}; to install it, run this in a clone of go-engine: {command}"
