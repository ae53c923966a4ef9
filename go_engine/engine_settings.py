"""The user-facing settings of a game and of the engine.

Heavy imports are deferred until a game or an engine is built, so that `gtp` starts quickly.
"""

import math
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from go_engine.core.grid import MAX_SIZE, MIN_SIZE
from go_engine.errors import UserError
from go_engine.game.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.game.record import MAX_KOMI
from go_engine.game.rules import CHINESE, RULE_SETS, Rules, parse_rules
from go_engine.network import bundled
from go_engine.search.settings import (
    DEFAULT_SECONDS,
    LEVELS,
    MAX_LEVEL,
    SEARCH_PRESETS,
    ResignationSettings,
    SearchLimits,
    SearchSettings,
)
from go_engine.settings import Device, Option, Settings, count_usable_cores, iterate_options

if TYPE_CHECKING:
    from go_engine.game.game import Game
    from go_engine.search.players import Engine
    from go_engine.search.position_evaluator import PositionEvaluator

MAX_DEFAULT_THREADS = 4
GPU_BATCH_SIZE = 32
HANDICAP_KOMI = 0.5

type BoardSize = Annotated[int, Option("the board size", "N", MIN_SIZE, MAX_SIZE)]
type Komi = Annotated[float | None, Option("the points added to White's score", "POINTS", -MAX_KOMI, MAX_KOMI)]
type RulesOption = Annotated[Rules, Option(", ".join(RULE_SETS), "NAME", parse=parse_rules, default_text=CHINESE.name)]


class GameSettings(Settings, frozen=True, kw_only=True):
    size: BoardSize = MAX_SIZE
    handicap: Annotated[int, Option("Black's handicap stones; 1 only reduces the komi", "N", 0, 9)] = 0
    komi: Annotated[
        Komi, Option("White's compensation", "POINTS", -MAX_KOMI, MAX_KOMI, default_text="7.5, or 0.5 with a handicap")
    ] = None
    rules: RulesOption = CHINESE

    def create_game(self) -> "Game":
        from go_engine.game.game import DEFAULT_KOMI, Game

        max_handicap = get_max_fixed_handicap(self.size)
        if self.handicap > max(1, max_handicap):
            raise UserError(f"a {self.size}x{self.size} board has room for {max_handicap} handicap stones")
        default_komi = HANDICAP_KOMI if self.handicap else DEFAULT_KOMI
        game = Game(self.size, default_komi if self.komi is None else self.komi, self.rules)
        if self.handicap > 1:
            game.place_handicap(get_fixed_handicap_points(self.size, self.handicap))
        return game


class LimitSettings(Settings, frozen=True, kw_only=True):
    visits: Annotated[int | None, Option("visits per move; 1 plays the raw policy", "N", 1)] = None
    seconds: Annotated[
        float | None, Option("seconds per move", "SECONDS", 0, name="time", default_text=f"{DEFAULT_SECONDS:g}")
    ] = None

    def __post_init__(self) -> None:
        if self.visits is not None and self.seconds is not None:
            raise UserError("--visits is not allowed with --time")

    def get_search_limits(self) -> SearchLimits | None:
        """Return None if neither limit is set."""
        if self.visits is None and self.seconds is None:
            return None
        return SearchLimits(self.visits or math.inf, math.inf if self.seconds is None else self.seconds)


