"""Datasets as other people publish them."""

import json
import shutil

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proctor
from proctor.core.utils.pictures import as_jpeg
from proctor.datasets import layout
from proctor.datasets.clips import read_clips
from proctor.datasets.decisions import decide, read_decisions
from proctor.datasets.tools.converting import is_trainable, trainable
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.metadata import Feature
from proctor.datasets.tools.opening import open_dataset
from proctor.datasets.tools.source import numbers
from tests.datasets.recordings import SPEC, contents, frame_id, number_in, picture
from tests.datasets.tools.makers import edit_json, edit_table
from tests.eval_protocols.cityarena.dataset import hub_on_loopback

ROWS, NAMES, TASKS = 8, ["pan", "lift", "gripper"], ["Lift it.", "valid", "Drop it."]
CAMERA = "observation.images.wrist"
OPENPI = {"state": "state", "action": "actions", "camera": "image"}


def joints(episode):
    return np.float32(np.arange(ROWS)[:, None] * [10, 20, 30] + episode)


def write_v2(
    root,
    episodes=(0, 1),
    version="v2.1",
    codec="libx264",
    names=NAMES,
    frames=ROWS,
    change=lambda rows: None,
    state=layout.STATE,
    action=layout.ACTION,
    camera=CAMERA,
    **features,
):
    """A dataset as LeRobot 0.3 laid it out, with one episode to a chunk. `change` edits its columns."""
    (root / "meta").mkdir(parents=True)
    for place, episode in enumerate(episodes):
        ticks, name = np.arange(ROWS), f"chunk-{episode:03d}/{{}}episode_{episode:06d}"
        rows = {state: joints(episode).tolist(), action: (joints(episode) + 1).tolist()}
        rows |= {"timestamp": np.float32(ticks / 10), "frame_index": ticks, "index": place * ROWS + ticks}
        rows |= {"episode_index": [episode] * ROWS, "task_index": [episode % 2 * 2] * ROWS}
        change(rows)
        (data := root / f"data/{name.format('')}.parquet").parent.mkdir(parents=True)
        pq.write_table(pa.table(rows), data)
        (path := root / f"videos/{name.format(camera + '/')}.mp4").parent.mkdir(parents=True)
        with av.open(path, "w") as video:
            stream = video.add_stream(codec, 10, width=64, height=64, bit_rate=10**6)
            for tick in range(frames):
                pixels = picture(frame_id(episode, tick, "wrist"), SPEC.cameras["wrist"])
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            video.mux(stream.encode())
    moments = {name: [[[0.5]]] * 3 for name in ("min", "max", "mean", "std")}
    lists = {
        "episodes": [{"episode_index": e, "tasks": [TASKS[e % 2 * 2]], "length": ROWS} for e in episodes],
        "tasks": [{"task_index": number, "task": task} for number, task in enumerate(TASKS)],
    }
    if version == "v2.1":
        lists["episodes_stats"] = [{"episode_index": e, "stats": {camera: moments}} for e in episodes]
    else:
        (root / layout.STATS).write_text(json.dumps({camera: moments}))
    for name, lines in lists.items():
        (root / f"meta/{name}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    vector = {"dtype": "float32", "shape": [3], "names": names}
    images = {"dtype": "video", "shape": [3, 64, 64], "names": None, "video_info": {"video.fps": 10}}
    info = {"codebase_version": version, "fps": 10, "chunks_size": 1, "total_videos": len(episodes)}
    info |= {"total_episodes": len(episodes), "total_frames": len(episodes) * ROWS}
    info["features"] = {state: vector, action: vector, camera: images, **features}
    info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    (root / layout.INFO).write_text(json.dumps(info))
    return root


def assert_holds(dataset, episodes, camera=CAMERA):
    """Stock LeRobot gives these episodes' joints, pictures and instructions, in shapes fit for a policy."""
    from lerobot.utils.feature_utils import dataset_to_policy_features

    assert len(dataset) == len(episodes) * ROWS
    for index in range(0, len(dataset), 3):
        item, episode, tick = dataset[index], episodes[index // ROWS], index % ROWS
        assert item["task"] == TASKS[episode % 2 * 2]
        assert item[layout.STATE].tolist() == joints(episode)[tick].tolist()
        assert item[layout.ACTION].tolist() == (joints(episode)[tick] + 1).tolist()
        assert number_in(item[camera]) == frame_id(episode, tick, "wrist")
    assert dataset_to_policy_features(dataset.meta.features)[camera].shape == (3, 64, 64)
    mean = np.mean([joints(episode) for episode in episodes], axis=(0, 1))
    np.testing.assert_allclose(dataset.meta.stats[layout.STATE]["mean"], mean)


def column(root, key):
    return pq.read_table(root / layout.data_path(0))[key].to_pylist()


def said(findings):
    return "\n".join(map(str, findings))


def quietly(progress):
    pass


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return write_v2(tmp_path_factory.mktemp("v2") / "old", (0, 1, 2))


@pytest.fixture(scope="module")
def new(old):
    return proctor.merge_datasets([old], old.with_name("new")).path


def by_hand(rows):
    """As a lab's own script writes v2: measured times, counters missing or stale, and a column undeclared."""
    del rows["index"], rows["task_index"]
    rows.update({"timestamp": np.arange(ROWS) / 9, "episode_index": [7] * ROWS, "next.done": [False] * ROWS})


@pytest.mark.slow
def test_v2_in_any_codec_converts_and_merges_without_changing_its_source(tmp_path, out, stock):
    sources = [
        write_v2(tmp_path / "a", (0,), "v2.0", "mpeg4", names=[NAMES]),
        write_v2(tmp_path / "b", (1, 4), "v2.1", "libx264", names={"motors": NAMES}, change=by_hand),
        write_v2(tmp_path / "c", (2,), "v2.1", "libvpx-vp9", names={"lift": 1, "gripper": 2, "pan": 0}),
    ]
    before = [contents(source) for source in sources]
    assert [proctor.verify_dataset(source, decode=True).errors for source in sources] == [()] * 3
    notes = said(proctor.merge_datasets(sources, out).notes)
    assert "Episodes 1,4: timestamp is not frame_index / 10" in notes
    assert "ran at 9 rows a second" in notes
    assert "Closed the gaps" in notes
    assert_holds(dataset := stock(out), [0, 1, 4, 2])
    assert dataset.meta.features["action"]["names"] == NAMES
    assert dataset.meta.stats[CAMERA]["mean"].tolist() == [[[0.5]]] * 3
    assert [contents(source) for source in sources] == before


def test_every_tool_takes_v2(old, tmp_path):
    assert proctor.verify_dataset(old).warnings == ()
    assert proctor.audit_dataset(old).verdict == "unrelated"
    assert [clips.instruction for clips in read_clips(open_dataset(old))] == [TASKS[0], TASKS[2], TASKS[0]]
    assert proctor.export_hdf5(old, tmp_path / "hdf5").frames == 3 * ROWS
    (sheet := tmp_path / "sheet.csv").write_text("episode,instruction\n1,Wave.\n")
    proctor.relabel_dataset(old, tmp_path / "relabelled", sheet=sheet)
    assert open_dataset(tmp_path / "relabelled").tasks == [TASKS[0], "Wave."]
    assert proctor.trim_dataset(old, tmp_path / "trimmed", threshold=1).episodes == 3
    assert not proctor.verify_dataset(tmp_path / "trimmed").errors
    assert not list((tmp_path / "trimmed").glob("meta/*.jsonl"))


def test_v2_keeps_its_episode_numbers_when_some_are_deleted(tmp_path, out):
    root = write_v2(tmp_path / "old", (0, 2, 5))
    edit_json(root / layout.INFO, lambda info: info.update(total_episodes=6))
    found = proctor.verify_dataset(root)
    assert (found.episodes, found.errors, len(found.warnings)) == (3, (), 2)
    with pytest.raises(proctor.ProctorError, match="has no episode 1"):
        proctor.merge_datasets([root], out, drop=[1])
    with pytest.raises(proctor.ProctorError, match="skips some episode numbers"):
        trainable(open_dataset(root), out, quietly)
    proctor.merge_datasets([root], out, episodes="1-5")
    assert pq.read_table(out / layout.listing_path(0))["source_episode"].to_pylist() == [2, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change": by_hand, "frames": ROWS + 3}, "timestamp is not"),
        ({"change": lambda rows: rows.update(frame_index=[0, 1, 2, 4, 5, 6, 7, 8])}, "rows are missing"),
        ({"change": lambda rows: rows.update(task_index=[3] * ROWS)}, "not in meta/tasks.jsonl"),
        ({"change": lambda rows: rows.update(frame_index=["a"] * ROWS)}, "not one number"),
        ({"change": lambda rows: rows.pop("action")}, "lacks the column action"),
    ],
)
def test_v2_whose_rows_cannot_be_paired_is_refused(tmp_path, out, options, message):
    root = write_v2(tmp_path / "old", (0,), **options)
    assert message in said(proctor.verify_dataset(root).errors)
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.merge_datasets([root], out)


def test_v2s_lists_as_editors_save_them(old, copy):
    path = (root := copy(old)) / "meta/episodes.jsonl"
    lines = path.read_text().splitlines()
    path.write_text("\r\n".join(["", *reversed(lines), lines[0], " "]), encoding="utf-8-sig")
    assert list(open_dataset(root).episodes()) == list(open_dataset(old).episodes())
    assert fingerprint(root) != fingerprint(old)
    path.write_text(f"{lines[0]}\n{lines[1][:-5]}")
    assert "line 2 of meta/episodes.jsonl" in said(proctor.verify_dataset(root).errors)


def test_groots_annotations_keep_their_words(tmp_path, out):
    key = "annotation.human.validity"
    feature = {key: {"dtype": "int64", "shape": [1]}}
    root = write_v2(tmp_path / "old", (1,), change=lambda rows: rows.update({key: [1] * ROWS}), **feature)
    proctor.merge_datasets([root], out)
    tasks = open_dataset(out).tasks
    assert (tasks[column(out, "task_index")[0]], tasks[column(out, key)[0]]) == ("Drop it.", "valid")


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.text("ab. 1", max_size=4), min_size=2, max_size=6, unique=True), st.integers(0, 6))
def test_joint_names_read_alike_however_they_are_nested(names, cut):
    halves = names[:cut], names[cut:]
    by_place = dict(sorted((name, place) for place, name in enumerate(names)))
    for stored in (names, [names], halves, {"motors": names}, dict(zip("lr", halves, strict=True)), by_place):
        assert Feature(dtype="float32", shape=(len(names),), names=stored).labels == names


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([NAMES], [NAMES[::-1]]),
        ({"left": ["a"], "right": ["a", "b"]}, {"right": ["a"], "left": ["a", "b"]}),
        (["arm", "gripper"], ["gripper", "arm"]),
        (NAMES, None),
    ],
)
def test_joints_that_may_be_in_another_order_do_not_merge(new, tmp_path, out, first, second):
    for name, names in {"a": first, "b": second}.items():
        root = shutil.copytree(new, tmp_path / name)
        edit_json(
            root / layout.INFO, lambda info, names=names: info["features"]["action"].update(names=names)
        )
    with pytest.raises(proctor.ProctorError, match="differs from"):
        proctor.merge_datasets([tmp_path / "a", tmp_path / "b"], out)


