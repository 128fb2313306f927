"""The units, rate and cameras that a LeRobot checkpoint does not declare, and a real rig must know.

Each is worked out from the checkpoint's files if they decide it. Otherwise it is a question for a person.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from proctor.core.arm import CameraSpec, RigSpec, Unit
from proctor.core.errors import ProctorError, about_policy
from proctor.core.utils.extras import require
from proctor.core.values import parse
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.handles import LocalPolicy
from proctor.policies.lerobot.checkpoint import Checkpoint
from proctor.policies.training_data import DatasetFacts, dataset_facts, training_ranges
from proctor.policies.units import HOW_TO_CHOOSE, UnitEvidence, refuse_another_arms_ranges, unit_evidence

_CAMERA = "camera:"
_NO_CAMERA = "-"
_SO_UNITS = {"degrees": "Degrees", "normalised": "Normalised"}


@dataclass(frozen=True)
class SetupQuestion:
    """One thing to ask about a checkpoint. It has no default answer, so that nothing moves on a guess."""

    key: str
    title: str
    hint: str
    choices: tuple[tuple[str, str], ...] = ()
    """Each answer with its label. With none, the answer is a number."""


@dataclass(frozen=True)
class Undeclared:
    """What one policy leaves undeclared on one rig: what could be worked out, and what must be asked."""

    rig: RigSpec
    found: dict[str, Any] = field(default_factory=dict)
    """As settings of the policy."""
    reasons: tuple[str, ...] = ()
    questions: tuple[SetupQuestion, ...] = ()
    data: str = ""
    """Equal for checkpoints of the same training data, which can share their answers."""
    matched_cameras: tuple[str, ...] = ()
    """The rig's cameras that it reads under their own names."""
    unmatched_cameras: dict[str, CameraSpec] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.found or self.questions)

    def provisional(self, name: str, kind: str, settings: Mapping[str, Any]) -> LocalPolicy:
        """The policy as if each answer suited the rig. It is for checks, and must never be run."""
        suited = {"units": _units(self.rig), "fps": self.rig.fps}
        asked = {question.key: suited[question.key] for question in self.questions if question.key in suited}
        rig = self.rig.model_copy(update={"cameras": {**self.rig.cameras, **self.unmatched_cameras}})
        return LocalPolicy.build(name, kind, {**settings, **self.found, **asked}, rig)

    def settings(self, answers: Mapping[str, str]) -> dict[str, Any]:
        """The settings to add to the policy's own. Raises `ProctorError` for an unusable answer."""
        for question in self.questions:
            answer = answers.get(question.key, "")
            if not answer or (question.choices and answer not in dict(question.choices)):
                raise ProctorError(f"This has no answer yet: {question.title}")
        settings, asked = dict(self.found), {question.key for question in self.questions}
        if "units" in asked:
            settings["units"] = self._checked_units(answers["units"])
        if "fps" in asked:
            settings["fps"] = self._checked_fps(answers["fps"])
        if self.unmatched_cameras:
            settings |= self._cameras({name: answers[_CAMERA + name] for name in self.unmatched_cameras})
        return settings

    def _checked_units(self, unit: str) -> str:
        if (ours := _body_units(self.rig)) != [unit]:
            raise ProctorError(
                f"It was trained in {unit} units, and this rig is in {' and '.join(ours)}, so it cannot run. "
                f"Leave, and plan the study again with {HOW_TO_CHOOSE.get(unit, 'a rig in those units')}."
            )
        return unit

    def _checked_fps(self, text: str) -> int:
        if not (text.isascii() and text.isdecimal() and len(text) < 5 and int(text)):
            raise ProctorError(f"The rate {text[:20]!r} is not a whole number of frames a second.")
        if int(text) > self.rig.fps:
            raise ProctorError(
                f"It acts at {text} Hz, faster than this rig's {self.rig.fps}. Leave, and plan the study "
                f"again with rig.spec.fps={text} and cameras of that rate."
            )
        return int(text)

    def _cameras(self, ours_by_theirs: Mapping[str, str]) -> dict[str, Any]:
        used = [(ours, theirs) for theirs, ours in ours_by_theirs.items() if ours != _NO_CAMERA]
        if len(dict(used)) < len(used):
            raise ProctorError("One camera is chosen twice. Give each of its inputs a camera of its own.")
        cameras = {name: name for name in self.matched_cameras} | dict(used)
        if not cameras:
            raise ProctorError("It needs at least one camera.")
        return {"cameras": cameras} | ({"spare_cameras": True} if len(used) < len(ours_by_theirs) else {})


