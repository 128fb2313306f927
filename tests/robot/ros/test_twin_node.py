import threading
from contextlib import closing

import pytest

from proctor import ProctorError
from proctor.core.errors import StoppedError
from proctor.robot.ros.arm_node import ArmNode
from proctor.robot.ros.graph import Graph
from proctor.robot.ros.rig import open_rig
from proctor.robot.ros.status import SceneRequest
from proctor.robot.ros.twin_node import SimulatedArm
from proctor.robot.ros_topics.settings import read_settings
from tests.cli.small import FOUR_TRIALS, SMALL_CAMERAS
from tests.robot.live.operator import PATIENT
from tests.robot.ros.graph import Node, rig_settings
from tests.robot.ros.probe import Probe
from tests.sim.tabletop.bench import at, scene, twin
from tests.waiting import until

SMALL = [*SMALL_CAMERAS, *FOUR_TRIALS, *PATIENT, "rig.cameras.middle.rotation=90"]


class WatchedArm(SimulatedArm):
    released = None

    def close(self, *, release):
        self.released = release


def test_the_twin_must_be_called_simulated_builds_each_scene_and_hears_the_operator_s_stop(domain, tmp_path):
    with Node(tmp_path, "twin", *SMALL, "--ros-args", "-r", "__node:=renamed") as node:
        node.ready().says("[renamed]")
        with pytest.raises(ProctorError, match=r"Set rig\.spec\.simulated=true"):
            open_rig(rig_settings(*SMALL))
        with pytest.raises(ProctorError, match="same --config"):
            open_rig(rig_settings(*SMALL, "rig.spec.simulated=true", "+rig.ros.joints.elbow_flex.sign=-1"))

        settings = rig_settings(*SMALL, "rig.spec.simulated=true")
        with closing(open_rig(settings)) as rig:

            def red_pixels():
                red, green, _ = rig.observe(["middle"]).frames["middle"].pixels.reshape(-1, 3).T.astype(int)
                return (red > 2 * green + 30).sum()

            assert [joint.high for joint in rig.spec.joints[:2]] == [110, 100]
            rig.reset(scene())
            until(lambda: red_pixels() == 0)
            rig.reset(scene(at("red_block", 0.3, 0.05)))
            until(red_pixels)
            rig.stop()
            with pytest.raises(StoppedError):
                rig.observe(())
        with pytest.raises(ProctorError, match="holds until it is started again"):
            open_rig(settings)
        assert node.end() == 0
        assert "keeps its torque" in node.log


def failing_node(graph, *overrides):
    arm = WatchedArm(twin(), SceneRequest(id=0, scene=scene()))
    node = ArmNode(graph, read_settings(rig_settings(*SMALL, *overrides)), lambda: arm)
    return arm, lambda: node.run(lambda: 1 / 0)


def test_an_exception_parks_the_arm_before_it_is_released(domain):
    with closing(Graph("arm")) as graph:
        arm, run = failing_node(graph)
        with pytest.raises(ZeroDivisionError):
            run()
    assert arm.released is True
    assert arm.read().joints[2] == pytest.approx(92, abs=6)


def test_a_stop_is_heard_while_the_arm_parks(domain):
    with closing(Graph("arm")) as graph, Probe() as probe:
        arm, run = failing_node(graph, "rig.safety.slow_speed_per_s=0.2")
        stopping = threading.Thread(target=probe.stop)
        stopping.start()
        with pytest.raises(ProctorError, match="keeps its torque"):
            run()
        stopping.join()
    assert arm.released is False
    assert abs(arm.read().joints[2] - 92) > 6
