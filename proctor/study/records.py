"""The facts that a study holds. Once stored, none is ever changed."""

from dataclasses import dataclass
from typing import Any, Literal

from proctor.core.values import Frozen
from proctor.study.labels import AuthorKind as AuthorKind
from proctor.study.labels import Label as Label

RULES_VERSION = 2
"""See `Recording.rules_version`."""


class Trial(Frozen):
    id: str
    task: str
    condition: str
    family: str = ""
    """Trials that share a scene. Empty where an imported file does not say."""
    paired_with: str = ""
    """The id of the trial that this one is compared with."""
    instruction: str = ""
    repeat: int = 0
    tags: dict[str, str] = {}
    """Further columns of plan.csv, which the report can select and group by."""
    items: tuple[str, ...] = ()
    """The physical objects that it needs. Withdrawing one withdraws the trial."""
    setup: dict[str, Any] = {}
    """Read by the protocol alone."""


class PolicyEntry(Frozen):
    name: str
    kind: str
    """The registered name of its config, or `imported` for results scored elsewhere."""
    privileged: bool = False
    """It reads the simulator's state, so its results say nothing about perception."""
    config: dict[str, Any] = {}
    fingerprint: str = ""
    """Of its weights, where it has any."""
    provenance: dict[str, str] = {}
    """What its checkpoint says of its training, in words."""


class Verdict(Frozen):
    success: bool
    author: str
    author_kind: AuthorKind
    failure_mode: str = ""
    flags: tuple[str, ...] = ()
    """Secondary failure modes."""
    note: str = ""
    metrics: dict[str, float] = {}
    unsure: bool = False
    """It counts all the same, and the report says how many there are."""
    on_review: bool = False
    """Raters reached it on the labelling page, and it is undone if they change their minds."""


class Void(Frozen):
    cause: Literal["fault", "operator", "interrupted"]
    """An interruption (Ctrl-C, a kill, a power cut) uses up none of a trial's retries."""
    reason: str
    author: str = ""


class Skip(Frozen):
    """A scene that could not be built. No policy runs what remained of its trials."""

    scene: str
    trials: tuple[str, ...]
    reason: str
    author: str


class Home(Frozen):
    """Where a real arm starts every attempt, by joint."""

    pose: dict[str, float]


class Recording(Frozen):
    """What an attempt left behind."""

    duration_s: float
    frames: int
    episode_index: int | None = None
    videos: dict[str, str] = {}
    """Each camera's file, relative to the study's folder."""
    late_frames: int = 0
    repeated_frames: int = 0
    guard_interventions: int = 0
    gripper_overloads: int = 0
    voltage_dips: int = 0
    """How often the servos raised these two alarms. Neither decides an attempt."""
    rules_version: int = 1
    """Of how an arm's attempt is run. It rises when a corrected fault changes what a policy can achieve."""
    stopped: bool = False
    """Someone stopped the arm."""
    ended_early: bool = False
    """The operator ended it before the time limit."""
    metrics: dict[str, float] = {}
    """Measured, so they outlast any change of verdict."""
    imported: bool = False
    """Another runner measured it, and left no files."""
    imported_joints: str = ""
    """The joint log of a rollout that Proctor did not run, relative to the study's folder."""
    details: dict[str, Any] = {}
    """Read by the protocol alone."""


class Amendment(Frozen):
    kind: Literal[
        "add_policy", "add_trials", "withdraw_policy", "withdraw_task", "withdraw_object", "unblind"
    ]
    subject: str = ""
    """A name or, for added trials, their ids with spaces between."""
    reason: str = ""
    at: str = ""
    """UTC, in ISO 8601. The store sets it."""


@dataclass(frozen=True, slots=True)
class OperatorDecision:
    """What an operator did at the table, with its place in the store."""

    fact: Verdict | Void | Skip
    attempt: int | None
    table: str
    row: int


@dataclass(frozen=True, slots=True)
class Attempt:
    """One policy's try at one trial, with the verdict and the label that count now."""

    id: int
    policy: str
    trial: str
    started_at: str
    recording: Recording | None = None
    void: Void | None = None
    verdict: Verdict | None = None
    label: Label | None = None

    @property
    def scored(self) -> bool:
        return self.void is None and self.verdict is not None

    @property
    def failure_mode(self) -> str:
        """Empty for a success. A label outranks the verdict's mode, unless only the verdict is a person's."""
        if self.verdict is None or self.verdict.success:
            return ""
        by_person = self.verdict.author_kind == "person" and self.verdict.failure_mode
        if self.label is None or (by_person and self.label.author_kind != "person"):
            return self.verdict.failure_mode
        return self.label.failure_mode
