"""Checks each arm policy against the rig, and a checkpoint's units against its training statistics."""

import json
import textwrap
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import yaml

from proctor.arm.home import home_warnings
from proctor.core.arm import EpisodeContext, Frame, Observation, RigSpec
from proctor.core.errors import ProctorError, UnfitPolicyError
from proctor.diagnostics.arm import ArmReadout
from proctor.diagnostics.findings import Finding, errors_as_findings
from proctor.engine.policy_servers import describe_server
from proctor.engine.policy_specs import PolicyRequest
from proctor.engine.stored_keys import refuse_a_stored_policy
from proctor.policies.api_keys import KeyUse
from proctor.policies.handles import LocalPolicy
from proctor.policies.lerobot.checkpoint import Checkpoint
from proctor.policies.training_data import TrainingPoses, TrainingRanges, training_poses
from proctor.policies.undeclared import Undeclared, undeclared
from proctor.policies.units import refuse_another_arms_ranges
from proctor.study.records import PolicyEntry

_POSE_MARGIN = 10
"""How far apart two poses may be, in a joint's unit, before there is a warning."""
_MIN_TRAINED_RANGE = 0.5
_CURES = {
    "range": "Its units or zero points are not this arm's. Use the calibration of its demonstrations.",
    "home": "Set the homes in rig.spec.joints to where the demonstrations began, and check its units.",
    "pose": "Pose the arm as the demonstrations began, and check again. If this stays, the zeros differ.",
    "still": "Keep that joint's home exactly where it was in the demonstrations.",
}

_LONGEST_DESCRIPTION_SHOWN = 200


@dataclass(frozen=True)
class PolicyChecks:
    """Checks policies one at a time against a rig, and then compares their start poses."""

    spec: RigSpec
    readout: ArmReadout
    drafts: Path | None
    """None before a run, whose page puts the open questions itself."""
    trained: list[TrainingPoses] = field(default_factory=list)
    """The training poses of each checkpoint that has been checked and that fits this arm."""

    def named(self, request: PolicyRequest, text: str) -> Iterator[Finding]:
        """Check a policy that was given as `text`, or is among those that it stands for."""
        has_own_file = text.lower().endswith((".yaml", ".yml"))
        yield from self._check(request, "", draft=not has_own_file)

    def stored(self, entry: PolicyEntry, named: Collection[KeyUse] = ()) -> Iterator[Finding]:
        if entry.kind != "imported":
            refuse_a_stored_policy("It", entry, named)
            request = PolicyRequest(entry.name, True, entry.kind, entry.config)
            yield from self._check(request, entry.fingerprint, draft=False)

    def _check(self, request: PolicyRequest, fingerprint: str, *, draft: bool) -> Iterator[Finding]:
        subject, settings = f"policy {request.name}", request.settings
        if request.is_served:
            yield from errors_as_findings(subject, check_server(subject, request, self.spec))
            return
        lacks = undeclared(request.name, request.kind, settings, self.spec)
        contract = list(errors_as_findings(subject, self._contract(subject, request, lacks, fingerprint)))
        yield from contract
        if request.kind != "lerobot":
            return
        try:
            checkpoint = Checkpoint.find(settings["path"], settings.get("revision"))
            poses = training_poses(checkpoint.folder, len(self.spec.joints))
        except ProctorError:
            if any(finding.level == "problem" for finding in contract):
                return  # A damaged file would be reported twice.
            raise
        if lacks.reasons:
            yield Finding(subject, "ok", " ".join(lacks.reasons))
        if lacks.questions and self.drafts:
            rows = range_table(poses.ranges, self.readout) if poses.ranges else []
            path = write_draft(self.drafts, request, lacks, rows) if draft else None
            yield _will_be_asked(subject, lacks, path)
        yield from errors_as_findings(subject, self._ranges(subject, poses))

    def _ranges(self, subject: str, poses: TrainingPoses) -> Iterator[Finding]:
        if poses.ranges:
            # Unlike `run`, the doctor holds the twin to a real arm's checks of units.
            this_arm = self.spec.model_copy(update={"joints": self.readout.joints, "simulated": False})
            refuse_another_arms_ranges(poses.ranges, this_arm)
            yield from compare_ranges(subject, poses.ranges, self.readout)
        self.trained.append(poses)

    def starts(self) -> Iterator[Finding]:
        """Compare the policies' start poses. Call it once every policy has been checked."""
        cure = "Compare policies whose demonstrations start alike, and make that pose the home."
        starts = [TrainingPoses(start=poses.start) for poses in self.trained]
        yield from (Finding("home", "warning", text, cure) for text in home_warnings(self.spec, starts))

    def _contract(
        self, subject: str, request: PolicyRequest, lacks: Undeclared, fingerprint: str
    ) -> Iterator[Finding]:
        policy = lacks.provisional(request.name, request.kind, request.settings)
        notes = policy.check()
        if fingerprint and policy.fingerprint() != fingerprint:
            text = "Its weights are not those that the study began with."
            yield Finding(subject, "problem", text, "Restore them, or add it under a new name.")
        yield Finding(subject, "ok", " ".join(["Its joints, cameras and declarations fit the rig.", *notes]))


