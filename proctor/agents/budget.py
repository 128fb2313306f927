"""The token and cost budget: a cap on requests, and a forecast that keeps the sample balanced below it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from proctor.core.allowance import Allowance
from proctor.core.errors import ProctorError
from proctor.core.utils.words import counted, money
from proctor.engine.config import Budget, StudyConfig
from proctor.engine.opening import judge_settings
from proctor.engine.protocol import Commit, Job, Queued, StopRule
from proctor.engine.staging import StudyCommitter
from proctor.policies.model_kinds import model_kind, prices_of
from proctor.scoring.plan_structure import PlanStructure
from proctor.study.records import PolicyEntry, Recording
from proctor.study.snapshot import Snapshot
from proctor.study.spend import Spend

_SHARE_OF_THE_LARGEST, _LEAST_SHARE = 3, 1 / 64
"""An attempt in another process gets this many times the largest so far, or this much of what is left."""


class BudgetTracker(StopRule):
    """The stop rule that enforces `runtime.budget`.

    A family is started only if the budget is expected to cover it, so that every policy can finish it. If
    that was wrong, the attempts' allowance stops them at their next request.
    """

    def __init__(
        self,
        config: StudyConfig,
        policies: Sequence[PolicyEntry],
        study: StudyCommitter,
        queue: Sequence[Queued],
    ) -> None:
        self._study, snapshot = study, study.snapshot
        self._is_set_aside = study.faults.is_set_aside
        self._budget: Budget = config.runtime.budget
        self._prices = {policy.name: prices_of(policy.config) for policy in policies}
        self._judge_prices = prices_of(judge_settings(config))
        self._families = PlanStructure(snapshot.trials, snapshot.manifest.report).families
        self._spent: dict[str, Spend] = defaultdict(Spend)
        self._finished: Counter[str] = Counter()
        self._asks_models = {policy.name for policy in policies if model_kind(policy.kind)}
        self._largest = Allowance(0, 0)
        self._shares: dict[int, Allowance] = {}
        """What is held back for each attempt that runs in another process."""
        for attempt in snapshot.attempts:
            self._charge(attempt.policy, attempt.recording, finished=attempt.scored)
        self._allowance = self._unspent()
        self._begun = self._unfinished_families(snapshot, queue, config.block_size)

    def _unfinished_families(self, snapshot: Snapshot, queue: Sequence[Queued], block: int) -> set[int]:
        """The families that an earlier run may have left unfinished.

        Those are the ones interrupted by Ctrl-C, and those of the last block, which a limit or a fault can
        cut short. The last block is not included if a queued policy has no attempts yet.
        """
        attempts = snapshot.attempts
        cut = {self._families[a.trial] for a in attempts if a.void and a.void.cause == "interrupted"}
        if {policy for policy, _ in queue} - {attempt.policy for attempt in attempts}:
            return cut
        latest_first = dict.fromkeys(self._families[attempt.trial] for attempt in reversed(attempts))
        return cut.union(islice(latest_first, block))

    def equip(self, job: Job, *, shares_memory: bool) -> Job:
        if shares_memory:
            return replace(job, allowance=self._allowance)
        if job.policy not in self._asks_models:
            return job
        share = self._shares[job.attempt] = self._unshared()
        if self._largest.tokens:
            wanted = self._wanted_share()
            share.lower_to(
                Allowance(
                    max(wanted.tokens, share.tokens * _LEAST_SHARE),
                    max(wanted.cost, share.cost * _LEAST_SHARE),
                )
            )
        return replace(job, allowance=replace(share))

    def _wanted_share(self) -> Allowance:
        largest = self._largest
        return Allowance(_SHARE_OF_THE_LARGEST * largest.tokens, _SHARE_OF_THE_LARGEST * largest.cost)

    def _unspent(self) -> Allowance:
        budget, total = self._budget, self._total()
        return Allowance(
            math.inf if budget.tokens is None else budget.tokens - total.tokens,
            math.inf if budget.cost is None else budget.cost - (total.cost or 0),
        )

    def _unshared(self) -> Allowance:
        left = replace(self._allowance)
        if self._budget.tokens is not None:
            left.tokens -= sum(share.tokens for share in self._shares.values())
        if self._budget.cost is not None:
            left.cost -= sum(share.cost for share in self._shares.values())
        return left

    def _has_room_for_a_model(self) -> bool:
        """With too small a share, an attempt would be cut short although the budget could pay for it."""
        left, wanted = self._unshared(), self._wanted_share()
        is_enough = left.tokens >= wanted.tokens and left.cost >= wanted.cost
        return not left.is_spent and (is_enough or not self._shares)

    def observe(self, job: Job, commit: Commit) -> None:
        self._charge(job.policy, commit.outcome.recording, finished=commit.outcome.void is None)
        self._shares.pop(job.attempt, None)
        self._allowance.lower_to(self._unspent())
        _refuse_an_uncounted_spend(job.policy, commit.outcome.recording)

    def _charge(self, policy: str, recording: Recording | None, *, finished: bool) -> None:
        """Adds an attempt's usage.

        Tokens that were used before any prices were set get the current prices.
        """
        self._finished[policy] += finished
        used = Spend()
        for prefix, prices in (("", self._prices.get(policy)), ("judge_", self._judge_prices)):
            spend = Spend.of(recording, prefix)
            if prices and spend.cost is None:
                spend += Spend(cost=prices.of(spend.input_tokens, spend.output_tokens))
            used += spend
        self._spent[policy] += used
        self._largest = Allowance(
            max(self._largest.tokens, used.tokens), max(self._largest.cost, used.cost or 0)
        )

    def next_allowed(self, queue: Sequence[Queued], running: Sequence[Job]) -> int | None:
        first = self._families[queue[0][1].id]
        may_begin = first not in self._begun and not self._allowance.is_spent
        if may_begin and self._can_afford(first, queue, running):
            self._begun.add(first)
        has_room = self._has_room_for_a_model()
        for place, (policy, trial) in enumerate(queue):
            is_affordable = has_room or policy not in self._asks_models
            is_early = place > 0 and self._is_set_aside(policy, trial.id)
            if self._families[trial.id] in self._begun and is_affordable and not is_early:
                return place
        return None

    def _can_afford(self, family: int, queue: Sequence[Queued], running: Sequence[Job]) -> bool:
        """Beside what is running, and what is still queued of the families already begun."""
        promised = [job.policy for job in running]
        promised += [
            policy
            for policy, trial in queue
            if self._families[trial.id] in self._begun and not self._is_set_aside(policy, trial.id)
        ]
        if any(not self._finished[policy] for policy in promised):
            return False  # Nothing says yet what its attempts cost.
        return self._covers([*promised, *(policy for policy, t in queue if self._families[t.id] == family)])

    def reason(self) -> str:
        spent, budget = self._total(), self._budget
        limits = []
        if budget.tokens is not None:
            limits.append(("tokens", f"{spent.tokens:,} of {budget.tokens:,} tokens"))
        if budget.cost is not None:
            limits.append(("cost", f"{money(spent.cost or 0)} of {money(budget.cost)} in cost"))
        return (
            f"The budget stopped the run, with {' and '.join(words for _, words in limits)} spent. "
            f"{self._balance_note(self._study.refresh())} To go on, run it again with a higher "
            f"{' or '.join(f'runtime.budget.{key}' for key, _ in limits)}."
        )

    def _balance_note(self, snapshot: Snapshot) -> str:
        active = {policy.name for policy in snapshot.active_policies}
        begun = {self._families[trial] for policy, trial in snapshot.scored if policy in active}
        behind = sorted({policy for policy, trial in snapshot.remaining if self._families[trial] in begun})
        if behind:
            who = "a policy" if snapshot.blind else ", ".join(behind)
            return f"The sample is not balanced: {who} must still catch up."
        trials = sum(self._families[trial.id] in begun for trial in snapshot.active_trials)
        return f"The sample is balanced: every policy has had the same {counted(trials, 'trial')}."

    def _total(self) -> Spend:
        return sum(self._spent.values(), Spend())

    def _covers(self, attempts: Sequence[str]) -> bool:
        """Whether the budget covers these attempts, if each costs its policy's average so far."""
        total = self._total()
        shares = [
            (self._spent[name], n / (self._finished[name] or 1)) for name, n in Counter(attempts).items()
        ]
        tokens = sum(spend.tokens * share for spend, share in shares)
        cost = sum((spend.cost or 0) * share for spend, share in shares)
        return all(
            limit is None or (spent < limit and round(spent + more, 9) <= limit)
            for limit, spent, more in (
                (self._budget.tokens, total.tokens, tokens),
                (self._budget.cost, total.cost or 0, cost),
            )
        )


def _refuse_an_uncounted_spend(policy: str, recording: Recording | None) -> None:
    """Raises if a server reports no token usage.

    A request that a provider's filter refuses can be free, but a usable reply never is.
    """
    metrics = recording.metrics if recording else {}
    if metrics.get("replies", 0) > metrics.get("unparseable", 0) and not Spend.of(recording).tokens:
        raise ProctorError(
            f"The server of policy {policy} does not say how many tokens it used, so no budget can be "
            "kept. Resume with runtime.budget.tokens=null runtime.budget.cost=null, and use --limit."
        )
