"""Which tasks a study runs."""

import re
from collections.abc import Iterator, Sequence

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import spelling_key
from proctor.eval_protocols.cityarena.tasks import CityTask, family_named

_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?")


def select(tasks: Sequence[CityTask], ids: Sequence[int | str], families: Sequence[str]) -> list[CityTask]:
    """The tasks with these ids or in these families, or all if neither is given. Duplicates are marked."""
    known = {task.id: task for task in tasks}
    chosen = {}
    for number in _numbers(ids):
        if number not in known:
            raise ProctorError(f"There is no task {number}. The ids are {_spans(sorted(known))}.")
        chosen[number] = known[number]
    for family in map(family_named, families):
        if not (members := {task.id: task for task in tasks if task.family == family.id}):
            raise ProctorError(f"There are no {family.title} tasks. Add {family.id}.csv to the tasks.")
        chosen |= members
    return _with_repeats_marked(list((chosen if ids or families else known).values()))


def _numbers(ids: Sequence[int | str]) -> Iterator[int]:
    for item in (part for text in ids for part in str(text).split(",")):
        if not (found := _RANGE.fullmatch(item)):
            raise ProctorError(f"{item!r} is not a task's id. Write ids and ranges, as in [5001,5003-5010].")
        low, high = sorted((int(found[1]), int(found[2] or found[1])))
        yield from range(low, high + 1)


def _spans(numbers: list[int]) -> str:
    present = set(numbers)
    starts = (number for number in numbers if number - 1 not in present)
    ends = (number for number in numbers if number + 1 not in present)
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True)) or "none"


def _with_repeats_marked(tasks: list[CityTask]) -> list[CityTask]:
    def identity(task: CityTask) -> tuple[object, ...]:
        words = spelling_key(task.text or " ".join(task.words.values()))
        return task.family, task.start_index, task.expected, task.reference, words

    first = {identity(task): task.id for task in sorted(tasks, key=lambda task: -task.id)}
    return [
        task
        if (original := first[identity(task)]) == task.id
        else task.model_copy(update={"repeat_of": original})
        for task in tasks
    ]
