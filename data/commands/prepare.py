"""`go-engine prepare`: convert SGF files to a dataset, append to a dataset, or merge datasets."""

import sys
from pathlib import Path
from typing import Annotated

from data.corpus import read_sgf_files
from data.dataset import DATASET_SUFFIXES, Dataset, check_dataset_name, has_extra_arrays
from data.prepare import PreparationReport, prepare_dataset
from go_engine.console import create_progress_bar, print_report, sanitise_text
from go_engine.core.grid import MAX_SIZE, MIN_SIZE
from go_engine.errors import UserError
from go_engine.settings import ForceFlag, JsonFlag, Option, Settings, count_usable_cores
from go_engine.storage import check_output_path, compute_job_id

MAX_WORKER_COUNT = 60  # Windows limits a process pool to 61 workers.
MAX_PRINTED_WARNINGS = 20


class PrepareSettings(Settings, frozen=True, kw_only=True):
    sources: Annotated[
        tuple[Path, ...], Option("SGF files, directories, tar or zip archives, or datasets", "SOURCE", positional=True)
    ]
    output_path: Annotated[
        Path, Option("the dataset to write; to append, also list it as a source", "FILE.h5", name="out")
    ]
    board_sizes: Annotated[
        tuple[int, ...] | None,
        Option("add only the games on these board sizes", "N", MIN_SIZE, MAX_SIZE, name="sizes", default_text="all"),
    ] = None
    worker_count: Annotated[int, Option("worker processes", "N", 1, MAX_WORKER_COUNT, name="workers")] = min(
        count_usable_cores(), MAX_WORKER_COUNT
    )
    force: ForceFlag = False
    json: JsonFlag = False


SETTINGS = PrepareSettings


def run(settings: PrepareSettings) -> None:
    try:
        dataset, report = _build_and_save_dataset(settings)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("stopped; the same command restarts from the beginning") from None
    _print_summary(dataset, report, settings)
    if not len(dataset.games):
        raise UserError(f"no usable games, so {settings.output_path} was not written")


def _build_and_save_dataset(settings: PrepareSettings) -> tuple[Dataset, PreparationReport]:
    output_path = settings.output_path
    for source in settings.sources:
        if not source.exists():
            raise UserError(f"{source}: no such file or directory")
    check_dataset_name(output_path)
    dataset_paths = [path for path in settings.sources if path.suffix.lower() in DATASET_SUFFIXES and path.is_file()]
    sgf_sources = [path for path in settings.sources if path not in dataset_paths]
    output_aliases = [path for path in dataset_paths if output_path.exists() and path.samefile(output_path)]
    dataset_paths.sort(key=lambda path: path not in output_aliases)  # The first dataset is copied unchanged.

    size_filter = {"sizes": sorted(set(settings.board_sizes))} if settings.board_sizes else {}
    job_id = compute_job_id("prepare", {"sources": sorted(path.resolve() for path in settings.sources), **size_filter})
    is_lossless_append = bool(output_aliases) and not has_extra_arrays(output_path)
    check_output_path(output_path, job_id, settings.force or is_lossless_append)
    initial_output_version = _get_file_version(output_path)
    # An unreadable dataset is an error and is not skipped, because the output may be about to replace it.
    datasets = [Dataset.load(path) for path in dataset_paths]
    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task("reading", total=None)
        dataset, report = prepare_dataset(
            read_sgf_files(sgf_sources),
            settings.worker_count,
            lambda game_count: progress_bar.update(task, description=f"{game_count:,} games"),
            datasets,
            settings.board_sizes,
            is_append=bool(output_aliases),
        )
    if _get_file_version(output_path) != initial_output_version:
        raise UserError(f"{output_path}: another process changed it while the sources were read; repeat the command")
    if len(dataset.games):
        dataset.save(output_path, job_id)
    return dataset, report


def _get_file_version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _print_summary(dataset: Dataset, report: PreparationReport, settings: PrepareSettings) -> None:
    for file_name, cause in report.warnings[:MAX_PRINTED_WARNINGS]:
        print(sanitise_text(f"warning: {file_name}: {cause}"), file=sys.stderr)
    if len(report.warnings) > MAX_PRINTED_WARNINGS:
        print(f"and {len(report.warnings) - MAX_PRINTED_WARNINGS:,} more warnings", file=sys.stderr)
    json_fields = {
        "games": len(dataset.games),
        "positions": dataset.position_count,
        "duplicates": report.duplicate_count,
        "skipped": [{"file": file_name, "cause": cause} for file_name, cause in report.skipped],
    }
    lines = [sanitise_text(f"skipped {file_name}: {cause}") for file_name, cause in report.skipped]
    lines.append(
        f"{len(dataset.games):,} games, {dataset.position_count:,} positions; "
        f"{report.duplicate_count:,} duplicates dropped, {len(report.skipped):,} skipped"
    )
    if settings.board_sizes:
        json_fields["other_sizes"] = report.other_size_count
        lines[-1] += f", {report.other_size_count:,} on other board sizes"
    print_report(settings.json, json_fields, "\n".join(lines))
