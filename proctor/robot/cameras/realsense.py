"""RealSense cameras and their recordings, through pyrealsense2."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyrealsense2 as rs
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError
from proctor.core.utils.files import typed_path
from proctor.robot.cameras.capture import Capture

_SILENCE_S = 5.0
_PLAUSIBLE_AGE_NS = NS_PER_S // 2
_INFO = {
    "model": rs.camera_info.name,
    "serial": rs.camera_info.serial_number,
    "firmware": rs.camera_info.firmware_version,
    "usb": rs.camera_info.usb_type_descriptor,
}
_AUTOMATIC = {
    "exposure": "enable_auto_exposure",
    "gain": "enable_auto_exposure",
    "white_balance": "enable_auto_white_balance",
}
"""For each control, what must be turned off before it is set by hand."""


class RealSense:
    """The `CameraSource` for a RealSense camera or a recording of one."""

    def __init__(
        self,
        serial: int | str | None,
        bag: Path | None,
        camera: CameraSpec,
        fps: int,
        controls: Mapping[str, int] | None = None,
    ) -> None:
        self._serial, self._camera, self._fps, self._controls = serial, camera, fps, controls or {}
        self._bag = typed_path(bag).absolute() if bag else None
        self._context = rs.context()
        self._pipeline: Any = None
        self._device: Any = None
        self._present: dict[str, str] = {}
        self._facts: dict[str, Any] = {}
        self._clock: str | None = None
        self._numbers: list[int] = []
        self._resets = 0

    def connect(self) -> None:
        try:
            pipeline = rs.pipeline(self._context)
            profile = pipeline.start(self._config(pipeline))
            self._pipeline, self._device, self._numbers = pipeline, profile.get_device(), []
            self._align = rs.align(rs.stream.color)
            sensor = _colour_sensor(self._device)
            if not self._bag:
                _set_controls(sensor, self._controls)
            self._facts = self._read_facts(profile) | _read_controls(sensor)
        except ProctorError:
            self.disconnect()
            raise
        except RuntimeError as error:
            self.disconnect()
            cure = (
                f"Check that {self._bag} is a RealSense recording."
                if self._bag
                else "If it is busy, close whatever uses it, and give each camera its own `serial`. "
                + _list_cameras(self._present)
            )
            raise ProctorError(f"The RealSense SDK says: {error}. {cure}") from error

    def read(self) -> Capture:
        try:
            frames, previous = self._next_frames(), self._numbers
            self._numbers = self._frame_numbers(frames)
            colour = frames.get_color_frame()
            self._clock = colour.get_frame_timestamp_domain().name
            captured_ns, hardware_ns = self._captured_ns(colour), round(colour.get_timestamp() * 1000) * 1000
            depth_mm = self._depth_mm(frames) if self._camera.depth else None
            # The SDK reuses its buffers.
            frame = Frame(_rgb(colour), captured_ns, hardware_ns, depth_mm)
        except RuntimeError as error:
            raise FaultError(f"The RealSense SDK says: {error}.") from error
        # A recording's numbers start again with each pass.
        return Capture(frame, max(0, self._numbers[0] - previous[0] - 1) if previous else 0)

    def disconnect(self) -> None:
        pipeline, device, self._pipeline, self._device = self._pipeline, self._device, None, None
        if pipeline:
            # An unplugged camera cannot be told to stop.
            with suppress(RuntimeError):
                # The SDK can crash if a recording is stopped while it is handing a frame over.
                if device.is_playback():
                    device.as_playback().pause()
                pipeline.stop()

    def describe(self) -> dict[str, Any]:
        return {**self._facts, "hardware_clock": self._clock, "resets": self._resets}

    def _config(self, pipeline: Any) -> Any:
        config, width, height = rs.config(), self._camera.width, self._camera.height
        if self._bag:
            if not self._bag.is_file():
                raise ProctorError(f"{self._bag} does not exist. Check the path in `bag`.")
            config.enable_device_from_file(str(self._bag), repeat_playback=True)
        else:
            self._present = _present(self._context)
            # From now on only this camera is accepted, even if another is the only one present.
            self._serial = choose_serial(self._serial, self._present)
            config.enable_device(self._serial)
        device = config.resolve(pipeline).get_device()
        for colour_format in (rs.format.rgb8, rs.format.bgr8):
            config.enable_stream(rs.stream.color, width, height, colour_format, self._fps)
            # Depth is aligned with the colour image, so any size of it will serve.
            for depth_size in ((width, height), (0, 0)):
                if self._camera.depth:
                    config.enable_stream(rs.stream.depth, *depth_size, rs.format.z16, self._fps)
                if config.can_resolve(pipeline):
                    return config
        raise ProctorError(
            f"It cannot give {width}x{height} at {self._fps} fps{' with depth' * self._camera.depth}. "
            f"It offers: {_modes(device)}. Put one of these in rig.spec. A USB 2 port or cable allows fewer."
        )

    def _read_facts(self, profile: Any) -> dict[str, Any]:
        lens = profile.get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
        depth_scale_m = self._device.first_depth_sensor().get_depth_scale() if self._camera.depth else None
        return {
            "kind": "realsense",
            **{key: _info(self._device, key) for key in _INFO},
            "bag": str(self._bag) if self._bag else None,
            "width": lens.width,
            "height": lens.height,
            "fps": self._fps,
            "intrinsics": {
                "fx": lens.fx,
                "fy": lens.fy,
                "cx": lens.ppx,
                "cy": lens.ppy,
                "distortion_model": lens.model.name,
                "distortion": list(lens.coeffs),
            },
            "depth_scale_m": depth_scale_m,
        }

    def _next_frames(self) -> Any:
        """The SDK fills a set with each stream's last frame, so a set is new only if all of it is."""
        deadline = time.monotonic() + _SILENCE_S
        while (left_s := deadline - time.monotonic()) > 0:
            arrived, frames = self._pipeline.try_wait_for_frames(round(left_s * 1000))
            if arrived and not any(map(int.__eq__, self._frame_numbers(frames), self._numbers)):
                return frames
        # Restarting fixes a camera that stopped sending. One that never sent a frame needs a reset.
        if not self._numbers and not self._bag:
            self._resets += 1
            self._device.hardware_reset()
        raise FaultError(f"No frame came in {_SILENCE_S:g} s.")

    def _frame_numbers(self, frames: Any) -> list[int]:
        streams = [frames.get_color_frame(), *([frames.get_depth_frame()] if self._camera.depth else [])]
        return [frame.get_frame_number() for frame in streams]

    def _captured_ns(self, colour: Any) -> int:
        """The middle of the exposure if the camera says when that was, and at worst the frame's arrival."""
        now_ns, age_ns = time.monotonic_ns(), time.time_ns() - round(colour.get_timestamp() * 1e6)
        domain = colour.get_frame_timestamp_domain()
        if self._bag or domain == rs.timestamp_domain.hardware_clock:
            return now_ns
        stamps = (rs.frame_metadata_value.frame_timestamp, rs.frame_metadata_value.sensor_timestamp)
        if domain == rs.timestamp_domain.global_time and all(map(colour.supports_frame_metadata, stamps)):
            sent_us, exposed_us = map(colour.get_frame_metadata, stamps)
            # The camera's counter has 32 bits.
            if (lead_ns := (sent_us - exposed_us) % 2**32 * 1000) < _PLAUSIBLE_AGE_NS:
                age_ns += lead_ns
        return now_ns - age_ns if 0 <= age_ns < _PLAUSIBLE_AGE_NS else now_ns

    def _depth_mm(self, frames: Any) -> NDArray[np.uint16]:
        counts = np.asarray(self._align.process(frames).get_depth_frame().get_data())
        millimetres = np.rint(counts * np.float32(self._facts["depth_scale_m"] * 1000))
        return np.asarray(np.minimum(millimetres, 65535), np.uint16)


