"""A camera across the graph: Proctor's node, realsense-ros or any other publisher of images."""

from functools import partial
from typing import Any

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from proctor.core.arm import Frame
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError
from proctor.robot.alignment import Sample
from proctor.robot.ros import images
from proctor.robot.ros.graph import Graph, qos
from proctor.robot.ros.settings import RosSettings
from proctor.robot.ros.streams import Stream

_FRAMES_KEPT = 8


class RemoteCamera:
    def __init__(self, graph: Graph, settings: RosSettings, name: str) -> None:
        topics, spec = settings.camera_topics(name), settings.spec.cameras[name]
        self._name = name
        self._half_a_frame_ns = NS_PER_S // settings.spec.fps // 2
        stream = partial(
            Stream,
            graph,
            settings,
            wanted=topics.qos,
            max_age_s=settings.safety.max_frame_age_s,
            kept=_FRAMES_KEPT,
        )
        kind, read = (
            (CompressedImage, images.read_compressed) if topics.compressed else (Image, images.read_colour)
        )
        self.streams: list[Stream[Any]] = [stream(topics.colour, kind=kind, read=partial(read, spec=spec))]
        if spec.depth:
            self.streams.append(
                stream(topics.depth, kind=Image, read=partial(images.read_depth_mm, spec=spec))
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
                frames.append(Sample(frame, colour.stamp_ns, colour.captured_ns))
        if not frames:
            raise FaultError(f"Camera {self._name!r} has no depth with the stamp of a recent colour image.")
        return frames

    def describe(self) -> dict[str, Any]:
        colour, *depth = (stream.describe() for stream in self.streams)
        return {**colour, "depth": depth[0] if depth else None, "intrinsics": self._intrinsics()}

    def _take_info(self, serialised: bytes) -> None:
        self._info = serialised

    def _intrinsics(self) -> dict[str, Any] | None:
        return images.read_intrinsics(deserialize_message(self._info, CameraInfo)) if self._info else None
