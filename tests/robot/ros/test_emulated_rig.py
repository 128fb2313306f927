"""The nodes on LeRobot's driver and the RealSense SDK. LeRobot is slow to import, so the tests share them."""

import itertools
import json
import re
import signal
import time
from contextlib import ExitStack, contextmanager

import h5py
import numpy as np
import pandas as pd
import pytest
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String

import proctor
from proctor import ProctorError
from proctor.arm.tabletop.baselines import oracle
from proctor.arm.tabletop.goals import Setup
from proctor.robot.ros.checks import measure
from proctor.study.folder import Study
from tests.cli.small import FOUR_TRIALS
from tests.collection.policies import Pan
from tests.collection.remote import collecting
from tests.emulators.so101 import HOME, JOINTS, EmulatedArm
from tests.robot.cameras.sources import BOX_MM, WALL_MM, frozen, is_lit_and_upright, number_in
from tests.robot.live.operator import PATIENT, ScriptedOperator, policy_file
from tests.robot.ros.graph import Node, emulated_graph, rig_settings
from tests.robot.ros.probe import Probe, radians
from tests.shipped import shipped
from tests.sim.tabletop.bench import attempt
from tests.waiting import until

PARKED = (0, -100, 92, 70, 0)
"""All but the gripper, which parking leaves alone."""
PAN_CENTRE, PAN_LIMIT_DEG = 2111.5, 120
COUNTS_PER_DEGREE = 4095 / 360


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    nodes = ["+rig.spec.cameras.middle.depth=true", "rig.ros={states_per_s:30,command_timeout_s:1}"]
    overrides = [*PATIENT, *FOUR_TRIALS, *nodes]
    with emulated_graph(tmp_path_factory.mktemp("graph"), frames=15, overrides=overrides) as graph:
        yield graph


@pytest.fixture
def graph(shared):
    shared.servos.heal()
    if shared.arm.process.poll() is not None:
        shared.arm.start()
        shared.arm.ready()
    return shared


@pytest.fixture
def probe(graph):
    with Probe() as probe:
        yield probe


def pan_goals(servos, since_ns=0):
    writes = [w for w in servos.writes() if (w.joint, w.register) == ("shoulder_pan", "goal_position")]
    return np.array([(w.value - PAN_CENTRE) / COUNTS_PER_DEGREE for w in writes if w.time_ns > since_ns])


def homed_at(pose):
    return [f"rig.spec.joints.{index}.home={value}" for index, value in enumerate(pose)]


def steer(probe, servos, pose):
    def arrived():
        probe.command(radians(pose))
        return abs(servos.joints() - pose).max() < 1.5

    until(arrived)


def stays(servos, cycles=10):
    """Over that many of the node's readings, or as long as they would take."""
    goals = servos.goals()
    time.sleep(cycles / 30)
    return all(servos.torque()) and (servos.goals() == goals).all()


def test_joints_are_radians_and_no_command_gets_past_the_guard(graph, probe):
    states, servos = probe.listen(JointState, "/follower/joint_states"), graph.servos
    steer(probe, servos, HOME)
    since_ns, far = time.monotonic_ns(), radians([500, *HOME[1:]])
    # Three times as fast as the rig's rate.
    until(lambda: probe.command(far) or servos.joints()[0] > PAN_LIMIT_DEG - 1)
    elapsed_s, goals = (time.monotonic_ns() - since_ns) / 1e9, pan_goals(servos, since_ns)

    assert goals.max() == pytest.approx(PAN_LIMIT_DEG, abs=0.2)
    assert np.diff(goals).max() == pytest.approx(270 / 30, abs=0.2)
    assert len(goals) <= elapsed_s * 30 * 1.05 + 2
    until(lambda: states and states[-1].position[0] > np.radians(PAN_LIMIT_DEG - 1))
    assert states[-1].name == list(JOINTS)
    assert list(states[-1].position) == pytest.approx(radians([PAN_LIMIT_DEG, *HOME[1:]]), abs=0.03)


def test_malformed_commands_are_ignored(graph, probe):
    statuses = probe.listen(String, "/follower/status")
    steer(probe, graph.servos, HOME)

    def ignored():
        return json.loads(until(lambda: statuses)[-1].data)["ignored_commands"]

    commands, before = itertools.cycle([[0.0] * 5, [0.0] * 7, [np.nan, *[0.0] * 5], [1e300] * 6]), ignored()
    until(lambda: probe.command(next(commands)) or ignored() > before + 20)
    assert graph.servos.goals() == pytest.approx(HOME, abs=0.2)


