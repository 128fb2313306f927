"""`proctor dataset merge`: chosen episodes and cameras of one or more datasets, packed into few files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.words import counted
from proctor.datasets.layout import INTERVENTION
from proctor.datasets.tools import checks, copying, features
from proctor.datasets.tools.cameras import MOMENTS, PooledImageStats, of_cameras, short_name
from proctor.datasets.tools.compatibility import common_info, common_keys, marks_interventions
from proctor.datasets.tools.metadata import HAS_INTERVENTION, Info
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.remux import PackedFiles, SharedFiles
from proctor.datasets.tools.source import Dataset, Episode
from proctor.datasets.tools.writer import EpisodeSlice, Writer

type Edit = Callable[[int, Episode, EpisodeSlice], Iterable[EpisodeSlice]]
"""Takes a source's position, one of its episodes and that episode's slice. Gives the episodes to write."""


def merge(
    sources: Sequence[tuple[Dataset, Collection[int]]],
    out: Path,
    cameras: Sequence[str],
    units: Sequence[str],
    on_progress: OnProgress,
    *,
    edit: Edit = lambda source, episode, whole: [whole],
    link_videos: bool = False,
) -> Written:
    """Write one dataset from several. Each source is a dataset and the episodes to take from it.

    `link_videos` hard-links the sources' video files, in place of packing the chosen frames into new ones.
    """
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
    keys, done = common_keys(datasets), 0
    carried, first_stats = (
        copying.carried_columns(datasets, kept, keys),
        features.renamed(datasets[0].stats, keys),
    )
    if marks_interventions(info) and HAS_INTERVENTION not in carried.names:
        carried = carried.append(pa.field(HAS_INTERVENTION, pa.bool_()))
    with (
        new_folder(out, [dataset.root for dataset in datasets]) as root,
        Writer(root, info, SharedFiles if link_videos else PackedFiles, carried, first_stats) as writer,
    ):
        for number, (dataset, chosen) in enumerate(sources):
            own_streams = [*(key for key in dataset.info.videos if keys.get(key, key) in streams), *streams]
            overall = features.renamed(dataset.stats, keys)
            for episode, rows in dataset.read(chosen=chosen):
                checks.require_length(dataset, episode, rows)
                whole = copying.renamed(copying.slice_of(dataset, episode, rows, own_streams, number), keys)
                for part in edit(number, episode, whole):
                    writer.add(_with_interventions(part, dataset) if marks_interventions(info) else part)
                    for key in kept:
                        own = {name: whole.listed.get(f"stats/{key}/{name}") for name in MOMENTS}
                        pictures[key].add(
                            own if all(own.values()) else overall.get(key) or {}, len(part.rows)
                        )
                on_progress(Progress(done := done + 1, total))
        if not writer.episodes:
            raise ProctorError(
                "Nothing is left of the chosen episodes, and LeRobot cannot open an empty dataset."
            )
        if len(datasets) == 1:
            copying.copy_other_metadata(datasets[0], root)
        pooled = {key: each.stats() for key, each in pictures.items() if each}
        writer.finish(first_stats | pooled, copying.derivation("merge", datasets))
    return Written(out, writer.episodes, writer.frames, tuple(_notes(sources, info, depth, keys)))


def _with_interventions(episode_slice: EpisodeSlice, source: Dataset) -> EpisodeSlice:
    """The slice with an `intervention` column, whether or not its source has one."""
    rows, marked = episode_slice.rows, marks_interventions(source.info)
    if not marked:
        rows = rows.drop_columns([INTERVENTION] if INTERVENTION in rows.column_names else [])
        rows = rows.append_column(INTERVENTION, pa.array(np.full(len(rows), _is_demonstrated(source))))
    recorded = marked and episode_slice.listed.get(HAS_INTERVENTION) is not False
    return replace(episode_slice, rows=rows, listed={**episode_slice.listed, HAS_INTERVENTION: recorded})


def _is_demonstrated(dataset: Dataset) -> bool:
    """Policies drive in a study. Any other dataset without `intervention` is taken for demonstrations."""
    return not dataset.study


def _notes(
    sources: Sequence[tuple[Dataset, Collection[int]]],
    info: Info,
    depth: Sequence[str],
    keys: Mapping[str, str],
) -> Iterator[str]:
    lost: set[str] = set()
    for dataset, chosen in sources:
        yield f"Took {counted(len(chosen), 'episode')} of {dataset.info.total_episodes:,} in {dataset.root}."
        yield from copying.conversion_notes(dataset, chosen)
        if marks_interventions(info) and not marks_interventions(dataset.info):
            meaning = (
                "true, as for demonstrations" if _is_demonstrated(dataset) else "false, since policies drove"
            )
            yield f"It has no column {INTERVENTION}. In its rows that is now {meaning}."
        lost |= set(dataset.info.features).difference(info.features, keys, of_cameras(dataset.cameras))
        kept = set(map(short_name, info.features)).intersection(dataset.depth_cameras)
        lost |= {checks.DEPTH + name for name in kept.difference(depth)}
    if keys:
        yield f"Renamed {', '.join(f'{key} to {usual}' for key, usual in keys.items())}."
    if sources[1:] and (unnamed := [key for key in info.joint_keys if not info.features[key].is_named]):
        yield f"The joints of {' and '.join(unnamed)} have no names, so their order could not be compared."
    if lost:
        yield f"Left out what only some of the datasets have: {', '.join(sorted(lost))}."
