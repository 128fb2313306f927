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
from proctor.arm.reset_check.mismatch import ComparisonWindow, Mismatch, Pixels, compare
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
_CAMERA_MOVED = "The camera or the mat has moved. Put it back, or register again."
_MARKS_LOST = "The mat's marks are not where they were. Clear the camera's view, or register again."


@dataclass(frozen=True)
class CameraReference:
    """A camera's accepted view, with its picture, its landmarks and any projection of the table."""

    view: CameraView
    pixels: Pixels
    landmarks: Landmarks
    projection: Projection | None

    @classmethod
    def of(cls, view: CameraView, pixels: Pixels) -> "CameraReference":
        projection = Projection.through(view.marks_px, view.size) if view.marks_px else None
        return cls(view, pixels, Landmarks(pixels, np.array(view.marks_px or ())), projection)


class TableCamera:
    """The fixed camera of one table. It holds the reference view and each scene's first photograph."""

    def __init__(self, images: ReferenceImages, camera: str, size: Size, physical: bool) -> None:
        self._images, self._camera, self.size, self._physical = images, camera, size, physical
        own = images.view(camera, size)
        found = own or inherited_view(camera, size, physical)
        self.reference = CameraReference.of(*found) if found else None
        self._saved = own is not None
        self._opened: dict[str, Pixels | None] = {}

    @property
    def projection(self) -> Projection | None:
        return self.reference.projection if self.reference else None

    def locate(self, pixels: Pixels) -> LandmarkMatch:
        return self.reference.landmarks.locate(pixels) if self.reference else LandmarkMatch(None)

    def photograph(self, key: str) -> Pixels | None:
        if not (key and self.reference and self._saved):
            return None
        if key not in self._opened:
            self._opened = {key: self._images.photograph(self.reference.view, key)}
        return self._opened[key]

    def mismatch(self, key: str, placements: tuple[Placement, ...], pixels: Pixels) -> Mismatch | None:
        first = self.photograph(key)
        if first is None:
            return None
        # Without placements, nothing says that the task keeps to the mat.
        if self.projection is None or not placements:
            return compare(first, pixels, ComparisonWindow.whole(self.size))
        places_m = [(placed.x_m, placed.y_m) for placed in placements]
        return compare(first, pixels, ComparisonWindow.from_above(self.projection, places_m))

    def save_view(self, pixels: Pixels) -> CameraView:
        """Save a view if the table has none of its own: the inherited one, or else this picture."""
        if self.reference is None:
            return self._accept(pixels, None)
        if not self._saved:
            self._images.add_view(self.reference.view, self.reference.pixels)
            self._saved = True
        return self.reference.view

    def save_photograph(self, key: str, pixels: Pixels) -> None:
        self._images.add_photograph(self.save_view(pixels), key, pixels)
        self._opened = {}

    def register(self, pixels: Pixels, clicks_px: Array) -> None:
        check_outline(clicks_px, self.size)
        marks_px = snap_to_marks(pixels, clicks_px)
        check_shape(marks_px, self.size)
        view = self._accept(pixels, marks_px)
        if self._physical:
            lab_reference_images().add_view(view, pixels)

    def accept_position(self, pixels: Pixels) -> None:
        """Accept the camera's position on a table without a mat.

        Any registration belongs to the old position, and is dropped.
        """
        if self.projection and self.locate(pixels).marks_px:
            raise ProctorError("The mat's marks are in view. Register the table again instead.")
        self._accept(pixels, None)

    def _accept(self, pixels: Pixels, marks_px: Array | None) -> CameraView:
        match = self.locate(pixels)
        unmoved = match.shift_px is not None and not match.bumped
        view = CameraView(
            camera=self._camera,
            size=self.size,
            made_at=datetime.now(UTC).isoformat(timespec="seconds"),
            position=self.reference.view.position if self.reference and unmoved else secrets.token_hex(4),
            marks_px=None if marks_px is None else marks_px.round(2).tolist(),
        )
        self._images.add_view(view, pixels)
        self.reference, self._saved, self._opened = CameraReference.of(view, pixels), True, {}
        return view


