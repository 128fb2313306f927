"""`proctor splat prepare`."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.sim.splat.formats import LoadedScene, is_streamed
from proctor.sim.splat.gaussians import MAX_MAGNITUDE, Gaussians
from proctor.sim.splat.rendering import check_device
from proctor.sim.splat.scene.folder import (
    GROUND,
    MAP,
    MASK,
    RECORD,
    PreparedScene,
    SceneRecord,
    read_layers,
    read_record,
    save_scene,
)
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import CELL_M, Cells, Ground
from proctor.sim.splat.scene.levelling import estimate_up, find_core
from proctor.sim.splat.scene.mask import Strokes, draw_mask, is_painted, no_strokes, read_mask
from proctor.sim.splat.scene.overhead import Overhead, look_down, look_under_ceilings
from proctor.sim.splat.scene.preview_map import draw_preview_map
from proctor.sim.splat.scene.traversability import Traversability, find_traversability
from proctor.sim.splat.source import CampusSource, FileSource, Source, source_of

_GUESSED_ACROSS_M = 30
_ACROSS_M = (3, 600)
_SAME_UP_DEG = 0.02  # More than is lost when up is printed, and typed in again.
_SAME_DISTANCES_DEG = 5


@dataclass(frozen=True)
class PreparedSplat:
    """What `prepare_splat` found out about a scene, and where it saved it."""

    folder: Path
    up: tuple[float, float, float]
    """In the file's own frame."""
    metres_per_unit: float | None
    """None if the scene is unscaled. The figures below then rest on a guess."""
    size_m: tuple[float, float]
    walkable_m2: float
    trusted_m2: float
    """The part of the walkable area that is well reconstructed."""
    notes: tuple[str, ...]


def prepare_splat(
    file: str | Path,
    *,
    out: str | Path | None = None,
    up: Sequence[float] | None = None,
    between: Sequence[Sequence[float]] | None = None,
    metres: float | None = None,
    mask: str | Path | None = None,
    spz_axes: str | None = None,
    level: int | None = None,
) -> PreparedSplat:
    """Level a splat scene, find where it can be walked, and save that with a map in the folder `out`.

    `between` is two points on that map, and `metres` their real distance. `mask` is a painted copy of the
    folder's mask.png. `level` is a streamed SOG's level of detail, by default the finest that can be read. A
    folder keeps its up, scale, mask and level until they are given again.
    """
    _check_options(up, between, metres)
    check_device("cpu")
    folder = Path(f"{source_of(file).name}.scene" if out is None else out)
    earlier = _earlier(folder)
    source = source_of(file, spz_axes or (earlier.spz_axes if earlier else "rub"), level)
    source, loaded = _load(source, folder, earlier)
    notes, gaussians = list(loaded.notes), loaded.gaussians
    if earlier and (up is None or _degrees_between(up, earlier.frame.up) < _SAME_UP_DEG):
        frame = earlier.frame
    else:
        is_known = up is None and isinstance(source, CampusSource)
        frame = _level(gaussians, source.up if is_known else up, notes)
    if earlier and frame != earlier.frame:
        _leave_old_map(folder, _degrees_between(frame.up, earlier.frame.up), between is not None, mask)
    if between is not None and metres is not None:
        scale: float | None = metres / _distance_on_map(frame, between, notes)
    elif earlier and earlier.scaled:
        scale = earlier.frame.metres_per_unit
    else:
        scale = 1.0 if isinstance(source, CampusSource) else None
    frame = frame if scale is None else _rescaled(frame, scale)

    captured = isinstance(source, FileSource) and not (earlier and earlier.format_version == 1)
    if isinstance(source, FileSource) and not captured:
        notes.append(
            f"{folder} is from an earlier release, and keeps its way of finding the ground so that its "
            "studies still run. A new --out does better under ceilings, in doorways and on thick ground."
        )
    found = find_traversability(gaussians, frame, captured=captured)
    overhead = (
        look_under_ceilings(gaussians, frame, found.height_m, found.cut_m)
        if captured
        else look_down(gaussians, frame)
    )
    strokes = _strokes(folder, mask, overhead.for_mask(), earlier)
    ground = _corrected(found, overhead.for_mask(), strokes, notes)
    if np.isfinite(found.cut_m).all():
        notes.append(
            "The scene is indoors, so its maps leave out the ceiling. Walls are near, so give a campus_nav "
            "study protocol.view_test.close_m=1 and protocol.cases.goal_view_test.close_m=2."
        )
    scene = PreparedScene(source, gaussians, frame, ground, overhead if captured else None)
    _save(folder, scene, overhead, found.clear, strokes, scale is not None)
    width_m, depth_m, _ = np.ptp(frame.box_m, axis=0).tolist()
    areas_m2 = _area_m2(ground.walkable), _area_m2(ground.trusted)
    return PreparedSplat(folder, frame.up, scale, (width_m, depth_m), *areas_m2, tuple(notes))


