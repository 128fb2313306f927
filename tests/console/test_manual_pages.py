"""Each page opens by the manual's own command, and draws a scene of every task. Only the port is added."""

import pytest
from playwright.sync_api import expect

import proctor
from proctor.collection.dataset import read_plan
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.study.folder import Study
from tests.cli.small import SMALL_CAMERAS
from tests.console.fingers import stage
from tests.console.operating import at, sign_in, write
from tests.console.programs import serving
from tests.docs.pages import PAGES, blocks
from tests.waiting import until

pytestmark = pytest.mark.slow

TASKS = {task["id"]: task["title"] for task in resolve([]).protocol.settings["vocabulary"]["tasks"]}
NAMES_IN_THE_PLAN = """[...document.querySelectorAll(".plan .name:not(.remove)")].map((name) =>
  [...name.children].map((line) => line.textContent)
    .filter((line) => !/^(lid o|upside)/.test(line)).join(" "))"""


@pytest.fixture(scope="module")
def rules():
    return open_protocol(resolve([])).arm_rules()


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """The STUDY that the manual takes its reader to have, with a failed rollout of every task."""
    root = tmp_path_factory.mktemp("filmed") / "study"
    small = ["protocol.conditions=[ood]", "protocol.fraction=0.01", "protocol.time_limit_s=0.2"]
    proctor.run(root, ["still"], [*small, *SMALL_CAMERAS])
    return Study.open(root)


def first_command(page, study="STUDY"):
    """The arguments of the first command on this page of the manual."""
    _, *arguments = next(words for block in blocks(PAGES[page]) for words in block.commands)
    return [study if word == "STUDY" else word for word in arguments]


def item_names(rules, trial):
    return sorted(placed.item.name for placed in rules.scene(trial).placements)


def shows_pictures(page, selector, count):
    pictures = page.locator(selector)
    expect(pictures).to_have_count(count)
    until(lambda: pictures.evaluate_all("all => all.every((each) => each.naturalWidth || each.videoWidth)"))


def repeat_until(page, act, is_done):
    """With the default `page_silence_s`, a busy machine can drop the link, and a command with it."""

    def tried():
        if is_done(page.locator("header").inner_text()):
            return True
        act()
        page.wait_for_timeout(200)
        return False

    until(tried)


def press_enter_until(page, is_done):
    repeat_until(page, lambda: page.keyboard.press("Enter"), is_done)


def turn_to(page, trial):
    def choose():
        if not page.locator(".coverage.all").count():
            page.keyboard.press("c")
        buttons = page.locator("h2", has_text=trial.task.replace("_", " ")).get_by_role("button")
        buttons.evaluate_all("all => all.forEach((button) => button.click())")

    repeat_until(page, choose, lambda header: trial.id in header)
    page.reload()  # Closes the coverage, if the last key opened it again.


def test_collecting(tmp_path, new_page, rules):
    command = first_command("collecting")
    assert command == ["collect", "demos"]
    with serving(tmp_path, *command) as program:
        page, plan = new_page(program.url), read_plan(tmp_path / "demos")
        firsts = {}
        for trial in plan.trials:
            firsts.setdefault(trial.task, trial)
        assert firsts.keys() == TASKS.keys()
        stage(page, "set_up")
        for trial in firsts.values():
            turn_to(page, trial)
            stage(page, "set_up")
            expect(page.locator("h1")).to_have_text(trial.instruction)
            drawn = page.locator(".above g[transform] > text").all_text_contents()
            assert sorted(drawn) == item_names(rules, trial)
            shows_pictures(page, "img.live", 2)


def test_a_trial_session(tmp_path, new_page, rules):
    command = first_command("sessions")
    with serving(tmp_path, *command) as program:
        page, study = new_page(program.url), Study.open(tmp_path / command[1])
        trials, seen = {trial.id: trial for trial in study.snapshot().trials}, set()
        sign_in(page)
        press_enter_until(page, lambda header: "operator-1" in header)
        while seen != TASKS.keys():
            at(page, "set_up")
            trial = trials[page.locator("header span").nth(2).inner_text()]
            expect(page.locator("h1")).to_have_text(trial.instruction)
            names = item_names(rules, trial)
            until(lambda names=names: sorted(page.evaluate(NAMES_IN_THE_PLAN)) == names)
            expect(page.locator(".plan .item:not(.remove) .body")).to_have_count(len(names))
            shows_pictures(page, "img.live", 2)
            seen.add(trial.task)
            write(page, "k", "Skip", "Only looking.")
            press_enter_until(page, lambda header, skipped=trial.id: skipped not in header)


def idle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def test_labelling(tmp_path, new_page, filmed):
    with serving(tmp_path, *first_command("labelling", filmed.root)) as program:
        page = new_page(program.url)
        page.get_by_label("Your name").fill("rater-a")
        idle(page)
        page.keyboard.press("Enter")
        for task in TASKS:
            idle(page)
            page.get_by_label("Task").select_option(task)
            idle(page)
            prompts = {trial.instruction for trial in filmed.snapshot().trials if trial.task == task}
            assert page.locator("h1").inner_text() in prompts
            shows_pictures(page, "video", 2)
            page.locator("details.scene").evaluate("details => (details.open = true)")
            expect(page.locator(".plan .edge", has_text="J").first).to_be_visible()
            expect(page.locator(".plan .body").first).to_be_visible()
            expect(page.locator("#trouble")).to_be_hidden()


def test_the_report(cli, new_page, filmed):
    cli(*first_command("report", filmed.root))
    page = new_page((filmed.root / "report/index.html").as_uri())
    page.locator("#section-overview td a").first.click()
    for title in TASKS.values():
        row = page.locator("dialog details", has_text=f"still · {title} ·").first
        row.get_by_text("Watch").click()
        shows_pictures(row, "video", 2)
