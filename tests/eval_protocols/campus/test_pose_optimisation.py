"""Pose optimisation, against goals whose places it is never told."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.sim.splat.pose_optimisation.pictures import SearchScene
from proctor.sim.splat.pose_optimisation.search import MOST_RENDERS, SearchRegion, optimise_pose
from proctor.sim.splat.rendering import RenderedView
from proctor.sim.splat.scene.ground import Grid, Ground
from proctor.sim.splat.walking.area import WalkableArea
from proctor.sim.splat.walking.geometry import apart_m, moved, turn_deg, turned
from proctor.sim.splat.walking.viewing import Optics, Viewer
from tests.eval_protocols.campus.stops import goals_and_stops

pytestmark = pytest.mark.slow


def aligned(viewer, goal, stop, radius_m=6, turn_deg=45, **changes):
    around = replace(SearchScene.of(viewer), **changes)
    return optimise_pose(around, stop, viewer.pictures([goal])[0], radius_m=radius_m, turn_deg=turn_deg)


@pytest.fixture(scope="module")
def viewer(phone):
    return Viewer(phone)


@pytest.fixture(scope="module")
def pair(viewer):
    """A goal, and a stop 1.5 m behind it and 15 degrees off, with open ground between."""
    goals = (goal for goal, _ in goals_and_stops(viewer, 5, 10))
    pairs = ((goal, turned(moved(goal, goal.heading_deg + 180, 1.5), 15)) for goal in goals)
    return next(pair for pair in pairs if viewer.site.area.is_clear(*pair))


@pytest.mark.parametrize("scene", ["campus", "phone"])
def test_stops_within_2_m_and_20_degrees_come_to_the_goal(request, scene):
    viewer = Viewer(request.getfixturevalue(scene))
    pairs = goals_and_stops(viewer, seed=11, count=10)
    ends = [aligned(viewer, *pair) for pair in pairs]
    before_m = np.array([apart_m(*pair) for pair in pairs])
    after_m = np.array([apart_m(goal, end) for (goal, _), end in zip(pairs, ends, strict=True)])
    turns_deg = [turn_deg(g.heading_deg, end.heading_deg) for (g, _), end in zip(pairs, ends, strict=True)]
    assert (before_m > 0.5).sum() >= 8
    assert (after_m[before_m > 0.5] < 0.5).mean() >= 0.8
    assert np.median(after_m) < 0.02
    assert np.median(np.abs(turns_deg)) < 0.1
    assert (after_m <= before_m).all()
    assert all(map(viewer.site.area.holds, ends))


@pytest.mark.parametrize(
    "optics", [Optics(width=64, height=48), Optics(width=180, height=240, fov_deg=60, eye_height_m=1)]
)
def test_other_cameras(phone, pair, optics):
    assert apart_m(aligned(Viewer(phone, optics), *pair), pair[0]) < 0.1


def test_a_stop_that_is_far_or_faces_away_is_left_as_it_is(viewer, pair):
    pairs = [*goals_and_stops(viewer, 12, 4, ring_m=(7, 15), turn_deg=45), (pair[0], turned(pair[1], 180))]
    for goal, stop in pairs:
        rendered = []

        def render(place, rendered=rendered):
            rendered.append(place)
            return viewer.views([place])[0]

        assert aligned(viewer, goal, stop, render=render) == stop
        assert 1 <= len(rendered) <= MOST_RENDERS


def test_a_perfect_stop_is_left_as_it_is(viewer, pair):
    goal, _ = pair
    assert aligned(viewer, goal, goal) == goal
    end = aligned(viewer, goal, turned(goal, -30))
    assert apart_m(end, goal) == 0
    assert abs(turn_deg(end.heading_deg, goal.heading_deg)) < 0.1


def test_the_same_stop_comes_to_the_same_place(viewer, pair):
    assert aligned(viewer, *pair) == aligned(viewer, *pair) != pair[1]


def test_it_goes_where_the_picture_was_taken_only_within_its_bounds(viewer, pair):
    goal, stop = pair
    assert apart_m(aligned(viewer, goal, stop, radius_m=1.6, turn_deg=16), goal) < 0.02
    assert aligned(viewer, goal, stop, radius_m=1.4) == stop
    assert aligned(viewer, goal, stop, turn_deg=14) == stop


def test_it_does_not_cross_ground_that_cannot_be_walked(viewer, pair):
    goal, stop = pair
    ground = viewer.site.scene.ground
    from_goal_m = np.linalg.norm(ground.grid.centres_m() - (goal.x_m, goal.y_m), axis=2)
    moated = replace(ground, walkable=ground.walkable & (abs(from_goal_m - 0.8) > 0.2))
    assert aligned(viewer, goal, stop, ground=moated) == stop


def test_nothing_to_go_by_moves_nothing(viewer, pair):
    around, stop = SearchScene.of(viewer), pair[1]
    nothing = np.zeros((240, 320), np.float32)
    empty = replace(around, render=lambda _: RenderedView(np.dstack([nothing] * 3), nothing, nothing))
    black, noise = Image.new("RGB", (320, 240)), np.random.default_rng(0).bytes(320 * 240 * 3)
    for world in (around, empty):
        for image in (black, Image.frombytes("RGB", (320, 240), noise)):
            assert optimise_pose(world, stop, Picture.of(image), radius_m=3, turn_deg=30) == stop


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_admitted_is_within_bounds_and_can_be_walked_to(seed):
    rng, grid = np.random.default_rng(seed), Grid((-3.0, -4.0), (30, 24))
    walkable = np.pad(rng.random((28, 22)) < 0.62, 1)
    walkable[14:18, 10:14] = True
    ground, area = (
        Ground(grid, np.zeros(grid.shape, np.float32), walkable, walkable),
        WalkableArea(grid, walkable),
    )
    start = np.array([0.1, 0.05, 6.2])
    reach = SearchRegion(ground, start, radius_m=2.5, turn_rad=0.3)
    poses = start + rng.uniform(-1, 1, (200, 3)) * (3, 3, 0.4) - (0, 0, 2 * np.pi)
    admitted = [(pose, end) for pose in poses if (end := reach.admit(pose)) is not None]
    assert 10 < len(admitted) < 150
    for pose, end in admitted:
        assert np.linalg.norm(end - pose) < 0.125
        assert np.linalg.norm(end[:2] - start[:2]) <= 2.5
        assert abs(end[2] + 2 * np.pi - start[2]) <= 0.3
        assert area.route(Pose2D(x_m=0.1, y_m=0.05), Pose2D(x_m=end[0], y_m=end[1]))
