"""Pose optimisation on the campus and on a phone's capture, against no optimisation and a hill climb.

The method was tuned on seeds 0 and 1 of the stops, and on seed 0 of each scene. Give a count to run fewer.
"""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.refinement import RefinementSettings
from proctor.sim.splat.pose_optimisation.pictures import SearchScene
from proctor.sim.splat.pose_optimisation.search import MOST_RENDERS, optimise_pose
from proctor.sim.splat.scene.folder import PreparedScene
from proctor.sim.splat.source import FileSource
from proctor.sim.splat.walking.geometry import apart_m, moved, turned
from proctor.sim.splat.walking.site import Site, open_site
from proctor.sim.splat.walking.viewing import Viewer
from tests.eval_protocols.campus.stops import goals_and_stops
from tests.sim.splat.phone_capture import phone_capture
from tests.sim.splat.test_traversability import ground_of, levelled

type Method = Callable[[Viewer, Pose2D, Picture], Pose2D]

STOPS, SEED, SCENE_SEED = 200, 2026, 3
NEAR_M = 0.5
DEFAULTS = RefinementSettings()


def unchanged(viewer: Viewer, stop: Pose2D, goal: Picture) -> Pose2D:
    return stop


def ours(viewer: Viewer, stop: Pose2D, goal: Picture) -> Pose2D:
    return optimise_pose(
        SearchScene.of(viewer), stop, goal, radius_m=DEFAULTS.radius_m, turn_deg=DEFAULTS.turn_deg
    )


def hill_climb(viewer: Viewer, stop: Pose2D, goal: Picture) -> Pose2D:
    """Keeps any step that lessens the squared difference, with as many renders as ours may ever take."""
    wanted = np.asarray(goal.image(), np.float32) / 255

    def loss(place: Pose2D) -> float:
        return float(np.mean((viewer.views([place])[0].colour - wanted) ** 2))

    best, least, steps = stop, loss(stop), [8.0, 0.8, 0.8]
    for attempt in range(MOST_RENDERS - 1):
        axis = attempt % 3
        step = steps[axis]
        place = moved(best, best.heading_deg + 90 * axis, step) if axis else turned(best, step)
        if viewer.site.area.holds(place) and (found := loss(place)) < least:
            best, least = place, found
        else:
            steps[axis] *= -0.7
    return best


def phone_site() -> Site:
    capture = phone_capture(SCENE_SEED)
    frame, _ = levelled(capture.gaussians, 1 / capture.units_per_m)
    ground = ground_of(capture.gaussians, frame)
    return Site(PreparedScene(FileSource(Path("yard.ply"), "rub"), capture.gaussians, frame, ground))


def compare(viewer: Viewer, pairs: Sequence[tuple[Pose2D, Pose2D]], methods: dict[str, Method]) -> None:
    pictures = [viewer.pictures([goal])[0] for goal, _ in pairs]
    before_m = np.array([apart_m(*pair) for pair in pairs])
    for name, method in methods.items():
        start_s = time.process_time()
        ends = [method(viewer, stop, picture) for (_, stop), picture in zip(pairs, pictures, strict=True)]
        cpu_s = (time.process_time() - start_s) / len(pairs)
        after_m = np.array([apart_m(goal, end) for (goal, _), end in zip(pairs, ends, strict=True)])
        near = after_m < NEAR_M
        print(
            f"    {name:<11}{near.mean():7.1%} under {NEAR_M} m ({near[before_m > NEAR_M].mean():.1%} of "
            f"those that began farther), median {np.median(after_m):.3f} m, mean {after_m.mean():.3f} m, "
            f"{(after_m > before_m).sum()} made worse, {cpu_s:.2f} s of CPU a stop"
        )


def main(count: int) -> None:
    methods: dict[str, Method] = {"None": unchanged, "Ours": ours}
    fewer = max(1, count // 8)
    for name, site in (("Campus", open_site(f"campus:{SCENE_SEED}")), ("Phone capture", phone_site())):
        viewer = Viewer(site)
        print(f"{name}\n  {count} stops within 2 m and 20° (target 80%)")
        compare(viewer, goals_and_stops(viewer, SEED, count), {**methods, "Hill climb": hill_climb})
        for ring_m in ((2, 6), (6, 15)):
            print(f"  {fewer} stops from {ring_m[0]} to {ring_m[1]} m and within 45°")
            compare(viewer, goals_and_stops(viewer, SEED, fewer, ring_m, turn_deg=45), methods)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else STOPS)
