"""The oracle's planner. It picks and places until a goal is met, and reads the twin's state between moves."""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from proctor.arm.tabletop.goals import (
    DIRECTION_VECTORS,
    Beside,
    BowlCount,
    Criteria,
    Direction,
    Setup,
    StayStill,
)
from proctor.arm.tabletop.grasps import Descent, HeldItem, Obstacles, clearest, grasps
from proctor.arm.tabletop.item_poses import ItemPoses, shortfall
from proctor.core.arm import Chunk, Joints, RigSpec
from proctor.core.footprints import Point
from proctor.core.tabletop import Bowl, Table
from proctor.sim.tabletop.bodies import ItemBody, gap_m
from proctor.sim.tabletop.kinematics import GRIPPER, Vector, gripper_percent
from proctor.sim.tabletop.rig import TwinRig

# A fraction of each joint's speed limit, so that the guard never has to intervene.
_PEAK_SPEED_FRACTION = 0.8

_MAX_PICKS = 5
_HEADROOM_M = 0.02


type PlacePoses = Iterator[tuple[Point, float]]
"""Points at which to set an item down, each with a heading for the hand. The gentlest come first."""

_SPREADS = np.linspace(0.05, 1, 120) ** 0.5
# Any nearer to the robot, and a long item hits its base.
_NEAREST_M = 0.095


class JointPath:
    """Turns waypoints into chunks of joint targets.

    Each move starts from the last target of the one before.
    """

    def __init__(self, spec: RigSpec, start: Joints) -> None:
        self._fps = spec.fps
        self._peak_per_s = _PEAK_SPEED_FRACTION * np.array([joint.max_speed_per_s for joint in spec.joints])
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


class OraclePlanner:
    """Plans and carries out the picks and places that meet a goal in the twin."""

    def __init__(self, twin: TwinRig, setup: Setup, criteria: Criteria, rng: np.random.Generator) -> None:
        self._twin, self._setup, self._criteria, self._rng = twin, setup, criteria, rng
        self._motion = JointPath(twin.spec, twin.observe(()).joints)

    def chunks(self) -> Iterator[Chunk]:
        for _ in range(_MAX_PICKS):
            if not shortfall(self._setup, self._twin.truth().poses, self._criteria):
                break
            item_poses = self._item_poses()
            options = (
                (item_id, clearest(grasps(item_poses.bodies[item_id], self._obstacles(item_poses, item_id))))
                for item_id in self._movable(item_poses)
            )
            feasible = [(item_id, grasp) for item_id, grasp in options if grasp is not None]
            if not feasible:
                break
            item_id, grasp = max(feasible, key=lambda option: option[1].clearance_m)
            held_item = yield from self._pick(item_id, grasp)
            if held_item is not None:
                yield from self._place(held_item, grasp, item_poses)
        yield self._motion.home()
        while True:
            yield self._motion.finish()

    def _movable(self, item_poses: ItemPoses) -> list[str]:
        """The items whose move would bring the goal nearer."""
        goal = self._setup.goal
        if isinstance(goal, StayStill):
            return []
        if isinstance(goal, BowlCount) and goal.target is None:
            too_many = sum(map(item_poses.in_bowl, item_poses.bodies)) > goal.count
            return [item_id for item_id in item_poses.bodies if item_poses.in_bowl(item_id) == too_many]
        strays = [item_id for item_id in item_poses.crossed if item_id != goal.target]
        return strays or [item_id for item_id in item_poses.bodies if item_id == goal.target]

    def _pick(self, item_id: str, grasp: Descent) -> Generator[Chunk, None, HeldItem | None]:
        motion = self._motion
        yield motion.through(grasp.down[:1], 0.6, gripper_percent(grasp.opening_m))
        yield motion.through(grasp.down[1:], 0.6)
        yield motion.through([grasp.contact_pose.joints_deg], 0.15)
        yield motion.grip(0, 0.4)
        item_poses, truth = self._item_poses(), self._twin.truth()
        if list(item_poses.bodies).index(item_id) in truth.held:
            return HeldItem(item_poses.bodies[item_id], grasp.contact_pose, grasp.opening_m)
        yield from self._let_go(grasp)
        return None

    def _place(self, held_item: HeldItem, grasp: Descent, before: ItemPoses) -> Iterator[Chunk]:
        item_id, motion = held_item.body.item.id, self._motion
        obstacles = self._obstacles(self._item_poses(), item_id)
        release = clearest(
            held_item.release(*spot, obstacles) for spot in self._place_poses(held_item, before)
        )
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

    def _place_poses(self, held_item: HeldItem, item_poses: ItemPoses) -> PlacePoses:
        goal, table, item_id = self._setup.goal, self._setup.scene.table, held_item.body.item.id
        if isinstance(goal, Beside) and item_id == goal.target:
            return _poses_beside(
                held_item, item_poses.bodies[goal.reference], goal.direction, self._criteria, self._rng
            )
        if item_poses.in_bowl(item_id):
            return _poses_on_table(held_item, table, self._rng)
        return _poses_in_bowl(held_item, table.bowl, self._rng)

    def _item_poses(self) -> ItemPoses:
        return ItemPoses(self._setup.scene, self._twin.truth().poses)

    def _obstacles(self, item_poses: ItemPoses, item_id: str) -> Obstacles:
        table, body = self._setup.scene.table, item_poses.bodies[item_id]
        others = [other for other in item_poses.bodies.values() if other is not body]
        tallest_m = max([table.bowl.height_m, *(other.top_m for other in others)])
        safe_height_m = tallest_m + _HEADROOM_M + 1.5 * body.half_height_m
        return Obstacles(table, [other.footprint for other in others], safe_height_m)


