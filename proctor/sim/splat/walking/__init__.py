"""Moving through a splat scene: where an agent can go, the shortest route there, and what it sees."""
