"""Copying episodes and their metadata between datasets, for `trim`, `relabel` and `merge`."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from proctor.core.progress import OnProgress, Progress
from proctor.datasets import layout
from proctor.datasets.decisions import Decisions, carry_decisions
from proctor.datasets.tools import checks, features, v2
from proctor.datasets.tools.findings import DatasetFindings
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.metadata import Derivation
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.remux import SharedFiles
from proctor.datasets.tools.source import MISNUMBERED_TASKS, Dataset, Episode
from proctor.datasets.tools.video_index import read_video_index
from proctor.datasets.tools.writer import EpisodeSlice, Writer

_REWRITTEN = (layout.INFO, layout.STATS, layout.TASKS, layout.MANIFEST, *v2.LISTS)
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
    return EpisodeSlice(rows, dataset.instructions(rows), videos, depth, listed, dataset.tasks)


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


def corrected(episode_slice: EpisodeSlice, episode: Episode, decisions: Decisions) -> EpisodeSlice:
    """The slice with the prompt that review gave the episode, if it gave one."""
    return replace(
        episode_slice, instructions=decisions.instructions(episode.index, episode_slice.instructions)
    )


def renamed(episode_slice: EpisodeSlice, keys: Mapping[str, str]) -> EpisodeSlice:
    """The slice with other keys for some of its features."""
    if not keys:
        return episode_slice
    rows = episode_slice.rows
    return replace(
        episode_slice,
        rows=rows.rename_columns([keys.get(key, key) for key in rows.column_names]),
        videos=features.renamed(episode_slice.videos, keys),
        listed={_renamed_column(name, keys): value for name, value in episode_slice.listed.items()},
    )


def _renamed_column(name: str, keys: Mapping[str, str]) -> str:
    key, _, statistic = name.removeprefix("stats/").rpartition("/")
    return f"stats/{keys[key]}/{statistic}" if name.startswith("stats/") and key in keys else name


def carried_columns(
    datasets: Iterable[Dataset], cameras: Collection[str], keys: Mapping[str, str] = {}
) -> pa.Schema:
    """The columns of `meta/episodes` that the writer cannot compute.

    These include the trial, its scene and the cameras' statistics. `keys` are the features to be renamed.
    """
    kept = tuple(f"stats/{camera}/" for camera in cameras)
    fields = {name: pa.field(name, pa.int64()) for name in _ORIGIN}
    for dataset in datasets:
        for stored in dataset.listing_schema:
            field = stored.with_name(_renamed_column(stored.name, keys))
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


def conversion_notes(dataset: Dataset, chosen: Collection[int]) -> Iterator[str]:
    """What the user should know of how a copy differs from its source."""
    if dataset.info.is_v2:
        yield f"Converted {dataset.root} from {dataset.info.codebase_version} to v3.0."
    if dataset.indices and dataset.indices[-1] >= len(dataset.indices):
        yield "Closed the gaps in its episode numbers. source_episode in meta/episodes has the old ones."
    if dataset.misnumbers_tasks:
        yield f"In {dataset.root}, {MISNUMBERED_TASKS}"
    found = DatasetFindings()
    for episode in dataset.episodes() if dataset.info.is_v2 else ():
        for warning in dataset.episode_warnings(episode) if episode.index in chosen else ():
            found.add(warning, episode.index)
    yield from map(str, found)


def rewrite(
    dataset: Dataset,
    out: Path,
    tool: str,
    slices: Iterator[EpisodeSlice],
    notes: Callable[[], Iterable[str]],
    on_progress: OnProgress,
    decisions: Decisions,
    keys: Mapping[str, str] = {},
) -> Written:
    """Write a new dataset from one slice of each episode.

    Every episode keeps its number, its video files and its cameras' statistics. What review kept or dropped
    is marked so in the copy too. `keys` are new keys for some features.
    """
    info, stats = features.normalised_info(dataset, keys), features.renamed(dataset.stats, keys)
    carried = carried_columns([dataset], [keys.get(key, key) for key in dataset.cameras], keys)
    with (
        new_folder(out, [dataset.root]) as root,
        Writer(root, info, SharedFiles, carried, stats) as writer,
    ):
        for episode_slice in slices:
            writer.add(renamed(episode_slice, keys))
            on_progress(Progress(writer.episodes, dataset.info.total_episodes))
        all_notes = (*notes(), *conversion_notes(dataset, set(dataset.indices)))
        all_notes += tuple(replace(decisions, dropped=frozenset()).notes(dataset.root))
        copy_other_metadata(dataset, root)
        writer.finish(stats, derivation(tool, [dataset]))
        places = {index: place for place, index in enumerate(dataset.indices)}
        kept, dropped = (
            frozenset(map(places.__getitem__, each)) for each in (decisions.kept, decisions.dropped)
        )
        carry_decisions(Decisions(kept, dropped), Dataset.open(root))
    return Written(out, writer.episodes, writer.frames, all_notes)
