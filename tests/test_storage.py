import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from go_engine.errors import UserError
from go_engine.storage import (
    PARTIAL_SUFFIX,
    check_output_path,
    compute_job_id,
    lock_directory,
    write_atomically,
    write_file,
)

WRITER_SCRIPT = """
import sys
from contextlib import ExitStack
from pathlib import Path
from go_engine.storage import write_atomically

with ExitStack() as stack:
    for name in sys.argv[1:]:
        stack.enter_context(write_atomically(Path(name))).write_text("from the other process")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_writer_process(*paths):
    """Yield a process that is in the middle of writing `paths`. It completes the writes when the block ends."""
    with Popen([sys.executable, "-c", WRITER_SCRIPT, *paths], stdin=PIPE, stdout=PIPE) as process:
        process.stdout.readline()
        yield process


def list_tree(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.name != ".lock")


def test_next_write_removes_files_of_killed_writer(tmp_path):
    with start_writer_process(tmp_path / "a") as process:
        process.kill()
    assert len(list_tree(tmp_path)) == 3
    write_file(tmp_path / "a", b"complete")
    assert list_tree(tmp_path) == ["a"]


def test_directory_lock_removes_files_of_killed_writer(tmp_path):
    with start_writer_process(tmp_path / "a", tmp_path / "replay/b") as process:
        process.kill()
    with lock_directory(tmp_path):
        assert list_tree(tmp_path) == ["replay"]


def test_live_writer_survives_cleanup_and_concurrent_write(tmp_path):
    paths = tmp_path / "a", tmp_path / "downloads/b"
    with start_writer_process(*paths) as process, lock_directory(tmp_path):
        write_file(tmp_path / "a", b"from this process")
    assert process.returncode == 0
    assert [path.read_text() for path in paths] == ["from the other process"] * 2
    assert list_tree(tmp_path) == ["a", "downloads", "downloads/b"]


def test_cleanup_keeps_files_that_go_engine_did_not_write(tmp_path):
    names = ".a.partial", ".b.partial/123", "notes/.c.partial", f".a{PARTIAL_SUFFIX}/d", f".a{PARTIAL_SUFFIX}/d.lock"
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("user data")
    with lock_directory(tmp_path):
        write_file(tmp_path / "a", b"")
        write_file(tmp_path / "b", b"")
    assert all((tmp_path / name).read_text() == "user data" for name in names)


@pytest.mark.skipif(sys.platform != "linux", reason="requires /dev/full")
def test_full_disk_is_reported_and_keeps_previous_file(tmp_path):
    (tmp_path / "a").write_text("previous")
    with pytest.raises(UserError, match="a: the disk is full"), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("incomplete")
        Path("/dev/full").write_text("remainder")
    assert (list_tree(tmp_path), (tmp_path / "a").read_text()) == (["a"], "previous")


def test_locked_directory_rejects_second_run(tmp_path):
    with lock_directory(tmp_path), pytest.raises(UserError, match="another run"), lock_directory(tmp_path):
        pass


def test_job_id_format_is_stable():
    assert compute_job_id("prepare", {"b": [1], "a": Path("x")}) == "go-engine-job-cd48470a517ea6f5"


def test_only_output_of_same_job_is_replaced_without_force(tmp_path):
    path, job_id = tmp_path / "out.html", compute_job_id("review", {"game": 1})
    check_output_path(path, job_id, force=False)
    path.write_text(f"<meta content={job_id}>")
    check_output_path(path, job_id, force=False)
    for contents in "", "user data", compute_job_id("review", {"game": 2}):
        path.write_text(contents)
        with pytest.raises(UserError, match=r"out\.html: already exists.*--force"):
            check_output_path(path, job_id, force=False)
        check_output_path(path, job_id, force=True)


def test_unwritable_output_path_is_rejected_despite_force(tmp_path):
    (tmp_path / "file").touch()
    for path, expected_message in (tmp_path, "is a directory"), (tmp_path / "file/new/a", "not a writable directory"):
        with pytest.raises(UserError, match=expected_message):
            check_output_path(path, None, force=True)
    check_output_path(tmp_path / "new/a", None, force=False)
    assert list_tree(tmp_path) == ["file"]


def test_lock_removes_a_temporary_directory_that_a_kill_left_empty(tmp_path):
    temporary_directory = tmp_path / f".final.onnx{PARTIAL_SUFFIX}"
    temporary_directory.mkdir()
    with lock_directory(tmp_path):
        assert not temporary_directory.exists()


def test_write_through_a_symbolic_link_updates_its_target(tmp_path):
    target, link = tmp_path / "games.h5", tmp_path / "link.h5"
    target.write_bytes(b"old")
    link.symlink_to(target)
    write_file(link, b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
