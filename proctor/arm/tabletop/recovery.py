"""The oracle as a corrector: when it takes over from a policy, and how it goes on from any state."""

import math
from collections.abc import Iterator

import numpy as np

from proctor.arm.motion import home_offsets
from proctor.arm.tabletop.baselines import PrivilegedState
from proctor.arm.tabletop.goals import Beside, StayStill
from proctor.arm.tabletop.grasps import Descent, HeldItem
from proctor.arm.tabletop.item_poses import ItemPoses, shortfall
from proctor.arm.tabletop.oracle import JointPath, OraclePlanner
from proctor.core.arm import Chunk, Joints, Observation
from proctor.core.clock import NS_PER_S
from proctor.sim.tabletop.kinematics import GRIPPER, IkSolution, Vector, gripper_percent, reach

_PATIENCE_S = 1.5
_PROGRESS_M, _RETREAT_M, _PUSHED_M = 0.01, 0.04, 0.02
_M_PER_DEGREE = 0.003
"""About how far a joint moves the hand, so that the way home is measured like the rest."""
_GRIP_TO_TIP_M = 0.0063
_PLAY_M = 0.012
_RISE_M = 0.02
_LOOKS_AT_ROLLING_ITEMS, _AT_REST_M = 8, 0.001


class RecoveryPlanner(OraclePlanner):
    """The oracle's planner, for an arm that may be low among the items or holding one of them."""

    def __init__(self, state: PrivilegedState, last_sent: Joints, rng: np.random.Generator) -> None:
        super().__init__(state.twin, state.setup, state.criteria, rng)
        self._motion, self._gripper = JointPath(state.twin.spec, last_sent), float(last_sent[GRIPPER])

    def chunks(self) -> Iterator[Chunk]:
        item_poses, truth, hand = self._item_poses(), self._twin.truth(), self._hand()
        ids = list(item_poses.bodies)
        if ids:
            item_id = ids[min(truth.held or truth.touched or {0})]
            body = item_poses.bodies[item_id]
            opening_m = body.footprint.width_m + _PLAY_M
            way_up = self._way_up(hand, opening_m, self._obstacles(item_poses, item_id).safe_height_m)
            is_met = not shortfall(self._setup, truth.poses, self._criteria)
            if truth.held and (is_met or item_id in self._movable(item_poses)):
                yield self._motion.grip(0, 0.1)
                # An item above the bowl already counts as in it, so its place follows from where it began.
                yield from self._place(HeldItem(body, hand, opening_m), way_up, _Unmoved(item_poses, item_id))
            else:
                if truth.touched:
                    yield self._motion.grip(max(self._gripper, gripper_percent(opening_m)), 0.3)
                if way_up.steps[0] is not hand:
                    yield self._motion.through(way_up.down[-2::-1], 0.3)
            yield from self._await_rest()
        yield from super().chunks()

    def _hand(self) -> IkSolution:
        joints_deg = self._twin.observe(()).joints[:GRIPPER].astype(float)
        pan, lift, elbow, wrist, roll = joints_deg
        hand = IkSolution(self._twin.truth().grip_m, roll - pan, 90 - lift - elbow - wrist, joints_deg)
        return hand._replace(tip_m=hand.tip_m + _GRIP_TO_TIP_M * hand.axes[:, 0])

    def _way_up(self, hand: IkSolution, opening_m: float, safe_height_m: float) -> Descent:
        """From the safe height straight down to the hand, as far as the arm can reach."""
        x_m, y_m, z_m = hand.tip_m
        heights_m = np.arange(z_m + _RISE_M, safe_height_m + _RISE_M, _RISE_M)[::-1]
        above = (reach(np.array([x_m, y_m, height_m]), hand.heading_deg) for height_m in heights_m)
        return Descent([*(list(filter(None, above)) or [hand]), hand], opening_m, 0)

    def _await_rest(self) -> Iterator[Chunk]:
        """A grasp is planned for where an item is, so a ball must first stop rolling."""
        for _ in range(_LOOKS_AT_ROLLING_ITEMS):
            before = self._twin.truth().poses[:, :3]
            yield Chunk(self._motion.finish().targets)
            if abs(self._twin.truth().poses[:, :3] - before).max() < _AT_REST_M:
                return