def test_when_commands_stop_the_arm_holds_where_it_is_and_no_longer_pushes(graph, probe):
    servos = graph.servos
    steer(probe, servos, HOME)
    servos.block("shoulder_pan")
    until(lambda: probe.command(radians([40, *HOME[1:]])) or servos.goals()[0] > 15)

    until(lambda: abs(servos.goals()[0]) < 2)
    assert stays(servos)


def test_after_a_power_cut_the_guard_starts_from_where_the_arm_fell(graph, probe):
    servos, recoveries = graph.servos, graph.arm.log.count("The arm is back")
    steer(probe, servos, [60, *HOME[1:]])
    servos.block("shoulder_pan")
    until(lambda: probe.command(radians([100, *HOME[1:]])) or servos.goals()[0] > 75)
    until(lambda: servos.goals()[0] < 62)
    servos.unplug()
    graph.arm.says("usb-follower")
    servos.power_cycle()
    servos.heal()
    servos.set_pose(HOME)
    since_ns = time.monotonic_ns()
    servos.replug()
    until(lambda: graph.arm.log.count("The arm is back") > recoveries)
    steer(probe, servos, [-20, *HOME[1:]])

    assert pan_goals(servos, since_ns).max() < 1


def test_the_camera_node_publishes_a_bag_s_colour_depth_and_lens_once_for_each_frame(graph, probe):
    colours = probe.listen(Image, "/camera/middle/color/image_raw")
    depths = probe.listen(Image, "/camera/middle/aligned_depth_to_color/image_raw")
    infos = probe.listen(CameraInfo, "/camera/middle/color/camera_info")
    until(lambda: min(map(len, (colours, depths, infos))) >= 20)

    def stamps(messages):
        return [(m.header.stamp.sec, m.header.stamp.nanosec) for m in messages[:]]

    pixels = [np.reshape(message.data, (48, 64, 3)) for message in colours[:20]]
    assert (colours[0].encoding, colours[0].step, pixels[0][-1, 0].tolist()) == ("rgb8", 192, [255, 0, 0])
    assert len(set(map(number_in, pixels))) > 5
    assert (ordered := stamps(colours)) == sorted(set(ordered))
    until(lambda: set(stamps(colours)) & set(stamps(depths)) & set(stamps(infos)))
    depth_mm = np.frombuffer(depths[0].data, "<u2").reshape(48, 64)
    assert (depths[0].encoding, depth_mm[24, 38], depth_mm[4, 32]) == ("16UC1", BOX_MM, WALL_MM)
    assert infos[0].k.tolist() == [64, 0, 31, 0, 64, 25, 0, 0, 1]
    assert (infos[0].distortion_model, infos[0].p[2], infos[0].p[10]) == ("plumb_bob", 31, 1)


def test_measuring_the_graph_finds_rates_and_the_calibration_and_moves_nothing(graph):
    assert stays(graph.servos)
    writes = len(graph.servos.writes())
    report = measure(rig_settings(*graph.overrides), 1.0)

    streams = [report.joint_states, *report.cameras["wrist"], *report.cameras["middle"]]
    assert [(s.publisher_qos, s.problem, s.rate_hz > 0) for s in streams] == [("reliable", None, True)] * 4
    calibration = json.loads(graph.servos.calibration_file.read_text())
    assert report.status.arm["calibration"]["gripper.pos"] == calibration["gripper"]
    assert report.joints == pytest.approx(graph.servos.joints(), abs=0.2)
    assert (report.limits[0].high, report.warnings) == (pytest.approx(PAN_LIMIT_DEG, abs=0.1), [])
    assert (report.problems, len(graph.servos.writes())) == ([], writes)


def test_teleoperation_ramps_to_the_leader_and_again_after_a_gap(graph, probe, tmp_path):
    servos, heard = graph.servos, probe.listen(JointState, "/leader/joint_states")
    steer(probe, servos, HOME)
    since_ns = time.monotonic_ns()
    with EmulatedArm(tmp_path, leader=True, pose=[40, *HOME[1:]]) as handle:
        slow = "rig.safety.slow_speed_per_s=45"
        with Node(tmp_path, "leader", "--teleoperate", *graph.overrides, *handle.overrides, slow) as leader:
            leader.ready()
            until(lambda: servos.joints()[0] > 39.5)
            handle.unplug()
            leader.says("usb-leader")
            handle.set_pose([-5, *HOME[1:]])
            assert stays(servos)
            handle.replug()
            until(lambda: servos.joints()[0] < -4.5)
            goals = pan_goals(servos, since_ns)
            handle.set_pose([20, *HOME[1:]])
            until(lambda: servos.joints()[0] > 19.5 and heard[-1].position[0] > 0)
            assert leader.end() == 0

    # A busy machine may merge commands, but never so as to hurry a ramp to the guard's own limit.
    assert np.median(abs(np.diff(goals))[abs(np.diff(goals)) > 0.2]) == pytest.approx(45 / 30, abs=0.15)
    assert len(set(goals[goals.argmax() :].round())) > 12
    assert list(heard[-1].position) == pytest.approx(radians([20, *HOME[1:]]), abs=0.01)


