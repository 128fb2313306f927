"""Right and wrong resets, and bumped cameras, as the twin's fixed camera sees them."""

import math

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from proctor.arm.reset_check.changes import is_round
from proctor.arm.reset_check.checker import ResetChecker
from proctor.console.live_view import LiveView
from proctor.core.arm import Frame
from proctor.core.footprints import apart, bowl_gap, footprint, in_reach, on_bowl_floor
from proctor.core.mat import MARKS_M
from proctor.engine.overrides import resolve
from proctor.eval_protocols.spa_bench.protocol import SpaBench
from proctor.sim.tabletop import mujoco_model
from proctor.sim.tabletop.kinematics import to_radians
from proctor.sim.tabletop.rig import TwinCameras
from tests.shipped import twin_spec

SPEC = twin_spec()
SIZE = (640, 480)
HAND_M, HAND_DEG, HOMING_DEG = 0.005, 5, 1
MOVED_M, TURNED_DEG = (0.02, 0.05), (30, 90)


def planned_scenes(seed, *overrides):
    """Each scene of a plan, with its task."""
    protocol = SpaBench(resolve([f"seed={seed}", "rig=so101", *overrides]))
    rules = protocol.arm_rules()
    return {rules.scene(trial): trial.task for trial in protocol.plan().trials}


class Photographer:
    def __init__(self, mat=True):
        self.mat = mat
        self._cameras = TwinCameras(mujoco_model.build(None), SPEC.cameras)
        self.close = self._cameras.close

    def photograph(self, scene, rng, turn_deg=(0, 0, 0), slide_m=(0, 0, 0)):
        """Each has its own homing error, light and noise. The camera can be turned and slid."""
        model = mujoco_model.build(scene, self.mat)
        camera = model.camera("middle")
        turned = Rotation.from_quat(camera.quat, scalar_first=True) * Rotation.from_rotvec(turn_deg, True)
        camera.quat, camera.pos = turned.as_quat(scalar_first=True), camera.pos + slide_m
        model.light_diffuse[0] *= rng.uniform(0.9, 1.1)
        model.light_dir[0] += rng.uniform(-0.05, 0.05, 3)
        data = mujoco.MjData(model)
        data.qpos[:6] = to_radians(SPEC.home + rng.uniform(-HOMING_DEG, HOMING_DEG, 6))
        mujoco.mj_forward(model, data)
        pixels = self._cameras.render(model, data, "middle")
        slope = 1 + rng.uniform(-0.05, 0.05) * np.linspace(-1, 1, SIZE[0])[:, None]
        gain = (rng.uniform(0.9, 1.1) * rng.uniform(0.97, 1.03, 3) * slope).astype(np.float32)
        noise = 4 * rng.standard_normal(pixels.shape, np.float32)
        return np.clip(pixels * gain + noise, 0, 255).astype(np.uint8)


class Stand:
    """A table as a page's program uses it, with pictures handed in."""

    def __init__(self, folder, spec=SPEC):
        self.live = LiveView()
        self.table = ResetChecker(folder, spec, self.live.newest)

    def see(self, pixels):
        self.live.offer({"middle": Frame(pixels, 0)})
        return self.table

    def show(self, scene, pixels, **known):
        self.see(pixels).show(scene, **known)
        return self.table


def true_marks():
    return true_pixels([(*mark, 0) for mark in MARKS_M])


def true_pixels(points_m):
    """From MuJoCo's own account of the camera."""
    model = mujoco_model.build(None)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    camera = data.camera("middle")
    right, up, back = ((np.asarray(points_m) - camera.xpos) @ camera.xmat.reshape(3, 3)).T
    focal_px = SIZE[1] / 2 / math.tan(math.radians(model.camera("middle").fovy[0]) / 2)
    return np.column_stack([SIZE[0] / 2 - focal_px * right / back, SIZE[1] / 2 + focal_px * up / back])


def on_screen(page, pixels):
    """Where the browser shows these pixels of the live picture."""
    box = page.locator(".camera img.live").bounding_box()
    scale = min(box["width"] / SIZE[0], box["height"] / SIZE[1])
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    return middle + scale * (pixels - np.array(SIZE) / 2)


