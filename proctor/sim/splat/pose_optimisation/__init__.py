"""Pose optimisation: moves an agent's final pose to where the scene looks like the goal image."""
