import numpy as np
import pytest

from proctor.collection.teleop import Axes, JogTeleop
from proctor.robot.guard import Guard
from tests.sim.tabletop.bench import scene, twin


class Joystick:
    def __init__(self):
        self.rig = twin()
        self.rig.reset(scene())
        self.jogger, self.guard = JogTeleop(self.rig), Guard(self.rig.spec, self.rig.spec.home)

    def wait(self, ticks):
        for _ in range(ticks):
            self.rig.send(self.guard.admit(self.jogger.next(self.rig.observe(()), self.guard.last_sent)))
            self.rig.sleep_until(self.rig.now_ns() + 10**9 // 30)
        return self.rig.truth().grip_m

    def push(self, ticks, **axes):
        self.jogger.push(Axes(**axes))
        self.wait(ticks)
        self.jogger.push(Axes())
        return self.wait(15)


@pytest.mark.parametrize("axis", ["x", "y", "z"])
def test_the_hand_goes_straight_and_a_tap_between_two_ticks_counts(axis):
    stick, along = Joystick(), np.eye(3)["xyz".index(axis)]
    start = stick.push(20, x=0.5, z=-1)
    pushed = stick.push(12, **{axis: 1})
    assert pushed - start == pytest.approx(0.023 * along, abs=0.004)
    assert 0.0003 < (stick.push(0, **{axis: 1}) - pushed) @ along < 0.002


@pytest.mark.parametrize("seed", range(4))
def test_no_pushing_troubles_the_guard_or_keeps_the_arm_from_home(seed):
    stick, rng = Joystick(), np.random.default_rng(seed)
    for _ in range(12):
        pushes = dict(zip(Axes.model_fields, rng.integers(-1, 2, 5).tolist(), strict=True))
        assert stick.push(rng.integers(1, 70), **pushes)[2] > 0
    stick.jogger.go_home()
    stick.wait(120)
    assert stick.guard.interventions == 0
    assert stick.rig.observe(()).joints == pytest.approx(stick.rig.spec.home, abs=1)
