"""The records that a study holds. A stored record is never changed."""

from dataclasses import dataclass
from operator import not_
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from proctor.core.values import Frozen
from proctor.study.labels import AuthorKind as AuthorKind
from proctor.study.labels import Label as Label

RULES_VERSION = 2
"""See `Recording.rules_version`."""
# Navigation and questions use 3, in agents/loop.py. There is one series, so the next is 4.


class Trial(Frozen):
    """One planned test: a task, a condition and a scene that every policy attempts."""

    id: str
    task: str
    condition: str
    family: str = ""
    """The id shared by trials with the same scene. Empty if an imported file does not give one."""
    paired_with: str = ""
    """The id of the trial that this one is compared with."""
    instruction: str = ""
    repeat: int = 0
    tags: dict[str, str] = {}
    """Further columns of plan.csv, which the report can select and group by."""
    items: tuple[str, ...] = ()
    """The physical objects that it needs. Withdrawing one withdraws the trial."""
    setup: dict[str, Any] = {}
    """Data that only the protocol reads."""
    pictures: dict[str, str] = Field({}, exclude_if=not_)
    """The pictures that came with it, in order: each one's name, and its file in the study's `pictures`."""


class PolicyEntry(Frozen):
    """A policy as the study stores it: its name, its config and where it came from."""

    name: str
    kind: str
    """The registered name of its config, or `imported` for results scored elsewhere."""
    privileged: bool = False
    """Whether it reads the simulator's state. If so, its results say nothing about perception."""
    config: dict[str, Any] = {}
    fingerprint: str = ""
    """A hash of its weights, if it has any."""
    provenance: dict[str, str] = {}
    """What its checkpoint records about its training, as text."""


class Verdict(Frozen):
    """A judgement of whether an attempt succeeded, with its author."""

    success: bool
    author: str
    author_kind: AuthorKind
    failure_mode: str = ""
    flags: tuple[str, ...] = ()
    """Secondary failure modes."""
    note: str = ""
    metrics: dict[str, float] = {}
    unsure: bool = False
    """Whether the author was unsure. The verdict still counts, and the report says how many were unsure."""
    on_review: bool = False
    """Whether it follows from ratings on the labelling page. If so, it is undone when the ratings change."""
    stages_completed: NonNegativeInt | None = None
    """For a failure in a task with stages: how many it completed, in order. If it is not given, 0 counts."""


class Void(Frozen):
    """The reason that an attempt counts as neither a success nor a failure."""

    cause: Literal["fault", "operator", "interrupted"]
    """An interruption (Ctrl-C, a kill, a power cut, an outage) uses up none of a trial's retries."""
    reason: str
    author: str = ""
    outage: bool = Field(False, exclude_if=not_)
    """Whether the interruption was an outage, or a fault that could not be told from one."""

    @property
    def uses_a_retry(self) -> bool:
        return self.cause != "interrupted"

    @property
    def is_a_breakdown(self) -> bool:
        """Whether it was a fault or an outage, and not something that a person did."""
        return self.cause == "fault" or self.outage


class Skip(Frozen):
    """A scene that the operator could not build. Its remaining trials are skipped for every policy."""

    scene: str
    trials: tuple[str, ...]
    reason: str
    author: str


class Home(Frozen):
    """The joint positions at which a real arm starts every attempt."""

    pose: dict[str, float]


class Recording(Frozen):
    """The files and measurements of one attempt."""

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
    """With `gripper_overloads`, how often the servos raised each alarm. Neither alarm decides an outcome."""
    rules_version: int = 1
    """The version of the rules for running an attempt.

    It rises when a bug fix changes what a policy can achieve.
    """
    stopped: bool = False
    """Whether someone stopped the arm."""
    ended_early: bool = False
    """Whether the operator ended the attempt before the time limit."""
    metrics: dict[str, float] = {}
    """Measured values, which stay valid if the verdict changes."""
    imported: bool = False
    """Whether another program measured the attempt. If so, there are no files."""
    imported_joints: str = ""
    """The joint log of a rollout that Proctor did not run, relative to the study's folder."""
    details: dict[str, Any] = {}
    """Data that only the protocol reads."""


class Amendment(Frozen):
    """A recorded change to a study after its plan was frozen."""

    kind: Literal[
        "add_policy",
        "add_trials",
        "withdraw_policy",
        "withdraw_task",
        "withdraw_object",
        "withdraw_trial",
        "retry_trial",
        "unblind",
    ]
    subject: str = ""
    """The name of what changed or, for added trials, their ids separated by spaces."""
    reason: str = ""
    at: str = ""
    """UTC, in ISO 8601. The store sets it."""


@dataclass(frozen=True, slots=True)
class OperatorDecision:
    """A verdict, void or skip by the operator, with its table and row in the store."""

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
        """The failure mode that counts, or "" for a success.

        A label overrides the verdict's mode, unless a person gave the verdict's and a machine gave the label.
        """
        if self.verdict is None or self.verdict.success:
            return ""
        by_person = self.verdict.author_kind == "person" and self.verdict.failure_mode
        if self.label is None or (by_person and self.label.author_kind != "person"):
            return self.verdict.failure_mode
        return self.label.failure_mode
