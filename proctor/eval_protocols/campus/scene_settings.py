"""The settings that choose a study's scene and camera."""

from pathlib import Path
from typing import Self

from pydantic import Field

from proctor.core.errors import ProctorError
from proctor.core.values import Frozen
from proctor.sim.splat.rendering import Device, check_device
from proctor.sim.splat.walking.site import files_of, fingerprint, full_name, open_site
from proctor.sim.splat.walking.viewing import Optics, Viewer, ViewTest

INCIDENTAL = ("scene", "device")
"""The settings that may change after planning.

A scene is identified by its fingerprint, so its folder may move. Both devices render the same pictures.
"""


class SceneSettings(Frozen):
    """The scene, device and camera settings that both campus protocols share."""

    scene: str = Field("campus", min_length=1, coerce_numbers_to_str=True)
    scene_fingerprint: str = ""
    """Filled in when the plan is frozen."""
    device: Device = "cpu"
    optics: Optics = Optics()
    view_test: ViewTest = ViewTest()

    def pinned(self) -> Self:
        """The settings with the scene's full name and fingerprint filled in.

        A scene that already has a fingerprint is not read, because it may have moved.
        """
        known = self.scene_fingerprint or fingerprint(self.scene)
        return self.model_copy(update={"scene": full_name(self.scene), "scene_fingerprint": known})

    def check(self) -> None:
        """Checks the scene and the device. It is quick, because it loads no Gaussians."""
        self._check_scene()
        check_device(self.device)

    def files(self) -> list[Path]:
        """The files that another machine needs a copy of. The device is not checked on this machine."""
        self._check_scene()
        return files_of(self.scene)

    def viewer(self) -> Viewer:
        self.check()
        return Viewer(open_site(self.scene), self.optics, self.device)

    def _check_scene(self) -> None:
        scene = Path(self.scene)
        if self.scene_fingerprint and scene.is_absolute() and not scene.exists():
            raise ProctorError(
                f"The scene {scene} is gone. Put it back, or give its place as protocol.scene."
            )
        if self.scene_fingerprint not in ("", fingerprint(self.scene)):
            raise ProctorError(
                f"{self.scene} is not the scene that this study was planned in: its Gaussians, up, scale or "
                "walkable area differ. Give that scene as protocol.scene, or start a new study."
            )
