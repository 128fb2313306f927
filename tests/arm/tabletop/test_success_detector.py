"""Every verdict here follows from something that the arm physically does."""

import numpy as np
import pytest

from proctor.arm.tabletop.goals import Beside, BowlCount, IntoBowl, Setup, StayStill
from proctor.arm.tabletop.success_detector import TwinSuccessDetector
from proctor.core.tabletop import Placement
from tests.shipped import shipped
from tests.sim.tabletop.bench import CRITERIA, ITEMS, at, attempt, scene, twin
from tests.sim.tabletop.scripted_arm import HIGH_M, ScriptedArm

RED, BLUE, BALL = (0.2, 0.12), (0.2, -0.04), (0.13, 0.2)
BOWL, BOWL_SIDE, ELSEWHERE = (0.03, -0.19), (0.07, -0.24), (0.13, 0.04)
LEFT_OF_BLUE, RIGHT_OF_BLUE, RIGHT_OF_RED = (0.2, 0.04), (0.2, -0.12), (0.2, 0.04)
SCENE = scene(at("red_block", *RED), at("blue_block", *BLUE), at("tape_ball", *BALL))
RED_IN = IntoBowl(target="red_block")
RED_LEFT = Beside(target="red_block", reference="blue_block", direction="left")
RED_NEAR = Beside(target="red_block", reference="blue_block", direction=None)
ONE = BowlCount(count=1)
HOME = [0, -95, 60, 70, 0]


def moves(*paths, script=None):
    script = script or ScriptedArm()
    for start, end in paths:
        script.take(start).leave(end)
    return script


def swings(script=None):
    script = script or ScriptedArm()
    for pan in (70, -70) * 4:
        script.joints([pan, -30, 0, 40, 0])
    return script


def judge(goal, script, limit_s=18, layout=SCENE, **settings):
    detector, rollout = attempt(script, Setup(scene=layout, goal=goal), limit_s=limit_s, **settings)
    return detector.verdict(), rollout.duration_s


SUCCESSES = {
    "into the bowl": (RED_IN, moves((RED, BOWL)).home()),
    "let fall into the bowl": (RED_IN, ScriptedArm().take(RED).to(BOWL, HIGH_M).grip(32).home()),
    "after a fumble": (RED_IN, moves((RED, BOWL), script=ScriptedArm().fumble(RED)).home()),
    "after a change of mind": (RED_IN, moves((BLUE, BLUE), (RED, BOWL)).home()),
    "on the side asked for": (RED_LEFT, moves((RED, LEFT_OF_BLUE)).home()),
    "on any side": (RED_NEAR, moves((RED, RIGHT_OF_BLUE)).home()),
    "any object counts": (ONE, moves((BLUE, BOWL)).home()),
    "the named object counts": (BowlCount(count=1, target="blue_block"), moves((BLUE, BOWL)).home()),
}

FAILURES = {
    "never moves": (RED_IN, ScriptedArm().wait(1), "no_action", ()),
    "only twitches": (RED_IN, ScriptedArm().joints([0, -95, 60, 40, 30]).home(), "no_action", ()),
    "takes another category": (RED_IN, moves((BALL, BOWL)).home(), "wrong_object", ()),
    "takes the other of its kind": (RED_IN, moves((BLUE, BOWL)).home(), "wrong_instance", ()),
    "fumbles the wrong one": (RED_IN, ScriptedArm().fumble(BALL).home(), "wrong_object", ("grasp",)),
    "fumbles": (RED_IN, ScriptedArm().fumble(RED).home(), "grasp", ()),
    "fumbles, then takes another": (
        RED_IN,
        moves((BALL, BOWL), script=ScriptedArm().fumble(RED)).home(),
        "grasp",
        ("wrong_object",),
    ),
    "a second object follows": (
        RED_IN,
        moves((RED, BOWL), (BALL, BOWL_SIDE)).home(),
        "wrong_object",
        ("spatial_outcome",),
    ),
    "lets it fall": (RED_IN, ScriptedArm().take(RED).to(ELSEWHERE, HIGH_M).grip(32).home(), "drop", ()),
    "puts it down outside": (RED_IN, moves((RED, ELSEWHERE)).home(), "spatial_outcome", ()),
    "keeps hold in the bowl": (RED_IN, ScriptedArm().take(RED).down_to(BOWL), "release", ("timeout",)),
    "takes it home": (RED_IN, ScriptedArm().take(RED).joints(HOME), "release", ()),
    "does not go home": (RED_IN, moves((RED, BOWL)), "timeout", ()),
    "recovers, but does not go home": (
        RED_IN,
        moves((BLUE, BLUE), (RED, BOWL)),
        "timeout",
        ("wrong_instance",),
    ),
    "stalls on the way there": (
        BowlCount(count=1, target="tape_ball"),
        ScriptedArm().to(BALL, 0.08),
        "timeout",
        (),
    ),
    "stalls while carrying": (RED_IN, ScriptedArm().take(RED), "timeout", ()),
    "starts too late": (RED_IN, ScriptedArm().wait(15.5).take(RED), "timeout", ()),
    "wanders": (RED_IN, swings().home(), "drift", ("no_action",)),
    "wanders with it": (RED_IN, swings(ScriptedArm().take(RED)).to(RED, HIGH_M), "drift", ("timeout",)),
    "wrong side": (RED_LEFT, moves((RED, RIGHT_OF_BLUE)).home(), "spatial_outcome", ()),
    "too close": (RED_LEFT, moves((RED, (0.2, 0.006))).home(), "spatial_outcome", ()),
    "too far": (RED_NEAR, moves((RED, (0.22, 0.085))).home(), "spatial_outcome", ()),
    "moves the reference": (RED_LEFT, moves((BLUE, RIGHT_OF_RED)).home(), "wrong_instance", ()),
    "one too many": (ONE, moves((RED, BOWL), (BLUE, BOWL_SIDE)).home(), "spatial_outcome", ()),
    "right count, wrong object": (
        BowlCount(count=1, target="red_block"),
        moves((BALL, BOWL)).home(),
        "wrong_object",
        (),
    ),
    "approaches": (StayStill(), ScriptedArm().to(RED, HIGH_M).home(), "unnecessary", ()),
    "only opens the gripper": (StayStill(), ScriptedArm().grip(30), "unnecessary", ()),
    "acts": (StayStill(), moves((RED, BOWL)).home(), "unnecessary", ("wrong_object",)),
}


