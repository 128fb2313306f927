"""Failure modes given after the verdict, and which label counts when raters disagree."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt

from proctor.core.values import Frozen

AuthorKind = Literal["person", "simulator", "model"]

UNSETTLED = "unsettled"
"""A failure's mode while no mode has a majority of its raters."""
IMPORT_RATER = "imported sheets"
"""The rater's name for all imported labels.

A later import corrects an earlier one, so they count as one rater.
"""


class Label(Frozen):
    """A failure mode given after the verdict. A change of outcome is stored separately, as a new verdict."""

    failure_mode: str
    """Empty where a rater saw a success."""
    author: str
    author_kind: AuthorKind
    flags: tuple[str, ...] = ()
    confidence: str = ""
    note: str = ""
    role: Literal["imported", "rating", "settlement"] = "imported"
    """A rating is made blind to other raters, and a settlement after seeing their ratings."""
    moment_s: float | None = None
    """When success became impossible, from the start of the rollout."""
    codebook: str = ""
    """The edition of the codebook that the rater used."""
    suggested: bool = False
    """Whether the author accepted the mode suggested from the joint logs."""
    stages_completed: NonNegativeInt | None = None
    """For a failure in a task with stages: how many of them the rater saw completed."""


class LogEntry[Judgement](NamedTuple):
    """A stored verdict or label that has not been undone. `id` is what `Store.undo` takes."""

    id: int
    attempt: int
    judgement: Judgement


@dataclass(frozen=True)
class Consensus:
    """The labels of one attempt, and the label that follows from them.

    The result does not depend on the order of the raters.
    """

    ratings: dict[str, Label]
    """Each person's latest rating, sorted by name."""
    settlement: Label | None = None
    by_machine: Label | None = None

    @classmethod
    def of(cls, labels: Iterable[Label]) -> "Consensus":
        """Build it from the labels of one attempt, oldest first."""
        ratings, settlement, by_machine = {}, None, None
        for label in labels:
            if label.author_kind != "person":
                by_machine = label
            elif label.role == "settlement":
                settlement = label
            else:
                ratings[IMPORT_RATER if label.role == "imported" else label.author] = label
        return cls(dict(sorted(ratings.items())), settlement, by_machine)

    @property
    def disputed(self) -> bool:
        """Whether the raters disagree, or there is a settlement.

        A settlement stays visible for as long as it counts, even if the raters now agree.
        """
        modes = {label.failure_mode for label in self.ratings.values()}
        stages = {label.stages_completed for label in self.ratings.values()} - {None}
        return len(modes) > 1 or len(stages) > 1 or self.settlement is not None

    @property
    def unsettled(self) -> bool:
        return self.disputed and self.settlement is None

    @property
    def outcome_majority(self) -> list[Label]:
        """The settlement, or else the ratings with the outcome that most raters saw. Empty after a tie."""
        if self.settlement:
            return [self.settlement]
        failures = [label for label in self.ratings.values() if label.failure_mode]
        successes = [label for label in self.ratings.values() if not label.failure_mode]
        return [] if len(failures) == len(successes) else max(failures, successes, key=len)

    @property
    def stages_completed(self) -> int | None:
        """The settlement's count, or else the median of the raters' counts. A tie goes to the lower."""
        if self.settlement and self.settlement.stages_completed is not None:
            return self.settlement.stages_completed
        counts = [n for label in self.ratings.values() if (n := label.stages_completed) is not None]
        return median_low(counts) if counts else None

    @property
    def label(self) -> Label | None:
        """The settlement, or else the mode given by more than half of those who saw a failure."""
        if self.settlement and self.settlement.failure_mode:
            return self.settlement
        failures = [label for label in self.ratings.values() if label.failure_mode]
        if not failures:
            return self.by_machine
        [(mode, votes)] = Counter(label.failure_mode for label in failures).most_common(1)
        if 2 * votes > len(failures):
            return _joined([label for label in failures if label.failure_mode == mode])
        return Label(failure_mode=UNSETTLED, author=authors(failures), author_kind="person")


def authors(labels: Iterable[Label]) -> str:
    return ", ".join(label.author for label in labels)


def consensus_by_attempt(log: Iterable[LogEntry[Label]]) -> dict[int, Consensus]:
    """The consensus on each labelled attempt, by the attempt's id."""
    labels = defaultdict(list)
    for _, attempt, label in log:
        labels[attempt].append(label)
    return {attempt: Consensus.of(found) for attempt, found in labels.items()}


def effective_labels(history: Sequence[tuple[int, Label]]) -> dict[int, Label]:
    found = consensus_by_attempt(LogEntry(0, *entry) for entry in history)
    return {attempt: label for attempt, consensus in found.items() if (label := consensus.label)}


def _joined(agreeing: Sequence[Label]) -> Label:
    if len(agreeing) == 1:
        return agreeing[0]
    moments_s = [label.moment_s for label in agreeing if label.moment_s is not None]
    return Label(
        failure_mode=agreeing[0].failure_mode,
        author=authors(agreeing),
        author_kind="person",
        flags=tuple(sorted({flag for label in agreeing for flag in label.flags})),
        note=" / ".join(label.note for label in agreeing if label.note),
        role="rating",
        moment_s=min(moments_s, default=None),
    )
