"""What the comparisons of search settings share: the syntax of a variant, and evaluations that all variants reuse."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from go_engine.core.arrays import Array
from go_engine.network.evaluator import uses_katago_features
from go_engine.network.loader import load_playing_evaluator
from go_engine.search.settings import SEARCH_PRESETS, SearchSettings
from go_engine.settings import Option

VARIANT_OPTION = Option(
    "a preset of --search, with changed fields of SearchSettings", "PRESET[,NAME=X]", positional=True
)


class MemoisedEvaluator:
    """Evaluates each distinct input once. Searches with equal seeds use equal symmetries, so they share the most."""

    def __init__(self, network_path: Path) -> None:
        self.evaluator = load_playing_evaluator(network_path)
        self.uses_katago_features = uses_katago_features(self.evaluator)
        self.evaluations: dict[bytes, Any] = {}

    def __call__(self, planes: Array, scalars: Array) -> Any:
        rows = []
        for index in range(len(planes)):
            key = planes[index].tobytes() + scalars[index].tobytes()
            if key not in self.evaluations:
                self.evaluations[key] = self.evaluator(planes[index : index + 1], scalars[index : index + 1])
            rows.append(self.evaluations[key])
        return rows[0] if len(rows) == 1 else rows[0]._make(map(np.concatenate, zip(*rows, strict=True)))


def parse_variant(text: str) -> SearchSettings:
    preset, *assignments = text.split(",")
    changes = {name: json.loads(value) for name, value in (assignment.split("=") for assignment in assignments)}
    return replace(SEARCH_PRESETS[preset], tree_megabytes=4, **changes)
