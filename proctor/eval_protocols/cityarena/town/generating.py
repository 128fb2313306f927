"""Generates a town's tasks. Each family lists every possible task at a difficulty, and a seed picks some."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from proctor.core.navigation import Pose2D
from proctor.core.seeds import stream
from proctor.eval_protocols.cityarena.tasks import FAMILIES, CityTask, FamilyId
from proctor.eval_protocols.cityarena.validators import relative_accuracy
from proctor.sim.city.town.maps import grid_cell
from proctor.sim.city.town.planning import OBJECTS, plan_town
from proctor.sim.city.town.streets import Segment, Town

type Fields = dict[str, Any]
type TaskGenerator = Callable[[Town, Segment, int], Iterator[Fields]]
"""Yields the possible tasks from a start at a difficulty of 0 to 2: their fields, and the `way` to a goal."""

TASKS_PER_FAMILY = 25
_DIFFICULTIES = ("Easy", "Medium", "Hard")
_LEFT, _STRAIGHT, _RIGHT = 90, 0, -90
_ORDERS = {_LEFT: "Turn left at", _STRAIGHT: "Go straight through", _RIGHT: "Turn right at"}
_DOORS = ("next door", "two doors", "three doors")
_MOST_COUNTED = 13
_RADII_TO_A_GOAL = 2


@cache
def generate_tasks(seed: int) -> tuple[CityTask, ...]:
    """All tasks in running order.

    Difficulties alternate within a family, so its first few are a fair sample.
    """
    tasks = []
    for family in FAMILIES:
        series, generator = _SERIES[family]
        for number, task in enumerate(_chosen(plan_town(seed), family, generator), series + 1):
            reference = f"{number}" if "reference" in task.kind.needs else ""
            map_id = reference if family == "map_navigation" else ""
            tasks.append(task.model_copy(update={"id": number, "reference": reference, "map_id": map_id}))
    return tuple(tasks)


class _Draft(NamedTuple):
    task: CityTask
    traits: tuple[tuple[str, object], ...]
    """What should vary from task to task, the most important first."""


def _chosen(town: Town, family: FamilyId, generator: TaskGenerator) -> list[CityTask]:
    """Picks a family's tasks. To defeat guessing, it avoids repeating answers, then routes, then starts."""
    # The two searches for a landmark have the same starts and goals, as in the real benchmark.
    rng = stream("town tasks", town.seed, family.removesuffix("_language").removesuffix("_image"))
    uses: defaultdict[tuple[str, object], float] = defaultdict(float)
    chosen = {}
    for level in range(len(_DIFFICULTIES)):
        drafts = list(_drafts(town, family, generator, level))
        drafts = [drafts[index] for index in rng.permutation(len(drafts))]
        for position in range(level, TASKS_PER_FAMILY, len(_DIFFICULTIES)):
            draft = min(drafts, key=lambda draft: [uses[trait] for trait in draft.traits])
            drafts.remove(draft)
            for trait, share in _uses_of(draft):
                uses[trait] += share
            chosen[position] = draft.task
    return [chosen[position] for position in sorted(chosen)]


def _uses_of(draft: _Draft) -> Iterator[tuple[tuple[str, object], float]]:
    yield from ((trait, 1.0) for trait in draft.traits)
    if count := draft.task.count:  # A near miss earns part of the score, so it is partly the same answer.
        for guess in set(range(1, _MOST_COUNTED + 1)) - {count}:
            yield ("answer", str(guess)), relative_accuracy(Decimal(guess), count)


def _drafts(town: Town, family: FamilyId, generator: TaskGenerator, level: int) -> Iterator[_Draft]:
    nearest_m = _RADII_TO_A_GOAL * (FAMILIES[family].radius_m or 0)
    for index, start in enumerate(town.segments):
        for fields in generator(town, start, level):
            way = fields.pop("way", None)
            if (goal := fields.get("goal")) is not None:
                if abs(goal - start.start) < nearest_m:
                    continue
                fields["goal"] = Pose2D(x_m=round(goal.real, 2), y_m=round(goal.imag, 2))
            fields |= {"family": family, "start_index": index, "difficulty": _DIFFICULTIES[level]}
            task = CityTask(id=0, reference="numbered later", **fields)
            yield _Draft(task, (("answer", task.expected), ("way", (level, way)), ("start", index)))


