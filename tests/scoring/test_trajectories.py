"""The report of a study of trajectories: its numbers, its words, its files and its replays."""

import io
from statistics import fmean

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from pydantic import ValidationError

from proctor.agents.loop import Decision, Transcript
from proctor.core.errors import ProctorError
from proctor.core.navigation import NavObservation
from proctor.scoring.power import detectable_difference
from proctor.scoring.report import replays
from proctor.study.records import Recording, Trial
from proctor.study.report_spec import ReportSpec
from proctor.study.trajectory import trace_path
from tests.browser import browser, expected_errors, new_page
from tests.scoring.studies import Written, always, make_study
from tests.scoring.trajectories import MARKUP, SPEC, make_walks

__all__ = ["browser", "expected_errors", "new_page"]
pytestmark = pytest.mark.slow

PLAIN = SPEC | {"sections": [], "primary": None, "headline_metrics": ["official"]}
DAMAGED, MISSING = "case-4-words", "case-5-words"


def trace_of(study, policy, trial):
    return trace_path(study.root, study.snapshot().scored[policy, trial].id)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    voids = {("careless", "case-2-image"): 2, ("careful", "case-0-image"): 1}
    made = make_walks(
        tmp_path_factory.mktemp("walks") / "study", 12, {"careful": 1, "careless": 6}, voids=voids
    )
    trace_of(made, "careful", DAMAGED).write_bytes(trace_of(made, "careful", DAMAGED).read_bytes()[:3000])
    trace_of(made, "careful", MISSING).unlink()
    return made


@pytest.fixture(scope="module")
def written(study):
    with pytest.MonkeyPatch.context() as patch:  # So that only some attempts' pictures are copied.
        patch.setattr(replays, "COPIED_TRACE_BYTES", 9 * trace_path(study.root, 1).stat().st_size)
        return Written(study)


@pytest.fixture(scope="module")
def results(written):
    return (
        pd.read_csv(written.folder / "results.csv").set_index(["policy", "condition", "family"]).sort_index()
    )


def summary(written, metric, policy="careless", task="all"):
    row = written.row("summary", policy=policy, task=task, condition="image", metric=metric)
    return int(row["n"]), pytest.approx(float(row["value"]))


def test_a_mean_counts_only_the_attempts_that_have_the_metric(written, results):
    ours = results.loc["careless", "image"]
    assert summary(written, "dtg_m") == (11, ours["dtg_m"].mean())
    assert 0 < ours["refined_dtg_m"].count() < 10
    assert summary(written, "refined_dtg_m") == (ours["refined_dtg_m"].count(), ours["refined_dtg_m"].mean())
    few = written.row("summary", policy="careless", task="all", condition="image", metric="refined_dtg_m")
    assert few["k"] == few["low"] == few["high"] == ""
    odd = results.loc["careful", "image"].loc[[f"case-{case}" for case in range(1, 12, 2)]]
    assert summary(written, "spl", "careful", "side=odd") == (6, odd["spl"].mean())


def test_the_mean_of_tasks_weighs_each_the_same_and_stands_by_chance(written, results):
    by_task = results.loc["careless", "image"].groupby("task")["success"].mean()
    assert summary(written, "success", task="task_mean") == (11, by_task.mean())
    assert by_task.mean() != results.loc["careless", "image"]["success"].mean()
    assert "Chance 50.0% 25.0% 15.0% 30.0%" in written.text
    assert {"tasks.pdf", "routes.pdf"} <= {path.name for path in (written.folder / "figures").iterdir()}


@pytest.mark.parametrize(
    ("row", "first", "second"),
    [
        ({"comparison": "words_vs_image"}, ("careful", "words", "spl"), ("careful", "image", "spl")),
        ({"other_policy": "careless"}, ("careful", "image", "dtg_m"), ("careless", "image", "dtg_m")),
        ({"comparison": "refined"}, ("careless", "image", "refined_dtg_m"), ("careless", "image", "dtg_m")),
    ],
)
def test_differences_are_over_the_pairs_that_have_both_values(written, results, row, first, second):
    steps = (results.loc[first[:2]][first[2]] - results.loc[second[:2]][second[2]]).dropna()
    found = written.rows("comparisons", policy=first[0], task="all", metric=first[2], **row)[0]
    assert (int(found["pairs"]), float(found["difference"])) == (len(steps), pytest.approx(steps.mean()))


def test_conclusions_are_on_the_primary_metric_and_know_which_way_is_better(written):
    [planned] = [row for row in written.rows("comparisons", other_policy="careless") if row["p_adjusted"]]
    assert planned["metric"] == "dtg_m"
    gap_m = -float(planned["difference"])
    assert f"careful beat careless on DTG (Image goal), by {gap_m:.2f} m." in written.conclusions
    assert "changes no conclusion" not in written.conclusions  # A lost trial has no worst distance.


