"""`go-engine export`: writes the current network of a run, which may be in progress, as an .onnx file."""

from pathlib import Path
from typing import Annotated, Any

from go_engine.console import print_report, sanitise_text
from go_engine.errors import UserError
from go_engine.network.torch_backend.serialisation import load_torch_file
from go_engine.settings import ForceFlag, JsonFlag, Option, Settings
from go_engine.storage import check_output_path, compute_job_id, wrap_read_errors
from training.checkpoint import CHECKPOINT_NAME, list_stage_directories
from training.export import build_checkpoint_network, export_network, has_network


class ExportSettings(Settings, frozen=True, kw_only=True):
    source: Annotated[Path, Option("a run's directory, or a checkpoint file", "RUN", positional=True)]
    output_path: Annotated[Path, Option("the network to write, with a .pt file beside it", "FILE.onnx", name="out")]
    force: ForceFlag = False
    json: JsonFlag = False


SETTINGS = ExportSettings


def run(settings: ExportSettings) -> None:
    output_path, float_path = settings.output_path, settings.output_path.with_name(f"{settings.output_path.stem}.pt")
    if output_path.suffix != ".onnx":
        raise UserError(f"{output_path}: a network's name must end in .onnx")
    if float_path.name == CHECKPOINT_NAME or float_path.resolve() == settings.source.resolve():
        raise UserError(f"{output_path}: the .pt file beside it would take a checkpoint's name; choose another --out")
    job_id = compute_job_id("export", {"source": settings.source.resolve()})
    check_output_path(output_path, job_id, settings.force)
    check_output_path(float_path, None, settings.force or output_path.exists())
    checkpoint_path, checkpoint = _load_latest_checkpoint(settings.source)
    with wrap_read_errors(checkpoint_path, "checkpoint"):
        network = build_checkpoint_network(checkpoint)
        report = {
            "network": str(output_path),
            "stage": str(checkpoint["settings"]["stage"]),
            "shape": str(network.architecture),
            "steps": int(checkpoint["steps"]),
            "minutes": round(checkpoint["seconds"] / 60, 2),
        }
    export_network(network, output_path, job_id)
    text = "{network}: {shape} after {steps:,} steps of {stage}".format_map(report)
    print_report(settings.json, report, sanitise_text(text))


def _load_latest_checkpoint(source: Path) -> tuple[Path, dict[str, Any]]:
    """For `train all`, return the checkpoint of the latest stage that has a network."""
    paths = [source]
    if source.is_dir():
        paths = [directory / CHECKPOINT_NAME for directory in reversed(list_stage_directories(source).values())]
    for path in paths:
        checkpoint = load_torch_file(path, "checkpoint")
        with wrap_read_errors(path, "checkpoint"):
            if has_network(checkpoint):
                return path, checkpoint
    raise UserError(f"{source}: it holds no weights of the engine's network")
