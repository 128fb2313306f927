"""Which trials a task has and how they are matched, settled before any scene is drawn."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from random import Random

from proctor.core.seeds import derive_seed
from proctor.eval_protocols.spa_bench.planning.design import PARTNERS, Condition
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.study.matrix import Cell


@dataclass(frozen=True)
class FamilyMember:
    """One planned trial of a family, before its scene is drawn."""

    id: str
    condition: Condition
    paired_with: str = ""
    case: int = 0
    """Which of the family's cases it asks, or is the control for."""
    cell: str = ""


@dataclass(frozen=True)
class SceneFamily:
    """A family of matched trials, with the function that draws their shared scene."""

    id: str
    members: tuple[FamilyMember, ...]
    draw: Callable[[Random], Sequence[TaskCase]]
    counterfactual: bool = False


def families(task: Task, seed: int) -> list[SceneFamily]:
    return [
        *_independent(task, "id", [[partial(task.spatial, cell) for cell in task.observed]], seed),
        *_ood(task, seed),
        *_independent(task, "cross_task", task.with_guests(), seed),
        *_independent(task, "novel_object", task.with_guests(), seed),
        *_independent(task, "no_intervention", task.without_intervention(), seed),
    ]


class _BalancedPicker:
    """Picks the least used of some options, so that the first N picks cover them evenly, for any N."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._uses = Counter[int]()
        self._first_turns: dict[int, int] = {}

    def pick(self, options: Sequence[int], uses: int = 1) -> tuple[int, int]:
        """An option, and a turn number that goes up by one for each use of that option."""
        option = min(options, key=lambda option: (self._uses[option], self._rng.random()))
        turn = self._first_turns.setdefault(option, self._rng.randrange(60)) + self._uses[option]
        self._uses[option] += uses
        return option, turn


def _independent(
    task: Task, condition: Condition, kinds: list[list[Draw]], seed: int
) -> Iterator[SceneFamily]:
    wanted = task.definition.count(condition)
    kinds = [draws for draws in kinds if draws]
    if wanted and not kinds:
        raise task.definition_error(
            f"has no cell or guest that suits {condition} trials. Add one, or set their count to 0"
        )
    rng = Random(derive_seed(seed, task.name, condition))
    pickers = [_BalancedPicker(rng) for _ in kinds]
    for index in range(wanted):
        draws = kinds[index % len(kinds)]
        option, turn = pickers[index % len(kinds)].pick(range(len(draws)))
        cell = task.observed[option].id if condition == "id" else ""
        members = [_member(task, condition, index, cell=cell)]
        if condition == "no_intervention" and index < task.definition.count("corrective"):
            members.append(_member(task, "corrective", index, case=1))
        yield SceneFamily(
            _id(task, f"{condition}-scene", index), tuple(members), partial(draws[option], turn)
        )


def _ood(task: Task, seed: int) -> Iterator[SceneFamily]:
    """The OOD families.

    Single trials come first, so they get controls and paraphrases before any counterfactual does.
    """
    shared, size, cells = task.definition.counterfactual_families, task.counterfactual_size, task.withheld
    lone = task.definition.count("ood") - shared * size
    partners = {i: [j for j, b in enumerate(cells) if task.share_a_scene(a, b)] for i, a in enumerate(cells)}
    shareable = [index for index in partners if partners[index]]
    if lone < 0:
        raise task.definition_error(
            f"needs {shared * size} ood trials for its counterfactual_families. Ask for fewer"
        )
    if lone and not cells:
        raise task.definition_error("has ood trials but no withheld cell. Withhold one")
    if shared and not shareable:
        raise task.definition_error(
            "has no two withheld cells that share a scene. Set counterfactual_families to 0"
        )
    picker, numbers = _BalancedPicker(Random(derive_seed(seed, task.name, "ood"))), count()
    for index in range(lone + shared):
        if index < lone:
            first, turn = picker.pick(range(len(cells)))
            asked, draw = [cells[first]], partial(task.spatial, cells[first], turn)
        else:
            first, turn = picker.pick(shareable, size // 2)
            second, other_turn = picker.pick(partners[first], size // 2)
            asked = [cells[first]] * (size // 2) + [cells[second]] * (size // 2)
            draw = partial(task.counterfactual, (cells[first], cells[second]), (turn, other_turn))
        members = [m for case, cell in enumerate(asked) for m in _matched(task, next(numbers), case, cell)]
        yield SceneFamily(_id(task, "ood-scene", index), tuple(members), draw, counterfactual=index >= lone)


def _matched(task: Task, index: int, case: int, cell: Cell) -> Iterator[FamilyMember]:
    conditions: tuple[Condition, ...] = ("ood", "direct", "ood_paraphrase", "direct_paraphrase")
    for condition in conditions:
        if index < task.definition.count(condition):
            yield _member(task, condition, index, case, cell.id if condition.startswith("ood") else "")


def _member(task: Task, condition: Condition, index: int, case: int = 0, cell: str = "") -> FamilyMember:
    paired_with = _id(task, PARTNERS[condition], index) if condition in PARTNERS else ""
    return FamilyMember(_id(task, condition, index), condition, paired_with, case, cell)


def _id(task: Task, kind: str, index: int) -> str:
    return f"{task.name}-{kind}-{index + 1:02}"
