"""Whole studies with rig=so101: LeRobot's driver on emulated servos, and cameras that play files."""

import json
import time
from contextlib import ExitStack, contextmanager

import h5py
import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.study.folder import Study
from tests.emulators.so101 import HOME
from tests.robot.cameras.sources import SERIAL, frozen
from tests.robot.live.operator import ScriptedOperator, policy_file

pytestmark = pytest.mark.slow


def end(controls):
    controls.end()


def test_the_arm_homes_slowly_runs_records_and_parks_before_it_is_released(lab, stock):
    lab.servos.set_pose([-30, *HOME[1:]])
    at_set_up = []
    operator = ScriptedOperator(
        lab.once_moving(end), on_set_up=lambda _: at_set_up.append(lab.servos.joints())
    )
    lab.run(operator, "rig.safety.slow_speed_per_s=45", "rig.spec.joints.0.home=0")

    assert at_set_up[0] == pytest.approx(HOME, abs=1)
    pans = [
        w.value for w in lab.servos.writes() if (w.joint, w.register) == ("shoulder_pan", "goal_position")
    ]
    assert np.diff(pans[:20]).max() * 360 / 4095 == pytest.approx(45 / 30, abs=0.15)
    assert lab.is_parked()
    [attempt] = lab.attempts
    assert attempt.verdict.author_kind == "person"
    assert len(stock(lab.study / "episodes")) == attempt.recording.frames
    with h5py.File(lab.study / "traces" / "attempt-000001.h5") as trace:
        rig = trace.attrs["rig"]
    assert json.loads(rig)["config"]["safety"]["slow_speed_per_s"] == 45
    assert json.dumps(json.loads(lab.servos.calibration_file.read_text())["gripper"]) in rig
    assert SERIAL in rig


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        ("frozen camera", "Camera 'wrist' froze"),
        ("lost packets", "packets in a row were lost"),
        ("vanished port", "usb-follower"),
        ("hung policy", "no reply within"),
    ],
)
def test_a_fault_leaves_the_arm_holding_voids_the_attempt_and_the_study_goes_on(lab, mishap, reason):
    broken, trigger, holding = ExitStack(), lab.folder / "hang", []
    cause, cure = {
        "frozen camera": (lambda: broken.enter_context(frozen(lab.video)), broken.close),
        "lost packets": (lab.servos.drop_all, lab.servos.heal),
        "vanished port": (lab.servos.unplug, lab.servos.replug),
        "hung policy": (trigger.touch, lambda: None),
    }[mishap]

    class Mender(ScriptedOperator):
        @contextmanager
        def watching(self, controls):
            with super().watching(controls):
                yield
            if controls.end and not holding:
                holding.append(lab.is_holding())
                cure()

    operator = Mender(lab.once_moving(lambda _: cause()), lab.once_moving(end))
    lab.run(operator, limit=2, hang_once_if_present=str(trigger), deadline_s=3)

    void, retry = lab.attempts
    assert holding == [True]
    assert void.void.cause == "fault"
    assert reason in void.void.reason
    assert (lab.study / void.recording.videos["middle"]).exists()
    assert (retry.trial, retry.scored) == (void.trial, True)
    assert lab.is_parked()


def test_an_overload_that_the_policy_caused_is_its_failure(lab):
    operator = ScriptedOperator(lab.once_moving(lambda _: lab.servos.overload("shoulder_pan")))
    lab.run(operator)
    [attempt] = lab.attempts

    assert (attempt.scored, attempt.verdict.success, operator.judged) == (True, False, [])
    assert "shoulder_pan" in attempt.verdict.note


def test_a_stop_takes_effect_within_two_ticks_and_the_arm_keeps_its_torque(lab):
    stopped_ns = []

    def stop(controls):
        controls.stop()
        stopped_ns.append(time.monotonic_ns())

    with pytest.raises(ProctorError, match="was stopped, and holds"):
        lab.run(ScriptedOperator(lab.once_moving(stop)), limit=3)

    later = [w for w in lab.servos.writes() if w.joint == "shoulder_pan" and w.time_ns > stopped_ns[0]]
    # At most one tick that was already under way, then the hold.
    assert 1 <= len(later) <= 2
    assert lab.is_holding()
    [attempt] = lab.attempts
    assert (attempt.recording.stopped, attempt.scored) == (True, True)


def test_an_arm_that_was_moved_after_homing_does_not_start_and_costs_no_retry(lab):
    def knock(trial):
        if len(lab.attempts) == 1:
            lab.servos.block("wrist_roll")
            lab.servos.set_pose([*HOME[:4], 30, HOME[5]])

    def notice(progress):
        shown.append(progress.notice)
        lab.servos.heal()

    shown, operator = [], ScriptedOperator(lambda _: None, lab.once_moving(end), on_set_up=knock)
    proctor.run(
        lab.study,
        [policy_file(lab.folder, "sweep")],
        lab.overrides,
        limit=2,
        judge=operator,
        on_progress=notice,
    )

    assert "wrist_roll.pos is at 30.0, not 0.0" in " ".join(shown)
    assert [attempt.scored for attempt in lab.attempts] == [False, True]
    assert not Study.open(lab.study).snapshot().retries_used


def test_a_policy_in_degrees_on_a_normalised_rig_moves_nothing(lab):
    lab.overrides[0] = "rig=so101_normalised"
    with pytest.raises(ProctorError, match=r"Its units are degrees.*the rig's are normalised"):
        lab.run(ScriptedOperator())
    assert lab.servos.packets() == 0


def test_a_misspelt_joint_to_park_is_refused_before_the_arm_is_opened(lab):
    misspelt, told = "+rig.safety.park={elbow:90}", "Unknown joint in rig.safety.park 'elbow'"
    with pytest.raises(ProctorError, match=told):
        lab.run(ScriptedOperator(), misspelt)
    findings = proctor.doctor([], [*lab.overrides, misspelt], study=lab.folder / "another").findings
    assert [finding.level for finding in findings if told in finding.text] == ["problem"]
    assert lab.servos.packets() == 0


def test_a_camera_that_the_spec_lacks_is_pointed_out(lab):
    notices, spare = [], f"+rig.cameras.top={{kind:usb,device:{lab.video}}}"
    policies = [policy_file(lab.folder)]
    overrides, show = [*lab.overrides, spare], lambda progress: notices.append(progress.notice)
    proctor.run(lab.study, policies, overrides, limit=0, judge=ScriptedOperator(), on_progress=show)
    assert [notice[:12] for notice in notices if "not under rig.spec.cameras" in notice] == ["Camera 'top'"]


def test_a_live_rig_cannot_be_passed_off_as_the_twin(lab):
    with pytest.raises(ProctorError, match="Leave it at its default"):
        proctor.plan(lab.study, [], [*lab.overrides, "rig.spec.simulated=true", "rig.spec.live=false"])
    assert lab.servos.joints() == pytest.approx(HOME, abs=0.5)


def test_an_exception_parks_the_arm(lab):
    def fail(trial):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        lab.run(ScriptedOperator(on_set_up=fail))
    assert lab.is_parked()
