"""Checks that the table has been reset to a trial's scene, from a fixed camera's pictures."""

import hashlib
import json
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from proctor.arm.reset_check import overlay
from proctor.arm.reset_check.changes import changes
from proctor.arm.reset_check.landmarks import LandmarkMatch, Landmarks, snap_to_marks
from proctor.arm.reset_check.mismatch import Mismatch, Pixels, Window, compare
from proctor.arm.reset_check.projection import Array, Projection, Size, check_outline, check_shape
from proctor.arm.reset_check.reference_images import (
    CameraView,
    LastScene,
    ReferenceImages,
    inherited_view,
    lab_reference_images,
)
from proctor.core.arm import Frame, RigSpec
from proctor.core.errors import ProctorError
from proctor.core.footprints import Point
from proctor.core.tabletop import Placement, Scene
from proctor.core.values import Frozen

_ON_THE_ARM = ("wrist", "hand", "grip")
_BUMPED = "The camera or the mat has moved. Put it back, or register again."
_LOST = "The mat's marks are not where they were. Clear the camera's view, or register again."


@dataclass(frozen=True)
class Reference:
    view: CameraView
    pixels: Pixels
    landmarks: Landmarks
    projection: Projection | None

    @classmethod
    def of(cls, view: CameraView, pixels: Pixels) -> "Reference":
        projection = Projection.through(view.marks_px, view.size) if view.marks_px else None
        return cls(view, pixels, Landmarks(pixels, np.array(view.marks_px or ())), projection)


class TableCamera:
    def __init__(self, album: ReferenceImages, camera: str, size: Size, physical: bool) -> None:
        self._album, self._camera, self.size, self._physical = album, camera, size, physical
        own = album.view(camera, size)
        found = own or inherited_view(camera, size, physical)
        self.reference = Reference.of(*found) if found else None
        self._saved = own is not None
        self._opened: dict[str, Pixels | None] = {}

    @property
    def projection(self) -> Projection | None:
        return self.reference.projection if self.reference else None

    def sight(self, pixels: Pixels) -> LandmarkMatch:
        return self.reference.landmarks.sight(pixels) if self.reference else LandmarkMatch(None)

    def photograph(self, key: str) -> Pixels | None:
        if not (key and self.reference and self._saved):
            return None
        if key not in self._opened:
            self._opened = {key: self._album.photograph(self.reference.view, key)}
        return self._opened[key]

    def mismatch(self, key: str, placements: tuple[Placement, ...], pixels: Pixels) -> Mismatch | None:
        first = self.photograph(key)
        if first is None:
            return None
        # Without placements, nothing says that the task keeps to the mat.
        if self.projection is None or not placements:
            return compare(first, pixels, Window.whole(self.size))
        places_m = [(placed.x_m, placed.y_m) for placed in placements]
        return compare(first, pixels, Window.from_above(self.projection, places_m))

    def keep_view(self, pixels: Pixels) -> CameraView:
        """A table that has no view of its own keeps the one it inherited, or else this one."""
        if self.reference is None:
            return self._accept(pixels, None)
        if not self._saved:
            self._album.add_view(self.reference.view, self.reference.pixels)
            self._saved = True
        return self.reference.view

    def keep_photograph(self, key: str, pixels: Pixels) -> None:
        self._album.add_photograph(self.keep_view(pixels), key, pixels)
        self._opened = {}

    def register(self, pixels: Pixels, clicks_px: Array) -> None:
        check_outline(clicks_px, self.size)
        marks_px = snap_to_marks(pixels, clicks_px)
        check_shape(marks_px, self.size)
        view = self._accept(pixels, marks_px)
        if self._physical:
            lab_reference_images().add_view(view, pixels)

    def accept_position(self, pixels: Pixels) -> None:
        """For a table without a mat. Any registration was of the old position, and is dropped."""
        if self.projection and self.sight(pixels).marks_px:
            raise ProctorError("The mat's marks are in view. Register the table again instead.")
        self._accept(pixels, None)

    def _accept(self, pixels: Pixels, marks_px: Array | None) -> CameraView:
        sighting = self.sight(pixels)
        unmoved = sighting.shift_px is not None and not sighting.bumped
        view = CameraView(
            camera=self._camera,
            size=self.size,
            made_at=datetime.now(UTC).isoformat(timespec="seconds"),
            position=self.reference.view.position if self.reference and unmoved else secrets.token_hex(4),
            marks_px=None if marks_px is None else marks_px.round(2).tolist(),
        )
        self._album.add_view(view, pixels)
        self.reference, self._saved, self._opened = Reference.of(view, pixels), True, {}
        return view