def test_unnamed_joints_merge_with_a_warning(tmp_path, out):
    sources = [write_v2(tmp_path / "a", (0,), names=None), write_v2(tmp_path / "b", (1,), names=["state"])]
    edit_json(sources[1] / layout.INFO, lambda info: info["features"]["action"].update(dtype="float64"))
    assert "their order could not be compared" in said(proctor.merge_datasets(sources, out).notes)
    assert pq.read_schema(out / layout.data_path(0)).field("action").type == pa.list_(pa.float64(), 3)


@pytest.mark.slow
def test_openpis_keys_are_kept_by_the_tools_and_renamed_for_lerobot(old, tmp_path, out, stock):
    short = write_v2(tmp_path / "short", frames=ROWS - 1, **OPENPI)
    assert "dataset trim" in said(proctor.verify_dataset(short).errors)
    assert proctor.trim_dataset(short, tmp_path / "trimmed").frames == 2 * (ROWS - 1)
    assert not proctor.verify_dataset(tmp_path / "trimmed").errors
    assert open_dataset(tmp_path / "trimmed").info.joint_keys == ["state", "actions"]
    assert proctor.export_hdf5(tmp_path / "trimmed", tmp_path / "hdf5").episodes == 2
    assert read_clips(open_dataset(tmp_path / "trimmed"))[1].joints.sent[0].tolist() == [2, 2, 2]

    theirs = write_v2(tmp_path / "theirs", (0, 1), **OPENPI | {"camera": "wrist"})
    assert_holds(stock(trainable(open_dataset(theirs), out, quietly).root), [0, 1])
    assert "Renamed state to observation.state" in said(
        proctor.merge_datasets([theirs, old], tmp_path / "m").notes
    )
    assert_holds(stock(tmp_path / "m"), [0, 1, 0, 1, 2])


