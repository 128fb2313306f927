"""The policies of one or more studies, each with its outcomes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from proctor.core.errors import ProctorError
from proctor.scoring.plan_structure import PlanStructure
from proctor.study.folder import Study
from proctor.study.labels import Consensus, consensus_by_attempt
from proctor.study.measures import SUCCESS, Map, Metric
from proctor.study.origins import was_imported, was_simulated
from proctor.study.records import Attempt, PolicyEntry, Trial
from proctor.study.snapshot import Snapshot
from proctor.study.stages import progress, stages_completed

DURATION = "duration_s"


@dataclass(frozen=True, eq=False)
class StudySource:
    """One of the studies in a report, with its snapshot and the name that the report gives it."""

    name: str
    study: Study
    snapshot: Snapshot

    @cached_property
    def design(self) -> PlanStructure:
        return PlanStructure(self.snapshot.trials, self.snapshot.manifest.report)

    @property
    def has_trajectories(self) -> bool:
        return self.snapshot.manifest.report.attempts == "journeys"

    @cached_property
    def time_limits(self) -> set[tuple[float, float]]:
        """The limits of the study's own metric of time to success, if it has one."""
        return {m.limits for m in self.snapshot.manifest.report.metrics if m.computed == "time_to_success"}

    @cached_property
    def consensus(self) -> dict[int, Consensus]:
        """The raters' consensus on each attempt that is labelled and not void, by the attempt's id."""
        valid = {attempt.id for attempt in self.snapshot.attempts if not attempt.void}
        return consensus_by_attempt(entry for entry in self.snapshot.label_log if entry.attempt in valid)

    @cached_property
    def simulated_policies(self) -> set[str]:
        """The names of the policies with a result that is known to come from a simulator."""
        return {a.policy for a in self.snapshot.scored.values() if was_simulated(a, self.snapshot.manifest)}

    @property
    def simulated(self) -> bool:
        return bool(self.simulated_policies)

    @cached_property
    def unmatched(self) -> bool:
        """Whether its policies are independent samples, and not pairs on the same trials."""
        if (pairing := self.snapshot.manifest.report.pairing) != "if_equal":
            return pairing == "never"
        tried = Counter(trial for _, trial in self.snapshot.scored)
        policies = len({policy for policy, _ in self.snapshot.scored})
        return any(count < policies for count in tried.values())

    def independent_of(self, other: "StudySource") -> bool:
        """Whether a policy of this study and one of the other are compared as independent samples."""
        return (self.unmatched or other.unmatched) and self.simulated == other.simulated

    def shared_trials(self, other: "StudySource") -> set[str]:
        """The ids that mean the same scene and instruction in both studies, on the same kind of rig."""
        if self.simulated != other.simulated or self.independent_of(other):
            return set()
        ours, theirs = self.design.trials, other.design.trials
        if ours == theirs:
            return set(ours)
        # A bare id, as in an imported sheet, is no evidence when the two lists of trials differ.
        return {name for name, t in ours.items() if t == theirs.get(name) and (t.instruction or t.setup)}


@dataclass(frozen=True, slots=True, eq=False)
class TrialResult:
    """An attempt with its trial and its study, which is all that a report needs to count and show it."""

    policy: str
    trial: Trial
    attempt: Attempt
    source: StudySource

    @property
    def success(self) -> bool:
        verdict = self.attempt.verdict
        return self.attempt.void is None and verdict is not None and verdict.success

    @property
    def result(self) -> str:
        if self.attempt.void:
            return "void"
        if self.attempt.verdict is None:
            return "unjudged" if self.attempt.id else "unrun"
        return "success" if self.success else "failure"

    @property
    def family(self) -> int:
        return self.source.design.families[self.trial.id]

    @property
    def map(self) -> Map | None:
        return self.source.snapshot.manifest.report.map_of(self.trial.tags)

    @property
    def stages(self) -> tuple[str, ...]:
        return self.source.snapshot.manifest.report.stages.get(self.trial.task, ())

    @property
    def progress(self) -> float:
        """The share of the task's stages that were completed, from 0 to 1."""
        verdict = self.attempt.verdict
        return progress(verdict, self.stages) if verdict and not self.attempt.void else 0.0

    @property
    def lacks_a_stage(self) -> bool:
        """Whether it is a failure whose verdict does not say how far it got."""
        verdict = self.attempt.verdict
        return verdict is not None and stages_completed(verdict, self.stages) is None

    @property
    def duration_s(self) -> float | None:
        if (stored := self.stored(DURATION)) is not None:
            return stored
        return self.attempt.recording.duration_s if self.attempt.recording else None

    def stored(self, name: str) -> float | None:
        """A stored metric's value. The verdict's value overrides the recording's."""
        verdict, recording = self.attempt.verdict, self.attempt.recording
        if verdict and name in verdict.metrics:
            return verdict.metrics[name]
        return recording.metrics.get(name) if recording else None

    def value(self, metric: Metric) -> float | None:
        """The metric's value, or None if it was not measured. An unscored attempt gets the worst value."""
        if not self.attempt.scored:
            return metric.worst
        if metric.computed:
            return self._computed(metric)
        name = metric.of or metric.id
        if name == DURATION:
            return self.duration_s
        stored = self.stored(name)
        is_bare = stored is None and metric.falls_back_on_success and was_imported(self.attempt)
        return float(self.success) if name == SUCCESS.id or is_bare else stored

    def _computed(self, metric: Metric) -> float | None:
        if metric.computed == "progress":
            return self.progress
        if metric.computed == "stage":
            counts = self.stages and self.trial.task in metric.tasks
            return float(self.progress >= metric.stage / len(self.stages)) if counts else None
        # An untimed failure is left out as an untimed success is, or the mean would lean to the limit.
        # A study with another limit is left out too, since its failures would count differently.
        if (duration_s := self.duration_s) is None or metric.limits not in self.source.time_limits:
            return None
        return min(duration_s, metric.limits[1]) if self.success else metric.limits[1]


