"""Follows a study family by family, and decides when it stops and which policies it drops.

Families enter in their planned order, and with each attempt's first verdict. So the decisions depend neither
on the order in which attempts end nor on later re-scoring, and can always be made again from the records.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from proctor.scoring.policy_results import StudySource, TrialResult
from proctor.scoring.sequential.betting import BestPolicySearch, Floats, SequentialTests, relative_sizes
from proctor.study.folder import Study
from proctor.study.order import blocks, ordered_families
from proctor.study.records import Attempt, Verdict
from proctor.study.report_spec import Comparison
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.stopping import Cutoff

type Values = dict[Slot, float | None]
"""The outcome of each slot that is settled, from 0 to 1. None where there will be none."""


@dataclass(frozen=True)
class Hypothesis:
    """A planned test: of a policy against another, or of one policy between two conditions."""

    policy: str
    against: str | Comparison

    @property
    def other_policy(self) -> str:
        return self.against if isinstance(self.against, str) else self.policy


class StoppingPlan:
    """What a study's stop rule tests, and on which trials of each family. It depends on no result."""

    def __init__(self, snapshot: Snapshot, policies: Sequence[str] = ()) -> None:
        """`policies` stand in for those of a study that has none yet."""
        manifest, spec = snapshot.manifest, snapshot.manifest.report
        assert manifest.stopping
        assert spec.primary
        self.rule, self.metric = manifest.stopping, spec.metric(spec.primary.metric)
        self.policies = [policy.name for policy in snapshot.policies] or list(policies)
        self._source = StudySource("", Study(Path(), manifest), snapshot)
        design = self._source.design
        self.families = ordered_families(snapshot.trials, manifest.seed, design.families)
        self.place = {trial.id: place for place, family in enumerate(self.families) for trial in family}
        self.waits_for = dict(enumerate(self.families))
        """The trials that must be settled before each family enters."""
        if manifest.judged_blind and (block_size := manifest.config.get("block_size", 1)) > 1:
            # A block that ended early would tell the operator that the policy now running was dropped.
            for block in blocks(self.families, block_size):
                self.waits_for |= {self.place[trial.id]: block for trial in block}
        comparisons = [c for c in spec.comparisons if c.id in spec.primary.comparisons and design.pairs(c)]
        comparisons = comparisons if self.rule.goal == "compare" else []
        self.questions = [Hypothesis(*pair) for pair in combinations(self.policies, 2)]
        self.questions += [Hypothesis(policy, c) for c in comparisons for policy in self.policies]

        primary = [(trial, trial) for trial in design.select(spec.primary.condition)]
        self._pairs: list[list[list[tuple[str, str]]]] = [
            [[] for _ in range(1 + len(comparisons))] for _ in self.families
        ]
        for column, pairs in enumerate([primary, *map(design.pairs, comparisons)]):
            for first, second in pairs:
                self._pairs[self.place[first.id]][column].append((first.id, second.id))
        self.sizes = np.array([[len(pairs) for pairs in family] for family in self._pairs], dtype=float)
        """For each family, its trials of the primary outcome and then its pairs in each comparison."""
        self._columns = [
            0 if isinstance(q.against, str) else 1 + comparisons.index(q.against) for q in self.questions
        ]
        self._largest = self.sizes.max(axis=0)
        self.primary_weights = relative_sizes(self.sizes[:, 0])
        self.weights = relative_sizes(self.sizes[:, self._columns])
        """For each family and each question."""
        stages = [len(spec.stages.get(trial.task, ())) for trial, _ in primary]
        self.stages = min(stages) if self.metric.computed == "progress" else 0
        """How finely outcomes are graded, as far as sizing may count on it."""

    def value(self, attempt: Attempt) -> float | None:
        """The primary outcome of an attempt that settled its slot, from 0 to 1."""
        if not (attempt.scored or self.metric.unfinished_as_zero):
            return None
        trial = self._source.design.trials[attempt.trial]
        return self.scaled(TrialResult(attempt.policy, trial, attempt, self._source).value(self.metric))

    def scaled(self, value: float | None) -> float | None:
        low, high = self.metric.limits
        return None if value is None else min(max((value - low) / (high - low), 0.0), 1.0)

    def pairs(self, place: int, question: int) -> list[tuple[Slot, Slot]]:
        asked = self.questions[question]
        pairs = self._pairs[place][self._columns[question]]
        return [((asked.policy, first), (asked.other_policy, second)) for first, second in pairs]

    def primary_trials(self, place: int) -> list[str]:
        return [trial for trial, _ in self._pairs[place][0]]

    def differences(
        self, place: int, values: Values, absent: Collection[str], cut: Collection[Slot]
    ) -> Floats:
        """A family as `SequentialTests.add` takes it. Pairs that were cut after a look are unknown."""
        found = np.zeros((3, len(self.questions)))
        for index, question in enumerate(self.questions):
            if question.policy in absent or question.other_policy in absent:
                continue
            total, known, unknown = 0.0, 0, 0
            for first, second in self.pairs(place, index):
                ours, theirs = values.get(first), values.get(second)
                if first in cut or second in cut:
                    unknown += 1
                elif ours is not None and theirs is not None:
                    total, known = total + ours - theirs, known + 1
            found[:, index] = total, known, unknown
        return np.asarray(found / self._largest[self._columns])

    def scores(self, place: int, values: Values, running: Sequence[str]) -> tuple[Floats, float]:
        """A family as `BestPolicySearch.add` takes it: the trials that all in `running` have scored."""
        sums, shared = np.zeros(len(self.policies)), 0
        for trial in self.primary_trials(place):
            row = [values.get((policy, trial)) if policy in running else 0.0 for policy in self.policies]
            if None not in row:
                outcomes = np.array(row, dtype=float)
                sums += 1 - outcomes if self.metric.better == "lower" else outcomes
                shared += 1
        return sums / self._largest[0], float(shared / self._largest[0])

    def first_values(self, snapshot: Snapshot) -> Values:
        """Each slot as it was first settled: by a verdict, by its last retry, by a skip or a withdrawal."""
        first_verdicts: dict[int, Verdict] = {}
        for entry in snapshot.verdict_log:
            first_verdicts.setdefault(entry.attempt, entry.judgement)
        values: Values = {}
        voids: Counter[Slot] = Counter()
        # A stop that is final is not reopened by results imported for the trials that it did without.
        last = None if snapshot.provisional else snapshot.stopped_at_attempt
        for attempt in snapshot.attempts:
            slot = (attempt.policy, attempt.trial)
            if slot in values or (last is not None and attempt.id > last):
                continue
            if verdict := first_verdicts.get(attempt.id):
                is_unchanged = attempt.scored and attempt.verdict is verdict
                values[slot] = self.value(
                    attempt if is_unchanged else replace(attempt, verdict=verdict, void=None)
                )
            elif attempt.void and attempt.void.cause != "interrupted":
                voids[slot] += 1
                if voids[slot] > snapshot.manifest.max_retries:
                    values[slot] = self.value(attempt)
        if len(snapshot.active_trials) < len(snapshot.trials):
            for trial in self.place.keys() - {trial.id for trial in snapshot.active_trials}:
                for policy in self.policies:
                    values.setdefault((policy, trial), None)
        return values


