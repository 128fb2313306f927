"""Where a LeRobot v3.0 dataset keeps its files, and what Proctor declares in `meta/info.json`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from proctor.core.arm import CameraSpec, RigSpec, Unit
from proctor.core.errors import ProctorError
from proctor.core.values import Frozen

FORMAT_VERSION = 1
"""The format version of the files that Proctor adds to a dataset, and of a staged episode."""

INFO, STATS, TASKS = "meta/info.json", "meta/stats.json", "meta/tasks.parquet"
MANIFEST, DISTRIBUTIONS = "meta/proctor.json", "meta/proctor/distributions.arrow"
RECEIPTS = "meta/proctor/attempts"
"""A file for each saved attempt, which says what episode it became."""
COLLECTION = "meta/proctor/collection"
"""The plan of a dataset of demonstrations, and what became of each one. It exists before any episode does."""
TABLE = "table"
"""Where the table was registered while demonstrations were collected."""
STATE, ACTION, REQUESTED = "observation.state", "action", "requested_action"
INTERVENTION = "intervention"
"""LeRobot's column for the frames in which a person had taken over from a policy."""
KEYFRAME_INTERVAL = 10
NO_HARDWARE_TIME = -1

FILES_PER_CHUNK = 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH, VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"


def lerobot_home() -> Path:
    """Where `lerobot-record` saves a dataset."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    hub_home = Path(os.environ.get("HF_HOME") or cache / "huggingface")
    return Path(os.environ.get("HF_LEROBOT_HOME") or hub_home / "lerobot").expanduser()


class RigIdentity(Frozen):
    """The properties of a rig that all of a dataset's episodes share.

    Joint limits and the home pose may change between episodes.
    """

    robot_type: str
    simulated: bool
    fps: int
    joints: tuple[str, ...]
    units: tuple[Unit, ...]
    cameras: dict[str, CameraSpec]

    @classmethod
    def of(cls, spec: RigSpec) -> Self:
        for name, camera in spec.cameras.items():
            if not re.fullmatch(r"[\w.-]+", name):
                raise ProctorError(
                    f"The camera name {name!r} cannot name a folder. Use letters, digits, '_', '-' and '.'."
                )
            if camera.width % 2 or camera.height % 2:
                raise ProctorError(
                    f"Camera {name!r} is {camera.width}x{camera.height}, and H.264 video needs an even "
                    "width and height. Choose another size."
                )
        return cls(
            robot_type=spec.robot_type,
            simulated=spec.simulated,
            fps=spec.fps,
            joints=spec.joint_names,
            units=tuple(joint.unit for joint in spec.joints),
            cameras=spec.cameras,
        )

    @property
    def depth_cameras(self) -> list[str]:
        return [name for name, camera in self.cameras.items() if camera.depth]

    def described(self) -> dict[str, str]:
        """Each property as text. Two rigs may share a dataset exactly when these are equal."""
        return {
            "robot type": self.robot_type,
            "simulated": "yes" if self.simulated else "no",
            "fps": str(self.fps),
            "joints": ", ".join(self.joints),
            **{f"unit of {joint}": unit for joint, unit in zip(self.joints, self.units, strict=True)},
            **{
                f"camera {name}": f"{camera.width}x{camera.height}{' with depth' if camera.depth else ''}"
                for name, camera in self.cameras.items()
            },
        }


def video_key(camera: str) -> str:
    return f"observation.images.{camera}"


def capture_key(camera: str) -> str:
    return f"captured_ns.{camera}"


def time_keys(rig: RigIdentity) -> tuple[str, ...]:
    hardware = (f"hardware_ns.{camera}" for camera in rig.cameras)
    return ("scheduled_ns", "captured_ns", *map(capture_key, rig.cameras), *hardware)


def position(episode: int) -> dict[str, int]:
    """An episode's chunk and file numbers.

    Each episode has its own files, so that saving one never rewrites another.
    """
    chunk, file = divmod(episode, FILES_PER_CHUNK)
    return {"chunk_index": chunk, "file_index": file}


def data_path(episode: int) -> str:
    return DATA_PATH.format(**position(episode))


def video_path(episode: int, camera: str) -> str:
    return VIDEO_PATH.format(video_key=video_key(camera), **position(episode))


def depth_path(episode: int, camera: str) -> str:
    """The path of a depth file.

    It is outside `videos/` and `info.json`, because LeRobot feeds a policy every video that it knows of.
    """
    return f"depth/depth_mm.{camera}/{_FILE.format(**position(episode))}.avi"


def media_paths(episode: int, rig: RigIdentity) -> list[str]:
    return [
        *(video_path(episode, camera) for camera in rig.cameras),
        *(depth_path(episode, camera) for camera in rig.depth_cameras),
    ]


def listing_path(episode: int) -> str:
    return f"meta/episodes/{_FILE}.parquet".format(**position(episode))


def episode_paths(episode: int, rig: RigIdentity) -> list[str]:
    return [data_path(episode), listing_path(episode), *media_paths(episode, rig)]


def episode_files(root: Path) -> dict[int, list[Path]]:
    """The files that are named as an episode's, by its number."""
    found = defaultdict(list)
    for folder in ("data", "meta/episodes", "videos/*", "depth/*"):
        for path in sorted(root.glob(f"{folder}/chunk-*/file-*")):
            if place := re.fullmatch(r"chunk-(\d+)/file-(\d+)", f"{path.parent.name}/{path.stem}"):
                found[int(place[1]) * FILES_PER_CHUNK + int(place[2])].append(path)
    return dict(found)


