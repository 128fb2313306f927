"""Walking through a splat scene: where a body can go, the shortest way there, and what it sees."""