def test_spend_includes_voids(written):
    totals = {row["metric"]: row["value"] for row in written.rows("summary", policy="careless", condition="")}
    attempts = 23 + 2
    assert float(totals["total:input_tokens"]) == 300 * attempts
    assert float(totals["total:cost"]) == pytest.approx(0.03 * attempts)
    assert "careless 25 75 25 (33.3%) 7,500 750 0.7500 careless, in voids alone 2 6" in written.text


def test_flags_come_from_verdicts_and_from_metrics(written):
    assert (
        "Windy The wind blew. 1 1 Garbled A reply made no sense. 0 25 No attempt carries: Rain."
        in written.text
    )


def test_the_words_suit_models_and_state_what_the_protocol_warns_of(written):
    assert written.text.index("The world is made up.") < written.text.index("careful beat")
    assert "Prompts: Proctor's own for careful and careless." in written.conclusions
    assert "Not comparable with anyone" in (written.folder / "tables/overview.tex").read_text()
    assert "Scene A field" in written.text
    assert "provider openai model a-model" in written.text
    assert not {"operator", "guard", "rig", "twin", "frames", "weights"} & set(written.text.split())
    assert "leave 2 attempts without a replay" in written.conclusions
    assert "Reply 1" not in written.page


def test_an_official_score_counts_what_has_no_result_as_zero(tmp_path):
    lost, unrun = {("a", "case-0-image"): 2}, [("a", "case-1-image")]
    written = Written(
        make_walks(tmp_path, 5, {"a": 0.5}, spec=PLAIN, voids=lost, unrun=unrun, keep_pictures=False)
    )
    finished = [float(row["spl"]) for row in written.rows("results", condition="image")]
    assert summary(written, "spl", "a") == (3, fmean(finished))
    assert summary(written, "official", "a") == (5, sum(finished) / 5)
    assert f"[{100 * fmean(finished):.1f}% over 3 finished]" in written.text
    assert "a trial with no result counts 0. That is 2 of 10 for a." in written.conclusions


def test_a_later_report_reuses_replays_and_drops_those_of_another_study(tmp_path):
    first, second = (make_walks(tmp_path / name, 1, {name: 1}, spec=PLAIN) for name in "ab")
    out = tmp_path / "out"

    def scripts(study):
        page = Written(study, folder=out).page
        return page, {path: path.stat().st_ino for path in (out / "replays").glob("*.js")}

    (out / "replays").mkdir(parents=True)
    (out / "replays/mine.js").touch()
    with pytest.raises(ProctorError, match=r"mine\.js"):
        scripts(first)
    (out / "replays/mine.js").unlink()
    page, before = scripts(first)
    assert len(before) == 4
    assert scripts(first) == (page, before)
    assert scripts(second)[1].keys().isdisjoint(before)


def test_studies_share_a_report_only_if_they_mean_the_same_by_a_metric(tmp_path):
    spl, *others = SPEC["metrics"]
    specs = {
        "first": PLAIN,
        "fewer": PLAIN | {"metrics": others, "caveats": ["Another world."]},
        "turned": PLAIN | {"metrics": [spl | {"better": "lower"}, *others]},
    }
    first, fewer, turned = (make_walks(tmp_path / n, 1, {n: 1}, spec=spec) for n, spec in specs.items())
    assert "The world is made up. Another world." in Written(first, fewer).conclusions
    with pytest.raises(ProctorError, match=r"report\.metrics"):
        Written(first, turned)


def test_an_imported_attempt_is_said_to_be_so_and_owes_no_trace(tmp_path):
    recording = Recording(duration_s=1, frames=3, metrics={"spl": 0.5}, imported=True)
    trials = [Trial(id="1", task="near", condition="image")]
    written = Written(
        make_study(tmp_path, trials, {"a": always}, ReportSpec(**PLAIN), (), lambda _: recording)
    )
    assert "were imported" in written.conclusions
    assert "damaged" not in written.conclusions


def test_power_is_stated_only_for_a_metric_with_limits(study):
    trials, bounded = study.snapshot().trials, SPEC | {"primary": {"condition": "image", "metric": "spl"}}
    assert detectable_difference(trials, ReportSpec(**SPEC), 2).difference is None
    assert "SPL only ever at one end" in detectable_difference(trials, ReportSpec(**bounded), 2).description


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"headline_metrics": ["splat"]}, "'splat' is not one of"),
        ({"metrics": SPEC["metrics"] * 2}, "'spl' is defined twice"),
        ({"metrics": [{"id": "a", "title": "A", "kind": "rate", "limits": [0, 9]}]}, "only a bounded"),
        ({"maps": [{"id": "a", "picture": "../study.yaml"}]}, "should match pattern"),
    ],
)
def test_a_spec_that_makes_no_sense_is_refused(change, message):
    with pytest.raises(ValidationError, match=message):
        ReportSpec(**SPEC | change)


