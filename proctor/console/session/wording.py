"""Measurements and decisions, as the operator reads them."""

from collections.abc import Mapping
from pathlib import Path

from proctor.core.arm import RigSpec, is_gripper
from proctor.datasets.traces import read_array
from proctor.eval_protocols.motion import Tolerances, home_offsets, travels
from proctor.eval_protocols.rollout import MEASURED_JOINTS
from proctor.study.records import Decision, Skip, Void

_SIGNS = {"degrees": "°", "percent": "%"}


def motion_in_words(
    metrics: Mapping[str, float], trace: Path, spec: RigSpec, tolerances: Tolerances
) -> list[dict[str, str]]:
    """Each finding has a headline, and the figures behind it. Older recordings have none."""
    if "joint_travel" not in metrics:
        return []
    travel, offset = metrics["joint_travel"], metrics["home_offset"]
    mover, unit, home_unit = _name_and_units(trace, spec)
    moved = travel >= tolerances.still
    rest = f", then rested {metrics['still_s']:.0f} s" if moved and metrics["still_s"] >= 1 else ""
    return [
        {
            "headline": "Moved" if moved else "Stayed still",
            "figures": f"{mover} went {travel:.1f}{unit}{rest}. Still is under {tolerances.still:g}{unit}.",
        },
        {
            "headline": "Ended at home" if offset <= tolerances.home else "Not at home",
            "figures": f"{offset:.1f}{home_unit} away. Home is within {tolerances.home:g}{home_unit}.",
        },
    ]


def _name_and_units(trace: Path, spec: RigSpec) -> tuple[str, str, str]:
    """What went furthest and its unit, then the unit of what ended furthest from home."""
    try:
        path = read_array(trace, MEASURED_JOINTS)
    except OSError:
        return "A joint", "", ""  # A verdict can still be given without the trace.
    furthest = spec.joints[travels(path).argmax()]
    astray = spec.joints[home_offsets(path[-1], spec).argmax()]
    name = "The gripper" if is_gripper(furthest.name) else "A joint"
    return name, _SIGNS.get(furthest.unit, ""), _SIGNS.get(astray.unit, "")


def decision_in_words(decision: Decision) -> str:
    match decision.fact:
        case Skip():
            return "the skip"
        case Void():
            return f"void of attempt {decision.attempt}"
        case verdict:
            return f"{'success' if verdict.success else 'failure'} of attempt {decision.attempt}"
