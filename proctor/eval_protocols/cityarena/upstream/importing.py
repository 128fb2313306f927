"""Imports results files of 360CityArena's runner into a study. Either all rows are imported, or none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import Sheet
from proctor.core.utils.words import counted
from proctor.eval_protocols.cityarena.episode_summary import EpisodeSummary
from proctor.eval_protocols.cityarena.upstream.flags import for_imported_rows
from proctor.eval_protocols.cityarena.upstream.metadata import read_metadata
from proctor.eval_protocols.cityarena.upstream.reading import NEEDED, ImportedResult, read_result
from proctor.scoring.importing import ImportSummary
from proctor.scoring.importing.messages import ImportMessages
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import Amendment, PolicyEntry, Recording, Trial, Verdict, Void
from proctor.study.report_spec import ReportSpec
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.store import Store

_SERIES = {
    1: "localization",
    2: "landmark_search_language",
    3: "landmark_search_image",
    4: "counting",
    5: "map_navigation",
    7: "language_guided_navigation",
    8: "relational_spatial_reasoning",
}
_REPLACED = Void(cause="operator", reason="A later row of results.csv took its place.")
_NO_ROW = Void(cause="fault", reason="The run completed, and wrote no row for this task.")

type _Run = dict[str, ImportedResult]
"""One model's last row for each task, under one run id."""


def import_rows(
    root: Path, sheets: Sequence[Sheet], unity_report: ReportSpec, name: str | None
) -> ImportSummary:
    """Adds the rows to the study, creating it if needed. `name` replaces the model's name in every row."""
    findings = ImportMessages()
    if Study.exists(root):
        manifest = Study.open(root).manifest
    else:
        report = for_imported_rows(_report_beside(sheets[0]) or unity_report)
        manifest = Manifest(origin="imported", simulated=True, max_retries=0, report=report)
    condition = _condition(manifest.report)
    for sheet in sheets:
        if (own := _condition(_report_beside(sheet) or unity_report)) != condition:
            findings.problem(
                sheet.where(),
                f"It holds 360CityArena results ({own}), which {root} is not a study of. Use another folder.",
            )
    runs = _read_runs(sheets, condition, name, findings)
    scheduled = [trial for sheet in sheets for trial in _scheduled(sheet, condition, runs)]
    if not Study.exists(root):
        _Changes(Snapshot(manifest, [], [], [], []), findings).take(runs, scheduled)
        Study.create(root, manifest)
    study = Study.open(root)
    with study.writing() as store:
        before = study.snapshot()
        changes = _Changes(before, findings)
        changes.take(runs, scheduled)
        with store.transaction():
            changes.append_to(store)
        study.export_plan([*before.trials, *changes.trials.values()])
    _note_gaps(study.snapshot(), findings)
    return ImportSummary(
        trials=len(changes.trials),
        results=len(changes.results) - changes.corrections,
        corrections=changes.corrections,
        labels=0,
        not_collected=0,
        already_present=changes.already_present,
        notes=findings.notes,
    )


def _condition(report: ReportSpec) -> str:
    return " ".join(term.id for term in report.vocabulary.conditions)


def _report_beside(sheet: Sheet) -> ReportSpec | None:
    """The report specification of the study that the file is in, if any.

    The columns do not name the world.
    """
    if not (sheet.path.name == "results.csv" and Study.exists(sheet.path.parent)):
        return None
    return Study.open(sheet.path.parent).manifest.report


