"""`rig=ros2`: the recording side of a graph."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import String

from proctor.core.arm import Joints, JointSpec, Observation
from proctor.core.clock import NS_PER_S
from proctor.core.errors import AttemptError, FaultError, ProctorError
from proctor.core.tabletop import Scene
from proctor.core.utils.signals import uninterrupted
from proctor.robot.alignment import Aligner
from proctor.robot.devices import Leader, Reading
from proctor.robot.live import LiveRig
from proctor.robot.ros.graph import Graph, qos
from proctor.robot.ros.remote_arm import ArmCommander, ArmListener
from proctor.robot.ros.remote_camera import RemoteCamera
from proctor.robot.ros.status import SCENE_KEY, SceneRequest, State
from proctor.robot.ros.streams import Stream, keep_subscribed
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import RosSettings, read_settings

_POLL_S = 0.05


class RosHardware:
    """The `Hardware` of an arm and cameras on a ROS graph.

    Closing it closes the graph. Only the arm's own node releases the torque.
    """

    def __init__(self, graph: Graph, settings: RosSettings, cameras: Collection[str]) -> None:
        self._graph = graph
        # Well inside the age at which the rig would call an aligned sample stale.
        max_age_s = min(settings.safety.max_joint_age_s, settings.safety.max_frame_age_s)
        window_ns = round(min(settings.ros.align_window_s, max_age_s / 2) * NS_PER_S)
        self._aligner = Aligner(NS_PER_S // settings.spec.fps, window_ns)
        self.arm = ArmListener(graph, settings)
        self.commander = ArmCommander(graph, settings, self.arm)
        self._cameras = {name: RemoteCamera(graph, settings, name) for name in cameras}
        keep_subscribed(graph, [self.arm.states, *(s for c in self._cameras.values() for s in c.streams)])

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        return self.arm.joints

    def observe(self, cameras: Collection[str]) -> Observation:
        self.arm.check()
        try:
            states = self.arm.states.samples()
        except FaultError as error:
            raise FaultError(f"The arm's joints are not arriving. {error}") from None
        frames = {name: self._cameras[name].frames() for name in cameras}
        return self._aligner.align(states, frames, time.monotonic_ns())

    def write(self, targets: Joints) -> None:
        with uninterrupted():  # The arm's controller and the gripper's get the same tick's targets.
            self.commander.write(targets)

    def recover(self) -> None:
        self.arm.clear_faults()
        self.observe(())
        self.commander.check_before_moving()
        if self.arm.status:
            self.commander.check_stop_service()

    def describe(self) -> dict[str, Any]:
        return {
            "arm": self.arm.describe(),
            "cameras": {name: camera.describe() for name, camera in self._cameras.items()},
        }

    def close(self, *, release: bool) -> None:
        try:
            self.commander.flush()
        finally:
            self._graph.close()


class RemoteLeader:
    """A `Leader` whose joint states arrive on a ROS topic."""

    def __init__(self, graph: Graph, settings: RosSettings) -> None:
        converter = JointConverter(settings)
        self._states = Stream(
            graph,
            settings,
            settings.ros.leader_states,
            kind=JointState,
            read=lambda message: converter.from_radians(message.name, message.position),
            wanted="auto",
            max_age_s=settings.safety.max_joint_age_s,
            kept=2,
        )
        keep_subscribed(graph, [self._states])

    def read(self) -> Reading:
        try:
            newest = self._states.samples()[-1]
        except FaultError as error:
            raise FaultError(f"The leader's joints are not arriving. {error}") from None
        return Reading(newest.value, newest.captured_ns)

    def describe(self) -> dict[str, Any]:
        return {"states": self._states.describe()}

    def close(self) -> None:
        """Its subscription ends with the rig's graph."""


class RosRig(LiveRig):
    """A `LiveRig` on a ROS graph.

    It also tells Proctor's own nodes of a stop, and the twin node of each scene.
    """

    def __init__(self, graph: Graph, settings: RosSettings, hardware: RosHardware) -> None:
        super().__init__(settings, hardware)
        self._remote, self._ready_timeout_s = hardware, settings.safety.ready_timeout_s
        self._graph, self._settings = graph, settings
        self._scenes = graph.node.create_publisher(
            String, settings.ros.twin_scene, qos(reliable=True, depth=1)
        )

    def stop(self) -> None:
        super().stop()
        self._remote.commander.request_stop()

    def resume(self) -> None:
        super().resume()
        self._remote.commander.forget_stop()

    def open_leader(self) -> Leader:
        return RemoteLeader(self._graph, self._settings)

    def reset(self, scene: Scene | None) -> None:
        _retry(self._remote.commander.refuse_a_leader, self._ready_timeout_s)
        super().reset(scene)
        if SCENE_KEY in self._remote.arm.describe():
            request = SceneRequest(id=time.time_ns(), scene=scene)
            _retry(lambda: self._request_scene(request), self._ready_timeout_s)

    def close(self) -> None:
        """A node that has just had a fault is given time to recover, so that the arm can park."""
        deadline = time.monotonic() + self._ready_timeout_s
        with uninterrupted():
            try:
                while self._node_state == "recovering" and not self.stopped and time.monotonic() < deadline:
                    time.sleep(_POLL_S)
            finally:
                self._park_and_close()

    @property
    def _node_state(self) -> State | None:
        return status.state if (status := self._remote.arm.status) else None

    def _park_and_close(self) -> None:
        try:
            super().close()
        except ProctorError:
            # One Ctrl-C may reach both sides, and a node that is parking takes no commands.
            if self._node_state != "parking":
                raise

    def _request_scene(self, request: SceneRequest) -> None:
        if self._remote.arm.describe().get(SCENE_KEY) != request.id:
            self._scenes.publish(String(data=request.model_dump_json()))
            raise FaultError(f"The twin node did not build the scene sent on {self._scenes.topic_name}.")


def open_rig(settings: Mapping[str, Any]) -> LiveRig:
    rig = read_settings(settings)
    with ExitStack() as opened:
        graph = Graph("proctor_recorder")
        opened.callback(graph.close)
        hardware = RosHardware(graph, rig, rig.spec.cameras)
        graph.serve_in_background()

        def find_everything() -> None:
            hardware.recover()
            hardware.observe(rig.spec.cameras)

        try:
            _retry(find_everything, rig.ros.discovery_timeout_s)
        except AttemptError as error:
            raise ProctorError(f"The ROS graph is not ready. {error}") from None
        for warning in hardware.arm.warnings():
            graph.log.warning(" ".join(warning))
        opened.pop_all()
    return RosRig(graph, rig, hardware)


def _retry(action: Callable[[], None], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(FaultError):
            return action()
        time.sleep(_POLL_S)
    return action()
