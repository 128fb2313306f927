import numpy as np
import pytest

from proctor.sim.splat.walking import disk_cache
from proctor.sim.splat.walking.disk_cache import FILES_KEPT, cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/proctor/campus"


def arrays():
    rng = np.random.default_rng(0)
    return {"odd": rng.random(7) > 0.5, "none": np.zeros((0, 3)), "rows": rng.random((5, 16), np.float32)}


def test_a_value_is_made_once_and_comes_back_aligned_and_private(folder):
    cached("scene", arrays)
    found = cached("scene", pytest.fail)
    np.testing.assert_equal(found, arrays())
    assert found["rows"].ctypes.data % 64 == 0
    found["rows"][:] = 0
    np.testing.assert_equal(cached("scene", pytest.fail), arrays())


def test_another_name_or_other_code_makes_it_again(folder, monkeypatch):
    assert [cached("a", lambda: 1), cached("b", lambda: 2), cached("a", lambda: 3)] == [1, 2, 1]
    monkeypatch.setattr(disk_cache, "_code_digest", lambda: "a later release")
    assert cached("a", lambda: 4) == 4


def test_a_file_cut_short_anywhere_is_made_again(folder):
    cached("scene", arrays)
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1]:
        file.write_bytes(whole[:size])
        assert cached("scene", lambda: "again") == "again"


def test_only_the_files_that_were_used_last_are_kept(folder):
    for number in range(FILES_KEPT + 2):
        cached(f"scene{number}", lambda: 0)
    assert len(list(folder.iterdir())) == FILES_KEPT


def test_a_cache_folder_that_cannot_be_made_is_done_without(folder):
    folder.parents[1].write_text("a file")
    assert [cached("scene", lambda: 1), cached("scene", lambda: 2)] == [1, 2]
