"""Pose optimisation: moving a stop to where the scene looks like the goal image."""