def _will_be_asked(subject: str, lacks: Undeclared, draft: Path | None) -> Finding:
    questions = " ".join(f"{question.title} {question.hint}" for question in lacks.questions)
    text = f"The page will ask what its files do not tell. {questions}"
    cure = f"To answer in advance, or to run with no page, fill in {draft} and give that as the policy."
    return Finding(subject, "warning", text, cure if draft else "")


def _rig_defaults(request: PolicyRequest, rig: RigSpec) -> dict[str, object]:
    """The rig's units and fps, for a server that does not declare them.

    The omission is reported separately, and must not stop the other checks.
    """
    assumed = {"units": [joint.unit for joint in rig.joints], "fps": rig.fps}
    return {key: value for key, value in assumed.items() if request.settings.get(key) is None}


def check_server(subject: str, request: PolicyRequest, rig: RigSpec) -> Iterator[Finding]:
    assumed = _rig_defaults(request, rig)
    if assumed and not rig.simulated:
        text = f"It declares no {' or '.join(assumed)}, so a real rig refuses it."
        start = f"`kind: {request.kind}`, `address: {request.settings['address']}`"
        cure = f"Give it as a YAML file with {start}, and the `units` and `fps` of its training data."
        yield Finding(subject, "problem", text, cure)

    settings = request.settings | assumed | {"reconnect_s": 0}
    if said := describe_server(request.name, request.kind, settings, rig):
        words = textwrap.shorten(json.dumps(said), _LONGEST_DESCRIPTION_SHOWN)
        yield Finding(subject, "ok", f"A study knows its model by this alone: {words}")
    else:
        text = "Its server does not say what it serves, so another model behind it would go unnoticed."
        yield Finding(subject, "warning", text, "Keep one model to each port for the whole study.")
    yield _time_a_step(subject, LocalPolicy.build(request.name, request.kind, settings, rig), rig)


def _time_a_step(subject: str, policy: LocalPolicy, rig: RigSpec) -> Finding:
    frames = {
        theirs: Frame(np.zeros((rig.cameras[ours].height, rig.cameras[ours].width, 3), np.uint8), 0)
        for ours, theirs in policy.config.camera_names(rig).items()
    }
    policy.load()
    try:
        policy.reset(EpisodeContext("warm up", 0))
        asked_s = time.monotonic()
        chunk = policy.ask(Observation(rig.home, 0, frames)).result()
        took_s, deadline_s = time.monotonic() - asked_s, policy.config.deadline_s
    except UnfitPolicyError as unfit:
        raise ProctorError(unfit.details) from None
    finally:
        policy.unload()
    text = f"It returned {len(chunk.targets)} actions in {took_s:.2f} s. Its deadline is {deadline_s:g} s."
    if took_s > deadline_s / 2:
        return Finding(subject, "warning", text, "Raise `deadline_s`, or slower replies will void attempts.")
    return Finding(subject, "ok", text)


