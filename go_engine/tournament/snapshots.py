"""Expands a player whose `network` is a glob pattern into one player for each matching file."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from go_engine.console import sanitise_text
from go_engine.errors import UserError
from go_engine.tournament.versions import SnapshotPosition

_WILDCARD_PATTERN = re.compile(r"[*?[]")
_STEP_PATTERN = re.compile(r"step-(\d{1,18})")  # the stem of a training run's snapshot


class PlayerEntry(NamedTuple):
    name: str
    table_name: str
    options: Mapping[str, Any]
    snapshot: SnapshotPosition | None = None


def expand_network_pattern(table_name: str, options: Mapping[str, Any], directory: Path) -> list[PlayerEntry]:
    """Return the players of one table, with snapshots in the order of their steps. Paths start at `directory`.

    A player's name consists of `table_name` and the parts of its path that have wildcards in the pattern, so it does
    not depend on which other files match.
    """
    pattern = options.get("network")
    if not (isinstance(pattern, str) and _WILDCARD_PATTERN.search(pattern)) or (directory / pattern).is_file():
        return [PlayerEntry(table_name, table_name, options)]
    *directory_patterns, file_pattern = Path(pattern).parts
    entries = []
    for match in sorted(glob.glob(pattern, root_dir=directory)):  # noqa: PTH207 It may be absolute.
        path = Path(match)
        parts = zip(path.parts, directory_patterns, strict=False)
        run_name = " ".join([table_name, *(part for part, part_pattern in parts if part != part_pattern)])
        name, snapshot = run_name if path.name == file_pattern else f"{run_name} {path.stem}", None
        if step_match := _STEP_PATTERN.fullmatch(path.stem):
            snapshot = SnapshotPosition(sanitise_text(run_name), int(step_match[1]))
            name = f"{run_name} step {snapshot.step}"
        entries.append(PlayerEntry(name, table_name, {**options, "network": match}, snapshot))
    if not entries:
        raise UserError(f"no file matches the pattern {pattern!r}")
    return sorted(
        entries, key=lambda entry: (entry.snapshot.run_name, entry.snapshot.step) if entry.snapshot else ("", 0)
    )
