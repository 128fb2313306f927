"""An arm across the graph: Proctor's node, or a lab's own ros2_control."""

import threading
from typing import Any

from builtin_interfaces.msg import Duration
from pydantic import ValidationError
from rclpy.duration import Duration as Timeout
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from proctor.core.arm import Joints, JointSpec
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError, StoppedError, UnsafeActionError
from proctor.robot.limits import is_unbounded, so101_bounded
from proctor.robot.ros.controllers import CommandTopic, ControllerStates
from proctor.robot.ros.graph import LATCHED, Graph, qos
from proctor.robot.ros.status import ArmStatus, Incident
from proctor.robot.ros.streams import Stream
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import RosSettings

LEADER_NODE = "proctor_leader"
_STATES_KEPT = 64
_STOP_REPLY_S = 5.0
_NAME_THE_CALIBRATION = (
    "For feetech_ros2_driver, set rig.ros.calibration to the arm's LeRobot calibration file."
)


class ArmListener:
    """Subscribes to an arm's joint states, status and controllers. It publishes nothing."""

    def __init__(self, graph: Graph, settings: RosSettings) -> None:
        self._node, self._spec, topics = graph.node, settings.spec, settings.ros.follower
        self.converter = converter = JointConverter(settings)
        self.states = Stream(
            graph,
            settings,
            topics.states,
            kind=JointState,
            read=lambda message: converter.from_radians(message.name, message.position),
            wanted=topics.qos,
            max_age_s=settings.safety.max_joint_age_s,
            kept=_STATES_KEPT,
        )
        self.status: ArmStatus | None = None
        """Only Proctor's own nodes have one."""
        self._subscription = self._node.create_subscription(String, topics.status, self._take_status, LATCHED)
        states = ControllerStates(graph)
        self.commands = [CommandTopic(graph, controller, states) for controller, _ in converter.controllers]
        self._seen_nodes: set[int] = set()
        self._mismatch = self._duplicate_node = ""
        self._cleared_incident: Incident | None = None

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        """The joints, with the limits of the arm node, or else `rig.ros.calibration`, or else the URDF."""
        return tuple(map(self._bounded, range(len(self._spec.joints))))

    def warnings(self) -> list[tuple[str, str]]:
        """What is only assumed of a lab's own driver, each with its cure."""
        if self.status:
            return []
        warnings = []
        if unmapped := ", ".join(self.converter.unmapped):
            text = (
                f"Nothing says how this driver's radians map to {unmapped}. Few drivers share LeRobot's zero "
                "or its gripper's scale, so a policy would probably see and reach the wrong poses."
            )
            warnings.append((text, f"{_NAME_THE_CALIBRATION} For another driver, fill in rig.ros.joints."))
        if not self.converter.calibration and any(map(is_unbounded, self._spec.joints)):
            text = "No calibration gives this arm's joint limits, so those of the SO-101's URDF are used."
            warnings.append(
                (text, f"{_NAME_THE_CALIBRATION} For another driver, set them in rig.spec.joints.")
            )
        return warnings

    def check(self) -> None:
        """Raise what the node's own driver raised, or why the node is not the one that the config means."""
        if self._mismatch:
            raise ProctorError(self._mismatch)
        if self._duplicate_node:
            raise FaultError(self._duplicate_node)
        if (status := self.status) is None:
            return
        if status.state == "stopped":
            raise StoppedError("The arm node was stopped, and holds until it is started again.")
        if status.state == "parking":
            raise FaultError("The arm node has shut down. Start it again.")
        if status.incident and (status.state == "recovering" or status.incident != self._cleared_incident):
            raise (UnsafeActionError if status.incident.overload else FaultError)(status.incident.reason)

    def clear_faults(self) -> None:
        """Between attempts, clear the faults that the node has recovered from, so the next is not blamed."""
        self._cleared_incident, self._duplicate_node = self.status.incident if self.status else None, ""
        if (
            self.status is None
            and not self._mismatch
            and self._node.count_publishers(self._subscription.topic_name)
        ):
            raise FaultError(f"The arm node has said nothing on {self._subscription.topic_name}.")

    def describe(self) -> dict[str, Any]:
        status = self.status
        if status:
            about = {**status.arm, "ignored_commands": status.ignored_commands}
        else:
            about = {
                "calibration": {
                    joint: servo.model_dump() for joint, servo in self.converter.calibration.items()
                },
                "controllers": [command.describe() for command in self.commands],
            }
        conversions = [joint.model_dump() for joint in self.converter.joints]
        return {**about, "states": self.states.describe(), "wire": conversions}

    def _bounded(self, index: int) -> JointSpec:
        ours, status = self._spec.joints[index], self.status
        if status:
            its = status.joints[index]
            # A wrist may be calibrated over a whole turn. A node without a calibration knows no limits.
            its = its if ours.name in status.arm.get("calibration", ()) else so101_bounded(its)
            low, high = its.low, its.high
        elif servo := self.converter.calibration.get(ours.name):
            low, high = servo.limits(ours.unit)
        else:
            return so101_bounded(ours)
        return ours.model_copy(update={"low": max(ours.low, low), "high": min(ours.high, high)})

    def _take_status(self, message: Any) -> None:
        topic = self._subscription.topic_name
        try:
            status = ArmStatus.model_validate_json(message.data)
        except ValidationError:
            self._mismatch = (
                f"{topic} is not the status of this release's arm node. Run the same Proctor on both sides, "
                "or set rig.ros.follower.status to a topic that is free."
            )
            return
        if (
            status.started_ns in self._seen_nodes
            and self.status
            and status.started_ns != self.status.started_ns
        ):
            self._duplicate_node = f"Two arm or twin nodes publish {topic}. End one of them."
        self._seen_nodes.add(status.started_ns)
        self._mismatch = self._difference(status)
        if not self._mismatch:
            self.status = status

    def _difference(self, status: ArmStatus) -> str:
        if status.simulated and not self._spec.simulated:
            return "The arm on this graph is simulated, and results must say so. Set rig.spec.simulated=true."
        if self._spec.simulated and not status.simulated:
            return "The arm on this graph is real, but rig.spec.simulated is true. Set it to false."
        if status.wire != self.converter.joints:
            return (
                "The arm node has other joints, units or rig.ros.joints than this config. "
                "Start both with the same --config and overrides."
            )
        return ""


