from tests.emulators.fixtures import leader_servos, servos

__all__ = ["leader_servos", "servos"]
