"""Small studies with known outcomes, and readers for what a report writes."""

import csv
import html
import re

from proctor.scoring.report import write_report
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.matrix import Cell, Matrix
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict
from proctor.study.report_spec import ReportSpec
from tests.shipped import shipped

MATRIX = Matrix(
    task="counting",
    cells=(
        Cell(id="add0", row="goal 0", column="adding", status="not_applicable"),
        Cell(id="remove0", row="goal 0", column="removing", status="observed"),
        Cell(id="add1", row="goal 1", column="adding", status="observed"),
        Cell(id="remove1", row="goal 1", column="removing", status="withheld"),
    ),
)
SPEC = ReportSpec(
    **shipped("spa_bench/report")["report"], **shipped("spa_bench/vocabulary"), matrices=(MATRIX,)
)
BARE = ReportSpec(
    title="Bare",
    vocabulary=SPEC.vocabulary,
    comparisons=SPEC.comparisons,
    subsets=SPEC.subsets,
    primary=SPEC.primary,
)


def matched(families, task="counting", **fields):
    """An OOD trial and its direct control in each family."""
    trials = []
    for number in range(families):
        name = f"{task}-{number}"
        common = {"task": task, "family": name, "instruction": f"Prompt {number}"} | fields
        trials += [
            Trial(id=f"{name}-ood", condition="ood", **common),
            Trial(id=f"{name}-direct", condition="direct", paired_with=f"{name}-ood", **common),
        ]
    return trials


def always(trial):
    return True


def literal(trial):
    return trial.condition == "direct"


def make_study(root, trials, policies, spec=BARE, privileged=(), recording=None, **manifest):
    """Each policy maps a trial to success, a failure mode, None (not yet run) or a list of Void and those."""
    entries = [PolicyEntry(name=name, kind="scripted", privileged=name in privileged) for name in policies]
    study = Study.create(root, Manifest(**{"origin": "planned"} | manifest, report=spec), trials, entries)
    with study.writing() as store, store.transaction():
        for trial in trials:
            for name, policy in policies.items():
                result = policy(trial)
                for fact in result if isinstance(result, list) else [] if result is None else [result]:
                    attempt = store.start_attempt(name, trial.id)
                    store.add(
                        attempt, recording(attempt) if recording else Recording(duration_s=1, frames=30)
                    )
                    store.add(attempt, verdict(fact) if isinstance(fact, bool | str) else fact)
    return study


def verdict(result, **fields):
    mode = result if isinstance(result, str) else ""
    return Verdict(
        success=result is True,
        failure_mode=mode,
        **{"author": "referee", "author_kind": "simulator"} | fields,
    )


class Written:
    def __init__(self, *studies, folder=None):
        self.folder = folder or studies[0].root / "report"
        self.report = write_report(studies, self.folder)
        self.conclusions = " ".join(self.report.headline.conclusions)
        self.page = self.report.index.read_text()
        markup = re.sub(r"<(script|style).*?</\1>", "", self.page, flags=re.DOTALL)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())

    def rows(self, name, **wanted):
        with (self.folder / f"{name}.csv").open(newline="") as file:
            return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]

    def row(self, name, **wanted):
        [row] = self.rows(name, **wanted)
        return row
