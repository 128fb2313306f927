import pytest

from tests.scoring.importing.sheets import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
