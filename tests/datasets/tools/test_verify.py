import shutil
from dataclasses import replace
from pathlib import Path

import av
import pytest

import proctor
from proctor.datasets import layout
from proctor.datasets.recorder import Recorder
from proctor.datasets.tools.fingerprint import fingerprint
from tests.datasets.recordings import PERIOD_NS, SPEC, stage, step
from tests.datasets.tools.makers import edit_json, edit_table

REAL = Path(__file__).parents[4] / "shared" / "data" / "lerobot" / "so101_v30_meta_only"
DATA, LISTING, VIDEO = layout.data_path(2), layout.listing_path(2), layout.video_path(2, "wrist")
WRIST = "videos/observation.images.wrist"


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite(path, frame, filler, skip=0):
    with av.open(path) as video:
        start, size = [(packet.pos, packet.size) for packet in video.demux(video=0)][frame]
    with path.open("r+b") as file:
        file.seek(start + skip)
        file.write(filler * (size - skip))


def in_row(name, row, **values):
    return lambda root: edit_table(root / name, lambda rows: rows[row].update(values))


OF_EPISODE_2 = {
    "no rows": (lambda root: (root / DATA).unlink(), "is missing"),
    "no footer": (lambda root: halve(root / DATA), "cannot be read"),
    "no listing": (lambda root: (root / LISTING).unlink(), "not listed"),
    "listing cut": (lambda root: halve(root / LISTING), "not listed"),
    "no video": (lambda root: (root / VIDEO).unlink(), "is missing"),
    "empty video": (lambda root: (root / VIDEO).write_bytes(b""), "cannot be read"),
    "video cut": (lambda root: (root / VIDEO).write_bytes((root / VIDEO).read_bytes()[:-9]), "cut short"),
    "zeroed frame": (lambda root: overwrite(root / VIDEO, 15, b"\0"), "overwritten"),
    "garbled frame": (lambda root: overwrite(root / VIDEO, 15, b"x"), "overwritten"),
    "short video": (lambda r: shutil.copy(r / layout.video_path(1, "wrist"), r / VIDEO), "14 frames for 27"),
    "long video": (lambda r: shutil.copy(r / layout.video_path(0, "wrist"), r / VIDEO), "not the one"),
    "other camera": (lambda r: shutil.copy(r / layout.video_path(2, "middle"), r / VIDEO), "is 96x64"),
    "no depth": (lambda root: (root / layout.depth_path(2, "middle")).unlink(), "is missing"),
    "depth cut": (lambda root: halve(root / layout.depth_path(2, "middle")), "depth_mm.middle"),
    "lost row": (lambda root: edit_table(root / DATA, lambda rows: rows.pop(9)), "frame_index"),
    "lost last row": (lambda root: edit_table(root / DATA, lambda rows: rows.pop()), "26 rows"),
    "index": (in_row(DATA, 3, index=0), "index does not count"),
    "timestamp": (in_row(DATA, 3, timestamp=0.11), "timestamp"),
    "nan": (in_row(DATA, 3, action=[0, float("nan"), 0]), "action has values that are not finite"),
    "null": (in_row(DATA, 3, action=[0, None, 0]), "action has values that are not finite"),
    "task": (in_row(DATA, 3, task_index=9), "task_index"),
    "far span": (in_row(LISTING, 0, **{f"{WRIST}/from_timestamp": 460.0}), "0 frames for 27"),
    "no file index": (in_row(LISTING, 0, **{"data/file_index": None}), "not listed"),
}


def test_a_sound_dataset_has_no_errors(either):
    found = proctor.verify_dataset(either, decode=True)
    assert (found.episodes, found.frames, found.errors) == (4, 85, ())


@pytest.mark.parametrize("name", OF_EPISODE_2)
def test_each_corruption_is_found_in_its_episode_alone(ours, copy, name):
    corrupt, message = OF_EPISODE_2[name]
    corrupt(root := copy(ours))
    errors = proctor.verify_dataset(root).errors
    assert any(message in error.text and error.episodes == (2,) for error in errors), errors
    assert {episode for error in errors for episode in error.episodes} == {2}


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda root: edit_json(root / layout.INFO, lambda info: info.update(total_frames=84)), "counts 4"),
        (lambda root: (root / layout.TASKS).unlink(), "tasks.parquet is missing"),
        (lambda root: halve(root / layout.STATS), "damaged"),
        (lambda root: edit_json(root / layout.STATS, lambda s: s["action"].update(std=[1, 2])), "unusable"),
        (lambda root: shutil.copy(root / DATA, root / layout.data_path(7)), "No episode lists"),
        (in_row(LISTING, 0, dataset_from_index=47, dataset_to_index=74), "gap or an overlap"),
        (in_row(LISTING, 0, **{f"{WRIST}/file_index": 0}), "Episodes 0,2: they point at the same frames"),
        (in_row(DATA, 3, episode_index=1), "unlisted or out of order"),
    ],
)
def test_faults_of_the_whole(ours, copy, corrupt, message):
    corrupt(root := copy(ours))
    assert any(message in str(error) for error in proctor.verify_dataset(root).errors)


