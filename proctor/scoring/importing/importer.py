"""An import from start to finish: read every file, check it all, then append in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import Sheet, read_sheets
from proctor.core.utils.words import counted
from proctor.scoring.importing import columns
from proctor.scoring.importing.changes import Changes, find_changes
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.rollouts import ImportedEpisode, join_rollouts
from proctor.scoring.importing.rows import ParsedRows, RowReader
from proctor.scoring.importing.summary import ImportSummary
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.origins import judge_of
from proctor.study.report_spec import ReportSpec
from proctor.study.snapshot import Snapshot


@dataclass(frozen=True)
class _Request:
    sheets: list[Sheet]
    rollouts: Sequence[ImportedEpisode]
    policy: str | None
    task: str | None


def import_files(
    root: Path,
    files: Sequence[Path],
    *,
    report: ReportSpec,
    policy: str | None = None,
    task: str | None = None,
    rollouts: Sequence[ImportedEpisode] = (),
) -> ImportSummary:
    """Append the files' trials, results and labels to the study at `root`: all of them, or none.

    A study that does not exist is created, with `report`. `policy` and `task` stand in for missing columns,
    and say whose `rollouts` these are.
    """
    if not (files or rollouts):
        raise ProctorError("There is nothing to import. Name at least one CSV or xlsx file, or a dataset.")
    request = _Request(_read(files), rollouts, policy, task)
    is_own_plan = (root / "plan.csv").resolve() in (file.resolve() for file in files)
    if not Study.exists(root):
        if is_own_plan:
            raise ProctorError(f"A study in {root} would overwrite its plan.csv. Choose another folder.")
        _create(root, request, report)
    study = Study.open(root)
    with study.writing() as store:
        before = study.snapshot()
        changes, to_copy, summary = _check(before, request)
        for rollout in to_copy:
            rollout.copy_to(root)  # First, so that the store never names a file that is not there.
        with store.transaction():
            changes.append_to(store, before)
        if changes.trials and not is_own_plan:
            study.export_plan([*before.trials, *changes.trials])
    return summary


def _read(files: Sequence[Path]) -> list[Sheet]:
    messages, sheets = ImportMessages(), []
    for file in files:
        with messages.at(""):
            sheets += read_sheets(file, columns.KNOWN)
    messages.stop_at_problems()
    return sheets


def _create(root: Path, request: _Request, report: ReportSpec) -> None:
    """Create the study.

    The sheets are first checked against an empty study, so that a bad sheet leaves no folder behind.
    """
    manifest = Manifest(origin="imported", report=report)
    changes, *_ = _check(Snapshot(manifest, [], [], [], []), request)
    simulated = any(judge_of(verdict) == "simulator" for verdict in changes.results.values())
    Study.create(root, manifest.model_copy(update={"simulated": simulated}))


def _check(study: Snapshot, request: _Request) -> tuple[Changes, list[ImportedEpisode], ImportSummary]:
    messages, to_copy = ImportMessages(), []
    parsed = _parse_rows(study, request, messages) if request.sheets else ParsedRows()
    changes = find_changes(study, parsed, messages)
    messages.stop_at_problems()
    if request.rollouts:
        to_copy = join_rollouts(study, request.rollouts, request.policy, request.task, changes, messages)
        messages.stop_at_problems()
    _note_consequences(study, changes, messages)
    summary = ImportSummary(
        trials=len(changes.trials),
        results=len(changes.results),
        corrections=len(changes.corrections),
        labels=len(changes.labels),
        not_collected=parsed.not_collected,
        already_present=changes.already_present,
        notes=messages.notes,
        rollouts=len(to_copy),
    )
    return changes, to_copy, summary


def _parse_rows(study: Snapshot, request: _Request, messages: ImportMessages) -> ParsedRows:
    sheets, reader = request.sheets, RowReader(study, request.policy, request.task, messages)
    layouts = []
    for sheet in _tables(sheets, messages):
        with messages.at(sheet.where()):
            layouts.append(reader.read(sheet))
    messages.stop_at_problems()
    if all(layout.only_trials for layout in layouts):
        messages.problem(
            sheets[0].where(),
            "Found no outcomes. Add a Status column, or a column for each policy, of Success and Failure.",
        )
    elif not (reader.parsed.trials or study.trials):
        messages.problem(
            sheets[0].where(), "Found no trials under the header. Check that it is the right file."
        )
    reader.check_options()
    messages.stop_at_problems()
    return reader.parsed


def _tables(sheets: list[Sheet], messages: ImportMessages) -> list[Sheet]:
    """The sheets that list trials.

    A workbook may also hold summaries and notes, which have no trial numbers.
    """
    tables = [sheet for sheet in sheets if sheet.headers.keys() & {*columns.TRIAL, *columns.EPISODE}]
    files_with_tables = {sheet.path for sheet in tables}
    for sheet in sheets:
        if any(sheet is table for table in tables):
            continue
        if sheet.path in files_with_tables:
            messages.note(sheet.where(), "Not read, since it has no Episode or Trial column.")
        else:
            messages.problem(
                str(sheet.path), "Nothing tells its trials apart. Add an Episode or Trial column."
            )
    return tables


def _note_consequences(study: Snapshot, changes: Changes, messages: ImportMessages) -> None:
    if study.manifest.origin == "planned":
        for name in changes.policies:
            messages.note("", f"The plan had no policy {name!r}, so it was added by an amendment.")
    if study.manifest.judged_blind and changes.results:
        messages.note("", "The study was planned blind, but a sheet that names each policy is not blind.")
    _note_broken_rules(study, changes, messages)
    trials = [trial.id for trial in (*study.active_trials, *changes.trials)]
    policies = [policy.name for policy in study.active_policies] + changes.policies
    settled = study.scored.keys() | study.out_of_retries | changes.results.keys()
    if missing := sum((name, trial) not in settled for name in policies for trial in trials):
        messages.note("", f"The study is interim: it lacks {counted(missing, 'result')}.")


def _note_broken_rules(study: Snapshot, changes: Changes, messages: ImportMessages) -> None:
    """Warn of imported labels that break the codebook's rules. They are still stored as given."""
    fixed_modes = study.manifest.report.vocabulary.codebook.mode_of_condition
    conditions = {trial.id: trial.condition for trial in (*study.trials, *changes.trials)}
    for (_, trial), judgement in (changes.results | changes.corrections | changes.labels).items():
        if (
            judgement.failure_mode
            and fixed_modes.get(conditions[trial], judgement.failure_mode) != judgement.failure_mode
        ):
            messages.note(
                trial,
                f"By the codebook, every {conditions[trial]} failure is {fixed_modes[conditions[trial]]}. "
                "This one's mode was kept as given.",
            )