def compare_ranges(subject: str, ranges: TrainingRanges, readout: ArmReadout) -> Iterator[Finding]:
    warnings: dict[str, list[str]] = {kind: [] for kind in _CURES}
    for joint, low, high in zip(readout.joints, ranges.low, ranges.high, strict=True):
        trained = f"{joint.name} was trained from {low:.0f} to {high:.0f}"
        if ranges.are_readings and (low < joint.low - _POSE_MARGIN or high > joint.high + _POSE_MARGIN):
            warnings["range"].append(f"{trained}, but moves from {joint.low:.0f} to {joint.high:.0f}")
        if joint.home is not None and not low - _POSE_MARGIN <= joint.home <= high + _POSE_MARGIN:
            warnings["home"].append(f"{trained}, but its home is {joint.home:.0f}")
        if not low - _POSE_MARGIN <= (now := readout.pose.get(joint.name, low)) <= high + _POSE_MARGIN:
            warnings["pose"].append(f"{trained}, but is now at {now:.0f}")
        if high - low < _MIN_TRAINED_RANGE:
            warnings["still"].append(
                f"{joint.name} hardly moved in training, so the policy magnifies its noise"
            )
    for kind, found in warnings.items():
        if found:
            yield Finding(subject, "warning", f"{'; '.join(found)}.", _CURES[kind])


def range_table(ranges: TrainingRanges, readout: ArmReadout) -> list[str]:
    rows = [f"{'':20}{'trained on':>17}{'this arm' if readout.calibrated else 'rig.spec':>19}"]
    for joint, low, high in zip(readout.joints, ranges.low, ranges.high, strict=True):
        ours = f"{joint.low:7.1f} to {joint.high:6.1f} {joint.unit}"
        now = f", now {readout.pose[joint.name]:.1f}" if joint.name in readout.pose else ""
        rows.append(f"{joint.name:20}{low:7.1f} to {high:6.1f}  {ours}{now}")
    return rows


def write_draft(folder: Path, request: PolicyRequest, lacks: Undeclared, table: Sequence[str]) -> Path:
    """Write a draft of a policy's YAML. No file is overwritten, and one with the same text is used again."""
    identity = {"kind": request.kind, "name": request.name, "path": request.settings["path"]}
    parts = [
        _yaml_comment("Drafted by `proctor doctor`. The page asks for each value that is still null."),
        yaml.safe_dump(identity, sort_keys=False, allow_unicode=True),
        *(["\n", _yaml_comment(" ".join(lacks.reasons)), yaml.safe_dump(lacks.found)] if lacks.found else []),
    ]
    for question in lacks.questions:
        if question.key in ("units", "fps"):
            rows = [f"#   {row}\n" for row in table if question.key == "units"]
            parts += [
                "\n",
                _yaml_comment(f"{question.title} {question.hint}"),
                *rows,
                f"{question.key}: null\n",
            ]
    if lacks.unmatched_cameras:
        theirs = ", ".join([*lacks.matched_cameras, *lacks.unmatched_cameras])
        about = (
            f"Map the rig's cameras ({', '.join(lacks.rig.cameras)}) to its own ({theirs}), as {{rig: own}}."
        )
        parts += ["\n", _yaml_comment(about), "cameras: null\n"]
    text = "".join(parts)
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{request.name}{f'-{number}' if number > 1 else ''}.yaml" for number in count(1))
    return next(path for path in paths if _write_if_new(path, text.encode()))


def _write_if_new(path: Path, content: bytes) -> bool:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return path.is_file() and path.read_bytes() == content
    return True


def _yaml_comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"
