"""The configs that ship with Proctor, for tests of one layer that need no Hydra."""

from pathlib import Path

import pytest

import proctor.configs
from proctor.core.arm import RigSpec
from proctor.core.utils.files import read_yaml

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="../shared/data is absent")


def shipped(name):
    return read_yaml(Path(proctor.configs.__file__).parent / f"{name}.yaml")


def twin_spec(**changes):
    return RigSpec.model_validate(shipped("rig/twin")["spec"] | changes)
