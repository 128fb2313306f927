import h5py
import numpy as np
import pytest

from proctor.core.errors import ProctorError
from proctor.datasets.traces import write_trace


def test_a_trace_reads_back_with_plain_h5py(tmp_path):
    arrays = {
        "chunks/0": np.array([[1.5, np.nan]], dtype=np.float32),
        "chunks/1": np.zeros((0, 6), dtype=np.float32),
        "times_ns": np.array([2**62 + 1]),
        "touching": np.array([True, False]),
    }
    attributes = {"trial": "tasse à café", "attempt": 7, "duration_s": 1.25}
    write_trace(tmp_path / "traces" / "7.h5", arrays | {"objects": np.array(["thé", "cup"])}, attributes)
    with h5py.File(tmp_path / "traces" / "7.h5") as file:
        assert dict(file.attrs) == attributes | {"format_version": 1}
        assert file["objects"].asstr()[:].tolist() == ["thé", "cup"]
        for name, array in arrays.items():
            np.testing.assert_array_equal(file[name][:], array, strict=True)
    assert [path.name for path in (tmp_path / "traces").iterdir()] == ["7.h5"]


def test_a_folder_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "traces").touch()
    with pytest.raises(ProctorError, match="free space and permissions"):
        write_trace(tmp_path / "traces" / "7.h5", {}, {})
