"""The trial session on the twin, through the real command and a real browser."""

import csv
import json
import re
from collections import defaultdict
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import expect

import proctor
from proctor.console import server
from proctor.console.channel import Channel
from proctor.study.folder import Study
from tests.cli.small import FOUR_TRIALS, SMALL_CAMERAS
from tests.console.label.studies import labelling
from tests.console.operating import (
    PATIENT_PAGE,
    PRESS_AT_ONCE,
    PRESS_AT_THE_NEXT,
    at,
    fits_the_width,
    press,
    press_twice,
    sign_in,
    start,
    tap,
    use_pedals,
    write,
)
from tests.console.programs import serving
from tests.robot.live.operator import policy_file
from tests.waiting import until

pytestmark = pytest.mark.slow

NAMES = ("zebrafish", "quokka")
MARKUP = "<img src=x onerror=alert(1)><b>bold"
STAGES = "protocol.stages=[open,grasp,'<b>place',close]"

# In one go, so that a busy machine cannot turn it into a long press.
TAP_THE_PEDAL = """["keydown", "keyup"].forEach((type) =>
  document.body.dispatchEvent(new KeyboardEvent(type, { key: " ", bubbles: true })))"""

HIDE_THE_TAB = """Object.defineProperty(document, "hidden", { value: true, configurable: true });
document.dispatchEvent(new Event("visibilitychange"));
delete document.hidden"""


class Wiretap:
    """Everything that the program sends to a page, and every command that the page sends back."""

    def __init__(self, page):
        self.urls, self.messages, self.commands = set(), [], []
        page.on("request", lambda request: self.urls.add(request.url))
        page.on("websocket", self._tap)

    def _tap(self, socket):
        socket.on("framereceived", lambda text: self.messages.append(text))
        socket.on("framesent", lambda text: text != "{}" and self.commands.append(json.loads(text)["do"]))

    def states(self):
        return [news["state"] for news in map(json.loads, self.messages) if news]


def marks_out_a_policy(values):
    """Given each policy's values of one field: each has one of its own."""
    return all(len(seen) == 1 for seen in values.values()) and len(set.union(*values.values())) > 1


def assert_nothing_links_an_attempt_to_a_policy(study, page, wiretap, logs):
    policy_of = {attempt.id: attempt.policy for attempt in Study.open(study).snapshot().attempts}
    responses = [page.request.get(url) for url in wiretap.urls if url.startswith("http")]
    files = [path for path in study.rglob("*") if path.is_file()]
    exposed = [path for path in files if path.suffix != ".sqlite" and path.name != "study.yaml"]
    everything = [
        *(response.body() + repr(response.headers).encode() for response in responses),
        *(path.read_bytes() for path in exposed),
        repr([wiretap.urls, wiretap.messages, logs, files]).encode(),
    ]
    assert not [blob for blob in everything if re.search("|".join(NAMES).encode(), blob)]

    fields = defaultdict(lambda: defaultdict(set))
    for state in wiretap.states():
        for name, value in state.items() if state["phase"] == "verdict" else ():
            fields[name][policy_of[state["attempt"]]].add(repr(value))
    for attempt in Study.open(study).snapshot().attempts:
        episode = sorted((study / "episodes" / "data").rglob("*.parquet"))[attempt.recording.episode_index]
        for name, column in pq.read_table(episode).to_pydict().items():
            fields[f"column {name}"][attempt.policy].add(repr(column[0]))
    assert {"motion", "column action"} <= fields.keys()
    assert not [name for name, values in fields.items() if marks_out_a_policy(values)]


