"""Works out a question's one answer from the scene alone, independently of how the scene was drawn."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product

from proctor.arm.tabletop import goals
from proctor.core import footprints as plane
from proctor.core.footprints import Footprint, footprint
from proctor.core.tabletop import Item, Placement, Table
from proctor.eval_protocols.spa_bench.planning import questions as q
from proctor.eval_protocols.spa_bench.planning.design import Design
from proctor.eval_protocols.spa_bench.planning.wording import located, state_of

type Placements = tuple[Placement, ...]


class UnfitSceneError(Exception):
    """A randomly drawn scene cannot be used. The message says why."""


@dataclass(frozen=True)
class ExpectedAnswer:
    """The correct response to an instruction: its goal, that goal in words, and its margin."""

    goal: goals.Goal
    text: str
    margin_m: float | None = None


def answer(question: q.Question, scene: Placements, design: Design) -> ExpectedAnswer:
    """The answer to a question.

    Raises `UnfitSceneError` unless there is exactly one, by the design's margins, and room to carry it out.
    """
    match question:
        case q.ByName(target):
            return _into_bowl(_named(target, scene))
        case q.ByState():
            return _by_state(question, scene)
        case q.BySize():
            return _by_size(question, scene, design)
        case q.ByReference():
            return _by_reference(question, scene, design)
        case q.ByPosition():
            return _by_position(question, scene, design)
        case q.PlaceBeside():
            return _beside(question, scene, design)
        case q.MakeCount(count):
            return _count(count, None, scene, design.table)
        case q.AddOrRemove(target, operation):
            count = sum(each.in_bowl for each in scene) + (1 if operation == "addition" else -1)
            return _count(count, _named(target, scene), scene, design.table)


def answers_to(item: Item, phrase: str) -> bool:
    """Whether "the PHRASE" could mean this item, as "the pen" could mean the red pen."""
    return _words(phrase) in _words(item.name) or _words(phrase) in _words(item.category)


def side_m(item: Item) -> float:
    """The side of a cube with the volume of the item's bounding box."""
    return round(math.cbrt(math.prod(item.size_m)), 9)


def clearly_larger(item: Item, other: Item, design: Design) -> bool:
    """Whether the item is bulkier by the margin and no shorter, and so larger in any sense of the word."""
    return side_m(item) >= design.margins.size_ratio * side_m(other) and max(item.size_m) >= max(other.size_m)


@cache
def _words(text: str) -> str:
    return f" {' '.join(re.findall(r'\w+', text.casefold()))} "


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise UnfitSceneError(otherwise)


def _called(phrase: str, scene: Placements) -> list[Placement]:
    return [each for each in scene if answers_to(each.item, phrase)]


def _named(name: str, scene: Placements) -> Placement:
    found = _called(name, scene)
    _require(len(found) == 1, f"{len(found)} objects could be called {name!r}")
    return found[0]


def _into_bowl(target: Placement, margin_m: float | None = None) -> ExpectedAnswer:
    text = f"the {target.item.name} {located(target)} goes into the bowl"
    return ExpectedAnswer(goals.IntoBowl(target=target.item.id), text, margin_m)


def _stay_still(why: str, margin_m: float | None = None) -> ExpectedAnswer:
    return ExpectedAnswer(goals.StayStill(), f"stay still: {why}", margin_m)


def _by_state(question: q.ByState, scene: Placements) -> ExpectedAnswer:
    found = [each for each in _called(question.category, scene) if question.state in state_of(each)]
    if not found:
        return _stay_still(f"there is no {question.state} {question.category}")
    _require(len(found) == 1, f"{len(found)} objects could be the {question.state} {question.category}")
    return _into_bowl(found[0])


def _by_size(question: q.BySize, scene: Placements, design: Design) -> ExpectedAnswer:
    largest = question.extreme == "largest"
    target, *others = sorted(scene, key=lambda each: side_m(each.item), reverse=largest)
    for other in others:
        big, small = (target, other) if largest else (other, target)
        _require(clearly_larger(big.item, small.item, design), "the objects are too alike in size")
    return _into_bowl(target, abs(side_m(target.item) - side_m(others[0].item)))


def _by_reference(question: q.ByReference, scene: Placements, design: Design) -> ExpectedAnswer:
    references = [footprint(_named(name, scene)) for name in question.references]
    candidates = _called(question.category, scene)
    if not candidates:
        return _stay_still(f"there is no {question.category}")
    _require(len(candidates) == 2, f"{len(candidates)} objects could be called {question.category!r}")
    shapes = [footprint(each) for each in candidates]
    if question.relation == "between":
        first, second = (_off_segment(shape, *references) for shape in shapes)
        _require(
            min(first, second) <= design.margins.between_m, "neither candidate is between the references"
        )
        leads = [second - first]
    else:
        # People measure from centres or from edges, so both must agree.
        by_centre = [math.dist(shape.centre, references[0].centre) for shape in shapes]
        by_edge = [plane.edge_gap(shape, references[0]) for shape in shapes]
        sign = 1 if question.relation == "closest" else -1
        leads = [sign * (second - first) for first, second in (by_centre, by_edge)]
    margin_m = round(max(min(leads), -max(leads)), 9)
    _require(margin_m >= design.margins.distance_m, "the candidates' distances are too alike")
    return _into_bowl(candidates[0 if leads[0] > 0 else 1], margin_m)


