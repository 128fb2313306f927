"""The town's streets, shops and objects, as plain data.

A place is a complex number of metres from the south-west corner: east is real, and north imaginary.
"""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from proctor.sim.splat.campus.layout import CampusLayout, Point

type Side = Literal["left", "right"]

EDITION = 1
"""Increase it with any change to a seed's town, pictures or tasks, so that no study mixes two towns."""


def town_name(seed: int) -> str:
    return f"town-{seed}-edition-{EDITION}"


@dataclass(frozen=True)
class Segment:
    """A street between two junctions, in one direction."""

    start: complex
    end: complex
    name: str

    @property
    def length_m(self) -> float:
        return abs(self.end - self.start)

    @property
    def direction(self) -> complex:
        return (self.end - self.start) / self.length_m

    @property
    def street(self) -> frozenset[complex]:
        """Identifies the street, and is the same in both directions."""
        return frozenset((self.start, self.end))

    def at(self, along_m: float) -> complex:
        return self.start + along_m * self.direction

    def side_of(self, place: complex) -> Side:
        return "left" if ((place - self.start) / self.direction).imag > 0 else "right"

    def turn_deg(self, onto: "Segment") -> float:
        """The turn from this segment onto another. Left is positive."""
        return math.degrees(cmath.phase(onto.direction / self.direction))


@dataclass(frozen=True)
class Shop:
    """A named shop beside a street."""

    name: str
    front: complex
    """The middle of its front wall."""
    stop: complex
    """The place on the street in front of it."""


@dataclass(frozen=True)
class Town:
    """The street graph, shops and countable objects of one generated town."""

    seed: int
    layout: CampusLayout
    segments: tuple[Segment, ...]
    """A task's start index is an index into these."""
    shops: dict[frozenset[complex], tuple[Shop, ...]]
    """Each street's row, from left to right as seen from the street."""
    objects: dict[frozenset[complex], tuple[str, ...]]
    """What can be counted along each street: each thing's kind, in the plural."""

    @property
    def name(self) -> str:
        return town_name(self.seed)

    def place(self, point: Point) -> complex:
        """Converts a point of the campus layout, whose origin is its centre, to a place in the town."""
        return complex(*point) + self.layout.side_m / 2 * (1 + 1j)

    def point(self, place: complex) -> Point:
        centred = place - self.place((0, 0))
        return centred.real, centred.imag

    def reverse(self, segment: Segment) -> Segment:
        return next(other for other in self._leaving[segment.end] if other.end == segment.start)

    def exits(self, arrival: Segment) -> list[Segment]:
        """The segments that leave its end, except the way back.

        No turn is so sharp that Unity would drop it.
        """
        return [other for other in self._leaving[arrival.end] if other.end != arrival.start]

    def exit(self, arrival: Segment, turn_deg: float) -> Segment | None:
        """The exit that is clearly left (90), straight (0) or right (-90), if there is one."""
        return next((way for way in self.exits(arrival) if abs(arrival.turn_deg(way) - turn_deg) < 45), None)

    @cached_property
    def _leaving(self) -> dict[complex, list[Segment]]:
        leaving: dict[complex, list[Segment]] = {}
        for segment in self.segments:
            leaving.setdefault(segment.start, []).append(segment)
        return leaving