class EngineSettings(Settings, frozen=True, kw_only=True):
    """The settings of the evaluator and the search."""

    limits: LimitSettings = LimitSettings()
    network: Annotated[
        Path | None,
        Option("an .onnx file, a .pt file for torch, or KataGo's .bin.gz", "FILE", default_text="the bundled network"),
    ] = None
    value_network: Annotated[Path | None, Option("supplies the values; --network supplies the priors", "FILE")] = None
    priors: Annotated[Literal["network", "rollout"], Option("the policy that guides the search")] = "network"
    rollout_policy: Annotated[
        Path, Option("the weights of the rollout policy", "FILE.npz", default_text="the bundled policy")
    ] = bundled.ROLLOUT_POLICY
    device: Device = "cpu"
    threads: Annotated[int, Option("search threads", "N", 1, 256)] = min(count_usable_cores(), MAX_DEFAULT_THREADS)
    memory: Annotated[int, Option("the size of the search tree", "MB", 1, 1 << 20)] = SearchSettings.tree_megabytes
    rollout_weight: Annotated[float, Option("the weight of rollouts in a leaf's value", "W", 0, 1)] = (
        SearchSettings.rollout_weight
    )
    search: Annotated[Literal["plain", "katago"], Option("plain PUCT, or with KataGo's methods and constants")] = (
        "plain"
    )
    exploration: Annotated[
        float | None, Option("the PUCT exploration constant", "C", 0, default_text="1.1, or 1 with --search katago")
    ] = None
    first_play_reduction: Annotated[float, Option("the utility penalty of an unvisited move", "R", 0, 2)] = (
        SearchSettings.first_play_reduction
    )
    prior_temperature: Annotated[float, Option("the softmax temperature of the priors", "T", 0.01, 100)] = (
        SearchSettings.prior_temperature
    )
    seed: Annotated[int | None, Option("makes games reproducible with --visits and --threads 1", "N", 0)] = None

    def __post_init__(self) -> None:
        if self.rollout_weight == 1:
            self.reject_options(["value-network"], "with --rollout-weight 1")
        if self.priors == "rollout" and self.rollout_weight == 1:
            self.reject_options(["network", "device"], "with --priors rollout and --rollout-weight 1")
        if self.priors == "rollout" and self.value_network:
            self.reject_options(["network"], "with --priors rollout and --value-network")

    def check_files_exist(self) -> None:
        for path in self.network, self.value_network, self.rollout_policy:
            if path is not None and not path.is_file():
                raise UserError(f"{path}: no such file")

    def build_engine(self) -> "Engine":
        return self._build_engine(MAX_LEVEL, ResignationSettings())

    def _build_engine(self, level: int, resignation: ResignationSettings) -> "Engine":
        from go_engine.search.players import Engine

        preset = SEARCH_PRESETS[self.search]
        search_settings = replace(
            preset,
            threads=self.threads,
            batch_size=GPU_BATCH_SIZE if self.device == "cuda" else preset.batch_size,
            tree_megabytes=self.memory,
            exploration=preset.exploration if self.exploration is None else self.exploration,
            first_play_reduction=self.first_play_reduction,
            prior_temperature=self.prior_temperature,
            rollout_weight=self.rollout_weight,
        )
        limits = self.limits.get_search_limits() or SearchLimits(seconds=DEFAULT_SECONDS)
        return Engine(self._load_position_evaluator(level), search_settings, limits, level, resignation, self.seed)

    def _load_position_evaluator(self, level: int) -> "PositionEvaluator":
        from go_engine.network.evaluator import PerSizeEvaluator, PlayingEvaluator, SplitEvaluator, uses_katago_features
        from go_engine.network.loader import load_evaluator, load_playing_evaluator
        from go_engine.network.rollout_policy import RolloutPolicyEvaluator, load_rollout_policy
        from go_engine.search.position_evaluator import PositionEvaluator

        load_network = partial(load_evaluator, device=self.device)
        network: PlayingEvaluator
        # The lower levels imitate human play, which the general network was trained on.
        if self.network is None and level == MAX_LEVEL:
            loaders = {size: cache(partial(load_network, path)) for size, path in bundled.SPECIALISTS.items()}
            network = PerSizeEvaluator(loaders, load_network(bundled.NETWORK))
        else:
            network = load_playing_evaluator(self.network or bundled.NETWORK, self.device)
        rollout_policy = load_rollout_policy(self.rollout_policy)
        policy_evaluator = RolloutPolicyEvaluator(rollout_policy) if self.priors == "rollout" else network
        value_evaluator = load_playing_evaluator(self.value_network, self.device) if self.value_network else network
        if value_evaluator is policy_evaluator or self.rollout_weight == 1:
            return PositionEvaluator(policy_evaluator, rollout_policy)
        if uses_katago_features(policy_evaluator) != uses_katago_features(value_evaluator):
            raise UserError("the priors and the values must both come from KataGo's networks, or neither of them")
        return PositionEvaluator(SplitEvaluator(policy_evaluator, value_evaluator), rollout_policy)


class PlayerSettings(EngineSettings, frozen=True, kw_only=True):
    """The settings of the engine as an opponent."""

    level: Annotated[int, Option(f"the playing strength, from 1 to {MAX_LEVEL}", "N", 1, MAX_LEVEL)] = MAX_LEVEL
    resign_below: Annotated[float, Option("the resignation threshold; 0 disables resignation", "WINRATE", 0, 1)] = (
        ResignationSettings.winrate_threshold
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        level_visits = LEVELS[self.level].visits
        search_text = "does not search" if level_visits == 1 else f"searches at most {level_visits:g} visits"
        ineffective_limits = get_ineffective_limits(self.level, self.limits.visits, self.limits.seconds)
        self.reject_options(ineffective_limits, f"with --level {self.level}, which {search_text}")

    def build_engine(self) -> "Engine":
        return self._build_engine(self.level, ResignationSettings(self.resign_below))


class GtpSettings(PlayerSettings, frozen=True, kw_only=True):
    """The settings of `go-engine gtp`, which are also those of a tournament's player."""

    rules: RulesOption = CHINESE
    ponder: Annotated[bool, Option("search during the opponent's turn, for at most one minute")] = False
    strict: Annotated[bool, Option("reject every `play` command that the rules forbid")] = False
    name: Annotated[str, Option("the reply to `name`; Lizzie shows scores and ownership only for 'KataGo'", "TEXT")] = (
        "go-engine"
    )
    classic_player: Annotated[
        str | None,
        Option("replaces the engine: solution, random, reckless, or a file from `train dqn`", "NAME", name="player"),
    ] = None

    def __post_init__(self) -> None:
        if self.classic_player:
            engine_options = [field.option.name for field in iterate_options(PlayerSettings)]
            self.reject_options([name for name in (*engine_options, "ponder") if name != "seed"], "with --player")
        super().__post_init__()
        if self.ponder and 1 in (self.limits.visits, LEVELS[self.level].visits):
            self.reject_options(["ponder"], "without a search (--visits 1, or --level 1 to 5)")


def get_ineffective_limits(level: int, visits: int | None, seconds: float | None) -> list[str]:
    """Return the option names of the limits that can never apply at `level`."""
    level_visits = LEVELS[level].visits
    is_ineffective = {"visits": (visits or 0) > level_visits, "time": seconds is not None and level_visits == 1}
    return [name for name in is_ineffective if is_ineffective[name]]
