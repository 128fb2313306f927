"""Something in the jaws of the emulated SO-101: it stalls the gripper, which then raises its alarm."""

from unittest.mock import patch

import numpy as np
import pytest

import proctor
from proctor.arm.home import with_home
from proctor.arm.protocol import open_rig
from proctor.core.arm import Observation
from proctor.core.errors import FaultError, StoppedError
from proctor.core.values import parse
from proctor.engine.overrides import resolve
from proctor.robot.direct import DirectSettings
from proctor.robot.live import LiveRig
from tests.clock import ManualClock
from tests.emulators.so101 import HOME, JOINTS
from tests.robot.live.operator import ScriptedOperator, policy_file
from tests.waiting import until

pytestmark = pytest.mark.slow

GRIPPER, OBJECT, OPEN = 5, 30, 60
CARRYING = np.float32([25, -60, 50, 70, 0, 0])


@pytest.fixture
def rig_at(lab):
    """Opens the rig with the gripper's home at the given opening."""
    rigs = []

    def open_with(gripper_home):
        home = dict(zip([f"{joint}.pos" for joint in JOINTS], [*HOME[:GRIPPER], gripper_home], strict=True))
        rigs.append(open_rig(with_home(resolve(lab.overrides), home)))
        return rigs[-1]

    yield open_with
    if any(lab.servos.torque()):
        rigs[-1].close_unmoved()


def grasp(rig, servos):
    """Ends as an attempt that times out does: away from home, and squeezing."""
    rig.open_gripper()
    servos.set_object(OBJECT)

    def squeeze():
        rig.send(CARRYING)
        return rig.observe(()) and rig.alarms.gripper_overloaded

    until(squeeze)
    assert servos.goals()[GRIPPER] < 1


def holds_without_squeezing(servos):
    return [servos.joints()[GRIPPER], servos.goals()[GRIPPER]] == pytest.approx([OBJECT] * 2, abs=1)


@pytest.mark.parametrize("gripper_home", [HOME[GRIPPER], OBJECT + 2, OPEN])
def test_an_object_in_the_jaws_goes_home_with_the_arm_and_only_a_key_lets_it_go(lab, rig_at, gripper_home):
    rig, servos = rig_at(gripper_home), lab.servos
    grasp(rig, servos)
    rig.hold()
    assert holds_without_squeezing(servos)

    rig.reset(None)
    assert rig.at_home
    assert servos.joints()[:GRIPPER] == pytest.approx(HOME[:GRIPPER], abs=1)
    with pytest.raises(FaultError, match="Take out whatever is in its jaws"):
        rig.home_gripper()
    assert holds_without_squeezing(servos)

    rig.open_gripper()
    assert servos.joints()[GRIPPER] > 95
    servos.set_object(None)
    rig.home_gripper()
    rig.confirm_ready()
    assert servos.joints()[GRIPPER] == pytest.approx(gripper_home, abs=1)


@pytest.mark.parametrize("stopped", [False, True])
def test_proctor_never_exits_with_the_gripper_stalled(lab, rig_at, stopped):
    rig = rig_at(HOME[GRIPPER])
    grasp(rig, lab.servos)
    if stopped:
        rig.stop()
    rig.close()

    assert holds_without_squeezing(lab.servos)
    assert lab.is_holding() if stopped else lab.is_parked()


def test_a_gripper_that_stays_dead_after_its_overload_lets_no_attempt_start(lab, rig_at):
    rig = rig_at(HOME[GRIPPER])
    lab.servos.overload("gripper", latched=True)
    rig.reset(None)
    with pytest.raises(FaultError, match="has not moved since its overload"):
        rig.home_gripper()

    lab.servos.heal()
    rig.home_gripper()
    rig.confirm_ready()


def test_a_firm_grasp_and_a_sagging_supply_are_reported_and_decide_nothing(lab):
    # Three joints leave at full speed while the jaws open, and then the jaws shut.
    np.save(lab.folder / "grasp.npy", [[60, -20, 10, 70, 0, OPEN]] * 30 + [[60, -20, 10, 70, 0, 0]] * 120)
    policy = policy_file(lab.folder, "replay", actions=str(lab.folder / "grasp.npy"))
    lab.servos.set_object(OBJECT)
    operator = ScriptedOperator()
    proctor.run(lab.study, [policy], [*lab.overrides, "protocol.time_limit_s=5"], limit=1, judge=operator)

    [attempt] = lab.attempts
    assert (attempt.scored, attempt.verdict.success, attempt.verdict.author_kind) == (True, True, "person")
    assert attempt.recording.gripper_overloads >= 1
    assert attempt.recording.voltage_dips >= 1
    assert lab.is_parked()
    assert holds_without_squeezing(lab.servos)
    report = proctor.report(lab.study, unblind=True).index.read_text()
    assert "With a gripper overload" in report
    assert "With a voltage dip" in report


class SlowToStart:
    """Hardware whose joints jump to each target a tenth of a second after it is written."""

    def __init__(self, joints, clock):
        self.joints, self.clock, self.written = joints, clock, [(-(10**9), np.float32(HOME))]

    def observe(self, cameras):
        obeyed = [targets for at_ns, targets in self.written if at_ns <= self.clock.ns - 10**8]
        return Observation(obeyed[-1], self.clock.ns, {})

    def write(self, targets):
        self.written.append((self.clock.ns, targets))

    def recover(self):
        pass

    def describe(self):
        return {}


def test_a_short_move_is_not_cancelled_before_the_gripper_has_set_out():
    home = dict(zip([f"{joint}.pos" for joint in JOINTS], [*HOME[:GRIPPER], 5], strict=True))
    settings, clock = (
        parse(DirectSettings, with_home(resolve(["rig=so101"]), home).rig.settings, "rig"),
        ManualClock(),
    )
    hardware = SlowToStart(settings.spec.joints, clock)
    LiveRig(settings, hardware, clock).home_gripper()
    assert hardware.written[-1][1][GRIPPER] == 5


def test_after_a_hold_that_failed_opening_the_gripper_moves_no_other_joint():
    settings, clock = parse(DirectSettings, resolve(["rig=so101"]).rig.settings, "rig"), ManualClock()
    hardware = SlowToStart(settings.spec.joints, clock)
    rig = LiveRig(settings, hardware, clock)
    rig.send(np.float32([5, *HOME[1:]]))
    del hardware.written[1:]  # A node that was stopped never obeyed.
    with patch.object(hardware, "observe", side_effect=StoppedError("The arm node was stopped.")):
        rig.hold()
    rig.open_gripper()
    assert {targets[0] for _, targets in hardware.written} == {0}
