"""The stop rule that ends a study once there is enough evidence, and drops policies that cannot lead."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Self

from proctor.core.errors import ProctorError
from proctor.engine.protocol import Commit, Job, Queued, StopRule
from proctor.scoring.plan_structure import PlanStructure
from proctor.study.records import Attempt, Trial
from proctor.study.report_spec import ReportSpec
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.stopping import Stopping
from proctor.study.store import Store


def refuse_an_unfit_plan(rule: Stopping, spec: ReportSpec, trials: Sequence[Trial], policies: int) -> None:
    """Raises if a study with this many policies would have nothing to stop on. None may be named yet."""
    design, cure = PlanStructure(trials, spec), "Leave out stopping.gap."
    if spec.primary is None or not design.select(spec.primary.condition):
        raise ProctorError(f"This plan has no trials of a primary outcome, so it cannot stop early. {cure}")
    metric = spec.metric(spec.primary.metric)
    if metric.kind == "unbounded" or (rule.goal == "best" and metric.better == "neither"):
        lacks = "limits" if metric.kind == "unbounded" else "better direction"
        raise ProctorError(f"The primary outcome, {metric.title}, has no {lacks} to stop by. {cure}")
    planned = [c for c in spec.comparisons if c.id in spec.primary.comparisons and design.pairs(c)]
    if policies == 1 and not (rule.goal == "compare" and planned):
        raise ProctorError("One policy leaves nothing to stop on. Name another, or leave out stopping.gap.")


def update_cutoffs(snapshot: Snapshot, store: Store) -> None:
    """Apply a study's stop rule, if it has one, to records that no run has added."""
    if rule := EarlyStopping.of(snapshot, store):
        rule.catch_up(snapshot)


class EarlyStopping(StopRule):
    """Enforces `stopping.gap`. It stores what it cancels, so that any reader knows what remains.

    What it says is fit for a blind operator: never why the study stopped, or which policy was dropped.
    """

    def __init__(self, snapshot: Snapshot, store: Store) -> None:
        # Here, so that other studies and their workers do not wait for SciPy to load.
        from proctor.scoring.sequential.monitor import Monitor, StoppingPlan

        self.plan, self._store = StoppingPlan(snapshot), store
        self._replay = partial(Monitor, self.plan)
        self.monitor, self._amendments = self._replay(snapshot), snapshot.amendments
        self._cut = snapshot.cut_after_a_look
        self._has_cancelled_more = False
        self._caught_up_to: Snapshot | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, store: Store) -> Self | None:
        """None for a study that runs to its end, or has too few policies for any test."""
        rule = cls(snapshot, store) if snapshot.manifest.stopping and snapshot.policies else None
        return rule if rule and rule.plan.questions else None

    def is_needed(self, policy: str, trial: str) -> bool:
        return self.monitor.is_needed(policy, trial)

    def catch_up(self, snapshot: Snapshot) -> Snapshot:
        """Take in what no commit brought: an operator's verdict, skip or undo, an import or an amendment.

        Returns the snapshot with the cutoffs that follow.
        """
        if (values := self._new_values(snapshot)) is not None:
            has_changed = self._record(values)
        else:
            values, monitor = self.plan.first_values(snapshot), self.monitor
            is_amended = (snapshot.amendments, snapshot.cut_after_a_look) != (self._amendments, self._cut)
            if is_amended or not monitor.values.items() <= values.items():
                self.monitor = self._replay(snapshot)
                self._amendments, self._cut = snapshot.amendments, snapshot.cut_after_a_look
            else:
                monitor.record(values)
            has_changed = self._store.set_cutoffs(self.monitor.cutoffs())
        self._caught_up_to = self._store.updated(snapshot) if has_changed else snapshot
        return self._caught_up_to

    def _new_values(self, snapshot: Snapshot) -> dict[Slot, float | None] | None:
        """The slots that were scored since the last `catch_up`. None if anything else has happened."""
        if (judged := snapshot.scored_since(self._caught_up_to)) is None:
            return None
        values = {(attempt.policy, attempt.trial): self.plan.value(attempt) for attempt in judged}
        return values if self.monitor.values.keys().isdisjoint(values) else None

    def _record(self, values: dict[Slot, float | None]) -> bool:
        """Returns whether that cancelled anything."""
        monitor = self.monitor
        before = (monitor.stopped, len(monitor.dropped))
        monitor.record(values)
        has_decided = (monitor.stopped, len(monitor.dropped)) != before
        return has_decided and self._store.set_cutoffs(monitor.cutoffs())

    def observe(self, job: Job, commit: Commit) -> None:
        outcome, monitor = commit.outcome, self.monitor
        is_settled = not commit.retry if outcome.void else outcome.verdict is not None
        slot = (job.policy, job.trial.id)
        # A slot enters as it was first settled, even if an amendment has since given it more retries.
        if not (is_settled and monitor.is_needed(*slot)) or slot in monitor.values:
            return
        attempt = Attempt(
            job.attempt, job.policy, job.trial.id, "", outcome.recording, outcome.void, outcome.verdict
        )
        self._has_cancelled_more |= self._record({slot: self.plan.value(attempt)})

    def prune(self, queue: deque[Queued]) -> str:
        if not self._has_cancelled_more:
            return ""
        self._has_cancelled_more = False
        needed = [(policy, trial) for policy, trial in queue if self.is_needed(policy, trial.id)]
        if len(needed) == len(queue):
            return ""
        queue.clear()
        queue.extend(needed)
        return "The study needs no more attempts." if self.monitor.stopped else "The study is now shorter."
