"""An item of the twin where it now lies, however it has turned or toppled."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from proctor.core.footprints import Footprint, edge_gap
from proctor.core.tabletop import Item
from proctor.sim.tabletop.kinematics import Vector
from proctor.sim.tabletop.shapes import collision_kind


@dataclass(frozen=True, slots=True)
class ItemBody:
    """An item of the twin, with its present position and rotation."""

    item: Item
    centre_m: Vector
    axes: Vector
    """Its rotation. The columns point along its length, width and height."""

    @classmethod
    def at(cls, item: Item, pose: Vector) -> "ItemBody":
        axes = np.empty(9)
        mujoco.mju_quat2Mat(axes, pose[3:])
        return cls(item, pose[:3], axes.reshape(3, 3))

    @property
    def is_ball(self) -> bool:
        return collision_kind(self.item) == "sphere"

    @property
    def is_round(self) -> bool:
        """Whether it is round when seen from above."""
        return self.is_ball or (collision_kind(self.item) == "cylinder" and abs(float(self.axes[2, 2])) > 0.7)

    @property
    def half_height_m(self) -> float:
        return (self.item.size_m[2] if self.is_ball else float(np.abs(self.axes[2]) @ self.item.size_m)) / 2

    @property
    def top_m(self) -> float:
        return float(self.centre_m[2]) + self.half_height_m

    @property
    def footprint(self) -> Footprint:
        """The footprint of whichever face is underneath."""
        along, across = (axis for axis in range(3) if axis != np.abs(self.axes[2]).argmax())
        yaw_deg = math.degrees(math.atan2(self.axes[1, along], self.axes[0, along]))
        x_m, y_m, _ = self.centre_m.tolist()
        return Footprint(x_m, y_m, yaw_deg, self.item.size_m[along], self.item.size_m[across])


def gap_m(first: ItemBody, second: ItemBody) -> float:
    """The distance from edge to edge, seen from above. A round item counts as a disc."""
    shapes = [body.footprint for body in (first, second)]
    radii_m = 0.0
    for index, body in enumerate((first, second)):
        if body.is_round:
            radii_m += shapes[index].width_m / 2
            shapes[index] = shapes[index]._replace(length_m=0, width_m=0)
    return max(edge_gap(*shapes) - radii_m, 0.0)