def _poses_in_bowl(held_item: HeldItem, bowl: Bowl, rng: np.random.Generator) -> PlacePoses:
    for spread in _SPREADS:
        spot = _point_from(
            (bowl.x_m, bowl.y_m), rng.uniform(0, 360), spread * bowl.floor_radius_m * rng.uniform(0, 0.8)
        )
        yield spot, _heading_deg(held_item, spot, spread, rng)


def _poses_on_table(held_item: HeldItem, table: Table, rng: np.random.Generator) -> PlacePoses:
    nearest_m, furthest_m = table.reach_m
    for spread in _SPREADS:
        spot = _point_from(
            (0, 0), spread * rng.uniform(-1, 1) * table.max_bearing_deg, rng.uniform(nearest_m, furthest_m)
        )
        if math.dist(spot, (table.bowl.x_m, table.bowl.y_m)) > table.bowl.radius_m:
            yield spot, _heading_deg(held_item, spot, spread, rng)


def _poses_beside(
    held_item: HeldItem,
    reference: ItemBody,
    direction: Direction | None,
    criteria: Criteria,
    rng: np.random.Generator,
) -> PlacePoses:
    """Poses well inside the sector and the range of gaps. With no direction, all sides are equally likely."""
    origin = reference.footprint.centre
    for spread in _SPREADS:
        if direction is None:
            bearing_deg = rng.uniform(0, 360)
        else:
            x, y = DIRECTION_VECTORS[direction]
            bearing_deg = math.degrees(math.atan2(y, x)) + spread * criteria.sector_deg * rng.uniform(
                -0.7, 0.7
            )
        wanted_m = np.interp(spread * rng.uniform(-0.6, 0.6), (-1, 1), criteria.edge_gap_m)
        distance_m = reference.footprint.radius_m + held_item.body.footprint.radius_m + wanted_m
        heading_deg = _heading_deg(held_item, _point_from(origin, bearing_deg, distance_m), spread, rng)
        turn = math.radians(heading_deg - held_item.hand.heading_deg)
        cos, sin = math.cos(turn), math.sin(turn)
        axes = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ held_item.body.axes
        for _ in range(3):
            there = ItemBody(
                held_item.body.item, np.array([*_point_from(origin, bearing_deg, distance_m), 0]), axes
            )
            distance_m += wanted_m - gap_m(there, reference)
        spot = _point_from(origin, bearing_deg, distance_m)
        if math.hypot(*spot) >= _NEAREST_M:
            yield spot, heading_deg


def _heading_deg(held_item: HeldItem, spot: Point, spread: float, rng: np.random.Generator) -> float:
    """A heading near the one that needs no turn of the wrist."""
    swing = math.atan2(spot[1], spot[0]) - math.atan2(held_item.hand.tip_m[1], held_item.hand.tip_m[0])
    return held_item.hand.heading_deg + math.degrees(swing) + spread * rng.uniform(-110, 110)


def _point_from(origin: Point, bearing_deg: float, distance_m: float) -> Point:
    bearing = math.radians(bearing_deg)
    return origin[0] + distance_m * math.cos(bearing), origin[1] + distance_m * math.sin(bearing)
