"""From a sheet's rows to trials, and to the report that suits them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import normalise, spelling_key
from proctor.eval_protocols.sheet.prompts import MAX_TRIALS, PromptRow
from proctor.study.records import Trial
from proctor.study.report_spec import ALL_TASKS, Comparison, Subset
from proctor.study.vocabulary import Term

_POOLED = Subset(id="pooled", title="Pooled")
_UNNAMED = Term(id="sheet", title="Sheet")


@dataclass(frozen=True)
class _Row:
    id: str
    task: str
    condition: str
    family: str
    repeats: int
    prompt: PromptRow


class SheetDesign:
    """The trials, vocabulary and report layout that follow from a sheet's rows.

    Each repeat is a scene of its own, which is built again at another time in the study.
    """

    def __init__(self, prompts: Sequence[PromptRow], repeats: int) -> None:
        if sum(prompt.repeats or repeats for prompt in prompts) > MAX_TRIALS:
            raise ProctorError(f"The sheet makes over {MAX_TRIALS:,} trials. Split it, or repeat less.")
        self.notes: list[str] = []
        self._tasks = _terms("task", [prompt.task for prompt in prompts], ALL_TASKS)
        self._conditions = _terms("condition", [prompt.condition for prompt in prompts], _POOLED.id)
        self._rows: dict[str, _Row] = {}
        self._add_rows(prompts, repeats)
        self._partners = self._find_partners()

    def trials(self) -> list[Trial]:
        """Every row once, in the sheet's order, then every second repeat, and so on."""
        turns = [(repeat, row) for row in self._rows.values() for repeat in range(row.repeats)]
        return [self._trial(row, repeat) for repeat, row in sorted(turns, key=lambda turn: turn[0])]

    def vocabulary(self) -> dict[str, Any]:
        return {"tasks": tuple(self._tasks.values()), "conditions": tuple(self._conditions.values())}

    def report(self) -> dict[str, Any]:
        """The report's layout. Conclusions pool all trials, since a sheet does not say which matter most."""
        conditions = [term.id for term in self._conditions.values()]
        pooled = [_POOLED] if len(conditions) > 1 else []
        primary = _POOLED.id if pooled else conditions[0]
        comparisons = self._comparisons()
        shown = list(dict.fromkeys([primary, *conditions]))
        sections = [
            {
                "kind": "rates",
                "id": "success",
                "title": "Success",
                "conditions": shown,
                "by_task": len(self._tasks) > 1,
            },
            {
                "kind": "policies",
                "id": "policy_against_policy",
                "title": "Policy against policy",
                "condition": primary,
            },
            {
                "kind": "paired",
                "id": "matched_rows",
                "title": "Matched rows",
                "comparisons": [c.id for c in comparisons],
            },
            {
                "kind": "failures",
                "id": "failure_modes",
                "title": "How the policies failed",
                "condition": primary,
            },
        ]
        return {
            "primary": {"condition": primary},
            "headline": [primary],
            "subsets": pooled,
            "comparisons": comparisons,
            "sections": sections,
        }

    def _add_rows(self, prompts: Sequence[PromptRow], repeats: int) -> None:
        _require_all_or_none("episode", [prompt.episode for prompt in prompts])
        seen: Counter[str] = Counter()
        for prompt in prompts:
            task = self._tasks[spelling_key(prompt.task)].id
            name = _row_id(task, prompt.episode or str(seen[task]))
            seen[task] += 1
            if name in self._rows:
                raise ProctorError(
                    f"Two rows of the sheet are both {name}. Give each row of a task its own episode number, "
                    "and list each trial once: every policy is run on every row."
                )
            family = f"{task}/{spelling_key(prompt.family)}" if prompt.family else ""
            condition = self._conditions[spelling_key(prompt.condition)].id
            self._rows[name] = _Row(name, task, condition, family, prompt.repeats or repeats, prompt)

    def _find_partners(self) -> dict[str, _Row]:
        """Pair each row with the row that it references.

        A reference may also mean a training episode, so a doubtful one is left unpaired.
        """
        citing = [row for row in self._rows.values() if row.prompt.reference]
        partners = {}
        for row in citing:
            cited = self._rows.get(_row_id(row.task, row.prompt.reference))
            if (
                cited
                and row.prompt.episode
                and cited.condition != row.condition
                and cited.family == row.family
            ):
                partners[row.id] = cited
        citations = Counter((self._rows[name].condition, cited.id) for name, cited in partners.items())
        partners = {
            name: cited
            for name, cited in partners.items()
            if citations[self._rows[name].condition, cited.id] == 1
        }
        if unpaired := [row.id for row in citing if row.id not in partners]:
            self.notes.append(
                f"Rows left unpaired: {len(unpaired)}, starting with {unpaired[0]}. A reference must name an "
                "episode of the same task and family but another condition, and no other row of its "
                "condition may name the same."
            )
        return partners

    def _comparisons(self) -> list[Comparison]:
        titles = {term.id: term.title for term in self._conditions.values()}
        kinds = dict.fromkeys(
            (self._rows[name].condition, cited.condition) for name, cited in self._partners.items()
        )
        return [
            Comparison(
                id=f"{first}_vs_{second}",
                title=f"{titles[first]} minus {titles[second]}",
                first=first,
                second=second,
            )
            for first, second in kinds
        ]

    def _trial(self, row: _Row, repeat: int) -> Trial:
        suffix = f"#{repeat + 1}" if repeat else ""
        partner = self._partners.get(row.id)
        words = {"scene": row.prompt.scene, "answer": row.prompt.answer}
        return Trial(
            id=row.id + suffix,
            task=row.task,
            condition=row.condition,
            family=(row.family or row.id) + suffix,
            paired_with=partner.id + suffix if partner and repeat < partner.repeats else "",
            instruction=row.prompt.prompt,
            repeat=repeat,
            tags={tag: text for tag, text in words.items() if text},
        )


def _row_id(task: str, episode: str) -> str:
    name = normalise(episode)
    return f"{task}-{name.lstrip('0').zfill(3) if name.isdecimal() else name}"


def _terms(kind: str, typed: Sequence[str], reserved: str) -> dict[str, Term]:
    """The terms by spelling key. Each one's title is its first spelling in the sheet."""
    _require_all_or_none(kind, typed)
    terms: dict[str, Term] = {}
    for text in typed:
        if normalise(text) == reserved:
            raise ProctorError(f"The report uses {text!r} for a total. Give that {kind} another name.")
        terms.setdefault(spelling_key(text), Term(id=normalise(text), title=text) if text else _UNNAMED)
    return terms


def _require_all_or_none(kind: str, cells: Iterable[str]) -> None:
    """Refuse a partly filled column, since a blank could mean either "as above" or "none"."""
    filled = [bool(cell) for cell in cells]
    if any(filled) and not all(filled):
        raise ProctorError(
            f"Prompt {filled.index(False) + 1} of the sheet has no {kind}, though others have. "
            "Fill in the whole column, or empty it."
        )
