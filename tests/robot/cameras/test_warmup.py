from contextlib import closing

import pytest

from proctor.core.arm import CameraSpec
from proctor.engine.overrides import resolve
from proctor.robot.cameras import open_camera
from proctor.robot.cameras.capture import Warmup
from tests.robot.cameras.sources import frozen, is_lit_and_upright, lab_cameras, picture
from tests.waiting import PATIENCE_S, until


def first_admitted(warmup_s, gain_of):
    """Of frames at 30 a second, in which a part of the picture keeps changing."""
    warmup, frames = Warmup(warmup_s), range(300)
    return next(n for n in frames if warmup.admits(picture(n, 64, 48, gain_of(n)), n * 10**9 // 30))


@pytest.mark.parametrize(
    ("warmup_s", "gain_of", "frames"),
    [
        pytest.param(0, lambda n: 0, [0], id="off"),
        pytest.param(1, lambda n: 1, [30], id="lit from the start"),
        pytest.param(1, lambda n: min(0.9, n / 50), range(45, 55), id="slow to brighten"),
        pytest.param(1, lambda n: 0.9 * (n >= 60), range(60, 70), id="black at first"),
        pytest.param(1, lambda n: 0, [120], id="a dark room"),
        pytest.param(1, lambda n: (0.5, 0.9)[n % 2], [120], id="flicker"),
    ],
)
def test_a_warm_up_lasts_until_the_exposure_is_steady_but_not_for_ever(warmup_s, gain_of, frames):
    assert first_admitted(warmup_s, gain_of) in frames


def test_no_dark_frame_is_given_when_a_camera_opens_or_comes_back(tmp_path):
    lab = lab_cameras(tmp_path)
    where, spec = (
        resolve(["rig=so101", *lab.overrides]).rig.settings["cameras"],
        CameraSpec(width=64, height=48),
    )

    with closing(open_camera("middle", where["middle"], spec, 30)) as camera:
        assert is_lit_and_upright(camera.recent()[0].pixels)
    with closing(open_camera("wrist", where["wrist"], spec, 30)) as camera:
        assert is_lit_and_upright(camera.recent()[0].pixels)
        with frozen(lab.video):
            until(lambda: camera.describe()["fault"])
            last = camera.latest()
        assert is_lit_and_upright(camera.next_after(last, PATIENCE_S).pixels)
