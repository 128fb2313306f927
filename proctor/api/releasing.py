"""A release: an arm's study as a LeRobot dataset with its results and report, and the study that it holds."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from proctor.api.dataset_card import dataset_card
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.core.utils.words import counted
from proctor.datasets import journal, layout
from proctor.datasets.clips import JOINTS
from proctor.datasets.joint_log import JointLog, JointLogInfo
from proctor.datasets.study_episodes import StudyEpisode, write_episodes
from proctor.datasets.tools.metadata import Derivation
from proctor.datasets.tools.output import new_folder
from proctor.datasets.tools.source import STUDY_EPISODES, Dataset
from proctor.scoring.importing import ImportSummary
from proctor.scoring.report import write_report
from proctor.study import release
from proctor.study.folder import Study
from proctor.study.origins import judge_of
from proctor.study.records import Attempt, Recording, Trial
from proctor.study.snapshot import Snapshot
from proctor.study.stages import progress

STUDY = "meta/proctor/study"
"""Where a release keeps its copy of the study's records."""

_DATASET_FOLDERS = ("meta", "data", "videos", "depth")
_COLUMNS = pa.schema(
    [
        *((name, pa.string()) for name in ("policy", "trial", "task_id", "condition")),
        ("success", pa.bool_()),
        ("progress", pa.float64()),
        *((name, pa.string()) for name in ("failure_mode", "judge")),
    ]
)


@dataclass(frozen=True)
class WrittenRelease:
    """What a release holds, and what the user should know before publishing it."""

    episodes: int
    trials: int
    notes: tuple[str, ...]


def write_release(study: Study, folder: Path, on_progress: OnProgress) -> WrittenRelease:
    snapshot = study.snapshot()
    if snapshot.blind:
        raise ProctorError(
            f"{study.root} is judged blind and is not finished, so a release would show which policy is "
            "which. Finish it, or run `proctor report --unblind`, which is recorded."
        )
    counted_attempts = [a for slot, a in snapshot.scored.items() if slot not in snapshot.cancelled]
    chosen = _with_episodes(study, counted_attempts)
    public, numbers = release.Anonymiser(study, snapshot), {a.id: n for n, a in enumerate(chosen)}
    with new_folder(folder, [study.root]) as draft:
        # The report is titled after its study's folder, and links to the videos from there.
        root = draft / ".work" / folder.resolve().name
        root.mkdir(parents=True)
        trials = {trial.id: trial for trial in snapshot.trials}
        episodes = [_episode(snapshot, a, trials[a.trial], public.policies[a.policy]) for a in chosen]
        derivation = Derivation(
            tool="release",
            simulated=snapshot.manifest.simulated if snapshot.manifest.origin == "planned" else None,
            protocol=public.manifest.config.get("protocol"),
        )
        info = write_episodes(study.root, episodes, _COLUMNS, derivation, root, on_progress)
        public.write(root, partial(_moved, numbers, ""))
        if Study.open(root).snapshot().scored.keys() != {(public.policies[p], t) for p, t in snapshot.scored}:
            raise ProctorError(f"{study.root} gained results during the export. Wait for its run to finish.")
        report = write_report([Study.open(root)], root / "report")
        card = dataset_card(root.name, Study.open(root).snapshot(), info, report.headline)
        (root / "README.md").write_text(card, encoding="utf-8")
        for name in release.FILES:
            (root / name).unlink(missing_ok=True)
        public.write(root / STUDY, partial(_moved, numbers, f"{STUDY_EPISODES}/"))
        root.rename(draft / ".done")
        (draft / ".work").rmdir()
        for path in (draft / ".done").iterdir():
            path.rename(draft / path.name)
        (draft / ".done").rmdir()
    notes = []
    if left_out := sum(bool(a.recording and a.recording.frames) for a in snapshot.attempts) - len(chosen):
        notes.append(f"Left out {counted(left_out, 'episode')} with no result that counts.")
    if unfilmed := len(counted_attempts) - len(chosen):
        notes.append(f"The report also counts {counted(unfilmed, 'result')} with no episode.")
    if not snapshot.complete:
        notes.append("The study is not finished, so its report is interim.")
    if named := public.still_naming():
        notes.append(f"A person's name is part of {named[0]!r}, which is published as it is.")
    return WrittenRelease(len(chosen), len({attempt.trial for attempt in chosen}), tuple(notes))


