"""What a rater may see of a rollout, and what its joint log suggests. The server sends nothing else."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import HTTPException
from numpy.typing import NDArray
from pydantic import ValidationError

from proctor.console.label.service import LabelItem
from proctor.console.page_data import expected_answer
from proctor.console.server import file_within
from proctor.core.arm import is_gripper
from proctor.core.tabletop import Scene
from proctor.datasets import layout
from proctor.datasets.joint_log import JointLog, JointLogInfo
from proctor.study.codebook import Codebook
from proctor.study.labels import Label
from proctor.study.records import Recording, Trial

# In degrees, or in LeRobot's normalised units, which are much the same size.
_STILL, _HOME, _SQUEEZE, _STROKE, _SWING = 5.0, 15.0, 4.0, 10.0, 10.0
_GRIP_S, _SWINGS_WINDOW_S, _SWINGS = 0.3, 4.0, 6
_LARGEST_RADIANS = 7.0

type JointTrace = NDArray[np.float32]

type Json = dict[str, Any]


@dataclass(frozen=True)
class Symptom:
    """A sign of failure in a joint log, and the failure mode that it suggests."""

    text: str
    mode: str
    """Empty for a sign that fits several modes."""
    at_s: float | None = None


def symptoms(log: JointLog) -> list[Symptom]:
    """The signs of failure in a joint log, strongest first. The first that has a mode is the suggestion."""
    if not (log.names and np.isfinite(log.measured).all()):
        return []
    scale = np.float32(180 / np.pi if np.abs(log.measured).max() < _LARGEST_RADIANS else 1)
    measured = log.measured * scale
    if np.abs(measured - measured[0]).max() < _STILL:
        return [Symptom("The arm never moved.", "no_action")]
    grippers = [index for index, name in enumerate(log.names) if is_gripper(name)]
    arm = np.delete(measured, grippers, axis=1)
    found = list(_oscillation(arm, log.fps))
    home = np.abs(arm[-1] - arm[0]).max(initial=0) <= _HOME
    if len(grippers) == 1 and log.sent is not None:
        found += _grip(measured[:, grippers[0]], log.sent[:, grippers[0]] * scale, log.fps, home=bool(home))
    if not home:
        found.append(Symptom("The arm did not go back to where it began.", "timeout"))
    return found


def _oscillation(arm: JointTrace, fps: float) -> Iterator[Symptom]:
    reversals = ([frame for frame, _ in _reversals(joint, _SWING)] for joint in arm.T)
    starts = [
        first
        for turns in reversals
        for first, last in zip(turns, turns[_SWINGS - 1 :], strict=False)
        if last - first <= _SWINGS_WINDOW_S * fps
    ]
    if starts:
        yield Symptom("The arm swung back and forth.", "drift", min(starts) / fps)


def _grip(measured: JointTrace, sent: JointTrace, fps: float, *, home: bool) -> Iterator[Symptom]:
    """Signs from the gripper.

    Jaws that stay wider than commanded are holding something. A larger value is more open.
    """
    span = min(max(1, round(_GRIP_S * fps)), len(measured))
    windows = np.lib.stride_tricks.sliding_window_view
    holding = (windows(measured - sent, span).min(axis=1) > _SQUEEZE) & (
        np.ptp(windows(measured, span), axis=1) < _SQUEEZE / 2
    )
    closings = [frame for frame, is_peak in _reversals(measured, _STROKE) if is_peak]
    if holding[-1]:
        # Away from home, time may simply have run out on the way.
        since = len(holding) - int(np.argmin(holding[::-1])) if not holding.all() else 0
        yield Symptom(
            "The gripper closed on something and never reopened.", "release" if home else "", since / fps
        )
    elif holding.any():
        yield Symptom(
            "The gripper held something and let it go.", "", int(np.flatnonzero(holding)[-1] + span) / fps
        )
    elif closings:
        yield Symptom("The gripper closed, but never on anything.", "grasp", closings[0] / fps)
    else:
        yield Symptom("The gripper never closed.", "no_action" if home else "")


def _reversals(trace: JointTrace, size: float) -> Iterator[tuple[int, bool]]:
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


def describe(root: Path, codebook: Codebook, rollout: LabelItem, rater: str) -> Json:
    trial, recording, verdict = rollout.trial, rollout.recording, rollout.record.before_review
    log, own = _joint_log(root, recording), rollout.consensus.ratings.get(rater)
    offered = [mode.id for mode in codebook.offered(trial.condition)]
    fixed_mode = codebook.mode_of_condition.get(trial.condition, "")
    seen = symptoms(log) if log else []
    return {
        "handle": rollout.handle,
        "task": trial.task,
        "condition": trial.condition,
        "instruction": trial.instruction,
        "scene": trial.tags.get("scene", ""),
        "has_plan": _scene(trial) is not None,
        "answer": expected_answer(trial),
        "scored": "" if verdict is None else "success" if verdict.success else "failure",
        "unsure": verdict is not None and verdict.unsure,
        "ended_by_guard": rollout.ended_by_guard,
        "cameras": len(recording.videos),
        "frames": recording.frames,
        "fps": log.fps if log else recording.frames / (recording.duration_s or 1),
        "joints": joint_plots(log) if log else [],
        "signs": [asdict(sign) for sign in seen],
        "suggestion": suggestion(seen, offered, fixed_mode),
        "offered": offered,
        "stages": () if rollout.ended_by_guard else rollout.stages,
        "ruled": fixed_mode,
        "own": _label_json(own) if own else None,
    }


def table_plan(trial: Trial) -> Json:
    """The scene as the trial page draws it, on the mat whose cells an expected answer names."""
    # These load SciPy, which the page need not wait for when it opens.
    from proctor.arm.reset_check.changes import SceneChange
    from proctor.arm.reset_check.overlay import MAT, item_figure

    if (scene := _scene(trial)) is None:
        raise HTTPException(404, "The trial has no scene to draw.")
    items = [item_figure(SceneChange("keep", placed), None) for placed in scene.placements]
    return {"mat": MAT, "items": items, "bowl": scene.bowl, "own_task": not scene.has_bowl}


def _scene(trial: Trial) -> Scene | None:
    """Another protocol may keep anything under the same key."""
    try:
        return Scene.model_validate(trial.setup.get("scene"))
    except ValidationError:
        return None


def opinions(rollout: LabelItem, rater: str) -> Json | None:
    """The other raters' labels, for a rater who has given their own and is settling a disagreement."""
    consensus, verdict = rollout.consensus, rollout.record.before_review
    if rater not in consensus.ratings or not consensus.disputed:
        return None
    return {
        # An imported label's author and note come from a sheet, and may name the policy.
        "ratings": [
            _label_json(label) | {"author": name} | ({"note": ""} if label.role == "imported" else {})
            for name, label in consensus.ratings.items()
        ],
        "settlement": _label_json(consensus.settlement) if consensus.settlement else None,
        "verdict_mode": verdict.failure_mode if verdict else "",
    }


