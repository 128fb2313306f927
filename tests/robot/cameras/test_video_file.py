import json
import threading
import time

import numpy as np
import pytest

from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError
from proctor.robot.cameras.usb import VideoFile
from tests.robot.cameras.sources import frozen, make_video, number_in, picture
from tests.robot.cameras.watching import frames_of, opened
from tests.waiting import until


@pytest.fixture
def video(tmp_path):
    return make_video(tmp_path / "wrist.avi", 64, 48, frames=7, fps=50)


def test_a_video_plays_in_a_loop_at_its_own_rate_and_frames_keep_their_pixels(video):
    threads = set(threading.enumerate())
    with opened({"kind": "usb", "device": str(video)}) as camera:
        frames, now_ns = frames_of(camera, 20), time.monotonic_ns()
    for frame in frames:
        assert frame.hardware_ns % 20_000_000 == 0
        assert frame.captured_ns - frame.hardware_ns == frames[0].captured_ns - frames[0].hardware_ns
        assert frame.captured_ns <= now_ns
        shown = picture(frame.hardware_ns // 20_000_000 % 7, 64, 48)
        assert np.median(abs(frame.pixels.astype(int) - shown)) <= 2
        assert number_in(frame.pixels) == number_in(shown)
        assert frame.pixels[-1, [5, 32, 60]].argmax(axis=1).tolist() == [0, 1, 2]
    facts = json.loads(json.dumps(camera.describe()))
    assert facts["delivered"] + facts["dropped"] == camera.latest().hardware_ns // 20_000_000 + 1
    assert set(threading.enumerate()) <= threads


def test_a_reader_that_is_far_behind_gets_the_newest_frame_and_a_count_of_the_rest(video):
    source = VideoFile(video, CameraSpec(width=64, height=48))
    source.connect()
    time.sleep(0.21)
    late = source.read()
    source.disconnect()
    assert late.dropped >= 10
    assert number_in(late.frame.pixels) == late.dropped % 7


def test_a_frozen_camera_keeps_its_last_frame_and_comes_back(video):
    with opened({"kind": "usb", "device": str(video)}) as camera:
        with frozen(video):
            until(lambda: camera.describe()["fault"])
            last = camera.latest()
            assert camera.next_after(last, 0.1) is None
        until(lambda: camera.latest() is not last)
        assert camera.latest().captured_ns > last.captured_ns
        assert camera.describe()["reconnections"] == 1


def test_what_cannot_be_opened_is_explained(video, tmp_path):
    with pytest.raises(ProctorError, match=r"camera 'top'.*is 64x48, not 640x480"):
        opened({"kind": "usb", "device": str(video)}, 640, 480)
    with pytest.raises(ProctorError, match="gives no depth"):
        opened({"kind": "usb", "device": str(video)}, depth=True)
    with pytest.raises(ProctorError, match=r"does not exist.*devices present"):
        opened({"kind": "usb", "device": str(tmp_path / "video0")})
    video.write_text("not a video")
    with pytest.raises(ProctorError, match="cannot be played"):
        opened({"kind": "usb", "device": str(video)})
