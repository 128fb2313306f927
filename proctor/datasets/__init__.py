"""LeRobot v3.0 recording and HDF5 traces."""
