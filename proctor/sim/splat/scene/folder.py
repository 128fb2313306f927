"""A prepared scene on disk. It refers to its splat file, and holds no Gaussians."""

import hashlib
import io
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_json
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen, parse
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import Grid, Ground
from proctor.sim.splat.scene.overhead import Overhead, overhead_grid
from proctor.sim.splat.source import FileSource, Source, source_of

FORMAT_VERSION = 2
"""Version 2 adds `level`, stores the overhead picture, and finds the ground as suits a capture."""
RECORD, GROUND, MAP, MASK = "scene.json", "ground.npz", "map.png", "mask.png"


class SceneRecord(Frozen):
    """The contents of a prepared scene's scene.json."""

    format_version: int = FORMAT_VERSION
    file: str
    """`campus:SEED`, or a path from the folder, so that the two can move together."""
    spz_axes: str
    level: int | None = Field(None, exclude_if=lambda level: level is None)
    """A streamed SOG's level of detail. Left out otherwise, since a study holds a hash of this record."""
    fingerprint: str
    frame: SceneFrame
    scaled: bool
    """Whether the user gave a scale. If not, the frame's metres are a guess."""
    grid: Grid
    ground_sha256: str


@dataclass(frozen=True, eq=False)
class PreparedScene:
    """A scene's Gaussians, with its coordinate frame and its ground."""

    source: Source
    gaussians: Gaussians
    frame: SceneFrame
    ground: Ground
    overhead: Overhead | None = None
    """The picture for maps. The campus and a folder of format 1 have none stored."""


def load_scene(folder: Path) -> PreparedScene:
    """Loads a prepared scene.

    One with no scale, or whose file changed, is refused: its distances may be wrong.
    """
    record = read_record(folder)
    if not record.scaled:
        raise ProctorError(
            f"{folder} is unscaled, so its distances are not metres. Run `proctor splat prepare` again with "
            f"--from, --to and --metres: two points on its {MAP}, and their distance."
        )
    source = source_of(record.file, record.spz_axes, record.level)
    if isinstance(source, FileSource):
        source = replace(source, path=(folder / source.path).resolve())
        if not source.path.exists():
            raise ProctorError(
                f"{folder} was prepared from {source.path}, which is gone. Put it back, or run "
                f"`proctor splat prepare FILE --out {folder}` with its new place."
            )
    gaussians = source.load().gaussians
    if source.fingerprint() != record.fingerprint:
        raise ProctorError(
            f"{record.file} has changed since {folder} was prepared. Prepare it in a new folder."
        )
    return PreparedScene(source, gaussians, record.frame, *read_layers(folder, record))


def read_record(folder: Path) -> SceneRecord:
    path = folder / RECORD
    if not path.is_file():
        raise ProctorError(f"Cannot read {path}. Name a folder that `proctor splat prepare` made.")
    stored = read_json(path, "Delete it, and prepare the scene again.")
    refuse_newer(stored.get("format_version"), FORMAT_VERSION, path)
    return parse(SceneRecord, stored, str(path))


def save_scene(folder: Path, scene: PreparedScene, fingerprint: str, scaled: bool) -> None:
    """Saves a prepared scene.

    The record is written last and holds the ground's hash, so a partial save shows.
    """
    source, ground, packed = scene.source, scene.ground, io.BytesIO()
    layers: dict[str, Any] = {
        "height_m": ground.height_m,
        "walkable": ground.walkable,
        "trusted": ground.trusted,
    }
    if scene.overhead:
        layers["overhead"] = scene.overhead.pixels
    np.savez_compressed(packed, **layers)
    durable.write_bytes(folder / GROUND, packed.getvalue())
    if isinstance(source, FileSource):
        file = f"./{os.path.relpath(source.path.resolve(), folder.resolve())}"
    else:
        file = f"campus:{source.seed}"
    record = SceneRecord(
        format_version=FORMAT_VERSION if scene.overhead else 1,
        file=file,
        spz_axes=source.spz_axes,
        level=source.level,
        fingerprint=fingerprint,
        frame=scene.frame,
        scaled=scaled,
        grid=ground.grid,
        ground_sha256=hashlib.sha256(packed.getvalue()).hexdigest(),
    )
    durable.write_text(folder / RECORD, record.model_dump_json(indent=2) + "\n")


def read_layers(folder: Path, record: SceneRecord) -> tuple[Ground, Overhead | None]:
    path = folder / GROUND
    packed = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(packed).hexdigest() != record.ground_sha256:
        raise ProctorError(f"{path} is missing or does not match {RECORD}. Prepare the scene again.")
    with np.load(io.BytesIO(packed), allow_pickle=False) as layers:
        ground = Ground(record.grid, layers["height_m"], layers["walkable"], layers["trusted"])
        pixels = layers.get("overhead")
    return ground, None if pixels is None else Overhead(pixels, overhead_grid(record.frame, pixels.shape[:2]))
