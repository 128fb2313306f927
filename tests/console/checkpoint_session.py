"""A blind comparison of two LeRobot checkpoints on the emulated SO-101, as a lab's first day goes."""

import csv
import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from proctor.study.folder import Study
from tests.console.operating import PATIENT_PAGE, at, choose_home, press, sign_in, start
from tests.console.programs import serving
from tests.emulators.so101 import HOME
from tests.policies.checkpoints import around, policy_file, save_act
from tests.robot.cameras.sources import make_video
from tests.robot.live.operator import PATIENT
from tests.waiting import PATIENCE_S, until

PANS = {"zebrafish": 20, "quokka": 30}
GRIPPER, OBJECT = 5, 30
REST = (*HOME[:GRIPPER], 55)
TASK = "Put the sock in the drawer"


def save_carrying_policy(folder, name, **settings):
    """It lifts the arm, turns it and shuts the jaws."""
    stats = around([10, -85, 80, 70, 0, 30], 10, 20)
    return save_act(folder, constant=[PANS[name], -80, 80, 70, 0, 0], stats=stats, **settings)


def run_to_the_report(folder, servos, rig_overrides, new_page, after_the_stop):
    """With `proctor run`, a sheet and a YAML file for each policy."""
    (folder / "tasks.csv").write_text("Prompt\nPut the sock in the drawer.\nPut the cup on the shelf.\n")
    sheet = ["protocol=sheet", "protocol.path=tasks.csv", "protocol.time_limit_s=6"]
    declared = {"units": "degrees", "fps": 30, "deadline_s": 60}
    files = [
        policy_file(folder, name, save_carrying_policy(folder / name, name), **declared) for name in PANS
    ]
    command = ["run", "study", *(f"--policy={file}" for file in files), *rig_overrides, *sheet, *PATIENT_PAGE]
    page, sent_to_the_page = _watched_page(new_page)

    def fail():
        press(page, "f", "Failure")
        press(page, "Enter", "mode left for later")

    with serving(folder, *command) as program:
        page.goto(program.url)
        sign_in(page)
        _see_the_home(page, servos)
        choose_home(page)
        _operate(page, servos, lambda: press(page, "s", "Success"), fail, after_the_stop)
        assert not [name for name in PANS if name in repr([sent_to_the_page, program.output])]
        _finish(page, program)
    subprocess.run([sys.executable, "-m", "proctor", "report", "study"], cwd=folder, check=True)
    _read_the_report(folder / "study", new_page)


