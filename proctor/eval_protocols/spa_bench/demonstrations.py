"""Spa-Bench's training set: which demonstrations to record, in which scenes and from which poses."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

import numpy as np

from proctor.arm.tabletop.goals import Setup, StayStill
from proctor.core.arm import Joints
from proctor.core.errors import ProctorError, unknown
from proctor.core.seeds import derive_seed
from proctor.core.tabletop import Item, Scene
from proctor.eval_protocols.spa_bench.planning import Design, SpaPlan, resolve_inventory
from proctor.eval_protocols.spa_bench.planning.answers import ExpectedAnswer, UnfitSceneError, answer
from proctor.eval_protocols.spa_bench.planning.design import Demonstrations, Quota
from proctor.eval_protocols.spa_bench.planning.plan import defined_tasks
from proctor.eval_protocols.spa_bench.planning.questions import AddOrRemove
from proctor.eval_protocols.spa_bench.planning.tasks import TASKS
from proctor.eval_protocols.spa_bench.planning.tasks.base import Task, TaskCase
from proctor.eval_protocols.spa_bench.planning.trials import first_fit
from proctor.eval_protocols.spa_bench.planning.wording import describe, instruction
from proctor.sim.tabletop.kinematics import gripper_percent, reach
from proctor.study.matrix import Cell, Matrix
from proctor.study.records import Trial

type Prompt = Literal["spatial", "masked", "direct"]

HOME, RECOVERY, POST_DROP = "home", "recovery", "post_drop"
_CLEARANCE_M = (0.025, 0.05)
_MISS_M = (0.01, 0.035)
_MAX_TURN_DEG = 45


@dataclass(frozen=True)
class DemoSpec:
    """A demonstration to be."""

    task: Task
    prompt: Prompt
    number: int
    """From one, among the task's lessons with this kind of prompt."""
    cell: Cell
    turn: int
    target: Item

    @property
    def id(self) -> str:
        return f"{self.task.name}-demo-{self.prompt}-{self.number:03}"


def assign_demos(task: Task, quota: Quota, seed: int) -> list[DemoSpec]:
    """Any first few of a kind cover its cells evenly, and the objects are moved equally often."""
    rng, moved = Random(derive_seed(seed, task.name, "demonstrations")), Counter[Item]()
    wanted: list[tuple[Prompt, Sequence[Cell], int]] = [
        ("masked", task.withheld, quota.masked),
        ("direct", task.observed, quota.direct),
        ("spatial", task.observed, quota.spatial),
    ]
    return [
        DemoSpec(task, prompt, number, *option)
        for prompt, cells, count in wanted
        if cells
        for number, option in zip(range(1, count + 1), _deal(task, cells, moved, rng), strict=False)
    ]


def _deal(
    task: Task, cells: Sequence[Cell], moved: Counter[Item], rng: Random
) -> Iterator[tuple[Cell, int, Item]]:
    options = [(cell, turn, target) for cell in cells for turn, target in enumerate(_targets(task, cell))]
    shown, dealt = Counter[str](), Counter[tuple[str, int]]()
    while True:
        cell, turn, target = min(
            options,
            key=lambda each: (shown[each[0].id], dealt[each[0].id, each[1]], moved[each[2]], rng.random()),
        )
        shown[cell.id] += 1
        dealt[cell.id, turn] += 1
        moved[target] += 1
        yield cell, turn, target


def _targets(task: Task, cell: Cell) -> Sequence[Item]:
    """By turn. A lone object has two, as a slot in a row is named from either end."""
    items = task.arguments[cell.column] or task.objects
    return [*items, *items] if len(items) == 1 else items


def assign_starts(lessons: Sequence[DemoSpec], design: Demonstrations, seed: int) -> dict[str, str]:
    """By lesson id, for those not at home. Each goes to the object that has had the fewest."""
    rng, starts, had = Random(derive_seed(seed, "starts")), dict[str, str](), Counter[Item]()

    def deal(start: str, count: int, among: Sequence[DemoSpec]) -> None:
        free = [lesson for lesson in rng.sample(among, len(among)) if lesson.id not in starts]
        for _ in range(min(count, len(free))):
            lesson = free.pop(min(range(len(free)), key=lambda index: had[free[index].target]))
            starts[lesson.id] = start
            had[lesson.target] += 1

    for task, quota in design.tasks.items():
        deal(POST_DROP, quota.post_drop_starts, [lesson for lesson in lessons if lesson.task.name == task])
    # A lab's own objects may support only some of the tasks.
    share = len(lessons) / max(1, sum(quota.total for quota in design.tasks.values()))
    deal(RECOVERY, round(share * design.recovery_starts), lessons)
    return starts


def start_in_words(start: str, target: Item) -> str:
    return {
        HOME: "",
        RECOVERY: f"Start as after a missed grasp: fingers shut and empty, just above the {target.name}.",
        POST_DROP: "Start as after dropping an object in: fingers open and empty, above the bowl.",
    }[start]


