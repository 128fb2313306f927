from tests.datasets.conftest import stock
from tests.emulators.fixtures import servos
from tests.robot.live.lab import lab

__all__ = ["lab", "servos", "stock"]
