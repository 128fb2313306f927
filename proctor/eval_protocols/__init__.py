"""The engine, the loops and the protocols that they run."""
