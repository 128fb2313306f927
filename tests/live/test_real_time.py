"""The loop while a policy thinks, on a clock that the test turns."""

from concurrent.futures import Future

import numpy as np
import pytest

from proctor.core.arm import Chunk, Observation
from proctor.core.errors import PolicyFaultError
from proctor.eval_protocols.operator import EarlyEnd
from proctor.eval_protocols.rollout import TimeLimits, roll_out
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.playback import Playback
from tests.clock import ManualClock
from tests.shipped import twin_spec

TICK_NS = 10**9 / 30


class Bench:
    """An arm that is where it was last sent, and a policy that pans on by 1 a step, `latency` ticks late."""

    spec = twin_spec()

    def __init__(self, latency, chunk_size=10, stall_at=None):
        self.clock, self.joints, self.pans = ManualClock(), self.spec.home, []
        self.latency, self.chunk_size, self.stall_at, self.due = latency, chunk_size, stall_at, []

    def observe(self, cameras):
        while self.due and self.due[0][0] <= len(self.pans):
            _, reply, chunk = self.due.pop(0)
            reply.set_result(chunk)
        return Observation(self.joints, self.clock.ns, {})

    def send(self, targets):
        self.joints = targets
        self.pans.append(float(targets[0]))
        if len(self.pans) == self.stall_at:
            self.clock.ns += round(3.5 * TICK_NS)

    def ask(self, observation):
        targets = np.tile(observation.joints, (self.chunk_size, 1))
        targets[:, 0] += np.arange(1, self.chunk_size + 1)
        self.due.append((len(self.pans) + self.latency, Future(), Chunk(targets)))
        return self.due[-1][1]

    def run(self, ticks, **config):
        playback, self.steps = (
            Playback(self.ask, ArmPolicyConfig(cameras={}, **config), self.spec, self.clock),
            [],
        )
        return roll_out(self, playback, EarlyEnd(), TimeLimits(ticks / 30, 1), self.steps.append)

    @property
    def ticks_recorded(self):
        return [round(step.scheduled_ns / TICK_NS) for step in self.steps]


def test_a_synchronous_policy_has_the_arm_hold_while_the_loop_keeps_its_rate():
    bench = Bench(latency=3, chunk_size=4)
    bench.run(14)
    assert bench.pans == [0, 0, 0, 1, 2, 3, 4, 4, 4, 4, 5, 6, 7, 8]
    assert bench.ticks_recorded == list(range(14))


@pytest.mark.parametrize("latency", [1, 3, 4])
def test_an_overlapped_policy_never_pauses_and_never_repeats_a_step(latency):
    bench = Bench(latency)
    bench.run(60, overlap_s=4 / 30)
    assert bench.pans == [0] * latency + list(range(1, 61 - latency))


def test_an_overlap_shorter_than_the_latency_pauses_but_skips_nothing():
    bench = Bench(latency=6)
    bench.run(60, overlap_s=2 / 30)
    assert set(np.diff(bench.pans)) == {0, 1}
    assert bench.pans[-1] > 30


def test_a_late_reply_is_executed_neither_in_its_attempt_nor_in_the_next():
    bench = Bench(latency=7)
    assert isinstance(bench.run(30, deadline_s=0.21).ended_by, PolicyFaultError)
    assert not bench.due, "the reply did come"
    bench.latency = 99
    assert bench.run(5).ended_by is None
    assert set(bench.pans) == {0}


def test_a_stalled_loop_skips_ticks_rather_than_catch_up_in_a_burst():
    bench = Bench(latency=1, stall_at=3)
    bench.run(9)
    assert bench.ticks_recorded == [0, 1, 2, 5, 6, 7, 8]
