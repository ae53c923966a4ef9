"""File handling shared by all commands: overwrite checks, atomic writes, locks, read errors and the cache."""

import errno
import hashlib
import json
import mmap
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from go_engine.errors import UserError

PARTIAL_SUFFIX = ".go-engine-partial"
LOCK_NAME = ".lock"
_WRITER_LOCK_PATTERN = re.compile(r"[0-9a-f]{32}\.lock")


def compute_job_id(command: str, parameters: Mapping[str, object]) -> str:
    """Return the identifier that a command embeds in its output, so that `check_output_path` recognises the file."""
    description = json.dumps([command, parameters], sort_keys=True, default=str)
    return f"go-engine-job-{hashlib.sha256(description.encode()).hexdigest()[:16]}"


def check_output_path(path: Path, job_id: str | None, force: bool) -> None:
    """Raise UserError if `path` cannot be written, or if it exists, does not contain `job_id`, and `force` is false."""
    if path.is_dir():
        raise UserError(f"{path}: is a directory, so the output file cannot be written there")
    ancestor = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)):
        raise UserError(f"{path}: cannot be written, because {ancestor} is not a writable directory")
    if os.path.lexists(path) and not force and not (job_id and _contains_job_id(path, job_id)):
        raise UserError(
            f"{path}: already exists and is not the output of this job; choose another path, or pass --force"
        )


def _contains_job_id(path: Path, job_id: str) -> bool:
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(job_id.encode()) >= 0


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds.

    The temporary file is in a directory named after `path`, so the next write finds what a killed process left.
    The writer locks a file beside it, which shows other processes that it is still in use.
    """
    if path.is_symlink():  # The rename would replace the link, and leave its target out of date.
        path = path.resolve()
    temporary_directory = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    lock_path = temporary_directory / f"{secrets.token_hex(16)}.lock"
    temporary_path = lock_path.with_suffix("")
    with _report_full_disk(path):
        _remove_abandoned_files(temporary_directory)
        try:
            temporary_directory.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(lock_path):
                yield temporary_path
                with temporary_path.open("r+b") as file:
                    os.fsync(file.fileno())
                temporary_path.replace(path)
                _sync_directory(path.parent)
        finally:
            with suppress(OSError):  # rmdir fails while another writer uses the directory.
                temporary_path.unlink(missing_ok=True)
                lock_path.unlink(missing_ok=True)
                temporary_directory.rmdir()


def write_file(path: Path, contents: bytes | memoryview) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(contents)


@contextmanager
def write_pair_atomically(first_path: Path, last_path: Path) -> Iterator[tuple[Path, Path]]:
    """Write two related files so that, whenever `last_path` exists, `first_path` is from the same write."""
    with write_atomically(last_path) as last_temporary_path, write_atomically(first_path) as first_temporary_path:
        yield first_temporary_path, last_temporary_path
        last_path.resolve().unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock the directory of a resumable run, and remove the temporary files that its killed invocations left."""
    try:
        with _report_full_disk(directory), _acquire_directory_lock(directory):
            for pattern in f".*{PARTIAL_SUFFIX}", f"*/.*{PARTIAL_SUFFIX}":
                for temporary_directory in list(directory.glob(pattern)):
                    _remove_abandoned_files(temporary_directory)
            yield
    except KeyboardInterrupt as interruption:
        raise KeyboardInterrupt(str(interruption) or f"stopped; the same command resumes from {directory}") from None


def _acquire_directory_lock(directory: Path) -> AbstractContextManager[object]:
    directory.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(directory / LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{directory}: another run is using this directory") from None


def _remove_abandoned_files(temporary_directory: Path) -> None:
    """Delete the temporary files of `write_atomically` that no process has locked. All other files remain."""
    for lock_path in list(temporary_directory.glob("*.lock")):
        if _WRITER_LOCK_PATTERN.fullmatch(lock_path.name):
            with suppress(OSError):  # This includes filelock.Timeout, which means that the writer is alive.
                with filelock.FileLock(lock_path).acquire(blocking=False):
                    lock_path.with_suffix("").unlink(missing_ok=True)
                lock_path.unlink(missing_ok=True)
    with suppress(OSError):  # rmdir fails if the directory is absent or still holds files.
        temporary_directory.rmdir()


@contextmanager
def _report_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UserError(f"{path}: the disk is full; free some space and repeat the command") from None


def _sync_directory(directory: Path) -> None:
    """Without this, a power failure could undo a rename but keep the deletions and log lines that depend on it."""
    with suppress(OSError):  # Windows and some network file systems cannot sync a directory.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def wrap_read_errors(path: Path | str, kind: str) -> Iterator[None]:
    """Convert errors in the block to a UserError that names `path`. Corrupt input makes libraries raise any class."""
    if isinstance(path, Path) and not path.exists():
        raise UserError(f"{path}: no such {kind} file")
    try:
        yield
    except (UserError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"{path}: corrupt, or not a go-engine {kind} file ({type(error).__name__})") from error


def check_format_version(path: Path | str, stored_version: int, supported_version: int) -> None:
    if stored_version > supported_version:
        raise UserError(f"{path}: made by a newer go-engine (format {stored_version})")


def get_cache_directory(*parts: str) -> Path | None:
    """Create and return a directory in the user's cache. Returns None if there is no writable home directory."""
    try:
        directory = platformdirs.user_cache_path("go-engine", appauthor=False).joinpath(*parts)
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except (OSError, RuntimeError):
        return None
    return directory
