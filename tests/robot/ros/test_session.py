"""The trial page with rig=ros2: Proctor's nodes on the emulated SO-101 and cameras, and a real browser."""

from tests.browser import browser, expected_errors, new_page
from tests.console.checkpoint_session import REST, run_to_the_report
from tests.robot.live.operator import PATIENT
from tests.robot.ros.graph import emulated_graph

__all__ = ["browser", "expected_errors", "new_page"]


def test_two_checkpoints_are_compared_blind_through_a_time_out_a_firm_grasp_and_a_stop(tmp_path, new_page):
    with emulated_graph(tmp_path, overrides=PATIENT, pose=REST) as graph:

        def restart_the_arm_node():
            graph.arm.says("Stopped.").end()
            graph.arm.start()
            graph.arm.ready()

        run_to_the_report(tmp_path, graph.servos, graph.overrides, new_page, restart_the_arm_node)
