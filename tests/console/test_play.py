"""A person plays each navigation protocol in Chromium, and labels a failure, through to the report."""

import csv
import hashlib
import json
import threading
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest
from playwright.sync_api import expect

import proctor
from proctor.core.errors import ProctorError
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.town.backend import solve
from proctor.sim.city.town.planning import plan_town
from proctor.study.folder import Study
from tests.agents.scripted import ScriptedServer
from tests.console.playing import playing
from tests.eval_protocols.campus.conftest import phone_folder
from tests.eval_protocols.campus.nav.test_protocol import PLAIN, SMALL, attempts, cases
from tests.waiting import until

__all__ = ["phone_folder"]
pytestmark = pytest.mark.slow

WINDOW_PX = (800, 500)
CITY_KEYS = {"LEFT": "ArrowLeft", "UP": "ArrowUp", "RIGHT": "ArrowRight"}
SIZE_KEYS = {"SMALL": "1", "MEDIUM": "2", "LARGE": "3"}
PROMPT_ON_THE_PAGE = """() => [...document.querySelectorAll("aside > :is(p, img)")]
  .map((part) => part.src?.split("/").pop() ?? part.textContent)"""
DOUBLE_PRESS = """key => new Promise((resolve) => {
  const began = performance.now();
  for (const _ of [1, 2]) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  new MutationObserver(() => document.body.dataset.ready === "true" && resolve(performance.now() - began))
    .observe(document.body, { attributeFilter: ["data-ready"] });
})"""


def ready(page, phase="playing"):
    page.wait_for_selector(f"body[data-phase={phase}]" + ("" if phase == "closed" else "[data-ready=true]"))


def press(page, *keys, then="playing"):
    """Presses the keys of one reply, where a list stands for typed text, and waits for the next step."""
    step = page.locator("body").get_attribute("data-step")
    for key in keys:
        page.keyboard.insert_text(*key) if isinstance(key, list) else page.keyboard.press(key)
    expect(page.locator("body")).not_to_have_attribute("data-step", step)
    ready(page, then)


def refused(page, key, text, why):
    page.keyboard.press(key)
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")
    expect(page.locator("footer [role=alert]")).to_contain_text(why)
    ready(page)
    page.keyboard.press("Escape")


def under_way(study):
    snapshot = Study.open(study).snapshot()
    return next(trial for trial in snapshot.trials if trial.id == snapshot.attempts[-1].trial)


