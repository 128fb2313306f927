"""A folder that is copied while in use has parts from different moments. Resuming it must harm nothing."""

import json
import random
import shutil
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

import proctor
from proctor import ProctorError
from proctor.collection.dataset import open_collection, read_plan
from proctor.core.utils import durable
from proctor.datasets import layout
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.engine.staging import StudyCommitter
from proctor.study.folder import Study
from proctor.study.trajectory import trace_path
from tests.promises.commands import refused
from tests.promises.kinds import KINDS
from tests.promises.mishaps import contents, cut_short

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
MIXTURES = 40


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
        ("collecting", [layout.RECEIPTS], layout.MANIFEST, "attempts is older or newer"),
        ("collecting", [layout.DISTRIBUTIONS], layout.MANIFEST, "distributions.arrow is older or newer"),
    ],
)
def test_parts_of_different_ages_are_refused_until_the_rest_is_copied(
    name, kind, root, moments, newer, older, words
):
    first, *_, last = moments(name)
    take_from(last, root, *newer)
    take_from(first, root, older)
    check_refused(kind, root, words)
    shutil.copytree(last, root, dirs_exist_ok=True)
    assert kind.resume(root) == 0


@across("pick_place", "cityarena")
def test_a_result_staged_after_the_store_was_copied_is_not_deleted(name, kind, root, moments, tmp_path):
    take_from(staged(moments(name), 3), root, ".staging")
    check_refused(kind, root, r"older than these.*\.staging/3.*move them out")
    (root / ".staging/3").rename(tmp_path / "aside")
    assert kind.resume(root) == 0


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
    check_refused(kind, root, "attempt 3 in another copy")

    # Earlier releases did not say whose it was.
    outcome.write_text(json.dumps({key: written[key] for key in written.keys() - {"policy", "trial"}}))
    assert kind.resume(root, limit=0) == 1


@across("pick_place", "collecting")
def test_an_episode_that_was_copied_as_it_was_staged_is_refused(name, kind, root, moments):
    take_from(staged(moments(name), 3), root, *PARTS[name])
    cut_short(next(root.glob(".staging/3/episode/*.mp4")))
    check_refused(kind, root, r"cut short.*move .*\.staging/3 out")


@across("pick_place")
def test_a_commit_that_was_copied_before_the_rest_takes_nothing_back(name, kind, root, moments):
    copies = moments(name)
    prepared = [copy for copy in copies if (copy / "episodes/.commit/meta+proctor.json").exists()]
    take_from(prepared[-1], root, "episodes/.commit")
    check_refused(kind, root, "holds episode 3, and the dataset lacks episode 2")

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
    with refused("older"):
        resume()


@across(*PARTS)
def test_any_mixture_is_refused_or_keeps_every_recording_with_its_own_attempt(name, kind, moments, tmp_path):
    copies, chance, fates = moments(name), random.Random(0), set()
    truth, recover = kind.saved(copies[-1]), recovery(name, copies[-1])
    for number in range(MIXTURES):
        root = shutil.copytree(chance.choice(copies), tmp_path / str(number))
        for part in chance.sample(PARTS[name], chance.choice([1, 1, 2])):
            take_from(chance.choice(copies), root, part)
        saved = recordings(root)
        try:
            begun_next = recover(root)
            fates.add("resumed")
        except ProctorError:
            fates.add("refused")
            assert saved.items() <= recordings(root).items()
            continue
        assert saved.items() <= recordings(root).items()
        # The next attempt and the next episode find their places free.
        dataset = kind.episodes(root)
        assert not trace_path(root, begun_next).exists()
        assert not (dataset / layout.receipt_path(begun_next)).exists()
        episodes = len(list((dataset / layout.RECEIPTS).glob("*.json")))
        assert len(list(dataset.glob("videos/*/*/*.mp4"))) == episodes
        if name != "collecting":
            take_from(copies[-1], root, "traces")  # A result counts without its trace.
        assert kind.saved(root).items() <= truth.items()
    assert fates == {"resumed", "refused"}


def recordings(root):
    saved = (*root.glob("traces/*.h5"), *root.rglob("file-*"))
    return {path: path.read_bytes() for path in saved}


def recovery(name, root):
    """What a run does before its first attempt, less the seconds that it takes to open a protocol."""
    config = read_plan(root).config if name == "collecting" else Study.open(root).manifest.config
    protocol = open_protocol(resolve(frozen=config))

    def of_a_study(root):
        study = Study.open(root)
        with study.writing() as store:
            StudyCommitter(study, store, protocol)
        return len(study.snapshot().attempts) + 1

    def of_a_collection(root):
        with open_collection(root, plan := read_plan(root), protocol.config) as collection:
            return collection.start("oracle", plan.trials[0]).attempt

    return of_a_collection if name == "collecting" else of_a_study
