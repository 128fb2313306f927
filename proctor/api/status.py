"""`proctor status`."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from proctor.study.folder import Study
from proctor.study.snapshot import Snapshot
from proctor.study.spend import Spend


@dataclass(frozen=True)
class Tally:
    """Counts of attempts, for a study, a task or a policy."""

    scored: int
    remaining: int
    out_of_retries: int
    voids: int


@dataclass(frozen=True)
class Status:
    """How far a study has come."""

    complete: bool
    blind: bool
    total: Tally
    by_task: dict[str, Tally]
    by_policy: dict[str, Tally]
    """Empty while the study is blind: watching these counts move would tell whose attempt it was."""
    skipped: dict[str, str]
    """Each scene that could not be built, with the operator's reason."""
    spend: dict[str, Spend] = field(default_factory=dict)
    """By each policy that asked a model, and by `the judge`. Void attempts count."""
    may_stop_early: bool = False
    """Whether it has a stop rule. If so, the attempts that remain are the most that it can need."""
    saved: int = 0
    """The planned attempts that the stop rule has made unnecessary."""
    dropped: tuple[str, ...] = ()
    """The policies that `stopping.goal=best` has dropped. Empty while the study is blind."""
    cut_after_a_look: int = 0
    """The attempts that were withdrawn or skipped when results could be read."""


def status(study: str | Path) -> Status:
    """How far a study has come. It reads only, and works while the study runs."""
    snapshot = Study.open(Path(study)).snapshot()
    by_policy = _tallies(snapshot, {policy.name: policy.name for policy in snapshot.policies}, side=0)
    return Status(
        complete=snapshot.complete,
        blind=snapshot.blind,
        total=Tally(*map(len, _slots(snapshot))),
        by_task=_tallies(snapshot, {trial.id: trial.task for trial in snapshot.trials}, side=1),
        by_policy={} if snapshot.blind else by_policy,
        skipped={skip.scene: skip.reason for skip in snapshot.skips},
        spend={} if snapshot.blind else _spend(snapshot),
        may_stop_early=snapshot.manifest.stopping is not None,
        saved=len(snapshot.saved),
        dropped=() if snapshot.blind else tuple(c.policy for _, _, c in snapshot.cutoffs if c.policy),
        cut_after_a_look=len(snapshot.cut_after_a_look - snapshot.cancelled),
    )


def _spend(snapshot: Snapshot) -> dict[str, Spend]:
    totals: dict[str, Spend] = defaultdict(Spend, {policy.name: Spend() for policy in snapshot.policies})
    for attempt in snapshot.attempts:
        totals[attempt.policy] += Spend.of(attempt.recording)
        totals["the judge"] += Spend.of(attempt.recording, "judge_")
    return {name: spend for name, spend in totals.items() if spend.tokens}


def _slots(snapshot: Snapshot) -> list[list[tuple[str, str]]]:
    voids = [(attempt.policy, attempt.trial) for attempt in snapshot.attempts if attempt.void]
    return [list(snapshot.scored), list(snapshot.remaining), list(snapshot.out_of_retries), voids]


def _tallies(snapshot: Snapshot, groups: dict[str, str], side: int) -> dict[str, Tally]:
    """`side` picks a slot's policy (0) or its trial (1), and `groups` maps that to a row."""
    counts = [Counter(groups[slot[side]] for slot in slots) for slots in _slots(snapshot)]
    return {group: Tally(*(count[group] for count in counts)) for group in dict.fromkeys(groups.values())}
