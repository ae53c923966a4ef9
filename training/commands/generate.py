"""`go-engine generate`: creates a dataset of a network's games against itself."""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from data.dataset import check_dataset_name
from go_engine.console import create_progress_bar, print_report
from go_engine.executors import open_executor
from go_engine.network import bundled
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.settings import Device, ForceFlag, JsonFlag, Option, RayAddress, Settings, count_usable_cores
from go_engine.storage import LOCK_NAME, check_output_path, compute_job_id, lock_directory
from training.checkpoint import CHECKPOINT_NAME, bind_settings, claim_directory, has_checkpoint, load_checkpoint
from training.loop.actor_pool import ActorPool
from training.loop.policy_games import PART_PATTERN, generate_dataset
from training.loop.snapshot import Snapshot
from training.settings import BoardSizes, RolloutPolicyPath, ThreadCount, create_network_option, is_bundled_network

# The digests of the networks that earlier releases bundled. A job that started with one resumes with the current one.
PREVIOUS_BUNDLED_DIGESTS = "8fb18d23b532", "a637df423c7d", "e38ce7ac0fb1"


class GenerateSettings(Settings, frozen=True, kw_only=True):
    output_path: Annotated[
        Path, Option("the dataset to write, for `train supervised --own-games`", "FILE.h5", name="out")
    ]
    game_count: Annotated[int, Option("the number of games", "N", 1, 10_000_000, name="games")] = 10_000
    board_sizes: BoardSizes = (19, 13, 9, 9)
    network_path: Annotated[Path, create_network_option("the network that plays", "network")] = bundled.NETWORK
    rollout_policy_path: RolloutPolicyPath = bundled.ROLLOUT_POLICY
    device: Device = "cpu"
    threads: ThreadCount = count_usable_cores()
    seed: Annotated[int, Option("the random seed", "N", 0)] = 0
    ray: RayAddress = None
    force: ForceFlag = False
    json: JsonFlag = False

    def __post_init__(self) -> None:
        if self.ray:
            option_names = ["threads", "device"] if self.device == "cuda" else ["threads"]
            self.reject_options(option_names, "with --ray, which uses all of the cluster's CPUs")


SETTINGS = GenerateSettings


def run(settings: GenerateSettings) -> None:
    output_path = settings.output_path
    check_dataset_name(output_path)
    rollout_policy = load_rollout_policy(settings.rollout_policy_path)
    snapshot = Snapshot.load(settings.network_path, settings.device)
    stored_settings = {
        "stage": "generate",
        "games": settings.game_count,
        "device": settings.device,
        "seed": settings.seed,
        "sizes": list(settings.board_sizes),
        "network": _hash_file(settings.network_path),
    }
    job_id = compute_job_id("generate", stored_settings | {"rollout policy": _hash_file(settings.rollout_policy_path)})
    check_output_path(output_path, job_id, settings.force)
    parts_directory = output_path.with_name(f"{output_path.name}.parts")
    if is_bundled_network(settings.network_path) and has_checkpoint(parts_directory):
        stored_digest = load_checkpoint(parts_directory)["settings"].get("network")
        if stored_digest in PREVIOUS_BUNDLED_DIGESTS:
            stored_settings["network"] = stored_digest
    with open_executor(settings.threads, settings.ray) as executor, lock_directory(parts_directory):
        claim_directory(parts_directory, [PART_PATTERN], settings.force, "--out")
        bind_settings(parts_directory, stored_settings, "--out")
        actor_pool = ActorPool(executor, settings.device, settings.board_sizes, rollout_policy, settings.seed)
        with create_progress_bar() as bar:
            on_progress = partial(bar.advance, bar.add_task("playing", total=settings.game_count))
            dataset = generate_dataset(actor_pool, snapshot, settings.game_count, parts_directory, on_progress)
        check_output_path(output_path, job_id, settings.force)  # The file may have appeared during the games.
        dataset.save(output_path, job_id)
        # The checkpoint is deleted last, so that the parts are never left without the settings that identify them.
        for path in *parts_directory.glob(PART_PATTERN), parts_directory / CHECKPOINT_NAME:
            path.unlink()
    with suppress(OSError):  # The directory remains if it contains other files.
        (parts_directory / LOCK_NAME).unlink(missing_ok=True)
        parts_directory.rmdir()
    counts = {"games": len(dataset.games), "positions": dataset.position_count}
    print_report(settings.json, counts, "{games:,} games, {positions:,} positions".format_map(counts))


def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
