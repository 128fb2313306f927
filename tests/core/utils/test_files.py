import pytest

from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_yaml


def test_a_repeated_key_is_named_with_its_line(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_text("protocol:\n  fraction: 0.05\nseed: 1\nprotocol:\n  tasks: [counting]\n")
    with pytest.raises(ProctorError, match=r"'protocol' is given twice.*\n.*line 4"):
        read_yaml(path)


def test_a_merged_key_may_be_overridden(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_text("deep:\n  down:\n    a: &a {x: 1, y: 1}\n    b: &b {<<: *a, x: 2}\nc: {<<: *b, y: 3}\n")
    assert read_yaml(path)["c"] == {"x": 2, "y": 3}
