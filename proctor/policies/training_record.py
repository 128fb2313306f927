"""`proctor.json`: what a checkpoint was trained on, and how. It is saved beside the weights."""

from pathlib import Path
from typing import Any

from proctor.core.arm import Unit
from proctor.core.utils.files import read_json
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen, parse

RECORD = "proctor.json"
FORMAT_VERSION = 1
COPY_AGAIN = "Copy the checkpoint again."


class TrainingData(Frozen):
    """A summary of the dataset that a checkpoint was trained on."""

    name: str
    fingerprint: str
    episodes: int
    frames: int
    fps: float
    joints: tuple[str, ...] | None
    """None where the dataset does not name them."""
    units: tuple[Unit, ...]
    cameras: dict[str, tuple[int, int]]
    """Each one's width and height."""
    simulated: bool | None
    """None for a dataset that Proctor did not record."""
    start_pose: tuple[float, ...] | None = None
    """The median first pose of its episodes."""


class TrainingRecord(Frozen):
    """The contents of `proctor.json`: a checkpoint's dataset, recipe and training progress."""

    format_version: int = FORMAT_VERSION
    run: str
    """An id that all of a run's checkpoints share."""
    data: TrainingData
    audit: str
    recipe: dict[str, Any]
    update: int
    """How many optimiser updates these weights have had, of the run's `updates`."""
    updates: int
    versions: dict[str, str]

    @property
    def contract(self) -> dict[str, Any]:
        """The joints, units and rate, as the keys of a policy's YAML."""
        return {"joints": self.data.joints, "units": self.data.units, "fps": self.data.fps}

    def described(self) -> dict[str, str]:
        data = self.data
        world = {True: ", simulated", False: ", physical", None: ""}[data.simulated]
        cameras = ", ".join(f"{name} {width}x{height}" for name, (width, height) in data.cameras.items())
        return {
            "Training data": f"{data.name}: {data.episodes:,} episodes, {data.frames:,} frames{world}",
            "Fingerprint of data": data.fingerprint,
            "Units and rate": f"{', '.join(dict.fromkeys(data.units))} at {data.fps:g} Hz",
            "Cameras": cameras or "none",
            "Audit": self.audit,
            "Recipe": f"{self.recipe['name']}, seed {self.recipe['seed']}",
            "Updates": f"{self.update:,} of {self.updates:,}",
            "Trained with": ", ".join(f"{package} {number}" for package, number in self.versions.items()),
        }


def read_record(folder: Path) -> TrainingRecord | None:
    """A checkpoint's training record, or None if `proctor train` did not make the checkpoint."""
    path = folder / RECORD
    if not path.exists():
        return None
    stored = read_json(path, COPY_AGAIN)
    refuse_newer(stored.get("format_version"), FORMAT_VERSION, path)
    return parse(TrainingRecord, stored, str(path))