def click_marks(page, pixels):
    page.locator(".overlay.clicking").wait_for()
    for point in on_screen(page, pixels):
        page.mouse.click(*point)


def by_hand(scene, rng):
    """Every object is a little off, and a round one faces any way."""

    def missed(placed):
        yaw_deg = rng.uniform(-180, 180) if is_round(placed.item) else rng.uniform(-HAND_DEG, HAND_DEG)
        return _changed(
            _shifted(placed, HAND_M * math.sqrt(rng.random()), rng), yaw_deg=placed.yaw_deg + yaw_deg
        )

    return _changed(scene, placements=tuple(map(missed, scene.placements)))


def with_mistake(scene, kind, items, rng):
    """The scene with one mistake, and the objects concerned. None if the scene has no room for this kind."""
    right = by_hand(scene, rng).placements
    for _ in range(30):
        chosen = [scene.placements[index] for index in rng.permutation(len(right))]
        old, new = MISTAKES[kind](chosen, items, rng) or ((), ())
        rest = [near for near, placed in zip(right, scene.placements, strict=True) if placed not in old]
        if (old or new) and all(_fits(placed, rest + new[:index], scene) for index, placed in enumerate(new)):
            return _changed(scene, placements=(*rest, *new)), [placed.item.name for placed in (*old, *new)]
    return None


def _moved(chosen, items, rng):
    return chosen[:1], [_shifted(chosen[0], rng.uniform(*MOVED_M), rng)]


def _turned(chosen, items, rng):
    first = chosen[0]
    if first.item.size_m[0] > 2 * first.item.size_m[1] or first.item.size_m[0] > 0.06:
        yaw_deg = first.yaw_deg + rng.choice([-1, 1]) * rng.uniform(*TURNED_DEG)
        return [first], [_changed(first, yaw_deg=yaw_deg)]
    return None


def _swapped(chosen, items, rng):
    if len(chosen) < 2 or _looks(chosen[0]) == _looks(chosen[1]):
        return None
    pairs = (chosen[:2], chosen[1::-1])
    return chosen[:2], [
        _changed(a, item=b.item, closed=b.closed, upside_down=b.upside_down) for a, b in pairs
    ]


def _replaced(chosen, items, rng, alike=False):
    first = chosen[0]
    others = [item for item in items if item.name != first.item.name]
    others = [item for item in others if (item.size_m == first.item.size_m) == alike]
    if not others:
        return None
    item = others[rng.integers(len(others))]
    return [first], [_changed(first, item=item, closed=first.closed and bool(item.states))]


def _wrong_lid(chosen, items, rng):
    first = chosen[0]
    return (
        first.item.states and not first.upside_down and ([first], [_changed(first, closed=not first.closed)])
    )


def _wrong_way_up(chosen, items, rng):
    first = chosen[0]
    return first.item.states and ([first], [_changed(first, upside_down=not first.upside_down)])


def _extra(chosen, items, rng):
    item = items[rng.integers(len(items))]
    place = {"x_m": rng.uniform(0, 0.3), "y_m": rng.uniform(-0.3, 0.3), "yaw_deg": rng.uniform(-90, 90)}
    return [], [type(chosen[0])(item=item, **place)]


MISTAKES = {
    "moved": _moved,
    "turned": _turned,
    "swapped": _swapped,
    "replaced": _replaced,
    "look-alike": lambda *given: _replaced(*given, alike=True),
    "missing": lambda chosen, items, rng: (chosen[:1], []),
    "extra": _extra,
    "lid": _wrong_lid,
    "upside down": _wrong_way_up,
}


def _looks(placed):
    return placed.item.name, placed.closed, placed.upside_down


def _changed(value, **changes):
    return value.model_copy(update=changes)


def _shifted(placed, distance_m, rng):
    way = rng.uniform(0, math.tau)
    return _changed(
        placed, x_m=placed.x_m + distance_m * math.cos(way), y_m=placed.y_m + distance_m * math.sin(way)
    )


def _fits(placed, others, scene):
    shape, bowl = footprint(placed), scene.table.bowl
    on_table = bowl_gap(shape, bowl) > 0 and in_reach(shape.centre, scene.table)
    return (on_table or on_bowl_floor(shape, bowl)) and all(
        apart(shape, footprint(other)) for other in others
    )
