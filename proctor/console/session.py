"""The trial session: the page at which a person builds scenes, watches the arm and gives verdicts."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from proctor.arm.home import HomeQuestion, Pose
from proctor.arm.motion import Tolerances, home_offsets, travels
from proctor.arm.operator import Controls, Leave, Movement, SessionStatus, SkipScene, WaitingArm
from proctor.arm.protocol import ArmProtocol
from proctor.arm.reset_check.checker import ResetChecker
from proctor.arm.rollout import MEASURED_JOINTS
from proctor.console.dialogue import Dialogue, PageAnswer
from proctor.console.live_view import LiveView
from proctor.console.page_data import chosen_pose, expected_answer, home_state
from proctor.console.server import Address, file_within, serve
from proctor.console.table import table_router
from proctor.core.arm import Frame, RigSpec, is_gripper
from proctor.core.errors import ProctorError, StoppedError
from proctor.datasets.traces import read_array
from proctor.engine.config import rig_spec
from proctor.engine.protocol import EvalProtocol
from proctor.study.codebook import Codebook
from proctor.study.folder import Study
from proctor.study.records import OperatorDecision, Recording, Skip, Trial, Verdict, Void
from proctor.study.trajectory import trace_path

_SIGNS = {"degrees": "°", "percent": "%"}

_LAST_MOMENTS_S = 5
"""The replay begins this long before the arm came to rest, where most verdicts are decided."""


def verdict_from(
    answer: PageAnswer, author: str, trial: Trial, recording: Recording, codebook: Codebook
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
    furthest = spec.joints[travels(path).argmax()]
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


class SessionController:
    def __init__(self, study: Study, protocol: EvalProtocol) -> None:
        self._study, self._spec = study, rig_spec(protocol.config)
        self._rules = protocol.arm_rules() if isinstance(protocol, ArmProtocol) else None
        self._dialogue = Dialogue(protocol.config.runtime.page_silence_s)
        self._live = LiveView()
        self._table = ResetChecker(study.root / "table", self._spec, self._live.newest)
        self._videos: Mapping[str, str] = {}
        self._author = ""
        self._expects_homing = False
        self._seconds_shown = 0
        self._dialogue.heading = {
            "study": study.root.resolve().name,
            "created_at": study.manifest.created_at,
            "cameras": list(self._spec.cameras),
            "table_camera": self._table.camera,
            "has_arm": not self._spec.has_truth,
        }
        self._dialogue.show("loading")
        replay = APIRouter()
        replay.add_api_route("/replay", self._replay)
        channel = self._dialogue.channel
        self.routers = (channel.router, self._live.router, table_router(self._table, channel), replay)

    @property
    def stopped(self) -> bool:
        return self._dialogue.interlock.stopped

    def show_status(self, status: SessionStatus) -> None:
        last = status.last_decision
        self._dialogue.heading |= {
            "scored": status.scored,
            "remaining": status.remaining,
            "left_s": status.left_s,
            "attempt": status.attempt,
            "left_in_scene": status.left_in_scene,
            "notice": status.notice,
            "undo": decision_in_words(last) if last and self._author else None,
        }

    def sign_in(self) -> str:
        while not self._author:
            self._author = self._dialogue.ask("sign_in", ("sign_in",), None).text
        self._dialogue.heading["operator"] = self._author
        self._dialogue.show("loading")
        return self._author

    def choose_home(self, question: HomeQuestion) -> Pose:
        """Raises `Leave` if the person would rather pose the arm first."""
        self.sign_in()
        rig, pose = question.rig, None
        rig.viewer = self.see
        try:
            while pose is None:
                shown = home_state(question)
                answer = self._ask_at_the_arm("choose_home", ("choose", "leave"), rig.glance, **shown)
                pose = chosen_pose(question, answer.text)
        except Leave:
            self._dialogue.interlock.lift_the_stop()  # The arm is left as it was found, not holding.
            raise
        self._dialogue.show("loading")
        return pose

    def clear_to_home(self, arm: WaitingArm, *, at_home: bool, trouble: str) -> None:
        """The verdict's key says that the arm will go home. After anything else, hands may be in its way."""
        expected, self._expects_homing = self._expects_homing, False
        if not (trouble or self.stopped or not (at_home or expected)):
            return
        refusal = ""
        while True:
            answer = self._ask_at_the_arm(
                "held", ("home", "open", "leave"), arm.glance, trouble=trouble, refusal=refusal
            )
            if answer.do == "home":
                return
            refusal = arm.open_gripper()

    def build(self, trial: Trial, arm: WaitingArm) -> dict[str, float]:
        def glance() -> str:
            if self.stopped:
                raise StoppedError("The arm was stopped.")
            return arm.glance()

        arm.glance()
        scene = self._rules.scene(trial) if self._rules else None
        self._table.show(scene, key=trial.family or trial.id, words=trial.tags.get("scene", ""))
        self._dialogue.heading |= {"trial": trial.id, "instruction": trial.instruction}
        warned: tuple[str, ...] = ()
        refusal = ""
        while True:
            answer = self._ask_at_the_arm(
                "set_up", ("start", "open", "skip", "leave"), glance, warnings=warned, refusal=refusal
            )
            if answer.do == "skip" and answer.text:
                self._dialogue.show("loading")
                raise SkipScene(answer.text)
            if answer.do != "start":
                refusal = arm.open_gripper() if answer.do == "open" else ""
                continue
            # The gripper comes first, or the reset would be photographed with an object still in its jaws.
            problem = arm.glance() or arm.home_gripper() or arm.glance()
            if refusal := problem and f"It did not start. {problem}":
                continue
            # A doubtful reset takes a second press.
            if warned or not (warned := self._table.check().warnings):
                return self._start(just_checked=not warned)

    @contextmanager
    def attending(
        self, movement: Movement, controls: Controls, interrupt: Callable[[str], None]
    ) -> Iterator[None]:
        """Parking needs no page: an arm left under torque for the night is the greater risk."""
        self._seconds_shown = 0
        with self._dialogue.interlock.guarding(
            controls, None if movement == "parking" else interrupt, only_the_gripper=movement == "opening"
        ):
            limit_s = self._rules.limits.attempt_s if self._rules else None
            self._dialogue.show(movement, elapsed_s=0, limit_s=limit_s)
            yield
        if movement == "rollout":
            self._dialogue.show("saving")

    def see(self, frames: Mapping[str, Frame], elapsed_s: float | None = None) -> None:
        self._live.offer(frames)
        if elapsed_s is not None and int(elapsed_s) != self._seconds_shown:
            self._seconds_shown = int(elapsed_s)
            self._dialogue.channel.update(elapsed_s=self._seconds_shown)

    def judge(self, trial: Trial, recording: Recording) -> Verdict | Void:
        then_home = self._dialogue.phase == "saving" and not recording.stopped
        self._expects_homing, self._videos = False, recording.videos
        codebook, refusal = self._study.manifest.report.vocabulary.codebook, ""
        while True:
            shown = self._evidence(trial, recording) | {"then_home": then_home, "refusal": refusal}
            answer = self._dialogue.ask("verdict", ("success", "failure", "void", "leave"), None, **shown)
            try:
                given = verdict_from(answer, self._author, trial, recording, codebook)
            except ProctorError as error:
                refusal = str(error)
            else:
                self._expects_homing = then_home
                return given

    def finish(self) -> None:
        self._expects_homing = False
        self._dialogue.ask("finish", ("finish",), None)

    def close(self, *, as_asked: bool) -> None:
        """An error's own words are for the terminal."""
        self._dialogue.show("closed", closed=True, as_asked=as_asked, notice="")
        self._dialogue.channel.flush()

    def _ask_at_the_arm(
        self, phase: str, accepted: tuple[str, ...], glance: Callable[[], str], **details: Any
    ) -> PageAnswer:
        """Keeps the cameras fresh while it waits, and shows what is wrong with the rig."""
        shown = ""

        def look() -> None:
            nonlocal shown
            if (problem := glance()) != shown:
                self._dialogue.channel.update(problem=(shown := problem))

        return self._dialogue.ask(phase, accepted, look, **details)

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
    study: Study, protocol: EvalProtocol, address: Address
) -> Iterator[tuple[SessionController, str]]:
    """Yields the attendant, and the address of its page."""
    desk = SessionController(study, protocol)
    with serve("session", address, *desk.routers) as url:
        try:
            yield desk, url
        except BaseException:
            desk.close(as_asked=False)
            raise
        desk.close(as_asked=True)
