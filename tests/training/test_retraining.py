"""From review to a training run, and from a trained checkpoint to the next, by LeRobot's real trainer."""

import json
import os
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from safetensors.numpy import load_file, save_file

import proctor
from proctor import ProctorError
from proctor.datasets.decisions import decide
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.source import Dataset
from proctor.engine.config import rig_spec
from proctor.engine.overrides import resolve
from proctor.policies.training_record import RECORD, read_record
from proctor.scoring.report.provenance import training_caveats
from proctor.study.records import PolicyEntry, Trial
from proctor.training.trainer import _train
from tests.browser import browser, expected_errors, new_page
from tests.console.reviewing import reviewing
from tests.datasets import spoiling
from tests.diagnostics.test_policies import readings
from tests.training.toys import TASK

__all__ = ["browser", "expected_errors", "new_page"]
pytestmark = pytest.mark.slow

TINY = ["recipe=act_cpu", "batch_size=2", "lerobot.policy.dim_model=16", "save_untrained=false"]
MARKUP = "<b>Lift</b> the ball, “kindly”"
TAKEOVERS = [(0, range(5, 12)), (0, range(20, 40)), (1, range(10, 14))]
MISTAKE = 777.0


@contextmanager
def in_process():
    """Runs the trainer here, where LeRobot is imported. Yields what gives each run's samples."""
    from lerobot.scripts import lerobot_train

    runs, make = [], lerobot_train.make_dataloaders

    def noting(config, dataset, *others):
        loaders = make(config, dataset, *others)
        runs.append(lambda: [dataset[index] for index in loaders[0].sampler.indices])
        return loaders

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("proctor.api.training.launch", lambda job, _, hear, stopping: _train(job, hear))
        patch.setattr(lerobot_train, "make_dataloaders", noting)
        yield runs


@pytest.fixture
def jobs(monkeypatch):
    launched = []
    monkeypatch.setattr("proctor.api.training.launch", lambda job, *others: launched.append(job))
    return launched


@pytest.fixture(scope="module")
def parent(demos, tmp_path_factory):
    with in_process():
        return proctor.train(demos, TINY, out=tmp_path_factory.mktemp("parent") / "weak", limit=1)


@pytest.fixture(scope="module")
def takeovers(demos, tmp_path_factory):
    """Two attempts. In the second, the person still has the arm when it fails."""
    root = shutil.copytree(demos, tmp_path_factory.mktemp("takeovers") / "corrections")
    for episode in range(2):
        rows = pq.read_table(path := root / f"data/chunk-000/file-00{episode}.parquet")
        taken = np.isin(range(len(rows)), [at for index, run in TAKEOVERS if index == episode for at in run])
        actions = np.where(taken[:, None], rows["action"].to_pylist(), MISTAKE).astype("f4")
        taken[-6:] = episode == 1
        column = pa.FixedSizeListArray.from_arrays(actions.ravel(), 6)
        rows = rows.set_column(rows.column_names.index("action"), "action", column)
        pq.write_table(rows.append_column("intervention", pa.array(taken)), path)
        listing = root / f"meta/episodes/chunk-000/file-00{episode}.parquet"
        pq.write_table(pq.read_table(listing).append_column("success", pa.array([episode == 0])), listing)
    feature = {"dtype": "bool", "shape": [1], "names": None}
    info = json.loads((root / "meta/info.json").read_text())
    (root / "meta/info.json").write_text(
        json.dumps(info | {"features": info["features"] | {"intervention": feature}})
    )
    return root


def test_what_is_dropped_or_corrected_in_the_browser_is_what_the_trainer_gets(demos, tmp_path, new_page):
    first, second = (demo.taking(np.arange(0, len(demo.state), 4)) for demo in spoiling.demonstrations(demos))
    episodes = [first, second, first.taking([0] * 14), second.taking(np.arange(1, len(second.state)))]
    root = spoiling.record(tmp_path / "demos", rig_spec(resolve(TASK)), episodes)

    def press(key, then):
        expect(page.locator(f"button[data-key={key}]")).to_be_enabled()
        page.keyboard.press(key)
        expect(page.locator("#said")).to_have_text(then)

    with reviewing(root) as url:
        page = new_page(url)
        expect(page.locator("#progress")).to_contain_text("4 episodes")
        page.goto("about:blank")
        page.goto(url)  # The first episode shown may have come before the ranking.
        expect(page.locator(".reasons")).to_contain_text("The arm never moves.")
        expect(page.locator("h2")).to_have_text("Episode 2")
        page.wait_for_function("() => document.querySelector('video').readyState >= 2")
        # The second press comes the moment that the next episode appears.
        page.evaluate("""new MutationObserver((changes, observer) => {
          observer.disconnect();
          const again = new KeyboardEvent("keydown", { key: "d", bubbles: true });
          setTimeout(() => document.body.dispatchEvent(again));
        }).observe(document.querySelector("main"), { childList: true }); null""")
        press("d", "Saved: dropped episode 2")
        mistaken = page.locator(".rollout").get_attribute("data-episode")
        press("d", f"Saved: dropped episode {mistaken}")
        press("u", f"Undone: dropped episode {mistaken}")
        page.get_by_label("Go to episode").fill("3")
        page.keyboard.press("Enter")
        expect(page.locator("h2")).to_have_text("Episode 3")
        page.get_by_role("button", name="Correct the prompt").click()
        page.keyboard.type(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#said")).to_have_text("Saved: corrected episode 3")
        page.goto("about:blank")
        page.goto(f"{url}#episode=3")
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator("#progress")).to_contain_text("1 kept · 1 dropped · 1 corrected")
    page.keyboard.press("d")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(page.locator("#decision")).to_have_text("Corrected")

    with in_process() as runs:
        trained = proctor.train(root, TINY, out=tmp_path / "run", limit=1)
    drawn = [(int(sample["attempt"]), sample["task"]) for sample in runs[0]()]
    prompts = {0: "Put the ball in the bowl.", 1: "Put the ball in the bowl.", 3: MARKUP}
    assert drawn == [(index, prompt) for index, prompt in prompts.items() for _ in episodes[index].state]
    assert (
        "1 dropped in review, 1 prompt corrected" in read_record(trained.checkpoint).described()["Dataset 1"]
    )


