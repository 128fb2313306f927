import re
import subprocess
import sys

import pytest

from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.scoring.report.canvas import wrapped
from proctor.study.folder import Study
from proctor.study.labels import Label
from proctor.study.records import Recording, Trial, Void
from proctor.study.report_spec import ReportSpec
from tests.scoring.studies import SPEC, Written, always, literal, make_study, matched, verdict

COUNTERFACTUALS = [
    Trial(
        id=f"{family}{member}",
        task="counting",
        condition="ood",
        family=family,
        tags={"counterfactual": family, "cell": "remove1"},
    )
    for family in "abc"
    for member in (1, 2)
]
RESULTS = {
    "a1": verdict(True, metrics={"distance_m": 0.25, "task": 2}),
    "a2": [Void(cause="fault", reason="cable pulled"), True],
    "b1": [Void(cause="operator", reason="sneezed"), "grasp"],
    "b2": True,
    "c1": "grasp",
    "c2": None,
    "counting-0-ood": False,
    "counting-0-direct": "my own mode",
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    study = make_study(
        tmp_path_factory.mktemp("study"),
        COUNTERFACTUALS + matched(1),
        {"act": lambda trial: RESULTS[trial.id]},
        SPEC,
        recording=lambda n: Recording(duration_s=1, frames=30, episode_index=n - 1, late_frames=4 * (n < 3)),
        plan_notes=("Relative Size needs more objects.",),
        seed=1234,
    )
    ids = {attempt.trial: attempt.id for attempt in study.snapshot().attempts}
    with study.writing() as store:
        store.add(ids["b2"], verdict(False, author="Operator 1", author_kind="person"))
        store.add(ids["b2"], verdict(True, author="Operator 1", author_kind="person"))
        store.add(ids["c1"], Label(failure_mode="drop", author="Operator 1", author_kind="person"))
    return Written(study)


def test_columns(written):
    def header(name):
        return (written.folder / f"{name}.csv").read_text().splitlines()[0]

    assert header("results") == (
        "policy,trial,attempt,task,condition,family,repeat,success,failure_mode,judge,episode_index,"
        "progress,duration_s,note,distance_m,metric_task"
    )
    assert header("summary") == "policy,task,condition,metric,n,k,value,low,high"
    assert header("comparisons") == (
        "policy,other_policy,comparison,task,condition,metric,pairs,families,difference,low,high,method,p,"
        "p_adjusted"
    )


def test_results_hold_the_verdict_and_label_that_count(written):
    assert (
        ",".join(written.row("results", trial="a1").values())
        == "act,a1,1,counting,ood,a,0,1,,simulator,0,1.0,1.0,,0.25,2.0"
    )
    assert written.row("results", trial="b2")["judge"] == "person"
    assert written.row("results", trial="c1")["failure_mode"] == "drop"
    assert len(written.rows("results")) == 7


def test_consistency_counts_only_families_scored_in_full(written):
    row = written.row("summary", condition="counterfactual_family_consistency", task="all")
    assert (row["metric"], row["k"], row["n"]) == ("consistency", "1", "2")


def test_failure_modes_are_shares_of_all_failures(written):
    row = written.row("summary", condition="ood", task="all", metric="failure_mode:grasp")
    assert (row["k"], row["n"]) == ("1", "3")
    assert (
        "Failures Grasp failure Premature release or drop No label act Counting 3 1 (33.3%)" in written.text
    )
    assert "my own mode" in written.text


def test_the_matrix_shows_success_per_cell(written):
    assert "adding removing goal 0 n/a \N{EN DASH} goal 1 \N{EN DASH} 3/5" in written.text
    assert r"\textbf{3/5}" in (written.folder / "tables/concept_matrix_counting.tex").read_text()


def test_departures_and_provenance(written):
    for expected in (
        "Relative Size needs more objects.",
        "Still to be scored 1",
        "Re-scored 1",
        "With late frames 2 (8 frames)",
        "a2 cable pulled yes Voided by the operator",
        "b1 sneezed yes",
        "Judged by the simulator (6) and a person (1)",
        "Seed 1234",
        Study.open(written.folder.parent).manifest.plan_hash,
    ):
        assert expected in written.text


def test_every_file_is_linked_and_no_figure_has_type_3_fonts(written):
    linked = set(re.findall(r'href="((?:figures|tables)/[^"]+)"', written.page))
    assert linked == {str(path.relative_to(written.folder)) for path in written.folder.glob("*/*")}
    figures = [path.read_bytes() for path in written.folder.glob("figures/*")]
    assert len(figures) == 7
    assert all(pdf.startswith(b"%PDF") and b"/Type3" not in pdf for pdf in figures)


@pytest.mark.slow
def test_another_process_writes_the_same_bytes_whatever_its_matplotlibrc(written, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in written.folder.rglob("*.*")}

    before = contents()
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\n")
    code = (
        "import sys, pathlib, proctor.scoring.report as r, proctor.study.folder as f;"
        "folder = pathlib.Path(sys.argv[1]); r.write_report([f.Study.open(folder.parent)], folder)"
    )
    subprocess.run([sys.executable, "-c", code, written.folder], check=True, cwd=tmp_path)
    assert contents() == before


def test_a_new_report_leaves_nothing_of_the_last(tmp_path):
    folder = tmp_path / "out"
    Written(make_study(tmp_path / "two", matched(2), {"a": always, "b": literal}), folder=folder)
    assert (folder / "figures/planned_tests.pdf").exists()
    (folder / "notes.txt").write_text("mine")
    Written(make_study(tmp_path / "none", matched(2), {}), folder=folder)
    assert not list(folder.glob("*/*"))
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_users_own_files_are_never_replaced(tmp_path):
    study, figure = make_study(tmp_path / "study", matched(1), {}), tmp_path / "paper/figures/teaser.pdf"
    figure.parent.mkdir(parents=True)
    figure.write_text("mine")
    with pytest.raises(ProctorError, match=r"teaser\.pdf.*choose another folder"):
        Written(study, folder=tmp_path / "paper")
    with pytest.raises(ProctorError, match="Cannot write the report"):
        Written(study, folder=figure)
    assert figure.read_text() == "mine"


def test_users_text_stays_text_in_spreadsheets_and_latex(tmp_path):
    names = ["=SUM(A1)", "[x] 50% $a_b$ & \\input{y} ^~#", "π0.5"]
    written = Written(make_study(tmp_path, matched(1), dict.fromkeys(names, always)))
    assert written.rows("results")[0]["policy"] == "'=SUM(A1)"
    assert (
        r"{[}x{]} 50\% \$a\_b\$ \& \textbackslash{}input\{y\} "
        r"\textasciicircum{}\textasciitilde{}\# & $\pi$0.5"
    ) in (written.folder / "tables/overview.tex").read_text()


def test_a_task_named_like_a_total_is_refused(tmp_path):
    with pytest.raises(ProctorError, match="A task is called 'all'"):
        Written(make_study(tmp_path, matched(1) + matched(1, task="all"), {"a": always}))


def test_the_spec_survives_being_frozen_in_a_study(written):
    assert Study.open(written.folder.parent).manifest.report == SPEC


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"primary": {"condition": "odd"}}, "condition 'odd' is not one of: id, ood"),
        ({"primary": {"condition": "ood", "comparisons": ["gap"]}}, "comparison 'gap'"),
        ({"task_groups": []}, "task group 'five_without_object_state'"),
        ({"sections": [{"kind": "radar", "id": "x", "title": "X"}]}, "radar"),
        ({"sections": [{"kind": "consistency", "id": "../x", "title": "X", "tag": "t"}]}, "pattern"),
        (
            {"sections": [{"kind": "consistency", "id": "overview", "title": "X", "tag": "t"}]},
            "defined twice",
        ),
    ],
)
def test_a_mistake_in_a_spec_is_named(change, message):
    with pytest.raises(ProctorError, match=message):
        parse(ReportSpec, SPEC.model_dump() | change, "report")


def test_a_figure_keeps_its_total_last_when_its_first_panel_lacks_a_task(tmp_path):
    trials = matched(1, task="object_state") + matched(1) + matched(1, task="relative_size")[:1]
    page = Written(make_study(tmp_path, trials, {"a": always}, SPEC)).page
    figure = page[page.index('id="section-success_by_task"') :].partition("</svg>")[0]
    assert figure.index(">Counting<") < figure.index(">Relative Size<") < figure.index(">All tasks<")


def test_a_label_too_long_for_a_figure_keeps_both_its_ends():
    assert wrapped("smolvla_checkpoint_070000", 75, 1) == "smolvla…_070000"
