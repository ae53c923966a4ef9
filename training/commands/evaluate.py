"""`go-engine evaluate`: measures a network and a rollout policy on a dataset."""

from pathlib import Path
from typing import Annotated

from data.dataset import SPLITS, Dataset
from data.sampler import Sampler
from go_engine.console import create_progress_bar, print_report
from go_engine.errors import UserError
from go_engine.network import bundled
from go_engine.network.loader import load_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.settings import Device, JsonFlag, Option, Settings
from training.metrics import measure_network, measure_rollout_policy
from training.settings import RolloutPolicyPath, create_network_option

BATCH_SIZES = {"cpu": 4, "cuda": 1024}
ROLLOUT_POSITION_FACTOR = 10  # The rollout policy is fast enough to measure on this many times --positions.
METRIC_FORMATS = {
    "positions": "positions                {:,}",
    "top1": "top-1                    {:.2%}",
    "cross_entropy": "cross-entropy            {:.3f}",
    "value_squared_error": "value, squared error     {:.3f}",
    "score_error": "score, mean error        {:.1f} points",
    "rollout_top1": "rollout policy's top-1   {:.2%}",
}


class EvaluateSettings(Settings, frozen=True, kw_only=True):
    dataset_path: Annotated[
        Path, Option("a dataset from `prepare` or `generate`", "FILE.h5", name="data", positional=True)
    ]
    network_path: Annotated[Path, create_network_option("an .onnx file, or a .pt file to run on torch", "network")] = (
        bundled.NETWORK
    )
    rollout_policy_path: RolloutPolicyPath = bundled.ROLLOUT_POLICY
    split: Annotated[str, Option("the games to use; choose validation for the training dataset", choices=SPLITS)] = (
        "all"
    )
    position_count: Annotated[int, Option("the number of evenly spaced positions", "N", 1, 2**31, name="positions")] = (
        20_000
    )
    device: Device = "cpu"
    json: JsonFlag = False


SETTINGS = EvaluateSettings


def run(settings: EvaluateSettings) -> None:
    dataset = Dataset.load(settings.dataset_path)
    game_indices = dataset.get_split_indices(settings.split)
    if not len(game_indices):
        raise UserError(f"{settings.dataset_path}: it has no games in the {settings.split} split")
    evaluator = load_evaluator(settings.network_path, settings.device)
    rollout_policy = load_rollout_policy(settings.rollout_policy_path)
    sampler, batch_size = Sampler(dataset, game_indices), BATCH_SIZES[settings.device]
    with create_progress_bar() as bar:
        batches = sampler.iterate_evaluation_batches(settings.position_count, batch_size)
        batch_count = min(settings.position_count, sampler.position_count) / batch_size
        metrics = measure_network(evaluator, bar.track(batches, batch_count, description="evaluating"))
    game_stride = max(1, sampler.position_count // (ROLLOUT_POSITION_FACTOR * settings.position_count))
    metrics["rollout_top1"] = measure_rollout_policy(dataset, game_indices[::game_stride], rollout_policy)["top1"]
    lines = [template.format(metrics[name]) for name, template in METRIC_FORMATS.items() if name in metrics]
    print_report(settings.json, metrics, "\n".join(lines))
