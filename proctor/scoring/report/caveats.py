"""What a reader must know before believing the report's conclusions, in plain sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import StudySource
from proctor.scoring.primary import PlannedTest, have_worst_value, planned_tests
from proctor.scoring.report.comparability import settings_caveat
from proctor.scoring.report.differences import label_of
from proctor.scoring.report.people import people_caveats
from proctor.scoring.report.spend import request_caveats, unparseable_caveat
from proctor.scoring.report.stopping import (
    stopping_caveats,
)
from proctor.scoring.report.wording import (
    listed,
    listed_briefly,
)
from proctor.study.origins import GUARD, judge_of, was_imported
from proctor.study.snapshot import Snapshot

_JUDGES = {"person": "a person", "simulator": "the simulator", "model": "a model"}
_JUDGES_OF_AGENTS = _JUDGES | {"simulator": "the protocol's rules"}
_RULE_CHANGES = {
    2: "On a live rig it asks a policy at the ticks at which LeRobot would, where one that gives an action "
    "at a time had run at half speed, and it ends no attempt for a gripper overload or a brief voltage dip. "
    "Earlier attempts may not be comparable.",
    3: "It leaves a model's reasoning out of its answer in all the common markers, and not only in <think>. "
    "Earlier attempts of a model that writes its reasoning in its reply may not be comparable.",
}
_MOST_PAIRS_NAMED = 3


def caveats(analysis: Analysis, tests: Sequence[PlannedTest]) -> list[str]:
    sentences = [*stopping_caveats(analysis, tests), *settings_caveat(analysis.sources)]
    for source in analysis.sources:
        prefix = f"{source.name}: " if len(analysis.sources) > 1 else ""
        sentences += [prefix + sentence for sentence in _conduct(source)]
    if baselines := [
        f"{p.name} {sees}" for p in analysis.policies if (sees := p.entry.provenance.get("baseline"))
    ]:
        sentences.append(
            f"Baselines: {'; '.join(baselines)}. Each is a scripted shortcut. Where one beats chance, "
            "a model can score without seeing the whole question."
        )
    if privileged := [policy.name for policy in analysis.policies if policy.entry.privileged]:
        sentences.append(
            f"Privileged: {listed(privileged)}. Such a baseline reads the simulator's state, so its results "
            "say nothing about perception."
        )
    if withdrawn := [policy.name for policy in analysis.policies if policy.withdrawn]:
        sentences.append(f"No conclusion is drawn about a withdrawn policy: {listed(withdrawn)}.")
    sentences += people_caveats(analysis)
    sentences += request_caveats(analysis)
    sentences += [*_about_prompts(analysis), *unparseable_caveat(analysis), *_about_zeros(analysis)]
    return [*sentences, *_about_lost_trials(analysis, tests), *_about_combining(analysis)]


def _conduct(source: StudySource) -> Iterator[str]:
    snapshot = source.snapshot
    yield from _world(source)
    yield from _imports(source)
    yield from _judges(snapshot, _JUDGES_OF_AGENTS if source.has_trajectories else _JUDGES)
    yield from _blinding(snapshot)
    yield from _changed_rules(snapshot)
    if late := _added_late(snapshot):
        changing = "world, judge or provider" if source.has_trajectories else "rig, judge or day"
        yield (
            f"Added after trials had begun, and so not interleaved with those: {listed_briefly(late)}. "
            f"A change of {changing} would look like a difference between policies."
        )
    if withdrawn := sorted(snapshot.withdrawn("task") | snapshot.withdrawn("object")):
        yield f"Withdrawn after the plan was frozen: {listed(withdrawn)}."
    if trials := sorted(snapshot.withdrawn("trial")):
        yield f"Trials withdrawn after the plan was frozen: {listed_briefly(trials)}."
    if retried := sorted({trial for _, trial in snapshot.given_more_retries}):
        yield (
            f"Given more retries after they had run out: {listed_briefly(retried)}. So a conclusion is drawn "
            "only if it also holds without those results."
        )
    if snapshot.skips:
        yield _skipped_scenes(snapshot)
    if cut := snapshot.cut_after_a_look - snapshot.cancelled:
        yield (
            f"Withdrawn or skipped after results could be read: {counted(len(cut), 'attempt')}. So a "
            "conclusion is drawn only if it would hold however those had ended."
        )
    if any(change.kind == "add_trials" for change in snapshot.amendments):
        yield "Trials were added after the plan was frozen. Adding them until a test passes inflates it."
    if source.unmatched and len(snapshot.policies) > 1:
        yield _unmatched(source)
    elif unplaced := sum(not trial.family for trial in snapshot.trials):
        scope = "The results have" if unplaced == len(snapshot.trials) else f"{unplaced:,} of the trials have"
        yield (
            f"{scope} no family ids. Trials linked by paired_with count as one family and the rest as "
            "independent, so intervals and p-values are too confident if other trials share a scene."
        )


def _unmatched(source: StudySource) -> str:
    cause = "The policies do not all have results for the same trials"
    if source.snapshot.manifest.report.pairing == "never":
        cause = "The policies are not known to have run on the same scenes"
    return (
        f"{cause}, so they are compared as independent samples. That takes more trials than matched pairs, "
        "and a policy that was given easier scenes would look better."
    )


def _skipped_scenes(snapshot: Snapshot) -> str:
    scenes, trials = counted(len(snapshot.skips), "scene"), counted(len(snapshot.skipped), "trial")
    text = f"The operator could not build {scenes}, and skipped {trials} there for every policy"
    if not (kept := Counter(policy for policy, trial in snapshot.scored if trial in snapshot.skipped)):
        return f"{text}."
    shares = listed_briefly(f"{count:,} of {policy}" for policy, count in kept.items())
    return (
        f"The operator could not build {scenes}, and skipped what was left of {trials} there. Results that "
        f"were already scored ({shares}) count in their policy's score, but are in no pair with a "
        "skipped one."
    )


def _world(source: StudySource) -> Iterator[str]:
    if source.simulated:
        whose = "These results"
        if source.simulated_policies != {policy for policy, _ in source.snapshot.scored}:
            whose = f"The results of {listed_briefly(sorted(source.simulated_policies))}"
        if source.has_trajectories:
            yield f"{whose} come from a simulated world, not from a robot in the real one."
        else:
            yield f"{whose} come from a simulator, not from a physical robot."


def _imports(source: StudySource) -> Iterator[str]:
    manifest, scored = source.snapshot.manifest, source.snapshot.scored.values()
    imported = Counter(attempt.policy for attempt in scored if was_imported(attempt))
    if manifest.origin == "imported":
        yield "These results were imported: Proctor did not plan, order or blind the trials."
    elif imported:
        shares = listed_briefly(f"{count:,} of {policy}" for policy, count in imported.items())
        which = "These results" if imported.total() == len(scored) else f"Some results ({shares})"
        yield f"{which} were imported: Proctor planned their trials, but did not run, order or blind them."
        if manifest.simulated and (unchecked := sorted(imported.keys() - source.simulated_policies)):
            yield (
                f"The outcomes of {listed_briefly(unchecked)} were judged elsewhere, and are not checked."
                if source.has_trajectories
                else "The plan names a simulated rig, but the imported results do not say where they were "
                "run."
            )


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


def _about_prompts(analysis: Analysis) -> Iterator[str]:
    users = defaultdict(list)
    for policy in analysis.policies:
        if prompt := policy.entry.provenance.get("prompt"):
            users[prompt].append(policy.name)
    if users:
        uses = (f"{prompt} for {listed_briefly(names)}" for prompt, names in users.items())
        yield f"Prompts: {'; '.join(uses)}."


def _about_zeros(analysis: Analysis) -> Iterator[str]:
    if not (titles := [metric.title for metric in analysis.spec.metrics if metric.unfinished_as_zero]):
        return
    if shares := [
        f"{missing:,} of {len(policy.scheduled):,} for {policy.name}"
        for policy in analysis.policies
        if (missing := len(policy.scheduled) - len(policy.outcomes))
    ]:
        yield f"In {listed(titles)}, a trial with no result counts 0. That is {listed_briefly(shares)}."


def _about_lost_trials(analysis: Analysis, tests: Sequence[PlannedTest]) -> Iterator[str]:
    if analysis.lost_as_failed is None:
        return
    lost = counted(sum(len(policy.lost) for policy in analysis.policies), "trial")
    text = f"Left out for running out of retries: {lost}, with the other side of each pair."
    if any(metric.unfinished_as_zero for metric in analysis.spec.metrics):
        text = f"Left out of every other figure for running out of retries: {lost}."
    if not have_worst_value(tests):
        yield text
        return
    before, after = (
        {(label_of(test), test.contrast.difference.value > 0) for test in found if test.established}
        for found in (tests, planned_tests(analysis.lost_as_failed))
    )
    if changed := sorted({label for label, _ in before ^ after}):
        text += f" Counting such trials as failures changes the conclusion on {listed_briefly(changed)}."
    elif analysis.complete and tests:
        text += " Counting such trials as failures changes no conclusion."
    yield text


def _about_combining(analysis: Analysis) -> Iterator[str]:
    apart = {(a.source, b.source): None for a, b in analysis.policy_pairs if a.source is not b.source}
    apart = {pair: None for pair in apart if analysis.stopping.keys().isdisjoint(pair)}
    shared = {(a.name, b.name): len(a.shared_trials(b)) for a, b in apart if not a.independent_of(b)}
    rig = "world" if analysis.sources[0].has_trajectories else "rig"
    paired = [
        f"{a} and {b} are paired on the {counted(n, 'trial')} that both list"
        for (a, b), n in shared.items()
        if n
    ]
    unpaired = [f"{a} and {b}" for (a, b), n in shared.items() if not n]
    if len(paired) > _MOST_PAIRS_NAMED:
        paired = [f"{len(paired)} pairs of studies are compared on the trials that both list"]
    if len(unpaired) > _MOST_PAIRS_NAMED:
        unpaired = [f"{len(unpaired)} pairs of studies"]
    if len(shared) < len(apart):
        paired.append("A study with unmatched trials is compared with the others as an independent sample")
    if paired:
        yield (
            f"{'; '.join(paired)}. They were run separately, so a change of {rig}, judge or day would look "
            "like a difference between policies."
        )
    for studies in unpaired:
        yield (
            f"{studies} have no trial that is known to be the same, on the same kind of {rig}. "
            "Their policies are shown side by side and not tested against each other."
        )
