from dataclasses import replace

import av
import numpy as np
import pytest

from proctor.core.errors import ProctorError
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.recorder import Recorder
from tests.datasets.recordings import SPEC, changed, contents, depth, length_of, stage, step

MIDDLE = SPEC.cameras["middle"]


def depth_file(root, episode):
    return root / f"depth/depth_mm.middle/chunk-000/file-{episode:03d}.avi"


def decoded(path):
    with av.open(path) as video:
        return np.stack([frame.to_ndarray() for frame in video.decode(video=0)])


def test_every_rows_depth_comes_back_exactly(recorded):
    for attempt in range(4):
        fed = np.stack([depth(attempt, tick, MIDDLE) for tick in range(length_of(attempt))])
        np.testing.assert_array_equal(decoded(depth_file(recorded, attempt)), fed, strict=True)
    assert [folder.name for folder in (recorded / "depth").iterdir()] == ["depth_mm.middle"]


def test_a_read_only_view_of_an_awkward_width_is_stored_as_it_reads(tmp_path):
    spec = changed(cameras={"middle": {"width": 70, "height": 66, "depth": True}})
    fed = step(0, 0, spec)
    frame = fed.observation.frames["middle"]
    frame.depth_mm.flags.writeable = False
    frames = {"middle": replace(frame, depth_mm=frame.depth_mm[::-1])}
    flipped = replace(fed, observation=replace(fed.observation, frames=frames))
    stored = decoded(stage(tmp_path, 0, spec, [fed, flipped]) / "depth_mm.middle.avi")
    np.testing.assert_array_equal(stored, [frame.depth_mm, frame.depth_mm[::-1]])


def test_the_same_camera_without_depth_is_a_different_rig(recorded):
    flat = changed(cameras={**SPEC.cameras, "middle": MIDDLE.model_copy(update={"depth": False})})
    with pytest.raises(ProctorError, match="middle: recorded with 96x64 with depth; this rig has 96x64\n"):
        Recorder(recorded, flat)


def test_a_missing_depth_file_is_noticed(recorded):
    depth_file(recorded, 2).unlink()
    with pytest.raises(ProctorError, match=r"file-002\.avi is missing"):
        Recorder(recorded, SPEC)


def test_staging_in_a_used_folder_spares_the_saved_depth(recorded, tmp_path):
    saved = contents(recorded)
    with EpisodeWriter(tmp_path / "staged-0", SPEC) as writer:
        writer.add(step(9, 0))
        writer.finish(attempt=9, trial="trial", instruction="Wait")
    assert contents(recorded) == saved
