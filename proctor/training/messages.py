"""What passes between `proctor train` and the trainer's process."""

from pathlib import Path
from typing import Any

from proctor.core.values import Frozen
from proctor.policies.training_record import TrainingRecord


class TrainingJob(Frozen):
    root: Path
    config: dict[str, Any]
    """LeRobot's."""
    resume_from: Path | None
    record: TrainingRecord
    """At the update that it starts from."""
    last_update: int
    save_untrained: bool
    new_layers: tuple[str, ...] = ()


class Forecast(Frozen):
    peak_memory_gb: float
    device: str
    s_per_update: float


class TrainingEvent(Frozen):
    """One line of the trainer's standard output."""

    update: int | None = None
    metrics: dict[str, float] | None = None
    forecast: Forecast | None = None
    error: str | None = None
