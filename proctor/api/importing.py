"""`proctor import`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import PositiveFloat

from proctor.api.imported_report import imported_report
from proctor.api.releasing import is_release, restore_release
from proctor.core.errors import ProctorError
from proctor.core.values import Frozen, parse
from proctor.datasets.clips import JOINTS, Clips, read_clips
from proctor.datasets.tools.source import Dataset
from proctor.engine.early_stopping import update_cutoffs
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.cityarena.upstream.importing import import_rows
from proctor.eval_protocols.cityarena.upstream.reading import results_sheets
from proctor.eval_protocols.sheet.stages import Stages
from proctor.scoring.importing import ImportedEpisode, ImportOptions, ImportSummary, eval_info, import_files
from proctor.scoring.importing.answers import REPLY, ScoresAnswers, import_answers, read_answers
from proctor.scoring.importing.scores import number
from proctor.study.folder import Study
from proctor.study.records import Recording
from proctor.study.release import INSTRUCTION


def import_results(
    study: str | Path,
    *files: str | Path,
    policy: str | None = None,
    task: str | None = None,
    stages: str | Sequence[str] = (),
    success: str | float | None = None,
    matched: bool | None = None,
    time_limit_s: float | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> ImportSummary:
    """Add results and failure labels from CSV, xlsx or `eval_info.json` files: all, or none if a row is bad.

    `policy` and `task` stand in for columns that a file lacks. One of `files` may be the folder of a LeRobot
    dataset of that policy's rollouts, to be labelled. Results of Spa-Bench and of 360CityArena are known by
    their contents, and a folder that `export` wrote becomes the study that it holds. A planned study of
    navigation or questions also takes answers, in JSONL too, and scores them itself.

    The other arguments are for a lab's own tasks. `stages` names a task's stages in order. `success` is the
    score or code that a success has. `matched` says whether trials of the same number had the same scene for
    every policy. `time_limit_s` adds time to success to the report. `columns` gives the header, or headers,
    of a field that has no usual one, as in `{"outcome": "final"}`.
    """
    root, paths = Path(study), [Path(file) for file in files]
    options = _options(stages, success, matched, time_limit_s, columns or {})
    if any(map(is_release, paths)):
        if paths[1:] or policy or task or options != ImportOptions():
            raise ProctorError("A release is a whole study. Import it by itself, with no option.")
        return restore_release(paths[0], root)
    if summary := _import_answers(root, paths, policy, task, options):
        return _with_cutoffs_updated(root, summary)
    paths = [path / eval_info.FILE if (path / eval_info.FILE).is_file() else path for path in paths]
    tables = [results_sheets(path) if path.is_file() else [] for path in paths]
    if any(tables):
        if task or not all(tables) or options != ImportOptions():
            raise ProctorError(
                "Import 360CityArena's results by themselves, with no other file and no option but --policy."
            )
        city = open_protocol(resolve(["protocol=cityarena", "protocol.world=unity"]))
        return import_rows(root, [sheet for found in tables for sheet in found], city.report_spec(), policy)
    spec = Study.open(root).manifest.report if Study.exists(root) else open_protocol(resolve()).report_spec()
    sheets, folders = [path for path in paths if not path.is_dir()], [path for path in paths if path.is_dir()]
    if len(folders) > 1:
        raise ProctorError("Import one dataset at a time, each with its own --policy and --task.")
    rollouts = _rollouts(folders[0], root) if folders else []
    summary = import_files(
        root,
        sheets,
        report=spec,
        policy=policy,
        task=task,
        rollouts=rollouts,
        options=options,
        own_report=lambda contents: imported_report(contents, options),
    )
    return _with_cutoffs_updated(root, summary)


def _with_cutoffs_updated(root: Path, summary: ImportSummary) -> ImportSummary:
    if (opened := Study.open(root)).manifest.stopping:
        with opened.writing() as store:
            update_cutoffs(opened.snapshot(), store)
    return summary


def _import_answers(
    root: Path, paths: Sequence[Path], policy: str | None, task: str | None, options: ImportOptions
) -> ImportSummary | None:
    """Has the study's protocol score the files. None if they hold something other than answers."""
    study = Study.open(root) if Study.exists(root) else None
    if not (study and study.manifest.origin == "planned" and study.manifest.report.attempts == "journeys"):
        if any(path.suffix.lower() == ".jsonl" or (path / "trials.jsonl").is_file() for path in paths):
            raise ProctorError(
                f"{root} is no planned study of navigation or questions, so it cannot score answers. "
                "Plan one first. To plan it from a file of cases or questions, give that as protocol.file."
            )
        return None
    header = dict(options.columns).get(REPLY, "")
    found = [read_answers(p, header) if p.is_file() and not results_sheets(p) else None for p in paths]
    if not any(found):
        return None
    if task or not all(found) or options != ImportOptions(columns=((REPLY, header),) if header else ()):
        raise ProctorError(
            f"Import answers by themselves, with no option but --policy and --column {REPLY}=HEADER."
        )
    protocol = open_protocol(resolve(frozen=study.manifest.config))
    if not isinstance(protocol, ScoresAnswers):
        raise ProctorError(
            f"The protocol of {root} cannot score answers. Add a Status column of their outcomes."
        )
    return import_answers(study, [row for rows in found for row in rows or ()], protocol, policy)


class _Design(Frozen):
    stages: Stages = ()
    time_limit_s: PositiveFloat | None


def _options(
    stages: str | Sequence[str],
    success: str | float | None,
    matched: bool | None,
    time_limit_s: float | None,
    columns: Mapping[str, str | Sequence[str]],
) -> ImportOptions:
    design = parse(_Design, {"stages": stages, "time_limit_s": time_limit_s}, "the options")
    code = "" if success is None else str(success).strip()
    if number(code) == 0:
        raise ProctorError("--success is the top score, so it cannot be 0. Higher scores must be better.")
    pairs = [
        (name, h) for name, given in columns.items() for h in ([given] if isinstance(given, str) else given)
    ]
    return ImportOptions(design.stages, code, matched, design.time_limit_s, tuple(pairs))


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
        details={INSTRUCTION: clips.instruction},  # A sheet may have made the trial without one.
    )
    return ImportedEpisode(
        episode.index, clips.instruction, recording, lambda root: clips.write(root / folder)
    )
