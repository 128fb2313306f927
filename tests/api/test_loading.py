"""`proctor.load_study`."""

import av
import pandas as pd
import pytest

import proctor
from proctor import ProctorError
from tests.api.own_code import Approver, Echo, Pan

POINTING = {"protocol": "pointing", "rig": "twin_small"}
TABLES = ("results", "summary", "comparisons")


def files(study):
    return {path: path.stat().st_mtime_ns for path in study.rglob("*")}


def assert_as_reported(study):
    loaded, folder = proctor.load_study(study), proctor.report(study).index.parent
    for name in TABLES:
        table = getattr(loaded, name)()
        written = pd.read_csv(
            folder / f"{name}.csv", dtype=table.dtypes.to_dict(), keep_default_na=False, na_values=[""]
        )
        assert len(table)
        pd.testing.assert_frame_equal(table, written)


def test_an_arms_tables_video_and_trace(study):
    proctor.run(study, {"020000": Pan(20), "NA": Pan(-5)}, POINTING)
    before, loaded = files(study), proctor.load_study(study)
    results = loaded.results()
    [won] = results[results.success].itertuples()
    assert (won.policy, won.trial) == ("020000", "right")
    joints = loaded.trace(won.attempt)["joints/measured"]
    assert joints[-1, 0] == pytest.approx(20, abs=3)
    assert loaded.video(won.attempt) == loaded.video(won.attempt, "wrist")
    with av.open(loaded.video(won.attempt)) as video:
        assert video.streams.video[0].frames == len(joints)
    for call, complaint in [
        (lambda: loaded.video(won.attempt, "wrst"), "Did you mean 'wrist'"),
        (lambda: loaded.trace(99), "no attempt 99"),
        (lambda: loaded.trajectory(won.attempt), "no prompts"),
    ]:
        with pytest.raises(ProctorError, match=complaint):
            call()
    assert files(study) == before
    assert_as_reported(study)


def test_a_models_tables_while_the_study_runs(study):
    policies = {"right": Echo("yes"), "wrong": Echo("no")}
    proctor.plan(study, policies, {"protocol": "quiz", "protocol.families": 2})
    loaded, rows = proctor.load_study(study), []
    assert [len(getattr(loaded, name)()) for name in TABLES] == [0, 0, 0]
    proctor.run(study, policies, on_progress=lambda progress: rows.append(len(loaded.results())))
    assert set(rows) >= set(range(1, 9))
    assert loaded.results().input_tokens.sum() == 160
    right = loaded.results().query("policy == 'right'").attempt.iloc[0]
    assert [step.reply.text for step in loaded.trajectory(right).steps] == ["yes", "yes"]
    with pytest.raises(ProctorError, match="no video"):
        loaded.video(1)
    assert_as_reported(study)


def test_nothing_of_a_blind_study_is_shown_until_it_is_finished(study):
    policies = {"a": Pan(20), "b": Pan(-5)}
    proctor.run(study, policies, POINTING | {"judge": "operator"}, judge=Approver(), limit=1)
    loaded = proctor.load_study(study)
    assert loaded.status().by_policy == {}
    for call in (
        loaded.results,
        loaded.summary,
        loaded.comparisons,
        lambda: loaded.video(1),
        lambda: loaded.trace(1),
    ):
        with pytest.raises(ProctorError, match="judged blind"):
            call()
    proctor.run(study, policies, judge=Approver())
    assert len(loaded.results()) == 4
