"""The trial session: the page at which a person builds scenes, watches the arm and gives verdicts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse
from pydantic import TypeAdapter, ValidationError

from proctor.arm.motion import Tolerances, home_offsets, joint_travel
from proctor.arm.operator import SessionStatus, SkipScene, SupervisedArm
from proctor.arm.protocol import ArmProtocol
from proctor.arm.reset_check.checker import ResetChecker
from proctor.arm.rollout import MEASURED_JOINTS
from proctor.arm.setup import SetupAnswers, SetupScreen
from proctor.console.channel import Command
from proctor.console.dialogue import Dialogue, PageAnswer, PageWords
from proctor.console.page_data import expected_answer
from proctor.console.server import Address, file_within, serve
from proctor.console.table import table_router
from proctor.core.arm import Frame, RigSpec, is_gripper
from proctor.core.errors import ProctorError
from proctor.datasets.traces import read_array
from proctor.engine.config import rig_spec
from proctor.engine.protocol import EvalProtocol
from proctor.robot.interlock import Movement
from proctor.study.codebook import Codebook
from proctor.study.folder import Study
from proctor.study.records import OperatorDecision, Recording, Skip, Trial, Verdict, Void
from proctor.study.trajectory import trace_path

_SIGNS = {"degrees": "°", "percent": "%"}
_ANSWERS = TypeAdapter(list[dict[str, str]])

_LAST_MOMENTS_S = 5
"""The replay begins this long before the arm came to rest, where most verdicts are decided."""


def failure_actions(stages: Sequence[str]) -> dict[str, int | None]:
    """The page's actions that give a failure, each with the number of stages that it says were completed."""
    return {f"failure_after_{count}": count for count in range(len(stages))} if stages else {"failure": None}


def verdict_from(
    answer: PageAnswer,
    author: str,
    trial: Trial,
    recording: Recording,
    codebook: Codebook,
    stages: Sequence[str] = (),
) -> Verdict | Void:
    """Raises `ProctorError` with what the person has yet to give."""
    if answer.do == "void":
        if not answer.text:
            raise ProctorError("A void needs a reason.")
        return Void(cause="operator", reason=answer.text, author=author)
    success = answer.do == "success"
    if success and recording.stopped and not answer.text:
        raise ProctorError("A stopped rollout is a success only with a note that says why it was stopped.")
    mode, flags = ("", ()) if success else codebook.apply(trial.condition, answer.mode)
    return Verdict(
        success=success,
        author=author,
        author_kind="person",
        failure_mode=mode,
        flags=flags,
        note=answer.text,
        unsure=answer.unsure,
        stages_completed=failure_actions(stages).get(answer.do),
    )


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
    furthest = spec.joints[joint_travel(path).argmax()]
    astray = spec.joints[home_offsets(path[-1], spec).argmax()]
    name = "The gripper" if is_gripper(furthest.name) else "A joint"
    return name, _SIGNS.get(furthest.unit, ""), _SIGNS.get(astray.unit, "")


def decision_in_words(decision: OperatorDecision) -> str:
    match decision.fact:
        case Skip():
            return "the skip"
        case Void():
            return f"void of attempt {decision.attempt}"
        case verdict:
            return f"{'success' if verdict.success else 'failure'} of attempt {decision.attempt}"


def setup_from(answer: PageAnswer, screen: SetupScreen) -> SetupAnswers | None:
    """None for a message that the page would not send. Its `text` holds each group's answers, as JSON."""
    poses = {str(option.source): option.pose for option in screen.home.options}
    # A screen with only the home may give the pose's source as the text.
    source = answer.source or answer.text
    try:
        groups = _ANSWERS.validate_json(answer.text) if screen.groups else []
    except ValidationError:
        return None
    if len(groups) != len(screen.groups) or (poses and source not in poses):
        return None
    return SetupAnswers(poses.get(source), groups)


