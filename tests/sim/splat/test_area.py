"""Motion and shortest routes, against hand calculations and a method that shares no code with them."""

import math
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

from proctor.eval_protocols.campus.nav.baselines import oracle_actions
from proctor.eval_protocols.campus.nav.env import CampusEnv
from proctor.sim.splat.scene.ground import Grid, largest_piece
from proctor.sim.splat.walking.actions import Action, carry_out
from proctor.sim.splat.walking.area import WalkableArea
from proctor.sim.splat.walking.geometry import apart_m
from tests.eval_protocols.campus.drawn import at, field, settings


@pytest.mark.parametrize(
    ("walls", "start", "goal", "metres"),
    [
        ([], (0, 0), (12, 5), 13),  # Eight directions would make this 14.07.
        ([(3, 5, -10, 4)], (0, 0), (8, 0), 5 + 2 + 5),
        ([(3, 5, -4, 10)], (0, 0), (17, 1), 5 + 2 + 13),
        ([(3, 4, -20, 4), (10, 11, -4, 20)], (0, 0), (14, 0), 5 + 1 + 10 + 1 + 5),
        ([(0, 4, 0, 4), (-5, 0, -5, 0)], (-3, 4), (4, -3), 7 + 7),  # The two touch at the origin.
    ],
)
def test_routes_worked_out_by_hand(walls, start, goal, metres):
    area = field(*walls)
    assert area.distance_m(at(*start), at(*goal)) == pytest.approx(metres, abs=2e-3)
    assert area.distance_m(at(*goal), at(*start)) == pytest.approx(metres, abs=2e-3)


def clutter(seed):
    rng = np.random.default_rng(seed)
    free = largest_piece(rng.random((12, 15)) > 0.28)
    cells = rng.permutation(np.argwhere(free))[:12, ::-1]
    return free, cells + rng.uniform(0.02, 0.98, cells.shape)


def by_clipping(free, points):
    """Clips every pair of corners against every blocked square, grown a little to close diagonal gaps."""
    blocked = np.argwhere(~np.pad(free, 1))[:, ::-1] - 1
    low, high = blocked - 1e-5, blocked + 1 + 1e-5
    corners = np.concatenate([blocked + 0.5 + 0.50002 * np.array([x, y]) for x in (-1, 1) for y in (-1, 1)])
    outside = ~((corners[:, None] > low) & (corners[:, None] < high)).all(axis=2).any(axis=1)
    nodes = np.r_[
        points, corners[outside & (corners > 0).all(axis=1) & (corners < free.shape[::-1]).all(axis=1)]
    ]
    lengths = np.zeros((len(nodes),) * 2)
    for index, node in enumerate(nodes):
        spans = nodes[:index] - node + 1e-12
        one, other = (low - node) / spans[:, None], (high - node) / spans[:, None]
        enters, leaves = (
            np.minimum(one, other).max(axis=2).clip(0),
            np.maximum(one, other).min(axis=2).clip(None, 1),
        )
        lengths[index, :index] = np.linalg.norm(spans, axis=1) * ~(enters < leaves).any(axis=1)
    return dijkstra(lengths, directed=False, indices=range(len(points)))[:, : len(points)]


@pytest.mark.parametrize("seed", range(4))
def test_routes_through_clutter_match_another_method(seed):
    free, points = clutter(seed)
    area, places = WalkableArea(Grid((3, -7), free.shape), free), [at(*p) for p in points * 0.25 + (3, -7)]
    ours = np.array([[area.distance_m(start, goal) for goal in places] for start in places])
    assert ours == pytest.approx(by_clipping(free, points) * 0.25, abs=5e-3)
    for goal, metres in zip(places, ours[0], strict=True):
        assert area.distance_m(places[0], goal, most_m=metres) == metres
        assert area.distance_m(places[0], goal, most_m=0.9 * metres) in (metres, math.inf)
    assert (ours > 1.1 * np.array([[apart_m(start, goal) for goal in places] for start in places])).any()


@pytest.mark.parametrize("seed", range(10))
def test_the_oracle_walks_any_route_without_touching_anything(seed):
    free, points = clutter(seed)
    area, actions = (
        WalkableArea(Grid((0, 0), free.shape), free),
        settings(actions={"widest_turn_deg": 45}).actions,
    )
    for start, goal in pairwise(at(*point, 70 * n % 360) for n, point in enumerate(points * 0.25)):
        env = CampusEnv(area, start)
        env.step(tuple(oracle_actions(area, area.route(start, goal), actions)))
        assert not any(done.blocked or done.action.amount > 45 for done in env.action_results)
        assert apart_m(env.place, goal) < 1e-9
        assert math.cos(math.radians(env.place.heading_deg - goal.heading_deg)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("action", "end"),
    [
        (Action("forward", 2), (1, 3, 90)),
        (Action("backward", 2), (1, -1, 90)),
        (Action("step_left", 2), (-1, 1, 90)),
        (Action("step_right", 2), (3, 1, 90)),
        (Action("turn_left", 30), (1, 1, 120)),
        (Action("turn_right", 100), (1, 1, 350)),
        (Action("stop"), (1, 1, 90)),
    ],
)
def test_each_action_of_a_body_that_faces_north(action, end):
    place, blocked = carry_out(field(), at(1, 1, 90), action)
    assert (place.x_m, place.y_m, place.heading_deg, blocked) == pytest.approx((*end, False))


def test_a_step_ends_at_a_thin_wall_and_does_not_slide():
    area = field((1, 1.25, -10, 10))
    place, blocked = area.advance(at(0, 0), 45, 3)
    assert blocked
    assert place.x_m == pytest.approx(place.y_m)
    assert 0.98 < place.x_m < 1
    assert apart_m(area.advance(place, 45, 3)[0], place) < 1e-9
    assert not area.advance(place, 90, 3)[1]


def test_a_body_never_leaves_the_area():
    free, points = clutter(0)
    area, rng, place = (
        WalkableArea(Grid((0, 0), free.shape), free),
        np.random.default_rng(0),
        at(*points[0] * 0.25),
    )
    for _ in range(1000):
        before, (place, _) = place, area.advance(place, 15 * rng.integers(24), rng.choice([0.25, 1, 100]))
        columns, rows = (4 * np.linspace((before.x_m, before.y_m), (place.x_m, place.y_m), 32)).astype(int).T
        assert free[rows, columns].all()
