import pytest

from proctor.core.errors import ProctorError
from proctor.study.report_spec import Primary
from tests.scoring.studies import BARE, Written, always, literal, make_study, matched


def paired_ood(written):
    return [row["pairs"] for row in written.rows("comparisons", condition="ood", task="all")]


def test_the_same_plan_is_paired_and_clashing_names_are_kept_apart(tmp_path):
    old = make_study(tmp_path / "old", matched(10), {"act": literal})
    new = make_study(tmp_path / "new", matched(10), {"act": always})
    written = Written(old, new)
    assert "act (new) beat act (old)" in written.conclusions
    assert "run separately" in written.conclusions
    assert [row["k"] for row in written.rows("summary", task="all", condition="ood")] == ["0", "10"]


def test_folders_of_the_same_name_are_kept_apart(tmp_path):
    studies = [make_study(tmp_path / lab / "study", matched(1), {"act": always}) for lab in ("x", "y")]
    assert {row["policy"] for row in Written(*studies).rows("results")} == {
        "act (study (x))",
        "act (study (y))",
    }


@pytest.mark.parametrize(
    ("ours", "theirs", "manifest", "pairs"),
    [
        (matched(5), matched(3), {}, ["3"]),
        (matched(5), matched(5, setup={"x_m": 0.1}), {}, []),
        (matched(5), matched(5), {"simulated": True}, []),
        (matched(5, instruction=""), matched(5, instruction=""), {"origin": "imported"}, ["5"]),
        (matched(5, instruction=""), matched(3, instruction=""), {"origin": "imported"}, []),
    ],
    ids=["overlap", "other scenes", "other world", "same bare list", "other bare list"],
)
def test_only_trials_that_are_the_same_are_paired(tmp_path, ours, theirs, manifest, pairs):
    first = make_study(tmp_path / "first", ours, {"a": always})
    written = Written(first, make_study(tmp_path / "second", theirs, {"b": literal}, **manifest))
    assert paired_ood(written) == pairs
    assert ("side by side" in written.conclusions) == (not pairs)
    assert len(written.rows("results")) == len(ours) + len(theirs)


def test_studies_that_cannot_be_combined_are_refused(tmp_path):
    first = make_study(tmp_path / "first", matched(1), {"a": always})
    other = BARE.model_copy(update={"primary": Primary(condition="id")})
    with pytest.raises(ProctorError, match=r"report\.primary.*Report each on its own"):
        Written(first, make_study(tmp_path / "second", matched(1), {"a": always}, other))
    with pytest.raises(ProctorError, match="named twice"):
        Written(first, first)


def test_a_reworded_title_does_not_prevent_combining(tmp_path):
    comparisons = tuple(c.model_copy(update={"title": "Reworded"}) for c in BARE.comparisons)
    first = make_study(tmp_path / "first", matched(2), {"a": always})
    second = make_study(
        tmp_path / "second", matched(2), {"b": always}, BARE.model_copy(update={"comparisons": comparisons})
    )
    assert paired_ood(Written(first, second)) == ["2"]
