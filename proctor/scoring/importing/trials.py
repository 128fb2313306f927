"""Turning rows into trials. Each must agree with the study's trial, or be new to an imported study."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import spelling_key
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.rows import TrialRow
from proctor.study.records import Trial
from proctor.study.snapshot import Snapshot

UNSTATED = "unstated"
"""The condition of a trial that is known only from a dataset."""


def resolve_condition(row: TrialRow, rows: Mapping[str, TrialRow], pairings: Mapping[str, str]) -> str:
    """The row's condition.

    If its shared label and subtype allow several, its reference decides, provided that only one fits.
    """
    if not row.conditions:
        raise ProctorError("The row names no condition. Give one in a Condition column.")
    options = sorted(row.conditions)
    if len(options) > 1 and (cited := rows.get(row.reference)):
        fitting = [option for option in options if cited.conditions & _citable(option, pairings)]
        options = fitting or options
    if len(options) > 1:
        raise ProctorError(
            f"The row's condition could be {' or '.join(options)}, and its subtype does not say which. "
            "Write one of them as the condition."
        )
    return options[0]


def _citable(condition: str, pairings: Mapping[str, str]) -> set[str]:
    """The conditions that a row may refer to.

    These are its partner's, and that of its partner's partner (the family's root).
    """
    partner = pairings.get(condition, "")
    return {partner, pairings.get(partner, "")} - {""}


class Pairer:
    """Finds the partner of each trial in a paired condition, from references or from families."""

    def __init__(
        self, trials: Mapping[str, Trial], pairings: Mapping[str, str], messages: ImportMessages
    ) -> None:
        """A trial that is already stored must have its `paired_with` set."""
        self._trials, self._pairings, self._messages = trials, pairings, messages
        self._partners: dict[str, str] = {}
        self._paired_to: dict[tuple[str, str], str] = {}
        self._in_family: dict[tuple[str, str], list[str]] = defaultdict(list)
        for trial in trials.values():
            if trial.family:
                self._in_family[trial.family, trial.condition].append(trial.id)
            if trial.paired_with:
                self._join(trial, trial.paired_with)

    def partners(self, rows: Iterable[TrialRow]) -> dict[str, str]:
        """Each paired trial's partner, by id.

        References from unpaired conditions, such as those to training episodes, are ignored.
        """
        paired = [row for row in rows if self._trials[row.id].condition in self._pairings]
        for row in sorted(paired, key=self._pairing_order):
            trial = self._trials[row.id]
            with self._messages.at(row.where):
                if row.reference:
                    self._join(trial, self._cited(trial, row.reference))
                elif trial.id not in self._partners:
                    self._pair_by_family(trial, row.where)
        return self._partners

    def _pairing_order(self, row: TrialRow) -> tuple[int, bool]:
        """A sort key.

        Partners come before the trials that reach them through a root, and rows with a reference before those
        without.
        """
        return len(_citable(self._trials[row.id].condition, self._pairings)), not row.reference

    def _cited(self, trial: Trial, reference: str) -> str:
        wanted, cited = self._pairings[trial.condition], self._trials.get(reference)
        cure = f"Refer to the {wanted} trial that it is compared with."
        if cited is None or cited.task != trial.task:
            raise ProctorError(f"The row refers to {reference!r}, which is no trial of {trial.task}. {cure}")
        if cited.condition != wanted:
            through_root = self._paired_to.get((cited.id, wanted))
            if through_root is None:
                raise ProctorError(
                    f"This {trial.condition} row refers to {cited.id}, which is {cited.condition}. {cure}"
                )
            cited = self._trials[through_root]
        in_own_family = self._in_family.get((trial.family, wanted))
        if in_own_family and cited.family not in ("", trial.family):
            raise ProctorError(
                f"The row refers to {cited.id}, of the family {cited.family}, though its own family "
                f"has {' and '.join(in_own_family[:4])}. Correct the reference or the family."
            )
        return cited.id

    def _pair_by_family(self, trial: Trial, where: str) -> None:
        wanted = self._pairings[trial.condition]
        candidates = self._in_family.get((trial.family, wanted), [])
        if len(candidates) == 1 and len(self._in_family[trial.family, trial.condition]) == 1:
            self._join(trial, candidates[0])
        else:
            self._messages.note(
                where, f"No reference pairs this {trial.condition} trial, so paired comparisons leave it out."
            )

    def _join(self, trial: Trial, partner: str) -> None:
        if (before := self._partners.setdefault(trial.id, partner)) != partner:
            raise ProctorError(
                f"Trial {trial.id} is paired with {partner} here, but with {before} elsewhere. "
                "Correct the reference."
            )
        if (other := self._paired_to.setdefault((partner, trial.condition), trial.id)) != trial.id:
            raise ProctorError(
                f"The {trial.condition} trials {other} and {trial.id} are both paired with {partner}, "
                "which would count it twice. Correct one reference."
            )


def new_trials(study: Snapshot, rows: Sequence[TrialRow], messages: ImportMessages) -> list[Trial]:
    merged = _merge_all(study, rows, messages)
    messages.stop_at_problems()
    if study.manifest.origin == "planned":
        return []

    vocabulary = study.manifest.report.vocabulary
    stored = {trial.id: trial for trial in study.trials}
    trials = dict(stored)
    for row in merged.values():
        if row.id not in stored:
            with messages.at(row.where):
                trials[row.id] = _as_trial(row, resolve_condition(row, merged, vocabulary.pairings))
    messages.stop_at_problems()
    partners = Pairer(trials, vocabulary.pairings, messages).partners(rows)
    messages.stop_at_problems()

    for trial in study.trials:
        if trial.condition == UNSTATED and merged[trial.id].conditions:
            messages.note(
                trial.id,
                "The trial came from a dataset, without a condition, and stays so. "
                "To use the sheet's, import it into a new study, and the dataset after it.",
            )
        elif (merged[trial.id].family, partners.get(trial.id, "")) != (trial.family, trial.paired_with):
            messages.note(
                trial.id,
                "The trial is stored without its family or pair, and stays so. "
                "To use them, import all the files into a new study.",
            )
    added = [
        trial.model_copy(update={"paired_with": partners.get(trial.id, "")})
        for trial in trials.values()
        if trial.id not in stored
    ]
    return _tag_counterfactuals(added, stored, vocabulary.counterfactual_condition, messages)


def _merge_all(study: Snapshot, rows: Sequence[TrialRow], messages: ImportMessages) -> dict[str, TrialRow]:
    merged = {trial.id: _as_row(trial) for trial in study.trials}
    for row in rows:
        with messages.at(row.where):
            if row.id in merged:
                if study.manifest.origin == "planned":
                    _require_planned_scene(merged[row.id], row)
                merged[row.id] = _merge(merged[row.id], row)
            elif study.manifest.origin == "planned":
                raise ProctorError(f"The plan has no trial {row.id!r}. Use an id from its plan.csv.")
            else:
                merged[row.id] = row
    return merged


def _require_planned_scene(planned: TrialRow, row: TrialRow) -> None:
    """Refuse a row whose scene is not the plan's, since plans with different seeds use the same trial ids."""
    ours, theirs = planned.tags.get("scene"), row.tags.get("scene")
    if ours and theirs and not _same_words(ours, theirs):
        raise ProctorError(
            f"Trial {row.id} has another scene here than in the plan. Check that the sheet was copied "
            "from this study's plan.csv; if the column holds your own notes, rename it."
        )


def _as_row(trial: Trial) -> TrialRow:
    return TrialRow(
        where="the study",
        id=trial.id,
        task=trial.task,
        conditions=frozenset({trial.condition} - {UNSTATED}),
        instruction=trial.instruction,
        family=trial.family,
        reference=trial.paired_with,
        repeat=str(trial.repeat),
        tags=trial.tags,
    )


def _as_trial(row: TrialRow, condition: str) -> Trial:
    if not row.task:
        raise ProctorError("The row names no task. Give one in a Task column or with --task.")
    return Trial(
        id=row.id,
        task=row.task,
        condition=condition,
        family=row.family,
        instruction=row.instruction,
        repeat=int(row.repeat or 0),
        tags=row.tags,
    )


def _merge(first: TrialRow, second: TrialRow) -> TrialRow:
    """Combine two rows about one trial. References are compared later, once they are resolved."""
    common = first.conditions & second.conditions
    for what, before, now, same in (
        ("task", first.task, second.task, first.task == second.task),
        ("condition", _either(first.conditions), _either(second.conditions), bool(common)),
        ("prompt", first.instruction, second.instruction, _same_words(first.instruction, second.instruction)),
        ("family", first.family, second.family, first.family == second.family),
        ("repeat", first.repeat, second.repeat, first.repeat == second.repeat),
    ):
        if before and now and not same:
            raise ProctorError(
                f"Trial {first.id} has the {what} {now!r} here, but {before!r} in {first.where}. "
                "A trial is the same for every policy: correct the row, or give it a number of its own."
            )
    return replace(
        first,
        task=first.task or second.task,
        conditions=common or first.conditions or second.conditions,
        instruction=first.instruction or second.instruction,
        family=first.family or second.family,
        reference=first.reference or second.reference,
        repeat=first.repeat or second.repeat,
        tags=second.tags | first.tags,
    )


def _either(conditions: frozenset[str]) -> str:
    return " or ".join(sorted(conditions))


def _same_words(first: str, second: str) -> bool:
    return first == second or spelling_key(first) == spelling_key(second)


def _tag_counterfactuals(
    added: list[Trial], stored: Mapping[str, Trial], condition: str, messages: ImportMessages
) -> list[Trial]:
    def is_member(trial: Trial) -> bool:
        return trial.condition == condition and bool(trial.family)

    sizes = Counter(trial.family for trial in added if is_member(trial))
    tags = {family: family for family, size in sizes.items() if size > 1}
    for trial in filter(is_member, stored.values()):
        tags[trial.family] = trial.tags.get("counterfactual", "")
        if sizes[trial.family] and not tags[trial.family]:
            messages.note(
                trial.family,
                "Part of this counterfactual family was imported earlier, so its consistency is not scored. "
                "To score it, import all the files into a new study.",
            )
    return [
        trial.model_copy(update={"tags": {"counterfactual": tags[trial.family]} | trial.tags})
        if is_member(trial) and tags.get(trial.family)
        else trial
        for trial in added
    ]
