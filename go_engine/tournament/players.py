"""The configuration of a tournament's player: everything that any machine needs to start its engine."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from go_engine.console import sanitise_text
from go_engine.engine_settings import GtpSettings, get_ineffective_limits
from go_engine.errors import UserError
from go_engine.game.rules import Rules
from go_engine.network import bundled
from go_engine.network.loader import NETWORK_SUFFIXES, get_network_suffix, get_weights_path, load_playing_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.search.settings import LEVELS
from go_engine.settings import load_settings
from go_engine.tournament.command_files import (
    PROGRAM_NAME,
    find_default_weights,
    find_input_files,
    find_program_files,
    hash_file,
    hash_program,
    list_bundled_networks,
)
from go_engine.tournament.path_text import shorten_argument, shorten_path, shorten_paths
from go_engine.tournament.versions import FileDigest, PlayerVersion, ProgramVersion, SnapshotPosition

BUNDLED_NAME = "shipped"  # the external name of the bundled weights
_FILE_OPTIONS = "network", "value-network", "rollout-policy"


class Attachment(NamedTuple):
    """A file held in memory, so that it can be sent to other machines and cannot change during a run."""

    option_name: str
    path: Path  # where it was read
    content: bytes


@dataclass(frozen=True)
class PlayerConfig:
    name: str
    command: tuple[str, ...]
    digest: str  # of the command and of the attached and bundled files
    attachments: tuple[Attachment, ...] = ()
    uses_shared_limits: bool = False  # whether the tournament's `visits` or `time` applies to this player
    snapshot: SnapshotPosition | None = None

    def write_attachments(self, directory: Path) -> list[str]:
        """Write the attached files into `directory`, and return the options that refer to them."""
        options = []
        for option_name, source_path, content in self.attachments:
            path = directory / f"{option_name}{get_network_suffix(source_path)}"
            path.write_bytes(content)
            options.append(f"--{option_name}={path}")
        return options

    def list_input_files(self) -> list[Path]:
        """Return the network and configuration files that the engine reads each time it starts."""
        attached_options = [f"--{attachment.option_name}" for attachment in self.attachments]
        return [*find_input_files(self.command), *find_default_weights([*self.command, *attached_options])]

    def list_watched_files(self) -> list[Path]:
        """Return the files that must not change during a run."""
        return [
            *self.list_input_files(),
            *([] if self.command[0] == PROGRAM_NAME else find_program_files(self.command)),
        ]

    def build_version(self, gtp_name: str, gtp_version: str) -> PlayerVersion:
        """Hash the player's program and files. The result contains no absolute path."""
        hashes = [(path, hashlib.sha256(content).hexdigest()) for _, path, content in self.attachments]
        hashes += [(path, hash_file(path)) for path in self.list_input_files()]
        file_options = [
            f"--{option_name}={shorten_path(path)}"
            for option_name, path, _ in self.attachments
            if path != bundled.ROLLOUT_POLICY
        ]
        return PlayerVersion(
            self.name,
            self.digest,
            sanitise_text(shlex.join([*map(shorten_argument, self.command), *file_options])),
            tuple(FileDigest(shorten_path(path), sha256) for path, sha256 in hashes),
            ProgramVersion(hash_program(self.command), gtp_name, gtp_version),
            self.snapshot,
        )


def parse_player_argument(argument: str, shared_limits: Mapping[str, object], rules: Rules) -> PlayerConfig:
    """Interpret `argument` as a network file, `shipped` or a command line. `shared_limits` apply only to networks."""
    has_options = re.search(r" -[-\w]", argument)
    name = shorten_paths(" ".join(argument.split()))
    if argument == BUNDLED_NAME or (argument.endswith(NETWORK_SUFFIXES) and not has_options):
        return create_engine_player(name, {"network": argument}, shared_limits, rules, Path())
    return create_command_player(name, argument)


def create_command_player(name: str, command: str | Sequence[str]) -> PlayerConfig:
    try:
        program, *arguments = _split_command(command) if isinstance(command, str) else command
    except ValueError:
        raise UserError(f"the command {command!r} is empty, or has an unclosed quote") from None
    if "\0" in "".join([program, *arguments]):
        raise UserError(f"the command {command!r} contains a NUL character")
    return PlayerConfig(sanitise_text(name), (program, *arguments), _compute_digest([program, *arguments]))


