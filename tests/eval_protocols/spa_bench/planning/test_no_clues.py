"""Guessing from position, yaw or the order of listing does no better than chance."""

import math
from collections import defaultdict

import pytest
from scipy.stats import norm

from proctor.eval_protocols.spa_bench.planning import plan_trials
from tests.eval_protocols.spa_bench.designs import full_plan, settings, setup_of, with_task

pytestmark = pytest.mark.slow

# With about a hundred comparisons, a fair plan passes them all 99 times in 100.
LIMIT = norm.isf(0.01 / 2 / 100)

CLUES = {
    "leftmost": lambda p, scene: p.y_m,
    "furthest forward": lambda p, scene: p.x_m,
    "nearest the robot": lambda p, scene: -math.hypot(p.x_m, p.y_m),
    "nearest the middle": lambda p, scene: -math.hypot(p.x_m - sum(scene.table.reach_m) / 2, p.y_m),
    "nearest the bowl": lambda p, scene: (
        -math.hypot(p.x_m - scene.table.bowl.x_m, p.y_m - scene.table.bowl.y_m)
    ),
    "straightest": lambda p, scene: -abs(p.yaw_deg),
    "listed first": lambda p, scene: -scene.placements.index(p),
}


def many(task, count):
    """Far more independent scenes than a study has, so that a small clue shows."""
    return plan_trials(with_task(task, counts={"id": count}, counterfactual_families=0), 0).trials


def z_score(guesses):
    """Of (right, chance) pairs."""
    excess = sum(right - chance for right, chance in guesses)
    return excess / math.sqrt(sum(chance * (1 - chance) for _, chance in guesses))


def guess_scores(trials, clues, is_candidate, group):
    guesses = defaultdict(list)
    for trial in trials:
        setup = setup_of(trial)
        target = setup.scene.placement(setup.goal.target)
        candidates = [p for p in setup.scene.placements if is_candidate(p, target)]
        for clue in clues:
            guess = max(candidates, key=lambda p: CLUES[clue](p, setup.scene))
            guesses[group(trial), clue].append((guess is target, 1 / len(candidates)))
    return {key: z_score(found) for key, found in guesses.items()}


def concept(trial):
    return trial.tags["cell"].split(" / ")[0]


@pytest.mark.parametrize("task", ["object_state", "referential_description", "relative_size"])
def test_no_concept_can_be_guessed_from_where_the_candidates_stand(task):
    def is_candidate(placement, target):
        return task == "relative_size" or placement.item.category == target.item.category

    scores = guess_scores(many(task, 900), CLUES, is_candidate, concept)
    assert not {key: z for key, z in scores.items() if abs(z) > LIMIT}


def test_ordinal_targets_are_spread_over_the_row():
    """Rows of three are left out: the paper never asks for their middle."""
    trials = [trial for trial in many("ordinal_position", 900) if len(trial.items) != 3]
    scores = guess_scores(trials, CLUES, lambda *_: True, lambda trial: len(trial.items))
    assert not {key: z for key, z in scores.items() if abs(z) > LIMIT}


def test_where_the_target_starts_does_not_tell_which_side_is_asked_for():
    guesses = defaultdict(list)
    for trial in many("relational_placement", 600):
        setup = setup_of(trial)
        target, reference = (
            setup.scene.placement(each) for each in (setup.goal.target, setup.goal.reference)
        )
        axis = "x_m" if setup.goal.direction in ("front", "behind") else "y_m"
        positive = setup.goal.direction in ("behind", "left")
        middle = sum(setup.scene.table.reach_m) / 2 if axis == "x_m" else 0
        guesses[axis, "start"].append(((getattr(target, axis) > getattr(reference, axis)) == positive, 0.5))
        guesses[axis, "room"].append(((getattr(reference, axis) < middle) == positive, 0.5))
    assert max(abs(z_score(found)) for found in guesses.values()) < LIMIT


def test_the_target_is_listed_anywhere_in_the_scene_and_its_text():
    trials = [t for seed in range(3) for t in full_plan(seed).trials if t.setup["goal"].get("target")]
    one_per_scene = {(trial.tags["scene"], trial.family): trial for trial in trials}.values()
    scores = guess_scores(one_per_scene, ["listed first"], lambda *_: True, lambda trial: trial.task)
    assert len(scores) == len(settings()["definitions"])
    assert max(map(abs, scores.values())) < LIMIT
    for trial in trials:
        assert trial.tags["scene"].startswith(setup_of(trial).scene.placements[0].item.name)
