"""Demonstrating on the twin, in a real browser against the real command."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from proctor.engine.staging import sealed_attempts
from tests.cli.small import SMALL_CAMERAS
from tests.console.fingers import hold, look, pick_up, put_in_bowl, stage
from tests.console.operating import PRESS_AT_THE_NEXT, fits_the_width, tap, use_pedals
from tests.console.programs import serving
from tests.datasets.conftest import stock
from tests.shipped import twin_spec
from tests.waiting import PATIENCE_S, until

__all__ = ["stock"]
pytestmark = pytest.mark.slow

PATIENT = [*SMALL_CAMERAS, "protocol.time_limit_s=600", "runtime.page_silence_s=600"]
MARKUP = "Stack the <b>red block</b> on the <img src=x> blue block"
GAMEPAD = """() => {
  const buttons = Array.from({ length: 17 }, () => ({ value: 0, pressed: false }));
  window.pad = { mapping: "standard", axes: [0, 0, 0, 0], buttons };
  navigator.getGamepads = () => [null, window.pad];
}"""


def fates(dataset):
    takes = [json.loads(path.read_text()) for path in dataset.glob("meta/proctor/collection/takes/*.json")]
    return [(take["trial"], take["fate"]) for take in sorted(takes, key=lambda take: take["attempt"])]


def press(page, key, then):
    page.keyboard.press(key)
    stage(page, then)


def wave(page):
    press(page, " ", "recording")
    before = look(page)["hand"][0]
    hold(page, "ArrowRight", lambda seen: seen["hand"][0] > before + 10)


def comes_to_rest(page):
    """By the twin's own clock."""

    def seconds():
        return int(page.locator("#timer").inner_text().split()[0])

    began = seconds()
    until(lambda: seconds() > began + 1)
    before = look(page)["hand"]
    page.wait_for_timeout(200)
    return look(page)["hand"] == pytest.approx(before, abs=1)


def test_a_person_collects_by_keyboard_through_a_reload_and_a_kill(new_page, tmp_path, stock):
    plan = ["protocol.tasks=[relative_size,counting]", "protocol.fraction=0.2"]
    with serving(tmp_path, "collect", "demos", *plan, *PATIENT) as first:
        page = new_page(first.url)
        stage(page, "set_up")
        assert {"A", "J", "8"} <= set(page.locator(".above .edge").all_text_contents())
        wave(page)
        press(page, "r", "set_up")
        wave(page)
        page.evaluate(PRESS_AT_THE_NEXT, ["review", " "])
        press(page, " ", "review")
        expect(page.locator(".notes .warning").first).to_be_visible()
        press(page, "x", "set_up")
        expect(page.locator("header")).to_contain_text("spatial-002")
        page.keyboard.press("x")
        expect(page.locator("h1")).to_have_text("Move the green block into the bowl.")
        stage(page, "set_up")

        press(page, " ", "recording")
        pick_up(page, "green block")
        page.reload()
        stage(page, "recording")
        until(lambda: look(page)["holding"])
        put_in_bowl(page)
        stage(page, "review")

    with serving(tmp_path, "collect", "demos", port=first.port) as second:
        page.reload()
        stage(page, "review")
        expect(page.locator(".passed")).to_be_visible()
        until(lambda: page.locator("video").last.evaluate("video => video.currentTime > 0"))
        page.locator("video").first.evaluate("video => (video.pause(), (video.currentTime = 1))")
        in_step = "video => video.paused && !video.seeking && Math.abs(video.currentTime - 1) <= 0.2"
        until(lambda: page.locator("video").last.evaluate(in_step))
        press(page, " ", "set_up")
        expect(page.locator("#count")).to_have_text("1 of 80 kept")
        page.keyboard.press("c")
        expect(page.get_by_title("largest / green block")).to_have_text("1/4")
        page.get_by_role("button", name="Do this next").click()
        expect(page.locator("header")).to_contain_text("counting-demo")
        stage(page, "set_up")
        press(page, "End", "closed")
        assert second.process.wait(PATIENCE_S) == 0

    assert [
        (trial.removeprefix("relative_size-demo-"), fate) for trial, fate in fates(tmp_path / "demos")
    ] == [
        ("spatial-001", "redone"),
        ("spatial-001", "discarded"),
        ("spatial-002", "discarded"),
        ("masked-001", "kept"),
    ]
    dataset = stock(tmp_path / "demos")
    assert (dataset.num_episodes, dataset[0]["task"]) == (1, "Move the green block into the bowl.")
    assert dataset[len(dataset) - 1]["observation.images.wrist"].shape == (3, 48, 64)
    actions, spec = np.stack(dataset.hf_dataset["action"]), twin_spec()
    assert abs(np.diff(actions, axis=0)).max() <= spec.joints[0].max_speed_per_s / spec.fps
    assert actions[[0, -1]] == pytest.approx(np.array([spec.home] * 2), abs=1)