@dataclass(frozen=True, eq=False)
class PolicyResults:
    """One policy's attempts and results in one study."""

    name: str
    """The policy's name, followed by the study's name if two studies have a policy of that name."""
    entry: PolicyEntry
    source: StudySource
    attempts: list[TrialResult]
    """Every attempt, including those that are void or unjudged."""
    outcomes: dict[str, TrialResult]
    """The scored attempts by trial id, without any that were under way when a stop rule cancelled them."""

    @property
    def withdrawn(self) -> bool:
        return self.entry.name in self.source.snapshot.withdrawn("policy")

    @cached_property
    def lost(self) -> dict[str, TrialResult]:
        """The last void of each trial that ran out of retries."""
        spent = self.source.snapshot.out_of_retries - self.source.snapshot.cancelled
        return {
            o.trial.id: o for o in self.attempts if o.attempt.void and (self.entry.name, o.trial.id) in spent
        }

    @cached_property
    def scheduled(self) -> dict[str, TrialResult]:
        """A result for every trial that the policy was to run.

        A trial that is not yet scored has an empty attempt, numbered 0.
        """
        known = self.lost | self.outcomes
        return known | {
            trial.id: TrialResult(self.name, trial, Attempt(0, self.entry.name, trial.id, ""), self.source)
            for trial in self.source.snapshot.active_trials
            if trial.id not in known and (self.entry.name, trial.id) not in self.source.snapshot.cancelled
        }

    def with_lost_as_failed(self) -> Self:
        return replace(self, outcomes=self.outcomes | self.lost)


def read_sources(studies: Sequence[Study]) -> list[StudySource]:
    if not studies:
        raise ProctorError("There is no study to report. Name at least one.")
    roots = [study.root.resolve() for study in studies]
    if repeated := [root for root, count in Counter(roots).items() if count > 1]:
        raise ProctorError(f"{repeated[0]} is named twice. Name each study once.")
    names = _unique_names([root.name for root in roots], [root.parent.name for root in roots])
    sources = [StudySource(name, study, study.snapshot()) for name, study in zip(names, studies, strict=True)]
    for source in sources:
        # A report can reveal nothing until Proctor itself has run an attempt.
        if source.snapshot.blind and not all(map(was_imported, source.snapshot.attempts)):
            raise ProctorError(
                f"{source.study.root} is judged blind and is not finished, so a report would show which "
                "policy is which. Finish it, or run `proctor report --unblind`, which is recorded."
            )
        _require_same_analysis(studies[0], source.study)
    return sources


def gather_policy_results(sources: Sequence[StudySource]) -> list[PolicyResults]:
    listed = [(source, entry) for source in sources for entry in source.snapshot.policies]
    names = _unique_names([entry.name for _, entry in listed], [source.name for source, _ in listed])
    attempts = defaultdict(list)
    for source in sources:
        for attempt in source.snapshot.attempts:
            attempts[source, attempt.policy].append(attempt)
    policies = []
    for name, (source, entry) in zip(names, listed, strict=True):
        made = [
            TrialResult(name, source.design.trials[a.trial], a, source) for a in attempts[source, entry.name]
        ]
        needed = (o for o in made if (entry.name, o.trial.id) not in source.snapshot.cancelled)
        policies.append(
            PolicyResults(name, entry, source, made, {o.trial.id: o for o in needed if o.attempt.scored})
        )
    return policies


def _unique_names(names: list[str], qualifiers: list[str]) -> list[str]:
    while max((uses := Counter(names)).values(), default=0) > 1:
        names = [f"{n} ({q})" if uses[n] > 1 else n for n, q in zip(names, qualifiers, strict=True)]
        qualifiers = [str(position) for position in range(1, len(names) + 1)]
    return names


def _require_same_analysis(first: Study, other: Study) -> None:
    for part in ("stages", "primary", "comparisons", "subsets", "task_groups", "attempts", "metrics"):
        ours, theirs = (
            study.manifest.report.model_dump(exclude={part: {"__all__": {"title", "meaning"}}}).get(part, ())
            for study in (first, other)
        )
        if part == "metrics":  # Either may measure more than the other.
            shared = {metric["id"] for metric in ours} & {metric["id"] for metric in theirs}
            shared -= {metric["id"] for metric in ours if metric.get("computed") == "time_to_success"}
            ours, theirs = ({m["id"]: m for m in side if m["id"] in shared} for side in (ours, theirs))
        if ours != theirs:
            raise ProctorError(
                f"{first.root} and {other.root} cannot share a report: they plan different analyses "
                f"(`report.{part}` in their study.yaml). Report each on its own."
            )
