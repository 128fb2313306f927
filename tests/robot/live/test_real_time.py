"""The control loop during inference, on a clock that the test advances."""

from concurrent.futures import Future
from itertools import cycle

import numpy as np
import pytest

from proctor.arm.operator import EarlyEnd
from proctor.arm.rollout import TimeLimits, roll_out
from proctor.core.arm import Chunk, Observation
from proctor.core.errors import PolicyFaultError
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.rtc import RtcChunk, RtcSettings
from tests.clock import ManualClock, ScheduledClock
from tests.shipped import twin_spec

TICK_NS = 10**9 / 30


class FakeRig:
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
        executor, self.steps = (
            ChunkExecutor(self.ask, ArmPolicyConfig(cameras={}, **config), self.spec, self.clock),
            [],
        )
        return roll_out(self, executor, EarlyEnd(), TimeLimits(ticks / 30, 1), self.steps.append)

    @property
    def ticks_recorded(self):
        return [round(step.scheduled_ns / TICK_NS) for step in self.steps]


def test_a_synchronous_policy_has_the_arm_hold_while_the_loop_keeps_its_rate():
    rig = FakeRig(latency=3, chunk_size=4)
    rig.run(14)
    assert rig.pans == [0, 0, 0, 1, 2, 3, 4, 4, 4, 4, 5, 6, 7, 8]
    assert rig.ticks_recorded == list(range(14))


@pytest.mark.parametrize("latency", [1, 3, 4])
def test_an_overlapped_policy_never_pauses_and_never_repeats_a_step(latency):
    rig = FakeRig(latency)
    rig.run(60, overlap_s=4 / 30)
    assert rig.pans == [0] * latency + list(range(1, 61 - latency))


def test_an_overlap_shorter_than_the_latency_pauses_but_skips_nothing():
    rig = FakeRig(latency=6)
    rig.run(60, overlap_s=2 / 30)
    assert set(np.diff(rig.pans)) == {0, 1}
    assert rig.pans[-1] > 30


def test_a_late_reply_is_executed_neither_in_its_attempt_nor_in_the_next():
    rig = FakeRig(latency=7)
    assert isinstance(rig.run(30, deadline_s=0.21).ended_by, PolicyFaultError)
    assert not rig.due, "the reply did come"
    rig.latency = 99
    assert rig.run(5).ended_by is None
    assert set(rig.pans) == {0}


def test_a_stalled_loop_skips_ticks_rather_than_catch_up_in_a_burst():
    rig = FakeRig(latency=1, stall_at=3)
    rig.run(9)
    assert rig.ticks_recorded == [0, 1, 2, 5, 6, 7, 8]


class FakeLiveRig(FakeRig):
    """On a live rig, where a reply may come at any moment. `latencies` are in ticks, and repeat."""

    spec = twin_spec(live=True)

    def __init__(self, *latencies, chunk_size=1):
        super().__init__(None, chunk_size)
        self.clock, self.latencies, self.asked, self.sent_ns = ScheduledClock(), cycle(latencies), [], []

    def send(self, targets):
        super().send(targets)
        self.sent_ns.append(self.clock.ns)

    def ask(self, observation):
        """Its nth action pans to n, so one that is skipped or repeated shows."""
        targets, reply = np.tile(observation.joints, (self.chunk_size, 1)), Future()
        targets[:, 0] = len(self.asked) * self.chunk_size + np.arange(1, self.chunk_size + 1)
        self.asked.append(len(self.pans))
        self.clock.after(round(next(self.latencies) * TICK_NS), lambda: reply.set_result(Chunk(targets)))
        return reply


@pytest.mark.parametrize("overlap_s", [0, 0.2])
@pytest.mark.parametrize("latencies", [[0.01], [0.7], [0.1, 0.6, 0.3]])
def test_a_one_action_policy_is_asked_at_every_tick_and_its_action_is_sent_in_that_tick(latencies, overlap_s):
    rig = FakeLiveRig(*latencies)
    rig.run(30, overlap_s=overlap_s)
    assert rig.asked == rig.ticks_recorded == list(range(30))
    assert rig.pans == list(range(1, 31))


def test_one_that_needs_nearly_a_whole_tick_is_a_tick_behind_but_keeps_the_rate():
    rig = FakeLiveRig(0.9)
    rig.run(30)
    assert rig.asked == rig.ticks_recorded == list(range(30))
    assert rig.pans == list(range(30))


def test_a_slow_step_as_diffusion_takes_holds_the_arm_only_while_it_lasts():
    rig = FakeLiveRig(2.5, 0.1, 0.1, 0.1)
    rig.run(18)
    assert rig.pans == [0, 0, 1, 2, 3, 4, 4, 4, 5, 6, 7, 8, 8, 8, 9, 10, 11, 12]
    assert rig.ticks_recorded == list(range(18))


def test_a_one_action_policy_with_a_lower_rate_is_asked_at_its_own():
    rig = FakeLiveRig(0.3)
    rig.run(30, fps=10)
    assert rig.asked == list(range(0, 30, 3))
    assert rig.pans == pytest.approx(np.arange(1, 31) / 3)


def test_a_quick_chunk_follows_the_last_with_no_pause():
    rig = FakeLiveRig(0.5, chunk_size=4)
    rig.run(12)
    assert (rig.asked, rig.pans) == ([0, 4, 8], list(range(1, 13)))


@pytest.mark.parametrize("chunk_size", [1, 4])
def test_commands_stay_a_period_apart_however_the_latency_varies(chunk_size):
    rig = FakeLiveRig(0.1, 0.6, 0.05, 0.3, chunk_size=chunk_size)
    rig.run(60)
    assert np.diff(rig.sent_ns[5:]) == pytest.approx(TICK_NS, abs=2)


class FakeRtcRig(FakeLiveRig):
    """Each chunk of 10 pans on by 1 a step from the last command. `fixed` is as in trained RTC."""

    def __init__(self, *latencies, fixed=None):
        super().__init__(*latencies)
        self.fixed, self.leftovers = fixed, []

    def ask(self, observation):
        targets, reply = np.tile(observation.joints, (10, 1)), Future()
        targets[:, 0] += np.arange(1, 11) + bool(observation.leftover)
        chunk = RtcChunk(targets, fixed_actions=self.fixed if observation.leftover else None)
        self.leftovers.append(observation.leftover)
        self.clock.after(round(next(self.latencies) * TICK_NS), lambda: reply.set_result(chunk))
        return reply

    def run(self, ticks, threshold):
        rtc = RtcSettings(queue_threshold=threshold)
        config = ArmPolicyConfig(cameras={}).with_real_time_chunking(rtc)
        executor = ChunkExecutor(self.ask, config, self.spec, self.clock)
        return roll_out(self, executor, EarlyEnd(), TimeLimits(ticks / 30, 1), None)


def test_under_rtc_a_reply_that_comes_after_the_arm_has_stopped_is_not_played():
    rig = FakeRtcRig(0.5, 6.5, 0.5)
    rig.run(18, threshold=3)
    assert rig.leftovers == [0, 3, 0]
    assert rig.pans == [0, *range(1, 11), 10, 10, 10, 10, 11, 12, 13]


def test_trained_rtc_that_is_always_too_slow_for_its_prefix_is_a_fault():
    rig = FakeRtcRig(1.2, fixed=1)
    fault = rig.run(60, threshold=9).ended_by
    assert isinstance(fault, PolicyFaultError)
    assert "took 2 actions to reply, and its trained RTC covered 1" in str(fault)
