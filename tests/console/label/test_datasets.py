"""Rollouts that stock LeRobot recorded, and imports into a study that raters have worked on."""

import json
import shutil
from dataclasses import replace

import av
import pytest

import proctor
from proctor.datasets.clips import read_clips
from proctor.datasets.tools.source import Dataset
from proctor.study.folder import Study
from tests.console.label.studies import labelling
from tests.datasets.recordings import contents, frame_id, instruction_of, number_in, step
from tests.datasets.tools import makers
from tests.scoring.studies import Written

STATUSES = ("Failure", "Success", "Failure", "Not collected")


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return makers.record(tmp_path_factory.mktemp("ours"))


@pytest.fixture
def root(tmp_path):
    return tmp_path / "imported"


@pytest.fixture
def sheet(tmp_path):
    def write(statuses=STATUSES, first=0, prompt=instruction_of, mode="", name="zebra.csv"):
        rows = [
            f"{first + n};Counting;ood;{prompt(n)};{status};{mode if status == 'Failure' else ''}"
            for n, status in enumerate(statuses)
        ]
        (tmp_path / name).write_text("\n".join(["Episode;Task;Condition;Prompt;Status;Failure Mode", *rows]))
        return tmp_path / name

    return write


def slot(episode):
    return ("zebra", f"counting-{episode:03d}")


def numbers_in(path):
    with av.open(path) as video:
        pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return [number_in(picture.transpose(2, 0, 1) / 255) for picture in pictures]


@pytest.mark.slow
def test_each_episode_of_a_stock_dataset_gets_its_own_frames_joints_and_result(tmp_path, root, sheet, cli):
    theirs = makers.record_with_lerobot(tmp_path / "theirs")
    [shared_file] = theirs.rglob("*.mp4")
    before = contents(theirs)
    printed = cli("import", root, sheet(), theirs, "--policy", "zebra")
    assert "Added 4 trials, 3 results, 4 rollouts." in printed
    assert contents(theirs) == before
    with av.open(shared_file) as video:
        assert video.streams.video[0].codec_context.codec.canonical_name == "av1"
    shutil.rmtree(theirs)
    study = Study.open(root)
    for attempt in study.snapshot().attempts:
        episode = attempt.recording.episode_index
        assert (attempt.policy, attempt.trial) == slot(episode)
        for camera, file in attempt.recording.videos.items():
            ticks = range(makers.LENGTHS[episode])
            assert numbers_in(root / file) == [frame_id(episode, tick, camera) for tick in ticks]
            assert "zebra" not in file
    with labelling(study) as raters:
        assert (raters.slots("a"), raters.slots("a", "unscored")) == ({slot(0), slot(2)}, {slot(3)})
        gripper = raters.look("a", slot(2))["joints"][2]
        assert gripper["measured"] == pytest.approx(
            [step(2, t).observation.joints[2] for t in range(27)], abs=1e-3
        )
        assert gripper["sent"] == pytest.approx([makers.action_of(2, t)[2] for t in range(27)], abs=1e-3)
        raters.say("a", slot(3), "drop")
    written = Written(study)
    assert written.row("results", trial="counting-003", success="0")["failure_mode"] == "drop"
    assert "These results were imported" in written.conclusions
    assert "Interim" not in written.text


def test_an_episode_that_starts_between_keyframes_is_encoded_afresh(tmp_path, ours):

    whole = read_clips(Dataset.open(ours))[0]
    spans = {key: replace(span, from_s=13 / 30) for key, span in whole.episode.videos.items()}
    replace(whole, episode=replace(whole.episode, length=9, videos=spans)).write(tmp_path)
    assert numbers_in(tmp_path / "camera-1.mp4") == [frame_id(0, tick, "wrist") for tick in range(13, 22)]


