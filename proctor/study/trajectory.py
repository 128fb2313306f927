"""The trace of an attempt at navigation or at a question: what was seen, said and done at each step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import h5py

from proctor.core.chat import Picture, Reply
from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen

FORMAT_VERSION = 1
TRAJECTORY, PICTURES = "journey", "pictures"


class PromptPart(Frozen):
    """One part of a prompt, in the order sent: some text, or the name of a picture."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    picture: str = ""


class TrajectoryStep(Frozen):
    """One step of an agent: what it saw, was asked, replied and did."""

    place: Pose2D | None
    """The agent's pose when it decided."""
    pictures: dict[str, str] = {}
    """The name of the picture that it saw in each view."""
    prompt: tuple[PromptPart, ...] = ()
    reply: Reply | None = None
    actions: tuple[str, ...] = ()
    """What was carried out, in words."""
    problem: str = ""
    """Why the reply could not be used."""
    via: tuple[Pose2D, ...] = ()
    """The pose after each action."""


class AgentTrajectory(Frozen):
    """Every step of an agent's attempt, with the task's goal and how the attempt ended."""

    format_version: int = FORMAT_VERSION
    steps: tuple[TrajectoryStep, ...]
    ending: str
    """Why the attempt ended. Empty if a fault interrupted it."""
    last_place: Pose2D | None = None
    last_pictures: dict[str, str] = {}
    given: dict[str, str] = {}
    """The pictures that came with the task, such as its goal."""
    goal: Pose2D | None = None
    radii_m: tuple[float, ...] = ()
    """The distances from the goal that count as reaching it."""
    shortest: tuple[Pose2D, ...] = ()
    """The best route, where it is known."""
    refined: Pose2D | None = None
    """Where pose optimisation ended."""
    facts: dict[str, str] = {}
    """Whatever else a reader should see, such as the answer given and the right one."""

    @property
    def route(self) -> list[Pose2D]:
        places = [place for step in self.steps for place in (step.place, *step.via)]
        return [place for place in (*places, self.last_place) if place]


def trace_path(study_root: Path, attempt: int) -> Path:
    return study_root / "traces" / f"attempt-{attempt:06d}.h5"


def traced_attempts(study_root: Path) -> list[int]:
    numbers = (path.stem.removeprefix("attempt-") for path in (study_root / "traces").glob("attempt-*.h5"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def read_trajectory(path: Path) -> AgentTrajectory:
    with _opened(path) as file:
        return AgentTrajectory.model_validate_json(file[TRAJECTORY][()].tobytes())


def read_pictures(path: Path) -> dict[str, Picture]:
    """A trace's pictures, by name. Empty for a study run with `record=false`."""
    with _opened(path) as file:
        return {
            name: Picture(data[()].tobytes(), "png" if name.endswith(".png") else "jpeg")
            for name, data in file.get(PICTURES, {}).items()
        }


def picture_spans(path: Path) -> dict[str, tuple[int, int]]:
    """Each picture's offset and length in bytes, so that it can be read without an HDF5 library."""
    with _opened(path) as file:
        if PICTURES not in file:
            return {}
        group = file[PICTURES].id
        stored = {name.decode(): h5py.h5d.open(group, name) for name in group}
        return {name: (data.get_offset(), data.get_storage_size()) for name, data in stored.items()}


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r") as file:
            refuse_newer(file.attrs["format_version"], FORMAT_VERSION, path)
            yield file
    except (OSError, KeyError, ValueError, RuntimeError):
        raise ProctorError(f"{path} is missing or damaged. Restore it from a copy of the study.") from None
