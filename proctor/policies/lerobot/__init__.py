"""LeRobot checkpoints as arm policies."""
