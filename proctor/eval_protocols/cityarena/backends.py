"""The interfaces of a city: the source of its tasks, and the backend that runs them."""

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
class BaselineAction:
    """A baseline's action for one step, with the same fields as a model's reply."""

    action: Action
    answer: str = ""
    """The size of a walk or a turn, or the final answer."""


type Baseline = Callable[[NavObservation], BaselineAction]
"""A scripted policy for one episode."""


class TaskSource(Protocol):
    """Provides tasks and their reference images."""

    def tasks(self) -> Sequence[CityTask]:
        """All tasks, in running order."""

    def reference(self, task: CityTask) -> Picture | None:
        """The task's reference image. None if it has none, or if the file is missing."""


class CityBackend(Protocol):
    """Opens an environment for each task: in Unity, or in the embedded town."""

    def enter(self, task: CityTask, *, drawn: bool) -> AbstractContextManager[NavEnv[Move]]:
        """Opens one episode. If `drawn` is false, its pictures are not used and need not be rendered."""

    def close(self) -> None: ...


@runtime_checkable
class KnownCity(TaskSource, CityBackend, Protocol):
    """A city whose streets Proctor knows, so it has a map and an oracle.

    It is cheap to construct, and threads may share it.
    """

    @property
    def name(self) -> str:
        """The name that it sends over Unity's wire protocol."""

    def map(self) -> tuple[Map, Picture]: ...

    def oracle(self, task: CityTask) -> Baseline:
        """The oracle for a task. It tracks its own moves, so it can also drive a remote copy of the city."""
