import numpy as np
import pytest
from matplotlib.path import Path
from scipy.spatial.distance import cdist

from proctor.core import footprints as plane
from proctor.core.footprints import Footprint
from proctor.core.tabletop import Bowl, Table

BOWL = Bowl(x_m=0, y_m=-0.2, radius_m=0.1, floor_radius_m=0.08, height_m=0.03)
TABLE = Table(
    bowl=BOWL, reach_m=(0.1, 0.3), max_bearing_deg=45, gap_m=0.01, finger_room_m=0.02, max_grip_m=0.06
)


def outline(shape):
    """Built by complex rotation, not by the code under test."""
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j])
    corners = corners.real * shape.length_m / 2 + 1j * corners.imag * shape.width_m / 2
    corners = corners * np.exp(1j * np.radians(shape.yaw_deg)) + complex(shape.x_m, shape.y_m)
    points = np.linspace(corners[:-1], corners[1:], 100).T.ravel()
    return np.column_stack([points.real, points.imag])


def test_edge_gap_agrees_with_the_distance_between_sampled_outlines():
    rng, overlapping = np.random.default_rng(0), 0
    for _ in range(300):
        first, second = (
            Footprint(*rng.uniform(-0.07, 0.07, 2), rng.uniform(-180, 180), *rng.uniform(0.005, 0.12, 2))
            for _ in range(2)
        )
        one, other = outline(first), outline(second)
        overlap = Path(one).contains_points(other).any() or Path(other).contains_points(one).any()
        overlapping += overlap
        expected = 0 if overlap else cdist(one, other).min()
        assert plane.edge_gap(first, second) == pytest.approx(expected, abs=7e-4)
        assert plane.apart(first, second, 0.02) == (plane.edge_gap(first, second) >= 0.02)
    assert 50 < overlapping < 250


def test_crossed_pens_overlap_though_no_corner_is_inside_the_other():
    assert not plane.apart(Footprint(0, 0, 0, 0.1, 0.01), Footprint(0, 0, 90, 0.1, 0.01))


def test_finger_room_lies_across_the_width():
    block = Footprint(0.2, 0, 0, 0.03, 0.03)
    assert plane.has_finger_room(block, [block._replace(x_m=0.24)], TABLE)
    assert not plane.has_finger_room(block, [block._replace(y_m=0.04)], TABLE)


@pytest.mark.parametrize(("y_m", "room"), [(-0.2, True), (-0.15, False), (-0.07, False), (-0.06, True)])
def test_the_jaws_must_miss_the_bowls_wall_from_either_side(y_m, room):
    assert plane.has_finger_room(Footprint(0, y_m, 0, 0.03, 0.03), [], TABLE) == room


def test_the_bowl():
    pen = Footprint(0, -0.2, 0, 0.1, 0.01)
    assert plane.on_bowl_floor(pen, BOWL)
    assert not plane.on_bowl_floor(pen._replace(x_m=0.04), BOWL)
    assert plane.over_bowl((0.09, -0.2), BOWL)
    assert not plane.over_bowl((0.11, -0.2), BOWL)
    assert plane.bowl_gap(pen._replace(x_m=0.2), BOWL) == 0.05


@pytest.mark.parametrize(
    ("point", "reached"), [((0.3, 0), True), ((0.1, 0.1), True), ((0.09, 0), False), ((0.1, -0.11), False)]
)
def test_reach_includes_its_limits(point, reached):
    assert plane.in_reach(point, TABLE) == reached


def test_angle_off_a_direction():
    assert [plane.angle_off_deg(point, (1, 1), (0, 1)) for point in ((1, 2), (2, 2), (0, 2), (1, 0))] == [
        0,
        45,
        45,
        180,
    ]
