"""A RealSense's colour controls.

The SDK lists recordings as cameras, but only a software device has options that can be set. So one stands in
for the camera, and the other for its sensors.
"""

import pyrealsense2 as rs
import pytest

from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError
from proctor.robot.cameras import _source, realsense
from proctor.robot.cameras.settings import CameraSettings
from tests.robot.cameras.sources import VirtualRealSense, make_bag

D435 = {
    "exposure": (1, 10000, 1, 166),
    "gain": (0, 128, 1, 64),
    "white_balance": (2800, 6500, 10, 4600),
    "enable_auto_exposure": (0, 1, 1, 1),
    "enable_auto_white_balance": (0, 1, 1, 1),
    "auto_exposure_priority": (0, 1, 1, 1),
}
"""Each option's least and greatest value, its step and its value at the start."""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return str(make_bag(tmp_path_factory.mktemp("bag") / "top.bag", 64, 48, frames=6))


@pytest.fixture
def plug(monkeypatch, recording):
    context, find_sensor = rs.context({"device-mask": int(rs.product_line.sw_only)}), realsense._colour_sensor
    monkeypatch.setattr(rs, "context", lambda: context)
    device = context.load_device(recording)  # The context forgets a device that nothing refers to.

    def plug_in(options=D435, **model):
        camera = VirtualRealSense(64, 48, **model)
        sensor = camera.colour[0]
        for name, values in options.items():
            allowed = rs.option_range()
            allowed.min, allowed.max, allowed.step, allowed.default = values
            sensor.add_option(getattr(rs.option, name), allowed)
        monkeypatch.setattr(realsense, "_colour_sensor", lambda _: find_sensor(camera.device))
        return lambda: {name: sensor.get_option(getattr(rs.option, name)) for name in options}

    yield plug_in
    context.unload_device(device.as_playback().file_name())


def connect(**controls):
    where = CameraSettings.of("top", {"kind": "realsense", **controls})
    source = _source(where, CameraSpec(width=64, height=48), 30)
    source.connect()
    source.disconnect()
    return {name: source.describe()[name] for name in ("exposure", "gain", "white_balance")}


@pytest.mark.parametrize(
    ("controls", "turned_off", "stored"),
    [
        ({}, [], ["auto", "auto", "auto"]),
        ({"exposure": 80}, ["enable_auto_exposure"], [80, 64, "auto"]),
        ({"gain": 0}, ["enable_auto_exposure"], [166, 0, "auto"]),
        ({"white_balance": 3200}, ["enable_auto_white_balance"], ["auto", "auto", 3200]),
    ],
)
def test_a_control_turns_off_only_its_own_automatic_and_dim_light_never_lowers_the_rate(
    plug, controls, turned_off, stored
):
    options = plug()
    before = options()

    assert list(connect(**controls).values()) == stored
    assert options() == before | controls | dict.fromkeys(["auto_exposure_priority", *turned_off], 0)


@pytest.mark.parametrize(
    ("controls", "named"),
    [({"exposure": 80, "gain": 200}, "between 0 and 128"), ({"white_balance": 3205}, "in steps of 10")],
)
def test_a_value_that_the_camera_lacks_is_refused_before_any_is_set(plug, controls, named):
    options = plug()
    with pytest.raises(ProctorError, match=named):
        connect(**controls)
    assert (options()["exposure"], options()["enable_auto_exposure"]) == (166, 1)


def test_a_d405_is_set_through_its_stereo_module(plug):
    kept = ("exposure", "enable_auto_exposure")
    options = plug(
        {name: D435[name] for name in kept}, model="D405", depth=False, colour_sensor="Stereo Module"
    )

    assert connect(exposure=900) == {"exposure": 900, "gain": None, "white_balance": None}
    assert options() == {"exposure": 900, "enable_auto_exposure": 0}
    with pytest.raises(ProctorError, match="Stereo Module has no gain"):
        connect(gain=16)
