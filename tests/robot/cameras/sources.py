"""Things that stand in for a camera, below Proctor's drivers.

    cameras = lab_cameras(tmp_path, 64, 48)               # .overrides for a live rig, and the wrist's .video
    video = make_video(tmp_path / "wrist.avi", 64, 48)    # {"kind": "usb", "device": str(video)}
    bag = make_bag(tmp_path / "middle.bag", 64, 48)       # {"kind": "realsense", "bag": str(bag)}
    number_in(frame.pixels)                               # which of its frames this is, even after H.264
    with frozen(video):                                   # the camera stops, and comes back by itself after
        ...

All play in a loop, so numbers run from 0 to `frames - 1` and start again. A picture's top half holds its
number, and its bottom half is red, green and blue from left to right. Sizes from 32x16 up will do.
A bag has depth too: see `VirtualRealSense`. Loaded into an SDK context, it is a camera with a serial number.
"""

import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np

from tests.robot.cameras.bag_index import repeat_frames

BITS = 8
SERIAL = "012345670123"
DEPTH_SCALE_M = 0.00025
WALL_MM, BOX_MM = 2000, 500
BASELINE_M = 0.05
"""A point lies this much further right as the colour camera sees it than as the depth camera does."""
FIRST_STAMP_MS = 5000.0
EXPOSURE_RAMP = (0.02, 0.06, 0.15, 0.35, 0.6, 0.85)
"""The brightness of a camera's first frames. RealSense users report that five to twenty are dark."""
STAMPED_EARLY_S = 0.2
_LAB_PLAYS_S = 900


@dataclass(frozen=True)
class LabCameras:
    overrides: list[str]
    video: Path


