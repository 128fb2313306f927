from contextlib import closing

import pytest

from proctor.core.errors import FaultError, ProctorError
from proctor.robot.arms import open_leader
from proctor.robot.teleop import LeaderMover
from tests.emulators.so101 import EmulatedArm
from tests.robot.arms.helpers import DEGREES, NORMALISED, RAISED

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("spec", "roll"), [(DEGREES, -60), (NORMALISED, -35.6)])
def test_a_leader_stays_limp_and_reads_in_the_specs_units(leader_servos, spec, roll):
    with closing(open_leader(leader_servos.settings, spec)) as leader:
        leader_servos.set_pose(RAISED)
        assert leader.read().joints[4:] == pytest.approx([roll, 50], abs=0.1)
        assert not any(leader_servos.torque())


def test_a_leader_outside_its_range_gets_no_torque_though_its_reading_is_clamped(leader_servos):
    with closing(open_leader(leader_servos.settings, NORMALISED)) as leader:
        mover = LeaderMover(leader, 1, 6)
        for pan, holds in ((150, False), (0, True)):
            leader_servos.set_pose([pan, *RAISED[1:]])
            assert abs(leader.read().joints[0]) <= 100
            mover.start()
            assert (mover.holding, any(leader_servos.torque())) == (holds, holds)


def test_a_leader_comes_back_after_a_replug(leader_servos):
    with closing(open_leader(leader_servos.settings, DEGREES)) as leader:
        leader_servos.unplug()
        for _ in range(2):
            with pytest.raises(FaultError, match="port"):
                leader.read()
        leader_servos.replug()
        leader_servos.set_pose(RAISED)
        assert leader.read().joints == pytest.approx(RAISED, abs=0.1)


@pytest.mark.parametrize(("pan", "holds"), [(0, True), (150, False)])
def test_a_leader_that_holds_itself_up_still_does_after_a_replug(leader_servos, pan, holds):
    def replug():
        leader_servos.unplug()
        with pytest.raises(FaultError, match="port"):
            leader.read()
        leader_servos.replug()
        leader_servos.set_register("shoulder_pan", "torque_enable", 0)  # It lost its power too, and swung.
        leader_servos.set_pose(pose)
        leader.read()

    pose = [pan, *RAISED[1:]]
    with closing(open_leader(leader_servos.settings, DEGREES)) as leader:
        leader_servos.set_pose(RAISED)
        (mover := LeaderMover(leader, 1, 6)).start()
        replug()
        assert list(leader_servos.torque()) == [holds] * 6
        if holds:
            assert leader_servos.goals() == pytest.approx(pose, abs=0.2)
        mover.release()
        replug()
        assert not any(leader_servos.torque())


def test_a_holding_follower_on_the_leaders_port_is_not_dropped(leader_servos, tmp_path):
    with EmulatedArm(tmp_path, holding=True) as follower:
        with pytest.raises(ProctorError, match=r"swap ports.*--teleop\.type=so101_leader"):
            open_leader(leader_servos.settings | {"port": str(follower.port)}, DEGREES)
        assert follower.writes() == []
