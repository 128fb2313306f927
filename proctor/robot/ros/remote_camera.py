"""A camera across the graph: Proctor's node, realsense-ros or any other publisher of images."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from proctor.core.arm import CameraSpec, Frame
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError
from proctor.robot.alignment import Sample
from proctor.robot.cameras.rotation import rotate, rotate_intrinsics, size_before
from proctor.robot.ros import images
from proctor.robot.ros.graph import Graph, qos
from proctor.robot.ros.streams import Stream
from proctor.robot.ros_topics import image_reading
from proctor.robot.ros_topics.settings import RosSettings

_FRAMES_KEPT = 8


class RemoteCamera:
    """Subscribes to one camera's colour, depth and camera info."""

    def __init__(self, graph: Graph, settings: RosSettings, name: str) -> None:
        topics, spec = settings.camera_topics(name), settings.spec.cameras[name]
        self._name, self._spec, self._rotation = name, spec, settings.rotation(name)
        self._half_a_frame_ns = NS_PER_S // settings.spec.fps // 2
        stream = partial(
            Stream,
            graph,
            settings,
            wanted=topics.qos,
            max_age_s=settings.safety.max_frame_age_s,
            kept=_FRAMES_KEPT,
            align_by=topics.align_by,
            align_setting=f"+rig.ros.cameras.{name}.align_by",
        )
        kind, read = (
            (CompressedImage, image_reading.read_compressed)
            if topics.compressed
            else (Image, image_reading.read_colour)
        )
        self.streams: list[Stream[Any]] = [
            stream(topics.colour, kind=kind, read=partial(self._rotated, read))
        ]
        if spec.depth:
            self.streams.append(
                stream(topics.depth, kind=Image, read=partial(self._rotated, image_reading.read_depth_mm))
            )
        self._info = b""
        # Raw, since decoding a message for each frame would take time from the control loop.
        graph.node.create_subscription(
            CameraInfo, topics.info, self._take_info, qos(reliable=False, depth=1), raw=True
        )

    def frames(self) -> list[Sample[Frame]]:
        """Oldest first, each with the depth of its own stamp."""
        try:
            colours, *depths = (stream.samples() for stream in self.streams)
        except FaultError as error:
            raise FaultError(f"Camera {self._name!r} froze or is missing. {error}") from None
        frames = []
        for colour in colours:
            depth = min(depths[0], key=lambda d: abs(d.stamp_ns - colour.stamp_ns)) if depths else None
            if depth is None or abs(depth.stamp_ns - colour.stamp_ns) <= self._half_a_frame_ns:
                frame = Frame(
                    colour.value, colour.captured_ns, colour.stamp_ns, depth.value if depth else None
                )
                frames.append(replace(colour, value=frame))
        if not frames:
            raise FaultError(f"Camera {self._name!r} has no depth with the stamp of a recent colour image.")
        return frames

    def describe(self) -> dict[str, Any]:
        colour, *depth = (stream.describe() for stream in self.streams)
        about = {"depth": depth[0] if depth else None, "intrinsics": self._intrinsics()}
        return colour | about | {"rotation": self._rotation}

    def _rotated(self, read: Callable[[Any, CameraSpec], NDArray[Any]], message: Any) -> NDArray[Any]:
        return rotate(read(message, size_before(self._rotation, self._spec)), self._rotation)

    def _take_info(self, serialised: bytes) -> None:
        self._info = serialised

    def _intrinsics(self) -> dict[str, Any] | None:
        lens = images.read_intrinsics(deserialize_message(self._info, CameraInfo)) if self._info else None
        return rotate_intrinsics(lens, self._rotation, self._spec) if lens else None
