"""A real arm's home pose and limits: what is suggested, what is kept, and what an older study froze."""

import json

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.arm.home import choose_home, home_options
from proctor.engine.overrides import resolve
from proctor.policies.training_data import TrainingPoses, TrainingRanges
from proctor.policies.units import refuse_another_arms_ranges
from proctor.robot.limits import so101_bounded
from proctor.study.folder import Study
from proctor.study.records import Recording, Verdict
from tests.emulators.so101 import HOME
from tests.robot.arms.helpers import DEGREES, RAISED
from tests.robot.live.operator import ScriptedOperator, policy_file
from tests.shipped import shipped

REST = np.float32(HOME)
SECOND = "protocol.time_limit_s=0.5"


def starting(**offsets):
    return TrainingPoses(
        start=REST + [offsets.get(name.removesuffix(".pos"), 0) for name in DEGREES.joint_names]
    )


def suggested(*trained, spec=DEGREES):
    return {option.source: option for option in home_options(spec, REST, trained)}


def test_without_training_data_home_is_where_the_arm_rests():
    [option] = suggested(TrainingPoses()).values()
    assert (option.source, tuple(option.pose.values()), option.warnings) == ("rest", HOME, ())


def test_where_training_starts_is_suggested_first_and_the_rest_pose_is_warned_of():
    options = suggested(starting(elbow_flex=-40), starting(elbow_flex=-36), starting(elbow_flex=-36))
    assert list(options) == ["training", "rest"]
    assert (options["training"].pose["elbow_flex.pos"], options["training"].warnings) == (58, ())
    assert options["rest"].warnings == (
        "This home differs from where the training episodes start: elbow_flex.pos by 40.",
    )


def test_policies_that_start_apart_are_warned_of_whichever_home_is_chosen():
    for option in suggested(starting(), starting(wrist_flex=-30)).values():
        [warning] = option.warnings
        assert "start from different poses: wrist_flex.pos by 30" in warning


def test_a_rest_pose_outside_the_training_data_is_warned_of():
    ranges = TrainingRanges(REST - 10 - [0, 0, 50, 0, 0, 0], REST + 10 - [0, 0, 50, 0, 0, 0], True)
    assert suggested(TrainingPoses(ranges))["rest"].warnings == (
        "This home is outside a policy's training data: elbow_flex.pos by 40.",
    )


def test_a_home_that_the_user_set_for_one_joint_is_kept():
    pan, *others = DEGREES.joints
    spec = DEGREES.model_copy(update={"joints": (pan.model_copy(update={"home": 12}), *others)})
    for option in suggested(starting(shoulder_pan=5), spec=spec).values():
        assert option.pose["shoulder_pan.pos"] == 12


def test_narrowing_one_end_of_a_joint_keeps_a_limit_at_the_other_and_refuses_no_policy():
    pan, *others = DEGREES.joints
    fenced = so101_bounded(pan.model_copy(update={"low": -10}))
    assert (fenced.low, fenced.high) == (-10, 110)
    spec = DEGREES.model_copy(update={"joints": (fenced, *others)})
    refuse_another_arms_ranges(TrainingRanges(REST - [75, 0, 0, 0, 0, 0], REST + 5, False), spec)
    with pytest.raises(ProctorError, match="moves from -110 to 110"):
        refuse_another_arms_ranges(TrainingRanges(REST - [140, 0, 0, 0, 0, 0], REST + 5, False), spec)


@pytest.mark.slow
@pytest.mark.parametrize(("pose", "keeps_torque"), [(HOME, False), (RAISED, True)])
def test_choosing_the_home_moves_nothing_and_never_drops_a_raised_arm(lab, caplog, pose, keeps_torque):
    lab.servos.set_pose(pose)
    home = choose_home(resolve(lab.overrides), (), lambda question: question.options[0].pose)

    assert list(home.values()) == pytest.approx(pose, abs=0.2)
    assert lab.servos.joints() == pytest.approx(pose, abs=0.2)
    assert list(lab.servos.torque()) == [keeps_torque] * 6
    assert ("keeps its torque" in caplog.text) == keeps_torque


@pytest.mark.slow
def test_the_rest_pose_is_never_clipped_and_stays_the_home_when_the_arm_is_found_elsewhere(lab):
    policy, starts = policy_file(lab.folder, to=0), []
    operator = ScriptedOperator(on_set_up=lambda _: starts.append(lab.servos.joints()))
    for pan in (0, 40):
        lab.servos.set_pose([pan, *HOME[1:]])
        proctor.run(lab.study, [policy], [*lab.overrides, SECOND], limit=1, judge=operator)

    assert np.array(starts) == pytest.approx(np.array([HOME] * 2), abs=1)
    assert [attempt.recording.guard_interventions for attempt in lab.attempts] == [0, 0]
    report = proctor.report(lab.study, unblind=True).index.read_text()
    assert "shoulder_lift.pos -104" in report
    assert "a later Proctor" not in report


@pytest.mark.slow
def test_a_study_frozen_with_the_twins_limits_and_home_keeps_them_under_its_own_command(lab):
    """Format version 1 gave a real arm those, and ran its attempts by the first rules."""
    command = [*lab.overrides, SECOND, "rig.spec.joints.0.home=5"]
    joints = shipped("rig/twin")["spec"]["joints"]
    old_defaults = f"rig.spec.joints={json.dumps(joints).replace(chr(34), '')}"
    policies = [policy_file(lab.folder, to=0)]
    proctor.plan(lab.study, policies, [command[0], old_defaults, *command[1:]])
    study = Study.open(lab.study)
    with study.writing() as store:
        first = store.start_attempt("policy", study.snapshot().trials[0].id)
        store.add(first, Recording(duration_s=1, frames=30))
        store.add(first, Verdict(success=True, author="operator", author_kind="person"))

    starts = []
    operator = ScriptedOperator(on_set_up=lambda _: starts.append(lab.servos.joints()))
    proctor.run(lab.study, policies, command, limit=1, judge=operator)

    assert starts[0][:5] == pytest.approx([5, *(joint["home"] for joint in joints[1:5])], abs=1)
    assert Study.open(lab.study).manifest.plan_hash == study.manifest.plan_hash
    assert (
        "From attempt 2, a later Proctor ran the study."
        in proctor.report(lab.study, unblind=True).index.read_text()
    )
