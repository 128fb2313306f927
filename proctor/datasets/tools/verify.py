"""`proctor dataset verify`: everything is read once, an episode at a time."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.words import counted
from proctor.datasets import journal, layout
from proctor.datasets.decisions import Decisions, read_decisions
from proctor.datasets.suspects import EpisodeMeasurer, plain_faults
from proctor.datasets.tools import checks, timing
from proctor.datasets.tools.findings import DatasetFinding, DatasetFindings, labelled
from proctor.datasets.tools.metadata import Info
from proctor.datasets.tools.quantiles import Column, Summary
from proctor.datasets.tools.source import COPY_MENDS, DamageError, Dataset, Episode, Span, numbers
from proctor.datasets.tools.video_index import TOLERANCE_S, read_video_index

_STILL_SHARE = 0.01
"""A joint is near-constant when its q01 to q99 is under this share of the median joint's."""
_STALE_SHARE = 0.05
"""A stored statistic is stale when it is off by this share of its joint's range."""


@dataclass(frozen=True)
class Verification:
    """The errors and warnings that `verify` found in a dataset."""

    episodes: int
    frames: int
    errors: tuple[DatasetFinding, ...]
    """Faults that would stop training, or make it learn from the wrong data."""
    warnings: tuple[DatasetFinding, ...]

    def describe(self) -> str:
        totals = f"{counted(self.episodes, 'episode')} of {counted(self.frames, 'frame')}"
        found = f"{counted(len(self.errors), 'error')}, {counted(len(self.warnings), 'warning')}"
        return "\n".join([*labelled(self.errors, self.warnings), f"{totals}: {found}."])


def verify(dataset: Dataset, decode: bool, on_progress: OnProgress) -> Verification:
    total = dataset.info.total_episodes
    with TemporaryDirectory() as scratch, EpisodeMeasurer(dataset) as measurer:
        inspection = _Inspection(dataset, decode, Path(scratch), measurer)
        for name, episodes in groupby(inspection.listing(), key=lambda episode: episode.data_file):
            for episode in inspection.check_file(name, list(episodes)):
                on_progress(Progress(min(episode + 1, total), total))
        inspection.check_totals()
        inspection.check_joints()
    errors, warnings = tuple(inspection.errors), tuple(inspection.warnings)
    return Verification(len(inspection.listed), inspection.frames, errors, warnings)


