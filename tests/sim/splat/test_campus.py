"""The embedded campus, and the ground that is derived from its Gaussians alone."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import proctor
from proctor.sim.splat.campus.building import SKY
from proctor.sim.splat.campus.layout import PATH_WIDTH_M
from proctor.sim.splat.campus.planning import plan_campus
from proctor.sim.splat.scene.folder import load_scene
from proctor.sim.splat.scene.levelling import estimate_up, find_core
from proctor.sim.splat.source import CampusSource, FileSource, source_of
from tests.sim.splat.phone_capture import Capture


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    loaded = CampusSource(0).load()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CampusSource, "load", lambda source: {0: loaded}[source.seed])  # Generated only once.
        patch.setattr("proctor.api.splat_prepare.draw_preview_map", lambda *_: Figure((1, 1)))
        patch.setattr("proctor.sim.splat.scene.overhead._LONGER_SIDE_PX", 100)
        yield load_scene(proctor.prepare_splat("campus", out=tmp_path_factory.mktemp("campus")).folder)


def along_paths(layout):
    starts, ends = np.array(layout.junctions)[np.array(layout.paths).T]
    return np.linspace(starts, ends, 60).reshape(-1, 2)


@pytest.mark.parametrize("seed", range(3))
def test_landmarks_differ_and_paths_are_clear_and_slope_gently(seed):
    layout = plan_campus(seed)
    assert layout.side_m >= 150
    assert (
        len({mark.name for mark in layout.landmarks}) == len({mark.looks for mark in layout.landmarks}) == 16
    )
    assert layout.clearance_m(along_paths(layout)).min() > PATH_WIDTH_M / 2
    assert 2 < np.ptp(layout.height_m(along_paths(layout))) < 10


def test_a_seed_decides_the_layout_and_a_larger_one_repeats_no_name():
    assert plan_campus(1, 80) == plan_campus(1, 80)
    assert plan_campus(1, 80).junctions != plan_campus(2, 80).junctions
    assert len({mark.name for mark in plan_campus(0, 200).landmarks}) == 25


def test_the_name_is_told_from_a_file():
    assert [source_of(name) for name in ("campus", "Campus:7")] == [CampusSource(0), CampusSource(7)]
    assert all(isinstance(source_of(name), FileSource) for name in ("./campus", "campus.ply"))
    with pytest.raises(proctor.ProctorError, match="such as campus:7"):
        source_of("campus:seven")


@pytest.mark.slow
def test_edition_1_of_the_campus_is_unchanged(campus):
    """If this fails, raise the edition, or folders that users have prepared will no longer fit."""
    assert campus.source.fingerprint() == "campus-edition-1:0"
    assert len(campus.gaussians) == pytest.approx(1_518_109, abs=50)
    np.testing.assert_allclose(
        campus.gaussians.means.mean(axis=0, dtype=float), (0.411, 1.05, 2.251), atol=0.003
    )


@pytest.mark.slow
def test_derived_ground_matches_the_layout(campus):
    layout, ground = plan_campus(), campus.ground
    figures = Capture(campus.gaussians, layout, body_radius_m=0.25).figures(campus.frame, ground)
    assert figures["precision"] > 0.999
    assert figures["recall"] > 0.96
    assert figures["height_worst_m"] < 0.04
    assert figures["trusted"] > 0.99
    # The world is the layout's own frame, so its paths can be looked up directly.
    assert ground.walkable[ground.grid.cells(along_paths(layout))].all()


@pytest.mark.slow
def test_up_could_have_been_estimated(campus):
    up = estimate_up(find_core(campus.gaussians))
    assert up.direction[2] > np.cos(np.radians(0.2))
    assert not up.doubts


@pytest.mark.slow
def test_a_landmark_looks_as_it_is_described(campus):
    layout = plan_campus()
    (globe,) = (mark.centre for mark in layout.landmarks if mark.name == "Golden Globe")
    target = np.array([*globe, layout.height_m(globe) + 3.9])
    pixels = proctor.render_splat("campus", eye=target - (0, 7, 2.4), target=target, size=(32, 32)).pixels
    red, green, blue = pixels[16, 16]
    assert red > green > 2 * int(blue)
    np.testing.assert_allclose(pixels[0, 16] / 255, SKY, atol=0.01)
