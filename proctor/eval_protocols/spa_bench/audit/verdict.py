"""The audit of a training set. It is called clean only if every prompt was parsed and classified."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from proctor.core.utils.words import counted
from proctor.datasets.tools.findings import DatasetFinding, DatasetFindings, labelled
from proctor.eval_protocols.spa_bench.audit import grammar
from proctor.eval_protocols.spa_bench.audit.cells import Placements, asks_for, fits, possible_cells, present
from proctor.eval_protocols.spa_bench.audit.grammar import MASKED, NUMBER_WORDS, ORDINAL_WORDS, ParsedRequest
from proctor.eval_protocols.spa_bench.audit.mentions import MARK, Mention, ObjectNames, plain
from proctor.eval_protocols.spa_bench.planning.design import Design
from proctor.eval_protocols.spa_bench.planning.plan import defined_tasks
from proctor.eval_protocols.spa_bench.planning.tasks.base import Task
from proctor.study.matrix import Cell

_LONGEST_PROMPT = 1000
_NUMBER = rf"(?P<number>{'|'.join([*NUMBER_WORDS, *ORDINAL_WORDS])})"
_FIELDS = {"number": _NUMBER, "digit": _NUMBER, "ordinal": _NUMBER, "side": "(?P<side>left|right)"}
_ARTICLES = ("the", "a", "an")

type Verdict = Literal["clean", "leak", "unproven", "unrelated"]

_CONCLUSIONS = {
    "clean": "Clean: no withheld cell or evaluation paraphrase occurs, and every withheld cell has support.",
    "leak": "Leak: training shows what the evaluation withholds. Mask those prompts with "
    "`proctor dataset relabel`, or leave the episodes out with `proctor dataset merge --drop`.",
    "unproven": "Unproven: no leak was found, but the warnings stand in the way of a proof.",
    "unrelated": "Unrelated: nothing here was read as a Spa-Bench task, so nothing is proved.",
}


@dataclass(frozen=True)
class TrainingPrompt:
    """One training episode's prompt, with its scene if that is known."""

    episode: int
    prompt: str
    scene: Placements | None = None


@dataclass(frozen=True)
class Audit:
    """The result of auditing a training set."""

    verdict: Verdict
    errors: tuple[DatasetFinding, ...]
    """Each is a withheld cell or an evaluation paraphrase."""
    warnings: tuple[DatasetFinding, ...]
    """Prompts that could not be read or decided, and ingredients without support."""
    episodes: int
    prompts: int
    """The number of distinct prompts."""
    design: str
    """What they were checked against, in words."""

    def describe(self) -> str:
        totals = f"{counted(self.prompts, 'prompt')} in {counted(self.episodes, 'episode')}"
        return "\n".join(
            [
                *labelled(self.errors, self.warnings),
                f"{totals}, against {self.design}.",
                _CONCLUSIONS[self.verdict],
            ]
        )


def audit(
    training: Iterable[TrainingPrompt], design: Design, origin: str = "Spa-Bench", doubts: Iterable[str] = ()
) -> Audit:
    """Audit training prompts against a design.

    `origin` says whose design it is, and `doubts` are any reasons not to trust `training`.
    """
    read, auditor = cache(PromptParser(design).read), _Auditor(design)
    for doubt in doubts:
        auditor.warnings.add(doubt)
    episodes, prompts = set(), set()
    for shown in training:
        episodes.add(shown.episode)
        prompts.add(shown.prompt)
        auditor.add(shown, read(shown.prompt))
    # A prompt that names one of the objects and cannot be read may be anything.
    related = any(
        each.mentions if each.request is None else each.request.concept not in MASKED
        for each in map(read, prompts)
    )
    if related:
        auditor.check_support()
    errors, warnings = tuple(auditor.errors), tuple(auditor.warnings)
    verdict: Verdict = (
        "leak" if errors else "unrelated" if not related else "unproven" if warnings else "clean"
    )
    return Audit(verdict, errors, warnings, len(episodes), len(prompts), f"{origin} ({auditor.tasks})")


@dataclass(frozen=True)
class ParsedPrompt:
    """A training prompt's request, the objects that it names, and any wording of the evaluation's in it."""

    request: ParsedRequest | None
    """None for a prompt that cannot be read."""
    mentions: tuple[Mention, ...]
    """The first is what is to be moved, if the prompt names it."""
    paraphrase: str = ""
    """The evaluation paraphrase that it contains, if any."""
    reserved: str = ""
    """Any wording in it that only the evaluation's paraphrases use, even if it is not a whole paraphrase."""


