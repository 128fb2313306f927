"""Learns to answer questions without their pictures, as a model that ignored them might."""

import re

import numpy as np
from scipy.stats import binom, rankdata
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit

from proctor.eval_protocols.campus.qa.drawing import marker_pixels
from proctor.eval_protocols.campus.qa.questions import Question


def guesses(trials, viewer=None):
    """Whether each question is answered rightly by a classifier that was trained on the others.

    It sees the text. Given a viewer, it also sees where in their views the dots are drawn.
    """
    rows, owners, truths = [], [], []
    for number, trial in enumerate(trials):
        text, options = trial.setup["text"], trial.setup["options"]
        dots = list(_dots(viewer, Question.model_validate(trial.setup))) if viewer else []
        for letter, clues in zip("ABCDEF", _clues(text, options, dots), strict=False):
            # Each clue counts once for all templates, and once for this one alone.
            rows.append({f"{of} {clue}": 1 for clue in clues for of in ("any", trial.tags["template"])})
            owners.append(number)
            truths.append(letter == trial.setup["answer"])
    table = DictVectorizer(dtype=np.float32).fit_transform(rows)
    owners, truths, scores = np.array(owners), np.array(truths), np.zeros(len(rows))
    # Answers are dealt in rounds. To hold out part of a round would teach that its letters are the rare ones.
    rounds = np.array([int(trial.id[-4:]) // len(trial.setup["options"]) for trial in trials])
    for train, test in PredefinedSplit(rounds[owners] % 6).split():
        model = LogisticRegression(max_iter=500).fit(table[train], truths[train])
        scores[test] = model.decision_function(table[test])
    return np.array([truths[owners == n][scores[owners == n].argmax()] for n in range(len(trials))])


def leaks(trials, right, level=0.0001):
    """The templates, and "all", that the guesser answers better than chance would."""
    templates = np.array([trial.tags["template"] for trial in trials])
    chance = np.array([1 / len(trial.setup["options"]) for trial in trials])
    groups = {"all": templates != ""} | {str(name): templates == name for name in sorted(set(templates))}
    return [
        name
        for name, among in groups.items()
        if binom.sf(right[among].sum() - 1, among.sum(), chance[among].mean()) < level
    ]


def _dots(viewer, question):
    """Each dot's place in its picture, at several sizes of step. Rows count from the horizon."""
    views = [figure for _, figure in question.figures if figure.kind == "view"]
    marks = (pair for view in views for pair in zip(view.marks, marker_pixels(viewer, view), strict=True))
    for number, (column, row) in enumerate(pixel for mark, pixel in marks if not mark.label):
        yield f"dot {number} column {int(6 * column / viewer.optics.width)}"
        for steps in (2, 4, 8):
            yield f"dot {number} row {steps} {int(steps * np.log(max(1, row - viewer.optics.height / 2)))}"


def _clues(text, options, dots):
    words = [re.findall(r"[a-z]+|\d+(?:\.\d+)?", option.lower()) for option in options]
    numbers = [[float(word) for word in said if word[0].isdigit()] or [0] for said in words]
    asked = set(re.findall(r"left|right|forward|backward|\d+", text))
    totals = np.array([sum(found) for found in numbers])
    measures = {
        "first number": [found[0] for found in numbers],
        "last number": [found[-1] for found in numbers],
        "total": totals,
        "from the centroid": abs(totals - totals.mean()),
        "length": [len(option) for option in options],
        "like the others": [sum(len(set(enumerate(a)) & set(enumerate(b))) for b in words) for a in words],
        "like the question": [len(asked & set(said)) for said in words],
    }
    ranks = {name: rankdata(values) for name, values in measures.items()}
    for index, said in enumerate(words):
        yield [
            f"position {index}",
            f"option {options[index]}",
            *(f"rank by {name} {rank[index]}" for name, rank in ranks.items()),
            *(f"word {place} {word}" for place, word in enumerate(said)),
            *(f"round {number == round(number)}" for number in numbers[index]),
            *(f"asked {word} position {index}" for word in asked),
            *(f"asked {word} option {options[index]}" for word in asked),
            *(f"{dot} rank {ranks['total'][index]}" for dot in dots),
            *(f"{dot} {word} option {options[index]}" for dot in dots for word in asked),
        ]
