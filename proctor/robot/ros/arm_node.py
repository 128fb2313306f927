"""`proctor ros arm`. One thread owns the bus: between readings it awaits commands, and sends each at once."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, Header, String
from std_srvs.srv import Trigger

from proctor.core.arm import Joints
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError, UnsafeActionError
from proctor.core.utils.priority import Priority, real_time_priority
from proctor.robot.devices import Arm, Reading, ServoAlarms
from proctor.robot.direct import DirectHardware
from proctor.robot.live import LiveRig
from proctor.robot.ros.graph import LATCHED, STREAM_DEPTH, Graph, exit_requests, qos, stamp_of
from proctor.robot.ros.status import ArmStatus, Incident, State
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import RosSettings, read_settings

_HEADROOM = 1.05
"""Lets a sender at the rig's own rate catch up after a delay, instead of staying behind."""

_RETRY_NS = NS_PER_S // 4
_STATUS_PERIOD_NS = NS_PER_S
_READING_NS = 6_000_000
"""About the longest time for which a reading occupies the bus."""


class CommandPacer:
    """Limits commands to the rig's rate. Two may come together, as a jittery network delivers them."""

    def __init__(self, fps: int) -> None:
        self._period_ns = round(NS_PER_S / fps / _HEADROOM)
        self.due_ns = 0

    def admit(self, now_ns: int) -> bool:
        if now_ns < self.due_ns:
            return False
        self.due_ns = max(self.due_ns + self._period_ns, now_ns)
        return True


def joint_state(converter: JointConverter, reading: Reading) -> Any:
    header, position = (
        Header(stamp=stamp_of(reading.captured_ns)),
        converter.to_radians(reading.joints).tolist(),
    )
    return JointState(header=header, name=converter.names, position=position)


