"""The review page's requests. tests/training/test_retraining.py uses the page in a browser."""

import io
import shutil
from contextlib import contextmanager
from pathlib import Path

import av
import httpx
import psutil
import pytest

import proctor
from proctor import ProctorError
from proctor.datasets.decisions import LOG, DecisionLog, decide, read_decisions
from proctor.datasets.tools.source import Dataset
from tests.console.label.studies import filmed_study
from tests.console.programs import serving
from tests.console.reviewing import reviewing
from tests.datasets.recordings import frame_id, instruction_of, number_in
from tests.datasets.tools.makers import CUTS, LENGTHS, record
from tests.waiting import PATIENCE_S, until


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """Its episodes share their files, and some do not start at a keyframe."""
    folder = tmp_path_factory.mktemp("review")
    proctor.trim_dataset(record(folder), folder / "trimmed", threshold=2)
    return proctor.merge_datasets([folder / "trimmed"], folder / "packed").path


@pytest.fixture
def root(packed, tmp_path):
    return shutil.copytree(packed, tmp_path / "demos")


@contextmanager
def client_of(root):
    with reviewing(root) as url, httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE_S) as client:
        until(lambda: client.get("/queue").json()["complete"])
        yield client


def named(client, episode):
    listed = client.get("/queue", params={"order": "number"}).json()["listed"]
    return {"episode": episode, "digest": next(each["digest"] for each in listed if each["index"] == episode)}


def test_each_episode_is_shown_with_its_own_frames_and_no_others(root):
    with client_of(root) as client:
        for episode, (cut, length) in enumerate(zip(CUTS, LENGTHS, strict=True)):
            path = "/episodes/{episode}/{digest}".format(**named(client, episode))
            shown = client.get(path).json()
            assert shown["instructions"] == [instruction_of(episode)]
            assert shown["joints"][1]["measured"] == list(range(cut, length))
            with av.open(io.BytesIO(client.get(f"{path}/videos/1").content)) as video:
                pictures = [each.to_ndarray(format="rgb24") for each in video.decode(video=0)]
            assert [number_in(picture.transpose(2, 0, 1) / 255) for picture in pictures] == [
                frame_id(episode, tick, "wrist") for tick in range(cut, length)
            ]
        assert client.get(f"{path}/videos/2").status_code == 404


def test_a_request_sent_twice_acts_once_and_a_wrong_one_not_at_all(root):
    dataset = Dataset.open(root)
    decide(dataset, 3, "drop", "collect")
    with client_of(root) as client:
        assert client.get("/queue").json()["undo"] is None
        for action in ({"action": "prompt", "prompt": " Lift\n it "}, {"action": "drop"}):
            for _ in range(2):
                client.post("/decisions", json=named(client, 1) | action).raise_for_status()
        undo = {"decision": client.get("/queue").json()["undo"]}
        assert [client.post("/undo", json=undo).status_code for _ in range(2)] == [200, 400]
        for wrong in ({"episode": 2, "action": "drop"}, {"action": "prompt", "prompt": " "}):
            assert client.post("/decisions", json=named(client, 1) | wrong).status_code == 400
        assert [each["index"] for each in client.get("/queue?order=dropped").json()["listed"]] == [3]
        assert client.get("/queue?order=number&after=0").json()["episode"] == 2

    assert [each.action for each in DecisionLog(dataset).read()] == ["drop", "prompt", "drop", "undo"]
    assert (read_decisions(dataset).dropped, read_decisions(dataset).prompts) == ({3}, {1: "Lift\n it"})


def test_a_decision_that_cannot_be_written_is_reported(root, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    with client_of(root) as client:
        monkeypatch.setattr("os.fsync", full)
        refusal = client.post("/decisions", json=named(client, 1) | {"action": "drop"})
        assert "No space left" in refusal.json()["detail"]
        assert client.get("/queue").json()["dropped"] == 0


def test_a_blind_study_and_a_damaged_log_are_refused(root, tmp_path):
    study = filmed_study(tmp_path / "study")
    with study.writing() as store, store.transaction():
        store.add_policy(study.snapshot().policies[0].model_copy(update={"name": "not-yet-run"}))
    for folder in (study.root, study.root / "episodes"):
        with pytest.raises(ProctorError, match="still blind"), reviewing(folder):
            pass
    (root / LOG).write_text("episode,decision\n")
    with pytest.raises(ProctorError, match="Line 1"), reviewing(root):
        pass


def test_a_large_dataset_is_ranked_whole_after_pausing_for_the_page(root, monkeypatch):
    monkeypatch.setattr("proctor.console.review.service._MOST_TO_WAIT_FOR", 1)
    with reviewing(root) as url, httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE_S) as client:
        assert client.get("/episodes/{episode}/{digest}/videos/0".format(**named(client, 0))).is_success
        until(lambda: client.get("/queue").json()["complete"])
        assert client.get("/queue").json()["measured"] == len(LENGTHS)


@pytest.mark.slow
def test_an_episode_is_shown_without_the_half_second_that_pandas_takes_to_load(root):
    with (
        serving(root.parent, "review", root) as program,
        httpx.Client(base_url=program.url, trust_env=False, timeout=PATIENCE_S) as client,
    ):
        path = "/episodes/{episode}/{digest}".format(**named(client, 0))
        assert client.get(path).json()["instructions"] == [instruction_of(0)]
        assert client.get(f"{path}/videos/0").is_success
        loaded = {Path(each.path).parent.name for each in psutil.Process(program.process.pid).memory_maps()}
    assert "pyarrow" in loaded
    assert "tslibs" not in loaded  # The folder of pandas' compiled modules.
