import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from proctor import ProctorError
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.gaussians import SH_DC, Gaussians
from proctor.sim.splat.rendering import check_device, cpu, open_renderer
from proctor.sim.splat.rendering.raster import frame, tiles, tree
from proctor.sim.splat.rendering.views import HALF_A_LEVEL
from tests.sim.splat.gsplat_on_cpu import reference_views
from tests.sim.splat.made_files import random_scene

pytestmark = pytest.mark.slow  # Whichever runs first compiles the rasteriser.

SKY = (0.3, 0.5, 0.9)
OUTSIDE = PinholeCamera.look_at((1.2, -0.7, -2.5), (0, 0, 0), (0.1, -1, 0), fov_y_deg=50, size=(101, 58))
INSIDE = PinholeCamera.look_at((0.1, 0.2, -0.3), (1, 0, 1), (0, -1, 0), fov_y_deg=100, size=(67, 45))
PARALLEL = PinholeCamera.parallel((1, -3, 0.5), (0, 0, 0), (0, 0, 1), px_per_unit=90, size=(35, 270))
AHEAD = PinholeCamera.look_at((0, 0, 0), (0, 0, 1), (0, -1, 0), fov_y_deg=90, size=(41, 41))


def draw(scene, camera, background=(0, 0, 0)):
    return open_renderer(scene).render([camera], background)[0]


def balls(means, scale, opacity, colours):
    count = len(means)
    sh = (np.broadcast_to(colours, (count, 3))[:, None] - 0.5) / SH_DC
    arrays = means, [[1, 0, 0, 0]] * count, np.full((count, 3), scale), np.full(count, opacity), sh
    return Gaussians(*(np.array(array, np.float32) for array in arrays))


def assert_same_picture(view, expected, tolerance=2e-4):
    """Rounding may tip a rare pixel over one of the two cut-offs."""
    assert expected.alpha.max() > 0.5
    for name in ("colour", "alpha", "depth"):
        wanted = getattr(expected, name)
        errors = abs(getattr(view, name) - wanted) / np.maximum(1, wanted)
        assert np.quantile(errors, 0.995) < tolerance, name
    assert abs(view.colour - expected.colour).max() < 0.02


def assert_same_bits(view, other):
    for name in ("colour", "alpha", "depth"):
        np.testing.assert_array_equal(getattr(view, name), getattr(other, name))


@pytest.mark.parametrize("degree", range(5))
def test_colour_agrees_with_gsplat_at_every_sh_degree(degree):
    scene = random_scene(300, degree, seed=degree)
    assert_same_picture(draw(scene, OUTSIDE), *reference_views(scene, [OUTSIDE]))


@pytest.mark.parametrize("antialiased", [False, True])
def test_projection_and_background_agree_with_gsplat(antialiased):
    scene = replace(random_scene(900, 1, log_scales=(-7, -1)), antialiased=antialiased)
    cameras = [OUTSIDE, INSIDE, PARALLEL, replace(OUTSIDE, near=2.4, far=3.1)]
    views = open_renderer(scene).render(cameras, SKY)
    for view, expected in zip(views, reference_views(scene, cameras, SKY), strict=True):
        assert_same_picture(view, expected)


@pytest.mark.parametrize("seed", range(4))
def test_culling_loses_nothing_in_a_crowded_scene(seed):
    rng = np.random.default_rng(seed)
    scene = random_scene(5000, seed=seed, spread=6, log_scales=(-3, -0.2))
    scene = replace(scene, opacities=np.minimum(1, 2 * scene.opacities))
    camera = PinholeCamera.look_at(*rng.uniform(-6, 6, (3, 3)), fov_y_deg=rng.uniform(20, 110), size=(80, 40))
    assert_same_picture(draw(scene, camera), *reference_views(scene, [camera]))


@pytest.mark.parametrize("count", [30, 700])
def test_equal_depths_are_drawn_in_the_order_of_the_file(count):
    rng = np.random.default_rng(0)
    wall = balls(np.c_[rng.uniform(-1, 1, (count, 2)), np.full(count, 2)], 0.15, 0.9, rng.random((count, 3)))
    assert_same_picture(draw(wall, AHEAD), *reference_views(wall, [AHEAD]))


