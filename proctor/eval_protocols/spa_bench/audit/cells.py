"""The matrix cells that a prompt could belong to, from its words and from its scene if that is known."""

from collections.abc import Sequence

from proctor.core.tabletop import Placement
from proctor.eval_protocols.spa_bench.audit.grammar import DIRECTIONS, ParsedRequest
from proctor.eval_protocols.spa_bench.audit.mentions import Mention
from proctor.eval_protocols.spa_bench.planning.answers import side_m
from proctor.eval_protocols.spa_bench.planning.tasks.base import Task
from proctor.eval_protocols.spa_bench.planning.tasks.ordinal import SLOTS
from proctor.study.matrix import Cell

type Placements = Sequence[Placement]

_TASK_OF = {"position": "ordinal_position", "count": "counting"}


def asks_for(task: Task, request: ParsedRequest) -> bool:
    return request.concept in task.known_concepts or _TASK_OF.get(request.concept) == task.name


def possible_cells(
    task: Task, request: ParsedRequest, mentions: Sequence[Mention], scene: Placements | None
) -> list[Cell]:
    if not asks_for(task, request):
        return []
    cells = [cell for cell in task.cells if cell.status != "not_applicable"]
    if request.concept == "count":
        return [c for c in cells if c.row == str(request.number) and c.column in _operations(request, scene)]
    rows = [request.concept]
    if request.concept == "position":
        rows = [row for row, place in SLOTS.items() if _is_slot(request, *place, scene)]
    if scene and request.concept in ("position", "largest", "smallest"):
        mentions = [_singled_out(request, scene, mentions)]
    named = mentions[: 2 if request.concept in DIRECTIONS else 1]
    return [cell for cell in cells if cell.row in rows and fits(task, cell.column, present(named, scene))]


def present(mentions: Sequence[Mention], scene: Placements | None) -> list[Mention]:
    """Narrow each mention to the objects in the scene.

    A mention of something that is not on the table is kept as it is, since the prompt still pairs the words.
    """
    names = {placed.item.name for placed in scene or ()}
    return [mention & names or mention for mention in mentions]


def fits(task: Task, argument: str, mentions: Sequence[Mention]) -> bool:
    """Whether the mentions could be of this argument's objects. Two are a pair, in either order."""
    names = [item.name for item in task.arguments[argument]]
    if len(mentions) == 2:
        return any(one in mentions[0] and other in mentions[1] for one, other in (names, names[::-1]))
    return not mentions or not mentions[0].isdisjoint(names)


def _operations(request: ParsedRequest, scene: Placements | None) -> list[str]:
    if request.side:
        return [request.side]
    if not scene:
        return ["addition", "removal"]
    change = request.number - sum(placed.in_bowl for placed in scene)
    return ["addition" if change > 0 else "removal"] if change else []


def _is_slot(request: ParsedRequest, length: int, slot: int, scene: Placements | None) -> bool:
    counted = slot if request.side == "left" else length + 1 - slot
    return counted == request.number and (not scene or length == len(scene))


def _singled_out(request: ParsedRequest, scene: Placements, mentions: Sequence[Mention]) -> Mention:
    if request.concept == "position":
        row = sorted(scene, key=lambda placed: placed.y_m, reverse=request.side == "left")
        return frozenset(placed.item.name for placed in row[request.number - 1 : request.number])
    items = [placed.item for placed in scene if not mentions or placed.item.name in mentions[0]]
    extreme = (max if request.concept == "largest" else min)(map(side_m, items), default=0.0)
    return frozenset(item.name for item in items if side_m(item) == extreme)
