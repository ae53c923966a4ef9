"""Derives the stages of `train all`, and the settings and budget of each, from the pipeline's options."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from go_engine.errors import UserError
from go_engine.settings import IneffectiveOptionError, get_explicit_values, iterate_options, load_settings
from training.checkpoint import has_checkpoint
from training.config_file import COMMAND_LINE_OPTIONS, convert_config_values
from training.export import FINAL_NETWORK_NAME
from training.pipeline.comparison import MATCH_TITLES
from training.pipeline.presets import PRESETS
from training.settings import COMPARISON_STAGE, ActorLearnerSettings, NetworkSettings, PipelineSettings, RunSettings
from training.stages.factory import STAGES
from training.stages.rollout_policy import ROLLOUT_POLICY_NAME

# These options are passed on to the supervised stage only. The later stages need much lower learning rates.
SUPERVISED_OPTIONS = "from", "shape", "learning-rate"
BUDGET_OPTIONS = "minutes", "steps", "games"
COMPARISON_ROUNDS_PER_MATCH = 2  # In a run without a time limit.
# A stage's table may not set these options, which the pipeline controls.
PIPELINE_OPTIONS = "minutes", "threads", "ray", "compile", "from", "shape", "reinforced", "rollout-policy"


class PipelinePlan:
    def __init__(self, settings: PipelineSettings) -> None:
        self.settings = settings
        self.preset_name = settings.preset or ("h100" if settings.device == "cuda" else "cpu")
        preset = PRESETS[self.preset_name]
        self.total_minutes = settings.minutes or (None if settings.step_limit else preset.minutes)
        self.architecture = settings.architecture or (None if settings.initial_network else preset.architecture)
        self.board_sizes = settings.board_sizes or preset.board_sizes
        # Self-play is never dropped once it has started, nor added after the comparison has.
        if has_checkpoint(settings.run_directory / "selfplay"):
            self.preset = preset
        elif has_checkpoint(settings.run_directory / COMPARISON_STAGE):
            self.preset = preset.fit_to_budget(0)
        else:
            self.preset = preset.fit_to_budget(self.total_minutes or math.inf)
        self.stage_names = list(self.preset.budget_fractions)
        self.table_values = {name: self._convert_table(name, table) for name, table in settings.config_tables.items()}

    def get_network_path(self, stage_name: str) -> Path:
        return self.settings.run_directory / stage_name / FINAL_NETWORK_NAME

    def get_final_network_path(self) -> Path:
        return self.get_network_path("selfplay" if "selfplay" in self.stage_names else "value")

    def build_stage_settings(self, stage_name: str) -> RunSettings:
        """Return a stage's settings, without a time limit.

        In increasing priority, values come from the stage's defaults, the preset, the pipeline's options and the
        stage's table in --config.
        """
        settings, settings_type = self.settings, _get_settings_type(stage_name)
        supervised_options = () if stage_name == "supervised" else SUPERVISED_OPTIONS
        excluded_options = *COMMAND_LINE_OPTIONS, *BUDGET_OPTIONS, *supervised_options
        shared_values = get_explicit_values(settings) | {"sizes": self.board_sizes, "shape": self.architecture}
        shared_values = {name: value for name, value in shared_values.items() if name not in excluded_options}
        shared_values |= self._get_stage_files(stage_name) | self._divide_counts(stage_name)
        # --compile is not an explicit option of the stage, which would reject it if it suits only other stages.
        accepted_options = _list_option_names(settings_type) - {"compile"}
        values = self.preset.stage_options.get(stage_name, {}) | {
            name: value for name, value in shared_values.items() if name in accepted_options and value is not None
        }
        table_values = self.table_values.get(stage_name, {})
        try:
            stage_settings = load_settings(settings_type, values | table_values)
        except IneffectiveOptionError as error:
            if error.option_name != "data":
                raise
            del values["data"]  # This stage uses no recorded games.
            stage_settings = load_settings(settings_type, values | table_values)
        compilation = {"compile": settings.compile} if isinstance(stage_settings, NetworkSettings) else {}
        return msgspec.structs.replace(
            stage_settings, invocation=settings.invocation, force=settings.force, **compilation
        )

    def _get_stage_files(self, stage_name: str) -> dict[str, Path]:
        run_directory = self.settings.run_directory
        paths = {"run": run_directory / stage_name, "rollout-policy": run_directory / "rollout" / ROLLOUT_POLICY_NAME}
        initial_stage = {"reinforce": "supervised", "value": "supervised", "selfplay": "value"}.get(stage_name)
        paths |= {"reinforced": self.get_network_path("reinforce"), "data": self.settings.dataset_path}
        return paths | ({"from": self.get_network_path(initial_stage)} if initial_stage else {})

    def _divide_counts(self, stage_name: str) -> dict[str, int]:
        """Divide --steps among the training stages, and --games among those that play."""
        if stage_name == COMPARISON_STAGE:  # Its steps are rounds of games, which take far longer than updates.
            return {} if self.total_minutes else {"steps": COMPARISON_ROUNDS_PER_MATCH * len(MATCH_TITLES)}
        playing_stages = [name for name in STAGES if "games" in _list_option_names(STAGES[name].settings_type)]
        limits = {
            "steps": (self.settings.step_limit, list(STAGES)),
            "games": (self.settings.game_limit, playing_stages),
        }
        return {
            option_name: max(1, round(total * self.preset.get_fraction(stage_name, stage_names)))
            for option_name, (total, stage_names) in limits.items()
            if total and stage_name in stage_names
        }

    def _convert_table(self, stage_name: str, table: Mapping[str, object]) -> dict[str, Any]:
        path = self.settings.config_path
        assert path is not None
        location = f"{path}: [{stage_name}]"
        values = convert_config_values(_get_settings_type(stage_name), table, path, location)
        for name in values:
            if name in PIPELINE_OPTIONS:
                raise UserError(f"{location}: `train all` sets {name} itself, from its own options")
        if stage_name not in self.stage_names:
            raise UserError(f"{location}: has no effect, because this preset and budget omit that stage")
        return values


def _get_settings_type(stage_name: str) -> type[RunSettings]:
    return ActorLearnerSettings if stage_name == COMPARISON_STAGE else STAGES[stage_name].settings_type


def _list_option_names(settings_type: type[RunSettings]) -> set[str]:
    return {field.option.name for field in iterate_options(settings_type)}