def test_a_blind_session_reaches_its_report_through_a_reload_and_two_kills(tmp_path, new_page, cli):
    study = tmp_path / "study"
    (tmp_path / "prompts.csv").write_text(
        f"Prompt,Answer\nWave {MARKUP} 1,{MARKUP}\nWave {MARKUP} 2,{MARKUP}\n"
    )
    policies = [f"--policy={policy_file(tmp_path, name=name, to=30)}" for name in NAMES]
    sheet = ["protocol=sheet", "protocol.path=prompts.csv", "protocol.time_limit_s=0.4", STAGES]
    command = ["run", "study", *policies, *sheet, *SMALL_CAMERAS, *PATIENT_PAGE]
    page = new_page("about:blank")
    wiretap = Wiretap(page)

    with serving(tmp_path, *command) as first:
        page.goto(first.url)
        sign_in(page)
        expect(page.locator("h1")).to_contain_text(MARKUP)
        start(page)
        at(page, "verdict")
        expect(page.locator(".motion")).to_contain_text(re.compile(r"MovedA joint went [\d.]+°.*Not at home"))
        expect(page.locator("video").first).to_have_js_property("videoWidth", 64)
        write(page, "n", "Note", MARKUP)
        press(page, "d", "Unsure")
        page.reload()
        expect(page.locator(".note")).to_have_text(MARKUP)
        assert not page.locator("main b, main img[src=x]").count()
    [photograph] = (study / "table" / "photographs").rglob("1.*")
    with Image.open(photograph) as picture:
        picture.paste("magenta", (20, 15, 40, 35))
        picture.save(photograph)

    with serving(tmp_path, *command, port=first.port) as second:
        sign_in(page, "operator-2")
        press(page, "m", "Mode")
        grasp = next(
            c for c in Study.open(study).manifest.report.vocabulary.codebook.modes if c.id == "grasp"
        )
        press(page, grasp.key, grasp.title)
        press(page, "3", "<b>place")
        assert start(page), "the first photograph shows something that is not there"
        write(page, "v", "Void", "The lamp went out.")
        for key, label in [("s", "Success"), ("4", "close"), ("s", "Success")]:
            start(page)
            press(page, key, label)
        at(page, "finish")
        expect(page.locator("#progress")).to_have_text("4 of 4")

    with serving(tmp_path, *command, port=first.port) as third:
        sign_in(page, "operator-2")
        press(page, "u", "Undo success of attempt 5")
        use_pedals(page)
        press(page, "ArrowLeft", "Failure")
        press(page, "ArrowLeft", "Next")
        press(page, "ArrowRight", "Take it")
        at(page, "finish")
        logs = [first.output, second.output, third.output, cli("status", "study")]
        assert_nothing_links_an_attempt_to_a_policy(study, page, wiretap, logs)
        press(page, "Enter", "Finish")
        assert third.process.wait(120) == 0
        expect(page.locator("h1")).to_have_text("The session is over")
    assert all(name in third.output for name in NAMES)

    report = proctor.report(study).index.read_text()
    assert "The lamp went out." in report
    assert "kept blind to the policy until the study was complete" in report
    assert "unsure of 1 verdict" in report
    with (study / "report" / "results.csv").open() as file:
        results = sorted(csv.DictReader(file), key=lambda row: row["attempt"])
    scores = [(row["attempt"], row["success"], row["failure_mode"]) for row in results]
    assert scores == [("1", "0", "grasp"), ("3", "1", ""), ("4", "1", ""), ("5", "0", "")]
    assert [float(row["progress"]) for row in results] == [0.75, 1, 1, 0.25]
    assert float(results[0]["home_offset"]) == pytest.approx(30, abs=5)
    assert results[0]["reset_mismatch"] == ""
    assert float(results[1]["reset_mismatch"]) >= 1 > float(results[3]["reset_mismatch"])
    assert "Begun despite a reset warning</" in report
    verdict = Study.open(study).snapshot().attempts[0].verdict
    assert (verdict.author, verdict.note, verdict.unsure) == ("operator-2", MARKUP, True)

    with labelling(Study.open(study)) as raters:
        page.goto(str(raters.client.base_url))
        page.get_by_label("Your name").fill("rater-1")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        for key, label in [("1", "open"), ("Backspace", "Stage: open"), ("2", "grasp"), ("6", "Dropped")]:
            press(page, key, label)
        expect(page.locator("#progress")).to_have_text("1 of 2 done")
        page.goto("about:blank")
    assert list(proctor.load_study(study).results().query("failure_mode == 'drop'").progress) == [0.5]


