"""A folder that is copied while in use has parts from different moments. Resuming it must harm nothing."""

import json
import random
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.collection.dataset import open_collection, read_plan
from proctor.core.utils import durable
from proctor.datasets import layout
from proctor.datasets.tools.source import Dataset
from proctor.datasets.tools.verify import verify
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.engine.repair import open_committer
from proctor.study.folder import Study
from proctor.study.trajectory import trace_path
from tests.engine import rigged
from tests.promises import dice
from tests.promises.commands import refused
from tests.promises.kinds import KINDS, Strict
from tests.promises.mishaps import contents, cut_short, make_newer

pytestmark = pytest.mark.slow

DATASET = [".commit", "data", "videos", "meta/episodes", layout.RECEIPTS, layout.TASKS, layout.DISTRIBUTIONS]
PARTS = {
    "pick_place": [
        "study.sqlite",
        ".staging",
        "traces",
        "episodes",
        *(f"episodes/{part}" for part in DATASET),
    ],
    "cityarena": ["study.sqlite", ".staging", "traces"],
    "collecting": [".staging", f"{layout.COLLECTION}/takes", *DATASET],
}
MIXTURES = 24
PAGE_BYTES = 4096


def across(*names):
    return pytest.mark.parametrize("name", names)


@pytest.fixture(scope="module")
def moments(begun, tmp_path_factory):
    """By name, copies of a folder after each rename of its last two attempts, and then at its end."""

    @cache
    def copies(name):
        folder, move = tmp_path_factory.mktemp("moments"), durable.move
        live, taken = shutil.copytree(begun(name), folder / "live"), []

        def move_and_copy(source, destination):
            move(source, destination)
            taken.append(shutil.copytree(live, folder / str(len(taken))))

        with patch.object(durable, "move", move_and_copy):
            assert KINDS[name].resume(live) == 0
        return [begun(name), *taken, live]

    return copies


def staged(copies, attempt):
    """The first moment at which the attempt is staged whole."""
    return next(copy for copy in copies if (copy / f".staging/{attempt}/outcome.json").exists())


def take_from(source, root, *parts):
    for part in parts:
        shutil.rmtree(root / part) if (root / part).is_dir() else (root / part).unlink(missing_ok=True)
        if (source / part).exists():
            (shutil.copytree if (source / part).is_dir() else shutil.copy)(source / part, root / part)


def check_mended(kind, root, words):
    """A run mends it by itself, says so, deletes no recording, and finishes."""
    saved, told = recordings(root), []
    assert kind.resume(root, on_progress=told.append) == 0
    assert re.search(f"(?s)^Mended .*{words}", told[0].notice)
    assert saved <= recordings(root)


def check_refused(kind, root, words):
    before = contents(root)
    with refused(words):
        kind.resume(root)
    assert contents(root) == before


@pytest.mark.parametrize(
    ("name", "newer", "older", "words"),
    [
        (
            "pick_place",
            ["episodes", "traces"],
            "study.sqlite",
            "episode of attempt 3.*Copy study.sqlite again",
        ),
        ("pick_place", ["traces"], "study.sqlite", "older than these.*attempt-000004.h5.*Copy it again"),
        ("cityarena", ["traces"], "study.sqlite", "older than these.*attempt-000004.h5.*Copy it again"),
        ("pick_place", ["study.sqlite"], "episodes", "lacks the episode of attempt 3"),
        ("pick_place", ["episodes/videos"], "study.sqlite", "files of later ones.*file-003.mp4"),
        ("collecting", ["data", "videos", "meta"], f"{layout.COLLECTION}/takes", "that episode 2 was kept"),
    ],
)
def test_parts_that_are_two_attempts_apart_are_refused_until_copied_again_or_repaired(
    name, kind, root, moments, newer, older, words
):
    first, *_, last = moments(name)
    take_from(last, root, *newer)
    take_from(first, root, older)
    check_refused(kind, root, f"{words}.*`proctor repair .*` sets 2 attempts aside")
    mended, saved = shutil.copytree(root, root.with_name("mended")), recordings(root)
    shutil.copytree(last, root, dirs_exist_ok=True)
    assert kind.resume(root) == 0

    assert proctor.repair(mended)
    assert not proctor.repair(mended)
    assert kind.resume(mended, limit=0) == 2
    assert saved <= recordings(mended)


