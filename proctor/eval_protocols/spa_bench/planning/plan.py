"""From a design and a seed to the trials."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from proctor.core.errors import ProctorError, unknown
from proctor.core.values import Frozen
from proctor.eval_protocols.spa_bench.planning.design import CONDITIONS, Design
from proctor.eval_protocols.spa_bench.planning.families import FamilyMember, SceneFamily, families
from proctor.eval_protocols.spa_bench.planning.household.proposal import resolve_inventory
from proctor.eval_protocols.spa_bench.planning.tasks import TASKS
from proctor.eval_protocols.spa_bench.planning.tasks.base import Task
from proctor.eval_protocols.spa_bench.planning.trials import draw_trials
from proctor.study.matrix import Matrix
from proctor.study.records import Trial


class SpaPlan(Frozen):
    """A Spa-Bench plan: its trials, each task's concept matrix, and notes for the user."""

    trials: list[Trial]
    matrices: tuple[Matrix, ...]
    notes: tuple[str, ...]


def plan_trials(design: Design, seed: int) -> SpaPlan:
    """Plan the trials.

    Each scene has its own random stream, so a smaller study is a subset of the full one.
    """
    design = resolve_inventory(design)
    conditions = _checked_names("condition", design.conditions, CONDITIONS)
    tasks = defined_tasks(design, design.tasks)
    trials = [trial for task in tasks for trial in _task_trials(task, conditions, seed)]
    notes = (*design.inventory_notes, *_notes(design, tasks, conditions, trials))
    if not trials:
        raise ProctorError("\n".join(["The plan has no trials. Choose other tasks or conditions.", *notes]))
    planned = {trial.task for trial in trials}
    matrices = tuple(
        Matrix(task=task.name, cells=tuple(task.cells)) for task in tasks if task.name in planned
    )
    return SpaPlan(trials=trials, matrices=matrices, notes=notes)


def defined_tasks(design: Design, names: Collection[str] | None) -> list[Task]:
    """The named tasks that the design defines, or all of them if `names` is None."""
    _checked_names("task in `definitions`", design.definitions, TASKS)
    chosen = _checked_names("task", names, TASKS)
    return [TASKS[name](name, found, design) for name in chosen if (found := design.definitions.get(name))]


def _checked_names(kind: str, names: Collection[str] | None, choices: Collection[str]) -> list[str]:
    for name in names or ():
        if name not in choices:
            raise unknown(kind, name, choices)
    return [choice for choice in choices if names is None or choice in names]


def _task_trials(task: Task, conditions: Collection[str], seed: int) -> Iterator[Trial]:
    every = families(task, seed)
    kept = _select_members(every, conditions, task.design.fraction)
    for family in every:
        if family.id in kept:
            ids = {member.id for member in kept[family.id]}
            yield from (trial for trial in draw_trials(task, family, seed) if trial.id in ids)


def _select_members(
    families: list[SceneFamily], conditions: Collection[str], fraction: float
) -> dict[str, list[FamilyMember]]:
    """The members to keep, by family id, out of one task's families."""
    kept = {family.id: members for family in families if (members := _with_partners(family, conditions))}
    strata: dict[tuple[bool, frozenset[str]], list[str]] = defaultdict(list)
    for family in families:
        if family.id in kept:
            strata[family.counterfactual, frozenset(m.condition for m in kept[family.id])].append(family.id)
    chosen: dict[str, list[FamilyMember]] = {}
    cells, represented = Counter[str](), set[str]()
    # The fullest families go first: where rounding leaves a condition out, one of them brings in the most.
    for (_, present), waiting in sorted(strata.items(), key=lambda stratum: -len(stratum[0][1])):
        wanted = max(int(fraction * len(waiting) + 0.5), 0 if present <= represented else 1)
        represented |= present
        for _ in range(wanted):
            family_id = min(waiting, key=lambda each: sum(cells[cell] for cell in _cells(kept[each])))
            waiting.remove(family_id)
            chosen[family_id] = kept[family_id]
            cells.update(_cells(kept[family_id]))
    return chosen


def _cells(members: list[FamilyMember]) -> list[str]:
    return [member.cell for member in members if member.condition in ("id", "ood")]


def _with_partners(family: SceneFamily, conditions: Collection[str]) -> list[FamilyMember]:
    """The members in these conditions, with those that they are compared with."""
    needed = {member.id for member in family.members if member.condition in conditions}
    for member in reversed(family.members):  # A member is always paired with an earlier one.
        if member.id in needed:
            needed.add(member.paired_with)
    if needed and family.counterfactual:
        needed |= {member.id for member in family.members if member.condition == "ood"}
    return [member for member in family.members if member.id in needed]


def _notes(
    design: Design, tasks: Iterable[Task], conditions: list[str], trials: list[Trial]
) -> Iterator[str]:
    present = {trial.condition for trial in trials}
    if added := [
        condition for condition in CONDITIONS if condition in present and condition not in conditions
    ]:
        yield f"Some {' and '.join(added)} trials are included, as the trials chosen are compared with them."
    if missing := [condition for condition in design.conditions or () if condition not in present]:
        yield f"None of the tasks chosen has {' or '.join(missing)} trials."
    for name in design.tasks or TASKS:
        if not design.definitions.get(name):
            if not design.inventory_notes:
                yield f"{name} is left out: it has no definition."
        elif not any(trial.task == name for trial in trials):
            yield f"{name} is left out: it has no trials in the conditions chosen."
    for task in tasks:
        for cell in task.unsupported():
            yield (
                f"{task.name}: no observed cell has the concept or an object of {cell.id}, "
                "so that withheld cell tests more than a new combination."
            )
    if design.fraction < 1:
        yield f"This smaller study has a fraction {design.fraction:g} of the scenes, with their pairs whole."
