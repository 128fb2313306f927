import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import proctor
from proctor.datasets import layout
from proctor.datasets.tools import quantiles, writer
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import Amendment, PolicyEntry, Recording, Trial, Verdict, Void
from tests.datasets.recordings import SPEC, contents, frame_id, picture
from tests.datasets.tools.makers import CUTS, EVERY_ROW, LENGTHS, assert_shows, edit_json, record

UNITS = ["degrees", "degrees", "percent"]


def origins(root):
    return pq.read_table(root / layout.listing_path(0))["source_episode"].to_pylist()


def packets(root):
    found = []
    for path in sorted(root.glob("videos/*/*/*.mp4")):
        with av.open(path) as video:
            found += [bytes(packet) for packet in video.demux(video=0) if packet.size]
    return found


@pytest.mark.slow
def test_chosen_episodes_of_a_trimmed_dataset_are_packed_into_one_file_a_camera(either, tmp_path, out, stock):
    proctor.trim_dataset(either, tmp_path / "trimmed")
    proctor.merge_datasets([tmp_path / "trimmed"], out, drop="1")
    assert_shows(stock(out), [(episode, range(CUTS[episode], LENGTHS[episode])) for episode in (0, 2, 3)])
    assert {path.name for path in out.glob("[dv][ai]*/**/file-*")} == {"file-000.mp4", "file-000.parquet"}
    assert set(packets(out)) <= set(packets(either))
    assert origins(out) == [0, 2, 3]
    assert not proctor.verify_dataset(out, decode=True).errors


@pytest.mark.slow
def test_ours_and_theirs_merge_once_their_cameras_and_units_agree(ours, theirs, out, stock):
    with pytest.raises(proctor.ProctorError, match="camera middle: 96x64 video, against 96x64 image"):
        proctor.merge_datasets([ours, theirs], out, units=UNITS)
    with pytest.raises(proctor.ProctorError, match="degrees, degrees, percent, against undeclared"):
        proctor.merge_datasets([ours, theirs], out, cameras=["wrist"])
    written = proctor.merge_datasets([ours, theirs], out, cameras=["wrist"], units=UNITS)
    assert "next.reward" in written.notes[-1]
    assert_shows(stock(out), EVERY_ROW * 2, cameras=["wrist"])
    assert not (out / "depth").exists()
    assert "middle" not in (out / layout.INFO).read_text() + written.describe()
    assert not proctor.verify_dataset(out).errors


@pytest.mark.slow
def test_video_with_reordered_frames_is_cut_at_whole_groups(ours, copy, tmp_path, out, stock):
    root = copy(ours)
    for episode, length in enumerate(LENGTHS):
        with av.open(root / layout.video_path(episode, "wrist"), "w") as video:
            stream = video.add_stream("libx264", 30, options={"x264-params": "keyint=8:bframes=3:b-adapt=0"})
            stream.width = stream.height = 64
            for tick in range(length):
                pixels = picture(frame_id(episode, tick, "wrist"), SPEC.cameras["wrist"])
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            video.mux(stream.encode())
    proctor.trim_dataset(root, tmp_path / "trimmed")
    proctor.merge_datasets([tmp_path / "trimmed"], out, cameras=["wrist"])
    expected = [(episode, range(CUTS[episode], length)) for episode, length in enumerate(LENGTHS)]
    assert_shows(stock(out), expected, cameras=["wrist"])
    assert not proctor.verify_dataset(out, decode=True).errors


@pytest.mark.slow
def test_full_files_are_followed_by_new_ones(ours, copy, out, stock, monkeypatch):
    monkeypatch.setattr(writer, "EPISODES_PER_FILE", 2)
    monkeypatch.setattr(writer, "_LISTED_AT_ONCE", 1)
    edit_json((root := copy(ours)) / layout.INFO, lambda info: info.update(video_files_size_in_mb=1e-6))
    proctor.merge_datasets([root], out)
    assert [len(contents(out / name)) for name in ("data", "meta/episodes", "videos")] == [2, 2, 8]
    assert_shows(stock(out), EVERY_ROW)


@pytest.mark.slow
def test_lerobots_own_tools_accept_the_result(ours, out, tmp_path, stock):
    from lerobot.datasets.dataset_tools import delete_episodes

    proctor.merge_datasets([ours], out)
    assert len(delete_episodes(stock(out), [1], tmp_path / "fewer", "local/fewer")) == 85 - 14
    assert not proctor.verify_dataset(tmp_path / "fewer").errors


