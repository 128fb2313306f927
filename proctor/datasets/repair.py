"""Taking a recorded dataset back to its last whole episode, as a copy that was made in use may need."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.datasets import journal, layout, stats, tables
from proctor.datasets.decisions import LOG
from proctor.datasets.journal import DatasetManifest
from proctor.datasets.recorder import SavedEpisode, json_file, refuse_altered, totals_files
from proctor.datasets.tools.video_index import read_video_index
from proctor.datasets.video import pixel_stride

_TOTALS = (layout.TASKS, layout.STATS, layout.INFO, layout.DISTRIBUTIONS, layout.MANIFEST)
_SAMPLED_FRAMES = 3


@dataclass(frozen=True)
class WholeEpisode:
    """An episode that has all of its own files, as its row of `meta/episodes` describes it."""

    attempt: int
    instruction: str
    saved: SavedEpisode


@dataclass(frozen=True)
class Rewind:
    """The episodes that a dataset can keep, and the files that do not belong with them."""

    root: Path
    rig: layout.RigIdentity | None
    kept: Sequence[WholeEpisode]
    files: Sequence[Path]
    episodes_set_aside: int
    rebuilds: bool
    """The files that describe the whole dataset must be written again."""
    lacks_files: bool
    """The dataset lists an episode that is not whole. Its file may only have been moved."""

    @classmethod
    def plan(cls, root: Path, belongs: Callable[[WholeEpisode], bool]) -> Self:
        """Keep the episodes before the first that lacks a file, or that does not belong.

        A commit that a kill interrupted is finished first. Nothing else is changed.
        """
        path = root / layout.MANIFEST
        manifest = journal.read(DatasetManifest, path) if path.exists() else None
        pending, published = journal.pending(root), manifest.episodes if manifest else 0
        if pending and pending.episodes <= published + 1:
            journal.finish_pending(root)
            manifest = journal.read(DatasetManifest, path)
        rig = known.rig if (known := manifest or pending) else None
        whole = list(_whole_episodes(root, rig)) if rig else []
        kept = list(takewhile(belongs, whole))
        later = {index: paths for index, paths in layout.episode_files(root).items() if index >= len(kept)}
        receipts = {root / layout.receipt_path(episode.attempt) for episode in kept}
        files = [file for index in sorted(later) for file in later[index]]
        files += sorted(set((root / layout.RECEIPTS).glob("[!.]*.json")) - receipts)
        files += [root / journal.FOLDER] * bool(journal.pending(root))
        if not kept:
            files += [root / name for name in (LOG, *_TOTALS) if (root / name).exists()]
        agrees = manifest is not None and manifest.episodes == len(kept) and _agrees(root, manifest)
        lacks_files = manifest is not None and manifest.episodes > len(whole)
        return cls(root, rig, kept, files, len(later), bool(kept) and not agrees, lacks_files)

    @property
    def rewritten(self) -> list[Path]:
        """The files that `rebuild` replaces."""
        return [self.root / name for name in _TOTALS if self.rebuilds and (self.root / name).exists()]

    def rebuild(self) -> None:
        """Once the files are set aside, work the totals out again from the episodes that are kept."""
        assert self.rig
        tasks = list(dict.fromkeys(episode.instruction for episode in self.kept))
        files = {layout.TASKS: tables.tasks_file(tasks)}
        overall: stats.Distributions = {}
        for episode in self.kept:
            saved = episode.saved
            data = tables.read_columns(self.root / layout.data_path(saved.index))
            pixels = {camera: _pixel_counts(self.root, file) for camera, file in saved.videos.items()}
            own = tables.distributions(data, pixels)
            overall = stats.merged(overall, own) if overall else own
            if not _has_its_receipt(self.root, episode):
                files[layout.receipt_path(episode.attempt)] = json_file(saved.model_dump())
        frames = sum(episode.saved.frames for episode in self.kept)
        after = DatasetManifest(
            rig=self.rig, episodes=len(self.kept), frames=frames, last_attempt=self.kept[-1].attempt
        )
        files |= totals_files(after, overall, len(tasks), interventions=layout.INTERVENTION in data)
        files[layout.MANIFEST] = after.model_dump_json(indent=2).encode()
        shutil.rmtree(self.root / journal.FOLDER, ignore_errors=True)
        for name, content in files.items():
            durable.make_folder((self.root / name).parent)
            durable.write_bytes(self.root / name, content)


def _whole_episodes(root: Path, rig: layout.RigIdentity) -> Iterator[WholeEpisode]:
    for index in count():
        if not all((root / name).is_file() for name in layout.episode_paths(index, rig)):
            return
        with journal.explaining_damage(listing := root / layout.listing_path(index)):
            row: dict[str, Any] = tables.read_listing(listing)
        videos = {camera: layout.video_path(index, camera) for camera in rig.cameras}
        saved = SavedEpisode(index=index, frames=row["length"], trial=row["trial"], videos=videos)
        yield WholeEpisode(row["attempt"], row["tasks"][0], saved)


def _agrees(root: Path, manifest: DatasetManifest) -> bool:
    with suppress(ProctorError):
        refuse_altered(root, manifest)
        return True
    return False


def _has_its_receipt(root: Path, episode: WholeEpisode) -> bool:
    path = root / layout.receipt_path(episode.attempt)
    return path.exists() and journal.read(SavedEpisode, path) == episode.saved


def _pixel_counts(root: Path, file: str) -> list[list[int]]:
    """Each channel's histogram over a few frames, scaled to the count that recording every frame gave."""
    video = read_video_index(root, file)
    frames, stride = len(video.times_s), pixel_stride(*video.size)
    chosen = np.linspace(0, frames - 1, _SAMPLED_FRAMES, dtype=int).tolist()
    pictures = [picture.to_ndarray(format="rgb24") for at in chosen for picture in video.pictures(at, 1)]
    channels = np.stack(pictures)[:, ::stride, ::stride].reshape(-1, 3).T
    weight = max(1, round(frames / _SAMPLED_FRAMES))
    return [(weight * np.bincount(channel, minlength=256)).tolist() for channel in channels]
