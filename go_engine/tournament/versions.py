"""The versions of players: what identifies one, how stored and configured players are matched, and their labels."""

from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple
from unicodedata import normalize

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from go_engine.console import sanitise_text
from go_engine.errors import UserError
from go_engine.tournament.command_files import PROGRAM_NAME

CURRENT, SUPERSEDED, WITHDRAWN = "current", "superseded", "withdrawn"


class FileDigest(Struct, frozen=True):
    name: str = field(name="name")
    sha256: str = field(name="sha256")


class ProgramVersion(Struct, frozen=True):
    digest: str = field(name="digest")  # of the executable and its scripts, or of go-engine's source
    gtp_name: str = field(name="name")
    gtp_version: str = field(name="version")


class SnapshotPosition(Struct, frozen=True):
    run_name: str = field(name="run")
    step: Annotated[int, Meta(ge=0, lt=10**18)] = field(name="step")


class PlayerVersion(Struct, frozen=True):
    """A player as state.jsonl stores it. Format version 1 has only `name` and `digest`, so the others can be None."""

    name: str = field(name="name")
    digest: str = field(name="digest")  # `PlayerConfig.digest`
    command: str | None = field(name="command", default=None)
    files: tuple[FileDigest, ...] | None = field(name="files", default=None)
    program: ProgramVersion | None = field(name="program", default=None)
    snapshot: SnapshotPosition | None = field(name="snapshot", default=None)

    @property
    def is_go_engine(self) -> bool:
        return (self.command or "").startswith(f"{PROGRAM_NAME} ")

    def is_same_version(self, other: "PlayerVersion", compares_programs: bool = True) -> bool:
        """Compare everything that affects play, and no name.

        A value that was not recorded equals any value, except that go-engine's own program has changed since then.
        """
        if self.digest != other.digest:
            return False
        has_known_change = (self.program and other.program) or self.is_go_engine or other.is_go_engine
        if compares_programs and self.program != other.program and has_known_change:
            return False
        if self.files is None or other.files is None:
            return True
        return [file.sha256 for file in self.files] == [file.sha256 for file in other.files]


class PlayerRow(NamedTuple):
    """A player in the standings."""

    stored_index: int
    version: PlayerVersion
    label: str
    status: str  # CURRENT, SUPERSEDED or WITHDRAWN


def find_anchor_index(anchor_name: str, names: Sequence[str]) -> int:
    for index, name in enumerate(names):
        if normalize("NFC", name) == normalize("NFC", anchor_name):  # An accent may be composed or decomposed.
            return index
    raise UserError(f"the anchor {anchor_name!r} is not one of the players")


def match_players(
    stored_players: Sequence[PlayerVersion], players: Sequence[PlayerVersion], compares_programs: bool = True
) -> list[int]:
    """Return a distinct index into `stored_players` for each of `players`. New versions get the indices that follow.

    Two players can be the same version, so equal names take precedence. Equal programs do too, then later entries.
    """
    candidates = [
        (stored.name != player.name, stored.program != player.program, -stored_index, index)
        for index, player in enumerate(players)
        for stored_index, stored in enumerate(stored_players)
        if stored.is_same_version(player, compares_programs)
    ]
    matches: dict[int, int] = {}
    for *_, negated_stored_index, index in sorted(candidates):
        if index not in matches and -negated_stored_index not in matches.values():
            matches[index] = -negated_stored_index
    # Indistinguishable players, as in a match of `shipped` against itself, must keep their stored order.
    for player in set(players):
        indices = sorted(index for index in matches if players[index] == player)
        matches.update(zip(indices, sorted(matches[index] for index in indices), strict=True))
    new_indices = iter(range(len(stored_players), len(stored_players) + len(players)))
    return [matches[index] if index in matches else next(new_indices) for index in range(len(players))]


def update_players(
    stored_players: Sequence[PlayerVersion], players: Sequence[PlayerVersion], compares_programs: bool = True
) -> tuple[list[PlayerVersion], list[int]]:
    """Return `stored_players` with `players` renamed or appended, and the index of each of `players` in that list."""
    indices = match_players(stored_players, players, compares_programs)
    stored_count, matches = len(stored_players), sorted(zip(indices, (player.name for player in players), strict=True))
    # The earlier versions of a renamed player follow it, unless their name is kept or passes to a new version.
    kept_names = {name for index, name in matches if index >= stored_count or stored_players[index].name == name}
    new_names = {
        stored_players[index].name: name
        for index, name in matches
        if index < stored_count and stored_players[index].name not in kept_names
    }
    versions = [replace(player, name=new_names.get(player.name, player.name)) for player in stored_players]
    for index, player in zip(indices, players, strict=True):
        versions[index : index + 1] = [player]
    return versions, indices


def list_player_rows(
    players: Sequence[PlayerVersion], current_indices: Sequence[int], indices_with_games: Collection[int]
) -> list[PlayerRow]:
    """Return the current players in their order, followed by the other versions that have games."""
    other_indices = sorted(set(indices_with_games).difference(current_indices))
    distinct_versions: dict[str, list[PlayerVersion]] = {}  # by name, oldest first
    for index in sorted([*current_indices, *other_indices]):
        if players[index] not in (versions := distinct_versions.setdefault(players[index].name, [])):
            versions.append(players[index])
    current_names = {players[index].name for index in current_indices}
    rows = [PlayerRow(index, players[index], sanitise_text(players[index].name), CURRENT) for index in current_indices]
    for index in other_indices:
        player = players[index]
        versions = distinct_versions[player.name]
        is_withdrawn = player.name not in current_names and player == versions[-1]
        label = player.name if is_withdrawn else f"{player.name} (version {versions.index(player) + 1})"
        rows.append(PlayerRow(index, player, sanitise_text(label), WITHDRAWN if is_withdrawn else SUPERSEDED))
    return rows
