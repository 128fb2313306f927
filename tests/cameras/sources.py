"""Things that stand in for a camera, below Proctor's drivers.

    video = make_video(tmp_path / "wrist.avi", 64, 48)    # {"kind": "usb", "device": str(video)}
    bag = make_bag(tmp_path / "middle.bag", 64, 48)       # {"kind": "realsense", "bag": str(bag)}
    number_in(frame.pixels)                               # which of its frames this is, even after H.264
    with frozen(video):                                   # the camera stops, and comes back by itself after
        ...

Both play in a loop, so numbers run from 0 to `frames - 1` and start again. A picture's top half holds its
number, and its bottom half is red, green and blue from left to right. Sizes from 32x16 up will do.
A bag has depth too: see `VirtualRealSense`. Loaded into an SDK context, it is a camera with a serial number.
"""

import os
import time
from contextlib import contextmanager

import av
import numpy as np

BITS = 8
SERIAL = "012345670123"
DEPTH_SCALE_M = 0.00025
WALL_MM, BOX_MM = 2000, 500
BASELINE_M = 0.05
"""A point lies this much further right as the colour camera sees it than as the depth camera does."""
FIRST_STAMP_MS = 5000.0


def picture(number, width, height):
    pixels = np.zeros((height, width, 3), np.uint8)
    columns = np.arange(width)
    pixels[: height // 2] = (255 * (number >> (columns * BITS // width) & 1))[:, None]
    pixels[height // 2 :, columns, columns * 3 // width] = 255
    return pixels


def number_in(pixels):
    height, width, _ = pixels.shape
    centres = (2 * np.arange(BITS) + 1) * width // (2 * BITS)
    return int((pixels[height // 4, centres, 1] > 127) @ (1 << np.arange(BITS)))


def make_video(path, width, height, *, frames=60, fps=30):
    """Motion JPEG, which is what a USB camera sends. Name it *.avi. Numbers wrap at 256."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", fps, options={"qmax": "3"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuvj422p"
        for number in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number, width, height), "rgb24")))
        container.mux(stream.encode())
    return path


@contextmanager
def frozen(video):
    """Empties the file. The camera stops once it has played what it had read ahead: one pass at most."""
    whole = video.with_name(f"whole-{video.name}")
    whole.write_bytes(video.read_bytes())
    os.truncate(video, 0)
    try:
        yield
    finally:
        whole.replace(video)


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
        self, width, height, *, fps=30, serial=SERIAL, depth=True, colour_format="rgb8", model="D435"
    ):
        import pyrealsense2 as rs

        self.rs, self.width, self.height, self.fps = rs, width, height, fps
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.name, model)
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.device.register_info(rs.camera_info.firmware_version, "5.16.0.1")
        self.colour = self._add_sensor("RGB Camera", rs.stream.color, getattr(rs.format, colour_format), 3)
        self.depth = self._add_sensor("Stereo Module", rs.stream.depth, rs.format.z16, 2) if depth else None
        if depth:
            self.depth[0].add_read_only_option(rs.option.depth_units, DEPTH_SCALE_M)
            between = rs.extrinsics()
            between.rotation, between.translation = [1, 0, 0, 0, 1, 0, 0, 0, 1], [BASELINE_M, 0, 0]
            self.depth[1].register_extrinsics_to(self.colour[1], between)
        self.device.create_matcher(rs.matchers.default)

    def send(self, number, *, stamp_ms=None, domain="hardware_clock", metadata=None, depth=True):
        stamp_ms = FIRST_STAMP_MS + number * 1000 / self.fps if stamp_ms is None else stamp_ms
        if self.depth and depth:
            millimetres = np.full((self.height, self.width), WALL_MM)
            millimetres[self.height // 4 : -self.height // 4, self.width // 4 : -self.width // 4] = BOX_MM
            counts = np.rint(millimetres / 1000 / DEPTH_SCALE_M).astype(np.uint16)
            self._send(*self.depth, counts, number, stamp_ms, domain)
        for key, value in (metadata or {}).items():
            self.colour[0].set_metadata(getattr(self.rs.frame_metadata_value, key), value)
        pixels = picture(number, self.width, self.height)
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