class Monitor:
    """The stop rule's state, after every family that is complete and has no incomplete one before it."""

    def __init__(self, plan: StoppingPlan, snapshot: Snapshot) -> None:
        self.plan, self.values = plan, plan.first_values(snapshot)
        self.entered = 0
        """How many families."""
        self.stopped = False
        """Whether nothing more is to be learnt. That can also be so at the last family."""
        self.dropped: dict[str, int] = {}
        """How many families each dropped policy had."""
        self.withdrawn: dict[str, int] = {}
        """The same for each policy that was withdrawn while it was still needed."""
        self._to_withdraw, self._cut = snapshot.withdrawn("policy"), snapshot.cut_after_a_look
        self._is_a_pick = plan.rule.goal == "best"
        if self._is_a_pick:
            self.selection = BestPolicySearch(plan.primary_weights, plan.rule.share, len(plan.policies))
        else:
            self.tests = SequentialTests(plan.weights, plan.rule.share)
        self.running = list(plan.policies)
        self._advance()

    def record(self, values: Mapping[Slot, float | None]) -> None:
        """Take in slots that are newly settled. The time that it takes does not grow with the study."""
        self.values.update(values)
        self._advance()

    def is_needed(self, policy: str, trial: str) -> bool:
        last = self.dropped.get(policy, self.entered if self.stopped else len(self.plan.families))
        return self.plan.place[trial] < last

    def cutoffs(self) -> list[Cutoff]:
        ends = self.dropped | ({"": self.entered} if self.stopped else {})
        return [
            Cutoff(policy=policy, trials=tuple(t.id for family in self.plan.families[end:] for t in family))
            for policy, end in ends.items()
        ]

    def _advance(self) -> None:
        while not self.stopped and self.entered < len(self.plan.families):
            trials = self.plan.waits_for[self.entered]
            waiting = [p for p in self.running if any((p, trial.id) not in self.values for trial in trials)]
            if leaving := [policy for policy in waiting if policy in self._to_withdraw]:
                self._remove(leaving, self.withdrawn)
            elif waiting:
                return
            else:
                self._enter()
            self.stopped = self._has_nothing_left_to_learn()

    def _enter(self) -> None:
        place, plan = self.entered, self.plan
        self.entered += 1
        if self._is_a_pick:
            beaten = self.selection.add(*plan.scores(place, self.values, self.running))
            self._remove([plan.policies[index] for index in np.flatnonzero(beaten)], self.dropped)
        else:
            self.tests.add(*plan.differences(place, self.values, self.withdrawn, self._cut))

    def _remove(self, policies: Sequence[str], record: dict[str, int]) -> None:
        for policy in policies:
            self.running.remove(policy)
            record[policy] = self.entered
            if self._is_a_pick:
                self.selection.running[self.plan.policies.index(policy)] = False

    def _has_nothing_left_to_learn(self) -> bool:
        if self._is_a_pick:
            return len(self.running) <= 1
        return all(
            decided or question.policy in self.withdrawn or question.other_policy in self.withdrawn
            for question, decided in zip(self.plan.questions, self.tests.decided, strict=True)
        )
