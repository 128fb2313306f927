"""The ranking that opens a report, the layout for many policies, and the figures over time."""

from datetime import UTC, date, datetime

import pytest

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import gather_policy_results, read_sources
from proctor.scoring.primary import planned_tests
from proctor.scoring.report.canvas import report_style
from proctor.scoring.report.compose import compose
from proctor.scoring.report.figures import draw
from proctor.study.measures import Metric
from proctor.study.records import Amendment, PolicyEntry, Trial
from proctor.study.report_spec import FailuresSection, Primary
from tests.scoring.studies import BARE, Written, always, make_study, verdict

NONE = "\N{EN DASH}"
TRIALS = [
    Trial(id=str(n), task="counting", condition="ood", family=str(n), instruction="Go") for n in range(20)
]


def succeeds(times):
    return lambda trial: int(trial.id) < times


def document_of(*studies):
    sources = read_sources(studies)
    analysis = Analysis(sources, gather_policy_results(sources))
    return compose(analysis, planned_tests(analysis))


def texts(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def svg(figure):
    with report_style():
        return draw(figure, lambda evidence: "#", "").svg()


def blocks(document, section):
    return [block for found in document.sections if found.id == section for block in found.blocks]


def test_a_policy_between_two_others_may_be_told_from_neither(tmp_path):
    document = document_of(
        make_study(tmp_path, TRIALS, {"c": succeeds(8), "a": succeeds(18), "b": succeeds(13)})
    )
    assert texts(document.ranking) == [
        ["1. a", "90.0%", NONE, "c", "b"],
        ["2. b", "65.0%", "\N{MINUS SIGN}25.0", NONE, "a and c"],
        ["3. c", "40.0%", "\N{MINUS SIGN}50.0", NONE, "b"],
    ]
    gap = document.ranking.rows[2].cells[2]
    assert gap.details[1] == f"Holm p {3 * 2 / 2**10:.3f}"
    assert [result.policy for result in gap.evidence.groups[0]] == ["c", "a"]
    assert [finding.text for finding in document.findings] == [
        "a has the best score on OOD trials. It beat c. The data cannot tell it from b.",
        "a beat c on OOD trials, by 50.0 points.",
    ]


def test_the_lowest_comes_first_where_lower_is_better(tmp_path):
    metric = Metric(id="slip", title="Slip", kind="bounded", better="lower")
    spec = BARE.model_copy(update={"metrics": (metric,), "primary": Primary(condition="ood", metric="slip")})
    slips = {"loose": 0.9, "firm": 0.1, "fair": 0.8}
    policies = {name: lambda _, s=slip: [verdict(True, metrics={"slip": s})] for name, slip in slips.items()}
    document = document_of(make_study(tmp_path, TRIALS, policies, spec))
    assert [row[:3] for row in texts(document.ranking)] == [
        ["1. firm", "0.100", NONE],
        ["2. fair", "0.800", "+0.700"],
        ["3. loose", "0.900", "+0.800"],
    ]
    assert document.findings[0].text == "firm beat every other policy on Slip (OOD)."


def test_an_attempt_in_a_list_names_the_stages_that_it_completed(tmp_path):
    spec = BARE.model_copy(update={"stages": {"counting": ("open", "grasp", "place")}})
    study = make_study(tmp_path, TRIALS[:1], {"a": lambda _: [verdict(False, stages_completed=2)]}, spec)
    assert '["stages completed","open, grasp"]' in Written(study).page


def test_an_unfinished_study_is_not_ranked_and_a_withdrawn_policy_comes_last(tmp_path):
    policies = {"a": succeeds(2), "gone": lambda trial: trial.id != "0" or None, "b": succeeds(15)}
    study = make_study(tmp_path, TRIALS, policies)
    assert texts(document_of(study).ranking) == [["a", "10.0%"], ["gone", "100.0%"], ["b", "75.0%"]]
    with study.writing() as store:
        store.add_amendment(Amendment(kind="withdraw_policy", subject="gone"))
    ranking = document_of(study).ranking
    assert [(row[0], row[3]) for row in texts(ranking)] == [("1. b", "a"), ("2. a", NONE), ("3. gone", NONE)]
    assert ranking.rows[2].cells[4].details == ("withdrawn, so not tested",)


def test_policies_with_no_trial_in_common_are_called_untested(tmp_path):
    here = make_study(tmp_path / "here", TRIALS, {"a": always, "b": succeeds(0)})
    document = document_of(here, make_study(tmp_path / "twin", TRIALS, {"c": succeeds(9)}, simulated=True))
    assert document.findings[0].text.endswith("It beat b. It was not tested against c.")
    assert document.ranking.rows[1].cells[4].details == ("not tested against a and b",)


@pytest.mark.slow
def test_many_policies_get_a_row_each_and_short_sentences(tmp_path):
    policies = {
        f"a_long_name_for_checkpoint_{n:02}": always if n >= 9 else lambda _: "grasp" for n in range(12)
    }
    failures = FailuresSection(kind="failures", id="modes", title="Modes", condition="ood")
    written = Written(
        make_study(tmp_path, TRIALS, policies, BARE.model_copy(update={"sections": (failures,)}))
    )
    bars = written.page.partition('id="section-modes"')[2].partition("</svg>")[0]
    assert (bars.count(">n = 20<"), bars.count(">Counting<")) == (9, 0)
    assert "It beat 9 of the others. The data cannot tell it from a_long_name" in written.conclusions
    assert "Beat: rows 4\N{EN DASH}12. Cannot be told from: rows 1, 3." in written.conclusions
    assert max(map(len, written.report.headline.conclusions)) < 250
    assert "Policy OOD a_long_name_for_checkpoint_00 0.0% 0/20" in written.text
    assert (written.folder / "tables/planned_tests.tex").read_text().count(" minus ") == 11
    assert "All 66 pairs are in comparisons.csv." in written.text
    assert sum(bool(row["p_adjusted"]) for row in written.rows("comparisons")) == 66


def test_the_checkpoints_of_each_run_are_plotted_against_their_steps(tmp_path):
    study = make_study(tmp_path, TRIALS[:2], {})
    paths = {
        "late": "out/run1/checkpoints/010000/pretrained_model",
        "early": "out/run1/checkpoints/002000",
        "last": "out/run1/checkpoints/last/pretrained_model",
        "alone": "out/run2/checkpoints/002000/pretrained_model",
        "hub": "lab/act_005000",
    }
    with study.writing() as store:
        for name, path in paths.items():
            record = {"Updates": "12,500 of 20,000"} if name == "last" else {}
            store.add_policy(PolicyEntry(name=name, kind="lerobot", config={"path": path}, provenance=record))
            for trial in TRIALS[:2]:
                store.add(store.start_attempt(name, trial.id), verdict(name != "early"))
    [figure] = blocks(document_of(study), "over-time")
    assert figure.lines == ["out/run1"]
    assert [(step, point.value) for step, point in figure.points] == [(2000, 0), (10000, 1), (12500, 1)]
    assert ">Training step<" in svg(figure)


@pytest.mark.parametrize("days", [(1, 8), (1, 1)])
def test_studies_of_different_days_are_plotted_against_date(tmp_path, monkeypatch, days):
    studies = []
    for number, day in enumerate(days):

        class Then(datetime):
            @classmethod
            def now(cls, tz, day=day):
                return datetime(2026, 3, day, tzinfo=UTC)

        monkeypatch.setattr("proctor.study.store.datetime", Then)
        studies.insert(0, make_study(tmp_path / str(number), TRIALS[:4], {"act": succeeds(number + 1)}))
    figures = blocks(document_of(*studies), "over-time")
    assert len(figures) == len(set(days)) - 1
    for figure in figures:
        points = [(date.fromordinal(day).day, point.value) for day, point in figure.points]
        assert points == [(1, 0.25), (8, 0.5)]
        assert ">2026-03-01<" in svg(figure)
