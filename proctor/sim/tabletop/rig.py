"""The twin as a rig, and the true state that its success detector and the privileged baselines read."""

import logging
import os
import sys
import weakref
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame, Joints, Observation, RigSpec
from proctor.core.clock import NS_PER_S, Clock
from proctor.core.errors import FaultError, ProctorError, unknown
from proctor.core.tabletop import Scene
from proctor.core.values import Frozen, parse
from proctor.sim.tabletop import mujoco_model
from proctor.sim.tabletop.kinematics import JOINT_UNITS, Vector, from_radians, to_radians

CAMERA_NAMES = ("wrist", "middle")

_ARM = len(JOINT_UNITS)


# Left alone, MuJoCo writes its warnings to a file in the user's working folder.
mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)


class TwinSettings(Frozen):
    """The settings of `rig=twin`."""

    spec: RigSpec
    mat: bool = False


@dataclass(frozen=True, slots=True)
class GroundTruth:
    """The simulator's true state at one instant. Items are in the order of the scene's placements."""

    poses: Vector
    """Items x 7: the centre in metres, then the rotation as a quaternion with w first."""
    grip_m: Vector
    """The point between the fingertips."""
    touched: frozenset[int]
    """The items in contact with either finger."""
    held: frozenset[int]
    """The items in contact with both."""


class TwinRig:
    """A `Rig` that simulates an SO-101 at a table in MuJoCo.

    Time is simulated: it starts from zero at each reset, and passes only in `clock.sleep_until`.
    """

    def __init__(self, spec: RigSpec, mat: bool = False) -> None:
        self._spec, self._mat = spec, mat
        self._cameras: TwinCameras | None = None
        self._now_ns = self._steps = 0
        self._load(mujoco_model.build(None, mat))

    @property
    def spec(self) -> RigSpec:
        return self._spec

    @property
    def clock(self) -> Clock:
        return self

    def reset(self, scene: Scene | None) -> None:
        self._load(mujoco_model.build(scene, self._mat))

    def observe(self, cameras: Collection[str]) -> Observation:
        frames = {name: Frame(self._render(name), self._now_ns) for name in cameras}
        return Observation(from_radians(self._qpos[:_ARM]), self._now_ns, frames)

    def send(self, targets: Joints) -> None:
        self._data.ctrl = to_radians(targets)

    def close(self) -> None:
        if self._cameras is not None:
            self._cameras.close()
            self._cameras = None

    def now_ns(self) -> int:
        return self._now_ns

    def sleep_until(self, time_ns: int) -> None:
        self._now_ns = max(self._now_ns, time_ns)
        due = round(self._now_ns * mujoco_model.STEPS_PER_S / NS_PER_S)
        if due == self._steps:
            return
        try:
            mujoco.mj_step(self._model, self._data, due - self._steps)
        except mujoco.FatalError as error:
            raise FaultError(f"The twin's simulation failed: {error}") from error
        self._steps = due
        if self._warnings.any():
            kind = mujoco.mjtWarning(int(self._warnings.argmax())).name
            raise FaultError(f"The twin's simulation diverged ({kind}).")

    def truth(self) -> GroundTruth:
        on_hand, on_jaw = set(), set()
        for pair in self._model.geom_bodyid[self._data.contact.geom].tolist():
            finger, item = min(pair), max(pair) - self._first_item
            if item >= 0 and finger == self._hand:
                on_hand.add(item)
            elif item >= 0 and finger == self._jaw:
                on_jaw.add(item)
        poses = self._qpos[_ARM:].reshape(-1, 7).copy()
        return GroundTruth(
            poses, self._grip_m.copy(), frozenset(on_hand | on_jaw), frozenset(on_hand & on_jaw)
        )

    def _load(self, model: mujoco.MjModel) -> None:
        """A new model and new data, so that nothing of the last attempt can remain."""
        self._model, self._data = model, mujoco.MjData(model)
        self._now_ns = self._steps = 0
        self._hand, self._jaw = model.body("hand").id, model.body("jaw").id
        self._first_item = model.nbody - (model.njnt - _ARM)
        # Views, kept because MuJoCo's attribute look-ups cost as much as a step.
        self._qpos: Vector = self._data.qpos
        self._grip_m: Vector = self._data.site("grip").xpos
        self._warnings: NDArray[np.int32] = self._data.warning.number
        self._qpos[:_ARM] = self._data.ctrl = to_radians(self._spec.home)
        mujoco.mj_forward(model, self._data)

    def _render(self, camera: str) -> NDArray[np.uint8]:
        if camera not in self._spec.cameras:
            raise unknown("camera", camera, self._spec.cameras)
        if self._cameras is None:
            self._cameras = TwinCameras(self._model, self._spec.cameras)
        return self._cameras.render(self._model, self._data, camera)