def suggestion(seen: list[Symptom], offered: list[str], fixed_mode: str) -> str:
    """The failure mode to suggest, or "". Nothing is suggested if the condition fixes the mode."""
    first = next((sign.mode for sign in seen if sign.mode), "")
    return first if first in offered and not fixed_mode else ""


def _label_json(label: Label) -> Json:
    return label.model_dump(
        include={
            "author",
            "failure_mode",
            "flags",
            "confidence",
            "note",
            "moment_s",
            "stages_completed",
            "suggested",
        }
    )


def _joint_log(root: Path, recording: Recording) -> JointLog | None:
    """The rollout's joint log, or None if it is missing or damaged. The videos can still be labelled."""

    def inside(relative: str) -> Path:
        return Path(file_within(root, relative).path)

    try:
        if recording.imported_joints:
            return JointLog.read(inside(recording.imported_joints))
        if recording.episode_index is None:
            return None
        about = JointLogInfo.model_validate_json(inside(f"episodes/{layout.INFO}").read_bytes())
        return JointLog.read(inside(f"episodes/{layout.data_path(recording.episode_index)}"), about)
    except (HTTPException, OSError, ValueError):
        return None


def joint_plots(log: JointLog) -> list[Json]:
    return [
        {
            "name": name.removesuffix(".pos"),
            "measured": _values(log.measured[:, joint]),
            "sent": [] if log.sent is None else _values(log.sent[:, joint]),
        }
        for joint, name in enumerate(log.names)
    ]


def _values(trace: NDArray[np.float32]) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in trace.astype(float).round(3).tolist()]