class ResetCheck(Frozen):
    """The result of checking one reset."""

    mismatch: float | None = None
    """1 or more means a wrong reset. None until the scene has a first photograph to compare with."""
    camera_shift_px: float | None = None
    """How far the picture has moved since the camera's position was accepted. None if unknown."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _FrameInspection:
    pixels: Pixels | None = None
    match: LandmarkMatch = field(default_factory=lambda: LandmarkMatch(None))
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
    """Guides the operator through each reset, and compares the table with the scene's first photograph.

    It is thread-safe. It works only when called, so it does not slow a rollout.
    """

    def __init__(self, folder: Path, spec: RigSpec, newest_frame: Callable[[str], Frame | None]) -> None:
        fixed = [name for name in spec.cameras if not any(word in name.lower() for word in _ON_THE_ARM)]
        self.camera = fixed[0] if fixed else None
        """The camera that it uses. Its frames must be passed to the live view during set-up."""
        self._images, self._newest_frame, self._table_camera = ReferenceImages(folder), newest_frame, None
        if self.camera:
            size = (spec.cameras[self.camera].width, spec.cameras[self.camera].height)
            self._table_camera = TableCamera(self._images, self.camera, size, physical=not spec.simulated)
        self._last = self._images.last_scene()
        self._lock = threading.Lock()
        self._current, self._inspection = _CurrentScene(), _FrameInspection()
        self._revision = 0

    def show(self, scene: Scene | None, key: str = "", words: str = "") -> None:
        """Begin the set-up of a scene, with the arm at home.

        A scene without placements is recognised again by its `key`.
        """
        with self._lock:
            number, scene_key = self._current.number + 1, _scene_key(scene, key)
            self._current = _CurrentScene(number, scene, scene_key, words, self._last, self._newest())
            self._forget_inspection()

    def check(self) -> ResetCheck:
        with self._lock:
            return self._result(self._inspect())

    def start(self, *, just_checked: bool = False) -> ResetCheck:
        """Call when the scene is ready and the arm is about to move. Saves the scene's first photograph."""
        with self._lock:
            current, inspection = self._current, self._inspection if just_checked else self._inspect()
            if self._table_camera and inspection.pixels is not None:
                self._table_camera.save_view(inspection.pixels)
                if current.key and inspection.mismatch is None and not self._camera_warning(inspection):
                    self._table_camera.save_photograph(current.key, inspection.pixels)
            last = LastScene(key=current.key, placements=current.placements)
            if last != self._last:
                self._images.set_last_scene(last)
            self._last, current.started = last, True
            return self._result(inspection)

    def state(self) -> dict[str, Any]:
        """Everything that the page shows, as JSON values."""
        with self._lock:
            current, inspection, table_camera = self._current, self._inspect(), self._table_camera
            projection = table_camera.projection if table_camera else None
            bowl = current.scene.bowl if current.scene and current.placements else None
            before = current.after.placements if current.after else ()
            steps = changes(before, current.placements, self._disturbed() or ())
            patches = inspection.mismatch.patches_px if inspection.mismatch else ()
            return {
                "showing": current.number,
                "revision": self._revision,
                "words": current.words,
                "follows_attempt": current.after is not None,
                "items": [overlay.item_figure(step, projection) for step in steps],
                # A lab's own task may have no mat, and its words add to the drawing instead of repeating it.
                "own_task": bool(current.scene and not current.scene.has_bowl),
                "bowl": bowl and bowl.model_dump(),
                "mat": overlay.MAT,
                "camera": self.camera,
                "size": table_camera and table_camera.size,
                "grid_px": projection and overlay.mat_figure(projection, bowl),
                "recurs": bool(current.key),
                "camera_moved": bool(self._camera_warning(inspection)),
                "marks_px": np.array(inspection.match.marks_px).tolist(),
                "patches_px": [[*patch.min(axis=0), *patch.max(axis=0)] for patch in patches],
                **self._result(inspection).model_dump(),
            }

    def picture(self) -> Pixels | None:
        """What the live view should match: the first photograph, or the reference if the camera moved."""
        with self._lock:
            if not (self._table_camera and self._table_camera.reference):
                return None
            if self._camera_warning(self._inspection):
                return self._table_camera.reference.pixels
            return self._table_camera.photograph(self._current.key)

    def register(self, clicks_px: tuple[Point, ...] | None) -> None:
        """Register the table from clicks on the mat's marks, or accept the camera's position if None."""
        with self._lock:
            table_camera, pixels = self._camera_and_picture()
            if clicks_px is None:
                table_camera.accept_position(pixels)
            else:
                table_camera.register(pixels, np.array(clicks_px))
            self._forget_inspection()

    def replace_photograph(self, scene_number: int) -> None:
        with self._lock:
            table_camera, pixels = self._camera_and_picture()
            if scene_number != self._current.number or not self._current.key:
                raise ProctorError("The scene has changed, so its photograph was not replaced.")
            if warning := self._camera_warning(self._inspect()):
                raise ProctorError(warning)
            table_camera.save_photograph(self._current.key, pixels)
            self._forget_inspection()

    def _newest(self) -> Pixels | None:
        frame = self._newest_frame(self.camera) if self.camera else None
        return frame.pixels if frame else None

    def _camera_and_picture(self) -> tuple[TableCamera, Pixels]:
        pixels = self._newest()
        if self._table_camera is None or pixels is None:
            raise ProctorError("No fixed camera has sent a picture. Check the cameras with `proctor doctor`.")
        if self._current.started:
            raise ProctorError("The attempt has started. Wait for the next set-up.")
        return self._table_camera, pixels

    def _forget_inspection(self) -> None:
        self._inspection, self._revision = _FrameInspection(), self._revision + 1

    def _inspect(self) -> _FrameInspection:
        """Inspect the newest frame. Once the attempt has started, the last inspection is returned instead."""
        pixels, current = self._newest(), self._current
        if (
            self._table_camera
            and pixels is not None
            and pixels is not self._inspection.pixels
            and not current.started
        ):
            mismatch = self._table_camera.mismatch(current.key, current.placements, pixels)
            self._inspection = _FrameInspection(pixels, self._table_camera.locate(pixels), mismatch)
        return self._inspection

    def _disturbed(self) -> set[str] | None:
        """Which objects of the last scene the last attempt moved, if the camera can tell."""
        current, table_camera, last = self._current, self._table_camera, self._current.after
        if current.disturbed is None and not current.started and not self._camera_warning(self._inspection):
            if not (table_camera and table_camera.projection and last and current.left_behind is not None):
                return None
            found = table_camera.mismatch(last.key, last.placements, current.left_behind)
            points_px = np.vstack([np.empty((0, 2)), *(found.patches_px if found else ())])
            moved = overlay.touched(last.placements, points_px, table_camera.projection)
            current.disturbed = {placed.item.id for placed in moved}
        return current.disturbed

    def _camera_warning(self, inspection: _FrameInspection) -> str:
        registered = self._table_camera is not None and self._table_camera.projection is not None
        if registered and inspection.pixels is not None and inspection.match.shift_px is None:
            return _MARKS_LOST
        return _CAMERA_MOVED if inspection.match.bumped else ""

    def _result(self, inspection: _FrameInspection) -> ResetCheck:
        warning, shift_px = self._camera_warning(inspection), inspection.match.shift_px
        if inspection.mismatch and inspection.mismatch.patches_px and not warning:
            warning = f"The table differs from the first photograph{self._where(inspection.mismatch)}."
        return ResetCheck(
            # Rounded down, so that a stored 1 always means a warning.
            mismatch=inspection.mismatch and int(inspection.mismatch.score * 100) / 100,
            camera_shift_px=None if shift_px is None else round(shift_px, 1),
            warnings=(warning,) if warning else (),
        )

    def _where(self, mismatch: Mismatch) -> str:
        projection, placements = (
            self._table_camera and self._table_camera.projection,
            self._current.placements,
        )
        if not (projection and placements):
            return ""
        places = (overlay.patch_words(patch, placements, projection) for patch in mismatch.patches_px[:3])
        return " at " + ", ".join(dict.fromkeys(place for named in places for place in named))


def _scene_key(scene: Scene | None, key: str) -> str:
    """A file name that identifies the scene. It leaves out ids, since identical items are interchangeable."""
    identity: object = key
    if scene and scene.placements:
        identity = sorted(
            (p.item.name, p.x_m, p.y_m, p.yaw_deg, p.closed, p.upside_down) for p in scene.placements
        )
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16] if identity else ""