def open_twin(settings: Mapping[str, Any]) -> TwinRig:
    twin = parse(TwinSettings, settings, "rig")
    spec = twin.spec
    if [(joint.name, joint.unit) for joint in spec.joints] != list(JOINT_UNITS.items()):
        expected = ", ".join(f"{name} in {unit}" for name, unit in JOINT_UNITS.items())
        raise ProctorError(f"The twin is an SO-101. Set rig.spec.joints to, in this order: {expected}.")
    if not spec.simulated:
        raise ProctorError("The twin's results must be reported as simulated. Set rig.spec.simulated=true.")
    if spec.fps > mujoco_model.STEPS_PER_S:
        raise ProctorError(
            f"The twin takes {mujoco_model.STEPS_PER_S} steps a second. Set rig.spec.fps no higher."
        )
    for camera in spec.cameras:
        if camera not in CAMERA_NAMES:
            raise unknown("twin camera", camera, CAMERA_NAMES)
        if spec.cameras[camera].depth:
            raise ProctorError(f"The twin gives no depth. Set rig.spec.cameras.{camera}.depth=false.")
    stops = map(from_radians, mujoco_model.build(None).jnt_range.T)
    for joint, low, high in zip(spec.joints, *stops, strict=True):
        if joint.home is None or not low - 0.01 <= joint.home <= high + 0.01:
            raise ProctorError(
                f"The home of {joint.name} is past its stops. Set it from {low:g} to {high:g}."
            )
    return TwinRig(spec, twin.mat)


class TwinCameras:
    """Renders the twin's cameras.

    One OpenGL context serves every scene, since no model has a mesh or a texture.
    """

    def __init__(self, model: mujoco.MjModel, specs: Mapping[str, CameraSpec]) -> None:
        self._specs = specs
        model.vis.global_.offwidth = width = max(spec.width for spec in specs.values())
        model.vis.global_.offheight = height = max(spec.height for spec in specs.values())
        self._gl = _open_gl(width, height)
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        # Left to the garbage collector, its buffers would be freed in whichever context is current.
        self.close = weakref.finalize(self, _free, self._gl, self._context)
        self.close.atexit = False
        self._scene = mujoco.MjvScene(model, maxgeom=2000)
        self._options = mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED

    def render(self, model: mujoco.MjModel, data: mujoco.MjData, name: str) -> NDArray[np.uint8]:
        spec = self._specs[name]
        self._camera.fixedcamid = model.camera(name).id
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, everything, self._scene)
        viewport = mujoco.MjrRect(0, 0, spec.width, spec.height)
        bottom_up = np.empty((spec.height, spec.width, 3), np.uint8)
        self._gl.make_current()
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(bottom_up, None, viewport, self._context)
        return np.ascontiguousarray(bottom_up[::-1])


def _free(gl: Any, context: mujoco.MjrContext) -> None:
    gl.make_current()
    context.free()
    gl.free()


def _open_gl(width: int, height: int) -> Any:
    # Torch's triton has an LLVM of its own, and segfaults if it is loaded after Mesa's.
    with suppress(ImportError):
        import_module("triton")
    try:
        # MuJoCo's own default needs a display, and is fixed when it is imported.
        if sys.platform == "linux" and not os.environ.get("MUJOCO_GL"):
            from mujoco.egl import GLContext
        else:
            from mujoco import GLContext
        context = GLContext(width, height)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library as any of several types.
        raise ProctorError(
            f"The twin's cameras need OpenGL, which did not start ({error}). On Debian or Ubuntu run "
            "`sudo apt-get install libegl1 libgl1 libgl1-mesa-dri` and leave MUJOCO_GL unset. "
            "The scripted baselines need no camera with record=false."
        ) from error
    return context
