"""The settings of `train`, one class per stage. This module does not import torch."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from go_engine.core.grid import MAX_SIZE, MIN_SIZE
from go_engine.network import bundled
from go_engine.settings import (
    Device,
    Invocation,
    JsonFlag,
    Option,
    RayAddress,
    Settings,
    build_settings,
    count_usable_cores,
)
from training.budget import Budget
from training.config_file import read_config_file

DEFAULT_ARCHITECTURE = "n4c96"
DEFAULT_BATCH_SIZE = 128
DEFAULT_WEIGHT_DECAY = 0.1
DEFAULT_WARM_UP_STEPS = 60
DEFAULT_MAX_GRADIENT_NORM = 4.0
DEFAULT_DATASET = Path("runs/games.h5")
TRAINING_STAGES = "rollout", "supervised", "reinforce", "value", "selfplay"  # Those of `train all`, in order.
COMPARISON_STAGE = "comparison"
PIPELINE_STAGES = *TRAINING_STAGES, COMPARISON_STAGE
GPU_COMPILED_BOARD_SIZE = 19  # On smaller boards, the speed-up on a GPU does not repay the compilation time.


def resolve_network_name(name: str) -> Path:
    """Return the path for a file name or a bundled network's name. A size without a specialist uses the default."""
    if name in ("shipped-9x9", "shipped-13x13"):
        specialist_path = bundled.NETWORK.with_stem(name.removeprefix("shipped-"))
        return specialist_path if specialist_path.exists() else bundled.NETWORK
    return bundled.NETWORK if name == "shipped" else Path(name)


def is_bundled_network(path: Path) -> bool:
    return path.parent == bundled.NETWORK.parent


def create_network_option(description: str, name: str, default_text: str = "shipped") -> Option:
    help_text = f"{description}: a file, or `shipped` for the bundled network"
    return Option(help_text, "FILE", parse=resolve_network_name, name=name, default_text=default_text)


_MINUTES_HELP = "the total wall-clock time, across resumes; unlimited if only --steps or --games is given"
_SIZES_HELP = "the board sizes, used in rotation"
_SHAPE_HELP = "the architecture: b6c96 is 6 residual blocks of 96 channels, and n4c96 is 4 nested bottleneck blocks"

type Minutes = Annotated[float, Option(_MINUTES_HELP, "M", 0.001)]
type LearningRate = Annotated[float, Option("the peak learning rate", "RATE", 0, 1)]
type WeightDecay = Annotated[float, Option("the decoupled weight decay of the hidden layers", "RATE", 0, 100)]
type GameLimit = Annotated[int | None, Option("the total number of training games", "N", 1, 10**12, name="games")]
type ThreadCount = Annotated[int, Option("the number of threads", "N", 1, 1024)]
type Seed = Annotated[int, Option("the random seed", "N", 0, 2**63 - 1)]
type BoardSizes = Annotated[tuple[int, ...], Option(_SIZES_HELP, "N", MIN_SIZE, MAX_SIZE, name="sizes")]
type DatasetPath = Annotated[Path, Option("a dataset from `prepare`", "FILE.h5", name="data")]
type RolloutPolicyPath = Annotated[
    Path, Option("the rollout policy's weights", "FILE.npz", name="rollout-policy", default_text="the bundled ones")
]
type GeneratedGamesPath = Annotated[
    Path | None,
    Option("a dataset from `generate`, for the value, score and ownership heads", "FILE.h5", name="own-games"),
]
type InitialNetwork = Annotated[Path, create_network_option("the initial weights", "from")]


def create_loss_weight_option(loss_name: str, name: str) -> Option:
    return Option(f"the weight of the {loss_name}", "WEIGHT", 0, 1000, name=f"{name}-weight")


