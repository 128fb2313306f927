"""Metrics, limits and failure modes, on episodes that are worked out by hand."""

import re
from types import SimpleNamespace

import pytest
from PIL import Image

from proctor.agents.loop import Decision, Transcript, run_episode
from proctor.core.chat import Picture, Reply
from proctor.eval_protocols.campus.nav.env import CampusEnv, EpisodeLimits
from proctor.eval_protocols.campus.nav.metrics import NavMetrics, failure_mode
from proctor.eval_protocols.campus.nav.model_agent import NavEpisode, NavModelAgent, read_actions
from proctor.eval_protocols.campus.nav.prompts import DEFAULT_PROMPTS, placeholders
from proctor.study.records import Trial
from tests.eval_protocols.campus.drawn import at, field, settings

LONG_STEPS = {"longest_step_m": 20}


class Replies:
    def __init__(self, replies, actions):
        self._moves = (read_actions(reply, actions) if reply else () for reply in replies)

    def decide(self, observation):
        return Decision(next(self._moves))


def walked(goal, *replies, walls=(), actions=LONG_STEPS, **changes):
    """From the origin, facing east. An empty reply stands for one that cannot be parsed."""
    chosen = settings(**{"actions": actions, "limits": {"calls": len(replies)}} | changes)
    area, transcript = field(*walls), Transcript(keep_pictures=False)
    env = CampusEnv(area, at(0, 0), slides=chosen.slide)
    run_episode(
        env, Replies(replies, chosen.actions), EpisodeLimits(chosen.actions, chosen.limits), transcript
    )
    metrics = NavMetrics(area, at(*goal), chosen.judging).measure(env)
    return metrics, failure_mode(env, metrics), transcript


def test_two_sides_of_a_triangle():
    metrics, mode, transcript = walked((6, 8), "forward 6, turn_left 90", "", "forward 7, stop")
    assert metrics == pytest.approx(
        {"success": 1, "sr_5": 1, "osr_2_5": 1, "osr_5": 1, "spl_2_5": 10 / 13, "spl_5": 10 / 13}
        | {"dtg_m": 1, "progress": 0.9, "trajectory_m": 13, "calls": 3, "actions": 4, "collisions": 0}
    )
    assert (mode, transcript.ending) == ("", "stopped")


def test_a_wall_lies_between_the_stop_and_the_goal():
    wall = [(6, 7, -20, 4)]
    metrics, mode, _ = walked((7.5, 0), "forward 9, stop", walls=wall)
    shortest_m, left_m = 52**0.5 + 1 + 16.25**0.5, 4 + 1 + 16.25**0.5
    assert metrics == pytest.approx(
        {"success": 0, "sr_5": 0, "osr_2_5": 0, "osr_5": 0, "spl_2_5": 0, "spl_5": 0, "dtg_m": left_m}
        | {
            "progress": 1 - left_m / shortest_m,
            "trajectory_m": 5.99,
            "calls": 1,
            "actions": 2,
            "collisions": 1,
        },
        abs=2e-3,
    )
    assert mode == "stopped_early"
    straight = walked((7.5, 0), "forward 9, stop", walls=wall, judging={"distance": "straight"})[0]
    assert (straight["success"], straight["spl_2_5"], straight["dtg_m"]) == pytest.approx((1, 1, 1.51))


@pytest.mark.parametrize(
    ("goal", "replies", "expected", "mode"),
    [
        ((10, 0), ["forward 7.6, stop"], {"success": 1, "spl_2_5": 1}, ""),
        ((10, 0), ["forward 7.5, stop"], {"success": 0, "osr_2_5": 0, "spl_5": 1}, "near_miss"),
        ((10, 0), ["forward 5, stop"], {"sr_5": 0, "osr_5": 0, "progress": 0.5}, "stopped_early"),
        ((10, 0), ["forward 10"], {"sr_5": 0, "spl_5": 0, "osr_2_5": 1, "dtg_m": 0}, "missed_stop"),
        ((8, 2.4), ["forward 16, stop"], {"sr_5": 0, "osr_2_5": 1}, "missed_stop"),  # Only in mid-step.
        ((8, 2.6), ["forward 15, stop"], {"osr_2_5": 0, "osr_5": 1}, "stopped_early"),
        ((10, 0), ["backward 15, stop"], {"progress": -1.5, "dtg_m": 25}, "wrong_way"),
        ((10, 0), ["stop"], {"progress": 0, "trajectory_m": 0, "actions": 1}, "stopped_early"),
        ((10, 0), ["", "forward 1", ""], {"calls": 3, "actions": 1}, "unparseable"),
        ((10, 0), ["forward 1", "turn_left"], {"trajectory_m": 1}, "ran_out"),
        ((10, 0), ["step_left 20"] * 7, {"collisions": 7, "trajectory_m": 19.99}, "stuck"),
    ],
)
def test_in_the_open(goal, replies, expected, mode):
    metrics, found, _ = walked(goal, *replies)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert found == mode


def test_the_closest_approach_is_by_the_walking_distance():
    """Abeam of the goal a wall is in the way. From beside its end, the goal is 1.4 m off, or else 2.8 m."""
    for end_m, came_within in ((11, 1), (12.5, 0)):
        metrics = walked((10, 1), "forward 19", walls=[(2, end_m, 0.25, 0.5)])[0]
        assert (metrics["osr_2_5"], metrics["osr_5"]) == (came_within, 1)


