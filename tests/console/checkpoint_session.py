"""A blind comparison of two LeRobot checkpoints on the emulated SO-101, as a lab's first day goes."""

import csv
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from proctor.study.folder import Study
from tests.console.operating import PATIENT_PAGE, at, choose_home, press, sign_in, start
from tests.console.programs import serving
from tests.emulators.so101 import HOME
from tests.policies.checkpoints import around, policy_file, save_act
from tests.waiting import PATIENCE_S, until

PANS = {"zebrafish": 20, "quokka": 30}
GRIPPER, OBJECT = 5, 30
REST = (*HOME[:GRIPPER], 55)


def carrying_policies(folder):
    """Each lifts the arm, turns it and shuts the jaws."""
    for name, pan in PANS.items():
        save_act(
            folder / name, constant=[pan, -80, 80, 70, 0, 0], stats=around([10, -85, 80, 70, 0, 30], 10, 20)
        )
        yield f"--policy={policy_file(folder, name, folder / name, units='degrees', fps=30, deadline_s=60)}"


def run_to_the_report(folder, servos, rig_overrides, new_page, after_the_stop=lambda: None):
    """Through a time-out while carrying, a firm grasp and a stop."""
    (folder / "tasks.csv").write_text("Prompt\nPut the sock in the drawer.\nPut the cup on the shelf.\n")
    sheet = ["protocol=sheet", "protocol.path=tasks.csv", "protocol.time_limit_s=6"]
    command = ["run", "study", *carrying_policies(folder), *rig_overrides, *sheet, *PATIENT_PAGE]
    page, sent_to_the_page = new_page("about:blank"), []
    page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda text: sent_to_the_page.append(text))
    )

    def holds_without_squeezing():
        return [servos.joints()[GRIPPER], servos.goals()[GRIPPER]] == pytest.approx([OBJECT] * 2, abs=1)

    with serving(folder, *command) as program:
        page.goto(program.url)
        sign_in(page)
        at(page, "choose_home")
        expect(page.locator(".home")).to_contain_text("-104.0°")
        assert servos.joints() == pytest.approx(REST, abs=0.5)
        choose_home(page)

        at(page, "set_up")
        servos.set_object(OBJECT)
        start(page)
        at(page, "verdict")
        assert servos.joints()[0] > 15
        until(holds_without_squeezing)
        press(page, "s", "Success")

        at(page, "set_up")
        assert servos.joints() == pytest.approx([*HOME[:GRIPPER], OBJECT], abs=1)
        press(page, "Space", "Hands clear: start")
        expect(page.locator("#alerts")).to_contain_text("Take out whatever is in its jaws")
        until(holds_without_squeezing)  # Over ROS, the hold may reach the servo after the page is told.
        press(page, "g", "Open the gripper")
        until(lambda: servos.joints()[GRIPPER] > 95)
        servos.set_object(None)

        start(page)
        until(lambda: servos.joints()[0] > 15)
        page.keyboard.press("Escape")
        press(page, "f", "Failure")
        press(page, "Enter", "mode left for later")
        at(page, "held")
        assert servos.joints()[0] > 15
        after_the_stop()
        expect(page.locator("#alerts")).not_to_contain_text("node")
        press(page, "Space", "send the arm home")

        for _ in range(2):
            start(page)
            until(lambda: servos.joints()[0] > 15)
            press(page, "Space", "End early")
            press(page, "s", "Success")
        at(page, "finish")
        assert not [name for name in PANS if name in repr([sent_to_the_page, program.output])]
        press(page, "Enter", "Finish")
        assert program.process.wait(PATIENCE_S) == 0, program.output

    timed_out, stopped, *_ = attempts = Study.open(folder / "study").snapshot().attempts
    assert [attempt.scored and attempt.verdict.success for attempt in attempts] == [True, False, True, True]
    assert [attempt.id for attempt in attempts if attempt.recording.gripper_overloads] == [1]
    assert (timed_out.recording.ended_early, stopped.recording.stopped) == (False, True)

    subprocess.run([sys.executable, "-m", "proctor", "report", "study"], cwd=folder, check=True)
    report = new_page((folder / "study" / "report" / "index.html").as_uri()).locator("body")
    for words in (*PANS, "kept blind to the policy", "With a gripper overload", "Stopped by the operator"):
        expect(report).to_contain_text(words)
    with (folder / "study" / "report" / "results.csv").open() as file:
        [first] = [row for row in csv.DictReader(file) if row["attempt"] == "1"]
    # Each policy leaves the arm at its own distance from home, so this ties the result to the right one.
    assert float(first["home_offset"]) == pytest.approx(max(24, PANS[first["policy"]]), abs=1.5)
