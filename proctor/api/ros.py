"""`proctor ros`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from proctor.core import registry
from proctor.core.errors import ProctorError, unknown
from proctor.core.tabletop import Scene
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.overrides import Overrides, override_list, resolve
from proctor.robot.limits import so101_bounded

_NODES = ("arm", "leader", "camera", "twin")


def ros_node(
    node: str,
    overrides: Overrides = (),
    *,
    config: str | Path | None = None,
    name: str = "",
    teleoperate: bool = False,
    trial: str | None = None,
    ros_args: Sequence[str] = (),
) -> None:
    """Run the `arm`, `leader`, `camera` or `twin` node until SIGINT or SIGTERM. Call it on the main thread.

    The config is a study's, with `rig=ros2`. `name` is the camera's. With `teleoperate` the leader drives the
    follower. The twin starts with the scene of `trial`, or of the plan's first. `ros_args` go to rclpy.
    """
    if node not in _NODES:
        raise unknown("node", node, _NODES)
    study = resolve(["rig=ros2", *override_list(overrides)], Path(config) if config else None)
    if "ros" not in (settings := study.rig.settings):
        raise ProctorError(f"A node needs the topics of rig=ros2. Drop rig={study.rig.name}.")
    from proctor.robot.ros import arm_node, camera_node, leader_node

    if node == "arm":
        arm_node.run_arm(settings, ros_args)
    elif node == "leader":
        leader_node.run_leader(settings, teleoperate, ros_args)
    elif node == "camera":
        camera_node.run_camera(name, settings, ros_args)
    else:
        _run_twin(study, trial, ros_args)


def _run_twin(study: StudyConfig, trial: str | None, ros_args: Sequence[str]) -> None:
    from proctor.robot.ros.twin_node import run_twin
    from proctor.sim.tabletop.rig import open_twin

    settings = study.rig.settings
    homes = {joint["name"]: joint["home"] for joint in registry.defaults("rig", "twin")["spec"]["joints"]}
    joints = [
        so101_bounded(joint).model_dump() | ({"home": homes.get(joint.name)} if joint.home is None else {})
        for joint in rig_spec(study).joints
    ]
    with closing(open_twin({"spec": settings["spec"] | {"simulated": True, "joints": joints}})) as twin:
        run_twin(twin, _scene(study, trial), settings, ros_args)


def _scene(study: StudyConfig, trial: str | None) -> Scene:
    from proctor.engine.protocol import open_protocol

    setups = {planned.id: planned.setup for planned in open_protocol(study).plan().trials}
    if (trial := trial or next(iter(setups))) not in setups:
        raise ProctorError(f"The plan has no trial {trial!r}. Take an id from a study's plan.csv.")
    if "scene" not in setups[trial]:
        raise ProctorError(
            f"The trials of {study.protocol.name} have no table scene. Use protocol=spa_bench."
        )
    return Scene.model_validate(setups[trial]["scene"])
