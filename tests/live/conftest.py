from tests.datasets.conftest import stock
from tests.emulators.fixtures import servos

__all__ = ["servos", "stock"]