@dataclass(frozen=True)
class _Template:
    text: str
    pattern: re.Pattern[str]
    concept: str
    count: int
    target: int
    """Which of its mentions is moved."""


class PromptParser:
    """Parses training prompts, with a design's templates and the general grammar."""

    def __init__(self, design: Design) -> None:
        self._names = ObjectNames(design.objects)
        self._sentences: list[_Template] = []
        self._paraphrases: list[_Template] = []
        trained, reserved = set(_ARTICLES), set()
        for task, definition in design.definitions.items():
            for key, wording in definition.wording.items() if definition else ():
                for paraphrased in (False, True):
                    self._sentences += [
                        _compile_template(text, task, key) for text in wording.templates(paraphrased)
                    ]
                # Under any verb, a phrase such as "the biggest object" is still the evaluation's.
                if design.tasks is None or task in design.tasks:
                    self._paraphrases += [_compile_template(text, task, key) for text in wording.paraphrases]
                    reserved |= {word for text in wording.paraphrases for word in plain(text).split()}
                trained |= {word for text in wording.templates(False) for word in plain(text).split()}
        self._reserved = grammar.concept_words(reserved - trained)

    def read(self, prompt: str) -> ParsedPrompt:
        if len(prompt) > _LONGEST_PROMPT:
            return ParsedPrompt(None, ())
        text, mentions = self._names.find(prompt)
        bare = " ".join(word for word in text.split() if word not in _ARTICLES)
        request = grammar.understand(text)
        for template in self._sentences:
            if match := template.pattern.fullmatch(bare):
                fields = match.groupdict()
                number = (NUMBER_WORDS | ORDINAL_WORDS).get(fields.get("number", ""), template.count)
                request = ParsedRequest(template.concept, number, fields.get("side", ""))
                mentions = mentions[template.target :] + mentions[: template.target]
                break
        used = [each for each in self._paraphrases if each.pattern.search(bare)]
        exact = [each.text for each in used if _is_about_our_objects(each, request, mentions)]
        reserved = [*(each.text for each in used), *sorted(self._reserved.intersection(text.split()))]
        return ParsedPrompt(
            request, tuple(mentions), "".join(exact[:1]), "".join(reserved[:1]) if request else ""
        )


def _is_about_our_objects(
    paraphrase: _Template, request: ParsedRequest | None, mentions: list[Mention]
) -> bool:
    """Whether a paraphrase is used of Spa-Bench's objects.

    Other tasks also say "the biggest object" or "transfer the block".
    """
    if paraphrase.concept in MASKED:
        return request is not None and all(len(mention) == 1 for mention in mentions)
    return request is not None or bool(mentions)


def _compile_template(text: str, task: str, key: str) -> _Template:
    objects = [field for field in re.findall(r"\{(.*?)\}", text) if field not in _FIELDS]
    target = next((place for place, field in enumerate(objects) if not field.endswith("reference")), 0)
    concepts = {"zero": "count", "one": "count", "many": "count", "addition": "direct"}
    concept = "near" if (task, key) == ("relational_placement", "direct") else concepts.get(key, key)
    pattern = re.compile(rf"(?<!\S){' '.join(_template_tokens(text))}(?!\S)")
    return _Template(text, pattern, concept, NUMBER_WORDS.get(key, 0), target)


def _template_tokens(text: str) -> Iterator[str]:
    seen = set()
    for place, part in enumerate(re.split(r"\{(.*?)\}", text)):
        if place % 2 == 0:
            yield from (word for word in plain(part).split() if word not in _ARTICLES)
        elif part not in _FIELDS:
            yield MARK
        else:
            yield r"\w+" if _FIELDS[part] in seen else _FIELDS[part]
            seen.add(_FIELDS[part])


