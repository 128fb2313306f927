"""Invented sheets, and a short way to import them."""

from proctor.scoring.importing import import_files
from proctor.study.folder import Study
from proctor.study.report_spec import ReportSpec
from tests.shipped import shipped

REPORT = ReportSpec(title="Test", **shipped("spa_bench/vocabulary"))

WIDE = """task,episode,condition,paired_with,alpha,beta
counting,0,id,,1,1
counting,1,direct,2,1,0
counting,2,ood,,0,0
relative_size,0,id,,0,1
"""
LONG = """Model,Task,Episode,Condition,Reference Episode,Status
alpha,Counting,0,In-distribution concept baseline,812,Success
alpha,Counting,1,Matched manipulation control,2,Success
alpha,Counting,2,Concept/compositional transfer,,Failure
alpha,Size Recognition,0,In-distribution concept baseline,1001,Failure
beta,Counting,0,In-distribution concept baseline,812,Success
beta,Counting,1,Matched manipulation control,2,Failure
beta,Counting,2,Concept/compositional transfer,,Failure
beta,Size Recognition,0,In-distribution concept baseline,1001,Success
"""
OUTCOMES = {
    ("alpha", "counting-000"): True,
    ("alpha", "counting-001"): True,
    ("alpha", "counting-002"): False,
    ("alpha", "relative_size-000"): False,
    ("beta", "counting-000"): True,
    ("beta", "counting-001"): False,
    ("beta", "counting-002"): False,
    ("beta", "relative_size-000"): True,
}


class Lab:
    """A folder with one study in it."""

    def __init__(self, folder):
        self.folder, self.root = folder, folder / "study"

    def imports(self, *sheets, policy=None, task=None):
        """Each sheet is a path, or text to save as 1.csv, 2.csv and so on."""
        files = list(sheets)
        for index, sheet in enumerate(sheets):
            if isinstance(sheet, str):
                files[index] = self.folder / f"{index + 1}.csv"
                files[index].write_bytes(sheet.encode())
        return import_files(self.root, files, report=REPORT, policy=policy, task=task)

    @property
    def study(self):
        return Study.open(self.root).snapshot()

    @property
    def outcomes(self):
        return {slot: attempt.verdict.success for slot, attempt in self.study.scored.items()}

    @property
    def trials(self):
        return {trial.id: trial for trial in self.study.trials}

    @property
    def stored_bytes(self):
        return (self.root / "study.sqlite").read_bytes()


def added(summary):
    return summary.trials, summary.results, summary.corrections, summary.labels
