import threading
from dataclasses import replace

import av
import numpy as np
import pytest

from proctor.core.arm import Frame
from proctor.core.errors import FaultError, ProctorError
from proctor.datasets import episode_writer
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.video import QUEUED_FRAMES, VideoEncoder
from tests.datasets.recordings import PERIOD_NS, SPEC, changed, frame_id, number_in, stage, step

IDS = {"attempt": 0, "trial": "trial", "instruction": "Wait"}


def seeing(fed, **fields):
    return replace(fed, observation=replace(fed.observation, **fields))


def with_middle(fed, frame):
    return seeing(fed, frames={**fed.observation.frames, "middle": frame})


def middle_but(fed, **fields):
    return with_middle(fed, replace(fed.observation.frames["middle"], **fields))


def decoded(folder, camera):
    with av.open(folder / f"observation.images.{camera}.mp4") as video:
        return [
            number_in(f.to_ndarray(format="rgb24").transpose(2, 0, 1) / 255) for f in video.decode(video=0)
        ]


def ids(ticks, camera):
    return [frame_id(0, tick, camera) for tick in ticks]


def test_late_and_repeated_frames_are_counted_and_kept(tmp_path):
    steps = [step(0, tick) for tick in (0, 1, 2, 3, 4, 5, 7, 8)]
    steps[1] = seeing(steps[1], captured_ns=steps[1].scheduled_ns + PERIOD_NS * 4 // 10)
    steps[2] = seeing(steps[2], captured_ns=steps[2].scheduled_ns + PERIOD_NS * 6 // 10)
    steps[3] = seeing(steps[3], frames=steps[2].observation.frames)
    steps[4] = with_middle(steps[4], steps[2].observation.frames["middle"])
    steps[5] = with_middle(steps[5], steps[2].observation.frames["middle"])
    with EpisodeWriter(tmp_path, SPEC) as writer:
        for each in steps:
            writer.add(each)
        staged = writer.finish(**IDS)
    assert (staged.frames, staged.late_frames, staged.repeated_frames) == (8, 2, 3)
    assert decoded(tmp_path, "middle") == ids([0, 1, 2, 2, 2, 2, 7, 8], "middle")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (seeing(step(0, 1), frames={"wrist": step(0, 1).observation.frames["wrist"]}), "'middle' gave no"),
        (with_middle(step(0, 1), Frame(np.zeros((96, 64, 3), np.uint8), 0)), r"shape \(96, 64, 3\)"),
        (with_middle(step(0, 1), Frame(np.zeros((64, 96, 3), np.float32), 0)), "gave float32"),
        (middle_but(step(0, 1), depth_mm=None), "gave no depth"),
        (middle_but(step(0, 1), depth_mm=np.zeros((64, 96), np.float32)), "depth as float32"),
        (middle_but(step(0, 1), depth_mm=np.zeros((32, 48), np.uint16)), r"shape \(32, 48\)"),
        (seeing(step(0, 1), joints=np.array([0, np.nan, 0], np.float32)), "measured joints are not all"),
        (replace(step(0, 1), sent=np.array([0, np.inf, 0], np.float32)), "sent joints are not all"),
        (replace(step(0, 1), requested=np.zeros(1, np.float32)), "requested joints have shape"),
    ],
)
def test_a_bad_step_is_a_fault_and_the_episode_so_far_is_kept(tmp_path, bad, cause):
    with EpisodeWriter(tmp_path, SPEC) as writer:
        writer.add(step(0, 0))
        with pytest.raises(FaultError, match=cause):
            writer.add(bad)
        assert writer.finish(**IDS).frames == 1
    assert decoded(tmp_path, "wrist") == ids([0], "wrist")


def test_a_flipped_read_only_view_is_encoded_as_it_reads(tmp_path):
    upside_down = step(0, 5).observation.frames["middle"].pixels[::-1].copy()
    upright = step(0, 6).observation.frames["middle"].pixels
    upside_down.flags.writeable = upright.flags.writeable = False
    steps = [middle_but(step(0, 0), pixels=pixels) for pixels in (upside_down[::-1], upright)]
    assert decoded(stage(tmp_path, 0, steps=steps), "middle") == ids([5, 6], "middle")


def test_a_starved_encoder_holds_the_loop_up_and_drops_nothing(tmp_path, monkeypatch):
    fed, released, encode = threading.Semaphore(0), threading.Event(), VideoEncoder._encode
    monkeypatch.setattr(VideoEncoder, "_encode", lambda *arguments: released.wait() and encode(*arguments))

    def steps():
        for tick in range(100):
            yield step(0, tick)
            fed.release()

    loop = threading.Thread(target=stage, args=(tmp_path, 0, SPEC, steps()))
    loop.start()
    try:
        assert all(fed.acquire(timeout=30) for _ in range(QUEUED_FRAMES))
        assert not fed.acquire(timeout=0.2)
    finally:
        released.set()
        loop.join()
    assert decoded(tmp_path / "staged-0", "wrist") == ids(range(100), "wrist")


@pytest.mark.parametrize("frames", [1, QUEUED_FRAMES + 1])
def test_an_encoders_error_reaches_the_caller(tmp_path, monkeypatch, frames):
    def fail(*_):
        raise av.error.ExternalError(1, "x264 gave up")

    monkeypatch.setattr(VideoEncoder, "_encode", fail)
    with pytest.raises(FaultError, match="x264 gave up"):
        stage(tmp_path, 0, steps=[step(0, tick) for tick in range(frames)])
    assert not (tmp_path / "staged-0" / "episode.json").exists()


def test_a_video_that_lost_a_frame_is_refused(tmp_path, monkeypatch):
    add, lost = VideoEncoder.add, step(0, 1).observation.frames["wrist"].pixels
    monkeypatch.setattr(VideoEncoder, "add", lambda self, f: np.array_equal(f.pixels, lost) or add(self, f))
    with pytest.raises(FaultError, match="'wrist' has 11 frames for 12 rows"):
        stage(tmp_path, 0)
    assert not (tmp_path / "staged-0" / "episode.json").exists()


@pytest.mark.parametrize("frames", [0, 20])
def test_an_abandoned_episode_leaves_no_thread(tmp_path, frames):
    before = set(threading.enumerate())
    with EpisodeWriter(tmp_path, SPEC) as writer:
        for tick in range(frames):
            writer.add(step(0, tick))
    assert set(threading.enumerate()) <= before
    assert not (tmp_path / "episode.json").exists()


@pytest.mark.parametrize(
    ("cameras", "cause"),
    [({"top": {"width": 65, "height": 64}}, "even"), ({"a/b": {"width": 64, "height": 64}}, "name a folder")],
)
def test_a_camera_that_cannot_be_stored_is_refused_at_once(tmp_path, cameras, cause):
    with pytest.raises(ProctorError, match=cause):
        EpisodeWriter(tmp_path, changed(cameras=cameras))


def test_an_episode_ends_before_its_timestamps_leave_lerobots_tolerance(tmp_path):
    times = np.arange(episode_writer.LONGEST_EPISODE_S * 30 + 30) / 30
    strays = abs(times.astype(np.float32) - times) > 1e-4
    assert strays[-30:].any()
    assert not strays[:-30].any()
    spec = changed(cameras={}, fps=1)
    with pytest.raises(ProctorError, match="at most 2048 s"):
        stage(tmp_path, 0, spec, [step(0, 0, spec)] * 2049)