def _check_options(
    up: Sequence[float] | None, between: Sequence[Sequence[float]] | None, metres: float | None
) -> None:
    if up is not None and not (len(up) == 3 and 1 / MAX_MAGNITUDE < math.hypot(*up) < MAX_MAGNITUDE):
        raise ProctorError(f"Up is {list(up)}. Give a direction as three numbers, such as 0,-1,0.")
    if len(() if between is None else between) != (0 if metres is None else 2):
        raise ProctorError("A scale takes two points and their distance. Give --from, --to and --metres.")
    if between is not None and any(len(point) != 2 for point in between):
        raise ProctorError(f"The points are {between}. Give each as the map's x and y.")
    if metres is not None and not 0 < metres < MAX_MAGNITUDE:
        raise ProctorError(f"The distance is {metres:g}. Give metres, above 0.")


def _earlier(folder: Path) -> SceneRecord | None:
    if (folder / RECORD).exists():
        return read_record(folder)
    ours = (GROUND, MAP, MASK)
    if folder.is_file() or any(path.name not in ours for path in folder.glob("[!.]*")):
        raise ProctorError(f"{folder} exists, and is not a prepared scene. Give a new folder as --out.")
    return None


def _load(source: Source, folder: Path, earlier: SceneRecord | None) -> tuple[Source, LoadedScene]:
    """Reads the scene, and checks that it is the folder's own. The source that it returns names its level."""
    as_before = source
    if earlier and isinstance(source, FileSource) and is_streamed(source.path):
        as_before = replace(source, level=earlier.level)
        source = as_before if source.level is None else source
    loaded = source.load()
    if earlier and (earlier.fingerprint, earlier.spz_axes) != (as_before.fingerprint(), source.spz_axes):
        raise ProctorError(
            f"{folder} was prepared from another scene, or with other SPZ axes, so its scale and mask may "
            "not fit this one. Give another --out, or delete it."
        )
    return replace(source, level=loaded.level) if isinstance(source, FileSource) else source, loaded


def _degrees_between(one: Sequence[float], other: Sequence[float]) -> float:
    return math.degrees(math.atan2(np.linalg.norm(np.cross(one, other)), np.dot(one, other)))


def _leave_old_map(folder: Path, tilt_deg: float, has_points: bool, mask: str | Path | None) -> None:
    if mask is not None or (has_points and tilt_deg > _SAME_DISTANCES_DEG):
        raise ProctorError("A new up makes a new map. Give --up alone, and then use the map that it draws.")
    if (folder / MASK).exists() and is_painted(folder / MASK):
        raise ProctorError(
            f"A new up makes a new map, which the paint on {folder / MASK} would not fit. Move it away."
        )
    (folder / MASK).unlink(missing_ok=True)


def _level(gaussians: Gaussians, up: Sequence[float] | None, notes: list[str]) -> SceneFrame:
    body = find_core(gaussians)
    if up is not None:
        return SceneFrame.around(body.points, up, _GUESSED_ACROSS_M)
    estimate = estimate_up(body)
    if estimate.doubts:
        notes.append(f"Up is uncertain: {', and '.join(estimate.doubts)}. Check the map, or give --up.")
    return SceneFrame.around(body.points, estimate.direction, _GUESSED_ACROSS_M)


