"""Real arms and cameras, and the safety layer between them and a policy."""
