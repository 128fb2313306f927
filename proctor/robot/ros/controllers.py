"""Finds the controllers that subscribe to a command topic, and whether they will act on commands."""

import re
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters

from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError
from proctor.robot.ros.graph import Graph, qos
from proctor.robot.ros_topics.settings import Controller

_MESSAGES = {"forward": "Float64MultiArray", "trajectory": "JointTrajectory"}
_PASSIVE_NODES = re.compile("record|rosbag|_ros2cli|rqt_|foxglove|rosbridge|plotjuggler|rerun")
"""Matches the names of nodes that only record or display a topic."""
_DIAGNOSTICS = "/diagnostics"
_UNNAMED = "_NODE_NAME_UNKNOWN_"
"""Discovery may find a subscription before it finds its node."""
_FIRST_ANSWER_NS = 8 * NS_PER_S
_EVERY_MANAGER_NS = 3 * NS_PER_S // 2
"""Each controller manager reports once a second."""
_ASKING_PERIOD_S = 0.25
_FROM_LAST_COMMAND = ("interpolate_from_desired_state", "open_loop_control")
"""The second is the older name, which Jazzy still obeys."""


class ControllerStates:
    """The states of ros2_control's controllers. An inactive one stays subscribed, and ignores commands.

    They come from the manager's diagnostics, since its own services need a package that may be absent here.
    """

    def __init__(self, graph: Graph) -> None:
        self._node, self._states = graph.node, dict[str, str]()
        self._first_report_ns: int | None = None
        self._node.create_subscription(
            DiagnosticArray, _DIAGNOSTICS, self._take, qos(reliable=False, depth=10)
        )

    @property
    def are_awaited(self) -> bool:
        """Whether a controller manager may have yet to report."""
        if self._first_report_ns:
            return time.monotonic_ns() - self._first_report_ns < _EVERY_MANAGER_NS
        publishers = self._node.get_publishers_info_by_topic(_DIAGNOSTICS)
        return any("controller_manager" in publisher.node_name for publisher in publishers)

    def of(self, controller: str) -> str | None:
        """A controller's state, or None if unknown.

        A report has no namespace, so it cannot tell two controllers of one name apart.
        """
        state = self._states.get(controller)
        if state is None or self._node.get_node_names().count(controller) > 1:
            return None
        return state

    def _take(self, message: Any) -> None:
        for status in message.status:
            if status.name.endswith("Controllers Activity"):
                self._first_report_ns = self._first_report_ns or time.monotonic_ns()
                self._states |= {pair.key.removesuffix(".state"): pair.value for pair in status.values}


class CommandTopic:
    """One of `rig.ros.follower.controllers`, as the graph shows it. It publishes nothing."""

    def __init__(self, graph: Graph, controller: Controller, states: ControllerStates) -> None:
        self._node, self._states, self._message = graph.node, states, _MESSAGES[controller.kind]
        self.kind = controller.kind
        self.topic: str = self._node.resolve_topic_name(controller.topic)
        self._found_ns: int | None = None
        self._parameters: dict[str, bool] = {}
        self._asked_ns = 0
        if controller.kind == "trajectory":
            service = f"{self.topic.rpartition('/')[0]}/get_parameters"
            self._client = self._node.create_client(GetParameters, service)
            self._node.create_timer(_ASKING_PERIOD_S, self._ask_for_parameters)

    @property
    def starts_from_last_command(self) -> bool | None:
        """Whether a trajectory starts from the last command, not the measured position. None if unknown."""
        return any(self._parameters.values()) if self._has_parameters else None

    @property
    def _has_parameters(self) -> bool:
        return len(self._parameters) == len(_FROM_LAST_COMMAND)

    def check(self) -> dict[str, str | None]:
        """The nodes that take the commands, each with its state if known. Raises `FaultError` if none."""
        subscribers = self._node.get_subscriptions_info_by_topic(self.topic)
        names = [s.node_name for s in subscribers if s.topic_type.endswith(f"/{self._message}")]
        states = {name: self._states.of(name) for name in names}
        if "active" in states.values():
            return {name: state for name, state in states.items() if state == "active"}
        for name, state in states.items():
            if state:
                raise FaultError(
                    f"The controller {name} is {state}, so it ignores the commands on {self.topic}. "
                    f"Run `ros2 control set_controller_state {name} active`, or correct "
                    "rig.ros.follower.controllers."
                )
        if controllers := {name: state for name, state in states.items() if not _PASSIVE_NODES.search(name)}:
            return controllers
        watching = f" What listens there moves nothing: {', '.join(names)}." if names else ""
        raise FaultError(
            f"No controller takes {self._message} on {self.topic}.{watching} "
            "Start it, or correct rig.ros.follower.controllers."
        )

    def is_awaited(self) -> bool:
        """Whether its controller has just been found, and has yet to say what it will do with a command."""
        try:
            controllers = self.check()
        except FaultError:
            return False
        self._found_ns = self._found_ns or time.monotonic_ns()
        return time.monotonic_ns() - self._found_ns < _FIRST_ANSWER_NS and (
            _UNNAMED in controllers
            or (not any(controllers.values()) and self._states.are_awaited)
            or (self.kind == "trajectory" and self._client.service_is_ready() and not self._has_parameters)
        )

    def describe(self) -> dict[str, Any]:
        return {"topic": self.topic, "starts_from_last_command": self.starts_from_last_command}

    def _ask_for_parameters(self) -> None:
        """Request the controller's parameters.

        They are requested again if a reply is lost, or if the controller restarts, perhaps with other
        settings.
        """
        if not self._client.service_is_ready():
            self._parameters = {}
        elif not self._has_parameters and time.monotonic_ns() - self._asked_ns > NS_PER_S:
            self._asked_ns = time.monotonic_ns()
            # One at a time, since a node that lacks any of the names asked for gives no values at all.
            for name in _FROM_LAST_COMMAND:
                reply = self._client.call_async(GetParameters.Request(names=[name]))
                reply.add_done_callback(lambda reply, name=name: self._take_parameter(name, reply.result()))

    def _take_parameter(self, name: str, response: Any) -> None:
        self._parameters |= {name: any(value.bool_value for value in response.values)}
