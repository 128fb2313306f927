"""The section on attempts that a protocol has flagged."""

from collections import defaultdict

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import TrialResult
from proctor.scoring.report.document import Block, Evidence, ReportTable, TableCell, TableRow
from proctor.scoring.report.wording import count_cell
from proctor.study.measures import Flag
from proctor.study.report_spec import FlagsSection

_MOST_UNFOLDED_ROWS = 20


def flags_blocks(analysis: Analysis, section: FlagsSection) -> list[Block]:
    if not any(entrant.attempts for entrant in analysis.entrants):
        return []
    counts, unused = [], []
    carried: dict[TrialResult, list[str]] = defaultdict(list)
    for flag in section.flags:
        found = {e.name: [o for o in e.attempts if _carries(o, flag)] for e in analysis.entrants}
        if any(found.values()):
            cells = [count_cell(outcomes, policy, flag.title) for policy, outcomes in found.items()]
            counts.append(TableRow([TableCell(flag.title, (flag.meaning,)), *cells]))
        else:
            unused.append(flag.title)
        for outcome in (outcome for outcomes in found.values() for outcome in outcomes):
            carried[outcome].append(flag.title)
    note = f"No attempt carries: {'; '.join(unused)}." if unused else ""
    if not counts:
        return [note]
    rows = [_row(analysis, o, carried[o]) for e in analysis.entrants for o in e.attempts if o in carried]
    policies, header = [e.name for e in analysis.entrants], ["Trial", "Task", "Result", "Flags"]
    return [
        ReportTable(section.id, "Attempts with each flag", ["Flag", *policies], counts, note),
        ReportTable("", "Flagged attempts", header, rows, labels=4, folded=len(rows) > _MOST_UNFOLDED_ROWS),
    ]


def _carries(outcome: TrialResult, flag: Flag) -> bool:
    verdict = outcome.attempt.verdict
    return bool((verdict and flag.id in verdict.flags) or outcome.stored(flag.id))


def _row(analysis: Analysis, outcome: TrialResult, titles: list[str]) -> TableRow:
    trial = outcome.trial
    link = TableCell(trial.id, evidence=Evidence(f"{outcome.policy} · {trial.id}", ((outcome,),)))
    words = (analysis.tasks[trial.task], outcome.result, "; ".join(titles))
    return TableRow([link, *map(TableCell, words)], heading=outcome.policy)