class ArmCommander:
    """Publishes an arm's commands, and calls its stop service."""

    def __init__(self, graph: Graph, settings: RosSettings, arm: ArmListener) -> None:
        self._node, self._converter, self._topics = graph.node, arm.converter, arm.commands
        sec, nanosec = divmod(NS_PER_S // settings.spec.fps, NS_PER_S)
        self._tick = Duration(sec=sec, nanosec=nanosec)
        self._publishers = [
            self._node.create_publisher(
                Float64MultiArray if controller.kind == "forward" else JointTrajectory,
                controller.topic,
                qos(reliable=True, depth=1),
            )
            for controller, _ in arm.converter.controllers
        ]
        self._stop = self._node.create_client(Trigger, settings.ros.follower.stop)
        self._stop_answered: threading.Event | None = None

    def check(self) -> None:
        for publisher, topic in zip(self._publishers, self._topics, strict=True):
            topic.check()
            if not publisher.get_subscription_count():
                raise FaultError(f"The controller on {topic.topic} has not connected. Check its QoS.")

    def check_before_moving(self) -> None:
        self.check()
        for topic in self._topics:
            if topic.is_awaited():
                raise FaultError(f"The controller on {topic.topic} has not reported its state yet.")

    def check_stop_service(self) -> None:
        if not self._stop.service_is_ready():
            raise FaultError(f"The arm node offers no {self._stop.srv_name}. Correct rig.ros.follower.stop.")

    def refuse_a_leader(self) -> None:
        for publisher in self._publishers:
            others = self._node.get_publishers_info_by_topic(publisher.topic_name)
            if any(other.node_name == LEADER_NODE for other in others):
                raise FaultError("The leader node is driving the follower. End the teleoperation first.")

    def write(self, targets: Joints) -> None:
        radians = self._converter.to_radians(targets)
        for publisher, topic, (_, indices) in zip(
            self._publishers, self._topics, self._converter.controllers, strict=True
        ):
            positions = radians[indices].tolist()
            if topic.kind == "forward":
                publisher.publish(Float64MultiArray(data=positions))
            else:
                # A controller that interpolates from the measured position would pull the servos' goals back
                # there at every tick. A point that is due at once leaves it nothing to interpolate.
                due = Duration() if topic.starts_from_last_command is False else self._tick
                point = JointTrajectoryPoint(positions=positions, time_from_start=due)
                names = [self._converter.names[index] for index in indices]
                # With no stamp it starts on arrival, whatever the controller's clock says.
                publisher.publish(JointTrajectory(joint_names=names, points=[point]))
        self.check()  # Afterwards, since asking the graph takes a varying time.

    def request_stop(self) -> None:
        """Request a stop, from any thread and without waiting.

        A lab's own controller may have no such service.
        """
        if self._stop_answered is None and self._stop.service_is_ready():
            self._stop_answered = answered = threading.Event()
            self._stop.call_async(Trigger.Request()).add_done_callback(lambda future: answered.set())

    def forget_stop(self) -> None:
        """Forget the last stop request, so that another can reach a node that has been restarted."""
        self._stop_answered = None

    def flush(self) -> None:
        """Wait until everything sent is delivered. The last command may be the one that holds the arm."""
        if self._stop_answered:
            self._stop_answered.wait(_STOP_REPLY_S)
        for publisher in self._publishers:
            publisher.wait_for_all_acked(Timeout(seconds=1))