def test_a_blocked_step_slides_along_the_wall_if_asked():
    """It meets the wall at 45 degrees, at (3, 3), with 2.83 m to go, of which 2 m lie along the wall."""
    replies, wall = "turn_left 45, forward 7.071, stop", [(3, 4, -20, 20)]
    slid, held = (walked((3 - 0.01, 9), replies, walls=wall, slide=slide)[0] for slide in (True, False))
    assert (slid["dtg_m"], slid["trajectory_m"], slid["collisions"]) == pytest.approx((4, 6.24, 1), abs=0.02)
    assert (held["dtg_m"], held["trajectory_m"], held["collisions"]) == pytest.approx((6, 4.24, 1), abs=0.02)


def test_heading_counts_only_if_asked():
    replies = "forward 10, turn_right 50, stop"
    assert walked((10, 0), replies)[0]["success"] == 1
    assert walked((10, 0), replies, judging={"heading_within_deg": 60})[0]["success"] == 1
    assert walked((10, 0), replies, judging={"heading_within_deg": 45})[1] == "wrong_heading"
    assert "facing within 45" in placeholders(settings(judging={"heading_within_deg": 45}), "")["success"]
    assert "facing" not in placeholders(settings(), "")["success"]


def test_what_is_carried_out_keeps_to_the_limits():
    replies = "forward 9, turn_left 400, forward, forward, stop", "forward, stop, forward"
    transcript = walked((10, 0), *replies, actions={})[2]
    assert [step.actions for step in transcript.steps] == [
        ("forward 3 m", "turn_left 180 deg", "forward 1 m", "forward 1 m"),
        ("forward 1 m", "stop"),
    ]
    assert transcript.ending == "stopped"


def test_fixed_amounts_are_told_and_kept():
    actions = {"amounts": "fixed", "step_m": 0.5}
    transcript = walked((10, 0), "forward 3, backward 0.1, turn_left 90, stop", actions=actions)[2]
    assert transcript.steps[0].actions == ("forward 0.5 m", "backward 0.5 m", "turn_left 30 deg", "stop")
    assert "- forward: walk 0.5 m the way" in placeholders(settings(actions=actions), "")["actions"]


@pytest.mark.parametrize(("actions", "ending", "success"), [(3, "stopped", 1), (2, "out of actions", 0)])
def test_the_stop_needs_an_action_of_its_own(actions, ending, success):
    metrics, _, transcript = walked((10, 0), "forward 5", "forward 5, stop", limits={"actions": actions})
    assert (transcript.ending, metrics["success"], metrics["actions"]) == (ending, success, actions)


def test_a_refined_pose_succeeds_only_after_the_agents_own_stop():
    area, chosen = field(), settings()
    nav_metrics, env = NavMetrics(area, at(10, 0), chosen.judging), CampusEnv(area, at(7, 0))
    assert nav_metrics.measure_refined(env, at(9, 0)) == {
        "success_refined": 0,
        "sr_5_refined": 0,
        "dtg_refined_m": 1,
    }
    env.step(read_actions("stop", chosen.actions))
    assert nav_metrics.measure_refined(env, at(9, 0)) == {
        "success_refined": 1,
        "sr_5_refined": 1,
        "dtg_refined_m": 1,
    }


@pytest.mark.parametrize(("tell", "words"), [(True, " (blocked after 1.0 m)"), (False, "")])
def test_a_model_is_told_of_a_collision_if_the_study_says_so(tell, words):
    chosen, transcript = settings(tell_collisions=tell, limits={"calls": 2}), Transcript(keep_pictures=False)
    env, episode_limits = (
        CampusEnv(field((1, 2, -5, 5)), at(0, 0)),
        EpisodeLimits(chosen.actions, chosen.limits),
    )
    episode = NavEpisode(
        chosen, Trial(id="case", task="navigation", condition="image"), {}, env, episode_limits
    )
    model = SimpleNamespace(ask=lambda prompt: Reply(text="forward 3, backward 1"))
    run_episode(env, NavModelAgent(model, DEFAULT_PROMPTS, episode), episode_limits, transcript)
    assert transcript.steps[1].prompt[-2].text == f"You did: forward 3 m{words}; backward 1 m."
    assert transcript.steps[0].actions == ("forward 3 m (blocked after 1.0 m)", "backward 1 m")


def _last_prompt(chosen, history):
    """Of an episode of eight calls, each of which turns by its own number of degrees."""
    view, limits = Picture.of(Image.new("RGB", (4, 4))), EpisodeLimits(chosen.actions, chosen.limits)
    env, prompts = CampusEnv(field(), at(0, 0), lambda place: {"front": view}), []

    def ask(prompt):
        prompts.append(prompt)
        return Reply(text=f"<think>Musing {len(prompts)}.</think>turn_left {len(prompts)}")

    episode = NavEpisode(chosen, Trial(id="c", task="navigation", condition="image"), {}, env, limits)
    prompt_config = DEFAULT_PROMPTS.model_copy(update={"history": history})
    agent = NavModelAgent(SimpleNamespace(ask=ask), prompt_config, episode)
    run_episode(env, agent, limits, Transcript(keep_pictures=False))
    return prompts[-1]


def test_the_whole_route_stays_as_text_while_old_pictures_drop_out():
    chosen = settings(limits={"calls": 8})
    prompt = _last_prompt(chosen, history=2)
    assert re.findall(r"You did: turn_left (\d)", prompt.text) == list("1234567")
    assert re.findall(r"Musing (\d)", prompt.text) == list("67")
    assert [turn.role for turn in prompt.turns] == ["user", "assistant"] * 7 + ["user"]
    assert len(prompt.pictures) == 3
    assert len(_last_prompt(chosen, history=0).turns) == 1
    released = type(chosen)(**chosen.model_dump(exclude={"route_text"}))
    assert re.findall(r"You did: turn_left (\d)", _last_prompt(released, history=2).text) == list("567")
