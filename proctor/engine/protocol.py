"""The interfaces that the engine uses: a protocol, its runner, a judge, a committer and a stop rule."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from proctor.core import registry
from proctor.core.allowance import Allowance
from proctor.core.arm import RigSpec
from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.values import Frozen
from proctor.engine.config import StudyConfig
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict, Void
from proctor.study.report_spec import ReportSpec


class Judge(Protocol):
    """Scores a recording that came with no verdict."""

    def judge(self, trial: Trial, recording: Recording) -> Verdict | Void:
        """Is never told the policy."""


@dataclass(frozen=True)
class Plan:
    """A study's trials, and what its report is to show."""

    trials: Sequence[Trial]
    report: ReportSpec
    notes: tuple[str, ...] = ()
    maps: tuple[Picture, ...] = ()
    """The pictures that the report's maps name."""
    pictures: Iterable[Picture] = ()
    """The pictures that the trials name. They may be read one at a time, as the study stores them."""


@dataclass(frozen=True)
class Traits:
    """What the engine must know of a protocol in order to schedule it."""

    simulated: bool
    concurrency: Literal["serial", "processes", "threads"]
    """Threads share one `Runner`, which may be closed while their attempts are under way."""
    attempt_s: float = 0
    """The longest that an attempt on a rig and the reset after it should take."""
    scene_setup_s: float = 0
    pilot_conditions: tuple[str, ...] = ()
    episodes: RigSpec | None = None
    """The rig whose rollouts are recorded as a LeRobot dataset, if there is one."""
    incidental: tuple[str, ...] = ()
    """The protocol's settings that are not design, as dotted keys. They may change from run to run."""
    judges_itself: bool = False
    """Every outcome comes with a verdict, so a `Judge` is refused before the plan is frozen."""
    time_limit_s: float = 0
    """Of a rollout alone. If it is not given, `attempt_s` stands for it."""


@dataclass(frozen=True)
class Job:
    """One attempt, as a runner is given it."""

    attempt: int
    policy: str
    trial: Trial
    seed: int
    folder: Path
    """Where to stage files. Only the engine moves them into the study."""
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    """The pictures that came with the trial. They travel with the job, since a worker may have no study."""
    allowance: Allowance = field(default_factory=Allowance, compare=False)
    """What is left of the budget for its requests to models."""

    @property
    def episode_folder(self) -> Path:
        return self.folder / "episode"

    @property
    def trace_path(self) -> Path:
        return self.folder / "trace.h5"


class Outcome(Frozen):
    """What came of an attempt. With neither a verdict nor a void, it goes to the judge."""

    recording: Recording | None = None
    verdict: Verdict | None = None
    void: Void | None = None
    has_episode: bool = False
    reason_is_safe: bool = False
    """The void's reason cannot name a policy, so a blind operator may read it and mend the rig."""
    halt: str = ""
    """If the run must end once this attempt is saved, why."""
    over_budget: bool = False
    """The budget cut it short, which is nobody's fault."""


class Runner(Protocol):
    """Runs a protocol's attempts, and holds whatever they share, such as a rig or loaded policies."""

    def attempt(self, job: Job) -> Outcome:
        """May raise `FaultError`, which voids the attempt."""

    def close(self) -> None: ...


class EvalProtocol(Protocol):
    """A benchmark or a task: it plans trials, admits policies and opens a runner.

    It is made from a `StudyConfig`, cheaply and without touching a rig.
    """

    @property
    def config(self) -> StudyConfig:
        """The config with every choice made and every file read, as it is to be frozen."""

    @property
    def traits(self) -> Traits: ...

    def report_spec(self) -> ReportSpec:
        """For results that were scored elsewhere, and so come with no plan."""

    def plan(self) -> Plan: ...

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        """Check that a policy can take part. Returns its record, and what the user should know."""

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> Runner:
        """`operator` is whoever is at the rig, or None. A protocol for an arm passes it to `ArmRunner`."""


type Queued = tuple[str, Trial]
"""An attempt that is yet to run: a policy's name, and a trial."""


@dataclass(frozen=True)
class Commit:
    """What became of an attempt when it was stored."""

    outcome: Outcome
    retry: bool = False
    counts: bool = True
    """Towards the run's limit. A study counts every attempt, and a dataset only what it keeps."""
    notice: str = ""
    void_reason: str = ""
    """In words that a blind operator may read."""
    blames_the_trial: bool = False
    """The fault used the trial's last retry, and so is no sign of an outage."""


class Committer(Protocol):
    """Where attempts are numbered and stored: a study, or a dataset of demonstrations."""

    def start(self, policy: str, trial: Trial) -> Job: ...

    def commit(self, job: Job, outcome: Outcome) -> Commit: ...

    def recover(self) -> None:
        """Commit whatever is staged whole, and give up whatever was cut short."""


class StopRule(Protocol):
    """A reason to end a run before its queue is empty, such as a budget."""

    def next_allowed(self, queue: Sequence[Queued], running: Sequence[Job]) -> int | None:
        """The place in the queue of the first attempt that may start. None waits, or ends an idle run."""
        return 0

    def equip(self, job: Job, *, shares_memory: bool) -> Job:
        """Called as an attempt starts, to give it what it needs to keep to the rule."""
        return job

    def observe(self, job: Job, commit: Commit) -> None:
        """Called after each commit. Raises `ProctorError` to end the run with an error."""

    def prune(self, queue: deque[Queued]) -> str:
        """Called after `observe`, to remove attempts that are no longer needed. Returns a notice, if any."""
        return ""

    def reason(self) -> str:
        """Why it allows no further attempt."""
        return ""


def open_protocol(config: StudyConfig) -> EvalProtocol:
    factory = registry.factory("protocol", config.protocol.name)
    if factory is None:
        raise ProctorError(f"The config of {config.protocol.name!r} has no {registry.TARGET}. Add one.")
    protocol: EvalProtocol = factory(config)
    return protocol


@dataclass(frozen=True)
class ExportedTrial:
    """A trial as pictures and text, for `proctor export`."""

    fields: Mapping[str, Any]
    """For the trial's line of JSON. They are a public format: add to them, but never change one."""
    pictures: Mapping[str, Picture]
    """By a name fit for a file, in the order that a model is shown them."""


@runtime_checkable
class Exportable(Protocol):
    """A protocol whose trials `proctor export` can write out."""

    def exhibits(self, trials: Sequence[Trial]) -> Iterator[ExportedTrial]:
        """One for each trial, in order."""


@runtime_checkable
class HasModelJudge(Protocol):
    """A protocol whose `judge` setting may name a model. Where its key goes is checked before each run."""

    @property
    def model_judge(self) -> Mapping[str, Any] | None:
        """As `admit_judge` gives it."""


@runtime_checkable
class PlansFromAFile(Protocol):
    """A protocol whose trials may come from a user's file, which can change after the plan is frozen."""

    def notes_on_its_file(self) -> Sequence[str]:
        """What to tell a user who resumes the study."""


@runtime_checkable
class CountsItsTrials(Protocol):
    """A protocol that is slow to plan, and can tell from its settings how many trials it would have."""

    def trial_count(self) -> int:
        """The most that `plan` would give. It raises what `plan` would find without its slow work."""
