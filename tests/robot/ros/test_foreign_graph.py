"""rig=ros2 against a graph that Proctor did not start."""

import re
import time
from contextlib import closing

import numpy as np
import pytest
from sensor_msgs.msg import Image

from proctor import ProctorError
from proctor.core.errors import FaultError
from proctor.engine.overrides import resolve
from proctor.robot.ros.checks import measure
from proctor.robot.ros.rig import open_rig
from tests.robot.cameras.sources import number_in, picture
from tests.robot.ros.foreign import CONFIG, USB_CAM, ForeignGraph
from tests.sim.tabletop.bench import scene
from tests.waiting import until

CAMERAS = ("wrist", "middle")


@pytest.fixture
def lab(domain):
    with ForeignGraph() as graph:
        yield graph


@pytest.fixture
def settings(tmp_path):
    (config := tmp_path / "lab.yaml").write_text(CONFIG)
    return lambda *overrides: resolve(overrides, config).rig.settings


def fault(rig, cameras=CAMERAS):
    try:
        rig.observe(cameras)
    except FaultError as error:
        return str(error)
    return None


def test_names_signs_zeros_qos_encodings_and_controllers_are_all_config(lab, settings):
    with closing(open_rig(settings())) as rig:
        seen = rig.observe(CAMERAS)
        assert seen.joints == pytest.approx([*np.degrees([-0.5, -1.5, 1, 1, 0]), 50], abs=1e-3)
        for frame in seen.frames.values():
            assert frame.pixels[-1, [4, 32, 60]] == pytest.approx(255 * np.eye(3), abs=12)
            assert frame.hardware_ns - time.time_ns() == pytest.approx(
                frame.captured_ns - time.monotonic_ns(), abs=1e9
            )
        until(lambda: len({number_in(frame.pixels) for frame in rig.observe(CAMERAS).frames.values()}) == 1)

        rig.move_slowly(np.float32([20, -90, 60, 70, 0, 25]))
        wanted = {"1": np.radians(-20), "2": 1.5 - np.pi / 2, "jaw": 2.5, "caster": 9}
        until(lambda: {name: lab.positions[name] for name in wanted} == pytest.approx(wanted, abs=1e-4))
        assert lab.trajectories[-1].joint_names == list("12345")
        assert lab.trajectories[-1].points[0].time_from_start.nanosec == 10**9 // 30
        cameras = rig.describe()["cameras"]
        assert (cameras["middle"]["reliable"], cameras["wrist"]["reliable"]) == (False, True)
        assert lab.node.count_subscribers("/camera/camera/color/image_raw") == 1
        rig.reset(scene())
    assert lab.positions["3"] == pytest.approx(np.radians(92), abs=0.11), "it parks"


