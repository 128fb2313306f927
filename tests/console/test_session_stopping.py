"""Blind sessions that stop early, through the real command and a real browser."""

import re

import pytest
from playwright.sync_api import expect

import proctor
from proctor.scoring.sequential.evidence import evidence_of
from proctor.scoring.sequential.monitor import Monitor, StoppingPlan
from proctor.study.folder import Study
from proctor.study.records import Recording, Verdict
from tests.cli.small import SMALL_CAMERAS
from tests.console.operating import PATIENT_PAGE, at, press, sign_in, start
from tests.console.programs import serving
from tests.console.test_session import Wiretap
from tests.robot.live.operator import policy_file

pytestmark = pytest.mark.slow

GOOD, ALSO_GOOD, BAD = "zebrafish", "axolotl", "quokka"
SECRETS = re.compile(f"{GOOD}|{ALSO_GOOD}|{BAD}|conclu|futil|wealth|cutoff|leader|dropped (policy|check)")


def one_scene_short_of_a_decision(folder, names, goal):
    """Plans a study of 20 scenes, and stores the verdicts of its first ones. Returns how many scenes."""
    (folder / "prompts.csv").write_text("Prompt\n" + "".join(f"Wave {n}\n" for n in range(20)))
    sheet = ["protocol=sheet", f"protocol.path={folder / 'prompts.csv'}", "protocol.time_limit_s=0.2"]
    policies = [policy_file(folder, name=name, to=30) for name in names]
    stopping = ["stopping.gap=50", f"stopping.goal={goal}"]
    proctor.plan(folder / "study", policies, [*sheet, *stopping, *SMALL_CAMERAS, *PATIENT_PAGE])
    study = Study.open(folder / "study")
    monitor = Monitor(plan := StoppingPlan(study.snapshot()), study.snapshot())
    with study.writing() as store, store.transaction():
        for [trial] in plan.families:
            monitor.record({(name, trial.id): float(name != BAD) for name in names})
            if monitor.cutoffs():
                return monitor.entered - 1
            for name in names:
                attempt = store.start_attempt(name, trial.id)
                store.add(attempt, Recording(duration_s=1, frames=1))
                store.add(attempt, Verdict(success=name != BAD, author="operator-0", author_kind="person"))
    raise AssertionError("The plan ran out before any decision.")


def judge(page, study, *, truly=True):
    at(page, "verdict")
    is_success = (Study.open(study).snapshot().attempts[-1].policy != BAD) == truly
    for key, label in [("s", "Success")] if is_success else [("f", "Failure"), ("Enter", "mode left")]:
        press(page, key, label)


def assert_no_leak(study, page, wiretap, program):
    assert proctor.status(study).blind
    with pytest.raises(proctor.ProctorError, match="blind"):
        proctor.report(study)
    status = proctor.status(study)
    assert (status.by_policy, status.dropped) == ({}, ())
    files = [path for path in study.rglob("*") if path.is_file()]
    exposed = [path.read_bytes() for path in files if path.suffix != ".sqlite" and path.name != "study.yaml"]
    assert not [blob for blob in exposed if re.search(f"{GOOD}|{ALSO_GOOD}|{BAD}".encode(), blob)]
    seen = repr([wiretap.urls, wiretap.messages, program.output, page.locator("body").inner_text()])
    assert not SECRETS.findall(seen.replace(study.parent.name, ""))
    assert {state.get("notice") or "" for state in wiretap.states()} == {""}


def test_a_blind_session_stops_itself_and_undo_reopens_it(tmp_path, study, new_page):
    scored = 2 * one_scene_short_of_a_decision(tmp_path, [GOOD, BAD], "compare") + 2
    page = new_page("about:blank")
    wiretap, progress = Wiretap(page), page.locator("#progress")

    with serving(tmp_path, "run", "study") as program:
        page.goto(program.url)
        sign_in(page)
        for _ in range(2):
            start(page)
            judge(page, study)
        at(page, "finish")
        expect(progress).to_have_text(f"{scored} of {scored}")

        press(page, "u", "Undo")
        judge(page, study, truly=False)
        at(page, "set_up")
        expect(progress).to_have_text(f"{scored} of at most 40")
        press(page, "u", "Undo")
        judge(page, study)
        at(page, "finish")
        assert_no_leak(study, page, wiretap, program)
        press(page, "Enter", "Finish")
        assert program.process.wait(120) == 0

    assert f"Stopping early saved {40 - scored} attempts" in program.output
    assert evidence_of(Study.open(study).snapshot()).tests[0].concluded


def test_a_blind_session_drops_a_checkpoint_and_shows_only_that_it_is_shorter(tmp_path, study, new_page):
    scenes = one_scene_short_of_a_decision(tmp_path, [GOOD, BAD, ALSO_GOOD], "best") + 1
    page = new_page("about:blank")
    wiretap, progress = Wiretap(page), page.locator("#progress")

    with serving(tmp_path, "run", "study") as program:
        page.goto(program.url)
        sign_in(page)
        for _ in range(3):
            start(page)
            expect(progress).to_contain_text("of at most 60")
            judge(page, study)
        at(page, "set_up")
        expect(progress).to_have_text(f"{3 * scenes} of at most {40 + scenes}")
        assert wiretap.states()[-1]["left_in_scene"] == 2
        assert_no_leak(study, page, wiretap, program)

    snapshot = Study.open(study).snapshot()
    assert evidence_of(snapshot).dropped == {BAD: scenes}
    assert {policy for policy, _ in snapshot.remaining} == {GOOD, ALSO_GOOD}
