"""The files of a run directory: the checkpoint, the result and copies of networks."""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from go_engine.errors import UserError
from go_engine.network.torch_backend.serialisation import load_torch_file, save_torch_file
from go_engine.storage import wrap_read_errors, write_file, write_pair_atomically
from training.settings import PIPELINE_STAGES

CHECKPOINT_NAME = "checkpoint.pt"
RESULT_NAME = "result.json"
RECORD_NAME = "run.json"
SNAPSHOT_PATTERN = f"snapshots/step-{'[0-9]' * 9}.*"


def get_snapshot_path(directory: Path, step_count: int) -> Path:
    return directory / f"snapshots/step-{step_count:09}.onnx"


def save_checkpoint(directory: Path, contents: dict[str, Any]) -> None:
    save_torch_file(directory / CHECKPOINT_NAME, "checkpoint", contents)


def has_checkpoint(directory: Path) -> bool:
    return (directory / CHECKPOINT_NAME).exists()


def load_checkpoint(directory: Path) -> dict[str, Any]:
    """Return the checkpoint in `directory`, without the stored settings that have no effect on its run."""
    checkpoint = load_torch_file(directory / CHECKPOINT_NAME, "checkpoint")
    with wrap_read_errors(directory / CHECKPOINT_NAME, "checkpoint"):
        settings = checkpoint["settings"]
        # Earlier releases accepted --trace-decay in these modes, so a resume could not repeat the stored value.
        if settings.get("targets") == "mc" or settings.get("baseline") == "none":
            del settings["trace_decay"]
    return checkpoint


def list_stage_directories(directory: Path) -> dict[str, Path]:
    """Return the directory of each stage that the run has started, by stage name, in the order of execution."""
    if not has_checkpoint(directory):
        raise UserError(f"{directory}: not the directory of a training run (it has no {CHECKPOINT_NAME})")
    stage_name = str(load_checkpoint(directory)["settings"].get("stage"))
    if stage_name != "all":
        return {stage_name: directory}
    return {name: directory / name for name in PIPELINE_STAGES if has_checkpoint(directory / name)}


def load_matching_checkpoint(
    directory: Path, stored_settings: Mapping[str, Any], directory_option: str = "--run"
) -> dict[str, Any] | None:
    """Return the checkpoint in `directory`, if there is one. Raise UserError if its settings are different.

    Only the keys that the checkpoint contains are compared, so `stored_settings` may add keys.
    """
    if not has_checkpoint(directory):
        return None
    checkpoint = load_checkpoint(directory)
    for key, stored_value in checkpoint["settings"].items():
        if stored_settings.get(key) != stored_value:
            raise UserError(
                f"{directory}: this run has {key} {stored_value}, not {stored_settings.get(key)}; "
                f"repeat its options or choose another {directory_option}"
            )
    return checkpoint


def bind_settings(directory: Path, stored_settings: dict[str, Any], directory_option: str = "--run") -> None:
    """Store or verify the settings of a run that keeps its progress in files other than the checkpoint."""
    if load_matching_checkpoint(directory, stored_settings, directory_option) is None:
        save_checkpoint(directory, {"settings": stored_settings})


def claim_directory(
    directory: Path,
    output_patterns: Iterable[str],
    force: bool,
    directory_option: str = "--run",
    input_paths: Collection[Path] = (),
) -> None:
    """Raise UserError if a new run in `directory` would overwrite or read files that match `output_patterns`.

    With `force`, stale results, rounds of games and snapshots other than `input_paths` are deleted, because they would
    be taken for the run's own. Other files remain until they are overwritten, because they may be the run's inputs.
    """
    if has_checkpoint(directory):
        return
    existing_paths = [path for pattern in output_patterns for path in sorted(directory.glob(pattern))]
    for path in existing_paths:
        name = path.relative_to(directory)
        if path.is_dir():
            raise UserError(f"{path}: expected a file, but found a directory; choose another {directory_option}")
        if not force:
            raise UserError(
                f"{directory}: it holds {name} but no {CHECKPOINT_NAME} to resume from; "
                f"choose another {directory_option}, or overwrite the file with --force"
            )
    input_stems = {path.resolve().with_suffix("") for path in input_paths if path.is_file()}
    for path in existing_paths:
        is_stale_snapshot = path.match(SNAPSHOT_PATTERN) and path.resolve().with_suffix("") not in input_stems
        if path.suffix == ".h5" or path.name in (RESULT_NAME, RECORD_NAME) or is_stale_snapshot:
            path.unlink()


def write_result(result: dict[str, Any], directory: Path) -> None:
    write_file(directory / RESULT_NAME, json.dumps(result, indent=2).encode())


def read_result(directory: Path) -> dict[str, Any]:
    with wrap_read_errors(directory / RESULT_NAME, "result"):
        result: dict[str, Any] = json.loads((directory / RESULT_NAME).read_bytes())
        return result | {key: float(result[key]) for key in ("minutes", "finishing_minutes")}


def flatten_result(result: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield a label and a formatted value for each entry of `result`. Lists other than intervals are omitted."""
    for key, value in result.items():
        label = prefix + key.replace("_", " ")
        if isinstance(value, dict):
            yield from flatten_result(value, f"{label} ")
        elif key.endswith("interval"):
            yield label, "{:.4g} to {:.4g}".format(*value)
        elif not isinstance(value, list):
            yield label, f"{value:.4g}" if isinstance(value, float) else str(value)


def copy_network(source: Path, destination: Path) -> None:
    """Copy an .onnx file with the float weights beside it, or a .pt file alone. The suffix of `destination` is ignored.

    An interrupted copy never leaves a new file of the pair beside an old one.
    """
    float_source = source.with_suffix(".pt")
    float_destination, onnx_destination = destination.with_suffix(".pt"), destination.with_suffix(".onnx")
    if source != float_source and float_source.exists():
        with write_pair_atomically(float_destination, onnx_destination) as (float_partial, onnx_partial):
            shutil.copyfile(float_source, float_partial)
            shutil.copyfile(source, onnx_partial)
    else:
        contents, is_float = source.read_bytes(), source == float_source
        (onnx_destination if is_float else float_destination).unlink(missing_ok=True)
        write_file(float_destination if is_float else onnx_destination, contents)
