import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest

from proctor.datasets.recorder import Recorder
from tests.datasets.recordings import SPEC, assert_holds, contents, length_of, stage

REPOSITORY = Path(__file__).parents[2]


def victim(*arguments):
    command = [sys.executable, "-m", "tests.datasets.victim", *map(str, arguments)]
    return subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)


def assert_opens_unrepaired(dataset, saved, pending):
    """The pending episode is absent, or whole. `info.json` may be one rename behind the listing."""
    listed = [*saved, pending][: len(dataset.meta.episodes)]
    counted = listed[: dataset.num_episodes]
    assert len(saved) <= dataset.num_episodes <= len(listed)
    assert len(dataset) == sum(map(length_of, counted))
    assert_holds(dataset, listed, every=12)
    return listed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mishap", "saved"), [("kill", [1, 4]), ("kill", []), ("full", []), ("torn", [1])], ids=str
)
def test_a_commit_stopped_at_any_step_loses_nothing_and_can_be_repeated(tmp_path, stock, mishap, saved):
    study = tmp_path / "study"
    for attempt in saved:
        Recorder(study / "episodes", SPEC).commit(stage(tmp_path, attempt))
    stage(study, 3).rename(study / "staged")
    with victim("at_each_step", study, mishap) as process:
        assert process.wait() == 0
    expected = Recorder(study / "episodes", SPEC).commit(study / "staged")
    copies = sorted(tmp_path.glob("stopped-*"))
    assert len(copies) > (8 if mishap == "torn" else 40)

    listings = {}
    for copy in copies:
        root = copy / "episodes"
        visible = frozenset(item for item in contents(root).items() if not item[0].startswith("."))
        if saved and visible not in listings:
            listings[visible] = assert_opens_unrepaired(stock(root), saved, pending=3)
        recorder = Recorder(root, SPEC)
        if any(f"file-{len(saved):03d}" in name for name, _ in visible):
            assert contents(root) == contents(study / "episodes"), "opening took back what could be seen"
        assert recorder.commit(copy / "staged") == expected
        assert contents(root) == contents(study / "episodes")
    if saved:
        assert {len(listed) for listed in listings.values()} == {len(saved), len(saved) + 1}


@pytest.mark.slow
def test_killed_at_random_moments_it_resumes_with_no_gap_and_no_duplicate(tmp_path, stock):
    moments, acknowledged = random.Random(0), []
    for _ in range(4):
        with victim("for_ever", tmp_path, len(acknowledged)) as process:
            acknowledged.append(process.stdout.readline())
            time.sleep(moments.uniform(0, 0.08))
            process.kill()
            acknowledged += [line for line in process.stdout if line.endswith("\n")]
        saved = list(range(len(acknowledged)))
        assert acknowledged == [f"{attempt} {attempt}\n" for attempt in saved]
        assert_opens_unrepaired(stock(tmp_path / "episodes"), saved, pending=len(saved))


@pytest.mark.slow
def test_a_full_disk_while_recording_is_explained_and_never_yields_a_short_video(tmp_path):
    with victim("stage_on_small_disks", tmp_path) as process:
        codes = dict(line.split() for line in process.stdout)
    assert set(codes.values()) == {"0", "2"}, codes
    for limit, code in codes.items():
        assert (tmp_path / limit / "episode.json").exists() == (code == "0")
        if code == "0":
            with av.open(tmp_path / limit / "observation.images.top.mp4") as video:
                assert len(list(video.decode(video=0))) == 40


def test_every_file_is_synced_before_it_is_named_and_every_folder_after(tmp_path, monkeypatch):
    """A kill spares what the kernel has buffered, and a power cut does not."""
    synced, unsynced_folders = set(), set()
    fsync, replace, mkdir = os.fsync, os.replace, os.mkdir

    def watched_fsync(descriptor):
        fsync(descriptor)
        synced.add(os.fstat(descriptor).st_ino)
        unsynced_folders.discard(os.fstat(descriptor).st_ino)

    def watched_replace(source, destination):
        assert source.stat().st_ino in synced
        assert not unsynced_folders
        replace(source, destination)
        unsynced_folders.add(destination.parent.stat().st_ino)

    def watched_mkdir(path, *mode):
        mkdir(path, *mode)
        unsynced_folders.add(path.parent.stat().st_ino)

    folder = stage(tmp_path, 0)
    for name, watched in {"fsync": watched_fsync, "replace": watched_replace, "mkdir": watched_mkdir}.items():
        monkeypatch.setattr(os, name, watched)
    Recorder(tmp_path / "new" / "episodes", SPEC).commit(folder)
    assert not unsynced_folders
    assert {path.stat().st_ino for path in (tmp_path / "new").rglob("*")} <= synced


def test_a_commit_that_was_seen_needs_no_staged_folder_to_finish(tmp_path, monkeypatch):
    recorder, folder, replace = Recorder(tmp_path / "episodes", SPEC), stage(tmp_path, 0), os.replace

    def interrupted(source, destination):
        if destination.name == "stats.json":
            raise KeyboardInterrupt
        replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            recorder.commit(folder)
    shutil.rmtree(folder)
    assert recorder.commit(stage(tmp_path, 1)).index == 1
    assert recorder.commit(stage(tmp_path, 0)).index == 0
