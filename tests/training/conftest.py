import pytest

import proctor
from tests.policies.conftest import backbone, narrow_pi05, pi05, saved_pi05
from tests.training.toys import TASK

__all__ = ["backbone", "narrow_pi05", "pi05", "saved_pi05"]


@pytest.fixture(scope="session")
def demos(tmp_path_factory):
    root = tmp_path_factory.mktemp("training") / "demos"
    proctor.collect(root, [*TASK, "protocol.demonstrations=2"], policy="oracle")
    return root