def test_pictures_statistics_are_pooled_over_the_episodes_taken(ours, out):
    proctor.merge_datasets([ours], out)
    before, after = (json.loads((root / layout.STATS).read_text()) for root in (ours, out))
    for name in ("min", "max", "mean", "std"):
        key = "observation.images.middle"
        np.testing.assert_allclose(after[key][name], before[key][name], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda info: info.update(fps=15), "fps: 30, against 15"),
        (lambda info: info.update(robot_type="koch"), "robot type: so_follower, against koch"),
        (lambda info: info["features"]["action"].update(units=["normalised"] * 3), "units of action"),
        (lambda info: info["features"]["action"]["names"].reverse(), "gripper.pos, lift.pos, pan.pos"),
        (lambda info: info["features"].pop("observation.images.wrist"), "wrist: 64x64 video, against none"),
    ],
)
def test_another_rig_is_refused(ours, copy, out, change, message):
    edit_json((other := copy(ours)) / layout.INFO, change)
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.merge_datasets([ours, other], out)


def test_simulated_and_real_are_kept_apart_even_after_a_tool(ours, copy, out, tmp_path):
    edit_json((real := copy(ours)) / layout.MANIFEST, lambda saved: saved["rig"].update(simulated=False))
    proctor.trim_dataset(real, tmp_path / "trimmed")
    with pytest.raises(proctor.ProctorError, match="simulated"):
        proctor.merge_datasets([ours, tmp_path / "trimmed"], out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": "2-4"}, "no episode 4"),
        ({"episodes": "3-1"}, "cannot read"),
        ({"episodes": []}, "No episode is chosen"),
        ({"cameras": ["wirst"]}, "Did you mean 'wrist'"),
        ({"successes": True}, "Only a study"),
        ({"units": ["radians"] * 3}, "converts nothing"),
    ],
)
def test_mistakes(ours, out, options, message):
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.merge_datasets([ours], out, **options)


def test_dropping_the_damaged_episode_rescues_the_rest(ours, copy, out):
    ((root := copy(ours)) / layout.video_path(1, "middle")).unlink()
    with pytest.raises(proctor.ProctorError, match="is missing"):
        proctor.merge_datasets([root], out)
    proctor.merge_datasets([root], out, drop=[1])
    assert not proctor.verify_dataset(out).errors


def test_a_studys_successes_name_no_policy_and_a_blind_one_is_not_split_by_policy(tmp_path, out):
    trials = [Trial(id=f"trial-{n}", task="lift", condition="id", setup={"n": n}) for n in range(4)]
    policies = [PolicyEntry(name=name, kind="still") for name in ("alpha", "omega")]
    manifest = Manifest(origin="planned", judged_blind=True, report=open_protocol(resolve()).report_spec())
    study = Study.create(tmp_path / "study", manifest, trials, policies)
    record(tmp_path, name="study/episodes")
    with study.writing() as store:
        for episode, (policy, success) in enumerate(
            [("alpha", 1), ("omega", 1), ("omega", 0), ("alpha", None)]
        ):
            attempt = store.start_attempt(policy, f"trial-{episode}")
            store.add(attempt, Recording(duration_s=1, frames=1, episode_index=episode))
            if success is None:
                store.add(attempt, Void(cause="fault", reason="A cable came out."))
            else:
                store.add(attempt, Verdict(success=success, author="operator-1", author_kind="person"))
    proctor.merge_datasets([study.root], out, successes=True)
    assert origins(out) == [0, 1]
    assert pq.read_table(out / layout.listing_path(0))["setup"].to_pylist() == ['{"n": 0}', '{"n": 1}']
    assert not any(b"alpha" in content or b"omega" in content for content in contents(out).values())
    with pytest.raises(proctor.ProctorError, match="is blind"):
        proctor.merge_datasets([study.root / "episodes"], tmp_path / "omega", policies=["omega"])
    with pytest.raises(proctor.ProctorError, match="within"):
        proctor.merge_datasets([study.root], study.root / "episodes" / "best")
    with study.writing() as store:
        store.add_amendment(Amendment(kind="unblind"))
    proctor.merge_datasets([study.root], tmp_path / "omega", policies=["omega"])
    assert origins(tmp_path / "omega") == [1, 2]
    proctor.merge_datasets([study.root], tmp_path / "scored")
    assert origins(tmp_path / "scored") == [0, 1, 2]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.floats(-1e9, 1e9)))
def test_statistics_from_disk_are_numpys(tmp_path_factory, values):
    column = quantiles.Column(tmp_path_factory.mktemp("column") / "values")
    for part in np.array_split(values, 3):
        column.add(part)
    found = column.summary()
    for name, expected in quantiles.summarise(values).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-9, atol=1e-6)


def test_quantiles_of_many_distinct_values_are_exact(tmp_path):
    values = np.random.default_rng(0).standard_cauchy((100_001, 2))
    column = quantiles.Column(tmp_path / "values")
    column.add(values)
    found = column.summary()
    for name, share in quantiles.QUANTILES.items():
        assert found[name].tolist() == np.sort(values, axis=0)[round(share * 100_000)].tolist()
