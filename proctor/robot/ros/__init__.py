"""ROS 2: the nodes, and the rig that records from them or from a lab's own graph."""

import os
from importlib import import_module

from proctor.core.errors import ProctorError

_SOURCE_IT = (
    "Run `source /opt/ros/jazzy/setup.bash`, or your own distribution's, in this terminal. Proctor must run "
    "on the Python version that ROS 2 was built for."
)
_TOO_OLD = (
    "Humble and Iron are built for Python 3.10, and Proctor needs 3.12. Stop the ROS drivers and use "
    "rig=so101, or run both the drivers and Proctor under Jazzy, in a container for example."
)

try:
    for _package in (
        "rclpy",
        "diagnostic_msgs.msg",
        "sensor_msgs.msg",
        "std_srvs.srv",
        "trajectory_msgs.msg",
    ):
        import_module(_package)
except ImportError as error:
    _cure = _TOO_OLD if os.environ.get("ROS_DISTRO") in ("humble", "iron") else _SOURCE_IT
    raise ProctorError(f"This needs ROS 2, Jazzy or later ({error}). {_cure}") from None
