"""Versioned torch files, which are written atomically and are loaded without executing code from them."""

import io
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from go_engine.errors import UserError
from go_engine.network.loader import reject_katago_network
from go_engine.storage import check_format_version, wrap_read_errors, write_file

FORMAT_VERSIONS = defaultdict(lambda: 1, checkpoint=2)  # By kind.


def save_torch_file(path: Path, kind: str, contents: dict[str, Any]) -> None:
    """Write `contents` with the keys `format`, which is "go-engine" followed by `kind`, and `version`."""
    buffer = io.BytesIO()  # Writing to a file directly, torch would report a full disk as a RuntimeError.
    torch.save({"format": f"go-engine {kind}", "version": FORMAT_VERSIONS[kind], **contents}, buffer)
    write_file(path, buffer.getbuffer())


def load_torch_file(path: Path, kind: str) -> dict[str, Any]:
    """Raise UserError if the file is missing, corrupt, of another `kind` or of a newer version."""
    reject_katago_network(path)
    with wrap_read_errors(path, kind):
        contents: dict[str, Any] = torch.load(_read_verified_archive(path), map_location="cpu", weights_only=True)
        stored_format = contents["format"]
        if stored_format != f"go-engine {kind}":
            if not stored_format.startswith("go-engine "):
                raise ValueError
            raise UserError(f"{path}: a {stored_format} file, not a go-engine {kind} file")
        check_format_version(path, contents["version"], FORMAT_VERSIONS[kind])
        return contents


def _read_verified_archive(path: Path) -> io.BytesIO:
    """Return a copy of the archive made by zipfile, which verifies the CRCs that torch writes but never checks."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w") as target:
        for member in source.infolist():
            if member.compress_type != zipfile.ZIP_STORED:  # torch never compresses, and the size would be unbounded.
                raise ValueError
            target.writestr(member.filename, source.read(member))
    buffer.seek(0)
    return buffer