@pytest.mark.slow
def test_v2_with_its_pictures_in_the_rows_as_openpi_publishes_libero(tmp_path, out, stock):
    def add_pictures(rows):
        ids = (frame_id(rows["episode_index"][0], tick, "wrist") for tick in range(ROWS))
        rows["image"] = [{"bytes": as_jpeg(picture(n, SPEC.cameras["wrist"])), "path": "a.jpg"} for n in ids]

    root = write_v2(tmp_path / "old", version="v2.0", change=add_pictures, **OPENPI)
    edit_json(root / layout.INFO, lambda info: info["features"]["image"].update(dtype="image"))
    shutil.rmtree(root / "videos")
    assert not proctor.verify_dataset(root, decode=True).errors
    converted = trainable(open_dataset(root), out, quietly)
    assert_holds(stock(converted.root), [0, 1], "observation.images.image")


def add_apple_doubles(root):
    for path in list(root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7Mac OS X")


def put_tasks_in_a_column(root):
    pd.read_parquet(root / layout.TASKS).reset_index().to_parquet(root / layout.TASKS)


def misdeclare_the_size(root):
    edit_json(root / layout.INFO, lambda info: info["features"][CAMERA].update(shape=[480, 640, 3]))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (add_apple_doubles, "Hidden files"),
        (put_tasks_in_a_column, "in a column"),
        (misdeclare_the_size, "is 64x64, and meta/info.json says 640x480"),
        (lambda root: (root / layout.STATS).unlink(), "nothing to normalise action"),
    ],
)
def test_what_a_copy_mends_is_a_warning(new, copy, out, change, warning):
    change(root := copy(new))
    found = proctor.verify_dataset(root)
    assert (found.errors, warning in said(found.warnings)) == ((), True)
    for mended in (
        trainable(open_dataset(root), out, quietly),
        open_dataset(proctor.merge_datasets([root], f"{out}2").path),
    ):
        assert is_trainable(mended)
        assert (mended.info.features, mended.tasks) == (open_dataset(new).info.features, [TASKS[0], TASKS[2]])
        assert not mended.root.joinpath("meta/._info.json").exists()


