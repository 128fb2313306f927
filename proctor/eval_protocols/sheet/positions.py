"""Drawing start positions: seeded, well spread after any number of trials, and with no overlap."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from proctor.core import mat
from proctor.core.errors import ProctorError
from proctor.core.footprints import Footprint, apart
from proctor.core.seeds import stream
from proctor.core.tabletop import START_POSITION, Item, Placement, TwinModel
from proctor.eval_protocols.sheet.regions import Span, StartRegion
from proctor.sim.tabletop.shapes import COLOURS

type Layout = tuple[Placement, ...]

# Users repeat a study's positions by giving its seed and regions again, so these must never change.
_CANDIDATES = 32
_REMEMBERED = 256
_TRIES = 100
_GAP_CM = 1
_STEP_CM, _STEP_DEG = 0.5, 5

(_BASE_X_M, _BASE_Y_M), (_BASE_LENGTH_M, _BASE_WIDTH_M) = np.mean(mat.BASE_M, 0), np.ptp(mat.BASE_M, 0)
_BASE = Footprint(_BASE_X_M, _BASE_Y_M, 0, _BASE_LENGTH_M, _BASE_WIDTH_M)

_PALETTE = ("red", "blue", "green", "yellow", "purple", "orange", "pink", "brown")
_ROUND_SHAPES = {
    "ball": "tape_ball",
    "bottle": "jar",
    "jar": "jar",
    "bowl": "cup",
    "cup": "cup",
    "mug": "cup",
}


def layouts(regions: Sequence[StartRegion], seed: int, purpose: str) -> Iterator[Layout]:
    """Every object's place in the first trial, the second and so on, for ever.

    A layout depends only on those before it, so a longer study begins with the layouts of a shorter one.
    """
    samplers = [
        _RegionSampler(region, _item(region, index), stream(seed, "start positions", purpose, region.id))
        for index, region in enumerate(regions)
    ]
    samplers.sort(key=lambda sampler: sampler.freedom)
    while True:
        yield _next_layout(samplers)


def position_tags(number: int, layout: Layout, regions: Sequence[StartRegion]) -> dict[str, str]:
    """A layout as columns of plan.csv."""
    tags = {START_POSITION: str(number)}
    for placed, region in zip(layout, regions, strict=True):
        cell = mat.cell((placed.x_m, placed.y_m))
        tags |= {
            f"{placed.item.id}_cell": cell if cell.isalnum() else "",
            f"{placed.item.id}_ahead_cm": f"{100 * placed.x_m:g}",
            f"{placed.item.id}_left_cm": f"{100 * placed.y_m:g}",
            f"{placed.item.id}_turn_deg": f"{placed.yaw_deg:g}",
        }
        halves = (
            _half(region.ahead_cm, placed.x_m, "near", "far"),
            _half(region.left_cm, placed.y_m, "right", "left"),
        )
        tags |= dict.fromkeys(quarter_tags([region]), " ".join(filter(None, halves)))
    return tags


def quarter_tags(regions: Iterable[StartRegion]) -> list[str]:
    """The tags that say which quarter of its region each object is in, unless its place is fixed."""
    moving = (r for r in regions if r.ahead_cm[0] < r.ahead_cm[1] or r.left_cm[0] < r.left_cm[1])
    return list(dict.fromkeys(f"{region.id}_start" for region in moving))


def _half(span: Span, centre_m: float, lower: str, upper: str) -> str:
    return "" if span[0] == span[1] else lower if round(100 * centre_m, 2) < sum(span) / 2 else upper


class _RegionSampler:
    """Proposes places for one object, as points of the unit cube: ahead, left and turn.

    Of some random points, it prefers the one that adds least to the wrap-around discrepancy of those used so
    far. That measure favours no part of the cube, so each trial's place is still uniform over the region.
    """

    def __init__(self, region: StartRegion, item: Item, rng: np.random.Generator) -> None:
        self.region, self.item, self._rng = region, item, rng
        spans = (region.ahead_cm, region.left_cm, region.turn_deg)
        self._varies = np.array([low < high for low, high in spans])
        self._used = np.empty((0, 3))
        low_deg, high_deg = region.turn_deg
        turns = [*np.arange(low_deg, high_deg, _STEP_DEG), high_deg]
        self._turns_deg = [round(float(turn), 1) for turn in turns[: 360 // _STEP_DEG]]
        for turn_deg in self._turns_deg:
            self._refuse_too_small_a_region(turn_deg)

    @property
    def freedom(self) -> float:
        """How much room the object has. The one with least is placed first."""
        spans = (self.region.ahead_cm, self.region.left_cm)
        return math.prod(high - low + 1 for low, high in spans) / math.prod(self.region.size_cm[:2])

    def propose(self, obstacles: Sequence[Footprint], spread: bool) -> tuple[NDArray[np.float64], Footprint]:
        """A point and its footprint, clear of the obstacles if any candidate is."""
        points = self._rng.random((_CANDIDATES, 3))
        if spread:
            offsets = np.abs(points[:, None] - self._used)[..., self._varies]
            crowding = (1.5 - offsets * (1 - offsets)).prod(axis=2).sum(axis=1)
            points = points[np.argsort(crowding, kind="stable")]
        for point in points:
            if _is_clear(shape := self._footprint(point), obstacles):
                break
        return point, shape

    def use(self, point: NDArray[np.float64]) -> None:
        self._used = np.vstack([self._used, point])[-_REMEMBERED:]

    def _footprint(self, point: NDArray[np.float64]) -> Footprint:
        turn_deg = self._turns_deg[int(point[2] * len(self._turns_deg))]
        deep_cm, wide_cm = self._extent_cm(turn_deg)
        ahead_cm = _centre_cm(self.region.ahead_cm, deep_cm, point[0])
        left_cm = _centre_cm(self.region.left_cm, wide_cm, point[1])
        return Footprint(round(ahead_cm / 100, 4), round(left_cm / 100, 4), turn_deg, *self.item.size_m[:2])

    def _extent_cm(self, turn_deg: float) -> tuple[float, float]:
        """The room that the turned object takes, ahead and sideways."""
        length_cm, width_cm, _ = self.region.size_cm
        cos, sin = abs(math.cos(math.radians(turn_deg))), abs(math.sin(math.radians(turn_deg)))
        return round(length_cm * cos + width_cm * sin, 6), round(length_cm * sin + width_cm * cos, 6)

    def _refuse_too_small_a_region(self, turn_deg: float) -> None:
        spans = {"deep": self.region.ahead_cm, "wide": self.region.left_cm}
        for (way, (low, high)), needed_cm in zip(spans.items(), self._extent_cm(turn_deg), strict=True):
            if 0 < round(high - low, 6) < needed_cm:
                turned = f" when turned by {turn_deg:g} degrees" if turn_deg else ""
                raise ProctorError(
                    f"In the start positions '{self.region}', the region is {high - low:g} cm {way} and the "
                    f"object needs {math.ceil(10 * needed_cm) / 10:g} cm{turned}. Enlarge the region, or "
                    "correct the object's size."
                )


def _next_layout(samplers: Sequence[_RegionSampler]) -> Layout:
    for attempt in count():
        points, shapes = [], [_BASE]
        for sampler in samplers:
            # The best-spread place of one object may leave no room for another, so later tries take any.
            point, shape = sampler.propose(shapes, spread=attempt < 3)
            if not _is_clear(shape, shapes):
                if attempt == _TRIES:
                    raise _no_room(sampler.region, shape, [s.region.name for s in samplers], shapes)
                break
            points.append(point)
            shapes.append(shape)
        else:
            break
    placed = []
    for sampler, point, shape in zip(samplers, points, shapes[1:], strict=True):
        sampler.use(point)
        placed.append(Placement(item=sampler.item, x_m=shape.x_m, y_m=shape.y_m, yaw_deg=shape.yaw_deg))
    return tuple(sorted(placed, key=lambda placement: placement.item.id))


def _no_room(
    region: StartRegion, shape: Footprint, names: Sequence[str], shapes: Sequence[Footprint]
) -> ProctorError:
    others = zip(["the robot's base", *names], shapes, strict=False)
    in_the_way = " and ".join(name for name, other in others if not _is_clear(shape, [other]))
    return ProctorError(
        f"The start positions '{region}' leave too little room to keep {_GAP_CM} cm from {in_the_way}. "
        "Enlarge or move a region, or correct the objects' sizes."
    )


def _is_clear(shape: Footprint, obstacles: Sequence[Footprint]) -> bool:
    return all(apart(shape, other, _GAP_CM / 100) for other in obstacles)


def _centre_cm(span: Span, extent_cm: float, fraction: float) -> float:
    """A centre that keeps the object within the span, in steps that a person can measure with a ruler."""
    first = math.ceil(round((span[0] + extent_cm / 2) / _STEP_CM, 6))
    last = math.floor(round((span[1] - extent_cm / 2) / _STEP_CM, 6))
    return sum(span) / 2 if last < first else _STEP_CM * (first + int(fraction * (last - first + 1)))


def _item(region: StartRegion, index: int) -> Item:
    """The object, with a stand-in for the twin and the drawing that follows the words of its name."""
    words = region.id.split("_")
    length_cm, width_cm, height_cm = region.size_cm
    colour = next((word for word in words if word in COLOURS), _PALETTE[index % len(_PALETTE)])
    # The page does not show which way a round object faces.
    is_round = length_cm == width_cm and region.turn_deg == (0, 0)
    noun = next((word for word in reversed(words) if not word.isdecimal()), "")
    shape = _ROUND_SHAPES.get(noun, "block") if is_round else "block"
    return Item(
        id=region.id,
        name=region.name,
        category="object",
        size_m=(round(length_cm / 100, 4), round(width_cm / 100, 4), round(height_cm / 100, 4)),
        twin=TwinModel(shape=shape, colours=(colour,)),
    )
