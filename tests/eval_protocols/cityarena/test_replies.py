import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.eval_protocols.cityarena.replies import read_leniently, read_strictly
from proctor.sim.city.actions import ACTIONS
from tests.eval_protocols.cityarena.samples import say

WALK = say("W", "LARGE")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
texts = st.text('aW7 \t\n\0"\\{}:,`é駅😀', max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.sampled_from(ACTIONS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
objects = st.dictionaries(st.sampled_from(["action", "answer", "memory", "thought"]), values).map(json.dumps)
scraps = st.lists(objects | st.sampled_from(["```json", "```", "{", '{"', "\n", "so "]), max_size=4).map(
    "".join
)


@pytest.mark.parametrize(
    ("text", "error", "meant"),
    [
        (f" {WALK}\n", "", "W"),
        (f"Here:\n```JSON\n{WALK}\n```\n```json\n{say('A')}\n```", "", "W"),
        (f"```json{WALK}```", "", "W"),
        (f"```\n{WALK}\n```", "parse_error", "W"),
        (f"Sure! {WALK}", "parse_error", "W"),
        (f"<think>{say('A')}</think>{WALK}", "parse_error", "W"),
        (f"```json\n{WALK}", "parse_error", "W"),
        ('{"thought": "two\nlines", "action": "W"}', "parse_error", "W"),
        (say("w"), "invalid_action", "W"),
        (say(" W"), "invalid_action", "W"),
        (say("ENTER"), "invalid_action", None),
        (say(["W"]), "invalid_action", None),
        ("{}", "invalid_action", None),
        ("", "parse_error", None),
        ('"W"', "parse_error", None),
        ("{'action': 'W'}", "parse_error", None),
        ('{"action": "W",}', "parse_error", None),
        ('{"action": "W", "answer": NaN}', "", "W"),
        ('{"action": "W", "answer": 1e99999999999999999999}', "", "W"),
        (f"{WALK}\u3000", "parse_error", "W"),
        (f"```json5 {{}}``` ```json {WALK}```", "parse_error", "W"),
        pytest.param('{"a":' * 20_000, "parse_error", None, id="nested without end"),
    ],
)
def test_what_upstream_rejects_and_what_was_meant(text, error, meant):
    strict = read_strictly(text)
    assert (strict.error_type, strict.action) == (error, None if error else meant)
    assert read_leniently(text).action == meant


@pytest.mark.parametrize(
    ("written", "answer", "is_text"),
    [('" 7 "', "7", True), ("7", "7", False), ("7.0", "7.0", False), ("null", "", False)],
)
def test_an_answer_remembers_whether_it_was_a_string(written, answer, is_text):
    reading = read_strictly(f'{{"action": "ANSWER", "answer": {written}}}')
    assert (reading.answer, reading.answer_is_text) == (answer, is_text)


def test_half_a_surrogate_pair_can_be_stored():
    assert read_strictly('{"action": "W", "memory": "a\\ud83d"}').memory.encode() == b"a?"


@seeded
@given(st.sampled_from(ACTIONS), texts, texts, st.booleans())
def test_a_well_formed_reply_reads_back(action, memory, answer, escaped):
    reading = read_strictly(
        json.dumps({"action": action, "memory": memory, "answer": answer}, ensure_ascii=escaped)
    )
    assert (reading.action, reading.memory, reading.answer) == (action, memory, answer.strip())


@seeded
@given(texts | objects | scraps)
def test_any_text_gives_an_action_or_a_reason_and_leniency_only_adds(text):
    strict, lenient = read_strictly(text), read_leniently(text)
    for reading in (strict, lenient):
        assert (reading.action in ACTIONS) != bool(reading.error and reading.error_type)
    assert lenient == strict or (lenient.action and not strict.action)