@pytest.fixture(scope="class")
def leader_node(shared, tmp_path_factory):
    """Publishes the joints of the emulated leader that it yields."""
    folder = tmp_path_factory.mktemp("leader")
    with (
        EmulatedArm(folder, leader=True) as handle,
        Node(folder, "leader", *shared.overrides, *handle.overrides) as leader,
    ):
        leader.ready()
        yield handle


class TestCollecting:
    def test_demonstrations_follow_the_leader_node_and_hold_when_it_falls_silent(
        self, graph, leader_node, tmp_path
    ):
        servos, overrides = graph.servos, [*graph.overrides, *homed_at(HOME)]
        leader_node.set_pose([25, *HOME[1:]])
        with collecting(tmp_path / "demos", overrides, instruction="Wave.", limit=1) as (page, call):
            until(lambda: page.stage("held").get("problem") == "")
            page.press("go", "set_up")
            page.press("go", "positioning")
            page.press("go", "recording")
            leader_node.set_pose([10, *HOME[1:]])
            until(lambda: servos.joints()[0] < 10.5)
            leader_node.unplug()
            assert "leader's joints are not arriving" in " ".join(page.stage("review")["warnings"])
            assert stays(servos)
            leader_node.replug()
            page.press("go", "closed")
            assert call.result().episodes == 1
        [data] = (tmp_path / "demos" / "data").glob("*/*.parquet")
        assert pd.read_parquet(data).action.iloc[-1][0] == pytest.approx(10, abs=0.5)

    def test_a_takeover_goes_slowly_to_a_leader_that_cannot_be_moved(self, graph, leader_node, tmp_path):
        servos, overrides = (
            graph.servos,
            [*graph.overrides, *homed_at(HOME), "rig.safety.slow_speed_per_s=45"],
        )
        options = {
            "policy": Pan(30),
            "takeover": True,
            "instruction": "Wave.",
            "limit": 1,
        }
        leader_node.set_pose(HOME)
        with collecting(tmp_path / "corrections", overrides, **options) as (page, call):
            until(lambda: page.stage("held").get("problem") == "")
            page.press("go", "set_up")
            page.press("go", "policy")
            until(lambda: servos.joints()[0] > 29.5)
            page.press("pause", "paused")
            since_ns = time.monotonic_ns()
            until(lambda: (page.news["state"].get("offsets") or {}).get("shoulder_pan.pos") == -30)
            page.press("correct", "correcting")
            until(lambda: servos.joints()[0] < 0.5)
            page.press("hand_back", "policy")
            until(lambda: servos.joints()[0] > 29.5)
            steps = abs(np.diff(pan_goals(servos, since_ns)))
            page.press("go", "review")
            page.press("success", "closed")
            assert call.result().episodes == 1
        assert not any(leader_node.torque())
        # A busy machine may merge commands on their way to the servos, so only the recording is exact.
        assert np.median(steps[steps > 0.2]) == pytest.approx(45 / 30, abs=0.15)
        rows = pd.read_parquet(tmp_path / "corrections" / "data")
        assert (
            abs(np.diff(np.stack(rows.action)[rows.intervention.idxmax() - 1 :], axis=0)).max()
            < 45 / 30 + 0.01
        )


def test_faults_hold_the_arm_and_void_the_attempt_and_the_study_goes_on(graph, tmp_path):
    servos, broken, holding = graph.servos, ExitStack(), []

    def restart():
        graph.arm.start()
        graph.arm.ready()

    mishaps = [
        ("Camera 'wrist' froze", lambda: broken.enter_context(frozen(graph.video)), broken.close),
        ("packets in a row were lost|not arriving", servos.drop_all, servos.heal),
        ("usb-follower", servos.unplug, servos.replug),
        ("joints are not arriving", lambda: graph.arm.end(signal.SIGKILL), restart),
    ]
    cures = [cure for *_, cure in mishaps]

    def once_moving(mishap):
        return lambda controls: until(lambda: servos.joints()[0] > 5) and mishap()

    class Mender(ScriptedOperator):
        @contextmanager
        def watching(self, controls):
            with super().watching(controls):
                yield
            if controls.end and cures:
                until(lambda: stays(servos))
                holding.append(servos.goals()[0] > 4)
                cures.pop(0)()

    operator = Mender(
        *(once_moving(cause) for _, cause, _ in mishaps),
        once_moving(lambda: servos.overload("shoulder_pan")),
    )
    overrides = [*graph.overrides, "max_retries=9", "runtime.max_faults_in_a_row=9"]
    proctor.run(tmp_path / "study", [policy_file(tmp_path, "sweep")], overrides, limit=5, judge=operator)

    *voids, overloaded = Study.open(tmp_path / "study").snapshot().attempts
    assert holding == [True] * 4
    for void, (reason, *_) in zip(voids, mishaps, strict=True):
        assert void.void.cause == "fault"
        assert re.search(reason, void.void.reason)
    assert (overloaded.scored, overloaded.verdict.success) == (True, False)
    assert "shoulder_pan" in overloaded.verdict.note


