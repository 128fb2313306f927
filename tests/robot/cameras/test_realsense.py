"""The real SDK, playing recordings that it made of its software devices."""

import itertools
import json
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pyrealsense2 as rs
import pytest

from proctor.core.arm import CameraSpec
from proctor.core.errors import FaultError, ProctorError
from proctor.robot.cameras import realsense
from tests.robot.cameras import sources
from tests.robot.cameras.sources import SERIAL, make_bag, number_in, picture
from tests.robot.cameras.watching import frames_of, opened
from tests.waiting import until


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = make_bag(tmp_path_factory.mktemp("bag") / "middle.bag", 160, 120, frames=10)
    return {"kind": "realsense", "bag": str(path)}


@pytest.fixture
def plug(monkeypatch, tmp_path):
    """Adds a recording to the SDK's list of devices. It plays once each time it is started."""
    context = rs.context({"device-mask": int(rs.product_line.sw_only)})
    monkeypatch.setattr(rs, "context", lambda: context)
    names = itertools.count()

    @contextmanager
    def plugged_in(frames=6, **options):
        path = str(make_bag(tmp_path / f"{next(names)}.bag", 64, 48, frames=frames, **options))
        # The context forgets a device that nothing refers to.
        device = context.load_device(path)
        yield device
        context.unload_device(path)

    return plugged_in


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(realsense, "_SILENCE_S", 0.5)


def connected(depth=False):
    """The driver's source, with no thread between it and the test."""
    source = realsense.RealSense(None, None, CameraSpec(width=64, height=48, depth=depth), 30)
    source.connect()
    return source


def one_pass(depth=False):
    source, captures = connected(depth), []
    with suppress(FaultError):
        while True:
            captures.append(source.read())
    source.disconnect()
    return captures


def test_a_bag_plays_in_a_loop_with_its_colours_and_times(bag):
    before_ns = time.monotonic_ns()
    with opened(bag, 160, 120) as camera:
        frames = frames_of(camera, 40)
    times = [before_ns, *(frame.captured_ns for frame in frames), time.monotonic_ns()]
    assert times == sorted(times)
    for frame in frames:
        number = number_in(frame.pixels)
        np.testing.assert_array_equal(frame.pixels, picture(number, 160, 120))
        assert frame.hardware_ns == pytest.approx(
            (sources.FIRST_STAMP_MS + number * 1000 / 30) * 1e6, abs=1000
        )
        assert frame.pixels.flags.owndata
        assert frame.depth_mm is None


def test_depth_is_in_millimetres_where_the_colour_camera_sees_it(bag):
    with opened(bag, 160, 120, depth=True) as camera:
        depth_mm = camera.latest().depth_mm
    assert (depth_mm.shape, depth_mm.dtype) == ((120, 160), np.uint16)
    assert set(np.unique(depth_mm)) == {0, sources.BOX_MM, sources.WALL_MM}
    rows, columns = np.nonzero(depth_mm == sources.BOX_MM)
    parallax = 160 * sources.BASELINE_M / (sources.BOX_MM / 1000)
    assert [columns.min(), columns.max()] == pytest.approx([40 + parallax, 119 + parallax], abs=1)
    assert [rows.min(), rows.max()] == pytest.approx([30, 89], abs=1)


def test_it_describes_itself_in_json(bag):
    with opened(bag, 160, 120, depth=True) as camera:
        facts = json.loads(json.dumps(camera.describe()))
    lens = {"fx": 160, "fy": 160, "cx": 79, "cy": 61, "distortion_model": "brown_conrady"}
    assert facts["intrinsics"] == {**lens, "distortion": [0] * 5}
    assert facts["depth_scale_m"] == pytest.approx(sources.DEPTH_SCALE_M)
    assert (facts["model"], facts["serial"], facts["firmware"]) == ("D435", SERIAL, "5.16.0.1")
    assert (facts["width"], facts["height"], facts["hardware_clock"]) == (160, 120, "hardware_clock")


def test_a_bag_in_bgr_gives_rgb_and_one_without_depth_says_so(tmp_path):
    path = make_bag(tmp_path / "flat.bag", 64, 48, frames=10, colour_format="bgr8", depth=False)
    with opened({"kind": "realsense", "bag": str(path)}) as camera:
        pixels = camera.latest().pixels
    np.testing.assert_array_equal(pixels, picture(number_in(pixels), 64, 48))
    with pytest.raises(ProctorError, match=r"with depth\. It offers: color 64x48 at 30\."):
        opened({"kind": "realsense", "bag": str(path)}, depth=True)


