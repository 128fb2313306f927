"""Copying episodes and their metadata between datasets, for `trim`, `relabel` and `merge`."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from proctor.core.progress import OnProgress, Progress
from proctor.datasets import layout
from proctor.datasets.tools import checks
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.metadata import Derivation
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.remux import SharedFiles
from proctor.datasets.tools.source import Dataset, Episode
from proctor.datasets.tools.video_index import read_video_index
from proctor.datasets.tools.writer import EpisodeSlice, Writer

_REWRITTEN = (layout.INFO, layout.STATS, layout.TASKS, layout.MANIFEST)
_ORIGIN = ("source", "source_episode")


def slice_of(
    dataset: Dataset, episode: Episode, rows: pa.Table, streams: Collection[str], source: int = 0
) -> EpisodeSlice:
    checks.require_undamaged(dataset, episode, rows, streams)
    videos, depth = {}, {}
    for key, span in checks.streams(dataset, episode).items():
        if key in streams:
            video = read_video_index(dataset.root, span.file)
            if key in episode.videos:
                videos[key] = video, video.first(span)
            else:
                depth[key.removeprefix(checks.DEPTH)] = video, 0
    listed = {**episode.listed, **dict(zip(_ORIGIN, (source, episode.index), strict=True))}
    return EpisodeSlice(rows, dataset.instructions(rows), videos, depth, listed)


def whole_slice(dataset: Dataset, episode: Episode, rows: pa.Table) -> EpisodeSlice:
    checks.require_length(dataset, episode, rows)
    return slice_of(dataset, episode, rows, checks.streams(dataset, episode))


def sliced(episode_slice: EpisodeSlice, start: int) -> EpisodeSlice:
    return replace(
        episode_slice,
        rows=episode_slice.rows.slice(start),
        instructions=episode_slice.instructions[start:],
        videos={key: (video, first + start) for key, (video, first) in episode_slice.videos.items()},
        depth={key: (video, first + start) for key, (video, first) in episode_slice.depth.items()},
    )


def carried_columns(datasets: Iterable[Dataset], cameras: Collection[str]) -> pa.Schema:
    """The columns of `meta/episodes` that the writer cannot compute.

    These include the trial, its scene and the cameras' statistics.
    """
    kept = tuple(f"stats/{camera}/" for camera in cameras)
    fields = {name: pa.field(name, pa.int64()) for name in _ORIGIN}
    for dataset in datasets:
        for field in dataset.listing_schema:
            if field.name.startswith(kept) or not field.name.startswith(("stats/", "videos/", "__index")):
                fields.setdefault(field.name, field.with_nullable(True))
    return pa.schema(fields.values())


def derivation(tool: str, datasets: Sequence[Dataset]) -> Derivation:
    first, *others = datasets
    return Derivation(
        tool=tool,
        sources=tuple(fingerprint(dataset.root) for dataset in datasets),
        simulated=first.simulated if all(other.simulated == first.simulated for other in others) else None,
        protocol=first.protocol if all(other.protocol == first.protocol for other in others) else None,
    )


def copy_other_metadata(dataset: Dataset, root: Path) -> None:
    """Copy the files in `meta` that no tool rewrites, such as GR00T's `modality.json`."""
    for path in dataset.root.glob("meta/[!.]*"):
        if path.is_file() and (name := f"meta/{path.name}") not in _REWRITTEN:
            shutil.copyfile(path, root / name)


def rewrite(
    dataset: Dataset,
    out: Path,
    tool: str,
    slices: Iterator[EpisodeSlice],
    notes: Callable[[], Iterable[str]],
    on_progress: OnProgress,
) -> Written:
    """Write a new dataset from one slice of each episode.

    Every episode keeps its number, its video files and its cameras' statistics.
    """
    carried = carried_columns([dataset], dataset.cameras)
    with (
        new_folder(out, [dataset.root]) as root,
        Writer(root, dataset.info, SharedFiles, carried, dataset.stats) as writer,
    ):
        for episode_slice in slices:
            writer.add(episode_slice)
            on_progress(Progress(writer.episodes, dataset.info.total_episodes))
        all_notes = tuple(notes())
        copy_other_metadata(dataset, root)
        writer.finish(dataset.stats, derivation(tool, [dataset]))
    return Written(out, writer.episodes, writer.frames, all_notes)
