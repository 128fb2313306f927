import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx
import pytest

import proctor
from proctor.console.label.service import LabelService
from proctor.study.labels import Label
from proctor.study.records import Amendment, Recording
from tests.console.label.studies import POLICIES, SECRET, VERDICTS
from tests.scoring.studies import Written, always, make_study, matched

FAILED, SUCCEEDED, UNSURE = ("zebra", "t0"), ("quokka", "t1"), ("zebra", "t3")
STILL, GUARDED = ("zebra", "t2"), ("quokka", "t3")


def test_queues_and_filters(raters):
    failed = {slot for slot, verdict in VERDICTS.items() if not verdict["success"]}
    assert raters.slots("a") == failed
    assert raters.slots("a", task="counting", condition="ood") == {FAILED, ("quokka", "t0")}
    assert raters.slots("a", "unsure") == {UNSURE}
    assert raters.slots("a", "all") == set(VERDICTS)
    assert raters.slots("a", "unscored") == raters.slots("a", "disagreements") == set()


def test_nothing_that_a_rater_is_sent_names_a_policy_an_attempt_or_anyone_elses_label(raters):
    raters.say("b", FAILED, "release", note="what b thought")
    raters.say("b", ("zebra", "t1"), "")
    sent = [
        raters.queue("a", "all"),
        *(raters.look("a", slot, q) for slot in VERDICTS for q in ("all", "disagreements")),
    ]
    for shown in sent[1:]:
        assert (shown.pop("own"), shown.pop("opinions")) == (None, None)
        del shown["offered"], shown["signs"], shown["suggestion"]
    text = json.dumps(sent) + raters.client.get("/study").text.replace("drift", "").replace("release", "")
    for secret in (
        *POLICIES,
        *SECRET.values(),
        "release",
        "what b thought",
        "operator-1",
        "episode",
        '"attempt',
    ):
        assert secret not in text
    assert ("zebra", "t1") in raters.slots("a"), "another rater's re-scoring must not empty the queue"
    videos = [raters.client.get(f"/rollouts/{handle}/videos/0") for handle in raters.handles.values()]
    assert {(video.status_code, video.headers["last-modified"][12:16]) for video in videos} == {(200, "1970")}


def test_the_order_of_a_queue_is_no_clue_to_the_policy(tmp_path):

    def recording(attempt):
        return Recording(duration_s=1, frames=30, videos={"wrist": f"{attempt}.mp4"})

    study = make_study(tmp_path, matched(100), dict.fromkeys(POLICIES, always), recording=recording)
    policies = [rollout.attempt % 2 for rollout in LabelService(study).view().rollouts.values()]
    # Seven standard deviations, either side of a fair shuffle's.
    assert 65 < sum(policies[:200]) < 135
    assert 130 < sum(a != b for a, b in pairwise(policies)) < 270


@pytest.mark.parametrize(
    ("slot", "modes", "result"),
    [
        (FAILED, ["grasp", "drop"], "unsettled"),
        (FAILED, ["grasp", "drop", "grasp"], "grasp"),
        (FAILED, ["grasp", ""], "grasp"),
        (FAILED, ["", "", "grasp"], "success"),
        (SUCCEEDED, ["", "drop"], "success"),
        (SUCCEEDED, ["", "drop", "grasp"], "unsettled"),
    ],
)
def test_what_counts_does_not_depend_on_who_came_last(raters, slot, modes, result):
    before = raters.result(slot)
    said = list(enumerate(modes))
    for order in (said[last + 1 :] + said[: last + 1] for last in range(len(said))):
        for rater, mode in order:
            raters.say(f"rater-{rater}", slot, mode)
        assert raters.result(slot) == result
        assert raters.slots("rater-0", "disagreements") == {slot}
        for rater, _ in order:
            raters.undo(f"rater-{rater}")
        assert raters.result(slot) == before


def test_a_settlement_needs_a_rating_and_outlasts_later_ones(raters):
    raters.say("a", FAILED, "grasp")
    assert "only while its raters disagree" in raters.say("a", FAILED, "drop", 400, role="settlement")
    raters.say("b", FAILED, "drop", note="slipped")
    assert "Only a rater of this rollout" in raters.say("c", FAILED, "drop", 400, role="settlement")
    assert raters.look("a", FAILED)["opinions"] is None
    shown = raters.look("a", FAILED, "disagreements")["opinions"]
    assert [(said["author"], said["note"]) for said in shown["ratings"]] == [("a", ""), ("b", "slipped")]
    raters.say("a", FAILED, "drop", role="settlement")
    raters.say("b", FAILED, "grasp")
    assert raters.slots("b", "disagreements") == {FAILED}
    assert raters.result(FAILED) == "drop"
    assert raters.queue("a", "disagreements")["left"]["disagreements"] == 0
    raters.undo("a")
    assert raters.result(FAILED) == "grasp"


def test_a_rater_who_changes_their_mind_is_one_rater_however_they_type_their_name(raters):
    raters.say("Rater A", FAILED, "grasp")
    raters.say(" rater  a ", FAILED, "drop")
    assert (raters.result(FAILED), raters.slots("rater a", "disagreements")) == ("drop", set())
    undoing = {"rater": "RATER A", "label": raters.queue("rater a")["undo"]}
    assert [raters.client.post("/undo", json=undoing).status_code for _ in range(2)] == [200, 400]
    assert raters.result(FAILED) == "grasp"


