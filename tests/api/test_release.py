"""Exporting an arm's study as a dataset, and importing that again."""

import html
import io
import re
import shutil
import zlib

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

import proctor
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import Amendment, Label, PolicyEntry, Trial, Verdict, Void
from proctor.study.release import Anonymiser
from proctor.study.review import rescore
from tests.console.label import studies
from tests.console.label.test_datasets import numbers_in
from tests.datasets.recordings import contents, frame_id, instruction_of
from tests.datasets.tools import makers
from tests.scoring.test_stopped_studies import findings, mostly, never, stopped

PRIVATE = ("Xiomara", "Quillfeather", "sk-7Hq2Zt9", "Private Disk", "ttyACM7", "intranet", "operator thought")
CHECKPOINT = "/mnt/Private Disk/xiomara/sock/checkpoints/020000/pretrained_model"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A finished blind study with a rater, a void, and private words wherever a study can hold them."""
    config = {"path": CHECKPOINT, "api_key": "sk-7Hq2Zt9", "url": "ws://intranet:8000"}
    provenance = {
        "Dataset": "xiomara/socks",
        "Folder": "/mnt/Private Disk/socks",
        "Log": "see http://intranet/1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            studies, "PolicyEntry", lambda **f: PolicyEntry(**f, config=config, provenance=provenance)
        )
        patch.setattr(
            studies, "Manifest", lambda **f: Manifest(**f, plan_notes=("Read /srv/intranet/a.csv.",))
        )
        made = studies.filmed_study(tmp_path_factory.mktemp("release") / "Quillfeather's study")
    with made.writing() as store, store.transaction():
        store.add(2, Void(cause="fault", reason="/dev/ttyACM7 is gone"))
        store.add(
            store.start_attempt("zebra", "t1"),
            Verdict(success=True, author="Xiomara.csv", author_kind="person"),
        )
        store.add_amendment(Amendment(kind="unblind", reason="Xiomara asked."))
        for rater, mode in (("Xiomara", "drop"), ("Quillfeather", "drop")):
            label = Label(failure_mode=mode, author=rater, author_kind="person", role="rating", note=rater)
            store.add(6, label)
        rescore(store, [6], "Xiomara")
    return made


@pytest.fixture(scope="module")
def released(study):
    before = contents(study.root)
    written = proctor.export(study.root, study.root.with_name("socks"))
    assert contents(study.root) == before
    return written


def episodes(folder):
    return pd.concat(map(pd.read_parquet, sorted(folder.glob("meta/episodes/*/*.parquet"))))


def every_byte(path):
    """A file as it is, and whatever it holds compressed."""
    data = path.read_bytes()
    yield data
    if path.suffix == ".parquet":
        yield repr(pq.read_table(io.BytesIO(data)).to_pydict()).encode()
    for stream in re.findall(rb"stream\n(.*?)endstream", data, re.DOTALL) if path.suffix == ".pdf" else ():
        yield zlib.decompressobj().decompress(stream) if stream[:1] == b"x" else stream


def same_report(first, second):
    ours, theirs = proctor.load_study(first), proctor.load_study(second)
    assert ours.summary().equals(theirs.summary())
    assert ours.comparisons().equals(theirs.comparisons())
    kept = ours.results().columns.difference(["episode_index", "note"])
    assert ours.results()[kept].equals(theirs.results()[kept])


@pytest.mark.slow
def test_each_episode_has_its_own_video_and_the_result_that_counts(released):
    listed = episodes(released.path)
    assert listed[["policy", "trial", "success", "progress", "failure_mode"]].to_numpy().tolist() == [
        ["zebra", "t0", False, 0, "drift"],
        ["zebra", "t2", False, 0, ""],
        ["zebra", "t3", True, 1, ""],
        ["quokka", "t0", False, 0, "drift"],
        ["quokka", "t1", False, 0, "drop"],
        ["quokka", "t2", True, 1, ""],
        ["quokka", "t3", False, 0, "other"],
    ]
    assert released.notes == (
        "Left out 1 episode with no result that counts.",
        "The report also counts 1 result with no episode.",
    )
    video = released.path / "videos/observation.images.wrist/chunk-000/file-001.mp4"
    assert numbers_in(video) == [frame_id(3, tick, "wrist") for tick in range(studies.FRAMES)]
    assert not proctor.verify_dataset(released.path).errors
    links = set(re.findall(r'"\./([^"]*\.mp4)"', (released.path / "report/index.html").read_text()))
    assert {(released.path / "report" / link).resolve() for link in links} == {*released.path.rglob("*.mp4")}


@pytest.mark.slow
def test_no_file_holds_a_name_a_path_or_a_key(study, released):
    stored = (study.root / "study.sqlite").read_bytes()
    assert all(word.encode() in stored for word in PRIVATE)
    words = [word.lower() for word in (*PRIVATE, "operator-1", str(study.root.parent))]
    for path in filter(lambda path: path.is_file(), released.path.rglob("*")):
        for data in every_byte(path):
            found = [word for word in words if word.encode() in data.lower() or word in path.name.lower()]
            assert not found, path


@pytest.mark.slow
def test_the_card_has_the_hubs_metadata_and_the_results(released):
    _, metadata, text = (released.path / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(metadata)["configs"] == [
        {"config_name": "default", "data_files": "data/*/*.parquet"}
    ]
    assert "**Policies:** zebra, quokka" in text
    assert re.search(r"\| zebra \| OOD \| 1/2 \|", text)


@pytest.mark.slow
def test_importing_a_release_gives_the_same_report(study, released, tmp_path):
    summary = proctor.import_results(tmp_path / "copy", released.path)
    assert (summary.results, summary.rollouts) == (8, 7)
    same_report(study.root, tmp_path / "copy")
    page = html.unescape((released.path / "report/index.html").read_text())
    conclusions = proctor.report(tmp_path / "copy").headline.conclusions
    assert not [line for line in conclusions if "Missing" in line]
    assert "Re-scored with the opposite outcome: 1 attempt." in conclusions
    assert all(line in page for line in conclusions if "Judged" in line or "Re-scored" in line)
    with studies.labelling(Study.open(tmp_path / "copy")) as raters:
        assert len(raters.look("a", ("quokka", "t0"))["joints"][0]["measured"]) == studies.FRAMES
    with pytest.raises(proctor.ProctorError, match="is one already"):
        proctor.import_results(tmp_path / "copy", released.path)


def test_the_settings_keep_the_design_and_lose_the_machine(tmp_path):
    config = {
        "protocol": {"name": "sheet", "time_limit_s": 60, "mesh": "/mnt/Private Disk/sock.stl"},
        "rig": {"name": "so101", "spec": {"fps": 30}, "arm": {"port": "/dev/ttyACM7"}},
        "judge": {"api_key": "sk-7Hq2Zt9", "base_url": "http://intranet/v1"},
        "runtime": {"host": "intranet"},
    }
    made = Study.create(tmp_path, Manifest(origin="planned", config=config, report=studies.BARE))
    assert Anonymiser(made, made.snapshot()).manifest.config == {
        "protocol": {"name": "sheet", "time_limit_s": 60, "mesh": "sock.stl"},
        "rig": {"name": "so101", "spec": {"fps": 30}},
        "judge": {},
    }


def test_no_path_or_address_stays_in_a_policys_name_or_a_factor(tmp_path):
    policies = [PolicyEntry(name=name, kind="imported") for name in (f"act/{CHECKPOINT}", "act/20000")]
    policies += [
        PolicyEntry(name=f"openpi-intranet-{port}", kind="openpi", config={"address": f"intranet:{port}"})
        for port in (8000, 8001)
    ]
    tags = {"dataset": "/mnt/Private Disk/eval_act", "side": "left/right/up"}
    trial = Trial(id="0", task="fold", condition="all", tags=tags)
    made = Study.create(tmp_path / "a", Manifest(origin="imported", report=studies.BARE), [trial], policies)
    Anonymiser(made, made.snapshot()).write(tmp_path / "copy", lambda _, recording: recording)
    copy = Study.open(tmp_path / "copy").snapshot()
    names = [policy.name for policy in copy.policies]
    assert names == ["act/sock/checkpoints/020000", "act/20000", "openpi", "openpi (4)"]
    assert copy.trials[0].tags == tags | {"dataset": "eval_act"}


def test_a_blind_study_is_refused(tmp_path):
    manifest = Manifest(origin="planned", judged_blind=True, report=studies.BARE)
    blind = Study.create(
        tmp_path / "study", manifest, studies.TRIALS, [PolicyEntry(name="a", kind="lerobot")]
    )
    with pytest.raises(proctor.ProctorError, match="is judged blind and is not finished"):
        proctor.export(blind.root, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_labels_of_imported_rollouts_get_back_out(tmp_path):
    rollouts, root = makers.record(tmp_path), tmp_path / "study"
    rows = "".join(f"{n},{score},Xiomara\n" for n, score in enumerate((1, 0.5, 0)))
    (tmp_path / "scores.csv").write_text(f"ep,score,operator\n{rows}")
    proctor.import_results(root, tmp_path / "scores.csv", rollouts, policy=CHECKPOINT, task="Fold")
    with studies.labelling(Study.open(root)) as raters:
        raters.say("Quillfeather", (CHECKPOINT, "fold-003"), "collision")
    shutil.rmtree(rollouts)
    folder = proctor.export(root, tmp_path / "out").path
    listed = episodes(folder)
    assert (list(listed.progress), list(listed.failure_mode)) == ([1, 0.5, 0, 0], ["", "", "", "collision"])
    assert (set(listed.policy), list(listed.length)) == ({"sock/checkpoints/020000"}, list(makers.LENGTHS))
    assert [tasks[0] for tasks in listed.tasks] == [instruction_of(episode) for episode in range(4)]
    assert not proctor.verify_dataset(folder).errors
    everything = b"".join(data for p in folder.rglob("*.*") if p.is_file() for data in every_byte(p)).lower()
    assert not [word for word in PRIVATE if word.lower().encode() in everything]
    proctor.import_results(tmp_path / "copy", folder)
    first, second = (
        proctor.load_study(path).summary().drop(columns="policy") for path in (root, tmp_path / "copy")
    )
    assert first[~first.task.str.startswith("operator")].equals(
        second[~second.task.str.startswith("operator")]
    )
    assert proctor.merge_datasets([tmp_path / "copy"], tmp_path / "good", successes=True).episodes == 1


@pytest.mark.slow
def test_a_study_that_stopped_early_keeps_its_conclusions(tmp_path):
    study = stopped(tmp_path / "study", {"/runs/old": never, "new": mostly}, overrun=2)
    Anonymiser(study, study.snapshot()).write(tmp_path / "copy", lambda _, recording: recording)
    copy = Study.open(tmp_path / "copy")
    assert len(copy.snapshot().saved) == len(study.snapshot().saved) > 0
    assert findings(copy) == findings(study).replace("/runs/old", "old")
