"""Appends staged episodes to a LeRobot v3.0 dataset, which needs no finalising."""

import filecmp
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.core.utils.nested import listed
from proctor.core.utils.words import counted
from proctor.core.values import Frozen
from proctor.datasets import journal, layout, staged, stats, tables
from proctor.datasets.journal import DatasetManifest
from proctor.datasets.staged import StagedEpisode


class SavedEpisode(Frozen):
    """The episode that a saved attempt became."""

    index: int
    frames: int
    trial: str
    videos: dict[str, str]
    """Each camera's file, relative to the dataset's root."""


class _Totals(Frozen, extra="ignore"):
    """The totals in `meta/info.json`."""

    total_episodes: int
    total_frames: int
    total_tasks: int


class Recorder:
    """Appends episodes to a dataset.

    The caller must hold the lock, so that this is the only writer. All of its state is on disk.
    """

    def __init__(self, root: Path, spec: RigSpec) -> None:
        self._root = root
        self._rig = layout.RigIdentity.of(spec)
        with layout.explaining_disk_errors(root):
            if manifest := self._recover():
                self._refuse_another(manifest.rig)
                refuse_altered(root, manifest)
            elif _holds_other_files(root):
                raise ProctorError(
                    f"{root} holds files but no {layout.MANIFEST}, so Proctor did not record it and will "
                    "not append to it. Record to a new or empty folder."
                )

    def holds(self, attempt: int) -> bool:
        return (self._root / layout.receipt_path(attempt)).exists()

    def episodes(self) -> dict[int, SavedEpisode]:
        """What each saved attempt became, by the attempt's number."""
        return _receipts(self._root)

    def videos(self, episodes: int) -> Iterator[str]:
        """The video files of the first `episodes` episodes, relative to the root."""
        return (layout.video_path(index, camera) for index in range(episodes) for camera in self._rig.cameras)

    def commit(self, folder: Path, **extras: str | bool) -> SavedEpisode:
        """Save the episode that an `EpisodeWriter` finished in `folder`, unless its attempt is saved already.

        The folder is left as it was. After a kill or an error, call this again.
        `extras` are further columns of its row in `meta/episodes`: give every episode the same ones.
        """
        with layout.explaining_disk_errors(self._root):
            before = self._recover()
            episode = self.check(folder)
            if not self.holds(episode.attempt):
                self._prepare(folder, episode, before, extras)
                journal.finish_pending(self._root)
            return journal.read(SavedEpisode, self._root / layout.receipt_path(episode.attempt))

    def check(self, folder: Path) -> StagedEpisode:
        """Raise if `commit` would refuse this staged episode. Nothing is changed."""
        if not (folder / staged.SUMMARY).is_file():
            raise ProctorError(f"{folder} holds no finished episode. Record the attempt again.")
        episode = staged.read_summary(folder)
        self._refuse_another(episode.rig, holder=folder)
        if self.holds(episode.attempt):
            saved = journal.read(SavedEpisode, self._root / layout.receipt_path(episode.attempt))
            if not self._is_the_same(folder, episode, saved):
                raise ProctorError(
                    f"Episode {saved.index} of {self._root} is another recording of attempt "
                    f"{episode.attempt} than the one in {folder}. They belong to different copies: restore "
                    "the whole folder from one."
                )
        return episode

    def _is_the_same(self, folder: Path, episode: StagedEpisode, saved: SavedEpisode) -> bool:
        """Whether a staged episode is the saved one.

        The contents are compared, since two policies' attempts at one trial often have the same length.
        """
        data = self._root / layout.data_path(saved.index)
        with journal.explaining_damage(data):
            return (
                (saved.trial, saved.frames) == (episode.trial, episode.frames)
                and tables.holds_rows(data, np.load(folder / staged.ROWS))
                and all(
                    filecmp.cmp(staged.video_file(folder, camera), self._root / path, shallow=False)
                    for camera, path in saved.videos.items()
                )
            )

    def _recover(self) -> DatasetManifest | None:
        path = self._root / layout.MANIFEST
        if path.exists():
            # This refuses a newer format, whose unfinished commit must not be discarded.
            journal.read(DatasetManifest, path)
        journal.finish_pending(self._root)
        return journal.read(DatasetManifest, path) if path.exists() else None

    def _prepare(
        self,
        folder: Path,
        episode: StagedEpisode,
        before: DatasetManifest | None,
        extras: dict[str, str | bool],
    ) -> None:
        rig, index, first_frame = (
            (before.rig, before.episodes, before.frames) if before else (self._rig, 0, 0)
        )
        frames = first_frame + episode.frames
        files: dict[str, bytes | Path] = {}

        tasks = _tasks(self._root) if before else []
        if episode.instruction not in tasks:
            tasks.append(episode.instruction)
            files[layout.TASKS] = tables.tasks_file(tasks)

        rows, task = np.load(folder / staged.ROWS), tasks.index(episode.instruction)
        data = tables.columns(episode, rows, index=index, first_frame=first_frame, task=task)
        overall = own = tables.distributions(data, episode.pixel_counts)
        if before:
            overall = stats.merged(_distributions(self._root), own)

        videos = {camera: layout.video_path(index, camera) for camera in rig.cameras}
        saved = SavedEpisode(index=index, frames=episode.frames, trial=episode.trial, videos=videos)
        files |= {path: staged.video_file(folder, camera) for camera, path in videos.items()}
        files |= {
            layout.depth_path(index, name): staged.depth_file(folder, name) for name in rig.depth_cameras
        }
        files |= {
            layout.data_path(index): tables.data_file(rig, data),
            layout.listing_path(index): tables.listing_file(
                episode, own, extras, index=index, first_frame=first_frame
            ),
            layout.receipt_path(episode.attempt): json_file(saved.model_dump()),
        }
        after = DatasetManifest(rig=rig, episodes=index + 1, frames=frames, last_attempt=episode.attempt)
        files |= totals_files(after, overall, len(tasks), interventions=layout.INTERVENTION in data)
        journal.prepare(self._root, after, files)

    def _refuse_another(self, recorded: layout.RigIdentity, holder: Path | None = None) -> None:
        then, now = recorded.described(), self._rig.described()
        differences = [
            f"  {name}: recorded with {then.get(name, 'none')}; this rig has {now.get(name, 'none')}"
            for name in then | now
            if then.get(name) != now.get(name)
        ]
        if differences:
            heading = f"{holder or self._root} was recorded on a different rig:"
            raise ProctorError("\n".join([heading, *differences, "Use that rig, or record to a new folder."]))


