"""Proposes tasks and withheld cells for a lab's own objects. Each task is first tested by laying it out."""

from collections import Counter
from collections.abc import Iterable, Iterator

from proctor.core.errors import ProctorError
from proctor.core.tabletop import Item
from proctor.core.utils.files import typed_path
from proctor.eval_protocols.spa_bench.planning.design import Condition, Design, TaskDefinition
from proctor.eval_protocols.spa_bench.planning.families import families
from proctor.eval_protocols.spa_bench.planning.household import object_selection
from proctor.eval_protocols.spa_bench.planning.household.inventory import read_inventory
from proctor.eval_protocols.spa_bench.planning.household.object_selection import ObjectSelection
from proctor.eval_protocols.spa_bench.planning.tasks import TASKS
from proctor.eval_protocols.spa_bench.planning.tasks.base import Task
from proctor.eval_protocols.spa_bench.planning.trials import NoLayoutError, draw_trials

# A small share of the draws that a real plan may use, so that what passes here plans with any seed.
_TRIAL_DRAWS = 80
_GUESTS_TRIED = 4
_GUEST_CONDITIONS: tuple[Condition, ...] = ("cross_task", "novel_object")

# In the order in which tasks get their objects: those with the strictest needs first.
_NEEDS = {
    "object_state": "two pairs of like objects that can all be open or closed, or upright or upside-down",
    "referential_description": "two pairs that share a category but not a name, as a red and a blue pen do",
    "relative_size": "three objects of clearly different sizes",
    "counting": "two differently named objects that fit side by side in the bowl",
    "ordinal_position": "three differently named objects that fit in a row within reach",
    "relational_placement": "three differently named objects that fit round each other within reach",
}
_GUEST_NEEDS = {
    "object_state": "one more pair with the same states, to be kept out of all training",
    "referential_description": "one more pair of a category, which another task uses",
    "relative_size": "one more object of a clearly different size, which another task uses",
}


def resolve_inventory[D: Design](design: D) -> D:
    """The design with its `inventory` replaced by `objects`, `definitions` and `inventory_notes`."""
    if design.inventory is None:
        return design
    items, notes = read_inventory(typed_path(design.inventory), design.table)
    items = object_selection.with_own_categories(items)
    if design.inventory_notes and design.objects == tuple(items):
        return design.model_copy(update={"inventory": None})  # A study resumed with the list that it froze.
    tasks = _Proposal(design.model_copy(update={"objects": tuple(items)})).tasks()
    notes += _notes(tasks, items, design)
    if not tasks:
        raise ProctorError("\n".join([f"The objects in {design.inventory} support no task.", *notes]))
    return design.model_copy(
        update={
            "objects": tuple(items),
            "definitions": {name: tasks[name].definition if name in tasks else None for name in TASKS},
            "inventory": None,
            "inventory_notes": tuple(notes),
        }
    )


class _Proposal:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._pool = list(design.objects)
        self._uses = Counter[Item]()

    def tasks(self) -> dict[str, Task]:
        tasks = {}
        for name in _NEEDS:
            if model := self._design.definitions.get(name):
                candidates = (
                    _with_withheld(self._task(name, model, selection)) for selection in self._selections(name)
                )
                if task := next((task for task in candidates if task and _can_be_laid_out(task)), None):
                    tasks[name] = self._with_guests(task, model) if model.count("novel_object") else task
                    self._uses.update(task.objects)
                    novel = tasks[name].guests
                    self._pool = [item for item in self._pool if all(item.name != new.name for new in novel)]
        for name, task in tasks.items():
            if (model := self._design.definitions[name]) and not model.count("novel_object"):
                tasks[name] = self._with_guests(task, model)
        return tasks

    def _selections(self, name: str) -> list[ObjectSelection]:
        match name:
            case "object_state":
                pairs = object_selection.state_pairs(self._pool)
                return object_selection.from_pairs(pairs[:-1]) + object_selection.from_pairs(pairs)[:1]
            case "referential_description":
                pairs = object_selection.named_pairs(self._pool)
                return object_selection.from_pairs(pairs[:-1]) or object_selection.from_pairs(pairs)
            case "relative_size":
                return object_selection.size_sequences(self._pool, self._design)
        return object_selection.singles(self._pool, self._uses.__getitem__, 2 if name == "counting" else 3)

    def _task(self, name: str, model: TaskDefinition, selection: ObjectSelection) -> Task:
        counts = {key: count for key, count in model.counts.items() if key not in _GUEST_CONDITIONS}
        changes = {"objects": tuple(item.id for item in selection), "guests": (), "counts": counts}
        task = TASKS[name](name, model.model_copy(update=changes), self._design)
        concepts = [
            row for row in model.concepts if any(task.possible(row, column) for column in task.arguments)
        ]
        return _changed(
            task, concepts=tuple(concepts), absent=tuple(c for c in model.absent if c in concepts)
        )

    def _with_guests(self, task: Task, model: TaskDefinition) -> Task:
        """A novel guest is in no task. A cross-task guest is one that another task's demonstrations show."""
        novel = bool(model.count("novel_object"))
        others = [item for item in self._pool if item not in task.objects and bool(self._uses[item]) != novel]
        if task.name in ("object_state", "referential_description"):
            pairs = (
                object_selection.state_pairs(others)
                if task.name == "object_state"
                else object_selection.named_pairs(others)
            )
            selections = [
                pair for pair in pairs if not object_selection.pairs_clash(pair, tuple(task.objects))
            ]
        else:
            small = object_selection.smallest_first(others)
            selections = [
                (item,)
                for item in small
                if not any(object_selection.confusable(item, o) for o in task.objects)
            ]
        counts = model.counts
        hosts = [
            _changed(task, guests=tuple(item.id for item in selection), counts=counts)
            for selection in selections
        ]
        hosts = sorted(filter(_guest_roles, hosts), key=_guest_roles, reverse=True)[:_GUESTS_TRIED]
        return next((host for host in hosts if _can_be_laid_out(host, guests_only=True)), task)