def undeclared(name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec) -> Undeclared:
    """Empty on a simulated rig, and for any policy that is not a LeRobot checkpoint."""
    if kind != "lerobot" or rig.simulated:
        return Undeclared(rig)
    with about_policy(name):
        require("lerobot", "lerobot")
        config = parse(ArmPolicyConfig, settings, "its YAML")
        checkpoint = Checkpoint.find(settings["path"], settings.get("revision"))
        ranges = training_ranges(checkpoint.folder, len(rig.joints))
        evidence, dataset = unit_evidence(ranges, _units(rig)), dataset_facts(checkpoint.folder)
        if ranges and evidence.unit and config.units is None and _body_units(rig) != [evidence.unit]:
            refuse_another_arms_ranges(ranges, rig)  # Its message gives the evidence.
    config = config.completed(checkpoint.training.contract) if checkpoint.training else config
    found: dict[str, Any] = {}
    reasons, questions = [], []

    if config.units is None:
        if evidence.unit:
            found["units"] = evidence.unit
            reasons.append(f"Its units are {evidence.unit}. {evidence.reason}")
        elif dataset.units:
            found["units"] = list(dataset.units)
            reasons.append(f"Its training dataset declares {' and '.join(dict.fromkeys(dataset.units))}.")
        else:
            questions.append(_units_question(evidence, rig))
    if config.fps is None and dataset.fps:
        found["fps"] = dataset.fps
        reasons.append(f"Its training dataset is at {dataset.fps:g} Hz.")
    elif config.fps is None:
        hint = (
            f"The fps in its dataset's meta/info.json. LeRobot's default is 30. This rig runs at {rig.fps}."
        )
        questions.append(SetupQuestion("fps", "At what rate were its demonstrations recorded?", hint))

    matched = tuple(checkpoint.image_sizes(rig))
    is_mapped = config.cameras is not None or settings.get("spare_cameras")
    missing = {} if is_mapped else checkpoint.missing_cameras(rig)
    unmatched = _trained_with(missing, checkpoint, dataset)
    free = [camera for camera in rig.cameras if camera not in matched]
    may_lack = checkpoint.runs_without_a_camera and dataset.cameras is None
    if len(unmatched) > len(free) and not may_lack:
        unmatched = {}  # No answer would do, so the checkpoint's own check refuses it.
    elif len(unmatched) < len(missing):
        found["spare_cameras"] = True
        reasons.append(f"Its training dataset has no camera {' or '.join(missing.keys() - unmatched)}.")
    questions += [_camera_question(theirs, size, free, may_lack) for theirs, size in unmatched.items()]

    data = f"{dataset.name} {ranges.low.tolist()} {ranges.high.tolist()}" if ranges else dataset.name
    return Undeclared(rig, found, tuple(reasons), tuple(questions), data or name, matched, unmatched)


def provisional_policy(name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec) -> LocalPolicy:
    """A policy to check before its questions are answered. It must never be run."""
    return undeclared(name, kind, settings, rig).provisional(name, kind, settings)


def known_units(name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec) -> set[str]:
    """The units of a policy's arm joints, if it declares them or its checkpoint's files decide them."""
    with about_policy(name):
        units = parse(ArmPolicyConfig, settings, "its YAML").units
        if units is None and kind == "lerobot":
            require("lerobot", "lerobot")
            checkpoint = Checkpoint.find(settings["path"], settings.get("revision"))
            units = (
                (checkpoint.training and checkpoint.training.data.units)
                or unit_evidence(training_ranges(checkpoint.folder, len(rig.joints)), _units(rig)).unit
                or dataset_facts(checkpoint.folder).units
            )
    return {*([units] if isinstance(units, str) else units or ())} - {"percent"}


def _trained_with(
    missing: dict[str, CameraSpec], checkpoint: Checkpoint, dataset: DatasetFacts
) -> dict[str, CameraSpec]:
    """A fine-tuned model keeps its base model's camera inputs, even those that its dataset never filled."""
    if dataset.cameras is None or not checkpoint.runs_without_a_camera:
        return missing
    filled = set(map(checkpoint.model_key, dataset.cameras))
    return {name: size for name, size in missing.items() if checkpoint.model_key(name) in filled}


def _units(rig: RigSpec) -> list[Unit]:
    return [joint.unit for joint in rig.joints]


def _body_units(rig: RigSpec) -> list[str]:
    return sorted({*_units(rig)} - {"percent"})


def _units_question(evidence: UnitEvidence, rig: RigSpec) -> SetupQuestion:
    hint = f"{evidence.reason} LeRobot has recorded degrees since February 2026, unless use_degrees=false."
    choices = {unit: unit.capitalize() for unit in _body_units(rig)} | _SO_UNITS
    return SetupQuestion(
        "units", "In which units were its joints recorded?", hint, tuple(sorted(choices.items()))
    )


def _camera_question(theirs: str, size: CameraSpec, free: list[str], may_lack: bool) -> SetupQuestion:
    choices = [(ours, ours) for ours in free] + [(_NO_CAMERA, "None: it was trained without one")] * may_lack
    hint = f"Its pictures were {size.width}x{size.height}. Choose the camera with the same view."
    return SetupQuestion(
        _CAMERA + theirs, f"Which camera did its dataset call “{theirs}”?", hint, tuple(choices)
    )