def test_a_free_instruction_by_gamepad_with_a_stop_and_a_lost_focus(new_page, tmp_path):
    scenes = "protocol.tasks=[relational_placement,relative_size]", "protocol.fraction=0.1"
    with serving(tmp_path, "collect", "demos", "--instruction", MARKUP, *scenes, *PATIENT) as program:
        page = new_page(program.url)
        page.evaluate(GAMEPAD)
        stage(page, "set_up")
        expect(page.locator("h1")).to_have_text(MARKUP)
        assert {"red block", "blue block"} <= set(look(page)["places"])

        def push(button, then):
            page.evaluate(f"pad.buttons[{button}].pressed = true")
            stage(page, then)
            page.evaluate(f"pad.buttons[{button}].pressed = false")

        push(0, "recording")
        before = look(page)
        page.evaluate("pad.axes = [-1, 0.7, 1, 0]; pad.buttons[6].value = 1")
        until(lambda: (seen := look(page))["opening"] > 40 and seen["hand"][0] < -30)
        page.evaluate("pad.axes = [0, 0, 0, 1]; pad.buttons[6].value = 0")
        until(lambda: look(page)["height"] < before["height"] - 15)
        page.evaluate("pad.axes = [0.1, -0.1, 0.1, 0.1]")
        x, y, heading_deg = look(page)["hand"]
        assert y > before["hand"][1]
        assert heading_deg > math.degrees(math.atan2(y, x)) + 10

        page.keyboard.down("a")
        expect(page.locator(".pad [aria-pressed=true]")).to_have_count(1)
        page.evaluate("dispatchEvent(new Event('blur'))")
        expect(page.locator(".pad [aria-pressed=true]")).to_have_count(0)
        assert comes_to_rest(page)

        push(9, "review")
        expect(page.locator(".notes")).to_contain_text("It was cut short. The arm was stopped.")
        press(page, " ", "held")
        press(page, " ", "set_up")
        expect(page.locator("#count")).to_have_text("1 kept")
        for key, then in [(" ", "recording"), (" ", "review"), ("End", "closed")]:
            press(page, key, then)
        expect(page.locator(".notes")).to_contain_text("is not in the dataset yet")
    assert "Episodes: 1\n" in program.output
    assert fates(tmp_path / "demos") == [("episode-0000", "kept")]


def test_a_sheet_by_touch_and_by_pedal_until_the_session_ends_in_a_recording(new_page, tmp_path):
    (tmp_path / "tasks.csv").write_text('Prompt,Scene\n"Wave,\nthen rest.","A towel.\nA cup."\n')
    sheet = ["protocol=sheet", "protocol.path=tasks.csv", "protocol.repeats=2"]
    with serving(tmp_path, "collect", "demos", *sheet, *PATIENT) as program:
        page = new_page(program.url, 390, 760, has_touch=True)
        stage(page, "set_up")
        assert "Scene: A towel.\nA cup." in page.locator(".notes").inner_text()
        assert fits_the_width(page)
        page.evaluate(PRESS_AT_THE_NEXT, ["recording", " "])
        press(page, " ", "recording")
        tap(page, "Finish")
        stage(page, "review")
        expect(page.locator(".notes")).to_contain_text("The arm never moved.")

        page.keyboard.press("PageDown")  # No pedal is in use, so it does not keep the episode.
        use_pedals(page)
        press(page, "PageUp", "set_up")
        page.evaluate(PRESS_AT_THE_NEXT, ["recording", "PageDown"])
        press(page, "PageDown", "recording")
        before, left = look(page)["hand"][0], page.get_by_role("button", name="left")
        left.dispatch_event("pointerdown", {"pointerType": "touch"})
        until(lambda: look(page)["hand"][0] < before - 40)
        left.dispatch_event("pointerup", {"pointerType": "touch"})
        press(page, "PageUp", "review")
        expect(page.locator(".notes .warning").first).to_contain_text("The arm was stopped.")
        expect(page.locator(".notes")).not_to_contain_text("never moved")
        tap(page, "Keep")
        stage(page, "held")
        press(page, "PageDown", "set_up")
        press(page, "PageDown", "recording")
        press(page, "End", "closed")
        expect(page.locator(".notes")).to_contain_text("is not in the dataset yet")
        assert program.process.wait(PATIENCE_S) == 0

    assert "is not in the dataset yet" in program.output
    assert [fate for _, fate in fates(tmp_path / "demos")] == ["redone", "kept"]
    assert len(sealed_attempts(tmp_path / "demos/.staging")) == 1
    assert list(pd.read_parquet(tmp_path / "demos/meta/tasks.parquet").index) == ["Wave,\nthen rest."]
