import pytest

from tests.importing.sheets import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
