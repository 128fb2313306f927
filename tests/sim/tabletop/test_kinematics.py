import mujoco
import numpy as np
import pytest

from proctor.sim.tabletop import mujoco_model
from proctor.sim.tabletop.kinematics import from_radians, gripper_percent, reach, to_radians
from tests.shipped import twin_spec
from tests.sim.tabletop.bench import TABLE

MODEL = mujoco_model.build(None)


def pose(joints):
    """The hand's rotation, its tip on the roll axis, and the inner tips of the fixed and moving fingers."""
    data = mujoco.MjData(MODEL)
    data.qpos = to_radians(np.array(joints, float))
    mujoco.mj_kinematics(MODEL, data)
    points = ("hand", (0.1044, 0, 0)), ("hand", (0.1044, 0, -0.0079)), ("jaw", (0.082, 0, -0.0123))
    tips = [data.body(name).xpos + data.body(name).xmat.reshape(3, 3) @ point for name, point in points]
    return data.body("hand").xmat.reshape(3, 3), *tips


# Computed from TheRobotStudio's so101_new_calib.xml, and moved into the table's frame.
@pytest.mark.parametrize(
    ("joints", "fixed_m", "moving_m"),
    [
        ([0, 0, 0, 0, 0, 0], [0.3588, 0.0002, 0.2289], [0.3564, 0.0001, 0.2306]),
        ([0, -95, 60, 70, 0, 5], [0.1544, 0.0002, 0.1173], [0.1596, -0.0003, 0.1251]),
        ([40, 20, -10, 75, 60, 30], [0.1788, -0.1589, 0.0317], [0.2253, -0.1444, 0.0347]),
        ([-85, -30, 45, -50, -120, 100], [0.0165, 0.2627, 0.299], [0.1065, 0.2211, 0.2021]),
    ],
)
def test_the_fingertips_are_where_the_real_arms_are(joints, fixed_m, moving_m):
    np.testing.assert_allclose(pose(joints)[2:], [fixed_m, moving_m], atol=1e-4)


def test_the_stops_are_the_real_arms_and_the_shipped_limits():
    highs = [1.91986, 1.74533, 1.69, 1.65806, 2.84121, 1.74533]
    lows = [-1.91986, -1.74533, -1.69, -1.65806, -2.74385, -0.17453]
    np.testing.assert_allclose(MODEL.jnt_range.T, [lows, highs], atol=1e-4)
    shipped = np.array([(joint.low, joint.high) for joint in twin_spec().joints]).T
    np.testing.assert_allclose(from_radians(MODEL.jnt_range.T), shipped, atol=0.05)


def test_inverse_kinematics_agrees_with_mujoco_all_over_the_table():
    rng = np.random.default_rng(0)
    for _ in range(300):
        bearing_deg, distance_m = rng.uniform(-1, 1) * TABLE.max_bearing_deg, rng.uniform(*TABLE.reach_m)
        x, y = distance_m * np.cos(np.radians(bearing_deg)), distance_m * np.sin(np.radians(bearing_deg))
        hand = reach(np.array([x, y, rng.uniform(0, 0.13)]), bearing_deg + rng.uniform(-150, 150))
        axes, tip_m, *_ = pose([*hand.joints_deg, 0])
        np.testing.assert_allclose(tip_m, hand.tip_m, atol=3e-4)
        np.testing.assert_allclose(axes, hand.axes, atol=1e-9)
        assert (np.abs(np.radians(hand.joints_deg)) <= np.abs(MODEL.jnt_range[:5]).min(axis=1)).all()


@pytest.mark.parametrize(
    ("tip_m", "heading_deg"), [([0.5, 0, 0], 0), ([-0.2, 0, 0], 180), ([0.2, 0, 0], 180)]
)
def test_what_the_arm_cannot_reach_has_no_solution(tip_m, heading_deg):
    assert reach(np.array(tip_m), heading_deg) is None


@pytest.mark.parametrize("opening_m", [0.005, 0.03, 0.07])
def test_the_gripper_opens_as_far_as_asked(opening_m):
    axes, _, fixed_m, moving_m = pose([0, 0, 0, 0, 0, gripper_percent(opening_m)])
    assert (moving_m - fixed_m) @ axes[:, 2] == pytest.approx(opening_m)