def _read_runs(
    sheets: Sequence[Sheet], condition: str, name: str | None, findings: ImportMessages
) -> list[_Run]:
    runs: dict[tuple[str, ...], _Run] = defaultdict(dict)
    for sheet in sheets:
        if missing := [column for column in NEEDED if column not in sheet.headers]:
            findings.problem(
                sheet.where(), f"It has no {missing[0]} column. Import the file as it was written."
            )
            continue
        if not sheet.rows:
            findings.problem(
                sheet.where(), "It has no rows under the header. Check that it is the right file."
            )
        if "evaluation_score" not in sheet.headers:
            findings.note(
                sheet.where(), "It has no evaluation_score, so a count scores 1 if exact and else 0."
            )
        for row in sheet.rows:
            with findings.at(sheet.where(row.line)):
                result = read_result(sheet, row, condition)
                if not result.model.setdefault("name", name or result.model["model"]):
                    raise ProctorError("It names no model. Give one with --policy NAME.")
                run = runs[result.run_id or sheet.where(), *result.model.values()]
                if result.trial.id in run:
                    findings.note(
                        result.where, "The task was run again. As upstream, only its last row counts."
                    )
                run[result.trial.id] = result
    findings.stop_at_problems()
    return list(runs.values())


def _scheduled(sheet: Sheet, condition: str, runs: Sequence[_Run]) -> list[Trial]:
    """The trials listed in the run's metadata. A task that crashed has no row, but still counts 0."""
    metadata = read_metadata(sheet.path.parent)
    ids, own = metadata.get("task_ids"), [run for run in runs if _first(run).run_id == metadata.get("run_id")]
    trials = [
        Trial(id=str(id_), task=_SERIES[id_ // 1000], condition=condition, family=str(id_))
        for id_ in (ids if own and isinstance(ids, list) else ())
        if isinstance(id_, int) and id_ // 1000 in _SERIES
    ]
    # It is given a void attempt, or the report would stay incomplete and name no winner.
    if metadata.get("status") == "completed" and len(own) == 1:
        blank = replace(_first(own[0]), recording=Recording(duration_s=0, frames=0, imported=True))
        for trial in trials:
            own[0].setdefault(trial.id, replace(blank, trial=trial, outcome=_NO_ROW))
    return trials


def _first(run: _Run) -> ImportedResult:
    return next(iter(run.values()))


def _signature(recording: Recording | None, outcome: Verdict | Void) -> tuple[object, ...]:
    """Values that identify one attempt at a task, even after a spreadsheet has rounded its numbers."""
    summary = EpisodeSummary.of(recording)
    tokens = recording and recording.metrics.get("input_tokens")
    score = round(outcome.metrics.get("evaluation_score", 0), 2) if isinstance(outcome, Verdict) else None
    return (summary and (summary.status, summary.act_requests, round(summary.elapsed_s, 1)), tokens, score)


@dataclass
class _Changes:
    """The trials, policies and results that an import will add to a study."""

    before: Snapshot
    findings: ImportMessages
    trials: dict[str, Trial] = field(default_factory=dict)
    policies: list[PolicyEntry] = field(default_factory=list)
    results: list[tuple[Slot, ImportedResult]] = field(default_factory=list)
    corrections: int = 0
    already_present: int = 0

    def __post_init__(self) -> None:
        self._scored = set(self.before.scored)
        self._seen: dict[Slot, list[tuple[object, ...]]] = defaultdict(list)
        attempts = {attempt.id: attempt for attempt in self.before.attempts}
        outcomes: list[tuple[int, Verdict | Void]] = [
            (e.attempt, e.judgement) for e in self.before.verdict_log
        ]
        for id_, outcome in outcomes + [(a.id, a.void) for a in attempts.values() if a.void]:
            self._seen[attempts[id_].policy, attempts[id_].trial].append(
                _signature(attempts[id_].recording, outcome)
            )

    def take(self, runs: Sequence[_Run], scheduled: Iterable[Trial]) -> None:
        results = (result for run in runs for result in run.values())
        for result in sorted(results, key=lambda result: result.outcome == _NO_ROW):  # Real rows first.
            self._take_trial(result.trial, result.where)
        for run in runs:
            name = self._policy_for(run)
            for result in run.values():
                slot = (name, result.trial.id)
                if self._is_imported(slot, result):
                    self.already_present += 1
                    continue
                self.corrections += self._replaces(slot, result)
                self.results.append((slot, result))
                self._seen[slot].append(_signature(result.recording, result.outcome))
                self._scored |= {slot} if isinstance(result.outcome, Verdict) else set()
        for trial in scheduled if self.before.manifest.origin == "imported" else ():
            if trial.id not in self._known_trials:
                self.trials[trial.id] = trial
        self.findings.stop_at_problems()

    def append_to(self, store: Store) -> None:
        store.add_trials(self.trials.values())
        for policy in self.policies:
            store.add_policy(policy)
            if self.before.manifest.origin == "planned":
                store.add_amendment(
                    Amendment(kind="add_policy", subject=policy.name, reason="Results imported.")
                )
        counting = {slot: attempt.id for slot, attempt in self.before.scored.items()}
        for slot, result in self.results:
            attempt = store.start_attempt(*slot)
            if isinstance(result.outcome, Verdict):
                if slot in counting:
                    store.add(counting[slot], _REPLACED)
                counting[slot] = attempt
            store.add(attempt, result.recording)
            store.add(attempt, result.outcome)

    @property
    def _known_trials(self) -> dict[str, Trial]:
        return {trial.id: trial for trial in self.before.trials} | self.trials

    def _is_imported(self, slot: Slot, result: ImportedResult) -> bool:
        return _signature(result.recording, result.outcome) in self._seen[slot]

    def _replaces(self, slot: Slot, result: ImportedResult) -> bool:
        """Whether the result replaces a scored one.

        A timeout is kept as a void attempt, and replaces nothing.
        """
        return (
            slot in self._scored
            and isinstance(result.outcome, Verdict)
            and not self._is_imported(slot, result)
        )

    def _take_trial(self, trial: Trial, where: str) -> None:
        known = self._known_trials.get(trial.id)
        if known and known.task != trial.task:
            self.findings.problem(where, f"Task {trial.id} is {trial.task} here, but {known.task} elsewhere.")
        elif not known and self.before.manifest.origin == "planned":
            self.findings.problem(
                where, "The study's plan lacks this task. Import both files into a new folder."
            )
        elif not known:
            self.trials[trial.id] = trial

    def _policy_for(self, run: _Run) -> str:
        """The run's policy.

        Runs of one model share a policy, unless one repeats a task that another finished.
        """
        first = _first(run)
        known = [*self.before.policies, *self.policies]
        alike = [p for p in known if p.kind == "imported" and p.config.get("model") == first.model]
        for policy in sorted(alike, key=lambda policy: policy.config["run_id"] != first.run_id):
            clashes = any(self._replaces((policy.name, task), result) for task, result in run.items())
            if not clashes or policy.config["run_id"] == first.run_id != "":
                return policy.name
        plain, taken = first.model["name"], {policy.name.casefold() for policy in known}
        names = (plain, f"{plain}@{first.run_id or 2}", *(f"{plain}@{n}" for n in range(3, len(taken) + 4)))
        name = next(name for name in names if name.casefold() not in taken)
        if name != plain:
            self.findings.note(first.where, f"This is another run of {plain}, and is reported as {name}.")
        provenance = {key: first.model[key] for key in ("provider", "model") if first.model[key]}
        provenance["prompt"] = "those of the runner that wrote the file"
        config = {"model": first.model, "run_id": first.run_id}
        self.policies.append(PolicyEntry(name=name, kind="imported", config=config, provenance=provenance))
        return name


def _note_gaps(study: Snapshot, findings: ImportMessages) -> None:
    for policy in study.policies:
        if lacking := sum((policy.name, trial.id) not in study.scored for trial in study.trials):
            findings.note(
                "",
                f"{policy.name} has no result for {counted(lacking, 'task')} of the study's "
                f"{len(study.trials)}. Each counts 0 in its official scores.",
            )
