"""The default prompts for navigation, and their placeholders. A policy can replace the prompts."""

from string import Template

from proctor.agents.prompts import PromptConfig
from proctor.core.errors import PolicyError
from proctor.eval_protocols.campus.nav.settings import (
    BIRDS_EYE,
    LANGUAGE,
    NEAR_M,
    ROUTE_MAP,
    ActionSettings,
    NavSettings,
)
from proctor.sim.splat.walking.actions import TURNS, Name

_ACTIONS = {
    "forward": "walk {} the way you face",
    "backward": "walk {} backwards, without turning",
    "step_left": "move {} sideways to your left, without turning",
    "step_right": "move {} sideways to your right, without turning",
    "turn_left": "turn {} to your left on the spot",
    "turn_right": "turn {} to your right on the spot",
}
_AGENT_ON_MAP = {
    "start": "The blue arrow is where you began and the way you faced then. It does not follow you.",
    "current": "The blue arrow is where you are now and the way you face.",
    "none": "Your own place is not marked.",
}
_PLACEHOLDERS = {
    *("actions", "per_call", "longest_step_m", "widest_turn_deg", "step_m", "turn_deg"),
    *("fov_deg", "side_views_deg", "eye_height_m", "agent_on_map", "route", "calls_left", "actions_left"),
    *("action_form", "success"),
}
_MAP = "The map shows the ground from above, with north at the top and a scale bar. The red G is the goal."

DEFAULT_PROMPTS = PromptConfig(
    prompt={
        "system": (
            "You are on foot outdoors. You are given a goal image. Walk to the spot from which it was taken, "
            "and stop there: you succeed only if you stop, by your own choice, $success.\n"
            "At each turn you see a front view, and left and right views turned $side_views_deg degrees from "
            "it. Like the goal image, each is $fov_deg degrees wide and taken $eye_height_m m above the "
            "ground. Find what the goal image shows, then move until those things have the same size and "
            "place in your front view. Walls, trees and hedges block your way."
        ),
        "actions": (
            "Your actions are:\n$actions\n"
            "Give 1 to $per_call actions. They are carried out in order before you see again.\n"
            'Reply with JSON alone: {"reasoning": "A SENTENCE OR TWO", "actions": ["$action_form", ...]}'
        ),
        LANGUAGE: "Directions from where you began: $route",
        BIRDS_EYE: f"{_MAP} $agent_on_map",
        ROUTE_MAP: f"{_MAP} The magenta line is the shortest route to it. $agent_on_map",
        "step": "Replies left, with this one: $calls_left. Actions left: $actions_left. What do you do?",
    },
    history=3,
)


def check_placeholders(prompt_config: PromptConfig, policy: str) -> None:
    for part, text in prompt_config.prompt.items():
        for name in sorted(set(Template(text).get_identifiers()) - _PLACEHOLDERS):
            raise PolicyError(
                policy,
                f"the `{part}` part of its prompt has the unknown placeholder ${name}. "
                f"Write $$ for a dollar sign, or choose from: {', '.join(sorted(_PLACEHOLDERS))}.",
            )
    if not any(
        "route" in Template(prompt_config.prompt[part]).get_identifiers() for part in (LANGUAGE, "system")
    ):
        raise PolicyError(policy, f"its prompt gives no directions. Put $route in `{LANGUAGE}`.")


def placeholders(settings: NavSettings, route: str) -> dict[str, str]:
    """The values of the placeholders that stay the same for a whole episode."""
    actions, optics = settings.actions, settings.optics
    numbers = actions.model_dump(exclude={"names", "amounts"}) | optics.model_dump(
        include={"fov_deg", "eye_height_m"}
    )
    within_deg = settings.judging.heading_within_deg
    facing = f", facing within {within_deg:g} degrees of the way that the goal image does"
    return {
        **{name: f"{value:g}" for name, value in numbers.items()},
        "side_views_deg": f"{settings.side_views_deg:g}",
        "actions": "\n".join(f"- {_explained(name, actions)}" for name in actions.names),
        "action_form": "NAME" if actions.amounts == "fixed" else "NAME AMOUNT",
        "success": f"within {NEAR_M:g} m of that spot{facing if within_deg < 180 else ''}",
        "agent_on_map": _AGENT_ON_MAP[settings.maps.agent],
        "route": route,
    }


def _explained(name: Name, actions: ActionSettings) -> str:
    if name == "stop":
        return "stop: declare that you are at the goal, which ends the episode"
    blank, unit = ("DEGREES", "degrees") if name in TURNS else ("METRES", "m")
    if actions.amounts == "fixed":
        return f"{name}: {_ACTIONS[name].format(f'{actions.usual(name).amount:g} {unit}')}"
    return f"{name} {blank}: {_ACTIONS[name].format(f'up to {actions.most(name):g} {unit}')}"
