import pytest

from proctor.core.errors import ProctorError
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import gather_policy_results, read_sources
from proctor.scoring.report.comparability import unlike_totals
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


@pytest.mark.slow
def test_totals_over_different_tasks_say_so_wherever_they_are_printed(tmp_path):
    def easy(trial):
        return trial.task == "counting"

    whole = make_study(tmp_path / "whole", matched(2) + matched(2, task="relative_size"), {"a": easy})
    written = Written(whole, make_study(tmp_path / "part", matched(2), {"b": easy}))
    note = "results of b leave out Relative Size. Compare task by task."
    assert note in written.conclusions
    for name in ("overview", "all_results", "policy-ranking"):
        table = (written.folder / f"tables/{name}.tex").read_text()
        assert note in table
        assert table.count("1 of 2 tasks") == table.count("100.0\\%") > 0
    assert "Totals are not alike" in written.page.partition("</svg>")[0].partition("<svg")[2]


@pytest.mark.parametrize(("sizes", "alike"), [((2, 1), True), ((4, 4), True), ((6, 1), False)])
def test_totals_that_weigh_their_tasks_differently_are_not_alike(tmp_path, sizes, alike):
    studies = [
        make_study(tmp_path / name, matched(m) + matched(n, task="relative_size"), {name: always})
        for name, (m, n) in {"a": (2, 2), "b": sizes}.items()
    ]
    sources = read_sources(studies)
    note = unlike_totals(Analysis(sources, gather_policy_results(sources)))
    assert note == "" if alike else "in different proportions" in note


@pytest.mark.slow
def test_settings_that_differ_are_named_and_those_of_the_machine_are_not(tmp_path):
    def study(name, calls):
        config = {
            "protocol": {"name": "campus_nav", "limits": {"calls": calls, "actions": 200}},
            "rig": {"name": "so101", "port": name},
            "runtime": {"cluster_wait_s": calls},
        }
        return make_study(tmp_path / name, matched(2), {name: always}, config=config)

    written = Written(study("short", 40), study("long", 100))
    assert "different settings: protocol.limits.calls is 40 in short and 100 in long. " in written.conclusions
    assert "Setting short long protocol.limits.calls 40 100 Policies" in written.text
    assert "differ in protocol.limits.calls." in (written.folder / "tables/planned_tests.tex").read_text()