class ResetCheck(Frozen):
    mismatch: float | None = None
    """From 1 up the reset is wrong. None while the scene has no first photograph to compare with."""
    camera_shift_px: float | None = None
    """Since the camera's position was last accepted. None if that cannot be told."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Inspection:
    pixels: Pixels | None = None
    sighting: LandmarkMatch = field(default_factory=lambda: LandmarkMatch(None))
    mismatch: Mismatch | None = None


@dataclass
class _CurrentScene:
    number: int = 0
    scene: Scene | None = None
    key: str = ""
    words: str = ""
    after: LastScene | None = None
    left_behind: Pixels | None = None
    """The table as the last attempt left it."""
    disturbed: set[str] | None = None
    started: bool = False

    @property
    def placements(self) -> tuple[Placement, ...]:
        return self.scene.placements if self.scene else ()


class ResetChecker:
    """Any thread may call it. It works only when asked, so it costs a rollout nothing."""

    def __init__(self, folder: Path, spec: RigSpec, newest_frame: Callable[[str], Frame | None]) -> None:
        fixed = [name for name in spec.cameras if not any(word in name.lower() for word in _ON_THE_ARM)]
        self.camera = fixed[0] if fixed else None
        """The camera that it watches, whose frames must be offered to the live view during set-up."""
        self._album, self._newest_frame, self._watch = ReferenceImages(folder), newest_frame, None
        if self.camera:
            size = (spec.cameras[self.camera].width, spec.cameras[self.camera].height)
            self._watch = TableCamera(self._album, self.camera, size, physical=not spec.simulated)
        self._last = self._album.last_scene()
        self._lock = threading.Lock()
        self._showing, self._look = _CurrentScene(), _Inspection()
        self._revision = 0

    def show(self, scene: Scene | None, key: str = "", words: str = "") -> None:
        """Set-up begins, with the arm at home. Without placements, `key` says when a scene recurs."""
        with self._lock:
            number, known_as = self._showing.number + 1, _scene_key(scene, key)
            self._showing = _CurrentScene(number, scene, known_as, words, self._last, self._newest())
            self._forget_look()

    def check(self) -> ResetCheck:
        with self._lock:
            return self._verdict(self._looked())

    def start(self, *, just_checked: bool = False) -> ResetCheck:
        """The scene stands and the arm is about to move. Keeps the scene's first photograph."""
        with self._lock:
            showing, look = self._showing, self._look if just_checked else self._looked()
            if self._watch and look.pixels is not None:
                self._watch.keep_view(look.pixels)
                if showing.key and look.mismatch is None and not self._camera_warning(look):
                    self._watch.keep_photograph(showing.key, look.pixels)
            last = LastScene(key=showing.key, placements=showing.placements)
            if last != self._last:
                self._album.set_last_scene(last)
            self._last, showing.started = last, True
            return self._verdict(look)

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        with self._lock:
            showing, look, watch = self._showing, self._looked(), self._watch
            projection = watch.projection if watch else None
            bowl = showing.scene.table.bowl if showing.scene and showing.placements else None
            before = showing.after.placements if showing.after else ()
            steps = changes(before, showing.placements, self._disturbed() or ())
            patches = look.mismatch.patches_px if look.mismatch else ()
            return {
                "showing": showing.number,
                "revision": self._revision,
                "words": showing.words,
                "follows_attempt": showing.after is not None,
                "items": [overlay.item_figure(step, projection) for step in steps],
                "bowl": bowl and bowl.model_dump(),
                "mat": overlay.MAT,
                "camera": self.camera,
                "size": watch and watch.size,
                "grid_px": projection and overlay.mat_figure(projection, bowl),
                "recurs": bool(showing.key),
                "camera_moved": bool(self._camera_warning(look)),
                "marks_px": np.array(look.sighting.marks_px).tolist(),
                "patches_px": [[*patch.min(axis=0), *patch.max(axis=0)] for patch in patches],
                **self._verdict(look).model_dump(),
            }

    def picture(self) -> Pixels | None:
        """What the live view should match: the first photograph, or the reference if the camera moved."""
        with self._lock:
            if not (self._watch and self._watch.reference):
                return None
            if self._camera_warning(self._look):
                return self._watch.reference.pixels
            return self._watch.photograph(self._showing.key)

    def register(self, clicks_px: tuple[Point, ...] | None) -> None:
        """Without clicks, the camera's position is accepted as it is."""
        with self._lock:
            watch, pixels = self._still_picture()
            if clicks_px is None:
                watch.accept_position(pixels)
            else:
                watch.register(pixels, np.array(clicks_px))
            self._forget_look()

    def replace_photograph(self, showing: int) -> None:
        with self._lock:
            watch, pixels = self._still_picture()
            if showing != self._showing.number or not self._showing.key:
                raise ProctorError("The scene has changed, so its photograph was not replaced.")
            if warning := self._camera_warning(self._looked()):
                raise ProctorError(warning)
            watch.keep_photograph(self._showing.key, pixels)
            self._forget_look()

    def _newest(self) -> Pixels | None:
        frame = self._newest_frame(self.camera) if self.camera else None
        return frame.pixels if frame else None

    def _still_picture(self) -> tuple[TableCamera, Pixels]:
        pixels = self._newest()
        if self._watch is None or pixels is None:
            raise ProctorError("No fixed camera has sent a picture. Check the cameras with `proctor doctor`.")
        if self._showing.started:
            raise ProctorError("The attempt has started. Wait for the next set-up.")
        return self._watch, pixels

    def _forget_look(self) -> None:
        self._look, self._revision = _Inspection(), self._revision + 1

    def _looked(self) -> _Inspection:
        """Once the attempt has started the last look stands, whichever page goes on asking."""
        pixels, showing = self._newest(), self._showing
        if self._watch and pixels is not None and pixels is not self._look.pixels and not showing.started:
            mismatch = self._watch.mismatch(showing.key, showing.placements, pixels)
            self._look = _Inspection(pixels, self._watch.sight(pixels), mismatch)
        return self._look

    def _disturbed(self) -> set[str] | None:
        """Which objects of the last scene the last attempt moved, if the camera can tell."""
        showing, watch, last = self._showing, self._watch, self._showing.after
        if showing.disturbed is None and not showing.started and not self._camera_warning(self._look):
            if not (watch and watch.projection and last and showing.left_behind is not None):
                return None
            found = watch.mismatch(last.key, last.placements, showing.left_behind)
            points_px = np.vstack([np.empty((0, 2)), *(found.patches_px if found else ())])
            moved = overlay.touched(last.placements, points_px, watch.projection)
            showing.disturbed = {placed.item.id for placed in moved}
        return showing.disturbed

    def _camera_warning(self, look: _Inspection) -> str:
        registered = self._watch is not None and self._watch.projection is not None
        if registered and look.pixels is not None and look.sighting.shift_px is None:
            return _LOST
        return _BUMPED if look.sighting.bumped else ""

    def _verdict(self, look: _Inspection) -> ResetCheck:
        warning, shift_px = self._camera_warning(look), look.sighting.shift_px
        if look.mismatch and look.mismatch.patches_px and not warning:
            warning = f"The table differs from the first photograph{self._where(look.mismatch)}."
        return ResetCheck(
            # Rounded down, so that a stored 1 always means a warning.
            mismatch=look.mismatch and int(look.mismatch.score * 100) / 100,
            camera_shift_px=None if shift_px is None else round(shift_px, 1),
            warnings=(warning,) if warning else (),
        )

    def _where(self, mismatch: Mismatch) -> str:
        projection, placements = self._watch and self._watch.projection, self._showing.placements
        if not (projection and placements):
            return ""
        places = (overlay.patch_words(patch, placements, projection) for patch in mismatch.patches_px[:3])
        return " at " + ", ".join(dict.fromkeys(place for named in places for place in named))


def _scene_key(scene: Scene | None, key: str) -> str:
    """A file name. It leaves out ids, since either of two white cups will do."""
    identity: object = key
    if scene and scene.placements:
        identity = sorted(
            (p.item.name, p.x_m, p.y_m, p.yaw_deg, p.closed, p.upside_down) for p in scene.placements
        )
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16] if identity else ""