@across("pick_place")
def test_a_backup_whose_store_is_one_attempt_ahead_of_its_episodes_resumes(
    name, kind, root, moments, cli_in_process
):
    copies = moments(name)
    take_from(copies[-1], root, "study.sqlite", "traces")
    take_from(staged(copies, 4), root, "episodes")
    check_mended(kind, root, "without using a retry.*attempt 4")
    assert kind.saved(root) == kind.saved(copies[-1])
    *_, given_up, again = Study.open(root).snapshot().attempts
    assert (given_up.recording, given_up.verdict, given_up.trial) == (None, None, again.trial)
    assert "lacks this attempt's episode" in given_up.void.reason
    assert "needs no repair" in cli_in_process("repair", root)
    assert "not a study, a collection or a training run" in cli_in_process("repair", root.parent, code=2)


def test_a_video_that_was_moved_away_costs_no_result_until_a_repair_is_asked_for(tmp_path):
    study, judge = tmp_path / "study", Strict()
    proctor.run(study, ["roller"], [*dice.design(2), "judge=operator"], judge=judge)
    before, video = Study.open(study).snapshot(), study / "episodes" / layout.video_path(1, "middle")
    video.rename(tmp_path / "moved.mp4")
    with refused("is missing.*`proctor repair .*` sets 1 attempt aside"):
        proctor.run(study, judge=judge)
    assert Study.open(study).snapshot().scored == before.scored

    proctor.repair(study)
    after = Study.open(study).snapshot()
    assert (len(after.remaining), before.blind, after.blind) == (1, False, False)
    assert [amendment.kind for amendment in after.amendments] == ["unblind"]


@across("collecting")
@pytest.mark.parametrize("part", [layout.RECEIPTS, layout.DISTRIBUTIONS, layout.MANIFEST, layout.INFO])
def test_totals_of_another_moment_are_worked_out_again_from_the_episodes(name, kind, moments, tmp_path, part):
    first, *_, last = moments(name)
    take_from(first, root := shutil.copytree(last, tmp_path / "copy"), part)
    replaced = (root / layout.INFO).read_bytes()
    assert proctor.repair(root)[-1] == "The dataset now has 4 episodes."
    assert (root / ".set_aside/1" / layout.INFO).read_bytes() == replaced

    for file in (layout.INFO, layout.MANIFEST, layout.receipt_path(4)):
        assert (root / file).read_bytes() == (last / file).read_bytes()
    rebuilt, recorded = (json.loads((folder / layout.STATS).read_text()) for folder in (root, last))
    camera = layout.video_key("middle")
    assert np.allclose(rebuilt.pop(camera)["mean"], recorded.pop(camera)["mean"], atol=0.02)
    assert rebuilt == recorded
    assert recovery(name, root)(root) == 5


