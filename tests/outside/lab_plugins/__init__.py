"""A protocol, a rig and policies defined outside Proctor, registered as a lab would register its own."""
