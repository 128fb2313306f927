"""A study at one moment, and what follows from its records."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from proctor.study.labels import Label, LogEntry
from proctor.study.manifest import Manifest
from proctor.study.origins import was_imported
from proctor.study.records import Amendment, Attempt, PolicyEntry, Recording, Skip, Trial, Verdict
from proctor.study.stopping import Cutoff

type Slot = tuple[str, str]
"""A policy's name and a trial's id."""


@dataclass(frozen=True, slots=True)
class Moment:
    """How far a study had come when an amendment was made."""

    last_attempt: int
    skips: int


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
    cutoffs: Sequence[LogEntry[Cutoff]] = ()
    """What the stop rule has cancelled, each with the id of the latest attempt at the time."""
    moments: Sequence[Moment] = ()
    """One for each amendment."""
    last_rows: Mapping[str, int] = field(default_factory=dict)
    """The id of each table's last row, from which the store tells what is new."""
    _origin: object = field(default_factory=object, compare=False, repr=False)

    def continued(
        self,
        started: Sequence[Attempt],
        recordings: Mapping[int, Recording],
        verdicts: Sequence[LogEntry[Verdict]],
        last_rows: Mapping[str, int],
    ) -> Self | None:
        """The snapshot after more attempts and their first verdicts, without going over the earlier ones.

        None if they change what was settled. The records must then be read again.
        """
        has_decided = last_rows.get("decisions", 0) > self.last_rows.get("decisions", 0)
        later = replace(
            self,
            attempts=[*self.attempts, *started],
            verdict_log=[*self.verdict_log, *verdicts],
            provisional=self.provisional or has_decided,
            last_rows=last_rows,
        )
        if not self._owes_results or any(later.attempt(id_).verdict for id_ in recordings):
            return None
        for id_, recording in recordings.items():
            later.attempts[later._place(id_)] = replace(later.attempt(id_), recording=recording)
        scored, remaining = self.scored.copy(), self.remaining.copy()
        for _, id_, verdict in verdicts:
            attempt = later.attempt(id_)
            if attempt.void or (slot := (attempt.policy, attempt.trial)) in scored:
                return None
            later.attempts[later._place(id_)] = scored[slot] = replace(attempt, verdict=verdict)
            remaining.discard(slot)
        waiting = map(later.attempt, sorted({attempt.id for attempt in self.unjudged} | recordings.keys()))
        # These fill the cached properties. Any that is left out is worked out as usual.
        vars(later).update(
            scored=scored,
            remaining=remaining,
            unjudged=[attempt for attempt in waiting if _awaits_a_verdict(attempt)],
            retries_used=self.retries_used,
            given_more_retries=self.given_more_retries,
        )
        return later

    def scored_since(self, earlier: "Snapshot | None") -> list[Attempt] | None:
        """The attempts that were scored since an earlier snapshot, oldest first.

        None if anything has happened since but what `continued` adds.
        """
        if earlier is None or earlier._origin is not self._origin:
            return None
        ids = sorted(entry.attempt for entry in self.verdict_log[len(earlier.verdict_log) :])
        return [self.attempt(id_) for id_ in ids]

    def attempt(self, id_: int) -> Attempt:
        return self.attempts[self._place(id_)]

    def _place(self, id_: int) -> int:
        return bisect_left(self.attempts, id_, key=lambda attempt: attempt.id)

    def withdrawn(self, what: str) -> set[str]:
        """The names of what was withdrawn. `what` is `policy`, `task`, `object` or `trial`."""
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
        return self._trials_left_by(self.amendments, self.skipped)

    def _trials_left_by(self, amendments: Sequence[Amendment], skipped: Collection[str]) -> list[Trial]:
        tasks, objects, ids = (
            {amendment.subject for amendment in amendments if amendment.kind == kind}
            for kind in ("withdraw_task", "withdraw_object", "withdraw_trial")
        )
        ids.update(skipped)
        return [
            trial
            for trial in self.trials
            if trial.task not in tasks and objects.isdisjoint(trial.items) and trial.id not in ids
        ]

    @cached_property
    def amendments_after_a_look(self) -> list[Amendment]:
        """Those that were made when each policy's results could be read, whether or not anyone read them.

        Blinding does not excuse withdrawing a single trial. The operator has seen how its partners ended.
        """
        scored = [attempt for attempt in self.attempts if attempt.scored]
        first = min((attempt.id for attempt in scored), default=None)
        first_imported = min((attempt.id for attempt in scored if was_imported(attempt)), default=None)
        found, visible_from = [], first_imported if self.manifest.judged_blind else first
        for amendment, moment in zip(self.amendments, self.moments, strict=False):
            if amendment.kind == "unblind":
                visible_from = first
                continue
            since = first if amendment.kind == "withdraw_trial" else visible_from
            if since is not None and since <= moment.last_attempt:
                found.append(amendment)
        return found

    @cached_property
    def cut_after_a_look(self) -> set[Slot]:
        """The slots that have no result because of a withdrawal or a skip made when results could be read.

        Whoever chose them may have known what a conclusion needed, so one must hold however they would have
        ended. Those of a withdrawn policy are left out, since its tests are not finished at all.
        """
        if len(self.active_trials) == len(self.trials):
            return set()
        late = {id(amendment) for amendment in self.amendments_after_a_look}
        unblinded = (m for a, m in zip(self.amendments, self.moments, strict=False) if a.kind == "unblind")
        blind_skips = self.skips[: next((moment.skips for moment in unblinded), None)]
        skipped_blind = {trial for skip in blind_skips for trial in skip.trials}
        owed = self._trials_left_by([a for a in self.amendments if id(a) not in late], skipped_blind)
        cut = {trial.id for trial in owed} - {trial.id for trial in self.active_trials}
        slots = {(policy.name, trial) for policy in self.active_policies for trial in cut}
        return slots - self.scored.keys() - self.out_of_retries if self._owes_results else set()

    @property
    def _owes_results(self) -> bool:
        """False for imported samples, in which no policy was planned to run any trial."""
        return self.manifest.report.pairing == "planned"

    @cached_property
    def cancelled(self) -> set[Slot]:
        """The slots that the stop rule had no need of. One that was already under way may have a result."""
        everyone = [policy.name for policy in self.policies]
        return {
            (policy, trial)
            for _, _, cutoff in self.cutoffs
            for policy in ([cutoff.policy] if cutoff.policy else everyone)
            for trial in cutoff.trials
        }

    @property
    def saved(self) -> set[Slot]:
        """The slots that would remain, had the stop rule not cancelled them."""
        return self._unsettled & self.cancelled

    @property
    def stopped_at_attempt(self) -> int | None:
        """The id of the latest attempt at the time when the stop rule ended the study, if it has."""
        return next((attempt for _, attempt, cutoff in self.cutoffs if not cutoff.policy), None)

    @cached_property
    def unjudged(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if _awaits_a_verdict(attempt)]

    @cached_property
    def scored(self) -> dict[Slot, Attempt]:
        return {(attempt.policy, attempt.trial): attempt for attempt in self.attempts if attempt.scored}

    @cached_property
    def retries_used(self) -> Counter[Slot]:
        return Counter((a.policy, a.trial) for a in self.attempts if a.void and a.void.uses_a_retry)

    def retry_limit(self, slot: Slot) -> int:
        return self.given_more_retries.get(slot, self.manifest.max_retries)

    @cached_property
    def given_more_retries(self) -> dict[Slot, int]:
        """The new limit of each slot that had run out of retries when an amendment gave its trial more."""
        limits: dict[Slot, int] = {}
        planned = self.manifest.max_retries
        grants = [
            (a, m) for a, m in zip(self.amendments, self.moments, strict=False) if a.kind == "retry_trial"
        ]
        voids: dict[str, list[Attempt]] = {amendment.subject: [] for amendment, _ in grants}
        for attempt in self.attempts if grants else ():
            if attempt.trial in voids and attempt.void and attempt.void.uses_a_retry:
                voids[attempt.trial].append(attempt)
        for amendment, moment in grants:
            earlier = (attempt for attempt in voids[amendment.subject] if attempt.id <= moment.last_attempt)
            for slot, used in Counter((attempt.policy, attempt.trial) for attempt in earlier).items():
                if used > limits.get(slot, planned):
                    limits[slot] = used + planned
        return limits

    @cached_property
    def out_of_retries(self) -> set[Slot]:
        spent = {slot for slot, voids in self.retries_used.items() if voids > self.retry_limit(slot)}
        return {slot for slot in spent if slot not in self.scored}

    @cached_property
    def remaining(self) -> set[Slot]:
        return self._unsettled - self.cancelled

    @cached_property
    def _unsettled(self) -> set[Slot]:
        if not self._owes_results:
            return {(attempt.policy, attempt.trial) for attempt in self.unjudged}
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
        return self.manifest.judged_blind and not self.complete and not self.was_unblinded

    @property
    def was_unblinded(self) -> bool:
        return any(amendment.kind == "unblind" for amendment in self.amendments)


def _awaits_a_verdict(attempt: Attempt) -> bool:
    return bool(attempt.recording and not attempt.verdict and not attempt.void)
