"""`proctor ros leader`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from sensor_msgs.msg import JointState

from proctor.core.clock import NS_PER_S, WallClock
from proctor.core.errors import FaultError, StoppedError, UnsafeActionError
from proctor.robot.devices import Leader, Reading
from proctor.robot.guard import Guard
from proctor.robot.ros.arm_node import joint_state
from proctor.robot.ros.graph import STREAM_DEPTH, Graph, exit_requests, qos
from proctor.robot.ros.remote_arm import LEADER_NODE
from proctor.robot.ros.rig import RosHardware
from proctor.robot.ros.settings import RosSettings, read_settings
from proctor.robot.ros.wire import Wire
from proctor.robot.teleop import Ramp


class Steering:
    """Steers the follower across the graph, through a guard, since a lab's own controller has none."""

    def __init__(self, graph: Graph, settings: RosSettings) -> None:
        self._settings, self._follower = settings, RosHardware(graph, settings, ())
        self._steering: tuple[Ramp, Guard] | None = None

    def follow(self, leader: Reading) -> None:
        steering, self._steering = self._steering, None
        if steering is None:
            self._follower.recover()
        joints = self._follower.observe(()).joints
        if steering is None or steering[0].lapsed(leader):
            spec = self._settings.spec.model_copy(update={"joints": self._follower.joints})
            speed, gap_s = self._settings.safety.slow_speed_per_s, self._settings.ros.command_timeout_s
            steering = Ramp(spec, joints, speed, gap_s), Guard(spec, joints)
        ramp, guard = steering
        self._follower.write(guard.admit(ramp.towards(leader)))
        self._steering = steering


def run_leader(settings: Mapping[str, Any], teleoperate: bool, ros_args: Sequence[str]) -> None:
    from proctor.robot.arms import open_leader

    rig = read_settings(settings)
    with closing(Graph(LEADER_NODE, ros_args)) as graph:
        wire, driver = Wire(rig), Steering(graph, rig) if teleoperate else None
        with closing(open_leader(rig.leader, rig.spec)) as leader:
            _relay(graph, rig, wire, leader, driver)


def _relay(graph: Graph, rig: RosSettings, wire: Wire, leader: Leader, driver: Steering | None) -> None:
    states = graph.node.create_publisher(
        JointState, rig.ros.leader_states, qos(reliable=True, depth=STREAM_DEPTH)
    )
    graph.serve_in_background()
    with exit_requests() as requests:
        graph.log.info(f"Publishing {states.topic_name}{', and driving the follower' if driver else ''}.")
        clock, period_ns = WallClock(), NS_PER_S // rig.spec.fps
        due_ns = clock.now_ns()
        while not requests:
            try:
                reading = leader.read()
                states.publish(joint_state(wire, reading))
                if driver:
                    driver.follow(reading)
            except (FaultError, StoppedError, UnsafeActionError) as error:
                graph.log.warning(str(error), throttle_duration_sec=5)
            due_ns = max(due_ns + period_ns, clock.now_ns())
            clock.sleep_until(due_ns)
