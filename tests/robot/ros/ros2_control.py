"""An SO-101 under ros2_control, as so101-ros-physical-ai sets it up. It shares no code with Proctor."""

import math

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from tests.emulators.calibrations import JOINTS
from tests.robot.ros.probe import Probe

FORWARD = "/follower/forward_controller/commands"
TRAJECTORY = "/follower/trajectory_controller/joint_trajectory"
RANGES = dict(
    zip(JOINTS, [(866, 3231), (896, 3211), (866, 3066), (1039, 3121), (123, 3955), (2027, 3483)], strict=True)
)
"""In counts, from github.com/legalaspro/so101-ros-physical-ai."""


class Ros2Control(Probe):
    """Its driver counts radians from 2048. A loaded controller subscribes, and only an active one obeys."""

    def __init__(self):
        super().__init__()
        self.counts = {joint: sum(ends) / 2 for joint, ends in RANGES.items()}
        self.states, self.trajectories = {"joint_state_broadcaster": "active"}, []
        self.held_at = {}
        """Counts that no command changes."""
        manager = self.add_node("controller_manager", "/follower")
        self._joints = self.node.create_publisher(JointState, "/follower/joint_states", 10)
        self._diagnostics = manager.create_publisher(DiagnosticArray, "/diagnostics", 1)
        self.node.create_timer(1 / 50, self._broadcast)
        manager.create_timer(1, self._report)

    def load_forward_controller(self, state="active"):
        def take(message):
            if self.states["forward_controller"] == "active":
                self._move(JOINTS, message.data)

        self.states |= {"forward_controller": state}
        node = self.add_node("forward_controller", "/follower")
        node.create_subscription(Float64MultiArray, FORWARD, take, 10)

    def load_trajectory_controller(self, **parameters):
        def take(message):
            self.trajectories.append(message)
            self._move(message.joint_names, message.points[-1].positions)

        self.states |= {"trajectory_controller": "active"}
        node = self.add_node("trajectory_controller", "/follower")
        node.declare_parameters("", list(parameters.items()))
        node.create_subscription(JointTrajectory, TRAJECTORY, take, 10)

    def watch_the_commands(self, name):
        self.add_node(name).create_subscription(Float64MultiArray, FORWARD, lambda message: None, 10)

    def _move(self, joints, radians):
        self.counts |= {j: round(r * 4096 / math.tau) + 2048 for j, r in zip(joints, radians, strict=True)}

    def _broadcast(self):
        radians = [(count - 2048) * math.tau / 4096 for count in (self.counts | self.held_at).values()]
        message = JointState(name=list(self.counts), position=radians)
        message.header.stamp = self.node.get_clock().now().to_msg()
        self._joints.publish(message)

    def _report(self):
        values = [KeyValue(key=f"{name}.state", value=state) for name, state in dict(self.states).items()]
        status = DiagnosticStatus(name="controller_manager: Controllers Activity", values=values)
        self._diagnostics.publish(DiagnosticArray(status=[status]))
