"""Replies as models really write them."""

import json

import pytest
from hypothesis import given, settings, strategies

from proctor.eval_protocols.campus.nav.model_agent import UnparseableError, read_actions
from proctor.sim.splat.walking.actions import NAMES, Action
from tests.eval_protocols.campus import drawn

ACTIONS = drawn.settings().actions
TURN_AND_WALK = (Action("turn_left", 45), Action("forward", 2.5))


@pytest.mark.parametrize(
    "reply",
    [
        '{"reasoning": "Actions: stop would be [too] soon.", "actions": ["turn_left 45", "forward 2.5"]}',
        '{"actions": ["turn_left 45", "forward 2.5"], "reasoning": "My next actions: \\"stop\\"."}',
        'So:\n```json\n{\n  "actions": [\n    "turn_left 45",\n    "forward 2.5",\n  ]\n}\n```\nGo!',
        "{'reasoning': 'It is near.', 'actions': ['TURN_LEFT 45', 'Move forward 2.5m']}",
        '{"actions": [{"action": "turn_left", "degrees": 45}, {"name": "forward", "distance_m": 2.5}]}',
        '{"actions": [{"type": "turn", "direction": "left", "amount": 45}, {"forward": 2.5}]}',
        '[{"action": "turn_left", "amount": 45}, {"action": "forward", "amount": 2.5}]',
        '{"distance": 12, "actions": ["turn_left 45", "forward 2.5"]}',
        '["turn_left(45)", "forward(2.5)"]',
        '{"actions": "turn left 45°, then go forward 2.5 metres"}',
        '<think>Perhaps {"actions": ["stop"]}</think>{"actions": ["turn_left 45", "forward 2.5"]}',
        '{"actions": ["stop"]}\nNo, it is further.\n{"actions": ["turn_left 45", "forward 2.5"]}',
        "It is left.\n\n**Actions:**\n1. Turn left by 45 degrees\n2. Walk forward 2.5 m.\n\nThen I look.",
        "Actions:\r\n- turn_left 45\r\n- forward 2.5\r\n\r\nThen I look.",
        "Thought: left.\nAction: left 45 deg; forward 2.5",
        "Action: turn_left 45\nAction: forward 2.5",
        "Perhaps actions: stop\n\nNo.</think>turn_left 45, forward 2.5",
        '{"actions": ["turn_left 45", "forward 2.5"], "plan": "Actions: stop"}\nRemaining actions: 196',
        "Turn left 45 and move forward 2.5.",
    ],
)
def test_the_same_actions_in_many_forms(reply):
    assert read_actions(reply, ACTIONS) == TURN_AND_WALK


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Forward.", Action("forward", 1)),
        ("turn right", Action("turn_right", 30)),
        ("move left 2 m", Action("step_left", 2)),
        ("step back .5", Action("backward", 0.5)),
        ('{"reasoning": "Near.", "action": "forward", "distance": 2}', Action("forward", 2)),
        ('{"actions": [{"action": "stop", "amount": null}]}', Action("stop")),
        ("STOP!", Action("stop")),
    ],
)
def test_one_action(reply, action):
    assert read_actions(reply, ACTIONS) == (action,)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "<think>forward 2",
        "The image shows a stop sign.",
        "I should not stop.",
        "Don't stop",
        "stop?",
        "forward or turn_left",
        "left",
        "go right 2",
        "turn 90",
        "turn around",
        "forward 2 feet",
        "forward 2 steps",
        "forward 30 degrees",
        "turn_left 2 m",
        "forward -2",
        "forward 1,5",
        "forward 1-2",
        "forward 1e3",
        "forward " + "9" * 400,
        "stop 3",
        '{"actions": []}',
        "stop\n\nOr rather, not yet: I will turn left.",
        '{"actions": ["NAME AMOUNT", ...]}',
        '{"actions": ["forward 2", "jump"]}',
        '{"actions": ["forward 2", "turn_left 4',
        '{"actions": "forward 2, turn_left 4',
        '{"actions": [{"action": "forward"}, {"action": "sto',
        '{"actions": [["forward", 2], ["stop"]]}',
        '{"actions": ["forward"], "distance": 3}',
        '{"distance": 3, "actions": ["forward"]}',
        "Action: forward\nDistance: 3",
        "Distance: 3\nAction: forward",
        "Action: forward\nNo, wait.\nAction: stop",
        '{"action": "forward"} {"action": "stop"}',
        "Actions:\nforward 2\n\nturn_left 30",
        '{"actions": ["forward 3"]}\n\nNext actions: stop',
        "Your actions: forward 3, stop\n\nThat was wrong.",
        "Possible actions: forward, stop\n\nI would rather turn left.",
    ],
)
def test_a_doubtful_reply_has_no_action(reply):
    with pytest.raises(UnparseableError):
        read_actions(reply, ACTIONS)


def test_a_reply_that_was_cut_off_counts_only_if_its_list_had_ended():
    assert (
        read_actions('{"actions": ["turn_left 45", "forward 2.5"]} So', ACTIONS, cut_off=True)
        == TURN_AND_WALK
    )
    with pytest.raises(UnparseableError, match="cut off"):
        read_actions("forward 2, turn_left 4", ACTIONS, cut_off=True)


def test_an_action_that_the_study_leaves_out():
    fewer = drawn.settings(actions={"names": ["forward", "turn_left", "turn_right", "stop"]}).actions
    with pytest.raises(UnparseableError, match="not among the actions allowed"):
        read_actions("backward 1", fewer)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    strategies.lists(
        strategies.tuples(strategies.sampled_from(NAMES[:-1]), strategies.integers(1, 999)), min_size=1
    ),
    strategies.lists(strategies.sampled_from([*'"\\{}[]:,\n ', "actions", "stop", "<think>", "```"])).map(
        "".join
    ),
)
def test_no_reasoning_changes_what_is_read(moves, reasoning):
    reply = json.dumps({"reasoning": reasoning, "actions": [f"{name} {cm / 100}" for name, cm in moves]})
    assert read_actions(reply, ACTIONS) == tuple(Action(name, cm / 100) for name, cm in moves)