def success_rates(study):
    with (study / "report" / "summary.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if (row["metric"], row["task"]) == ("success", "all")]
    return {row["policy"]: float(row["value"]) for row in rows}


def as_sent(step):
    return [part.text or part.picture for part in step.prompt if part.text or part.picture]


@contextmanager
def labelling(study):
    urls, stop = [], threading.Event()
    options = {"port": 0, "on_ready": urls.append, "stop": stop}
    (server := threading.Thread(target=proctor.label, args=[study], kwargs=options, daemon=True)).start()
    try:
        yield until(lambda: urls)[0]
    finally:
        stop.set()
        server.join()


def test_a_person_walks_leaves_comes_back_and_labels_their_failure(phone_folder, study, new_page):
    yard = [*PLAIN, *SMALL, f"protocol.scene={phone_folder}", *cases(2, 0), "protocol.cases.route_m=[6,8]"]
    proctor.run(study, ["oracle"], yard)
    with pytest.raises(ProctorError, match="no failed attempt with a replay"):
        proctor.label(study, port=0)
    routes = {trial.id: [step.actions for step in walk.steps] for _, trial, walk in attempts(study)}

    with playing(study, ["human"]) as run:
        page = new_page(run.url, *WINDOW_PX)
        ready(page, "ready")
        press(page, "Space")
        *way, last = routes[under_way(study).id]
        for actions in way:
            press(page, "t", [", ".join(actions)], "Enter")
        press(page, "t", [", ".join(last)], "Enter", then="ready")

        press(page, "Space")
        lost = under_way(study)
        captions = page.locator(".pictures figcaption").all_inner_texts()
        assert captions == ["Left view", "Front view", "Right view", "Goal image"]
        assert page.evaluate(DOUBLE_PRESS, "a") > 250  # The keys rest, however soon the next step comes.
        refused(page, "t", "fly 3", "'fly 3' is not one action")
        press(page, "3", "d")
        page.reload()
        ready(page)
        shown = page.evaluate(PROMPT_ON_THE_PAGE)
        goal = page.get_by_alt_text("Goal image").get_attribute("src")
        served = build_opener(ProxyHandler({})).open(run.url + goal[1:]).read()
        press(page, "Escape", "Enter", then="closed")
    assert (run.status.total.scored, run.status.total.remaining, run.status.spend) == (3, 1, {})

    with playing(study, [], port=int(run.url.strip("/").rpartition(":")[2])):
        ready(page, "ready")  # The same page finds the new run by itself.
        press(page, "Space")
        assert page.evaluate(PROMPT_ON_THE_PAGE) == shown
        press(page, "x", "Enter", then="closed")
        expect(page.locator("main")).to_contain_text("You have played every trial")

    (won, _, _), (left, _, _), (failed, _, walk) = attempts(study)[2:]
    assert (won.verdict.success, left.void.cause, failed.verdict.success) == (True, "interrupted", False)
    assert [step.actions for step in walk.steps] == [("turn_left 30 deg",), ("turn_right 90 deg",), ("stop",)]
    assert as_sent(walk.steps[2]) == shown
    assert walk.given["goal"].startswith(hashlib.sha256(served).hexdigest()[:20])

    # A model that gives the same replies is sent the same prompts.
    replies = iter(step.reply.text for _, _, each in attempts(study)[2::2] for step in each.steps)
    with ScriptedServer(lambda request: next(replies)) as server:
        proctor.run(study, [server.policy("quokka")])
    _, trial, models_walk = attempts(study)[-1]
    assert (trial, [step.prompt for step in models_walk.steps]) == (
        lost,
        [step.prompt for step in walk.steps],
    )

    with labelling(study) as url:
        page.on("response", lambda answer: answer.url.endswith("/replay") and replays.append(answer))
        replays = []
        page.goto(url)
        page.get_by_label("Your name").fill("Rater")
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        page.keyboard.press("Enter")
        mode = page.get_by_role("button", name="Did not search").first
        for done in range(2):
            expect(page.locator("#progress")).to_have_text(f"{done} of 2 done")
            expect(page.locator(".replay output")).to_have_text("Step 1 of 3")
            page.keyboard.press("ArrowRight")
            expect(page.locator(".replay")).to_contain_text("turn_right 90 deg")
            page.wait_for_function("() => document.querySelector('.views img').naturalWidth === 64")
            expect(page.get_by_role("button", name="It succeeded")).to_have_count(0)
            assert not any(word in replays[-1].text() for word in ("quokka", "person", "tokens", "prompt"))
            expect(page.locator("main")).to_have_attribute("aria-busy", "false")
            expect(mode).to_be_enabled()
            page.keyboard.press(mode.get_attribute("data-key"))
        expect(page.locator("#progress")).to_have_text("2 of 2 done")

    page.goto(proctor.report(study).index.as_uri())
    assert success_rates(study) == {"oracle": 1, "human": 0.5, "quokka": 0.5}
    expect(page.locator("main")).to_contain_text("Played by a person: human.")
    expect(page.locator("main")).to_contain_text("Interrupted and taken up again: 1 trial of human.")
    expect(page.locator("#section-failure_modes")).to_contain_text("Did not search")
    expect(page.locator("#section-spend")).to_contain_text("quokka")
    expect(page.locator("#section-spend")).not_to_contain_text("human")


def test_a_person_answers_questions(phone_folder, study, new_page):
    questions = [
        "protocol=campus_qa",
        f"protocol.scene={phone_folder}",
        "protocol.optics={width:96,height:72}",
    ]
    questions += ["protocol.questions=4", "protocol.templates=[next_view]"]
    with playing(study, ["human"], questions) as run:
        page = new_page(run.url, *WINDOW_PX)
        ready(page, "ready")
        press(page, "Space")
        shown = []
        for number in range(4):
            shown.append(page.evaluate(PROMPT_ON_THE_PAGE))
            expect(page.locator(".pictures img")).to_have_count(5)
            expect(page.locator("section h1")).to_have_text((trial := under_way(study)).instruction)
            right = trial.tags["answer"].lower()
            wrong = "b" if right == "a" else "a"
            # Enter does nothing until an option is chosen, and the choice can be changed until then.
            keys = ("Enter", wrong, right) if number else (wrong,)
            press(page, *keys, "Enter", then="playing" if number < 3 else "closed")
    assert [as_sent(answer.steps[0]) for _, _, answer in attempts(study)] == shown
    text = proctor.report(study).index.read_text()
    assert success_rates(study) == {"human": 0.75}
    assert ("Played by a person: human." in text, "Replies, tokens and cost" in text) == (True, False)


def test_a_person_plays_the_town_and_fills_the_human_row(study, new_page):
    town = ["protocol=cityarena", "protocol.ids=[1001,2001]", "protocol.town={width:64,height:36}"]
    with playing(study, ["human"], town) as run:
        page = new_page(run.url, *WINDOW_PX)
        ready(page, "ready")
        for then in ("ready", "closed"):
            press(page, "Space")
            task = CityTask.of(trial := under_way(study))
            expect(page.locator("section h1")).to_have_text(trial.instruction)
            expect(page.locator(".pictures img")).to_have_count(2)  # Localization has no live map.
            if task.cell:
                press(page, "m", ["A bank <b>"], "Enter", "a")
                expect(page.locator("aside")).to_contain_text("Your memory:\nA bank <b>")
                refused(page, "x", "the middle", "is not a cell")
                press(page, "x", ["X:{}, Y:{}".format(*task.cell)], "Enter", then=then)
                continue
            for move in solve(plan_town(0), task)[:-1]:
                size = [SIZE_KEYS[move.answer]] if move.answer else []
                press(page, *size, CITY_KEYS.get(move.action, move.action.lower()))
            press(page, "x", "Enter", then=then)
    looked = next(walk for _, trial, walk in attempts(study) if trial.task == "localization").steps[0]
    assert json.loads(looked.reply.text)["memory"] == "A bank <b>"
    assert (looked.actions[0][:2], looked.actions[1][-6:]) == ("A ", "° left")

    page.goto(proctor.report(study).index.as_uri())
    with (study / "report" / "tables" / "main_table.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1][:3] == ["human", "100.0", "100.0"]
    expect(page.locator("main")).to_contain_text("Played by a person: human.")
    page.locator("#section-routes td a", has_text="2").first.click()
    page.locator("#browser-list > details > summary", has_text="Find out where you STARTED").click()
    expect(page.locator(".replay")).to_contain_text("° left")
    # The agent is an arrow, and a turn on the spot is shown with enough of the map to be sharp.
    turned = page.locator(".route .agent").get_attribute("transform").rpartition("rotate(")[2]
    assert float(turned[:-1]) == pytest.approx(-looked.place.heading_deg)
    page.wait_for_function("() => document.querySelector('.route').viewBox.baseVal.width > 60")
