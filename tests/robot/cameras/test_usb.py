"""OpenCV's real V4L2 backend, in a process that preloads the camera that uvc.c emulates."""

import multiprocessing
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import pytest

from proctor.core.errors import ProctorError
from tests.robot.cameras.sources import number_in, picture
from tests.robot.cameras.watching import frames_of, opened
from tests.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("uvc") / "uvc.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, Path(__file__).with_name("uvc.c")], check=True)
    return built


@pytest.fixture
def with_camera(library, tmp_path, monkeypatch):
    for number in range(10):
        cv2.imwrite(tmp_path / f"{number}.jpg", picture(number, 64, 48)[..., ::-1])
    (tmp_path / "video").symlink_to("/dev/zero")
    monkeypatch.setenv("UVC", str(tmp_path))
    monkeypatch.setenv("LD_PRELOAD", str(library))

    def run(check):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(check, tmp_path, {"kind": "usb", "device": str(tmp_path / "video")}).result()

    return run


def stamps_and_colours(_, settings):
    with opened(settings) as camera:
        frames, now_ns = frames_of(camera, 15), time.monotonic_ns()
    for frame in frames:
        periods = (frame.captured_ns - frames[0].captured_ns) * 30 / 1e9
        assert periods == pytest.approx(round(periods), abs=1e-3)
        assert number_in(frame.pixels) == (number_in(frames[0].pixels) + round(periods)) % 10
        assert frame.hardware_ns == frame.captured_ns < now_ns - 30_000_000
        assert frame.pixels[-1, [5, 32, 60]].argmax(axis=1).tolist() == [0, 1, 2]
    assert (camera.describe()["dropped"], camera.describe()["hardware_clock"]) == (0, "kernel")


def losses(folder, settings):
    (folder / "3.jpg").unlink()
    (folder / "6.jpg").write_bytes(b"garbled" * 50)
    with opened(settings) as camera:
        frames = frames_of(camera, 25)
    facts, last = camera.describe(), camera.latest()
    # OpenCV discards frame 0, so the frames sent or lost so far are 1 to this one.
    sent = facts["delivered"] + facts["dropped"]
    assert number_in(last.pixels) == sent % 10
    assert facts["dropped"] == sum(number % 10 in (3, 6) for number in range(sent)) >= 4
    for frame in frames:
        assert number_in(frame.pixels) == (sent - round((last.captured_ns - frame.captured_ns) * 30e-9)) % 10
    assert facts["reconnections"] == 0


def replug(folder, settings):
    with opened(settings) as camera:
        (folder / "video").unlink()
        until(lambda: "does not exist" in (camera.describe()["fault"] or ""))
        last = camera.latest()
        (folder / "video").symlink_to("/dev/zero")
        until(lambda: camera.latest() is not last)
        assert camera.latest().captured_ns > last.captured_ns
        assert (camera.describe()["reconnections"], camera.describe()["fault"]) == (1, None)


def refusals(folder, settings):
    with pytest.raises(ProctorError, match="gives 64x48 at 30 fps, not 640x480 at 30"):
        opened(settings, 640, 480)
    with pytest.raises(ProctorError, match="gives 64x48 at 30 fps, not 64x48 at 60"):
        opened(settings, fps=60)
    (folder / "busy").touch()
    with pytest.raises(ProctorError, match=r"is busy.*devices present"):
        opened(settings)


@pytest.mark.parametrize("check", [stamps_and_colours, losses, replug, refusals])
def test_a_usb_camera(with_camera, check):
    with_camera(check)
