"""How a city plugs in: where its tasks come from, and where they are carried out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from proctor.core.chat import Picture
from proctor.core.navigation import NavEnv, NavObservation
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.sim.city.actions import Action, Move
from proctor.study.measures import Map


@dataclass(frozen=True)
class Intent:
    """What an agent wants to do, in the terms of a model's reply."""

    action: Action
    answer: str = ""
    """The size of a walk or a turn, or the final answer."""


type Baseline = Callable[[NavObservation], Intent]
"""A baseline, for one episode."""


class TaskSource(Protocol):
    def tasks(self) -> Sequence[CityTask]:
        """In running order."""

    def reference(self, task: CityTask) -> Picture | None:
        """None if the task has no reference image, or if that is missing."""


class CityBackend(Protocol):
    def enter(self, task: CityTask, *, drawn: bool) -> AbstractContextManager[NavEnv[Move]]:
        """One episode. Unless `drawn`, nobody will look at its sights."""

    def close(self) -> None: ...


@runtime_checkable
class KnownCity(TaskSource, CityBackend, Protocol):
    """A city whose every street Proctor knows. Making one is cheap, and threads may share it."""

    @property
    def name(self) -> str:
        """As it calls itself over the wire."""

    def map(self) -> tuple[Map, Picture]: ...

    def oracle(self, task: CityTask) -> Baseline:
        """It follows its own moves, so that it can also drive a copy of the city over the wire."""
