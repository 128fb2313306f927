"""`meta/info.json` as any program may have written it, and the record that Proctor's tools add."""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import (
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.values import Frozen, parse
from proctor.datasets import layout

DERIVATION = "meta/proctor/derivation.json"
COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
SETUP = "setup"
"""The column of `meta/episodes` that holds a trial's scene, as JSON."""
HAS_INTERVENTION = "has_intervention"
"""The column of `meta/episodes` that says whether an episode was recorded with `intervention`."""
OPENPI_STATE, OPENPI_ACTION = "state", "actions"
V2 = ("v2.0", "v2.1")

_FIELD = re.compile(r"\{(video_key|(chunk|file)_index(:0?\dd)?)\}")
_V2_FIELD = re.compile(r"\{(video_key|(episode_chunk|chunk_index|episode_index)(:0?\dd)?)\}")
_V2_PATHS = {
    "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
}


class Feature(Frozen, extra="allow"):
    """One feature in a dataset's `info.json`."""

    dtype: str
    shape: tuple[int, ...]
    names: Any = None
    units: tuple[str, ...] | None = None
    info: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _older_spelling(cls, stored: object) -> object:
        """Datasets ported to v2.0 have `video_info` for `info`."""
        if isinstance(stored, dict) and isinstance(stored.get("video_info"), dict) and not stored.get("info"):
            return {k: v for k, v in stored.items() if k != "video_info"} | {"info": stored["video_info"]}
        return stored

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
    def flat_names(self) -> list[str]:
        """Every name in `names`, however it is nested. There may be more or fewer than the dimensions."""
        return list(_flattened(self.names))

    @property
    def is_named(self) -> bool:
        """Whether each dimension has a name."""
        return len(self.flat_names) == (self.shape[0] if self.shape else 1)

    @property
    def labels(self) -> list[str]:
        """A name for each dimension, or its number if the dataset names none."""
        width = self.shape[0] if self.shape else 1
        return self.flat_names if self.is_named else [str(dimension) for dimension in range(width)]

    @property
    def size(self) -> tuple[int, int]:
        """A camera's width and height, whether its channels come first or last."""
        height, width = self.shape[1:3] if self.channels_first else self.shape[:2]
        return width, height

    @property
    def channels_first(self) -> bool:
        return self.shape[0] <= 4 < self.shape[-1]


def _flattened(names: object) -> Iterator[str]:
    """The names in `[a, b]`, `[[a, b]]`, `{"motors": [a, b]}`, `{a: 0, b: 1}` or `{"left": [a], ...}`."""
    if isinstance(names, dict):
        if all(isinstance(place, int) for place in names.values()):
            yield from sorted(names, key=names.__getitem__)
            return
        groups = {group: list(_flattened(inner)) for group, inner in names.items()}
        flat = [name for inner in groups.values() for name in inner]
        # Two arms may use the same names, and then only the group tells them apart.
        repeated = len(groups) > 1 and len(set(flat)) < len(flat)
        yield from (f"{g}.{name}" for g, inner in groups.items() for name in inner) if repeated else flat
    elif isinstance(names, list | tuple):
        for inner in names:
            yield from _flattened(inner)
    elif names is not None:
        yield str(names)


def counter_features() -> dict[str, dict[str, Any]]:
    """The features that every dataset has."""
    dtypes = dict.fromkeys(COUNTERS, "int64") | {"timestamp": "float32"}
    return {key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in dtypes.items()}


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

    @field_validator("splits", mode="before")
    @classmethod
    def _as_text(cls, splits: object) -> object:
        """LeRobot stores `splits` and never reads it, so other programs put anything there."""
        named = splits.items() if isinstance(splits, dict) else ()
        return {name: episodes for name, episodes in named if isinstance(episodes, str)}

    @field_validator("data_path", "video_path")
    @classmethod
    def _stays_inside(cls, template: str | None, context: ValidationInfo) -> str | None:
        is_v2 = context.data.get("codebase_version") in V2
        path = PurePosixPath((_V2_FIELD if is_v2 else _FIELD).sub("0", template or ""))
        if path.is_absolute() or ".." in path.parts or re.search("[{}]", str(path)):
            numbers = "episode_chunk and episode_index" if is_v2 else "chunk_index and file_index"
            raise ValueError(f"it must lie in the dataset, and use only video_key, {numbers}")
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
    def is_v2(self) -> bool:
        return self.codebase_version in V2

    @property
    def state_key(self) -> str | None:
        """The feature that holds the measured joints, under LeRobot's name or openpi's."""
        return next((key for key in (layout.STATE, OPENPI_STATE) if self._has_numbers(key)), None)

    @property
    def action_key(self) -> str | None:
        """The feature that holds the actions, under LeRobot's name or openpi's."""
        return next((key for key in (layout.ACTION, OPENPI_ACTION) if self._has_numbers(key)), None)

    @property
    def joint_keys(self) -> list[str]:
        """The state's key and the action's, where there is one."""
        return [key for key in (self.state_key, self.action_key) if key]

    def _has_numbers(self, key: str) -> bool:
        return key in self.features and self.features[key].is_numeric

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
    version = f"v{str(stored.get('codebase_version')).removeprefix('v')}"
    if version in V2:
        features = stored.get("features")
        # Scripts that write v2 by hand often leave the counters out.
        counters = {"features": features | counter_features()} if isinstance(features, dict) else {}
        stored = _V2_PATHS | stored | counters
    elif not re.fullmatch(r"v3(\.\d+)*", version):
        raise ProctorError(
            f"{root} is in LeRobot's format {stored.get('codebase_version')}, and Proctor reads v2.0, v2.1 "
            "and v3. Use a copy in one of those."
        )
    stored["codebase_version"] = version
    if (storage := stored.get("storage_format")) not in (None, "", "lerobot"):
        raise ProctorError(f"{root} is stored as {storage}. Use its Parquet and MP4 original.")
    info = parse(Info, stored, str(path))
    limits.DATASET_EPISODES.check(info.total_episodes, root)
    return info
