"""What a model is told, unless its policy says otherwise."""

from string import Template

from proctor.core.errors import ProctorError
from proctor.eval_protocols.agents import Brief
from proctor.eval_protocols.campus.nav.settings import BIRDS_EYE, LANGUAGE, ROUTE_MAP, NavSettings

_ACTIONS = {
    "forward": "forward METRES: walk the way you face",
    "backward": "backward METRES: walk backwards, without turning",
    "step_left": "step_left METRES: move sideways to your left, without turning",
    "step_right": "step_right METRES: move sideways to your right, without turning",
    "turn_left": "turn_left DEGREES: turn to your left on the spot",
    "turn_right": "turn_right DEGREES: turn to your right on the spot",
    "stop": "stop: declare that you are at the goal, which ends the episode",
}
_AGENT_ON_MAP = {
    "start": "The blue arrow is where you began and the way you faced then. It does not follow you.",
    "current": "The blue arrow is where you are now and the way you face.",
    "none": "Your own place is not marked.",
}
_PLACEHOLDERS = {
    *("actions", "per_call", "longest_step_m", "widest_turn_deg", "step_m", "turn_deg"),
    *("fov_deg", "side_views_deg", "eye_height_m", "agent_on_map", "route", "calls_left", "actions_left"),
}
_MAP = "The map shows the ground from above, with north at the top and a scale bar. The red G is the goal."

DEFAULT = Brief(
    prompt={
        "system": (
            "You are on foot outdoors. You are given a goal image. Walk to the spot from which it was taken, "
            "and stop there: you succeed only if you stop, by your own choice, within 2.5 m of that spot.\n"
            "At each turn you see a front view, and left and right views turned $side_views_deg degrees from "
            "it. Like the goal image, each is $fov_deg degrees wide and taken $eye_height_m m above the "
            "ground. Find what the goal image shows, then move until those things have the same size and "
            "place in your front view. Walls, trees and hedges block your way."
        ),
        "actions": (
            "Your actions are:\n$actions\n"
            "One action walks at most $longest_step_m m, or turns at most $widest_turn_deg degrees. Give "
            "1 to $per_call actions. They are carried out in order before you see again.\n"
            'Reply with JSON alone: {"reasoning": "A SENTENCE OR TWO", "actions": ["NAME AMOUNT", ...]}'
        ),
        LANGUAGE: "Directions from where you began: $route",
        BIRDS_EYE: f"{_MAP} $agent_on_map",
        ROUTE_MAP: f"{_MAP} The magenta line is the shortest route to it. $agent_on_map",
        "step": "Replies left, with this one: $calls_left. Actions left: $actions_left. What do you do?",
    },
    history=3,
)


def check_placeholders(brief: Brief, policy: str) -> None:
    for part, text in brief.prompt.items():
        for name in sorted(set(Template(text).get_identifiers()) - _PLACEHOLDERS):
            raise ProctorError(
                f"Policy {policy}: the `{part}` part of its prompt has the unknown placeholder ${name}. "
                f"Write $$ for a dollar sign, or choose from: {', '.join(sorted(_PLACEHOLDERS))}."
            )
    if not any("route" in Template(brief.prompt[part]).get_identifiers() for part in (LANGUAGE, "system")):
        raise ProctorError(f"Policy {policy}: its prompt gives no directions. Put $route in `{LANGUAGE}`.")


def placeholders(settings: NavSettings, route: str) -> dict[str, str]:
    """Those that hold for a whole episode."""
    actions, optics = settings.actions, settings.optics
    numbers = actions.model_dump(exclude={"names"}) | optics.model_dump(include={"fov_deg", "eye_height_m"})
    return {
        **{name: f"{value:g}" for name, value in numbers.items()},
        "side_views_deg": f"{settings.side_views_deg:g}",
        "actions": "\n".join(f"- {_ACTIONS[name]}" for name in actions.names),
        "agent_on_map": _AGENT_ON_MAP[settings.maps.agent],
        "route": route,
    }
