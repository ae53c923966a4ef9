"""The settings of the actor-learner loop and of its three stages. This module does not import torch."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec.structs import force_setattr

from go_engine.game.game import DEFAULT_KOMI
from go_engine.game.record import MAX_KOMI
from go_engine.network import bundled
from go_engine.settings import Option, Settings
from training.settings import (
    DEFAULT_DATASET,
    ActorLearnerSettings,
    BoardSizes,
    DatasetPath,
    InitialNetwork,
    LearningRate,
    Minutes,
    WeightDecay,
    create_network_option,
)

METHODS = "sample", "reinforce", "lookahead", "search"
# The default of each of these fields of LoopConfig, for each of METHODS.
METHOD_DEFAULTS = {
    "temperature": (0.5, 0.75, 1.0, 1.0),
    "samples_per_position": (0.5, 0.4, 1.0, 3.0),
    "replay_games": (1500, 1, 400, 400),
    "averaging_rate": (0.01, 1.0, 0.01, 0.01),
    "policy_weight": (0.0, 1.0, 1.0, 1.0),
    "reference_weight": (1.0, 0.0, 0.08, 0.08),
    "reference_exponent": (1.0, 1.0, 0.7, 0.7),
    "value_weight": (1.4, 0.1, 1.4, 1.4),
    "score_weight": (0.007, 0.0002, 0.007, 0.007),
    "ownership_weight": (35.0, 0.75, 35.0, 35.0),
}
# The options that only some methods use.
METHOD_OPTIONS = {
    ("reinforce",): ("baseline", "discount"),
    ("sample", "reinforce"): ("temperature",),
    ("lookahead",): ("candidates", "advantage-scale", "step-size", "step-size-warm-up"),
    ("search",): ("visits",),
    ("lookahead", "search"): ("played-out-share", "resign-above"),
    ("reinforce", "lookahead", "search"): ("policy-weight",),
}
INITIAL_STEP_SIZE_FACTOR = 0.1
REINFORCE_LEARNING_RATE = 0.0001
RANDOM_WEIGHTS_LEARNING_RATE = 0.003
LEARNING_RATE_TIMES_CHANNELS = 0.06  # For trained weights. Wider networks need lower rates.

_BY_METHOD: Any = None  # `LoopConfig.__post_init__` replaces this default.


def _create_option(description: str, metavar: str, minimum: float, maximum: float) -> Option:
    return Option(description, metavar, minimum, maximum, default_text="by --method")


def _create_share_option(description: str, name: str = "") -> Option:
    return Option(f"the fraction of {description}", "FRACTION", 0, 1, name=name)


type Method = Annotated[
    Literal["sample", "reinforce", "lookahead", "search"],
    Option("how the policy is improved: not at all, by REINFORCE, by one-ply lookahead or by Gumbel search"),
]
type TraceDecay = Annotated[float, Option("lambda of TD(lambda) and of GAE, per move", "LAMBDA", 0, 1)]
type KomiDeviation = Annotated[float, Option("the standard deviation of komi, divided by the board size", "X", 0, 10)]
type HandicapShare = Annotated[float, _create_share_option("the games not from --data that have a handicap")]
type RecordedShare = Annotated[float, _create_share_option("games that start from a position in --data")]
type OpeningFraction = Annotated[
    float, Option("the maximum length of the sampled opening, divided by the board's area", "X", 0, 1)
]
type RandomMoveShare = Annotated[float, _create_share_option("games with one uniformly random move after the opening")]
type SupervisedShare = Annotated[float, Option("the fraction of updates that are on --data", "FRACTION", 0, 0.9)]


class StartConfig(Settings, frozen=True):
    komi: Annotated[float, Option("the mean komi of the games", "POINTS", -MAX_KOMI, MAX_KOMI)] = DEFAULT_KOMI
    komi_deviation: KomiDeviation = 0.25
    handicap_share: HandicapShare = 0.08
    recorded_share: RecordedShare = 0.7
    opening_fraction: OpeningFraction = 0.1
    random_move_share: RandomMoveShare = 0.3


class TerminationConfig(Settings, frozen=True):
    move_limit_factor: Annotated[
        float, Option("truncate a game after 12 moves plus this many per point", "X", 0.1, 4, name="move-limit")
    ] = 1.1
    scoring_rollout_count: Annotated[
        int, Option("the number of rollouts that score a final position", "N", 1, 10_000, name="scoring-rollouts")
    ] = 12
    resign_threshold: Annotated[
        float,
        Option("the policy head plays while every point's ownership is this certain", "X", 0, 1, name="resign-above"),
    ] = 0.7
    played_out_share: Annotated[float, _create_share_option("games in which --resign-above is disabled")] = 0.1

    def get_move_limit(self, board_size: int) -> int:
        return round(self.move_limit_factor * board_size**2) + 12


class LoopConfig(Settings, frozen=True, kw_only=True):
    method: Method = "lookahead"
    candidate_count: Annotated[
        int, Option("the number of moves that the lookahead evaluates", "N", 2, 362, name="candidates")
    ] = 4
    advantage_scale: Annotated[float, Option("the unit of the lookahead's advantages", "POINTS", 0.01, 1000)] = 3.0
    step_size: Annotated[float, Option("the change in a logit per unit of advantage", "X", 0, 100)] = 3.0
    step_size_warm_up: Annotated[
        int, Option("the updates over which --step-size rises, while the value adapts to the games", "N", 0, 10**9)
    ] = 800
    visits: Annotated[int, Option("the visits per move of --method search, which it implies", "N", 2, 4096)] = 32
    temperature: Annotated[float, _create_option("the sampling temperature", "T", 0.1, 10)] = _BY_METHOD
    baseline: Annotated[Literal["value", "none"], Option("the baseline subtracted from the return")] = "value"
    discount: Annotated[float, Option("REINFORCE's discount factor per move of the learner", "GAMMA", 0, 1)] = 1.0
    target_type: Annotated[
        Literal["td", "mc"], Option("TD(lambda) returns, or Monte Carlo returns (the game's outcome)", name="targets")
    ] = "td"
    trace_decay: TraceDecay = 0.93
    starts: StartConfig = StartConfig()
    termination: TerminationConfig = TerminationConfig()

    samples_per_position: Annotated[
        float, _create_option("the mean number of updates on each open position", "X", 0.01, 1000)
    ] = _BY_METHOD
    replay_games: Annotated[int, _create_option("the games in the replay buffer", "N", 1, 1_000_000)] = _BY_METHOD
    averaging_rate: Annotated[
        float, _create_option("the step of the actors' weights towards the learner's, per update", "X", 0.0001, 1)
    ] = _BY_METHOD
    supervised_share: SupervisedShare = 0.0
    recorded_policy_weight: Annotated[float, Option("the weight of the policy loss on --data", "W", 0, 1000)] = 1.0
    recorded_reply_weight: Annotated[float, Option("the weight of the reply loss on --data", "W", 0, 1000)] = 0.2
    policy_weight: Annotated[float, _create_option("the weight of the policy loss", "W", 0, 1000)] = _BY_METHOD
    reference_weight: Annotated[
        float, _create_option("the weight of the divergence from the initial policy", "W", 0, 1000)
    ] = _BY_METHOD
    reference_exponent: Annotated[
        float, _create_option("the exponent that softens the initial policy in that divergence", "X", 0, 1)
    ] = _BY_METHOD
    value_weight: Annotated[float, _create_option("the weight of the value loss", "W", 0, 1000)] = _BY_METHOD
    score_weight: Annotated[float, _create_option("the weight of the score loss", "W", 0, 1000)] = _BY_METHOD
    ownership_weight: Annotated[float, _create_option("the weight of the ownership loss", "W", 0, 1000)] = _BY_METHOD

    def __post_init__(self) -> None:
        if "visits" in self.explicit_options and "method" not in self.explicit_options:
            force_setattr(self, "method", "search")
        for attribute, defaults in METHOD_DEFAULTS.items():
            if getattr(self, attribute) is _BY_METHOD:
                force_setattr(self, attribute, defaults[METHODS.index(self.method)])
        for methods, option_names in METHOD_OPTIONS.items():
            if self.method not in methods:
                self.reject_options(option_names, f"with --method {self.method}")
        if self.baseline == "none":
            self.reject_options(["trace-decay", "targets"], "with --baseline none")
        if self.target_type == "mc" and self.method != "reinforce":
            self.reject_options(["trace-decay"], "with --targets mc")

    @property
    def uses_td_targets(self) -> bool:
        return self.target_type == "td" and self.baseline == "value"

    @property
    def evaluations_per_move(self) -> int:
        return {"lookahead": self.candidate_count, "search": self.visits}.get(self.method, 1)

    @property
    def batch_width(self) -> int:
        """The number of positions that each game adds to a network call."""
        return self.candidate_count if self.method == "lookahead" else 1

    def get_step_size(self, update_count: int) -> float:
        return self.step_size * min(1, INITIAL_STEP_SIZE_FACTOR + (update_count + 1) / (self.step_size_warm_up + 1))

    def to_stored_settings(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "visits": self.visits,
            "komi": self.starts.komi,
            "played_out_share": self.termination.played_out_share,
            "baseline": self.baseline,
            "discount": self.discount,
            "temperature": self.temperature,
            "targets": self.target_type,
            "trace_decay": self.trace_decay,
        }


class LoopSettings(ActorLearnerSettings, frozen=True, kw_only=True):
    """The options of every stage of the loop."""

    VALIDATES_ON_DATASET: ClassVar[bool] = False

    learning_rate: Annotated[
        float | None, Option("the peak learning rate", "RATE", 0, 1, default_text="by --method, --from and --shape")
    ] = None
    dataset_path: Annotated[
        Path | None, Option("a dataset from `prepare`, for start positions and updates", "FILE.h5", name="data")
    ] = None
    loop: LoopConfig

    def __post_init__(self) -> None:
        self.reject_unused_compilation()
        shares = {"recorded-share": self.loop.starts.recorded_share, "supervised-share": self.loop.supervised_share}
        if self.dataset_path is None:
            self.reject_options([name for name, share in shares.items() if share], "without --data")
        elif not (any(shares.values()) or self.VALIDATES_ON_DATASET):
            self.reject_options(["data"], "while --recorded-share and --supervised-share are 0")
        if not self.loop.supervised_share:
            self.reject_options(["recorded-policy-weight", "recorded-reply-weight"], "while --supervised-share is 0")
        if self.initial_network is None:
            self.reject_options(["reference-weight", "reference-exponent"], "without --from")

    def get_learning_rate(self, channel_count: int) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        if self.loop.method == "reinforce":
            return REINFORCE_LEARNING_RATE
        trained_rate = min(LEARNING_RATE_TIMES_CHANNELS / channel_count, RANDOM_WEIGHTS_LEARNING_RATE)
        return trained_rate if self.initial_network else RANDOM_WEIGHTS_LEARNING_RATE


class ReinforceStartConfig(StartConfig, frozen=True):
    """Games are even, because the outcome of a lopsided game says little about its moves."""

    komi_deviation: KomiDeviation = 0.1
    handicap_share: HandicapShare = 0.0
    recorded_share: RecordedShare = 0.0
    opening_fraction: OpeningFraction = 0.0
    random_move_share: RandomMoveShare = 0.0


class ReinforceConfig(LoopConfig, frozen=True, kw_only=True):
    method: Method = "reinforce"
    trace_decay: TraceDecay = 0.9
    starts: ReinforceStartConfig = ReinforceStartConfig()


class ReinforceSettings(LoopSettings, frozen=True, kw_only=True):
    """train the policy by REINFORCE against its earlier versions"""

    minutes: Minutes = 30
    weight_decay: WeightDecay = 0.0  # This stage has no supervised loss to restore the decayed weights.
    initial_network: InitialNetwork = bundled.NETWORK
    loop: ReinforceConfig


class ValueStartConfig(StartConfig, frozen=True):
    """As in AlphaGo, a sampled opening and one random move make the positions diverse."""

    handicap_share: HandicapShare = 0.15
    recorded_share: RecordedShare = 0.5
    opening_fraction: OpeningFraction = 0.6
    random_move_share: RandomMoveShare = 1.0


class ValueConfig(LoopConfig, frozen=True, kw_only=True):
    method: Method = "sample"
    trace_decay: TraceDecay = 0.9
    supervised_share: SupervisedShare = 0.25
    starts: ValueStartConfig = ValueStartConfig()


class ValueSettings(LoopSettings, frozen=True, kw_only=True):
    """fit the value head to generated games, and preserve the policy"""

    VALIDATES_ON_DATASET = True

    minutes: Minutes = 30
    learning_rate: LearningRate = 0.0002
    initial_network: InitialNetwork = bundled.NETWORK
    board_sizes: BoardSizes = (19, 19, 13, 19, 19, 9)
    dataset_path: DatasetPath = DEFAULT_DATASET
    reinforced_network: Annotated[
        Path | None, create_network_option("the policy that plays after the opening", "reinforced", "the learner's")
    ] = None
    loop: ValueConfig


class SelfPlaySettings(LoopSettings, frozen=True, kw_only=True):
    """improve every head on the network's own games"""

    minutes: Minutes = 120
    weight_decay: WeightDecay = 0.05
    board_sizes: BoardSizes = (9, 9, 13, 9, 9, 13, 19)
    match_game_count: Annotated[
        int, Option("the number of games per rating match", "N", 2, 100_000, name="match-games")
    ] = 60
    sgf_directory: Annotated[Path | None, Option("write each game to an SGF file here", "DIR", name="sgf")] = None