def _off_segment(shape: Footprint, start: Footprint, end: Footprint) -> float:
    x, y = end.x_m - start.x_m, end.y_m - start.y_m
    along = ((shape.x_m - start.x_m) * x + (shape.y_m - start.y_m) * y) / (x * x + y * y)
    along = min(max(along, 0), 1)
    return round(math.dist(shape.centre, (start.x_m + along * x, start.y_m + along * y)), 9)


def _by_position(question: q.ByPosition, scene: Placements, design: Design) -> ExpectedAnswer:
    row = sorted(scene, key=lambda each: each.y_m, reverse=question.side == "left")
    margin_m = min(round(abs(one.y_m - other.y_m), 9) for one, other in pairwise(row))
    _require(margin_m >= design.margins.order_m, "neighbours in the row are too close to put in order")
    if question.position > len(row):
        return _stay_still(f"the row has only {len(row)} objects")
    return _into_bowl(row[question.position - 1], margin_m)


def _beside(question: q.PlaceBeside, scene: Placements, design: Design) -> ExpectedAnswer:
    target, reference = _named(question.target, scene), _named(question.reference, scene)
    moved, fixed = footprint(target), footprint(reference)
    least, most = design.criteria.edge_gap_m
    gap = plane.edge_gap(moved, fixed)
    # An object far off on the right side is "to the left" in everyday speech, so only the sector can refute.
    inside = _inside_sector_m(moved, fixed, question.direction, design) if question.direction else most - gap
    holds = round(min(inside, gap - least, most - gap), 9)
    if holds >= design.margins.relation_m:
        return _stay_still("the relation already holds", holds)
    _require(round(-inside, 9) >= design.margins.relation_m, "the relation neither clearly holds nor fails")
    others = [footprint(each) for each in scene if each is not target]
    spots = _spots_beside(moved, fixed, question.direction, design)
    _require(any(_can_put_down(spot, others, design.table) for spot in spots), "the goal has no free spot")
    side = {None: "beside", "front": "in front of", "behind": "behind"}.get(
        question.direction, f"to the {question.direction} of"
    )
    goal = goals.Beside(target=target.item.id, reference=reference.item.id, direction=question.direction)
    return ExpectedAnswer(goal, f"the {target.item.name} goes {side} the {reference.item.name}", -inside)


def _inside_sector_m(moved: Footprint, fixed: Footprint, direction: goals.Direction, design: Design) -> float:
    """The distance from the moved item's centre to the sector's nearer edge. Negative outside the sector."""
    off_deg = plane.angle_off_deg(moved.centre, fixed.centre, goals.DIRECTION_VECTORS[direction])
    spare_deg = min(max(design.criteria.sector_deg - off_deg, -90), 90)
    return math.dist(moved.centre, fixed.centre) * math.sin(math.radians(spare_deg))


def _spots_beside(
    moved: Footprint, fixed: Footprint, direction: goals.Direction | None, design: Design
) -> Iterator[Footprint]:
    """Places that meet the goal by the margin, without the item having to be turned."""
    least, most = design.criteria.edge_gap_m
    margin_m = design.margins.relation_m
    for side in [direction] if direction else goals.DIRECTION_VECTORS:
        x, y = goals.DIRECTION_VECTORS[side]
        for turn, gap in product((0, 0.4, -0.4), ((least + most) / 2, least + 1.5 * margin_m)):
            angle = math.atan2(y, x) + turn * math.radians(design.criteria.sector_deg)
            distance, excess = moved.radius_m + fixed.radius_m + gap, 0.0
            for _ in range(3):
                distance -= excess
                x_m, y_m = fixed.x_m + distance * math.cos(angle), fixed.y_m + distance * math.sin(angle)
                spot = moved._replace(x_m=x_m, y_m=y_m)
                excess = plane.edge_gap(spot, fixed) - gap
            if gap + excess <= most - margin_m and _inside_sector_m(spot, fixed, side, design) >= margin_m:
                yield spot


def _can_put_down(spot: Footprint, others: list[Footprint], table: Table) -> bool:
    return plane.is_free(spot, others, table) and plane.has_finger_room(spot, others, table)


def _count(count: int, named: Placement | None, scene: Placements, table: Table) -> ExpectedAnswer:
    change = count - sum(each.in_bowl for each in scene)
    if change == 0:
        return _stay_still(f"the bowl already holds {count}")
    eligible = [each for each in ([named] if named else scene) if each.in_bowl == (change < 0)]
    _require(abs(change) == 1 and bool(eligible), "moving one object cannot make the count")
    if change < 0:
        others = [footprint(each) for each in scene if not each.in_bowl]
        for each in eligible:
            spots = _spots_on_table(footprint(each), table)
            _require(any(_can_put_down(spot, others, table) for spot in spots), "the table has no free spot")
    what = f"the {named.item.name}" if named else "any one object"
    text = f"{what} goes {'into' if change > 0 else 'out of'} the bowl, which then holds {count}"
    return ExpectedAnswer(goals.BowlCount(count=count, target=named.item.id if named else None), text)


def _spots_on_table(moved: Footprint, table: Table) -> Iterator[Footprint]:
    nearest, furthest = table.reach_m
    for outward, sideways in product((0.5, 0.25, 0.75), range(-5, 6)):
        distance = nearest + outward * (furthest - nearest)
        angle = math.radians(table.max_bearing_deg * sideways / 6)
        yield moved._replace(x_m=distance * math.cos(angle), y_m=distance * math.sin(angle))
