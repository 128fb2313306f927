import json
import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from proctor.core.errors import ProctorError
from proctor.datasets.recorder import Recorder
from proctor.datasets.tables import tasks_file
from tests.datasets.recordings import SPEC, changed, contents, stage, step

PAN, LIFT, GRIPPER = SPEC.model_dump()["joints"]


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_missing_or_empty_folder_is_a_dataset_with_no_episodes(tmp_path):
    (tmp_path / "empty" / "meta").mkdir(parents=True)
    (tmp_path / "empty" / ".DS_Store").touch()
    for name in ("missing", "empty"):
        episode = Recorder(tmp_path / name, SPEC).commit(stage(tmp_path, 2))
        assert (episode.index, episode.frames) == (0, 23)
        assert [(tmp_path / name / video).is_file() for video in episode.videos.values()] == [True, True]


def test_committing_an_attempt_again_changes_nothing(recorded, tmp_path):
    before = contents(recorded)
    assert Recorder(recorded, SPEC).commit(tmp_path / "staged-1").index == 1
    assert contents(recorded) == before


def test_another_recording_of_a_saved_attempt_is_refused_and_harms_nothing(recorded, tmp_path):
    before = contents(recorded)
    with pytest.raises(ProctorError, match="another recording of attempt 2"):
        Recorder(recorded, SPEC).commit(stage(tmp_path, 2, steps=[step(9, 0)]))
    assert contents(recorded) == before


@pytest.mark.parametrize("differs", ["rows", "pictures"])
def test_another_recording_of_the_same_trial_and_length_is_refused(recorded, tmp_path, differs):
    ours, theirs = step(1, 0), step(9, 0)
    if differs == "rows":
        other = replace(ours, requested=theirs.requested)
    else:
        other = replace(ours, observation=replace(ours.observation, frames=theirs.observation.frames))
    with pytest.raises(ProctorError, match="another recording of attempt 1"):
        Recorder(recorded, SPEC).commit(stage(tmp_path / "other", 1, steps=[other]))


def test_instructions_from_an_older_copy_are_refused(recorded):
    (recorded / "meta/tasks.parquet").write_bytes(tasks_file(["Only the first"]))
    with pytest.raises(ProctorError, match=r"tasks\.parquet is older or newer"):
        Recorder(recorded, SPEC)


def test_a_commit_rewrites_no_earlier_episode(recorded, tmp_path):
    before = contents(recorded, "file-*")
    Recorder(recorded, SPEC).commit(stage(tmp_path, 4))
    assert before.items() < contents(recorded, "file-*").items()


def test_an_instruction_is_listed_once(recorded):
    tasks = pd.read_parquet(recorded / "meta/tasks.parquet")
    assert tasks["task_index"].to_dict() == {f'Pick up the "café" cup {n}': n for n in range(3)}


@pytest.mark.parametrize(
    ("fields", "difference"),
    [
        ({"fps": 15}, "fps: recorded with 30; this rig has 15"),
        ({"simulated": False}, "simulated: recorded with yes; this rig has no"),
        ({"robot_type": "koch"}, "robot type: recorded with so_follower; this rig has koch"),
        ({"joints": [LIFT, PAN, GRIPPER]}, "this rig has lift.pos, pan.pos, gripper.pos"),
        ({"joints": [PAN | {"unit": "radians"}, LIFT, GRIPPER]}, "pan.pos: recorded with degrees; this rig"),
        (
            {"cameras": {"wrist": SPEC.cameras["wrist"]}},
            "middle: recorded with 96x64 with depth; this rig has none",
        ),
        ({"cameras": SPEC.cameras | {"wrist": {"width": 32, "height": 64}}}, "64x64; this rig has 32x64"),
    ],
)
def test_a_different_rig_is_refused_with_the_difference(recorded, tmp_path, fields, difference):
    with pytest.raises(ProctorError, match=difference):
        Recorder(recorded, changed(**fields))
    with pytest.raises(ProctorError, match=difference):
        Recorder(tmp_path / "new", changed(**fields)).commit(tmp_path / "staged-0")


def test_new_limits_or_another_order_of_cameras_are_the_same_rig(recorded, tmp_path):
    spec = changed(joints=[PAN | {"high": 90}, LIFT, GRIPPER], cameras=dict(reversed(SPEC.cameras.items())))
    assert Recorder(recorded, spec).commit(stage(tmp_path, 4, spec)).index == 4
    assert pd.read_parquet(recorded / "data")["captured_ns.wrist"].iloc[-1] == step(4, 11).scheduled_ns - 5000


def test_a_newer_format_is_refused_and_left_alone(recorded):
    edit_json(recorded / "meta/proctor.json", format_version=2, novelty=True)
    (recorded / ".commit").mkdir()
    (recorded / ".commit" / "unfinished").touch()
    before = contents(recorded)
    with pytest.raises(ProctorError, match=r"format version 2.*Upgrade"):
        Recorder(recorded, SPEC)
    assert contents(recorded) == before


@pytest.mark.parametrize("name", ["meta/info.json", "notes.txt", "README"])
def test_a_folder_that_proctor_did_not_record_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(ProctorError, match="did not record it"):
        Recorder(tmp_path, SPEC)


@pytest.mark.parametrize(
    "name",
    [
        "data/chunk-000/file-001.parquet",
        "meta/episodes/chunk-000/file-003.parquet",
        "videos/observation.images.middle/chunk-000/file-000.mp4",
        "meta/tasks.parquet",
    ],
)
def test_a_gap_is_named(recorded, name):
    (recorded / name).unlink()
    with pytest.raises(ProctorError, match=f"{name} is missing"):
        Recorder(recorded, SPEC)


@pytest.mark.parametrize(
    "name", ["meta/proctor.json", "meta/info.json", "meta/tasks.parquet", "meta/proctor/distributions.arrow"]
)
def test_a_damaged_file_is_named_before_anything_is_recorded(recorded, name):
    os.truncate(recorded / name, 40)
    with pytest.raises(ProctorError, match=f"{name} is damaged"):
        Recorder(recorded, SPEC)


def test_episodes_that_another_program_appended_are_not_overwritten(recorded):
    edit_json(recorded / "meta/info.json", total_episodes=5, total_frames=50)
    with pytest.raises(ProctorError, match="lists 5 episodes of 50 frames, and Proctor saved 4 of 41"):
        Recorder(recorded, SPEC)


def test_an_unfinished_episode_is_refused(recorded, tmp_path):
    with pytest.raises(ProctorError, match="no finished episode"):
        Recorder(recorded, SPEC).commit(tmp_path / "nothing")


def test_a_disk_without_hard_links_gets_the_same_dataset(recorded, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    shutil.copytree(recorded, tmp_path / "exfat")
    Recorder(recorded, SPEC).commit(stage(tmp_path, 4))
    monkeypatch.setattr(os, "link", refuse)
    Recorder(tmp_path / "exfat", SPEC).commit(tmp_path / "staged-4")
    assert contents(tmp_path / "exfat") == contents(recorded)