@pytest.mark.parametrize("rotation", [90, 180])
def test_a_foreign_camera_is_rotated_into_the_spec_s_size(lab, settings, rotation):
    size = "{width:48,height:64}" if rotation == 90 else "{width:64,height:48}"
    turned = settings(f"rig.cameras.middle.rotation={rotation}", f"rig.spec.cameras.middle={size}")
    with closing(open_rig(turned)) as rig:
        as_taken = np.rot90(rig.observe(CAMERAS).frames["middle"].pixels, rotation // 90)
        rig.stop()
    np.testing.assert_array_equal(as_taken, picture(number_in(as_taken), 64, 48))


def test_a_camera_that_resends_an_old_stamp_is_stale_and_does_not_age_the_joints(lab, settings):
    with closing(open_rig(settings("rig.safety.max_joint_age_s=2.5"))) as rig:
        lab.stuck.add(USB_CAM)
        reason = until(lambda: fault(rig))
        assert "Camera 'wrist' froze" in reason
        until(lambda: "repeating an old stamp" in fault(rig))
        assert fault(rig, ["middle"]) is None
        lab.stuck.clear()
        until(lambda: fault(rig) is None)


@pytest.mark.parametrize(("skew_s", "named"), [(600, "in the future"), (-600, "after their stamps")])
def test_clock_skew_is_named_and_arrival_times_cope_with_it(lab, settings, skew_s, named):
    lab.skew_s = skew_s
    problem = measure(settings(), 0.01).joint_states.problem
    assert named in problem
    assert "rig.ros.align_by=arrival" in problem

    with closing(open_rig(settings("rig.ros.align_by=arrival"))) as rig:
        stamp_ns = rig.observe(CAMERAS).frames["wrist"].hardware_ns
        assert (stamp_ns - time.time_ns()) / 1e9 == pytest.approx(skew_s, abs=60)
        rig.stop()


def test_a_camera_that_stamps_early_does_not_hold_back_the_joints_or_the_other_camera(lab, settings):
    """Times are stretched, so that a busy machine changes nothing. The window would reach back that far."""
    lab.early_s = {USB_CAM: 0.9}
    with closing(open_rig(settings("rig.ros.align_window_s=1.5"))) as rig:
        until(lambda: rig.describe()["arm"]["states"]["received"] > 30)
        seen, about = rig.observe(CAMERAS), rig.describe()["cameras"]
        rig.stop()
    early_ns = seen.frames["wrist"].captured_ns
    assert seen.captured_ns - early_ns > 0.6e9
    assert seen.frames["middle"].captured_ns - early_ns > 0.7e9
    assert (about["wrist"]["delay_s"], about["middle"]["delay_s"]) == pytest.approx((0.9, 0), abs=0.1)


def test_stamps_too_early_to_accept_have_a_cure_for_that_camera_alone(lab, settings):
    lab.early_s, cure = {USB_CAM: 5}, "+rig.ros.cameras.wrist.align_by=arrival"
    assert (
        f"usb_cam does by up to a second, set {cure}" in measure(settings(), 0.01).cameras["wrist"][0].problem
    )

    cured = measure(settings(cure), 0.01)
    assert (cured.cameras["wrist"][0].problem, cured.cameras["wrist"][0].delay_s) == (None, None)
    assert cured.joint_states.delay_s is not None


def test_a_d405_s_topic_and_profile_are_pointed_out(lab, settings):
    d405 = lab.node.create_publisher(Image, "/d405/color/image_rect_raw", 1)
    lab.node.create_timer(0.05, lambda: d405.publish(Image(width=848, height=480, encoding="rgb8")))

    def problem(topic):
        camera = f"rig.ros.cameras.middle={{image:/d405/color/{topic},align_by:arrival}}"
        return measure(settings(camera, "rig.ros.discovery_timeout_s=0.6"), 0.01).cameras["middle"][0].problem

    until(lambda: "It may be /d405/color/image_rect_raw." in problem("image_raw"))
    until(lambda: re.search(r"848x480.*depth_module\.color_profile for a D405", problem("image_rect_raw")))


def test_the_doctor_says_what_it_cannot_confirm_of_a_controller(lab, settings):
    doubts = " ".join(map(" ".join, measure(settings(), 0.01).warnings))
    assert "No controller manager says that the node on /gripper_controller/commands (probe)" in doubts
    assert "Set its interpolate_from_desired_state" in doubts


def test_each_mistake_in_the_config_is_named(lab, settings):
    mistaken = settings(
        "rig.ros.joints.gripper.name=claw",
        "+rig.ros.cameras.middle.qos=reliable",
        "rig.ros.cameras.wrist={image:/usb_cam/image_raw/compressed,compressed:false}",
        "rig.ros.follower.controllers.1={topic:/nobody,joints:[claw]}",
        "rig.ros.discovery_timeout_s=1",
    )

    def discovered():
        report = measure(mistaken, 0.01)
        streams = [report.joint_states, report.cameras["middle"][0], report.cameras["wrist"][0]]
        problems = [*(stream.problem for stream in streams), *report.problems]
        named = ["but not claw", "is best effort", "carries sensor_msgs/msg/CompressedImage", "/nobody"]
        return len(problems) == 4 and all(map(str.__contains__, problems, named))

    until(discovered)
    assert not lab.trajectories


def test_an_empty_graph_is_refused_with_the_cure(domain, settings):
    with pytest.raises(ProctorError, match=r"/joint_states: nothing publishes it.*ROS_DOMAIN_ID"):
        open_rig(settings("rig.ros.discovery_timeout_s=0.1"))
