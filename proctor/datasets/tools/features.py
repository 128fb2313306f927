"""A dataset's features in the form that LeRobot's trainer needs: their keys, shapes and column types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from proctor.datasets import layout
from proctor.datasets.tools.metadata import Feature, Info
from proctor.datasets.tools.source import Dataset, numbers


def lerobot_keys(info: Info) -> dict[str, str]:
    """The key that LeRobot's policies look for, for each feature that has another, as openpi's do."""
    keys = {info.state_key: layout.STATE, info.action_key: layout.ACTION}
    for key, feature in info.features.items():
        if feature.is_camera and not key.startswith("observation."):
            keys[key] = layout.video_key(key)
    return {key: usual for key, usual in keys.items() if key and usual not in info.features}


def renamed[Value](by_key: Mapping[str, Value], keys: Mapping[str, str]) -> dict[str, Value]:
    return {keys.get(key, key): value for key, value in by_key.items()}


def normalised_info(dataset: Dataset, keys: Mapping[str, str]) -> Info:
    """The `info.json` for a copy: with new `keys`, flat joint names, and each camera's true shape."""
    features = {
        key: _camera(feature, dataset.frame_size(key)) if feature.is_camera else _flat(feature)
        for key, feature in dataset.info.features.items()
    }
    return dataset.info.model_copy(update={"features": renamed(features, keys)})


def is_misdeclared(dataset: Dataset, camera: str) -> bool:
    """Whether LeRobot would build a policy for pictures of another shape than the camera's."""
    feature = dataset.info.features[camera]
    return _camera(feature, dataset.frame_size(camera)) is not feature


def _flat(feature: Feature) -> Feature:
    is_vector = len(feature.shape) == 1 and feature.is_named
    return feature.model_copy(update={"names": feature.flat_names}) if is_vector else feature


def _camera(feature: Feature, size: tuple[int, int]) -> Feature:
    """LeRobot takes the channels to be last only if the third name is `channel` or `channels`."""
    names = feature.names if isinstance(feature.names, list) and len(feature.names) == 3 else None
    if names and feature.size == size and (names[2] in ("channel", "channels")) != feature.channels_first:
        return feature
    width, height = size
    shape = height, width, feature.shape[0 if feature.channels_first else -1]
    update: dict[str, Any] = {"shape": shape, "names": ["height", "width", "channels"]}
    if feature.info:
        update["info"] = feature.info | {"video.height": height, "video.width": width}
    return feature.model_copy(update=update)


def as_declared(rows: pa.Table, key: str, feature: Feature) -> pa.Array | pa.ChunkedArray:
    """A column of numbers or vectors in the type that its feature declares, as LeRobot would cast it."""
    column = rows[key]
    if not feature.is_numeric or len(feature.shape) != 1 or column.null_count:
        return column
    [width] = feature.shape
    try:
        kind = pa.from_numpy_dtype(np.dtype(feature.dtype))
        if column.type == (kind if width == 1 else pa.list_(kind, width)):
            return column
        values = pa.array(numbers(rows, key).reshape(len(rows), width).ravel()).cast(kind)
    except (TypeError, ValueError, pa.ArrowException):
        return column  # It is not what it declares. `checks.row_faults` refuses that where a policy reads it.
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)
