"""Downloads a collection of games."""

import http.client
import urllib.request
from collections.abc import Callable
from pathlib import Path

from data.corpus import READ_ERRORS, read_tar
from go_engine.errors import UserError
from go_engine.storage import write_atomically

# Andries Brouwer's collection. He continues to add games, so it has no fixed checksum.
COLLECTION_URL = "https://homepages.cwi.nl/~aeb/go/games/games.tgz"
MAX_DOWNLOAD_BYTES = 2 << 30
TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 16


def download_archive(url: str, path: Path, on_progress: Callable[[int, int | None], None]) -> None:
    """Write `path` only if `url` delivers a complete tar archive. `on_progress` gets received and expected bytes."""
    if not url.lower().startswith(("https://", "http://")):
        raise UserError(f"{url}: not an http or https URL")
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, write_atomically(path) as temporary_path:
            expected_bytes, received_bytes = response.length, 0
            with temporary_path.open("wb") as file:
                while block := response.read(_BLOCK_BYTES):
                    received_bytes += file.write(block)
                    if max(received_bytes, expected_bytes or 0) > MAX_DOWNLOAD_BYTES:
                        raise UserError(f"{url}: larger than the limit of {MAX_DOWNLOAD_BYTES >> 30} GB")
                    on_progress(received_bytes, expected_bytes)
            if received_bytes < (expected_bytes or 0):
                raise UserError(
                    f"{url}: the download was interrupted after {received_bytes:,} of {expected_bytes:,} bytes; retry"
                )
            if archive_error := find_archive_error(temporary_path):
                raise UserError(f"{url}: the response is not a complete tar archive ({archive_error})")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(f"{url}: {error}") from None


def find_archive_error(path: Path) -> Exception | None:
    """Read the tar archive at `path` as `prepare` would, and return the error that this raises, if any."""
    try:
        for _ in read_tar(path):
            pass
    except (UserError, *READ_ERRORS) as error:
        return error
    return None