class _Unmoved(ItemPoses):
    """The items' poses, with one that is in the hand counted as where the scene put it."""

    def __init__(self, item_poses: ItemPoses, held: str) -> None:
        self.scene, self.bodies, self._held = item_poses.scene, item_poses.bodies, held

    def in_bowl(self, item_id: str) -> bool:
        return self.scene.placement(item_id).in_bowl if item_id == self._held else super().in_bowl(item_id)


class MistakeDetector:
    """Tells from the twin's true state when a policy has gone wrong.

    An attempt has three stages: reach an item, carry it to its place, and go home. The policy has gone wrong
    once it moves an item that it should not, turns away from the item that it was reaching for, or gets no
    nearer to the end of its stage for a while.
    """

    def __init__(self, state: PrivilegedState) -> None:
        self._twin, self._setup, self._criteria = state.twin, state.setup, state.criteria
        self._start = ItemPoses(state.setup.scene, state.twin.truth().poses)
        self._ids = list(self._start.bodies)
        target = getattr(state.setup.goal, "target", None)
        self._wanted = [target] if target else self._ids
        self._handled: set[str] = set()
        self._stage, self._nearest_m, self._since_ns = "", math.inf, 0

    def mistake(self, observation: Observation) -> str:
        """Call it once a tick. Returns what has gone wrong, or nothing."""
        if isinstance(self._setup.goal, StayStill):
            return ""  # Once the arm has moved, nothing can put it right.
        truth = self._twin.truth()
        item_poses, held = ItemPoses(self._setup.scene, truth.poses), [self._ids[i] for i in truth.held]
        self._handled.update(item_id for item_id in held if item_id in self._wanted)
        for item_id in self._ids:
            if item_id not in self._handled and (item_id in held or item_poses.travel_m(item_id) > _PUSHED_M):
                return f"It {'took' if item_id in held else 'pushed'} the {item_poses.name(item_id)}."
        if held:
            stage, left_m = "carry", self._to_its_place_m(item_poses, held[0])
        elif shortfall(self._setup, truth.poses, self._criteria):
            stage, left_m = "reach", self._to_an_item_m(item_poses, truth.grip_m)
        else:
            offset_deg = float(home_offsets(observation.joints, self._twin.spec).max())
            stage, left_m = "go home", _M_PER_DEGREE * offset_deg
        if stage != self._stage or left_m < self._nearest_m - _PROGRESS_M:
            self._stage, self._nearest_m, self._since_ns = stage, left_m, observation.captured_ns
        if stage == "reach" and self._nearest_m < _RETREAT_M < left_m - self._nearest_m:
            return "It left without the object."
        is_stuck = observation.captured_ns - self._since_ns > _PATIENCE_S * NS_PER_S
        return f"It made no progress for {_PATIENCE_S:g} s." if is_stuck else ""

    def _to_an_item_m(self, item_poses: ItemPoses, grip_m: Vector) -> float:
        return min(math.dist(item_poses.bodies[item_id].centre_m, grip_m) for item_id in self._wanted)

    def _to_its_place_m(self, item_poses: ItemPoses, item_id: str) -> float:
        """An item that is to leave the bowl has no one place, so any distance from the bowl is progress."""
        goal, bowl, centre_m = (
            self._setup.goal,
            self._setup.scene.table.bowl,
            item_poses.bodies[item_id].centre_m,
        )
        if isinstance(goal, Beside):
            return math.dist(centre_m, item_poses.bodies[goal.reference].centre_m)
        distance_m = math.dist(centre_m, (bowl.x_m, bowl.y_m, 0))
        return -distance_m if self._start.in_bowl(item_id) else distance_m
