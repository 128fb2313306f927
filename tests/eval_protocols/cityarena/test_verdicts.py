from decimal import Decimal
from fractions import Fraction

import pytest

from proctor.core.chat import Reply
from proctor.core.errors import PolicyFaultError
from proctor.eval_protocols.cityarena import judging
from proctor.eval_protocols.cityarena.episode_summary import EpisodeSummary, FinalAnswer
from proctor.eval_protocols.cityarena.prompts import shipped
from proctor.eval_protocols.cityarena.validators import relative_accuracy
from proctor.eval_protocols.cityarena.verdicts import verdict_on
from tests.eval_protocols.cityarena.samples import at, task

EXACT = judging.ExactJudge(names_are_real=False)
RELATIONAL = task("relational_spatial_reasoning", name="Blue Fox")


def judged(task, text="", north_m=0, is_text=True, judge=EXACT, corrected_rules=False):
    answer = FinalAnswer(text=text, place=at(north_m), is_text=is_text)
    summary = EpisodeSummary(status="ANSWER", answer=answer, first_answer=answer, place=answer.place)
    return verdict_on(task, summary, judge, corrected_rules=corrected_rules)


def scores(verdict):
    return verdict.metrics["evaluation_score"], verdict.metrics.get("corrected_score")


@pytest.mark.parametrize(
    ("answer", "official", "corrected"),
    [
        ("x:1 y:2", 1, 1),
        ("I say X : 01\n Y :2, or x:0 y:0", 1, 1),
        ("x:0 y:0, or x:1 y:2", 0, 0),
        ("x:2 y:1", 0, 0),
        ("x:1 y:22", 0, 0),
        ("x:1, y:2", 0, 1),
        ("x:1y:2", 0, 1),
        ("(x=1, y=2)", 0, 1),
        ("x:1, y:2.5", 0, 0),
        ("y:2 x:1", 0, 0),
        pytest.param(f"x:{'1' * 5000} y:2", 0, 0, id="endless digits"),
    ],
)
def test_a_cell(answer, official, corrected):
    verdict = judged(task("localization", cell=(1, 2)), answer)
    assert (scores(verdict), verdict.success) == ((official, corrected), official)
    assert ("answer_misread" in verdict.flags) == (official != corrected)


@pytest.mark.parametrize(
    ("family", "radius_m"),
    [
        ("landmark_search_language", 10),
        ("landmark_search_image", 10),
        ("language_guided_navigation", 10),
        ("map_navigation", 20),
    ],
)
def test_arrival_is_strictly_within_the_radius(family, radius_m):
    inside, outside = (judged(task(family, goal=at(0)), north_m=m) for m in (radius_m - 1e-6, radius_m))
    assert (inside.success, scores(inside), outside.success, scores(outside)) == (True, (1, 1), False, (0, 0))
    assert outside.metrics["distance_to_goal_m"] == radius_m


@pytest.mark.parametrize(
    ("answer", "official", "corrected"),
    [
        *[(text, 1, 1) for text in ("10", "10.0", "1e1", "10.49")],
        *[
            ("10.5", 0.9, 0.9),
            ("9", 0.8, 0.8),
            ("8", 0.6, 0.6),
            ("5.01", 0.1, 0.1),
            ("5", 0, 0),
            ("15", 0, 0),
        ],
        *[("ten", 0, 1), ("10 trees", 0, 1), ("About 9.", 0, 0.8), ("ten (10)", 0, 1)],
        *[
            (text, 0, 0)
            for text in ("9 or 10", "1,0", "ten thousand", "NaN", "sNaN", "inf", "1e999999999", "-10", "")
        ],
    ],
)
def test_a_count(answer, official, corrected):
    verdict = judged(task("counting", count=10), answer)
    assert scores(verdict) == (official, corrected)
    assert verdict.success == (answer in ("10", "10.0", "1e1"))


def test_relative_accuracy_agrees_with_its_definition_in_fractions():
    for truth in range(1, 21):
        for answer in range(35):
            error = Fraction(abs(answer - truth), truth)
            passed = sum(error < Fraction(percent, 100) for percent in range(5, 55, 5))
            assert relative_accuracy(Decimal(answer), truth) == passed / 10
    assert [relative_accuracy(Decimal(answer), 0) for answer in ("0", "0.01")] == [1, 0]


