"""Picks and places until a goal is met, looking at the twin's true state between moves."""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from proctor.arm.tabletop import place_poses
from proctor.arm.tabletop.goals import Beside, BowlCount, Criteria, Setup, StayStill
from proctor.arm.tabletop.grasps import Descent, Load, Obstacles, clearest, grasps
from proctor.arm.tabletop.item_poses import ItemPoses, shortfall
from proctor.core.arm import Chunk, Joints, RigSpec
from proctor.sim.tabletop.kinematics import GRIPPER, Vector, gripper_percent
from proctor.sim.tabletop.rig import TwinRig

# Of each joint's speed limit, so that the guard never has to step in.
_PEAK_SHARE = 0.8

_MAX_PICKS = 5
_HEADROOM_M = 0.02


class JointPath:
    """Each move starts from the last target of the one before."""

    def __init__(self, spec: RigSpec, start: Joints) -> None:
        self._fps = spec.fps
        self._peak_per_s = _PEAK_SHARE * np.array([joint.max_speed_per_s for joint in spec.joints])
        self._home, self._target = spec.home.astype(float), start.astype(float)

    def through(self, waypoints: Sequence[Vector], least_s: float, gripper: float | None = None) -> Chunk:
        """Move the arm through the waypoints without stopping, and the gripper meanwhile."""
        arm = np.array([self._target[:GRIPPER], *waypoints])
        start = self._target[GRIPPER]
        path = np.column_stack([arm, np.linspace(start, start if gripper is None else gripper, len(arm))])
        legs_s = (np.abs(np.diff(path, axis=0)) / self._peak_per_s).max(axis=1)
        knots_s = np.concatenate([[0], np.cumsum(legs_s + 1e-9)])
        steps = math.ceil(max(least_s, knots_s[-1] * math.pi / 2) * self._fps)
        eased_s = knots_s[-1] * (1 - np.cos(np.linspace(0, math.pi, steps + 1)[1:])) / 2
        self._target = path[-1]
        return Chunk(
            np.column_stack([np.interp(eased_s, knots_s, joint) for joint in path.T]).astype(np.float32)
        )

    def grip(self, gripper: float, least_s: float) -> Chunk:
        return self.through([self._target[:GRIPPER]], least_s, gripper)

    def home(self) -> Chunk:
        return self.through([self._home[:GRIPPER]], 0, self._home[GRIPPER])

    def finish(self) -> Chunk:
        return Chunk(self._target[np.newaxis].astype(np.float32), last=True)


class Solver:
    def __init__(self, twin: TwinRig, setup: Setup, criteria: Criteria, rng: np.random.Generator) -> None:
        self._twin, self._setup, self._criteria, self._rng = twin, setup, criteria, rng
        self._motion = JointPath(twin.spec, twin.observe(()).joints)

    def chunks(self) -> Iterator[Chunk]:
        for _ in range(_MAX_PICKS):
            if not shortfall(self._setup, self._twin.truth().poses, self._criteria):
                break
            layout = self._look()
            options = (
                (item_id, clearest(grasps(layout.bodies[item_id], self._around(layout, item_id))))
                for item_id in self._movable(layout)
            )
            feasible = [(item_id, grasp) for item_id, grasp in options if grasp is not None]
            if not feasible:
                break
            item_id, grasp = max(feasible, key=lambda option: option[1].clearance_m)
            load = yield from self._pick(item_id, grasp)
            if load is not None:
                yield from self._place(load, grasp, layout)
        yield self._motion.home()
        while True:
            yield self._motion.finish()

    def _movable(self, layout: ItemPoses) -> list[str]:
        """The items whose move would bring the goal nearer."""
        goal = self._setup.goal
        if isinstance(goal, StayStill):
            return []
        if isinstance(goal, BowlCount) and goal.target is None:
            too_many = sum(map(layout.in_bowl, layout.bodies)) > goal.count
            return [item_id for item_id in layout.bodies if layout.in_bowl(item_id) == too_many]
        strays = [item_id for item_id in layout.crossed if item_id != goal.target]
        return strays or [item_id for item_id in layout.bodies if item_id == goal.target]

    def _pick(self, item_id: str, grasp: Descent) -> Generator[Chunk, None, Load | None]:
        motion = self._motion
        yield motion.through(grasp.down[:1], 0.6, gripper_percent(grasp.opening_m))
        yield motion.through(grasp.down[1:], 0.6)
        yield motion.through([grasp.snug.joints_deg], 0.15)
        yield motion.grip(0, 0.4)
        layout, truth = self._look(), self._twin.truth()
        if list(layout.bodies).index(item_id) in truth.held:
            return Load(layout.bodies[item_id], grasp.snug, grasp.opening_m)
        yield from self._let_go(grasp)
        return None

    def _place(self, load: Load, grasp: Descent, before: ItemPoses) -> Iterator[Chunk]:
        item_id, motion = load.body.item.id, self._motion
        around = self._around(self._look(), item_id)
        release = clearest(load.release(*spot, around) for spot in self._spots(load, before))
        if release is None:
            yield from self._let_go(grasp)
            return
        yield motion.through(grasp.down[-2::-1], 0.5)
        if list(before.bodies).index(item_id) in self._twin.truth().held:
            yield motion.through(release.down[:1], 0.7)
            yield motion.through(release.down[1:], 0.6)
            yield from self._let_go(release)

    def _let_go(self, descent: Descent) -> Iterator[Chunk]:
        yield self._motion.grip(gripper_percent(descent.opening_m), 0.3)
        yield self._motion.through(descent.down[-2::-1], 0.5)

    def _spots(self, load: Load, layout: ItemPoses) -> place_poses.Spots:
        goal, table, item_id = self._setup.goal, self._setup.scene.table, load.body.item.id
        if isinstance(goal, Beside) and item_id == goal.target:
            return place_poses.beside(
                load, layout.bodies[goal.reference], goal.direction, self._criteria, self._rng
            )
        if layout.in_bowl(item_id):
            return place_poses.on_table(load, table, self._rng)
        return place_poses.in_bowl(load, table.bowl, self._rng)

    def _look(self) -> ItemPoses:
        return ItemPoses(self._setup.scene, self._twin.truth().poses)

    def _around(self, layout: ItemPoses, item_id: str) -> Obstacles:
        table, body = self._setup.scene.table, layout.bodies[item_id]
        others = [other for other in layout.bodies.values() if other is not body]
        tallest_m = max([table.bowl.height_m, *(other.top_m for other in others)])
        safe_height_m = tallest_m + _HEADROOM_M + 1.5 * body.half_height_m
        return Obstacles(table, [other.footprint for other in others], safe_height_m)
