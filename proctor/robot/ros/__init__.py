"""ROS 2: the nodes, and the rig that records from them or from a lab's own graph."""

from importlib import import_module

from proctor.core.errors import ProctorError

try:
    for _package in ("rclpy", "sensor_msgs.msg", "std_srvs.srv", "trajectory_msgs.msg"):
        import_module(_package)
except ImportError as error:
    raise ProctorError(
        f"This needs ROS 2, Jazzy or later ({error}). Run `source /opt/ros/jazzy/setup.bash`, or your own "
        "distribution's, in this terminal. Proctor must run on the Python version that ROS 2 was built for."
    ) from None
