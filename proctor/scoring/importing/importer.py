"""An import from start to finish: read every file, check it all, then append in one transaction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.spreadsheets import Sheet, normalise, read_sheets, spelling_key
from proctor.core.utils.words import counted
from proctor.scoring.importing import columns, own_columns
from proctor.scoring.importing.changes import Changes, find_changes
from proctor.scoring.importing.eval_info import read_eval_info
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.options import ImportOptions, SheetContents
from proctor.scoring.importing.own_design import note_design, refuse_changed_design
from proctor.scoring.importing.own_rows import OwnRowReader
from proctor.scoring.importing.rollouts import ANY_TASK, ImportedEpisode, join_rollouts
from proctor.scoring.importing.rows import ParsedRows, RowReader
from proctor.scoring.importing.summary import ImportSummary
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.origins import judge_of
from proctor.study.report_spec import ReportSpec
from proctor.study.snapshot import Slot, Snapshot

_NO_OPTIONS = ImportOptions()
_TYPO_LIKENESS = 0.85


@dataclass(frozen=True)
class _Request:
    sheets: list[Sheet]
    rollouts: Sequence[ImportedEpisode]
    policy: str | None
    task: str | None
    options: ImportOptions
    is_own: bool
    """Whether the sheets are read as a lab's own, and not by a fixed vocabulary."""


def import_files(
    root: Path,
    files: Sequence[Path],
    *,
    report: ReportSpec,
    policy: str | None = None,
    task: str | None = None,
    rollouts: Sequence[ImportedEpisode] = (),
    options: ImportOptions = _NO_OPTIONS,
    own_report: Callable[[SheetContents], ReportSpec] | None = None,
) -> ImportSummary:
    """Append the files' trials, results and labels to the study at `root`: all of them, or none.

    A study that does not exist is created: with `report` if the files are about its tasks, and otherwise
    with the one that `own_report` makes. `policy` and `task` stand in for missing columns, and say whose
    `rollouts` these are.
    """
    if not (files or rollouts):
        raise ProctorError("There is nothing to import. Name at least one CSV or xlsx file, or a dataset.")
    stored = Study.open(root).manifest.report if Study.exists(root) else None
    if stored:
        is_own = stored.pairing != "planned" or bool(stored.stages)
    else:
        is_own = own_report is not None and (options != _NO_OPTIONS or not _fits(report, files, task))
    if not is_own and options != _NO_OPTIONS:
        raise ProctorError(
            f"{root} is scored as success or failure on its protocol's trials, so the options for a lab's "
            "own sheets do not apply. Leave them out, or import into a new study."
        )
    request = _Request(_read(files, is_own, options), rollouts, policy, task, options, is_own)
    is_own_plan = (root / "plan.csv").resolve() in (file.resolve() for file in files)
    if not Study.exists(root):
        if is_own_plan:
            raise ProctorError(f"A study in {root} would overwrite its plan.csv. Choose another folder.")
        _create(root, request, _own_report(request, own_report) if own_report and is_own else report)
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


def _read(files: Sequence[Path], is_own: bool, options: ImportOptions) -> list[Sheet]:
    messages, sheets = ImportMessages(), []
    named = [header for _, header in options.columns]
    known = (*own_columns.KNOWN, *map(normalise, named)) if is_own else columns.KNOWN
    for file in files:
        with messages.at(""):
            if file.suffix.lower() != ".json":
                sheets += read_sheets(file, known, scores=is_own)
            elif is_own:
                sheets.append(read_eval_info(file))
            else:
                raise ProctorError(
                    f"{file} is JSON. Import lerobot-eval's results into a study of their own."
                )
    messages.stop_at_problems()
    for header in named:
        if not any(own_columns.find_column(sheet, header) for sheet in sheets):
            raise unknown("column", header, {typed for sheet in sheets for typed in sheet.headers.values()})
    return sheets


def _fits(report: ReportSpec, files: Sequence[Path], task: str | None) -> bool:
    """Whether the files are about the report's tasks: they name one of its conditions, and no other task.

    A name that is nearly one of its tasks is a typo, and is refused later.
    """
    try:
        sheets = _read(files, False, _NO_OPTIONS)
    except ProctorError:
        return False
    vocabulary = report.vocabulary
    known = {spelling_key(name) for term in vocabulary.tasks for name in (term.id, term.title, *term.aliases)}
    rows = [row for sheet in sheets for row in sheet.rows]
    tasks = {spelling_key(name) for name in (task, *(row.get(*columns.TASK) for row in rows)) if name}
    tasks |= known & {spelling_key(sheet.worksheet) for sheet in sheets}
    labels = [name for term in vocabulary.conditions for name in (term.id, term.title, *term.aliases)]
    labels += [*vocabulary.retired_labels, *(shared.label for shared in vocabulary.shared_labels)]
    conditions = {spelling_key(row.get(*columns.CONDITION)) for row in rows}
    return (
        bool(tasks & known)
        and (not sheets or not conditions.isdisjoint(map(spelling_key, labels)))
        and all(get_close_matches(name, known, 1, _TYPO_LIKENESS) for name in tasks - known)
    )