def test_pedals_run_a_session_and_a_double_press_does_nothing(tmp_path, new_page):
    command = [
        "run",
        "study",
        "--policy=still",
        "judge=operator",
        *FOUR_TRIALS,
        *SMALL_CAMERAS,
        *PATIENT_PAGE,
    ]
    page = new_page("about:blank", 768, 1024)
    wiretap = Wiretap(page)

    def pedal(key, label, second_press_at=None):
        if second_press_at:
            page.evaluate(PRESS_AT_THE_NEXT, [second_press_at, key])
        press(page, key, label)

    with serving(tmp_path, *command, "protocol.time_limit_s=600") as program:
        page.goto(program.url)
        page.get_by_label("I use a foot pedal").check()
        page.get_by_text("Right pedal").click()
        page.keyboard.press("b")
        sign_in(page)
        write(page, "k", "Skip", "The cup is lost.")
        pedal("PageUp", "Undo the skip")
        expect(page.locator("#progress")).to_have_text("0 of 4")
        pedal("b", "Hands clear: start", second_press_at="rollout")
        pedal("b", "End early", second_press_at="verdict")
        expect(page.locator(".motion")).to_contain_text(re.compile("Stayed still.*Ended at home"))
        expect(page.locator(".side")).to_contain_text("ends in the bowl")
        expect(page.locator(".expected")).to_contain_text(re.compile(r" at [A-N]\d goes into the bowl"))
        pedal("b", "Success", second_press_at="set_up")

        start(page)
        pedal("PageUp", "End early")
        pedal("b", "Success")
        expect(page.locator("#alerts")).to_contain_text("only with a note")
        expect(page.locator("button:enabled", has_text="Failure")).to_be_visible()
        for _ in range(2):
            page.evaluate(TAP_THE_PEDAL)
        for then in ("mode left for later", "Go on"):
            expect(page.locator("[data-chosen]")).to_be_enabled()
            page.keyboard.down("Space")
            expect(page.locator("#keys")).to_contain_text(then)
            page.keyboard.up("Space")

        pedal("b", "Go on")
        start(page)
        expect(page.locator("#elapsed")).to_have_text(re.compile("[1-9]"))
        page.evaluate(HIDE_THE_TAB)
        expect(page.locator("#alerts")).to_contain_text("so the arm held")
        press(page, "l", "Leave")
        press(page, "Enter", "End the session")
        assert program.process.wait(120) == 0

    # Playwright delivers its events only during a call to it.
    until(lambda: page.title() and "leave" in wiretap.commands)
    once = "sign_in skip undo start end success start stop success failure home start away leave"
    assert " ".join(wiretap.commands) == once
    snapshot = Study.open(tmp_path / "study").snapshot()
    ends = [(a.recording.ended_early, a.recording.stopped, a.verdict.success) for a in snapshot.attempts[:2]]
    assert (ends, snapshot.skips) == ([(True, False, True), (False, True, False)], ())
    assert snapshot.attempts[2].void.cause == "fault"


ARABIC = "iPhone ضع في الدرج، ثم أغلق الدرج"
LONG_PROMPT = f"{ARABIC}\nThen  wait.\n\n" + "Fold the towel and smooth it. " * 30 + "Stop."
LONG_SCENE = "A drawer.\n" + "A towel lies on the left. " * 10 + "No more."
STAMP_FROM_THE_START = """() => new MutationObserver((_, observer) => {
  if (document.body.dataset.phase !== "rollout") return;
  observer.disconnect();
  const stamp = () => document.body.dispatchEvent(new KeyboardEvent("keydown", { key: " ", bubbles: true }));
  const stamping = setInterval(stamp, 100);
  addEventListener("click", () => clearInterval(stamping), { once: true });
}).observe(document.body, { attributes: true })"""
CUT_TEXT = """[...document.querySelectorAll(".typed")].filter((line) => {
  for (let node = line; node.tagName !== "MAIN"; node = node.parentNode) {
    const clips = getComputedStyle(node).overflowY !== "visible";
    if (clips && node.scrollHeight > node.clientHeight + 1) return true;
  }
}).map((line) => line.textContent)"""