class LossWeights(Settings, frozen=True, kw_only=True):
    """The attribute names are keys of `learner.compute_head_losses`. The defaults suit recorded games."""

    policy: Annotated[float, create_loss_weight_option("policy loss", "policy")] = 1.0
    reply: Annotated[float, create_loss_weight_option("loss on the opponent's reply", "reply")] = 0.2
    # A game's outcome is one noisy bit that all its positions share, so its weight is low beside the dense targets.
    value: Annotated[float, create_loss_weight_option("value loss", "value")] = 0.15
    score: Annotated[float, create_loss_weight_option("score loss", "score")] = 0.04
    ownership: Annotated[float, create_loss_weight_option("ownership loss", "ownership")] = 1.5

    def to_dict(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("policy", "reply", "value", "score", "ownership")}


class GeneratedGamesConfig(Settings, frozen=True, kw_only=True):
    """The weights are higher than on recorded games, because most of the value's error comes from the score."""

    step_interval: Annotated[
        int, Option("train on --own-games at every Nth step", "N", 2, 10**6, name="own-games-interval")
    ] = 4
    value: Annotated[float, create_loss_weight_option("value loss on --own-games", "own-value")] = 0.4
    score: Annotated[float, create_loss_weight_option("score loss on --own-games", "own-score")] = 0.1
    ownership: Annotated[float, create_loss_weight_option("ownership loss on --own-games", "own-ownership")] = 4.0

    def get_loss_weights(self) -> dict[str, float]:
        return {"value": self.value, "score": self.score, "ownership": self.ownership}


class RunSettings(Settings, frozen=True, kw_only=True):
    """The options of every stage."""

    INTERNAL_FIELDS = *Settings.INTERNAL_FIELDS, "invocation", "config_tables"
    CONFIG_TABLE_NAMES: ClassVar[tuple[str, ...]] = ()  # The tables that the file of --config may contain.

    run_directory: Annotated[
        Path, Option("the directory for checkpoints and results; an existing run is resumed", "DIR", name="run")
    ]
    config_path: Annotated[
        Path | None, Option("a file of option values, which the command line overrides", "FILE.toml", name="config")
    ] = None
    minutes: Minutes = 60
    step_limit: Annotated[int | None, Option("the total number of steps", "N", 1, 10**9 - 1, name="steps")] = None
    stop_after: Annotated[float, Option("save a checkpoint and exit after this many minutes", "M", 0.001)] = math.inf
    threads: ThreadCount = count_usable_cores()
    seed: Seed = 0
    force: Annotated[bool, Option("overwrite output files that this run did not write, except checkpoints")] = False
    json: JsonFlag = False
    invocation: Invocation = msgspec.field(default_factory=Invocation)
    config_tables: Mapping[str, Mapping[str, object]] = {}

    @classmethod
    def from_command_line(cls, converted_values: Mapping[str, Any], invocation: Invocation) -> Self:
        path = converted_values.get("config")
        file_values, tables = read_config_file(path, cls, cls.CONFIG_TABLE_NAMES) if path else ({}, {})
        settings = build_settings(cls, {**file_values, **converted_values})
        return msgspec.structs.replace(settings, invocation=invocation, config_tables=tables)

    @property
    def budget(self) -> Budget:
        """The default of --minutes applies only if there is no other limit."""
        game_limit = getattr(self, "game_limit", None)
        has_time_limit = "minutes" in self.explicit_options or not (self.step_limit or game_limit)
        return Budget(self.minutes if has_time_limit else None, self.step_limit, game_limit)


class LearnerSettings(RunSettings, frozen=True, kw_only=True):
    """The options of every stage that trains a neural network."""

    device: Device = "cpu"
    batch_size: Annotated[int | None, Option("the number of samples per update", "N", 1, 65536)] = None
    learning_rate: LearningRate | None = None