def _own_report(request: _Request, make: Callable[[SheetContents], ReportSpec]) -> ReportSpec:
    """The report for a new study of a lab's own tasks, which follows from a first reading of its sheets."""
    empty = Snapshot(Manifest(origin="imported", report=make(SheetContents())), [], [], [], [])
    reader = OwnRowReader(empty, request.policy, request.task, request.options, messages := ImportMessages())
    reader.read(request.sheets)
    messages.stop_at_problems()
    if request.rollouts and (request.task or not reader.contents.tasks):
        reader.contents.tasks.setdefault(normalise(request.task or ANY_TASK), request.task or ANY_TASK)
    return make(reader.contents)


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
    if request.is_own:
        parsed, changes = _own_changes(study, request, messages)
    else:
        parsed = _parse_rows(study, request, messages) if request.sheets else ParsedRows()
        changes = find_changes(study, parsed, messages)
        _note_unused_cells(study, changes, messages)
    new = {row.slot: row.where for row in parsed.verdicts if row.slot in changes.results}
    refuse_results_that_reopen(study, new, messages)
    messages.stop_at_problems()
    if request.rollouts:
        to_copy = join_rollouts(study, request.rollouts, request.policy, request.task, changes, messages)
        messages.stop_at_problems()
    note_consequences(study, changes, messages)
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


def _own_changes(study: Snapshot, request: _Request, messages: ImportMessages) -> tuple[ParsedRows, Changes]:
    spec, options = study.manifest.report, request.options
    refuse_changed_design(spec, options)
    reader = OwnRowReader(study, request.policy, request.task, options, messages)
    reader.read(request.sheets)
    messages.stop_at_problems()
    changes = find_changes(study, reader.parsed, messages)
    changes.trials = reader.index.added
    if spec.stages and (unstaged := {trial.task for trial in changes.trials} - spec.stages.keys()):
        messages.problem(
            "",
            f"The study's stages were fixed without {', '.join(sorted(unstaged))}. "
            "Import all the files into a new study.",
        )
    for slot in changes.corrections.keys() & reader.unnumbered.keys():
        messages.problem(
            reader.unnumbered[slot],
            "The row differs from the stored one in its place, and may be a correction or another rollout. "
            "Add a Trial column. The stored rows are numbered from 0 in each task.",
        )
    if study.manifest.origin == "imported":
        note_design(spec, options, reader, messages)
    return reader.parsed, changes


def refuse_results_that_reopen(study: Snapshot, new: Mapping[Slot, str], messages: ImportMessages) -> None:
    """A stop rule has passed over withdrawn and skipped trials. Adding them would give it a second chance."""
    if not study.manifest.stopping:
        return
    active = {trial.id for trial in study.active_trials}
    for (_, trial), where in new.items():
        if trial not in active:
            messages.problem(
                where,
                "The trial was withdrawn or skipped, and this study stops early, so a late result would "
                "raise its error rate. Delete the row.",
            )


def _note_unused_cells(study: Snapshot, changes: Changes, messages: ImportMessages) -> None:
    if not study.manifest.report.matrices and any("cell" in trial.tags for trial in changes.trials):
        messages.note(
            "",
            "The column 'cell' is kept with each trial, but the report has no concept matrices: only a plan "
            "says which cells were withheld. For those, plan the study and score its plan.csv.",
        )


def _parse_rows(study: Snapshot, request: _Request, messages: ImportMessages) -> ParsedRows:
    sheets, reader = request.sheets, RowReader(study, request.policy, request.task, messages)
    layouts = []
    for sheet in _tables(sheets, messages):
        with messages.at(sheet.where()):
            layouts.append(reader.read(sheet))
    messages.stop_at_problems()
    if all(layout.only_trials for layout in layouts):
        takes_answers = study.manifest.origin == "planned" and study.manifest.report.attempts == "journeys"
        messages.problem(
            sheets[0].where(),
            "Found no outcomes. Add a Status column, or a column for each policy, of Success and Failure."
            + (" To have answers scored, put them under the header Reply." if takes_answers else ""),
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


def note_consequences(study: Snapshot, changes: Changes, messages: ImportMessages) -> None:
    if study.manifest.origin == "planned":
        for name in changes.policies:
            messages.note("", f"The plan had no policy {name!r}, so it was added by an amendment.")
    if study.manifest.judged_blind and changes.results:
        messages.note("", "The study was planned blind, but a sheet that names each policy is not blind.")
    _note_broken_rules(study, changes, messages)
    for metric in study.manifest.report.metrics:
        is_bare = any((metric.of or metric.id) not in verdict.metrics for verdict in changes.results.values())
        if is_bare and metric.falls_back_on_success and metric.kind != "rate":
            messages.note(
                "",
                f"In {metric.title}, a bare success counts in full and a failure as 0. For partial credit, "
                "import the answers, under the header Reply.",
            )
    trials = [trial.id for trial in (*study.active_trials, *changes.trials)]
    policies = [policy.name for policy in study.active_policies] + changes.policies
    settled = study.scored.keys() | study.out_of_retries | changes.results.keys()
    missing = sum((name, trial) not in settled for name in policies for trial in trials)
    if study.manifest.stopping:
        messages.note("", "The study stops early: results past its stop are kept, and are not counted.")
    elif missing and study.manifest.report.pairing == "planned":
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
