"""A study's resolved settings."""

from collections.abc import Iterable
from operator import not_
from typing import Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from proctor.core.arm import RigSpec
from proctor.core.values import Frozen, parse
from proctor.study.stopping import Stopping

NO_RIG = "none"
NO_STOPPING = {"gap": None, "goal": "compare"}
"""The `stopping` settings of a study that runs to its end. They are not stored."""


class Component(Frozen):
    """A protocol or a rig: its registered name, beside settings that it validates itself."""

    model_config = ConfigDict(extra="allow")

    name: str

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Budget(Frozen):
    """The most that models may use. It covers every run of the study, every policy and the judge."""

    tokens: NonNegativeInt | None = None
    cost: NonNegativeFloat | None = None


class Runtime(Frozen):
    """The settings that may change from one run of a study to the next."""

    hold_one_policy: bool
    equal_wait: bool
    max_faults_in_a_row: PositiveInt
    page_silence_s: PositiveFloat = 1.5
    budget: Budget = Budget()
    gpus_per_worker: NonNegativeFloat = Field(0, le=1)
    cluster_wait_s: PositiveFloat = 300


class StudyConfig(Frozen):
    """All of a study's settings, with every default and override applied."""

    seed: NonNegativeInt
    record: bool
    judge: Literal["auto", "operator"] | None
    block_size: PositiveInt
    max_retries: NonNegativeInt
    stopping: Stopping | None = Field(None, exclude_if=not_)
    runtime: Runtime
    rig: Component
    protocol: Component

    @field_validator("stopping", mode="before")
    @classmethod
    def _is_off_without_a_gap(cls, stopping: object) -> object:
        if not isinstance(stopping, dict) or stopping.get("gap") is not None or stopping.keys() - NO_STOPPING:
            return stopping
        if NO_STOPPING | stopping != NO_STOPPING:
            raise ValueError("a goal needs a gap, as in stopping.gap=20")
        return None

    @property
    def blind(self) -> bool:
        """Whether the study begins blind, as it does whenever its verdicts are not the protocol's own."""
        return self.judge == "operator"

    def design(self, without: Iterable[str] = ()) -> dict[str, Any]:
        """The settings that are frozen with the plan, less some dotted keys. Ports and topics are not."""
        rig = {"name": self.rig.name, "spec": self.rig.settings.get("spec")}
        design = self.model_dump(mode="json", exclude={"runtime"}) | {"rig": rig}
        for key in without:
            _drop(design, *key.split("."))
        return design


def _drop(settings: object, key: str, *rest: str) -> None:
    if isinstance(settings, dict) and rest:
        _drop(settings.get(key), *rest)
    elif isinstance(settings, dict):
        settings.pop(key, None)


def rig_spec(config: StudyConfig) -> RigSpec:
    return parse(RigSpec, config.rig.settings.get("spec"), "rig.spec")
