"""The messages between `proctor train` and the trainer's process."""

from pathlib import Path
from typing import Any

from proctor.core.values import Frozen
from proctor.policies.training_record import TrainingRecord


class TrainingJob(Frozen):
    """Everything that the trainer's process needs to start or resume a run."""

    root: Path
    config: dict[str, Any]
    """LeRobot's training config."""
    resume_from: Path | None
    record: TrainingRecord
    """The run's record, at the update that this job starts from."""
    last_update: int
    save_untrained: bool
    new_layers: tuple[str, ...] = ()
    keep_normalisation: bool = False
    """Use the statistics of the pretrained checkpoint, where LeRobot would use the dataset's."""


class Forecast(Frozen):
    """The memory use and speed measured over the first updates."""

    peak_memory_gb: float
    device: str
    s_per_update: float


class TrainingEvent(Frozen):
    """A message from the trainer's process, sent as one line of its standard output.

    `proctor train` turns these into `Progress` events for its caller.
    """

    update: int | None = None
    metrics: dict[str, float] | None = None
    forecast: Forecast | None = None
    error: str | None = None
