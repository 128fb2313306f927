"""Off-screen rendering of the twin's cameras."""

import os
import sys
import weakref
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError

CAMERA_NAMES = ("wrist", "middle")


class Cameras:
    """One OpenGL context that serves every scene, which it can because no model has a mesh or a texture."""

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