def test_a_bag_that_will_not_do_is_explained(bag, tmp_path):
    with pytest.raises(ProctorError, match="cannot give 160x120 at 60 fps"):
        opened(bag, 160, 120, fps=60)
    with pytest.raises(ProctorError, match="offers: color 160x120 at 30, depth 160x120 at 30"):
        opened(bag, 640, 480)
    other = {"kind": "realsense", "bag": str(tmp_path / "other.bag")}
    with pytest.raises(ProctorError, match="does not exist"):
        opened(other)
    (tmp_path / "other.bag").write_text("not a recording")
    with pytest.raises(ProctorError, match="is a RealSense recording"):
        opened(other)


@pytest.mark.slow
def test_a_camera_is_chosen_by_serial_or_as_the_only_one(plug, impatient):
    with pytest.raises(ProctorError, match=r"No RealSense is connected.*present: none"):
        opened({"kind": "realsense"})
    with plug(), plug(serial="1", model="Platform Camera"):
        with opened({"kind": "realsense"}) as camera:
            assert camera.describe()["serial"] == SERIAL
        with plug(serial="938422071234", model="D405"):
            for typed, model in [(938422071234, "D405"), (int(SERIAL, 8), "D435")]:
                with opened({"kind": "realsense", "serial": typed}) as camera:
                    assert camera.describe()["model"] == model
            for typed in (None, "555"):
                with pytest.raises(ProctorError, match=rf'"{SERIAL}" \(D435\), "938422071234" \(D405\)'):
                    opened({"kind": "realsense", "serial": typed})


@pytest.mark.slow
def test_after_a_replug_the_same_camera_comes_back_and_no_other(plug, impatient):
    with ExitStack() as stack:
        with plug():
            camera = stack.enter_context(opened({"kind": "realsense"}))
        with plug(serial="938422071234"):
            until(lambda: "938422071234" in (camera.describe()["fault"] or ""))
            last = camera.latest()
            with plug():
                until(lambda: camera.latest() is not last)
        assert camera.describe()["serial"] == SERIAL
        assert camera.describe()["reconnections"] >= 1


def test_a_camera_that_starts_but_sends_nothing_is_reset(plug, impatient, monkeypatch):
    was_reset, wait = threading.Event(), rs.pipeline.try_wait_for_frames

    def silent_until_reset(pipeline, timeout_ms):
        return wait(pipeline, timeout_ms) if was_reset.wait(timeout_ms / 1000) else (False, None)

    monkeypatch.setattr(rs.pipeline, "try_wait_for_frames", silent_until_reset)
    monkeypatch.setattr(rs.device, "hardware_reset", lambda _: was_reset.set())
    with plug(), opened({"kind": "realsense"}) as camera:
        assert camera.describe()["resets"] >= 1


def test_a_busy_camera_is_explained(plug, monkeypatch):
    def busy(*_):
        raise RuntimeError("Device or resource busy")

    monkeypatch.setattr(rs.pipeline, "start", busy)
    with plug(), pytest.raises(ProctorError, match=f"resource busy.*close whatever.*{SERIAL}"):
        opened({"kind": "realsense"})


def test_frames_that_the_device_dropped_are_counted(plug, impatient):
    with plug(numbers=[0, 1, 4, 5, 7, 9, 11]):
        captures = until(lambda: len(found := one_pass()) > 2 and found)
    numbers = [number_in(capture.frame.pixels) for capture in captures]
    assert [capture.dropped for capture in captures] == [0, *(np.diff(numbers) - 1)]
    assert any(capture.dropped for capture in captures)


@pytest.mark.parametrize(("sent_ago_s", "age_s"), [(300, 600), (5000, 0), (-5000, 0)])
def test_a_frame_is_dated_by_its_exposure_unless_its_stamp_is_absurd(plug, monkeypatch, sent_ago_s, age_s):
    """Times are stretched, so that a busy machine changes nothing. The camera's counter wraps in between."""
    monkeypatch.setattr(realsense, "_PLAUSIBLE_AGE_NS", 1000 * 10**9)
    metadata = {"frame_timestamp": 1_000_000, "sensor_timestamp": 2**32 - 299_000_000}

    def sending(_):
        return {"stamp_ms": (time.time() - sent_ago_s) * 1000, "domain": "global_time", "metadata": metadata}

    with plug(sending=sending, depth=False):
        source = connected()
        captured_ns = source.read().frame.captured_ns
        source.disconnect()
    assert (time.monotonic_ns() - captured_ns) / 1e9 == pytest.approx(age_s, abs=100)


def test_colour_with_frozen_depth_is_no_new_frame(plug, impatient):
    with plug(frames=20, sending=lambda number: {"depth": number < 3}):
        assert 1 <= len(until(lambda: one_pass(depth=True))) <= 3