def lab_cameras(folder, width=64, height=48, *, frames=15):
    """A USB `wrist` camera, mounted upside down, and a RealSense `middle` whose stamps are early.

    Each starts dark whenever it is opened, and then loops over `frames` lit pictures. The overrides give
    their size too. They shorten `warmup_s` to less than the dark lasts, so a rig has to watch the picture.
    """
    folder.mkdir(parents=True, exist_ok=True)
    make_video(folder / "wrist-dark.avi", width, height, gains=EXPOSURE_RAMP, upside_down=True)
    make_video(folder / "wrist-lit.avi", width, height, frames=frames, upside_down=True)
    video, bag = folder / "wrist.ffconcat", folder / "middle.bag"
    passes = "file wrist-lit.avi\n" * (_LAB_PLAYS_S * 30 // frames)
    video.write_text(f"ffconcat version 1.0\nfile wrist-dark.avi\n{passes}")
    bag.write_bytes(_lab_bag(width, height, frames))
    overrides = [
        *(f"rig.spec.cameras.{name}={{width:{width},height:{height}}}" for name in ("wrist", "middle")),
        *(f"rig.cameras.{name}.warmup_s=0.1" for name in ("wrist", "middle")),
        f"rig.cameras.wrist.device={video}",
        "rig.cameras.wrist.rotation=180",
        f"rig.cameras.middle.bag={bag}",
    ]
    return LabCameras(overrides, video)


@cache  # Recording takes as long as playing.
def _lab_bag(width, height, frames):
    dark = len(EXPOSURE_RAMP)

    def sending(number):
        return {
            "shown": (number - dark) % frames,
            "gain": EXPOSURE_RAMP[number] if number < dark else 1,
            "stamp_ms": (time.time() - STAMPED_EARLY_S) * 1000,
            "domain": "global_time",
        }

    with tempfile.TemporaryDirectory() as folder:
        bag = make_bag(Path(folder, "middle.bag"), width, height, frames=dark + frames, sending=sending)
        repeat_frames(bag, after=dark, fps=30, seconds=_LAB_PLAYS_S)
        return bag.read_bytes()


def is_lit_and_upright(pixels):
    """Also after H.264."""
    width = pixels.shape[1]
    return abs(pixels[-2, [width // 6, width // 2, -width // 6]] - 255 * np.eye(3)).max() < 25


def picture(number, width, height, gain=1):
    pixels = np.zeros((height, width, 3), np.uint8)
    columns = np.arange(width)
    pixels[: height // 2] = (255 * (number >> (columns * BITS // width) & 1))[:, None]
    pixels[height // 2 :, columns, columns * 3 // width] = 255
    return pixels if gain == 1 else (pixels * gain).astype(np.uint8)


def number_in(pixels):
    height, width, _ = pixels.shape
    centres = (2 * np.arange(BITS) + 1) * width // (2 * BITS)
    return int((pixels[height // 4, centres, 1] > 127) @ (1 << np.arange(BITS)))


def make_video(path, width, height, *, frames=60, fps=30, gains=None, upside_down=False):
    """Motion JPEG, which is what a USB camera sends. Name it *.avi. Numbers wrap at 256.

    `gains` gives each frame's brightness, in place of `frames`.
    """
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", fps, options={"qmax": "3"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuvj422p"
        for number, gain in enumerate(gains or [1] * frames):
            pixels = np.rot90(picture(number, width, height, gain), 2 * upside_down).copy()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


@contextmanager
def frozen(video):
    """Empties its files. The camera stops once it has played what it had read ahead: one pass at most."""
    files = {
        file: file.with_name(f"whole-{file.name}") for file in [video, *video.parent.glob(f"{video.stem}-*")]
    }
    for file, whole in files.items():
        whole.write_bytes(file.read_bytes())
        os.truncate(file, 0)
    try:
        yield
    finally:
        for file, whole in reversed(files.items()):
            whole.replace(file)


def make_bag(path, width, height, *, frames=30, fps=30, numbers=None, sending=lambda number: {}, **options):
    """Written by the SDK's recorder, which keeps real time: it takes as long as it plays.

    `sending` gives the options of `VirtualRealSense.send` for each frame.
    """
    import pyrealsense2 as rs

    camera = VirtualRealSense(width, height, fps=fps, **options)
    recorder = rs.recorder(str(path), camera.device)
    sensors = recorder.query_sensors()
    for sensor in sensors:
        sensor.open(sensor.get_stream_profiles())
        sensor.start(rs.frame_queue(1))
    started = time.monotonic()
    for number in numbers or range(frames):
        time.sleep(max(0, started + (number + 1) / fps - time.monotonic()))
        camera.send(number, **sending(number))
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    return path


class VirtualRealSense:
    """The SDK's software device. It sees a wall, and a box that fills the middle of the depth image.

    Both lenses have a focal length of `width` pixels. The box spans the second and third quarters each way.
    """

    def __init__(
        self,
        width,
        height,
        *,
        fps=30,
        serial=SERIAL,
        depth=True,
        colour_format="rgb8",
        model="D435",
        colour_sensor="RGB Camera",
    ):
        import pyrealsense2 as rs

        self.rs, self.width, self.height, self.fps = rs, width, height, fps
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.name, model)
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.device.register_info(rs.camera_info.firmware_version, "5.16.0.1")
        self.colour = self._add_sensor(colour_sensor, rs.stream.color, getattr(rs.format, colour_format), 3)
        self.depth = self._add_sensor("Stereo Module", rs.stream.depth, rs.format.z16, 2) if depth else None
        if depth:
            self.depth[0].add_read_only_option(rs.option.depth_units, DEPTH_SCALE_M)
            between = rs.extrinsics()
            between.rotation, between.translation = [1, 0, 0, 0, 1, 0, 0, 0, 1], [BASELINE_M, 0, 0]
            self.depth[1].register_extrinsics_to(self.colour[1], between)
        self.device.create_matcher(rs.matchers.default)

    def send(
        self, number, *, stamp_ms=None, domain="hardware_clock", metadata=None, depth=True, shown=None, gain=1
    ):
        stamp_ms = FIRST_STAMP_MS + number * 1000 / self.fps if stamp_ms is None else stamp_ms
        if self.depth and depth:
            millimetres = np.full((self.height, self.width), WALL_MM)
            millimetres[self.height // 4 : -self.height // 4, self.width // 4 : -self.width // 4] = BOX_MM
            counts = np.rint(millimetres / 1000 / DEPTH_SCALE_M).astype(np.uint16)
            self._send(*self.depth, counts, number, stamp_ms, domain)
        for key, value in (metadata or {}).items():
            self.colour[0].set_metadata(getattr(self.rs.frame_metadata_value, key), value)
        pixels = picture(number if shown is None else shown, self.width, self.height, gain)
        if self.colour[1].format() == self.rs.format.bgr8:
            pixels = pixels[..., ::-1].copy()
        self._send(*self.colour, pixels, number, stamp_ms, domain)

    def _add_sensor(self, name, kind, pixel_format, bytes_per_pixel):
        rs = self.rs
        lens = rs.intrinsics()
        lens.width, lens.height, lens.fx, lens.fy = self.width, self.height, self.width, self.width
        lens.ppx, lens.ppy, lens.model = self.width / 2 - 1, self.height / 2 + 1, rs.distortion.brown_conrady
        stream = rs.video_stream()
        stream.type, stream.fmt, stream.bpp, stream.uid = kind, pixel_format, bytes_per_pixel, int(kind)
        stream.width, stream.height, stream.fps, stream.intrinsics = self.width, self.height, self.fps, lens
        sensor = self.device.add_sensor(name)
        return sensor, sensor.add_video_stream(stream, True).as_video_stream_profile()

    def _send(self, sensor, profile, pixels, number, stamp_ms, domain):
        frame = self.rs.software_video_frame()
        frame.profile, frame.pixels = profile, pixels
        frame.stride, frame.bpp = pixels.strides[:2]
        frame.frame_number, frame.timestamp = number + 1, stamp_ms
        frame.domain, frame.depth_units = getattr(self.rs.timestamp_domain, domain), DEPTH_SCALE_M
        sensor.on_video_frame(frame)
