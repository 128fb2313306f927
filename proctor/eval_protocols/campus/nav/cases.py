"""Samples starts and goals that fit a scene, at places where it is well reconstructed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.core.seeds import stream
from proctor.core.values import Frozen
from proctor.eval_protocols.campus.nav.settings import SHORTEST_CASE_M, CaseSettings
from proctor.sim.splat.walking.geometry import apart_m, bearing_deg, moved
from proctor.sim.splat.walking.site import Site
from proctor.sim.splat.walking.viewing import Viewer, ViewTest

_PAIRS_TO_MEASURE = 100
_LONG_ROUTE_QUANTILE = 0.9
_ROUNDING_M = 1e-3
_TRIES = 5000
_TRIES_FOR_A_DETOUR = 100
"""An open scene may have no detours. After this many tries, a straight route is accepted."""


class NavCase(Frozen):
    """One navigation problem: a start, a goal and the length of the shortest route between them."""

    start: Pose2D
    goal: Pose2D
    shortest_m: float


@dataclass(frozen=True)
class CaseMaker:
    """Samples navigation cases in one scene."""

    viewer: Viewer
    settings: CaseSettings
    view_test: ViewTest
    long_route_m: float
    """The longest route that a case may have. Few pairs of places in the scene are further apart."""

    @classmethod
    def fitted(cls, viewer: Viewer, settings: CaseSettings, view_test: ViewTest) -> Self:
        long_route_m = _long_route_m(viewer.site, max(*settings.route_m, *settings.matched_route_m))
        if long_route_m < SHORTEST_CASE_M + 1:
            raise ProctorError(
                f"The scene is too small: few of its routes are over {long_route_m:g} m, and navigation "
                f"needs {SHORTEST_CASE_M + 1:g} m. Check its scale and its walkable area on its map.png."
            )
        return cls(viewer, settings, view_test, long_route_m)

    def lengths_m(self, *, matched: bool) -> tuple[float, float]:
        """The range of route lengths: as configured, or shortened to fit the scene."""
        shortest_m, longest_m = self.settings.matched_route_m if matched else self.settings.route_m
        if longest_m <= self.long_route_m:
            return shortest_m, longest_m
        return max(SHORTEST_CASE_M, min(shortest_m, self.long_route_m / 2)), self.long_route_m

    def numbered(self, seed: int, number: int, *, matched: bool) -> NavCase:
        """The case with this number. It does not depend on how many cases the study has."""
        return self.draw(stream(seed, "matched case" if matched else "case", number), matched=matched)

    def draw(self, rng: np.random.Generator, *, matched: bool = False) -> NavCase:
        shortest_m, longest_m = self.lengths_m(matched=matched)
        for tried in range(_TRIES):
            case = self._propose(rng, rng.uniform(shortest_m, longest_m), longest_m)
            if not case or case.shortest_m < shortest_m:
                continue
            is_direct = (
                case.shortest_m < self.settings.matched_detour * apart_m(case.start, case.goal) - _ROUNDING_M
            )
            if not (matched and is_direct and tried < _TRIES_FOR_A_DETOUR) and self._looks_right(case):
                return case
        raise ProctorError(
            f"{_TRIES:,} tries found no start and goal, {shortest_m:g} to {longest_m:g} m apart, with well "
            "reconstructed views and something to know the goal by. Check the scene's map.png, or relax "
            "protocol.view_test, protocol.cases.goal_view_test or protocol.cases.least_goal_variety."
        )

    def _propose(self, rng: np.random.Generator, straight_m: float, longest_m: float) -> NavCase | None:
        site, settings = self.viewer.site, self.settings
        start = site.random_place(rng)
        goal = _facing(moved(start, rng.uniform(0, 360), straight_m), 0)
        if not site.is_trusted(goal) or apart_m(start, goal) < SHORTEST_CASE_M:
            return None
        onward_deg, (first, last) = bearing_deg(start, goal), rng.uniform(-1, 1, 2)
        shortest_m = round(site.area.distance_m(start, goal, longest_m + _ROUNDING_M), 3)
        if shortest_m > longest_m:
            return None
        return NavCase(
            start=_facing(start, onward_deg + first * settings.start_faces_within_deg),
            goal=_facing(goal, onward_deg + last * settings.goal_faces_within_deg),
            shortest_m=shortest_m,
        )

    def _looks_right(self, case: NavCase) -> bool:
        goal = self.viewer.surroundings(case.goal)
        return (
            goal.are_well_reconstructed(self.settings.goal_view_test, self.view_test)
            and self.viewer.is_well_reconstructed(case.start, self.view_test)
            and goal.have_variety(self.settings.least_goal_variety)
        )


def _long_route_m(site: Site, enough_m: float) -> float:
    """The length that few routes in the scene exceed.

    Routes across a large scene are slow to find. There, straight-line distances already show that it is large
    enough.
    """
    rng = stream("long routes")
    pairs = [(site.random_place(rng), site.random_place(rng)) for _ in range(_PAIRS_TO_MEASURE)]
    lengths_m = [apart_m(*pair) for pair in pairs]
    if np.quantile(lengths_m, _LONG_ROUTE_QUANTILE) < enough_m + 1:
        lengths_m = [site.area.distance_m(*pair) for pair in pairs]
    return float(np.quantile(lengths_m, _LONG_ROUTE_QUANTILE).round())


def _facing(place: Pose2D, heading_deg: float) -> Pose2D:
    """The place with this heading. It is rounded, so that floating-point error cannot change a plan."""
    return Pose2D(x_m=round(place.x_m, 2), y_m=round(place.y_m, 2), heading_deg=round(heading_deg) % 360)
