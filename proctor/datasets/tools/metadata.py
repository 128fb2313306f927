"""`meta/info.json` as any program may have written it, and the record that Proctor's tools add."""

import math
import re
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.values import Frozen, parse
from proctor.datasets import layout

DERIVATION = "meta/proctor/derivation.json"
COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
SETUP = "setup"
"""The column of `meta/episodes` that holds a trial's scene, as JSON."""

_FIELD = re.compile(r"\{(video_key|(chunk|file)_index(:0?\dd)?)\}")


class Feature(Frozen, extra="allow"):
    """One feature in a dataset's `info.json`."""

    dtype: str
    shape: tuple[int, ...]
    names: Any = None
    units: tuple[str, ...] | None = None
    info: dict[str, Any] | None = None

    @field_validator("units", mode="before")
    @classmethod
    def _one_for_each_joint(cls, units: object) -> object:
        """Ignore `units` unless it is a list of strings, since other programs may store anything there."""
        return units if isinstance(units, list | tuple) and all(isinstance(u, str) for u in units) else None

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_numeric(self) -> bool:
        return self.dtype.startswith(("float", "int", "uint", "bool"))

    @property
    def is_depth(self) -> bool:
        return any((self.info or {}).get(key) for key in ("is_depth_map", "video.is_depth_map"))

    @property
    def labels(self) -> list[str]:
        """A name for each dimension. Older datasets nest theirs, as in `{"motors": [...]}`."""
        names = next(iter(self.names.values()), None) if isinstance(self.names, dict) else self.names
        width = self.shape[0] if self.shape else 1
        if isinstance(names, list) and len(names) == width:
            return [str(name) for name in names]
        return [str(dimension) for dimension in range(width)]

    @property
    def size(self) -> tuple[int, int]:
        """A camera's width and height, whether its channels come first or last."""
        channels_first = self.shape[0] <= 4 < self.shape[-1]
        height, width = self.shape[1:3] if channels_first else self.shape[:2]
        return width, height


class Info(Frozen, extra="allow"):
    """The contents of a dataset's `meta/info.json`."""

    codebase_version: str = "v3.0"
    robot_type: str | None = None
    total_episodes: NonNegativeInt = 0
    total_frames: NonNegativeInt = 0
    total_tasks: NonNegativeInt = 0
    chunks_size: PositiveInt = layout.FILES_PER_CHUNK
    data_files_size_in_mb: PositiveInt | PositiveFloat = 100
    video_files_size_in_mb: PositiveInt | PositiveFloat = 200
    fps: PositiveInt | PositiveFloat
    splits: dict[str, str] = {}
    data_path: str = layout.DATA_PATH
    video_path: str | None = layout.VIDEO_PATH
    features: dict[str, Feature]

    @field_validator("data_path", "video_path")
    @classmethod
    def _stays_inside(cls, template: str | None) -> str | None:
        path = PurePosixPath(_FIELD.sub("0", template or ""))
        if path.is_absolute() or ".." in path.parts or re.search("[{}]", str(path)):
            raise ValueError("it must lie in the dataset, and use only video_key, chunk_index and file_index")
        return template

    @field_validator("features")
    @classmethod
    def _can_be_read(cls, features: dict[str, Feature]) -> dict[str, Feature]:
        for key, feature in features.items():
            limits.FEATURE_VALUES.check(max(feature.shape, default=0), f"The feature {key}")
            if feature.is_camera and (len(feature.shape) != 3 or "/" in key or key.startswith(".")):
                raise ValueError(f"the camera {key!r} needs three dimensions and a name fit for a folder")
            if feature.is_camera:
                limits.PICTURE_PIXELS.check(math.prod(feature.size), f"The camera {key}")
        if missing := [key for key in COUNTERS if key not in features]:
            raise ValueError(f"every dataset needs {', '.join(missing)}")
        return features

    @property
    def videos(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype == "video"]

    @property
    def columns(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype != "video"]


class Derivation(Frozen):
    """The record of which tool made a dataset, and from what.

    It replaces `meta/proctor.json`, which would let the recorder append to the dataset.
    """

    format_version: int = layout.FORMAT_VERSION
    tool: str
    sources: tuple[str, ...] = ()
    """The fingerprints of the source datasets.

    The column `source` of `meta/episodes` is an index into these.
    """
    simulated: bool | None = None
    protocol: dict[str, Any] | None = None
    """The settings that the episodes were recorded under."""


def read_info(root: Path) -> Info:
    path = root / layout.INFO
    if not path.is_file():
        raise ProctorError(
            f"{root} is not a LeRobot dataset: it has no {layout.INFO}. Give the folder that holds `meta`."
        )
    stored = read_json(path)
    if (version := stored.get("codebase_version")) != "v3.0":
        raise ProctorError(
            f"{root} is in LeRobot's format {version}, and Proctor reads v3.0. "
            "Convert it with LeRobot's `convert_dataset_v21_to_v30` script."
        )
    if storage := stored.get("storage_format"):
        raise ProctorError(f"{root} is stored as {storage}. Use its Parquet and MP4 original.")
    info = parse(Info, stored, str(path))
    limits.DATASET_EPISODES.check(info.total_episodes, root)
    return info
