import pytest

from tests.cli.small import FOUR_TRIALS


@pytest.mark.slow
def test_without_rclpy_a_study_can_be_planned_and_a_node_says_what_to_source(cli):
    cli("plan", "study", "rig=ros2", *FOUR_TRIALS)
    assert "source /opt/ros/jazzy/setup.bash" in cli("ros", "arm", "--ros-args", "-r", "a:=b", code=2)