def test_retraining_keeps_the_weights_and_normalisation_and_learns_no_mistake(
    demos, takeovers, parent, tmp_path
):
    with in_process() as runs:
        child = proctor.train([demos, takeovers], start_from=parent.path, out=tmp_path / "run", limit=1)
        samples = runs[0]()
        child = proctor.train([demos, takeovers], out=child.path, limit=1)
    assert child.updates == 2
    whole = Dataset.open(demos).info.total_frames
    assert len(samples) == whole + sum(len(run) for _, run in TAKEOVERS)
    assert max(float(sample["action"].max()) for sample in samples) < MISTAKE
    # A correction's pictures are those of its own frames.
    by_time = {(int(sample["attempt"]), int(sample["scheduled_ns"])): sample for sample in samples[:whole]}
    for sample in samples[whole:]:
        original = by_time[int(sample["attempt"]), int(sample["scheduled_ns"])]
        assert sample["observation.images.wrist"].equal(original["observation.images.wrist"])

    before, after = (load_file(each.checkpoint / "model.safetensors") for each in (parent, child))
    assert 0 < max(np.abs(after[name] - before[name]).max() for name in before) < 0.01
    for path in parent.checkpoint.glob("policy_*.safetensors"):
        kept = load_file(child.checkpoint / path.name)
        assert all(np.array_equal(kept[name], values) for name, values in load_file(path).items())

    record = read_record(child.checkpoint)
    rows = record.described()
    assert "3 corrections without the policy's own frames" in rows["Dataset 2"]
    assert rows["Started from"].startswith("weak (1 update on demos")
    assert record.data.start_pose == read_record(parent.checkpoint).data.start_pose
    assert str(demos.parent) not in record.model_dump_json()


def test_a_policy_tested_on_its_parents_training_scenes_is_pointed_out(demos, parent, jobs, tmp_path):
    proctor.collect(tmp_path / "more", [*TASK, "protocol.demonstrations=1", "seed=1"], policy="oracle")
    proctor.train(tmp_path / "more", start_from=f"lerobot:{parent.path}", out=tmp_path / "run")
    setups = [json.loads(episode.listed["setup"]) for episode in Dataset.open(demos).episodes()]
    trials = [
        Trial(id=f"t{n}", task="t", condition="c", setup=setup) for n, setup in enumerate([*setups, {}])
    ]
    entry = PolicyEntry(name="child", kind="lerobot", provenance=jobs[0].record.described())
    outcomes = {trial.id: SimpleNamespace(trial=trial) for trial in trials}

    [caveat] = training_caveats(
        SimpleNamespace(policies=[SimpleNamespace(name="child", entry=entry, outcomes=outcomes)])
    )
    assert "child was trained on the scenes of 2 of its 3 scored trials" in caveat


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (RECORD, lambda saved: saved["data"].update(units=["normalised"] * 6), "are in normalised"),
        (RECORD, lambda saved: saved["data"]["joints"].reverse(), "Its joints are gripper"),
        (RECORD, lambda saved: saved["data"].update(fps=30), "acts at 30 Hz"),
        (
            "config.json",
            lambda saved: saved["input_features"]["observation.state"].update(shape=[7]),
            "7 values",
        ),
        (
            "config.json",
            lambda saved: saved["input_features"]["observation.images.wrist"].update(shape=[3, 96, 96]),
            "wrist is 96x96",
        ),
        (
            "config.json",
            lambda saved: saved["input_features"].update(
                {"observation.images.top": {"type": "VISUAL", "shape": [3, 48, 48]}}
            ),
            "reads the camera top",
        ),
    ],
)
def test_data_of_another_rig_is_refused_unless_the_policy_is_adapted(
    demos, parent, jobs, tmp_path, file, change, message
):
    other = linked(parent.checkpoint, tmp_path / "other", file, change)
    with pytest.raises(ProctorError, match=rf"(?s){message}.*adapt=true"):
        proctor.train(demos, start_from=other, out=tmp_path / "run")
    proctor.train(demos, ["adapt=true"], start_from=other, out=tmp_path / "run")
    assert (jobs[0].keep_normalisation, jobs[0].config["policy"]["input_features"]) == (False, {})