def test_a_store_with_pages_of_two_moments_resumes_or_is_repaired(tmp_path):
    names, design = rigged.policies("p90", "p10"), rigged.design(families=60)
    proctor.run(live := tmp_path / "live", names, design, limit=20)
    older = (live / "study.sqlite").read_bytes()
    proctor.run(live, limit=80)
    newer, results = (live / "study.sqlite").read_bytes(), Study.open(live).snapshot().scored
    repaired = 0
    for page in random.Random(0).sample(range(1, len(older) // PAGE_BYTES), 6):
        root = shutil.copytree(live, tmp_path / str(page))
        (root / "study.sqlite").write_bytes(older[: page * PAGE_BYTES] + newer[page * PAGE_BYTES :])
        with suppress(ProctorError), Study.open(root).writing():
            continue
        with refused("study.sqlite.*`proctor repair"):
            proctor.run(root)
        assert "Rebuilt" in proctor.repair(root)[0]
        assert (root / ".set_aside/1/study.sqlite").exists()
        kept = Study.open(root).snapshot().scored
        assert dict(list(results.items())[:20]).items() <= kept.items()
        with closing(sqlite3.connect(root / "study.sqlite")) as store, pytest.raises(sqlite3.IntegrityError):
            store.execute("DELETE FROM attempts")
        assert proctor.run(root).total.scored == 120
        repaired += 1
    assert repaired


@across("pick_place", "collecting")
def test_a_tool_that_reads_at_any_moment_of_a_run_finds_nothing_wrong(name, kind, moments, tmp_path):
    copies = moments(name)
    usual = {
        finding.text for copy in (copies[0], copies[-1]) for finding in proctor.verify_dataset(copy).warnings
    }
    in_a_commit = [copy for copy in copies if (kind.episodes(copy) / ".commit/meta+proctor.json").exists()]
    for copy in in_a_commit[len(in_a_commit) // 2 :]:
        found = proctor.verify_dataset(copy)
        [unusual] = [finding.text for finding in found.warnings if finding.text not in usual] or [
            "still saving"
        ]
        assert (found.errors, "still saving" in unusual) == ((), True)
    listed = next(copy for copy in in_a_commit if (kind.episodes(copy) / layout.listing_path(3)).exists())
    assert proctor.merge_datasets([listed], tmp_path / "merged").episodes == 3

    # The run goes on after the dataset was opened.
    opened = Dataset.open(root := shutil.copytree(copies[0], tmp_path / "live"))
    shutil.copytree(copies[-1], root, dirs_exist_ok=True)
    found = verify(opened, False, lambda progress: None)
    assert (found.episodes, found.errors) == (2, ())
    assert [finding.episodes for finding in found.warnings if finding.text not in usual] == [(2, 3)]


@across("pick_place", "cityarena")
def test_a_result_staged_after_the_store_was_copied_is_not_deleted(name, kind, root, moments):
    take_from(staged(moments(name), 3), root, ".staging")
    check_mended(kind, root, r"Set aside in .*\.staging/3")
    assert (root / ".set_aside/1/.staging/3/outcome.json").exists()


@across("pick_place")
def test_an_episode_whose_result_was_not_copied_is_kept_and_linked_to_nothing(name, kind, root, moments):
    copies = moments(name)
    take_from(staged(copies, 4), root, "study.sqlite")
    take_from(copies[-1], root, "episodes", "traces")
    assert kind.resume(root) == 0
    *_, void, retry = Study.open(root).snapshot().attempts
    assert ("copied before" in void.void.reason, void.recording) == (True, None)
    assert (retry.trial, retry.recording.episode_index) == (void.trial, 4)


@across("pick_place", "cityarena", "collecting")
def test_another_policys_staged_result_is_not_adopted(name, kind, root, moments):
    take_from(staged(moments(name), 3), root, *PARTS[name])
    outcome = root / ".staging/3/outcome.json"
    written = json.loads(outcome.read_text())
    outcome.write_text(json.dumps(written | {"policy": "another"}))
    anothers = shutil.copytree(root, root.with_name("anothers"))
    assert kind.resume(anothers, limit=0) == 2
    assert (anothers / ".set_aside/1/.staging/3/outcome.json").exists()

    # Earlier releases did not say whose it was.
    outcome.write_text(json.dumps({key: written[key] for key in written.keys() - {"policy", "trial"}}))
    assert kind.resume(root, limit=0) == 1


@across("pick_place", "collecting")
def test_an_episode_that_was_copied_as_it_was_staged_is_set_aside(name, kind, root, moments):
    take_from(staged(moments(name), 3), root, *PARTS[name])
    newer = shutil.copytree(root, root.with_name("newer"))
    make_newer(newer / ".staging/3/episode/episode.json")
    check_refused(kind, newer, "Upgrade Proctor")

    cut_short(next(root.glob(".staging/3/episode/*.mp4")))
    check_mended(kind, root, r"Set aside in .*\.staging/3")


@across("pick_place")
def test_a_commit_that_was_copied_before_the_rest_takes_nothing_back(name, kind, root, moments):
    copies = moments(name)
    prepared = [copy for copy in copies if (copy / "episodes/.commit/meta+proctor.json").exists()]
    take_from(prepared[-1], root, "episodes/.commit")
    assert kind.resume(root, limit=0) == 2
    (root / ".set_aside/1/episodes/.commit").rename(root.with_name("commit"))

    take_from(copies[-1], root, *PARTS[name])
    before = contents(root)
    take_from(prepared[0], root, "episodes/.commit")
    assert kind.resume(root) == 0
    assert contents(root) == before


@pytest.mark.parametrize(
    ("archive", "older"), [("arm", "study.sqlite"), ("demonstrations", f"{layout.COLLECTION}/takes")]
)
def test_folders_of_format_version_1_are_checked_too(archive, older, tmp_path):
    shutil.unpack_archive(
        Path(__file__).with_name("version_1") / f"{archive}.tar.xz", tmp_path, filter="data"
    )
    root = tmp_path / archive
    before = shutil.copytree(root, tmp_path / "before")

    def resume():
        proctor.run(root, limit=1) if archive == "arm" else proctor.collect(root, policy="oracle", limit=1)

    resume()
    take_from(before, root, older)
    saved = recordings(root)
    resume()
    assert list(root.glob(".set_aside/1/**/*.mp4"))
    assert saved <= recordings(root)
    assert not proctor.verify_dataset(root).errors


@across(*PARTS)
def test_any_mixture_resumes_or_is_repaired_and_keeps_every_recording_with_its_own_attempt(
    name, kind, moments, tmp_path
):
    copies, chance, fates = moments(name), random.Random(0), set()
    truth, recover = kind.saved(copies[-1]), recovery(name, copies[-1])
    for number in range(MIXTURES):
        ages = copies if number % 3 else [copies[0], copies[-1]]
        root = shutil.copytree(chance.choice(ages), tmp_path / str(number))
        for part in chance.sample(PARTS[name], chance.choice([1, 2, 3])):
            take_from(chance.choice(ages), root, part)
        saved = recordings(root)
        try:
            begun_next = recover(root)
            fates.add("resumed")
        except ProctorError:
            fates.add("repaired")
            assert proctor.repair(root)
            begun_next = recover(root)
        assert saved <= recordings(root)
        # The next attempt and the next episode find their places free.
        dataset = kind.episodes(root)
        assert not trace_path(root, begun_next).exists()
        assert not (dataset / layout.receipt_path(begun_next)).exists()
        episodes = len(list((dataset / layout.RECEIPTS).glob("*.json")))
        assert len(list(dataset.glob("videos/*/*/*.mp4"))) == episodes
        if name != "collecting":
            take_from(copies[-1], root, "traces")  # A result counts without its trace.
        assert unnumbered(kind.saved(root)).items() <= unnumbered(truth).items()
    assert fates == {"resumed", "repaired"}


def unnumbered(saved):
    """A staged episode takes the number of one that was set aside."""
    return {
        slot: {
            key: content[key]
            for key in content.keys() & {"verdict", "video", "joints", "journey", "pictures"}
        }
        for slot, content in saved.items()
    }


def recordings(root):
    """The content of each, in its place or set aside."""
    return {path.read_bytes() for pattern in ("attempt-*.h5", "file-*") for path in root.rglob(pattern)}


def recovery(name, root):
    """What a run does before its first attempt, less the seconds that it takes to open a protocol."""
    config = read_plan(root).config if name == "collecting" else Study.open(root).manifest.config
    protocol = open_protocol(resolve(frozen=config))

    def of_a_study(root):
        study = Study.open(root)
        with study.writing() as store:
            open_committer(study, store, protocol, None, lambda progress: None)
        return len(study.snapshot().attempts) + 1

    def of_a_collection(root):
        with open_collection(root, plan := read_plan(root), protocol.config) as collection:
            return collection.start("oracle", plan.trials[0]).attempt

    return of_a_collection if name == "collecting" else of_a_study
