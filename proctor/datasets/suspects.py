"""Finding the episodes that are probably bad demonstrations, each with its reasons.

A plain fault, such as a black camera, is one in any dataset. The other signs are measured against the
dataset's own typical episode, so they need no knowledge of the robot or the task.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proctor.core.errors import ProctorError
from proctor.datasets import quality
from proctor.datasets.quality import CameraHealth, Motion, Trace, Values, VideoSampler
from proctor.datasets.tools import checks
from proctor.datasets.tools.cameras import short_name
from proctor.datasets.tools.source import DamageError, Dataset, Episode

type Sign = Literal["damage", "no_motion", "camera", "no_grasp", "length", "idle", "jerk"]

SUSPECT_Z = 3.5
"""The usual cut for an outlier by a robust z-score."""
_PLAIN = 100.0
"""The score of a plain fault. No z-score counts as more than half of it."""
_FEWEST_TO_COMPARE, _FEWEST_OF_A_TASK = 4, 10
_MAD_TO_SD = 1.4826
_USUAL_SHARE = 0.7
"""An episode is expected to show what this share of the dataset shows."""
_MUCH_LESS = 0.25
_LEAST_SQUEEZE = 0.03
"""As a share of the gripper's stroke. A smaller gap is friction or calibration."""


@dataclass(frozen=True, slots=True)
class Measured:
    """What was measured of one episode. It is small, so that a whole dataset's fit in memory."""

    index: int
    length_s: float
    task: int
    motion: Motion | None
    cameras: Mapping[str, CameraHealth]
    damage: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Reason:
    """Why an episode is suspect."""

    sign: Sign
    text: str
    score: float
    at_s: float | None = None


@dataclass(frozen=True, slots=True)
class Ranked:
    """An episode, with how suspect it is. One with no reasons is ordinary."""

    index: int
    score: float
    reasons: tuple[Reason, ...]


class EpisodeMeasurer(ExitStack):
    """A context manager that measures a dataset's episodes. It decodes only a few pictures of each."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset, self._fps = dataset, dataset.info.fps
        self._cameras = [key for key in dataset.cameras if not dataset.info.features[key].is_depth]
        self._samplers = {
            key: self.enter_context(VideoSampler(dataset.root, self._fps)) for key in dataset.info.videos
        }
        self._threads = self.enter_context(ThreadPoolExecutor(max(len(self._cameras), 1)))

    def measure(self, episode: Episode, rows: pa.Table | DamageError) -> Measured:
        """A camera that is stored in the table is measured only if `rows` has its column."""
        if isinstance(rows, DamageError):
            return Measured(episode.index, episode.length / self._fps, -1, None, {}, (rows.fault,))
        sampling = {key: self._threads.submit(self._samples, key, episode, rows) for key in self._cameras}
        damage, trace, cameras = [], None, {}
        try:
            trace = Trace.of(self._dataset.info, rows)
        except (ValueError, TypeError):
            damage.append("some of its joint values are missing or not finite.")
        motion, task = Motion.of(trace) if trace else None, rows["task_index"][0].as_py() or 0
        for key, sampled in sampling.items():
            try:
                if samples := sampled.result():
                    cameras[key] = CameraHealth.of(samples, trace, self._fps)
            except ProctorError as error:
                damage.append(error.fault if isinstance(error, DamageError) else str(error))
        return Measured(episode.index, len(rows) / self._fps, task, motion, cameras, tuple(damage))

    def _samples(self, key: str, episode: Episode, rows: pa.Table) -> quality.Samples:
        if key in episode.videos:
            return self._samplers[key].samples(episode.videos[key], len(rows))
        frames = quality.sampled_frames(len(rows) if key in rows.column_names else 0)
        return [(at, quality.thumbnail(checks.picture(self._dataset, key, rows[key][at]))) for at in frames]


def plain_faults(measured: Measured) -> Iterator[Reason]:
    """The faults that need no comparison with other episodes. Each text is the same for every episode."""
    if measured.motion and measured.motion.is_still:
        yield Reason("no_motion", "The arm never moves.", _PLAIN)
    for key, camera in measured.cameras.items():
        if camera.is_dead:
            fault = "is black or blank throughout" if camera.blank_share else "is frozen while the arm moves"
            yield Reason("camera", f"Camera {short_name(key)} {fault}.", _PLAIN)


def rank(episodes: Sequence[Measured]) -> list[Ranked]:
    """The episodes, most suspect first. Those with no reason follow, the least typical first."""
    found: dict[int, list[Reason]] = {
        each.index: [Reason("damage", f"It is damaged: {fault}", 2 * _PLAIN) for fault in each.damage]
        + list(plain_faults(each))
        for each in episodes
    }
    highest: dict[int, float] = defaultdict(float)
    moving = [each for each in episodes if each.motion and not each.motion.is_still]
    comparisons = [_partly_dead_cameras(episodes)]
    for alike in _by_task(episodes):
        comparisons.append(_unusual_lengths(*alike))
    for alike in _by_task(moving):
        comparisons += [_unusual_motion(*alike), _missed_grasps(*alike)]
    for comparison in comparisons:
        for each, reason in comparison:
            highest[each.index] = max(highest[each.index], reason.score)
            if reason.score >= SUSPECT_Z:
                found[each.index].append(reason)
    ranked = []
    for index, reasons in found.items():
        reasons.sort(key=lambda reason: -reason.score)
        ranked.append(Ranked(index, reasons[0].score if reasons else highest[index], tuple(reasons)))
    return sorted(ranked, key=lambda each: (-each.score, each.index))


type _Findings = Iterator[tuple[Measured, Reason]]


def _by_task(episodes: Sequence[Measured]) -> Iterator[tuple[Sequence[Measured], Sequence[Measured]]]:
    """Groups of episodes, each with its peers: those of the same instruction, or all if those are few."""
    tasks = defaultdict(list)
    for each in episodes:
        tasks[each.task].append(each)
    yield from ((group, group) for group in tasks.values() if len(group) >= _FEWEST_OF_A_TASK)
    rest = [each for group in tasks.values() if len(group) < _FEWEST_OF_A_TASK for each in group]
    if rest and len(episodes) >= _FEWEST_TO_COMPARE:
        yield rest, episodes


@dataclass(frozen=True)
class _Typical:
    """The median and robust spread of one measure."""

    median: float
    spread: float

    @classmethod
    def of(cls, values: Values, least_spread: float) -> Self:
        """`least_spread` keeps a trifle from standing out among near-identical, scripted episodes."""
        median = float(np.median(values))
        return cls(median, max(_MAD_TO_SD * float(np.median(np.abs(values - median))), least_spread))

    def z(self, value: float) -> float:
        return min(max((value - self.median) / self.spread, -_PLAIN / 2), _PLAIN / 2)


def _unusual_lengths(group: Sequence[Measured], peers: Sequence[Measured]) -> _Findings:
    def log_length(each: Measured) -> float:
        return float(np.log(max(each.length_s, 1e-3)))

    typical = _Typical.of(np.array([log_length(each) for each in peers]), least_spread=0.08)
    for each in group:
        z = typical.z(log_length(each))
        usual = f"{each.length_s:.1f} s, where {np.exp(typical.median):.1f} s is usual"
        yield each, Reason("length", f"It is {'long' if z > 0 else 'short'}: {usual}.", abs(z))


def _column(episodes: Sequence[Measured], value: Callable[[Motion], Any]) -> NDArray[np.float64]:
    return np.array([value(each.motion) for each in episodes if each.motion], np.float64)


def _unusual_motion(group: Sequence[Measured], peers: Sequence[Measured]) -> _Findings:
    ranges = np.median(_column(peers, lambda motion: motion.ranges), axis=0)
    ranges = np.maximum(ranges, _MUCH_LESS * ranges.max())

    def log_share(values: NDArray[Any]) -> NDArray[np.float64]:
        """Of each joint's usual range, for the joint that has most."""
        return np.asarray(np.log((values / ranges).max(axis=-1) + 1e-4))

    idle = _Typical.of(_column(peers, lambda motion: motion.idle_s), least_spread=0.4)
    jerk = _Typical.of(log_share(_column(peers, lambda motion: motion.jerks)), least_spread=0.2)
    rough = _Typical.of(log_share(_column(peers, lambda motion: motion.roughness)), least_spread=0.15)
    for each in group:
        motion = each.motion
        assert motion
        if (reach := float((motion.ranges / ranges).max())) < _MUCH_LESS:
            yield each, Reason("no_motion", f"The arm moves only {reach:.0%} as far as usual.", _PLAIN * 0.9)
            continue
        text = f"It is idle for {motion.idle_s:.1f} s, where {idle.median:.1f} s is usual."
        yield each, Reason("idle", text, idle.z(motion.idle_s), motion.idle_from_s)
        sharpest, shaking = float(log_share(motion.jerks)), float(log_share(motion.roughness))
        if jerk.z(sharpest) >= rough.z(shaking):
            text = f"It jerks {np.exp(sharpest - jerk.median):.1f} times as sharply as usual."
        else:
            text = f"It shakes {np.exp(shaking - rough.median):.1f} times as much as usual."
        yield each, Reason("jerk", text, max(jerk.z(sharpest), rough.z(shaking)), motion.jerk_at_s)