def test_one_gaussian_worked_by_hand():
    view = draw(balls([[0, 0, 2]], 0.2, 1, (1, 0.5, -3)), AHEAD, SKY)
    variance_px2 = (0.2 * 20.5 / 2) ** 2 + 0.3
    assert view.alpha[20, 20] == pytest.approx(0.999)
    assert view.alpha[20, 23] == pytest.approx(np.exp(-9 / 2 / variance_px2), rel=1e-4)
    assert view.colour[20, 20] == pytest.approx(
        0.999 * np.array([1, 0.5, 0]) + 0.001 * np.array(SKY), abs=1e-6
    )
    assert view.depth[20, 23] == pytest.approx(2)
    assert (view.alpha[20, 28], view.depth[20, 28], *view.colour[20, 28]) == pytest.approx((0, 0, *SKY))


@pytest.mark.parametrize("camera", [OUTSIDE, PARALLEL])
def test_a_point_is_drawn_where_the_camera_projects_it(camera):
    point = (0.05, -0.2, 0.1)
    view = draw(balls([point], 0.05, 0.9, 1), camera)
    rows, columns = np.indices(view.alpha.shape) + 0.5
    found = [np.average(values, weights=view.alpha) for values in (columns, rows, view.depth)]
    assert found == pytest.approx(camera.project(point), abs=0.02)


def test_threads_slabs_and_working_memory_change_no_bit(monkeypatch):
    scene = random_scene(20_000, 2, spread=3)
    cameras = [OUTSIDE, INSIDE, PARALLEL]
    expected = cpu.CpuRenderer(scene, threads=1).render(cameras)
    monkeypatch.setattr(cpu, "_FIRST_SCRATCH_SPLATS", 16)
    monkeypatch.setattr(cpu, "_SLAB_LEAVES", 1e9)
    shared = cpu.CpuRenderer(scene, threads=3)
    with ThreadPoolExecutor(3) as callers:
        for (view,), wanted in zip(
            callers.map(lambda one: shared.render([one]), cameras), expected, strict=True
        ):
            assert_same_bits(view, wanted)


@pytest.mark.parametrize("tolerance", [HALF_A_LEVEL, 0.45])
def test_a_tolerance_leaves_out_only_what_is_behind_nearly_opaque_pixels(tolerance, monkeypatch):
    scene = random_scene(5000, spread=3, log_scales=(-3, -1))
    scene = replace(scene, sh=scene.sh.clip(-0.5 / SH_DC, 0.5 / SH_DC))
    renderer = open_renderer(scene)
    exact, quick = (renderer.render([INSIDE], SKY, tolerance=share)[0] for share in (0, tolerance))
    assert tolerance / 10 < abs(quick.colour - exact.colour).max() <= tolerance
    assert (quick.alpha <= exact.alpha).all()
    assert (quick.depth <= exact.depth * 1.0001).all()
    still_open = quick.alpha < 1 - tolerance
    np.testing.assert_array_equal(quick.colour[still_open], exact.colour[still_open])
    monkeypatch.setattr(cpu, "_SLAB_LEAVES", 1e9)
    assert_same_bits(renderer.render([INSIDE], SKY, tolerance=tolerance)[0], quick)


def test_the_top_rows_are_those_of_the_whole_view():
    renderer = open_renderer(random_scene(2000))
    for camera, rows in ((INSIDE, 22), (PARALLEL, 259)):
        (whole,), (top,) = renderer.render([camera]), renderer.render([camera], rows=rows)
        np.testing.assert_array_equal(top.colour, whole.colour[:rows])