class ArmNode:
    """The ROS node of a follower arm.

    It publishes joint states and a status, and takes commands and stops.
    """

    def __init__(self, graph: Graph, settings: RosSettings, open_arm: Callable[[], Arm]) -> None:
        self._graph, self._settings, self._converter = graph, settings, JointConverter(settings)
        topics, node = settings.ros.follower, graph.node
        if [controller.kind for controller in topics.controllers] != ["forward"]:
            raise ProctorError(
                "Proctor's arm and twin nodes take forward commands on one topic. "
                "Other rig.ros.follower.controllers are for a lab's own ros2_control."
            )
        self._started_ns, self._ignored = time.time_ns(), 0
        self._incident: Incident | None = None
        self._recovering = self._parking = False
        self._pacer, self._status_due_ns = CommandPacer(settings.spec.fps), 0
        self._waiting: Joints | None = None
        self._alarms: ServoAlarms | None = None
        self._last_sent: tuple[int, Joints] | None = None
        # The status comes first, so that whoever finds the joints has found it too.
        self._status = node.create_publisher(String, topics.status, LATCHED)
        self._states = node.create_publisher(
            JointState, topics.states, qos(reliable=True, depth=STREAM_DEPTH)
        )
        self._arm = open_arm()
        self._rig = self._new_rig()
        # Best effort matches any publisher, and never has an old command sent again.
        commands = qos(reliable=False, depth=1)
        node.create_subscription(Float64MultiArray, topics.controllers[0].topic, self._take_command, commands)
        node.create_service(Trigger, topics.stop, self._stop)

    def run(self, each_cycle: Callable[[], None] = lambda: None) -> None:
        """Run until a signal or an exception. Then the arm parks and is released, unless it was stopped."""
        period_ns, due_ns = round(NS_PER_S / self._settings.ros.states_per_s), time.monotonic_ns()
        with exit_requests() as requests:
            try:
                self._graph.log.info(f"Holding the arm, and publishing {self._states.topic_name}.")
                while not requests:
                    self._cycle()
                    each_cycle()
                    due_ns = max(due_ns + (_RETRY_NS if self._recovering else period_ns), time.monotonic_ns())
                    self._serve_until(due_ns)
            finally:
                self._parking = True
                try:
                    self.publish_status()
                    self._graph.log.info(
                        "Stopped, so it keeps its torque." if self._rig.stopped else "Parking."
                    )
                finally:
                    self._rig.close()

    def publish_status(self) -> None:
        status = ArmStatus(
            started_ns=self._started_ns,
            simulated=self._settings.spec.simulated,
            state=self._state,
            incident=self._incident,
            joints=self._rig.spec.joints,
            wire=self._converter.joints,
            ignored_commands=self._ignored,
            arm=self._arm.describe(),
        )
        self._status.publish(String(data=status.model_dump_json()))
        self._status_due_ns = time.monotonic_ns() + _STATUS_PERIOD_NS

    @property
    def _state(self) -> State:
        if self._rig.stopped:
            return "stopped"
        return "parking" if self._parking else "recovering" if self._recovering else "running"

    def _new_rig(self) -> LiveRig:
        """A rig with the graph as its clock, so that it receives a stop even while it parks."""
        return LiveRig(self._settings, DirectHardware(self._arm, {}, self._settings.spec.fps), self._graph)

    def _cycle(self) -> None:
        if time.monotonic_ns() >= self._status_due_ns:
            self.publish_status()
        try:
            if self._recovering:
                self._recover()
            reading = self._arm.read()
            self._hold_if_abandoned(reading)
        except (FaultError, UnsafeActionError) as error:
            self._report(error)
            return
        if reading.alarms != self._alarms:
            self._alarms = reading.alarms
            self.publish_status()
        self._states.publish(joint_state(self._converter, reading))

    def _serve_until(self, reading_due_ns: int) -> None:
        while True:
            due_ns = self._clear_of_a_command(reading_due_ns)
            self._graph.serve_one(due_ns if self._waiting is None else min(due_ns, self._pacer.due_ns))
            self._send_if_due()
            if time.monotonic_ns() >= self._clear_of_a_command(reading_due_ns):
                return

    def _clear_of_a_command(self, reading_due_ns: int) -> int:
        """When to take the reading.

        It is delayed past a command that is due, which would wait for the bus.
        """
        if self._last_sent:
            expected_ns = self._last_sent[0] + NS_PER_S // self._settings.spec.fps
            if abs(reading_due_ns - expected_ns) < _READING_NS:
                return expected_ns + _READING_NS
        return reading_due_ns

    def _take_command(self, message: Any) -> None:
        names = [self._converter.names[index] for index in self._converter.controllers[0][1]]
        try:
            targets = self._converter.from_radians(names, message.data)
        except ValueError as error:
            self._ignored += 1
            self._graph.log.warning(f"Ignoring a command: {error}.", throttle_duration_sec=5)
            return
        if self._state == "running":
            self._waiting = targets
            self._send_if_due()

    def _send_if_due(self) -> None:
        if self._waiting is None or not self._pacer.admit(now_ns := time.monotonic_ns()):
            return
        targets, self._waiting = self._waiting, None
        try:
            self._rig.send(targets)
            self._last_sent = now_ns, targets
        except (FaultError, UnsafeActionError) as error:
            self._report(error)

    def _hold_if_abandoned(self, reading: Reading) -> None:
        """Hold the arm if commands have stopped.

        An arm that has arrived keeps its target, since aiming it where it has sagged to would lower it.
        """
        if self._last_sent is None:
            return
        sent_ns, targets = self._last_sent
        if reading.captured_ns - sent_ns > self._settings.ros.command_timeout_s * NS_PER_S:
            self._last_sent = None
            turning = [joint.unit != "percent" for joint in self._rig.spec.joints]
            if np.any(abs(reading.joints - targets)[turning] > self._settings.safety.pose_tolerance):
                self._rig.hold()
            else:
                self._rig.ease_gripper(reading.joints)

    def _stop(self, request: Any, response: Any) -> Any:
        self._waiting = self._last_sent = None
        if not self._rig.stopped:
            self._rig.stop()
            self._rig.hold()
            self.publish_status()
            self._graph.log.warning("Stopped. The arm holds until this node is started again.")
        response.success = not self._recovering
        response.message = (
            "The arm holds until this node is started again."
            if response.success
            else "The arm cannot be reached, so it keeps its last target. It takes no more commands."
        )
        return response

    def _report(self, error: FaultError | UnsafeActionError) -> None:
        if self._recovering:
            self._graph.log.warning(str(error), throttle_duration_sec=10)
        else:
            self._graph.log.error(str(error))
            overload = isinstance(error, UnsafeActionError)
            self._incident = Incident(at_ns=time.time_ns(), overload=overload, reason=str(error))
            self._recovering, self._waiting, self._last_sent = True, None, None
            self.publish_status()

    def _recover(self) -> None:
        self._arm.recover()
        self._arm.read()
        self._rig.hold()
        if not self._rig.stopped:
            self._rig = self._new_rig()  # The arm may have fallen, and the guard must start from where it is.
        # A command that came while the bus was being reopened is old by now.
        self._graph.sleep_until(time.monotonic_ns() + NS_PER_S // self._settings.spec.fps)
        self._recovering = False
        self.publish_status()
        self._graph.log.info("The arm is back, and holding.")


def run_arm(settings: Mapping[str, Any], ros_args: Sequence[str]) -> None:
    from proctor.robot.arms import open_arm

    rig = read_settings(settings)
    # The middleware's threads carry each command here, and keep the priority that they start with.
    with real_time_priority(Priority.ARM_NODE):
        graph = Graph("proctor_arm", ros_args)
    with closing(graph):
        node = ArmNode(graph, rig, lambda: open_arm(rig.arm, rig.spec))
        with real_time_priority(Priority.ARM_NODE):
            node.run()
