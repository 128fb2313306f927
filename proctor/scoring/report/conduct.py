"""How a study was run and judged, in sentences that claim no more than its records show."""

from collections import Counter
from collections.abc import Iterator

from proctor.core.words import counted
from proctor.scoring.entrants import Source
from proctor.scoring.report.wording import listed
from proctor.study.origins import GUARD, judge_of, was_imported
from proctor.study.snapshot import Snapshot

_JUDGES = {"person": "a person", "simulator": "the simulator", "model": "a model"}
_JUDGES_OF_JOURNEYS = _JUDGES | {"simulator": "the protocol's rules"}
_RULE_CHANGES = {
    2: "On a live rig it asks a policy at the ticks at which LeRobot would, where one that gives an action "
    "at a time had run at half speed, and it ends no attempt for a gripper overload or a brief voltage dip. "
    "Earlier attempts may not be comparable.",
}


def conduct(source: Source) -> Iterator[str]:
    snapshot = source.snapshot
    yield from _world(source)
    yield from _imports(source)
    yield from _judges(snapshot, _JUDGES_OF_JOURNEYS if source.has_journeys else _JUDGES)
    yield from _blinding(snapshot)
    yield from _changed_rules(snapshot)
    if late := _added_late(snapshot):
        changing = "world, judge or provider" if source.has_journeys else "rig, judge or day"
        yield (
            f"Added after trials had begun, and so not interleaved with those: {listed(late)}. "
            f"A change of {changing} would look like a difference between policies."
        )
    if withdrawn := sorted(snapshot.withdrawn("task") | snapshot.withdrawn("object")):
        yield f"Withdrawn after the plan was frozen: {listed(withdrawn)}."
    if snapshot.skips:
        scenes, trials = counted(len(snapshot.skips), "scene"), counted(len(snapshot.skipped), "trial")
        yield f"The operator could not build {scenes}, and skipped {trials} there for every policy."
    if any(change.kind == "add_trials" for change in snapshot.amendments):
        yield "Trials were added after the plan was frozen. Adding them until a test passes inflates it."
    if unplaced := sum(not trial.family for trial in snapshot.trials):
        scope = "The results have" if unplaced == len(snapshot.trials) else f"{unplaced:,} of the trials have"
        yield (
            f"{scope} no family ids. Trials linked by paired_with count as one family and the rest as "
            "independent, so intervals and p-values are too confident if other trials share a scene."
        )


def _world(source: Source) -> Iterator[str]:
    if source.simulated:
        whose = "These results"
        if source.simulated_policies != {policy for policy, _ in source.snapshot.scored}:
            whose = f"The results of {listed(sorted(source.simulated_policies))}"
        if source.has_journeys:
            yield f"{whose} come from a simulated world, not from a robot in the real one."
        else:
            yield f"{whose} come from a simulator, not from a physical robot."


def _imports(source: Source) -> Iterator[str]:
    manifest, scored = source.snapshot.manifest, source.snapshot.scored.values()
    imported = Counter(attempt.policy for attempt in scored if was_imported(attempt))
    if manifest.origin == "imported":
        yield "These results were imported: Proctor did not plan, order or blind the trials."
    elif imported:
        shares = listed(f"{count:,} of {policy}" for policy, count in imported.items())
        which = "These results" if imported.total() == len(scored) else f"Some results ({shares})"
        yield f"{which} were imported: Proctor planned their trials, but did not run, order or blind them."
        if manifest.simulated and imported.keys() - source.simulated_policies:
            yield "The plan names a simulated rig, but the imported results do not say where they were run."


def _judges(snapshot: Snapshot, names: dict[str, str]) -> Iterator[str]:
    judges = Counter(judge_of(attempt.verdict) for attempt in snapshot.scored.values() if attempt.verdict)
    if shares := [
        names[kind] + (f" ({count:,})" if len(judges) > 1 else "")
        for kind, count in judges.items()
        if kind != GUARD
    ]:
        yield f"Judged by {listed(shares)}."
    if unsure := sum(
        bool(attempt.verdict and attempt.verdict.unsure) for attempt in snapshot.scored.values()
    ):
        yield f"The operator was unsure of {counted(unsure, 'verdict')}. Each counts as it was given."
    if snapshot.decisions_undone:
        yield f"The operator undid {counted(snapshot.decisions_undone, 'decision')} at the table."
    if judges[GUARD]:
        yield f"The safety guard failed {counted(judges[GUARD], 'attempt')} for an unsafe action."
    if snapshot.overturned:
        yield f"Re-scored with the opposite outcome: {counted(len(snapshot.overturned), 'attempt')}."


def _blinding(snapshot: Snapshot) -> Iterator[str]:
    run = [attempt for attempt in snapshot.scored.values() if not was_imported(attempt)]
    if not run or not snapshot.manifest.judged_blind:
        return
    if unblinding := next((change for change in snapshot.amendments if change.kind == "unblind"), None):
        yield f"The study was unblinded at {unblinding.at}, before it was complete."
    elif len({attempt.policy for attempt in run}) == 1:
        yield "Proctor ran only one policy, so the operator was not blind to it."
    elif _added_late(snapshot) or snapshot.withdrawn("policy"):
        yield "Policies were hidden from the operator, but adding or withdrawing one can give them away."
    else:
        scope = "The" if len(run) == len(snapshot.scored) else "On the attempts that Proctor ran, the"
        yield f"{scope} operator was kept blind to the policy until the study was complete."


def _changed_rules(snapshot: Snapshot) -> Iterator[str]:
    began_with: dict[str, int] = {}
    changes: dict[int, int] = {}
    for attempt in snapshot.attempts:
        if attempt.recording and not was_imported(attempt):
            version = attempt.recording.rules_version
            if version > began_with.setdefault(attempt.policy, version):
                changes.setdefault(version, attempt.id)
    for version, first in changes.items():
        yield f"From attempt {first}, a later Proctor ran the study. {_RULE_CHANGES.get(version, '')}"


def _added_late(snapshot: Snapshot) -> list[str]:
    """The policies that Proctor ran, but that joined after it had begun to run others."""
    run = [attempt for attempt in snapshot.attempts if not was_imported(attempt)]
    policies = {attempt.policy for attempt in run}
    return [
        change.subject
        for change in snapshot.amendments
        if change.kind == "add_policy" and change.subject in policies and run[0].started_at < change.at
    ]
