"""`proctor dataset trim`: Spa-Bench's rule for cutting the idle opening off each episode."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.core.utils.words import counted
from proctor.datasets.decisions import read_decisions
from proctor.datasets.tools import checks, copying
from proctor.datasets.tools.findings import named
from proctor.datasets.tools.output import Written
from proctor.datasets.tools.source import Dataset, numbers
from proctor.datasets.tools.writer import EpisodeSlice

BASELINE_FRAMES = MOVING_FRAMES = 5


def onset(actions: NDArray[Any], threshold: float) -> int | None:
    """The first frame of the first run in which some joint is at least `threshold` from where it began."""
    if len(actions) < MOVING_FRAMES:
        return None
    baseline = np.median(actions[:BASELINE_FRAMES], axis=0)
    moving = np.abs(actions - baseline).max(axis=1) >= threshold
    runs = sliding_window_view(moving, MOVING_FRAMES).all(axis=1)
    return int(runs.argmax()) if runs.any() else None


def _default_threshold(dataset: Dataset, action: str) -> float:
    """The threshold of 2.0, if the actions seem to be in degrees.

    In radians, or from -1 to 1, a change of 2.0 comes so late that the whole reach would be cut.
    """
    units = dataset.info.features[action].units
    if units and "radians" in units:
        raise ProctorError(f"{dataset.root} is in radians, and 2.0 is meant for degrees. Give --threshold.")
    actions = (numbers(rows, action) for _, rows in dataset.read(["episode_index", action]))
    if not units and all((np.abs(each) <= 2 * np.pi).all() for each in actions):
        raise ProctorError(
            f"The actions of {dataset.root} are too small to be degrees, for which 2.0 is meant. "
            "Give --threshold in their own units, such as 0.035 for radians."
        )
    return 2.0


def trim(dataset: Dataset, out: Path, threshold: float | None, keep: int, on_progress: OnProgress) -> Written:
    action = dataset.info.action_key
    if "language_persistent" in dataset.info.features:
        raise ProctorError(f"{dataset.root} has timed language annotations. Trim it before annotating it.")
    if threshold is None:
        threshold = _default_threshold(dataset, action) if action else 2.0
    if not 0 < threshold < np.inf or keep < 0:
        raise ProctorError("--threshold must be above 0, and --keep at least 0.")
    idle: dict[int, int] = {}
    tails: dict[int, int] = {}
    still: list[int] = []
    decisions = read_decisions(dataset)

    def slices() -> Iterator[EpisodeSlice]:
        for episode, rows in dataset.read():
            spans = checks.streams(dataset, episode)
            frame_counts = [checks.whole_stream(dataset, span) for span in spans.values()]
            # A damaged stream is reported, and not cut.
            shortest = min([len(rows), *filter(None, frame_counts)])
            if shortest < len(rows):
                tails[episode.index] = len(rows) - shortest
            episode_slice = copying.slice_of(dataset, episode, rows.slice(0, shortest), spans)
            first = onset(numbers(rows, action), threshold) if action else None
            if first is None or first >= shortest:
                still.append(episode.index)
            elif first > keep:
                idle[episode.index] = first - keep
            yield copying.corrected(
                copying.sliced(episode_slice, idle.get(episode.index, 0)), episode, decisions
            )

    def notes() -> Iterator[str]:
        cut = sum(idle.values())
        share = cut / max(dataset.info.total_frames, 1)
        yield f"Cut {counted(cut, 'idle frame')} ({share:.2%}) from {counted(len(idle), 'episode')}."
        if tails:
            yield f"Cut {counted(sum(tails.values()), 'row')} with no video from the end of {named(tails)}."
        if not action:
            yield "There is no `action` or `actions` to find the first motion by, so no opening was cut."
        elif still:
            yield f"Found no motion of {threshold:g} or more in {named(still)}, and cut no opening there."

    return copying.rewrite(dataset, out, "trim", slices(), notes, on_progress, decisions)
