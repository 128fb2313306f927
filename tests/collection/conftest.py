from tests.datasets.conftest import stock
from tests.emulators.fixtures import leader_servos, servos

__all__ = ["leader_servos", "servos", "stock"]
