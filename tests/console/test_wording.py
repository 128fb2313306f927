import numpy as np
import pytest

from proctor.arm.motion import Tolerances, measure_motion
from proctor.console.session import motion_in_words
from proctor.datasets.traces import write_trace
from tests.shipped import twin_spec

SPEC = twin_spec()


def figures(trace, pan_deg, gripper_percent):
    path = np.array([SPEC.home, SPEC.home + np.float32([pan_deg, 0, 0, 0, 0, gripper_percent])])
    write_trace(trace.with_name("written.h5"), {"joints/measured": path}, {})
    metrics = measure_motion(path, [0, 1], SPEC, Tolerances())
    return [finding["figures"] for finding in motion_in_words(metrics, trace, SPEC, Tolerances())]


@pytest.mark.parametrize(
    ("gripper_percent", "travel"),
    [(10, "A joint went 20.0°. Still is under 5°."), (40, "The gripper went 40.0%. Still is under 5%.")],
)
def test_travel_is_in_the_unit_of_the_joint_that_went_furthest(tmp_path, gripper_percent, travel):
    assert figures(tmp_path / "written.h5", 20, gripper_percent) == [
        travel,
        "20.0° away. Home is within 15°.",
    ]


def test_no_unit_is_claimed_once_the_trace_has_gone(tmp_path):
    assert figures(tmp_path / "gone.h5", 20, 40)[0] == "A joint went 40.0. Still is under 5."