def totals_files(
    manifest: DatasetManifest, overall: stats.Distributions, tasks: int, *, interventions: bool
) -> dict[str, bytes]:
    """The counts and statistics of a dataset that has the manifest's episodes."""
    info = layout.info(manifest.rig, episodes=manifest.episodes, frames=manifest.frames, tasks=tasks)
    info["features"] = layout.features(manifest.rig, interventions=interventions)
    return {
        layout.STATS: json_file(stats.for_lerobot(overall, manifest.frames)),
        layout.INFO: json_file(info),
        layout.DISTRIBUTIONS: stats.to_bytes(overall),
    }


def refuse_altered(root: Path, manifest: DatasetManifest) -> None:
    """Refuse a dataset with missing or foreign episodes.

    Appending to it would pair rows with the wrong video.
    """
    needed = [layout.INFO, layout.TASKS, layout.DISTRIBUTIONS]
    for index in range(manifest.episodes):
        needed += layout.episode_paths(index, manifest.rig)
    for name in needed:
        if not (root / name).is_file():
            raise ProctorError(f"{root / name} is missing. Restore it from a copy.")
    # Read these now, so that damage is found before an attempt is run.
    tasks, distributions = _tasks(root), _distributions(root)
    totals = journal.read(_Totals, root / layout.INFO)
    if (totals.total_episodes, totals.total_frames) != (manifest.episodes, manifest.frames):
        raise ProctorError(
            f"Another program has changed {root}: it lists {totals.total_episodes} episodes of "
            f"{totals.total_frames} frames, and Proctor saved {manifest.episodes} of {manifest.frames}. "
            "Restore it from a copy."
        )
    agreements = {
        layout.TASKS: len(tasks) == totals.total_tasks,
        layout.DISTRIBUTIONS: distributions["index"][0].counts.sum() == manifest.frames,
        layout.RECEIPTS: sorted(saved.index for saved in _receipts(root).values())
        == list(range(manifest.episodes)),
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise ProctorError(
                f"{root / name} is older or newer than {layout.MANIFEST}, as when a folder is "
                "copied while it is recorded. Restore the whole folder from one copy."
            )
    # New episodes would overwrite these.
    files = sorted(layout.episode_files(root).items())
    if later := [
        str(p.relative_to(root)) for index, paths in files if index >= manifest.episodes for p in paths
    ]:
        raise ProctorError(
            f"{root} lists {counted(manifest.episodes, 'episode')}, and has files of later ones:\n"
            f"{listed(later)}\nRestore the whole folder from one copy, or move those files out of it."
        )


def _receipts(root: Path) -> dict[int, SavedEpisode]:
    paths = (path for path in (root / layout.RECEIPTS).glob("*.json") if path.stem.isdecimal())
    return {int(path.stem): journal.read(SavedEpisode, path) for path in paths}


def _tasks(root: Path) -> list[str]:
    with journal.explaining_damage(root / layout.TASKS):
        return tables.read_tasks(root / layout.TASKS)


def _distributions(root: Path) -> stats.Distributions:
    with journal.explaining_damage(root / layout.DISTRIBUTIONS):
        return stats.from_bytes((root / layout.DISTRIBUTIONS).read_bytes())


def _holds_other_files(root: Path) -> bool:
    paths = (path for pattern in ("[!.]*", "[!.]*/**/*") for path in root.glob(pattern))
    ours = root / layout.COLLECTION, root / layout.TABLE
    return any(path.is_file() and not any(map(path.is_relative_to, ours)) for path in paths)


def json_file(content: object) -> bytes:
    return json.dumps(content, indent=2, allow_nan=False).encode()
