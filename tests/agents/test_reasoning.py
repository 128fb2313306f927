"""A model's reasoning is never its answer, in any protocol and in any of the common markers."""

import json

import pytest

from proctor.eval_protocols.campus.nav.model_agent import UnparseableError, read_actions
from proctor.eval_protocols.campus.qa.runner import UnparseableChoiceError, read_choice
from proctor.eval_protocols.cityarena.replies import read_leniently, read_strictly
from proctor.sim.splat.walking.actions import Action
from tests.eval_protocols.campus.drawn import settings

ACTIONS, OPTIONS = settings().actions, {"A": "Near", "B": "Far"}
MARKERS = [
    ("<think>", "</think>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


def fenced(action, **fields):
    return f"```json\n{json.dumps({'action': action, **fields})}\n```"


@pytest.mark.parametrize(("start", "end"), [*MARKERS, *(("", end) for _, end in MARKERS)])
def test_only_what_follows_the_reasoning_counts(start, end):
    assert read_choice(f"{start}The answer is A. No.{end}B", OPTIONS) == "B"
    assert read_actions(f'{start}{{"actions": ["stop"]}}{end}forward 2', ACTIONS) == (Action("forward", 2),)
    in_the_city = f"{start}{fenced('ANSWER')} No.{end}{fenced('W')}"
    assert read_strictly(in_the_city).action == read_leniently(in_the_city).action == "W"


@pytest.mark.parametrize("start", [start for start, _ in MARKERS])
def test_reasoning_that_is_cut_off_holds_no_answer(start):
    with pytest.raises(UnparseableChoiceError):
        read_choice(f"{start}The answer is A.\nOr", OPTIONS)
    with pytest.raises(UnparseableError):
        read_actions(f'{start}{{"actions": ["stop"]}} would be', ACTIONS)
    assert read_leniently(f"{start}{fenced('ANSWER')} would be").action is None


def test_harmony_without_its_special_tokens():
    assert read_choice("analysisThe answer is A. No.assistantfinalB", OPTIONS) == "B"
    assert read_choice("Analysis of the view.\nAnswer: B", OPTIONS) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "<think>{A}</think>The far one fits. {B}",
        "The answer is A at first sight, but it is {B}.",
        "{A} No, wait.\nAnswer: B",
        "It is <|begin_of_box|>12 m<|end_of_box|> away.\nAnswer: {B}",
    ],
)
def test_glms_box_declares_an_answer(reply):
    boxes = {letter: f"<|begin_of_box|>{letter}<|end_of_box|>" for letter in OPTIONS}
    assert read_choice(reply.format(**boxes), OPTIONS) == "B"


def test_glms_box_holds_actions():
    assert read_actions("It is ahead. <|begin_of_box|>forward 2<|end_of_box|>", ACTIONS) == (
        Action("forward", 2),
    )


def test_a_marker_within_a_city_replys_json_is_only_text():
    assert read_strictly(fenced("W", thought="I <think> so")).thought == "I <think> so"
