"""The limits of a run, and the clock that its time limit applies to."""

import time
from dataclasses import dataclass
from typing import Any

MAX_RESERVED_FRACTION = 0.5  # Of the time limit.


@dataclass(frozen=True)
class Budget:
    """Totals across resumes. A run ends at the first limit that it reaches, and None is no limit."""

    minutes: float | None = None
    steps: int | None = None
    games: int | None = None

    def __str__(self) -> str:
        limits = [(self.minutes, "{:.1f} minutes"), (self.steps, "{:,} steps"), (self.games, "{:,} games")]
        return " or ".join(template.format(limit) for limit, template in limits if limit)


class RunClock:
    """Counts a run's wall-clock time across invocations, including the start-up of each.

    The time limit also covers the work after the last step, for which `reserved_seconds` are set aside.
    """

    def __init__(self, minutes: float | None, checkpoint: dict[str, Any]) -> None:
        self.limit_seconds = minutes and 60 * minutes
        self.elapsed_seconds = float(checkpoint.get("seconds", 0))
        self.startup_seconds = float(checkpoint.get("startup_seconds", 0))
        self.reserved_seconds = float(checkpoint.get("reserved_seconds", 0))
        self._update_time = time.monotonic()

    def add_startup(self, start_time: float) -> None:
        """Count the time since `start_time` as start-up, which shortens the schedule but does not advance it."""
        self._update_time = start_time
        self.startup_seconds += self.update()

    def update(self) -> float:
        """Count the time since the previous update, and return it."""
        previous_time, self._update_time = self._update_time, time.monotonic()
        self.elapsed_seconds += self._update_time - previous_time
        return self._update_time - previous_time

    def get_progress(self) -> float:
        """Return the elapsed fraction of the time that is available for training."""
        if not self.limit_seconds:
            return 0.0
        end_seconds = self.limit_seconds - min(self.reserved_seconds, MAX_RESERVED_FRACTION * self.limit_seconds)
        if self.elapsed_seconds >= end_seconds:
            return 1.0
        return (self.elapsed_seconds - self.startup_seconds) / (end_seconds - self.startup_seconds)

    def state_dict(self) -> dict[str, float]:
        return {
            "seconds": self.elapsed_seconds,
            "startup_seconds": self.startup_seconds,
            "reserved_seconds": self.reserved_seconds,
        }
