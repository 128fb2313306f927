"""Opening a camera, and waiting on it."""

from contextlib import closing

from proctor.core.arm import CameraSpec
from proctor.robot.cameras import open_camera
from tests.waiting import PATIENCE_S


def opened(settings, width=64, height=48, fps=30, depth=False):
    """With no warm-up, unless `settings` name one. None is the default's."""
    spec = CameraSpec(width=width, height=height, depth=depth)
    return closing(open_camera("top", {"warmup_s": 0} | settings, spec, fps))


def frames_of(camera, count):
    """In order. On a busy machine, some may be missed."""
    frames = [camera.latest()]
    while len(frames) < count:
        frames.append(camera.next_after(frames[-1], PATIENCE_S))
        assert frames[-1] is not None, camera.describe()
    return frames
