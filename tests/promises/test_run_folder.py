"""The folder of `proctor cityarena run`, which holds upstream's files beside a study's."""

import shutil
from itertools import count

import pytest

import proctor
from proctor.study.folder import Study
from tests.promises.mishaps import contents, disk_full_after, make_newer, read_only, rewrite

pytestmark = pytest.mark.slow

MORE = ("--task-id", "4002", "--append-results")


@pytest.fixture
def harness(harness):
    harness.run("--task-id", "4001")
    return harness


def test_a_second_writer_a_read_only_folder_and_a_newer_one_are_refused_untouched(harness):
    before = contents(harness.folder)
    with Study.open(harness.folder).writing():
        assert "Another Proctor" in harness.run(*MORE, code=2)
    with read_only(harness.folder):
        assert "Cannot write to" in harness.run(*MORE, code=2)
        assert proctor.status(harness.folder).complete
    assert contents(harness.folder) == before

    make_newer(harness.folder / "launches.json")
    before = contents(harness.folder)
    assert "Upgrade Proctor" in harness.run(*MORE, code=2)
    assert contents(harness.folder) == before


def test_an_attempt_that_a_newer_proctor_recorded_is_not_misread(harness):
    rewrite(harness.folder, "recordings", '"format_version":1', '"format_version":2')
    before = harness.rows()
    assert "Upgrade Proctor" in harness.run(*MORE, code=2)
    assert harness.rows() == before


def test_a_renamed_run_goes_on_and_mends_the_files_that_were_cut_short(harness):
    harness.folder.rename(harness.folder.with_name("second"))
    for name in ("results.csv", "run_metadata.json"):
        path = harness.folder.with_name("second") / name
        path.write_bytes(path.read_bytes()[:-200])
    harness.run(*MORE, "--run-id", "second")
    harness.folder.with_name("second").rename(harness.folder)
    assert harness.rows("task_id") == [("4001",), ("4002",)]
    assert harness.metadata()["status"] == "completed"


def test_a_full_disk_is_explained_and_the_same_command_then_finishes(harness, tmp_path):
    begun, [first] = shutil.copytree(harness.folder, tmp_path / "begun"), harness.rows()
    for syncs in count(0, 4):
        shutil.rmtree(harness.folder)
        shutil.copytree(begun, harness.folder)
        with disk_full_after(syncs):
            told = harness.run(*MORE, code=None)
        assert "Traceback" not in told
        assert harness.rows()[0] == first
        if "Error" not in told:
            break
        assert "free space" in told
        harness.run(*MORE)
        assert harness.rows("task_id") == [("4001",), ("4002",)]
    assert syncs > 9
