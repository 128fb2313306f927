"""The labelling page in a real browser."""

import pytest
from playwright.sync_api import expect

import proctor
from proctor.study.folder import Study
from tests.console.label.studies import MARKUP, POLICIES, SECRET, filmed_study, handles, labelling
from tests.console.operating import PRESS_AT_ONCE, fits_the_width, tap, use_pedals
from tests.console.programs import serving
from tests.datasets.recordings import frame_id
from tests.datasets.tools.makers import record_with_lerobot
from tests.scoring.studies import Written

pytestmark = pytest.mark.slow

SHOWS = """wanted => [...document.querySelectorAll("video")].every((video, camera) => {
  const canvas = new OffscreenCanvas(64, 64).getContext("2d");
  canvas.drawImage(video, 0, 0);
  const bit = (n) => canvas.getImageData(16 * (n % 4) + 8, 16 * (n >> 2) + 8, 1, 1).data[1] > 127;
  return [...Array(16).keys()].reduce((number, n) => number | (bit(n) << n), 0) === wanted[camera];
}) && document.querySelectorAll("video").length === wanted.length"""


PRESS_AT_THE_NEXT_ROLLOUT = """(key) => new MutationObserver((_, observer) => {
  if (document.querySelector("main").ariaBusy === "true") return;
  observer.disconnect();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
}).observe(document.querySelector("main"), { attributeFilter: ["aria-busy"] })"""


def idle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    expect(page.locator("[data-guarded]:disabled:not([data-unavailable])")).to_have_count(0)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        idle(page)


def sign_in(page, name):
    page.get_by_label("Your name").fill(name)
    idle(page)
    press(page, "Enter")
    return page


def choose(page, menu, value):
    page.get_by_label(menu).select_option(value)
    idle(page)


def on_screen(page):
    return page.locator(".rollout").get_attribute("data-rollout")


def expect_frame(page, episode, tick):
    page.wait_for_function(SHOWS, arg=[frame_id(episode, tick, camera) for camera in ("middle", "wrist")])


def test_two_raters_through_a_reload_and_a_kill_to_the_report(tmp_path, new_page, expected_errors):
    expected_errors.append("status of 400.*/labels")
    study = filmed_study(tmp_path / "study")
    slots = {handle: slot for slot, handle in handles(study).items()}
    disputed, rescored = ("zebra", "t0"), ("quokka", "t0")
    keys = {"a": {disputed: "5", rescored: "s"}, "b": {disputed: "6", rescored: "s"}}

    def rate(page, rater):
        assert SECRET["note"] not in page.content()
        expect(page.locator(".mode [aria-pressed=true]:not(.flag), .opinions")).to_have_count(0)
        press(page, keys[rater].get(slots[on_screen(page)], "9"))

    with serving(tmp_path, "label", "study") as first:
        a = sign_in(new_page(first.url), "rater-a")
        b = sign_in(new_page(first.url, 820, 1180, has_touch=True), "rater-b")
        choose(a, "Task", "counting")
        choose(a, "Condition", "ood")
        expect(a.locator("#progress")).to_have_text("0 of 2 done")
        if slots[on_screen(a)] != disputed:
            press(a, "ArrowDown")
        expect(a.locator("h1")).to_have_text(MARKUP)
        a.get_by_label("Frame", exact=True).fill("11")
        press(a, "ArrowRight", "ArrowRight", "ArrowLeft")
        expect_frame(a, 1, 12)
        expect(a.locator(".plots output").nth(1)).to_have_text("12.0")
        press(a, "m", "a", "7", "c", "c", "n")
        a.keyboard.type(f"{MARKUP} 5s")
        press(a, "Enter")
        a.reload()
        expect(a.get_by_label("Note", exact=True)).to_have_value(f"{MARKUP} 5s")
        assert slots[on_screen(a)] == disputed
        rate(b, "b")
    press(a, "5")
    expect(a.get_by_role("alert")).to_contain_text("did not answer")

    with serving(tmp_path, "label", "study", port=first.port) as second:
        press(a, "5", "1", "u")
        expect(a.locator("#said")).to_have_text("Undone: Wrong object")
        rate(a, "a")
        expect(a.locator("h1")).to_have_text("This queue is done.")
        choose(a, "Task", "")
        choose(a, "Condition", "")
        for page, rater, left in ((a, "a", 3), (b, "b", 4)):
            for _ in range(left):
                rate(page, rater)
            expect(page.locator("#progress")).to_have_text("5 of 5 done")
        choose(b, "Queue", "disagreements")
        expect(b.locator(".opinions")).to_contain_text(
            f"rater-a: Grasp failure · also Control drift · medium confidence · {MARKUP} 5s 0.4 s"
        )
        assert b.evaluate("document.querySelector('main').scrollWidth <= innerWidth")
        choose(a, "Queue", "disagreements")
        tap(b, "5 Grasp failure")
        expect(b.locator("h1")).to_have_text("This queue is done.")
        press(a, "6")
        expect(a.get_by_role("alert")).to_contain_text("Not saved. rater-b settled this")
        expect(a.locator(".opinions")).to_contain_text("Settled by rater-b: Grasp failure")
    assert not any(policy in first.output + second.output for policy in POLICIES)

    written = Written(study)
    modes = {
        (row["policy"], row["trial"]): row["failure_mode"] for row in written.rows("results", success="0")
    }
    assert modes == {
        disputed: "grasp",
        ("zebra", "t1"): "timeout",
        ("zebra", "t2"): "unnecessary",
        ("quokka", "t3"): "timeout",
    }
    assert "Failure mode rater-a and rater-b 3 66.7% Cohen's kappa 0.40" in written.text
    assert "Settled 1" in written.text
    assert written.row("ratings", rater="rater-a", failure_mode="grasp")["moment_s"] == "0.4"


