"""What the fingers did to each item during one attempt in the twin."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proctor.arm.tabletop.goals import Symptoms
from proctor.core.arm import Observation
from proctor.core.clock import NS_PER_S
from proctor.core.tabletop import Scene
from proctor.sim.tabletop.bodies import ItemBody
from proctor.sim.tabletop.kinematics import GRIPPER
from proctor.sim.tabletop.rig import GroundTruth

type Mask = NDArray[np.bool_]

# Long enough for the jaws to show whether they are opening, and for a falling item to land.
_AFTER_RELEASE_S = 0.4


class GraspHistory:
    """The poses of the fingers and items, and their contacts, at each tick of an attempt in the twin.

    Arrays have a row per tick, and then a column per item in the order of the scene's placements.
    """

    def __init__(
        self, scene: Scene, ticks: Sequence[tuple[Observation, GroundTruth]], symptoms: Symptoms
    ) -> None:
        self._symptoms = symptoms
        self.items = [placed.item for placed in scene.placements]
        self.time_s = np.array([seen.captured_ns - ticks[0][0].captured_ns for seen, _ in ticks]) / NS_PER_S
        self.gripper = np.array([seen.joints[GRIPPER] for seen, _ in ticks])
        self.poses = np.array([truth.poses for _, truth in ticks])
        self.grip_m = np.array([truth.grip_m for _, truth in ticks])
        self.touched, self.held = np.zeros((2, len(ticks), len(self.items)), bool)
        for tick, (_, truth) in enumerate(ticks):
            for item in truth.touched:
                self.touched[tick, item], self.held[tick, item] = True, item in truth.held

    @cached_property
    def carried(self) -> Mask:
        away_m = np.linalg.norm(self.poses[:, :, :3] - self.poses[0, :, :3], axis=2)
        carried: Mask = self.held & (away_m >= self._symptoms.carry_m)
        return carried

    @cached_property
    def first_tries(self) -> dict[int, int]:
        """The tick at which the fingers first held each item or, while empty, lingered at it."""
        tries: dict[int, int] = {}
        lingering, since = None, 0
        for tick, held in enumerate(self.held):
            at = int(held.argmax()) if held.any() else self._nearest(tick)
            if at != lingering:
                lingering, since = at, tick
            if at is not None and (
                held.any() or self.time_s[tick] - self.time_s[since] >= self._symptoms.dwell_s
            ):
                tries.setdefault(at, since)
        return tries

    @property
    def wandered_at(self) -> int | None:
        """The tick by which the fingers had travelled too far without taking or releasing anything."""
        holding, path_m = self.held.any(axis=1), 0.0
        for tick, step_m in enumerate(np.linalg.norm(np.diff(self.grip_m, axis=0), axis=1), start=1):
            path_m = path_m + step_m if holding[tick] == holding[tick - 1] else 0.0
            if path_m > self._symptoms.wander_m:
                return tick
        return None

    def fell(self, item: int, last_held: int) -> bool:
        """Whether the item slipped from jaws that did not open, or was let go from a height."""
        later = int(np.searchsorted(self.time_s, self.time_s[last_held] + _AFTER_RELEASE_S))
        after_release = slice(last_held, later + 1)
        opened = self.gripper[after_release].max() > self.gripper[last_held] + 1
        heights_m = self.poses[after_release, item, 2]
        return bool(not opened or heights_m[0] - heights_m.min() > self._symptoms.drop_m)

    def _nearest(self, tick: int) -> int | None:
        """The item under the fingers. Judged from above, so a tall neighbour is not mistaken for it."""
        grip_m, within_m = self.grip_m[tick], self._symptoms.approach_m
        near = []
        for index, (item, pose) in enumerate(zip(self.items, self.poses[tick], strict=True)):
            if np.abs(pose[:3] - grip_m).max() > max(item.size_m) + within_m:
                continue
            body = ItemBody.at(item, pose)
            shape = body.footprint
            (offset_m,) = shape.local([(grip_m[0], grip_m[1])])
            outside_m = np.hypot(*np.maximum(np.abs(offset_m) - (shape.length_m / 2, shape.width_m / 2), 0))
            if outside_m <= within_m and grip_m[2] <= body.top_m + within_m:
                near.append((outside_m, index))
        return min(near)[1] if near else None
