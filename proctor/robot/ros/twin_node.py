"""`proctor ros twin`: a simulated rig behind the arm node's and the camera nodes' topics."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from std_msgs.msg import String

from proctor.core.arm import Frame, Joints, JointSpec, Rig
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError
from proctor.core.tabletop import Scene
from proctor.robot.cameras.rotation import rotate
from proctor.robot.devices import Reading
from proctor.robot.ros.arm_node import ArmNode
from proctor.robot.ros.camera_node import CameraPublisher, use_large_image_profile
from proctor.robot.ros.graph import Graph, qos
from proctor.robot.ros.status import SCENE_KEY, SceneRequest
from proctor.robot.ros_topics.settings import read_settings
from proctor.robot.teleop import glide

_NEAR = 1.0
_LONGEST_STEP_NS = NS_PER_S // 10
"""After a stall the simulation skips ahead, since catching up would stall it again."""


class SimulatedArm:
    """A simulated rig as an `Arm`. Its clock is advanced to keep up with real time."""

    def __init__(self, twin: Rig, request: SceneRequest) -> None:
        self._twin, self._broken = twin, False
        self.load_scene(request, twin.spec.home)

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        return self._twin.spec.joints

    def load_scene(self, request: SceneRequest, pose: Joints) -> None:
        """Build the scene, with the arm at `pose`. A reset puts it at the twin's home, not the study's."""
        self._twin.reset(request.scene)
        if abs(pose - self._twin.spec.home).max() > _NEAR:
            glide(self._twin, pose)
        self.request, self._then_ns, self._broken = request, time.monotonic_ns(), False

    def read(self) -> Reading:
        self._advance()
        return Reading(self._twin.observe(()).joints, self._then_ns)

    def frames(self) -> dict[str, Frame]:
        frames = self._twin.observe(self._twin.spec.cameras).frames
        return {name: replace(frame, captured_ns=self._then_ns) for name, frame in frames.items()}

    def write(self, targets: Joints) -> None:
        self._advance()
        self._twin.send(targets)

    def recover(self) -> None:
        if self._broken:
            self.load_scene(self.request, self._twin.spec.home)

    def describe(self) -> dict[str, Any]:
        return {"type": "twin", SCENE_KEY: self.request.id}

    def close(self, *, release: bool) -> None:
        """Does nothing. Whoever opened the twin closes it."""

    def _advance(self) -> None:
        then_ns, self._then_ns, clock = self._then_ns, time.monotonic_ns(), self._twin.clock
        try:
            clock.sleep_until(clock.now_ns() + min(self._then_ns - then_ns, _LONGEST_STEP_NS))
        except FaultError:
            self._broken = True
            raise


def run_twin(twin: Rig, scene: Scene, settings: Mapping[str, Any], ros_args: Sequence[str]) -> None:
    rig = read_settings(settings).model_copy(update={"spec": twin.spec})
    if any(camera.depth for camera in rig.spec.cameras.values()):
        raise ProctorError("The twin's cameras give no depth. Turn it off in rig.spec.cameras.")
    use_large_image_profile()
    with closing(Graph("proctor_twin", ros_args)) as graph:
        arm = SimulatedArm(twin, SceneRequest(id=0, scene=scene))
        node = ArmNode(graph, rig, lambda: arm)
        cameras = {name: CameraPublisher(graph, rig, name) for name in rig.spec.cameras}
        rotations = {name: rig.rotation(name) for name in cameras}
        period_ns, due_ns = NS_PER_S // rig.spec.fps, time.monotonic_ns()

        def publish_frames() -> None:
            nonlocal due_ns
            # A quarter of a period early still counts, or frames would slip between the arm's cycles.
            if (now_ns := time.monotonic_ns()) >= due_ns - period_ns // 4:
                due_ns = max(due_ns + period_ns, now_ns)
                for name, frame in arm.frames().items():
                    # Mounted as the config says, so that the recording side turns the picture upright.
                    cameras[name].publish(replace(frame, pixels=rotate(frame.pixels, -rotations[name])), None)

        def on_scene_request(message: Any) -> None:
            try:
                request = SceneRequest.model_validate_json(message.data)
                if request.id != arm.request.id:
                    arm.load_scene(request, arm.read().joints)
                    node.publish_status()
            except (ValidationError, ProctorError, FaultError) as error:
                graph.log.error(f"Cannot build that scene. {error}", throttle_duration_sec=5)

        graph.node.create_subscription(
            String, rig.ros.twin_scene, on_scene_request, qos(reliable=True, depth=1)
        )
        node.run(publish_frames)
