"""What stands between the policies, the twin and a person who watches them."""

import logging
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from proctor.arm.blinding import blinded_handles
from proctor.arm.motion import Tolerances, measure_motion
from proctor.arm.operator import EarlyEnd
from proctor.arm.paced_twin import PacedTwin
from proctor.arm.rollout import TimeLimits, roll_out
from proctor.arm.tabletop.goals import Criteria
from proctor.arm.tabletop.success_detector import JointMonitor
from proctor.core.arm import EpisodeContext, Observation
from proctor.core.errors import FaultError, PolicyFaultError, ProctorError, StoppedError
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.handles import LocalPolicy
from proctor.sim.tabletop.rig import TwinRig
from tests.clock import ManualClock
from tests.shipped import shipped, twin_spec

SPEC = twin_spec()
BRIEFING = EpisodeContext("Wave.", seed=0)
TICK_NS = 10**9 // 30


class Talker:
    def __init__(self, clock, reset_ns):
        self.clock, self.reset_ns = clock, reset_ns

    def reset(self, briefing):
        print("Resetting alpha")
        print("Resetting alpha", file=sys.stderr)
        logging.getLogger(__name__).warning("Resetting alpha")
        self.clock.ns += self.reset_ns

    def act(self, observation):
        raise ProctorError("alpha.pt is corrupt.")


def discreet(clock, *policies):
    config = ArmPolicyConfig(cameras={})
    return blinded_handles([LocalPolicy(f"p{n}", config, p, SPEC) for n, p in enumerate(policies)], clock)


def test_a_policy_neither_prints_nor_fails_under_its_own_name(capsys, caplog):
    clock = ManualClock()
    [player] = discreet(clock, Talker(clock, 0))
    player.reset(BRIEFING)
    with pytest.raises(ProctorError, match="could not go on") as raised:
        player.ask(None)
    assert "alpha" not in "".join([*capsys.readouterr(), caplog.text, str(raised.value)])


@pytest.mark.parametrize(
    ("error", "told"),
    [(ProctorError("alpha.pt is corrupt."), "could not go on"), (PolicyFaultError("It died."), "It died")],
)
def test_a_reply_from_another_process_is_made_anonymous_too_and_a_fault_stays_a_fault(error, told):
    class Elsewhere:
        name, config, reply = "alpha", None, Future()

        def ask(self, observation):
            return self.reply

    reply = blinded_handles([Elsewhere()], ManualClock())[0].ask(None)
    Elsewhere.reply.set_exception(error)
    with pytest.raises(type(error), match=told):
        reply.result(0)


def test_every_reset_takes_as_long_as_the_slowest_policy_but_one_restart_is_forgotten():
    clock = ManualClock()
    slow = Talker(clock, 300)
    players = discreet(clock, slow, Talker(clock, 10))

    def reset_ns(player):
        before = clock.ns
        player.reset(BRIEFING)
        return clock.ns - before

    assert [reset_ns(player) for player in players] == [300, 300]
    slow.reset_ns = 9000
    assert [reset_ns(player) for player in players] == [9000, 300]


def test_the_twin_keeps_to_the_wall_clock_and_does_not_rush_after_a_slow_policy():
    wall = ManualClock()
    twin = PacedTwin(TwinRig(SPEC), wall=wall)
    for stall_ns in (0, 100 * TICK_NS):
        wall.ns += stall_ns
        before = wall.ns
        for _ in range(31):
            twin.sleep_until(twin.now_ns() + TICK_NS)
        assert wall.ns - before == pytest.approx(10**9, abs=1.1 * TICK_NS)


@pytest.mark.parametrize(
    ("halt", "error"), [(PacedTwin.stop, StoppedError), (lambda twin: twin.interrupt("Lost."), FaultError)]
)
def test_a_halted_twin_takes_no_tick_until_it_resumes(halt, error):
    twin = PacedTwin(TwinRig(SPEC), wall=ManualClock())
    pilot = SimpleNamespace(finished=False, cameras_needed=(), next=lambda seen, last_sent: last_sent)
    halt(twin)
    halted = roll_out(twin, pilot, EarlyEnd(), TimeLimits(0.1, 0), None)
    twin.resume()
    resumed = roll_out(twin, pilot, EarlyEnd(), TimeLimits(0.1, 0), None)
    assert (type(halted.ended_by), halted.ticks) == (error, [])
    assert (resumed.ended_by, len(resumed.ticks)) == (None, 3)


@pytest.mark.parametrize("seed", range(20))
def test_what_the_operator_is_shown_agrees_with_the_twins_referee(seed):
    rng = np.random.default_rng(seed)
    path = SPEC.home + rng.normal(0, rng.choice([0.1, 0.4, 2]), (60, 6)).cumsum(axis=0).astype(np.float32)
    watch = JointMonitor(SPEC, Criteria(**shipped("spa_bench/criteria")["criteria"]))
    for tick, joints in enumerate(path):
        watch.watch(Observation(joints, tick * TICK_NS, {}))
    found = measure_motion(path, range(0, 60 * TICK_NS, TICK_NS), SPEC, Tolerances())
    assert (found["joint_travel"] >= 5, found["home_offset"] <= 15) == (watch.moved, watch.home)


@pytest.mark.parametrize("name", ["gripper.pos", "left_gripper.pos"])
def test_a_gripper_counts_as_motion_but_not_as_being_away_from_home(name):
    joints = (*SPEC.joints[:-1], SPEC.joints[-1].model_copy(update={"name": name}))
    spec = type(SPEC).model_validate(SPEC.model_dump() | {"joints": joints})
    path = np.tile(SPEC.home, (90, 1))
    path[29:, -1] += 40
    found = measure_motion(path, range(0, 90 * TICK_NS, TICK_NS), spec, Tolerances())
    assert found == {"joint_travel": 40, "home_offset": 0, "still_s": 2}