def test_what_operators_type_is_kept_under_their_own_names_by_key_and_by_touch(tmp_path, new_page):
    with (tmp_path / "prompts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Prompt", "Scene", "Answer"), (LONG_PROMPT, LONG_SCENE, "iPhone is in")])
    sheet = ["protocol=sheet", "protocol.path=prompts.csv", "protocol.repeats=2", "max_retries=1"]
    command = ["run", "study", "--policy=still", *sheet, "protocol.time_limit_s=600"]
    page = new_page("about:blank")
    wiretap, alerts, note = Wiretap(page), page.locator("#alerts"), page.locator(".note")

    def roll_out():
        page.evaluate(STAMP_FROM_THE_START)
        start(page)
        at(page, "verdict")

    def scroll(ready):
        expect(page.locator("button:enabled", has_text=ready)).to_be_visible()
        for key in ("PageDown", "ArrowRight", "PageUp", "ArrowLeft"):
            page.keyboard.press(key)

    with serving(tmp_path, *command, *SMALL_CAMERAS, *PATIENT_PAGE) as program:
        page.goto(program.url)
        at(page, "sign_in")
        sign_in(page)
        at(page, "set_up")
        expect(page.locator(".scene")).to_be_visible()
        assert [page.locator(part).text_content() for part in ("h1", ".scene")] == [LONG_PROMPT, LONG_SCENE]
        assert [line.get_attribute("dir") for line in page.locator("h1 .typed").all()[:2]] == ["rtl", "ltr"]
        assert not page.evaluate(CUT_TEXT)
        scroll("Hands clear: start")
        roll_out()
        assert page.locator(".expected").inner_text() == "iPhone is in"
        scroll("Success")
        write(page, "n", "Note", "first")
        press_twice(page, "d", "Unsure")
        press(page, "n", "Note")
        page.keyboard.type(" thoughts")
        page.get_by_role("button", name="Back").click()
        expect(note).to_have_text("first")
        page.evaluate(PRESS_AT_ONCE, [{"key": "ы", "code": "KeyS"}])

        roll_out()
        press(page, "n", "Note")
        page.keyboard.type("second")
        page.keyboard.press("Shift+Enter")
        page.keyboard.insert_text("x" * 2000)
        page.keyboard.press("Enter")
        assert "Shorten it" in page.get_by_label("Note").evaluate("box => box.validationMessage")
        page.get_by_label("Note").fill("second\nline")
        press(page, "Enter", "Done")
        press(page, "u", "Undo success of attempt 1")
        expect(note).to_have_text("first")

        phone = new_page(program.url, 390, 760, has_touch=True)
        expect(phone.locator("video").first).to_be_attached()
        expect(phone.locator("footer button:visible")).to_have_text(["EscStop"])
        tap(phone, "Take control")
        phone.get_by_label("Your name").fill("operator-2")
        tap(phone, "Begin")
        expect(phone.locator(".note")).to_have_text("first")
        assert fits_the_width(phone)
        assert not phone.evaluate(CUT_TEXT)
        phone.locator("h1").click(position={"x": 5, "y": 5})
        phone.keyboard.press("PageDown")
        phone.wait_for_function("() => document.querySelector('main').scrollTop > 0")
        tap(phone, "Failure")
        at(phone, "verdict")
        tap(phone, "mode left for later")
        expect(phone.locator("#progress")).to_have_text("1 of 2")

        page.get_by_role("button", name="Take control").click()
        sign_in(page)
        expect(note).to_have_js_property("textContent", "second\nline")
        press(page, "v", "Void")
        expect(page.locator("#keys .warning")).to_have_count(0)
        page.keyboard.press("Enter")
        expect(alerts).to_contain_text("will be run again")
        start(page)
        page.keyboard.press("PageDown")
        press(page, "v", "Void")
        expect(page.locator("#keys .warning")).to_contain_text("no retry left")
        page.keyboard.type("A hand.")
        page.keyboard.press("Enter")
        expect(alerts).to_contain_text("is out of retries")
        press(page, "Enter", "Finish")
        assert program.process.wait(120) == 0

    until(lambda: page.title() and "finish" in wiretap.commands)
    once = "sign_in start end success start end undo take_control sign_in void start stop void finish"
    assert " ".join(wiretap.commands) == once
    assert re.findall(r"\d+/\d+", program.output.partition("The session is at")[2])[-1] == "1/1"
    first, second, third = Study.open(tmp_path / "study").snapshot().attempts
    assert (first.verdict.author, first.verdict.note, first.verdict.unsure) == ("operator-2", "first", True)
    assert (second.void.author, second.void.reason) == ("operator-1", "second\nline")
    assert third.recording.stopped


def test_after_a_restart_with_a_new_token_the_page_says_to_open_the_new_address(
    new_page, expected_errors, monkeypatch
):
    expected_errors.append("403")
    monkeypatch.setattr(server, "is_loopback", lambda host: False)
    channel = Channel(lambda command: None, lambda: None, 120)
    channel.begin({"phase": "loading"})
    with server.serve("session", server.Address("127.0.0.1", 0), channel.router) as url:
        page = new_page(url)
        at(page, "loading")
    expect(page.locator(".banner")).to_contain_text("No connection")
    with server.serve("session", server.Address("127.0.0.1", urlsplit(url).port), channel.router) as new_url:
        expect(page.locator(".banner")).to_contain_text("Open the new address")
        page.goto(new_url)
        at(page, "loading")
