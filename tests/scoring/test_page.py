"""The page in a real browser, opened from disk."""

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from proctor.study.records import Recording, Void
from tests.browser import browser, expected_errors, new_page
from tests.scoring.studies import SPEC, Written, always, make_study, matched, verdict

__all__ = ["browser", "expected_errors", "new_page"]
pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)> $\\frac{$ & {{ 7 * 7 }} 机"
MISSING_VIDEO = r"ERR_FILE_NOT_FOUND at .*\.mp4"


def patchy(trial):
    if trial.id == "counting-0-ood":
        return [Void(cause="operator", reason=MARKUP), "grasp"]
    return (
        [verdict(False, unsure=True, note=MARKUP, author_kind="person")]
        if trial.id == "counting-1-ood"
        else True
    )


def recording(attempt):
    video = f"episodes/take #{attempt}.mp4"
    return Recording(duration_s=0.1, frames=3, videos={"wrist": video, "top": video})


def write_video(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, width=64, height=48)
        for _ in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8), "rgb24")))
        container.mux(stream.encode())


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Written outside its study, and then moved together with it."""
    home = tmp_path_factory.mktemp("page") / "home"
    trials = matched(5, tags={"cell": "remove1"}) + matched(
        1, task=MARKUP, instruction=MARKUP, tags={MARKUP: MARKUP}
    )
    study = make_study(
        home / "my study?",
        trials,
        {"act": patchy, MARKUP: always},
        SPEC,
        recording=recording,
        plan_notes=(MARKUP,),
    )
    (study.root / "episodes").mkdir()
    for attempt in (1, 2):
        write_video(study.root / recording(attempt).videos["wrist"])
    Written(study, folder=home / "out")
    return home.rename(home.with_name("moved")) / "out/index.html"


@pytest.fixture
def page(new_page, index, expected_errors):
    expected_errors.append(MISSING_VIDEO)  # Only some of the study's videos are filmed.
    page = new_page("about:blank")
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    page.goto(index.as_uri())
    return page


def rows(page):
    return page.locator("dialog details:visible")


def test_a_rate_leads_to_its_trials_and_a_video_that_loads_on_demand(page, index):
    page.locator("#section-overview").get_by_role("link", name="66.7%").click()
    expect(page.locator("dialog h2")).to_have_text("act · OOD")
    expect(rows(page)).to_have_count(6)
    page.get_by_label("Show").select_option(label="failure (2)")
    expect(rows(page)).to_have_count(2)
    assert page.requests == [index.as_uri()]
    rows(page).filter(has_text="Grasp failure").get_by_text("Watch").click()
    page.wait_for_function("document.querySelector('video')?.videoWidth === 64")
    assert page.requests[-1].endswith("/moved/my%20study%3F/episodes/take%20%232.mp4")
    first, second = (f"document.querySelectorAll('video')[{number}]" for number in (0, 1))
    page.wait_for_function(f"{first}.ended && {second}.ended")
    for leader, follower, time_s in ((first, second, 0.25), (second, first, 0.5)):
        page.evaluate(f"{leader}.currentTime = {time_s}")
        page.wait_for_function(f"{follower}.currentTime === {time_s}")
    page.evaluate(f"{second}.playbackRate = 0.1; {second}.play()")
    page.wait_for_function(f"!{first}.paused && {first}.playbackRate === 0.1")
    page.evaluate(f"{first}.pause()")
    page.wait_for_function(f"{second}.paused")
    page.keyboard.press("Escape")
    expect(page.locator("video")).to_have_count(0)


def test_a_missing_video_is_said_to_be_missing(page):
    page.locator("#section-overview").get_by_role("link", name="66.7%").click()
    rows(page).last.locator("summary").click()
    expect(page.locator("dialog")).to_contain_text("This video cannot be played")


def test_a_void_keeps_its_video(page):
    page.get_by_role("row", name="counting-0-ood </script>").get_by_role("link").click()
    page.wait_for_function("document.querySelector('video')?.videoWidth === 64")
    expect(page.locator("dialog .result")).to_have_text("void")


def test_a_point_in_a_figure_leads_to_its_pairs(page, index):
    page.locator("#section-planned_tests svg a").first.click()
    expect(rows(page)).to_have_count(6)
    expect(rows(page).first.locator(".result")).to_have_text(["failure", "success"])
    page.reload()  # The list has an address.
    expect(rows(page).nth(1).locator(".unsure, .remark")).to_have_text(["unsure", MARKUP])
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert page.url == index.as_uri()
    page.go_forward()
    expect(rows(page)).to_have_count(6)


def test_every_printed_count_is_that_of_the_trials_it_leads_to(page):
    found = page.evaluate(
        """() => [...document.querySelectorAll("td:has(a)")].map((cell) => {
            cell.querySelector("a").click();
            const rows = [...document.querySelectorAll("dialog details")];
            const successes = rows.filter((row) => row.dataset.results === "success").length;
            document.querySelector("dialog").close();
            return [cell.textContent.match(/\\d+\\/\\d+/)?.[0], `${successes}/${rows.length}`];
        }).filter(([printed]) => printed)"""
    )
    assert len(found) > 50
    assert [printed for printed, _ in found] == [listed for _, listed in found]


def test_users_text_stays_text(page):
    expect(page.locator("#section-overview thead")).to_contain_text(MARKUP)
    expect(page.locator("#section-overview svg")).to_contain_text(MARKUP)
    page.locator("#section-overview td a").last.click()
    rows(page).last.locator("summary").click()
    expect(rows(page).last.locator("b")).to_have_text(MARKUP)
    expect(rows(page).last.locator("dl")).to_contain_text(MARKUP + MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_the_page_suits_a_phone_the_dark_and_print(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".ranking").bounding_box()["width"] <= 390
    assert page.locator("#section-overview svg text").first.bounding_box()["height"] >= 10
    wide = page.locator("#section-planned_tests .scroll:has(table)")
    assert wide.evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
    assert wide.locator("td.label").first.bounding_box()["x"] >= 0  # Row labels stay in view.
    assert "linear-gradient" in wide.evaluate("box => getComputedStyle(box).backgroundImage")
    page.get_by_role("button", name="Contents and data").click()
    expect(page.get_by_role("link", name="results.csv")).to_be_in_viewport()
    page.get_by_role("link", name="All results").click()
    expect(page.get_by_role("navigation")).to_be_hidden()
    page.emulate_media(color_scheme="dark")
    ink = page.evaluate("getComputedStyle(document.body).color")
    assert ink == "rgb(228, 232, 237)"
    expect(page.locator("#section-overview svg text").first).to_have_css("fill", ink)
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("color", "rgb(28, 36, 48)")
    sizes = page.locator("main td").evaluate_all(
        "cells => cells.map((cell) => getComputedStyle(cell).fontSize)"
    )
    assert min(float(size.removesuffix("px")) for size in sizes) * 0.75 >= 8
    repeated = page.locator("#section-overview thead")
    expect(repeated).to_have_css("display", "table-header-group")
    expect(repeated).to_have_css("break-inside", "avoid")  # Chromium repeats a heading only with both.
