import numpy as np
import pytest

from proctor.robot.devices import Reading
from proctor.robot.teleop import Ramp
from tests.shipped import twin_spec

SPEC, TICK_NS = twin_spec(), 10**9 // 30
LOW, HIGH = np.float32([(joint.low, joint.high) for joint in SPEC.joints]).T


@pytest.mark.parametrize("seed", range(10))
def test_the_follower_joins_a_wandering_leader_slowly_then_follows_it_exactly(seed):
    rng = np.random.default_rng(seed)
    target, leader = rng.uniform(LOW, HIGH, (2, 6)).astype(np.float32)
    leader[0] = HIGH[0] + 50
    ramp = Ramp(SPEC, target, 45, 0.25)
    for tick in range(400):
        leader = leader + rng.normal(0, 0.2, 6).astype(np.float32)
        was_joined, before, target = ramp.joined, target, ramp.towards(Reading(leader, tick * TICK_NS))
        assert was_joined or abs(target - before).max() <= 45 / 30 + 1e-4

    assert (ramp.towards(Reading(SPEC.home, 400 * TICK_NS)) == SPEC.home).all()


def test_a_ramp_lapses_after_a_gap():
    ramp = Ramp(SPEC, SPEC.home, 45, 0.25)
    assert not ramp.lapsed(Reading(SPEC.home, 10**12))
    ramp.towards(Reading(SPEC.home, 0))
    assert [ramp.lapsed(Reading(SPEC.home, ticks * TICK_NS)) for ticks in (7, 8)] == [False, True]
