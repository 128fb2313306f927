"""`proctor ros camera`, with the topics and encodings of realsense-ros."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from proctor.core.arm import Frame
from proctor.core.errors import ProctorError
from proctor.core.utils.priority import Priority, real_time_priority
from proctor.robot.cameras import open_camera
from proctor.robot.cameras.rotation import size_before
from proctor.robot.ros import images
from proctor.robot.ros.graph import STREAM_DEPTH, Graph, exit_requests, qos, stamp_of
from proctor.robot.ros_topics.settings import RosSettings, read_settings

_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
"""Jazzy reads the second, and later releases the first."""


def use_large_image_profile() -> None:
    """Select a Fast DDS profile for large images, unless the lab has one.

    Call it before opening the graph.
    """
    if not any(map(os.environ.get, _PROFILE_VARIABLES)):
        variable = _PROFILE_VARIABLES[os.environ.get("ROS_DISTRO") == "jazzy"]
        os.environ[variable] = str(Path(__file__).with_name("large_images.xml"))


class CameraPublisher:
    """Publishes one camera's colour, depth and camera info."""

    def __init__(self, graph: Graph, settings: RosSettings, name: str) -> None:
        topics, node = settings.camera_topics(name), graph.node
        profile = qos(reliable=topics.qos != "best_effort", depth=STREAM_DEPTH)
        self._frame_id, self._compressed = f"{name}_color_optical_frame", topics.compressed
        self._colour = node.create_publisher(
            CompressedImage if topics.compressed else Image, topics.colour, profile
        )
        self._info = node.create_publisher(CameraInfo, topics.info, profile)
        if settings.spec.cameras[name].depth:
            self._depth = node.create_publisher(Image, topics.depth, profile)

    def publish(self, frame: Frame, intrinsics: Mapping[str, Any] | None) -> None:
        header = Header(stamp=stamp_of(frame.captured_ns), frame_id=self._frame_id)
        self._info.publish(images.info_message(header, frame.pixels, intrinsics))
        if frame.depth_mm is not None:
            self._depth.publish(images.raw_message(header, frame.depth_mm, "16UC1"))
        self._colour.publish(
            images.jpeg_message(header, frame.pixels)
            if self._compressed
            else images.raw_message(header, frame.pixels, "rgb8")
        )


def run_camera(name: str, settings: Mapping[str, Any], ros_args: Sequence[str]) -> None:
    rig = read_settings(settings)
    topic = rig.camera_topics(name).colour
    if name not in rig.cameras:
        raise ProctorError(f"Nothing says where camera {name!r} is. Add it under rig.cameras.")
    use_large_image_profile()
    with closing(Graph(f"proctor_camera_{name}", ros_args)) as graph:
        publisher = CameraPublisher(graph, rig, name)
        # The recording side rotates, as it does for any other publisher.
        size = size_before(rig.rotation(name), rig.spec.cameras[name])
        with real_time_priority(Priority.BACKGROUND):  # The capture thread inherits it.
            camera = open_camera(name, rig.cameras[name] | {"rotation": 0}, size, rig.spec.fps)
        with closing(camera), exit_requests() as requests, real_time_priority(Priority.CAMERA_NODE):
            graph.log.info(f"Publishing {topic}.")
            published = None
            while not requests:
                frame, about = camera.next_after(published, rig.safety.max_frame_age_s), camera.describe()
                if frame:
                    publisher.publish(published := frame, about["intrinsics"])
                else:
                    graph.log.error(f"No new frame. {about['fault'] or ''}", throttle_duration_sec=5)
