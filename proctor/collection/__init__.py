"""Collecting demonstrations, by teleoperation or by script."""
