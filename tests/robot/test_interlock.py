"""When an arm in front of a page may move."""

from contextlib import ExitStack
from random import Random

import pytest

from proctor.robot.interlock import PAGE_LOST, Interlock

MOVEMENTS = ["homing", "opening", "starting", "rollout", "parking"]


class Arm:
    def __init__(self):
        self.resume()

    def stop(self):
        self.stopped = True

    def interrupt(self, reason):
        self.interruption = reason

    def resume(self):
        self.stopped, self.interruption = False, ""

    @property
    def state(self):
        return "stopped" if self.stopped else "held" if self.interruption == PAGE_LOST else "free"


def after(*events):
    interlock = Interlock()
    interlock.arm = Arm()
    interlock.attach(interlock.arm)
    for event in events:
        getattr(interlock, event)()
    return interlock


def state_during(interlock, movement, *events):
    with interlock.moving(movement, lambda: None):
        for event in events:
            getattr(interlock, event)()
        return interlock.arm.state


@pytest.mark.parametrize(
    ("before", "during", "state"),
    [
        ([], [], "held"),
        (["hear_person"], [], "free"),
        (["hear_person", "lose_page"], [], "held"),
        (["stop", "hear_person"], [], "stopped"),
        (["stop", "hear_person", "lift_stop"], ["lose_page"], "held"),
        (["hear_person"], ["end_rollout", "lose_page"], "free"),
        (["hear_person"], ["end_rollout", "lose_page", "stop"], "stopped"),
    ],
)
def test_a_stop_or_a_lost_page_reaches_the_arm_whenever_it_came(before, during, state):
    assert state_during(after(*before), "rollout", *during) == state


@pytest.mark.parametrize(
    ("during", "then", "state"),
    [(["lose_page"], [], "stopped"), (["lose_page"], ["hear_person"], "free"), ([], ["lose_page"], "free")],
)
def test_an_arm_that_holds_for_a_lost_page_does_not_park_unseen(during, then, state):
    interlock = after("hear_person")
    state_during(interlock, "homing", *during)
    for event in then:
        getattr(interlock, event)()
    assert state_during(interlock, "parking") == state


def test_a_stopped_arm_opens_its_gripper_once_and_does_nothing_else():
    interlock = after("hear_person", "stop", "allow_opening")
    assert [state_during(interlock, "opening") for _ in range(2)] == ["free", "stopped"]
    assert state_during(after("hear_person", "stop", "allow_opening"), "homing") == "stopped"
    assert state_during(after("hear_person", "allow_opening", "stop"), "opening") == "stopped"


def test_a_stop_from_the_arms_own_side_holds_until_a_person_lifts_it():
    interlock = after("hear_person", "announce_homing")
    interlock.arm.stop()
    assert not interlock.may_home_unasked(at_home=True)
    assert state_during(interlock, "parking") == "stopped"
    interlock.lift_stop()
    assert state_during(interlock, "homing") == "free"


def test_a_stop_reaches_an_arm_that_waits_or_opens_later_and_outlasts_its_closing():
    assert after("stop").arm.stopped
    early = Interlock()
    early.stop()
    early.attach(arm := Arm())
    early.attach(None)
    assert (arm.stopped, early.stopped) == (True, True)


def test_the_arm_goes_home_unasked_only_after_a_key_that_said_so():
    interlock = after("announce_homing")
    assert [interlock.may_home_unasked(at_home=False) for _ in range(2)] == [True, False]
    assert interlock.may_home_unasked(at_home=True)
    assert not after("announce_homing", "stop").may_home_unasked(at_home=True)


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_of_events_no_arm_is_free_after_a_stop_or_without_its_page(seed):
    rng, interlock = Random(seed), after()
    stopped, absent, movement, free = False, True, None, 0
    with ExitStack() as moving:
        for _ in range(400):
            event = rng.choice(["stop", "lose_page", *["lift_stop", "hear_person", "move"] * 3])
            if event in ("move", "lift_stop"):  # No page offers to lift a stop during a movement.
                moving.close()
                movement = None
            if event == "move":
                moving.enter_context(interlock.moving(movement := rng.choice(MOVEMENTS)))
            else:
                getattr(interlock, event)()
            stopped = {"stop": True, "lift_stop": False}.get(event, stopped)
            absent = {"lose_page": True, "hear_person": False}.get(event, absent)
            if movement and interlock.arm.state == "free":
                free += 1
                assert not stopped
                assert not absent or movement == "parking"
    assert free
