import pytest

from tests.emulators.so101 import EmulatedArm


@pytest.fixture
def servos(tmp_path):
    """A follower without physics. `servos.set_scene` puts it in the twin."""
    with EmulatedArm(tmp_path / "servos") as arm:
        yield arm


@pytest.fixture
def leader_servos(tmp_path):
    with EmulatedArm(tmp_path / "servos", leader=True) as arm:
        yield arm
