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
def desk(desk):
    desk.run("--task-id", "4001")
    return desk


def test_a_second_writer_a_read_only_folder_and_a_newer_one_are_refused_untouched(desk):
    before = contents(desk.folder)
    with Study.open(desk.folder).writing():
        assert "Another Proctor" in desk.run(*MORE, code=2)
    with read_only(desk.folder):
        assert "Cannot write to" in desk.run(*MORE, code=2)
        assert proctor.status(desk.folder).complete
    assert contents(desk.folder) == before

    make_newer(desk.folder / "launches.json")
    before = contents(desk.folder)
    assert "Upgrade Proctor" in desk.run(*MORE, code=2)
    assert contents(desk.folder) == before


def test_an_attempt_that_a_newer_proctor_recorded_is_not_misread(desk):
    rewrite(desk.folder, "recordings", '"format_version":1', '"format_version":2')
    before = desk.rows()
    assert "Upgrade Proctor" in desk.run(*MORE, code=2)
    assert desk.rows() == before


def test_a_renamed_run_goes_on_and_mends_the_files_that_were_cut_short(desk):
    desk.folder.rename(desk.folder.with_name("second"))
    for name in ("results.csv", "run_metadata.json"):
        path = desk.folder.with_name("second") / name
        path.write_bytes(path.read_bytes()[:-200])
    desk.run(*MORE, "--run-id", "second")
    desk.folder.with_name("second").rename(desk.folder)
    assert desk.rows("task_id") == [("4001",), ("4002",)]
    assert desk.metadata()["status"] == "completed"


def test_a_full_disk_is_explained_and_the_same_command_then_finishes(desk, tmp_path):
    begun, [first] = shutil.copytree(desk.folder, tmp_path / "begun"), desk.rows()
    for syncs in count(0, 4):
        shutil.rmtree(desk.folder)
        shutil.copytree(begun, desk.folder)
        with disk_full_after(syncs):
            told = desk.run(*MORE, code=None)
        assert "Traceback" not in told
        assert desk.rows()[0] == first
        if "Error" not in told:
            break
        assert "free space" in told
        desk.run(*MORE)
        assert desk.rows("task_id") == [("4001",), ("4002",)]
    assert syncs > 9