def test_a_scripted_pick_and_place_ends_in_the_bowl_and_opens_in_stock_lerobot(graph, tmp_path, stock):
    study, servos, actions = tmp_path / "study", graph.servos, tmp_path / "actions.npy"
    targets, seen = [], []

    def rehearse(trial):
        setup = Setup(**trial.setup)
        targets.append(setup.goal.target)
        np.save(actions, attempt(oracle({}), setup, trial.instruction)[1].trace()["joints/sent"])
        servos.set_scene(setup.scene)
        seen.append(servos.in_bowl())

    home = [joint["home"] for joint in shipped("rig/twin")["spec"]["joints"]]
    overrides = [*graph.overrides, *homed_at(home)]
    np.save(actions, np.float32([home]))  # For the warm-up.
    # It is blind, so it goes slower than the oracle, in case a busy machine delays its commands.
    policy = policy_file(tmp_path, "replay", actions=str(actions), fps=20)
    proctor.run(study, [policy], overrides, limit=1, judge=ScriptedOperator(on_set_up=rehearse))

    in_bowl = servos.in_bowl()
    servos.set_scene(None)  # The arm is shared, and a later test's jaws could land on the bowl.
    assert in_bowl - seen[0] == set(targets)
    assert servos.joints()[:5] == pytest.approx(PARKED, abs=3)
    [recorded] = Study.open(study).snapshot().attempts
    dataset = stock(study / "episodes")
    assert (recorded.scored, len(dataset)) == (True, recorded.recording.frames)
    frame = dataset[len(dataset) // 2]
    assert frame["observation.images.wrist"].shape == (3, 48, 64)
    assert is_lit_and_upright(255 * frame["observation.images.wrist"].permute(1, 2, 0).numpy())
    assert frame["observation.images.middle"][:, -1, 0].tolist() == pytest.approx([1, 0, 0], abs=0.15)
    assert dataset[0]["observation.state"].tolist() == pytest.approx(home, abs=2)
    with h5py.File(study / "traces" / "attempt-000001.h5") as trace:
        devices = json.loads(trace.attrs["rig"])["devices"]
    assert devices["arm"]["calibration"]["gripper.pos"]["range_max"] == 3565
    assert devices["cameras"]["middle"]["intrinsics"]["fx"] == 64
    assert devices["cameras"]["middle"]["depth"]["received"] > 0


def test_signals_park_the_arm_before_it_is_released(graph, probe):
    steer(probe, graph.servos, [60, -50, 40, 40, 0, 30])
    graph.arm.process.send_signal(signal.SIGINT)
    graph.arm.says("Parking")

    assert graph.arm.end(signal.SIGTERM) in (0, -signal.SIGTERM)
    # The node knows no home, so joints without a park position stay as they are.
    assert graph.servos.joints() == pytest.approx([60, *PARKED[1:], 30], abs=3)
    assert not any(graph.servos.torque())


def test_the_stop_service_holds_the_arm_at_once_for_good_and_the_study_hears_of_it(graph, probe, tmp_path):
    servos, stopped_ns = graph.servos, []

    def stop(controls):
        until(lambda: servos.joints()[0] > 5)
        assert probe.stop().success
        stopped_ns.append(time.monotonic_ns())

    policies = [policy_file(tmp_path, "sweep")]
    with pytest.raises(ProctorError, match="was stopped"):
        proctor.run(tmp_path / "study", policies, graph.overrides, limit=2, judge=ScriptedOperator(stop))
    for _ in range(10):
        probe.command(radians(HOME))
    assert stays(servos)
    assert graph.arm.end(signal.SIGTERM) == 0

    # The hold is written before the reply is, but the emulator may read it after.
    assert len(pan_goals(servos, stopped_ns[0])) <= 1
    assert all(servos.torque())
    assert servos.joints()[0] > 4
    [stopped] = Study.open(tmp_path / "study").snapshot().attempts
    assert stopped.recording.stopped
