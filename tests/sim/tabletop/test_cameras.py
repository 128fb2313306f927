import gc
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from proctor.core.clock import NS_PER_S
from proctor.core.errors import ProctorError
from proctor.sim.tabletop.kinematics import reach
from tests.sim.tabletop.bench import ITEMS, TABLE, at, scene, twin

SMALL = {"middle": {"width": 160, "height": 120}, "wrist": {"width": 64, "height": 48}}


@pytest.fixture(scope="module")
def rig():
    rig = twin()
    yield rig
    rig.close()


def picture(rig, *placements, camera="middle"):
    rig.reset(scene(*placements))
    return rig.observe([camera]).frames[camera].pixels


def differing(first, second):
    return np.abs(first.astype(int) - second).max(axis=2) > 20


def red(pixels):
    return pixels[..., 0] > 3 * pixels[..., 1].astype(int) + 30


def run_python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "MUJOCO_GL"}
    command = [sys.executable, "-c", f"from tests.sim.tabletop.bench import *\n{code}"]
    root = Path(__file__).parents[3]
    return subprocess.run(command, env=inherited | environment, cwd=root, capture_output=True, text=True)


def test_each_frame_has_its_own_size_and_memory():
    rig = twin(cameras=SMALL)
    first, second = rig.observe(SMALL).frames, rig.observe(["wrist"]).frames
    assert {name: frame.pixels.shape for name, frame in first.items()} == {
        "middle": (120, 160, 3),
        "wrist": (48, 64, 3),
    }
    assert list(second) == ["wrist"]
    assert not np.shares_memory(first["wrist"].pixels, second["wrist"].pixels)
    with pytest.raises(ProctorError, match="Unknown camera 'top'"):
        rig.observe(["top"])


def test_the_middle_camera_faces_the_robot(rig):
    rows, columns = np.nonzero(red(picture(rig, at("red_block", 0.28, 0.12))))
    assert columns.min() > 320, "the robot's left is the picture's right"
    assert rows.min() > 240, "far from the robot is low in the picture"


def test_the_middle_camera_sees_the_whole_workspace_and_the_bowl(rig):
    bare, bowl = picture(rig), TABLE.bowl
    bearings = np.radians(np.linspace(-1, 1, 7) * TABLE.max_bearing_deg)
    points = [(r * np.cos(bearing), r * np.sin(bearing)) for r in TABLE.reach_m for bearing in bearings]
    for point in (*points, (bowl.x_m, bowl.y_m)):
        seen = differing(picture(rig, at("coke_can", *point, yaw_deg=90)), bare)
        assert seen.sum() > 600, point
        assert seen.sum() == seen[1:-1, 1:-1].sum(), point


def test_the_wrist_camera_sees_what_is_under_the_fingers(rig):
    assert not red(picture(rig, at("red_block", 0.1, 0.22), camera="wrist")).any()
    rig.send(np.array([*reach(np.array([0.1, 0.22, 0.06]), 60).joints_deg, 30], np.float32))
    rig.clock.sleep_until(NS_PER_S)
    assert red(rig.observe(["wrist"]).frames["wrist"].pixels).sum() > 5000


def test_items_with_different_names_look_different(rig):
    named = {
        item.name: picture(rig, at(item.id, 0.24, 0, yaw_deg=50))[250:370, 240:400] for item in ITEMS.values()
    }
    for first, second in itertools.combinations(named, 2):
        assert differing(named[first], named[second]).sum() > 150, (first, second)


@pytest.mark.parametrize(
    "item_id", [name for name, item in ITEMS.items() if item.states and name.endswith("a")]
)
def test_lids_and_orientation_show(rig, item_id):
    def look(**state):
        return picture(rig, at(item_id, 0.24, 0, **state))

    assert differing(look(), look(closed=True)).sum() > 250
    for closed in (False, True):
        assert differing(look(closed=closed), look(closed=closed, upside_down=True)).sum() > 250


def test_a_forgotten_twin_does_not_spoil_anothers_frames():
    forgotten, kept = twin(cameras=SMALL), twin(cameras=SMALL)
    picture(forgotten)
    before = picture(kept)
    del forgotten
    gc.collect()
    np.testing.assert_array_equal(picture(kept), before)


@pytest.mark.slow
def test_without_an_opengl_driver_only_the_cameras_fail_and_name_the_cure(tmp_path):
    code = "rig = twin(); rig.sleep_until(10**9); print(len(rig.observe(()).joints)); rig.observe(['wrist'])"
    result = run_python(code, __EGL_VENDOR_LIBRARY_FILENAMES=str(tmp_path / "absent.json"))
    assert result.stdout == "6\n"
    assert "ProctorError: The twin's cameras need OpenGL" in result.stderr
    assert "apt-get install libegl1" in result.stderr