def _with_episodes(study: Study, attempts: list[Attempt]) -> list[Attempt]:
    """The attempts that have an episode, in the order of the study's dataset or of their import."""
    places = {
        a.id: a.id if a.recording.imported_joints else a.recording.episode_index
        for a in attempts
        if a.recording and a.recording.episode_index is not None and not a.recording.imported
    }
    if not places:
        raise ProctorError(
            f"{study.root} has no scored episode to release. Run it, or import a dataset of its rollouts and "
            "score them. Its trials are in plan.csv, and `proctor report` writes its results."
        )
    return sorted((a for a in attempts if a.id in places), key=lambda attempt: places[attempt.id])


def _episode(snapshot: Snapshot, attempt: Attempt, trial: Trial, policy: str) -> StudyEpisode:
    assert attempt.recording
    assert attempt.verdict
    columns = {
        "policy": policy,
        "trial": trial.id,
        "task_id": trial.task,
        "condition": trial.condition,
        "success": attempt.verdict.success,
        "progress": progress(attempt.verdict, snapshot.manifest.report.stages.get(trial.task, ())),
        "failure_mode": attempt.failure_mode,
        "judge": judge_of(attempt.verdict),
    }
    instruction = attempt.recording.details.get(release.INSTRUCTION) or trial.instruction or trial.task
    return StudyEpisode(attempt.recording, instruction, columns)


def _moved(numbers: dict[int, int], prefix: str, attempt: int, recording: Recording) -> Recording:
    """A recording with its episode's number and files in the release, or with none if it is left out."""
    if (number := numbers.get(attempt)) is None:
        imported = recording.imported or bool(recording.imported_joints)
        return recording.model_copy(
            update={"episode_index": None, "videos": {}, "imported_joints": "", "imported": imported}
        )
    return recording.model_copy(
        update={
            "episode_index": number,
            "videos": {camera: prefix + layout.video_path(number, camera) for camera in recording.videos},
            "imported_joints": recording.imported_joints and _joints_path(number),
        }
    )


def _joints_path(episode: int) -> str:
    return f"rollouts/{episode}/{JOINTS}"


def is_release(folder: Path) -> bool:
    return Study.exists(folder / STUDY)


def restore_release(folder: Path, root: Path) -> ImportSummary:
    """Make the study that a release holds, in a new folder."""
    if Study.exists(root):
        raise ProctorError(
            f"A release is a whole study, and {root} is one already. Import it into a new folder, "
            "then give both studies to `proctor report`."
        )
    dataset = Dataset.open(folder)
    with new_folder(root, [folder]) as draft:
        for name in release.FILES:
            if (folder / STUDY / name).is_file():
                shutil.copyfile(folder / STUDY / name, draft / name)
        study = Study.open(draft)
        if not study.manifest.released:
            raise ProctorError(f"{folder / STUDY} is not as `proctor export` wrote it. Download it again.")
        snapshot = study.snapshot()
        study.export_plan(snapshot.trials)
        _copy_dataset(folder, draft / STUDY_EPISODES)
        recordings = [a.recording for a in snapshot.attempts if a.recording]
        if any(recording.imported_joints for recording in recordings):
            _write_joint_logs(dataset, draft)
    return ImportSummary(
        trials=len(snapshot.trials),
        results=len(snapshot.scored),
        corrections=0,
        labels=sum(bool(attempt.label) for attempt in snapshot.scored.values()),
        not_collected=0,
        already_present=0,
        notes=(
            "This is the study as its authors released it. It can be reported and labelled, but not run.",
        ),
        rollouts=dataset.info.total_episodes,
    )


def _copy_dataset(folder: Path, episodes: Path) -> None:
    for path in (path for name in _DATASET_FOLDERS for path in (folder / name).rglob("[!.]*")):
        if path.is_file() and not path.is_relative_to(folder / STUDY):
            copy = episodes / path.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            journal.share(path.resolve(), copy)  # The Hub's cache is made of symbolic links.


def _write_joint_logs(dataset: Dataset, root: Path) -> None:
    """The files from which the labelling page plots the joints of an imported rollout."""
    info = dataset.info
    for episode, rows in dataset.read(["episode_index", *info.joint_keys]):
        (path := root / _joints_path(episode.index)).parent.mkdir(parents=True)
        JointLog.of(rows, JointLogInfo(fps=info.fps, features=info.features)).write(path)
