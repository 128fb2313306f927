"""What the servos turn. Poses are in the twin's units: degrees, and 0 to 100 for the gripper."""

import math
import time

import numpy as np

TOP_SPEED_PER_S = 250
"""An STS3215 at 6 V turns 60 degrees in 0.24 s."""
# After a stall the simulation skips ahead, as catching up would make the next reply late too.
_LONGEST_STEP_NS = 100_000_000


class Kinematic:
    """No physics: each joint heads for its target at a fixed speed."""

    idle_step_s = 0.5

    def __init__(self, pose):
        self.pose, self._then_ns = np.array(pose, float), time.monotonic_ns()

    def advance(self, targets):
        then_ns, self._then_ns = self._then_ns, time.monotonic_ns()
        reach = TOP_SPEED_PER_S * (self._then_ns - then_ns) / 1e9
        self.pose = np.clip(targets, self.pose - reach, self.pose + reach)


class Physical:
    """The MuJoCo twin, on the wall clock."""

    idle_step_s = 0.02

    def __init__(self, pose, scene):
        from proctor.core.arm import RigSpec
        from proctor.core.registry import defaults
        from proctor.sim.tabletop.rig import TwinRig

        spec = defaults("rig", "twin")["spec"]
        for joint, home in zip(spec["joints"], pose, strict=True):
            joint["home"] = float(home)
        self._twin, self._scene = TwinRig(RigSpec.model_validate(spec)), scene
        self._twin.reset(scene)
        # The servos keep to their calibrated ranges, which are wider than the twin's.
        self._twin._model.jnt_range[:5] = self._twin._model.actuator_ctrlrange[:5] = (-math.pi, math.pi)
        self.pose, self._then_ns = np.array(pose, float), time.monotonic_ns()

    def advance(self, targets):
        then_ns, self._then_ns = self._then_ns, time.monotonic_ns()
        self._twin.send(targets)
        self._twin.sleep_until(self._twin.now_ns() + min(self._then_ns - then_ns, _LONGEST_STEP_NS))
        self.pose = self._twin.observe(()).joints.astype(float)

    def item_poses(self):
        poses = zip(self._scene.placements, self._twin.truth().poses.tolist(), strict=True)
        return {placement.item.id: pose for placement, pose in poses}

    def in_bowl(self):
        bowl, truth = self._scene.table.bowl, self._twin.truth()
        return {
            placement.item.id
            for index, (placement, (x_m, y_m, z_m, *_)) in enumerate(
                zip(self._scene.placements, truth.poses, strict=True)
            )
            if math.hypot(x_m - bowl.x_m, y_m - bowl.y_m) < bowl.radius_m
            and z_m < bowl.height_m + max(placement.item.size_m) / 2
            and index not in truth.touched
        }
