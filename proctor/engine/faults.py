"""The rule for faults: whose an error is, whether it uses a retry, and when its trial is run again.

It is the same for every rig, executor and provider. They only give each error its type.
"""

from bisect import bisect_right, insort
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from proctor.core.errors import (
    BudgetSpentError,
    FaultError,
    ModelUnusableError,
    OutageError,
    ProctorError,
    UnfitPolicyError,
)
from proctor.engine.config import NO_RIG, StudyConfig
from proctor.engine.protocol import Commit, Job, Outcome, Queued, StopRule
from proctor.study.records import Attempt, Recording, Void
from proctor.study.snapshot import Slot

_FAULTS_BEFORE_SETTING_ASIDE = 2
_MOST_TRIALS_LOST_IN_A_ROW = 2


def voided(fault: FaultError, recording: Recording | None = None) -> Outcome:
    """The outcome of an attempt that a fault cut short. The recording keeps count of what it spent."""
    is_free = isinstance(fault, OutageError | BudgetSpentError)
    is_an_outage = isinstance(fault, OutageError) and not isinstance(fault, ModelUnusableError)
    return Outcome(
        recording=recording,
        void=Void(cause="interrupted" if is_free else "fault", reason=str(fault), outage=is_an_outage),
        halt=str(fault) if isinstance(fault, ModelUnusableError) else "",
        over_budget=isinstance(fault, BudgetSpentError),
    )


def halted(unfit: UnfitPolicyError, policy: str, *, blind: bool = False) -> Outcome:
    """The outcome of an attempt whose policy cannot go on until someone mends it."""
    return Outcome(
        void=Void(cause="interrupted", reason=unfit.summary, outage=True),
        reason_is_safe=True,
        halt=str(unfit) if blind else unfit.naming(policy),
    )


@dataclass
class _TrialFaults:
    """The faults and outages that one policy has had on one trial."""

    count: int = 0
    last_attempt: int = 0
    returns: int = 0
    """How often it failed again although the policy had completed other trials in between."""


