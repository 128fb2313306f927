from tests.datasets.conftest import stock

__all__ = ["stock"]
