"""The metrics and the failure mode of a finished navigation episode."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.nav.env import CampusEnv
from proctor.eval_protocols.campus.nav.settings import NEAR_M, WIDE_M, JudgingSettings
from proctor.sim.splat.walking.actions import STEPS_DEG
from proctor.sim.splat.walking.geometry import apart_m, bearing_deg, heading_deg, length_m, moved, turn_deg

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import WalkableArea

_SAMPLE_M = 0.02
_LAST_STEPS = 10
_DECIMALS = 9
"""Metrics are rounded to this, so that floating-point error cannot keep an exact arrival from reading 0."""


@dataclass(frozen=True)
class NavMetrics:
    """Computes success, SPL, distance to the goal and the other metrics for episodes with one goal."""

    area: "WalkableArea"
    goal: Pose2D
    judging: JudgingSettings

    def to_goal_m(self, place: Pose2D) -> float:
        if self.judging.distance == "straight":
            return apart_m(place, self.goal)
        return self.area.distance_m(place, self.goal)

    def measure(self, env: CampusEnv) -> dict[str, float]:
        results = env.action_results
        path = [env.start, *(place for each in results for place in each.path[1:])]
        shortest_m, walked_m = self.area.distance_m(env.start, self.goal), length_m(path)
        near, wide, left_m = self._score_at(env.place, stopped=env.stopped)
        closest_m, efficiency = self._closest_m(path, left_m), shortest_m / max(shortest_m, walked_m)
        metrics = {
            "success": near,
            "sr_5": wide,
            "osr_2_5": float(closest_m < NEAR_M),
            "osr_5": float(closest_m < WIDE_M),
            "spl_2_5": near * efficiency,
            "spl_5": wide * efficiency,
            "dtg_m": left_m,
            "progress": 1 - left_m / self.to_goal_m(env.start),
            "trajectory_m": walked_m,
            "calls": len(env.calls),
            "actions": len(results),
            "collisions": sum(each.blocked for each in results),
        }
        return {name: round(value, _DECIMALS) for name, value in metrics.items()}

    def succeeds(self, env: CampusEnv) -> bool:
        return bool(self._score_at(env.place, stopped=env.stopped)[0])

    def measure_refined(self, env: CampusEnv, refined: Pose2D) -> dict[str, float]:
        near, wide, left_m = self._score_at(refined, stopped=env.stopped)
        return {"success_refined": near, "sr_5_refined": wide, "dtg_refined_m": left_m}

    def _score_at(self, place: Pose2D, *, stopped: bool) -> tuple[float, float, float]:
        """Success at each radius, and the distance to the goal, for an episode that ends at this pose."""
        left_m, off_deg = self.to_goal_m(place), turn_deg(heading_deg(place), heading_deg(self.goal))
        counts = stopped and abs(off_deg) <= self.judging.heading_within_deg
        return float(counts and left_m < NEAR_M), float(counts and left_m < WIDE_M), round(left_m, _DECIMALS)

    def _closest_m(self, path: list[Pose2D], left_m: float) -> float:
        """The closest approach to the goal anywhere on the path, even mid-step. It is capped at `WIDE_M`."""
        closest_m = min(left_m, WIDE_M)
        for start, end in pairwise(path):
            leg_m, onward_deg = apart_m(start, end), bearing_deg(start, end)
            off = math.radians(bearing_deg(start, self.goal) - onward_deg)
            nearest_along_m = min(max(apart_m(start, self.goal) * math.cos(off), 0), leg_m)
            # No route is shorter than the straight line, so the search can end once that is no better.
            samples_m = [nearest_along_m, leg_m, *np.arange(0, leg_m, _SAMPLE_M).tolist()]
            for along_m in sorted(samples_m, key=lambda along_m: abs(along_m - nearest_along_m)):
                place = moved(start, onward_deg, along_m)
                if apart_m(place, self.goal) >= closest_m:
                    break
                if self.area.holds(place):
                    closest_m = min(closest_m, self.to_goal_m(place))
        return closest_m


def failure_mode(env: CampusEnv, metrics: dict[str, float]) -> str:
    """The first failure mode that applies, or empty for a success."""
    stopped, left_m = env.stopped, metrics["dtg_m"]
    last_steps = [result for result in env.action_results if result.action.name in STEPS_DEG][-_LAST_STEPS:]
    modes = {
        "": metrics["success"],
        "wrong_heading": stopped and left_m < NEAR_M,
        "unparseable": not stopped and 2 * sum(not call for call in env.calls) > len(env.calls),
        "missed_stop": metrics["osr_2_5"],
        "near_miss": stopped and left_m < WIDE_M,
        "stuck": 2 * sum(result.blocked for result in last_steps) > _LAST_STEPS,
        "wrong_way": metrics["progress"] < 0,
        "stopped_early": stopped,
        "ran_out": True,
    }
    return next(mode for mode, applies in modes.items() if applies)