def test_gaussians_behind_a_wall_or_out_of_view_are_never_gathered():
    def fits_in_a_small_scratch(means, scale):
        scene = balls(means, 0.05, 0.99, 1)
        scene.scales[:5] = scale
        outputs = [np.empty(shape, np.float32) for shape in ((41, 41, 3), (41, 41), (41, 41))]
        view = frame.Lens.of(AHEAD), frame.Tile(0, 0, 41, 41, 20.0, 20.0), np.float32([0.01, 2, 100])
        return tiles.draw_tile(
            tree.build(scene),
            *view,
            frame.Scratch.for_splats(64),
            np.float32(SKY),
            *outputs,
            np.float32(1e-4),
        )

    wall, crowd = [[0, 0, 1]] * 5, random_scene(5000).means
    assert not fits_in_a_small_scratch(np.r_[wall, np.add(crowd, (0, 0, 5))], scale=0.05)
    assert fits_in_a_small_scratch(np.r_[wall, np.add(crowd, (0, 0, 5))], scale=9)
    assert fits_in_a_small_scratch(np.r_[wall, np.add(crowd, (20, 0, 5))], scale=0.05)


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 256, 257, 4097])
def test_every_gaussian_is_drawn_once(count):
    cells = np.random.default_rng(0).permutation(65 * 65)[:count]
    dots = balls(np.c_[cells % 65 * 4 - 128, cells // 65 * 4 - 128, 1 + cells % 7], 0.01, 0.5, 1)
    alpha = draw(
        dots, PinholeCamera.parallel((0, 0, 0), (0, 0, 1), (0, -1, 0), px_per_unit=1, size=(261, 261))
    ).alpha
    assert sorted(np.flatnonzero(alpha[2::4, 2::4] == 0.5)) == sorted(cells)


def test_extreme_gaussians_leave_a_finite_picture():
    scene = random_scene(400, 1, log_scales=(-60, 41))
    scene.means[::7] *= np.float32(1e17)
    scene.means[1], scene.scales[2] = INSIDE.eye, 0
    for view in open_renderer(scene).render([INSIDE, PARALLEL]):
        assert np.isfinite([view.colour.sum(), view.depth.sum()]).all()
        assert 0 <= view.alpha.min() <= view.alpha.max() <= 1


@pytest.mark.parametrize("offset", [200, 30_000])
def test_a_scene_far_from_the_origin_shows_no_banding(offset):
    scene = random_scene(degree=1)
    moved = replace(scene, means=scene.means + np.float32(offset))
    at_origin = replace(scene, means=moved.means - np.float32(offset))
    camera = replace(OUTSIDE, eye=OUTSIDE.eye + offset)
    expected = draw(at_origin, OUTSIDE)
    assert_same_picture(draw(moved, camera), expected)
    assert_same_picture(*reference_views(moved, [camera]), expected)


def test_a_rotated_and_rescaled_export_gives_the_same_picture_and_depth_in_its_own_units():
    scene, turn = random_scene(), Rotation.from_rotvec([0.4, -1.1, 2.0])
    quats = (turn * Rotation.from_quat(scene.quats, scalar_first=True)).as_quat(scalar_first=True)
    export = replace(scene, means=np.float32(turn.apply(scene.means) / 8), quats=np.float32(quats))
    camera = replace(OUTSIDE, eye=turn.apply(OUTSIDE.eye) / 8, rotation=turn.apply(OUTSIDE.rotation))
    view = draw(replace(export, scales=scene.scales / 8), camera)
    assert_same_picture(replace(view, depth=view.depth * 8), draw(scene, OUTSIDE))


def test_view_dependent_colour_ignores_which_way_is_up():
    scene = random_scene(degree=3)
    upright, inverted = (
        draw(scene, PinholeCamera.look_at((1, 2, 3), (0, 0, 0), (0, up, 0), fov_y_deg=40, size=(70, 50)))
        for up in (-1, 1)
    )
    np.testing.assert_allclose(inverted.colour[::-1, ::-1], upright.colour, atol=0.005)


def test_what_cuda_lacks_is_named_before_any_drawing(monkeypatch, tmp_path):
    import torch
    from torch.utils import cpp_extension

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ProctorError, match=r"no NVIDIA GPU.*device cpu"):
        open_renderer(random_scene(), "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ProctorError, match=r"cannot find nvcc or a C\+\+ compiler\. .*CUDA_HOME"):
        check_device("cuda")


@pytest.mark.parametrize(("device", "package"), [("cpu", "numba"), ("cuda", "gsplat")])
def test_a_missing_extra_is_named(monkeypatch, device, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ProctorError, match=f"{package} is not installed. Run `"):
        check_device(device)


@pytest.mark.gpu
@pytest.mark.parametrize("antialiased", [False, True])
def test_gsplat_on_a_gpu_draws_what_the_cpu_does(antialiased):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    scene = replace(random_scene(3000, 3), antialiased=antialiased)
    cameras = [OUTSIDE, INSIDE, PARALLEL]
    on_gpu, on_cpu = (open_renderer(scene, device).render(cameras, SKY) for device in ("cuda", "cpu"))
    for view, expected in zip(on_gpu, on_cpu, strict=True):
        assert_same_picture(view, expected, tolerance=2e-3)
