"""Up, ground height and walkable area, against truth that they never see."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from proctor.sim.splat.formats import load
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.levelling import estimate_up, find_core
from proctor.sim.splat.scene.traversability import find_traversability
from tests.shipped import SHARED_DATA, needs_shared_data
from tests.sim.splat.made_files import joined
from tests.sim.splat.phone_capture import phone_capture

BOX = SceneFrame(up=(0, 0, 1), origin=(0, 0, 0), low=(-7, -5, -4), high=(11, 5, 9), metres_per_unit=1)


def ground_of(gaussians, frame, captured=True):
    found = find_traversability(gaussians, frame, captured=captured)
    return found.ground(added=np.zeros_like(found.clear), removed=np.zeros_like(found.clear))


def levelled(gaussians, metres_per_unit):
    body = find_core(gaussians)
    up = estimate_up(body)
    frame = SceneFrame.around(body.points, up.direction, 30)
    return frame.model_copy(update={"metres_per_unit": metres_per_unit}), up.doubts


def block(x=(-6, 6), y=(-4, 4), z=0.0, spacing=0.1):
    sides = [
        np.arange(*side, spacing) + spacing / 2 if isinstance(side, tuple) else [side] for side in (x, y, z)
    ]
    return np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 3)


def scene(*blocks, scales=(0.06, 0.06, 0.06), opacity=0.9):
    means = np.concatenate(blocks, dtype=np.float32)
    each = (1, 0, 0, 0), scales, opacity, [(0, 0, 0)]
    return Gaussians(means, *(np.array([value], np.float32).repeat(len(means), axis=0) for value in each))


def walkable(ground, *places):
    return ground.walkable[ground.grid.cells(places)].tolist()


@pytest.mark.parametrize("seed", range(2))
def test_a_tilted_mis_scaled_phone_capture(seed):
    capture = phone_capture(seed)
    frame, doubts = levelled(capture.gaussians, 1 / capture.units_per_m)
    ground = ground_of(capture.gaussians, frame)
    figures = capture.figures(frame, ground)
    assert not doubts
    assert figures["up_deg"] < 1
    assert figures["height_rms_m"] < 0.02
    assert figures["height_worst_m"] < 0.08
    assert figures["precision"] > 0.98
    assert figures["recall"] > 0.98
    assert figures["trusted"] > 0.7
    places = capture.truth_on(frame, ground)[0]
    assert (
        capture.layout.clearance_m(places[ground.walkable]).min() > -0.2
    )  # Never far past the ground's edge.
    assert min(hole.distance_m(places[ground.trusted]).min() for hole in capture.holes) > 0.4
    assert (
        min(np.linalg.norm(places[ground.trusted] - cloud[:2], axis=1).min() for cloud in capture.clouds)
        > 0.7
    )


@pytest.mark.parametrize(
    ("profile", "passable"),
    [
        pytest.param(lambda x: 0.15 * (x > 2), True, id="kerb"),
        pytest.param(lambda x: 0.17 * ((x - 1) // 0.29).clip(0, 8), True, id="stairs"),
        pytest.param(lambda x: np.tan(np.radians(25)) * (x - 1).clip(0, 3), True, id="ramp"),
        pytest.param(lambda x: np.tan(np.radians(44)) * (x - 1).clip(0, 1.4), False, id="bank"),
        pytest.param(lambda x: 0.5 * (x > 2), False, id="ledge"),
        pytest.param(lambda x: -1.0 * (x > 2), False, id="drop"),
    ],
)
@pytest.mark.parametrize("captured", [False, True])
def test_changes_of_level(profile, passable, captured):
    points = block()
    points[:, 2] = profile(points[:, 0])
    ground = ground_of(scene(points), BOX, captured)
    assert walkable(ground, (-4, 0), (5, 0)) == [True, passable]
    assert ground.height_m[ground.grid.cells((5, 0))] == pytest.approx(profile(np.float64(5)), abs=0.02)


@pytest.mark.parametrize(
    ("thing", "passable"),
    [
        pytest.param(block(0.1, 0.1, (0, 3)), False, id="pole"),
        pytest.param(block((-1, 1), (-1, 1), 0.75), False, id="table top"),
        pytest.param(block(0.1, (-2, 2), 1.0), False, id="rail"),
        pytest.param(block(0.1, (0, 0.3), (1.4, 4)), False, id="hanging branch"),
        pytest.param(block((-3, 3), (-3, 3), (2.1, 2.4)), True, id="canopy"),
        pytest.param(block((-1, 1), (-1, 1), (0, 0.15)), True, id="long grass"),
        pytest.param(block((0, 0.3), (0, 0.3), (1.1, 1.4)), True, id="floater"),
        pytest.param(block((-1, 1), (-1, 1), -1.2), True, id="reflection under the ground"),
    ],
)
@pytest.mark.parametrize("captured", [False, True])
def test_things_at_body_height(thing, passable, captured):
    ground = ground_of(scene(block(), thing), BOX, captured)
    assert walkable(ground, (-4, 0), (0.1, 0.1)) == [True, passable]
    assert abs(ground.height_m[ground.walkable]).max() < 0.1


def blobs(count, low, high, scales, opacity):
    return scene(np.random.default_rng(count).uniform(low, high, (count, 3)), scales=scales, opacity=opacity)


@pytest.mark.parametrize("slope", [0, 0.2])
@pytest.mark.parametrize(
    "ground",
    [
        pytest.param(
            joined(
                scene(block(spacing=0.2), scales=(0.14, 0.14, 0.01)),
                blobs(600, (-6, -4, -1), (6, 4, -0.2), (0.39, 0.1, 0.03), 0.98),
            ),
            id="hidden under a yard",
        ),
        pytest.param(
            joined(
                blobs(600, (-6, -4, -0.01), (6, 4, 0.01), (0.1, 0.03, 0.005), 0.7),
                blobs(1500, (-6, -4, -1), (6, 4, 0.45), (0.6, 0.3, 0.15), 0.2),
            ),
            id="a road from a drone",
        ),
    ],
)
def test_the_floor_is_the_thin_sheet_among_large_gaussians(ground, slope):
    gaussians = joined(ground, scene(block(3.1, 0.1, (0, 3)), block((1, 5), (-2, 2), (2.6, 3), 0.2)))
    gaussians.means[:, 2] += slope * gaussians.means[:, 0]
    found, inner = ground_of(gaussians, BOX), block((-5, 5), (-3, 3), spacing=0.25)[:, :2]
    cells = found.grid.cells(inner)
    assert found.walkable[cells].mean() > 0.97
    assert np.percentile(abs(found.height_m[cells] - slope * inner[:, 0]), 95) < 0.1
    assert walkable(found, (3.1, 0.1), (2, 1)) == [False, True]  # The tree's trunk, and under its crown.


@pytest.mark.parametrize("turn_deg", range(0, 90, 15))
@pytest.mark.parametrize(("width_m", "passable"), [(0.8, True), (0.3, False)])
def test_a_doorway_at_any_angle(turn_deg, width_m, passable):
    turn = Rotation.from_euler("z", turn_deg, degrees=True)
    wall = block(0.07, (-3, 3), (0, 2.4), 0.05)
    wall = turn.apply(wall[(abs(wall[:, 1]) > width_m / 2) | (wall[:, 2] > 2)])
    gaussians = joined(scene(block((-2, 2), (-2, 2))), scene(wall, scales=(0.03, 0.03, 0.03)))
    assert all(walkable(ground_of(gaussians, BOX), *turn.apply([(-1, 0, 0), (1, 0, 0)])[:, :2])) == passable


def test_faint_haze_does_not_close_a_passage():
    haze = scene(block(0.1, (-4, 4), (0, 0.8)), scales=(0.09, 0.09, 0.09), opacity=0.08)
    assert walkable(ground_of(joined(scene(block()), haze), BOX), (-4, 0), (4, 0)) == [True, True]


def test_a_bed_is_not_floor_though_steps_lead_onto_it():
    points = block()
    steps = np.minimum(0.6, 0.2 * np.ceil((points[:, 0] + 1) / 0.3)) * (abs(points[:, 0]) < 1)
    points[:, 2] = steps * (abs(points[:, 1]) < 0.9)
    assert walkable(ground_of(scene(points), BOX), (-4, 0), (0.4, 0), (4, 0)) == [True, False, True]


def test_a_roof_that_is_wider_than_the_street_is_not_the_ground():
    ground = ground_of(scene(block((-6, -2)), block(-2.0, z=(0, 6)), block((-2, 10), z=6.0)), BOX)
    assert walkable(ground, (-4, 0), (4, 0)) == [True, False]


@pytest.mark.parametrize(
    ("spacing", "sigma", "opacity", "trusted"),
    [(0.4, 0.28, 0.9, True), (1, 0.7, 0.9, False), (0.1, 0.06, 0.3, False)],
    ids=["coarse", "blurred", "see-through"],
)
def test_ground_of_large_or_faint_gaussians(spacing, sigma, opacity, trusted):
    ground = ground_of(scene(block(spacing=spacing), scales=(sigma, sigma, 0.01), opacity=opacity), BOX)
    inner = ground.grid.cells(block((-4, 4), (-2, 2))[:, :2])
    assert ground.walkable[inner].all()
    assert (ground.trusted[inner] == trusted).all()


@pytest.mark.parametrize("height", [0.0, 20.0])
def test_a_scene_with_no_ground_has_nowhere_to_walk(height):
    assert not ground_of(scene(block(z=height, spacing=2)), BOX).walkable.any()


def test_bare_ground_leaves_the_sign_of_up_in_doubt():
    frame, (doubt,) = levelled(scene(block(spacing=0.2)[:, [0, 2, 1]]), 1)
    np.testing.assert_allclose(frame.up, (0, -1, 0), atol=1e-6)
    assert "underside" in doubt


def test_walls_larger_than_the_street_are_not_taken_for_the_ground():
    walls = [block(y=side, z=(0, 9), spacing=0.2) for side in (-3.0, 3.0)]
    frame, doubts = levelled(scene(block(y=(-3, 3), spacing=0.2), *walls), 1)
    assert frame.up[2] > 0.99
    assert not doubts


def test_a_subject_with_most_of_the_gaussians_does_not_hide_the_ground_around_it():
    statue = np.random.default_rng(0).normal(size=(9000, 3))
    statue *= 0.5 / np.linalg.norm(statue, axis=1, keepdims=True)
    frame, _ = levelled(scene(block(spacing=0.2), statue + np.array([0, 0, 0.5])), 1)
    assert frame.up[2] > 0.999
    np.testing.assert_allclose(frame.high[:2], (6, 4), atol=0.3)


@needs_shared_data
def test_a_trained_scene_of_a_robot_over_rough_ground():
    gaussians = load(SHARED_DATA / "splats/playbot/playbot-4.ply").gaussians
    frame, doubts = levelled(gaussians, 3)
    ground = ground_of(gaussians, frame)
    assert not doubts
    assert -frame.up[1] > np.cos(np.radians(2))
    assert walkable(ground, (0, 0), (2.2, -2.2), (-2.2, 2.2)) == [False, True, True]
