"""Generates the question set: how many questions each template gets, and which option is correct."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from proctor.core.seeds import stream
from proctor.eval_protocols.campus.planning_threads import numbered
from proctor.eval_protocols.campus.qa.questions import Question, QuestionVariant, assemble
from proctor.eval_protocols.campus.qa.templates import TEMPLATES
from proctor.eval_protocols.campus.qa.visibility import UnsuitablePlaceError, VisibilityChecker


def counts(templates: Sequence[str], per_capability: int) -> dict[str, int]:
    """The number of questions for each template.

    A capability's templates have equal shares, rounded up so that every letter is correct equally often.
    """
    siblings = Counter(TEMPLATES[name].capability for name in templates)
    return {
        name: template.options * math.ceil(per_capability / siblings[template.capability] / template.options)
        for name, template in TEMPLATES.items()
        if name in templates
    }


def generate_questions(checker: VisibilityChecker, template: str, count: int, seed: int) -> list[Question]:
    """Questions of one template. A larger count keeps the questions of a smaller one, and adds to them.

    Raises `UnsuitablePlaceError` if the scene has no suitable place.
    """
    options = TEMPLATES[template].options
    truths, letters = (
        _shuffled_rounds(options, stream(seed, template, deck)) for deck in ("truths", "letters")
    )
    questions = []
    drafts = numbered(lambda number: draft(checker, template, stream(seed, template, number)), count)
    for number, variants in enumerate(drafts):
        true, right = variants.pop(next(truths)), next(letters)
        listed = [
            variants[index] for index in stream(seed, template, number, "order").permutation(options - 1)
        ]
        listed.insert(right, true)
        questions.append(assemble(listed, right))
    return questions


def draft(checker: VisibilityChecker, template: str, rng: np.random.Generator) -> list[QuestionVariant]:
    for _ in range(checker.design.tries):
        with suppress(UnsuitablePlaceError):
            return TEMPLATES[template].draft(checker, rng)
    raise UnsuitablePlaceError


def _shuffled_rounds(size: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(size).tolist()