@pytest.mark.slow
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda root: overwrite(root / layout.video_path(0, "wrist"), 50, b"\0"),
        in_row(layout.listing_path(0), 2, **{f"{WRIST}/from_timestamp": 46.5 / 30}),
        in_row(layout.data_path(0), 46, **{"observation.images.middle": {"bytes": b"junk", "path": None}}),
        in_row(layout.data_path(0), 50, frame_index=0),
    ],
)
def test_the_bad_episode_is_named_among_those_that_share_its_files(theirs, copy, corrupt):
    corrupt(root := copy(theirs))
    assert proctor.verify_dataset(root).errors[0].episodes == (2,)


def test_only_decoding_finds_damage_within_a_frame(ours, copy):
    overwrite((root := copy(ours)) / VIDEO, 20, b"\xff", skip=40)
    assert not proctor.verify_dataset(root).errors
    assert [error.episodes for error in proctor.verify_dataset(root, decode=True).errors] == [(2,)]


def test_ffmpeg_says_nothing_even_after_lerobot_has_let_it_speak(ours, copy, capfd):
    av.logging.restore_default_callback()
    assert not proctor.verify_dataset(copy(ours)).errors
    assert not capfd.readouterr().err


def test_late_frames_and_a_still_joint_are_warnings(tmp_path):
    recorder = Recorder(tmp_path / "episodes", SPEC)
    for attempt in range(2):
        steps = [step(0, tick) for tick in range(12)]
        steps[5] = replace(steps[5], scheduled_ns=steps[5].scheduled_ns - attempt * PERIOD_NS)
        recorder.commit(stage(tmp_path, attempt, steps=steps))
    found = proctor.verify_dataset(tmp_path / "episodes")
    assert not found.errors
    assert [str(warning).split(":")[0] for warning in found.warnings] == [
        "Episode 1",
        "observation.state pan.pos is near-constant",
        "action pan.pos is near-constant",
    ]
    assert "late" in found.warnings[0].text


@pytest.mark.slow
def test_lerobots_pooled_quantiles_are_called_stale_and_a_merge_mends_them(theirs, out):
    assert any("lacks the true q" in warning.text for warning in proctor.verify_dataset(theirs).warnings)
    proctor.merge_datasets([theirs], out)
    assert not proctor.verify_dataset(out).warnings


@pytest.mark.skipif(not REAL.exists(), reason="needs ../shared/data")
def test_a_real_dataset_without_its_payload():
    found = proctor.verify_dataset(REAL)
    assert (found.episodes, found.frames) == (50, 22449)
    for kind in ("data/", "videos/"):
        missing = [error for error in found.errors if error.text.startswith(kind) and "missing" in error.text]
        assert sorted(episode for error in missing for episode in error.episodes) == list(range(50))
    audited = proctor.audit_dataset(REAL)
    assert audited.verdict == "unrelated"
    assert "Episodes 0-49: cannot read 'Pick the tiger and place near elephant'." in audited.describe()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"codebase_version": "v1.6"}, "v1.6"), ({"data_path": "../{file_index}.parquet"}, "must lie in")],
)
def test_what_lerobot_never_read_is_refused(ours, copy, change, message):
    edit_json((root := copy(ours)) / layout.INFO, lambda info: info.update(change))
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.verify_dataset(root)


def test_the_fingerprint_follows_the_content_and_not_the_place(ours, copy):
    seen = [fingerprint(root := copy(ours))]
    assert seen == [fingerprint(ours)]
    for corrupt, _ in (OF_EPISODE_2["nan"], OF_EPISODE_2["zeroed frame"]):
        corrupt(root)
        seen.append(fingerprint(root))
    assert len(set(seen)) == 3
