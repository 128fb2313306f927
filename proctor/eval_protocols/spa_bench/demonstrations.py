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
from proctor.eval_protocols.spa_bench.planning.design import Demonstrations, DemoQuota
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
    """One planned demonstration, before its scene is drawn."""

    task: Task
    prompt: Prompt
    number: int
    """Counted from 1, among the task's demonstrations with this kind of prompt."""
    cell: Cell
    turn: int
    target: Item

    @property
    def id(self) -> str:
        return f"{self.task.name}-demo-{self.prompt}-{self.number:03}"


def plan_demonstrations(design: Design, seed: int) -> SpaPlan:
    """Plan the demonstrations, task by task. A smaller plan is a subset of the full one."""
    design = resolve_inventory(design)
    quotas = design.demonstrations.tasks
    for name in quotas:
        if name not in TASKS:
            raise unknown("task in `demonstrations`", name, TASKS)
    demos = {
        task.name: assign_demos(task, quotas.get(task.name, DemoQuota()), seed)
        for task in defined_tasks(design, None)
    }
    start = assign_starts([each for some in demos.values() for each in some], design.demonstrations, seed)
    tasks = [task for task in defined_tasks(design, design.tasks) if demos[task.name]]
    trials = [
        _trial(demo, start.get(demo.id, HOME), seed)
        for task in tasks
        for demo in _selected(demos[task.name], design.fraction)
    ]
    notes = (*design.inventory_notes, *_notes(design, tasks))
    if not trials:
        raise ProctorError("\n".join(["The plan has no demonstrations. Choose other tasks.", *notes]))
    matrices = tuple(Matrix(task=task.name, cells=tuple(task.cells)) for task in tasks)
    return SpaPlan(trials=trials, matrices=matrices, notes=notes)


def assign_demos(task: Task, quota: DemoQuota, seed: int) -> list[DemoSpec]:
    """One task's demonstrations.

    The first N of each kind cover its cells evenly, for any N, and the objects are moved equally often.
    """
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
        for number, option in zip(range(1, count + 1), _balanced_cells(task, cells, moved, rng), strict=False)
    ]


def _balanced_cells(
    task: Task, cells: Sequence[Cell], moved: Counter[Item], rng: Random
) -> Iterator[tuple[Cell, int, Item]]:
    options = [(cell, turn, target) for cell in cells for turn, target in enumerate(_targets(task, cell))]
    shown, picked = Counter[str](), Counter[tuple[str, int]]()
    while True:
        cell, turn, target = min(
            options,
            key=lambda each: (shown[each[0].id], picked[each[0].id, each[1]], moved[each[2]], rng.random()),
        )
        shown[cell.id] += 1
        picked[cell.id, turn] += 1
        moved[target] += 1
        yield cell, turn, target


def _targets(task: Task, cell: Cell) -> Sequence[Item]:
    """The target for each turn. A single object is listed twice, since a slot is named from either end."""
    items = task.arguments[cell.column] or task.objects
    return [*items, *items] if len(items) == 1 else items


def assign_starts(demos: Sequence[DemoSpec], design: Demonstrations, seed: int) -> dict[str, str]:
    """The start of each demonstration that does not begin at home, by id.

    Each such start goes to the object that has had the fewest.
    """
    rng, starts, had = Random(derive_seed(seed, "starts")), dict[str, str](), Counter[Item]()

    def assign(start: str, count: int, among: Sequence[DemoSpec]) -> None:
        free = [demo for demo in rng.sample(among, len(among)) if demo.id not in starts]
        for _ in range(min(count, len(free))):
            demo = free.pop(min(range(len(free)), key=lambda index: had[free[index].target]))
            starts[demo.id] = start
            had[demo.target] += 1

    for task, quota in design.tasks.items():
        assign(POST_DROP, quota.post_drop_starts, [demo for demo in demos if demo.task.name == task])
    # A lab's own objects may support only some of the tasks.
    share = len(demos) / max(1, sum(quota.total for quota in design.tasks.values()))
    assign(RECOVERY, round(share * design.recovery_starts), demos)
    return starts


def start_in_words(start: str, target: Item) -> str:
    return {
        HOME: "",
        RECOVERY: f"Start as after a missed grasp: fingers shut and empty, just above the {target.name}.",
        POST_DROP: "Start as after dropping an object in: fingers open and empty, above the bowl.",
    }[start]


def start_pose(trial: Trial) -> Joints | None:
    """The twin's start pose for a demonstration. None means home, where every evaluation trial starts."""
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


def _selected(demos: Sequence[DemoSpec], fraction: float) -> list[DemoSpec]:
    """A fraction of the demonstrations, with at least one for each cell.

    The kinds of prompt are interleaved, so that the demonstrator's fatigue affects them all equally.
    """
    placed: list[tuple[float, DemoSpec]] = []
    for prompt in dict.fromkeys(demo.prompt for demo in demos):
        alike = [demo for demo in demos if demo.prompt == prompt]
        count = max(int(fraction * len(alike) + 0.5), len({demo.cell.id for demo in alike}))
        placed += [((demo.number - 0.5) / count, demo) for demo in alike[:count]]
    return [demo for _, demo in sorted(placed, key=lambda pair: pair[0])]


def _trial(demo: DemoSpec, start: str, seed: int) -> Trial:
    task, rng = demo.task, Random(derive_seed(seed, demo.id))
    case, shown = first_fit(task, demo.id, lambda: _draw(demo, rng))
    placements = tuple(rng.sample(case.placements, len(case.placements)))
    tags = {
        "cell": demo.cell.id,
        "object": demo.target.id,
        "start": start,
        "start_words": start_in_words(start, demo.target),
        "scene": describe(placements),
        "answer": shown.text,
    }
    setup = Setup(scene=Scene(table=task.table, placements=placements), goal=shown.goal)
    return Trial(
        id=demo.id,
        task=task.name,
        condition=demo.prompt,
        family=demo.id,
        instruction=instruction(case.question, task.definition.wording, rng.randrange(2**30), False),
        tags={name: text for name, text in tags.items() if text},
        items=tuple(sorted(each.item.id for each in placements)),
        setup=setup.model_dump(mode="json"),
    )


def _draw(demo: DemoSpec, rng: Random) -> tuple[TaskCase, ExpectedAnswer]:
    """Draw the prompt with its scene, and the motion to demonstrate, which is always the cell's own."""
    task, design = demo.task, demo.task.design
    spatial = task.spatial(demo.cell, demo.turn, rng)[0]
    if spatial.target is None:
        # A count may be made with any object. Left to choose, a demonstrator would favour the easiest.
        done = AddOrRemove(demo.target.name, demo.cell.column)
        named = TaskCase(done, spatial.placements, demo.target)
        said, shown = spatial if demo.prompt == "spatial" else named, answer(done, named.placements, design)
    else:
        said = spatial if demo.prompt == "spatial" else task.direct(spatial, rng)
        shown = answer(spatial.question, said.placements, design)
    for found in (shown, answer(said.question, said.placements, design)):
        if isinstance(found.goal, StayStill) or found.goal.target not in (None, demo.target.id):
            raise UnfitSceneError(f"its answer is not the one meant: {found.text}")
    return said, shown


def _notes(design: Design, tasks: Sequence[Task]) -> Iterator[str]:
    planned = [task.name for task in tasks]
    for name in design.tasks or TASKS:
        if name not in planned and not design.inventory_notes:
            yield f"{name} is left out: it has no definition, or no count under `demonstrations`."
    if design.fraction < 1:
        yield f"This smaller plan has a fraction {design.fraction:g} of the demonstrations, and every cell."
