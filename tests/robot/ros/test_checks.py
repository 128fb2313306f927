"""`proctor doctor rig=ros2`, against real nodes."""

import pytest

import proctor
from tests.robot.ros.graph import emulated_graph

pytestmark = pytest.mark.slow


def test_the_doctor_only_listens_and_finds_a_dead_camera_and_one_that_stamps_early(tmp_path):
    with emulated_graph(tmp_path) as graph:
        graph.cameras["middle"].end()
        writes = graph.servos.writes()
        checkup = proctor.doctor([], [*graph.overrides, "protocol.fraction=0.1"], study=tmp_path / "study")
        assert graph.servos.writes() == writes
    findings = {finding.subject: finding for finding in checkup.findings}
    assert findings["camera middle"].level == "problem"
    assert findings["camera wrist"].level == "warning"
    assert "/camera/wrist/color/image_raw arrives 0.2" in findings["camera wrist"].text
    assert "elbow_flex.pos 96." in findings["arm pose"].text
    assert not checkup.healthy
