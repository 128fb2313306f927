"""`proctor.json`: what a checkpoint was trained on, and how. It is saved beside the weights."""

from pathlib import Path
from typing import Any

from pydantic import Field

from proctor.core.arm import Unit
from proctor.core.utils.files import read_json
from proctor.core.utils.versions import refuse_newer
from proctor.core.utils.words import counted
from proctor.core.values import Frozen, parse
from proctor.study.training_scenes import TRAINING_SCENES

RECORD = "proctor.json"
FORMAT_VERSION = 2
"""Version 1 has no lineage."""
COPY_AGAIN = "Copy the checkpoint again."


class TrainingData(Frozen):
    """A summary of the episodes that a checkpoint was trained on, from all of its datasets."""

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


class TrainingSource(Frozen):
    """One of the datasets that a run was given, and what it took from it."""

    name: str
    fingerprint: str
    episodes: int
    """How many it holds, used or not."""
    frames_used: int
    dropped: tuple[int, ...] = ()
    prompts: dict[int, str] = {}
    """The prompts that were corrected in review, by episode."""
    corrections: int | None = None
    """How many corrections were cut from its takeovers. None if every frame of an episode was used."""

    @property
    def is_whole(self) -> bool:
        return not self.dropped and not self.prompts and self.corrections is None

    def describe(self) -> str:
        parts = [counted(self.episodes, "episode")]
        if self.dropped:
            parts.append(f"{len(self.dropped):,} dropped in review")
        if self.prompts:
            parts.append(f"{counted(len(self.prompts), 'prompt')} corrected")
        if self.corrections is not None:
            parts.append(f"{counted(self.corrections, 'correction')} without the policy's own frames")
        return f"{self.name}: {', '.join(parts)}; {counted(self.frames_used, 'frame')} used"


class Ancestor(Frozen):
    """A checkpoint that training started from."""

    name: str
    fingerprint: str
    """The fingerprint of its weights, as a study gives it."""
    trained_on: str = ""
    """The names of its datasets. Empty if `proctor train` did not make it."""
    update: int | None = None

    def describe(self) -> str:
        updates = counted(self.update or 0, "update")
        history = f"{updates} on {self.trained_on}" if self.trained_on else "data unknown"
        return f"{self.name} ({history}; weights {self.fingerprint[:12]})"


class Lineage(Frozen):
    """The datasets, review decisions and earlier checkpoints that a checkpoint comes from."""

    sources: tuple[TrainingSource, ...]
    ancestors: tuple[Ancestor, ...] = ()
    """Its parent first."""
    scenes: tuple[str, ...] = ()
    """The keys of the scenes that it or an ancestor was trained on, where the datasets record them."""

    def described(self) -> dict[str, str]:
        rows = {}
        if self.sources[1:] or not all(source.is_whole for source in self.sources):
            rows = {
                f"Dataset {number}": f"{source.describe()}; fingerprint {source.fingerprint[:12]}"
                for number, source in enumerate(self.sources, 1)
            }
        if self.ancestors:
            rows["Started from"] = ", which started from ".join(each.describe() for each in self.ancestors)
        return rows | ({TRAINING_SCENES: " ".join(self.scenes)} if self.scenes else {})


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
    lineage: Lineage | None = Field(default=None, exclude_if=lambda lineage: lineage is None)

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
            **(self.lineage.described() if self.lineage else {}),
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
