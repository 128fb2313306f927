import pytest

from proctor.agents.loop import Decision
from proctor.core.navigation import NavObservation
from proctor.eval_protocols.cityarena.replies import read_leniently, read_strictly
from proctor.eval_protocols.cityarena.stop_rules import AgentTurn, CityLimits, StopRules
from proctor.sim.city.actions import FINISH, KeyPress, UnusableReply
from tests.eval_protocols.cityarena.samples import at, say, task

BAD = "?"


def play(requests, family="map_navigation", corrected=False, **limits):
    """Each request is where the agent stands, north of the goal, and what it says."""
    stop_rules = StopRules(task(family, goal=at(0)), CityLimits(**limits), corrected=corrected)
    decision = None
    for north_m, said in requests:
        assert not (decision and decision.ending), "It ended too soon."
        text = say(*said.split())
        observation = NavObservation(None if north_m is None else at(north_m), {})
        decision = stop_rules.enforce(
            observation, Decision(AgentTurn(read_strictly(text), read_leniently(text)))
        )
    return decision, stop_rules


def ending(requests, **settings):
    return play(requests, **settings)[0].ending


def looking(count):
    return [(0, "AD"[number % 2]) for number in range(count)]


def leaving(count, step_m=1.0, from_m=0):
    return [(from_m + number * step_m, "W") for number in range(count)]


def test_the_fiftieth_action_is_never_carried_out():
    assert play(looking(49))[0].move.move == KeyPress("A", 0.5)
    last, stop_rules = play(looking(50))
    assert (last.ending, last.move.move, last.actions) == ("STEP_LIMIT", FINISH, ())
    assert (stop_rules.steps, stop_rules.detail) == (50, "step_limit=50")


def test_an_answer_at_step_fifty_counts_and_a_rejected_reply_uses_no_step():
    last, stop_rules = play([*looking(49), (0, BAD), (0, "ANSWER here")])
    assert (last.ending, stop_rules.steps, stop_rules.answer.text) == ("ANSWER", 50, "here")


def test_stagnation_is_the_twenty_first_identical_action_whatever_its_size():
    turns = [(0, f"A {'SML'[number % 3]}") for number in range(21)]
    assert (ending(turns[:20]), ending(turns)) == ("", "STAGNATION")


@pytest.mark.parametrize(("moved_m", "expected"), [(0.0499, "STAGNATION"), (0.05, "")])
def test_stagnation_needs_less_than_epsilon(moved_m, expected):
    assert ending([(number % 2 * moved_m, "W") for number in range(21)]) == expected


@pytest.mark.parametrize("other", ["D", BAD])
def test_anything_else_resets_stagnation(other):
    before = [*[(0, "A")] * 20, (0, other)]
    assert (ending(before + [(0, "A")] * 20), ending(before + [(0, "A")] * 21)) == ("", "STAGNATION")


def test_the_step_limit_comes_before_stagnation():
    assert ending([(0, "W")] * 21, steps=21) == "STEP_LIMIT"


def test_walking_away_ends_at_the_sixth_request_and_only_in_map_navigation():
    assert ending(leaving(5)) == ending(leaving(9), family="landmark_search_language") == ""
    last, stop_rules = play(leaving(6))
    assert (last.ending, stop_rules.flags) == ("AWAY_FROM_GOAL", {"stopped_on_detour"})


@pytest.mark.parametrize(
    ("epsilon_m", "step_m", "expected"),
    [(0.05, 0.051, True), (0.05, 0.049, False), (0.5, 0.5, False), (0, 0.011, True), (0, 0.009, False)],
)
def test_walking_away_needs_more_than_epsilon_and_a_centimetre(epsilon_m, step_m, expected):
    assert bool(ending(leaving(6, step_m), location_epsilon_m=epsilon_m)) == expected


@pytest.mark.parametrize("pause", ["A", BAD])
def test_a_request_on_the_spot_resets_walking_away_and_is_flagged(pause):
    requests = [*leaving(4), (4, pause), *leaving(6, from_m=4)]
    last, stop_rules = play(requests[:-1])
    assert (last.ending, stop_rules.flags) == ("", {"away_count_reset"})
    assert ending(requests) == "AWAY_FROM_GOAL"


def test_walking_away_is_checked_after_a_rejected_reply_too():
    assert ending([*leaving(5), (5, BAD)]) == "AWAY_FROM_GOAL"


def test_walking_away_overrides_an_answer_but_not_under_the_corrected_rules():
    requests = [*leaving(5), (5, "ANSWER")]
    last, stop_rules = play(requests)
    assert (last.ending, stop_rules.answer, stop_rules.flags) == (
        "AWAY_FROM_GOAL",
        None,
        {"answer_overridden"},
    )
    assert stop_rules.first_answer.place == at(5)
    assert ending(requests, corrected=True) == "ANSWER"


def test_without_a_position_only_the_step_limit_applies():
    assert ending([(None, "W")] * 50) == "STEP_LIMIT"


def test_ten_unusable_replies_in_a_row_end_the_task():
    nine = [(0, BAD)] * 9
    last, _ = play([*nine, (0, "W"), *nine])
    assert (last.ending, type(last.move.move)) == ("", UnusableReply)
    last, stop_rules = play([*nine, (0, BAD)])
    assert (last.ending, last.move.move, stop_rules.steps) == ("UNUSABLE_REPLIES", FINISH, 0)


def test_the_first_answer_that_was_meant_is_kept_even_if_a_later_one_is_better():
    _, stop_rules = play([(30, "answer"), (30, "W"), (1, "ANSWER")])
    assert (stop_rules.first_answer.place, stop_rules.answer.place) == (at(30), at(1))
    assert stop_rules.flags == {"reply_rejected"}
