"""The `tabular` command."""

from pathlib import Path
from typing import Annotated

from go_engine.console import print_report
from go_engine.errors import UserError
from go_engine.settings import ForceFlag, JsonFlag, Option, Settings
from go_engine.storage import check_output_path, compute_job_id, write_atomically
from training.classic.tabular import compute_learning_curves, plot_learning_curves

DEFAULT_PLOT_PATH = Path("runs/tabular.png")


class TabularSettings(Settings, frozen=True, kw_only=True):
    episode_count: Annotated[int, Option("the number of episodes per method", "N", 1, name="episodes")] = 10_000
    plot_path: Annotated[Path, Option("the plot: a .png, .svg or .pdf file", "FILE", name="out")] = DEFAULT_PLOT_PATH
    seed: Annotated[int, Option("the random seed", "N", 0)] = 0
    force: ForceFlag = False
    json: JsonFlag = False


SETTINGS = TabularSettings


def run(settings: TabularSettings) -> None:
    plot_path = settings.plot_path
    if plot_path.suffix not in (".png", ".svg", ".pdf"):
        raise UserError(f"{plot_path}: the plot must be a .png, .svg or .pdf file")
    job_id = compute_job_id("tabular", {"episodes": settings.episode_count, "seed": settings.seed})
    check_output_path(plot_path, job_id, settings.force)
    curves = compute_learning_curves(settings.episode_count, settings.seed)
    with write_atomically(plot_path) as temporary_path:
        # Creator is a metadata key that all three formats support and store uncompressed.
        plot_learning_curves(curves).savefig(temporary_path, format=plot_path.suffix[1:], metadata={"Creator": job_id})
    json_fields = {
        "episodes": settings.episode_count,
        "true_value": curves.random_policy_value,
        "optimal_return": curves.optimal_value,
        **{method: values[-1] for method, values in curves.initial_values.items()},
        "plot": str(plot_path),
    }
    template = (
        "Black on 2x2 against a random opponent, after {episodes:,} episodes\n"
        "Random policy: exact value {true_value:.4f}, Monte Carlo {monte_carlo:.4f}, TD(0) {td0:.4f}\n"
        "Optimal policy: exact value {optimal_return:.4f}, Q-learning's greedy policy {q_learning:.4f}\n"
        "Plot: {plot}"
    )
    print_report(settings.json, json_fields, template.format_map(json_fields))
