"""Draws a family's trials. Scenes are drawn again until each has exactly the intended answer."""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random

from proctor.arm.tabletop.goals import Setup, StayStill
from proctor.core.errors import ProctorError
from proctor.core.seeds import derive_seed
from proctor.core.tabletop import Scene
from proctor.eval_protocols.spa_bench.planning.answers import ExpectedAnswer, UnfitSceneError, answer
from proctor.eval_protocols.spa_bench.planning.families import FamilyMember, SceneFamily
from proctor.eval_protocols.spa_bench.planning.tasks.base import Task, TaskCase
from proctor.eval_protocols.spa_bench.planning.wording import describe, instruction
from proctor.study.records import Trial

MAX_DRAWS = 4000


class NoLayoutError(ProctorError):
    """The objects do not fit the table in the way that a scene needs."""


def draw_trials(task: Task, family: SceneFamily, seed: int, max_draws: int = MAX_DRAWS) -> list[Trial]:
    rng = Random(derive_seed(seed, family.id))
    solved = first_fit(task, family.id, lambda: _solve(task, family, rng), max_draws)
    # Scenes are built outwards from their target, so the order in which they are listed is drawn afresh.
    size = len(solved[0][0].placements)
    order, variant = rng.sample(range(size), size), rng.randrange(2**30)
    return [
        _trial(task, family, member, case, found, order, variant)
        for member, (case, found) in zip(family.members, solved, strict=True)
    ]


def first_fit[Drawn](
    task: Task, scene_id: str, draw: Callable[[], Drawn], max_draws: int = MAX_DRAWS
) -> Drawn:
    reasons = Counter[str]()
    for _ in range(max_draws):
        try:
            return draw()
        except UnfitSceneError as error:
            reasons[str(error)] += 1
    raise NoLayoutError(
        f"Cannot lay out {scene_id}, mostly because {reasons.most_common(1)[0][0]}. "
        f"Give definitions.{task.name} other or smaller objects, or loosen `table` or `margins`."
    )


def _solve(task: Task, family: SceneFamily, rng: Random) -> list[tuple[TaskCase, ExpectedAnswer]]:
    cases = family.draw(rng)
    solved: dict[str, tuple[TaskCase, ExpectedAnswer]] = {}
    for member in family.members:
        if member.condition.endswith("paraphrase"):
            solved[member.id] = solved[member.paired_with]
            continue
        if member.case >= len(cases):
            raise task.definition_error(f"cannot have {member.condition} trials. Set their count to 0")
        case = task.direct(cases[member.case], rng) if member.condition == "direct" else cases[member.case]
        found = answer(case.question, case.placements, task.design)
        if isinstance(found.goal, StayStill):
            as_meant = member.condition == "no_intervention"
        else:
            as_meant = member.condition != "no_intervention" and found.goal.target == _id(case)
        if not as_meant:
            raise UnfitSceneError(f"its answer is not the one meant: {found.text}")
        solved[member.id] = case, found
    return list(solved.values())


def _id(case: TaskCase) -> str | None:
    return case.target.id if case.target else None


def _trial(
    task: Task,
    family: SceneFamily,
    member: FamilyMember,
    case: TaskCase,
    found: ExpectedAnswer,
    order: Sequence[int],
    variant: int,
) -> Trial:
    placements = tuple(case.placements[index] for index in order)
    tags = {
        "cell": member.cell,
        "counterfactual": family.id if family.counterfactual and member.condition == "ood" else "",
        "guest_role": case.role,
        "scene": describe(placements),
        "answer": found.text,
        "margin_m": "" if found.margin_m is None else f"{round(found.margin_m, 9):.3f}",
    }
    paraphrased = member.condition.endswith("paraphrase")
    return Trial(
        id=member.id,
        task=task.name,
        condition=member.condition,
        family=family.id,
        paired_with=member.paired_with,
        instruction=instruction(case.question, task.definition.wording, variant, paraphrased),
        tags={name: text for name, text in tags.items() if text},
        items=tuple(sorted(each.item.id for each in placements)),
        setup=Setup(scene=Scene(table=task.table, placements=placements), goal=found.goal).model_dump(
            mode="json"
        ),
    )