class _Inspection:
    """The state of one `verify` run, with its checks."""

    def __init__(self, dataset: Dataset, decode: bool, scratch: Path, measurer: EpisodeMeasurer) -> None:
        self._dataset, self._info, self._decode = dataset, dataset.info, decode
        self.errors, self.warnings = DatasetFindings(), DatasetFindings()
        self.listed: set[int] = set()
        self.frames = 0
        self._data_files: list[str] = []
        self._spans: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
        self._joints: dict[str, Column] = {}
        self._scratch, self._measurer, self._decisions = scratch, measurer, Decisions()
        with self._collecting_errors():
            self._decisions = read_decisions(dataset)
        for warning in self._decisions.warnings(dataset.root):
            self.warnings.add(warning)

    def listing(self) -> Iterator[Episode]:
        """Check and yield each listed episode.

        LeRobot finds an episode by its row in the listing, and a frame by its row among all the data files.
        """
        previous, next_row = -1, 0
        with self._collecting_errors():
            for name in self._dataset.listing_files:
                with self._collecting_errors():
                    for episode in self._dataset.listed_in(name):
                        rows = [episode.listed.get(f"dataset_{end}_index") for end in ("from", "to")]
                        if episode.index <= previous:
                            self.errors.add("listed twice or out of order in meta/episodes.", episode.index)
                        elif episode.index == previous + 1 and rows != [next_row, next_row + episode.length]:
                            self.errors.add(
                                "dataset_from_index and dataset_to_index leave a gap or an overlap.",
                                episode.index,
                            )
                        previous, next_row = episode.index, rows[1] or 0
                        self.listed.add(episode.index)
                        self.frames += episode.length
                        yield episode

    def check_file(self, name: str, episodes: list[Episode]) -> Iterator[int]:
        if self._data_files and name <= self._data_files[-1] and not self._info.is_v2:
            self.errors.add(f"{name} is out of order, so LeRobot reads other rows.", episodes[0].index)
        self._data_files.append(name)
        waiting, previous = {episode.index: episode for episode in episodes}, -1
        absence = f"there are no rows in {name}."
        try:
            for index, rows in self._dataset.runs(name):
                if index < previous or index not in waiting:
                    self.errors.add(f"{name} has rows that are unlisted or out of order.", index)
                if episode := waiting.pop(index, None):
                    previous = index
                    with self._collecting_errors(index):
                        self._check_rows(episode, rows)
        except DamageError as error:
            absence = error.fault
            self.errors.add(absence)
        for index in waiting:
            self.errors.add(absence, index)
        for episode in episodes:
            for key, span in checks.streams(self._dataset, episode).items():
                with self._collecting_errors(episode.index):
                    self._check_video(episode, key, span)
            yield episode.index

    def check_totals(self) -> None:
        info, root = self._info, self._dataset.root
        if (info.total_episodes, info.total_frames) != (len(self.listed), self.frames):
            self.errors.add(
                f"{layout.INFO} counts {info.total_episodes} episodes of {info.total_frames} frames, "
                f"and meta/episodes lists {len(self.listed)} of {self.frames}."
            )
        expected = self._dataset.indices[: len(self.listed) + 10**5]
        if unlisted := [index for index in expected if index not in self.listed]:
            self.errors.add("not listed in meta/episodes.", *unlisted)
        on_disk = {path.relative_to(root).as_posix() for path in root.glob("data/*/[!.]*.parquet")}
        if unread := self._dataset.recorded_since():
            self.warnings.add(
                "not checked, since a run was still saving. If it was killed, resume it to finish.", *unread
            )
        strays = sorted(on_disk.difference(self._data_files, map(layout.data_path, unread)))
        if strays and info.is_v2:
            self.warnings.add(f"No episode lists {counted(len(strays), 'data file')}, such as {strays[0]}.")
        for name in () if info.is_v2 else strays:
            self.errors.add(f"No episode lists {name}, yet LeRobot reads it. Move it out of the dataset.")
        for key in self._dataset.cameras:
            if (size := self._dataset.frame_size(key)) != (declared := info.features[key].size):
                self.warnings.add(
                    f"{key} is {size[0]}x{size[1]}, and {layout.INFO} says {declared[0]}x{declared[1]}. "
                    f"{COPY_MENDS}"
                )
        for name, spans in self._spans.items():
            for (_, end_s, earlier), (start_s, _, later) in pairwise(sorted(spans)):
                if start_s < end_s - TOLERANCE_S:
                    self.errors.add(f"they point at the same frames of {name}.", earlier, later)
        with self._collecting_errors():
            for warning in self._dataset.warnings():
                self.warnings.add(warning)
        with self._collecting_errors():
            saved = self._dataset.manifest
            if saved and saved.episodes != info.total_episodes and not self._has_grown():
                self.warnings.add(f"Proctor saved {saved.episodes} episodes here, and will append no more.")

    def check_joints(self) -> None:
        with self._collecting_errors():
            # v2 is always converted before training, which computes its statistics anew.
            stored, uses_stored = self._dataset.stats, not self._info.is_v2
            for key in self._info.joint_keys:
                if uses_stored and key not in stored:
                    self.warnings.add(f"{layout.STATS} has nothing to normalise {key} with. {COPY_MENDS}")
            sound = uses_stored and not any(self.errors) and not self._dataset.recorded_since()
            for key, column in self._joints.items():
                summary = column.summary()
                self._check_spread(key, summary)
                if sound and key in stored:
                    self._check_stored(key, summary, stored[key])

    def _has_grown(self) -> bool:
        """Whether a run has changed the manifest since it was read, or is about to."""
        root, saved = self._dataset.root, self._dataset.manifest
        return (
            bool(journal.pending(root) or self._dataset.recorded_since())
            or Dataset.open(root).manifest != saved
        )

    def _check_rows(self, episode: Episode, rows: pa.Table) -> None:
        faults = list(checks.row_faults(self._dataset, rows))
        if len(rows) != episode.length:
            faults.append(f"there are {len(rows)} rows, and meta/episodes lists {episode.length}.")
        first = episode.listed.get("dataset_from_index") or 0
        if not np.array_equal(rows["index"].to_numpy(), first + np.arange(len(rows))):
            faults.append("index does not count up from dataset_from_index.")
        if undeclared := set(rows.column_names).difference(self._info.columns):
            faults.append(f"the column {min(undeclared)} is not among the features in {layout.INFO}.")
        for fault in faults:
            self.errors.add(fault, episode.index)
        for key in self._info.joint_keys:
            if not faults:
                self._joints.setdefault(key, Column(self._scratch / key)).add(numbers(rows, key))
        if not faults:
            for warning in (*self._dataset.episode_warnings(episode), *_row_warnings(rows, self._info)):
                self.warnings.add(warning, episode.index)
        if not faults and episode.index not in self._decisions.dropped:
            for reason in plain_faults(self._measurer.measure(episode, rows)):
                text = f"{reason.text[0].lower()}{reason.text[1:]} `proctor review` shows it."
                self.warnings.add(text, episode.index)
        for key in set(self._dataset.cameras).difference(self._info.videos):
            for row in range(len(rows)) if self._decode else {0, len(rows) - 1}:
                checks.picture(self._dataset, key, rows[key][row])
        instructions = set(self._dataset.instructions(rows))
        listed = set(episode.listed.get("tasks") or instructions)
        # GR00T lists its annotations, such as "valid", beside the instruction.
        if not instructions <= listed or (instructions != listed and not self._info.is_v2):
            self.warnings.add("meta/episodes lists another instruction than the rows have.", episode.index)
        if not all(text.strip() for text in instructions):
            self.warnings.add("the instruction is empty.", episode.index)

    def _check_video(self, episode: Episode, key: str, span: Span) -> None:
        fps, video = self._info.fps, read_video_index(self._dataset.root, span.file)
        self._spans[span.file].append((span.from_s, span.from_s + episode.length / fps, episode.index))
        faults = list(checks.video_faults(self._dataset, key, span, episode.length))
        hidden = int((video.times_s < -TOLERANCE_S).sum())  # A cut made by `ffmpeg -c copy` leaves these.
        if not faults and video.first(span) - hidden != round(span.from_s * fps):
            faults.append(f"{span.file} lacks earlier frames, so torchcodec would pick the wrong ones.")
        # The recorder gives each episode a file of its own, with exactly its frames.
        if not faults and self._dataset.manifest and episode.index < self._dataset.manifest.episodes:
            faults += [f"{span.file} is not the one recorded."] * (len(video.times_s) != episode.length)
        for fault in faults:
            self.errors.add(fault, episode.index)
        if video.count(span, fps) > episode.length:
            self.warnings.add(f"{key} has more frames than there are rows.", episode.index)
        if self._decode and not faults:
            deque(video.pictures(video.first(span), episode.length), maxlen=0)

    def _check_spread(self, key: str, summary: Summary) -> None:
        spreads, ranges = summary["q99"] - summary["q01"], summary["max"] - summary["min"]
        still = spreads <= _STILL_SHARE * np.maximum(np.median(spreads), ranges)
        for name, spread, is_still in zip(self._info.features[key].labels, spreads, still, strict=False):
            if is_still:
                self.warnings.add(
                    f"{key} {name} is near-constant: 98% of its values lie within {spread:.3g}. "
                    "Normalising will magnify its noise."
                )

    def _check_stored(self, key: str, summary: Summary, stored: object) -> None:
        allowed = _STALE_SHARE * (summary["max"] - summary["min"]) + 1e-4 * (1 + np.abs(summary["mean"]))
        try:
            assert isinstance(stored, dict)
            gaps = {name: np.ravel(stored[name]) - summary[name] for name in summary if name in stored}
        except (AssertionError, ValueError, TypeError):
            gaps = {}
        if not {"mean", "std"} <= gaps.keys() or not np.isfinite(list(gaps.values())).all():
            self.errors.add(f"{layout.STATS} has unusable figures for {key}. {_RECOMPUTE}")
        elif stale := [name for name in summary if name not in gaps or (np.abs(gaps[name]) > allowed).any()]:
            self.warnings.add(f"{layout.STATS} lacks the true {', '.join(stale)} of {key}. {_RECOMPUTE}")

    @contextmanager
    def _collecting_errors(self, *episodes: int) -> Iterator[None]:
        """Record the block's error and continue, so that an unreadable file hides no other fault."""
        try:
            yield
        except ProctorError as error:
            self.errors.add(error.fault if isinstance(error, DamageError) else str(error), *episodes)


_RECOMPUTE = "`proctor dataset merge` writes a copy with exact statistics."


def _row_warnings(rows: pa.Table, info: Info) -> Iterator[str]:
    if not checks.is_on_time(rows, info.fps):
        yield f"timestamp is not frame_index / {info.fps}. Every tool writes it so in its copy."
    counts = timing.counts(rows, info.fps)
    if counts.get("late_frames"):
        yield "some frames were late. The column late_frames of meta/episodes counts them."
    if counts.get("repeated_frames"):
        yield "a camera repeated frames. The column repeated_frames of meta/episodes counts them."
    for key in info.joint_keys:
        if not np.ptp(numbers(rows, key).astype(np.float64), axis=0).any():
            yield f"{key} never changes."