def _missed_grasps(group: Sequence[Measured], peers: Sequence[Measured]) -> _Findings:
    """Nothing is found in a task that seldom grasps, such as pushing."""

    def usual(value: Callable[[Motion], float]) -> float:
        return float(np.quantile(_column(peers, value), 1 - _USUAL_SHARE))

    stroke, squeeze = usual(lambda motion: motion.stroke), usual(lambda motion: motion.squeeze)
    for each in group:
        motion = each.motion
        assert motion
        if motion.stroke < _MUCH_LESS * stroke:
            yield each, Reason("no_grasp", "The gripper hardly moves, unlike in most episodes.", _PLAIN * 0.7)
        elif squeeze > _LEAST_SQUEEZE * stroke > 0 and motion.squeeze < _MUCH_LESS * squeeze:
            text = "The gripper never closes on anything, unlike in most episodes."
            yield each, Reason("no_grasp", text, 2 * SUSPECT_Z)


def _partly_dead_cameras(episodes: Sequence[Measured]) -> _Findings:
    """A camera may rightly see a bare wall, or not see the arm, so this too compares episodes."""
    for key in {key: None for each in episodes for key in each.cameras}:
        seen = [(each, each.cameras[key]) for each in episodes if key in each.cameras]
        usually_blank, usually_frozen = np.quantile(
            [(camera.blank_share, camera.frozen_share) for _, camera in seen], _USUAL_SHARE, axis=0
        )
        name = f"Camera {short_name(key)}"
        for each, camera in seen:
            if camera.is_dead:
                continue
            if camera.blank_share and not usually_blank:
                text = f"{name} goes black or blank."
                yield each, Reason("camera", text, _part_score(camera.blank_share), camera.blank_from_s)
            elif camera.frozen_share and not usually_frozen:
                text = f"{name} freezes while the arm moves."
                yield each, Reason("camera", text, _part_score(camera.frozen_share), camera.frozen_from_s)


def _part_score(share: float) -> float:
    return SUSPECT_Z + share * _PLAIN / 2
