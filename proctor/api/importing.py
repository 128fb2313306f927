"""`proctor import`."""

from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.datasets.clips import JOINTS, Clips, read_clips
from proctor.datasets.tools.source import Dataset
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.cityarena.upstream.importing import import_rows
from proctor.eval_protocols.cityarena.upstream.reading import results_sheets
from proctor.scoring.importing import ImportedEpisode, ImportSummary, import_files
from proctor.study.folder import Study
from proctor.study.records import Recording


def import_results(
    study: str | Path, *files: str | Path, policy: str | None = None, task: str | None = None
) -> ImportSummary:
    """Add results and failure labels from CSV or xlsx files: all of them, or none if a row is bad.

    `policy` and `task` stand in for columns that a file lacks. A new study reads them as Spa-Bench results.
    One of `files` may be the folder of a LeRobot v3.0 dataset of that policy's rollouts, to be labelled.
    A results.csv of 360CityArena is known by its columns, and makes a study of that benchmark.
    """
    root, paths = Path(study), [Path(file) for file in files]
    tables = [results_sheets(path) if path.is_file() else [] for path in paths]
    if any(tables):
        if task or not all(tables):
            raise ProctorError(
                "Import 360CityArena's results by themselves, with no other file and no --task."
            )
        city = open_protocol(resolve(["protocol=cityarena", "protocol.world=unity"]))
        return import_rows(root, [sheet for found in tables for sheet in found], city.report_spec(), policy)
    spec = Study.open(root).manifest.report if Study.exists(root) else open_protocol(resolve()).report_spec()
    sheets, folders = [path for path in paths if not path.is_dir()], [path for path in paths if path.is_dir()]
    if len(folders) > 1:
        raise ProctorError("Import one dataset at a time, each with its own --policy and --task.")
    rollouts = _rollouts(folders[0], root) if folders else []
    return import_files(root, sheets, report=spec, policy=policy, task=task, rollouts=rollouts)


def _rollouts(folder: Path, root: Path) -> list[ImportedEpisode]:
    if Study.exists(folder) or Study.exists(folder.resolve().parent):
        raise ProctorError(f"{folder} belongs to a study. Label its rollouts there, with `proctor label`.")
    if root.resolve().is_relative_to(folder.resolve()):
        raise ProctorError(f"A study in {root} would change the dataset. Choose a folder outside it.")
    return [_rollout(clips) for clips in read_clips(Dataset.open(folder))]


def _rollout(clips: Clips) -> ImportedEpisode:
    """The folder is named after its contents, so it says nothing of the policy."""
    folder, episode = f"rollouts/{clips.digest}", clips.episode
    recording = Recording(
        duration_s=episode.length / clips.joints.fps,
        frames=episode.length,
        episode_index=episode.index,
        videos={
            key.removeprefix("observation.images."): f"{folder}/{name}" for key, name in clips.files.items()
        },
        imported_joints=f"{folder}/{JOINTS}",
    )
    return ImportedEpisode(
        episode.index, clips.instruction, recording, lambda root: clips.write(root / folder)
    )
