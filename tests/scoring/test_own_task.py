"""The report of a study with one task, typed on the command line."""

import re

import pytest

from proctor.eval_protocols.sheet.planning import InstructionDesign
from proctor.scoring.report.writer import table_to_show
from proctor.study.report_spec import ReportSpec
from tests.scoring.studies import Written, make_study, verdict
from tests.scoring.test_ranking import blocks, document_of, svg

STAGES = ("open", "grasp", "place", "close")


def own_task(root, reaches, trials=12, stages=STAGES):
    """Each policy completes the same number of stages in every trial."""
    design = InstructionDesign("Put the sock in the drawer", trials, stages, "")
    vocabulary = design.vocabulary() | {"failure_modes": [{"id": "drop", "title": "Dropped"}]}
    spec = ReportSpec.model_validate(design.report(60) | {"title": "Sock", "vocabulary": vocabulary})
    policies = {
        name: lambda _, n=count: [verdict(True) if n == len(STAGES) else verdict("drop", stages_completed=n)]
        for name, count in reaches.items()
    }
    return make_study(root, design.trials(), policies, spec)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stages", "sentence"), [(STAGES, "on progress, by 75.0"), ((), "on success, by 100.0")]
)
def test_one_task_in_one_condition_speaks_of_neither(tmp_path, stages, sentence):
    written = Written(own_task(tmp_path / "sock", {"new": 4, "old": 1}, stages=stages))
    assert written.conclusions.startswith(f"new beat old {sentence} points.")
    latex = " ".join(path.read_text() for path in written.folder.glob("tables/*.tex"))
    shown, _ = table_to_show(written.report.headline)
    everything = " ".join([written.text, latex, written.conclusions, *shown])
    assert written.report.headline.header[1] == "Condition", "programs read its rows by position"
    words = (
        r"\b(conditions?|tasks|by task|1 task|standard|sheets?|spa-bench|matched rows|want of data)\b|\(\)"
    )
    assert not re.findall(words, everything, flags=re.IGNORECASE)
    assert {row["condition"] for row in written.rows("summary")} == {"standard"}


def test_one_figure_has_a_line_for_each_policy_over_the_stages(tmp_path):
    figure, _ = blocks(document_of(own_task(tmp_path, {"new": 3, "old": 1}, trials=2)), "stages")
    lines = {
        name: [p.value for _, p in figure.points if p.series == n] for n, name in enumerate(figure.lines)
    }
    assert lines == {"new": [1, 1, 1, 0], "old": [1, 0, 0, 0]}
    assert re.findall(r">(Start|\d\. \w+)<", svg(figure)) == [
        "Start",
        "1. open",
        "2. grasp",
        "3. place",
        "4. close",
    ]


def test_of_many_policies_five_are_named_from_the_furthest_to_the_least_far(tmp_path):
    study = own_task(tmp_path, {f"step-{n}": (n + 1) // 2 for n in range(9)}, trials=1)
    figure, _ = blocks(document_of(study), "stages")
    drawing = svg(figure)
    assert re.findall(r">step-(\d)<", drawing) == ["7", "5", "3", "1", "0"]
    assert drawing.count("stroke-opacity: 0.35") == 4