def start_pose(trial: Trial) -> Joints | None:
    """For the twin. None is at home, as every evaluation trial is."""
    start = trial.tags.get("start", HOME)
    if start == HOME:
        return None
    scene, rng = Setup.model_validate(trial.setup).scene, Random(derive_seed(trial.tags["scene"]))
    below = scene.placement(trial.tags["object"]) if start == RECOVERY else scene.table.bowl
    tallest_m = max(scene.table.bowl.height_m, *(placed.item.size_m[2] for placed in scene.placements))
    miss_m, bearing = rng.uniform(*_MISS_M), rng.uniform(0, math.tau)
    x_m, y_m = below.x_m + miss_m * math.cos(bearing), below.y_m + miss_m * math.sin(bearing)
    heading_deg = math.degrees(math.atan2(y_m, x_m)) + rng.uniform(-_MAX_TURN_DEG, _MAX_TURN_DEG)
    hand = reach(np.array([x_m, y_m, tallest_m + rng.uniform(*_CLEARANCE_M)]), heading_deg)
    if hand is None:
        raise ProctorError(f"The twin cannot reach the start pose of {trial.id}. Narrow table.reach_m.")
    gripper = 0 if start == RECOVERY else gripper_percent(scene.table.max_grip_m)
    return np.array([*hand.joints_deg, gripper], np.float32)


def plan_demonstrations(design: Design, seed: int) -> SpaPlan:
    """Task by task. A smaller plan's demonstrations are those of the full one."""
    design = resolve_inventory(design)
    quotas = design.demonstrations.tasks
    for name in quotas:
        if name not in TASKS:
            raise unknown("task in `demonstrations`", name, TASKS)
    lessons = {
        task.name: assign_demos(task, quotas.get(task.name, Quota()), seed)
        for task in defined_tasks(design, None)
    }
    start = assign_starts([each for some in lessons.values() for each in some], design.demonstrations, seed)
    tasks = [task for task in defined_tasks(design, design.tasks) if lessons[task.name]]
    trials = [
        _trial(lesson, start.get(lesson.id, HOME), seed)
        for task in tasks
        for lesson in _selected(lessons[task.name], design.fraction)
    ]
    notes = (*design.inventory_notes, *_notes(design, tasks))
    if not trials:
        raise ProctorError("\n".join(["The plan has no demonstrations. Choose other tasks.", *notes]))
    matrices = tuple(Matrix(task=task.name, cells=tuple(task.cells)) for task in tasks)
    return SpaPlan(trials=trials, matrices=matrices, notes=notes)


def _selected(lessons: Sequence[DemoSpec], fraction: float) -> list[DemoSpec]:
    """Every cell keeps one. The kinds of prompt are interleaved, so that none gets the tired hours."""
    placed: list[tuple[float, DemoSpec]] = []
    for prompt in dict.fromkeys(lesson.prompt for lesson in lessons):
        alike = [lesson for lesson in lessons if lesson.prompt == prompt]
        count = max(int(fraction * len(alike) + 0.5), len({lesson.cell.id for lesson in alike}))
        placed += [((lesson.number - 0.5) / count, lesson) for lesson in alike[:count]]
    return [lesson for _, lesson in sorted(placed, key=lambda pair: pair[0])]


def _trial(lesson: DemoSpec, start: str, seed: int) -> Trial:
    task, rng = lesson.task, Random(derive_seed(seed, lesson.id))
    case, shown = first_fit(task, lesson.id, lambda: _draw(lesson, rng))
    placements = tuple(rng.sample(case.placements, len(case.placements)))
    tags = {
        "cell": lesson.cell.id,
        "object": lesson.target.id,
        "start": start,
        "start_words": start_in_words(start, lesson.target),
        "scene": describe(placements),
        "answer": shown.text,
    }
    setup = Setup(scene=Scene(table=task.table, placements=placements), goal=shown.goal)
    return Trial(
        id=lesson.id,
        task=task.name,
        condition=lesson.prompt,
        family=lesson.id,
        instruction=instruction(case.question, task.definition.wording, rng.randrange(2**30), False),
        tags={name: text for name, text in tags.items() if text},
        items=tuple(sorted(each.item.id for each in placements)),
        setup=setup.model_dump(mode="json"),
    )


def _draw(lesson: DemoSpec, rng: Random) -> tuple[TaskCase, ExpectedAnswer]:
    """What is said and in which scene, and what is done: always the cell's own motion."""
    task, design = lesson.task, lesson.task.design
    spatial = task.spatial(lesson.cell, lesson.turn, rng)[0]
    if spatial.target is None:
        # A count may be made with any object. Left to choose, a demonstrator would favour the easiest.
        done = AddOrRemove(lesson.target.name, lesson.cell.column)
        named = TaskCase(done, spatial.placements, lesson.target)
        said, shown = spatial if lesson.prompt == "spatial" else named, answer(done, named.placements, design)
    else:
        said = spatial if lesson.prompt == "spatial" else task.direct(spatial, rng)
        shown = answer(spatial.question, said.placements, design)
    for found in (shown, answer(said.question, said.placements, design)):
        if isinstance(found.goal, StayStill) or found.goal.target not in (None, lesson.target.id):
            raise UnfitSceneError(f"its answer is not the one meant: {found.text}")
    return said, shown


def _notes(design: Design, tasks: Sequence[Task]) -> Iterator[str]:
    planned = [task.name for task in tasks]
    for name in design.tasks or TASKS:
        if name not in planned and not design.inventory_notes:
            yield f"{name} is left out: it has no definition, or no count under `demonstrations`."
    if design.fraction < 1:
        yield f"This smaller plan has a fraction {design.fraction:g} of the demonstrations, and every cell."