@pytest.mark.parametrize(
    ("given", "text"), [(task("counting", count=7), "7"), (task("map_navigation", goal=at(0)), "")]
)
def test_an_answer_that_is_no_string_fails_only_officially(given, text):
    verdict = judged(given, text, is_text=False)
    assert (scores(verdict), verdict.failure_mode, verdict.flags) == (
        (0, 1),
        "validation_error",
        ("answer_not_text",),
    )
    assert judged(given, text, is_text=False, corrected_rules=True).success


def test_standing_at_the_goal_earns_nothing_without_an_answer_that_counts():
    goal = task("map_navigation", goal=at(0))
    stopped = verdict_on(goal, EpisodeSummary(status="STEP_LIMIT", place=at(3)), EXACT, corrected_rules=False)
    assert (stopped.success, scores(stopped), stopped.failure_mode) == (False, (0, 0), "step_limit")
    assert (stopped.metrics["is_correct"], stopped.metrics["distance_to_goal_m"]) == (1, 3)
    summary = EpisodeSummary(
        status="AWAY_FROM_GOAL", place=at(3), first_answer=FinalAnswer(text="", place=at(3))
    )
    assert scores(verdict_on(goal, summary, EXACT, corrected_rules=False)) == (0, 1)


def test_a_goal_outside_the_world_is_repaired_and_a_repeat_left_out():
    verdict = judged(task("map_navigation", goal=at(2000), repaired_goal=at(5)))
    assert (scores(verdict), verdict.flags) == ((0, 1), ("goal_outside_world",))
    verdict = judged(task("map_navigation", goal=at(0), repeat_of=0))
    assert (scores(verdict), verdict.flags) == ((1, None), ("repeated_task",))


def test_with_no_judge_only_invented_names_are_matched():
    assert [judged(RELATIONAL, name).success for name in ("blue-fox.", "Blue Fox Cafe", "")] == [
        True,
        False,
        False,
    ]
    verdict = judged(RELATIONAL, "Blue Fox", judge=judging.ExactJudge(names_are_real=True))
    assert (scores(verdict), verdict.failure_mode) == ((0, None), "unjudged")


@pytest.mark.parametrize(
    ("kind", "replies", "expected", "flags"),
    [
        ("openai", ["IS_CORRECT : true, not is_correct: False"], (1, 1), ()),
        ("openai", ["is_correct:False"], (0, 0), ()),
        ("openai", ["not_is_correct: true, is_correct: trueish, is_correct: False"], (0, 0), ()),
        ("openai", [Reply(text="is_correct: True", output_tokens=64)], (1, 1), ()),
        ("openai", [Reply(text="is_correct: True", output_tokens=65)], (1, 1), ("judge_needed_more",)),
        ("openai", ["True", None, "is_correct: True"], (1, 1), ("judge_needed_more",)),
        ("openai", ["True", None, ""], (0, None), ("unjudged",)),
        ("anthropic", ["is_correct: True"], (1, 1), ("judge_blind_upstream",)),
    ],
)
def test_the_judge_is_asked_until_it_rules_and_once_for_both_scores(
    monkeypatch, kind, replies, expected, flags
):
    left = list(replies)

    class Model:
        def ask(self, prompt):
            assert [turn.role for turn in prompt.turns] == ["user", "user"]
            assert all(name in prompt.turns[0].parts[0] for name in ("Blue Fox", "{expected}"))
            if (reply := left.pop(0)) is None:
                raise PolicyFaultError("It is down.")
            return Reply(text=reply) if isinstance(reply, str) else reply

    monkeypatch.setattr(judging, "open_judge", lambda settings: Model())
    judge = judging.ModelJudge({"kind": kind, "model": "m"}, shipped("judge").prompt)
    verdict = judged(RELATIONAL, "{expected}", judge=judge)
    assert (scores(verdict), verdict.flags, verdict.author, left) == (expected, flags, f"{kind}:m", [])
