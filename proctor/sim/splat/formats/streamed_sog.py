"""PlayCanvas's streamed SOG: a `lod-meta.json` that indexes SOG chunks, at several levels of detail.

Each level covers the whole scene, and level 0 is the finest. A chunk belongs to one level, and the tree's
leaves use every Gaussian in it, so a level is simply its chunks joined.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.sim.splat.formats.decoding import LoadedScene, damaged
from proctor.sim.splat.formats.sog import META, files_of_sog, read_sog_folder, read_sog_zip
from proctor.sim.splat.gaussians import Gaussians

INDEX = "lod-meta.json"
# Scenes from before the index had an `environment` keep their sky beside it, under this name.
_UNLISTED_ENVIRONMENT = "environment.sog"
_CURE = "Download or export it again."


class _LeafPart(BaseModel):
    file: NonNegativeInt
    count: NonNegativeInt


class _Node(BaseModel):
    children: list["_Node"] = []
    lods: dict[NonNegativeInt, _LeafPart] = {}

    def leaves(self) -> Iterator["_Node"]:
        if self.lods:
            yield self
        for child in self.children:
            yield from child.leaves()


class _IndexFile(BaseModel):
    filenames: list[str]
    tree: _Node
    levels: int = Field(alias="lodLevels")
    environment: str | None = None
    model: str | None = None


@dataclass(frozen=True)
class Level:
    """One level of detail."""

    number: int
    chunks: dict[Path, int]
    """Each chunk's `meta.json`, and how many Gaussians the index expects in it."""
    absent_share: float
    """The share of the scene that lies in leaves with nothing at this level."""

    @property
    def count(self) -> int:
        return sum(self.chunks.values())


