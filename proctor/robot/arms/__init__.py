"""Followers and leaders, through LeRobot's drivers and calibration files."""

from proctor.robot.arms.follower import open_arm
from proctor.robot.arms.leader import open_leader

__all__ = ["open_arm", "open_leader"]
