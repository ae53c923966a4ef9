"""The `bench` command."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import torch

from data.dataset import Dataset
from go_engine.console import create_progress_bar, print_report, sanitise_text
from go_engine.core.simd import VECTOR_EXTENSION
from go_engine.errors import UserError
from go_engine.settings import JsonFlag, Option, Settings
from training.benchmarks.peer_engines import find_katago_network
from training.benchmarks.throughput import VISITS_PER_THREAD, Measurement, ThroughputBenchmark

GROUPS = "networks", "playouts", "search", "training"
DEFAULT_DATASET_PATH = Path("runs/games.h5")


class BenchSettings(Settings, frozen=True, kw_only=True):
    dataset_path: Annotated[Path, Option("the source of the positions", "FILE.h5", name="data")] = DEFAULT_DATASET_PATH
    katago: Annotated[Path | None, Option("the executable of KataGo's CPU build", "PROGRAM")] = None
    katago_networks: Annotated[
        Path | None, Option("a directory to search recursively for KataGo's b6c96, b10c128 and b28c512nbt", "DIR")
    ] = None
    pachi: Annotated[Path | None, Option("Pachi's executable, in the directory of its pattern files", "PROGRAM")] = None
    groups: Annotated[tuple[str, ...], Option("the measurement groups to run", choices=GROUPS, name="only")] = GROUPS
    scale: Annotated[float, Option("a multiplier for the work in each measurement", "X", 0.01, 100)] = 1.0
    json: JsonFlag = False

    def __post_init__(self) -> None:
        if "networks" not in self.groups:
            self.reject_options(["katago", "katago-networks"], "unless --only includes networks")
        if "playouts" not in self.groups:
            self.reject_options(["pachi"], "unless --only includes playouts")
        if not self.katago_networks:
            self.reject_options(["katago"], "without --katago-networks")


SETTINGS = BenchSettings


def run(settings: BenchSettings) -> None:
    _check_peer_paths(settings)
    torch.set_num_threads(1)
    benchmark = ThroughputBenchmark(Dataset.load(settings.dataset_path), settings.scale)
    measure_by_group: dict[str, Callable[[], Iterator[Measurement]]] = {
        "networks": partial(benchmark.measure_networks, settings.katago, settings.katago_networks),
        "playouts": partial(benchmark.measure_playouts, settings.pachi),
        "search": benchmark.measure_search,
        "training": benchmark.measure_training,
    }
    with create_progress_bar() as bar:
        groups = bar.track(settings.groups, description="timing")
        rows = [_build_row(measurement) for group in groups for measurement in measure_by_group[group]()]
    lines = [f"vector extension: {VECTOR_EXTENSION}", *map(_format_row, rows)]
    print_report(settings.json, {"rows": rows, "vector_extension": VECTOR_EXTENSION}, "\n".join(lines))


def _check_peer_paths(settings: BenchSettings) -> None:
    for path in settings.katago, settings.katago_networks, settings.pachi:
        if path and not path.exists():
            raise UserError(f"{path}: no such file or directory")
    directory = settings.katago_networks
    if directory and not any(find_katago_network(directory, architecture) for architecture in VISITS_PER_THREAD):
        raise UserError(f"{directory}: contains no .bin.gz network of architecture {' or '.join(VISITS_PER_THREAD)}")


def _build_row(measurement: Measurement) -> dict[str, Any]:
    name, rates, version = measurement.baseline or (None, None, None)
    return {
        "work": measurement.label,
        "ours": median(measurement.values),
        "peer": name,
        "peer_version": version,
        "theirs": median(rates) if rates else None,
        "ratio": measurement.ratio,
    }


def _format_row(row: dict[str, Any]) -> str:
    line = "{work:46} {ours:9,.1f}".format_map(row)
    if row["ratio"] is not None:
        version = f" (version {sanitise_text(row['peer_version'])})" if row["peer_version"] else ""
        return f"{line}  {row['ratio']:5.2f}x  {row['peer']}{version}: {row['theirs']:,.0f}"
    return f"{line}          {row['peer']}: missing" if row["peer"] else line