def receipt_path(attempt: int) -> str:
    return f"{RECEIPTS}/{attempt}.json"


def features(rig: RigIdentity, *, interventions: bool = False) -> dict[str, dict[str, Any]]:
    """The features for `info.json`.

    No extra key starts with `action` or `observation`, because LeRobot feeds all such keys to a policy.
    """
    joints = {"dtype": "float32", "shape": [len(rig.joints)], "names": rig.joints, "units": rig.units}
    integers = ("frame_index", "episode_index", "index", "task_index", "attempt")
    scalars = {"timestamp": "float32", **dict.fromkeys(integers + time_keys(rig), "int64"), "trial": "string"}
    scalars |= {INTERVENTION: "bool"} if interventions else {}
    return {
        ACTION: joints,
        STATE: joints,
        **{video_key(name): video_feature(camera, rig.fps) for name, camera in rig.cameras.items()},
        REQUESTED: joints,
        **{name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in scalars.items()},
    }


def info(rig: RigIdentity, *, episodes: int, frames: int, tasks: int) -> dict[str, Any]:
    return {
        "codebase_version": "v3.0",
        "robot_type": rig.robot_type,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": tasks,
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": rig.fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if rig.cameras else None,
        "features": features(rig),
    }


@contextmanager
def explaining_disk_errors(path: Path) -> Iterator[None]:
    """Turn a disk error into a ProctorError.

    It is not treated as a fault of the rig, since running the trial again would only use up its retries.
    """
    try:
        yield
    except OSError as error:
        raise ProctorError(
            f"Cannot record to {path}: {error}. Check the disk's free space and permissions, "
            "then run the command again. Saved episodes are safe."
        ) from error


def video_feature(camera: CameraSpec, fps: int) -> dict[str, Any]:
    return {
        "dtype": "video",
        "shape": [camera.height, camera.width, 3],
        "names": ["height", "width", "channels"],
        "info": {
            "video.height": camera.height,
            "video.width": camera.width,
            "video.codec": "h264",
            "video.pix_fmt": "yuv420p",
            "video.fps": fps,
            "video.channels": 3,
            "video.g": KEYFRAME_INTERVAL,
            "has_audio": False,
            "is_depth_map": False,
        },
    }
