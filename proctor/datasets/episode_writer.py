"""Recording one episode into its own folder, independently of the dataset that it will join."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame, RigSpec, Step
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError
from proctor.core.utils import durable
from proctor.datasets import layout, staged
from proctor.datasets.staged import StagedEpisode
from proctor.datasets.video import ColourEncoder, DepthEncoder, VideoEncoder

type Rows = NDArray[np.void] | Mapping[str, NDArray[Any]]

LONGEST_EPISODE_S = 2048
"""Beyond this a float32 `timestamp` strays from its frame by more than the 0.1 ms that LeRobot allows."""


class EpisodeWriter:
    """A context manager that records one episode.

    Leaving it without calling `finish` abandons the episode. With `interventions`, each step also records
    whether a person had taken over from the policy.
    """

    def __init__(self, folder: Path, spec: RigSpec, *, interventions: bool = False) -> None:
        self._folder, self._interventions = folder, interventions
        self._rig = layout.RigIdentity.of(spec)
        self._row_type = staged.row_type(self._rig)
        if interventions:
            self._row_type = np.dtype([*self._row_type.descr, (layout.INTERVENTION, "?")])
        self._rows = bytearray()
        self._colour: dict[str, ColourEncoder] = {}
        self._encoders: list[tuple[str, VideoEncoder]] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with self._explaining_errors():
            self._folder.mkdir(parents=True, exist_ok=True)
            # A file left here may be a hard link to a saved video, which writing in place would destroy.
            for stale in (
                self._folder / staged.SUMMARY,
                *self._folder.glob("*.mp4"),
                *self._folder.glob("*.avi"),
            ):
                stale.unlink(missing_ok=True)
            for name, camera in self._rig.cameras.items():
                self._colour[name] = ColourEncoder(
                    staged.video_file(self._folder, name), camera, self._rig.fps
                )
                self._keep(name, self._colour[name])
                if camera.depth:
                    self._keep(
                        name, DepthEncoder(staged.depth_file(self._folder, name), camera, self._rig.fps)
                    )
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add(self, step: Step, *, intervention: bool = False) -> None:
        """Record a step, and wait if an encoder is behind.

        A refused step changes nothing, so the other steps can still be saved.
        """
        self._check(step)
        seen = step.observation
        frames = [seen.frames[name] for name in self._rig.cameras]
        times = [step.scheduled_ns, seen.captured_ns, *(frame.captured_ns for frame in frames)]
        times += [layout.NO_HARDWARE_TIME if f.hardware_ns is None else f.hardware_ns for f in frames]
        flags = [intervention] if self._interventions else []
        row = np.array((seen.joints, step.sent, step.requested, *times, *flags), dtype=self._row_type)
        with self._explaining_errors():
            for _, encoder in self._encoders:
                encoder.wait_for_room()
        for name, encoder in self._encoders:
            encoder.add(seen.frames[name])
        self._rows += row.tobytes()

    def finish(self, *, attempt: int, trial: str, instruction: str) -> StagedEpisode:
        """Once this returns the folder is on disk, ready for `Recorder.commit`."""
        rows = np.frombuffer(bytes(self._rows), dtype=self._row_type)
        if not len(rows):
            raise FaultError("The episode ended before its first frame.")
        with self._explaining_errors():
            closing = [(name, encoder.finish()) for name, encoder in self._encoders]
            with (self._folder / staged.ROWS).open("wb") as file:
                np.save(file, rows)
            durable.sync(self._folder / staged.ROWS)
            for name, frames in closing:
                if frames.result() != len(rows):
                    raise FaultError(f"Camera {name!r} has {frames.result()} frames for {len(rows)} rows.")
            episode = StagedEpisode(
                rig=self._rig,
                attempt=attempt,
                trial=trial,
                instruction=instruction,
                frames=len(rows),
                late_frames=count_late(rows, self._rig.fps),
                repeated_frames=count_repeated(rows, self._rig.cameras),
                pixel_counts={name: video.pixel_counts.tolist() for name, video in self._colour.items()},
            )
            durable.write_text(self._folder / staged.SUMMARY, episode.model_dump_json())
            durable.sync(self._folder.parent)
        return episode

    def _keep(self, camera: str, encoder: VideoEncoder) -> None:
        self._cleanup.callback(encoder.close)
        self._encoders.append((camera, encoder))

    def _check(self, step: Step) -> None:
        if len(self._rows) >= LONGEST_EPISODE_S * self._rig.fps * self._row_type.itemsize:
            raise ProctorError(
                f"An episode can last at most {LONGEST_EPISODE_S} s, or LeRobot cannot find its frames. "
                "Set a shorter time limit."
            )
        measured, shape = step.observation.joints, (len(self._rig.joints),)
        for name, joints in (("measured", measured), ("sent", step.sent), ("requested", step.requested)):
            if joints.shape != shape:
                raise FaultError(f"The {name} joints have shape {joints.shape}, not {shape}.")
            if name != "requested" and not np.isfinite(joints).all():
                raise FaultError(f"The {name} joints are not all finite: {joints.tolist()}.")
        for name, camera in self._rig.cameras.items():
            if name not in step.observation.frames:
                raise FaultError(f"Camera {name!r} gave no frame.")
            _check_frame(name, step.observation.frames[name], camera)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with layout.explaining_disk_errors(self._folder):
                yield
        except av.FFmpegError as error:
            raise FaultError(f"The video encoder failed: {error}") from error


def _check_frame(name: str, frame: Frame, camera: CameraSpec) -> None:
    size, pixels, depth = (camera.height, camera.width), frame.pixels, frame.depth_mm
    if pixels.shape != (*size, 3) or pixels.dtype != np.uint8:
        raise FaultError(
            f"Camera {name!r} gave {pixels.dtype} of shape {pixels.shape}, not uint8 of {(*size, 3)}."
        )
    if camera.depth and (depth is None or depth.shape != size or depth.dtype != np.uint16):
        gave = "no depth" if depth is None else f"depth as {depth.dtype} of shape {depth.shape}"
        raise FaultError(f"Camera {name!r} gave {gave}, and its spec promises uint16 of {size}.")


def count_late(rows: Rows, fps: float) -> int:
    period_ns = NS_PER_S / fps
    late = rows["captured_ns"] - rows["scheduled_ns"] > period_ns / 2
    late[1:] |= np.diff(rows["scheduled_ns"]) > 1.5 * period_ns
    return int(late.sum())


def count_repeated(rows: Rows, cameras: Iterable[str]) -> int:
    repeated = [np.diff(rows[layout.capture_key(camera)]) <= 0 for camera in cameras]
    return int(np.any(repeated, axis=0).sum())
