"""Setting the questions: how many of each template, and which option is right."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from proctor.core.seeds import stream
from proctor.eval_protocols.campus.qa.questions import Question, Version, assemble
from proctor.eval_protocols.campus.qa.templates import TEMPLATES
from proctor.eval_protocols.campus.qa.visibility import UnfitError, VisibilityChecker


def counts(templates: Sequence[str], per_capability: int) -> dict[str, int]:
    """A capability's templates have equal shares, rounded up so that every letter is right equally often."""
    siblings = Counter(TEMPLATES[name].capability for name in templates)
    return {
        name: template.options * math.ceil(per_capability / siblings[template.capability] / template.options)
        for name, template in TEMPLATES.items()
        if name in templates
    }


def set_questions(scout: VisibilityChecker, template: str, count: int, seed: int) -> list[Question]:
    """Raises `UnfitError` if the scene has no place for them. A larger count only adds to a smaller one."""
    options = TEMPLATES[template].options
    truths, letters = (_deck(options, stream(seed, template, deck)) for deck in ("truths", "letters"))
    questions = []
    for number in range(count):
        versions = draft(scout, template, stream(seed, template, number))
        true, right = versions.pop(next(truths)), next(letters)
        listed = [
            versions[index] for index in stream(seed, template, number, "order").permutation(options - 1)
        ]
        listed.insert(right, true)
        questions.append(assemble(listed, right))
    return questions


def draft(scout: VisibilityChecker, template: str, rng: np.random.Generator) -> list[Version]:
    for _ in range(scout.design.tries):
        with suppress(UnfitError):
            return TEMPLATES[template].draft(scout, rng)
    raise UnfitError


def _deck(size: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(size).tolist()