def test_the_codebooks_rules_are_enforced(raters):
    raters.say("a", STILL, "grasp", flags=["drop"], moment_s=0.5, confidence="low")
    label = raters.study.snapshot().scored[STILL].label
    assert (label.failure_mode, label.flags, label.moment_s) == ("unnecessary", ("grasp", "drop"), 0.5)
    assert label.codebook.startswith("spa-bench 1")
    assert "Unknown failure mode" in raters.say("a", FAILED, "unnecessary", 400)
    assert "always a failure" in raters.say("a", GUARDED, "", 400)
    assert "after the end" in raters.say("a", FAILED, "drop", 400, moment_s=9)
    assert "your own name" in raters.say(" ", FAILED, "drop", 400)


def test_a_suggestion_counts_only_once_it_is_accepted(raters):
    suggested = raters.look("a", FAILED)["suggestion"]
    assert suggested
    assert not raters.study.snapshot().label_log
    raters.say("a", FAILED, suggested, suggested=True)
    assert raters.study.snapshot().scored[FAILED].label.suggested


@pytest.mark.slow
def test_rescoring_and_disagreement_reach_the_report(raters):
    for rater, mode in (("a", "grasp"), ("b", "drop")):
        raters.say(rater, FAILED, mode, note="=1+1")
        raters.say(rater, ("quokka", "t0"), "")
        raters.say(rater, SUCCEEDED, "timeout")
    raters.say("a", UNSURE, "")
    with raters.study.writing() as store:
        store.add_amendment(Amendment(kind="unblind"))
    written = Written(raters.study)
    results = {(row["policy"], row["trial"]): row for row in written.rows("results")}
    assert [results[slot]["success"] for slot in (("quokka", "t0"), SUCCEEDED)] == ["1", "0"]
    assert (results[SUCCEEDED]["reach_m"], results[FAILED]["failure_mode"]) == ("0.25", "unsettled")
    assert not raters.study.snapshot().scored[UNSURE].verdict.unsure
    assert (
        written.row("summary", policy="quokka", task="counting", condition="ood", metric="success")["k"]
        == "1"
    )
    assert written.row("summary", policy="quokka", task="all", condition="ood", metric="failure_mode:timeout")
    between = written.row("comparisons", comparison="policy_vs_policy", task="counting", condition="ood")
    assert float(between["difference"]) == -1
    assert written.row("ratings", rater="b", failure_mode="drop")["note"] == "'=1+1"
    assert "Raters disagree about 1 rollout, which nobody has settled." in written.conclusions
    assert "Failure mode a and b 2 50.0% Cohen's kappa 0.33" in written.text
    assert "Outcome a and b 3 100.0% Cohen's kappa 1.00" in written.text
    assert "no mode has a majority, so none counts 1" in written.text


def test_raters_who_save_at_once_lose_nothing(raters):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rater: [raters.say(rater, slot, "drop") for slot in VERDICTS], "abcd"))
    assert len(raters.study.snapshot().label_log) == 4 * len(VERDICTS)
    assert {raters.result(slot) for slot in VERDICTS} == {"drop", "unnecessary"}


def test_while_a_run_holds_the_study_a_label_is_saved_beside_what_the_run_writes(raters):
    with raters.study.writing() as store:
        raters.say("a", FAILED, "drop")
        store.add(1, Label(failure_mode="grasp", author="b", author_kind="person", role="rating"))
        assert raters.look("b", FAILED)["own"]["failure_mode"] == "grasp"
    assert raters.result(FAILED) == "unsettled"


def test_a_rollout_that_a_run_may_be_judging_cannot_be_labelled_until_the_run_ends(raters):
    with raters.study.writing() as store:
        failed = raters.study.snapshot().scored[FAILED].id
        store.undo("verdicts", next(e.id for e in store.verdict_log() if e.attempt == failed), "operator-1")
        assert "Another Proctor is writing" in raters.say("a", FAILED, "drop", 400)
    raters.say("a", FAILED, "drop")
    assert raters.result(FAILED) == "drop"


def test_only_the_studys_own_files_are_served(raters, tmp_path):
    recording = raters.study.snapshot().scored[FAILED].recording
    for name in (recording.videos["middle"], "episodes/meta/info.json"):
        inside = raters.study.root / name
        inside.symlink_to(inside.rename(tmp_path / inside.name))
    statuses = [
        raters.client.get(f"/rollouts/{raters.handles[FAILED]}/videos/{n}").status_code for n in (0, 1, 2, -1)
    ]
    assert statuses == [404, 200, 404, 404]
    assert raters.look("a", FAILED)["joints"] == []


def test_a_study_opens_without_its_protocol_rig_or_policies(tmp_path, filmed):
    assert {policy.kind for policy in filmed.snapshot().policies} == {"scripted"}, "no such policy exists"
    stop, titles = threading.Event(), []

    def on_ready(url):
        titles.append(httpx.get(f"{url}study", timeout=120, trust_env=False).json()["title"])
        stop.set()

    proctor.label(filmed.root, port=0, on_ready=on_ready, stop=stop)
    assert titles == ["Bare"]


def test_a_study_without_videos_is_refused_with_the_cure(tmp_path):
    study = make_study(tmp_path, matched(1), {"zebra": always})
    with pytest.raises(proctor.ProctorError, match=r"no rollout with a video.*proctor import"):
        proctor.label(study.root)
