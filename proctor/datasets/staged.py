"""What a worker hands to the driver: a folder holding one finished episode."""

from pathlib import Path

import numpy as np

from proctor.core.values import Frozen
from proctor.datasets import journal, layout
from proctor.study.damage import is_whole_video

SUMMARY, ROWS = "episode.json", "rows.npy"


class StagedEpisode(Frozen):
    """The summary of a finished episode that is not yet in a dataset.

    It is written last, so a folder that has it is complete.
    """

    format_version: int = layout.FORMAT_VERSION
    rig: layout.RigIdentity
    attempt: int
    trial: str
    instruction: str
    frames: int
    late_frames: int
    """Rows whose joints were read over half a period late, or that follow a skipped tick."""
    repeated_frames: int
    """Rows in which some camera's frame is no newer than in the row before."""
    pixel_counts: dict[str, list[list[int]]]
    """For each camera and colour channel, how many sampled pixels had each of the 256 levels."""


def video_file(folder: Path, camera: str) -> Path:
    return folder / f"{layout.video_key(camera)}.mp4"


def depth_file(folder: Path, camera: str) -> Path:
    """AVI, because PyAV puts no FFV1 in an MP4, and Matroska does not state its number of frames."""
    return folder / f"depth_mm.{camera}.avi"


def files(folder: Path, rig: layout.RigIdentity) -> list[Path]:
    """Every file of a finished episode except its summary."""
    videos = (video_file(folder, camera) for camera in rig.cameras)
    return [folder / ROWS, *videos, *(depth_file(folder, camera) for camera in rig.depth_cameras)]


def read_summary(folder: Path) -> StagedEpisode:
    return journal.read(StagedEpisode, folder / SUMMARY)


def first_missing(folder: Path) -> Path | None:
    """A file of a finished episode that the folder lacks, or that is cut short."""
    if not (folder / SUMMARY).is_file():
        return folder / SUMMARY
    for path in files(folder, read_summary(folder).rig):
        if not (is_whole_video(path) if path.suffix == ".mp4" else path.is_file()):
            return path
    return None


def row_type(rig: layout.RigIdentity) -> np.dtype[np.void]:
    """The columns that are known before the episode has a place in a dataset."""
    joints = [(name, "<f4", (len(rig.joints),)) for name in (layout.STATE, layout.ACTION, layout.REQUESTED)]
    times = [(name, "<i8") for name in layout.time_keys(rig)]
    return np.dtype([*joints, *times])
