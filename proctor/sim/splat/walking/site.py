"""Opens the scene that a setting names, for navigation. Each scene is loaded once in a process."""

import hashlib
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.core.utils.files import typed_path
from proctor.sim.splat.campus.planning import plan_campus
from proctor.sim.splat.extra import require_splat_extra
from proctor.sim.splat.formats import whole_of
from proctor.sim.splat.rendering import Renderer, open_renderer
from proctor.sim.splat.scene.folder import RECORD, PreparedScene, load_scene, read_record
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.levelling import find_core
from proctor.sim.splat.scene.overhead import Overhead, look_down
from proctor.sim.splat.scene.traversability import find_traversability
from proctor.sim.splat.source import CampusSource, source_of
from proctor.sim.splat.walking.disk_cache import cached

if TYPE_CHECKING:
    from proctor.sim.splat.rendering.cpu import CpuRenderer

_LOADING = threading.RLock()
_SITES_KEPT = 3


@dataclass(frozen=True)
class Landmark:
    """A named building or monument that written directions can mention."""

    name: str
    looks: str
    centre: Pose2D
    radius_m: float
    """Half its longer side."""


class Site:
    """A prepared scene with its walkable area, its renderers and its landmarks. Threads may share it."""

    def __init__(self, scene: PreparedScene, cache_name: str = "") -> None:
        """With a `cache_name`, the rasteriser's tree and the overhead picture are kept on disk under it."""
        from proctor.sim.splat.walking.area import WalkableArea

        self.scene, self._cache_name = scene, cache_name
        self.area = WalkableArea(scene.ground.grid, scene.ground.walkable)
        self._on_device = cache(lambda device: open_renderer(scene.gaussians, device))
        self._on_cpu = cache(self._open_cpu_renderer)
        self._overhead = cache(
            lambda: self._cached("overhead", lambda: look_down(scene.gaussians, scene.frame))
        )
        self._trusted_cells = np.argwhere(scene.ground.trusted)

    def renderer(self, device: str = "cpu") -> Renderer:
        with _LOADING:
            return self._on_cpu() if device == "cpu" else self._on_device(device)

    @property
    def cpu_renderer(self) -> "CpuRenderer":
        with _LOADING:
            return self._on_cpu()

    @property
    def overhead(self) -> Overhead:
        with _LOADING:
            return self.scene.overhead or self._overhead()

    @cached_property
    def landmarks(self) -> tuple[Landmark, ...]:
        """The scene's landmarks. Only the embedded campus has any."""
        source, frame = self.scene.source, self.scene.frame
        if not isinstance(source, CampusSource):
            return ()
        return tuple(
            Landmark(landmark.name, landmark.looks, Pose2D(x_m=x_m, y_m=y_m), radius * frame.metres_per_unit)
            for landmark in plan_campus(source.seed).landmarks
            for x_m, y_m, _ in [frame.to_world((*landmark.centre, 0)).tolist()]
            for radius in [max(landmark.solids[0].size_m) / 2]
        )

    def ground_height_m(self, place: Pose2D) -> float:
        """Interpolated between the centres of the four nearest cells, with the height map's precision."""
        grid, height_m = self.scene.ground.grid, self.scene.ground.height_m.item
        south, north, up = _between((place.y_m - grid.corner_m[1]) / grid.cell_m - 0.5, grid.shape[0])
        west, east, across = _between((place.x_m - grid.corner_m[0]) / grid.cell_m - 0.5, grid.shape[1])
        lower_m = height_m(south, west) * (1 - across) + height_m(south, east) * across
        upper_m = height_m(north, west) * (1 - across) + height_m(north, east) * across
        return float(np.float32(lower_m * (1 - up) + upper_m * up))

    def is_trusted(self, place: Pose2D) -> bool:
        """Whether the ground there is walkable and well reconstructed."""
        trusted, grid = self.scene.ground.trusted, self.scene.ground.grid
        column = math.floor((place.x_m - grid.corner_m[0]) / grid.cell_m)
        row = math.floor((place.y_m - grid.corner_m[1]) / grid.cell_m)
        return 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1] and bool(trusted[row, column])

    def random_place(self, rng: np.random.Generator) -> Pose2D:
        """A uniformly random pose on well-reconstructed ground, rounded to 1 cm and 1 degree."""
        grid, cell = self.scene.ground.grid, self._trusted_cells[rng.integers(len(self._trusted_cells))]
        x_m, y_m = ((cell[::-1] + rng.uniform(0.1, 0.9, 2)) * grid.cell_m + grid.corner_m).round(2).tolist()
        return Pose2D(x_m=x_m, y_m=y_m, heading_deg=int(rng.integers(360)))

    def _open_cpu_renderer(self) -> "CpuRenderer":
        from proctor.sim.splat.rendering.cpu import CpuRenderer
        from proctor.sim.splat.rendering.raster import tree

        return CpuRenderer(self._cached("tree", lambda: tree.build(self.scene.gaussians)))

    def _cached[Value](self, part: str, make: Callable[[], Value]) -> Value:
        return cached(f"{self._cache_name}-{part}", make) if self._cache_name else make()