def _localization(town: Town, start: Segment, level: int) -> Iterator[Fields]:
    """Easy tasks start at a crossroads, medium at the edge facing in, and hard along the edge.

    There is least to see along the edge.
    """
    crossroads = [len(town.exits(way_in)) == 3 for way_in in (town.reverse(start), start)]
    if level == [*crossroads, True].index(True):
        yield {"cell": grid_cell(start.start)}


def _landmark(town: Town, start: Segment, level: int) -> Iterator[Fields]:
    """The task gives no direction, so the shop is on this street or an adjoining one. All can be searched."""
    streets = (
        [start, town.exit(start, _STRAIGHT)],
        [town.exit(start, turn) for turn in (_LEFT, _RIGHT)],
        [town.exit(town.reverse(start), turn) for turn in (_LEFT, _RIGHT)],
    )
    for way, street in enumerate(streets[level]):
        for shop in town.shops[street.street] if street else ():
            yield {"landmark": shop.name, "goal": shop.stop, "way": way}


def _directions(town: Town, start: Segment, level: int) -> Iterator[Fields]:
    for turns, route in _routes(town, start, level + 1):
        orders = [f"{_ORDERS[turn]} the {'next' if n else 'first'} junction." for n, turn in enumerate(turns)]
        for shop in town.shops[route[-1].street]:
            stop = f"Stop when you reach {shop.name} on your {route[-1].side_of(shop.front)}."
            lines = enumerate(["Go straight along this street.", *orders, stop], 1)
            text = "\n".join(f"{number}. {line}" for number, line in lines)
            yield {"directions": text, "goal": shop.stop, "way": turns}


def _relation(town: Town, start: Segment, level: int) -> Iterator[Fields]:
    """The answer is in the far half of its row, where a sign is too small to read from the start."""
    row = town.shops[start.street]
    for pair in zip(row, row[level + 1 :], strict=False):
        for (anchor, other), side in ((pair, "right"), (pair[::-1], "left")):
            if abs(other.stop - start.start) > start.length_m / 2:
                relation = f"the shop {_DOORS[level]} to the {side} of it, as you face its front"
                yield {"landmark": anchor.name, "relation": relation, "name": other.name}


def _marked_goal(town: Town, start: Segment, level: int) -> Iterator[Fields]:
    """Each junction is nearer the goal than the last, so that the right route triggers no stop rule."""
    for turns, route in _routes(town, start, level + 1):
        goal = route[-1].at(route[-1].length_m / 2)
        if all(abs(goal - leg.end) < abs(goal - leg.start) for leg in route[:-1]):
            yield {"goal": goal, "way": turns}


def _count(town: Town, start: Segment, level: int) -> Iterator[Fields]:
    area, turns = (
        ("both sides of the street ahead, up to the first junction", ()),
        ("both sides of the street ahead, straight through the first junction and up to the second", (0,)),
        ("both sides of the four streets that go round the block to your left", (_LEFT,) * 3),
    )[level]
    route = _route(town, start, turns)
    counts = Counter(kind for leg in route for kind in town.objects[leg.street])
    for kind in OBJECTS:
        if 0 < counts[kind] <= _MOST_COUNTED:
            yield {"area": area, "counted": kind, "count": counts[kind]}


def _routes(town: Town, start: Segment, junctions: int) -> Iterator[tuple[tuple[int, ...], list[Segment]]]:
    for turns in itertools.product(_ORDERS, repeat=junctions):
        if route := _route(town, start, turns):
            yield turns, route


def _route(town: Town, start: Segment, turns: Sequence[int]) -> list[Segment]:
    """The segments that these turns lead along. Empty if one of the turns cannot be made."""
    route = [start]
    for turn in turns:
        if (way := town.exit(route[-1], turn)) is None:
            return []
        route.append(way)
    return route


_SERIES: dict[FamilyId, tuple[int, TaskGenerator]] = {
    "localization": (1000, _localization),
    "landmark_search_language": (2000, _landmark),
    "landmark_search_image": (3000, _landmark),
    "counting": (4000, _count),
    "map_navigation": (5000, _marked_goal),
    "language_guided_navigation": (7000, _directions),
    "relational_spatial_reasoning": (8000, _relation),
}