@pytest.mark.parametrize("order", ["together", "sheet first", "dataset first"])
def test_results_and_episodes_join_in_any_order_and_only_once(root, sheet, ours, order):
    commands = {
        "together": [[ours, sheet()]],
        "sheet first": [[sheet()], [ours]],
        "dataset first": [[ours], [sheet()]],
    }
    for files in commands[order]:
        notes = proctor.import_results(root, *files, policy="zebra", task="Counting").notes
    assert any("without a condition" in note for note in notes) == (order == "dataset first")
    attempts = Study.open(root).snapshot().attempts
    assert {a.recording.episode_index: a.verdict and a.verdict.success for a in attempts} == dict(
        enumerate([False, True, False, None])
    )
    assert len(attempts) == 4
    assert proctor.import_results(root, sheet(), ours, policy="Zebra").describe().startswith("Added nothing")


def test_a_labs_own_dataset_needs_no_sheet(root, ours):
    assert proctor.import_results(root, ours, policy="zebra", task="Fold towel").rollouts == 4
    with labelling(Study.open(root)) as raters:
        first = ("zebra", "fold_towel-000")
        raters.say("a", first, "")
        assert raters.result(first) == "success"
        raters.say("b", first, "drop")
        assert raters.result(first) is None, "a tie scores nothing"
        raters.say("b", first, "drop", role="settlement")
        assert raters.result(first) == "drop"


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"first": 1, "prompt": lambda n: ""}, {}, "number their episodes from 1"),
        ({"prompt": lambda n: instruction_of(n + 1)}, {}, "Episode 0: Its instruction is"),
        ({}, {"policy": None}, "Name it with --policy"),
        ({}, {"task": "countng"}, "Did you mean 'counting'"),
    ],
)
def test_a_dataset_that_may_not_match_the_results_is_refused(root, sheet, ours, changes, options, message):
    proctor.import_results(root, sheet(**changes), policy="zebra")
    before = contents(root)
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.import_results(root, ours, **{"policy": "zebra"} | options)
    assert contents(root) == before


def test_other_mistakes_are_refused_with_their_cause(tmp_path, root, ours, study):
    def refusal(into, *files, policy="zebra"):
        with pytest.raises(proctor.ProctorError) as error:
            proctor.import_results(into, *files, policy=policy)
        return str(error.value)

    damaged = shutil.copytree(ours, tmp_path / "damaged")
    videos = sorted(damaged.glob("videos/*wrist/*/*.mp4"))
    shutil.copy(videos[1], videos[0])
    assert "lacks frames of episode 0" in refusal(root, damaged)
    assert "not a LeRobot dataset" in refusal(root, damaged / "meta")
    assert "one dataset at a time" in refusal(root, ours, damaged)
    assert "would change the dataset" in refusal(damaged / "study", damaged)
    assert "belongs to a study" in refusal(root, study.root / "episodes")
    assert "which trials of a plan" in refusal(study.root, ours)
    assert not root.exists()
    proctor.import_results(root, ours, policy="zebra")
    assert "has this dataset already" in refusal(root, ours, policy="quokka")
    other = makers.record(
        tmp_path, makers.SPEC.model_copy(update={"cameras": {"wrist": makers.SPEC.cameras["wrist"]}})
    )
    assert "another rollout of zebra" in refusal(root, other)


def test_importing_a_sheet_again_never_undoes_the_raters_but_a_correction_counts(root, sheet, ours):
    def imports(*arguments, **changes):
        return proctor.import_results(root, sheet(*arguments, **changes), policy="zebra").describe()

    proctor.import_results(root, sheet(mode="grasp"), ours, policy="zebra")
    with labelling(Study.open(root)) as raters:
        for episode, mode in ((0, ""), (2, "drop"), (3, "timeout")):
            raters.say("a", slot(episode), mode)
        assert "their verdict stands" in imports(mode="grasp")
        imports([*STATUSES[:3], "Success"], mode="grasp")
        assert [raters.result(slot(n)) for n in range(4)] == ["success", "success", "drop", "timeout"]
        assert "Corrected zebra on counting-001" in imports(["Not collected", "Failure"])
        assert "counts as one more rater" in imports(["", "", "Failure"], mode="release", name="zebra-2.csv")
        assert [raters.result(slot(n)) for n in (1, 2)] == ["", "unsettled"]
        assert "zebra" not in json.dumps(raters.look("a", slot(2), "disagreements"))
        imports(["", "", "Failure"], mode="drop", name="zebra-3.csv")
        assert raters.result(slot(2)) == "drop"
        assert not raters.slots("a", "disagreements")