def test_a_copy_for_training_is_made_once_for_each_source(old, new, copy, out):
    assert trainable(open_dataset(new), out, quietly).root == new
    made = []
    for source in (old, old, write_v2(out.with_name("other"), (0,))):
        assert trainable(open_dataset(source), out, made.append).root == out
    assert [progress.total for progress in made] == [3, 3, 3, 1]


def test_metadata_that_lerobot_passes_over_is_passed_over(new, copy):
    odd = {"codebase_version": "v3.1", "splits": {"train": [0, 3]}, "storage_format": "lerobot"}
    edit_json((root := copy(new)) / layout.INFO, lambda info: info.update(odd))
    listing = root / layout.listing_path(0)
    pq.write_table(pq.read_table(listing).drop_columns(["tasks"]), listing)
    found = proctor.verify_dataset(root)
    assert (found.errors, found.warnings) == ((), ())


def test_measured_timestamps_are_a_warning_where_no_video_is_looked_up_by_them(new, copy):
    edit_table((root := copy(new)) / layout.data_path(0), lambda rows: rows[3].update(timestamp=0.31))
    edit_json(root / layout.INFO, lambda info: info["features"].pop(CAMERA))
    found = proctor.verify_dataset(root)
    assert (found.errors, [warning.episodes for warning in found.warnings]) == ((), [(0,)])


