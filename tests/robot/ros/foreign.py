"""A lab's own graph, in the manner of ros2_control and realsense-ros. It shares no code with Proctor."""

import io
import time

import numpy as np
import PIL.Image
from rclpy.qos import qos_profile_sensor_data, qos_profile_system_default
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from tests.robot.cameras.sources import picture
from tests.robot.ros.probe import Probe

USB_CAM = "/usb_cam/image_raw/compressed"
CONFIG = """
rig:
  name: ros2
  spec:
    cameras: {wrist: {width: 64, height: 48}, middle: {width: 64, height: 48}}
  safety: {max_joint_age_s: 3, max_frame_age_s: 3, slow_speed_per_s: 200}
  ros:
    follower:
      states: /joint_states
      controllers:
        - {topic: /arm_controller/joint_trajectory, kind: trajectory}
        - {topic: /gripper_controller/commands, joints: [jaw]}
    joints:
      shoulder_pan: {name: 1, sign: -1}
      shoulder_lift: {name: 2, zero_rad: 1.5}
      elbow_flex: {name: 3}
      wrist_flex: {name: 4}
      wrist_roll: {name: 5}
      gripper: {name: jaw, range_rad: [3.0, 1.0]}
    cameras:
      middle: {image: /camera/camera/color/image_raw}
      wrist: {image: /usb_cam/image_raw, compressed: true}
"""


class ForeignGraph(Probe):
    """Joints go straight to their commands.

    `skew_s` shifts every stamp, and `early_s` those of some topics. `stuck` topics resend their last.
    """

    def __init__(self):
        super().__init__()
        self.positions = {"jaw": 2.0, "5": 0.0, "caster": 9.0, "3": 1.0, "1": 0.5, "4": 1.0, "2": 0.0}
        self.trajectories, self.skew_s, self.stuck, self._last, self._number = [], 0, set(), {}, 0
        self.early_s = {}
        node, default = self.node, qos_profile_system_default
        self._states = node.create_publisher(JointState, "/joint_states", default)
        self._raw = node.create_publisher(Image, "/camera/camera/color/image_raw", qos_profile_sensor_data)
        self._jpeg = node.create_publisher(CompressedImage, USB_CAM, 10)
        node.create_subscription(JointTrajectory, "/arm_controller/joint_trajectory", self._move, default)
        node.create_subscription(Float64MultiArray, "/gripper_controller/commands", self._grip, default)
        node.create_timer(1 / 30, self._publish)

    def _move(self, message):
        self.trajectories.append(message)
        self.positions.update(zip(message.joint_names, message.points[-1].positions, strict=True))

    def _grip(self, message):
        [self.positions["jaw"]] = message.data

    def _publish(self):
        self._number += 1
        pixels, jpeg = picture(self._number % 256, 64, 48), io.BytesIO()
        PIL.Image.fromarray(pixels).save(jpeg, "JPEG")
        padded_bgr = np.pad(pixels[..., ::-1].reshape(48, -1), [(0, 0), (0, 8)]).tobytes()
        messages = {
            self._states: JointState(name=list(self.positions), position=list(self.positions.values())),
            self._raw: Image(height=48, width=64, encoding="bgr8", step=200, data=padded_bgr),
            self._jpeg: CompressedImage(format="bgr8; jpeg compressed bgr8", data=jpeg.getvalue()),
        }
        now_ns = time.time_ns()
        for publisher, message in messages.items():
            shift_ns = round((self.skew_s - self.early_s.get(publisher.topic_name, 0)) * 1e9)
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(now_ns + shift_ns, 10**9)
            if publisher.topic_name not in self.stuck:
                self._last[publisher] = message
            publisher.publish(self._last[publisher])