@pytest.mark.parametrize(("goal", "script"), SUCCESSES.values(), ids=SUCCESSES)
def test_a_success_ends_early(goal, script):
    verdict, duration_s = judge(goal, script, limit_s=60)
    assert (verdict.success, verdict.failure_mode, verdict.flags) == (True, "", ())
    assert (verdict.author, verdict.author_kind) == ("twin", "simulator")
    assert duration_s < 20


@pytest.mark.parametrize(("goal", "script", "mode", "flags"), FAILURES.values(), ids=FAILURES)
def test_a_failure_gets_its_mode(goal, script, mode, flags):
    verdict, duration_s = judge(goal, script)
    assert (verdict.success, verdict.failure_mode, verdict.flags) == (False, mode, flags), verdict.note
    assert verdict.note
    assert (duration_s < 17.9) == (mode == "unnecessary"), "only an attempt past saving may be cut short"


def test_the_modes_acted_out_are_those_of_the_vocabulary():
    known = {term["id"] for term in shipped("spa_bench/vocabulary")["vocabulary"]["failure_modes"]}
    assert {mode for _, _, mode, _ in FAILURES.values()} == known - {"other", "unclear"}


def test_an_item_that_slips_from_closed_jaws_was_dropped():
    tall = ITEMS["red_block"].model_copy(update={"size_m": (0.03, 0.03, 0.06)})
    start = (0.16, -0.08)
    # Held by its top and dragged along the table, it catches on the bowl's wall.
    script = (
        ScriptedArm().grip(32).to(start, HIGH_M).to(start, 0.055).grip(0).to((0.07, -0.2), 0.056, 1.5).home()
    )
    verdict, _ = judge(RED_IN, script, layout=scene(Placement(item=tall, x_m=start[0], y_m=start[1])))
    assert verdict.failure_mode == "drop", verdict.note


def test_taking_out_when_one_more_was_wanted_is_a_spatial_outcome():
    layout = scene(at("red_block", *BOWL, in_bowl=True), at("blue_block", *BLUE))
    script = moves((BOWL, ELSEWHERE)).home()
    assert judge(BowlCount(count=0), script, layout=layout)[0].success
    verdict, _ = judge(BowlCount(count=2), script, layout=layout)
    assert (verdict.failure_mode, verdict.note) == ("spatial_outcome", "The bowl holds 0, not 2.")


def test_a_policy_may_hesitate_and_rest_at_home_between_tries():
    script = moves((RED, BOWL), script=ScriptedArm().wait(10).fumble(RED).home().wait(10)).home()
    assert judge(RED_IN, script, limit_s=60)[0].success


def test_staying_still_must_last_the_whole_time_limit():
    verdict, duration_s = judge(StayStill(), ScriptedArm().joints([4, -95, 60, 70, 0]), limit_s=60)
    assert (verdict.success, duration_s) == (True, pytest.approx(60))
    assert not judge(StayStill(), ScriptedArm().wait(58).joints([6, -95, 60, 70, 0]), limit_s=60)[0].success


def test_a_slow_creep_is_movement():
    assert judge(StayStill(), ScriptedArm().joints([8, -95, 60, 70, 0], 15))[0].failure_mode == "unnecessary"


@pytest.mark.parametrize(
    ("goal", "script", "looser"),
    [
        (StayStill(), ScriptedArm().joints([8, -95, 60, 70, 0]), {"still_tolerance": 10}),
        (RED_IN, moves((RED, BOWL)).joints([20, -95, 60, 70, 0]), {"home_tolerance": 25}),
        (RED_LEFT, moves((RED, (0.135, 0.01))).home(), {"sector_deg": 60}),
        (RED_LEFT, moves((RED, (0.2, 0.085))).home(), {"edge_gap_m": (0.02, 0.11)}),
    ],
)
def test_the_thresholds_come_from_the_criteria(goal, script, looser):
    assert not judge(goal, script)[0].success
    assert judge(goal, script, criteria=CRITERIA.model_copy(update=looser))[0].success


def test_an_attempt_stopped_before_its_first_tick_has_a_verdict():
    rig = twin()
    rig.reset(SCENE)
    assert (
        TwinSuccessDetector(rig, Setup(scene=SCENE, goal=RED_IN), CRITERIA).verdict().failure_mode
        == "no_action"
    )


def test_the_trace_shows_an_item_moving_only_by_contact():
    detector, rollout = attempt(moves((RED, BOWL)).home(), Setup(scene=SCENE, goal=RED_IN))
    trace = detector.trace()
    assert {len(column) for column in trace.values()} == {len(rollout.ticks)}
    steps_m = np.linalg.norm(np.diff(trace["item_poses"][:, :, :2], axis=0), axis=2)
    assert steps_m[trace["held"][1:]].sum() > 0.3
    assert steps_m[~trace["touched"][1:]].sum() < 0.005
    assert steps_m.max() < 0.04
