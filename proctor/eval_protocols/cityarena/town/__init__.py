"""The embedded town as a city of the benchmark: its tasks, its oracle and its files."""