@dataclass(frozen=True)
class StreamedSog:
    """The index of a streamed SOG."""

    folder: Path
    levels: dict[int, Level]
    """From the finest to the coarsest."""
    environment: Path | None
    """The sky and distant scenery, which belong to every level."""
    antialiased: bool

    @classmethod
    def open(cls, folder: Path) -> Self:
        index = _read_index(folder)
        leaves = [{key: run for key, run in leaf.lods.items() if run.count} for leaf in index.tree.leaves()]
        chunks: dict[int, Counter[Path]] = {}
        paths = [_inside(folder, name) for name in index.filenames]
        held: Counter[int] = Counter()
        total = 0
        for leaf in filter(None, leaves):
            size = max(run.count for run in leaf.values())
            total += size
            for number, run in leaf.items():
                if run.file >= len(paths) or number >= index.levels:
                    raise damaged(f"its {INDEX} has no file {run.file} at level {number}")
                chunks.setdefault(number, Counter())[paths[run.file]] += run.count
                held[number] += size
        if not chunks:
            raise ProctorError("it holds no Gaussians. Export the scene again.")
        levels = {n: Level(n, dict(sorted(chunks[n].items())), 1 - held[n] / total) for n in sorted(chunks)}
        environment = _inside(folder, index.environment or _UNLISTED_ENVIRONMENT)
        has_environment = bool(index.environment) or environment.is_file()
        return cls(folder, levels, environment if has_environment else None, index.model == "antialiased")

    def choose(self, number: int | None) -> tuple[Level, list[str]]:
        """The level with that number, or else the finest usable one, and why any finer ones are not."""
        if number is not None and number not in self.levels:
            raise ProctorError(f"it has no level {number}. Give one of {', '.join(map(str, self.levels))}.")
        passed_over: list[str] = []
        for level in self.levels.values() if number is None else [self.levels[number]]:
            if not (fault := self._fault(level)):
                return level, passed_over
            passed_over.append(f"Level {level.number} {fault}.")
        raise ProctorError(
            f"{'no level is' if number is None else 'that level is not'} whole and within the limits. "
            f"{' '.join(passed_over)} Download every folder, or export a smaller scene."
        )

    def files(self, level: Level) -> list[Path]:
        """Every file that is read for the level."""
        sogs = [*level.chunks, *filter(None, [self.environment])]
        return [self.folder / INDEX, *(file for sog in sogs for file in files_of_sog(sog))]

    def read(self, number: int | None) -> LoadedScene:
        level, passed_over = self.choose(number)
        parts = [self._read_part(meta, count) for meta, count in level.chunks.items()]
        counts = ", ".join(f"{other.number} ({other.count:,})" for other in self.levels.values())
        notes = [
            f"Read level {level.number} of a streamed SOG: {level.count:,} Gaussians, from "
            f"{len(parts)} folder{'s' * (len(parts) > 1)}."
            + f" Its levels are {counts}; --level chooses another."
            * (len(self.levels) > 1),
            *passed_over,
        ]
        antialiased = self.antialiased or parts[0].antialiased
        if self.environment:
            parts.append(self._read_part(self.environment))
            notes.append(
                f"Its environment, {self._name(self.environment)}, adds {len(parts[-1]):,} Gaussians."
            )
        return LoadedScene(_joined(parts, antialiased), tuple(notes), level.number)

    def _fault(self, level: Level) -> str | None:
        if level.count > limits.GAUSSIANS.most:
            return f"has {level.count:,} Gaussians, and the limit is {limits.GAUSSIANS.number:,}"
        # Thinning empties a few small leaves of a coarse level, which leaves no gap that matters.
        if level.absent_share > 0.01:
            return f"covers only {1 - level.absent_share:.0%} of the scene"
        files = [file for meta in level.chunks for file in files_of_sog(meta)]
        if missing := [file for file in files if not file.is_file()]:
            return f"lacks {self._name(missing[0])}" + f" and {len(missing) - 1} more" * (len(missing) > 1)
        if sum(file.stat().st_size for file in files) > limits.SPLAT_BYTES.most:
            return f"is over the limit of {limits.SPLAT_BYTES}"
        return None

    def _read_part(self, path: Path, count: int | None = None) -> Gaussians:
        if not path.is_file():
            raise ProctorError(f"{self._name(path)} is missing, and {INDEX} lists it. {_CURE}")
        try:
            part = (read_sog_folder(path.parent) if path.name == META else read_sog_zip(path)).gaussians
        except ProctorError as error:
            raise ProctorError(f"in {self._name(path)}, {error}") from None
        if count not in (None, len(part)):
            raise damaged(f"{self._name(path)} has {len(part):,} Gaussians, and {INDEX} says {count:,}")
        return part

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def notes_on_a_part(sog: Path) -> list[str]:
    """A warning if this `meta.json` or bundle is only a part of a streamed SOG."""
    sog = sog.parent.resolve() / sog.name
    for folder in (folder for folder in sog.parents[:3] if (folder / INDEX).is_file()):
        try:
            whole = StreamedSog.open(folder)
        except ProctorError:
            return [f"This may be only a part of the scene, since {folder / INDEX} cannot be read."]
        for level in whole.levels.values():
            if sog in level.chunks and (len(level.chunks) > 1 or whole.environment):
                sky = ", without the environment" * bool(whole.environment)
                return [
                    f"This is only a PART of the scene: {level.chunks[sog]:,} of the {level.count:,} "
                    f"Gaussians in level {level.number} of a streamed SOG{sky}. "
                    f"Give {folder} to read all of it."
                ]
        if sog == whole.environment:
            return [f"This is only a PART of the scene: its environment. Give {folder} to read all of it."]
        if any(sog in level.chunks for level in whole.levels.values()):
            return []
    if sog.name == META and re.fullmatch(r"\d{1,2}_\d{1,4}", sog.parent.name):
        return [
            f"This may be only a part of the scene, since a streamed SOG has many folders with names like "
            f"{sog.parent.name}. If so, download them all with their {INDEX}, and give its folder."
        ]
    return []


def _read_index(folder: Path) -> _IndexFile:
    stored = read_json(folder / INDEX, _CURE)
    if stored.get("version") not in (None, 1):
        raise ProctorError(
            f"it is streamed SOG version {stored['version']!r}, and version 1 is read. Convert it to PLY."
        )
    try:
        return _IndexFile.model_validate(stored)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][-4:]))
        raise damaged(f"{place} is missing or wrong in its {INDEX}") from None


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise damaged(f"its {INDEX} names {name!r}, which is outside its folder")
    return folder / path


def _joined(parts: list[Gaussians], antialiased: bool) -> Gaussians:
    """The parts as one scene. One with fewer SH coefficients than the others gets zeros."""
    count = sum(map(len, parts))
    limits.GAUSSIANS.check(count, "with its environment, it")
    sh, start = np.zeros((count, max(part.sh.shape[1] for part in parts), 3), np.float32), 0
    for part in parts:
        sh[start : start + len(part), : part.sh.shape[1]] = part.sh
        start += len(part)
    means, quats, scales, opacities = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("means", "quats", "scales", "opacities")
    )
    return Gaussians(means, quats, scales, opacities, sh, antialiased)