class SessionController:
    """The `OperatorUI` behind the trial page. It is never told whose attempt it shows."""

    def __init__(self, study: Study, protocol: EvalProtocol, tell: Callable[[str], None]) -> None:
        """`tell` prints to the terminal."""
        self._study, self._spec, self._tell = study, rig_spec(protocol.config), tell
        self._rules = protocol.arm_rules() if isinstance(protocol, ArmProtocol) else None
        self._dialogue = dialogue = Dialogue(protocol.config.runtime.page_silence_s, PageWords())
        self.interlock = dialogue.interlock
        self._table = ResetChecker(study.root / "table", self._spec, dialogue.live.newest)
        self._videos: Mapping[str, str] = {}
        self._author = ""
        self._seconds_shown = 0
        self._details_given: dict[int | None, dict[str, object]] = {}
        """What came with each verdict that could be undone, by its attempt."""
        dialogue.on_input = self._hand_over
        dialogue.heading = {
            "study": study.root.resolve().name,
            "created_at": study.manifest.created_at,
            "cameras": list(self._spec.cameras),
            "table_camera": self._table.camera,
            "has_arm": not self._spec.has_truth,
        }
        dialogue.show("loading")
        replay = APIRouter()
        replay.add_api_route("/replay", self._replay)
        channel = dialogue.channel
        self.routers = (channel.router, dialogue.live.router, table_router(self._table, channel), replay)

    def show_status(self, status: SessionStatus) -> None:
        last = status.last_decision
        if last and isinstance(verdict := last.fact, Verdict):
            self._details_given[last.attempt] = verdict.model_dump(include={"note", "unsure"})
        self._dialogue.heading |= {
            "scored": status.scored,
            "remaining": status.remaining,
            "left_s": status.left_s,
            "may_stop_early": status.may_stop_early,
            "attempt": status.attempt,
            "last_try": status.last_try,
            "left_in_scene": status.left_in_scene,
            "notice": status.notice,
            "undo": decision_in_words(last) if last and self._author else None,
        }

    def sign_in(self) -> str:
        while not self._author:
            self._author = self._dialogue.ask("sign_in", ["sign_in"], may_leave=False).text
            self._dialogue.heading["operator"] = self._author
            self._dialogue.show("loading")
        return self._author

    def show_loading(self, words: str, done: int = 0, total: int = 0) -> None:
        self._dialogue.show("loading", loading={"words": words, "done": done, "total": total})
        self._tell(f"{words}…")

    def ask_setup(self, screen: SetupScreen) -> SetupAnswers:
        """Raises `Leave` if the person would rather pose the arm, or look an answer up, first."""
        self._tell("The page has questions to answer before the first attempt.")
        self.sign_in()
        answers, refusal = [group.earlier for group in screen.groups], ""
        groups = [
            {"policies": list(group.policies), "questions": [*map(vars, group.questions)]}
            for group in screen.groups
        ]
        while True:
            answer = self._dialogue.ask_home(screen.home, groups=groups, answers=answers, refusal=refusal)
            if (given := setup_from(answer, screen)) is None:
                continue
            answers = list(given.groups)
            try:
                for group, its_answers in zip(screen.groups, answers, strict=True):
                    group.check(its_answers)
            except ProctorError as error:
                refusal = str(error)
            else:
                self._dialogue.show("loading")
                return given

    def confirm_homing(self, arm: SupervisedArm, trouble: str) -> None:
        self._dialogue.confirm_homing(arm, arm.check_health, trouble=trouble)

    def set_up_scene(self, trial: Trial, arm: SupervisedArm) -> dict[str, float]:
        def check_health() -> str:
            arm.raise_if_stopped()
            return arm.check_health()

        arm.check_health()
        scene = self._rules.scene(trial) if self._rules else None
        self._table.show(scene, key=trial.family or trial.id, words=trial.tags.get("scene", ""))
        self._dialogue.heading |= {"trial": trial.id, "instruction": trial.instruction}
        warned: tuple[str, ...] = ()
        refusal = ""
        while True:
            keys = ("start", "open", "skip")
            answer = self._dialogue.ask("set_up", keys, check_health, warnings=warned, refusal=refusal)
            if answer.do == "skip" and answer.text:
                self._dialogue.show("loading")
                raise SkipScene(answer.text)
            if answer.do != "start":
                refusal = arm.open_gripper() if answer.do == "open" else ""
                continue
            # The gripper comes first, or the reset would be photographed with an object still in its jaws.
            if refusal := arm.get_ready():
                continue
            # A doubtful reset takes a second press.
            if warned or not (warned := self._table.check().warnings):
                return self._start(just_checked=not warned)

    def show_activity(self, activity: Movement | Literal["saving"]) -> None:
        self._seconds_shown = 0
        self._dialogue.show(activity, elapsed_s=0, limit_s=self._rules and self._rules.limits.attempt_s)

    def show_frames(self, frames: Mapping[str, Frame], elapsed_s: float | None = None) -> None:
        self._dialogue.live.offer(frames)
        if elapsed_s is not None and int(elapsed_s) != self._seconds_shown:
            self._seconds_shown = int(elapsed_s)
            self._dialogue.channel.update(elapsed_s=self._seconds_shown)

    def judge(self, trial: Trial, recording: Recording) -> Verdict | Void:
        then_home = self._dialogue.phase == "saving" and not recording.stopped
        self.interlock.announce_homing(False)
        self._videos = recording.videos
        codebook, refusal = self._study.manifest.report.vocabulary.codebook, ""
        stages = self._study.manifest.report.stages.get(trial.task, ())
        while True:
            shown: dict[str, Any] = self._evidence(trial, recording) | {
                "stages": stages,
                "then_home": then_home,
                "refusal": refusal,
                "undone": self._details_given.get(self._dialogue.heading["attempt"]),
            }
            answer = self._dialogue.ask("verdict", ("success", *failure_actions(stages), "void"), **shown)
            try:
                given = verdict_from(answer, self._author, trial, recording, codebook, stages)
            except ProctorError as error:
                refusal = str(error)
            else:
                self.interlock.announce_homing(then_home)
                return given

    def finish(self) -> None:
        self.interlock.announce_homing(False)
        self._dialogue.ask("finish", ["finish"], may_leave=False, lifts_stop="lift")

    def close(self, *, as_asked: bool) -> None:
        """An error's own words are for the terminal."""
        self._dialogue.close(as_asked=as_asked, notice="")

    def _hand_over(self, command: Command) -> None:
        """A person who takes control from another browser gives their name, in whichever step they find."""
        with suppress(ValidationError):
            answer = PageAnswer.model_validate(command)
            if answer.do == "sign_in" and answer.text and self._author:
                self._author = self._dialogue.heading["operator"] = answer.text
                self._dialogue.channel.update(operator=answer.text)

    def _start(self, *, just_checked: bool) -> dict[str, float]:
        self._dialogue.heading["notice"] = ""
        self._dialogue.show("starting")
        check = self._table.start(just_checked=just_checked)
        measured = {"reset_mismatch": check.mismatch, "camera_shift_px": check.camera_shift_px}
        metrics = {name: round(value, 3) for name, value in measured.items() if value is not None}
        return metrics | {"reset_warned": float(bool(check.warnings))}

    def _evidence(self, trial: Trial, recording: Recording) -> dict[str, Any]:
        """Only what a verdict needs. Late frames or the guard's interventions could mark out a policy."""
        rules, codebook = self._rules, self._study.manifest.report.vocabulary.codebook
        trace = trace_path(self._study.root, self._dialogue.heading["attempt"])
        came_to_rest_s = recording.frames / self._spec.fps - recording.metrics.get("still_s", 0)
        return {
            "trial": trial.id,
            "instruction": trial.instruction,
            "expected": expected_answer(trial),
            "criteria": list(rules.criteria(trial)) if rules else [],
            "motion": motion_in_words(recording.metrics, trace, self._spec, rules.tolerances)
            if rules
            else [],
            "videos": list(recording.videos),
            "replay_from_s": max(0.0, came_to_rest_s - _LAST_MOMENTS_S),
            "was_stopped": recording.stopped,
            "modes": [code.model_dump() for code in codebook.offered(trial.condition)],
            "precedence": codebook.precedence,
        }

    def _replay(self, camera: str) -> FileResponse:
        if camera not in self._videos:
            raise HTTPException(404, "The attempt being judged has no such video.")
        return file_within(self._study.root, self._videos[camera])


@contextmanager
def open_session_page(
    study: Study, protocol: EvalProtocol, address: Address, tell: Callable[[str], None]
) -> Iterator[tuple[SessionController, str]]:
    """Yields the controller, and the address of its page."""
    controller = SessionController(study, protocol, tell)
    with serve("session", address, *controller.routers) as url:
        try:
            yield controller, url
        except BaseException:
            controller.close(as_asked=False)
            raise
        controller.close(as_asked=True)
