"""A study at one moment, and what follows from its records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from proctor.study.labels import Label, LogEntry
from proctor.study.manifest import Manifest
from proctor.study.records import Amendment, Attempt, PolicyEntry, Skip, Trial, Verdict

type Slot = tuple[str, str]
"""A policy's name and a trial's id."""


@dataclass(frozen=True)
class Snapshot:
    """A study's records at one moment, with what is scored and what remains to run."""

    manifest: Manifest
    trials: list[Trial]
    policies: list[PolicyEntry]
    attempts: list[Attempt]
    amendments: list[Amendment]
    overturned: frozenset[int] = frozenset()
    """The ids of the attempts whose verdicts disagree about success."""
    skips: tuple[Skip, ...] = ()
    provisional: bool = False
    """Whether the operator can still undo a decision.

    Until that ends, they must not learn which policy made an attempt.
    """
    decisions_undone: int = 0
    verdict_log: Sequence[LogEntry[Verdict]] = ()
    label_log: Sequence[LogEntry[Label]] = ()
    home: dict[str, float] | None = None
    """The pose that was chosen for a real arm whose config gives no home."""

    def withdrawn(self, what: str) -> set[str]:
        """The names of what was withdrawn. `what` is `policy`, `task` or `object`."""
        return {amendment.subject for amendment in self.amendments if amendment.kind == f"withdraw_{what}"}

    @cached_property
    def active_policies(self) -> list[PolicyEntry]:
        withdrawn = self.withdrawn("policy")
        return [policy for policy in self.policies if policy.name not in withdrawn]

    @cached_property
    def skipped(self) -> dict[str, Skip]:
        """The skip of each skipped trial, by the trial's id."""
        return {trial: skip for skip in self.skips for trial in skip.trials}

    @cached_property
    def active_trials(self) -> list[Trial]:
        """The trials that are neither withdrawn nor skipped. Earlier results of the others are kept."""
        tasks, objects = self.withdrawn("task"), self.withdrawn("object")
        return [
            trial
            for trial in self.trials
            if trial.task not in tasks and objects.isdisjoint(trial.items) and trial.id not in self.skipped
        ]

    @property
    def unjudged(self) -> list[Attempt]:
        return [a for a in self.attempts if a.recording and not a.verdict and not a.void]

    @cached_property
    def scored(self) -> dict[Slot, Attempt]:
        return {(attempt.policy, attempt.trial): attempt for attempt in self.attempts if attempt.scored}

    @cached_property
    def retries_used(self) -> Counter[Slot]:
        return Counter(
            (attempt.policy, attempt.trial)
            for attempt in self.attempts
            if attempt.void and attempt.void.cause != "interrupted"
        )

    @cached_property
    def out_of_retries(self) -> set[Slot]:
        limit = self.manifest.max_retries
        return {
            slot for slot, voids in self.retries_used.items() if voids > limit and slot not in self.scored
        }

    @cached_property
    def remaining(self) -> set[Slot]:
        planned = {(policy.name, trial.id) for policy in self.active_policies for trial in self.active_trials}
        return planned - self.scored.keys() - self.out_of_retries

    @property
    def awaiting_finish(self) -> bool:
        """Whether nothing is left to run, but the operator has not yet made their decisions final."""
        return self.provisional and not self.remaining

    @property
    def complete(self) -> bool:
        return bool(self.scored) and not self.remaining and not self.provisional

    @property
    def blind(self) -> bool:
        """While true, nothing shown may link an attempt or a result to a policy."""
        unblinded = any(amendment.kind == "unblind" for amendment in self.amendments)
        return self.manifest.judged_blind and not self.complete and not unblinded
