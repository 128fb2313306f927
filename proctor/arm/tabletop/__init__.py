"""Goals for objects on a table, the twin's success detector, and the scripted baselines."""
