"""The main flow of each page, in Firefox."""

import pytest

from proctor.study.folder import Study
from tests.cli.small import SMALL_CAMERAS
from tests.console.firefox import firefox
from tests.console.label.studies import labelling
from tests.console.operating import PATIENT_PAGE
from tests.console.programs import serving
from tests.console.test_collect import fates
from tests.waiting import PATIENCE_S

pytestmark = pytest.mark.slow

TASK = ["protocol=sheet", "protocol.instruction=Wave", "protocol.time_limit_s=600", *SMALL_CAMERAS]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox") / "profile") as tab:
        yield tab


def shows_a_video(tab):
    tab.wait_for("video", "node.videoWidth === 64 && node.readyState >= 2")


def test_a_trial_is_stopped_judged_and_then_labelled(tmp_path, tab):
    with serving(tmp_path, "run", "study", "--policy=still", *TASK, *PATIENT_PAGE) as program:
        tab.goto(program.url)
        tab.wait_for("input:focus")
        tab.type(*"ann", "Enter")
        tab.wait_for("img.live", "node.naturalWidth === 64")
        tab.click("Hands clear: start")
        tab.wait_for("button:enabled", "node.textContent.includes('End early')")
        tab.type("Escape")
        shows_a_video(tab)
        tab.press("n", "Note")
        tab.type(*"still", "Enter")
        tab.press("f", "Failure")
        tab.press("Enter", "mode left for later")
        tab.press("Enter", "Finish")
        assert program.process.wait(PATIENCE_S) == 0

    study = Study.open(tmp_path / "study")
    with labelling(study) as raters:
        tab.goto(str(raters.client.base_url))
        tab.wait_for("input:focus")
        tab.type(*"bo", "Enter")
        shows_a_video(tab)
        tab.press("g", "Accept the suggestion")
        tab.wait_for("h1", "node.textContent === 'This queue is done.'")
        tab.goto("about:blank")
    [attempt] = study.snapshot().attempts
    assert (attempt.recording.stopped, attempt.verdict.author, attempt.verdict.note) == (True, "ann", "still")
    assert (attempt.label.author, attempt.failure_mode) == ("bo", "no_action")


def test_a_demonstration_is_steered_and_kept_by_pedal(tmp_path, tab):
    with serving(tmp_path, "collect", "demos", *TASK, *PATIENT_PAGE) as program:
        tab.goto(program.url)
        tab.wait_for("body[data-stage=set_up]")
        tab.click("Pedal: off", "summary")
        tab.click("I use a foot pedal", "label")
        tab.press("PageDown", "Record")
        tab.wait_for("body[data-stage=recording]")
        tab.hold("ArrowRight", down=True)
        tab.wait_for(".above .arm", "node.getAttribute('x2') > 40")
        tab.hold("ArrowRight", down=False)
        tab.press("PageDown", "Finish")
        shows_a_video(tab)
        tab.press("PageDown", "Keep")
        assert program.process.wait(PATIENCE_S) == 0
    assert fates(tmp_path / "demos") == [("trial-001", "kept")]
