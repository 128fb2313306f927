import pytest

from tests.datasets.conftest import stock
from tests.robot.ros.graph import own_domain

__all__ = ["stock"]


@pytest.fixture
def domain():
    with own_domain():
        yield
