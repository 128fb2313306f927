"""The section on attempts that a protocol has flagged."""

from collections import defaultdict

from proctor.scoring.analysis import Analysis
from proctor.scoring.entrants import Outcome
from proctor.scoring.report.document import Block, Cell, Evidence, Row, Table
from proctor.scoring.report.wording import count_cell
from proctor.study.measures import Flag
from proctor.study.report_spec import FlagsSection

_MOST_UNFOLDED_ROWS = 20


def flags_blocks(analysis: Analysis, section: FlagsSection) -> list[Block]:
    if not any(entrant.attempts for entrant in analysis.entrants):
        return []
    counts, unused = [], []
    carried: dict[Outcome, list[str]] = defaultdict(list)
    for flag in section.flags:
        found = {e.name: [o for o in e.attempts if _carries(o, flag)] for e in analysis.entrants}
        if any(found.values()):
            cells = [count_cell(outcomes, policy, flag.title) for policy, outcomes in found.items()]
            counts.append(Row([Cell(flag.title, (flag.meaning,)), *cells]))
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
        Table(section.id, "Attempts with each flag", ["Flag", *policies], counts, note),
        Table("", "Flagged attempts", header, rows, labels=4, folded=len(rows) > _MOST_UNFOLDED_ROWS),
    ]


def _carries(outcome: Outcome, flag: Flag) -> bool:
    verdict = outcome.attempt.verdict
    return bool((verdict and flag.id in verdict.flags) or outcome.stored(flag.id))


def _row(analysis: Analysis, outcome: Outcome, titles: list[str]) -> Row:
    trial = outcome.trial
    link = Cell(trial.id, evidence=Evidence(f"{outcome.policy} · {trial.id}", ((outcome,),)))
    words = (analysis.tasks[trial.task], outcome.result, "; ".join(titles))
    return Row([link, *map(Cell, words)], heading=outcome.policy)
