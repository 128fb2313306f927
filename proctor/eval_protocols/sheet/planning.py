"""From one instruction or a sheet's rows to trials, and to the report that suits them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.seeds import derive_seed
from proctor.core.tabletop import Scene
from proctor.core.utils.spreadsheets import normalise, spelling_key
from proctor.eval_protocols.sheet.positions import Layout, layouts, position_tags, quarter_tags
from proctor.eval_protocols.sheet.prompts import MAX_TRIALS, PromptRow
from proctor.eval_protocols.sheet.regions import parse_regions
from proctor.eval_protocols.sheet.stages import PROGRESS_METRIC, stage_report, time_metric
from proctor.study.measures import SUCCESS, Metric
from proctor.study.records import Trial
from proctor.study.report_spec import ALL_TASKS, Comparison, Subset
from proctor.study.vocabulary import Term

_POOLED = Subset(id="pooled", title="Pooled")
_UNNAMED = {"task": Term(id="sheet", title="Task"), "condition": Term(id="sheet", title="all")}
"""For a sheet without that column. A conclusion then reads `on all trials`."""
_ONLY_CONDITION = "Standard"
_LONGEST_TASK_ID = 48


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

    def __init__(
        self, prompts: Sequence[PromptRow], repeats: int, stages: tuple[str, ...] = (), positions: str = ""
    ) -> None:
        """`repeats`, `stages` and `positions` apply where the sheet gives none."""
        if sum(prompt.repeats or repeats for prompt in prompts) > MAX_TRIALS:
            raise ProctorError(f"The sheet makes over {MAX_TRIALS:,} trials. Split it, or repeat less.")
        self.notes: list[str] = []
        self._tasks = _terms("task", [prompt.task for prompt in prompts], ALL_TASKS)
        self._conditions = _terms("condition", [prompt.condition for prompt in prompts], _POOLED.id)
        self._rows: dict[str, _Row] = {}
        self._add_rows(prompts, repeats)
        self._partners = self._find_partners()
        self._stages = self._find_stages(stages)
        self._positions = self._find_positions(positions)
        self.regions = {text: parse_regions(text) for text in dict.fromkeys(self._positions.values())}
        """The objects and regions of each different `Positions` text."""

    def trials(self) -> list[Trial]:
        """Every row once, in the sheet's order, then every second repeat, and so on."""
        turns = [(repeat, row) for row in self._rows.values() for repeat in range(row.repeats)]
        return [self._trial(row, repeat) for repeat, row in sorted(turns, key=lambda turn: turn[0])]

    def placed_trials(self, empty_table: Scene, seed: int, purpose: str) -> list[Trial]:
        """The trials, with the start positions of those that have regions. A family shares its positions.

        Each task and condition goes through the same sequence, so each is well spread by itself.
        """
        trials = self.trials()
        families: dict[str, list[Trial]] = defaultdict(list)
        for trial in trials:
            families[trial.family].append(trial)
        sequences: dict[tuple[str, ...], Iterator[tuple[int, Layout]]] = {}
        placed = {}
        for family in families.values():
            if not (text := self._positions.get(self._row_of(family[0]))):
                continue
            kind = (text, family[0].task, *sorted(trial.condition for trial in family))
            if kind not in sequences:
                sequences[kind] = enumerate(layouts(self.regions[text], seed, purpose), start=1)
            number, layout = next(sequences[kind])
            scene = empty_table.model_copy(update={"placements": layout}).model_dump(mode="json")
            shared = {"items": tuple(place.item.id for place in layout), "setup": {"scene": scene}}
            for trial in family:
                tags = trial.tags | position_tags(number, layout, self.regions[text])
                placed[trial.id] = trial.model_copy(update=shared | {"tags": tags})
        return [placed.get(trial.id, trial) for trial in trials]

    def vocabulary(self) -> dict[str, Any]:
        return {"tasks": tuple(self._tasks.values()), "conditions": tuple(self._conditions.values())}

    def report(self, time_limit_s: float, own_metrics: Sequence[Metric] = ()) -> dict[str, Any]:
        """The report's layout. Conclusions pool all trials, since a sheet does not say which matter most."""
        conditions = [term.id for term in self._conditions.values()]
        pooled = [_POOLED] if len(conditions) > 1 else []
        primary = _POOLED.id if pooled else conditions[0]
        comparisons = self._comparisons()
        shown = list(dict.fromkeys([primary, *conditions]))
        time = time_metric(time_limit_s)
        progress = [PROGRESS_METRIC] if self._stages else []
        outcomes = [metric.id for metric in (*progress, SUCCESS)]
        task_titles = {term.id: term.title for term in self._tasks.values()}
        stage_rates, stage_sections = stage_report(self._stages, task_titles, shown)

        def means(name: str, title: str, metrics: Sequence[Metric]) -> list[dict[str, Any]]:
            section = {"kind": "metrics", "id": name, "title": title, "conditions": shown}
            by_task = len(self._tasks) > 1
            return [section | {"metrics": [m.id for m in metrics], "by_task": by_task}] if metrics else []

        parts = quarter_tags(region for regions in self.regions.values() for region in regions)
        by_position = {
            "kind": "factors",
            "id": "start_positions",
            "title": "By start position",
            "tags": parts,
        }
        sections = [
            *stage_sections,
            *means("progress", "Progress", progress if len(shown) > 1 or len(self._tasks) > 1 else []),
            {
                "kind": "rates",
                "id": "success",
                "title": "Success",
                "conditions": shown,
                "by_task": len(self._tasks) > 1,
            },
            *([by_position] if parts else []),
            *means("time_to_success", "Time to success", [time]),
            *means("measurements", "Other measurements", own_metrics),
            {
                "kind": "policies",
                "id": "policy_against_policy",
                "title": "Policy against policy",
                "condition": primary,
                "metrics": [*outcomes, time.id] if progress else outcomes,
            },
            {
                "kind": "paired",
                "id": "matched_rows",
                "title": "Matched rows",
                "comparisons": [c.id for c in comparisons],
                "metrics": outcomes,
            },
            {
                "kind": "failures",
                "id": "failure_modes",
                "title": "How the policies failed",
                "condition": primary,
            },
        ]
        return {
            "primary": {"condition": primary, "metric": outcomes[0]},
            "headline": [primary],
            "headline_metrics": outcomes,
            "metrics": [*progress, time, *stage_rates, *own_metrics],
            "stages": self._stages,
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

    def _find_stages(self, default: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
        """The stages of each task that has any. One row may give them for its whole task."""
        stated: dict[str, tuple[str, ...]] = {}
        for row in self._rows.values():
            names = row.prompt.stages
            if names and [*map(str.casefold, stated.setdefault(row.task, names))] != [
                *map(str.casefold, names)
            ]:
                raise ProctorError(
                    f"Two rows of one task have different stages: [{', '.join(stated[row.task])}] and, in "
                    f"{row.id}, [{', '.join(names)}]. Make them the same, or tell the tasks apart in a Task "
                    "column."
                )
        stages = {term.id: names for term in self._tasks.values() if (names := stated.get(term.id, default))}
        if stages and (plain := [term.title for term in self._tasks.values() if term.id not in stages]):
            self.notes.append(f"Tasks without stages, whose progress is 0 or 1: {', '.join(plain)}.")
        return stages

    def _find_positions(self, default: str) -> dict[str, str]:
        """A row takes its own positions, or else those of its family, of its task, or the default."""
        stated: dict[str, set[str]] = defaultdict(set)
        for row in self._rows.values():
            for group in (row.task, row.family) if row.prompt.positions else ():
                stated[group].add(row.prompt.positions)
        positions = {}
        for row in self._rows.values():
            of_family = stated[row.family] if row.family else set()
            if len(of_family) > 1:
                raise ProctorError(
                    f"The rows of the family {row.prompt.family!r} share a scene, but have different start "
                    "positions. Make them the same."
                )
            choices = of_family or ({row.prompt.positions} - {""}) or stated[row.task] or {default}
            if len(choices) > 1:
                raise ProctorError(
                    f"The row {row.id} has no start positions, and the other rows of its task differ in "
                    "theirs. Fill in its cell."
                )
            if text := min(choices):
                positions[row.id] = text
        return positions

    def _row_of(self, trial: Trial) -> str:
        return trial.id.rpartition("#")[0] if trial.repeat else trial.id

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


class InstructionDesign(SheetDesign):
    """The design of one task that is given by its instruction. Its trials are numbered from 1."""

    def __init__(self, instruction: str, trials: int, stages: tuple[str, ...], positions: str) -> None:
        if trials > MAX_TRIALS:
            raise ProctorError(f"A study has at most {MAX_TRIALS:,} trials of one task. Ask for fewer.")
        # A report of several studies takes tasks with the same id for one, so the id follows the instruction.
        task = normalise(instruction)
        if len(task) > _LONGEST_TASK_ID or task == ALL_TASKS or not any(map(str.isalnum, task)):
            task = f"task_{derive_seed(task):08x}"
        row = PromptRow(prompt=instruction, task=task, condition=_ONLY_CONDITION)
        super().__init__([row], trials, stages, positions)
        self._tasks = {
            key: Term(id=term.id, title=" ".join(instruction.split())) for key, term in self._tasks.items()
        }

    def _trial(self, row: _Row, repeat: int) -> Trial:
        name = f"trial-{repeat + 1:03d}"
        return super()._trial(row, repeat).model_copy(update={"id": name, "family": name})

    def _row_of(self, trial: Trial) -> str:
        return next(iter(self._rows))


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
        terms.setdefault(spelling_key(text), Term(id=normalise(text), title=text) if text else _UNNAMED[kind])
    return terms


def _require_all_or_none(kind: str, cells: Iterable[str]) -> None:
    """Refuse a partly filled column, since a blank could mean either "as above" or "none"."""
    filled = [bool(cell) for cell in cells]
    if any(filled) and not all(filled):
        raise ProctorError(
            f"Prompt {filled.index(False) + 1} of the sheet has no {kind}, though others have. "
            "Fill in the whole column, or empty it."
        )
