"""Where a scene's Gaussians come from: a file, or the embedded campus."""

import re
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils.files import sha256_of
from proctor.sim.splat.campus.building import SKY, build_campus
from proctor.sim.splat.campus.planning import plan_campus
from proctor.sim.splat.formats import LoadedScene, is_streamed, load, whole_of
from proctor.sim.splat.rendering.views import BLACK

_CAMPUS_EDITION = 1
"""Increase it with any change to what a seed generates, so that scenes prepared earlier are refused."""


@dataclass(frozen=True)
class CampusSource:
    """The embedded campus, generated from a seed."""

    seed: int
    spz_axes = "rub"
    level = None
    up = (0, 0, 1)
    background = SKY

    @property
    def name(self) -> str:
        return f"campus-{self.seed}" if self.seed else "campus"

    def load(self) -> LoadedScene:
        return LoadedScene(build_campus(plan_campus(self.seed)))

    def fingerprint(self) -> str:
        return f"campus-edition-{_CAMPUS_EDITION}:{self.seed}"


@dataclass(frozen=True)
class FileSource:
    """A scene in a splat file."""

    path: Path
    spz_axes: str
    level: int | None = None
    """A streamed SOG's level of detail. None is the finest that can be read."""
    up = (0, -1, 0)
    """The usual up direction. No format specifies one."""
    background = BLACK

    @property
    def name(self) -> str:
        return whole_of(self.path).resolve().stem

    def load(self) -> LoadedScene:
        return load(self.path, self.spz_axes, self.level)

    def fingerprint(self) -> str:
        return f"sha256:{sha256_of(*self._files()).hex()}"

    def _files(self) -> list[Path]:
        """The files that are read. Others in a SOG's folder, such as a prepared scene, are no part of it."""
        whole = whole_of(self.path)
        if is_streamed(self.path):
            from proctor.sim.splat.formats.streamed_sog import StreamedSog

            streamed = StreamedSog.open(whole)
            return streamed.files(streamed.choose(self.level)[0])
        return [whole / "meta.json", *sorted(whole.glob("*.webp"))] if whole.is_dir() else [whole]


type Source = CampusSource | FileSource


def source_of(file: str | Path, spz_axes: str = "rub", level: int | None = None) -> Source:
    """The text `campus` or `campus:SEED` is the embedded scene. `./campus`, or any `Path`, is a file."""
    named = re.fullmatch(r"campus(?::(.*))?", file, re.IGNORECASE) if isinstance(file, str) else None
    if not named:
        return FileSource(Path(file), spz_axes.lower(), level)
    if level is not None:
        raise ProctorError("The campus has no levels of detail. Leave out --level.")
    if named[1] is not None and not re.fullmatch(r"[0-9]{1,18}", named[1]):
        raise ProctorError(f"The seed in {file!r} is not a whole number from 0. Give one such as campus:7.")
    return CampusSource(int(named[1] or 0))