def choose_serial(typed: int | str | None, present: Mapping[str, str]) -> str:
    """The serial number of the camera to open. `present` maps each connected camera's serial to its model."""
    matches = [
        serial
        for serial, model in present.items()
        if typed is None or typed == model or _matches_serial(typed, serial)
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = "There are several RealSense cameras that it could be. Set `serial`, in quotes."
    elif typed is None:
        problem = "No RealSense is connected. Plug one in, or set `kind` to usb."
    else:
        problem = f"No RealSense has the serial {typed}. Plug it in, or correct `serial`, in quotes."
    raise ProctorError(f"{problem} {_list_cameras(present)}")


def _list_cameras(present: Mapping[str, str]) -> str:
    listed = ", ".join(f'"{serial}" ({model})' for serial, model in sorted(present.items())) or "none"
    return f"RealSense cameras present: {listed}."


def _matches_serial(typed: int | str, serial: str) -> bool:
    # A study's frozen config may hold 012345670123 as YAML 1.1 reads it, in base eight.
    if isinstance(typed, int) and re.fullmatch("0[0-7]+", serial) and int(serial, 8) == typed:
        return True
    # realsense-ros has its users put an underscore first, and spreadsheets drop leading zeros.
    return str(typed).strip().lstrip("_0").lower() == serial.lstrip("0").lower()


def _colour_sensor(device: Any) -> Any:
    """A D405 has no RGB module: its colour comes from the stereo module."""
    return next(s for s in device.sensors if any(p.stream_type() == rs.stream.color for p in s.profiles))


def _set_controls(sensor: Any, controls: Mapping[str, int]) -> None:
    """As in LeRobot, a control that is not given stays as the camera has it."""
    # With this on, a camera lowers its rate in dim light.
    _turn_off(sensor, "auto_exposure_priority")
    for name, value in controls.items():
        if not sensor.supports(option := getattr(rs.option, name)):
            raise ProctorError(f"Its {sensor.name} has no {name}. Set `{name}` to null.")
        allowed = sensor.get_option_range(option)
        if not allowed.min <= value <= allowed.max or (value - allowed.min) % (allowed.step or 1):
            raise ProctorError(
                f"Its {name} cannot be {value}. Set `{name}` to between {allowed.min:g} and {allowed.max:g}, "
                f"in steps of {allowed.step:g}."
            )
    for switch in dict.fromkeys(_AUTOMATIC[name] for name in controls):
        _turn_off(sensor, switch)
    for name, value in controls.items():
        sensor.set_option(getattr(rs.option, name), value)


def _turn_off(sensor: Any, name: str) -> None:
    if sensor.supports(option := getattr(rs.option, name)) and sensor.get_option(option):
        sensor.set_option(option, 0)


def _read_controls(sensor: Any) -> dict[str, float | str | None]:
    """Read the controls from the camera, which keeps what an earlier program set until it loses power."""

    def read(name: str) -> float | None:
        return sensor.get_option(option) if sensor.supports(option := getattr(rs.option, name)) else None

    return {name: "auto" if read(switch) else read(name) for name, switch in _AUTOMATIC.items()}


def _rgb(colour: Any) -> NDArray[np.uint8]:
    pixels = np.asarray(colour.get_data())
    return np.array(pixels[..., ::-1] if colour.profile.format() == rs.format.bgr8 else pixels, order="C")


def _present(context: Any) -> dict[str, str]:
    models = {_info(device, "serial") or "": _info(device, "model") or "" for device in context.devices}
    # The SDK can list any webcam too, under this name.
    return {serial: model for serial, model in models.items() if model != "Platform Camera"}


def _info(device: Any, key: str) -> str | None:
    return device.get_info(_INFO[key]) if device.supports(_INFO[key]) else None


def _modes(device: Any) -> str:
    videos = [
        profile.as_video_stream_profile()
        for sensor in device.sensors
        for profile in sensor.profiles
        if profile.format() in (rs.format.rgb8, rs.format.bgr8, rs.format.z16)
    ]
    rates: dict[str, set[int]] = {}
    for video in videos:
        rates.setdefault(f"{video.stream_type().name} {video.width()}x{video.height()}", set()).add(
            video.fps()
        )
    return ", ".join(f"{mode} at {'/'.join(map(str, sorted(fps)))}" for mode, fps in sorted(rates.items()))