def _distance_on_map(frame: SceneFrame, between: Sequence[Sequence[float]], notes: list[str]) -> float:
    (left, bottom, _), (right, top, _) = frame.low, frame.high
    across, distance = max(right - left, top - bottom), math.dist(*between)
    slack = 0.02 * across
    for x, y in between:
        if not (left - slack <= x <= right + slack and bottom - slack <= y <= top + slack):
            raise ProctorError(
                f"The point {x:g},{y:g} is off the map, where x is from {left:.4g} to {right:.4g} and y from "
                f"{bottom:.4g} to {top:.4g}. Read it from the axes of {MAP}, and not in pixels."
            )
    if not distance:
        raise ProctorError("The two points are the same. Give two that are far apart.")
    if distance < 0.1 * across:
        notes.append(
            "The two points are close, so a small slip changes the scale a lot. Prefer distant ones."
        )
    return distance


def _rescaled(frame: SceneFrame, metres_per_unit: float) -> SceneFrame:
    across_m = np.subtract(frame.high, frame.low)[:2].max() * metres_per_unit
    if not _ACROSS_M[0] <= across_m <= _ACROSS_M[1]:
        raise ProctorError(
            f"That scale makes the scene {across_m:,.4g} m across, and it must be from {_ACROSS_M[0]} to "
            f"{_ACROSS_M[1]} m. Check the two points and that their distance is in metres, or crop the scene."
        )
    return frame.model_copy(update={"metres_per_unit": float(metres_per_unit)})


def _strokes(
    folder: Path, mask: str | Path | None, overhead: Overhead, earlier: SceneRecord | None
) -> Strokes:
    shown = None
    with suppress(ProctorError):  # Preparing again is the cure for a damaged ground.npz.
        shown = read_layers(folder, earlier)[1] if earlier else None
    shown = shown and shown.for_mask()
    if mask is None:
        return read_mask(folder / MASK, overhead, shown) if (folder / MASK).exists() else no_strokes(overhead)
    if not (strokes := read_mask(Path(mask), overhead, shown)):
        raise ProctorError(f"{mask} has no paint on it. Use pure white and black, at full opacity.")
    return strokes


def _corrected(found: Traversability, overhead: Overhead, strokes: Strokes, notes: list[str]) -> Ground:
    added, removed = (overhead.on_cells(paint, found.grid) for paint in (strokes.white, strokes.black))
    ground = found.ground(added, removed)
    if strokes:
        notes.append(
            f"The mask adds {_area_m2(added & ~removed & ~found.clear):,.1f} m² and takes away "
            f"{_area_m2(removed & found.clear):,.1f} m²."
        )
    cut_off = (found.clear | added) & ~removed & ~ground.walkable
    if not ground.walkable.any():
        notes.append("No ground to walk on was found. Check up and the scale against the map.")
    elif cut_off.sum() > 0.05 * ground.walkable.sum() or (cut_off & added).any():
        notes.append(
            f"Another {_area_m2(cut_off):,.1f} m² is left out, as no way leads to it. Paint one in white."
        )
    return ground


def _area_m2(cells: Cells) -> float:
    return float(cells.sum() * CELL_M**2)


def _save(
    folder: Path, scene: PreparedScene, overhead: Overhead, clear: Cells, strokes: Strokes, scaled: bool
) -> None:
    frame, ground = scene.frame, scene.ground
    scale = (
        f"one unit is {frame.metres_per_unit:.4g} m"
        if scaled
        else f"UNSCALED. The walkable area assumes that it is {_GUESSED_ACROSS_M} m across"
    )
    preview, mask = io.BytesIO(), io.BytesIO()
    draw_preview_map(overhead, ground, frame, f"{scene.source.name}: {scale}", scaled, clear).savefig(
        preview, format="png"
    )
    small = overhead.for_mask()
    draw_mask(small, small.on_pixels(ground.walkable, ground.grid), strokes).save(mask, "png")
    try:
        durable.make_folder(folder)
        durable.write_bytes(folder / MAP, preview.getvalue())
        durable.write_bytes(folder / MASK, mask.getvalue())
        save_scene(folder, scene, scene.source.fingerprint(), scaled)
    except OSError as error:
        raise ProctorError(f"Cannot write to {folder}: {error.strerror}. Give another --out.") from None
