"""A takeover in a real browser, with LeRobot's drivers on an emulated follower and leader."""

import time
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.cli.small import SMALL_CAMERAS
from tests.collection.policies import Pan
from tests.collection.remote import collecting
from tests.console.fingers import stage
from tests.console.operating import use_pedals
from tests.emulators.fixtures import leader_servos, servos
from tests.emulators.so101 import HOME, JOINTS
from tests.robot.cameras.sources import make_video
from tests.robot.live.operator import PATIENT
from tests.waiting import PATIENCE_S, until

__all__ = ["leader_servos", "servos"]
pytestmark = pytest.mark.slow

SLOW_STEP = 40 / 30
ONE_COUNT = 360 / 4095
POLICY_PAN = 40
ESC_ONCE_ALIGNING = """() => new MutationObserver(() => {
  if (document.body.dataset.stage === "aligning") document.querySelector("[data-key=Escape]").click();
}).observe(document.body, { attributeFilter: ["data-stage"] })"""


def goal_steps(arm, since_ns):
    """In degrees, for each joint: each change of its servo's goal since a time."""
    steps = []
    for joint in JOINTS:
        writes = [w for w in arm.writes() if (w.joint, w.register) == (joint, "goal_position")]
        times_ns, counts = np.array([(w.time_ns, w.value) for w in writes]).T
        # The gripper's speed is in percent, and its travel is 140 degrees.
        unit = ONE_COUNT / 1.4 if joint == "gripper" else ONE_COUNT
        steps += list(np.diff(counts)[since_ns < times_ns[1:]] * unit)
    return abs(np.array(steps))


def press(page, key, then):
    page.keyboard.press(key)
    stage(page, then)


def test_no_hand_over_jumps_and_esc_stops_the_leader(new_page, servos, leader_servos, tmp_path):
    overrides = [
        *("rig=so101", "protocol.time_limit_s=600", *SMALL_CAMERAS, *PATIENT),
        *(*servos.overrides, *leader_servos.overrides, "rig.safety.slow_speed_per_s=40"),
        *(f"rig.spec.joints.{index}.home={value}" for index, value in enumerate(HOME)),
        "rig.spec.cameras.middle=null",
        f"rig.cameras.wrist.device={make_video(tmp_path / 'wrist.avi', 64, 48, frames=15)}",
    ]
    options = {"policy": Pan(POLICY_PAN), "takeover": True, "instruction": "Wave."}
    leader_servos.set_pose([-10, -90, *HOME[2:5], 30])
    with collecting(tmp_path / "corrections", overrides, **options) as (remote, call), ExitStack() as stack:
        remote.stage("held")
        remote.close()
        page = stack.enter_context(closing(new_page(f"http://{remote._address}/")))
        stage(page, "held")
        press(page, " ", "set_up")
        press(page, " ", "policy")
        until(lambda: servos.joints()[0] > POLICY_PAN - 0.5)
        assert not any(leader_servos.torque())
        assert goal_steps(servos, 0).max() > 2 * SLOW_STEP, "From home the policy runs at full speed."

        took_over_ns = time.monotonic_ns()
        press(page, " ", "paused")
        assert all(leader_servos.torque())
        assert leader_servos.joints() == pytest.approx(servos.joints(), abs=1)
        expect(page.locator(".offsets td")).to_have_count(len(JOINTS))
        # Against its motors, as a hand can. It gives way, and the follower must then come to it slowly.
        leader_servos.block("shoulder_pan")
        leader_servos.set_pose([10, *leader_servos.joints()[1:]])
        until(lambda: not any(leader_servos.torque()))
        leader_servos.heal()
        expect(page.locator(".notes")).to_contain_text("by hand")
        expect(page.locator(".offsets .far")).to_have_text("-30")
        stage(page, "paused")
        press(page, " ", "correcting")
        until(lambda: servos.joints()[0] < 10.5)
        page.keyboard.press(" ")
        until(lambda: servos.joints()[0] > POLICY_PAN - 0.5)
        assert SLOW_STEP - 0.2 < goal_steps(servos, took_over_ns).max() <= SLOW_STEP + 2 * ONE_COUNT
        assert SLOW_STEP - 0.2 < goal_steps(leader_servos, 0).max() <= SLOW_STEP + 2 * ONE_COUNT

        leader_servos.set_pose([-110, *HOME[1:]])
        stage(page, "policy")
        page.evaluate(ESC_ONCE_ALIGNING)
        press(page, " ", "review")
        goals = leader_servos.goals()
        assert goals[0] < POLICY_PAN - 5
        expect(page.locator(".notes")).to_contain_text("The leader is holding itself up")
        use_pedals(page)
        press(page, "ArrowLeft", "held")
        assert all(leader_servos.torque())
        assert (leader_servos.goals() == goals).all()
        press(page, "ArrowRight", "set_up")
        assert not any(leader_servos.torque())
        expect(page.locator("header")).to_contain_text("Episode 1")
        press(page, "End", "closed")
        assert call.result(PATIENCE_S).episodes == 1

    rows = pd.read_parquet(tmp_path / "corrections/data")
    assert list(rows.intervention[rows.intervention != rows.intervention.shift()]) == [False, True, False]
    assert list(pd.read_parquet(tmp_path / "corrections/meta/episodes").success) == [False]
