import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from proctor.sim.tabletop.bodies import ItemBody, gap_m
from tests.sim.tabletop.bench import ITEMS

ROTATIONS = Rotation.random(20, rng=np.random.default_rng(0))


def body(item_id, x_m, rotation=None):
    quaternion = (rotation or Rotation.identity()).as_quat(scalar_first=True)
    return ItemBody.at(ITEMS[item_id], np.array([x_m, 0, 0, *quaternion]))


def test_a_pose_is_read_as_scipy_reads_it():
    for rotation in ROTATIONS:
        np.testing.assert_allclose(body("red_block", 0, rotation).axes, rotation.as_matrix(), atol=1e-12)


def test_the_gap_to_a_ball_does_not_depend_on_how_it_has_rolled():
    for rotation in ROTATIONS:
        gap = gap_m(body("juggling_ball", 0.1, rotation), body("red_block", 0))
        assert gap == pytest.approx(0.1 - 0.045 / 2 - 0.03 / 2)


def test_a_toppled_item_has_the_footprint_of_its_side():
    jar = body("spice_container_a", 0.1, Rotation.from_euler("y", 90, degrees=True))
    assert gap_m(jar, body("red_block", 0)) == pytest.approx(0.1 - 0.055 / 2 - 0.03 / 2)


def test_an_upright_jar_is_round_and_a_toppled_one_is_not():
    assert body("spice_container_a", 0.1).is_round is True
    assert body("spice_container_a", 0.1, Rotation.from_euler("y", 90, degrees=True)).is_round is False