class FaultHistory(StopRule):
    """Tells a bad trial from an outage, by whether its policy completes other trials meanwhile.

    A trial that keeps failing is set aside until its policy has completed another. Only then can it use its
    last retry. All of this follows from the study's records, so a resumed run carries on from them.
    """

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._completed: dict[str, list[int]] = defaultdict(list)
        self._last_fault: Counter[str] = Counter()
        self._faults: dict[Slot, _TrialFaults] = {}
        self._failing: dict[str, set[str]] = defaultdict(set)
        """The trials on which each policy has broken down since it last completed one."""
        self._must_reorder = False
        for attempt in attempts:
            if attempt.void or attempt.recording or attempt.verdict:
                self.add(attempt.id, (attempt.policy, attempt.trial), attempt.void)

    def add(self, attempt: int, slot: Slot, void: Void | None) -> None:
        """Take in an attempt that has ended."""
        if void is None or void.cause == "operator":
            insort(self._completed[slot[0]], attempt)
            self._faults.pop(slot, None)
            self._failing[slot[0]].clear()
        elif void.is_a_breakdown:
            self._failing[slot[0]].add(slot[1])
            faults = self._faults.setdefault(slot, _TrialFaults())
            faults.returns += bool(faults.count and self._completed_since(slot[0], faults.last_attempt))
            faults.count, faults.last_attempt = faults.count + 1, attempt
            self._last_fault[slot[0]] = max(attempt, self._last_fault[slot[0]])

    def blames_the_trial(self, slot: Slot, unsettled: Callable[[], Collection[Slot]]) -> bool:
        """Whether a new fault may use the slot's last retry. If not, it could be an outage."""
        policy, faults = slot[0], self._faults.get(slot)
        previous_fault = faults.last_attempt if faults else self._last_fault[policy]
        is_down_again = len(self._failing[policy] - {slot[1]}) >= _MOST_TRIALS_LOST_IN_A_ROW
        if self._completed_since(policy, previous_fault) and not is_down_again:
            return True
        if not self._completed[policy]:
            return False
        # At the end of a study there is no other trial to try, and the study must still be able to finish.
        others = [other for other in unsettled() if other[0] == policy and other != slot]
        return len(others) < _MOST_TRIALS_LOST_IN_A_ROW and all(other in self._faults for other in others)

    def is_set_aside(self, policy: str, trial: str) -> bool:
        return self._attempts_to_wait((policy, trial)) > 0

    def reordered(self, queue: Iterable[Queued]) -> list[Queued]:
        """With each trial that is set aside behind the attempts that it waits for."""
        if not self._faults:
            return list(queue)
        aside: list[tuple[int, Queued]] = []
        rest: list[Queued] = []
        for policy, trial in queue:
            if wait := self._attempts_to_wait((policy, trial.id)):
                aside.append((wait, (policy, trial)))
            else:
                rest.append((policy, trial))
        order: list[Queued] = []
        passed: Counter[str] = Counter()
        # Never between two policies' attempts at one trial, which would tell a blind operator whose it is.
        for _, together in groupby(rest, key=lambda queued: queued[1].id):
            for queued in together:
                order.append(queued)
                passed[queued[0]] += 1
            order += [queued for wait, queued in aside if passed[queued[0]] >= wait]
            aside = [(wait, queued) for wait, queued in aside if passed[queued[0]] < wait]
        aside.sort(key=lambda entry: self._faults[entry[1][0], entry[1][1].id].last_attempt)
        return order + [queued for _, queued in aside]

    def next_allowed(self, queue: Sequence[Queued], running: Sequence[Job]) -> int | None:
        policy, trial = queue[0]
        waits = self.is_set_aside(policy, trial.id) and any(job.policy == policy for job in running)
        return None if waits else 0

    def observe(self, job: Job, commit: Commit) -> None:
        self._must_reorder = commit.outcome.void is not None

    def prune(self, queue: deque[Queued]) -> str:
        if self._must_reorder:
            order = self.reordered(queue)
            queue.clear()
            queue.extend(order)
        return ""

    def _attempts_to_wait(self, slot: Slot) -> int:
        """The wait doubles each time, so that a trial that can never run takes little of a long study."""
        faults = self._faults.get(slot)
        if faults is None or faults.count < _FAULTS_BEFORE_SETTING_ASIDE:
            return 0
        return max(0, (1 << faults.returns) - self._completed_since(slot[0], faults.last_attempt))

    def _completed_since(self, policy: str, attempt: int) -> int:
        completed = self._completed[policy]
        return len(completed) - bisect_right(completed, attempt)


class FaultLimit(StopRule):
    """Ends a run at an outcome that says to halt, or when a policy's attempts meet too many faults in a row.

    A dead rig or server would otherwise be tried for ever.
    """

    def __init__(self, config: StudyConfig, *, can_withdraw: bool = False) -> None:
        self._limit, self._can_withdraw = config.runtime.max_faults_in_a_row, can_withdraw
        self._suspects = "what failed" if config.rig.name == NO_RIG else "the rig and the policies"
        self._in_a_row: dict[str, list[str]] = defaultdict(list)

    def observe(self, job: Job, commit: Commit) -> None:
        outcome, trials = commit.outcome, self._in_a_row[job.policy]
        if outcome.halt:
            raise ProctorError(outcome.halt)
        if outcome.void is None or outcome.void.cause == "operator":
            trials.clear()
        elif not (outcome.over_budget or commit.blames_the_trial):
            trials.append(job.trial.id)
        if len(trials) >= self._limit:
            withdraw = (
                f"\nThey were on {', '.join(dict.fromkeys(trials))}. If a trial can never run, withdraw it "
                "with `proctor amend STUDY --withdraw-trial ID --reason TEXT`."
            )
            raise ProctorError(
                f"Stopped after {len(trials)} faults in a row. {commit.void_reason} Check {self._suspects}, "
                f"then run the same command to resume.{withdraw if self._can_withdraw else ''}"
            )