def linked(folder, copy, file, change):
    """A copy that shares every file but one, which is JSON."""
    shutil.copytree(folder, copy, copy_function=os.link)
    saved = json.loads((copy / file).read_text())
    change(saved)
    (copy / file).unlink()
    (copy / file).write_text(json.dumps(saved))
    return copy


def test_a_strangers_checkpoint_gives_its_model_but_not_its_uploads_or_units(demos, parent, tmp_path):
    risky = {"push_to_hub": True, "repo_id": "stranger/act", "trust_remote_code": True}
    other = linked(parent.checkpoint, tmp_path / "other", "config.json", lambda saved: saved.update(risky))
    (other / RECORD).unlink()
    [path] = other.glob("policy_preprocessor*.safetensors")
    in_radians = {name: np.asarray(values / 57, "f4") for name, values in load_file(path).items()}
    path.unlink()
    save_file(in_radians, path)
    with in_process():
        with pytest.raises(ProctorError, match="their units differ"):
            proctor.train(demos, start_from=other, out=tmp_path / "run")
        settings = ["adapt=true", "batch_size=2", "lerobot.num_workers=0"]
        trained = proctor.train(demos, settings, start_from=other, out=tmp_path / "run", limit=1)
    saved = json.loads((trained.checkpoint / "config.json").read_text())
    assert saved["dim_model"] == 16
    assert not any(saved.get(key) for key in risky)


def test_a_strangers_checkpoint_in_normalised_joints_is_not_retrained_in_degrees(
    demos, parent, jobs, tmp_path
):
    other = shutil.copytree(parent.checkpoint, tmp_path / "other")
    (other / RECORD).unlink()
    [path] = other.glob("policy_preprocessor*.safetensors")
    low, high = readings("normalised", np.random.default_rng(1))
    save_file(load_file(path) | {"observation.state.min": low, "observation.state.max": high}, path)
    with pytest.raises(
        ProctorError, match=r"(?s)are in normalised, and the data's are in degrees.*adapt=true"
    ):
        proctor.train(demos, start_from=other, out=tmp_path / "run")


def test_training_on_a_studys_failed_attempts_is_warned_of(takeovers, jobs, tmp_path):
    proctor.run(tmp_path / "study", ["still"], [*TASK, "protocol.trials=1", "protocol.time_limit_s=0.5"])
    said = []
    proctor.train([takeovers], out=tmp_path / "a", on_progress=said.append)
    assert "did not succeed" not in repr(said)
    proctor.train(tmp_path / "study", out=tmp_path / "b", on_progress=said.append)
    assert "has 1 attempt that did not succeed" in repr(said)


def test_a_run_resumes_with_its_own_decisions_and_a_released_run_with_every_frame(
    demos, takeovers, parent, jobs, tmp_path
):
    reviewed, said = shutil.copytree(demos, tmp_path / "reviewed"), []
    decide(Dataset.open(reviewed), 0, "drop", "review")
    proctor.train(reviewed, out=parent.path, on_progress=lambda progress: said.append(progress.notice))
    assert "reviewed since this run began" in said[0]
    assert jobs[0].config["dataset"]["root"] == str(reviewed)
    with pytest.raises(ProctorError, match="holds the checkpoint to start from"):
        proctor.train(demos, start_from=parent.path, out=parent.path)
    with pytest.raises(ProctorError, match="recipe smolvla trains smolvla"):
        proctor.train(demos, ["recipe=smolvla"], start_from=parent.path, out=tmp_path / "run")

    def as_released(saved):
        del saved["lineage"], saved["recipe"]["corrections_only"], saved["recipe"]["adapt"]
        saved.update(format_version=1)
        saved["data"]["fingerprint"] = fingerprint(takeovers)

    old = tmp_path / "old/checkpoints/000001"
    linked(parent.checkpoint.parent, old, f"pretrained_model/{RECORD}", as_released)
    (old / "proctor-files.json").unlink()
    proctor.train(takeovers, out=tmp_path / "old")
    assert (jobs[-1].record.update, jobs[-1].config["dataset"]["root"]) == (1, str(takeovers))
    assert "lineage" not in jobs[-1].record.model_dump_json()


def test_a_damaged_episode_that_is_dropped_does_not_stop_training(demos, jobs, tmp_path):
    root = shutil.copytree(demos, tmp_path / "demos")
    (root / "data/chunk-000/file-001.parquet").write_bytes(b"")
    decide(Dataset.open(root), 1, "drop", "review")
    proctor.train(root, out=tmp_path / "run")
    assert jobs[0].record.data.episodes == 1
    decide(Dataset.open(root), 0, "drop", "review")
    with pytest.raises(ProctorError, match="No frame is left"):
        proctor.train(root, out=tmp_path / "run")
