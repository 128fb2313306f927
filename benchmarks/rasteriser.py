"""The splat rasteriser: against gausscam on the plant, on a campus of two sizes, and against gsplat on a GPU.

Given the folders of prepared scenes, it times those in place of the campus.
The peer runs in an environment of its own, named by GAUSSCAM_PYTHON. See docs/navigation/splat-files.md.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from proctor.core.errors import ProctorError
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.campus.building import build_campus
from proctor.sim.splat.campus.layout import CampusLayout
from proctor.sim.splat.campus.planning import SIDE_M, plan_campus
from proctor.sim.splat.formats import load
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering import Renderer, check_device, open_renderer
from proctor.sim.splat.rendering.views import HALF_A_LEVEL
from proctor.sim.splat.walking.geometry import turned
from proctor.sim.splat.walking.site import open_site
from proctor.sim.splat.walking.viewing import Viewer

PLANT = Path(os.environ.get("SPLAT_PLANT", Path(__file__).parents[2] / "shared/data/splats/plant/plant.ply"))
FOV_Y_DEG = 51.282
FRONT = PinholeCamera.look_at((0, 0, -1), (0, 0, 0), (0, -1, 0), fov_y_deg=FOV_Y_DEG, size=(640, 480))
FRAMES, STEPS, CAPTURE_STEPS = 21, 60, 40


def timed_ms(
    renderer: Renderer, cameras: Sequence[PinholeCamera], tolerance: float = 0
) -> tuple[float, float]:
    """Elapsed time and CPU time, up to 8-bit pictures."""
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    for view in renderer.render(cameras, tolerance=tolerance):
        view.pixels()
    return 1e3 * (time.perf_counter() - start_s), 1e3 * (time.process_time() - start_cpu_s)


def psnr_db(pixels: np.ndarray, other: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((pixels.astype(float) - other) ** 2)))


def by_gausscam(python: str, scene: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """Its two times, and its picture."""
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "given.npz"), Path(folder, "taken.npz")
        camera = {"eye": FRONT.eye, "rotation": FRONT.rotation, "size": (FRONT.width, FRONT.height)}
        np.savez(given, **vars(scene), **camera, fov_y_deg=FOV_Y_DEG, frames=FRAMES)
        subprocess.run([python, Path(__file__).parent / "splat/peer.py", given, taken], check=True)
        with np.load(taken) as results:
            return np.median(results["times_ms"], axis=0), results["pixels"]


def plant() -> None:
    scene = load(PLANT).gaussians
    renderer = open_renderer(scene)
    pixels = renderer.render([FRONT])[0].pixels()
    ours = np.median([timed_ms(renderer, [FRONT]) for _ in range(FRAMES)], axis=0)
    print(f"Plant, {len(scene):,} Gaussians at 640x480: {ours[0]:.1f} ms ({ours[1]:.1f} ms of CPU)")
    if python := os.environ.get("GAUSSCAM_PYTHON"):
        theirs, their_pixels = by_gausscam(python, scene)
        print(f"  gausscam on lavapipe: {theirs[0]:.0f} ms ({theirs[1]:.0f} ms of CPU)")
        print(f"  {theirs[0] / ours[0]:.1f} times as fast (target 30), {theirs[1] / ours[1]:.1f} by CPU time")
        print(f"  The two pictures agree to {psnr_db(pixels, their_pixels):.1f} dB")
    else:
        print("  Set GAUSSCAM_PYTHON to compare with gausscam")
    on_gpu(scene, renderer, [[FRONT]] * FRAMES)


def steps_on(site: CampusLayout, count: int) -> list[list[PinholeCamera]]:
    """Left, front and right views, 90 degrees wide, from eye height anywhere that one can stand."""
    rng = np.random.default_rng(1)
    places = rng.uniform(-site.side_m / 2, site.side_m / 2, (4 * count, 2))
    places = places[site.clearance_m(places) > 0.5][:count]
    turns = rng.uniform(0, 2 * np.pi, (count, 1)) + np.radians([90, 0, -90])
    eyes, directions = (
        np.c_[places, site.height_m(places) + 1.5],
        np.dstack([np.cos(turns), np.sin(turns), 0 * turns]),
    )
    return [
        [
            PinholeCamera.look_at(eye, eye + direction, (0, 0, 1), fov_y_deg=73.74, size=(320, 240))
            for direction in three
        ]
        for eye, three in zip(eyes, directions, strict=True)
    ]


def campus() -> None:
    sites = plan_campus(), plan_campus(side_m=SIDE_M * 10**0.5)
    scenes = [build_campus(site) for site in sites]
    renderers = [open_renderer(scene) for scene in scenes]
    walks = [steps_on(site, STEPS + 1) for site in sites]
    # The two take turns, so that a busy spell slows both. The first step warms up.
    times = np.array([list(map(timed_ms, renderers, steps)) for steps in zip(*walks, strict=True)])[1:]
    for site, scene, own in zip(sites, scenes, times.swapaxes(0, 1), strict=True):
        print(
            f"Campus {site.side_m:.0f} m across, {len(scene):,} Gaussians, three 320x240 views: mean "
            f"{own[:, 0].mean():.1f} ms, slowest {own[:, 0].max():.1f} ms ({own[:, 1].mean():.1f} ms of CPU)"
        )
    small, large = times.mean(axis=0)
    cost, cpu_cost = large / small
    print(f"  A step on the smaller takes {small[0]:.1f} ms (target 50)")
    print(f"  Ten times the area costs {cost:.2f} times as much (target 2), {cpu_cost:.2f} by CPU time")
    on_gpu(scenes[0], renderers[0], walks[0])


def capture(folder: str) -> None:
    """An agent's three views from where a case could start: as an agent gets them, and with no tolerance."""
    viewer, rng = Viewer(open_site(folder)), np.random.default_rng(1)
    places = (viewer.site.random_place(rng) for _ in range(100 * CAPTURE_STEPS))
    walk = [
        [viewer.camera(turned(place, left_deg)) for left_deg in (90, 0, -90)]
        for place in islice(filter(viewer.is_well_reconstructed, places), CAPTURE_STEPS)
    ]
    renderer, tolerances = viewer.site.renderer(), (HALF_A_LEVEL, 0)
    print(f"{folder}, {len(viewer.site.scene.gaussians):,} Gaussians, three 320x240 views")
    # The first pass also warms up.
    quick, exact = (
        np.array([view.pixels() for step in walk for view in viewer.render(step, tolerance)])
        for tolerance in tolerances
    )
    times = np.array([[timed_ms(renderer, step, tolerance) for tolerance in tolerances] for step in walk])
    for title, own in zip(
        ("For an agent (target 50)", "With no tolerance"), times.swapaxes(0, 1), strict=True
    ):
        print(
            f"  {title}: mean {own[:, 0].mean():.1f} ms, slowest {own[:, 0].max():.1f} ms "
            f"({own[:, 1].mean():.1f} ms of CPU)"
        )
    most = abs(quick.astype(np.int16) - exact).max()
    print(
        f"  The two agree to {psnr_db(quick, exact):.1f} dB, and no pixel differs by more than {most} of 255"
    )


def on_gpu(scene: Gaussians, cpu: Renderer, steps: Sequence[Sequence[PinholeCamera]]) -> None:
    try:
        check_device("cuda")
    except ProctorError as error:
        print(f"  gsplat was not run: {error}")
        return
    gpu = open_renderer(scene, "cuda")
    agreement_db = psnr_db(*(renderer.render(steps[0])[0].pixels() for renderer in (cpu, gpu)))
    cpu_ms, gpu_ms = (np.mean([timed_ms(renderer, step)[0] for step in steps]) for renderer in (cpu, gpu))
    print(f"  gsplat on CUDA: {gpu_ms:.1f} ms, {cpu_ms / gpu_ms:.1f} times as fast")
    print(f"  Its picture agrees to {agreement_db:.1f} dB")


def main(folders: list[str]) -> None:
    if PLANT.exists():
        plant()
    else:
        print(f"{PLANT} is absent. Set SPLAT_PLANT to the houseplant's file")
    for folder in folders:
        capture(folder)
    if not folders:
        campus()


if __name__ == "__main__":
    main(sys.argv[1:])
