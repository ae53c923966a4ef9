"""`go-engine fetch`: download a tar archive of SGF files."""

from pathlib import Path
from typing import Annotated

from data.download import COLLECTION_URL, download_archive, find_archive_error
from go_engine.console import create_progress_bar, print_report
from go_engine.errors import UserError
from go_engine.settings import JsonFlag, Option, Settings
from go_engine.storage import check_output_path


class FetchSettings(Settings, frozen=True, kw_only=True):
    url: Annotated[str, Option("a tar archive of SGF files")] = COLLECTION_URL
    output_path: Annotated[Path, Option("the file to write", "FILE", name="out")] = Path("runs/games.tgz")
    force: Annotated[bool, Option("download and overwrite even if the file exists")] = False
    json: JsonFlag = False


SETTINGS = FetchSettings


def run(settings: FetchSettings) -> None:
    path = settings.output_path
    needs_download = settings.force or not path.is_file()
    if needs_download:
        check_output_path(path, None, settings.force)
        with create_progress_bar() as progress_bar:
            task = progress_bar.add_task(settings.url, total=None)
            download_archive(
                settings.url, path, lambda completed, total: progress_bar.update(task, completed=completed, total=total)
            )
    elif archive_error := find_archive_error(path):
        raise UserError(f"{path}: exists, and is not a complete tar archive ({archive_error}); --force overwrites it")
    byte_count = path.stat().st_size
    lines = [
        f"{path}: {byte_count / 1e6:.1f} MB" + ("" if needs_download else ", already exists (--force replaces it)")
    ]
    if settings.url == COLLECTION_URL:
        lines.append("These games were collected by Andries Brouwer: https://homepages.cwi.nl/~aeb/go/games/")
    lines.append(f'Next: go-engine prepare "{path}" --out runs/games.h5')
    print_report(
        settings.json, {"file": str(path), "bytes": byte_count, "downloaded": needs_download}, "\n".join(lines)
    )