def _between(position: float, count: int) -> tuple[int, int, float]:
    """The indices on either side of a position, and how far it is from the first to the second."""
    inside = min(max(position, 0.0), count - 1)
    return int(inside), min(int(inside) + 1, count - 1), inside % 1


def open_site(setting: str) -> Site:
    """Opens `campus`, `campus:SEED`, or a folder that `proctor splat prepare` made."""
    require_splat_extra()
    with _LOADING:
        return _load(_located(setting), fingerprint(setting))


def fingerprint(setting: str) -> str:
    """A hash that changes with the Gaussians, their axes, up, the scale or the ground.

    It loads none of them.
    """
    where = _located(setting)
    if isinstance(where, CampusSource):
        return where.fingerprint()
    record = read_record(where).model_dump_json(exclude={"file", "format_version"})
    return f"sha256:{hashlib.sha256(record.encode()).hexdigest()}"


def full_name(setting: str) -> str:
    """A name for the scene that does not depend on the working folder."""
    where = _located(setting)
    return f"campus:{where.seed}" if isinstance(where, CampusSource) else str(where)


def files_of(setting: str) -> list[Path]:
    """The files that the scene needs: none, or its folder and any splat file. An unzipped SOG is a folder."""
    where = _located(setting)
    if isinstance(where, CampusSource):
        return []
    source = source_of(read_record(where).file)
    if isinstance(source, CampusSource):
        return [where]
    file = (where / source.path).resolve()
    return [where, whole_of(file)]


def _located(setting: str) -> CampusSource | Path:
    source = source_of(setting)
    if isinstance(source, CampusSource):
        return source
    path = typed_path(source.path).resolve()
    if path.name == RECORD:
        return path.parent
    if path.is_file():
        raise ProctorError(
            f"{setting} is a file, and a scene is a folder. Run `proctor splat prepare {setting}`, "
            "and name the folder that it makes."
        )
    return path


@lru_cache(_SITES_KEPT)
def _load(where: CampusSource | Path, _fingerprint: str) -> Site:
    if isinstance(where, CampusSource):
        return Site(cached(f"{where.name}-scene", lambda: _prepare_campus(where)), where.name)
    scene = load_scene(where)
    if not scene.ground.trusted.any():
        raise ProctorError(
            f"{where} has no ground that is both walkable and well reconstructed. "
            "Check its up and its scale against its map.png."
        )
    return Site(scene)


def _prepare_campus(source: CampusSource) -> PreparedScene:
    """Prepares the campus as `proctor splat prepare campus` does: from the Gaussians, never the layout."""
    from proctor.sim.splat.rendering.cpu import compile_kernels

    # A first run needs the rasteriser next, and compiling it takes as long as all of this.
    with ThreadPoolExecutor(1, "compiler") as compiler:
        compiler.submit(compile_kernels)
        gaussians = source.load().gaussians
        frame = SceneFrame.around(find_core(gaussians).points, source.up, across_m=1)
        frame = frame.model_copy(update={"metres_per_unit": 1.0})
        found = find_traversability(gaussians, frame)
    unpainted = np.zeros_like(found.clear)
    return PreparedScene(source, gaussians, frame, found.ground(unpainted, unpainted))