@dataclass
class CellSupport:
    """The concepts and arguments that one task's training episodes are known to show.

    What they only might show does not count.
    """

    task: Task
    concepts: set[str] = field(default_factory=set)
    arguments: set[str] = field(default_factory=set)
    masked: set[str] = field(default_factory=set)

    def add_spatial(self, possible: Sequence[Cell]) -> None:
        if len(rows := {cell.row for cell in possible}) == 1:
            self.concepts |= rows
        if len(columns := {cell.column for cell in possible}) == 1:
            self.arguments.update(self._parts(columns.pop()))

    def add_masked(self, request: ParsedRequest, mentions: Sequence[Mention]) -> None:
        task = self.task
        if not mentions or not all(mention <= {item.name for item in task.objects} for mention in mentions):
            return
        if task.name == "counting":
            self.masked.add({"direct": "addition"}.get(request.concept, request.concept))
        elif request.concept == ("near" if task.name == "relational_placement" else "direct"):
            arguments = [argument for argument in task.arguments if fits(task, argument, mentions)]
            self.masked.update(arguments if len(arguments) == 1 else ())

    def lacking(self) -> Iterator[str]:
        for cell in self.task.withheld:
            if cell.row not in self.concepts:
                yield f"{cell.row_title!r} with another argument"
            for part in self._parts(cell.column):
                if part not in self.arguments:
                    yield f"{part!r} with another concept"
            if cell.column not in self.masked:
                yield f"{cell.column!r} under a masked prompt"

    def _parts(self, argument: str) -> list[str]:
        """Every direction is withheld for a pair, so its objects count one by one."""
        is_pair = self.task.name == "relational_placement"
        return [item.name for item in self.task.arguments[argument]] if is_pair else [argument]


class _Auditor:
    def __init__(self, design: Design) -> None:
        self.errors, self.warnings = DatasetFindings(), DatasetFindings()
        self._supports = [CellSupport(task) for task in defined_tasks(design, design.tasks)]
        self._asked: set[str] = set()
        trained = {item.name for task in defined_tasks(design, None) for item in task.objects}
        self._novel = {item.name for each in self._supports for item in each.task.guests} - trained
        self.tasks = ", ".join(support.task.name for support in self._supports)

    def add(self, shown: TrainingPrompt, parsed: ParsedPrompt) -> None:
        prompt, episode = repr(shown.prompt), shown.episode
        if parsed.paraphrase:
            self.errors.add(f"{prompt} has the evaluation's paraphrase {parsed.paraphrase!r}.", episode)
        elif parsed.reserved:
            self.warnings.add(f"{prompt} has {parsed.reserved!r}, which paraphrases test as new.", episode)
        if parsed.request is None:
            self.warnings.add(f"cannot read {prompt}.", episode)
            return
        mentions = present(parsed.mentions, shown.scene)
        if parsed.request.concept in MASKED:  # It has no task, so only objects new to every task count.
            self._note_guests(self._novel, "a masked episode, and the evaluation", shown, parsed)
        for support in self._supports:
            support.add_masked(parsed.request, mentions)
            if asks_for(support.task, parsed.request):
                self._asked.add(support.task.name)
                self._decide(support, shown, parsed)

    def check_support(self) -> None:
        if unasked := [each.task.name for each in self._supports if each.task.name not in self._asked]:
            self.warnings.add(
                f"No prompt asks for a concept of {', '.join(unasked)}, so nothing supports their withheld "
                "cells. If the evaluation leaves them out, audit with its protocol.tasks."
            )
        for support in self._supports:
            if support.task.name in self._asked and (lacking := dict.fromkeys(support.lacking())):
                self.warnings.add(f"{support.task.name}: no episode is known to show {'; '.join(lacking)}.")

    def _decide(self, support: CellSupport, shown: TrainingPrompt, parsed: ParsedPrompt) -> None:
        assert parsed.request
        task, prompt, episode = support.task, repr(shown.prompt), shown.episode
        possible = possible_cells(task, parsed.request, parsed.mentions, shown.scene)
        withheld = [cell.id for cell in possible if cell.status == "withheld"]
        if withheld and len(withheld) == len(possible):
            self.errors.add(f"{prompt} is in {task.name}'s withheld cell {' or '.join(withheld)}.", episode)
        elif withheld:
            why = (
                "the scene does not settle it" if shown.scene else "the dataset stores no scene to settle it"
            )
            self.warnings.add(f"{prompt} may be in a withheld cell of {task.name}, and {why}.", episode)
        else:
            support.add_spatial(possible)
        guests = {item.name for item in task.guests} - {item.name for item in task.objects}
        self._note_guests(guests, f"{task.name}, which", shown, parsed)

    def _note_guests(self, guests: set[str], where: str, shown: TrainingPrompt, parsed: ParsedPrompt) -> None:
        seen = [{placed.item.name} for placed in shown.scene or ()]
        for names in (*present(parsed.mentions, shown.scene), *seen):
            if names <= guests:
                self.warnings.add(f"the {min(names)} is shown in {where} tests it as new.", shown.episode)
