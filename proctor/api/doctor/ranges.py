"""A checkpoint's training ranges, beside this arm's calibration, home and pose."""

from collections.abc import Iterator

from proctor.api.doctor.arm import Seen
from proctor.api.doctor.findings import Finding
from proctor.policies.training_data import TrainingRanges

_MARGIN = 10
"""How far apart two poses may be, in a joint's unit, before it is worth a word."""
_STILL = 0.5
_CURES = {
    "range": "Its units or zero points are not this arm's. Use the calibration of its demonstrations.",
    "home": "Set the homes in rig.spec.joints to where the demonstrations began, and check its units.",
    "pose": "Pose the arm as the demonstrations began, and check again. If this stays, the zeros differ.",
    "still": "Keep that joint's home exactly where it was in the demonstrations.",
}


def compare(subject: str, ranges: TrainingRanges, seen: Seen) -> Iterator[Finding]:
    doubts: dict[str, list[str]] = {kind: [] for kind in _CURES}
    for joint, low, high in zip(seen.joints, ranges.low, ranges.high, strict=True):
        trained = f"{joint.name} was trained from {low:.0f} to {high:.0f}"
        if ranges.are_readings and (low < joint.low - _MARGIN or high > joint.high + _MARGIN):
            doubts["range"].append(f"{trained}, but moves from {joint.low:.0f} to {joint.high:.0f}")
        if joint.home is not None and not low - _MARGIN <= joint.home <= high + _MARGIN:
            doubts["home"].append(f"{trained}, but its home is {joint.home:.0f}")
        if not low - _MARGIN <= (now := seen.pose.get(joint.name, low)) <= high + _MARGIN:
            doubts["pose"].append(f"{trained}, but is now at {now:.0f}")
        if high - low < _STILL:
            doubts["still"].append(
                f"{joint.name} hardly moved in training, so the policy magnifies its noise"
            )
    for kind, found in doubts.items():
        if found:
            yield Finding(subject, "warning", f"{'; '.join(found)}.", _CURES[kind])


def table(ranges: TrainingRanges, seen: Seen) -> list[str]:
    rows = [f"{'':20}{'trained on':>17}{'this arm' if seen.calibrated else 'rig.spec':>19}"]
    for joint, low, high in zip(seen.joints, ranges.low, ranges.high, strict=True):
        ours = f"{joint.low:7.1f} to {joint.high:6.1f} {joint.unit}"
        now = f", now {seen.pose[joint.name]:.1f}" if joint.name in seen.pose else ""
        rows.append(f"{joint.name:20}{low:7.1f} to {high:6.1f}  {ours}{now}")
    return rows