def test_an_episode_cut_from_a_shared_av1_file_plays_and_is_scored(tmp_path, new_page):
    proctor.import_results(tmp_path / "study", record_with_lerobot(tmp_path / "theirs"), policy="zebra")
    study = Study.open(tmp_path / "study")
    with serving(tmp_path, "label", "study") as program:
        page = sign_in(new_page(program.url), "rater-a")
        expect(page.get_by_label("Queue")).to_have_value("unscored")
        while on_screen(page) != handles(study)["zebra", "rollouts-002"]:
            press(page, "ArrowDown")
        expect_frame(page, 2, 26)  # It plays by itself, to its own last frame and no further.
        page.get_by_label("Frame", exact=True).fill("0")
        expect_frame(page, 2, 0)
        press(page, ".", "Space")
        expect(page.locator("#speed")).to_have_text("2\N{MULTIPLICATION SIGN}")
        expect_frame(page, 2, 26)
        assert page.evaluate("document.querySelector('video').playbackRate") == 2
        assert not study.snapshot().scored
        press(page, "g")
    [attempt] = study.snapshot().scored.values()
    assert (attempt.trial, attempt.verdict.success, attempt.label.suggested) == ("rollouts-002", False, True)


def test_what_looks_saved_is_saved_by_key_touch_and_pedal_while_a_run_holds_the_study(
    tmp_path, new_page, expected_errors
):
    expected_errors.append("status of 400.*/queue")
    study = filmed_study(tmp_path / "study")

    def stored():
        labels = (entry.judgement for entry in study.snapshot().label_log)
        return [(label.failure_mode, label.flags, label.note) for label in labels]

    with labelling(study) as raters, study.writing():
        page = sign_in(new_page(str(raters.client.base_url), 390, 760, has_touch=True), "Imported sheets")
        expect(page.get_by_role("alert")).to_contain_text("Give your own name")
        page.reload()
        sign_in(page, "rater-a")
        choose(page, "Condition", "ood")
        first, unsaved = on_screen(page), page.locator("#unsaved")
        page.evaluate(PRESS_AT_THE_NEXT_ROLLOUT, "5")
        press(page, "5")
        assert stored() == [("grasp", (), "")]

        press(page, "ArrowUp", "a", "7", "n")
        page.keyboard.type("late")
        press(page, "Escape", "ArrowDown")
        page.reload()
        tap(page, "Unsaved changes: 1")
        expect(unsaved).to_contain_text("Your changes are not saved.")
        assert fits_the_width(page)
        tap(page, "Save")
        expect(unsaved).to_be_empty()
        assert (on_screen(page), stored()[1:]) == (first, [("grasp", ("drift",), "late")])

        idle(page)
        press(page, "ArrowDown", "m", "a", "s", "7")
        page.evaluate(PRESS_AT_ONCE, [{"key": "s"}] * 2)
        expect(unsaved).to_contain_text("A success has no flags or decisive moment.")
        idle(page)
        assert len(stored()) == 2
        press(page, "s", "ArrowLeft", "ArrowRight", "PageDown")
        assert stored()[2:] == [("", (), "")]

        use_pedals(page)
        press(page, "PageUp", "PageUp")
        page.evaluate(PRESS_AT_THE_NEXT_ROLLOUT, "PageDown")
        press(page, "PageDown")
        expect(page.locator("h1")).to_have_text("This queue is done.")
        assert stored()[3:] == [("wrong_instance", (), "")]
        page.goto("about:blank")
