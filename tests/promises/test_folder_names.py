"""Folders whose names a library could take for a URI, a pattern or a home folder."""

from pathlib import Path

import numpy as np
import pytest

import proctor
from proctor.datasets.joint_log import JointLog
from tests.promises import dice

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["run-10:30", "file:llava:7b [1] #2 50%?", "~"])
def test_a_relative_path_is_recorded_resumed_read_and_written(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    study, policies = Path(name), dice.policies(tmp_path / "mishap", "sure")
    proctor.run(study, policies, dice.design(2), limit=1)
    assert proctor.run(study).complete
    if name == "~":  # The dataset tools take a name as a shell would.
        return
    assert not proctor.verify_dataset(study, decode=True).errors
    assert proctor.merge_datasets([study], merged := Path(f"{name}-merged")).episodes == 2
    assert proctor.export_hdf5(merged, Path(f"{name}-hdf5")).episodes == 2
    assert proctor.import_hdf5(Path(f"{name}-hdf5"), Path(f"{name}-again")).episodes == 2

    JointLog(("pan",), 10, np.ones((3, 1), np.float32), None).write(study / "joints.parquet")
    assert JointLog.read(study / "joints.parquet").measured.tolist() == [[1]] * 3
