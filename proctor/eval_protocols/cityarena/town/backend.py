"""The embedded town as a task source and a backend, with its oracle."""

from collections import deque
from contextlib import AbstractContextManager, nullcontext

from pydantic import Field

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.navigation import NavEnv
from proctor.core.values import Frozen
from proctor.eval_protocols.cityarena.backends import Baseline, BaselineAction
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.town.generating import TASKS_PER_FAMILY, generate_tasks
from proctor.sim.city.actions import BRANCHES, SIZES, KeyPress, Move, size_of
from proctor.sim.city.town import maps
from proctor.sim.city.town.env import FRAME_PX, TownEnv
from proctor.sim.city.town.planning import SIDE_M, plan_town
from proctor.sim.city.town.streets import EDITION, Town, town_name
from proctor.sim.city.town.views import photo
from proctor.sim.city.town.walking import StreetPose, after
from proctor.study.measures import Map

_ONWARDS = (*(BaselineAction("W", size) for size in SIZES[::-1]), *map(BaselineAction, BRANCHES))
_TURN_ROUND = (BaselineAction("A", "LARGE"),) * 2
_NEAR_ENOUGH_M = 1.5  # Over half of the shortest walk.


def solve(town: Town, task: CityTask) -> tuple[BaselineAction, ...]:
    """The oracle's actions for a task, found by breadth-first search."""
    if task.goal is None:
        return (BaselineAction("ANSWER", task.expected),)
    goal, start = complex(task.goal.x_m, task.goal.y_m), StreetPose(town.segments[task.start_index])
    ways: dict[StreetPose, tuple[BaselineAction, ...]] = {
        start: (),
        _after(town, start, *_TURN_ROUND): _TURN_ROUND,
    }
    queue = deque(ways)
    while queue:
        pose = queue.popleft()
        if abs(pose.place - goal) < _NEAR_ENOUGH_M:
            return (*ways[pose], BaselineAction("ANSWER"))
        for intent in _ONWARDS:
            if (reached := _after(town, pose, intent)) not in ways:
                ways[reached] = (*ways[pose], intent)
                queue.append(reached)
    raise ProctorError(
        f"The goal of task {task.id} is on no street of {town.name}. Run the town's own tasks."
    )


def _after(town: Town, pose: StreetPose, *intents: BaselineAction) -> StreetPose:
    for intent in intents:
        pose = after(town, pose, KeyPress.sized(intent.action, size_of(intent.answer)))
    return pose


class TownSettings(Frozen):
    """The settings under `protocol.town`."""

    version: int = EDITION
    tasks_per_family: int = Field(TASKS_PER_FAMILY, ge=1, le=TASKS_PER_FAMILY)
    width: int = Field(FRAME_PX[0], ge=16, le=3840)
    height: int = Field(FRAME_PX[1], ge=16, le=2160)


class TownBackend:
    """The embedded town as a `KnownCity`. Its streets and tasks are generated from a seed."""

    def __init__(self, settings: TownSettings, seed: int) -> None:
        if settings.version != EDITION:
            raise ProctorError(
                f"This study is of edition {settings.version} of the town, and this Proctor makes edition "
                f"{EDITION}. Finish it with the Proctor that planned it, or start a new study."
            )
        self.name = town_name(seed)
        self._settings, self._seed = settings, seed

    def tasks(self) -> list[CityTask]:
        return [
            task for task in generate_tasks(self._seed) if task.id % 1000 <= self._settings.tasks_per_family
        ]

    def reference(self, task: CityTask) -> Picture | None:
        town = plan_town(self._seed)
        if task.family == "localization":
            return Picture.of(maps.grid_map(town), "png")
        if task.family == "landmark_search_image":
            shop = next(shop for row in town.shops.values() for shop in row if shop.name == task.landmark)
            return Picture.of(photo(town, shop), "png")
        if task.family == "map_navigation" and task.goal:
            start, goal = town.segments[task.start_index].start, complex(task.goal.x_m, task.goal.y_m)
            return Picture.of(maps.navigation_map(town, start, goal), "png")
        return None

    def enter(self, task: CityTask, *, drawn: bool = True) -> AbstractContextManager[NavEnv[Move]]:
        frame_px = (self._settings.width, self._settings.height) if drawn else None
        return nullcontext(TownEnv(plan_town(self._seed), task.start_index, frame_px))

    def close(self) -> None:
        """Does nothing, because the town holds no resources."""

    def map(self) -> tuple[Map, Picture]:
        picture = Picture.of(maps.street_map(self._seed), "png")
        return Map(
            id="town", picture=picture.name, west_m=0, east_m=SIDE_M, south_m=0, north_m=SIDE_M
        ), picture

    def oracle(self, task: CityTask) -> Baseline:
        intents = iter(solve(plan_town(self._seed), task))
        return lambda _: next(intents)
