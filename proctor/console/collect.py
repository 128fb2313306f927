"""The collecting page, at which a person demonstrates and reviews each take."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import ValidationError

from proctor.arm.operator import SupervisedArm
from proctor.arm.reset_check.checker import ResetChecker
from proctor.arm.reset_check.overlay import MAT
from proctor.collection.dataset import Collection, Fate, Remarks, TakeDecision, read_remarks
from proctor.collection.queue import DemoQueue
from proctor.collection.session import Key, TeleopPhase
from proctor.collection.teleop import Axes
from proctor.collection.teleop_rigs import TeleopRig, TwinTeleopRig
from proctor.console.channel import Command
from proctor.console.dialogue import Dialogue, PageWords
from proctor.console.page_data import expected_answer
from proctor.console.server import file_within
from proctor.console.table import table_router
from proctor.core.arm import Observation
from proctor.core.clock import NS_PER_S
from proctor.core.tabletop import Scene
from proctor.datasets import layout
from proctor.datasets.staged import video_file
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.protocol import Job, Outcome
from proctor.robot.interlock import Movement
from proctor.study.records import Trial

_FATES: dict[str, Fate] = {"go": "kept", "redo": "redone", "discard": "discarded"}
_PRESSES: dict[str, Key] = {
    **_FATES,
    "pause": "pause",
    "correct": "correct",
    "hand_back": "hand_back",
    "quit": "leave",
}
_KEYS = {
    "joining": ["redo"],
    "positioning": ["go", "redo"],
    "recording": list(_FATES),
    "policy": [*_FATES, "pause"],
    "aligning": ["go"],
    "paused": [*_FATES, "correct", "hand_back"],
    "correcting": [*_FATES, "hand_back"],
}
_DEMONSTRATIONS = {key: TakeDecision(fate) for key, fate in _FATES.items()}
_ATTEMPTS = {
    "success": TakeDecision("kept", success=True),
    "failure": TakeDecision("kept", success=False),
    "redo": TakeDecision("redone"),
    "discard": TakeDecision("discarded"),
}
_TICKS_PER_UPDATE = 2


class CollectController:
    """The `TeleopUI` behind the collecting page."""

    _teleop: TeleopRig
    _trial: Trial

    def __init__(self, collection: Collection, queue: DemoQueue, config: StudyConfig) -> None:
        self._collection, self._queue, self._spec = collection, queue, rig_spec(config)
        words = PageWords(phase="stage", go_home="go", leave="quit")
        self.dialogue = dialogue = Dialogue(config.runtime.page_silence_s, words)
        self.interlock = dialogue.interlock
        self._table = ResetChecker(collection.root / layout.TABLE, self._spec, dialogue.live.newest)
        self._started_ns = self._ticks = 0
        dialogue.heading = {
            "twin": self._spec.has_truth,
            "cameras": list(self._spec.cameras),
            "takeover": collection.plan.takeover,
            "mat": MAT,
        } | self._counts()
        own = APIRouter()
        own.add_api_route("/coverage", queue.coverage)
        own.add_api_route("/video", self._video)
        channel = dialogue.channel
        self.routers = (channel.router, dialogue.live.router, table_router(self._table, channel), own)

    def connect(self, teleop: TeleopRig) -> None:
        """Once the rig is open."""
        self._teleop, teleop.rig.viewer = teleop, self.dialogue.live.offer
        self.dialogue.on_input = self._steer
        self.dialogue.heading["leader_moves"] = teleop.leader_mover is not None

    def show_trial(self, trial: Trial) -> None:
        self._trial = trial
        shown = trial.model_dump(include={"id", "task", "condition", "instruction"})
        tags = {tag: trial.tags.get(tag, "") for tag in ("cell", "object", "start_words")}
        # The twin builds a planned scene, but not one that a lab has described in its own words.
        scene = "" if "goal" in trial.setup else trial.tags.get("scene", "")
        words = {"answer": expected_answer(trial), "scene": scene}
        self.dialogue.heading |= self._counts() | {"trial": shown | tags | words}

    def show_movement(self, movement: Movement) -> None:
        if movement == "parking":
            self.dialogue.heading = self._counts()
        if movement != "rollout":  # It has phases of its own.
            self.dialogue.show("gripper" if movement in ("opening", "starting") else movement)

    def confirm_homing(self, arm: SupervisedArm, trouble: str) -> None:
        self.dialogue.confirm_homing(
            arm, self._teleop.check_health, why=trouble, leader_holds=self._leader_holds
        )

    def set_up_scene(self, scene: Scene | None, arm: SupervisedArm) -> Remarks | Literal["discarded"] | None:
        def check_health() -> str:
            arm.raise_if_stopped()
            return self._teleop.check_health()

        if not self._spec.has_truth:
            arm.check_health()
            drawn = None if self._queue.free and not self._spec.simulated else scene
            self._table.show(drawn, key=self._trial.family, words=self._trial.tags.get("scene", ""))
        above = self._teleop.from_above(arm.rig.observe(())) if self._spec.has_truth else None
        warned: tuple[str, ...] = ()
        refusal = ""
        last = max(self._collection.episodes, default=None)
        keys = ["go", "discard", "choose", "open", *([] if last is None else ["withdraw"])]
        while True:
            answer = self.dialogue.ask(
                "set_up", keys, check_health, above=above, warnings=warned, refusal=refusal, last_episode=last
            )
            if answer.do == "withdraw":
                self._queue.withdraw_last()
                return None
            if answer.do == "discard":
                return "discarded"
            if answer.do == "choose":
                self._queue.task = answer.task or ""
                return None
            if self._spec.has_truth and answer.do == "go":
                return Remarks()
            refusal = arm.open_gripper() if answer.do == "open" else arm.get_ready()
            # A doubtful reset takes a second press.
            if answer.do == "go" and not refusal and (warned or not (warned := self._table.check().warnings)):
                check = self._table.start()
                return Remarks(warnings=check.warnings, measured={"table": check.model_dump(mode="json")})

    def show_teleop(self, phase: TeleopPhase, limit_s: float) -> None:
        self._ticks = 0
        self.dialogue.show(
            phase, [*_KEYS[phase], "quit"], limit_s=limit_s, elapsed_s=0, leader_holds=self._leader_holds
        )

    def show_tick(self, observation: Observation) -> Key | None:
        self.dialogue.live.offer(observation.frames)
        if not self._ticks:
            self._started_ns = observation.captured_ns
        if self._ticks % _TICKS_PER_UPDATE == 0:
            elapsed_s = round((observation.captured_ns - self._started_ns) / NS_PER_S, 2)
            self.dialogue.channel.update(elapsed_s=elapsed_s, above=self._teleop.from_above(observation))
        self._ticks += 1
        answer = self.dialogue.poll()
        return _PRESSES[answer.do] if answer else None

    def show_leader(self, offsets: Mapping[str, int] | None) -> None:
        self.dialogue.channel.update(offsets=offsets)

    def review(self, job: Job, outcome: Outcome) -> TakeDecision:
        remarks = read_remarks(job) or Remarks()
        decisions = _ATTEMPTS if self._collection.plan.takeover else _DEMONSTRATIONS
        videos = {
            camera: video_file(job.episode_folder, camera).relative_to(self._collection.root).as_posix()
            for camera in self._spec.cameras
        }
        answer = self.dialogue.ask(
            "review",
            decisions,
            self._teleop.check_health,
            videos=videos,
            duration_s=outcome.recording.duration_s if outcome.recording else 0,
            passed=remarks.passed,
            warnings=remarks.warnings,
            takeovers=remarks.measured.get("takeovers"),
            leader_holds=self._leader_holds,
        )
        return decisions[answer.do]

    def close(self, warnings: list[str], *, as_asked: bool) -> None:
        self.dialogue.heading = self._counts()
        self.dialogue.close(warnings=warnings, as_asked=as_asked)

    @property
    def _leader_holds(self) -> bool:
        return self._teleop.leader_mover is not None and self._teleop.leader_mover.holding

    def _counts(self) -> dict[str, Any]:
        """`episode` is the `episode_index` that the next take gets, if it is kept."""
        collection = self._collection
        kept, planned = len(collection.kept), len(collection.plan.trials)
        return {"kept": kept, "planned": planned, "episode": len(collection.saved)}

    def _steer(self, command: Command) -> None:
        """On a live rig only the leader arm steers."""
        if not isinstance(self._teleop, TwinTeleopRig):
            return
        if command["do"] == "home":
            self._teleop.jog.go_home()
        elif command["do"] == "steer":
            with suppress(ValidationError):
                self._teleop.jog.push(Axes.model_validate(command.get("axes")))

    def _video(self, path: str) -> FileResponse:
        return file_within(self._collection.root, path)