class NetworkSettings(LearnerSettings, frozen=True, kw_only=True):
    """The options of every stage that trains the engine's network."""

    batch_size: Annotated[int, Option("the number of samples per update", "N", 1, 65536)] = DEFAULT_BATCH_SIZE
    weight_decay: WeightDecay = DEFAULT_WEIGHT_DECAY
    warm_up_steps: Annotated[
        int, Option("the number of updates over which the learning rate rises to its peak", "N", 0, 10**9)
    ] = DEFAULT_WARM_UP_STEPS
    max_gradient_norm: Annotated[float, Option("the norm to which gradients are clipped", "NORM", 1e-6, 1e6)] = (
        DEFAULT_MAX_GRADIENT_NORM
    )
    initial_network: Annotated[Path | None, create_network_option("the initial weights", "from", "random")] = None
    architecture: Annotated[
        str | None, Option(_SHAPE_HELP, "SHAPE", name="shape", default_text=f"as in --from, or {DEFAULT_ARCHITECTURE}")
    ] = None
    compile: Annotated[bool, Option("use torch.compile, which needs a C++ compiler")] = False
    snapshot_count: Annotated[
        int,
        Option("export the network at the start, and this many times during the run", "N", 0, 10_000, name="snapshots"),
    ] = 10


class RolloutSettings(RunSettings, frozen=True, kw_only=True):
    """fit the rollout policy to recorded games"""

    minutes: Minutes = 3
    dataset_path: DatasetPath = DEFAULT_DATASET
    learning_rate: Annotated[float, Option("the initial learning rate of Adagrad", "RATE", 0, 10)] = 0.4
    games_per_step: Annotated[int, Option("the number of games per update", "N", 1, 65536)] = 128


class SupervisedSettings(NetworkSettings, frozen=True, kw_only=True):
    """train every head on recorded games"""

    learning_rate: LearningRate = 0.003
    dataset_path: DatasetPath = DEFAULT_DATASET
    board_sizes: Annotated[
        tuple[int, ...] | None,
        Option("use only the games on these board sizes", "N", MIN_SIZE, MAX_SIZE, name="sizes", default_text="all"),
    ] = None
    loss_weights: LossWeights = LossWeights()
    generated_games_path: GeneratedGamesPath = None
    generated_games: GeneratedGamesConfig = GeneratedGamesConfig()
    rollout_policy_path: RolloutPolicyPath = bundled.ROLLOUT_POLICY
    validation_position_count: Annotated[
        int | None,
        Option(
            "the number of positions per validation",
            "N",
            1,
            2**31,
            name="validation-positions",
            default_text="256 to 4,000, by the budget",
        ),
    ] = None

    def __post_init__(self) -> None:
        if not self.generated_games_path:
            self.reject_options(sorted(self.generated_games.explicit_options), "without --own-games")


class ActorLearnerSettings(NetworkSettings, frozen=True, kw_only=True):
    """The options of every stage that generates its training games."""

    game_limit: GameLimit = None
    board_sizes: BoardSizes = (19,)
    rollout_policy_path: RolloutPolicyPath = bundled.ROLLOUT_POLICY
    ray: RayAddress = None

    def reject_unused_compilation(self) -> None:
        if self.device == "cuda" and GPU_COMPILED_BOARD_SIZE not in self.board_sizes:
            self.reject_options(["compile"], f"with --device cuda unless --sizes includes {GPU_COMPILED_BOARD_SIZE}")


class PipelineSettings(NetworkSettings, frozen=True, kw_only=True):
    """run every stage within one time budget, and write a report"""

    CONFIG_TABLE_NAMES = TRAINING_STAGES

    # A value of None selects the preset's value, or else the stage's default.
    minutes: Annotated[float | None, Option(_MINUTES_HELP, "M", 0.001, default_text="the preset's")] = None  # type: ignore[assignment]
    learning_rate: Annotated[float | None, Option("the peak learning rate of the supervised stage", "RATE", 0, 1)] = (
        None
    )
    board_sizes: Annotated[
        tuple[int, ...] | None,
        Option(_SIZES_HELP, "N", MIN_SIZE, MAX_SIZE, name="sizes", default_text="each stage's own"),
    ] = None
    preset: Annotated[
        Literal["cpu", "h100", "9x9"] | None,
        Option("the time budget and hyperparameters", default_text="cpu, or h100 with --device cuda"),
    ] = None
    dataset_path: DatasetPath = DEFAULT_DATASET
    game_limit: GameLimit = None
    generated_games_path: GeneratedGamesPath = None
    ray: RayAddress = None
