"""What the joints alone suggest about a failure. They cannot tell a right object from a wrong one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import is_gripper
from proctor.datasets.joint_log import JointLog

# In degrees, or in LeRobot's normalised units, which are much the same size.
_STILL, _HOME, _SQUEEZE, _STROKE, _SWING = 5.0, 15.0, 4.0, 10.0, 10.0
_GRIP_S, _SWINGS_WINDOW_S, _SWINGS = 0.3, 4.0, 6
_LARGEST_RADIANS = 7.0

type Trace = NDArray[np.float32]


@dataclass(frozen=True)
class Sign:
    text: str
    mode: str
    """Empty for a sign that fits several."""
    at_s: float | None = None


def signs(log: JointLog) -> list[Sign]:
    """Most telling first. The first with a mode is the suggestion."""
    if not (log.names and np.isfinite(log.measured).all()):
        return []
    scale = np.float32(180 / np.pi if np.abs(log.measured).max() < _LARGEST_RADIANS else 1)
    measured = log.measured * scale
    if np.abs(measured - measured[0]).max() < _STILL:
        return [Sign("The arm never moved.", "no_action")]
    grippers = [index for index, name in enumerate(log.names) if is_gripper(name)]
    arm = np.delete(measured, grippers, axis=1)
    found = list(_oscillation(arm, log.fps))
    home = np.abs(arm[-1] - arm[0]).max(initial=0) <= _HOME
    if len(grippers) == 1 and log.sent is not None:
        found += _grip(measured[:, grippers[0]], log.sent[:, grippers[0]] * scale, log.fps, home=bool(home))
    if not home:
        found.append(Sign("The arm did not go back to where it began.", "timeout"))
    return found


def _oscillation(arm: Trace, fps: float) -> Iterator[Sign]:
    reversals = ([frame for frame, _ in _turns(joint, _SWING)] for joint in arm.T)
    starts = [
        first
        for turns in reversals
        for first, last in zip(turns, turns[_SWINGS - 1 :], strict=False)
        if last - first <= _SWINGS_WINDOW_S * fps
    ]
    if starts:
        yield Sign("The arm swung back and forth.", "drift", min(starts) / fps)


def _grip(measured: Trace, sent: Trace, fps: float, *, home: bool) -> Iterator[Sign]:
    """Jaws that stay wider than they were told to be have something between them. Larger is more open."""
    span = min(max(1, round(_GRIP_S * fps)), len(measured))
    windows = np.lib.stride_tricks.sliding_window_view
    holding = (windows(measured - sent, span).min(axis=1) > _SQUEEZE) & (
        np.ptp(windows(measured, span), axis=1) < _SQUEEZE / 2
    )
    closings = [frame for frame, is_peak in _turns(measured, _STROKE) if is_peak]
    if holding[-1]:
        # Away from home, time may simply have run out on the way.
        since = len(holding) - int(np.argmin(holding[::-1])) if not holding.all() else 0
        yield Sign(
            "The gripper closed on something and never reopened.", "release" if home else "", since / fps
        )
    elif holding.any():
        yield Sign(
            "The gripper held something and let it go.", "", int(np.flatnonzero(holding)[-1] + span) / fps
        )
    elif closings:
        yield Sign("The gripper closed, but never on anything.", "grasp", closings[0] / fps)
    else:
        yield Sign("The gripper never closed.", "no_action" if home else "")


def _turns(trace: Trace, size: float) -> Iterator[tuple[int, bool]]:
    """Each frame from which the trace goes back by `size` or more, and whether it is a peak."""
    values, low, high, rising = trace.tolist(), 0, 0, None
    for frame, value in enumerate(values):
        low, high = frame if value <= values[low] else low, frame if value >= values[high] else high
        if rising is not False and values[high] - value >= size:
            yield high, True
            low, rising = frame, False
        elif rising is not True and value - values[low] >= size:
            yield low, False
            high, rising = frame, True