def create_engine_player(
    name: str, options: Mapping[str, object], shared_limits: Mapping[str, object], rules: Rules, directory: Path
) -> PlayerConfig:
    """Configure go-engine from `options`, which maps option names of `gtp` to values. Paths start at `directory`.

    `shared_limits` holds the tournament's `visits` or `time`, and applies unless `options` has either key.
    """
    settings = load_settings(GtpSettings, options)
    settings.reject_options(["name"], "in a tournament, where a player's name is that of its table")
    if settings.rules != rules:
        settings.reject_options(["rules"], "for one player; set `rules` at the top of the file")
    defaults: dict[str, object] = {"threads": 1, **({} if settings.limits.get_search_limits() else shared_limits)}
    own_options = {key: value for key, value in options.items() if key not in _FILE_OPTIONS}
    attachments, bundled_paths = _load_files(options, settings.device, directory)
    digest = _compute_digest(_build_gtp_command(defaults | own_options), attachments, bundled_paths)
    if settings.classic_player:  # It replaces the engine, so `gtp` accepts no engine options with it.
        return PlayerConfig(sanitise_text(name), _build_gtp_command(own_options), digest)

    limits = load_settings(GtpSettings, defaults).limits
    is_limited_by_level = bool(get_ineffective_limits(settings.level, limits.visits, limits.seconds))
    if is_limited_by_level:
        defaults = {"threads": 1, "visits": int(LEVELS[settings.level].visits)}
    load_settings(GtpSettings, {**defaults, **options})  # A shared limit can conflict with an option, such as ponder.
    uses_shared_limits = limits.get_search_limits() is not None and not is_limited_by_level
    command = _build_gtp_command(defaults | own_options)
    return PlayerConfig(sanitise_text(name), command, digest, attachments, uses_shared_limits)


def _split_command(command: str) -> list[str]:
    """Split as a POSIX shell does, except that backslashes are literal on Windows."""
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def _build_gtp_command(options: Mapping[str, object]) -> tuple[str, ...]:
    words = [
        f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items() if value is not False
    ]
    return PROGRAM_NAME, "gtp", *sorted(words)


def _load_files(
    options: Mapping[str, object], device: str, directory: Path
) -> tuple[tuple[Attachment, ...], list[Path]]:
    """Return the player's attachments, and the paths of the bundled networks if it has no network file."""
    values = {"rollout-policy": BUNDLED_NAME, **options}
    uses_bundled_network = values.get("network", BUNDLED_NAME) == BUNDLED_NAME
    attachments = []
    for option_name in _FILE_OPTIONS:
        if option_name in values and not (option_name == "network" and uses_bundled_network):
            bundled_path = bundled.ROLLOUT_POLICY if option_name == "rollout-policy" else bundled.NETWORK
            path = bundled_path if values[option_name] == BUNDLED_NAME else directory / str(values[option_name])
            attachments.append(_load_attachment(option_name, path, device))
    return tuple(attachments), list_bundled_networks() if uses_bundled_network else []


def _load_attachment(option_name: str, path: Path, device: str) -> Attachment:
    """Validate the file before reading it, so that an error names the user's path and not a temporary copy."""
    if option_name == "rollout-policy":
        load_rollout_policy(path)
    else:
        path = get_weights_path(path, device)
        load_playing_evaluator(path)
    return Attachment(option_name, path, path.read_bytes())


def _compute_digest(
    command: Sequence[str], attachments: Sequence[Attachment] = (), bundled_paths: Sequence[Path] = ()
) -> str:
    """Hash a player's definition. Stored runs depend on the result, so its only inputs are documented option names,
    their values and file contents, and no Python identifier."""
    file_hashes = [[option_name, hashlib.sha256(content).hexdigest()] for option_name, _, content in attachments]
    bundled_hashes = list(map(hash_file, bundled_paths))
    return hashlib.sha256(json.dumps([command, file_hashes, *bundled_hashes]).encode()).hexdigest()[:16]
