"""`proctor ros leader`: publishes a leader arm's joints, and can teleoperate the follower with them."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from sensor_msgs.msg import JointState

from proctor.core.clock import NS_PER_S, WallClock
from proctor.core.errors import AttemptError
from proctor.robot.devices import Leader, Reading
from proctor.robot.guard import Guard
from proctor.robot.ros.arm_node import joint_state
from proctor.robot.ros.graph import STREAM_DEPTH, Graph, exit_requests, qos
from proctor.robot.ros.remote_arm import LEADER_NODE
from proctor.robot.ros.rig import RosHardware
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import RosSettings, read_settings
from proctor.robot.teleop import Ramp


class FollowerTeleop:
    """Drives the follower from the leader, across the graph.

    Targets pass through a guard, since a lab's own controller has none.
    """

    def __init__(self, graph: Graph, settings: RosSettings) -> None:
        self._settings, self._follower = settings, RosHardware(graph, settings, ())
        self._engaged: tuple[Ramp, Guard] | None = None

    def follow(self, leader: Reading) -> None:
        if self._engaged is None or self._engaged[0].lapsed(leader):
            self._engaged = self._engage()
        self._follower.observe(())  # Raises if the follower has faulted, stopped or gone silent.
        ramp, guard = self._engaged
        self._follower.write(guard.admit(ramp.towards(leader)))

    def disengage(self) -> None:
        self._engaged = None

    def _engage(self) -> tuple[Ramp, Guard]:
        self._follower.recover()
        settings, pose = self._settings, self._follower.observe(()).joints
        spec = settings.spec.model_copy(update={"joints": self._follower.joints})
        ramp = Ramp(spec, pose, settings.safety.slow_speed_per_s, settings.ros.command_timeout_s)
        return ramp, Guard(spec, pose)


def run_leader(settings: Mapping[str, Any], teleoperate: bool, ros_args: Sequence[str]) -> None:
    from proctor.robot.arms import open_leader

    rig = read_settings(settings)
    with closing(Graph(LEADER_NODE, ros_args)) as graph:
        converter, teleop = JointConverter(rig), FollowerTeleop(graph, rig) if teleoperate else None
        with closing(open_leader(rig.leader, rig.spec)) as leader:
            _relay(graph, rig, converter, leader, teleop)


def _relay(
    graph: Graph, rig: RosSettings, converter: JointConverter, leader: Leader, teleop: FollowerTeleop | None
) -> None:
    states = graph.node.create_publisher(
        JointState, rig.ros.leader_states, qos(reliable=True, depth=STREAM_DEPTH)
    )
    graph.serve_in_background()
    with exit_requests() as requests:
        graph.log.info(f"Publishing {states.topic_name}{', and driving the follower' if teleop else ''}.")
        clock, period_ns = WallClock(), NS_PER_S // rig.spec.fps
        due_ns = clock.now_ns()
        while not requests:
            try:
                reading = leader.read()
                states.publish(joint_state(converter, reading))
                if teleop:
                    teleop.follow(reading)
            except AttemptError as error:
                graph.log.warning(str(error), throttle_duration_sec=5)
                if teleop:
                    teleop.disengage()
            due_ns = max(due_ns + period_ns, clock.now_ns())
            clock.sleep_until(due_ns)