def _changed(task: Task, **changes: object) -> Task:
    return type(task)(task.name, task.definition.model_copy(update=changes), task.design)


def _guest_roles(task: Task) -> int:
    return sum(map(bool, task.with_guests()))


def _with_withheld(task: Task) -> Task | None:
    """Withholds as many of the task's usual cells as leave every ingredient in some observed cell."""
    usual, task = task.definition.withheld, _changed(task, withheld=())
    for concept in task.concepts:
        taken = Counter(cell.column for cell in task.withheld)
        columns = sorted(task.arguments, key=taken.__getitem__)
        if task.name == "relational_placement":
            columns = list(task.arguments)[:1]
        elif task.name == "counting":
            columns = [column for row, column in usual if row == concept]
        options = (
            _changed(task, withheld=(*task.definition.withheld, (concept, column)))
            for column in columns
            if task.possible(concept, column)
        )
        task = next((option for option in options if not option.unsupported()), task)
    if not any(task.share_a_scene(first, second) for first in task.withheld for second in task.withheld):
        task = _changed(task, counterfactual_families=0)
    return task if task.withheld else None


def _can_be_laid_out(task: Task, guests_only: bool = False) -> bool:
    try:
        for family in families(task, seed=0):
            if not guests_only or family.members[0].condition in _GUEST_CONDITIONS:
                draw_trials(task, family, seed=0, max_draws=_TRIAL_DRAWS)
    except NoLayoutError:
        return False
    return True


def _notes(tasks: dict[str, Task], items: list[Item], design: Design) -> Iterator[str]:
    for name in TASKS:
        model, task = design.definitions.get(name), tasks.get(name)
        if model and task:
            yield from _task_notes(task, model)
        elif model:
            yield f"The list cannot support {name}. It needs {_NEEDS[name]}."
    used = {item.name for task in tasks.values() for item in (*task.objects, *task.guests)}
    if tasks and (idle := [item for item in items if item.name not in used]):
        yield f"No task uses: {_names(idle)}."


def _task_notes(task: Task, model: TaskDefinition) -> Iterator[str]:
    guests = f"; as a guest, {_names(task.guests)}" if task.guests else ""
    withheld = "; ".join(f"{cell.row_title} / {cell.column}" for cell in task.withheld)
    yield f"{task.name} uses {_names(task.objects)}{guests}. Keep these cells out of training: {withheld}."
    for condition in _GUEST_CONDITIONS:
        if model.count(condition) and not task.guests:
            needs = _GUEST_NEEDS.get(task.name, "one more small object, which another task uses")
            yield f"{task.name} has no {condition} trials. They need {needs}."
    if model.counterfactual_families and not task.definition.counterfactual_families:
        yield f"{task.name} has no counterfactual families. They need more objects, or smaller ones."


def _names(items: Iterable[Item]) -> str:
    return ", ".join(dict.fromkeys(item.name for item in items))
