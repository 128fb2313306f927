import cv2
import numpy as np
import pytest

from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError
from proctor.robot.cameras.rotation import rotate, rotate_intrinsics, size_before
from proctor.robot.cameras.settings import CameraSettings
from tests.robot.cameras.sources import BOX_MM, make_bag, number_in, picture
from tests.robot.cameras.watching import opened


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = make_bag(tmp_path_factory.mktemp("bag") / "middle.bag", 64, 48, frames=6)
    return {"kind": "realsense", "bag": str(path)}


@pytest.mark.parametrize("name", ["NO_ROTATION", "ROTATE_90", "ROTATE_180", "ROTATE_270"])
def test_a_rotation_gives_the_pixels_that_lerobot_gives(bag, name):
    from lerobot.cameras import Cv2Rotation
    from lerobot.cameras.opencv import OpenCVCamera, OpenCVCameraConfig

    rotation = Cv2Rotation[name]
    width, height = (48, 64) if rotation.value % 180 else (64, 48)
    theirs = OpenCVCamera(OpenCVCameraConfig(0, fps=30, width=width, height=height, rotation=rotation))
    with opened(bag | {"rotation": rotation.value}, width, height, depth=True) as camera:
        frame, facts = camera.latest(), camera.describe()
    with opened(bag, depth=True) as camera:
        depth_mm = camera.latest().depth_mm

    taken = picture(number_in(np.rot90(frame.pixels, rotation.value // 90)), 64, 48)
    np.testing.assert_array_equal(frame.pixels, theirs._postprocess_image(taken[..., ::-1].copy()))
    turned_depth_mm = depth_mm if theirs.rotation is None else cv2.rotate(depth_mm, theirs.rotation)
    np.testing.assert_array_equal(frame.depth_mm == BOX_MM, turned_depth_mm == BOX_MM)
    assert (facts["width"], facts["height"], facts["rotation"]) == (width, height, rotation.value)
    assert CameraSettings.of("top", bag | {"rotation": name}).rotation == rotation.value


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_the_rotated_lens_projects_a_point_to_where_its_pixel_went(rotation):
    def pixel_of(point, lens):
        matrix = np.array([[lens["fx"], 0, lens["cx"]], [0, lens["fy"], lens["cy"]], [0, 0, 1.0]])
        unmoved, distortion = np.zeros(3), np.array(lens["distortion"])
        return cv2.projectPoints(np.array([point]), unmoved, unmoved, matrix, distortion)[0].ravel()

    lens = {"fx": 600, "fy": 560, "cx": 300, "cy": 250, "distortion_model": "brown_conrady"}
    lens["distortion"] = [0.1, -0.05, 0.03, -0.02, 0.01]
    x, y, image = 0.3, -0.2, np.zeros((480, 640), np.uint8)
    image[tuple(pixel_of([x, y, 1], lens).round().astype(int)[::-1])] = 1
    turned = {90: [-y, x, 1], 180: [-x, -y, 1], -90: [y, -x, 1]}[rotation]
    after = rotate_intrinsics(lens, rotation, size_before(rotation, CameraSpec(width=640, height=480)))

    assert pixel_of(turned, after) == pytest.approx(np.argwhere(rotate(image, rotation))[0, ::-1], abs=0.5)


def test_a_rotation_that_cannot_be_made_is_explained(bag):
    with pytest.raises(ProctorError, match="one of 0, 90, 180"):
        opened(bag | {"rotation": 45})
    with pytest.raises(ProctorError, match="width and height swapped"):
        opened(bag | {"rotation": 90})
