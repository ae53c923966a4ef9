"""Reads SGF files from directories and archives."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from go_engine.errors import UserError
from go_engine.sgf.discovery import convert_read_error, find_files, has_suffix
from go_engine.sgf.parser import MAX_FILE_BYTES, check_file_size

TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2")
_ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_NESTED_ARCHIVE_MESSAGE = "an archive inside an archive; extract it and pass it as a source"
MAX_UNPACKED_BYTES = 64 << 30
MAX_MEMBER_COUNT = 10_000_000
# zipfile raises RuntimeError for a password or an unknown compression, and ValueError for a corrupt name or offset.
READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
)
# tarfile can decompress by itself, but it stops before the end of the stream, where the checksum is.
_OPENER_BY_MAGIC: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_BLOCK_BYTES = 1 << 20

SgfFile = tuple[str, bytes | UserError]  # The name of a file, and its contents or the error that prevented reading it.


def read_sgf_files(sources: Iterable[Path]) -> Iterator[SgfFile]:
    """Yield the SGF files in `sources`, each of which is an SGF file, an archive or a directory."""
    for source in sources:
        yield from _read_directory(source) if source.is_dir() else _read_file(source)


def _read_directory(root: Path) -> Iterator[SgfFile]:
    for path, error in find_files(root, ".sgf", *_ARCHIVE_SUFFIXES):
        yield from [(str(path), error)] if error else _read_file(path)


def _read_file(path: Path) -> Iterator[SgfFile]:
    try:
        if has_suffix(path.name, ".zip"):
            yield from _read_zip(path)
        elif has_suffix(path.name, *TAR_SUFFIXES):
            yield from read_tar(path)
        else:
            with path.open("rb") as file:
                yield str(path), _read_contents(file, path.stat().st_size)
    except UserError as error:
        yield str(path), error
    except READ_ERRORS as error:
        yield str(path), convert_read_error(error)


def _read_contents(file: IO[bytes], byte_count: int) -> bytes | UserError:
    try:
        check_file_size(byte_count)
    except UserError as error:
        return error
    return file.read(byte_count or MAX_FILE_BYTES + 1)  # A pipe reports a size of 0.


def _check_archive_limits(member_count: int, unpacked_bytes: int) -> None:
    if member_count > MAX_MEMBER_COUNT:
        raise UserError(f"more than the limit of {MAX_MEMBER_COUNT:,} files in one archive")
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise UserError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")


def _read_zip(path: Path) -> Iterator[SgfFile]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _check_archive_limits(len(members), sum(member.file_size for member in members))
        for member in members:
            if has_suffix(member.filename, ".sgf"):
                try:
                    with archive.open(member) as file:
                        yield f"{path}/{member.filename}", _read_contents(file, member.file_size)
                except READ_ERRORS as error:
                    yield f"{path}/{member.filename}", convert_read_error(error)
            elif has_suffix(member.filename, *_ARCHIVE_SUFFIXES):
                yield f"{path}/{member.filename}", UserError(_NESTED_ARCHIVE_MESSAGE)


def read_tar(path: Path) -> Iterator[SgfFile]:
    """Yield the SGF files in a tar archive. Raises UserError for an exceeded limit, or one of READ_ERRORS.

    The members before a truncation or a limit are yielded. A checksum error can affect any member, so then none is.
    """
    with path.open("rb") as file:
        decompressing_opener = _OPENER_BY_MAGIC.get(file.read(3))
    if decompressing_opener:
        with decompressing_opener(path) as stream, suppress(EOFError):  # The second pass reports a truncation.
            stream.seek(MAX_UNPACKED_BYTES)  # Seeking decompresses the stream, which verifies its checksum.
    # With stream=True, tarfile does not retain the header of every member.
    with (decompressing_opener or open)(path, "rb") as stream, tarfile.TarFile(fileobj=stream, stream=True) as archive:
        for member_count, member in enumerate(iter(archive.next, None), 1):
            _check_archive_limits(member_count, member.offset_data + member.size)
            if member.isfile() and has_suffix(member.name, ".sgf") and (member_file := archive.extractfile(member)):
                yield f"{path}/{member.name}", _read_contents(member_file, member.size)
            elif member.isfile() and has_suffix(member.name, *_ARCHIVE_SUFFIXES):
                yield f"{path}/{member.name}", UserError(_NESTED_ARCHIVE_MESSAGE)
        # tarfile stops silently at a missing or corrupt header. In a complete archive, zero padding follows.
        if set(stream.read(_BLOCK_BYTES)) != {0}:
            raise tarfile.ReadError("the archive is truncated or corrupt")
