"""Finding game files in a directory tree."""

import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from go_engine.errors import UserError


def find_files(root: Path, *suffixes: str) -> Iterator[tuple[Path, UserError | None]]:
    """Yield each file under `root` that has one of `suffixes`, and each path that cannot be read, with its error.

    The traversal is depth first in sorted order. Symbolic links are followed, and each directory is read once.
    """
    pending_paths = [root]
    visited_directories: set[Path] = set()
    while pending_paths:
        path = pending_paths.pop()
        try:
            if not stat.S_ISDIR(path.stat().st_mode):  # Unlike is_dir, stat reports broken links and denied access.
                if has_suffix(path.name, *suffixes):
                    yield path, None
            elif (directory := path.resolve()) in root.resolve().parents:
                yield path, UserError(f"a symbolic link to a directory that contains {root}")
            elif directory not in visited_directories:
                visited_directories.add(directory)
                pending_paths += sorted(path.iterdir(), reverse=True)
        except OSError as error:
            yield path, convert_read_error(error)


def has_suffix(name: str, *suffixes: str) -> bool:
    # macOS adds a "._NAME" file of attributes for each file that it archives.
    return name.lower().endswith(suffixes) and not PurePosixPath(name).name.startswith("._")


def convert_read_error(error: Exception) -> UserError:
    description = getattr(error, "strerror", None) or str(error)
    return UserError(f"cannot be read: {' '.join(description.split())}")
