"""Signals, with the command line's handlers, on LeRobot's driver and emulated servos."""

import os
import signal
import sys
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest

from proctor.arm.operator import SupervisedArm
from proctor.arm.protocol import open_rig
from proctor.core.utils import signals
from proctor.engine.overrides import resolve
from proctor.robot.arms.driver import Driver
from proctor.robot.interlock import Interlock
from tests.robot.live.lab import ELBOW, PARKED
from tests.waiting import until

pytestmark = pytest.mark.slow

SPEED_PER_S = 90
START = [20, -60, PARKED - 45, 40, 0, 20]


@contextmanager
def as_a_command(monkeypatch):
    """It must end at a signal. The handlers and the deadline, which outlast a command, are then removed."""
    monkeypatch.setattr(signals, "_UNWIND_S", float("inf"))
    monkeypatch.setattr(signals, "_state", signals._State())
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    handlers = {number: signal.getsignal(number) for number in signals.SIGNALS}
    try:
        with pytest.raises(SystemExit, match="130"), signals.stopping_on_signals():
            yield
    finally:
        os.close(signal.set_wakeup_fd(-1))
        for number, handler in handlers.items():
            signal.signal(number, handler)


def supervised(lab, on_movement=lambda movement: None):
    lab.servos.set_pose(START)
    settings = [*lab.rig_overrides, f"rig.safety.slow_speed_per_s={SPEED_PER_S}"]
    (interlock := Interlock()).hear_person()
    return interlock, SupervisedArm(open_rig(resolve(settings)), interlock, on_movement)


def after_the_next_packet(monkeypatch, act):
    """Act in the middle of a call to the bus. Returns whether that call then ran to its end."""
    ask, finished = Driver.ask, []

    def ask_and_act(driver, request):
        monkeypatch.setattr(Driver, "ask", ask)
        act()
        finished.append(ask(driver, request))
        return finished[0]

    monkeypatch.setattr(Driver, "ask", ask_and_act)
    return finished


def elbow_steps_deg(lab):
    goals = [w.value for w in lab.servos.writes() if (w.joint, w.register) == ("elbow_flex", "goal_position")]
    return abs(np.diff(goals)) * 360 / 4095


@pytest.mark.parametrize("when", ["observing", "parking"])
def test_a_first_signal_lets_the_arm_park_at_its_usual_speed(lab, monkeypatch, when):
    with as_a_command(monkeypatch):
        _, arm = supervised(lab)
        finished = after_the_next_packet(monkeypatch, lambda: signal.raise_signal(signal.SIGTERM))
        with closing(arm):
            if when == "observing":
                arm.rig.observe(())
                pytest.fail("The signal was lost.")
    assert finished
    assert lab.is_parked()
    assert 0 < elbow_steps_deg(lab).max() < SPEED_PER_S / 30 + 0.15


def test_a_second_signal_holds_the_arm_with_its_torque_on(lab, monkeypatch):
    def signal_again_once_moving(frames):
        if lab.servos.goals()[ELBOW] > START[ELBOW] + 5:
            until(lambda: signal.pthread_kill(threading.get_ident(), signal.SIGHUP) or signals.was_repeated())

    with as_a_command(monkeypatch):
        interlock, arm = supervised(lab)
        arm.rig.viewer = signal_again_once_moving
        try:
            with closing(arm):
                signal.raise_signal(signal.SIGINT)
        finally:
            was_stopped = interlock.stopped
    assert was_stopped
    assert lab.is_holding()
    assert lab.servos.goals()[ELBOW] < PARKED - 15


def test_a_signal_as_the_torque_comes_on_leaves_a_folded_arm_as_it_was_found(lab, monkeypatch):
    with as_a_command(monkeypatch):
        finished = after_the_next_packet(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
        open_rig(resolve(lab.rig_overrides))
    assert finished
    assert not any(lab.servos.torque())
