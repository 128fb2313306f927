"""`proctor dataset merge`: chosen episodes and cameras of one or more datasets, packed into few files."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import get_args

from proctor.core.arm import Unit
from proctor.core.errors import ProctorError, unknown
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.words import counted
from proctor.datasets import layout
from proctor.datasets.tools import checks, copying
from proctor.datasets.tools.cameras import MOMENTS, PooledImageStats, chosen_cameras, of_cameras, short_name
from proctor.datasets.tools.metadata import Feature, Info
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.remux import PackedFiles
from proctor.datasets.tools.source import Dataset
from proctor.datasets.tools.writer import Writer

_RENAMED = {"so101_follower": "so_follower"}
"""LeRobot has had two names for the SO-101."""


_ADVICE = (
    "Only datasets of one rig, rate and units can be merged. --camera keeps the cameras that they share, "
    "and --units states the units of those that declare none."
)


def common_info(datasets: Sequence[Dataset], cameras: Sequence[str], units: Sequence[str]) -> Info:
    """The `info.json` of the merged dataset.

    `units` are for the datasets that declare none. Columns that some dataset lacks are left out.
    """
    infos = [_narrowed(dataset, cameras, units) for dataset in datasets]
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
    features = {
        key: _common(feature, [info.features[key] for info in infos])
        for key, feature in infos[0].features.items()
        if all(key in info.features and _kind(info.features[key]) == _kind(feature) for info in infos)
    }
    return infos[0].model_copy(update={"features": features, "splits": {}})


def _narrowed(dataset: Dataset, cameras: Sequence[str], units: Sequence[str]) -> Info:
    for unit in units:
        if unit not in get_args(Unit):
            raise unknown("unit", unit, get_args(Unit))
    kept = chosen_cameras(dataset, cameras)
    dropped = of_cameras([key for key in dataset.cameras if key not in kept])
    features = {key: feature for key, feature in dataset.info.features.items() if key not in dropped}
    for key in (layout.STATE, layout.ACTION) if units else ():
        if key not in features or features[key].shape != (len(units),):
            raise ProctorError(
                f"--units needs one unit for each joint of {key} in {dataset.root}, "
                "as in degrees,degrees,degrees,degrees,degrees,percent."
            )
        if declared := features[key].units:
            if declared != tuple(units):
                raise ProctorError(
                    f"{dataset.root} is in {', '.join(declared)}, and --units converts nothing."
                )
        else:
            features[key] = features[key].model_copy(update={"units": tuple(units)})
    return dataset.info.model_copy(update={"features": features})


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
            described[key] = f"{feature.dtype} {list(feature.shape)} ({', '.join(feature.labels)})"
            described[f"units of {key}"] = ", ".join(feature.units or ["undeclared"])
    return described


def _kind(feature: Feature) -> object:
    return feature.dtype, feature.size if feature.is_camera else feature.shape


def _common(feature: Feature, others: Sequence[Feature]) -> Feature:
    """A feature with its video details set to None where the datasets differ.

    Codecs may differ, since each video file states its own.
    """
    if feature.info is None:
        return feature
    shared = {
        name: value if all((other.info or {}).get(name, value) == value for other in others) else None
        for name, value in feature.info.items()
    }
    return feature.model_copy(update={"info": shared})


def merge(
    sources: Sequence[tuple[Dataset, Collection[int]]],
    out: Path,
    cameras: Sequence[str],
    units: Sequence[str],
    on_progress: OnProgress,
) -> Written:
    """Write one dataset from several. Each source is a dataset and the episodes to take from it."""
    datasets, total = [dataset for dataset, _ in sources], sum(len(chosen) for _, chosen in sources)
    if not total:
        raise ProctorError("No episode is chosen, and LeRobot cannot open an empty dataset. Choose some.")
    if len({dataset.root.resolve() for dataset in datasets}) < len(datasets):
        raise ProctorError("A dataset is named twice, which would repeat its episodes. Name each once.")
    info = common_info(datasets, cameras, units)
    kept = [key for key, feature in info.features.items() if feature.is_camera]
    depth = [name for name in map(short_name, kept) if all(name in d.depth_cameras for d in datasets)]
    streams = [*info.videos, *(checks.DEPTH + name for name in depth)]
    pictures: dict[str, PooledImageStats] = defaultdict(PooledImageStats)
    carried = copying.carried_columns(datasets, kept)
    with (
        new_folder(out, [dataset.root for dataset in datasets]) as root,
        Writer(root, info, PackedFiles, carried, datasets[0].stats) as writer,
    ):
        for number, (dataset, chosen) in enumerate(sources):
            for episode, rows in dataset.read(chosen=chosen):
                checks.require_length(dataset, episode, rows)
                writer.add(copying.slice_of(dataset, episode, rows, streams, number))
                for key in kept:
                    own = {name: episode.listed.get(f"stats/{key}/{name}") for name in MOMENTS}
                    if stats := own if all(own.values()) else dataset.stats.get(key):
                        pictures[key].add(stats, len(rows))
                on_progress(Progress(writer.episodes, total))
        if len(datasets) == 1:
            copying.copy_other_metadata(datasets[0], root)
        pooled = {key: each.stats() for key, each in pictures.items()}
        writer.finish(datasets[0].stats | pooled, copying.derivation("merge", datasets))
    return Written(out, writer.episodes, writer.frames, tuple(_notes(sources, info, depth)))


def _notes(
    sources: Sequence[tuple[Dataset, Collection[int]]], info: Info, depth: Sequence[str]
) -> Iterator[str]:
    lost: set[str] = set()
    for dataset, chosen in sources:
        yield f"Took {counted(len(chosen), 'episode')} of {dataset.info.total_episodes:,} in {dataset.root}."
        lost |= set(dataset.info.features).difference(info.features, of_cameras(dataset.cameras))
        kept = set(map(short_name, info.features)).intersection(dataset.depth_cameras)
        lost |= {checks.DEPTH + name for name in kept.difference(depth)}
    if lost:
        yield f"Left out what only some of the datasets have: {', '.join(sorted(lost))}."
