import numpy as np
import pytest

from proctor.arm.tabletop.baselines import oracle
from proctor.arm.tabletop.goals import IntoBowl, Setup, StayStill
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError
from proctor.core.tabletop import Placement, TwinModel
from proctor.sim.tabletop.shapes import check_scenes
from tests.sim.tabletop.bench import ITEMS, SPEC, at, attempt, scene, twin
from tests.sim.tabletop.scripted_arm import ScriptedArm

BLOCK = Setup(scene=scene(at("red_block", 0.2, 0.1)), goal=IntoBowl(target="red_block"))


def test_the_arm_follows_a_target_no_faster_than_a_servo_can():
    rig = twin()
    rig.reset(scene())
    np.testing.assert_allclose(rig.observe(()).joints, rig.spec.home, atol=1e-4)
    target = np.array([90, -20, 10, 30, -60, 80], np.float32)
    rig.send(target)
    rig.clock.sleep_until(NS_PER_S // 10)
    assert 10 < rig.observe(()).joints[0] < 35
    rig.clock.sleep_until(NS_PER_S)
    np.testing.assert_allclose(rig.observe(()).joints, target, atol=0.3)
    rig.clock.sleep_until(0)
    assert rig.observe(()).captured_ns == rig.clock.now_ns() == NS_PER_S


def test_the_table_stops_the_arm():
    rig = twin()
    rig.send(np.array([0, 80, -20, 30, 0, 0], np.float32))
    rig.clock.sleep_until(2 * NS_PER_S)
    assert -0.002 < rig.truth().grip_m[2] < 0.02


@pytest.mark.parametrize("state", [{}, {"upside_down": True, "closed": True, "yaw_deg": 40}])
def test_every_item_stays_where_it_was_put(state):
    rig = twin()
    for item in ITEMS.values():
        rig.reset(scene(at(item.id, 0.2, 0.1, **(state if item.states else {}))))
        before = rig.truth().poses
        rig.clock.sleep_until(5 * NS_PER_S)
        np.testing.assert_allclose(rig.truth().poses, before, atol=3e-4, err_msg=item.id)


@pytest.mark.parametrize("item_id", ["red_block", "tape_ball"])
def test_a_held_item_stays_in_the_jaws_for_a_whole_attempt(item_id):
    setup = Setup(scene=scene(at(item_id, 0.2, 0.1)), goal=StayStill())
    trace = attempt(ScriptedArm().take((0.2, 0.1)), setup)[0].trace()
    assert trace["held"][150:].all()
    assert np.ptp(trace["item_poses"][150:, 0, 2]) < 0.002


def test_an_attempt_depends_neither_on_earlier_ones_nor_on_the_cameras():
    rig = twin(cameras={"wrist": {"width": 32, "height": 24}})
    fresh = attempt(oracle({}), BLOCK, rig=rig)[0].trace()
    attempt(ScriptedArm().take((0.2, 0.1)), BLOCK, limit_s=4.01, rig=rig)
    again = attempt(oracle({}), BLOCK, rig=rig, record=lambda step: None)[0].trace()
    np.testing.assert_equal(again, fresh)


@pytest.mark.slow
def test_flailing_among_the_items_is_the_policys_failure_not_a_fault():
    names = "green_pen", "jet_airplane", "juggling_ball", "white_cup_a", "red_sharpener"
    clutter = scene(*(at(name, 0.24, 0.07 * index - 0.14) for index, name in enumerate(names)))
    rig, rng = twin(), np.random.default_rng(0)
    for _ in range(20):
        rig.reset(clutter)
        for move in range(1, 60):
            rig.send(rng.uniform([-70, -20, -40, 30, -90, 0], [70, 70, 60, 95, 90, 70]).astype(np.float32))
            rig.clock.sleep_until(move * NS_PER_S // 3)
        centres_m = rig.truth().poses[:, :3]
        assert np.abs(centres_m).max() < 0.9
        assert centres_m[:, 2].min() > 0


def test_a_diverged_simulation_is_a_fault_that_a_reset_clears(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rig = twin()
    rig.send(np.full(6, np.nan, np.float32))
    with pytest.raises(FaultError, match="diverged"):
        rig.clock.sleep_until(NS_PER_S)
    assert attempt(oracle({}), BLOCK, rig=rig)[0].verdict().success
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cameras": {"midle": {"width": 8, "height": 8}}}, "Did you mean 'middle'"),
        ({"joints": SPEC["joints"][::-1]}, "in this order: shoulder_pan.pos in degrees"),
        ({"joints": [joint | {"unit": "radians"} for joint in SPEC["joints"]]}, "in degrees"),
        ({"joints": [joint | {"home": 99} for joint in SPEC["joints"]]}, "elbow_flex.pos is past its stops"),
        ({"simulated": False}, "simulated=true"),
        ({"fps": 1000}, "rig.spec.fps"),
        ({"fps": "fast"}, "spec.fps"),
    ],
)
def test_settings_that_the_twin_cannot_honour_are_refused(changes, message):
    with pytest.raises(ProctorError, match=message):
        twin(**changes)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "no model of the object 'white_cup_a'"),
        (TwinModel(shape="cup", colours=()), "no model"),
        (TwinModel(shape="cupp", colours=("red",)), "Did you mean 'cup'"),
        (TwinModel(shape="cup", colours=("gray",)), "Did you mean 'grey'"),
        (TwinModel(shape="block", colours=("red",)), "has no lid"),
    ],
)
def test_an_item_that_cannot_be_built_is_named(model, message):
    item = ITEMS["white_cup_a"].model_copy(update={"twin": model})
    with pytest.raises(ProctorError, match=message):
        check_scenes([BLOCK.scene, scene(Placement(item=item, x_m=0.2, y_m=0, closed=True))])