def compare_to_the_ranking(folder, servos, new_page, look=lambda page: None):
    """With `proctor compare`, LeRobot's flags and two training runs as LeRobot leaves them.

    `look` is called with the page at its questions.
    """
    (folder / "socks" / "meta").mkdir(parents=True)
    (folder / "socks" / "meta" / "info.json").write_text('{"fps": 30}')
    # One's dataset is on this computer. The other's is not, and it had another name for a camera.
    trained_on = {"zebrafish": ("front", str(folder / "socks")), "quokka": ("top", None)}
    for name, (camera, root) in trained_on.items():
        weights = folder / "outputs" / name / "checkpoints" / "020000" / "pretrained_model"
        save_carrying_policy(weights, name, cameras=(camera, "wrist"))
        dataset = {"repo_id": f"lab/{camera}", "root": root}
        (weights / "train_config.json").write_text(json.dumps({"dataset": dataset}))
    cameras = ", ".join(
        f"{name}: {{type: opencv, index_or_path: {make_video(folder / f'{name}.avi', 64, 48)}, "
        "width: 64, height: 48, fps: 30, warmup_s: 0.1}"
        for name in ("front", "wrist")
    )
    flags = [f"--robot.{key}={servos.settings[key]}" for key in ("type", "port", "id", "calibration_dir")]
    command = ["compare", "studies/sock", "outputs/zebrafish", "outputs/quokka", "--task", TASK]
    command += ["--stages", "open,grasp,place,close", *flags, f"--robot.cameras={{{cameras}}}"]
    command += ["--trials=2", "--gap=20", "protocol.time_limit_s=6"]
    command += [*PATIENT, *PATIENT_PAGE, "+rig.arm.reply_timeout_s=0.5"]
    page, sent_to_the_page = _watched_page(new_page)

    with serving(folder, *command) as program:
        page.goto(program.url)
        sign_in(page)
        _see_the_home(page, servos)
        zebrafish, quokka = (page.locator("form", has_text=name) for name in PANS)
        expect(zebrafish.locator("label")).to_have_count(1)
        expect(quokka.locator("label")).to_have_count(3)
        look(page)
        step = page.locator("body").get_attribute("data-step")
        choose_home(page)  # Nothing is answered, so it does nothing.
        zebrafish.get_by_label("units").select_option("degrees")
        quokka.get_by_label("units").select_option("normalised")
        quokka.get_by_label("“top”").select_option("front")
        quokka.get_by_label("rate").fill("30")
        assert page.locator("body").get_attribute("data-step") == step
        page.keyboard.press("Enter")
        choose_home(page)
        expect(page.locator("#alerts")).to_contain_text("--robot.use_degrees=false")
        quokka.get_by_label("units").select_option("degrees")
        assert servos.joints() == pytest.approx(REST, abs=0.5)
        page.locator("#keys .go").click()

        at(page, "set_up")
        expect(page.locator("#progress")).to_have_text("0 of at most 4")
        assert "Loading policy 1 of 2" in repr(sent_to_the_page)
        _operate(page, servos, lambda: press(page, "4", "close"), lambda: press(page, "2", "grasp"))
        steps = [json.loads(text).get("state", {}) for text in sent_to_the_page]
        blind = [state for state in steps if state.get("phase") != "choose_home"]
        assert not [name for name in PANS if name in repr(blind)]
        _finish(page, program)

    for words in ("on " + servos.settings["port"], "Expect about", "Loading policy 2 of 2", "index.html"):
        assert words in program.output
    ranking = program.output.partition("Opening the rig")[2]
    assert all(f"{name}-020000" in ranking for name in PANS)
    report, rows = _read_the_report(folder / "studies" / "sock", new_page)
    assert [float(row["progress"]) for row in sorted(rows, key=lambda row: row["attempt"])] == [1, 0.5, 1, 1]
    expect(report.locator("table").first).to_contain_text("75")
    shown = (program.output + repr(sent_to_the_page) + report.inner_text()).lower()
    assert not [words for words in ("spa-bench", "wrong instance", "no-intervention") if words in shown]


def _watched_page(new_page):
    page, sent = new_page("about:blank"), []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda text: sent.append(text)))
    return page, sent


def _see_the_home(page, servos):
    at(page, "choose_home")
    expect(page.locator(".home")).to_contain_text("-104.0°")
    assert servos.joints() == pytest.approx(REST, abs=0.5)


def _operate(page, servos, succeed, fail, after_the_stop=lambda: None):
    """Through a time-out while carrying, a firm grasp and a stop."""

    def holds_without_squeezing():
        return [servos.joints()[GRIPPER], servos.goals()[GRIPPER]] == pytest.approx([OBJECT] * 2, abs=1)

    at(page, "set_up")
    servos.set_object(OBJECT)
    start(page)
    at(page, "verdict")
    assert servos.joints()[0] > 15
    until(holds_without_squeezing)
    succeed()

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
    fail()
    at(page, "held")
    assert servos.joints()[0] > 15
    after_the_stop()
    expect(page.locator("#alerts")).not_to_contain_text("node")
    press(page, "Space", "send the arm home")

    for _ in range(2):
        start(page)
        until(lambda: servos.joints()[0] > 15)
        press(page, "Space", "End early")
        succeed()
    at(page, "finish")


def _finish(page, program):
    assert not [name for name in PANS if name in program.output.partition("The session is at")[2]]
    press(page, "Enter", "Finish")
    assert program.process.wait(PATIENCE_S) == 0, program.output


def _read_the_report(study, new_page):
    timed_out, stopped, *_ = attempts = Study.open(study).snapshot().attempts
    assert [attempt.scored and attempt.verdict.success for attempt in attempts] == [True, False, True, True]
    assert [attempt.id for attempt in attempts if attempt.recording.gripper_overloads] == [1]
    assert (timed_out.recording.ended_early, stopped.recording.stopped) == (False, True)

    report = new_page((study / "report" / "index.html").as_uri()).locator("body")
    for words in (*PANS, "kept blind to the policy", "With a gripper overload", "Stopped by the operator"):
        expect(report).to_contain_text(words)
    with (study / "report" / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    [first] = [row for row in rows if row["attempt"] == "1"]
    # Each policy leaves the arm at its own distance from home, so this ties the result to the right one.
    pan = PANS[first["policy"].partition("-")[0]]
    assert float(first["home_offset"]) == pytest.approx(max(24, pan), abs=1.5)
    return report, rows
