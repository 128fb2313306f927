"""Raters' judgements, and the verdicts that follow from them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from proctor.study.labels import Consensus, Label, LogEntry, authors
from proctor.study.records import Verdict
from proctor.study.store import Store, effective_verdicts


@dataclass
class RaterRecord:
    """Every verdict and label of one attempt, oldest first."""

    verdicts: list[LogEntry[Verdict]] = field(default_factory=list)
    labels: list[LogEntry[Label]] = field(default_factory=list)

    @cached_property
    def consensus(self) -> Consensus:
        return Consensus.of(entry.judgement for entry in self.labels)

    @cached_property
    def before_review(self) -> Verdict | None:
        """The verdict that would count if nobody had used the labelling page."""
        return _effective_verdict(entry for entry in self.verdicts if not entry.judgement.on_review)

    def rescoring(self) -> Verdict | None:
        """The verdict that follows from the ratings.

        None if the raters are tied, or only confirm the outcome and stage of a verdict that was not unsure.
        """
        majority, before = self.consensus.outcome_majority, self.before_review
        if all(label.role == "imported" for label in majority):
            return None
        success = not majority[0].failure_mode
        confirmed = before if before and before.success == success else None
        stages = None if success else self.consensus.stages_completed
        if confirmed and stages is None:
            stages = confirmed.stages_completed
        if confirmed and confirmed.stages_completed == stages and not confirmed.unsure:
            return None
        return Verdict(
            success=success,
            author=authors(majority),
            author_kind="person",
            metrics=before.metrics if before else {},
            on_review=True,
            stages_completed=stages,
        )


def records(
    verdicts: Iterable[LogEntry[Verdict]], labels: Iterable[LogEntry[Label]]
) -> defaultdict[int, RaterRecord]:
    """Each attempt's record, by the attempt's id."""
    found: defaultdict[int, RaterRecord] = defaultdict(RaterRecord)
    for verdict in verdicts:
        found[verdict.attempt].verdicts.append(verdict)
    for label in labels:
        found[label.attempt].labels.append(label)
    return found


def rescore(store: Store, attempts: Iterable[int], author: str) -> None:
    """Update the attempts' verdicts to follow from their labels.

    Call it in the transaction that changed either.
    """
    judged = records(store.verdict_log(), store.label_log())
    for attempt in sorted(attempts):
        record = judged[attempt]
        wanted = record.rescoring()
        if wanted and wanted == _effective_verdict(record.verdicts):
            continue
        for entry in record.verdicts:
            if entry.judgement.on_review:
                store.undo("verdicts", entry.id, author)
        if wanted:
            store.add(attempt, wanted)


def _effective_verdict(verdicts: Iterable[LogEntry[Verdict]]) -> Verdict | None:
    return effective_verdicts([(0, entry.judgement) for entry in verdicts]).get(0)
