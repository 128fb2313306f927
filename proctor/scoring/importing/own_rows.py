"""Parsing sheets of a lab's own tasks: their tasks, conditions, factors and scores are whatever they hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import Row, Sheet, normalise, spelling_key
from proctor.scoring.importing import columns
from proctor.scoring.importing.aliases import Aliases, Terms, UserNames
from proctor.scoring.importing.durations import Durations
from proctor.scoring.importing.layout import NUMBER
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.options import ImportOptions, SheetContents
from proctor.scoring.importing.own_columns import OwnLayout, find_own_layout
from proctor.scoring.importing.own_scores import RowScore, ScoreReader
from proctor.scoring.importing.own_trials import ALL_CONDITIONS, TrialIndex
from proctor.scoring.importing.rows import (
    ParsedRows,
    ResultRow,
    TrialRow,
    author_of,
    numbered_trial,
    refuse_overridden_options,
    refuse_spreadsheet_errors,
)
from proctor.scoring.importing.scores import count_stages, is_blank, is_word, number
from proctor.scoring.policy_results import DURATION
from proctor.study.labels import Label
from proctor.study.records import Trial, Verdict
from proctor.study.report_spec import ALL_TASKS
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.stages import PROGRESS
from proctor.study.vocabulary import Term

POINTS = "score"
"""The metric that keeps a score as it was written, where the top score is the lab's own."""

_UNNAMED_TASK = "task"
_TOTALS = ("total", "totals", "sum", "mean", "average", "avg", "overall", "successrate")
_NO_MODE = ("none", "success", "ok")
_NOT_VOID = ("", "-", "n/a", "na", "nan", "null", "none", "no", "n", "false", "f", "ok", "valid")


@dataclass(frozen=True)
class _Table:
    """A sheet, with how to read it."""

    sheet: Sheet
    layout: OwnLayout
    scores: ScoreReader
    durations: Durations | None
    worksheet_is: str
    """`policy`, `task` or `worksheet` (a factor) in a workbook of several tables, and otherwise empty."""

    def text(self, row: Row, name: str) -> str:
        """A field's cells, joined if it has several columns."""
        return "/".join(filter(None, (row.cells[column] for column in self.layout.fields[name])))


