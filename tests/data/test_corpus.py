import errno
import gzip
import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from data import corpus
from go_engine.errors import UserError
from go_engine.sgf.parser import MAX_FILE_BYTES
from tests.data.archives import MEMBER_BYTES, build_gzip_with_wrong_crc, build_tar

GAME = b"(;SZ[9];B[aa];W[bb])"


def write_games(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(GAME)


def read_source(source):
    """Return the base names of the files that were read, and the error message of each other name."""
    files = list(corpus.read_sgf_files([source]))
    errors = {Path(name).name: str(contents) for name, contents in files if isinstance(contents, UserError)}
    return [Path(name).name for name, contents in files if isinstance(contents, bytes)], errors


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "xztar", "bztar"])
def test_archive_gives_same_files_as_directory(archive_format, tmp_path):
    write_games(tmp_path / "games", "a.sgf", "b/c.SGF", "._a.sgf", "notes.txt")
    archive_path = Path(shutil.make_archive(tmp_path / "gämes", archive_format, tmp_path / "games"))
    for source in archive_path, tmp_path / "games":
        files = {Path(name).name: contents for name, contents in corpus.read_sgf_files([source])}
        assert files == {"a.sgf": GAME, "c.SGF": GAME}


def test_symlinked_directories_are_read_once_in_sorted_order(tmp_path):
    write_games(tmp_path, "games/a.sgf", "games/z.sgf", "external/b.sgf", "unrelated.sgf")
    links = {"games/link": "external", "games/second-link": "external", "external/cycle": "games", "games/up": "."}
    for link, target in (links | {"games/broken": "absent"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    names, errors = read_source(tmp_path / "games")
    assert names == ["a.sgf", "b.sgf", "z.sgf"]
    assert set(errors) == {"broken", "up"}


def test_unreadable_directory_is_reported(tmp_path, monkeypatch):
    write_games(tmp_path, "private/a.sgf", "public/b.sgf")
    original_iterdir = Path.iterdir

    def deny_private_directory(directory):  # File modes would not restrict a test that runs as root.
        if directory.name == "private":
            raise PermissionError(errno.EACCES, "Permission denied")
        return original_iterdir(directory)

    monkeypatch.setattr(Path, "iterdir", deny_private_directory)
    assert read_source(tmp_path) == (["b.sgf"], {"private": "cannot be read: Permission denied"})


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("extra_bytes", [0, 100, tarfile.BLOCKSIZE + 5])
def test_truncated_tar_is_reported_and_complete_members_are_kept(extra_bytes, is_compressed, tmp_path):
    contents = build_tar()[: 2 * MEMBER_BYTES + extra_bytes]
    (tmp_path / "games.tgz").write_bytes(gzip.compress(contents) if is_compressed else contents)
    names, errors = read_source(tmp_path)
    assert (names, list(errors)) == (["aa.sgf", "bb.sgf"], ["games.tgz"])


def test_truncated_gzip_is_reported_and_complete_members_are_kept(tmp_path):
    (tmp_path / "games.tgz").write_bytes(gzip.compress(build_tar())[:-4])
    names, errors = read_source(tmp_path)
    assert (names, list(errors)) == (["aa.sgf", "bb.sgf", "cc.sgf"], ["games.tgz"])


def test_gzip_with_wrong_crc_gives_no_games(tmp_path):
    (tmp_path / "games.tgz").write_bytes(build_gzip_with_wrong_crc())
    names, errors = read_source(tmp_path)
    assert names == []
    assert "CRC" in errors["games.tgz"]


def test_corrupt_zip_member_does_not_affect_others(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for point in "aa", "bb", "cc":
            archive.writestr(f"{point}.sgf", f"(;SZ[9];B[{point}])")
    (tmp_path / "games.zip").write_bytes(buffer.getvalue().replace(b"B[bb]", b"B[xx]"))
    names, errors = read_source(tmp_path)
    assert (names, list(errors)) == (["aa.sgf", "cc.sgf"], ["bb.sgf"])


def test_zip_with_corrupt_member_name_is_skipped(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("é.sgf", GAME)
    (tmp_path / "games.zip").write_bytes(buffer.getvalue().replace("é".encode(), b"\xff\xff"))
    assert "cannot be read" in read_source(tmp_path)[1]["games.zip"]


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar"])
@pytest.mark.parametrize(
    ("limit_name", "expected_message"), [("MAX_MEMBER_COUNT", "files in one"), ("MAX_UNPACKED_BYTES", "unpacks to")]
)
def test_oversized_archive_is_rejected(archive_format, limit_name, expected_message, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, limit_name, 2)
    write_games(tmp_path / "games", "a.sgf", "b.sgf", "c.sgf")
    archive_path = Path(shutil.make_archive(tmp_path / "games", archive_format, tmp_path / "games"))
    assert expected_message in read_source(archive_path)[1][archive_path.name]


def test_oversized_file_is_rejected(tmp_path):
    with (tmp_path / "huge.sgf").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "64 MB" in read_source(tmp_path)[1]["huge.sgf"]


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_nested_archive_is_reported(tmp_path, archive_format):
    (tmp_path / "contents").mkdir()
    (tmp_path / "contents" / "inner.zip").write_bytes(b"")
    archive_path = shutil.make_archive(str(tmp_path / "outer"), archive_format, tmp_path / "contents")
    ((name, error),) = corpus.read_sgf_files([Path(archive_path)])
    assert name.endswith("inner.zip")
    assert "an archive inside an archive" in str(error)
