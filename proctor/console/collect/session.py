"""A person's demonstrations, stage by stage: set up, take the start pose, record, then keep or drop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from proctor.arm.operator import EarlyEnd
from proctor.arm.protocol import ArmRules
from proctor.arm.reset_check.checker import ResetChecker
from proctor.collection.dataset import Collection, Fate, Remarks, read_remarks
from proctor.collection.queue import DemoQueue
from proctor.collection.teleop import LeaderTeleop
from proctor.console.channel import Command
from proctor.console.collect.benches import TeleopRig, TwinTeleopRig
from proctor.console.collect.desk import CollectController
from proctor.console.collect.taking import DemoRecorder, TeleopMonitor
from proctor.console.live_view import LiveView
from proctor.console.page_data import expected_answer
from proctor.core.arm import Observation
from proctor.core.errors import FaultError, StoppedError, UnsafeActionError
from proctor.core.tabletop import Scene
from proctor.datasets.staged import video_file
from proctor.engine.engine import Engine, InProcessExecutor
from proctor.engine.protocol import Job, Outcome
from proctor.robot.live import LiveRig
from proctor.study.records import Trial

_FATES: dict[str, Fate] = {"go": "kept", "redo": "redone", "discard": "discarded"}
_LONGEST_POSITIONING_S = 300


class QuitError(Exception):
    """The person has had enough for today."""


@dataclass
class TeleopSession:
    collection: Collection
    syllabus: DemoQueue
    rules: ArmRules
    bench: TeleopRig
    desk: CollectController
    live: LiveView
    table: ResetChecker

    def run(self, limit: int | None, on_kept: Callable[[int], None]) -> None:
        collection = self.collection
        before, trouble = len(collection.kept), ""
        try:
            while limit is None or len(collection.kept) - before < limit:
                if collection.undecided:
                    trouble = self._review(*collection.undecided[0])
                    on_kept(len(collection.kept) - before)
                elif (trial := self.syllabus.next()) is None:
                    return
                elif trouble:
                    self._ask("held", trial, "open", go_resumes=True, why=trouble)
                    trouble = ""
                else:
                    trouble = self._demonstrate(trial)
        except QuitError:
            return

    def _demonstrate(self, trial: Trial) -> str:
        """Leaves its episode undecided. Returns what went wrong, if anything did."""
        try:
            before = self._set_up(trial)
            return self._record(trial, before) if before else ""
        except (FaultError, StoppedError, UnsafeActionError) as error:
            return str(error)
        finally:
            self.bench.rig.hold()

    def _set_up(self, trial: Trial) -> Remarks | None:
        """None if the person would rather do another."""
        scene, free = self.syllabus.scene(trial), self.syllabus.free
        self.desk.begin(self._state("homing", trial))
        self.bench.prepare(scene, self.rules.start_pose(trial))
        if not self._on_twin:
            self.bench.glance()
            drawn: Scene | None = None if free and not self.bench.rig.spec.simulated else scene
            self.table.show(drawn, key=trial.family, words=trial.tags.get("scene", ""))
        above = self.bench.from_above(self.bench.rig.observe(()))
        warned: tuple[str, ...] = ()
        while True:
            command = self._ask(
                "set_up", trial, "discard", "choose", "open", go_resumes=True, above=above, warnings=warned
            )
            if command["do"] == "choose":
                self.syllabus.task = str(command.get("task"))
            elif command["do"] == "discard":
                self.collection.decide(self.collection.start(self.bench.by, trial), "discarded", "Put off.")
            elif not isinstance(rig := self.bench.rig, LiveRig):
                return Remarks()
            else:
                self.desk.begin(self._state("gripper", trial))
                rig.home_gripper()
                if warned or not (warned := self.table.check().warnings):
                    check = self.table.start()
                    return Remarks(warnings=check.warnings, measured={"table": check.model_dump(mode="json")})
                continue
            return None

    def _record(self, trial: Trial, before: Remarks) -> str:
        steering, limit_s = self.bench.steering(), self.rules.limits.attempt_s
        if isinstance(steering, LeaderTeleop) and not self._take_start_pose(trial, steering):
            return ""
        judged = self._on_twin and not self.syllabus.free
        referee = self.rules.referee(cast(TwinTeleopRig, self.bench).twin, trial) if judged else EarlyEnd()
        attendant = TeleopMonitor(self.desk, self.bench, self.live, referee.watch)
        self.desk.begin(self._state("recording", trial, limit_s=limit_s, elapsed_s=0), *_FATES)
        engine = Engine(self.collection, [(self.bench.by, trial)])
        commit = engine.step(InProcessExecutor(DemoRecorder(attendant, steering, referee, limit_s, before)))
        assert commit
        if commit.outcome.void:
            return commit.void_reason
        if attendant.answer and attendant.answer["do"] != "go":
            self.collection.decide(self.collection.undecided[-1][0], _FATES[attendant.answer["do"]])
            return commit.outcome.halt
        return ""

    def _take_start_pose(self, trial: Trial, follower: LeaderTeleop) -> bool:
        """A leader that was waiting at home, as it should be for this start, needs no second key."""
        joined = False

        def is_ready(observation: Observation) -> bool:
            nonlocal joined
            just_joined, joined = follower.joined and not joined, joined or follower.joined
            at_home = follower.home_offset <= self.rules.tolerances.home
            if just_joined and at_home and "start_words" not in trial.tags:
                return True
            if just_joined:
                self.desk.begin(self._state("positioning", trial), "go", "redo")
            return False

        self.desk.begin(self._state("joining", trial), "redo")
        attendant = TeleopMonitor(self.desk, self.bench, self.live, is_ready)
        rollout = attendant.run(follower, _LONGEST_POSITIONING_S)
        if rollout.ended_by:
            raise rollout.ended_by
        if attendant.answer:
            return bool(attendant.answer["do"] == "go")
        return rollout.duration_s < _LONGEST_POSITIONING_S - 1

    def _review(self, job: Job, outcome: Outcome) -> str:
        """Returns what cut the episode short, if anything did."""
        remarks = read_remarks(job) or Remarks()
        videos = {
            camera: video_file(job.episode_folder, camera).relative_to(self.collection.root).as_posix()
            for camera in self.bench.rig.spec.cameras
        }
        command = self._ask(
            "review",
            job.trial,
            *_FATES,
            videos=videos,
            duration_s=outcome.recording.duration_s if outcome.recording else 0,
            passed=remarks.passed,
            warnings=remarks.warnings,
        )
        self.collection.decide(job, _FATES[command["do"]])
        return outcome.halt

    def _ask(self, name: str, trial: Trial, *offered: str, go_resumes: bool = False, **more: Any) -> Command:
        while True:
            self.desk.begin(self._state(name, trial, **more), "go", "quit", *offered, go_resumes=go_resumes)
            command = self.desk.wait(lambda: self.desk.channel.update(problem=self.bench.glance()))
            if command["do"] == "quit":
                raise QuitError
            if command["do"] != "open":
                return command
            more |= {"refusal": self._open_gripper(trial), "stopped": self._is_stopped}

    def _open_gripper(self, trial: Trial) -> str:
        """Returns what went wrong, if anything did. The rest of a stopped arm stays stopped."""
        if not isinstance(rig := self.bench.rig, LiveRig):
            return ""
        was_stopped = rig.stopped
        self.desk.begin(self._state("gripper", trial))
        rig.resume()
        try:
            rig.open_gripper()
        except (FaultError, StoppedError, UnsafeActionError) as error:
            return str(error)
        finally:
            if was_stopped:
                LiveRig.stop(rig)  # Only here. A ROS arm node that was restarted must not be stopped again.
        return ""

    @property
    def _is_stopped(self) -> bool:
        return isinstance(self.bench.rig, LiveRig) and self.bench.rig.stopped

    @property
    def _on_twin(self) -> bool:
        return self.bench.rig.spec.has_truth

    def _state(self, name: str, trial: Trial, **more: Any) -> dict[str, Any]:
        shown = ("cell", "object", "start_words")
        return {
            "stage": name,
            "twin": self._on_twin,
            "cameras": list(self.bench.rig.spec.cameras),
            "kept": len(self.collection.kept),
            "planned": len(self.collection.plan.trials),
            "trial": trial.model_dump(include={"id", "task", "condition", "instruction"})
            | {tag: trial.tags.get(tag, "") for tag in shown}
            | {"answer": expected_answer(trial)},
            **more,
        }