class OwnRowReader:
    """Parses a lab's sheets into `parsed`, `index` and `contents`, and records each bad row as a problem.

    It also reads the partial scores of a planned study with stages, whose rows must name the plan's trials.
    """

    def __init__(
        self,
        study: Snapshot,
        policy: str | None,
        task: str | None,
        options: ImportOptions,
        messages: ImportMessages,
    ) -> None:
        self.parsed, self.contents = ParsedRows(), SheetContents()
        self.index = TrialIndex(study.trials, ((a.policy, a.trial) for a in study.attempts))
        self.unnumbered: dict[Slot, str] = {}
        """The rows that are told apart only by their order."""
        self._study, self._options, self._messages = study, options, messages
        self._planned = study.manifest.origin == "planned"
        self._spec, self._trials = study.manifest.report, {trial.id: trial for trial in study.trials}
        self._stored_tasks = {trial.task for trial in study.trials}
        vocabulary = self._spec.vocabulary
        modes = {attempt.failure_mode for attempt in study.attempts} - {""}
        self._terms = {
            "task": Aliases(study).tasks,
            "condition": _terms(vocabulary.conditions, (trial.condition for trial in study.trials)),
            "failure mode": _terms(vocabulary.reported_modes, modes),
        }
        self._policies = UserNames(entry.name for entry in study.policies)
        self._ids = UserNames(self._trials)
        self._levels: dict[str, UserNames] = defaultdict(lambda: UserNames(()))
        for trial in study.trials:
            for name, level in (trial.tags | {"family": trial.family}).items():
                self._levels[name].canonical(level)
        self._policy, self._task = " ".join((policy or "").split()), (task or "").strip()
        self._rows_before: Counter[object] = Counter()
        self._first_rows: dict[tuple[str, Slot], Row] = {}
        self._named: dict[str, set[str]] = {"policy": set(), "task": set()}

    def read(self, sheets: Sequence[Sheet]) -> None:
        tables = []
        for sheet in sheets:
            several = sum(other.path == sheet.path and bool(other.rows) for other in sheets) > 1
            with self._messages.at(sheet.where()):
                tables.append(self._table(sheet, several))
        self._messages.stop_at_problems()
        tables = self._with_results(tables)
        for table in tables:
            with self._messages.at(table.sheet.where()):
                table.scores.refuse_totals()
        self._refuse_mixed_scales(tables)
        self._messages.stop_at_problems()
        for table in sorted(tables, key=lambda table: not table.layout.has_results):
            if not table.layout.has_results:
                self.index.hold_claimed()
            self._describe(table)
            used = {column for found in table.layout.fields.values() for column in found}
            for row in table.sheet.rows:
                with self._messages.at(table.sheet.where(row.line)):
                    refuse_spreadsheet_errors(table.sheet, row, used - {*table.layout.fields["ignore"]})
                    self._read_row(table, row)
        self.index.refuse_edited_trials(self._messages)
        given = {"policy": self._policy, "task": self._task and self._term("task", self._task)}
        refuse_overridden_options(given, self._named, self._messages)

    def _table(self, sheet: Sheet, several: bool) -> _Table:
        stages = [*self._spec.stages.values(), self._options.stages]
        plan = {normalise(tag) for trial in self._study.trials for tag in trial.tags} if self._planned else ()
        layout = find_own_layout(sheet, self._options, max(stages, key=len), bool(self._policy), plan)
        if self._planned:
            layout.unread += layout.fields.pop("factor", [])
        scores = ScoreReader(sheet, layout, self._options.success, max(map(len, stages)))
        durations = None
        if (column := layout.column("duration")) and len(layout.policies) > 1:
            layout.unread += layout.fields.pop("duration")  # It could be any policy's.
        elif column:
            durations = Durations.of(sheet.headers[column], [row.cells[column] for row in sheet.rows])
        stands_for = ""
        if several and not (self._policy or layout.policies or layout.column("policy")):
            stands_for = "policy"
        elif several:
            stands_for = "worksheet" if self._task or layout.column("task") else "task"
        return _Table(sheet, layout, scores, durations, stands_for)

    def _with_results(self, tables: list[_Table]) -> list[_Table]:
        """The tables that hold results or failure modes. A workbook may also hold summaries and notes."""
        useful = [t for t in tables if t.layout.has_results or t.layout.column("failure_mode")]
        numbered = {t.sheet.path for t in useful if t.layout.column("trial")}
        useful = [t for t in useful if t.layout.column("trial") or t.sheet.path not in numbered]
        for table in tables:
            sheet, is_plan = table.sheet, "paired_with" in table.sheet.headers
            if any(table is other for other in useful):
                continue
            if useful and (is_plan or any(other.sheet.path == sheet.path for other in useful)):
                self._messages.note(sheet.where(), "Not read, since it has no trials with outcomes.")
            elif sheet.headers:
                self._messages.problem(
                    sheet.where(),
                    f"Found no outcomes among {', '.join(sheet.headers.values())}. Head their column Success "
                    "or Score, or name it with --column outcome=HEADER. For a column of codes, "
                    "also give the code of a success with --success CODE.",
                )
        if useful and not any(table.sheet.rows for table in useful):
            where = useful[0].sheet.where()
            self._messages.problem(
                where, "Found no trials under the header. Check that it is the right file."
            )
        sheets = Counter(table.sheet.path for table in useful)
        return [t if sheets[t.sheet.path] > 1 else self._table(t.sheet, several=False) for t in useful]

    def _refuse_mixed_scales(self, tables: Sequence[_Table]) -> None:
        """A weak policy's scores out of 5 may never pass 1, and would be read as successes."""
        scales = [(table, scale) for table in tables for scale in table.scores.scales.values()]
        stored = (a.verdict for a in self._study.scored.values() if a.verdict)
        if any(POINTS in v.metrics for v in stored) or any(s.in_points for _, s in scales):
            for table in (table for table, scale in scales if scale.assumed):
                self._messages.problem(
                    table.sheet.where(),
                    "The scale is unclear: no score here is over 1, but the study's other scores go higher. "
                    "Give the score of a success with --success N.",
                )

    def _describe(self, table: _Table) -> None:
        sheet, layout, note = table.sheet, table.layout, self._messages.note

        def headers(found: Iterable[str]) -> str:
            return ", ".join(repr(sheet.headers[column]) for column in found)

        is_own = sheet.headers.keys() >= columns.OF_OWN_RESULTS
        self.contents.partial_scores |= table.scores.has_scores and not is_own
        self.contents.names_scenes |= layout.names_scenes or is_own
        if layout.policies:
            note(sheet.where(), f"Read as one column per policy: {', '.join(layout.policies.values())}.")
        if (column := layout.column("outcome")) and column not in columns.OUTCOME:
            note(sheet.where(), f"Read the column {headers([column])} as the outcomes.")
        table.scores.describe(self._messages)
        if table.durations and table.durations.assumed:
            note(sheet.where(), f"Read {headers(layout.fields['duration'])} in seconds: it gives no unit.")
        if table.worksheet_is in ("policy", "task"):
            note(str(sheet.path), f"Took each worksheet's name as its {table.worksheet_is}.")
        if not layout.column("trial"):
            note(
                sheet.where(), "No column numbers the trials, so they are numbered in the order of the rows."
            )
        if layout.fields["factor"]:
            note(sheet.where(), f"Kept as factors: {headers(layout.fields['factor'])}.")
        if layout.fields["metric"] and len(layout.policies) > 1:
            layout.unread += layout.fields.pop("metric")
        elif layout.fields["metric"]:
            note(sheet.where(), f"Kept as numbers in results.csv: {headers(layout.fields['metric'])}.")
        unread = [headers([column]) for column in (*layout.unread, *table.scores.unread)]
        if unread := unread + [f"number {position} (no header)" for position in sheet.unnamed_columns]:
            note(sheet.where(), f"Columns not read: {', '.join(unread)}.")

    def _read_row(self, table: _Table, row: Row) -> None:
        layout, where = table.layout, table.sheet.where(row.line)
        for name in ("trial", "policy", "task", "condition"):
            if spelling_key(text := table.text(row, name)) in _TOTALS:
                raise ProctorError(f"The row is headed {text!r}, so it is no trial. Delete it.")
        if not layout.has_results:
            if mode := self._mode(table.text(row, "failure_mode")):
                author, kind = author_of(table.sheet, table.text(row, "judge"))
                label = Label(
                    failure_mode=mode, author=author, author_kind=kind, note=table.text(row, "note")
                )
                self.parsed.labels.append(ResultRow(where, self._slot(table, row, ""), label))
            return
        void = table.text(row, "void").casefold().removesuffix(".")
        is_void = void not in _NOT_VOID and number(void) != 0
        for column in layout.policies or ("",):
            stages = self._stages(table, row)
            if is_void or (score := table.scores.read(row, column, stages)) is None:
                self.parsed.not_collected += 1
                continue
            verdict = self._verdict(table, row, score, stages)
            slot = self._slot(table, row, layout.policies.get(column, ""))
            first = self._first_rows.setdefault((table.sheet.where(), slot), row)
            if first.cells != row.cells:
                raise ProctorError(
                    f"{' on '.join(slot)} is also in line {first.line}. Give each trial its own number, or "
                    "name the column that tells them apart with --column factor=HEADER."
                )
            self.parsed.verdicts.append(ResultRow(where, slot, verdict))

    def _stages(self, table: _Table, row: Row) -> tuple[str, ...]:
        """An imported study's tasks all have the same stages."""
        if self._planned:
            trial = self._trials.get(self._ids.canonical(table.text(row, "trial")))
            return (
                self._spec.stages.get(trial.task, ()) if trial else max(self._spec.stages.values(), key=len)
            )
        return next(iter(self._spec.stages.values()), self._options.stages)

    def _slot(self, table: _Table, row: Row, header: str) -> Slot:
        policy, where = self._policy_of(table, row, header), table.sheet.where(row.line)
        typed, prompt = table.text(row, "trial"), table.text(row, "prompt")
        if not typed and (self._planned or table.layout.column("trial")):
            source = "Copy it from the study's plan.csv" if self._planned else "Fill it in"
            raise ProctorError(f"The row has no trial. {source}, or delete the row.")
        if self._planned:
            name, scene = self._ids.canonical(typed), {"scene": row.get(*columns.TAGS["scene"])}
            self.parsed.trials.append(TrialRow(where, name, "", frozenset(), prompt, "", "", "", scene))
            return policy, name
        task = self._task_of(table, row)
        if typed in self._trials and self._trials[typed].task == task:
            return policy, typed
        factors = {column: self._level(column, row.cells[column]) for column in table.layout.fields["factor"]}
        if table.worksheet_is == "worksheet":
            factors["worksheet"] = self._level("worksheet", table.sheet.worksheet)
        family, repeat = table.text(row, "family"), table.text(row, "repeat")
        trial = Trial(
            id="",
            task=task,
            condition=self._condition_of(table, row),
            family=family
            and self._level("family", family if family.startswith(task) else f"{task}/{family}"),
            instruction=prompt,
            repeat=int(number(repeat) or 0),
            tags={name: level for name, level in factors.items() if level},
        )
        if not (numbered := bool(typed)):
            self._rows_before[key := (policy, task, table.layout.has_results)] += 1
            typed = str(self._rows_before[key] - 1)
        if typed.isdecimal() and len(typed) < 16:
            name = numbered_trial(task, int(typed))
        else:
            is_own = table.sheet.headers.keys() >= columns.OF_OWN_RESULTS
            name = self._ids.canonical(typed if is_own or typed.startswith(task) else f"{task}-{typed}")
        slot = policy, self.index.find(policy, trial.model_copy(update={"id": name}), where, self._messages)
        if not numbered:
            self.unnumbered[slot] = where
        return slot

    def _policy_of(self, table: _Table, row: Row, header: str) -> str:
        """A policy's name. Each of its checkpoints is a policy of its own."""
        typed = header or table.text(row, "policy")
        typed = " ".join((typed or (table.sheet.worksheet if table.worksheet_is == "policy" else "")).split())
        self._named["policy"].add(self._policy if not typed or typed in UserNames([self._policy]) else typed)
        checkpoint = table.text(row, "checkpoint")
        step = checkpoint.lstrip("0") or "0" if checkpoint.isdecimal() else checkpoint
        if not (typed := "/".join(filter(None, (typed or self._policy, step)))):
            raise ProctorError("The row names no policy. Give one in a Policy column or with --policy.")
        if (name := self._policies.canonical(typed)) != typed:
            self._messages.note("", f"Took the policy {typed!r} to be {name!r}.")
        return name

    def _task_of(self, table: _Table, row: Row) -> str:
        typed = table.text(row, "task") or (table.sheet.worksheet if table.worksheet_is == "task" else "")
        if not (typed := typed or self._task):
            if table.layout.column("task") or len(self._stored_tasks) > 1:
                raise ProctorError("The row names no task. Give one in a Task column or with --task.")
            typed = next(iter(self._stored_tasks), _UNNAMED_TASK)
        if (task := self._term("task", typed)) == ALL_TASKS:
            raise ProctorError(f"The report uses {typed!r} for a total. Give that task another name.")
        self._named["task"].add(task)
        return task

    def _condition_of(self, table: _Table, row: Row) -> str:
        if not table.layout.column("condition"):
            return ALL_CONDITIONS
        if not (typed := table.text(row, "condition")):
            raise ProctorError("The row names no condition, though others do. Fill in the whole column.")
        return ALL_CONDITIONS if normalise(typed) == ALL_CONDITIONS else self._term("condition", typed)

    def _term(self, kind: str, typed: str) -> str:
        """The id of a task, condition or failure mode. One that the study lacks is added."""
        if known := self._terms[kind].find(typed := _plain(typed)):
            return known
        if self._planned:
            return self._terms[kind].require(typed)
        self._terms[kind].add(name := normalise(typed.replace("-", "minus ", typed.startswith("-"))), typed)
        new = {"task": self.contents.tasks, "condition": self.contents.conditions}
        new.get(kind, self.contents.failure_modes)[name] = typed
        return name

    def _level(self, factor: str, text: str) -> str:
        return text and self._levels[factor].canonical(_plain(" ".join(text.split())))

    def _mode(self, text: str) -> str:
        return "" if is_blank(text) or spelling_key(text) in _NO_MODE else self._term("failure mode", text)

    def _verdict(self, table: _Table, row: Row, score: RowScore, stages: tuple[str, ...]) -> Verdict:
        typed = table.text(row, "failure_mode")
        mode = self._mode("" if is_word(typed) or typed in ("0", "1") else typed)
        if mode and len(table.layout.policies) > 1:
            raise ProctorError(
                f"The failure mode {typed!r} could be any policy's. "
                "Move failure modes to a sheet of their own, with a Policy column."
            )
        if mode and score.success:
            self._messages.note(
                table.sheet.where(row.line), "A success has no failure mode, so it is left out."
            )
        metrics = {
            column: float(text.replace(",", "."))
            for column in table.layout.fields["metric"]
            if NUMBER.fullmatch(text := row.cells[column]) and len(text) < 100
        }
        if table.durations and (seconds := table.durations.seconds(table.text(row, "duration"))) is not None:
            metrics[DURATION], self.contents.durations = seconds, True
        if score.points is not None:
            metrics[POINTS] = score.points
        completed = count_stages(score.share, stages) if stages and score.share is not None else None
        if score.share is not None and not stages:
            metrics[PROGRESS] = score.share
            self.contents.partial_scores |= 0 < score.share < 1
        elif score.share is None and table.scores.has_scores:
            self._messages.note(
                table.sheet.where(row.line), "The failure has no score, so its progress is 0."
            )
        author, kind = author_of(table.sheet, table.text(row, "judge"))
        return Verdict(
            success=score.success,
            author=author,
            author_kind=kind,
            failure_mode="" if score.success else mode or self._mode(score.code),
            note=table.text(row, "note"),
            metrics=metrics,
            stages_completed=None if score.success else completed,
        )


def _terms(known: Iterable[Term], used: Iterable[str]) -> Terms:
    return Terms("name", (*(Term(id=name, title=name) for name in set(used)), *known))


def _plain(text: str) -> str:
    """A number in one spelling, however a spreadsheet saved it. Any other text is left as it is."""
    return f"{float(text.replace(',', '.')):.15g}" if len(text) < 16 and NUMBER.fullmatch(text) else text
