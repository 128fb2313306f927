import shutil

import pytest

from tests.policies import checkpoints


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return checkpoints.narrow_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture
def narrow_pi05():
    with checkpoints.narrow_pi05():
        yield


@pytest.fixture(scope="session")
def saved_act(tmp_path_factory):
    return checkpoints.save_act(tmp_path_factory.mktemp("act"), cameras=["wrist"])


@pytest.fixture
def act_copy(saved_act, tmp_path):
    return shutil.copytree(saved_act, tmp_path / "act")


@pytest.fixture(scope="session")
def saved_pi05(tmp_path_factory, backbone):
    with checkpoints.narrow_pi05():
        return checkpoints.save_pi05(tmp_path_factory.mktemp("pi05"), backbone, cameras=["wrist"])


@pytest.fixture
def pi05(saved_pi05, narrow_pi05, tmp_path):
    return shutil.copytree(saved_pi05, tmp_path / "pi05")
