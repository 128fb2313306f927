"""The settings that choose a study's scenes and camera."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from proctor.core.errors import ProctorError
from proctor.core.utils.words import counted
from proctor.core.values import Frozen
from proctor.sim.splat.rendering import Device, check_device
from proctor.sim.splat.walking.site import files_of, fingerprint, full_name, open_site
from proctor.sim.splat.walking.viewing import Optics, Viewer, ViewTest
from proctor.study.records import Trial

INCIDENTAL = ("scene", "device")
"""The settings that may change after planning.

A scene is identified by its fingerprint, so its folder may move. Both devices render the same pictures.
"""
SCENE_TAG = "scene"
"""The tag that holds the name of a trial's scene, in a study that has several."""

type _Location = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


@dataclass(frozen=True)
class StudyScene:
    """One of a study's scenes."""

    name: str
    location: str
    """The embedded campus's name, or a folder."""
    fingerprint: str
    """Empty until the settings are pinned."""

    def check(self) -> None:
        path = Path(self.location)
        if self.fingerprint and path.is_absolute() and not path.exists():
            raise ProctorError(f"The scene {path} is gone. Put it back, or give its place as protocol.scene.")
        if self.fingerprint not in ("", fingerprint(self.location)):
            raise ProctorError(
                f"{self.location} is not the scene that this study was planned in: its Gaussians, up, scale "
                "or walkable area differ. Give that scene as protocol.scene, or start a new study."
            )


@dataclass(frozen=True)
class SceneViewers:
    """The viewer of each of a study's scenes. Threads may share it."""

    by_name: Mapping[str, Viewer]

    def name_of(self, trial: Trial) -> str:
        return trial.tags[SCENE_TAG] if len(self.by_name) > 1 else next(iter(self.by_name))

    def of(self, trial: Trial) -> Viewer:
        return self.by_name[self.name_of(trial)]


class SceneSettings(Frozen):
    """The scene, device and camera settings that both campus protocols share."""

    scene: _Location | Annotated[tuple[_Location, ...], Field(min_length=1)] | None = "campus"
    scene_fingerprint: str | dict[str, str] = ""
    """Filled in when the plan is frozen. Those of several scenes are by name, in the order of `scene`."""
    device: Device = "cpu"
    optics: Optics = Optics()
    view_test: ViewTest = ViewTest()

    @property
    def scenes(self) -> list[StudyScene]:
        locations = (self.scene,) if isinstance(self.scene, str) else self.scene or ()
        if not (known := self.scene_fingerprint):
            return [StudyScene(*named, "") for named in zip(_names(locations), locations, strict=True)]
        if len(locations) != (planned := 1 if isinstance(known, str) else len(known)):
            raise ProctorError(
                f"The study was planned in {counted(planned, 'scene')}, and protocol.scene names "
                f"{len(locations)}. Give the same scenes in the same order, or start a new study."
            )
        by_name = {_names(locations)[0]: known} if isinstance(known, str) else known
        return [StudyScene(n, at, by_name[n]) for n, at in zip(by_name, locations, strict=True)]

    def pinned(self) -> Self:
        """The settings with each scene's full name and fingerprint filled in.

        A scene that already has a fingerprint is not read, because it may have moved.
        """
        if not (scenes := self.scenes):
            return self
        known = {scene.name: scene.fingerprint or fingerprint(scene.location) for scene in scenes}
        if len(set(known.values())) < len(known):
            raise ProctorError(f"protocol.scene names one scene twice, among {', '.join(known)}. Drop one.")
        locations = tuple(full_name(scene.location) for scene in scenes)
        if len(scenes) == 1:
            return self.model_copy(update={"scene": locations[0], "scene_fingerprint": known[scenes[0].name]})
        return self.model_copy(update={"scene": locations, "scene_fingerprint": known})

    def check(self) -> None:
        """Checks the scenes and the device. It is quick, because it loads no Gaussians."""
        for scene in self.scenes:
            scene.check()
        check_device(self.device)

    def files(self) -> list[Path]:
        """The files that another machine needs a copy of. The device is not checked on this machine."""
        for scene in self.scenes:
            scene.check()
        return [file for scene in self.scenes for file in files_of(scene.location)]

    def viewers(self) -> SceneViewers:
        """Loads every scene."""
        self.check()
        return SceneViewers(
            {s.name: Viewer(open_site(s.location), self.optics, self.device) for s in self.scenes}
        )

    def viewer(self) -> Viewer:
        """Loads the only scene."""
        if len(self.scenes) != 1:
            raise ProctorError(f"protocol.scene names {len(self.scenes)} scenes. Give exactly one here.")
        return next(iter(self.viewers().by_name.values()))

    def exported_scene(self, name: str) -> dict[str, str]:
        """The fields that say which scene an exported trial is in."""
        return {
            "scene": name,
            "scene_fingerprint": next(s.fingerprint for s in self.scenes if s.name == name),
        }


def in_scene(trial: Trial, name: str) -> Trial:
    """A sampled trial, with ids and a tag that set it apart from those of the study's other scenes."""
    ids = trial.model_dump(include={"id", "family", "paired_with"})
    renamed = {field: f"{name}-{text}" for field, text in ids.items() if text}
    return trial.model_copy(update={**renamed, "tags": trial.tags | {SCENE_TAG: name}})


def _names(locations: Sequence[str]) -> list[str]:
    """A name for each scene that is fit for a trial's id. A repeated one is numbered."""
    names: dict[str, str] = {}
    for location in locations:
        last = Path(full_name(location)).name.removesuffix(".scene").replace("campus:0", "campus")
        name = stem = re.sub(r"\W+", "-", last).strip("-") or "scene"
        number = 1
        while name.casefold() in names:
            name = f"{stem}-{(number := number + 1)}"
        names[name.casefold()] = name
    return list(names.values())