def reddest_corner(element):
    """Where the red of its maps lies, against their green."""
    image = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    red, green = (
        [
            (x, y)
            for x in range(0, image.width, 5)
            for y in range(0, image.height, 5)
            if is_so(*image.getpixel((x, y)))
        ]
        for is_so in (lambda r, g, b: r > g + 90 and abs(g - b) < 9, lambda r, g, b: g > r + 90 > 90)
    )
    above, left = (fmean(spot[axis] for spot in red) < fmean(spot[axis] for spot in green) for axis in (1, 0))
    return ("north" if above else "south") + "-" + ("west" if left else "east")


@pytest.fixture
def bare(tmp_path):
    """No map and no pictures. Its second attempt is a question, with one step and no place."""
    study = make_walks(tmp_path, 1, {"a": 1}, spec=PLAIN | {"maps": []}, keep_pictures=False)
    log = Transcript(keep_pictures=False)
    log.add(NavObservation(None, {}), Decision(None, ("answer B",), ending="answered"))
    log.save(trace_path(tmp_path, 2), {}, {}, facts={"Right answer": "C"})
    return Written(study).report.index


def test_a_number_leads_to_replays_in_a_browser(study, written, bare, new_page):
    page = new_page("about:blank")
    scripts = []
    page.on("request", lambda request: request.url.endswith(".js") and scripts.append(request.url))
    page.goto(written.report.index.as_uri())
    assert reddest_corner(page.locator("#section-routes svg").first) == "north-west"

    page.locator("#section-overview tr", has_text="careful").last.locator("a").nth(2).click()
    rows = page.locator("#browser-list > details")
    page.get_by_label("Order").select_option(label="Highest first")
    listed_m = [float(text.split()[1]) for text in rows.locator(".value").all_text_contents()]
    assert (len(listed_m), listed_m, scripts) == (12, sorted(listed_m, reverse=True), [])
    for trial in (DAMAGED, MISSING):
        rows.filter(has_text=trial).locator("summary").click()
        rows.filter(has_text=trial).get_by_text("missing or damaged").wait_for()

    copied = page.evaluate(
        """data.attempts.filter((a) => a.replay && a.policy === "careful")
            .map((a) => [data.trials[a.trial].id, Boolean(a.copied)])
            .filter(([id]) => id.endsWith("words"))"""
    )
    for has_copies in (True, False):
        row = rows.filter(has_text=next(trial for trial, found in copied if found == has_copies))
        row.locator("summary").click()
        row.get_by_text("Step 1 of 3").wait_for()
        if not has_copies:
            expect(row.locator("img")).to_have_count(0)
            row.locator("[type=file]").set_input_files(study.root / "traces")
        row.get_by_label("Step", exact=True).press("ArrowRight")
        row.get_by_text("Prompt", exact=True).click()
        row.get_by_text(f"Prompt 1 {MARKUP}").wait_for()
        expect(row.locator("pre").first).to_have_text(f"Reply 1 {MARKUP}")
        expect(row.locator("img[src=x]")).to_have_count(0)
        page.wait_for_function(
            "(view) => view.naturalWidth === 64", arg=row.get_by_alt_text("front").element_handle()
        )
        view = Image.open(io.BytesIO(row.get_by_alt_text("front").screenshot())).convert("RGB")
        assert view.getpixel((20, 20)) == pytest.approx((80, 90, 160), abs=4)

    row.get_by_label("Step", exact=True).press("End")
    here, end = (row.locator(f".route .{kind}").get_attribute("transform") for kind in ("agent", "end"))
    assert here.split(" ")[0] == end.split(" ")[0]
    row.get_by_label("whole map").check()
    row.locator(".route .grid").wait_for(state="detached")
    assert reddest_corner(row.locator(".route")) == "north-west"

    page.goto(bare.as_uri())
    page.locator("#section-overview td a").first.click()
    page.get_by_text("No pictures were recorded.").wait_for()
    expect(page.locator(".route .grid")).to_have_count(1)
    page.keyboard.press("Escape")
    page.locator("#section-overview td a").last.click()
    page.get_by_text("Right answer").wait_for()
    expect(page.locator(".route, .controls")).to_have_count(0)
