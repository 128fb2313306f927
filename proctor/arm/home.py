"""The home pose of a real arm: where every attempt of a study, or every demonstration, starts.

It is one pose for all policies, since a pose for each would show the operator whose attempt is next.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from proctor.arm.motion import Tolerances
from proctor.arm.protocol import open_rig
from proctor.core.arm import Joints, RigSpec
from proctor.core.errors import AttemptError, ProctorError
from proctor.engine.config import StudyConfig, rig_spec
from proctor.policies.training_data import TrainingPoses
from proctor.robot.live import LiveRig

type Pose = dict[str, float]
"""Each joint's position, by its name in the rig's spec."""

_FAR = Tolerances().home


@dataclass(frozen=True)
class HomeOption:
    """A pose that could be the home."""

    source: Literal["training", "rest"]
    """Where the policies' training episodes start, or where the arm is now."""
    pose: Pose
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class HomeQuestion:
    """What a person chooses the home from. It names no policy."""

    rig: LiveRig
    """Open, for its cameras and its joints' units. Nothing may move it yet."""
    options: tuple[HomeOption, ...]
    """The suggested one comes first, and the arm's present pose last."""


def choose_home(
    config: StudyConfig, trained: Sequence[TrainingPoses], ask: Callable[[HomeQuestion], Pose]
) -> Pose:
    with home_question(config, trained) as question:
        return ask(question)


@contextmanager
def home_question(config: StudyConfig, trained: Sequence[TrainingPoses]) -> Iterator[HomeQuestion]:
    """Open the rig and read its pose. It is closed again after the block, and nothing moves."""
    rig = cast(LiveRig, open_rig(config))
    try:
        try:
            rest = rig.observe(()).joints
        except AttemptError as error:
            raise ProctorError(f"The arm's pose could not be read. {error}") from error
        yield HomeQuestion(rig, tuple(home_options(rig.spec, rest, trained)))
    finally:
        rig.close_unmoved()


def home_options(spec: RigSpec, rest: Joints, trained: Sequence[TrainingPoses]) -> Iterator[HomeOption]:
    """A joint that has a home in the spec keeps it in every option."""

    def option(source: Literal["training", "rest"], suggested: NDArray[np.floating]) -> HomeOption:
        reachable = np.clip(suggested, *np.array([(joint.low, joint.high) for joint in spec.joints]).T)
        values = [round(value, 1) + 0.0 for value in spec.home_or(reachable).tolist()]  # Never -0.0.
        pose = dict(zip(spec.joint_names, values, strict=True))
        return HomeOption(source, pose, tuple(home_warnings(spec.with_home(pose), trained)))

    if starts := [poses.start for poses in trained if poses.start is not None]:
        # Midway between the extremes, so that three checkpoints of one dataset do not outvote a fourth.
        yield option("training", (np.min(starts, axis=0) + np.max(starts, axis=0)) / 2)
    yield option("rest", rest)


def home_warnings(spec: RigSpec, trained: Sequence[TrainingPoses]) -> Iterator[str]:
    """Why the spec's home may be unfair to a policy. They name none, so a blind operator may read them."""

    def far(distances: NDArray[np.floating]) -> str:
        worst = zip(spec.joint_names, distances.max(axis=0), strict=True)
        return ", ".join(f"{name} by {distance:.0f}" for name, distance in worst if distance > _FAR)

    starts = np.array([poses.start for poses in trained if poses.start is not None])
    if len(starts) and (joints := far(starts - starts.min(axis=0))):
        yield (
            f"The policies' training episodes start from different poses: {joints}. "
            "One home cannot suit them all, so it may decide the comparison."
        )
    elif len(starts) and spec.has_home and (joints := far(abs(starts - spec.home))):
        yield f"This home differs from where the training episodes start: {joints}."
    ranges = [poses.ranges for poses in trained if poses.ranges and poses.start is None]
    if ranges and (
        joints := far(np.array([np.maximum(r.low - spec.home, spec.home - r.high) for r in ranges]))
    ):
        yield f"This home is outside a policy's training data: {joints}."


def with_home(config: StudyConfig, home: Mapping[str, float]) -> StudyConfig:
    spec = rig_spec(config).with_home(home).model_dump(mode="json")
    spec = config.rig.settings["spec"] | {"joints": spec["joints"]}
    return config.model_copy(update={"rig": config.rig.model_copy(update={"spec": spec})})
