"""Whether datasets can be merged, and the features that the result has."""

from collections.abc import Mapping, Sequence
from typing import get_args

from proctor.core.arm import Unit
from proctor.core.errors import ProctorError, unknown
from proctor.datasets import layout
from proctor.datasets.layout import INTERVENTION
from proctor.datasets.tools import checks, features
from proctor.datasets.tools.cameras import chosen_cameras, of_cameras, short_name
from proctor.datasets.tools.metadata import Feature, Info
from proctor.datasets.tools.source import Dataset

_RENAMED = {"so101_follower": "so_follower"}
"""LeRobot has had two names for the SO-101."""
_FLOATS = ("float16", "float32", "float64")
_ADVICE = (
    "Only datasets of one rig, rate and units can be merged. --camera keeps the cameras that they share, "
    "and --units states the units of those that declare none."
)


def common_info(datasets: Sequence[Dataset], cameras: Sequence[str], units: Sequence[str]) -> Info:
    """The `info.json` of the merged dataset.

    `units` are for the datasets that declare none. Columns that some dataset lacks are left out, except
    `intervention`.
    """
    keys = common_keys(datasets)
    infos = [_narrowed(dataset, cameras, units, keys) for dataset in datasets]
    first = _described(infos[0])
    for dataset, info in zip(datasets[1:], infos[1:], strict=True):
        other = _described(info)
        if differing := [name for name in first | other if first.get(name) != other.get(name)]:
            lines = [
                f"  {name}: {first.get(name, 'none')}, against {other.get(name, 'none')}"
                for name in differing
            ]
            raise ProctorError(
                "\n".join([f"{datasets[0].root} differs from {dataset.root}:", *lines, _ADVICE])
            )
    if {True, False} <= {dataset.simulated for dataset in datasets}:
        raise ProctorError(
            "Some of these datasets are simulated and some are real. Merge each kind by itself."
        )
    shared = {
        key: _common(feature, [info.features[key] for info in infos])
        for key, feature in infos[0].features.items()
        if all(key in info.features and _kind(info.features[key]) == _kind(feature) for info in infos)
    }
    if any(map(marks_interventions, infos)):
        shared[INTERVENTION] = Feature(dtype="bool", shape=(1,), names=None)
    return infos[0].model_copy(update={"features": shared, "splits": {}})


def common_keys(datasets: Sequence[Dataset]) -> dict[str, str]:
    """LeRobot's keys in place of openpi's, but only if the datasets do not all use openpi's."""
    each = [features.lerobot_keys(dataset.info) for dataset in datasets]
    if all(dataset.info.joint_keys == datasets[0].info.joint_keys for dataset in datasets):
        return {}
    taken = [dataset.info.features for dataset in datasets]
    return {
        key: usual
        for keys in each
        for key, usual in keys.items()
        if not any(key in own and usual in own for own in taken)
    }


def marks_interventions(info: Info) -> bool:
    feature = info.features.get(INTERVENTION)
    return feature is not None and feature.is_numeric and feature.shape == (1,)


def _narrowed(
    dataset: Dataset, cameras: Sequence[str], units: Sequence[str], keys: Mapping[str, str]
) -> Info:
    for unit in units:
        if unit not in get_args(Unit):
            raise unknown("unit", unit, get_args(Unit))
    kept = chosen_cameras(dataset, cameras)
    dropped = of_cameras([keys.get(key, key) for key in dataset.cameras if key not in kept])
    info = features.normalised_info(dataset, keys)
    own = {key: feature for key, feature in info.features.items() if key not in dropped}
    for key in (info.state_key or layout.STATE, info.action_key or layout.ACTION) if units else ():
        if key not in own or own[key].shape != (len(units),):
            raise ProctorError(
                f"--units needs one unit for each joint of {key} in {dataset.root}, "
                "as in degrees,degrees,degrees,degrees,degrees,percent."
            )
        if declared := own[key].units:
            if declared != tuple(units):
                raise ProctorError(
                    f"{dataset.root} is in {', '.join(declared)}, and --units converts nothing."
                )
        else:
            own[key] = own[key].model_copy(update={"units": tuple(units)})
    return info.model_copy(update={"features": own})


def _described(info: Info) -> dict[str, str]:
    described = {
        "robot type": _RENAMED.get(info.robot_type or "", str(info.robot_type)),
        "fps": f"{info.fps:g}",
    }
    for key, feature in info.features.items():
        if feature.is_camera:
            # How depth was quantised decides what its pixels mean.
            depth = {
                name: v
                for name, v in (feature.info or {}).items()
                if "depth" in name or "log" in name or "shift" in name
            }
            coding = f" of depth {depth}" if feature.is_depth else ""
            described[f"camera {short_name(key)}"] = (
                f"{'x'.join(map(str, feature.size))} {feature.dtype}{coding}"
            )
        elif checks.is_learned(key):
            # One word for the whole vector, such as openpi's ["state"], says nothing of its order.
            names = feature.flat_names if feature.is_named or feature.flat_names[1:] else ["unnamed"]
            described[key] = f"{_family(feature)} {list(feature.shape)} ({', '.join(names)})"
            described[f"units of {key}"] = ", ".join(feature.units or ["undeclared"])
    return described


def _kind(feature: Feature) -> object:
    """Features can share a column only if this is equal."""
    if feature.is_camera:
        return feature.dtype, feature.size
    return (
        _family(feature),
        feature.shape,
        feature.flat_names if feature.shape != (1,) and feature.is_named else None,
    )


def _family(feature: Feature) -> str:
    return "float" if feature.dtype in _FLOATS else feature.dtype


def _common(feature: Feature, others: Sequence[Feature]) -> Feature:
    """A feature with the widest of the datasets' floats, and no video details on which they differ.

    Codecs may differ, since each video file states its own.
    """
    if feature.dtype in _FLOATS:
        feature = feature.model_copy(update={"dtype": max(other.dtype for other in others)})
    if feature.info is None:
        return feature
    shared = {
        name: value if all((other.info or {}).get(name, value) == value for other in others) else None
        for name, value in feature.info.items()
    }
    return feature.model_copy(update={"info": shared})
