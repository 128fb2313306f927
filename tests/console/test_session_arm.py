"""The trial session on an SO-101: LeRobot's driver on emulated servos."""

import signal

import pytest
from playwright.sync_api import expect

from tests.console.checkpoint_session import REST, compare_to_the_ranking
from tests.console.operating import PATIENT_PAGE, at, choose_home, press, sign_in, start
from tests.console.programs import serving
from tests.emulators.fixtures import servos
from tests.emulators.so101 import HOME
from tests.robot.cameras.sources import frozen
from tests.robot.live.lab import ELBOW, PARKED, lab
from tests.robot.live.operator import policy_file
from tests.waiting import until

__all__ = ["lab", "servos"]

pytestmark = pytest.mark.slow


def test_a_stop_or_a_lost_page_holds_the_servos_and_the_session_goes_on(lab, new_page):
    servos = lab.servos
    servos.set_pose([20, *HOME[1:]])
    policy = policy_file(lab.folder, "sweep")
    patience = [*PATIENT_PAGE, "protocol.time_limit_s=600", "rig.spec.joints.0.home=0"]

    def roll_out(page):
        start(page)
        until(lambda: servos.joints()[0] > 12)

    def go_home(page):
        """It must have waited to be asked."""
        at(page, "held")
        assert lab.is_holding()
        press(page, "Space", "send the arm home")
        at(page, "set_up")
        assert servos.joints() == pytest.approx(HOME, abs=1)

    with serving(lab.folder, "run", lab.study, "--policy", policy, *lab.overrides, *patience) as program:
        page = new_page(program.url)
        sign_in(page)
        choose_home(page)
        go_home(page)
        expect(page.locator("img.live").first).to_have_js_property("naturalWidth", 64)

        roll_out(page)
        page.keyboard.press("ArrowDown")  # No pedal is in use.
        at(page, "verdict")
        assert lab.is_holding()
        press(page, "f", "Failure")
        press(page, "Enter", "mode left for later")
        go_home(page)

        roll_out(page)
        page.close()
        until(lambda: lab.attempts[-1].void)
        assert lab.is_holding()
        page = new_page(program.url)
        sign_in(page)
        expect(page.locator("#alerts")).to_contain_text("so the arm held")
        go_home(page)

        roll_out(page)
        press(page, "Space", "End early")
        press(page, "n", "Note")
        page.keyboard.press("Escape")
        expect(page.locator("#alerts")).to_contain_text("Stopped.")
        page.keyboard.press("Enter")
        press(page, "s", "Success")
        go_home(page)

        with frozen(lab.video):
            expect(page.locator("#alerts")).to_contain_text("Camera 'wrist' froze")
        expect(page.locator("#alerts")).not_to_contain_text("froze")

        roll_out(page)
        press(page, "Space", "End early")
        press(page, "s", "Success")
        at(page, "set_up")
        assert servos.joints() == pytest.approx(HOME, abs=1)

        roll_out(page)
        program.process.send_signal(signal.SIGTERM)
        assert program.process.wait(120) != 0

    assert "run the same command to resume" in program.output
    assert lab.is_parked()
    stopped, lost, retry, _, _ = lab.attempts
    assert (stopped.recording.stopped, stopped.scored, stopped.verdict.success) == (True, True, False)
    assert (lost.void.cause, lost.trial, retry.scored) == ("fault", retry.trial, True)
    assert (lab.study / lost.recording.videos["middle"]).exists()


def test_one_command_compares_two_stock_checkpoints_through_a_time_out_a_firm_grasp_and_a_stop(
    tmp_path, servos, new_page, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for variable in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "HF_HOME", "HF_LEROBOT_HOME"):
        monkeypatch.delenv(variable, raising=False)
    servos.set_pose(REST)
    compare_to_the_ranking(tmp_path, servos, new_page)
    assert not any(servos.torque())
    assert servos.joints()[ELBOW] == pytest.approx(PARKED, abs=3)
    assert servos.settings["port"] in (tmp_path / "home/.config/proctor/rig.json").read_text()