def test_rollouts_in_which_nothing_happens_are_warned_of(tmp_path):
    jitter = np.random.default_rng(0).normal(50, 0.02, (ROWS, 3)).tolist()
    root = write_v2(
        tmp_path / "still", change=lambda rows: rows.update({layout.STATE: jitter, "action": jitter})
    )
    assert "Episodes 0-1: the arm never moves" in said(proctor.verify_dataset(root).warnings)


def test_interventions_survive_a_merge_with_demonstrations(new, tmp_path, out):
    marks, feature = [False] * 5 + [True] * 3, {"dtype": "bool", "shape": [1], "names": None}
    taken = write_v2(
        tmp_path / "t", (0,), change=lambda rows: rows.update(intervention=marks), intervention=feature
    )
    assert "now true, as for demonstrations" in said(
        proctor.merge_datasets([new, taken], tmp_path / "both").notes
    )
    proctor.merge_datasets([tmp_path / "both", taken], out)
    assert column(out, "intervention") == [True] * 3 * ROWS + marks * 2
    assert [each.listed["has_intervention"] for each in open_dataset(out).episodes()] == [False] * 3 + [
        True
    ] * 2


def test_the_tools_honour_what_review_decided(old, copy, tmp_path, out):
    dataset = open_dataset(root := copy(old))
    decide(dataset, 0, "drop", "review")
    decide(dataset, 2, "prompt", "review", prompt="Wave.")
    assert "Left out episode 0" in said(proctor.export_hdf5(root, tmp_path / "hdf5").notes)
    assert sorted(path.name for path in (tmp_path / "hdf5").iterdir()) == ["episode_1.hdf5", "episode_2.hdf5"]
    proctor.trim_dataset(root, tmp_path / "trimmed", threshold=1, keep=0)
    assert read_decisions(open_dataset(tmp_path / "trimmed")).dropped == {0}
    for source in (root, tmp_path / "trimmed"):
        assert "Left out episode 0" in said(proctor.merge_datasets([source], out / source.name).notes)
        clean = open_dataset(out / source.name)
        kept = [(numbers(rows, "action")[-1, 0], clean.instructions(rows)[0]) for _, rows in clean.read()]
        assert kept == [(72, "Drop it."), (73, "Wave.")]
        assert not read_decisions(clean).dropped


def test_a_hub_id_is_downloaded_and_a_path_never_is(old, tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))
    files = {
        path.relative_to(old).as_posix(): path.read_bytes() for path in old.rglob("*.*") if path.is_file()
    }
    with hub_on_loopback(tmp_path, monkeypatch, "lab/cups", files) as requests:
        for local in ("./lab/cups", tmp_path / "lab/cups", "lab/cups/more"):
            with pytest.raises(proctor.ProctorError, match="not a LeRobot dataset"):
                open_dataset(local)
        assert not requests
        assert proctor.merge_datasets(["lab/cups"], out).frames == 3 * ROWS
        dataset = open_dataset("https://huggingface.co/datasets/lab/cups")
        assert (dataset.name, dataset.hub_id) == ("cups", "lab/cups")
        assert fingerprint(dataset.root) == fingerprint(old)
        for absent in ("lab/mugs", "lab/cups@v9"):
            with pytest.raises(proctor.ProctorError, match="Hub did not give"):
                open_dataset(absent)
        shutil.copytree(old, tmp_path / "lerobot/lab/cups")
        assert open_dataset("lab/cups").root == tmp_path / "lerobot/lab/cups"
    assert set(requests) <= {"GET", "HEAD"}
