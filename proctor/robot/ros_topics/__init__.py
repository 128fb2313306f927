"""The topics, units and images of `rig=ros2`. It needs no ROS, so that bags can be read without one."""
